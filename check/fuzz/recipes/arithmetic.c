// Element-wise operators, casts, quantization and reductions.
#include <string.h>

#include "check/fuzz/recipe.h"

static const tn_term *any(tn_generator *g) {
  return tn_operand(g, 0, TN_MAX_RANK, 0);
}

static void unary(tn_generator *g) {
  TN_APPLY(g, g->op_type, "", any(g));
}

static void with_alpha(tn_generator *g) {
  const char *alpha = TN_SPELL(g, "alpha=%s", tn_draw_word(g, "0.1 0.5 1.0 2.0"));
  TN_APPLY(g, g->op_type, alpha, any(g));
}

static void of_positive(tn_generator *g) {
  const tn_term *x = TN_APPLY(g, "Abs", "", any(g));
  TN_APPLY(g, g->op_type, "", TN_APPLY(g, "Add", "", x, tn_number(g, x->type.dtype, 1.25)));
}

static void of_fraction(tn_generator *g) {
  TN_APPLY(g, g->op_type, "", TN_APPLY(g, "Softsign", "", any(g)));
}

static void gelu(tn_generator *g) {
  const char *attributes = tn_draw_word(g, "approximate=tanh approximate=none");
  TN_APPLY(g, g->op_type, attributes, any(g));
}

static void gate(tn_generator *g) {
  const tn_term *x = any(g);
  const char *attributes = !strcmp(g->op_type, "GeGLU")
                               ? tn_draw_word(g, "approximate=tanh approximate=none")
                               : tn_draw_word(g, "alpha=1.0 alpha=1.702");
  TN_APPLY(g, g->op_type, attributes, x, tn_operand_of(g, &x->type));
}

static void binary(tn_generator *g) {
  const tn_term *x = any(g);
  const tn_term *y = tn_operand_like(g, &x->type);
  bool swaps = tn_maybe(g) && strcmp(g->op_type, "PRelu") != 0;
  TN_APPLY(g, g->op_type, "", swaps ? y : x, swaps ? x : y);
}

static void variadic(tn_generator *g) {
  const tn_term *x = any(g);
  const tn_term *y = tn_operand_like(g, &x->type);
  TN_APPLY(g, g->op_type, "", x, y, tn_maybe(g) ? tn_operand_like(g, &x->type) : NULL);
}

static void divide(tn_generator *g) {
  const tn_term *x = any(g);
  bool is_mod = !strcmp(g->op_type, "Mod");
  bool as_c = is_mod && (tn_dtype_is(x->type.dtype, TN_ANY_FLOAT) || tn_maybe(g));
  int divisor = tn_draw(g, 2, 8);
  if (!tn_dtype_is(x->type.dtype, TN_UNSIGNED) && !tn_draw(g, 0, 2)) divisor = -divisor;
  TN_APPLY(g, g->op_type, as_c ? "fmod=1" : "", x,
           tn_draw(g, 0, 2) ? tn_number(g, x->type.dtype, divisor) : tn_operand_like(g, &x->type));
}

static void power(tn_generator *g) {
  const tn_term *x = any(g);
  if (tn_maybe(g)) x = TN_APPLY(g, "Abs", "", x);
  TN_APPLY(g, "Pow", "", x, tn_number(g, x->type.dtype, tn_draw(g, 1, 10) / 2.0));
}

static void shift(tn_generator *g) {
  const tn_term *x = any(g);
  const char *direction = tn_draw_word(g, "direction=LEFT direction=RIGHT");
  TN_APPLY(g, "BitShift", direction, x, tn_number(g, x->type.dtype, tn_draw(g, 0, 7)));
}

static void clip(tn_generator *g) {
  const tn_term *x = any(g);
  const tn_term *low = tn_maybe(g) ? tn_number(g, x->type.dtype, tn_draw(g, -2, 1)) : &tn_left_out;
  TN_APPLY(g, "Clip", "", x, low, tn_number(g, x->type.dtype, tn_draw(g, 0, 6)));
}

static void where(tn_generator *g) {
  const tn_term *x = any(g);
  tn_type type = x->type;
  type.dtype = TN_BOOL;
  const tn_term *condition = tn_operand_like(g, &type);
  TN_APPLY(g, "Where", "", condition, x, tn_operand_like(g, &x->type));
}

