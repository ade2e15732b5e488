// Shapes start from a table of wishes. A wish that is too much work is halved, and one that breaks
// a guard moves, a symbol at a time, to the nearest value that breaks fewer.
#include "check/shapes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The k-th free symbol takes the k-th entry, cyclically: equal and unequal sizes, 1 and 0, and
// sizes on both sides of the vector widths, and an image that outlasts five halvings.
static const int64_t wishes[][4] = {
    {1, 1, 1, 1},  {3, 3, 3, 3}, {2, 7, 5, 9},    {1, 17, 15, 33}, {17, 2, 9, 1}, {1, 16, 8, 4},
    {33, 1, 2, 7}, {8, 8, 8, 8}, {1, 67, 45, 70}, {0, 3, 2, 5},    {2, 0, 3, 0},
};

enum { SEARCH_RADIUS = 512 };
// In multiply-adds: the evaluator and -O0 each take about a second for this much.
static const double work_budget = 6e8;
static const double max_input_elements = 1 << 28;

typedef struct search {
  const tn_region *region;
  int64_t *values;
  TN_LIST(const tn_dim *) free;        // The symbols to choose.
  TN_LIST(const tn_dim *) conditions;  // The guards that the inputs' shapes decide.
} search;

static double size_of(const search *s, const tn_dim *dim) {
  int64_t value;
  return tn_dim_evaluate(dim, s->values, NULL, &value) && value >= 0 ? (double)value : INFINITY;
}

static double count_between(const search *s, const tn_type *type, int first, int end) {
  double count = 1;
  for (int axis = first; axis < end; axis++) count *= size_of(s, type->dims[axis]);
  return count;
}

static double work_of(const search *s, const tn_region *region) {
  double work = 0;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; k < tn_ops[node->op].regions; k++) work += work_of(s, node->regions[k]);
    if (!node->results.count || node->op == TN_OP_CONST) continue;
    const tn_type *type = &tn_node_result(node)->type;
    double steps = count_between(s, type, 0, type->rank);
    if (tn_node_kind(node) == TN_PRODUCT) {
      const tn_type *w = &tn_node_input(node, 1)->type;
      steps *= count_between(s, w, node->op == TN_OP_CONV ? 0 : w->rank - 2, w->rank - 1);
    } else {
      steps *= 8;  // Products alone are vectorized.
    }
    if (isfinite(steps)) work += steps;
  }
  return work;
}

static bool inputs_fit(const search *s) {
  double total = 0;
  for (int k = 0; k < s->region->parameters.count; k++) {
    const tn_type *type = &s->region->parameters.items[k]->type;
    total += count_between(s, type, 0, type->rank);
  }
  return total <= max_input_elements;
}

static void shrink(search *s) {
  while (work_of(s, s->region) > work_budget || !inputs_fit(s)) {
    int64_t *largest = NULL;
    for (int k = 0; k < s->free.count; k++) {
      int64_t *value = &s->values[s->free.items[k]->value];
      bool can_halve = *value > 1 && (*value + 1) / 2 >= s->free.items[k]->declared.low;
      if (can_halve && (!largest || *value > *largest)) largest = value;
    }
    if (!largest) return;
    *largest = (*largest + 1) / 2;
  }
}

static int count_broken(const search *s) {
  int broken = 0;
  for (int k = 0; k < s->conditions.count; k++) broken += size_of(s, s->conditions.items[k]) != 1;
  return broken;
}

// Returns how many guards are broken after the move. Emptiness satisfies many a guard and tests
// little, so no symbol moves to 0.
static int move_symbol(search *s, const tn_dim *symbol, int broken) {
  int64_t *value = &s->values[symbol->value];
  int64_t start = *value;
  int64_t best = start;
  for (int step = 1; step <= 2 * SEARCH_RADIUS && broken; step++) {
    if (__builtin_add_overflow(start, step % 2 ? (step + 1) / 2 : -step / 2, value)) continue;
    if (*value < 1 || *value < symbol->declared.low || *value > symbol->declared.high) continue;
    int now = count_broken(s);
    if (now < broken) best = *value;
    if (now < broken) broken = now;
  }
  *value = best;
  return broken;
}

