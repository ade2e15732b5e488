// Pools: folds over windows of x[n, c, space...], or over all of its space.
#include "frontend/ops/layers/pooling.h"

#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "ir/analysis/index_map.h"

// How many taps of the window at `position` fall in [low, high).
static const tn_dim *taps_within(tn_builder *b, const tn_sliding *axis, const tn_dim *position,
                                 const tn_dim *low, const tn_dim *high) {
  const tn_dim *zero = tn_extent(b, 0);
  const tn_dim *start = tn_tap_place(axis, position, zero);
  const tn_dim *first = tn_dim_max(tn_dim_ceil_div(tn_dim_sub(low, start), axis->dilation), zero);
  const tn_dim *end =
      tn_dim_min(tn_dim_ceil_div(tn_dim_sub(high, start), axis->dilation), axis->size);
  return tn_dim_max(tn_dim_sub(end, first), zero);
}

tn_value *tn_average_pool(tn_builder *b, const tn_onnx_node *node, tn_value *x) {
  tn_geometry geometry = tn_read_geometry(b, node, &x->type, NULL);
  bool counts_pads = tn_int_attribute(node, "count_include_pad", 0) != 0;
  bool may_overhang = tn_int_attribute(node, "ceil_mode", 0) != 0;
  const tn_dim *zero = tn_extent(b, 0);
  const tn_dim *divisor = tn_extent(b, 1);
  tn_value *varying = NULL;  // The factors of the axes along which the divisor changes.
  int rank = x->type.rank;
  for (int k = 0; k < rank; k++) {
    const tn_sliding *axis = &geometry.axes[k];
    const tn_dim *after = geometry.pads_after[k];
    const tn_dim *taps = axis->size;
    bool padded = axis->pad != zero || after != zero;
    // Without `ceil_mode`, only a lone window can overhang. Until opset 19 that counts as padding.
    bool varies = may_overhang || (padded && !counts_pads);
    if (k >= TN_FIRST_SPATIAL_AXIS && (varies || !counts_pads || node->opset >= 19))
      taps = taps_within(b, axis, varies ? tn_dim_index(k, axis->count) : zero,
                         counts_pads ? tn_dim_sub(zero, axis->pad) : zero,
                         tn_dim_add(tn_size(x, k), counts_pads ? after : zero));
    if (tn_dim_is_constant(taps)) {
      divisor = tn_dim_mul(divisor, taps);
      continue;
    }
    // Each has a value of its own, which a kernel computes outside its loops over the other axes.
    tn_type line = {.rank = rank};
    for (int other = 0; other < rank; other++)
      line.dims[other] = other == k && taps->has_index ? axis->count : tn_extent(b, 1);
    tn_value *factor = tn_cast(b, tn_iota(b, &line, taps), x->type.dtype);
    varying = varying ? tn_mul(b, varying, factor) : factor;
  }
  tn_value *fixed = tn_scalar_like(b, x, (double)divisor->value);
  if (varying && divisor->value != 1) varying = tn_mul(b, varying, fixed);
  return tn_div(b, tn_window(b, TN_OP_ADD, x, geometry.axes), varying ? varying : fixed);
}

static tn_value *import_average_pool(tn_builder *b, tn_onnx_node *node) {
  return tn_average_pool(b, node, tn_ranked_input(node, 0, 3, TN_MAX_RANK));
}

// Each element's position in flattened x, optionally with the spatial axes reversed.
static tn_value *flat_positions(tn_builder *b, const tn_type *shape, bool column_major) {
  const tn_dim *position = tn_extent(b, 0);
  for (int k = 0; k < shape->rank; k++) {
    int axis = column_major && k >= TN_FIRST_SPATIAL_AXIS ? shape->rank + 1 - k : k;
    const tn_dim *extent = shape->dims[axis];
    position = tn_dim_add(tn_dim_mul(position, extent), tn_dim_index(axis, extent));
  }
  return tn_iota(b, shape, position);
}

