// What optimizers look for. Each pattern's details are drawn, so that it comes as often just short
// of a rewrite's conditions as within them.
#include <stdlib.h>
#include <string.h>

#include "check/fuzz/recipe.h"

static const tn_term *any(tn_generator *g, int least_rank) {
  return tn_operand(g, least_rank, 4, 0);
}

static const tn_term *number_among(tn_generator *g, const tn_term *x, const char *numbers) {
  return tn_number(g, x->type.dtype, strtod(tn_draw_word(g, numbers), NULL));
}

static const tn_term *with_number(tn_generator *g, const char *op_type, const tn_term *x,
                                  const char *numbers) {
  return TN_APPLY(g, op_type, "", x, number_among(g, x, numbers));
}

static const tn_term *shuffled(tn_generator *g, const tn_term *x) {
  return TN_APPLY(g, "Transpose", TN_SPELL(g, "perm=%s", tn_draw_permutation(g, x->type.rank)), x);
}

// Bias, activation and residual, in any number.
static const tn_term *epilogue(tn_generator *g, const tn_term *x) {
  for (int k = tn_draw(g, 0, 3); k > 0; k--) {
    bool is_binary = tn_maybe(g);
    const char *op_type = tn_draw_word(g, is_binary ? "Add Add Mul Sub" : "Relu Sigmoid Tanh Erf");
    x = TN_APPLY(g, op_type, "", x, is_binary ? tn_operand_like(g, &x->type) : NULL);
  }
  return x;
}

// The terms from `first` on are too wild for other recipes, which get a bounded `x` instead.
static void tame(tn_generator *g, const tn_term *x, int first) {
  g->terms.count = first;
  TN_APPLY(g, "Tanh", "", x);
}

// ---- Algebra

static void identity(tn_generator *g) {
  const tn_term *x = any(g, 0);
  // Other engines do not promise the sign of a zero.
  bool shows_sign = !g->is_portable && tn_dtype_is(x->type.dtype, TN_FLOAT) && tn_maybe(g);
  if (shows_sign) x = TN_APPLY(g, "Neg", "", TN_APPLY(g, "Relu", "", x));
  double neutral = !strcmp(g->op_type, "Mul") || !strcmp(g->op_type, "Div");
  const tn_term *constant =
      tn_maybe(g) ? number_among(g, x, "0 -0.0 1 1 2")
                  : tn_weights(g, x->type.dtype, tn_draw_word(g, "1 1,1,1,1,1"), neutral, neutral);
  bool leads = !tn_draw(g, 0, 2);
  x = TN_APPLY(g, g->op_type, "", leads ? constant : x, leads ? x : constant);
  if (shows_sign) {
    int first = g->terms.count;
    tame(g, TN_APPLY(g, "Reciprocal", "", x), first);
  }
}

static void cancellation(tn_generator *g) {
  const tn_term *x = any(g, 0), *c = tn_operand_like(g, &x->type);
  const tn_term *inner = TN_APPLY(g, tn_draw_word(g, "Add Add Sub Mul"), "", x, c);
  const tn_term *again = tn_maybe(g) ? x : c;
  bool leads = tn_maybe(g);
  TN_APPLY(g, g->op_type, "", leads ? again : inner, leads ? inner : again);
}

// Only the run shows whether an axis is broadcast.
static void late_broadcast(tn_generator *g) {
  const tn_term *x = any(g, 1);
  tn_type type = x->type;
  type.dims[tn_draw(g, 0, type.rank - 1)] = tn_spell_type(g, TN_F32, "b").dims[0];
  TN_APPLY(g, g->op_type, "", x, tn_operand_of(g, &type));
}

static void cast_chain(tn_generator *g) {
  const tn_term *x = any(g, 0);
  unsigned types = TN_FLOATS | TN_INDICES | TN_ONLY(BOOL) | TN_ONLY(BF16);
  if (!g->is_portable || !tn_dtype_is(x->type.dtype, TN_ANY_FLOAT)) types |= TN_INTEGERS;
  const tn_term *middle = tn_cast_to(g, x, tn_draw_dtype(g, types & ~(1U << x->type.dtype)));
  tn_cast_to(
      g, middle,
      tn_maybe(g) ? x->type.dtype : tn_draw_dtype(g, TN_ONLY(BOOL) | TN_ONLY(F64) | TN_ONLY(I64)));
}

static void clip_chain(tn_generator *g) {
  const tn_term *x = TN_APPLY(g, "Relu", "", any(g, 0));
  const tn_term *low = number_among(g, x, "-1 0 1");
  TN_APPLY(g, "Clip", "", x, low, number_among(g, x, "1 6"));
}

