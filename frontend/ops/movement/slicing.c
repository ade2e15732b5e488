// Operators that cut, join and extend tensors along their axes.
#include "frontend/operator.h"
#include "frontend/ops/microsoft/microsoft.h"

// ---- Slice

// Counts a negative position from the end, and keeps the result in [low, high].
static const tn_dim *clamp_position(tn_builder *b, const tn_dim *position, const tn_dim *size,
                                    const tn_dim *low, const tn_dim *high) {
  position = tn_saturate(b, position);
  if (tn_dim_is_constant(position) && position->value > TN_MAX_EXTENT) return high;
  if (tn_dim_is_constant(position) && position->value < -TN_MAX_EXTENT)
    return tn_dim_min(low, high);
  const tn_dim *from_end = tn_dim_max(tn_dim_add(position, size), low);
  const tn_dim *negative = tn_dim_lt(position, tn_extent(b, 0));
  return tn_dim_min(tn_dim_select(negative, from_end, position), high);
}

typedef struct run {
  const tn_dim *start;
  const tn_dim *count;
  const tn_dim *step;
} run;

// A step that is longer than the axis is never taken. It is cut short, because the steps of
// successive slices multiply, and a sentinel among them would overflow.
static const tn_dim *shortened_step(tn_builder *b, const tn_dim *step, const tn_dim *size) {
  if (tn_dim_is_constant(step) && step->value >= INT16_MIN && step->value <= INT16_MAX) return step;
  const tn_dim *longest = tn_dim_max(size, tn_extent(b, 1));
  return tn_dim_min(tn_dim_max(step, tn_dim_scale(longest, -1)), longest);
}

static run slice_run(tn_builder *b, const tn_dim *size, const tn_dim *start, const tn_dim *end,
                     const tn_dim *step) {
  const tn_dim *zero = tn_extent(b, 0);
  step = tn_saturate(b, step);
  tn_require(b, tn_dim_not(tn_dim_eq(step, zero)), "a step is 0");
  // Going backward, the first element is at most size - 1 and the end may be -1.
  const tn_dim *backward = tn_dim_lt(step, zero);
  const tn_dim *high = tn_dim_sub(size, backward);
  start = clamp_position(b, start, size, zero, high);
  end = clamp_position(b, end, size, tn_dim_sub(zero, backward), high);
  const tn_dim *distance = tn_dim_select(backward, tn_dim_sub(start, end), tn_dim_sub(end, start));
  const tn_dim *stride = tn_dim_max(tn_dim_max(step, tn_dim_scale(step, -1)), tn_extent(b, 1));
  const tn_dim *count = tn_dim_ceil_div(tn_dim_max(distance, zero), stride);
  return (run){start, count, shortened_step(b, step, size)};
}

static tn_value *import_slice(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int rank = x->type.rank;
  tn_dim_list starts = tn_dims_argument(node, "starts", 1);
  for (int k = 2; k <= 4; k++) tn_expect_length(node, k, starts.count);
  tn_dim_list ends = tn_dims_argument(node, "ends", 2);
  tn_axis_list list = tn_has_argument(node, "axes", 3)
                          ? tn_axis_list_of(b, tn_dims_argument(node, "axes", 3), rank)
                          : tn_leading_axes(b, starts.count, rank);
  tn_dim_list steps = tn_has_input(node, 4) ? tn_dims_argument(node, NULL, 4) : (tn_dim_list){0};
  if (ends.count != starts.count || list.axes.count != starts.count ||
      (tn_has_input(node, 4) && steps.count != starts.count))
    tn_refuse(b, "starts, ends, axes and steps differ in length");

  tn_type shape = tn_type_of(x);
  const tn_dim *map[TN_MAX_RANK];
  const tn_dim *one = tn_extent(b, 1);
  for (int axis = 0; axis < rank; axis++) {
    const tn_dim *size = shape.dims[axis];
    run taken = {tn_extent(b, 0), size, one};
    if (!tn_dim_is(list.listed[axis], 0)) {
      const tn_dim *start = tn_value_for_axis(b, &list, axis, starts.items, taken.start);
      const tn_dim *end = tn_value_for_axis(b, &list, axis, ends.items, size);
      const tn_dim *step = steps.count ? tn_value_for_axis(b, &list, axis, steps.items, one) : one;
      taken = slice_run(b, size, start, end, step);
    }
    shape.dims[axis] = taken.count;
    map[axis] = tn_dim_add(taken.start, tn_dim_mul(tn_dim_index(axis, taken.count), taken.step));
  }
  return tn_reindex(b, x, &shape, map, NULL);
}

