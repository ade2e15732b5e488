#include "ir/analysis/subaxis.h"

#include "ir/analysis/index_map.h"

static const tn_dim *extent_of(const tn_type *type, int axis) {
  return tn_dim_simplify(type->dims[axis]);
}

const tn_dim *tn_factor_out(const tn_dim *dividend, const tn_dim *divisor) {
  if (dividend == divisor) return tn_dim_constant(divisor->pool, 1);
  if (tn_dim_is(dividend, 0) || tn_dim_range(divisor).high < 1) return NULL;
  const tn_dim *quotient = tn_dim_div(dividend, divisor);
  return tn_dim_mul(quotient, divisor) == dividend ? quotient : NULL;
}

tn_subaxis tn_outer_factor(const tn_type *type, int axis, const tn_dim *extent) {
  const tn_dim *stride = tn_dim_is(extent, 1) ? NULL : tn_factor_out(extent_of(type, axis), extent);
  return stride ? (tn_subaxis){axis, stride, extent} : (tn_subaxis){0};
}

tn_subaxis tn_whole_axis(const tn_type *type, int axis) {
  return tn_outer_factor(type, axis, extent_of(type, axis));
}

static bool holds(const tn_type *type, tn_subaxis s) {
  return s.stride && tn_factor_out(extent_of(type, s.axis), tn_dim_mul(s.stride, s.extent));
}

static const tn_dim *count_after(const tn_type *type, int axis) {
  tn_dims *pool = type->dims[axis]->pool;
  return tn_dim_simplify(tn_dim_product(pool, type->dims + axis + 1, type->rank - axis - 1));
}

bool tn_reshape_subaxis(const tn_type *from, const tn_type *to, tn_subaxis *s) {
  if (!s->extent) return true;
  const tn_dim *stride = tn_dim_mul(s->stride, count_after(from, s->axis));
  for (int axis = 0; axis < to->rank; axis++) {
    tn_subaxis found = {axis, tn_factor_out(stride, count_after(to, axis)), s->extent};
    if (!holds(to, found)) continue;
    *s = found;
    return true;
  }
  return false;
}

// The map is read at an index that spells the coordinate out. One entry may then hold it.
static tn_dependence follow_map(const tn_node *node, tn_subaxis *s) {
  const tn_type *result = &tn_node_result(node)->type, *x = &tn_node_input(node, 0)->type;
  const tn_dim *index[TN_MAX_RANK], *read[TN_MAX_RANK];
  const tn_dim *span = tn_dim_mul(s->stride, s->extent);
  const tn_dim *outer = tn_factor_out(extent_of(result, s->axis), span);
  if (!outer) return TN_MIXED;
  const tn_dim *coordinate = tn_dim_index(TN_MAX_RANK, s->extent);
  tn_type_indices(result, index);
  index[s->axis] = tn_dim_add(tn_dim_add(tn_dim_mul(tn_dim_index(TN_MAX_RANK + 1, outer), span),
                                         tn_dim_mul(coordinate, s->stride)),
                              tn_dim_index(TN_MAX_RANK + 2, s->stride));
  tn_index_apply(node->attributes.map, index, result->rank, read);

  tn_subaxis found = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    if (!read[axis] || !tn_dim_contains(read[axis], coordinate)) continue;
    if (found.extent) return TN_MIXED;
    found = (tn_subaxis){axis, tn_dim_stride(read[axis], coordinate), s->extent};
    if (!found.stride || found.stride->has_index || tn_dim_range(found.stride).low < 0 ||
        !holds(x, found) ||
        tn_dim_mod(tn_dim_div(read[axis], found.stride), s->extent) != coordinate)
      return TN_MIXED;
    tn_type line = {.rank = 1, .dims = {x->dims[axis]}};
    if (node->op == TN_OP_REINDEX && node->inputs.count > 1 &&
        tn_dim_holds(tn_index_inside(span->pool, &line, &read[axis])) != TN_YES)
      return TN_MIXED;
  }
  *s = found;
  return found.extent ? TN_ALIGNED : TN_INDEPENDENT;
}

static tn_dependence follow_broadcast(const tn_type *operand, int axis) {
  return operand->rank && !tn_dim_is(extent_of(operand, axis), 1) ? TN_ALIGNED : TN_INDEPENDENT;
}

// Of the sliding axis `k`, which is `axis` of the tensors.
static tn_dependence follow_window(const tn_node *node, const tn_dim *taps, int k, int axis) {
  const tn_attributes *a = &node->attributes;
  bool stands = tn_dim_is(taps, 1) && tn_dim_is(a->strides.items[k], 1) &&
                tn_dim_is(a->pads.items[k], 0) &&
                extent_of(&tn_node_input(node, 0)->type, axis) ==
                    extent_of(&tn_node_result(node)->type, axis);
  return stands ? TN_ALIGNED : TN_MIXED;
}

static tn_dependence follow_conv(const tn_node *node, int k, int axis) {
  if (axis == tn_node_result(node)->type.rank - 1) return TN_MIXED;
  if (k == 1) return TN_INDEPENDENT;
  if (axis == 0) return TN_ALIGNED;
  return follow_window(node, tn_node_input(node, 1)->type.dims[axis - 1], axis - 1, axis);
}

static tn_dependence follow(const tn_node *node, int k, tn_subaxis *s) {
  const tn_type *result = &tn_node_result(node)->type, *operand = &tn_node_input(node, k)->type;
  const tn_attributes *a = &node->attributes;
  if (a->packed || a->in_place) return TN_MIXED;
  if (tn_node_kind(node) == TN_ELEMENTWISE) return follow_broadcast(operand, s->axis);
  switch (node->op) {
    case TN_OP_RESHAPE: return tn_reshape_subaxis(result, operand, s) ? TN_ALIGNED : TN_MIXED;
    case TN_OP_REINDEX:
    case TN_OP_GATHER: return k == 0 ? follow_map(node, s) : follow_broadcast(operand, s->axis);
    case TN_OP_CONCAT:
    case TN_OP_SCAN: return s->axis == a->axis ? TN_MIXED : TN_ALIGNED;
    case TN_OP_REDUCE: return TN_ALIGNED;
    case TN_OP_WINDOW: return follow_window(node, a->sizes.items[s->axis], s->axis, s->axis);
    case TN_OP_CONV: return follow_conv(node, k, s->axis);
    case TN_OP_MATMUL:
      if (s->axis < result->rank - 2) return follow_broadcast(operand, s->axis);
      return s->axis == result->rank - 2 + k ? TN_ALIGNED : TN_INDEPENDENT;
    default: return TN_MIXED;
  }
}

tn_dependence tn_follow_subaxis(const tn_node *node, int k, tn_subaxis *s) {
  tn_dependence dependence = s->extent ? follow(node, k, s) : TN_INDEPENDENT;
  if (dependence != TN_ALIGNED) *s = (tn_subaxis){0};
  return dependence;
}
