// Operators whose elements depend on where they stand along an axis or against a diagonal.
#include <math.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "ir/graph/build/iterate.h"

static tn_value *accumulate(tn_builder *b, const tn_onnx_node *node, tn_value *x, int axis) {
  tn_op combine = (tn_op)node->op->variant;
  bool backward = tn_int_attribute(node, "reverse", 0) != 0;
  if (backward) x = tn_reverse(b, x, axis);
  x = tn_scan(b, combine, x, axis);
  if (tn_int_attribute(node, "exclusive", 0))
    x = tn_neighbours(b, x, axis, -1, tn_scalar_like(b, x, combine == TN_OP_MUL));
  return backward ? tn_reverse(b, x, axis) : x;
}

static tn_value *import_cumulative(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  const tn_dim *axis = tn_axis_input(b, node, 1, x->type.rank);
  if (tn_dim_is_constant(axis)) return accumulate(b, node, x, (int)axis->value);
  tn_type shape = tn_type_of(x);
  tn_type split = tn_shape_around(b, &shape, axis);
  return tn_reshape(b, accumulate(b, node, tn_reshape(b, x, &split), 1), &shape);
}

// log(e^x + e^y). Equal infinities have no difference.
static tn_value *log_add_exp(tn_builder *b, tn_value *x, tn_value *y) {
  tn_value *gap = tn_neg(b, tn_abs(b, tn_sub(b, x, y)));
  gap = tn_select(b, tn_eq(b, x, y), tn_scalar_like(b, x, 0), gap);
  return tn_add(b, tn_max(b, x, y), tn_unary(b, TN_OP_LOG1P, tn_exp(b, gap)));
}

// Each element stands for the `reach` elements up to it, and then for twice as many.
static void double_reach(tn_trip *trip, void *state) {
  tn_builder *b = trip->builder;
  int axis = *(const int *)state;
  tn_value *x = trip->carried[0];
  tn_type shape = tn_type_of(x);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] =
      tn_dim_sub(map[axis], tn_bind(b, trip->carried[1], "reach", (tn_range){1, TN_MAX_EXTENT}));
  trip->carried[0] =
      log_add_exp(b, x, tn_reindex(b, x, &shape, map, tn_scalar_like(b, x, -INFINITY)));
  trip->carried[1] = tn_times(b, trip->carried[1], 2);
  trip->go = tn_lt(b, trip->carried[1], tn_dim_scalar(b, shape.dims[axis]));
}

// Hillis and Steele's scan, in log n passes. A cumulative sum of powers would need one shift for
// the whole line, under which its early elements may underflow.
static tn_value *import_log_cum_sum_exp(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  int axis = tn_axis_attribute(node, "axis", 0, x->type.rank);
  tn_value *initial[] = {x, tn_scalar_int(b, TN_I64, 1)};
  return tn_iterate(b, &(tn_iteration){.carried = initial,
                                       .carried_count = TN_COUNT_OF(initial),
                                       .body = double_reach,
                                       .state = &axis})[0];
}

// ---- Matrices

// How far each element of x's last two axes lies above the k-th diagonal.
static tn_value *height_above(tn_builder *b, const tn_value *x, const tn_dim *k) {
  tn_type shape = tn_type_of(x);
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);
  const tn_dim *diagonal = tn_dim_sub(index[shape.rank - 1], index[shape.rank - 2]);
  return tn_iota(b, &shape, tn_dim_sub(diagonal, tn_saturate(b, k)));
}

static tn_value *import_trilu(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  tn_value *height =
      height_above(b, x, tn_has_input(node, 1) ? tn_dim_input(node, 1) : tn_extent(b, 0));
  tn_value *zero = tn_scalar_int(b, TN_I64, 0);
  tn_value *kept =
      tn_int_attribute(node, "upper", 1) ? tn_le(b, zero, height) : tn_le(b, height, zero);
  return tn_select(b, kept, x, tn_scalar_int(b, x->type.dtype, 0));
}

static tn_value *import_eye_like(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, 2);
  tn_value *height = height_above(b, x, tn_extent(b, tn_int_attribute(node, "k", 0)));
  return tn_cast(b, tn_eq(b, height, tn_scalar_int(b, TN_I64, 0)),
                 tn_dtype_attribute(node, "dtype", x->type.dtype));
}

// ---- Positions that are data

static tn_value *import_one_hot(tn_builder *b, tn_onnx_node *node) {
  tn_value *indices = tn_cast(b, tn_ranked_input(node, 0, 0, TN_MAX_RANK - 1), TN_I64);
  int rank = indices->type.rank + 1;
  int axis = tn_axis_attribute(node, "axis", -1, rank);
  const tn_dim *depth =
      tn_elements_as_dims(b, tn_cast(b, tn_scalar_input(node, 1), TN_I64)).items[0];
  depth = tn_bounded(b, depth, 0, TN_MAX_EXTENT, "the depth");
  tn_value *values = tn_ranked_input(node, 2, 1, 1);
  tn_require_size(b, values, 0, tn_extent(b, 2), "the values");
  if (node->opset >= 11)
    indices = tn_select(b, tn_is_below(b, indices, 0), tn_add(b, indices, tn_dim_scalar(b, depth)),
                        indices);
  tn_value *hot =
      tn_eq(b, tn_unsqueeze(b, indices, 1U << axis), tn_count_along(b, axis, rank, depth));
  tn_value *on = tn_part(b, values, 0, 1, tn_extent(b, 1));
  return tn_select(b, hot, on, tn_part(b, values, 0, 0, tn_extent(b, 1)));
}