static void cast(tn_generator *g) {
  enum {
    FLOAT8S = TN_ONLY(F8E4M3FN) | TN_ONLY(F8E4M3FNUZ) | TN_ONLY(F8E5M2) | TN_ONLY(F8E5M2FNUZ)
  };
  const tn_term *x = any(g);
  unsigned types = (TN_NUMBERS | TN_ONLY(BOOL)) & ~TN_ONLY(F32);
  if (g->is_portable && tn_dtype_is(x->type.dtype, TN_ANY_FLOAT))
    types &= ~(TN_INTEGERS & ~TN_INDICES);
  if (!strcmp(g->op_type, "CastLike")) {
    TN_APPLY(g, "CastLike", "", x, tn_number(g, tn_draw_dtype(g, types), 0));
  } else if (g->opset >= 21 && tn_dtype_is(x->type.dtype, TN_FLOAT) && !tn_draw(g, 0, 3)) {
    types = FLOAT8S | (g->is_portable ? 0 : TN_ONLY(I4) | TN_ONLY(U4));
    if (g->opset >= 24 && !g->is_portable) types |= TN_ONLY(F4E2M1) | TN_ONLY(F8E8M0);
    if (g->opset >= 28) types |= TN_ONLY(F6E2M3) | TN_ONLY(F6E3M2);
    tn_cast_to(g, tn_cast_to(g, x, tn_draw_dtype(g, types)), TN_F32);
  } else {
    tn_cast_to(g, x, tn_draw_dtype(g, types | (tn_maybe(g) ? TN_ONLY(F32) : 0)));
  }
}

static void quantize(tn_generator *g) {
  const tn_term *x = any(g);
  if (!strcmp(g->op_type, "DynamicQuantizeLinear")) {
    TN_APPLY_MANY(g, 3, g->op_type, "", x);
    return;
  }
  const tn_term *scale = tn_number(g, TN_F32, tn_maybe(g) ? 1 : tn_draw(g, 1, 9) / 40.0);
  tn_dtype dtype = tn_draw_dtype(g, TN_INT8S | (g->opset >= 21 ? TN_ONLY(I16) | TN_ONLY(U16) : 0));
  const tn_term *zero = tn_number(g, dtype, tn_draw(g, 0, 9));
  x = TN_APPLY(g, "QuantizeLinear", "", x, scale, zero);
  if (tn_maybe(g)) TN_APPLY(g, "DequantizeLinear", "", x, scale, zero);
}

// Only digits below the radix have a defined result.
static void pack(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, TN_MAX_RANK, 0);
  int axis = tn_draw(g, 0, x->type.rank - 1), radix = tn_draw(g, 2, 40);
  const char *way = TN_SPELL(g, "axis=%d radix=%d group_size=%d", axis, radix, tn_draw(g, 1, 5));
  x = TN_APPLY(g, "Mod", "", x, tn_number(g, TN_U8, radix));
  const tn_term *words =
      TN_APPLY(g, "Pack", TN_SPELL(g, "%s output_type=%d", way, tn_maybe(g) ? TN_U8 : TN_U32), x);
  if (strcmp(g->op_type, "Unpack") != 0) return;
  const tn_term *count =
      TN_APPLY(g, "Gather", "", TN_APPLY(g, "Shape", "", x), tn_number(g, TN_I64, axis));
  TN_APPLY(g, "Unpack", way, words, count);
}

static void reduce(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, TN_MAX_RANK, 0);
  int rank = x->type.rank, first = tn_draw(g, 0, rank - 1), second = tn_draw(g, 0, rank - 1);
  const char *axes =
      first == second ? TN_SPELL(g, "[%d]", first - rank) : TN_SPELL(g, "[%d,%d]", first, second);
  const char *attributes = TN_SPELL(g, "keepdims=%d", tn_maybe(g));
  TN_APPLY(g, g->op_type, attributes, x,
           tn_draw(g, 0, 7) ? tn_integers(g, tn_maybe(g) ? axes : "[-1]") : NULL);
}

static void along_axis(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, TN_MAX_RANK, 0);
  const char *attributes = TN_SPELL(g, "axis=%d", tn_draw_axis(g, x->type.rank));
  if (!strncmp(g->op_type, "Arg", 3)) {
    attributes = TN_SPELL(g, "%s keepdims=%d", attributes, tn_maybe(g));
    attributes = TN_SPELL(g, "%s select_last_index=%d", attributes, tn_maybe(g));
  }
  TN_APPLY(g, g->op_type, attributes, x);
}

static void cumulate(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, TN_MAX_RANK, 0);
  int flags = tn_draw(g, 0, 3);
  TN_APPLY(g, "CumSum", TN_SPELL(g, "exclusive=%d reverse=%d", flags & 1, flags >> 1), x,
           tn_number(g, TN_I64, tn_draw_axis(g, x->type.rank)));
}

