// ONNX Runtime's operators for language models, as onnxruntime-genai's model builder writes them.
#include <string.h>

#include "check/fuzz/recipe.h"

static const tn_term *const none = &tn_left_out;

static const tn_term *reals(tn_generator *g, const char *shape) {
  return tn_weights(g, TN_F32, shape, -0.5, 0.5);
}

// As i32[1].
static const tn_term *extent_of(tn_generator *g, const tn_term *x, int axis) {
  const char *only = TN_SPELL(g, "start=%d end=%d", axis, axis + 1);
  return tn_cast_to(g, TN_APPLY(g, "Shape", only, x), TN_I32);
}

// ---- Experts

typedef struct layer {
  const tn_term *weights, *scales, *bias, *zero_points;
} layer;

// Floats without `bits`, and one scale for each output without `block`.
static layer draw_layer(tn_generator *g, int experts, int outputs, int inputs, int bits,
                        int block) {
  const char *rows = TN_SPELL(g, "%d,%d", experts, outputs);
  layer l = {.bias = tn_maybe(g) ? reals(g, rows) : none, .zero_points = none};
  if (!bits) {
    l.weights = reals(g, TN_SPELL(g, "%s,%d", rows, inputs));
    return l;
  }
  l.weights = tn_weights(g, TN_U8, TN_SPELL(g, "%s,%d", rows, inputs * bits / 8), 0, 255);
  const char *blocks = block ? TN_SPELL(g, "%s,%d", rows, inputs / block) : rows;
  l.scales = tn_weights(g, TN_F32, blocks, 0.1 / (1 << bits), 0.5 / (1 << bits));
  int bytes = (((block ? inputs / block : outputs) * bits) + 7) / 8;
  const char *zeros =
      block ? TN_SPELL(g, "%s,%d", rows, bytes) : TN_SPELL(g, "%d,%d", experts, bytes);
  if (tn_maybe(g)) l.zero_points = tn_weights(g, TN_U8, zeros, 0, 255);
  return l;
}

static void mix_experts(tn_generator *g) {
  int bits = strcmp(g->op_type, "QMoE") == 0 ? 2 << tn_draw(g, 0, 2) : 0;
  int experts = tn_draw(g, 1, 6), block = bits && tn_maybe(g) ? 16 : 0;
  const tn_term *x = bits ? tn_operand_shaped(g, tn_draw_word(g, "n,16 m,48 b,32"))
                          : tn_operand(g, 2, 2, TN_LAST_AXIS);
  int features = tn_fixed(x, 1), inner = bits ? 16 * tn_draw(g, 1, 3) : tn_draw(g, 1, 40);
  tn_type scores = x->type;
  scores.dims[1] = tn_dim_constant(g->dims, experts);
  const tn_term *logits = tn_operand_of(g, &scores);

  const char *activation = tn_draw_word(g, "relu gelu silu identity swiglu swiglu");
  bool is_gated = strcmp(activation, "swiglu") == 0;
  layer in = draw_layer(g, experts, inner << is_gated, features, bits, block);
  layer out = draw_layer(g, experts, features, inner, bits, block);
  const char *attributes =
      TN_SPELL(g, "activation_type=%s swiglu_fusion=%d k=%d normalize_routing_weights=1",
               activation, is_gated, tn_draw(g, 1, experts));
  if (!bits) {
    TN_APPLY_MICROSOFT(g, attributes, x, logits, in.weights, in.bias, out.weights, out.bias);
    return;
  }
  attributes = TN_SPELL(g, "%s expert_weight_bits=%d block_size=%d", attributes, bits, block);
  TN_APPLY_MICROSOFT(g, attributes, x, logits, in.weights, in.scales, in.bias, out.weights,
                     out.scales, out.bias, none, none, none, in.zero_points, out.zero_points);
}

// ---- Attention