// Input k, which has an integer for each of `batch`.
static tn_value *batch_input(tn_builder *b, tn_onnx_node *node, int k, const tn_dim *batch,
                             const char *what) {
  tn_value *x = tn_ranked_input(node, k, 1, 1);
  tn_require_size(b, x, 0, batch, what);
  return tn_cast(b, x, TN_I64);
}

static tn_value *import_reverse_sequence(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  int64_t given = tn_int_attribute(node, "time_axis", 0);
  if ((given != 0 && given != 1) || tn_int_attribute(node, "batch_axis", 1) != 1 - given)
    tn_refuse(b, "one of 'time_axis' and 'batch_axis' must be 0, and the other 1");
  int time = (int)given, batch = 1 - time;
  tn_value *lengths = batch_input(b, node, 1, tn_size(x, batch), "the lengths");
  tn_require_within(b, lengths, tn_size(x, time), "a length is {}, but must be from 0 to {}");

  tn_type shape = tn_type_of(x);
  lengths = tn_along(b, lengths, batch, shape.rank);
  tn_value *step = tn_count_along(b, time, shape.rank, shape.dims[time]);
  tn_value *mirrored = tn_sub(b, tn_plus(b, lengths, -1), step);
  tn_value *source = tn_select(b, tn_lt(b, step, lengths), mirrored, step);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[time] = NULL;
  return tn_gather(b, x, &shape, map, &source);
}

static tn_value *import_tensor_scatter(tn_builder *b, tn_onnx_node *node) {
  tn_value *cache = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  int rank = cache->type.rank;
  int axis = tn_axis_attribute(node, "axis", -2, rank);
  if (axis == 0) tn_refuse(b, "attribute 'axis' cannot name the batch");
  bool circular = tn_choice_attribute(node, "mode", "linear circular");
  tn_value *update = tn_ranked_input(node, 1, rank, rank);
  for (int k = 0; k < rank; k++)
    if (k != axis) tn_require_size(b, update, k, tn_size(cache, k), "the update");
  const tn_dim *room = tn_size(cache, axis), *length = tn_size(update, axis);
  tn_require(b, tn_dim_le(length, room), "the update has length {}, but the cache only {}", length,
             room);

  tn_value *target = tn_count_along(b, axis, rank, length);
  if (tn_has_input(node, 2)) {
    tn_value *starts = batch_input(b, node, 2, tn_size(cache, 0), "the write indices");
    if (!circular)
      tn_require_within(b, starts, tn_dim_sub(room, length),
                        "a write index is {}, but must be from 0 to {}");
    target = tn_add(b, target, tn_along(b, starts, 0, rank));
    // A negative remainder counts from the end, which is where it belongs.
    if (circular) target = tn_binary(b, TN_OP_REM, target, tn_dim_scalar(b, room));
  }
  tn_type walked = tn_type_of(update);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&walked, map);
  map[axis] = NULL;
  return tn_scatter(b, TN_OP_NONE, cache, update, map, &target);
}

const tn_onnx_op tn_onnx_positional[] = {
    {"CumProd", .since = 26, .inputs = {2, 2}, .attributes = "exclusive reverse", .widens = true,
     .import = import_cumulative, .variant = TN_OP_MUL},
    {"CumSum", .since = 11, .inputs = {2, 2}, .attributes = "exclusive reverse", .widens = true,
     .import = import_cumulative, .variant = TN_OP_ADD},
    {"EyeLike", .since = 9, .inputs = {1, 1}, .attributes = "dtype k", .import = import_eye_like},
    {"LogCumSumExp", .since = 29, .inputs = {1, 1}, .attributes = "axis", .widens = true,
     .import = import_log_cum_sum_exp},
    {"OneHot", .since = 9, .inputs = {3, 3}, .attributes = "axis", .import = import_one_hot},
    {"ReverseSequence", .since = 10, .inputs = {2, 2}, .attributes = "batch_axis time_axis",
     .import = import_reverse_sequence},
    {"TensorScatter", .since = 24, .inputs = {2, 3}, .attributes = "axis mode",
     .import = import_tensor_scatter},
    {"Trilu", .since = 14, .inputs = {1, 2}, .attributes = "upper", .import = import_trilu},
    {"Trilu", TN_MICROSOFT, .inputs = {1, 2}, .attributes = "upper", .import = import_trilu},
    {0},
};