static bool repair(search *s) {
  int broken = count_broken(s);
  for (int before = broken + 1; broken && broken < before;) {
    before = broken;
    for (int k = s->free.count - 1; k >= 0; k--) broken = move_symbol(s, s->free.items[k], broken);
  }
  return broken == 0;
}

static bool binds_all(const tn_region *region, const tn_dim *dim) {
  bool found = dim->kind != TN_DIM_SYMBOL;
  for (int k = 0; !found && k < region->binds.count; k++) found = region->binds.items[k] == dim;
  for (int k = 0; found && k < dim->count; k++) found = binds_all(region, dim->args[k]);
  return found;
}

static bool pin(search *s, const tn_dim *symbol, const tn_tensor *given) {
  for (int k = 0; k < s->region->parameters.count; k++) {
    const tn_type *type = &s->region->parameters.items[k]->type;
    for (int axis = 0; axis < type->rank && axis < given[k].rank; axis++) {
      if (type->dims[axis] != symbol) continue;
      s->values[symbol->value] = given[k].shape[axis];
      return true;
    }
  }
  return false;
}

static void wish(search *s, const int64_t *sizes) {
  for (int k = 0; k < s->free.count; k++) {
    tn_range range = s->free.items[k]->declared;
    int64_t size = sizes[k % TN_COUNT_OF(wishes[0])];
    // Above a high lower bound, the wishes still differ.
    if (size < range.low && __builtin_add_overflow(range.low, size / 2, &size)) size = range.low;
    s->values[s->free.items[k]->value] = size > range.high ? range.high : size;
  }
}

static void add_shape(tn_arena *arena, tn_shape_list *shapes, const search *s, size_t size) {
  for (int k = 0; k < shapes->count; k++)
    if (memcmp(shapes->items[k], s->values, size) == 0) return;
  if (inputs_fit(s)) TN_PUSH(arena, *shapes, tn_arena_copy(arena, s->values, size));
}

tn_shape_list tn_choose_shapes(tn_arena *arena, const tn_graph *graph, const tn_tensor *given) {
  const tn_region *region = graph->main;
  size_t size = (size_t)tn_dims_symbols(graph->dims).count * sizeof(int64_t);
  search s = {.region = region, .values = tn_arena_alloc(arena, 1, size)};
  for (int k = 0; k < region->binds.count; k++)
    if (!pin(&s, region->binds.items[k], given)) TN_PUSH(arena, s.free, region->binds.items[k]);
  for (int k = 0; k < region->guards.count; k++)
    if (binds_all(region, region->guards.items[k].condition))
      TN_PUSH(arena, s.conditions, region->guards.items[k].condition);

  tn_shape_list shapes = {0};
  tn_shape_list refused = {0};
  for (int k = 0; k < TN_COUNT_OF(wishes); k++) {
    wish(&s, wishes[k]);
    shrink(&s);
    if (count_broken(&s)) add_shape(arena, &refused, &s, size);
    if (repair(&s)) add_shape(arena, &shapes, &s, size);
  }
  if (refused.count) TN_PUSH(arena, shapes, refused.items[0]);
  return shapes;
}

const char *tn_shape_label(tn_arena *arena, const tn_graph *graph, const int64_t *symbols) {
  tn_text text = {.arena = arena};
  for (int k = 0; k < graph->main->binds.count; k++) {
    const tn_dim *symbol = graph->main->binds.items[k];
    tn_text_printf(&text, "%s%s=%" PRId64, k ? " " : "", tn_dim_string(symbol),
                   symbols[symbol->value]);
  }
  return text.size ? tn_text_string(&text) : "(fixed)";
}
