// frontend/ops/elementwise/elementwise.h: rows for operators that are one element-wise primitive.
#ifndef TENON_FRONTEND_OPS_ELEMENTWISE_ELEMENTWISE_H
#define TENON_FRONTEND_OPS_ELEMENTWISE_ELEMENTWISE_H

#include "frontend/operator.h"

// The row's variant is the primitive.
tn_value *tn_import_unary(tn_builder *b, tn_onnx_node *node);
tn_value *tn_import_binary(tn_builder *b, tn_onnx_node *node);

// Input 1, placed against input 0 by the `broadcast` and `axis` attributes of opsets before 7.
tn_value *tn_second_operand(tn_builder *b, tn_onnx_node *node);

// The fields of a row, after its name and opset.
#define TN_UNARY_ROW(function) .inputs = {1, 1}, .widens = true, .import = (function)
#define TN_BINARY_ROW(function) \
  .inputs = {2, 2}, .attributes = "axis broadcast", .widens = true, .import = (function)

#endif
