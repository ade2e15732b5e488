// frontend/ops/layers/quantization.h: the steps between real numbers and quantized ones.
#ifndef TENON_FRONTEND_OPS_LAYERS_QUANTIZATION_H
#define TENON_FRONTEND_OPS_LAYERS_QUANTIZATION_H

#include "frontend/operator.h"

typedef struct tn_quantized {
  tn_value *values;
  tn_value *scale;
  tn_value *zero_point;  // May be NULL, here and below.
} tn_quantized;

// Rounds the float `steps`, adds the zero point and saturates.
tn_value *tn_to_integer(tn_builder *b, tn_value *steps, tn_value *zero_point, tn_dtype dtype);
// x less its zero point, in int32 or for the small floats in float32.
tn_value *tn_centered(tn_builder *b, tn_value *x, tn_value *zero_point);
// To uint8, over the range of x and zero.
tn_quantized tn_quantize_dynamically(tn_builder *b, tn_value *x);

// Input k as an operand for the rows of the left matrix x (`back` is 2) or the columns of the right
// one (1). NULL where it is left out.
tn_value *tn_per_line(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x, int back);

tn_value *tn_import_quantize(tn_builder *b, tn_onnx_node *node);
tn_value *tn_import_dequantize(tn_builder *b, tn_onnx_node *node);

#endif
