// codegen/math/formula.h: a short notation for the formulas in this folder.
//
// The names have no prefix because no other folder includes this. Formulas must keep their
// accuracy whether or not mul_add() is fused.
#ifndef TENON_CODEGEN_MATH_FORMULA_H
#define TENON_CODEGEN_MATH_FORMULA_H

#include <math.h>

#include "codegen/math/constants.h"
#include "codegen/math/math.h"

// Where to emit, and in which float type.
typedef struct tn_formula {
  tn_loop_builder *b;
  const tn_target *target;
  tn_dtype dtype;       // f32 or f64,
  tn_dtype bits_dtype;  // and the signed integer as wide.
  int mantissa_bits;
  int bias;
  const tn_math_constants *constants;
} tn_formula;

tn_ref tn_math_exp(const tn_formula *f, tn_ref x);
tn_ref tn_math_falling_exp(const tn_formula *f, tn_ref x);
tn_ref tn_math_sigmoid(const tn_formula *f, tn_ref x);
tn_ref tn_math_expm1(const tn_formula *f, tn_ref x);
tn_ref tn_math_tanh(const tn_formula *f, tn_ref x);
tn_ref tn_math_erf(const tn_formula *f, tn_ref x);
tn_ref tn_math_log(const tn_formula *f, tn_ref x);
tn_ref tn_math_log1p(const tn_formula *f, tn_ref x);
tn_ref tn_math_sin(const tn_formula *f, tn_ref x);
tn_ref tn_math_cos(const tn_formula *f, tn_ref x);
tn_ref tn_math_atan(const tn_formula *f, tn_ref x);
tn_ref tn_math_pow(const tn_formula *f, tn_ref x, tn_ref y);
tn_ref tn_math_rem(const tn_formula *f, tn_ref x, tn_ref y);

static inline tn_formula formula_for(tn_loop_builder *b, const tn_target *target, tn_dtype dtype) {
  if (dtype == TN_F32) return (tn_formula){b, target, dtype, TN_I32, 23, 127, &tn_f32_constants};
  return (tn_formula){b, target, dtype, TN_I64, 52, 1023, &tn_f64_constants};
}

#define TN_NOTATION(name, op)                                          \
  static inline tn_ref name(const tn_formula *f, tn_ref x, tn_ref y) { \
    return tn_loop_binary(f->b, TN_LOOP_##op, x, y);                   \
  }
TN_NOTATION(add, ADD)
TN_NOTATION(sub, SUB)
TN_NOTATION(mul, MUL)
TN_NOTATION(divide, DIV)
TN_NOTATION(at_most, MIN)  // These two keep a NaN in x.
TN_NOTATION(at_least, MAX)
TN_NOTATION(bit_and, AND)
TN_NOTATION(bit_or, OR)
TN_NOTATION(bit_xor, XOR)
TN_NOTATION(equal, EQ)
TN_NOTATION(unequal, NE)
TN_NOTATION(less, LT)
#undef TN_NOTATION

static inline tn_ref number(const tn_formula *f, double value) {
  return tn_loop_float(f->b, f->dtype, value);
}

static inline tn_ref integer(const tn_formula *f, int64_t value) {
  return tn_loop_bits(f->b, f->bits_dtype, value);
}

static inline tn_ref mul_add(const tn_formula *f, tn_ref x, tn_ref y, tn_ref addend) {
  return tn_loop_fma(f->b, x, y, addend);
}

static inline tn_ref pick(const tn_formula *f, tn_ref condition, tn_ref x, tn_ref y) {
  return tn_loop_select(f->b, condition, x, y);
}

static inline tn_ref negate(const tn_formula *f, tn_ref x) {
  return tn_loop_unary(f->b, TN_LOOP_NEG, x);
}

static inline tn_ref absolute(const tn_formula *f, tn_ref x) {
  return tn_loop_unary(f->b, TN_LOOP_ABS, x);
}

static inline tn_ref nearest(const tn_formula *f, tn_ref x) {
  return tn_loop_unary(f->b, TN_LOOP_ROUND, x);
}

static inline tn_ref clamp(const tn_formula *f, tn_ref x, double low, double high) {
  return at_most(f, at_least(f, x, number(f, low)), number(f, high));
}

static inline tn_ref shift_left(const tn_formula *f, tn_ref x, int count) {
  return tn_loop_binary(f->b, TN_LOOP_SHL, x, tn_loop_bits(f->b, tn_loop_dtype(f->b, x), count));
}

static inline tn_ref shift_right(const tn_formula *f, tn_ref x, int count) {
  return tn_loop_binary(f->b, TN_LOOP_SHR, x, tn_loop_bits(f->b, tn_loop_dtype(f->b, x), count));
}

static inline tn_ref to_bits(const tn_formula *f, tn_ref x) {
  return tn_loop_bitcast(f->b, x, f->bits_dtype);
}

static inline tn_ref from_bits(const tn_formula *f, tn_ref bits) {
  return tn_loop_bitcast(f->b, bits, f->dtype);
}

// Negates `value` where the sign bit of `source` is set.
static inline tn_ref times_sign(const tn_formula *f, tn_ref value, tn_ref source) {
  tn_ref sign = bit_and(f, to_bits(f, source), to_bits(f, number(f, -0.0)));
  return from_bits(f, bit_xor(f, to_bits(f, value), sign));
}

// Adding this to a small number rounds it to an integer, which is left in the sum's low bits.
static inline double rounding_shifter(const tn_formula *f) {
  return ldexp(1.5, f->mantissa_bits);
}

static inline tn_ref polynomial(const tn_formula *f, const tn_polynomial *p, tn_ref x) {
  tn_ref sum = number(f, p->coefficients[0]);
  for (int k = 1; k < p->count; k++) sum = mul_add(f, sum, x, number(f, p->coefficients[k]));
  return sum;
}

// A number of twice the precision, as a sum that is not carried out.
typedef struct tn_pair {
  tn_ref high;
  tn_ref low;
} tn_pair;

// Knuth's two-sum.
static inline tn_pair exact_sum(const tn_formula *f, tn_ref x, tn_ref y) {
  tn_ref sum = add(f, x, y);
  tn_ref y_share = sub(f, sum, x);
  tn_ref x_error = sub(f, x, sub(f, sum, y_share));
  return (tn_pair){sum, add(f, x_error, sub(f, y, y_share))};
}

static inline tn_pair pair_plus(const tn_formula *f, tn_pair x, tn_ref y) {
  tn_pair sum = exact_sum(f, x.high, y);
  return (tn_pair){sum.high, add(f, sum.low, x.low)};
}

// Veltkamp's split into two halves, whose products with other such halves are exact.
static inline tn_pair halves(const tn_formula *f, tn_ref x) {
  tn_ref scaled = mul(f, x, number(f, ldexp(1, f->mantissa_bits / 2 + 1) + 1));
  tn_ref high = sub(f, scaled, sub(f, scaled, x));
  return (tn_pair){high, sub(f, x, high)};
}

#endif
