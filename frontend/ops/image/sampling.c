// Operators that sample an image at coordinates which are themselves data.
#include "frontend/ops/image/interpolation.h"
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "ir/graph/build/iterate.h"

// ---- GridSample and AffineGrid. A grid runs from -1 to 1, between the centres of the corner
// elements or between their outer edges, and lists the innermost axis first.

static tn_value *grid_coordinate(tn_builder *b, tn_value *grid, const tn_dim *extent, bool aligns) {
  tn_value *length = tn_dim_as(b, tn_dim_offset(extent, aligns ? -1 : 0), grid->type.dtype);
  tn_value *doubled = tn_mul(b, tn_plus(b, grid, 1), length);
  return tn_times(b, aligns ? doubled : tn_plus(b, doubled, -1), 0.5);
}

// Folds a place back and forth between the grid's ends.
static tn_value *reflect(tn_builder *b, tn_value *place, const tn_dim *extent, bool aligns) {
  double margin = aligns ? 0 : 0.5;
  tn_value *length = tn_dim_as(b, tn_dim_offset(extent, aligns ? -1 : 0), place->type.dtype);
  tn_value *period = tn_times(b, length, 2);
  tn_value *along = tn_plus(b, place, margin);
  tn_value *turns = tn_unary(b, TN_OP_ROUND, tn_div(b, along, period));
  return tn_plus(b, tn_abs(b, tn_sub(b, along, tn_mul(b, turns, period))), -margin);
}

// Further out, every tap is beyond the edge all the same, and infinity would have no fraction.
static tn_value *near_the_image(tn_builder *b, tn_value *coordinate, const tn_dim *extent) {
  tn_value *last = tn_dim_as(b, tn_dim_offset(extent, TN_CUBIC), coordinate->type.dtype);
  return tn_max(b, tn_min(b, coordinate, last), tn_scalar_like(b, coordinate, -TN_CUBIC - 1));
}

static tn_value *import_grid_sample(tn_builder *b, tn_onnx_node *node) {
  enum { ZEROS, BORDER, REFLECTION };
  static const tn_filter filters[] = {{TN_LINEAR, 0}, {TN_NEAREST, 0}, {TN_CUBIC, -0.75}};
  const char *modes = node->opset < 20 ? "bilinear nearest bicubic" : "linear nearest cubic";
  tn_filter filter = filters[tn_choice_attribute(node, "mode", modes)];
  int padding = tn_choice_attribute(node, "padding_mode", "zeros border reflection");
  bool aligns = tn_int_attribute(node, "align_corners", 0) != 0;
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  tn_dtype dtype = x->type.dtype;
  if (dtype == TN_STRING) tn_unsupported(b, "cannot sample strings");
  int rank = x->type.rank;
  int spatial = rank - TN_FIRST_SPATIAL_AXIS;
  tn_value *grid = tn_as_real(b, tn_ranked_input(node, 1, rank, rank));
  tn_require_size(b, grid, 0, tn_size(x, 0), "the grid");
  tn_require_size(b, grid, rank - 1, tn_extent(b, spatial), "the grid");
  int channel_axis = tn_sampled_channel_axis(x, filter);
  grid = tn_move_axis(b, grid, rank - 1, channel_axis);

  const tn_dim *one = tn_extent(b, 1);
  tn_taps axes[TN_MAX_RANK];
  for (int k = 0; k < spatial; k++) {
    const tn_dim *extent = tn_size(x, TN_FIRST_SPATIAL_AXIS + k);
    tn_value *part = tn_slice(b, grid, channel_axis, tn_extent(b, spatial - 1 - k), one, one);
    tn_value *coordinate = grid_coordinate(b, part, extent, aligns);
    if (padding == BORDER) coordinate = near_the_image(b, coordinate, extent);
    axes[k] = tn_taps_around(b, filter, coordinate);
    tn_drop_weightless_taps(b, &axes[k]);
    if (padding == ZEROS) tn_drop_outer_taps(b, &axes[k], extent);
    for (int tap = 0; padding == REFLECTION && tap < axes[k].count; tap++)
      axes[k].places[tap] = reflect(b, axes[k].places[tap], extent, aligns);
    tn_clamp_taps(b, &axes[k], extent);
  }
  tn_type shape = tn_type_of(grid);
  shape.dims[channel_axis] = tn_size(x, 1);
  const tn_dim *map[TN_MAX_RANK] = {tn_dim_index(0, shape.dims[0])};
  map[channel_axis] = tn_dim_index(channel_axis, shape.dims[channel_axis]);
  x = tn_interpolate(b, TN_OP_ADD, tn_move_axis(b, x, 1, channel_axis), &shape, map, axes);
  return tn_cast(b, tn_move_axis(b, x, channel_axis, 1), dtype);
}

