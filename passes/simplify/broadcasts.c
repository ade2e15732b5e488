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

const tn_rule tn_broadcast_rules[] = {
    {.name = "narrow-elementwise", .kind = TN_ELEMENTWISE, .apply = narrow_elementwise},
    {.name = "narrow-gather", .root = TN_OP_GATHER, .apply = narrow_positions},
    {.name = "narrow-scatter", .root = TN_OP_SCATTER, .apply = narrow_positions},
    {0},
};