// Where those taps read an element that equals `maxima` or is NaN: its position. Else INT64_MAX.
static tn_value *position_if_maximum(tn_builder *b, tn_value *x, tn_value *maxima,
                                     const tn_geometry *geometry, const tn_type *shape,
                                     const tn_dim *const *taps) {
  tn_type input = tn_type_of(x);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(shape, map);
  for (int k = TN_FIRST_SPATIAL_AXIS; k < input.rank; k++)
    map[k] = tn_tap_place(&geometry->axes[k], map[k], taps[k - TN_FIRST_SPATIAL_AXIS]);
  tn_value *nowhere = tn_scalar_int(b, TN_I64, INT64_MAX);
  tn_value *values = tn_reindex(b, x, shape, map, tn_scalar_like(b, x, 0));
  tn_value *places = tn_reindex(b, flat_positions(b, &input, false), shape, map, nowhere);
  tn_value *found = tn_or(b, tn_eq(b, values, maxima), tn_is_nan(b, values));
  return tn_select(b, found, places, nowhere);
}

// The first position in each window that holds its maximum, by a fold over [result..., taps...].
// A few taps are spelled out instead, so that a vector runs along the result.
static tn_value *first_maxima(tn_builder *b, tn_value *x, tn_value *maxima,
                              const tn_geometry *geometry) {
  enum { FEW_TAPS = 9 };
  tn_type result = tn_type_of(maxima), windows = result;
  int spatial = result.rank - TN_FIRST_SPATIAL_AXIS;
  for (int k = TN_FIRST_SPATIAL_AXIS; k < result.rank; k++)
    tn_append_extent(b, &windows, geometry->axes[k].size);
  const tn_dim *index[TN_MAX_RANK], *const *sizes = windows.dims + result.rank;
  const tn_dim *count = tn_dim_product(b->graph->dims, sizes, spatial);
  tn_value *first = NULL;
  for (int tap = 0; tn_dim_is_constant(count) && count->value <= FEW_TAPS && tap < count->value;
       tap++) {
    tn_index_unflatten(sizes, spatial, tn_extent(b, tap), index);
    tn_value *own = position_if_maximum(b, x, maxima, geometry, &result, index);
    first = first ? tn_binary(b, TN_OP_MIN, first, own) : own;
  }
  if (first) return first;
  tn_axes taps = tn_axes_between(result.rank, windows.rank);
  tn_type_indices(&windows, index);
  tn_value *all = position_if_maximum(b, x, tn_unsqueeze(b, maxima, taps), geometry, &windows,
                                      index + result.rank);
  return tn_squeeze(b, tn_reduce(b, TN_OP_MIN, all, taps), taps);
}

static tn_value *maximum_positions(tn_builder *b, tn_value *x, tn_value *maxima,
                                   const tn_geometry *geometry, bool column_major) {
  tn_type shape = tn_type_of(x);
  tn_value *first = first_maxima(b, x, maxima, geometry);
  if (!column_major) return first;
  tn_type flat = {.rank = 1, .dims = {tn_type_count(b->graph->dims, &shape)}};
  return tn_take(b, tn_reshape(b, flat_positions(b, &shape, true), &flat), first, 0);
}

static tn_value *import_max_pool(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  tn_geometry geometry = tn_read_geometry(b, node, &x->type, NULL);
  tn_value *maxima = tn_window(b, TN_OP_MAX, x, geometry.axes);
  bool column_major = tn_int_attribute(node, "storage_order", 0) != 0;
  if (tn_wants_output(node, 1))
    tn_set_output(node, 1, maximum_positions(b, x, maxima, &geometry, column_major));
  return maxima;
}

static tn_value *import_max_pool_by_pixel(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  int last = x->type.rank - 1;
  tn_geometry geometry = tn_read_geometry(b, node, &tn_move_axis(b, x, last, 1)->type, NULL);
  tn_sliding axes[TN_MAX_RANK] = {geometry.axes[0]};
  for (int k = 1; k <= last; k++) axes[k] = geometry.axes[k == last ? 1 : k + 1];
  return tn_window(b, TN_OP_MAX, x, axes);
}

static tn_value *import_global_pool(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  tn_axes space = tn_axes_between(TN_FIRST_SPATIAL_AXIS, x->type.rank);
  return node->op->variant == TN_OP_MAX ? tn_reduce(b, TN_OP_MAX, x, space) : tn_mean(b, x, space);
}

static double read_power(const tn_onnx_node *node) {
  if (node->opset < 2) return tn_float_attribute(node, "p", 2);
  return (double)tn_int_attribute(node, "p", 2);
}

static tn_value *import_lp_pool(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  tn_geometry geometry = tn_read_geometry(b, node, &x->type, NULL);
  double p = read_power(node);
  return tn_root(b, tn_window(b, TN_OP_ADD, tn_absolute_power(b, x, p), geometry.axes), p);
}

