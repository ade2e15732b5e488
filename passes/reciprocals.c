// x / d => x * (1/d), where many elements share d.
//
// The two can differ in the last bit, and 9/3 must still be 3 for a floor, a comparison or the
// caller. So a quotient is rewritten only if every path from it first reaches a sum or an
// approximated function, whose own rounding is as large.
#include <math.h>

#include "passes/rewrite.h"

typedef struct finder {
  tn_pass_context *context;
  bool *exposed;  // By value number: whether something may see its last bit.
} finder;

static bool blurs_inputs(const tn_node *node) {
  switch (node->op) {
    case TN_OP_EXP:
    case TN_OP_ERF:
    case TN_OP_TANH:
    case TN_OP_SIGMOID:
    case TN_OP_MATMUL:
    case TN_OP_CONV: return true;
    case TN_OP_REDUCE: return node->attributes.combine == TN_OP_ADD;
    case TN_OP_EQ: return tn_node_input(node, 0) == tn_node_input(node, 1);  // A test for NaN.
    default: return false;
  }
}

static bool is_continuous(const tn_node *node) {
  switch (node->op) {
    case TN_OP_NEG:
    case TN_OP_ADD:
    case TN_OP_SUB:
    case TN_OP_MUL:
    case TN_OP_DIV:
    case TN_OP_MIN:
    case TN_OP_MAX:
    case TN_OP_SELECT: return true;
    default: return tn_node_kind(node) == TN_MOVEMENT || tn_node_kind(node) == TN_FOLD;
  }
}

static void find_exposed(const tn_region *region, bool *exposed) {
  for (int k = 0; k < region->results.count; k++) exposed[region->results.items[k]->number] = true;
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = region->nodes.items[n];
    if (blurs_inputs(node) || (is_continuous(node) && !exposed[tn_node_result(node)->number]))
      continue;
    for (int k = 0; k < node->inputs.count; k++) exposed[tn_node_input(node, k)->number] = true;
  }
}

// sum(exp(x - max(x))), which is NaN or lies between 1 and the number of its terms.
static bool is_softmax_sum(const tn_value *value) {
  const tn_node *sum = tn_made_by(value, TN_OP_REDUCE);
  const tn_node *exp = sum ? tn_made_by(tn_node_input(sum, 0), TN_OP_EXP) : NULL;
  const tn_node *sub = exp ? tn_made_by(tn_node_input(exp, 0), TN_OP_SUB) : NULL;
  const tn_node *max = sub ? tn_made_by(tn_node_input(sub, 1), TN_OP_REDUCE) : NULL;
  return max && sum->attributes.combine == TN_OP_ADD && max->attributes.combine == TN_OP_MAX &&
         max->attributes.axes == sum->attributes.axes &&
         tn_node_input(max, 0) == tn_node_input(sub, 0);
}

// Whether 1/d can neither overflow nor underflow. Zero and infinity only change places.
static bool has_reciprocal(tn_builder *b, tn_value *d) {
  double number;
  if (tn_is_number(b, d, &number)) return fabs(number) > 0x1p-100 && fabs(number) < 0x1p100;
  return tn_made_by(d, TN_OP_SQRT) || is_softmax_sum(d);
}

static tn_value *multiply_by_reciprocal(void *state, tn_builder *b, tn_node *node) {
  const finder *f = state;
  const tn_value *result = tn_node_result(node);
  if (node->op != TN_OP_DIV || !tn_dtype_is(result->type.dtype, TN_FLOAT)) return NULL;
  tn_value *x = tn_node_input(node, 0);
  tn_value *d = tn_node_input(node, 1);
  bool shared =
      tn_type_count(b->graph->dims, &d->type) != tn_type_count(b->graph->dims, &x->type) &&
      tn_type_same_shape(&x->type, &result->type);
  if (f->exposed[result->number] || !shared || !has_reciprocal(b, d) ||
      !tn_may_rewrite(f->context, "reciprocal"))
    return NULL;
  return tn_mul(b, x, tn_div(b, tn_scalar_like(b, d, 1), d));
}

void tn_pass_reciprocals(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  finder f = {context, TN_NEW_ARRAY(scratch, bool, tn_region_number(region))};
  find_exposed(region, f.exposed);
  tn_sweep_region(region, multiply_by_reciprocal, &f);
  tn_arena_destroy(scratch);
}