// PyTorch's unfold: the windows along an axis, with their elements on a new last one.
static tn_value *import_unfold(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type shape = tn_type_of(x);
  int rank = shape.rank, axis = tn_axis_attribute(node, "dim", -1, rank);
  const tn_dim *size = tn_count_attribute(node, "size", 0);
  const tn_dim *step = tn_count_attribute(node, "step", 1);
  tn_require(b, tn_dim_le(size, shape.dims[axis]), "a window has {} elements, but the axis only {}",
             size, shape.dims[axis]);
  shape.dims[axis] = tn_dim_offset(tn_dim_div(tn_dim_sub(tn_size(x, axis), size), step), 1);
  tn_append_extent(b, &shape, size);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] = tn_dim_add(tn_dim_mul(map[axis], step), map[rank]);
  return tn_reindex(b, x, &shape, map, NULL);
}

// ---- Split and Concat

// Equal parts; from opset 18 on, the last may be smaller.
static tn_dim_list even_parts(tn_builder *b, const tn_onnx_node *node, const tn_dim *size) {
  int count = node->output_count;
  if (tn_int_attribute(node, "num_outputs", count) != count)
    tn_refuse(b, "attribute 'num_outputs' is not the number of outputs, which is %d", count);
  const tn_dim *parts = tn_extent(b, count);
  const tn_dim *part = node->opset < 18 ? tn_dim_div(size, parts) : tn_dim_ceil_div(size, parts);
  tn_dim_list sizes = {TN_NEW_ARRAY(b->graph->arena, const tn_dim *, count), count};
  for (int k = 0; k < count; k++) sizes.items[k] = part;
  if (node->opset >= 18) sizes.items[count - 1] = tn_dim_sub(size, tn_dim_scale(part, count - 1));
  return sizes;
}

static tn_value *import_split(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int axis = tn_axis_attribute(node, "axis", 0, x->type.rank);
  if (node->output_count == 0) tn_refuse(b, "has no outputs");
  const tn_dim *size = tn_size(x, axis);
  tn_dim_list sizes = {0};
  tn_expect_length(node, 1, node->output_count);
  if (tn_has_argument(node, "split", 1)) sizes = tn_dims_argument(node, "split", 1);
  if (sizes.count == 0) sizes = even_parts(b, node, size);
  if (sizes.count != node->output_count)
    tn_refuse(b, "there are %d sizes for %d outputs", sizes.count, node->output_count);

  const tn_dim *start = tn_extent(b, 0);
  for (int k = 0; k < sizes.count; k++) {
    const tn_dim *part = tn_bounded(b, sizes.items[k], 0, TN_MAX_EXTENT, "the size of a part");
    tn_set_output(node, k, tn_slice(b, x, axis, start, part, tn_extent(b, 1)));
    start = tn_dim_add(start, part);
  }
  tn_require(b, tn_dim_eq(start, size), "the parts add up to {}, but dimension {} is {}", start,
             tn_extent(b, axis), size);
  return NULL;
}

// As in ONNX Runtime, such a part may have any extents along the other axes.
static bool adds_nothing(const tn_value *part, const tn_value *first, int axis) {
  return part->type.dtype == first->type.dtype && part->type.rank == first->type.rank &&
         tn_dim_is(tn_size(part, axis), 0);
}

