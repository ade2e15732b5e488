// Products, convolutions, pools, normalizations, resizing and recurrent layers.
#include <math.h>
#include <string.h>

#include "check/fuzz/recipe.h"

enum { CHANNELS = 1 << 1 };

static const tn_term *image(tn_generator *g, int least_rank, int most_rank) {
  return tn_operand(g, least_rank, most_rank, CHANNELS);
}

static const tn_term *vector(tn_generator *g, const tn_term *x, int axis, double low, double high) {
  return tn_weights(g, x->type.dtype, TN_SPELL(g, "%d", tn_fixed(x, axis)), low, high);
}

static const char *width(tn_generator *g) {
  return tn_draw_word(g, "1 3 8 15 16 17 32 33 50");
}

static void matmul(tn_generator *g) {
  bool has_weights = tn_maybe(g);
  const tn_term *x = tn_operand(g, 1, 4, has_weights ? TN_LAST_AXIS : 0);
  double reach = tn_dtype_is(x->type.dtype, TN_ANY_FLOAT) ? 1 : 9;
  if (has_weights) {
    TN_APPLY(g, g->op_type, "", x,
             tn_weights(g, x->type.dtype, TN_SPELL(g, "%d,%s", tn_fixed(x, -1), width(g)), -reach,
                        reach));
    return;
  }
  tn_type type = {.dtype = x->type.dtype};
  for (int axis = tn_draw(g, 0, 1) * x->type.rank; axis < x->type.rank - 2; axis++)
    type.dims[type.rank++] = tn_draw(g, 0, 3) ? x->type.dims[axis] : tn_dim_constant(g->dims, 1);
  type.dims[type.rank++] = x->type.dims[x->type.rank - 1];
  if (type.rank > 1 || tn_draw(g, 0, 5))
    type.dims[type.rank++] = tn_spell_type(g, TN_F32, tn_maybe(g) ? "w" : width(g)).dims[0];
  TN_APPLY(g, g->op_type, "", x, tn_operand_of(g, &type));
}

static void gemm(tn_generator *g) {
  bool turns_x = tn_maybe(g), turns_w = tn_maybe(g);
  const tn_term *x = tn_operand(g, 2, 2, turns_x ? 1 : 2);
  const char *columns = width(g), *depth = TN_SPELL(g, "%d", tn_fixed(x, !turns_x));
  const char *attributes = TN_SPELL(g, "transA=%d transB=%d %s", turns_x, turns_w,
                                    tn_draw_word(g, "alpha=1.0 alpha=0.5 beta=2.0 beta=0.0"));
  const tn_term *w =
      tn_weights(g, x->type.dtype,
                 TN_SPELL(g, "%s,%s", turns_w ? columns : depth, turns_w ? depth : columns), -1, 1);
  TN_APPLY(g, "Gemm", attributes, x, w,
           tn_maybe(g) ? tn_weights(g, x->type.dtype, columns, -1, 1) : NULL);
}

static void grouped_matmul(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 2, TN_LAST_AXIS);
  bool turns = tn_maybe(g);
  int groups = tn_draw(g, 1, 5);
  const char *columns = width(g), *depth = TN_SPELL(g, "%d", tn_fixed(x, -1));
  const char *shape =
      TN_SPELL(g, "%d,%s,%s", groups, turns ? columns : depth, turns ? depth : columns);
  const tn_term *w = tn_weights(g, x->type.dtype, shape, -1, 1);
  tn_type choices = tn_spell_type(g, TN_I64, tn_draw_word(g, "1,1 1,2 1,w"));
  choices.dims[0] = x->type.dims[0];
  const tn_term *chosen =
      TN_APPLY(g, "Mod", "", tn_operand_of(g, &choices), tn_number(g, TN_I64, groups));
  TN_APPLY(g, g->op_type, TN_SPELL(g, "transB=%d", turns), x, w, chosen,
           tn_maybe(g) ? tn_weights(g, x->type.dtype, TN_SPELL(g, "%d,%s", groups, columns), -1, 1)
                       : NULL);
}

// Bytes below 48 make small scales.
static void gguf_product(tn_generator *g) {
  static const struct {
    const char *name;
    int elements, bytes;
  } formats[] = {{"q4_0", 32, 18}, {"q5_1", 32, 24},   {"q8_0", 32, 34},
                 {"q2_0", 64, 18}, {"iq4_nl", 32, 18}, {"q6_k", 256, 210}};
  int k = tn_draw(g, 0, TN_COUNT_OF(formats) - 1), rows = tn_draw(g, 1, 20);
  const tn_term *bytes = tn_weights(g, TN_U8, TN_SPELL(g, "%d", rows * formats[k].bytes), 0, 47);
  const char *attributes =
      TN_SPELL(g, "format=gguf:%s shape=[%d,%d]", formats[k].name, rows, formats[k].elements);
  const tn_term *w = TN_APPLY(g, g->op_type, attributes, bytes);
  TN_APPLY(g, "Gemm", "transB=1", tn_operand_shaped(g, TN_SPELL(g, "m,%d", formats[k].elements)),
           w);
}