static void constant_expression(tn_generator *g) {
  tn_dtype dtype = tn_draw_dtype(g, g->types);
  const tn_term *x = tn_weights(g, dtype, "4", -9, 9);
  if (dtype == TN_I64 && tn_maybe(g))
    x = tn_integers(g, "[9007199254740993,-7,2147483648,-4611686018427387905]");
  const tn_term *y = tn_spell_list(g, dtype, tn_draw_word(g, "[1,3,-2,5] [3,-4,2,1]"));
  bool as_c = !strcmp(g->op_type, "Mod") && (dtype == TN_F32 || tn_maybe(g));
  x = TN_APPLY(g, g->op_type, as_c ? "fmod=1" : "", x, y);
  TN_APPLY(g, "Sub", "", x, tn_operand_of(g, &x->type));
}

static void twins(tn_generator *g) {
  const tn_term *x = any(g, 2);
  const char *op_type = tn_draw_word(g, "Softmax Hardmax LogSoftmax");
  const tn_term *first = TN_APPLY(g, op_type, "axis=0", x);
  TN_APPLY(g, "Add", "", first, TN_APPLY(g, op_type, tn_draw_word(g, "axis=0 axis=1"), x));
  const tn_term *y = tn_operand_of(g, &x->type), *forward = TN_APPLY(g, g->op_type, "", x, y);
  TN_APPLY(g, "Max", "", forward, TN_APPLY(g, g->op_type, "", y, x));
}

static void shared_divisor(tn_generator *g) {
  const tn_term *x = with_number(g, "Div", any(g, 1), "3 7 0.1 4");
  TN_APPLY(g, tn_draw_word(g, "Floor Erf Exp ReduceSum Round"), "", x);
}

// ---- Views

static void transposes(tn_generator *g) {
  const tn_term *x =
      tn_maybe(g) ? tn_operand_shaped(g, tn_draw_word(g, "h,h,h 3,3,3 m,1,m")) : any(g, 2);
  x = shuffled(g, x);
  shuffled(g, tn_maybe(g) ? x : TN_APPLY(g, "Neg", "", x));
}

static void view_chain(tn_generator *g) {
  const tn_term *x = any(g, 2);
  for (int k = tn_draw(g, 2, 4); k > 0; k--) {
    const tn_term *axis = tn_integers(g, "[-1]");
    switch (tn_draw(g, 0, 3)) {
      case 0: x = shuffled(g, x); break;
      case 1:
        x = TN_APPLY(g, "Reshape", "", x,
                     tn_integers(g, tn_draw_word(g, "[0,-1] [0,1,-1] [0,0,-1]")));
        break;
      case 2:
        x = TN_APPLY(g, "Pad", "", x, tn_integers(g, "[1,2]"), number_among(g, x, "0 5"), axis);
        break;
      default:
        x = TN_APPLY(g, "Slice", "", x, tn_integers(g, "[1]"),
                     tn_integers(g, tn_draw_word(g, "[-1] [99]")), axis);
    }
  }
}

static void pad_then_slide(tn_generator *g) {
  const tn_term *x = tn_operand_shaped(g, tn_draw_word(g, "n,2,h,w 1,16,h,w"));
  x = TN_APPLY(g, "Pad", "", x, tn_integers(g, "[0,0,1,1,0,0,1,1]"), number_among(g, x, "0 0 1"));
  if (tn_draw(g, 0, 2)) {
    TN_APPLY(g, g->op_type, "kernel_shape=[2,2] strides=[2,2]", x);
  } else {
    tn_add_convolution(g, x);
  }
}

// ---- Layers

static void dense(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 3, TN_LAST_AXIS);
  if (tn_maybe(g)) x = with_number(g, "Mul", x, "0.5 3");
  if (!tn_draw(g, 0, 2)) x = shuffled(g, x);
  tn_insist(g, tn_dim_is_constant(x->type.dims[x->type.rank - 1]));
  const char *shape = TN_SPELL(g, "%d,%s", tn_fixed(x, -1), tn_draw_word(g, "3 16 17 48 50"));
  epilogue(g, TN_APPLY(g, "MatMul", "", x, tn_weights(g, x->type.dtype, shape, -1, 1)));
}