// Whether the parts agree along the other axes, or NULL where none could be excused from that.
static const tn_dim *agreement(tn_builder *b, tn_value *const *parts, int count, int axis) {
  const tn_dim *zero = tn_extent(b, 0), *differences = zero;
  bool may_be_excused = false;
  for (int k = 1; k < count; k++) {
    if (parts[k]->type.rank != parts[0]->type.rank) return NULL;
    const tn_dim *shorter = tn_dim_min(tn_size(parts[0], axis), tn_size(parts[k], axis));
    for (int other = 0; other < parts[0]->type.rank; other++) {
      const tn_dim *agrees = tn_dim_eq(tn_size(parts[0], other), tn_size(parts[k], other));
      if (other == axis || tn_dim_holds(agrees) == TN_YES) continue;
      may_be_excused |= tn_dim_holds(tn_dim_eq(shorter, zero)) != TN_NO;
      differences = tn_dim_add(differences, tn_dim_not(agrees));
    }
  }
  return may_be_excused ? tn_dim_eq(differences, zero) : NULL;
}

// Gives each part the other extents of the first that is not empty.
static void excuse_empty_parts(tn_builder *b, tn_value **parts, int count, int axis) {
  const tn_dim *zero = tn_extent(b, 0);
  tn_type shape = tn_type_of(parts[0]);
  for (int k = count - 1; k >= 0; k--)
    for (int other = 0; other < shape.rank; other++)
      shape.dims[other] = tn_dim_select(tn_dim_eq(tn_size(parts[k], axis), zero), shape.dims[other],
                                        tn_size(parts[k], other));
  for (int k = 0; k < count; k++) {
    shape.dims[axis] = tn_size(parts[k], axis);
    for (int other = 0; other < shape.rank; other++) {
      const tn_dim *own = tn_size(parts[k], other);
      tn_require(b, tn_dim_or(tn_dim_eq(shape.dims[axis], zero), tn_dim_eq(own, shape.dims[other])),
                 "sizes {} and {} differ on an axis that is not concatenated", own,
                 shape.dims[other]);
    }
    parts[k] = tn_reshape(b, parts[k], &shape);
  }
}

static tn_value *concat(tn_builder *b, tn_value **parts, int count, int axis) {
  enum { MOST_PARTS = 20 };  // The conditions of more would pass the limits of a formula.
  if (count > MOST_PARTS) return tn_concat(b, parts, count, axis);
  const tn_dim *agree = agreement(b, parts, count, axis);
  bool assumes = agree && tn_may_assume(b, agree, TN_LIKELY);
  if (agree && !assumes) excuse_empty_parts(b, parts, count, axis);
  int guards = b->region->guards.count;
  tn_value *result = tn_concat(b, parts, count, axis);
  if (assumes) tn_assume_guards_from(b, guards);
  return result;
}

static tn_value *import_concat(tn_builder *b, tn_onnx_node *node) {
  if (node->opset >= 4) tn_need_attribute(node, "axis");
  tn_value **parts = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->input_count);
  for (int k = 0; k < node->input_count; k++) parts[k] = tn_input(node, k);
  int axis = tn_axis_attribute(node, "axis", 1, parts[0]->type.rank);
  tn_value **kept = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->input_count);
  int count = 0;
  for (int k = 0; k < node->input_count; k++)
    if (!adds_nothing(parts[k], parts[0], axis)) kept[count++] = parts[k];
  return count ? concat(b, kept, count, axis) : tn_concat(b, parts, node->input_count, axis);
}

// ---- Pad

