// frontend/ops/microsoft/microsoft.h: what ONNX Runtime's own operators share.
#ifndef TENON_FRONTEND_OPS_MICROSOFT_MICROSOFT_H
#define TENON_FRONTEND_OPS_MICROSOFT_MICROSOFT_H

#include "frontend/ops/layers/quantization.h"

// The fields of a row, after its name.
#define TN_MICROSOFT .domain = "com.microsoft", .since = 1

// Each refuses a feature by name: an integer attribute other than 0, or an input.
void tn_forbid_attribute(tn_builder *b, const tn_onnx_node *node, const char *name);
void tn_forbid_input(tn_builder *b, const tn_onnx_node *node, int k, const char *name);

// Input k, which must be a vector as long as x's last axis.
tn_value *tn_row_input(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x,
                       const char *name);
// x plus such an input, where it is given.
tn_value *tn_add_bias(tn_builder *b, tn_onnx_node *node, int k, tn_value *x);

// The scaled products of queries and keys, both as in attention.h. A `scale` of 0 is not set.
// A *step* is one token against a cache of fixed size, which --cache cannot keep in panels. Its
// products are spelled as sums that read the cache where it lies, since packing would cost more.
tn_value *tn_attention_scores(tn_builder *b, const tn_onnx_node *node, tn_value *q, tn_value *k,
                              bool is_step);
tn_value *tn_weigh_values(tn_builder *b, tn_value *weights, tn_value *v, bool is_step);
// x times w in integers, and then scaled to float32.
tn_value *tn_quantized_product(tn_builder *b, tn_quantized x, tn_quantized w);
// Likewise, where the other arguments are the inputs that hold w.
tn_value *tn_scaled_product(tn_builder *b, tn_onnx_node *node, tn_quantized x, int weights,
                            int scale, int zero_point);

#endif