static void convolutions(tn_generator *g) {
  const tn_term *x = epilogue(g, tn_add_convolution(g, tn_operand(g, 3, 4, 1 << 1)));
  const char *channels = TN_SPELL(g, "%d", tn_fixed(x, 1));
  switch (tn_draw(g, 0, 4)) {
    case 0:
      x = TN_APPLY(g, "Concat", TN_SPELL(g, "axis=%d", tn_draw(g, 1, 2)), x,
                   TN_APPLY(g, "Neg", "", x));
      break;
    case 1: x = TN_APPLY(g, "Mul", "", x, TN_APPLY(g, "GlobalAveragePool", "", x)); break;
    case 2:
      x = TN_APPLY(g, "MaxPool",
                   TN_SPELL(g, "kernel_shape=%s", tn_draw_list(g, x->type.rank - 2, 1, 2)), x);
      break;
    case 3: {
      const tn_term *scale = tn_weights(g, TN_F32, channels, 0.5, 2),
                    *shift = tn_weights(g, TN_F32, channels, -1, 1);
      x = TN_APPLY(g, "BatchNormalization", "", x, scale, shift, shift, scale);
      break;
    }
    default: break;
  }
  if (tn_maybe(g)) tn_add_convolution(g, x);
}

// The filters that Winograd's algorithm takes in groups, in parts, or with their axes rearranged.
static void reformed_convolution(tn_generator *g) {
  static const char *const images[] = {"n,%d,w", "1,%d,h,w", "n,%d,3,h,w"};
  static const char *const filters[] = {"3 7 8 11 16", "3,3 3,3 5,5 2,7 9,1", "1,3,3 3,1,1 3,3,3"};
  int spatial = tn_draw(g, 1, 3), groups = tn_draw(g, 1, 3), channels = tn_draw(g, 8, 20);
  const tn_term *x = tn_operand_shaped(g, TN_SPELL(g, images[spatial - 1], groups * channels));
  const char *shape = TN_SPELL(g, "%d,%d,%s", groups * tn_draw(g, 7, 18), channels,
                               tn_draw_word(g, filters[spatial - 1]));
  const char *attributes = TN_SPELL(g, "group=%d auto_pad=SAME_UPPER", groups);
  epilogue(g, TN_APPLY(g, "Conv", attributes, x, tn_weights(g, TN_F32, shape, -0.1, 0.1)));
}

// Around the sizes at which Winograd's algorithm starts to pay.
static void wide_convolution(tn_generator *g) {
  bool is_line = tn_maybe(g);
  const char *channels = tn_draw_word(g, is_line ? "31 32 33 65 147" : "31 32 33 40");
  const tn_term *x = tn_operand_shaped(g, TN_SPELL(g, is_line ? "n,%s,w" : "1,%s,h,w", channels));
  const char *taps = tn_draw_word(g, is_line ? "3 4 5 5 6 7" : "3,3 3,3 3,3 5,1 1,5");
  const tn_term *w = tn_weights(
      g, TN_F32, TN_SPELL(g, "%s,%s,%s", is_line && tn_maybe(g) ? channels : "34", channels, taps),
      -0.1, 0.1);
  const char *dilations = tn_draw_list(g, 2 - is_line, 1, is_line ? 3 : tn_draw(g, 1, 2));
  const char *pads = tn_draw_list(g, 4 - (2 * is_line), 0, 3);
  const char *attributes = TN_SPELL(g, "dilations=%s pads=%s", dilations, pads);
  if (g->is_portable || tn_draw(g, 0, 2)) {
    epilogue(g, TN_APPLY(g, "Conv", attributes, x, w));
    if (tn_maybe(g)) reformed_convolution(g);
    return;
  }
  // Some pixels are so loud that a transform's rounding would drown their neighbours.
  const tn_term *gain = tn_operand_shaped(g, is_line ? "n,1,w" : "1,1,h,w");
  int first = g->terms.count;
  x = TN_APPLY(g, "Mul", "", x, TN_APPLY(g, "Pow", "", tn_number(g, TN_F32, 1e7), gain));
  tame(g, TN_APPLY(g, "Conv", attributes, x, w), first);
}

// Tokens made an image, as a vision transformer's head does.
static void resized_tokens(tn_generator *g) {
  const tn_term *x = TN_APPLY(g, "Transpose", "perm=[0,2,1]", tn_operand_shaped(g, "n,12,5"));
  x = TN_APPLY(g, "Reshape", "", x,
               tn_integers(g, tn_draw_word(g, "[0,5,3,4] [0,0,2,6] [0,3,5,4]")));
  x = TN_APPLY(g, "Resize", tn_draw_word(g, "mode=linear mode=nearest"), x, &tn_left_out,
               tn_spell_list(g, TN_F32, "[1,1,2,2]"));
  if (tn_maybe(g)) tn_add_convolution(g, x);
}

