// ONNX Runtime's own operators that quantizers and converters write, and those that ONNX retired.
#include <string.h>

#include "check/fuzz/recipe.h"

static void quantized_lstm(tn_generator *g) {
  const tn_term *x = tn_operand(g, 3, 3, TN_LAST_AXIS), *none = &tn_left_out;
  int hidden = tn_draw(g, 1, 9), directions = tn_draw(g, 1, 2);
  const tn_term *weights[2];
  for (int k = 0; k < 2; k++) {
    const char *shape =
        TN_SPELL(g, "%d,%d,%d", directions, k ? hidden : tn_fixed(x, -1), 4 * hidden);
    weights[k] = tn_weights(g, TN_I8, shape, -64, 63);
  }
  const char *each =
      tn_maybe(g) ? TN_SPELL(g, "%d,%d", directions, 4 * hidden) : TN_SPELL(g, "%d", directions);
  const tn_term *scale = tn_weights(g, TN_F32, each, 0.001, 0.01);
  const tn_term *zero = tn_weights(g, TN_I8, each, 0, 0);
  const char *direction = directions == 2 ? "bidirectional" : tn_draw_word(g, "forward reverse");
  TN_APPLY_MICROSOFT(g, TN_SPELL(g, "hidden_size=%d direction=%s", hidden, direction), x,
                     weights[0], weights[1], none, none, none, none, none, scale, zero, scale,
                     zero);
}

static void coded_dense(tn_generator *g) {
  const tn_term *x = tn_maybe(g) ? tn_operand(g, 2, 3, TN_LAST_AXIS)
                                 : tn_operand_shaped(g, tn_draw_word(g, "n,64 b,48 n,m,32"));
  int depth = tn_fixed(x, -1), columns = tn_draw(g, 1, 70), block = 16 << tn_draw(g, 0, 2);
  const tn_term *w = tn_weights(g, TN_U8, TN_SPELL(g, "%d", (depth * columns + 1) / 2), 0, 255);
  const char *blocks = TN_SPELL(g, "%d", (depth * columns + block - 1) / block);
  const char *attributes =
      TN_SPELL(g, "K=%d N=%d block_size=%d quant_type=%d", depth, columns, block, tn_maybe(g));
  TN_APPLY_MICROSOFT(g, attributes, x, w, tn_weights(g, TN_F32, blocks, 0, 1));
}

static void pool_pixels(tn_generator *g) {
  const char *kernel = tn_draw_list(g, 2, 1, 3), *strides = tn_draw_list(g, 2, 1, 3);
  TN_APPLY_MICROSOFT(g, TN_SPELL(g, "kernel_shape=%s strides=%s", kernel, strides),
                     tn_operand(g, 4, 4, 0));
}

// MatMulInteger16 takes the columns of the second, and CDist its rows.
static void against_weights(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 2, TN_LAST_AXIS);
  int count = tn_draw(g, 1, 40), depth = tn_fixed(x, -1);
  bool by_rows = !strcmp(g->op_type, "CDist");
  const char *shape = TN_SPELL(g, "%d,%d", by_rows ? count : depth, by_rows ? depth : count);
  const char *metric = by_rows ? tn_draw_word(g, "metric=euclidean metric=sqeuclidean") : "";
  TN_APPLY_MICROSOFT(g, metric, x, tn_weights(g, x->type.dtype, shape, -3, 3));
}

static void hash(tn_generator *g) {
  int seed = tn_draw(g, 0, 999), positive = tn_maybe(g);
  TN_APPLY_MICROSOFT(g, TN_SPELL(g, "seed=%d positive=%d", seed, positive), tn_operand(g, 1, 3, 0));
}

