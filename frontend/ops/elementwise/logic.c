// Comparisons, and operators on truth values.
#include <math.h>

#include "frontend/ops/elementwise/elementwise.h"

// x > y is y < x.
static tn_value *import_mirrored(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_binary(b, (tn_op)node->op->variant, tn_second_operand(b, node), x);
}

static tn_value *import_is_nan(tn_builder *b, tn_onnx_node *node) {
  return tn_is_nan(b, tn_widen(b, tn_input(node, 0)));
}

static tn_value *import_is_inf(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_widen(b, tn_input(node, 0));
  if (!tn_dtype_is(x->type.dtype, TN_FLOAT)) tn_refuse(b, "the input must hold floats");
  bool negative = tn_int_attribute(node, "detect_negative", 1) != 0;
  bool positive = tn_int_attribute(node, "detect_positive", 1) != 0;
  double sought = positive ? INFINITY : negative ? -INFINITY : NAN;  // Nothing equals NaN.
  if (negative && positive) x = tn_abs(b, x);
  return tn_eq(b, x, tn_scalar_like(b, x, sought));
}

static tn_value *import_where(tn_builder *b, tn_onnx_node *node) {
  return tn_select(b, tn_input(node, 0), tn_input(node, 1), tn_input(node, 2));
}

#define BINARY(op) TN_BINARY_ROW(tn_import_binary), .variant = TN_OP_##op
#define MIRRORED(op) TN_BINARY_ROW(import_mirrored), .variant = TN_OP_##op

const tn_onnx_op tn_onnx_logic[] = {
    {"And", .since = 1, BINARY(AND)},
    {"Equal", .since = 1, BINARY(EQ)},
    {"Greater", .since = 1, MIRRORED(LT)},
    {"GreaterOrEqual", .since = 12, MIRRORED(LE)},
    {"IsInf", .since = 10, .inputs = {1, 1}, .attributes = "detect_negative detect_positive",
     .import = import_is_inf},
    {"IsNaN", .since = 9, .inputs = {1, 1}, .import = import_is_nan},
    {"Less", .since = 1, BINARY(LT)},
    {"LessOrEqual", .since = 12, BINARY(LE)},
    {"Not", .since = 1, TN_UNARY_ROW(tn_import_unary), .variant = TN_OP_NOT},
    {"Or", .since = 1, BINARY(OR)},
    {"Where", .since = 9, .inputs = {3, 3}, .import = import_where},
    {"Xor", .since = 1, BINARY(XOR)},
    {0},
};