static void attention(tn_generator *g) {
  const char *head = tn_draw_word(g, "8 8 16 21");
  const tn_term *queries = tn_operand_shaped(g, TN_SPELL(g, "n,2,m,%s", head));
  const char *shape = TN_SPELL(g, "%s,%s", tn_draw_word(g, "n,2,m n,2,w n,1,w 1,1,700"), head);
  const tn_term *keys = tn_operand_shaped(g, shape), *values = tn_operand_shaped(g, shape);
  const tn_term *x =
      TN_APPLY(g, "MatMul", "", queries, TN_APPLY(g, "Transpose", "perm=[0,1,3,2]", keys));
  x = with_number(g, tn_draw_word(g, "Div Mul"), x, "2.828 0.25");
  if (tn_maybe(g)) x = TN_APPLY(g, "Add", "", x, tn_operand_like(g, &x->type));
  x = TN_APPLY(g, "Softmax", tn_draw_word(g, "axis=-1 axis=-1 axis=-1 axis=2"), x);
  if (!tn_draw(g, 0, 2))
    x = TN_APPLY(g, "Where", "", TN_APPLY(g, "IsNaN", "", x), tn_number(g, TN_F32, 0), x);
  x = TN_APPLY(g, "MatMul", "", x, values);
  if (tn_maybe(g)) TN_APPLY(g, "Transpose", "perm=[0,2,1,3]", x);
}

static void spelled_normalization(tn_generator *g) {
  const tn_term *x = any(g, 2);
  const tn_term *axes = tn_integers(g, tn_draw_word(g, "[-1] [-1] [-2] [-2,-1]"));
  const tn_term *centred = TN_APPLY(g, "Sub", "", x, TN_APPLY(g, "ReduceMean", "", x, axes));
  const tn_term *variance =
      TN_APPLY(g, "ReduceMean", "", with_number(g, "Pow", centred, "2"), axes);
  epilogue(g, TN_APPLY(g, "Div", "", centred,
                       TN_APPLY(g, "Sqrt", "", with_number(g, "Add", variance, "0.01"))));
}

static void message_passing(tn_generator *g) {
  const tn_term *x = tn_operand_shaped(g, tn_draw_word(g, "h,3 h,16 h,70"));
  tn_type type = tn_spell_type(g, TN_I64, "w");
  const tn_term *messages = TN_APPLY(g, "Gather", "", x, tn_new_input(g, &type));
  messages = TN_APPLY(g, "Mul", "", messages, tn_operand_shaped(g, "w,1"));
  type = tn_spell_type(g, TN_I64, "w,1");
  const tn_term *targets = tn_new_input(g, &type);
  targets = TN_APPLY(g, "Expand", "", targets, TN_APPLY(g, "Shape", "", messages));
  TN_APPLY(g, "ScatterElements", TN_SPELL(g, "reduction=%s", tn_draw_word(g, "add add max")), x,
           targets, messages);
}

const tn_recipe tn_pattern_recipes[] = {
    {"Add Sub Mul Div", TN_FLOATS | TN_INDICES, identity, 8},
    {"Sub Sub Add Div", TN_WIDE_FLOATS | TN_INDICES, cancellation, 9},
    {"Add Mul Max", TN_WIDE_FLOATS | TN_INDICES, late_broadcast, 4},
    {"Cast", TN_NUMBERS, cast_chain, 8},
    {"Clip", TN_FLOATS | TN_INDICES, clip_chain, 3},
    {"Div Div Mod Mod Mul Add", TN_ONLY(F32) | TN_INDICES, constant_expression, 10},
    {"Sub Sub Mul Div Min", TN_WIDE_FLOATS, twins, 5},
    {"Div", TN_WIDE_FLOATS, shared_divisor, 3},
    {"Transpose", TN_WIDE_FLOATS | TN_INDICES, transposes, 5},
    {"Reshape", TN_FLOATS | TN_INDICES, view_chain, 9},
    {"MaxPool MaxPool AveragePool", TN_ONLY(F32), pad_then_slide, 4},
    {"MatMul", TN_WIDE_FLOATS, dense, 8},
    {"Conv", TN_ONLY(F32), convolutions, 8},
    {"Conv", TN_ONLY(F32), wide_convolution, 6},
    {"Resize", TN_ONLY(F32), resized_tokens, 1},
    {"Softmax", TN_ONLY(F32), attention, 5},
    {"ReduceMean", TN_FLOATS, spelled_normalization, 4},
    {"ScatterElements", TN_ONLY(F32), message_passing, 3},
    {0},
};
