// Rewrites of element-wise arithmetic. Each keeps NaN, infinity and the sign of zero.
#include <math.h>

#include "ir/analysis/known.h"
#include "passes/rewrite.h"

// The operand `kept`, unless broadcasting gave the node another shape.
static tn_value *if_same_shape(const tn_node *node, int kept) {
  tn_value *x = tn_node_input(node, kept);
  return tn_type_same_shape(&x->type, &tn_node_result(node)->type) ? x : NULL;
}

// x + -0.0, x - 0.0, x * 1, x / 1, pow(x, 1) => x
// Why: -0.0 + 0.0 is 0.0, so for floats only one of the two zeros is an identity.
static tn_value *drop_identity_operand(tn_builder *b, tn_node *node) {
  bool additive = node->op == TN_OP_ADD || node->op == TN_OP_SUB;
  bool is_float = tn_dtype_is(tn_node_result(node)->type.dtype, TN_FLOAT);
  for (int side = 1; side >= !tn_ops[node->op].commutative; side--) {
    double number;
    if (!tn_is_number(b, tn_node_input(node, side), &number) || number != !additive) continue;
    if (additive && is_float && (signbit(number) != 0) != (node->op == TN_OP_ADD)) continue;
    return if_same_shape(node, 1 - side);
  }
  return NULL;
}

// x / c => x * (1/c)
// When: c is a power of two, so that both round alike.
static tn_value *multiply_by_exact_reciprocal(tn_builder *b, tn_node *div) {
  tn_value *x = if_same_shape(div, 0);
  double divisor;
  int exponent;
  if (!x || !tn_dtype_is(x->type.dtype, TN_FLOAT) ||
      !tn_is_number(b, tn_node_input(div, 1), &divisor))
    return NULL;
  if (fabs(frexp(divisor, &exponent)) != 0.5 || exponent < -100 || exponent > 100) return NULL;
  return tn_mul(b, x, tn_scalar_like(b, x, 1 / divisor));
}

// pow(x, 2) => x*x, and likewise for 3 and 4
// Why: two roundings are within the error that pow is allowed.
static tn_value *expand_small_power(tn_builder *b, tn_node *pow) {
  tn_value *x = if_same_shape(pow, 0);
  double exponent;
  if (!x || !tn_is_number(b, tn_node_input(pow, 1), &exponent)) return NULL;
  if (exponent != 2 && exponent != 3 && exponent != 4) return NULL;
  tn_value *square = tn_mul(b, x, x);
  return exponent == 2 ? square : tn_mul(b, square, exponent == 3 ? x : square);
}

static bool holds_every_value(tn_dtype wide, tn_dtype narrow) {
  if (tn_dtype_bits(wide) <= tn_dtype_bits(narrow)) return false;
  if (tn_dtype_is(narrow, TN_ANY_FLOAT)) return tn_dtype_is(wide, TN_FLOAT);
  return tn_dtype_is(wide, tn_dtype_is(narrow, TN_ANY_SIGNED) ? TN_SIGNED : TN_INTEGER);
}

// cast(cast(x, wide), t) => cast(x, t)
// When: the first cast changes no value, and stays among floats or among integers.
static tn_value *skip_exact_cast(tn_builder *b, tn_node *cast) {
  const tn_node *inner = tn_made_by(tn_node_input(cast, 0), TN_OP_CAST);
  if (!inner) return NULL;
  tn_value *x = tn_node_input(inner, 0);
  if (!holds_every_value(tn_node_result(inner)->type.dtype, x->type.dtype)) return NULL;
  return tn_cast(b, x, tn_node_result(cast)->type.dtype);
}

// 0 <= iota => true, and likewise wherever the ranges of indices settle a comparison
// Why: exporters build a padding mask as the causal one with such a test.
static tn_value *settle_comparison(tn_builder *b, tn_node *node) {
  tn_value *result = tn_node_result(node);
  const tn_dim *index[TN_MAX_RANK];
  tn_type type = tn_type_of(result);
  tn_type_indices(&type, index);
  const tn_dim *element =
      tn_type_static_count(&type) == 1 ? NULL : tn_known_element(b, result, index);
  if (!element || !tn_dim_is_constant(element)) return NULL;
  return tn_broadcast_to(b, tn_scalar_int(b, TN_BOOL, element->value), &type);
}

// x and true, x or false => x
static tn_value *drop_neutral_condition(tn_builder *b, tn_node *node) {
  double number;
  for (int k = 0; k < 2 && tn_node_result(node)->type.dtype == TN_BOOL; k++)
    if (tn_is_number(b, tn_node_input(node, k), &number) && number == (node->op == TN_OP_AND))
      return if_same_shape(node, 1 - k);
  return NULL;
}

const tn_rule tn_arithmetic_rules[] = {
    {.name = "drop-added-zero", .root = TN_OP_ADD, .apply = drop_identity_operand},
    {.name = "drop-subtracted-zero", .root = TN_OP_SUB, .apply = drop_identity_operand},
    {.name = "drop-factor-one", .root = TN_OP_MUL, .apply = drop_identity_operand},
    {.name = "drop-divisor-one", .root = TN_OP_DIV, .apply = drop_identity_operand},
    {.name = "drop-exponent-one", .root = TN_OP_POW, .apply = drop_identity_operand},
    {.name = "exact-reciprocal", .root = TN_OP_DIV, .apply = multiply_by_exact_reciprocal},
    {.name = "expand-small-power", .root = TN_OP_POW, .apply = expand_small_power},
    {.name = "skip-exact-cast", .root = TN_OP_CAST, .apply = skip_exact_cast},
    {.name = "settle-comparison", .root = TN_OP_LE, .apply = settle_comparison},
    {.name = "drop-true-condition", .root = TN_OP_AND, .apply = drop_neutral_condition},
    {.name = "drop-false-condition", .root = TN_OP_OR, .apply = drop_neutral_condition},
    {0},
};
