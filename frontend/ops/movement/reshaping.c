// Operators that rearrange or repeat a whole tensor.
#include "frontend/operator/bundle.h"
#include "frontend/ops/microsoft/microsoft.h"

static tn_value *import_identity(tn_builder *b, tn_onnx_node *node) {
  (void)b;
  tn_set_bundle_output(node, 0, tn_bundle_input(node, 0));
  return NULL;
}

static bool divides(const tn_dim *factor, const tn_dim *multiple) {
  if (tn_dim_is(factor, 0)) return false;
  return tn_dim_equal(tn_dim_mul(tn_dim_div(multiple, factor), factor), multiple) == TN_YES;
}

// The extent that an entry of Reshape's shape stands for, with 1 for a -1. `copied` is what a 0
// means, or NULL where it means 0.
static const tn_dim *stated_extent(tn_builder *b, const tn_dim *entry, const tn_dim *copied) {
  const tn_dim *zero = tn_extent(b, 0);
  const tn_dim *is_zero = tn_dim_eq(entry, zero);
  if (tn_dim_is_constant(entry) || tn_dim_holds(tn_dim_le(zero, entry)) != TN_YES)
    return tn_dim_select(is_zero, copied ? copied : zero, tn_dim_max(entry, tn_extent(b, 1)));
  if (!copied || divides(entry, copied)) return entry;
  // An entry computed from extents is nearly always meant as it stands, and a select would hide it
  // from all that follows.
  const tn_dim *readings_agree = tn_dim_or(tn_dim_not(is_zero), tn_dim_eq(copied, zero));
  if (!tn_may_assume(b, readings_agree, TN_NEARLY_SURE))
    return tn_dim_select(is_zero, copied, entry);
  int guards = b->region->guards.count;
  tn_require(b, readings_agree, "a computed dimension is 0, which Reshape reads as the input's {}",
             copied);
  tn_assume_guards_from(b, guards);
  return entry;
}

// What a -1 stands for.
static const tn_dim *remaining_extent(tn_builder *b, const tn_type *from, const tn_type *stated,
                                      const tn_dim *wanted) {
  const tn_dim *total = tn_type_count(b->graph->dims, from);
  const tn_dim *rest = tn_type_count(b->graph->dims, stated);
  if (!tn_dim_is(total, 0) && divides(rest, total)) return tn_dim_div(total, rest);
  const tn_dim *one = tn_extent(b, 1);
  tn_require(b, tn_dim_or(tn_dim_not(wanted), tn_dim_le(one, rest)),
             "cannot work out the -1 in the shape, because another dimension is 0");
  return tn_dim_div(total, tn_dim_max(rest, one));
}

static tn_value *import_reshape(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_dim_list entries = tn_dims_argument(node, "shape", 1);
  bool zero_copies = !tn_int_attribute(node, "allowzero", 0);
  tn_type from = tn_type_of(x);
  tn_type shape = {0};
  const tn_dim *is_open[TN_MAX_RANK];
  const tn_dim *open_count = tn_extent(b, 0);
  for (int k = 0; k < entries.count; k++) {
    const tn_dim *entry = tn_bounded(b, entries.items[k], -1, TN_MAX_EXTENT, "a dimension");
    if (zero_copies && k >= from.rank && tn_dim_is(entry, 0))
      tn_refuse(b, "the 0 at place %d of the shape has no dimension to copy", k);
    const tn_dim *copied = zero_copies && k < from.rank ? from.dims[k] : NULL;
    tn_append_extent(b, &shape, stated_extent(b, entry, copied));
    is_open[k] = tn_dim_lt(entry, tn_extent(b, 0));
    open_count = tn_dim_add(open_count, is_open[k]);
  }
  if (tn_dim_is(open_count, 0)) return tn_reshape(b, x, &shape);

  tn_require(b, tn_dim_le(open_count, tn_extent(b, 1)), "the shape has more than one -1");
  const tn_dim *remaining =
      remaining_extent(b, &from, &shape, tn_dim_le(tn_extent(b, 1), open_count));
  for (int k = 0; k < entries.count; k++)
    shape.dims[k] = tn_dim_select(is_open[k], remaining, shape.dims[k]);
  return tn_reshape(b, x, &shape);
}

static tn_value *import_flatten(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type from = tn_type_of(x);
  int64_t given = tn_int_attribute(node, "axis", 1);
  int axis = given == from.rank ? from.rank : tn_axis(b, given, from.rank);
  const tn_dim *rows = tn_dim_product(b->graph->dims, from.dims, axis);
  const tn_dim *columns = tn_dim_product(b->graph->dims, from.dims + axis, from.rank - axis);
  return tn_reshape(b, x, &(tn_type){.rank = 2, .dims = {rows, columns}});
}

static tn_value *squeeze_all(tn_builder *b, tn_value *x) {
  tn_axes axes = 0;
  for (int axis = 0; axis < x->type.rank; axis++) {
    const char *what = tn_arena_format(b->graph->arena, "whether dimension %d is 1", axis);
    if (tn_decide(b, tn_dim_eq(tn_size(x, axis), tn_extent(b, 1)), false, what)) axes |= 1U << axis;
  }
  return tn_squeeze(b, x, axes);
}

