// The layers of hybrid language models, which hand a state from call to call.
#include <string.h>

#include "check/fuzz/recipe.h"

// Where the opset lacks the operator, it is ONNX Runtime's.
static void add_layer(tn_generator *g, const char *attributes, const tn_term *const *inputs) {
  tn_draft_node node = tn_new_node(g, g->op_type, attributes, 2, inputs);
  if (g->opset < 29) node.domain = "com.microsoft";
  tn_add_node(g, &node);
}

// x's batch and tokens, of another width.
static const tn_term *per_token(tn_generator *g, const tn_term *x, int width) {
  tn_type type = x->type;
  type.dims[2] = tn_dim_constant(g->dims, width);
  return tn_operand_of(g, &type);
}

// Now and then left out. `shape` has all but the batch.
static const tn_term *past_state(tn_generator *g, const tn_term *x, const char *shape) {
  tn_type type = tn_spell_type(g, TN_F32, TN_SPELL(g, "1,%s", shape));
  type.dims[0] = x->type.dims[0];
  return tn_draw(g, 0, 3) ? tn_operand_of(g, &type) : &tn_left_out;
}

// Short keys, rates below 1 and decays below 0 keep the state from growing with the text.
static void attend_linearly(tn_generator *g) {
  int heads = tn_draw(g, 1, 2), members = tn_draw(g, 1, 2);
  int depth = tn_draw(g, 1, 6), width = tn_draw(g, 1, 18);
  const char *rule = tn_draw_word(g, "linear gated delta gated_delta gated_delta");
  const char *shape = TN_SPELL(g, "n,%s,%d", tn_draw_word(g, "m m w 20"), heads * members * depth);
  const tn_term *q = tn_operand_shaped(g, shape);
  const tn_term *k = TN_APPLY(g, "Tanh", "", per_token(g, q, heads * depth));
  k = TN_APPLY(g, "Mul", "", k, tn_number(g, TN_F32, 0.375));
  const tn_term *v = per_token(g, q, heads * width);
  const tn_term *past = past_state(g, q, TN_SPELL(g, "%d,%d,%d", heads, depth, width));
  const tn_term *decay = &tn_left_out, *rate = NULL;
  if (strstr(rule, "gated")) {
    decay = TN_APPLY(g, "Abs", "", per_token(g, q, tn_maybe(g) ? heads : heads * depth));
    decay = TN_APPLY(g, "Neg", "", decay);
  }
  if (strstr(rule, "delta"))
    rate = TN_APPLY(g, "Sigmoid", "", per_token(g, q, tn_maybe(g) ? heads : 1));
  add_layer(
      g, TN_SPELL(g, "q_num_heads=%d kv_num_heads=%d update_rule=%s", heads * members, heads, rule),
      (const tn_term *const[]){q, k, v, past, decay, rate, NULL});
}

static void convolve_causally(tn_generator *g) {
  const tn_term *x = tn_operand(g, 3, 3, 1U << 1);
  int channels = tn_fixed(x, 1), taps = tn_draw(g, 1, 5), dilation = tn_draw(g, 1, 2);
  const tn_term *w = tn_weights(g, TN_F32, TN_SPELL(g, "%d,1,%d", channels, taps), -1, 1);
  const tn_term *bias =
      tn_maybe(g) ? tn_weights(g, TN_F32, TN_SPELL(g, "%d", channels), -1, 1) : &tn_left_out;
  const tn_term *past = past_state(g, x, TN_SPELL(g, "%d,%d", channels, (taps - 1) * dilation));
  add_layer(g, TN_SPELL(g, "dilation=%d activation=%s", dilation, tn_draw_word(g, "none silu")),
            (const tn_term *const[]){x, w, bias, past, NULL});
}

const tn_recipe tn_stateful_recipes[] = {
    {"LinearAttention", TN_ONLY(F32), attend_linearly, 1},
    {"CausalConvWithState", TN_ONLY(F32), convolve_causally, 1},
    {0},
};
