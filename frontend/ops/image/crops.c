// TensorFlow's crop_and_resize: an even grid of samples in each box, from edge to edge. A box is
// (top, left, bottom, right), where 0 is the image's first element and 1 its last.
#include "frontend/ops/axis.h"
#include "frontend/ops/image/interpolation.h"
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/microsoft/microsoft.h"

enum { RANK = 4 };

// The coordinates of `count` samples, as [box, sample]. k is 0 for rows and 1 for columns.
static tn_value *sample_coordinates(tn_builder *b, tn_value *boxes, int k, const tn_dim *count,
                                    tn_value *last_element) {
  tn_dtype dtype = boxes->type.dtype;
  const tn_dim *one = tn_extent(b, 1);
  tn_value *start = tn_part(b, boxes, 1, k, one), *end = tn_part(b, boxes, 1, k + 2, one);
  tn_value *number = tn_cast(b, tn_count_along(b, 1, 2, count), dtype);
  tn_value *gaps = tn_dim_as(b, tn_dim_offset(count, -1), dtype);
  tn_value *step = tn_div(b, tn_mul(b, tn_sub(b, end, start), last_element), gaps);
  tn_value *inner = tn_add(b, tn_mul(b, start, last_element), tn_mul(b, number, step));
  // Rounding must not take the last sample past the image's edge. A lone one is in the middle.
  tn_value *middle = tn_times(b, tn_add(b, start, end), 0.5);
  end = tn_select(b, tn_is_below(b, gaps, 1), middle, end);
  return tn_select(b, tn_lt(b, number, gaps), inner, tn_mul(b, end, last_element));
}

static tn_taps taps_at(tn_builder *b, tn_filter filter, tn_value *coordinate,
                       const tn_dim *extent) {
  tn_taps taps = tn_taps_around(b, filter, coordinate);
  if (filter.radius == TN_NEAREST) taps.places[0] = tn_round_half_away(b, coordinate);
  tn_drop_weightless_taps(b, &taps);
  tn_clamp_taps(b, &taps, extent);
  return taps;
}

static tn_value *import_crop_and_resize(tn_builder *b, tn_onnx_node *node) {
  tn_filter filter = {.radius = tn_choice_attribute(node, "mode", "bilinear nearest") ? TN_NEAREST
                                                                                      : TN_LINEAR};
  tn_value *x = tn_ranked_input(node, 0, RANK, RANK), *boxes = tn_ranked_input(node, 1, 2, 2);
  tn_value *images = tn_ranked_input(node, 2, 1, 1);
  tn_require_size(b, boxes, 1, tn_extent(b, 4), "the rois");
  tn_require_size(b, images, 0, tn_size(boxes, 0), "the batch indices");
  tn_require_size(b, tn_ranked_input(node, 3, 1, 1), 0, tn_extent(b, 2), "crop_size");
  tn_dim_list sizes = tn_dims_argument(node, NULL, 3);

  int channel_axis = tn_sampled_channel_axis(x, filter);
  tn_type shape = {.rank = RANK, .dims = {tn_size(boxes, 0)}};
  shape.dims[channel_axis] = tn_size(x, 1);
  tn_taps taps[3] = {{1, .places = {tn_along(b, images, 0, RANK)}}};
  tn_value *is_inside = tn_scalar_int(b, TN_BOOL, true);
  for (int k = 0; k < 2; k++) {
    int axis = 1 + (channel_axis == 1) + k;
    const tn_dim *extent = tn_size(x, TN_FIRST_SPATIAL_AXIS + k);
    shape.dims[axis] = tn_bounded(b, sizes.items[k], 1, INT32_MAX, "an entry of crop_size");
    tn_value *last = tn_dim_as(b, tn_dim_offset(extent, -1), boxes->type.dtype);
    tn_value *at = sample_coordinates(b, boxes, k, shape.dims[axis], last);
    at = tn_unsqueeze(b, at, tn_axes_between(1, RANK) & ~(1U << axis));
    tn_value *within = tn_and(b, tn_le(b, tn_scalar_like(b, at, 0), at), tn_le(b, at, last));
    is_inside = tn_and(b, is_inside, within);
    taps[1 + k] = taps_at(b, filter, at, extent);
  }
  const tn_dim *map[RANK] = {0};
  map[channel_axis] = tn_dim_index(channel_axis, shape.dims[channel_axis]);
  tn_value *y =
      tn_interpolate(b, TN_OP_ADD, tn_move_axis(b, x, 1, channel_axis), &shape, map, taps);
  tn_value *outside = tn_scalar_like(b, y, tn_float_attribute(node, "extrapolation_value", 0));
  return tn_move_axis(b, tn_select(b, is_inside, y, outside), channel_axis, 1);
}

const tn_onnx_op tn_onnx_crops[] = {
    {"CropAndResize", TN_MICROSOFT, .inputs = {4, 4}, .attributes = "extrapolation_value mode",
     .widens = true, .import = import_crop_and_resize},
    {0},
};
