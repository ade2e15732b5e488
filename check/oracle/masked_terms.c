#include "check/oracle/masked_terms.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"

// The exp of this is 0 in every type.
static const double mildest_penalty = -750;

static double at(const tn_tensor *x, const int64_t *index) {
  return tn_element_as_double(x->dtype, x->data, tn_broadcast_position(x, index));
}

// A zero that the model spells out as a factor is no mask.
static bool is_constant(const tn_value *value) {
  while (value->node &&
         (tn_node_kind(value->node) == TN_MOVEMENT || value->node->op == TN_OP_CAST) &&
         value->node->inputs.count == 1)
    value = tn_node_input(value->node, 0);
  return tn_made_by(value, TN_OP_CONST) != NULL;
}

static double sum_of_weighed_terms(const tn_node *matmul, const tn_tensor *inputs,
                                   const int64_t *index, double plain) {
  int last = inputs[0].rank - 1;
  int64_t left[TN_MAX_RANK] = {0}, right[TN_MAX_RANK] = {0};
  for (int axis = 0; axis <= last; axis++) left[axis] = right[axis] = index[axis];
  int depth_axis = last - 1;
  if (matmul->attributes.packed) {
    right[depth_axis++] = index[last] / TN_PANEL_WIDTH;
    right[last + 1] = index[last] % TN_PANEL_WIDTH;
  }
  double sum = 0;
  bool hides = false;
  for (int64_t k = 0; k < inputs[0].shape[last]; k++) {
    left[last] = right[depth_axis] = k;
    double weight = at(&inputs[0], left), term = at(&inputs[1], right);
    hides |= weight == 0 && !isfinite(term);
    if (weight != 0) sum += weight * term;
  }
  return hides ? sum : plain;
}

static double amend(const tn_node *node, const tn_tensor *inputs, const int64_t *index,
                    double plain) {
  if (node->op == TN_OP_MATMUL)
    return is_constant(tn_node_input(node, 0)) ? plain
                                               : sum_of_weighed_terms(node, inputs, index, plain);
  for (int k = 0; k < 2; k++) {
    double mask = at(&inputs[k], index);
    if (node->op == TN_OP_MUL && mask == 0 && !is_constant(tn_node_input(node, k))) return 0;
    if (node->op == TN_OP_ADD && mask <= mildest_penalty) return mask;
    if (node->op == TN_OP_SUB && k == 1 && -mask <= mildest_penalty) return -mask;
  }
  return plain;
}

void tn_leave_out_masked_terms(const tn_node *node, const tn_tensor *inputs, tn_tensor *result) {
  bool weighs = node->op == TN_OP_MUL || node->op == TN_OP_ADD || node->op == TN_OP_SUB ||
                (node->op == TN_OP_MATMUL && !node->attributes.interleaved);
  if (!weighs || !tn_dtype_is(result->dtype, TN_ANY_FLOAT)) return;
  int64_t index[TN_MAX_RANK] = {0};
  for (int64_t i = 0, count = tn_tensor_count(result); i < count; i++) {
    double plain = tn_element_as_double(result->dtype, result->data, i);
    if (!isfinite(plain))
      tn_element_set_double(result->dtype, result->data, i, amend(node, inputs, index, plain));
    tn_next_index(index, result->shape, result->rank);
  }
}
