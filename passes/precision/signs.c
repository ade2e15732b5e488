// Products read u8, so the other rules make each i8 as a u8 with its sign flipped. These move that
// flip forward until it meets the one that undoes it, or arithmetic that takes it in.
#include "passes/precision/int8.h"

static tn_value *unsigned_source(tn_builder *b, const tn_value *value) {
  return value->type.dtype == TN_I8 ? tn_flipped_from(b, value) : NULL;
}

// flip(flip(x)) => x
static tn_value *cancel_flips(tn_builder *b, tn_node *node) {
  const tn_value *inner = tn_flipped_from(b, tn_node_result(node));
  return inner ? tn_flipped_from(b, inner) : NULL;
}

// move(flip(x)) => flip(move(x)), and likewise for a maximum or a minimum
static tn_value *delay_flip(tn_builder *b, tn_node *node) {
  tn_op combine = node->attributes.combine;
  if (!unsigned_source(b, tn_node_input(node, 0)) ||
      (combine && combine != TN_OP_MAX && combine != TN_OP_MIN))
    return NULL;
  tn_value **inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    tn_value *input = tn_node_input(node, k);
    inputs[k] = k > 0 && node->op == TN_OP_GATHER ? input : tn_flip_sign(b, input);
  }
  return tn_flip_sign(b, tn_emit_as(b, node, inputs));
}

// cast(flip(x)) => cast(x) - 128
static tn_value *widen_unflipped(tn_builder *b, tn_node *cast) {
  tn_value *x = unsigned_source(b, tn_node_input(cast, 0));
  tn_dtype dtype = tn_node_result(cast)->type.dtype;
  if (!x || (dtype != TN_I32 && dtype != TN_F32) || tn_follows_from_constants(x)) return NULL;
  x = tn_cast(b, x, dtype);
  return tn_sub(b, x, tn_scalar(b, dtype, -INT8_MIN));
}

// (x - a) - c => x - (a + c), and likewise for adding c
// When: they are integers, and a and c are constants. Zero points and biases are then one term.
static tn_value *merge_offsets(tn_builder *b, tn_node *node) {
  const tn_type *type = &tn_node_result(node)->type;
  const tn_node *inner = tn_made_by(tn_node_input(node, 0), TN_OP_SUB);
  tn_value *c = tn_node_input(node, 1);
  if (type->dtype != TN_I32 || !inner || tn_node_result(inner)->uses > 1 ||
      !tn_follows_from_constants(c) || !tn_follows_from_constants(tn_node_input(inner, 1)))
    return NULL;
  tn_value *x = tn_node_input(inner, 0);
  if (!tn_type_same_shape(&x->type, type) || tn_follows_from_constants(x)) return NULL;
  tn_op op = node->op == TN_OP_SUB ? TN_OP_ADD : TN_OP_SUB;
  return tn_sub(b, x, tn_binary(b, op, tn_node_input(inner, 1), c));
}

const tn_rule tn_sign_rules[] = {
    {.name = "cancel-flips", .root = TN_OP_XOR, .apply = cancel_flips},
    {.name = "delay-flip", .kind = TN_MOVEMENT, .apply = delay_flip},
    {.name = "delay-flip", .kind = TN_FOLD, .apply = delay_flip},
    {.name = "widen-unflipped", .root = TN_OP_CAST, .apply = widen_unflipped},
    {.name = "merge-offsets", .root = TN_OP_SUB, .apply = merge_offsets},
    {.name = "merge-offsets", .root = TN_OP_ADD, .apply = merge_offsets},
    {0},
};