typedef enum pad_mode { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

// Where a result's `index` reads when the padding is made of the input's own elements. Negative
// pads crop first.
static const tn_dim *padded_source(tn_builder *b, pad_mode mode, const tn_dim *index,
                                   const tn_dim *size, const tn_dim *before, const tn_dim *after) {
  const tn_dim *zero = tn_extent(b, 0);
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *first = tn_dim_max(tn_dim_scale(before, -1), zero);
  const tn_dim *kept = tn_dim_add(tn_dim_sub(size, first), tn_dim_min(after, zero));
  const tn_dim *unpadded = tn_dim_le(tn_dim_max(before, after), zero);
  tn_require(b, tn_dim_or(unpadded, tn_dim_le(one, kept)), "there is no element to pad with");
  kept = tn_dim_max(kept, one);

  const tn_dim *place = tn_dim_sub(index, tn_dim_max(before, zero));
  const tn_dim *last = tn_dim_offset(kept, -1);
  if (mode == EDGE) return tn_dim_add(first, tn_dim_min(tn_dim_max(place, zero), last));
  if (mode == WRAP) return tn_dim_add(first, tn_dim_mod(place, kept));
  const tn_dim *period = tn_dim_max(tn_dim_scale(last, 2), one);
  const tn_dim *phase = tn_dim_mod(place, period);
  return tn_dim_add(first, tn_dim_min(phase, tn_dim_sub(period, phase)));
}

static tn_value *pad_fill(tn_builder *b, tn_onnx_node *node, const tn_value *x) {
  if (tn_has_input(node, 2) && tn_type_static_count(&tn_input(node, 2)->type) != 0)
    return tn_scalar_input(node, 2);
  return tn_scalar_like(b, x, tn_float_attribute(node, "value", 0));
}

static tn_value *import_pad(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int rank = x->type.rank;
  pad_mode mode = (pad_mode)tn_choice_attribute(node, "mode", "constant reflect edge wrap");
  tn_axis_list list = tn_has_input(node, 3)
                          ? tn_axis_list_of(b, tn_dims_argument(node, NULL, 3), rank)
                          : tn_leading_axes(b, rank, rank);
  int count = list.axes.count;
  tn_expect_length(node, 1, 2 * count);
  bool is_oldest = node->opset < 2 && !node->op->domain;
  tn_dim_list pads = tn_dims_argument(node, is_oldest ? "paddings" : "pads", 1);
  if (pads.count != 2 * count) tn_refuse(b, "there are %d pads for %d axes", pads.count, count);
  const tn_dim *amounts[2 * TN_MAX_RANK];
  for (int k = 0; k < pads.count; k++)
    amounts[k] = tn_bounded(b, pads.items[k], -TN_MAX_EXTENT, TN_MAX_EXTENT, "a pad");

  tn_type shape = tn_type_of(x);
  const tn_dim *map[TN_MAX_RANK];
  const tn_dim *zero = tn_extent(b, 0);
  for (int axis = 0; axis < rank; axis++) {
    const tn_dim *before = tn_value_for_axis(b, &list, axis, amounts, zero);
    const tn_dim *after = tn_value_for_axis(b, &list, axis, amounts + count, zero);
    const tn_dim *size = shape.dims[axis];
    shape.dims[axis] = tn_dim_add(size, tn_dim_add(before, after));
    tn_require(b, tn_dim_le(zero, shape.dims[axis]), "the pads remove more than dimension {} has",
               tn_extent(b, axis));
    const tn_dim *index = tn_dim_index(axis, shape.dims[axis]);
    bool shifts = mode == CONSTANT || (before == zero && after == zero);
    map[axis] =
        shifts ? tn_dim_sub(index, before) : padded_source(b, mode, index, size, before, after);
  }
  return tn_reindex(b, x, &shape, map, mode == CONSTANT ? pad_fill(b, node, x) : NULL);
}

const tn_onnx_op tn_onnx_slicing[] = {
    {"Concat", .since = 1, .inputs = {1, TN_VARIADIC}, .attributes = "axis",
     .import = import_concat},
    {"DynamicSlice", .since = 1, .inputs = {3, 4}, .import = import_slice},
    {"Pad", .since = 1, .inputs = {1, 1}, .attributes = "mode paddings pads value",
     .import = import_pad},
    {"Pad", .since = 11, .inputs = {2, 4}, .attributes = "mode", .import = import_pad},
    {"Pad", TN_MICROSOFT, .inputs = {2, 3}, .attributes = "mode", .import = import_pad},
    {"Slice", .since = 1, .inputs = {1, 1}, .attributes = "starts ends axes",
     .import = import_slice},
    {"Slice", .since = 10, .inputs = {3, 5}, .import = import_slice},
    {"Split", .since = 1, .inputs = {1, 2}, .attributes = "axis split num_outputs",
     .import = import_split},
    {"UnfoldTensor", TN_MICROSOFT, .inputs = {1, 1}, .attributes = "dim size step",
     .import = import_unfold},
    {0},
};
