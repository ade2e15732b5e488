// What only some plans and algorithms take, such as siblings, blocks of the depth and stages.
#include "check/fuzz/recipe.h"

static const tn_term *activation(tn_generator *g, const tn_term *x) {
  return tn_maybe(g) ? x : TN_APPLY(g, tn_draw_word(g, "Relu Sigmoid HardSwish"), "", x);
}

static const tn_term *dense(tn_generator *g, const tn_term *x) {
  const char *shape = TN_SPELL(g, "%d,%s", tn_fixed(x, -1), tn_draw_word(g, "5 16 33 64 70"));
  return activation(g, TN_APPLY(g, "MatMul", "", x, tn_weights(g, TN_F32, shape, -0.5, 0.5)));
}

// The image keeps its size.
static const tn_term *convolve(tn_generator *g, const tn_term *x, int filters) {
  int pad = !tn_draw(g, 0, 2), taps = (2 * pad) + 1;
  const char *shape = TN_SPELL(g, "%d,%d,%d,%d", filters, tn_fixed(x, 1), taps, taps);
  return activation(g, TN_APPLY(g, "Conv", TN_SPELL(g, "pads=%s", tn_draw_list(g, 4, pad, pad)), x,
                                tn_weights(g, TN_F32, shape, -0.3, 0.3)));
}

static void siblings(tn_generator *g) {
  const tn_term *x = tn_operand_shaped(g, tn_draw_word(g, "n,m,24 m,40 m,130 m,500"));
  for (int k = tn_draw(g, 1, 4); k > 0; k--) {
    const tn_term *y = dense(g, x);
    if (!tn_draw(g, 0, 3)) dense(g, y);
  }
}

// As DeBERTa repeats its position keys for each item of a batch.
static void tiled_weights(tn_generator *g) {
  const tn_term *w = tn_weights(g, TN_F32, tn_draw_word(g, "2,8,20 3,8,5"), -0.5, 0.5);
  w = TN_APPLY(g, "Tile", "", w, tn_integers(g, TN_SPELL(g, "[%d,1,1]", 6 / tn_fixed(w, 0))));
  activation(g, TN_APPLY(g, "MatMul", "", tn_operand_shaped(g, "6,m,8"), w));
}

static void inverted_residual(tn_generator *g) {
  const tn_term *x = tn_operand_shaped(g, tn_draw_word(g, "n,8,h,w 1,5,h,w"));
  int wide = tn_maybe(g) ? 32 : tn_draw(g, 17, 40), taps = tn_draw(g, 2, 5);
  const tn_term *y = convolve(g, x, wide);
  const char *attributes =
      TN_SPELL(g, "group=%d strides=%s", wide, tn_draw_list(g, 2, 1, tn_draw(g, 1, 2)));
  attributes = TN_SPELL(g, "%s pads=%s", attributes, tn_draw_list(g, 4, (taps - 1) / 2, taps / 2));
  y = TN_APPLY(g, "Conv", attributes, y,
               tn_weights(g, TN_F32, TN_SPELL(g, "%d,1,%d,%d", wide, taps, taps), -0.5, 0.5));
  y = convolve(g, activation(g, y), tn_fixed(x, 1));
  if (tn_type_same_shape(&x->type, &y->type)) TN_APPLY(g, "Add", "", x, y);
}

// As in DenseNet, or with a slice as in YOLO.
static void growing_concat(tn_generator *g) {
  const tn_term *all = convolve(g, tn_operand_shaped(g, "n,3,h,w"), tn_maybe(g) ? 32 : 20);
  for (int k = tn_draw(g, 1, 2); k > 0; k--) {
    const tn_term *read = all;
    if (tn_maybe(g))
      read = TN_APPLY(g, "Slice", "", all, tn_integers(g, "[-16]"), tn_integers(g, "[99]"),
                      tn_integers(g, "[1]"));
    const tn_term *more = convolve(g, read, tn_maybe(g) ? 16 : 19);
    bool leads = !tn_draw(g, 0, 3);
    all = TN_APPLY(g, "Concat", "axis=1", leads ? more : all, leads ? all : more);
  }
  convolve(g, all, 4);
}

// Written in an order that is poor at some sizes.
static void product_chain(tn_generator *g) {
  const tn_term *a = tn_operand_shaped(g, tn_draw_word(g, "90,80 m,80 n,m,80 2,50,80"));
  const tn_term *b =
      tn_maybe(g) ? tn_weights(g, TN_F32, "80,100", -0.3, 0.3) : tn_operand_shaped(g, "80,100");
  const tn_term *c = tn_operand_shaped(g, tn_draw_word(g, "100,1 100,2 100,h"));
  if (!tn_draw(g, 0, 3)) {
    TN_APPLY(g, "Einsum", "equation=...j,kl,jk->...l", a, c, b);
    return;
  }
  const tn_term *ab = TN_APPLY(g, "MatMul", "", a, b);
  if (ab->type.rank > 2 && tn_maybe(g))
    ab = TN_APPLY(g, "Reshape", "", ab, tn_integers(g, "[-1,100]"));
  if (ab->type.rank > 2 || tn_maybe(g)) {
    TN_APPLY(g, "MatMul", "", ab, c);
  } else {
    TN_APPLY(g, "Gemm", "transA=1 transB=1", c, ab);
  }
}

