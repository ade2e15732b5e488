// Quantized layers as quantizers write them, with scales and zero points along any axis.
#include "check/fuzz/recipe.h"

typedef struct encoding {
  const tn_term *scale;
  const tn_term *zero;
} encoding;

static const tn_term *any_integers(tn_generator *g, tn_dtype dtype, const char *shape) {
  return tn_weights(g, dtype, shape, dtype == TN_U8 ? 0 : -128, dtype == TN_U8 ? 255 : 127);
}

static encoding draw_encoding(tn_generator *g) {
  tn_dtype dtype = tn_draw_dtype(g, TN_INT8S);
  // Round scales make ties, which are worth trying, but after which little can be judged.
  double size = tn_draw(g, 0, 5) ? tn_draw(g, 1000, 9000) / 1e5 : tn_draw(g, 1, 9) / 100.0;
  const tn_term *scale = tn_number(g, TN_F32, size);
  return (encoding){scale, tn_number(g, dtype, tn_maybe(g) ? 0 : tn_draw(g, 1, 127))};
}

static const tn_term *in_encoding(tn_generator *g, const tn_term *x, encoding e) {
  x = TN_APPLY(g, "QuantizeLinear", "", x, e.scale, e.zero);
  return TN_APPLY(g, "DequantizeLinear", "", x, e.scale, e.zero);
}

static const tn_term *round_trip(tn_generator *g, const tn_term *x) {
  return in_encoding(g, x, draw_encoding(g));
}

static const tn_term *dequantized_weights(tn_generator *g, const char *shape) {
  encoding e = draw_encoding(g);
  const tn_term *w = any_integers(g, e.zero->type.dtype, shape);
  int axis = tn_draw(g, 0, 1);
  if (tn_maybe(g)) {
    const char *length = TN_SPELL(g, "%d", tn_fixed(w, axis));
    e.scale = tn_weights(g, TN_F32, length, tn_draw(g, 0, 4) ? 0.001 : -0.01, 0.01);
    e.zero = tn_maybe(g) ? any_integers(g, w->type.dtype, length) : NULL;
  }
  return TN_APPLY(g, "DequantizeLinear", TN_SPELL(g, "axis=%d", axis), w, e.scale, e.zero);
}

static const char *matrix_for(tn_generator *g, const tn_term *x) {
  return TN_SPELL(g, "%d,%s", tn_fixed(x, -1), tn_draw_word(g, "3 16 17 50"));
}

static void dense(tn_generator *g) {
  const tn_term *x = round_trip(g, tn_operand(g, 2, 3, TN_LAST_AXIS));
  x = TN_APPLY(g, "MatMul", "", x, dequantized_weights(g, matrix_for(g, x)));
  if (tn_maybe(g)) round_trip(g, x);
}

static void integer_dense(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 3, TN_LAST_AXIS);
  const tn_term *w = any_integers(g, tn_draw_dtype(g, TN_INT8S), matrix_for(g, x));
  const tn_term *zero = tn_new_input(g, &(tn_type){.dtype = x->type.dtype});
  const char *columns = TN_SPELL(g, "%d", tn_fixed(w, 1));
  TN_APPLY(g, "MatMulInteger", "", x, w, zero,
           tn_maybe(g) ? any_integers(g, w->type.dtype, columns) : NULL);
}

// Half of them have a bias in the units of the sums, as quantizers write it.
static const tn_term *convolve(tn_generator *g, const tn_term *x, encoding e, const char *shape,
                               const char *attributes) {
  const tn_term *w = dequantized_weights(g, shape), *bias = NULL;
  const char *filters = TN_SPELL(g, "%d", tn_fixed(w, 0));
  if (tn_maybe(g)) {
    const tn_term *scale = tn_number(g, TN_F32, 0.003);
    w = TN_APPLY(g, "DequantizeLinear", "", tn_weights(g, TN_I8, shape, -64, 64), scale);
    bias = TN_APPLY(g, "DequantizeLinear", "", tn_weights(g, TN_I32, filters, -999, 999),
                    TN_APPLY(g, "Mul", "", e.scale, scale));
  } else if (tn_maybe(g)) {
    bias = tn_weights(g, TN_F32, filters, -1, 1);
  }
  return TN_APPLY(g, "Conv", attributes, in_encoding(g, x, e), w, bias);
}

static const tn_term *any_image(tn_generator *g) {
  return tn_operand_shaped(g, TN_SPELL(g, "n,%s,h,w", tn_draw_word(g, "3 12 16 32")));
}

static void convolution(tn_generator *g) {
  const tn_term *x = any_image(g);
  int channels = tn_fixed(x, 1), groups = tn_maybe(g)                   ? 1
                                          : channels % 4 || tn_maybe(g) ? channels
                                                                        : 4;
  const char *shape = TN_SPELL(g, "%d,%d,%s", groups > 1 ? channels * tn_draw(g, 1, 2) : 18,
                               channels / groups, tn_draw_word(g, "1,1 3,3 2,1 1,5"));
  const char *attributes = TN_SPELL(g, "group=%d strides=%s", groups, tn_draw_list(g, 2, 1, 2));
  attributes = TN_SPELL(g, "%s pads=%s", attributes, tn_draw_list(g, 4, 0, 2));
  x = convolve(g, x, draw_encoding(g), shape, attributes);
  if (tn_maybe(g)) x = TN_APPLY(g, "Relu", "", x);
  if (tn_draw(g, 0, 3)) round_trip(g, x);
}