static void draw_like(tn_generator *g) {
  tn_insist(g, !g->is_portable);
  const tn_term *x = any(g);
  if (tn_maybe(g)) x = tn_weights(g, x->type.dtype, "3,4", 0, 1);
  const tn_term *drawn = TN_APPLY(g, g->op_type, "", x);
  if (tn_maybe(g)) TN_APPLY(g, "Sub", "", drawn, TN_APPLY(g, g->op_type, "", x));
}

const tn_recipe tn_arithmetic_recipes[] = {
    {"Exp Log Sqrt Reciprocal Tanh Sigmoid Erf Sin Cos Tan Atan Sinh Cosh Asinh Softplus Softsign "
     "Mish HardSwish Selu Shrink IsNaN Swish",
     TN_FLOATS, unary, 22},
    {"Expm1 Log1p", TN_FLOATS, unary, 4},
    {"Floor Ceil Round", TN_FLOATS, unary, 3},
    {"IsInf", TN_WIDE_FLOATS, unary, 1},
    {"Abs Sign", TN_NUMBERS, unary, 2},
    {"Neg Relu", TN_NUMBERS & ~TN_UNSIGNEDS, unary, 4},
    {"Not", TN_ONLY(BOOL), unary, 1},
    {"BitwiseNot", TN_INTEGERS, unary, 1},
    {"Identity", TN_MOVABLE, unary, 1},
    {"Dropout", TN_FLOATS, unary, 1},
    {"Elu LeakyRelu HardSigmoid ThresholdedRelu", TN_FLOATS, with_alpha, 4},
    {"Celu", TN_ONLY(F32), with_alpha, 1},
    {"Log Sqrt Acosh", TN_FLOATS, of_positive, 3},
    {"Asin Acos Atanh", TN_FLOATS, of_fraction, 3},
    {"Asin Acos Atanh Acosh", TN_FLOATS, unary, 0},
    {"Gelu", TN_FLOATS, gelu, 1},
    {"GeGLU SwiGLU", TN_FLOATS, gate, 4},
    {"Add Sub Mul", TN_NUMBERS, binary, 18},
    {"Less LessOrEqual Greater GreaterOrEqual", TN_NUMBERS, binary, 4},
    {"Equal", TN_NUMBERS | TN_ONLY(BOOL), binary, 1},
    {"And Or Xor", TN_ONLY(BOOL), binary, 3},
    {"BitwiseAnd BitwiseOr BitwiseXor", TN_INTEGERS, binary, 3},
    {"PRelu", TN_FLOATS, binary, 1},
    {"StringConcat", TN_ONLY(STRING), binary, 1},
    {"Min Max", TN_NUMBERS, variadic, 4},
    {"Sum Mean", TN_FLOATS, variadic, 2},
    {"Div Mod", TN_FLOATS, divide, 4},
    {"Div Mod", TN_INTEGERS, divide, 4},
    {"Pow", TN_FLOATS, power, 3},
    {"BitShift", TN_UNSIGNEDS, shift, 1},
    {"Clip", TN_NUMBERS, clip, 2},
    {"Where", TN_MOVABLE, where, 4},
    {"Cast Cast Cast CastLike", TN_NUMBERS | TN_ONLY(BOOL), cast, 8},
    {"QuantizeLinear QuantizeLinear DynamicQuantizeLinear", TN_ONLY(F32), quantize, 3},
    {"DequantizeLinear", TN_ONLY(F32), quantize, 0},
    {"Pack Unpack", TN_ONLY(U8), pack, 3},
    {"ReduceSum ReduceSum ReduceProd ReduceL1 ReduceSumSquare", TN_SUMMABLE, reduce, 5},
    {"ReduceMax ReduceMin", TN_SUMMABLE | TN_INT8S, reduce, 4},
    {"ReduceMean ReduceL2 ReduceLogSum ReduceLogSumExp", TN_FLOATS, reduce, 4},
    {"Softmax Softmax LogSoftmax Hardmax LpNormalization", TN_FLOATS, along_axis, 5},
    {"LogCumSumExp", TN_FLOATS, along_axis, 2},
    {"ArgMax ArgMin", TN_NUMBERS, along_axis, 2},
    {"CumSum", TN_SUMMABLE, cumulate, 2},
    {"RandomUniformLike RandomNormalLike Bernoulli", TN_WIDE_FLOATS, draw_like, 3},
    {0},
};
