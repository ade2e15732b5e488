// Likely sizes. A free symbol's upper bound of 2^40 says nothing about speed, but its place in an
// input does: it is a batch, an image's side or a length.
#include <math.h>

#include "base/values/element.h"
#include "ir/evaluate/evaluate.h"
#include "plan/planner.h"

typedef enum role { LENGTH, BATCH, SIDE, VOLUME_SIDE } role;

static const int64_t sizes_by_role[][TN_SCENARIOS] = {
    [LENGTH] = {1, TN_USUAL_LENGTH, TN_LARGE_LENGTH},
    [BATCH] = {1, TN_USUAL_BATCH, TN_LARGE_BATCH},
    [SIDE] = {TN_SMALL_SIDE, TN_USUAL_SIDE, TN_LARGE_SIDE},
    [VOLUME_SIDE] = {TN_SMALL_SIDE / 4, TN_USUAL_SIDE / 4, TN_LARGE_SIDE / 4},
};

static role role_in(const tn_type *input, int axis) {
  int free_axes = 0;
  double elements = 1;
  for (int k = 1; k < input->rank; k++) {
    free_axes += !tn_dim_is_constant(input->dims[k]);
    if (tn_dim_is_constant(input->dims[k])) elements *= (double)input->dims[k]->value;
  }
  if (axis == 0) return free_axes || elements > TN_LARGEST_ROW ? BATCH : LENGTH;
  if (input->rank < 4 || free_axes < 2) return LENGTH;
  return free_axes == 2 ? SIDE : VOLUME_SIDE;
}

static void set_sizes(tn_planner *planner, const tn_dim *symbol, role r) {
  tn_range range = tn_dim_range(symbol);
  for (int s = 0; s < TN_SCENARIOS; s++) {
    int64_t size = sizes_by_role[r][s] < range.high ? sizes_by_role[r][s] : range.high;
    planner->sizes.values[s][symbol->value] = size > range.low ? size : range.low;
  }
}

// A symbol that is an image's side anywhere is one. Of any other, the first use decides.
static void size_inputs(tn_planner *planner, bool only_sides) {
  const tn_value_list *inputs = &planner->graph->main->parameters;
  for (int k = inputs->count - 1; k >= 0; k--) {
    const tn_type *type = &inputs->items[k]->type;
    for (int axis = type->rank - 1; axis >= 0; axis--)
      if (type->dims[axis]->kind == TN_DIM_SYMBOL && (!only_sides || role_in(type, axis) >= SIDE))
        set_sizes(planner, type->dims[axis], role_in(type, axis));
  }
}

// Lowering makes a few more symbols as it goes.
static void size_new_symbols(tn_planner *planner) {
  tn_dim_list symbols = tn_dims_symbols(planner->graph->dims);
  int known = planner->sizes.count;
  if (known == symbols.count) return;
  for (int s = 0; s < TN_SCENARIOS; s++) {
    int64_t *values = TN_NEW_ARRAY(planner->graph->arena, int64_t, symbols.count);
    for (int k = 0; k < known; k++) values[k] = planner->sizes.values[s][k];
    planner->sizes.values[s] = values;
  }
  planner->sizes.count = symbols.count;
  for (int k = known; k < symbols.count; k++) set_sizes(planner, symbols.items[k], LENGTH);
  if (!known) {
    size_inputs(planner, false);
    size_inputs(planner, true);
  }
  // What skips padding must lose nothing where there is none.
  for (int k = known; k < symbols.count; k++)
    for (int s = 0; s < TN_SCENARIOS && symbols.items[k]->limit; s++)
      tn_dim_evaluate(symbols.items[k]->limit, planner->sizes.values[s], NULL,
                      &planner->sizes.values[s][k]);
}

// ---- Sizes that a model works out from other sizes, in floats or however else

typedef struct rehearsal {
  int64_t *symbols;
  tn_map values;  // By id: the tensor, where it is small and follows from the sizes.
} rehearsal;

