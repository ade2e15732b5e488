// Element-wise arithmetic.
#include "base/values/element.h"
#include "frontend/ops/elementwise/elementwise.h"

static tn_value *import_variadic(tn_builder *b, tn_onnx_node *node) {
  tn_value *result = tn_input(node, 0);
  for (int k = 1; k < node->input_count; k++)
    result = tn_binary(b, (tn_op)node->op->variant, result, tn_input(node, k));
  return result;
}

static tn_value *import_mean(tn_builder *b, tn_onnx_node *node) {
  tn_value *sum = import_variadic(b, node);
  return tn_div(b, sum, tn_scalar_like(b, sum, node->input_count));
}

// Without `fmod`, the remainder takes the divisor's sign.
static tn_value *import_mod(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *y = tn_input(node, 1);
  tn_value *rest = tn_binary(b, TN_OP_REM, x, y);
  if (tn_int_attribute(node, "fmod", 0) || tn_dtype_is(x->type.dtype, TN_UNSIGNED)) return rest;
  bool is_float = tn_dtype_is(x->type.dtype, TN_FLOAT);
  if (is_float && node->opset < 28)
    tn_refuse(b, "attribute 'fmod' must be 1 for floats before opset 28");
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *negative = tn_lt(b, rest, zero);
  tn_value *positive = tn_lt(b, zero, rest);
  tn_value *descends = tn_lt(b, y, zero);
  rest = tn_select(b, tn_select(b, descends, positive, negative), tn_add(b, rest, y), rest);
  if (!is_float) return rest;
  // A zero takes the divisor's sign too.
  return tn_select(b, descends, tn_neg(b, tn_abs(b, rest)), tn_abs(b, rest));
}

// The type in which a power loses nothing of either operand.
static tn_dtype power_dtype(tn_builder *b, const tn_value *base, tn_value *exponent) {
  tn_dtype dtype = base->type.dtype;
  if (dtype == exponent->type.dtype) return dtype;
  if (tn_dtype_is(dtype, TN_INTEGER))
    return tn_dtype_is(exponent->type.dtype, TN_INTEGER) ? TN_I64 : TN_F64;
  if (tn_type_static_count(&exponent->type) != 1) return TN_F64;
  const tn_tensor *known = tn_known_constant(b, exponent);
  if (!known) return TN_F64;
  double value = tn_element_as_double(known->dtype, known->data, 0);
  return value == (float)value ? dtype : TN_F64;
}

static tn_value *import_pow(tn_builder *b, tn_onnx_node *node) {
  tn_value *base = tn_input(node, 0);
  tn_value *exponent = tn_second_operand(b, node);
  tn_dtype dtype = power_dtype(b, base, exponent);
  tn_value *wide = tn_cast(b, base, dtype);
  return tn_cast(b, tn_binary(b, TN_OP_POW, wide, tn_cast(b, exponent, dtype)), base->type.dtype);
}

static tn_value *import_reciprocal(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_div(b, tn_scalar_like(b, x, 1), x);
}

// NaN stays as it is, and either zero gives +0.
static tn_value *import_sign(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *one = tn_scalar_like(b, x, 1);
  tn_value *rest = x;
  if (!tn_dtype_is(x->type.dtype, TN_UNSIGNED)) {
    rest = tn_select(b, tn_eq(b, x, zero), zero, x);
    tn_value *negative = tn_lt(b, x, zero);
    rest = tn_select(b, negative, tn_scalar_like(b, x, -1), rest);
  }
  return tn_select(b, tn_lt(b, zero, x), one, rest);
}

// Early opsets allow integers.
static tn_value *import_erf(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *real = tn_dtype_is(x->type.dtype, TN_INTEGER) ? tn_cast(b, x, TN_F64) : x;
  return tn_cast(b, tn_unary(b, TN_OP_ERF, real), x->type.dtype);
}

#define UNARY(op) TN_UNARY_ROW(tn_import_unary), .variant = TN_OP_##op
#define BINARY(op) TN_BINARY_ROW(tn_import_binary), .variant = TN_OP_##op
#define VARIADIC(op) .inputs = {1, TN_VARIADIC}, .widens = true, .variant = TN_OP_##op

const tn_onnx_op tn_onnx_arithmetic[] = {
    {"Abs", .since = 1, UNARY(ABS)},
    {"Add", .since = 1, BINARY(ADD)},
    {"Ceil", .since = 1, UNARY(CEIL)},
    {"Cos", .since = 7, UNARY(COS)},
    {"Div", .since = 1, BINARY(DIV)},
    {"Erf", .since = 9, TN_UNARY_ROW(import_erf)},
    {"Exp", .since = 1, UNARY(EXP)},
    {"Expm1", .since = 29, UNARY(EXPM1)},
    {"Floor", .since = 1, UNARY(FLOOR)},
    {"Log", .since = 1, UNARY(LOG)},
    {"Log1p", .since = 29, UNARY(LOG1P)},
    {"Max", .since = 1, VARIADIC(MAX), .import = import_variadic},
    {"Mean", .since = 1, VARIADIC(ADD), .import = import_mean},
    {"Min", .since = 1, VARIADIC(MIN), .import = import_variadic},
    {"Mod", .since = 10, .inputs = {2, 2}, .attributes = "fmod", .widens = true,
     .import = import_mod},
    {"Mul", .since = 1, BINARY(MUL)},
    {"Neg", .since = 1, UNARY(NEG)},
    {"Pow", .since = 1, TN_BINARY_ROW(import_pow)},
    {"Reciprocal", .since = 1, TN_UNARY_ROW(import_reciprocal)},
    {"Round", .since = 11, UNARY(ROUND)},
    {"Sign", .since = 9, TN_UNARY_ROW(import_sign)},
    {"Sin", .since = 7, UNARY(SIN)},
    {"Sqrt", .since = 1, UNARY(SQRT)},
    {"Sub", .since = 1, BINARY(SUB)},
    {"Sum", .since = 1, VARIADIC(ADD), .import = import_variadic},
    {"Tanh", .since = 1, UNARY(TANH)},
    {0},
};