// Column k of theta[n, row, column], as an operand beside the grid [n, space..., row].
static tn_value *theta_column(tn_builder *b, tn_value *theta, int k, int rank) {
  return tn_unsqueeze(b, tn_pick(b, theta, 2, tn_extent(b, k)), tn_axes_between(1, rank - 1));
}

static tn_value *import_affine_grid(tn_builder *b, tn_onnx_node *node) {
  tn_value *theta = tn_ranked_input(node, 0, 3, 3);
  tn_type image = tn_shape_of_dims(b, tn_dims_argument(node, NULL, 1));
  int spatial = image.rank - TN_FIRST_SPATIAL_AXIS;
  if (spatial != 2 && spatial != 3) tn_refuse(b, "the size must have 4 or 5 entries");
  tn_require_size(b, theta, 0, image.dims[0], "theta");
  tn_require_size(b, theta, 1, tn_extent(b, spatial), "theta");
  tn_require_size(b, theta, 2, tn_extent(b, spatial + 1), "theta");
  bool aligns = tn_int_attribute(node, "align_corners", 0) != 0;
  tn_dtype dtype = theta->type.dtype;
  tn_value *grid = theta_column(b, theta, spatial, image.rank);
  for (int k = 0; k < spatial; k++) {
    const tn_dim *extent = image.dims[TN_FIRST_SPATIAL_AXIS + k];
    const tn_dim *length = tn_dim_max(tn_dim_offset(extent, aligns ? -1 : 0), tn_extent(b, 1));
    tn_value *index = tn_cast(b, tn_count_along(b, 1 + k, image.rank, extent), dtype);
    tn_value *doubled = tn_plus(b, tn_times(b, index, 2), aligns ? 0 : 1);
    tn_value *place = tn_plus(b, tn_div(b, doubled, tn_dim_as(b, length, dtype)), -1);
    grid = tn_add(b, grid, tn_mul(b, place, theta_column(b, theta, spatial - 1 - k, image.rank)));
  }
  return grid;
}

// ---- DeformConv: samples as [n, offset group, channel, tap, position...], then a product.

enum { TAP_AXIS = 3, FIRST_POSITION_AXIS = 4 };

// Input k, which is [n, offset group * tap * `parts`, position...], as an operand beside the
// samples, with its parts where they have their channels.
static tn_value *per_sample(tn_builder *b, tn_onnx_node *node, int k, const tn_type *samples,
                            int parts, const char *what) {
  tn_value *x = tn_ranked_input(node, k, samples->rank - 2, samples->rank - 2);
  tn_type shape = *samples;
  shape.dims[2] = samples->dims[TAP_AXIS];
  shape.dims[TAP_AXIS] = tn_extent(b, parts);
  tn_require_size(b, x, 0, shape.dims[0], what);
  tn_require_size(b, x, 1, tn_dim_product(b->graph->dims, shape.dims + 1, 3), what);
  for (int axis = TN_FIRST_SPATIAL_AXIS; axis < x->type.rank; axis++)
    tn_require_size(b, x, axis, shape.dims[axis + 2], what);
  return tn_move_axis(b, tn_reshape(b, x, &shape), TAP_AXIS, 2);
}