// A spelled attribute is a string only if it starts with a letter.
static void tokenize(tn_generator *g) {
  const char *pattern = tn_draw_word(g, "x|[0-4]+ x|. x?\\d\\d?");
  int mark = tn_maybe(g), shortest = tn_draw(g, 1, 2);
  TN_APPLY_MICROSOFT(
      g, TN_SPELL(g, "tokenexp=%s mark=%d mincharnum=%d pad_value=x", pattern, mark, shortest),
      tn_operand(g, 1, 2, 0));
}

static void invert(tn_generator *g) {
  TN_APPLY_MICROSOFT(g, "", tn_operand_shaped(g, tn_draw_word(g, "m,2,2 n,3,3 h,h")));
}

static void warp(tn_generator *g) {
  TN_APPLY_MICROSOFT(g, "", tn_operand(g, 2, 2, 0));
}

static void crop_and_resize(tn_generator *g) {
  const tn_term *x = tn_operand(g, 4, 4, 0), *boxes = tn_weights(g, TN_F32, "3,4", -0.2, 1.2);
  const tn_term *images = tn_spell_list(g, TN_I32, "[0,0,0]");
  const tn_term *size = tn_spell_list(g, TN_I32, tn_draw_list(g, 2, 1, 6));
  TN_APPLY_MICROSOFT(g, tn_draw_word(g, "mode=bilinear mode=nearest extrapolation_value=2.0"), x,
                     boxes, images, size);
}

static void spread(tn_generator *g) {
  const tn_term *x = tn_operand(g, 4, 4, 1U << 1);
  const tn_term *w = tn_weights(g, TN_F32, TN_SPELL(g, "%d,5,3,4", tn_fixed(x, 1)), -1, 1);
  const tn_term *pads = tn_integers(g, tn_draw_list(g, 4, 0, 2));
  TN_APPLY_MICROSOFT(g, TN_SPELL(g, "strides=%s", tn_draw_list(g, 2, 1, 3)), x, w, pads);
}

static void unfold(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 4, 0);
  int axis = tn_draw_axis(g, x->type.rank), size = tn_draw(g, 1, 3), step = tn_draw(g, 1, 3);
  TN_APPLY_MICROSOFT(g, TN_SPELL(g, "dim=%d size=%d step=%d", axis, size, step), x);
}

static void retired_activation(tn_generator *g) {
  tn_insist(g, !g->is_portable);
  TN_APPLY(g, g->op_type, "alpha=0.75 beta=-1.5", tn_operand(g, 0, 4, 0));
}

static void retired_on_images(tn_generator *g) {
  tn_insist(g, !g->is_portable);
  const char *border = TN_SPELL(g, "border=%s", tn_draw_list(g, 4, 0, 2));
  TN_APPLY(g, g->op_type, !strcmp(g->op_type, "Crop") ? border : "scale=0.3",
           tn_operand(g, 4, 4, 0));
}

const tn_recipe tn_contributed_recipes[] = {
    {"DynamicQuantizeLSTM", TN_ONLY(F32), quantized_lstm, 1},
    {"MatMulBnb4", TN_ONLY(F32), coded_dense, 2},
    {"NhwcMaxPool", TN_INT8S, pool_pixels, 1},
    {"MatMulInteger16", TN_ONLY(I16), against_weights, 1},
    {"CDist", TN_WIDE_FLOATS, against_weights, 1},
    {"MurmurHash3", TN_INDICES | TN_ONLY(STRING), hash, 1},
    {"Tokenizer", TN_ONLY(STRING), tokenize, 1},
    {"Inverse", TN_ONLY(F32), invert, 1},
    {"DynamicTimeWarping", TN_ONLY(F32), warp, 1},
    {"CropAndResize", TN_ONLY(F32), crop_and_resize, 1},
    {"ConvTransposeWithDynamicPads", TN_ONLY(F32), spread, 1},
    {"UnfoldTensor", TN_MOVABLE, unfold, 1},
    {"Affine ScaledTanh ParametricSoftplus", TN_ONLY(F32), retired_activation, 1},
    {"Scale ImageScaler Crop", TN_ONLY(F32), retired_on_images, 1},
    {0},
};
