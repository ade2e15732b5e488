// Operators that rearrange an image by blocks. Each is an index map.
#include "frontend/ops/layers/convolution.h"

static tn_value *import_depth_to_space(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 4, 4);
  const tn_dim *side = tn_count_attribute(node, "blocksize", 0);
  const tn_dim *area = tn_dim_mul(side, side);
  const tn_dim *channels = tn_exact_quotient(b, tn_size(x, 1), area, "channels");
  tn_type shape = {.rank = 4,
                   .dims = {tn_size(x, 0), channels, tn_dim_mul(tn_size(x, 2), side),
                            tn_dim_mul(tn_size(x, 3), side)}};
  const tn_dim *i[4];
  tn_type_indices(&shape, i);
  const tn_dim *cell = tn_dim_add(tn_dim_mul(tn_dim_mod(i[2], side), side), tn_dim_mod(i[3], side));
  const tn_dim *channel = tn_choice_attribute(node, "mode", "DCR CRD")
                              ? tn_dim_add(tn_dim_mul(i[1], area), cell)
                              : tn_dim_add(tn_dim_mul(cell, channels), i[1]);
  const tn_dim *map[] = {i[0], channel, tn_dim_div(i[2], side), tn_dim_div(i[3], side)};
  return tn_reindex(b, x, &shape, map, NULL);
}

static tn_value *import_space_to_depth(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 4, 4);
  const tn_dim *side = tn_count_attribute(node, "blocksize", 0);
  const tn_dim *rows = tn_exact_quotient(b, tn_size(x, 2), side, "rows");
  const tn_dim *columns = tn_exact_quotient(b, tn_size(x, 3), side, "columns");
  const tn_dim *channels = tn_size(x, 1);
  const tn_dim *area = tn_dim_mul(side, side);
  tn_type shape = {.rank = 4, .dims = {tn_size(x, 0), tn_dim_mul(channels, area), rows, columns}};
  const tn_dim *i[4];
  tn_type_indices(&shape, i);
  bool cells_are_inner = tn_choice_attribute(node, "mode", "DCR CRD");
  const tn_dim *cell = cells_are_inner ? tn_dim_mod(i[1], area) : tn_dim_div(i[1], channels);
  const tn_dim *channel = cells_are_inner ? tn_dim_div(i[1], area) : tn_dim_mod(i[1], channels);
  const tn_dim *map[] = {i[0], channel, tn_dim_add(tn_dim_mul(i[2], side), tn_dim_div(cell, side)),
                         tn_dim_add(tn_dim_mul(i[3], side), tn_dim_mod(cell, side))};
  return tn_reindex(b, x, &shape, map, NULL);
}

// An odd difference is made up at the end.
static tn_value *import_center_crop_pad(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_axis_list list = tn_axes_attribute(node, x->type.rank);
  tn_require_size(b, tn_ranked_input(node, 1, 1, 1), 0, tn_extent(b, list.axes.count), "the shape");
  tn_type sizes = tn_shape_of_dims(b, tn_dims_argument(node, NULL, 1));
  tn_type shape = tn_type_of(x);
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    const tn_dim *from = shape.dims[axis];
    const tn_dim *to = shape.dims[axis] = tn_value_for_axis(b, &list, axis, sizes.dims, from);
    const tn_dim *excess = tn_dim_add(tn_dim_sub(from, to), tn_dim_lt(from, to));
    map[axis] = tn_dim_add(tn_dim_index(axis, to), tn_dim_div(excess, tn_extent(b, 2)));
  }
  return tn_reindex(b, x, &shape, map, tn_scalar_like(b, x, 0));
}

// Each element of the image sums, over the taps, the one block that puts that tap on it. So the
// fold is over [n, c, tap, space...], and no two threads write to one place.
static tn_value *import_col2im(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, 3);
  tn_type space = tn_shape_of_dims(b, tn_dims_argument(node, NULL, 1));
  tn_type block = tn_shape_of_dims(b, tn_dims_argument(node, NULL, 2));
  if (block.rank != space.rank)
    tn_refuse(b, "the image has %d axes, but the block %d", space.rank, block.rank);
  const tn_dim *taps = tn_type_count(b->graph->dims, &block);
  const tn_dim *channels = tn_exact_quotient(b, tn_size(x, 1), taps, "rows");
  tn_type image = {.rank = 2, .dims = {tn_size(x, 0), channels}};
  tn_type terms = {.rank = 3, .dims = {tn_size(x, 0), channels, taps}};
  for (int k = 0; k < space.rank; k++) {
    tn_append_extent(b, &image, space.dims[k]);
    tn_append_extent(b, &terms, space.dims[k]);
  }
  tn_geometry geometry = tn_read_geometry(b, node, &image, block.dims);

  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&terms, index);
  const tn_dim *map[TN_MAX_RANK] = {index[0], tn_dim_add(tn_dim_mul(index[1], taps), index[2])};
  tn_type blocks = tn_type_of(x);
  blocks.rank = image.rank;
  const tn_dim *tap = index[2];
  for (int k = image.rank - 1; k >= TN_FIRST_SPATIAL_AXIS; k--) {
    const tn_sliding *axis = &geometry.axes[k];
    const tn_dim *start = tn_tap_place(axis, tn_extent(b, 0), tn_dim_mod(tap, axis->size));
    map[k] = tn_undo_stride(b, tn_dim_sub(index[k + 1], start), axis->stride);
    blocks.dims[k] = axis->count;
    tap = tn_dim_div(tap, axis->size);
  }
  const tn_dim *count = tn_dim_product(b->graph->dims, blocks.dims + 2, space.rank);
  tn_require_size(b, x, 2, count, "the input");
  tn_value *y = tn_reindex(b, tn_reshape(b, x, &blocks), &terms, map, tn_scalar_like(b, x, 0));
  tn_op combine = x->type.dtype == TN_BOOL ? TN_OP_MAX : TN_OP_ADD;
  return tn_squeeze(b, tn_reduce(b, combine, y, 1U << 2), 1U << 2);
}

const tn_onnx_op tn_onnx_rearrangement[] = {
    {"CenterCropPad", .since = 18, .inputs = {2, 2}, .attributes = "axes",
     .import = import_center_crop_pad},
    {"Col2Im", .since = 18, .inputs = {3, 3}, .attributes = "dilations pads strides",
     .widens = true, .import = import_col2im},
    {"DepthToSpace", .since = 1, .inputs = {1, 1}, .attributes = "blocksize mode",
     .import = import_depth_to_space},
    {"SpaceToDepth", .since = 1, .inputs = {1, 1}, .attributes = "blocksize mode",
     .import = import_space_to_depth},
    {0},
};
