// Element-wise nodes, and numpy's broadcasting spelled out for them.
#include "ir/graph/build/internal.h"

static const tn_dim *broadcast_extents(tn_builder *b, const tn_dim *x, const tn_dim *y) {
  const tn_dim *one = tn_extent(b, 1);
  tn_tie_namesakes(b, x, y);
  x = tn_dim_simplify(x);
  y = tn_dim_simplify(y);
  if (x == y || y == one) return x;
  if (x == one) return y;

  const char *message = "sizes {} and {} do not broadcast";
  const tn_dim *x_is_one = tn_dim_eq(x, one);
  const tn_dim *y_is_one = tn_dim_eq(y, one);
  if (x_is_one == y_is_one) {  // Neither can stretch unless both are 1, so they are equal.
    tn_require(b, tn_dim_eq(x, y), message, x, y);
    return tn_dim_simplify(tn_dim_is_constant(y) ? y : x);
  }
  tn_require(b, tn_dim_or(tn_dim_eq(x, y), tn_dim_or(x_is_one, y_is_one)), message, x, y);
  return tn_dim_simplify(tn_dim_broadcast(x, y));
}

tn_type tn_broadcast_shapes(tn_builder *b, const tn_type *x, const tn_type *y) {
  tn_type shape = {.dtype = x->dtype, .rank = x->rank > y->rank ? x->rank : y->rank};
  for (int back = 1; back <= shape.rank; back++) {
    const tn_dim *from_x = back <= x->rank ? x->dims[x->rank - back] : tn_extent(b, 1);
    const tn_dim *from_y = back <= y->rank ? y->dims[y->rank - back] : tn_extent(b, 1);
    shape.dims[shape.rank - back] = broadcast_extents(b, from_x, from_y);
  }
  return tn_with_dtype(&shape, shape.dtype);
}

tn_value *tn_align_operand(tn_builder *b, tn_value *x, const tn_type *shape) {
  if (x->type.rank == 0) return x;
  x = tn_unsqueeze(b, x, tn_axes_between(0, shape->rank - x->type.rank));
  tn_type stretched = *shape;
  for (int axis = 0; axis < shape->rank; axis++)
    if (tn_dim_is(tn_size(x, axis), 1)) stretched.dims[axis] = tn_extent(b, 1);
  return tn_broadcast_to(b, x, &stretched);
}

static tn_value *elementwise(tn_builder *b, tn_op op, tn_value **operands, int count,
                             tn_dtype dtype) {
  tn_type type = tn_type_of(operands[0]);
  for (int k = 1; k < count; k++) type = tn_broadcast_shapes(b, &type, &operands[k]->type);
  for (int k = 0; k < count; k++) operands[k] = tn_align_operand(b, operands[k], &type);
  type.dtype = dtype;
  return tn_emit(b, op, operands, count, NULL, &type);
}

tn_value *tn_unary(tn_builder *b, tn_op op, tn_value *x) {
  tn_check_dtype(b, op, x);
  return elementwise(b, op, &x, 1, x->type.dtype);
}

tn_value *tn_binary(tn_builder *b, tn_op op, tn_value *x, tn_value *y) {
  tn_check_same_dtype(b, x, y);
  tn_check_dtype(b, op, x);
  return elementwise(b, op, (tn_value *[]){x, y}, 2, tn_ops[op].compares ? TN_BOOL : x->type.dtype);
}

tn_value *tn_select(tn_builder *b, tn_value *condition, tn_value *x, tn_value *y) {
  if (condition->type.dtype != TN_BOOL)
    tn_refuse(b, "the condition is %s, not bool", tn_dtype_long_name(condition->type.dtype));
  tn_check_same_dtype(b, x, y);
  return elementwise(b, TN_OP_SELECT, (tn_value *[]){condition, x, y}, 3, x->type.dtype);
}

tn_value *tn_cast(tn_builder *b, tn_value *x, tn_dtype dtype) {
  if (x->type.dtype == dtype) return x;
  if (!tn_dtype_is(x->type.dtype, TN_ANY_NUMBER) || !tn_dtype_is(dtype, TN_ANY_NUMBER))
    tn_refuse(b, "%s cannot be cast to %s", tn_dtype_long_name(x->type.dtype),
              tn_dtype_long_name(dtype));
  return elementwise(b, TN_OP_CAST, &x, 1, dtype);
}

tn_value *tn_bitcast(tn_builder *b, tn_value *x, tn_dtype dtype) {
  if (x->type.dtype == dtype) return x;
  tn_check_dtype(b, TN_OP_BITCAST, x);
  if (tn_dtype_bits(x->type.dtype) != tn_dtype_bits(dtype) || !tn_dtype_is(dtype, TN_ANY_NUMBER))
    tn_refuse(b, "the bits of %s cannot be read as %s", tn_dtype_long_name(x->type.dtype),
              tn_dtype_long_name(dtype));
  return elementwise(b, TN_OP_BITCAST, &x, 1, dtype);
}
