// frontend/ops/layers/normalization.h: what the fused normalizations share with the standard ones.
#ifndef TENON_FRONTEND_OPS_LAYERS_NORMALIZATION_H
#define TENON_FRONTEND_OPS_LAYERS_NORMALIZATION_H

#include "frontend/operator.h"

// 1 / sqrt(the mean of x * x + epsilon). The axes stay.
tn_value *tn_inverse_rms(tn_builder *b, tn_value *x, tn_axes axes, double epsilon);

enum { TN_GIVES_INVERSE_RMS = 1 };  // The variant that has it as a second output.
tn_value *tn_import_rms_normalization(tn_builder *b, tn_onnx_node *node);

#endif
