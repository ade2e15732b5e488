#include "check/oracle/range.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "base/values/float_format.h"
#include "ir/evaluate/step.h"

// A constant scale that is moved across a sum, or a longer partial sum, fits in this.
static const double headroom = 0x1p24;

tn_limits tn_limits_of(tn_dtype dtype) {
  if (dtype == TN_F64) return (tn_limits){DBL_MAX, 0x1p53, DBL_MIN};
  if (dtype == TN_F32) return (tn_limits){FLT_MAX, 0x1p24, FLT_MIN};
  if (tn_dtype_is(dtype, TN_NARROW_FLOAT)) {
    const tn_float_format *format = tn_float_format_of(dtype);
    uint16_t code = (uint16_t)format->largest;
    return (tn_limits){tn_element_as_double(dtype, &code, 0), ldexp(2, format->mantissa_bits),
                       ldexp(2, -format->bias)};
  }
  int bits = dtype == TN_BOOL ? 1 : tn_dtype_bits(dtype) - tn_dtype_is(dtype, TN_ANY_SIGNED);
  return (tn_limits){ldexp(1, bits) - 1, ldexp(1, bits) - 1, 1};
}

static double at(const tn_tensor *x, int64_t i) {
  return tn_element_as_double(x->dtype, x->data, i);
}

static double peak_of(const tn_tensor *x) {
  double peak = 0;
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++) peak = fmax(peak, fabs(at(x, i)));
  return peak;
}

// Some engines take integers through float64, which holds 53 bits.
static bool may_wrap(const tn_node *node, const tn_tensor *inputs, const tn_tensor *result) {
  if (!tn_tensor_count(result)) return false;
  double a = peak_of(&inputs[0]), b = node->inputs.count > 1 ? peak_of(&inputs[1]) : 1;
  double terms = (double)tn_tensor_count(&inputs[0]), bound = 0;
  tn_op op = node->op;
  if (op == TN_OP_ADD || op == TN_OP_SUB) bound = a + b;
  if (op == TN_OP_MUL) bound = a * b;
  if (op == TN_OP_POW) bound = pow(a, b);
  if (op == TN_OP_NEG || op == TN_OP_ABS || op == TN_OP_DIV || op == TN_OP_REM) bound = a;
  if (tn_node_kind(node) == TN_PRODUCT || node->attributes.combine == TN_OP_ADD)
    bound = a * b * terms;
  if (node->attributes.combine == TN_OP_MUL) bound = pow(fmax(a, b), terms);
  return bound > fmin(tn_limits_of(result->dtype).largest, 0x1p53);
}

// A mask's penalty is huge from the start, and a division by 0 is no overflow.
static bool is_inherited(const tn_node *node, const tn_tensor *inputs, const int64_t *index,
                         double result, double ceiling) {
  if (tn_node_kind(node) != TN_ELEMENTWISE) return false;
  bool multiplies = node->op == TN_OP_MUL || node->op == TN_OP_DIV || node->op == TN_OP_POW;
  for (int k = 0; k < node->inputs.count; k++) {
    double operand = fabs(at(&inputs[k], tn_broadcast_position(&inputs[k], index)));
    bool is_penalty = !multiplies || (node->op == TN_OP_MUL && tn_tensor_count(&inputs[k]) == 1);
    if (!isfinite(operand) || (operand > ceiling && isfinite(result) && is_penalty)) return true;
    if (operand == 0 && multiplies) return true;
  }
  return false;
}

bool tn_leaves_range(const tn_node *node, const tn_tensor *inputs, const tn_tensor *result,
                     unsigned watched) {
  tn_op_kind kind = tn_node_kind(node);
  tn_op op = kind == TN_FOLD || kind == TN_UPDATE ? node->attributes.combine : node->op;
  bool multiplies = op == TN_OP_MUL || op == TN_OP_DIV || op == TN_OP_POW || kind == TN_PRODUCT;
  // Inside an operator such as Elu, an exp that overflows is the side that is not taken.
  bool grows = (op == TN_OP_EXP || op == TN_OP_EXPM1) &&
               (!node->origin || !strncmp(node->origin->op_type, "Exp", strlen("Exp")));
  bool computes = multiplies || grows || op == TN_OP_ADD || op == TN_OP_SUB || op == TN_OP_NEG ||
                  op == TN_OP_ABS || op == TN_OP_REM;
  if (!computes) return false;
  if (tn_dtype_is(result->dtype, TN_INTEGER))
    return (watched & TN_WATCH_WRAPPING) && may_wrap(node, inputs, result);
  if (!tn_dtype_is(result->dtype, TN_FLOAT)) return false;
  tn_limits limits = tn_limits_of(result->dtype);
  double ceiling = watched & TN_WATCH_OVERFLOW ? limits.largest / headroom : INFINITY;
  double least = multiplies && (watched & TN_WATCH_UNDERFLOW) ? limits.least_normal * headroom : 0;
  int64_t index[TN_MAX_RANK] = {0};
  for (int64_t i = 0, count = tn_tensor_count(result); i < count; i++) {
    double size = fabs(at(result, i));
    if (size > 0 && size < least) return true;
    if (size > ceiling && !is_inherited(node, inputs, index, size, ceiling)) return true;
    tn_next_index(index, result->shape, result->rank);
  }
  return false;
}