static const tn_tensor *rehearsed(const rehearsal *r, const tn_value *value) {
  return tn_map_get(&r->values, &value->id, sizeof value->id);
}

static void rehearse_node(rehearsal *r, const tn_node *node) {
  enum { MOST_ELEMENTS = 64 };
  const tn_value *value = tn_node_result(node);
  int64_t count = tn_type_static_count(&value->type);
  if (count < 0 || count > MOST_ELEMENTS) return;
  tn_arena *arena = r->values.arena;
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_tensor *input = rehearsed(r, tn_node_input(node, k));
    if (!input) return;
    inputs[k] = *input;
  }
  tn_tensor *result = TN_NEW(arena, tn_tensor);
  if (tn_evaluate_node_at(node, r->symbols, inputs, result, arena))
    *tn_map_place(&r->values, &value->id, sizeof value->id) = result;
}

static void rehearse(rehearsal *r, const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (node->op == TN_OP_BIND) {
      const tn_tensor *size = rehearsed(r, tn_node_input(node, 0));
      if (size)
        r->symbols[node->attributes.binds.items[0]->value] =
            tn_element_as_int(size->dtype, size->data, 0);
    } else if (tn_node_kind(node) == TN_CONTROL) {
      for (int k = 0; k < tn_ops[node->op].regions; k++) rehearse(r, node->regions[k]);
    } else if ((tn_node_kind(node) <= TN_MOVEMENT && node->op != TN_OP_RANDOM) ||
               node->op == TN_OP_REDUCE) {
      rehearse_node(r, node);
    }
  }
}

void tn_size_bound_symbols(tn_planner *planner) {
  size_new_symbols(planner);
  if (planner->sizes.count == planner->graph->main->binds.count) return;
  for (int s = 0; s < TN_SCENARIOS; s++) {
    tn_arena *scratch = tn_arena_child(planner->graph->arena);
    rehearse(&(rehearsal){planner->sizes.values[s], {.arena = scratch}}, planner->graph->main);
    tn_arena_destroy(scratch);
  }
}

// ---- Questions

double tn_likely(tn_planner *planner, const tn_dim *dim) {
  if (tn_dim_is_constant(dim)) return (double)dim->value;
  size_new_symbols(planner);
  int64_t value;
  bool fits = tn_dim_evaluate(dim, planner->sizes.values[planner->scenario], NULL, &value);
  return (double)(fits ? value : INT64_MAX);
}

double tn_likely_extent(tn_planner *planner, const tn_dim *dim) {
  return fmax(1, tn_likely(planner, dim));
}

double tn_likely_count(tn_planner *planner, const tn_dim *const *extents, int rank) {
  double count = 1;
  for (int axis = 0; axis < rank; axis++) count *= tn_likely_extent(planner, extents[axis]);
  return count;
}

double tn_likely_bytes(tn_planner *planner, const tn_type *type) {
  return tn_likely_count(planner, type->dims, type->rank) * tn_dtype_size(type->dtype);
}

double tn_likely_blocks(tn_planner *planner, const tn_dim *extent, double size) {
  double elements = tn_likely_extent(planner, extent);
  if (tn_dim_is_constant(extent) || elements <= size) return ceil(elements / size);
  return (elements + ((size - 1) / 2)) / size;
}

void tn_print_sizes(tn_text *text, tn_planner *planner) {
  const tn_region *main = planner->graph->main;
  size_new_symbols(planner);
  for (int k = 0; k < main->binds.count; k++) {
    const tn_dim *symbol = main->binds.items[k];
    tn_text_printf(text, "%s is likely", tn_dim_string(symbol));
    for (int s = 0; s < TN_SCENARIOS; s++)
      tn_text_printf(text, "%s %lld",
                     s == 0          ? ""
                     : s == TN_LARGE ? " or"
                                     : ",",
                     (long long)planner->sizes.values[s][symbol->value]);
    tn_text_printf(text, "\n");
  }
}