// Layers that each have a quantization after them.
static void activations(tn_generator *g) {
  const tn_term *x = round_trip(g, any_image(g));
  for (int k = tn_draw(g, 1, 3); k > 0; k--) {
    switch (tn_draw(g, 0, 5)) {
      case 0: x = TN_APPLY(g, "Mul", "", x, round_trip(g, TN_APPLY(g, "Sigmoid", "", x))); break;
      case 1: x = TN_APPLY(g, "MaxPool", "kernel_shape=[3,3] pads=[1,1,1,1]", x); break;
      case 2: x = TN_APPLY(g, "Pad", "", x, tn_integers(g, "[0,0,1,0,0,0,0,2]")); break;
      case 3: x = TN_APPLY(g, "Concat", "axis=1", x, round_trip(g, x)); break;
      case 4: x = TN_APPLY(g, "Add", "", x, round_trip(g, tn_operand_of(g, &x->type))); break;
      default: x = TN_APPLY(g, tn_draw_word(g, "Relu LeakyRelu HardSwish Sqrt Transpose"), "", x);
    }
    x = round_trip(g, x);
  }
}

// Blocks of 3 fill no word, and those along the columns do not hold along a sum.
static void dense_by_blocks(tn_generator *g) {
  tn_insist(g, g->opset >= 21);
  const char *shape =
      TN_SPELL(g, "%s,%s", tn_draw_word(g, "n n,m b"), tn_draw_word(g, "8 24 37 64"));
  tn_type type = tn_spell_type(g, TN_F32, shape);
  const tn_term *x = tn_operand_of(g, &type);
  if (tn_maybe(g)) x = round_trip(g, x);

  tn_dtype dtype = tn_draw_dtype(g, TN_INT8S | TN_ONLY(U4) | TN_ONLY(I4));
  int count = 1 << tn_dtype_bits(dtype), low = tn_dtype_is(dtype, TN_ANY_SIGNED) ? -count / 2 : 0;
  const tn_term *w = tn_weights(g, dtype, matrix_for(g, x), low, low + count - 1);
  int block = tn_draw(g, 0, 5) ? 8 << tn_draw(g, 0, 2) : 3, axis = tn_draw(g, 0, 5) == 0;
  int blocks[] = {tn_fixed(w, 0), tn_fixed(w, 1)};
  blocks[axis] = (blocks[axis] + block - 1) / block;
  shape = TN_SPELL(g, "%d,%d", blocks[0], blocks[1]);
  const tn_term *scale = tn_weights(g, TN_F32, shape, -1.0 / count, 1.0 / count);
  const tn_term *zero = tn_maybe(g) ? tn_weights(g, dtype, shape, low, low + count - 1) : NULL;
  w = TN_APPLY(g, "DequantizeLinear", TN_SPELL(g, "axis=%d block_size=%d", axis, block), w, scale,
               zero);
  TN_APPLY(g, "MatMul", "", x, w);
}

static void dense_of_few_bits(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 3, TN_LAST_AXIS);
  int bits = 2 << tn_draw(g, 0, 2), block = 16 << tn_draw(g, 0, 1), columns = tn_draw(g, 1, 70);
  int depth = tn_fixed(x, -1), blocks = (depth + block - 1) / block;
  const tn_term *w =
      any_integers(g, TN_U8, TN_SPELL(g, "%d,%d,%d", columns, blocks, block * bits / 8));
  const tn_term *scale = tn_weights(g, TN_F32, TN_SPELL(g, "%d,%d", columns, blocks),
                                    -1.0 / (1 << bits), 1.0 / (1 << bits));
  const tn_term *zero =
      tn_maybe(g) ? any_integers(g, TN_U8, TN_SPELL(g, "%d,%d", columns, (blocks * bits + 7) / 8))
                  : NULL;
  const char *attributes = TN_SPELL(g, "K=%d N=%d bits=%d block_size=%d accuracy_level=%d", depth,
                                    columns, bits, block, 4 * tn_maybe(g));
  TN_APPLY_MICROSOFT(g, attributes, x, w, scale, zero);
}

const tn_recipe tn_quantized_recipes[] = {
    {"MatMul", TN_ONLY(F32), dense, 3},
    {"MatMulInteger", TN_INT8S, integer_dense, 2},
    {"Conv", TN_ONLY(F32), convolution, 5},
    {"QuantizeLinear", TN_ONLY(F32), activations, 4},
    {"MatMul", TN_ONLY(F32), dense_by_blocks, 4},
    {"MatMulNBits", TN_ONLY(F32), dense_of_few_bits, 3},
    {0},
};
