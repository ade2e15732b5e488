// Operators on the bits of elements.
#include "frontend/ops/elementwise.h"

static tn_value *import_shift(tn_builder *b, tn_onnx_node *node) {
  tn_need_attribute(node, "direction");
  tn_op shift = tn_choice_attribute(node, "direction", "LEFT RIGHT") ? TN_OP_SHR : TN_OP_SHL;
  tn_value *x = tn_input(node, 0);
  return tn_binary(b, shift, x, tn_input(node, 1));
}

static tn_value *import_bit_cast(tn_builder *b, tn_onnx_node *node) {
  tn_need_attribute(node, "to");
  tn_dtype dtype = tn_dtype_attribute(node, "to", TN_NO_DTYPE);
  tn_value *x = tn_input(node, 0);
  // ONNX takes a bool for the byte that holds it.
  if (x->type.dtype == TN_BOOL) x = tn_cast(b, x, TN_U8);
  return tn_cast(b, tn_bitcast(b, x, dtype == TN_BOOL ? TN_U8 : dtype), dtype);
}

#define BINARY(op) .inputs = {2, 2}, .import = tn_import_binary, .variant = TN_OP_##op

const tn_onnx_op tn_onnx_bitwise[] = {
    {"BitCast", .since = 26, .inputs = {1, 1}, .attributes = "to", .import = import_bit_cast},
    {"BitShift", .since = 11, .inputs = {2, 2}, .attributes = "direction", .import = import_shift},
    {"BitwiseAnd", .since = 18, BINARY(AND)},
    {"BitwiseNot", .since = 18, .inputs = {1, 1}, .import = tn_import_unary, .variant = TN_OP_NOT},
    {"BitwiseOr", .since = 18, BINARY(OR)},
    {"BitwiseXor", .since = 18, BINARY(XOR)},
    {0},
};
