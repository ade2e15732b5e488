// Convolution. ONNX keeps channels first and the primitive keeps them last, so each one is wrapped
// in transposes, which cancel between neighbours in a later pass.
#include "frontend/ops/layers/convolution.h"

static tn_padding read_auto_pad(const tn_onnx_node *node) {
  return (tn_padding)tn_choice_attribute(node, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

tn_padding tn_read_padding(tn_builder *b, const tn_onnx_node *node) {
  tn_padding mode = read_auto_pad(node);
  tn_ints pads = tn_ints_attribute(node, "pads");
  for (int k = 0; mode != TN_EXPLICIT_PADS && k < pads.count; k++)
    if (pads.items[k]) tn_refuse(b, "attributes 'pads' and 'auto_pad' cannot both be set");
  return mode;
}

const tn_dim *tn_list_entry(tn_builder *b, const tn_onnx_node *node, const char *name, int k,
                            int count, int64_t least) {
  tn_ints list = tn_ints_attribute(node, name);
  if (list.count == 0) return tn_extent(b, least);
  if (list.count != count)
    tn_refuse(b, "attribute '%s' has %d entries, but must have %d", name, list.count, count);
  const char *what = tn_arena_format(b->graph->arena, "an entry of '%s'", name);
  return tn_bounded(b, tn_extent(b, list.items[k]), least, INT32_MAX, what);
}

const tn_dim *tn_kernel_extent(tn_builder *b, const tn_onnx_node *node, int k, int count,
                               const tn_dim *taps) {
  bool is_listed = tn_ints_attribute(node, "kernel_shape").count > 0;
  if (!taps && !is_listed) tn_refuse(b, "attribute 'kernel_shape' is missing");
  const tn_dim *size = is_listed ? tn_list_entry(b, node, "kernel_shape", k, count, 1) : taps;
  if (taps)
    tn_require(b, tn_dim_eq(size, taps), "kernel_shape says {}, but the weights {}", size, taps);
  tn_require(b, tn_dim_le(tn_extent(b, 1), size), "the kernel is empty");
  return size;
}

const tn_dim *tn_tap_place(const tn_sliding *axis, const tn_dim *position, const tn_dim *tap) {
  const tn_dim *start = tn_dim_sub(tn_dim_mul(position, axis->stride), axis->pad);
  return tn_dim_add(start, tn_dim_mul(tap, axis->dilation));
}

const tn_dim *tn_undo_stride(tn_builder *b, const tn_dim *place, const tn_dim *stride) {
  const tn_dim *is_whole = tn_dim_eq(tn_dim_mod(place, stride), tn_extent(b, 0));
  return tn_dim_select(is_whole, tn_dim_div(place, stride), tn_extent(b, -1));
}

static const tn_dim *span_of(const tn_sliding *axis) {
  return tn_dim_offset(tn_dim_mul(tn_dim_offset(axis->size, -1), axis->dilation), 1);
}

// Pads so that there is a position for every stride. Returns the pad at the end.
static const tn_dim *pad_same(tn_builder *b, tn_sliding *axis, const tn_dim *size,
                              tn_padding mode) {
  axis->count = tn_dim_ceil_div(size, axis->stride);
  const tn_dim *last = tn_dim_mul(tn_dim_offset(axis->count, -1), axis->stride);
  const tn_dim *total =
      tn_dim_max(tn_dim_sub(tn_dim_add(last, span_of(axis)), size), tn_extent(b, 0));
  axis->pad = tn_dim_div(tn_dim_offset(total, mode == TN_SAME_LOWER), tn_extent(b, 2));
  return tn_dim_sub(total, axis->pad);
}

// Of the windows that fit, where the first needs a size of `fitting`. A maximum stays outermost, so
// that pools in a row give max(h/4, 1), and not max(max(h/2, 1)/2, 1).
static const tn_dim *whole_windows(const tn_sliding *axis, const tn_dim *size,
                                   const tn_dim *fitting) {
  if (size->kind != TN_DIM_MAX || tn_dim_is(axis->stride, 1))
    return tn_dim_offset(tn_dim_div(tn_dim_sub(size, fitting), axis->stride), 1);
  const tn_dim *first = whole_windows(axis, size->args[0], fitting);
  return tn_dim_max(first, whole_windows(axis, size->args[1], fitting));
}

// ONNX's shape inference and ONNX Runtime divide a pool's room by its stride toward zero, so files
// rely on one window where the room is a little negative. Where it is more so, they get none.
static const tn_dim *count_positions(tn_builder *b, const tn_sliding *axis, const tn_dim *size,
                                     const tn_dim *pad_after, bool rounds_up, bool is_pool) {
  const tn_dim *zero = tn_extent(b, 0), *slack = tn_dim_offset(axis->stride, -1);
  const tn_dim *padded = tn_dim_add(size, tn_dim_add(axis->pad, pad_after));
  const tn_dim *room = tn_dim_sub(padded, span_of(axis));
  const tn_dim *fitting = tn_dim_sub(size, rounds_up ? tn_dim_add(room, slack) : room);
  const tn_dim *least = fitting;  // Of the size.
  if (is_pool) {
    least = tn_dim_sub(fitting, rounds_up ? axis->stride : tn_dim_add(axis->stride, slack));
    least = tn_dim_max(least, tn_dim_min(fitting, tn_extent(b, 1)));
  }
  tn_require(b, tn_dim_le(least, size),
             "the kernel spans {} elements, but the padded input has only {}", span_of(axis),
             padded);
  const tn_dim *count = whole_windows(axis, size, fitting);
  // A window that would begin in the trailing padding is dropped.
  if (rounds_up)
    return tn_dim_min(count, tn_dim_ceil_div(tn_dim_add(size, axis->pad), axis->stride));
  if (!is_pool || slack == zero) return count;
  return tn_dim_max(count, tn_dim_le(zero, tn_dim_add(room, slack)));
}

tn_geometry tn_read_geometry(tn_builder *b, const tn_onnx_node *node, const tn_type *x,
                             const tn_dim *const *kernel) {
  int spatial = x->rank - TN_FIRST_SPATIAL_AXIS;
  // As in ONNX Runtime, a pool's auto_pad overrides its pads.
  tn_padding mode = kernel ? tn_read_padding(b, node) : read_auto_pad(node);
  bool rounds_up = tn_int_attribute(node, "ceil_mode", 0) && mode == TN_EXPLICIT_PADS;

  const tn_dim *zero = tn_extent(b, 0);
  const tn_dim *one = tn_extent(b, 1);
  tn_geometry geometry = {
      .axes = {{one, one, one, zero, x->dims[0]}, {one, one, one, zero, x->dims[1]}},
      .pads_after = {zero, zero},
  };
  for (int k = 0; k < spatial; k++) {
    tn_sliding *axis = &geometry.axes[TN_FIRST_SPATIAL_AXIS + k];
    axis->size = tn_kernel_extent(b, node, k, spatial, kernel ? kernel[k] : NULL);
    axis->stride = tn_list_entry(b, node, "strides", k, spatial, 1);
    axis->dilation = tn_list_entry(b, node, "dilations", k, spatial, 1);
    axis->pad = tn_list_entry(b, node, "pads", k, 2 * spatial, 0);
    const tn_dim *after = tn_list_entry(b, node, "pads", spatial + k, 2 * spatial, 0);
    if (mode == TN_NO_PADS) axis->pad = after = zero;
    const tn_dim *size = tn_dim_simplify(x->dims[TN_FIRST_SPATIAL_AXIS + k]);
    if (mode == TN_SAME_UPPER || mode == TN_SAME_LOWER)
      after = pad_same(b, axis, size, mode);
    else
      axis->count = count_positions(b, axis, size, after, rounds_up, !kernel);
    geometry.pads_after[TN_FIRST_SPATIAL_AXIS + k] = after;
  }
  return geometry;
}

tn_value *tn_convolve(tn_builder *b, const tn_onnx_node *node, tn_value *x, tn_value *weights,
                      tn_value *bias) {
  int rank = x->type.rank;
  int64_t groups = tn_count_attribute(node, "group", 1)->value;
  tn_require_size(b, x, 1, tn_dim_scale(tn_size(weights, 1), groups), "the input");
  tn_type kernel = tn_type_of(weights);
  tn_geometry geometry = tn_read_geometry(b, node, &x->type, kernel.dims + TN_FIRST_SPATIAL_AXIS);

  int taps_first[TN_MAX_RANK];
  for (int k = 0; k < rank; k++) taps_first[k] = k < rank - 2 ? k + 2 : rank - 1 - k;
  x = tn_move_axis(b, x, 1, rank - 1);
  weights = tn_transpose(b, weights, taps_first);
  tn_value *y = tn_conv(b, x, weights, geometry.axes + TN_FIRST_SPATIAL_AXIS, groups);
  if (bias) {
    tn_require_size(b, bias, 0, kernel.dims[0], "the bias");
    y = tn_add(b, y, bias);
  }
  return tn_move_axis(b, y, rank - 1, 1);
}

tn_value *tn_import_conv(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  tn_value *weights = tn_ranked_input(node, 1, x->type.rank, x->type.rank);
  tn_value *bias = tn_has_input(node, 2) ? tn_ranked_input(node, 2, 1, 1) : NULL;
  return tn_convolve(b, node, x, weights, bias);
}

const tn_onnx_op tn_onnx_convolution[] = {
    {"Conv", .since = 1, .inputs = {2, 3},
     .attributes = "auto_pad dilations group kernel_shape pads strides", .widens = true,
     .import = tn_import_conv},
    {0},
};
