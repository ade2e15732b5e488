// frontend/ops/layers/convolution.h: how a kernel slides over x[n, c, space...], for convolutions
// and pools alike.
#ifndef TENON_FRONTEND_OPS_LAYERS_CONVOLUTION_H
#define TENON_FRONTEND_OPS_LAYERS_CONVOLUTION_H

#include "frontend/operator.h"

enum { TN_FIRST_SPATIAL_AXIS = 2 };

typedef struct tn_geometry {
  tn_sliding axes[TN_MAX_RANK];  // For each axis of x; the first two stand still.
  const tn_dim *pads_after[TN_MAX_RANK];
} tn_geometry;

typedef enum tn_padding { TN_EXPLICIT_PADS, TN_NO_PADS, TN_SAME_UPPER, TN_SAME_LOWER } tn_padding;

// Reads auto_pad, and refuses pads beside it.
tn_padding tn_read_padding(tn_builder *b, const tn_onnx_node *node);
// Entry k of a list of `count` integers that are at least `least`, which is also their default.
const tn_dim *tn_list_entry(tn_builder *b, const tn_onnx_node *node, const char *name, int k,
                            int count, int64_t least);
// Entry k of kernel_shape. `taps`, unless NULL, is what the weights say, and must agree.
const tn_dim *tn_kernel_extent(tn_builder *b, const tn_onnx_node *node, int k, int count,
                               const tn_dim *taps);

// Where the window at `position` has its tap number `tap`.
const tn_dim *tn_tap_place(const tn_sliding *axis, const tn_dim *position, const tn_dim *tap);
// place / stride where that is whole, else -1, which lies outside every tensor.
const tn_dim *tn_undo_stride(tn_builder *b, const tn_dim *place, const tn_dim *stride);

// Reads auto_pad, ceil_mode, dilations, pads and strides. `kernel` has an extent for each
// spatial axis, or is NULL for those of kernel_shape.
tn_geometry tn_read_geometry(tn_builder *b, const tn_onnx_node *node, const tn_type *x,
                             const tn_dim *const *kernel);

// ONNX's convolution of x with weights[m, c / group, taps...]. `bias` may be NULL.
tn_value *tn_convolve(tn_builder *b, const tn_onnx_node *node, tn_value *x, tn_value *weights,
                      tn_value *bias);
tn_value *tn_import_conv(tn_builder *b, tn_onnx_node *node);

#endif
