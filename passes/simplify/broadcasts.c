// Rewrites that put a broadcast off for as long as possible. Exporters expand masks and indices to
// their full size at once; left small, they cost less to compute, and an index that is the same
// along a row lets the row move as a vector.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"

// The axes along which `value` is a reindex that only repeats itself.
static tn_axes repeated_axes(tn_builder *b, const tn_value *value) {
  const tn_node *reindex = tn_made_by(value, TN_OP_REINDEX);
  if (!reindex || reindex->inputs.count > 1) return 0;
  tn_dim_list map = reindex->attributes.map;
  tn_axes axes = 0;
  for (int axis = 0; axis < value->type.rank; axis++) {
    const tn_dim *index = tn_dim_index(axis, value->type.dims[axis]);
    bool repeats = !tn_dim_is_constant(index);
    for (int k = 0; k < map.count && repeats; k++) repeats = !tn_dim_contains(map.items[k], index);
    axes |= (tn_axes)repeats << axis;
  }
  // Narrowed, it is read even where such an axis is empty.
  const tn_dim *inside =
      tn_index_inside(b->graph->dims, &tn_node_input(reindex, 0)->type, map.items);
  return axes && tn_dim_holds(inside) == TN_YES ? axes : 0;
}

static tn_type without_repeats(tn_builder *b, const tn_type *type, tn_axes axes) {
  tn_type narrow = *type;
  for (int axis = 0; axis < type->rank; axis++)
    if (tn_axes_has(axes, axis)) narrow.dims[axis] = tn_extent(b, 1);
  return narrow;
}

// The node's inputs, with those from `first` on freed of their repeats; NULL if none has any.
static tn_value **narrow_inputs(tn_builder *b, const tn_node *node, int first) {
  tn_value **inputs = NULL;
  for (int k = first; k < node->inputs.count; k++) {
    const tn_value *input = tn_node_input(node, k);
    tn_axes axes = repeated_axes(b, input);
    if (!axes) continue;
    size_t size = (size_t)node->inputs.count * sizeof(tn_value *);
    if (!inputs) inputs = tn_arena_copy(b->graph->arena, (const void *)node->inputs.items, size);
    tn_type narrow = without_repeats(b, &input->type, axes);
    inputs[k] = tn_reindex(b, tn_node_input(input->node, 0), &narrow,
                           input->node->attributes.map.items, NULL);
  }
  return inputs;
}

// op(broadcast(x), y) => op(x, y), and a broadcast of that if it came out smaller
// When: op cannot fail. A division by zero that is repeated no times is no error.
static tn_value *narrow_elementwise(tn_builder *b, tn_node *node) {
  const tn_type *type = &tn_node_result(node)->type;
  if ((node->op == TN_OP_DIV || node->op == TN_OP_REM) && !tn_dtype_is(type->dtype, TN_FLOAT))
    return NULL;
  tn_value **inputs = narrow_inputs(b, node, 0);
  if (!inputs) return NULL;
  tn_axes repeated = tn_axes_between(0, type->rank);
  for (int k = 0; k < node->inputs.count; k++)
    for (int axis = 0; axis < inputs[k]->type.rank; axis++)
      if (!tn_dim_is(tn_size(inputs[k], axis), 1)) repeated &= ~(1U << axis);
  tn_type narrow = without_repeats(b, type, repeated);
  return tn_broadcast_to(b, tn_emit(b, node->op, inputs, node->inputs.count, NULL, &narrow), type);
}

// gather(x, broadcast(positions)) => gather(x, positions), and likewise for scatter
static tn_value *narrow_positions(tn_builder *b, tn_node *node) {
  tn_value **inputs = narrow_inputs(b, node, node->op == TN_OP_GATHER ? 1 : 2);
  if (!inputs) return NULL;
  return tn_emit(b, node->op, inputs, node->inputs.count, &node->attributes,
                 &tn_node_result(node)->type);
}

// The constant c where an entry of the map is `index` % c, or 0.
static int64_t period_of(tn_dim_list map, const tn_dim *index) {
  for (int k = 0; k < map.count; k++) {
    const tn_dim *entry = map.items[k];
    if (entry->kind == TN_DIM_MOD && entry->args[0] == index && tn_dim_is_constant(entry->args[1]))
      return entry->args[1]->value;
  }
  return 0;
}

// With its first axis in two.
static tn_type in_periods(const tn_type *type, const tn_dim *period) {
  tn_type split = {type->dtype, type->rank + 1, {tn_dim_div(type->dims[0], period), period}};
  for (int axis = 1; axis < type->rank; axis++) split.dims[axis + 1] = type->dims[axis];
  return split;
}

// x[batch * heads, m, k] by tile(w[heads, k, n])  =>  x[batch, heads, m, k] by w[1, heads, k, n]
// Why: constant weights are then packed once, and not for each item in each run.
static tn_value *broadcast_tiled_weights(tn_builder *b, tn_node *matmul) {
  tn_value *x = tn_node_input(matmul, 0), *w = tn_node_input(matmul, 1);
  const tn_node *tile = tn_made_by(w, TN_OP_REINDEX);
  int rank = w->type.rank;
  if (!tile || tile->inputs.count > 1 || matmul->attributes.packed || rank < 3 ||
      rank + 2 > TN_MAX_RANK || x->type.dims[0] != w->type.dims[0] ||
      !tn_follows_from_constants(tn_node_input(tile, 0)))
    return NULL;
  int64_t count = period_of(tile->attributes.map, tn_dim_index(0, w->type.dims[0]));
  const tn_dim *period = tn_extent(b, count);
  if (count < 2 || !tn_dim_is(tn_dim_mod(w->type.dims[0], period), 0)) return NULL;

  tn_type shape = in_periods(&w->type, period);
  const tn_dim *index[TN_MAX_RANK], *map[TN_MAX_RANK];
  tn_type_indices(&shape, index);
  index[1] = tn_dim_add(tn_dim_mul(index[0], period), index[1]);
  tn_index_apply(tile->attributes.map, index + 1, rank, map);
  for (int k = 0; k < tile->attributes.map.count; k++)
    if (index[0]->has_index && tn_dim_contains(map[k], index[0])) return NULL;
  shape.dims[0] = tn_extent(b, 1);
  const tn_type *type = &tn_node_result(matmul)->type;
  tn_type left = in_periods(&x->type, period), result = in_periods(type, period);
  x = tn_emit_reshape(b, x, &left);
  w = tn_reindex(b, tn_node_input(tile, 0), &shape, map, NULL);
  return tn_emit_reshape(
      b, tn_emit(b, TN_OP_MATMUL, (tn_value *[]){x, w}, 2, &matmul->attributes, &result), type);
}

const tn_rule tn_broadcast_rules[] = {
    {.name = "broadcast-tiled-weights", .root = TN_OP_MATMUL, .apply = broadcast_tiled_weights},
    {.name = "narrow-elementwise", .kind = TN_ELEMENTWISE, .apply = narrow_elementwise},
    {.name = "narrow-gather", .root = TN_OP_GATHER, .apply = narrow_positions},
    {.name = "narrow-scatter", .root = TN_OP_SCATTER, .apply = narrow_positions},
    {0},
};