static tn_value *deformed_samples(tn_builder *b, tn_onnx_node *node, tn_value *x,
                                  const tn_geometry *geometry) {
  int spatial = x->type.rank - TN_FIRST_SPATIAL_AXIS;
  const tn_sliding *slides = geometry->axes + TN_FIRST_SPATIAL_AXIS;
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *groups = tn_count_attribute(node, "offset_group", 1);
  const tn_dim *channels = tn_exact_quotient(b, tn_size(x, 1), groups, "channels");
  tn_type shape = {.rank = FIRST_POSITION_AXIS, .dims = {tn_size(x, 0), groups, channels, one}};
  for (int k = 0; k < spatial; k++) {
    shape.dims[TAP_AXIS] = tn_dim_mul(shape.dims[TAP_AXIS], slides[k].size);
    tn_append_extent(b, &shape, slides[k].count);
  }
  tn_value *offsets = per_sample(b, node, 2, &shape, spatial, "the offsets");
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);
  tn_type undeformed = shape;
  undeformed.dims[0] = undeformed.dims[1] = undeformed.dims[2] = one;

  tn_taps axes[TN_MAX_RANK];
  const tn_dim *tap = index[TAP_AXIS];
  for (int k = spatial - 1; k >= 0; k--) {
    const tn_dim *place =
        tn_tap_place(&slides[k], index[FIRST_POSITION_AXIS + k], tn_dim_mod(tap, slides[k].size));
    tap = tn_dim_div(tap, slides[k].size);
    tn_value *coordinate = tn_cast(b, tn_iota(b, &undeformed, place), x->type.dtype);
    coordinate = tn_add(b, coordinate, tn_slice(b, offsets, 2, tn_extent(b, k), one, one));
    axes[k] = tn_taps_around(b, (tn_filter){.radius = TN_LINEAR}, coordinate);
    // A sample at -1 is in the padding, and does not read the first element with a weight of 0.
    tn_drop_tap(b, &axes[k], 1, tn_le(b, coordinate, tn_scalar_like(b, coordinate, -1)));
    tn_drop_outer_taps(b, &axes[k], tn_size(x, TN_FIRST_SPATIAL_AXIS + k));
    tn_clamp_taps(b, &axes[k], tn_size(x, TN_FIRST_SPATIAL_AXIS + k));
  }
  const tn_dim *map[TN_MAX_RANK] = {index[0], tn_dim_add(tn_dim_mul(index[1], channels), index[2])};
  tn_value *samples = tn_interpolate(b, TN_OP_ADD, x, &shape, map, axes);
  if (!tn_has_input(node, 4)) return samples;
  return tn_mul(b, samples, per_sample(b, node, 4, &shape, 1, "the mask"));
}

static tn_value *import_deform_conv(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  int rank = x->type.rank;
  int spatial = rank - TN_FIRST_SPATIAL_AXIS;
  tn_value *weights = tn_ranked_input(node, 1, rank, rank);
  const tn_dim *groups = tn_count_attribute(node, "group", 1);
  tn_require_size(b, x, 1, tn_dim_mul(tn_size(weights, 1), groups), "the input");
  const tn_dim *filters = tn_exact_quotient(b, tn_size(weights, 0), groups, "output channels");
  tn_type kernel = tn_type_of(weights);
  tn_type shape = tn_type_of(x);
  tn_geometry geometry = tn_read_geometry(b, node, &shape, kernel.dims + TN_FIRST_SPATIAL_AXIS);
  tn_value *samples = deformed_samples(b, node, x, &geometry);

  shape.dims[1] = kernel.dims[0];
  for (int k = TN_FIRST_SPATIAL_AXIS; k < rank; k++) shape.dims[k] = geometry.axes[k].count;
  const tn_dim *depth = tn_dim_product(b->graph->dims, kernel.dims + 1, rank - 1);
  const tn_dim *places =
      tn_dim_product(b->graph->dims, shape.dims + TN_FIRST_SPATIAL_AXIS, spatial);
  weights = tn_reshape(b, weights, &(tn_type){.rank = 3, .dims = {groups, filters, depth}});
  samples =
      tn_reshape(b, samples, &(tn_type){.rank = 4, .dims = {shape.dims[0], groups, depth, places}});
  tn_value *y = tn_reshape(b, tn_matmul(b, weights, samples), &shape);
  if (!tn_has_input(node, 3)) return y;
  tn_value *bias = tn_ranked_input(node, 3, 1, 1);
  tn_require_size(b, bias, 0, shape.dims[1], "the bias");
  return tn_add(b, y, tn_unsqueeze(b, bias, tn_axes_between(1, rank - 1)));
}

const tn_onnx_op tn_onnx_sampling[] = {
    {"AffineGrid", .since = 20, .inputs = {2, 2}, .attributes = "align_corners", .widens = true,
     .import = import_affine_grid},
    {"DeformConv", .since = 19, .inputs = {3, 5},
     .attributes = "dilations group kernel_shape offset_group pads strides", .widens = true,
     .import = import_deform_conv,
     .note = "As in torchvision, a sample reads its neighbours inside the image even where their "
             "weight is 0, so an infinity or a NaN there gives NaN."},
    {"GridSample", .since = 16, .inputs = {2, 2}, .attributes = "align_corners mode padding_mode",
     .widens = true, .import = import_grid_sample,
     .note = "No strings. An infinity or a NaN does not reach a sample in which its weight is 0."},
    {"GridSample", TN_MICROSOFT, .inputs = {2, 2}, .attributes = "align_corners mode padding_mode",
     .widens = true, .import = import_grid_sample},
    {0},
};
