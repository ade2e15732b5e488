// Shapes start as wishes. A wish that is too much work is halved, and one that breaks a guard
// moves, a symbol at a time, to the nearest value that breaks fewer.
#include "check/cases/shapes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "ir/analysis/cost.h"

// The k-th free symbol takes the k-th entry, cyclically: all equal, all unequal, and an image that
// outlasts five halvings.
static const int64_t patterns[][4] = {
    {2, 7, 5, 9}, {1, 1, 1, 1}, {3, 3, 3, 3}, {1, 67, 45, 70}, {17, 17, 17, 17}};
// Then each symbol in turn takes these: the edges, both sides of a tile's 6 or 8 rows and of its 16
// or 48 columns, and a prime. The others are small and unequal.
static const int64_t sweep[] = {0, 1, 17, 7, 16, 49, 15, 31};
static const int64_t bystanders[] = {2, 3, 5, 4};

enum { SEARCH_RADIUS = 1024, MOST_SWEPT_SYMBOLS = 6 };
// In multiply-adds: the evaluator and -O0 each take about a second for the first.
static const double case_budget = 6e8;
static const double model_budget = 6e9;
static const double max_input_elements = 1 << 28;

static double size_of(const tn_dim *dim, const int64_t *symbols) {
  int64_t value;
  return tn_dim_evaluate(dim, symbols, NULL, &value) && value >= 0 ? (double)value : INFINITY;
}

static double count_of(const tn_type *type, const int64_t *symbols) {
  double count = 1;
  for (int axis = 0; axis < type->rank; axis++) count *= size_of(type->dims[axis], symbols);
  return count;
}

static double work_of(const tn_region *region, const int64_t *symbols) {
  enum { UNVECTORIZED = 8 };  // Products alone are vectorized.
  double work = 0;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; k < tn_ops[node->op].regions; k++) work += work_of(node->regions[k], symbols);
    if (!node->results.count || node->op == TN_OP_CONST) continue;
    double steps = count_of(&tn_node_result(node)->type, symbols) *
                   size_of(tn_terms_per_element(node), symbols);
    if (isfinite(steps)) work += tn_node_kind(node) == TN_PRODUCT ? steps : UNVECTORIZED * steps;
  }
  return work;
}

double tn_work_at(const tn_graph *graph, const int64_t *symbols) {
  return work_of(graph->main, symbols);
}

double tn_count_at(const tn_value_list *values, const int64_t *symbols) {
  double total = 0;
  for (int k = 0; k < values->count; k++) {
    double count = count_of(&values->items[k]->type, symbols);
    if (isfinite(count)) total += count;
  }
  return total;
}

static bool inputs_fit(const tn_shape_search *s) {
  const tn_value_list *inputs = &s->graph->main->parameters;
  double total = 0;
  for (int k = 0; k < inputs->count; k++) total += count_of(&inputs->items[k]->type, s->values);
  return total <= max_input_elements;
}

// Halves the largest symbol while that saves work; `spared` comes last.
static void shrink(tn_shape_search *s, const tn_dim *spared) {
  for (double work; (work = tn_work_at(s->graph, s->values)) > s->case_work || !inputs_fit(s);) {
    const tn_dim *largest = NULL;
    for (int k = 0; k < s->free.count; k++) {
      const tn_dim *symbol = s->free.items[k];
      int64_t *value = &s->values[symbol->value], before = *value;
      if (before <= 1 || (before + 1) / 2 < symbol->declared.low) continue;
      *value = (before + 1) / 2;
      bool saves = tn_work_at(s->graph, s->values) < 0.9 * work || !inputs_fit(s);
      *value = before;
      if (saves && (!largest || largest == spared ||
                    (symbol != spared && before > s->values[largest->value])))
        largest = symbol;
    }
    if (!largest) return;
    s->values[largest->value] = (s->values[largest->value] + 1) / 2;
  }
}

// ---- Guards

static int count_broken(const tn_shape_search *s) {
  int broken = 0;
  for (int k = 0; k < s->conditions.count; k++)
    broken += size_of(s->conditions.items[k], s->values) != 1;
  return broken;
}

