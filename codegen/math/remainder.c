// fmod, exactly: with x = p 2^(k + e) and y = q 2^e for integers p and q, the remainder is
// (p 2^k mod q) 2^e. Long division brings down as many of the k bits at a time as a word holds.
#include "codegen/math/formula.h"

typedef struct unpacked {
  tn_ref significand;  // A u64.
  tn_ref exponent;     // Biased, and 1 for a subnormal.
} unpacked;

static unpacked unpack(const tn_formula *f, tn_ref magnitude) {
  tn_ref bits = to_bits(f, magnitude);
  tn_ref exponent = at_least(f, shift_right(f, bits, f->mantissa_bits), integer(f, 1));
  tn_ref significand =
      sub(f, bits, shift_left(f, sub(f, exponent, integer(f, 1)), f->mantissa_bits));
  return (unpacked){tn_loop_convert(f->b, significand, TN_U64), exponent};
}

static tn_ref largest_lane(const tn_formula *f, tn_ref x) {
  for (int distance = tn_loop_lanes(f->b, x) / 2; distance > 0; distance /= 2)
    x = at_least(f, x, tn_loop_swap(f->b, x, distance));
  return tn_loop_lane(f->b, x, 0);
}

// p 2^k mod q, for an i64 k. A lane that has finished goes on with no bits, which changes nothing.
static tn_ref shifted_remainder(const tn_formula *f, tn_ref p, tn_ref k, tn_ref q) {
  tn_loop_builder *b = f->b;
  int step = 63 - f->mantissa_bits;
  tn_ref zero = tn_loop_int(b, 0);
  tn_ref rest = tn_loop_variable(b, tn_loop_splat(b, p, tn_loop_lanes(b, k)));
  tn_ref done = tn_loop_for(b, zero, add(f, largest_lane(f, k), tn_loop_int(b, 1)), step);
  tn_ref count = at_most(f, at_least(f, sub(f, k, done), zero), tn_loop_int(b, step));
  tn_ref shifted =
      tn_loop_binary(b, TN_LOOP_SHL, tn_loop_get(b, rest), tn_loop_convert(b, count, TN_U64));
  tn_loop_set(b, rest, tn_loop_binary(b, TN_LOOP_REM, shifted, q));
  tn_loop_end(b);
  return tn_loop_get(b, rest);
}

tn_ref tn_math_rem(const tn_formula *f, tn_ref x, tn_ref y) {
  tn_loop_builder *b = f->b;
  tn_ref a = absolute(f, x);
  tn_ref modulus = absolute(f, y);
  tn_ref defined = bit_and(f, less(f, a, number(f, INFINITY)), less(f, number(f, 0), modulus));
  unpacked dividend = unpack(f, pick(f, defined, a, number(f, 1)));
  unpacked divisor = unpack(f, pick(f, defined, modulus, number(f, 1)));
  tn_ref gap = tn_loop_convert(b, sub(f, dividend.exponent, divisor.exponent), TN_I64);
  tn_ref rest = shifted_remainder(f, dividend.significand, gap, divisor.significand);

  rest = tn_loop_convert(b, tn_loop_convert(b, rest, f->bits_dtype), f->dtype);
  rest = mul(f, rest, number(f, ldexp(1, -f->mantissa_bits)));
  rest = mul(f, rest, from_bits(f, shift_left(f, divisor.exponent, f->mantissa_bits)));
  rest = pick(f, less(f, a, modulus), x, times_sign(f, rest, x));
  return pick(f, defined, rest, number(f, NAN));
}
