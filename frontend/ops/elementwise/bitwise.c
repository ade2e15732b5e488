// Operators on the bits of elements.
#include "frontend/ops/elementwise/elementwise.h"

// The unsigned type of the same width, or TN_NO_DTYPE for what is not a signed integer.
static tn_dtype unsigned_twin(tn_dtype dtype) {
  switch (dtype) {
    case TN_I8: return TN_U8;
    case TN_I16: return TN_U16;
    case TN_I32: return TN_U32;
    case TN_I64: return TN_U64;
    default: return TN_NO_DTYPE;
  }
}

// Signed integers are shifted as unsigned ones, for which a negative amount is past the width.
static tn_value *import_shift(tn_builder *b, tn_onnx_node *node) {
  tn_need_attribute(node, "direction");
  tn_op shift = tn_choice_attribute(node, "direction", "LEFT RIGHT") ? TN_OP_SHR : TN_OP_SHL;
  tn_value *x = tn_input(node, 0);
  tn_value *amount = tn_input(node, 1);
  tn_dtype dtype = x->type.dtype, bits = unsigned_twin(dtype);
  if (bits == TN_NO_DTYPE || amount->type.dtype != dtype) return tn_binary(b, shift, x, amount);
  // Inverting a negative number before and after a right shift brings in ones.
  tn_value *sign = tn_scalar_like(b, x, 0);
  if (shift == TN_OP_SHR) sign = tn_neg(b, tn_cast(b, tn_is_below(b, x, 0), dtype));
  x = tn_cast(b, tn_binary(b, TN_OP_XOR, x, sign), bits);
  x = tn_binary(b, shift, x, tn_cast(b, amount, bits));
  return tn_binary(b, TN_OP_XOR, tn_cast(b, x, dtype), sign);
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
