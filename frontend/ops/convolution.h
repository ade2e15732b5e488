// frontend/ops/convolution.h: how a kernel slides over x[n, c, space...], for convolutions and
// pools alike.
#ifndef TENON_FRONTEND_OPS_CONVOLUTION_H
#define TENON_FRONTEND_OPS_CONVOLUTION_H

#include "frontend/operator.h"

enum { TN_FIRST_SPATIAL_AXIS = 2 };

typedef struct tn_geometry {
  tn_sliding axes[TN_MAX_RANK];  // For each axis of x; the first two stand still.
  const tn_dim *pads_after[TN_MAX_RANK];
} tn_geometry;

// Reads auto_pad, ceil_mode, dilations, pads and strides. `kernel` has an extent for each
// spatial axis, or is NULL for those of kernel_shape.
tn_geometry tn_read_geometry(tn_builder *b, const tn_onnx_node *node, const tn_value *x,
                             const tn_dim *const *kernel);

// ONNX's convolution of x with weights[m, c / group, taps...]. `bias` may be NULL.
tn_value *tn_convolve(tn_builder *b, const tn_onnx_node *node, tn_value *x, tn_value *weights,
                      tn_value *bias);

#endif
