// Finite constants can still give infinite weights, as weight normalization does for a filter of
// zeros. So weights that are computed are evaluated here, and the result is thrown away.
#include "ir/evaluate/finite.h"

#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/known.h"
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

// Whether the node gives only values of its inputs.
static bool keeps_values(const tn_node *node) {
  if (node->op != TN_OP_CAST) return node->op == TN_OP_RESHAPE || node->op == TN_OP_REINDEX;
  tn_dtype from = tn_node_input(node, 0)->type.dtype, to = tn_node_result(node)->type.dtype;
  return tn_dtype_is(from, TN_ANY_FLOAT) && tn_dtype_is(to, TN_FLOAT) &&
         tn_dtype_bits(from) < tn_dtype_bits(to);
}

// The common types go by their bits, which is many times quicker.
static bool are_finite(const tn_tensor *x) {
  static const uint32_t exponents[] = {
      [TN_F32] = 0x7f800000, [TN_F16] = 0x7c00, [TN_BF16] = 0x7f80};
  uint32_t exponent = x->dtype < TN_COUNT_OF(exponents) ? exponents[x->dtype] : 0;
  for (int64_t k = 0, count = tn_tensor_count(x); k < count; k++) {
    uint32_t bits = 0;
    if (x->dtype == TN_F32) {
      memcpy(&bits, (const char *)x->data + (k * sizeof(float)), sizeof(float));
    } else if (exponent) {
      memcpy(&bits, (const char *)x->data + (k * sizeof(uint16_t)), sizeof(uint16_t));
    } else if (isfinite(tn_element_as_double(x->dtype, x->data, k))) {
      continue;
    }
    if ((bits & exponent) == exponent) return false;
  }
  return true;
}

static bool is_finite(const tn_value *x) {
  budget left = {tn_arena_child(x->region->graph->arena), MOST_NODES, BASE_TERMS};
  tn_tensor elements;
  bool finite = evaluate(x, &left, &elements) && are_finite(&elements);
  tn_arena_destroy(left.memory);
  return finite;
}

bool tn_is_finite_constant(const tn_value *x) {
  for (; x->node && keeps_values(x->node); x = tn_node_input(x->node, 0))
    if (x->node->inputs.count > 1 && !is_finite(tn_node_input(x->node, 1))) return false;
  return is_finite(x);
}
