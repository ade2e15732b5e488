// Circular and hyperbolic functions beyond the primitive ones. The textbook formulas cancel near
// zero or overflow before their results do, so these are rearranged around expm1 and log1p.
#include <math.h>

#include "frontend/ops/elementwise/elementwise.h"

static tn_value *import_tan(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *sine = tn_unary(b, TN_OP_SIN, x);
  return tn_div(b, sine, tn_unary(b, TN_OP_COS, x));
}

static tn_value *one_minus(tn_builder *b, tn_value *x) {
  return tn_sub(b, tn_scalar_like(b, x, 1), x);
}

// atan(x / sqrt((1 - x) * (1 + x)))
static tn_value *import_asin(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *below = one_minus(b, x);
  tn_value *cosine = tn_sqrt(b, tn_mul(b, below, tn_plus(b, x, 1)));
  return tn_unary(b, TN_OP_ATAN, tn_div(b, x, cosine));
}

// 2 * atan(sqrt((1 - x) / (1 + x)))
static tn_value *import_acos(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *below = one_minus(b, x);
  tn_value *half_tangent = tn_sqrt(b, tn_div(b, below, tn_plus(b, x, 1)));
  return tn_times(b, tn_unary(b, TN_OP_ATAN, half_tangent), 2);
}

// e^x / 2 and e^-x / 2, added or subtracted. Each is a square, because e^x overflows too early.
static tn_value *combine_exponentials(tn_builder *b, tn_op combine, tn_value *x) {
  tn_value *root = tn_exp(b, tn_times(b, x, 0.5));
  tn_value *inverse = tn_div(b, tn_scalar_like(b, x, 1), root);
  tn_value *rising = tn_mul(b, tn_times(b, root, 0.5), root);
  return tn_binary(b, combine, rising, tn_mul(b, tn_times(b, inverse, 0.5), inverse));
}

static tn_value *import_cosh(tn_builder *b, tn_onnx_node *node) {
  return combine_exponentials(b, TN_OP_ADD, tn_input(node, 0));
}

// Near zero, (t + t / (t + 1)) / 2 with t = e^x - 1.
static tn_value *import_sinh(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *t = tn_unary(b, TN_OP_EXPM1, x);
  tn_value *near = tn_times(b, tn_add(b, t, tn_div(b, t, tn_plus(b, t, 1))), 0.5);
  tn_value *far = combine_exponentials(b, TN_OP_SUB, x);
  return tn_select(b, tn_is_below(b, tn_abs(b, x), 1), near, far);
}

// Extends an odd function from its value at |x|. Zeros keep their sign.
static tn_value *extend_oddly(tn_builder *b, tn_value *x, tn_value *magnitude) {
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *rest = tn_select(b, tn_lt(b, zero, x), magnitude, x);
  tn_value *negated = tn_neg(b, magnitude);
  return tn_select(b, tn_lt(b, x, zero), negated, rest);
}

// log(1 + excess), where 1 + excess tends to 2x and may overflow: a large x gives log(x) + log(2).
static tn_value *area_logarithm(tn_builder *b, tn_value *x, tn_value *excess) {
  tn_value *is_modest = tn_is_below(b, x, 0x1p28);
  tn_value *y = tn_unary(b, TN_OP_LOG1P, tn_select(b, is_modest, excess, tn_plus(b, x, -1)));
  return tn_select(b, is_modest, y, tn_plus(b, y, M_LN2));
}

// log(1 + a + a^2 / (1 + sqrt(1 + a^2))) with a = |x|
static tn_value *import_asinh(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *a = tn_abs(b, x);
  tn_value *square = tn_mul(b, a, a);
  tn_value *rest = tn_div(b, square, tn_plus(b, tn_sqrt(b, tn_plus(b, square, 1)), 1));
  return extend_oddly(b, x, area_logarithm(b, a, tn_add(b, a, rest)));
}

// log(1 + t + sqrt(t) * sqrt(x + 1)) with t = x - 1. One root of the product would accept x < -1.
static tn_value *import_acosh(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *t = tn_plus(b, x, -1);
  tn_value *root = tn_sqrt(b, t);
  return area_logarithm(b, x, tn_add(b, t, tn_mul(b, root, tn_sqrt(b, tn_plus(b, x, 1)))));
}

// log(1 + 2a / (1 - a)) / 2 with a = |x|
static tn_value *import_atanh(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *a = tn_abs(b, x);
  tn_value *excess = tn_times(b, tn_div(b, a, one_minus(b, a)), 2);
  return extend_oddly(b, x, tn_times(b, tn_unary(b, TN_OP_LOG1P, excess), 0.5));
}

const tn_onnx_op tn_onnx_trigonometry[] = {
    {"Acos", .since = 7, TN_UNARY_ROW(import_acos)},
    {"Acosh", .since = 9, TN_UNARY_ROW(import_acosh)},
    {"Asin", .since = 7, TN_UNARY_ROW(import_asin)},
    {"Asinh", .since = 9, TN_UNARY_ROW(import_asinh)},
    {"Atan", .since = 7, TN_UNARY_ROW(tn_import_unary), .variant = TN_OP_ATAN},
    {"Atanh", .since = 9, TN_UNARY_ROW(import_atanh)},
    {"Cosh", .since = 9, TN_UNARY_ROW(import_cosh)},
    {"Sinh", .since = 9, TN_UNARY_ROW(import_sinh)},
    {"Tan", .since = 7, TN_UNARY_ROW(import_tan)},
    {0},
};
