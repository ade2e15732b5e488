// Small formulas that several families of operators share, so that passes meet one form of each.
#include <math.h>
#include <string.h>

#include "frontend/import/half.h"
#include "frontend/import/scope.h"

tn_value *tn_fit(tn_builder *b, tn_value *x, const tn_type *shape) {
  int added = shape->rank - x->type.rank;
  if (added < 0)
    tn_refuse(b, "cannot broadcast %s to rank %d", tn_type_string(b->graph, &x->type), shape->rank);
  tn_type target = tn_type_of(x);
  for (int axis = 0; axis < target.rank; axis++)
    if (!tn_dim_is(target.dims[axis], 1)) target.dims[axis] = shape->dims[added + axis];
  return tn_broadcast_to(b, x, &target);
}

tn_value *tn_cut_or_extend(tn_builder *b, tn_value *x, const tn_type *shape, double fill) {
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(shape, map);
  return tn_reindex(b, x, shape, map, tn_scalar_like(b, x, fill));
}

tn_value *tn_widen(tn_builder *b, tn_value *x) {
  if (tn_is_half(x)) return tn_widen_half(b, x);
  return tn_dtype_is(x->type.dtype, TN_NARROW_FLOAT) ? tn_cast(b, x, TN_F32) : x;
}

tn_value *tn_plus(tn_builder *b, tn_value *x, double addend) {
  return tn_add(b, x, tn_scalar_like(b, x, addend));
}

tn_value *tn_times(tn_builder *b, tn_value *x, double factor) {
  return factor == 1 ? x : tn_mul(b, x, tn_scalar_like(b, x, factor));
}

tn_value *tn_is_below(tn_builder *b, tn_value *x, double limit) {
  return tn_lt(b, x, tn_scalar_like(b, x, limit));
}

tn_value *tn_clamp(tn_builder *b, tn_value *x, double low, double high) {
  x = tn_max(b, x, tn_scalar_like(b, x, low));
  return tn_min(b, x, tn_scalar_like(b, x, high));
}

tn_value *tn_dim_as(tn_builder *b, const tn_dim *dim, tn_dtype dtype) {
  if (tn_dim_is_constant(dim)) return tn_scalar_int(b, dtype, dim->value);
  return tn_cast(b, tn_dim_scalar(b, dim), dtype);
}

tn_value *tn_count_along(tn_builder *b, int axis, int rank, const tn_dim *extent) {
  tn_type shape = {0};
  for (int k = 0; k < rank; k++) tn_append_extent(b, &shape, k == axis ? extent : tn_extent(b, 1));
  return tn_iota(b, &shape, tn_dim_index(axis, extent));
}

tn_value *tn_is_nan(tn_builder *b, tn_value *x) {
  return tn_not(b, tn_eq(b, x, x));
}

tn_value *tn_sigmoid(tn_builder *b, tn_value *x) {
  return tn_unary(b, TN_OP_SIGMOID, x);
}

tn_value *tn_softmax(tn_builder *b, tn_value *x, tn_axes axes) {
  tn_value *powers = tn_exp(b, tn_sub(b, x, tn_reduce(b, TN_OP_MAX, x, axes)));
  return tn_div(b, powers, tn_reduce(b, TN_OP_ADD, powers, axes));
}

tn_value *tn_mean(tn_builder *b, tn_value *x, tn_axes axes) {
  const tn_dim *count = tn_extent(b, 1);
  for (int axis = 0; axis < x->type.rank; axis++)
    if (tn_axes_has(axes, axis)) count = tn_dim_mul(count, tn_size(x, axis));
  tn_value *sum = tn_reduce(b, TN_OP_ADD, x, axes);
  return tn_div(b, sum, tn_dim_as(b, count, x->type.dtype));
}

// The largest element adds exactly 1 to the sum. Leaving that to log1p keeps the digits of a log
// probability near 0.
tn_value *tn_log_softmax(tn_builder *b, tn_value *x, tn_axes axes) {
  tn_value *shifted = tn_sub(b, x, tn_reduce(b, TN_OP_MAX, x, axes));
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *is_peak = tn_eq(b, shifted, zero);
  tn_value *peaks = tn_reduce(b, TN_OP_ADD, tn_cast(b, is_peak, x->type.dtype), axes);
  tn_value *rest = tn_reduce(b, TN_OP_ADD, tn_select(b, is_peak, zero, tn_exp(b, shifted)), axes);
  return tn_sub(b, shifted, tn_unary(b, TN_OP_LOG1P, tn_add(b, rest, tn_plus(b, peaks, -1))));
}

tn_value *tn_absolute_power(tn_builder *b, tn_value *x, double p) {
  if (p == 2) return tn_mul(b, x, x);
  x = tn_abs(b, x);
  return p == 1 ? x : tn_binary(b, TN_OP_POW, x, tn_scalar_like(b, x, p));
}

tn_value *tn_root(tn_builder *b, tn_value *x, double p) {
  if (!(p > 0)) tn_refuse(b, "attribute 'p' is %g, but must be positive", p);
  if (p == 2) return tn_sqrt(b, x);
  return p == 1 ? x : tn_binary(b, TN_OP_POW, x, tn_scalar_like(b, x, 1 / p));
}

tn_value *tn_uniform(tn_onnx_node *node, const tn_type *type) {
  tn_builder *b = node->scope->builder;
  // Dropout's seed is an integer; every other operator's is a float.
  tn_value *given = tn_value_attribute(node, "seed");
  int64_t seed = 0;
  if (given) {
    if (given->type.rank != 0) tn_refuse(b, "attribute 'seed' must be a number");
    memcpy(&seed, given->node->attributes.data, (size_t)tn_dtype_size(given->type.dtype));
  }
  tn_value *bits = tn_random(b, type, tn_new_stream(node), given ? &seed : NULL);
  // As many bits as the type holds exactly, so that no draw rounds up to 1.
  int digits = type->dtype == TN_F64 ? 53 : 24;
  tn_value *top = tn_binary(b, TN_OP_SHR, bits, tn_scalar_int(b, TN_U64, 64 - digits));
  return tn_mul(b, tn_cast(b, top, type->dtype), tn_scalar(b, type->dtype, ldexp(1, -digits)));
}