static tn_value *import_squeeze(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  // An empty attribute counts as none, but an empty input squeezes nothing.
  if (!tn_has_input(node, 1) && tn_ints_attribute(node, "axes").count == 0)
    return squeeze_all(b, x);
  tn_dim_list axes = tn_distinct_axes(b, tn_dims_argument(node, "axes", 1), x->type.rank);
  tn_axis_list list = tn_axis_list_of(b, axes, x->type.rank);
  if (list.is_static) return tn_squeeze(b, x, list.set);
  tn_type from = tn_type_of(x);
  for (int axis = 0; axis < from.rank; axis++)
    tn_require(
        b, tn_dim_or(tn_dim_not(list.listed[axis]), tn_dim_eq(from.dims[axis], tn_extent(b, 1))),
        "cannot squeeze dimension {}, which is {}", tn_extent(b, axis), from.dims[axis]);
  tn_type shape = tn_shape_without(b, &from, &list);
  return tn_reshape(b, x, &shape);
}

static tn_value *import_unsqueeze(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_dim_list axes = tn_dims_argument(node, "axes", 1);
  tn_type shape = {.rank = x->type.rank + axes.count};
  tn_axis_list list = tn_axis_list_of(b, axes, shape.rank);
  if (list.is_static) return tn_unsqueeze(b, x, list.set);
  const tn_dim *source = tn_extent(b, 0);  // The next axis of x.
  for (int axis = 0; axis < shape.rank; axis++) {
    const tn_dim *extent = tn_extent(b, 1);
    for (int k = 0; k < x->type.rank; k++)
      extent = tn_dim_select(tn_dim_eq(source, tn_extent(b, k)), tn_size(x, k), extent);
    shape.dims[axis] = tn_dim_select(list.listed[axis], tn_extent(b, 1), extent);
    source = tn_dim_add(source, tn_dim_not(list.listed[axis]));
  }
  return tn_reshape(b, x, &shape);
}

static tn_value *import_transpose(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int rank = x->type.rank;
  tn_ints given = tn_ints_attribute(node, "perm");
  if (given.count != 0 && given.count != rank)
    tn_refuse(b, "attribute 'perm' has %d entries, but the input has rank %d", given.count, rank);
  int permutation[TN_MAX_RANK];
  for (int k = 0; k < rank; k++)
    permutation[k] = given.count ? tn_axis(b, given.items[k], rank) : rank - 1 - k;
  return tn_transpose(b, x, permutation);
}

static tn_value *import_expand(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type wanted = tn_shape_of_dims(b, tn_dims_argument(node, NULL, 1));
  tn_type from = tn_type_of(x);
  wanted.dtype = from.dtype;
  tn_type shape = tn_broadcast_shapes(b, &from, &wanted);
  return tn_broadcast_to(b, x, &shape);
}

static tn_value *tile(tn_builder *b, tn_value *x, tn_dim_list repeats) {
  tn_type shape = tn_type_of(x);
  if (repeats.count != shape.rank)
    tn_refuse(b, "there are %d repeats, but the input has rank %d", repeats.count, shape.rank);
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    const tn_dim *times = tn_bounded(b, repeats.items[axis], 0, TN_MAX_EXTENT, "a repeat");
    const tn_dim *period = shape.dims[axis];
    shape.dims[axis] = tn_dim_mul(period, times);
    map[axis] = tn_dim_index(axis, shape.dims[axis]);
    if (!tn_dim_is(times, 1) && !tn_dim_is(period, 0)) map[axis] = tn_dim_mod(map[axis], period);
  }
  return tn_reindex(b, x, &shape, map, NULL);
}

static tn_value *import_tile_along_axis(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_dim_list times = tn_elements_as_dims(b, tn_cast(b, tn_scalar_input(node, 1), TN_I64));
  tn_dim_list axes = tn_elements_as_dims(b, tn_cast(b, tn_scalar_input(node, 2), TN_I64));
  tn_axis_list list = tn_axis_list_of(b, axes, x->type.rank);
  const tn_dim *repeats[TN_MAX_RANK];
  for (int axis = 0; axis < x->type.rank; axis++)
    repeats[axis] = tn_value_for_axis(b, &list, axis, times.items, tn_extent(b, 1));
  return tile(b, x, (tn_dim_list){repeats, x->type.rank});
}

static tn_value *import_tile(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_expect_length(node, 1, x->type.rank);
  return tile(b, x, tn_dims_argument(node, NULL, 1));
}

const tn_onnx_op tn_onnx_reshaping[] = {
    {"Expand", .since = 8, .inputs = {2, 2}, .import = import_expand},
    {"ExpandDims", TN_MICROSOFT, .inputs = {2, 2}, .import = import_unsqueeze},
    {"Flatten", .since = 1, .inputs = {1, 1}, .attributes = "axis", .import = import_flatten},
    {"Identity", .since = 1, .inputs = {1, 1}, .import = import_identity},
    // ONNX Runtime's optimizer puts these where a value moves to or from a GPU.
    {"MemcpyFromHost", .since = 1, .inputs = {1, 1}, .import = import_identity},
    {"MemcpyToHost", .since = 1, .inputs = {1, 1}, .import = import_identity},
    {"Reshape", .since = 1, .inputs = {1, 2}, .attributes = "shape allowzero",
     .import = import_reshape},
    {"Squeeze", .since = 1, .inputs = {1, 2}, .attributes = "axes", .import = import_squeeze,
     .note = "Without axes, in a loop, the same dimensions must be 1 in every trip."},
    {"Tile", .since = 1, .inputs = {3, 3}, .import = import_tile_along_axis},
    {"Tile", .since = 6, .inputs = {2, 2}, .import = import_tile},
    {"Transpose", .since = 1, .inputs = {1, 1}, .attributes = "perm", .import = import_transpose},
    {"Unsqueeze", .since = 1, .inputs = {1, 2}, .attributes = "axes", .import = import_unsqueeze},
    {0},
};
