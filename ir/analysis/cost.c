#include "ir/analysis/cost.h"

#include "ir/graph/memory_plan.h"
#include "ir/graph/winograd.h"

enum { LOAD_AND_STORE_EFFORT = 2 };

static tn_dims *pool_of(const tn_node *node) {
  return tn_node_result(node)->region->graph->dims;
}

// The multiplications of a tile, shared among its results.
static const tn_dim *terms_of_winograd(const tn_node *node) {
  const tn_dim *const *panels = tn_winograd_operands_of(node).panels->type.dims;
  tn_dim_list sizes = node->attributes.sizes;
  return tn_dim_ceil_div(tn_dim_mul(panels[0], panels[2]),
                         tn_dim_product(pool_of(node), sizes.items, sizes.count));
}

const tn_dim *tn_terms_per_element(const tn_node *node) {
  tn_dims *pool = pool_of(node);
  if (node->op == TN_OP_WINDOW)
    return tn_dim_product(pool, node->attributes.sizes.items, node->attributes.sizes.count);
  if (node->op == TN_OP_WINOGRAD_CONV) return terms_of_winograd(node);
  if (tn_node_kind(node) != TN_PRODUCT) return tn_dim_constant(pool, 1);
  const tn_type *left = &tn_node_input(node, 0)->type;
  if (node->op == TN_OP_MATMUL) return tn_dim_simplify(left->dims[left->rank - 1]);
  return tn_dim_product(pool, tn_filter_of(node).dims, left->rank - 1);
}

tn_type tn_filter_of(const tn_node *conv) {
  const tn_dim *const *dims = tn_node_input(conv, 1)->type.dims + (conv->attributes.packed ? 2 : 0);
  tn_type filter = {.rank = tn_node_result(conv)->type.rank - 1};
  for (int axis = 0; axis < filter.rank; axis++) filter.dims[axis] = dims[axis];
  if (conv->attributes.interleaved)
    filter.dims[filter.rank - 1] = tn_dim_scale(filter.dims[filter.rank - 1], TN_LANE_BYTES);
  return filter;
}

// The value whose every element the node visits.
static const tn_value *walked_by(const tn_node *node) {
  if (node->op == TN_OP_REDUCE) return tn_node_input(node, 0);
  bool updates = node->op == TN_OP_SCATTER || node->op == TN_OP_APPEND;
  return updates ? tn_node_input(node, 1) : tn_node_result(node);
}

double tn_static_terms(const tn_node *node) {
  return (double)tn_type_static_count(&walked_by(node)->type) *
         (double)tn_terms_per_element(node)->value;
}

static void add_arithmetic(tn_cost *cost, const tn_node *node) {
  if (tn_node_kind(node) == TN_KERNEL) {
    const tn_node_list *inside = &node->regions[0]->nodes;
    for (int n = 0; n < inside->count; n++) add_arithmetic(cost, inside->items[n]);
    return;
  }
  const tn_dim *steps =
      tn_dim_mul(tn_type_count(pool_of(node), &walked_by(node)->type), tn_terms_per_element(node));
  bool is_tiled =
      node->attributes.packed || node->attributes.planar || node->op == TN_OP_WINOGRAD_CONV;
  int effort = is_tiled ? 1 : LOAD_AND_STORE_EFFORT + tn_ops[node->op].cost;
  if (node->attributes.bits) effort++;  // For widening a weight.
  cost->effort = tn_dim_add(cost->effort, tn_dim_scale(steps, effort));
  tn_op_kind kind = tn_node_kind(node);
  if (kind == TN_SOURCE || kind == TN_MOVEMENT || kind == TN_CONTROL) return;
  cost->operations =
      tn_dim_add(cost->operations, tn_dim_scale(steps, kind == TN_PRODUCT || is_tiled ? 2 : 1));
}

// How many elements of its input k a node reads: fewer than all, if it looks up or slices.
static const tn_dim *elements_read(const tn_node *node, int k) {
  tn_dims *pool = pool_of(node);
  const tn_dim *all = tn_type_count(pool, &tn_node_input(node, k)->type);
  if (k == 0 && (node->op == TN_OP_GATHER || node->op == TN_OP_REINDEX))
    return tn_dim_min(all, tn_type_count(pool, &tn_node_result(node)->type));
  if ((k > 0 && node->op == TN_OP_WINOGRAD_OUTPUT) || (k == 1 && node->op == TN_OP_WINOGRAD_CONV))
    return tn_dim_constant(pool, 0);  // For outliers.
  if (tn_node_kind(node) != TN_KERNEL) return all;

  const tn_region *body = node->regions[0];
  const tn_dim *most = tn_dim_constant(pool, 0);
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *user = body->nodes.items[n];
    for (int input = 0; input < user->inputs.count; input++)
      if (tn_node_input(user, input) == body->parameters.items[k])
        most = tn_dim_max(most, elements_read(user, input));
  }
  return most;
}

tn_cost tn_node_cost(const tn_node *node) {
  tn_dims *pool = pool_of(node);
  const tn_dim *zero = tn_dim_constant(pool, 0);
  tn_cost cost = {zero, zero, zero, zero};
  add_arithmetic(&cost, node);
  if (node->op == TN_OP_APPEND || node->op == TN_OP_STORE) {
    cost.operations = zero;
    cost.bytes = tn_dim_scale(tn_type_bytes(pool, &walked_by(node)->type), 2);
    return cost;
  }
  for (int k = 0; k < node->results.count; k++)
    cost.bytes = tn_dim_add(cost.bytes, tn_type_bytes(pool, &node->results.items[k]->type));
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *input = tn_node_input(node, k);
    const tn_dim *bytes = tn_dim_scale(elements_read(node, k), tn_dtype_size(input->type.dtype));
    cost.bytes = tn_dim_add(cost.bytes, bytes);
    if (tn_made_by(tn_memory_owner(input), TN_OP_CONST))
      cost.weight_bytes = tn_dim_add(cost.weight_bytes, bytes);
  }
  return cost;
}
