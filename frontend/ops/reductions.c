// Operators that fold whole axes.
#include <math.h>

#include "frontend/operator.h"

typedef enum reduction {
  SUM,
  PRODUCT,
  MINIMUM,
  MAXIMUM,
  MEAN,
  L1,
  SUM_SQUARE,
  L2,  // This one and those below need real numbers.
  LOG_SUM,
  LOG_SUM_EXP,
} reduction;

// Shifted by the maximum against overflow, unless that is infinite.
static tn_value *log_sum_exp(tn_builder *b, tn_value *x, tn_axes axes) {
  tn_value *largest = tn_reduce(b, TN_OP_MAX, x, axes);
  tn_value *infinity = tn_scalar_like(b, x, INFINITY);
  tn_value *finite = tn_lt(b, tn_abs(b, largest), infinity);
  tn_value *shift = tn_select(b, finite, largest, tn_scalar_like(b, x, 0));
  tn_value *sum = tn_reduce(b, TN_OP_ADD, tn_exp(b, tn_sub(b, x, shift)), axes);
  return tn_add(b, tn_log(b, sum), shift);
}

// The mean of narrow integers fits their type even where their sum does not.
static tn_value *mean(tn_builder *b, tn_value *x, tn_axes axes) {
  tn_dtype dtype = x->type.dtype;
  if (tn_dtype_is(dtype, TN_INTEGER) && dtype != TN_U64) x = tn_cast(b, x, TN_I64);
  return tn_cast(b, tn_mean(b, x, axes), dtype);
}

static tn_value *reduce(tn_builder *b, reduction kind, tn_value *x, tn_axes axes) {
  if (kind >= L2 && tn_dtype_is(x->type.dtype, TN_INTEGER))
    return tn_cast(b, reduce(b, kind, tn_cast(b, x, TN_F64), axes), x->type.dtype);
  switch (kind) {
    case PRODUCT: return tn_reduce(b, TN_OP_MUL, x, axes);
    case MINIMUM: return tn_reduce(b, TN_OP_MIN, x, axes);
    case MAXIMUM: return tn_reduce(b, TN_OP_MAX, x, axes);
    case MEAN: return mean(b, x, axes);
    case L1: return reduce(b, SUM, tn_abs(b, x), axes);
    case SUM_SQUARE: return reduce(b, SUM, tn_mul(b, x, x), axes);
    case L2: return tn_sqrt(b, reduce(b, SUM_SQUARE, x, axes));
    case LOG_SUM: return tn_log(b, reduce(b, SUM, x, axes));
    case LOG_SUM_EXP: return log_sum_exp(b, x, axes);
    default: return tn_reduce(b, TN_OP_ADD, x, axes);
  }
}

// For axes that arrive at run time, each axis becomes two, [n, 1] where it stays and [1, n] where
// it is listed. Folding every second one is then right either way.
static tn_value *reduce_listed(tn_builder *b, reduction kind, tn_value *x,
                               const tn_axis_list *list) {
  if (list->is_static) return reduce(b, kind, x, list->set);
  const tn_dim *one = tn_extent(b, 1);
  tn_type kept = tn_type_of(x);
  tn_type paired = {.dtype = kept.dtype};
  tn_axes folded = 0;
  for (int axis = 0; axis < kept.rank; axis++) {
    const tn_dim *size = kept.dims[axis];
    kept.dims[axis] = tn_dim_select(list->listed[axis], one, size);
    tn_append_extent(b, &paired, kept.dims[axis]);
    folded |= 1U << paired.rank;
    tn_append_extent(b, &paired, tn_dim_select(list->listed[axis], size, one));
  }
  return tn_reshape(b, reduce(b, kind, tn_reshape(b, x, &paired), folded), &kept);
}

static tn_value *import_reduce(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int rank = x->type.rank;
  tn_dim_list axes = {0};
  if (tn_has_argument(node, "axes", 1)) axes = tn_dims_argument(node, "axes", 1);
  axes = tn_distinct_axes(b, axes, rank);
  bool all = axes.count == 0 && !tn_int_attribute(node, "noop_with_empty_axes", 0);
  tn_axis_list list = all ? tn_leading_axes(b, rank, rank) : tn_axis_list_of(b, axes, rank);
  tn_value *result = reduce_listed(b, (reduction)node->op->variant, x, &list);
  if (tn_int_attribute(node, "keepdims", 1)) return result;
  tn_type kept = tn_type_of(result);
  tn_type shape = tn_shape_without(b, &kept, &list);
  return tn_reshape(b, result, &shape);
}

// One fold finds the extreme, and another the first or last position that holds it. As in numpy,
// NaN is more extreme than any number.
static tn_value *import_arg_extreme(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int axis = tn_axis_attribute(node, "axis", 0, x->type.rank);
  tn_axes axes = 1U << axis;
  bool last = tn_int_attribute(node, "select_last_index", 0) != 0;
  tn_require(b, tn_dim_le(tn_extent(b, 1), tn_size(x, axis)), "dimension {} is empty",
             tn_extent(b, axis));
  tn_value *found = tn_eq(b, x, tn_reduce(b, (tn_op)node->op->variant, x, axes));
  if (tn_dtype_is(x->type.dtype, TN_FLOAT)) found = tn_or(b, found, tn_is_nan(b, x));

  tn_type line = tn_type_of(x);
  for (int k = 0; k < line.rank; k++)
    if (k != axis) line.dims[k] = tn_extent(b, 1);
  tn_value *positions = tn_iota(b, &line, tn_dim_index(axis, line.dims[axis]));
  positions = tn_select(b, found, positions, tn_scalar_int(b, TN_I64, last ? 0 : INT64_MAX));
  tn_value *result = tn_reduce(b, last ? TN_OP_MAX : TN_OP_MIN, positions, axes);
  return tn_int_attribute(node, "keepdims", 1) ? result : tn_squeeze(b, result, axes);
}

#define REDUCE(kind)                                                                \
  .since = 1, .inputs = {1, 2}, .attributes = "axes keepdims noop_with_empty_axes", \
  .widens = true, .import = import_reduce, .variant = (kind)
#define ARG_EXTREME(op)                                                                          \
  .since = 1, .inputs = {1, 1}, .attributes = "axis keepdims select_last_index", .widens = true, \
  .import = import_arg_extreme, .variant = (op)

const tn_onnx_op tn_onnx_reductions[] = {
    {"ArgMax", ARG_EXTREME(TN_OP_MAX)},
    {"ArgMin", ARG_EXTREME(TN_OP_MIN)},
    {"ReduceL1", REDUCE(L1)},
    {"ReduceL2", REDUCE(L2)},
    {"ReduceLogSum", REDUCE(LOG_SUM)},
    {"ReduceLogSumExp", REDUCE(LOG_SUM_EXP)},
    {"ReduceMax", REDUCE(MAXIMUM)},
    {"ReduceMean", REDUCE(MEAN)},
    {"ReduceMin", REDUCE(MINIMUM)},
    {"ReduceProd", REDUCE(PRODUCT)},
    {"ReduceSum", REDUCE(SUM)},
    {"ReduceSumSquare", REDUCE(SUM_SQUARE)},
    {0},
};