static void einsum(tn_generator *g) {
  const tn_term *x = tn_operand(g, 3, 3, 0);
  const char *equation = tn_draw_word(g, "bij,bkj->bik bij,bij->b bij,bik->kj bij,bij->jib");
  TN_APPLY(g, "Einsum", TN_SPELL(g, "equation=%s", equation), x, tn_operand_of(g, &x->type));
}

static const char *sliding(tn_generator *g, int spatial, bool dilates) {
  const char *strides = tn_draw_list(g, spatial, 1, tn_draw(g, 1, 3));
  const char *dilations =
      dilates ? TN_SPELL(g, "dilations=%s", tn_draw_list(g, spatial, 1, tn_draw(g, 1, 2))) : "";
  return TN_SPELL(g, "strides=%s %s pads=%s", strides, dilations,
                  tn_draw_list(g, 2 * spatial, 0, 1));
}

// "3,3", for so many axes.
static const char *taps(tn_generator *g, int spatial, int least) {
  char *list = (char *)tn_draw_list(g, spatial, least, spatial == 1 ? 7 : 3);
  list[strlen(list) - 1] = '\0';
  return list + 1;
}

const tn_term *tn_add_convolution(tn_generator *g, const tn_term *x) {
  int channels = tn_fixed(x, 1), spatial = x->type.rank - 2;
  int groups = tn_maybe(g) ? 1 : tn_maybe(g) || channels % 2 ? channels : 2;
  int filters = groups * (groups == channels && groups > 1 ? tn_draw(g, 1, 2) : tn_draw(g, 1, 20));
  const char *shape = TN_SPELL(g, "%d,%d,%s", filters, channels / groups, taps(g, spatial, 1));
  bool is_float = tn_dtype_is(x->type.dtype, TN_ANY_FLOAT);
  double reach = is_float ? 1 / sqrt((double)channels / groups) : 9;
  const tn_term *w = tn_weights(g, x->type.dtype, shape, -reach, reach);
  const tn_term *bias = is_float && tn_maybe(g) ? vector(g, w, 0, -1, 1) : NULL;
  return TN_APPLY(g, is_float ? "Conv" : "ConvInteger",
                  TN_SPELL(g, "group=%d %s", groups, sliding(g, spatial, true)), x, w, bias);
}

static void conv(tn_generator *g) {
  tn_add_convolution(g, image(g, 3, 5));
}

static void conv_transpose(tn_generator *g) {
  const tn_term *x = image(g, 3, 4);
  int spatial = x->type.rank - 2, filters = tn_draw(g, 1, 9);
  const tn_term *w =
      tn_weights(g, x->type.dtype,
                 TN_SPELL(g, "%d,%d,%s", tn_fixed(x, 1), filters, taps(g, spatial, 2)), -0.5, 0.5);
  TN_APPLY(g, "ConvTranspose", sliding(g, spatial, true), x, w);
}

static void pool(tn_generator *g) {
  const tn_term *x = image(g, 3, 5);
  int spatial = x->type.rank - 2;
  bool is_max = !strcmp(g->op_type, "MaxPool");
  const char *attributes = TN_SPELL(g, "kernel_shape=%s", tn_draw_list(g, spatial, 2, 3));
  attributes = TN_SPELL(g, "%s %s", attributes, sliding(g, spatial, is_max));
  // Until opset 22 the specification's formula kept a last window that lies in the padding.
  if (!g->is_portable || g->opset >= 22)
    attributes = TN_SPELL(g, "%s ceil_mode=%d", attributes, tn_maybe(g));
  if (!strcmp(g->op_type, "AveragePool"))
    attributes = TN_SPELL(g, "%s count_include_pad=%d", attributes, tn_maybe(g));
  TN_APPLY_MANY(g, is_max && !tn_draw(g, 0, 3) ? 2 : 1, g->op_type, attributes, x);
}

static void whole_image(tn_generator *g) {
  TN_APPLY(g, g->op_type, strcmp(g->op_type, "LRN") == 0 ? "size=3" : "", image(g, 4, 4));
}

static void normalize_channels(tn_generator *g) {
  const tn_term *x = image(g, 3, 4);
  bool has_groups = !strcmp(g->op_type, "GroupNormalization");
  tn_insist(g, !has_groups || g->opset >= 21);
  const tn_term *scale = vector(g, x, 1, 0.5, 2), *bias = vector(g, x, 1, -1, 1);
  const tn_term *mean = !strcmp(g->op_type, "BatchNormalization") ? vector(g, x, 1, -1, 1) : NULL;
  TN_APPLY(g, g->op_type, has_groups ? TN_SPELL(g, "num_groups=%d", 2 - (tn_fixed(x, 1) % 2)) : "",
           x, scale, bias, mean, mean ? vector(g, x, 1, 0.5, 2) : NULL);
}