// Its KV cache grows, slides, or is another layer's.
static void attend_in_groups(tn_generator *g) {
  enum { GROWS, SLIDES, IS_SHARED };
  int kind = tn_draw(g, GROWS, IS_SHARED), stage = kind == SLIDES ? 0 : tn_draw(g, 0, 2);
  const tn_term *q = tn_operand_shaped(g, "n,m,32"), *parts[2], *pasts[2];
  for (int k = 0; k < 2; k++) {
    parts[k] = tn_operand_shaped(g, kind == IS_SHARED ? "n,0,16" : "n,m,16");
    pasts[k] = tn_operand_shaped(g, kind == SLIDES ? "n,2,5,8" : "n,2,w,8");
  }
  const tn_term *total = extent_of(g, pasts[0], 2);
  if (kind == SLIDES) total = tn_number(g, TN_I32, tn_draw(g, 0, 12));
  if (kind != IS_SHARED) total = TN_APPLY(g, "Add", "", total, extent_of(g, q, 1));
  const tn_term *last = TN_APPLY(g, "Sub", "", total, tn_number(g, TN_I32, 1));
  last = TN_APPLY(g, "Expand", "", last, TN_APPLY(g, "Shape", "end=1", q));
  const char *attributes = TN_SPELL(
      g, "num_heads=4 kv_num_heads=2 local_window_size=%d sliding_window_cache=%d qk_output=%d",
      kind == SLIDES || tn_maybe(g) ? tn_draw(g, 1, 5) : -1, kind == SLIDES, stage);
  TN_APPLY_MICROSOFT_MANY(g, stage ? 4 : 3, attributes, q, parts[0], parts[1], pasts[0], pasts[1],
                          last, total);
}

static void attend_to_buffer(tn_generator *g) {
  const tn_term *inputs[5];
  for (int k = 0; k < 5; k++) inputs[k] = tn_operand_shaped(g, k < 3 ? "4,b,16" : "4,2,40,8");
  const tn_term *used = tn_number(g, TN_I32, tn_draw(g, 0, 20));
  const tn_term *beams = tn_maybe(g) ? tn_weights(g, TN_I32, "2,2,40", 0, 1) : none;
  TN_APPLY_MICROSOFT_MANY(g, tn_draw(g, 3, 4), "num_heads=2 unidirectional=1", inputs[0], inputs[1],
                          inputs[2], none, none, none, inputs[3], inputs[4], used, beams);
}

static void rotate_three_ways(tn_generator *g) {
  const tn_term *x = tn_operand_shaped(g, tn_draw_word(g, "2,5,48 2,3,5,16"));
  const tn_term *positions = tn_weights(g, TN_I64, "3,2,5", 0, 8), *cosines = reals(g, "9,8");
  const char *attributes =
      TN_SPELL(g, "num_heads=3 mrope_section=%s", tn_draw_word(g, "[2,3,3] [5,2,1]"));
  attributes = TN_SPELL(g, "%s mrope_layout=%d", attributes, tn_maybe(g));
  TN_APPLY_MICROSOFT(g, attributes, x, positions, cosines, reals(g, "9,8"));
}

// ---- Gates

static void gate(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 3, TN_LAST_AXIS), *y = tn_operand_of(g, &x->type);
  int features = tn_fixed(x, -1);
  if (!strcmp(g->op_type, "GatedAdd")) {
    tn_type column = x->type;
    column.dims[column.rank - 1] = tn_dim_constant(g->dims, 1);
    TN_APPLY_MICROSOFT(g, "", x, y, tn_operand_of(g, &column));
  } else if (!strcmp(g->op_type, "GatedRMSNorm")) {
    const tn_term *scale = reals(g, TN_SPELL(g, "%d", features / (2 - (features % 2))));
    TN_APPLY_MICROSOFT(g, tn_draw_word(g, "activation=silu activation=sigmoid"), x, scale, y);
  } else {
    const tn_term *bias = reals(g, TN_SPELL(g, "%d", features));
    TN_APPLY_MICROSOFT_MANY(g, 2, "", x, bias, reals(g, TN_SPELL(g, "%d", features)), y);
  }
}

const tn_recipe tn_decoding_recipes[] = {
    {"MoE QMoE", TN_ONLY(F32), mix_experts, 2},
    {"GroupQueryAttention", TN_ONLY(F32), attend_in_groups, 1},
    {"MultiHeadAttention", TN_ONLY(F32), attend_to_buffer, 1},
    {"MRotaryEmbedding", TN_ONLY(F32), rotate_three_ways, 1},
    {"GatedAdd GatedRMSNorm LinearAttentionGate", TN_ONLY(F32), gate, 1},
    {0},
};
