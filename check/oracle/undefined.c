#include "check/oracle/undefined.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/oracle/range.h"
#include "ir/evaluate/evaluate.h"
#include "ir/evaluate/step.h"

static bool comes_from(const tn_node *node, const char *const *operators) {
  for (; node->origin && *operators; operators++)
    if (!strcmp(node->origin->op_type, *operators)) return true;
  return false;
}

static bool is_basic(const tn_node *node) {
  static const char *const basic[] = {
      "Add",  "Sub",         "Mul",     "Div",   "Sqrt",           "Equal",
      "Less", "LessOrEqual", "Greater", "IsNaN", "GreaterOrEqual", "IsInf",
      NULL};
  return !node->origin || comes_from(node, basic);
}

static bool is_float(const tn_value *value) {
  return tn_dtype_is(value->type.dtype, TN_ANY_FLOAT);
}

static bool casts_to_integer(const tn_node *node) {
  return node->op == TN_OP_CAST && is_float(tn_node_input(node, 0)) &&
         !is_float(tn_node_result(node)) && tn_node_result(node)->type.dtype != TN_BOOL;
}

bool tn_may_be_undefined(const tn_node *node) {
  if (casts_to_integer(node)) return true;
  if (is_basic(node) || node->op == TN_OP_EXTERN) return false;
  return tn_ops[node->op].compares ? is_float(tn_node_input(node, 0)) : tn_has_latitude(node, true);
}

static double at(const tn_tensor *x, int64_t i) {
  return tn_element_as_double(x->dtype, x->data, i);
}

static bool holds_non_finite(const tn_tensor *x, bool counts_infinity) {
  for (int64_t i = 0; tn_dtype_is(x->dtype, TN_ANY_FLOAT) && i < tn_tensor_count(x); i++)
    if (isnan(at(x, i)) || (counts_infinity && isinf(at(x, i)))) return true;
  return false;
}

static bool are_finite(const double *elements, int64_t count) {
  bool all = true;
  for (int64_t i = 0; i < count; i++) all &= isfinite(elements[i]) != 0;
  return all;
}

// The operators that quantize saturate, by their definition.
static bool does_not_fit(const tn_node *cast, double x) {
  static const char *const casts[] = {"Cast", "CastLike", NULL};
  tn_dtype dtype = tn_node_result(cast)->type.dtype;
  double end = tn_limits_of(dtype).largest + 1, low = tn_dtype_is(dtype, TN_ANY_SIGNED) ? -end : 0;
  return !isfinite(x) || ((trunc(x) < low || x >= end) && comes_from(cast, casts));
}

// -inf is how a mask hides a score, the logarithm of 0 and the largest of nothing. Like the
// smallest of nothing, those are defined.
static bool is_undefined_infinity(const tn_node *node, const tn_tensor *inputs, double x) {
  bool may_mask = node->op == TN_OP_ADD || node->op == TN_OP_SUB || node->op == TN_OP_LOG;
  return tn_tensor_count(&inputs[0]) && !(may_mask && x < 0);
}

static bool is_undefined(const tn_node *node, const tn_tensor *inputs, const int64_t *index,
                         double result) {
  if (casts_to_integer(node))
    return does_not_fit(node, at(inputs, tn_broadcast_position(inputs, index)));
  for (int k = 0; k < node->inputs.count && tn_node_kind(node) == TN_ELEMENTWISE; k++)
    if (isnan(at(&inputs[k], tn_broadcast_position(&inputs[k], index)))) return true;
  return isnan(result) || (isinf(result) && is_undefined_infinity(node, inputs, result));
}

void tn_vary_undefined(const tn_node *node, const tn_tensor *inputs, const tn_tensor *result,
                       uint64_t sample) {
  static const double stand_ins[] = {NAN, 0, INFINITY, -INFINITY, 1, -1, 100, -100};
  if (!tn_may_be_undefined(node) || result->dtype == TN_STRING) return;
  bool is_all = false;  // One NaN can upset the whole of a sort.
  for (int k = 0; k < node->inputs.count && node->op == TN_OP_BUILTIN; k++)
    is_all |= holds_non_finite(&inputs[k], !tn_made_by(tn_node_input(node, k), TN_OP_CONST));
  // Only a cast or a comparison can leave no trace in its result.
  if (!is_all && result->dtype == TN_F64 && are_finite(result->data, tn_tensor_count(result)))
    return;
  int64_t index[TN_MAX_RANK] = {0};
  for (int64_t i = 0, count = tn_tensor_count(result); i < count; i++) {
    if (is_all || is_undefined(node, inputs, index, at(result, i))) {
      // The first samples move all elements alike, and the later ones each by itself.
      uint64_t choice = sample < TN_COUNT_OF(stand_ins)
                            ? sample
                            : tn_random_mix(tn_random_mix(sample, (uint64_t)node->id), (uint64_t)i);
      double value = stand_ins[choice % TN_COUNT_OF(stand_ins)];
      bool is_index = is_all && !tn_dtype_is(result->dtype, TN_ANY_FLOAT);
      tn_element_set_double(result->dtype, result->data, i, is_index ? value > 0 : value);
    }
    tn_next_index(index, result->shape, result->rank);
  }
}