// Returns how many guards are broken after the move. Emptiness satisfies many a guard and tests
// little, so no symbol moves to 0.
static int move_symbol(tn_shape_search *s, const tn_dim *symbol, int broken) {
  int64_t *value = &s->values[symbol->value];
  int64_t start = *value;
  int64_t best = start;
  bool matters = false;
  for (int k = 0; k < s->conditions.count && !matters; k++)
    matters = size_of(s->conditions.items[k], s->values) != 1 &&
              tn_dim_contains(s->conditions.items[k], symbol);
  for (int step = 1; step <= 2 * SEARCH_RADIUS && broken && matters; step++) {
    if (__builtin_add_overflow(start, step % 2 ? (step + 1) / 2 : -step / 2, value)) continue;
    if (*value < 1 || *value < symbol->declared.low || *value > symbol->declared.high) continue;
    int now = count_broken(s);
    if (now < broken) best = *value;
    if (now < broken) broken = now;
  }
  *value = best;
  return broken;
}

static bool repair(tn_shape_search *s, const tn_dim *spared) {
  int broken = count_broken(s);
  for (int before = broken + 1; broken && broken < before;) {
    before = broken;
    for (int k = s->free.count - 1; k >= 0; k--)
      if (s->free.items[k] != spared) broken = move_symbol(s, s->free.items[k], broken);
    if (spared && broken == before) broken = move_symbol(s, spared, broken);
  }
  return broken == 0 && inputs_fit(s);
}

bool tn_shapes_decide(const tn_graph *graph, const tn_dim *dim) {
  // Symbols are numbered in the order in which they are bound.
  for (int k = 0; k < graph->main->binds.count; k++)
    if (dim->last_symbol <= graph->main->binds.items[k]->value) return true;
  return dim->last_symbol < 0;
}

static size_t shape_bytes(const tn_shape_search *s) {
  return (size_t)tn_dims_symbols(s->graph->dims).count * sizeof(int64_t);
}

bool tn_mend_shape(tn_shape_search *search, int64_t *values, tn_dim_list conditions) {
  int count = search->conditions.count;
  for (int k = 0; k < conditions.count; k++)
    TN_PUSH(search->arena, search->conditions, conditions.items[k]);
  memcpy(search->values, values, shape_bytes(search));
  bool mended = repair(search, NULL);
  if (mended) memcpy(values, search->values, shape_bytes(search));
  search->conditions.count = count;
  return mended;
}

// ---- Choosing

static bool pin(tn_shape_search *s, const tn_dim *symbol, const tn_tensor *given) {
  const tn_value_list *inputs = &s->graph->main->parameters;
  for (int k = 0; k < inputs->count; k++) {
    const tn_type *type = &inputs->items[k]->type;
    for (int axis = 0; axis < type->rank && axis < given[k].rank; axis++) {
      if (type->dims[axis] != symbol) continue;
      s->values[symbol->value] = given[k].shape[axis];
      return true;
    }
  }
  return false;
}

tn_shape_search tn_start_shape_search(tn_arena *arena, const tn_graph *graph,
                                      const tn_tensor *given) {
  const tn_region *region = graph->main;
  tn_shape_search s = {arena, graph, .case_work = case_budget};
  s.values = tn_arena_alloc(arena, 1, shape_bytes(&s));
  for (int k = 0; k < region->binds.count; k++)
    if (!pin(&s, region->binds.items[k], given)) TN_PUSH(arena, s.free, region->binds.items[k]);
  for (int k = 0; k < region->guards.count; k++)
    if (tn_shapes_decide(graph, region->guards.items[k].condition))
      TN_PUSH(arena, s.conditions, region->guards.items[k].condition);
  return s;
}

static void wish_for(tn_shape_search *s, const tn_dim *symbol, int64_t size) {
  tn_range range = symbol->declared;
  // Above a high lower bound, the wishes still differ.
  if (size < range.low && __builtin_add_overflow(range.low, size / 2, &size)) size = range.low;
  s->values[symbol->value] = size > range.high ? range.high : size;
}

static void wish(tn_shape_search *s, const int64_t sizes[4]) {
  for (int k = 0; k < s->free.count; k++) wish_for(s, s->free.items[k], sizes[k % 4]);
}