static tn_value *import_global_lp_pool(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  tn_axes space = tn_axes_between(TN_FIRST_SPATIAL_AXIS, x->type.rank);
  double p = read_power(node);
  return tn_root(b, tn_reduce(b, TN_OP_ADD, tn_absolute_power(b, x, p), space), p);
}

// The smallest shape that pools to x's.
static tn_type unpooled_shape(tn_builder *b, const tn_onnx_node *node, const tn_value *x) {
  tn_type shape = tn_type_of(x);
  int spatial = shape.rank - TN_FIRST_SPATIAL_AXIS;
  for (int k = 0; k < spatial; k++) {
    const tn_dim **extent = &shape.dims[TN_FIRST_SPATIAL_AXIS + k];
    const tn_dim *size =
        tn_dim_mul(tn_dim_offset(*extent, -1), tn_list_entry(b, node, "strides", k, spatial, 1));
    size = tn_dim_add(size, tn_kernel_extent(b, node, k, spatial, NULL));
    size = tn_dim_sub(size, tn_list_entry(b, node, "pads", k, 2 * spatial, 0));
    size = tn_dim_sub(size, tn_list_entry(b, node, "pads", spatial + k, 2 * spatial, 0));
    *extent = tn_bounded(b, size, 0, TN_MAX_EXTENT, "a dimension of the result");
  }
  return shape;
}

static tn_type stated_shape(tn_builder *b, tn_onnx_node *node, int rank) {
  tn_require_size(b, tn_ranked_input(node, 2, 1, 1), 0, tn_extent(b, rank), "output_shape");
  return tn_shape_of_dims(b, tn_dims_argument(node, NULL, 2));
}

// The indices count through the flattened result.
static tn_value *import_max_unpool(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  int rank = x->type.rank;
  tn_value *places = tn_ranked_input(node, 1, rank, rank);
  for (int k = 0; k < rank; k++) tn_require_size(b, places, k, tn_size(x, k), "the indices");
  tn_type shape = tn_has_input(node, 2) ? stated_shape(b, node, rank) : unpooled_shape(b, node, x);
  tn_type flat = {.rank = 1, .dims = {tn_type_count(b->graph->dims, &shape)}};
  tn_value *zero = tn_scalar_like(b, x, 0);
  const tn_dim *map[TN_MAX_RANK] = {0};
  tn_value *y = tn_scatter(b, TN_OP_NONE, tn_broadcast_to(b, zero, &flat), x, map, &places);
  return tn_reshape(b, y, &shape);
}

static const char auto_pad_note[] =
    "`auto_pad` gives the specified sizes, which allow for dilations and ignore `ceil_mode`; ONNX "
    "Runtime's differ. It never gives a negative pad. As in ONNX Runtime, a window that exceeds "
    "the padded input by less than a stride is taken once, and by less than two strides never.";

const tn_onnx_op tn_onnx_pooling[] = {
    {"AveragePool", .since = 1, .inputs = {1, 1},
     .attributes = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     .widens = true, .import = import_average_pool, .note = auto_pad_note},
    {"GlobalAveragePool", .since = 1, .inputs = {1, 1}, .widens = true,
     .import = import_global_pool, .variant = TN_OP_ADD},
    {"GlobalLpPool", .since = 1, .inputs = {1, 1}, .attributes = "p", .widens = true,
     .import = import_global_lp_pool},
    {"GlobalMaxPool", .since = 1, .inputs = {1, 1}, .widens = true, .import = import_global_pool,
     .variant = TN_OP_MAX},
    {"LpPool", .since = 1, .inputs = {1, 1},
     .attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides", .widens = true,
     .import = import_lp_pool, .note = auto_pad_note},
    {"MaxPool", .since = 1, .inputs = {1, 1},
     .attributes = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     .widens = true, .import = import_max_pool, .note = auto_pad_note},
    {"MaxUnpool", .since = 9, .inputs = {2, 3}, .attributes = "kernel_shape pads strides",
     .import = import_max_unpool},
    {"NhwcMaxPool", TN_MICROSOFT, .inputs = {1, 1},
     .attributes = "auto_pad ceil_mode dilations kernel_shape pads strides", .widens = true,
     .import = import_max_pool_by_pixel},
    {0},
};
