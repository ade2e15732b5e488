// Finite constants can still give infinite weights, as weight normalization does for a filter of
// zeros. So weights that are computed are evaluated here, and the result is thrown away.
#include "frontend/ops/layers/finite.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/evaluate/evaluate.h"

enum { MOST_NODES = 100, BASE_TERMS = 1 << 16, TERMS_PER_ELEMENT = 16 };

typedef struct budget {
  tn_arena *memory;
  int nodes;  // These and the terms are what is left.
  double terms;
} budget;

static bool evaluate(const tn_value *x, budget *left, tn_tensor *result) {
  const tn_node *node = x->node;
  if (!node || --left->nodes < 0 || !tn_node_is_static(node)) return false;
  if (node->op == TN_OP_CONST) {
    left->terms += TERMS_PER_ELEMENT * (double)tn_type_static_count(&x->type);
    *result = tn_tensor_of_type(&x->type, node->attributes.data);
    return true;
  }
  tn_tensor *inputs = TN_NEW_ARRAY(left->memory, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++)
    if (!evaluate(tn_node_input(node, k), left, &inputs[k])) return false;
  left->terms -= tn_static_terms(node);
  return left->terms >= 0 && tn_evaluate_node(node, inputs, result, left->memory);
}

// Whether the node gives only values of its one input.
static bool keeps_values(const tn_node *node) {
  if (node->inputs.count != 1) return false;
  if (node->op != TN_OP_CAST) return tn_node_kind(node) == TN_MOVEMENT;
  tn_dtype from = tn_node_input(node, 0)->type.dtype, to = tn_node_result(node)->type.dtype;
  return tn_dtype_is(from, TN_ANY_FLOAT) && tn_dtype_is(to, TN_FLOAT) &&
         tn_dtype_bits(from) < tn_dtype_bits(to);
}

bool tn_is_finite_constant(tn_builder *b, const tn_value *x) {
  while (x->node && keeps_values(x->node)) x = tn_node_input(x->node, 0);
  budget left = {tn_arena_child(b->graph->arena), MOST_NODES, BASE_TERMS};
  tn_tensor elements;
  bool is_finite = evaluate(x, &left, &elements);
  for (int64_t k = tn_type_static_count(&x->type) - 1; is_finite && k >= 0; k--)
    is_finite = isfinite(tn_element_as_double(elements.dtype, elements.data, k));
  tn_arena_destroy(left.memory);
  return is_finite;
}
