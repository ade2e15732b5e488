#include "ir/analysis/softmax.h"

#include "base/values/element.h"

// Operand k of the node that makes `value`, if that is an `op`; else NULL.
static const tn_value *operand(const tn_value *value, tn_op op, int k) {
  return value && tn_made_by(value, op) ? tn_node_input(value->node, k) : NULL;
}

static bool is_number(const tn_value *value, double number) {
  return value && tn_made_by(value, TN_OP_CONST) && tn_type_static_count(&value->type) == 1 &&
         tn_element_as_double(value->type.dtype, value->node->attributes.data, 0) == number;
}

static bool is_same_along_rows(const tn_value *value) {
  return !value->type.rank || tn_dim_is(value->type.dims[value->type.rank - 1], 1);
}

static bool folds_rows_of(const tn_value *value, tn_op combine, const tn_value *x) {
  return x && operand(value, TN_OP_REDUCE, 0) == x && value->node->attributes.combine == combine &&
         value->node->attributes.axes == 1U << (x->type.rank - 1);
}

// select(x != x, 0, x) gives x; anything else, itself.
static const tn_value *without_nan_test(const tn_value *value) {
  const tn_value *test = operand(value, TN_OP_SELECT, 0), *negated = operand(test, TN_OP_NOT, 0);
  const tn_value *x = operand(value, TN_OP_SELECT, negated ? 2 : 1);
  if (negated) test = negated;
  bool fits = x && operand(test, TN_OP_EQ, 0) == x && operand(test, TN_OP_EQ, 1) == x &&
              is_number(operand(value, TN_OP_SELECT, negated ? 1 : 2), 0);
  return fits ? x : value;
}

// The row's largest score, or NULL.
static const tn_value *match_peak(tn_softmax_form *form) {
  if (folds_rows_of(form->peak, TN_OP_MAX, form->scores)) return form->peak;
  const tn_value *largest = operand(form->peak, TN_OP_MAX, 0);
  form->floor = operand(form->peak, TN_OP_MAX, 1);
  return folds_rows_of(largest, TN_OP_MAX, form->scores) && is_same_along_rows(form->floor)
             ? largest
             : NULL;
}

// Finds the sum, and that nothing else takes `input` across a row or reads `largest` past its
// floor.
static bool match_rest(const tn_kernel_body *body, const tn_value *input, const tn_value *weights,
                       const tn_value *largest, tn_softmax_form *form) {
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    const tn_value *result = tn_node_result(node);
    if (!form->sum && folds_rows_of(result, TN_OP_ADD, weights)) form->sum = result;
    if (result != largest && result != form->sum && node != form->block_mask &&
        tn_node_kind(node) != TN_ELEMENTWISE && tn_depends_on(body, result, input))
      return false;
    for (int k = 0; k < node->inputs.count && form->floor; k++)
      if (tn_node_input(node, k) == largest && result != form->peak) return false;
  }
  return form->sum && tn_depends_on(body, form->scores, input) &&
         !(form->floor && tn_depends_on(body, form->floor, input));
}

bool tn_match_softmax(const tn_kernel_body *body, const tn_value *input, tn_softmax_form *form) {
  const tn_value *result = without_nan_test(body->result);
  *form = (tn_softmax_form){.divides = tn_made_by(result, TN_OP_DIV),
                            .clears_nan = result != body->result};
  tn_op scaling = form->divides ? TN_OP_DIV : TN_OP_MUL;
  const tn_value *weights = operand(result, scaling, 0), *shifted = operand(weights, TN_OP_EXP, 0);
  form->factor = operand(result, scaling, 1);
  form->scores = operand(shifted, TN_OP_SUB, 0);
  form->peak = operand(shifted, TN_OP_SUB, 1);
  if (!form->scores || result->type.dtype != TN_F32 || is_same_along_rows(input) ||
      !is_same_along_rows(form->factor) || !tn_type_same_shape(&input->type, &result->type))
    return false;
  form->block_mask = tn_made_by(form->scores, TN_OP_BLOCK_MASK);
  const tn_value *largest = match_peak(form);
  if (!largest || !match_rest(body, input, weights, largest, form)) return false;
  if (!form->clears_nan) return true;
  bool is_reciprocal = is_number(operand(form->factor, TN_OP_DIV, 0), 1) &&
                       operand(form->factor, TN_OP_DIV, 1) == form->sum;
  return !form->floor && (form->divides ? form->factor == form->sum : is_reciprocal);
}