// Adds the wish, as near as it can be had, unless it is known or the budget is spent.
static void grant(tn_shape_search *s, const tn_dim *spared, tn_shape_list *shapes, double *spent) {
  shrink(s, spared);
  if (!repair(s, spared)) return;
  for (int k = 0; k < shapes->count; k++)
    if (memcmp(shapes->items[k], s->values, shape_bytes(s)) == 0) return;
  double work = tn_work_at(s->graph, s->values);
  if (shapes->count && *spent + work > model_budget) return;
  *spent += work;
  TN_PUSH(s->arena, *shapes, tn_arena_copy(s->arena, s->values, shape_bytes(s)));
}

tn_shape_list tn_choose_shapes(tn_shape_search *search) {
  tn_shape_list shapes = {0};
  double spent = 0;
  for (int k = 0; k < TN_COUNT_OF(patterns); k++) {
    wish(search, patterns[k]);
    grant(search, NULL, &shapes, &spent);
  }
  for (int size = 0; size < TN_COUNT_OF(sweep); size++) {
    for (int first = 0; first < search->free.count && first < MOST_SWEPT_SYMBOLS; first++) {
      wish(search, bystanders);
      for (int k = first; k < search->free.count; k += MOST_SWEPT_SYMBOLS)
        wish_for(search, search->free.items[k], sweep[size]);
      grant(search, search->free.items[first], &shapes, &spent);
    }
  }
  return shapes;
}

int64_t *tn_refused_shape(tn_shape_search *search) {
  for (int k = 0; k < TN_COUNT_OF(patterns); k++) {
    wish(search, patterns[k]);
    shrink(search, NULL);
    if (count_broken(search) && inputs_fit(search))
      return tn_arena_copy(search->arena, search->values, shape_bytes(search));
  }
  return NULL;
}

// ---- Aiming

static int64_t *repaired(tn_shape_search *s, const tn_dim *spared) {
  const tn_value_list *inputs = &s->graph->main->parameters;
  repair(s, spared);  // Inputs that are too large are the caller's to weigh.
  for (int k = 0; k < inputs->count; k++)
    if (!isfinite(count_of(&inputs->items[k]->type, s->values))) return NULL;
  return count_broken(s) ? NULL : tn_arena_copy(s->arena, s->values, shape_bytes(s));
}

static void wish_for_others(tn_shape_search *s, bool is_alone) {
  wish(s, is_alone ? (int64_t[]){1, 1, 1, 1} : bystanders);
}

int64_t *tn_shape_with(tn_shape_search *search, const tn_dim *symbol, int64_t size, bool is_alone) {
  bool is_free = false;
  for (int k = 0; k < search->free.count; k++) is_free |= search->free.items[k] == symbol;
  if (!is_free || size < symbol->declared.low || size > symbol->declared.high) return NULL;
  wish_for_others(search, is_alone);
  search->values[symbol->value] = size;
  return repaired(search, symbol);
}

int64_t tn_find_flip(tn_shape_search *search, const tn_dim *symbol, const tn_dim *condition,
                     bool is_alone) {
  enum { FURTHEST = 1 << 24 };
  wish_for_others(search, is_alone);
  int64_t *value = &search->values[symbol->value];
  int64_t low = symbol->declared.low > 1 ? symbol->declared.low : 1;
  int64_t high = symbol->declared.high < FURTHEST ? symbol->declared.high : FURTHEST;
  *value = low;
  double first = size_of(condition, search->values);
  *value = high;
  if (low >= high || size_of(condition, search->values) == first) return -1;
  while (high - low > 1) {
    *value = low + ((high - low) / 2);
    *(size_of(condition, search->values) == first ? &low : &high) = *value;
  }
  return low;
}

int64_t *tn_draw_shape(tn_shape_search *search, uint64_t key, double doublings) {
  for (int k = 0; k < search->free.count; k++) {
    double fraction = tn_random_fraction(tn_random_mix(key, (uint64_t)k));
    wish_for(search, search->free.items[k], (int64_t)exp2(doublings * fraction));
  }
  return repaired(search, NULL);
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
