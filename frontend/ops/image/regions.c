// Pools over regions of interest. Each region is cut into bins, and each bin folds its samples:
//
//   [region, bin row, bin column, sample row, sample column, channel]
//
// Regions differ in their number of samples, so all get the largest and the surplus is masked.
// Kernels skip what is masked, and with channels last a sample is a few vector loads.
#include <math.h>

#include "frontend/ops/image/interpolation.h"
#include "frontend/ops/layers/convolution.h"

enum { BIN_AXIS = 1, SAMPLE_AXIS = 3, CHANNEL_AXIS = 5, RANK, SAMPLE_AXES = 3 << SAMPLE_AXIS };

// One number of each region, as an operand beside the samples.
static tn_value *column(tn_builder *b, tn_value *rois, int k) {
  const tn_dim *one = tn_extent(b, 1);
  return tn_unsqueeze(b, tn_slice(b, rois, 1, tn_extent(b, k), one, one), tn_axes_between(2, RANK));
}

static tn_value *corner(tn_builder *b, const tn_onnx_node *node, tn_value *rois, int k) {
  return tn_times(b, column(b, rois, k), tn_float_attribute(node, "spatial_scale", 1));
}

static tn_value *numbers(tn_builder *b, int axis, const tn_dim *extent, const tn_value *like) {
  return tn_cast(b, tn_count_along(b, axis, RANK, extent), like->type.dtype);
}

static const tn_dim *largest_count(tn_builder *b, tn_value *counts) {
  tn_value *most = tn_reduce(b, TN_OP_MAX, tn_cast(b, counts, TN_I64), tn_axes_between(0, RANK));
  most = tn_max(b, most, tn_scalar_int(b, TN_I64, 0));
  return tn_bind(b, most, "samples", (tn_range){0, INT32_MAX});
}

typedef struct samples {
  tn_type shape;
  tn_taps taps[3];      // The image in the batch, the row and the column.
  tn_value *counts[2];  // In each bin, down and across.
} samples;

static samples open_samples(tn_value *x, tn_value *images) {
  return (samples){
      .shape = {.rank = RANK, .dims = {tn_size(images, 0), [CHANNEL_AXIS] = tn_size(x, 1)}},
      .taps = {{1, .places = {images}}}};
}

// A bin without samples gives 0.
static tn_value *fold_samples(tn_builder *b, tn_op combine, tn_value *x, const samples *s) {
  const tn_dim *map[] = {NULL, NULL, NULL, tn_dim_index(CHANNEL_AXIS, tn_size(x, 1))};
  tn_value *y = tn_interpolate(b, combine, tn_move_axis(b, x, 1, 3), &s->shape, map, s->taps);
  tn_value *identity = tn_scalar_like(b, x, combine == TN_OP_MAX ? -INFINITY : 0);
  for (int k = 1; k >= 0; k--) {
    tn_value *sample = numbers(b, SAMPLE_AXIS + k, s->shape.dims[SAMPLE_AXIS + k], x);
    y = tn_select(b, tn_lt(b, sample, s->counts[k]), y, identity);
  }
  y = tn_reduce(b, combine, y, SAMPLE_AXES);
  if (combine == TN_OP_ADD) y = tn_div(b, y, tn_mul(b, s->counts[0], s->counts[1]));
  tn_value *is_empty = tn_is_below(b, tn_min(b, s->counts[0], s->counts[1]), 1);
  y = tn_select(b, is_empty, tn_scalar_like(b, x, 0), y);
  return tn_move_axis(b, tn_squeeze(b, y, SAMPLE_AXES), 3, 1);
}

// A coordinate up to one element outside the image reads its edge, and one beyond reads 0.
static tn_taps edge_taps(tn_builder *b, tn_value *coordinate, const tn_dim *extent) {
  tn_value *size = tn_dim_as(b, extent, coordinate->type.dtype);
  tn_value *zero = tn_scalar_like(b, size, 0);
  tn_value *is_far = tn_lt(b, size, coordinate);
  is_far = tn_or(b, is_far, tn_is_below(b, coordinate, -1));
  coordinate = tn_max(b, tn_min(b, coordinate, tn_plus(b, size, -1)), zero);
  tn_taps taps = tn_taps_around(b, (tn_filter){.radius = TN_LINEAR}, coordinate);
  for (int k = 0; k < taps.count; k++) tn_drop_tap(b, &taps, k, is_far);
  tn_clamp_taps(b, &taps, extent);
  return taps;
}