// As in a feature pyramid, or a decoder without a skip connection.
static void upsampled(tn_generator *g) {
  const tn_term *skip = convolve(g, tn_operand_shaped(g, "n,3,h,w"), 6);
  const tn_term *scales = tn_spell_list(g, TN_F32, tn_draw_word(g, "[1,1,2,2] [1,1,3,1]"));
  const tn_term *up =
      TN_APPLY(g, "Resize", "", convolve(g, skip, tn_maybe(g) ? 32 : 7), &tn_left_out, scales);
  if (tn_maybe(g)) {
    skip = convolve(g, TN_APPLY(g, "Resize", "", skip, &tn_left_out, scales), 5);
    bool leads = tn_maybe(g);
    up = TN_APPLY(g, "Concat", "axis=1", leads ? up : skip, leads ? skip : up);
  }
  convolve(g, up, tn_maybe(g) ? 32 : 9);
}

// Most taps lie in the padding, of a line, an image or a volume.
static void dilated(tn_generator *g) {
  int spatial = tn_draw(g, 1, 3), reach = tn_draw(g, 1, 9), channels = tn_maybe(g) ? 32 : 17;
  const char *sides = spatial == 1 ? "w" : spatial == 2 ? "h,w" : "m,h,w";
  const tn_term *x = tn_operand_shaped(g, TN_SPELL(g, "1,%d,%s", channels, sides));
  const tn_term *w = tn_weights(
      g, TN_F32,
      TN_SPELL(g, "%s,%d,%.*s", tn_draw_word(g, "33 48"), channels, (2 * spatial) - 1, "3,3,3"),
      -0.2, 0.2);
  const char *dilations = tn_draw_list(g, spatial, 1, reach);
  TN_APPLY(g, "Conv",
           TN_SPELL(g, "dilations=%s pads=%s", dilations,
                    tn_draw_list(g, 2 * spatial, reach, reach + 1)),
           x, w);
}

// As in ResNeXt, or depthwise with a multiplier.
static void narrow_groups(tn_generator *g) {
  int channels = 1 << tn_draw(g, 0, 3), filters = channels > 1 ? channels : tn_draw(g, 2, 4),
      groups = tn_draw(g, 5, 9);
  const tn_term *x = convolve(g, tn_operand_shaped(g, "n,3,h,w"), groups * channels);
  const char *attributes =
      TN_SPELL(g, "group=%d pads=[1,1,1,1] strides=%s", groups, tn_draw_list(g, 2, 1, 2));
  x = TN_APPLY(
      g, "Conv", attributes, x,
      tn_weights(g, TN_F32, TN_SPELL(g, "%d,%d,3,3", groups * filters, channels), -0.5, 0.5));
  convolve(g, activation(g, x), 4);
}

// Weights that were trained in 16 bits, and a table of them.
static void narrow_weights(tn_generator *g) {
  const tn_term *x = tn_operand_shaped(g, tn_draw_word(g, "m,130 n,m,500"));
  const char *shape = TN_SPELL(g, "%d,%s", tn_fixed(x, -1), tn_draw_word(g, "40 130"));
  const tn_term *w = tn_rounded_weights(g, tn_maybe(g) ? TN_F16 : TN_BF16, shape);
  activation(g, TN_APPLY(g, "MatMul", "", x, w));
  if (tn_maybe(g)) TN_APPLY(g, "Gather", "", w, TN_APPLY(g, "ArgMax", "axis=-1", x));
}

// Of two run-time operands, one of which may turn out to be a vector.
static void query(tn_generator *g) {
  const char *depth = tn_draw_word(g, "h 40 300");
  bool turns = tn_maybe(g);
  const tn_term *x = tn_operand_shaped(g, TN_SPELL(g, "m,%s", depth));
  const tn_term *corpus =
      tn_operand_shaped(g, turns ? TN_SPELL(g, "w,%s", depth) : TN_SPELL(g, "%s,w", depth));
  activation(g, TN_APPLY(g, "Gemm", TN_SPELL(g, "transB=%d", turns), x, corpus));
}

// As PyTorch exports it: on a view whose channels are the groups.
static void grouped_normalization(tn_generator *g) {
  const tn_term *x = convolve(g, tn_operand_shaped(g, "n,3,h,w"), 12);
  const char *groups = tn_draw_word(g, "1 3 4 12");
  const tn_term *y =
      TN_APPLY(g, "Reshape", "", x, tn_integers(g, TN_SPELL(g, "[0,%s,-1]", groups)));
  y = TN_APPLY(g, "InstanceNormalization", "", y, tn_weights(g, TN_F32, groups, 0.5, 2),
               tn_weights(g, TN_F32, groups, -1, 1));
  convolve(g, TN_APPLY(g, "Reshape", "", y, TN_APPLY(g, "Shape", "", x)), 4);
}

const tn_recipe tn_planned_recipes[] = {
    {"Resize", TN_ONLY(F32), upsampled, 2},
    {"Conv", TN_ONLY(F32), dilated, 2},
    {"Conv", TN_ONLY(F32), narrow_groups, 2},
    {"MatMul", TN_ONLY(F32), narrow_weights, 2},
    {"Gemm", TN_ONLY(F32), query, 2},
    {"MatMul", TN_ONLY(F32), siblings, 4},
    {"MatMul", TN_ONLY(F32), product_chain, 3},
    {"MatMul", TN_ONLY(F32), tiled_weights, 1},
    {"Conv", TN_ONLY(F32), inverted_residual, 4},
    {"Concat", TN_ONLY(F32), growing_concat, 4},
    {"InstanceNormalization", TN_ONLY(F32), grouped_normalization, 2},
    {0},
};