static void normalize_rows(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 4, TN_LAST_AXIS);
  const tn_term *scale = vector(g, x, -1, 0.5, 2);
  TN_APPLY(g, g->op_type, "", x, scale,
           !strcmp(g->op_type, "LayerNormalization") ? vector(g, x, -1, -1, 1) : NULL);
}

static void resize(tn_generator *g) {
  const tn_term *x = image(g, 4, 4);
  const char *mode = tn_draw_word(
      g, "mode=nearest nearest_mode=floor nearest_mode=round_prefer_ceil mode=linear mode=cubic");
  const char *coordinates = tn_draw_word(g, "half_pixel asymmetric pytorch_half_pixel");
  const char *scales = tn_draw_word(g, "[1,1,2,2] [1,1,0.5,0.5] [1,1,1,4] [1,1,2,0.5]");
  TN_APPLY(g, "Resize", TN_SPELL(g, "%s coordinate_transformation_mode=%s", mode, coordinates), x,
           &tn_left_out, tn_spell_list(g, TN_F32, scales));
}

static void sample_grid(tn_generator *g) {
  const tn_term *x = image(g, 4, 4);
  tn_type type = tn_spell_type(g, TN_F32, "1,3,w,2");
  type.dims[0] = x->type.dims[0];
  const char *padding = TN_SPELL(g, "padding_mode=%s", tn_draw_word(g, "zeros border reflection"));
  TN_APPLY(g, "GridSample", padding, x, tn_operand_of(g, &type));
}

static void recur(tn_generator *g) {
  const tn_term *x = tn_operand(g, 3, 3, TN_LAST_AXIS);
  int gates = !strcmp(g->op_type, "LSTM") ? 4 : !strcmp(g->op_type, "GRU") ? 3 : 1;
  int hidden = tn_draw(g, 1, 9), directions = tn_draw(g, 1, 2);
  const char *direction = directions == 2 ? "bidirectional" : tn_draw_word(g, "forward reverse");
  const tn_term *w = tn_weights(
      g, TN_F32, TN_SPELL(g, "%d,%d,%d", directions, gates * hidden, tn_fixed(x, -1)), -0.5, 0.5);
  const tn_term *r =
      tn_weights(g, TN_F32, TN_SPELL(g, "%d,%d,%d", directions, gates * hidden, hidden), -0.5, 0.5);
  TN_APPLY_MANY(
      g, 2, g->op_type, TN_SPELL(g, "hidden_size=%d direction=%s", hidden, direction), x, w, r,
      tn_maybe(g)
          ? tn_weights(g, TN_F32, TN_SPELL(g, "%d,%d", directions, 2 * gates * hidden), -1, 1)
          : NULL);
}

static void attend(tn_generator *g) {
  tn_type queries = tn_spell_type(g, TN_F32, "n,4,m,8");
  tn_type keys = tn_spell_type(g, TN_F32, tn_draw_word(g, "n,4,w,8 n,2,m,8 n,1,w,8"));
  const char *causal = TN_SPELL(g, "is_causal=%d", tn_maybe(g));
  const tn_term *q = tn_operand_of(g, &queries), *k = tn_operand_of(g, &keys);
  TN_APPLY(g, "Attention", causal, q, k, tn_operand_of(g, &keys));
}

static void determinant(tn_generator *g) {
  tn_type type = tn_spell_type(g, TN_F32, "m,3,3");
  TN_APPLY(g, "Det", "", tn_operand_of(g, &type));
}

const tn_recipe tn_layer_recipes[] = {
    {"MatMul", TN_SUMMABLE, matmul, 9},
    {"MatMulInteger", TN_INT8S, matmul, 1},
    {"Gemm", TN_FLOATS, gemm, 3},
    {"GroupedMatMul", TN_FLOATS, grouped_matmul, 3},
    {"DequantizePacked", TN_ONLY(F32), gguf_product, 2},
    {"Einsum", TN_WIDE_FLOATS | TN_INDICES, einsum, 2},
    {"Conv", TN_FLOATS, conv, 7},
    {"ConvInteger", TN_INT8S, conv, 1},
    {"ConvTranspose", TN_FLOATS, conv_transpose, 2},
    {"MaxPool MaxPool AveragePool AveragePool LpPool", TN_FLOATS, pool, 5},
    {"GlobalAveragePool GlobalMaxPool GlobalLpPool LRN", TN_FLOATS, whole_image, 4},
    {"BatchNormalization InstanceNormalization GroupNormalization", TN_FLOATS, normalize_channels,
     3},
    {"LayerNormalization RMSNormalization", TN_FLOATS, normalize_rows, 3},
    {"Resize", TN_ONLY(F32), resize, 3},
    {"GridSample", TN_ONLY(F32), sample_grid, 1},
    {"RNN GRU LSTM", TN_ONLY(F32), recur, 3},
    {"Attention", TN_ONLY(F32), attend, 2},
    {"Det", TN_ONLY(F32), determinant, 1},
    {0},
};