// k is 0 for rows and 1 for columns; a region is (left, top, right, bottom).
static void align_axis(tn_builder *b, tn_onnx_node *node, samples *s, int k, tn_value *rois,
                       const tn_dim *extent) {
  bool shifts = node->opset >= 16 && !tn_choice_attribute(node, "coordinate_transformation_mode",
                                                          "half_pixel output_half_pixel");
  const tn_dim *bins = tn_count_attribute(node, k ? "output_width" : "output_height", 1);
  tn_value *start = tn_plus(b, corner(b, node, rois, 1 - k), shifts ? -0.5 : 0);
  tn_value *length = tn_sub(b, tn_plus(b, corner(b, node, rois, 3 - k), shifts ? -0.5 : 0), start);
  if (!shifts) length = tn_max(b, length, tn_scalar_like(b, rois, 1));
  tn_value *bin_size = tn_div(b, length, tn_dim_as(b, bins, rois->type.dtype));

  const tn_dim *most;
  if (tn_int_attribute(node, "sampling_ratio", 0)) {
    most = tn_count_attribute(node, "sampling_ratio", 0);
    s->counts[k] = tn_dim_as(b, most, rois->type.dtype);
  } else {
    s->counts[k] = tn_unary(b, TN_OP_CEIL, bin_size);
    most = largest_count(b, s->counts[k]);
  }
  s->shape.dims[BIN_AXIS + k] = bins;
  s->shape.dims[SAMPLE_AXIS + k] = most;
  start = tn_add(b, start, tn_mul(b, numbers(b, BIN_AXIS + k, bins, rois), bin_size));
  tn_value *middle = tn_plus(b, numbers(b, SAMPLE_AXIS + k, most, rois), 0.5);
  tn_value *within = tn_div(b, tn_mul(b, middle, bin_size), s->counts[k]);
  s->taps[1 + k] = edge_taps(b, tn_add(b, start, within), extent);
}

static tn_value *import_roi_align(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 4, 4);
  tn_value *rois = tn_ranked_input(node, 1, 2, 2);
  tn_value *images = tn_ranked_input(node, 2, 1, 1);
  tn_require_size(b, rois, 1, tn_extent(b, 4), "the rois");
  tn_require_size(b, images, 0, tn_size(rois, 0), "the batch indices");
  samples s = open_samples(x, tn_unsqueeze(b, images, tn_axes_between(1, RANK)));
  for (int k = 0; k < 2; k++)
    align_axis(b, node, &s, k, rois, tn_size(x, TN_FIRST_SPATIAL_AXIS + k));
  return fold_samples(b, tn_choice_attribute(node, "mode", "avg max") ? TN_OP_MAX : TN_OP_ADD, x,
                      &s);
}

// The samples are the elements that a bin touches; a region is (image, left, top, right, bottom).
static void cover_axis(tn_builder *b, tn_onnx_node *node, samples *s, int k, tn_value *rois,
                       const tn_dim *extent) {
  tn_dtype dtype = rois->type.dtype;
  const tn_dim *bins = tn_list_entry(b, node, "pooled_shape", k, 2, 1);
  tn_value *start = tn_round_half_away(b, corner(b, node, rois, 2 - k));
  tn_value *last = tn_round_half_away(b, corner(b, node, rois, 4 - k));
  tn_value *length = tn_plus(b, tn_sub(b, last, start), 1);
  length = tn_max(b, length, tn_scalar(b, dtype, 1));
  tn_value *bin_size = tn_div(b, length, tn_dim_as(b, bins, dtype));
  tn_value *bin = numbers(b, BIN_AXIS + k, bins, rois);
  tn_value *first = tn_add(b, start, tn_floor(b, tn_mul(b, bin, bin_size)));
  first = tn_max(b, first, tn_scalar(b, dtype, 0));
  tn_value *end =
      tn_add(b, start, tn_unary(b, TN_OP_CEIL, tn_mul(b, tn_plus(b, bin, 1), bin_size)));
  s->counts[k] = tn_sub(b, tn_min(b, end, tn_dim_as(b, extent, dtype)), first);

  const tn_dim *most = largest_count(b, s->counts[k]);
  s->shape.dims[BIN_AXIS + k] = bins;
  s->shape.dims[SAMPLE_AXIS + k] = most;
  s->taps[1 + k] =
      (tn_taps){1, .places = {tn_add(b, first, numbers(b, SAMPLE_AXIS + k, most, rois))}};
  tn_clamp_taps(b, &s->taps[1 + k], extent);
}

static tn_value *import_max_roi_pool(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 4, 4);
  tn_value *rois = tn_ranked_input(node, 1, 2, 2);
  tn_need_attribute(node, "pooled_shape");
  tn_require_size(b, rois, 1, tn_extent(b, 5), "the rois");
  samples s = open_samples(x, tn_cast(b, column(b, rois, 0), TN_I64));
  for (int k = 0; k < 2; k++)
    cover_axis(b, node, &s, k, rois, tn_size(x, TN_FIRST_SPATIAL_AXIS + k));
  return fold_samples(b, TN_OP_MAX, x, &s);
}

const tn_onnx_op tn_onnx_regions[] = {
    {"MaxRoiPool", .since = 1, .inputs = {2, 2}, .attributes = "pooled_shape spatial_scale",
     .widens = true, .import = import_max_roi_pool},
    {"RoiAlign", .since = 10, .inputs = {3, 3},
     .attributes = "mode output_height output_width sampling_ratio spatial_scale", .widens = true,
     .import = import_roi_align},
    {"RoiAlign", .since = 16, .inputs = {3, 3},
     .attributes = "coordinate_transformation_mode mode output_height output_width sampling_ratio "
                   "spatial_scale",
     .widens = true, .import = import_roi_align},
    {0},
};
