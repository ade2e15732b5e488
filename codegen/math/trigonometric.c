// Sine and cosine write |x| as n pi/2 + r with |r| <= pi/4. That is done in f64 for both types,
// because r may be all that is left after dozens of bits cancel.
#include "codegen/math/formula.h"

enum {
  DIGIT_BITS = 24,  // Of tn_two_over_pi_digits.
  DIGITS_USED = 9,  // Enough for the double that comes nearest to a multiple of pi/2.
};

// Below this, n times a 33-bit part of pi/2 is exact.
static const double moderate_limit = 0x1p20;

typedef struct angle {
  tn_ref n;  // Only its remainder by 4 counts.
  tn_ref r;
} angle;

// Cody and Waite's reduction.
static angle reduce_moderate(const tn_formula *f, tn_ref x, tn_dtype result) {
  const double *parts = tn_half_pi_parts;
  tn_ref n = nearest(f, mul(f, x, number(f, M_2_PI)));
  tn_pair r = {mul_add(f, n, number(f, -parts[0]), x), number(f, 0)};
  if (result == TN_F32) return (angle){n, mul_add(f, n, number(f, -parts[1] - parts[2]), r.high)};
  for (int k = 1; k < TN_COUNT_OF(tn_half_pi_parts); k++)
    r = pair_plus(f, r, mul(f, n, number(f, -parts[k])));
  return (angle){n, add(f, r.high, r.low)};
}

static tn_ref store_digits(tn_loop_builder *b, int count) {
  int size = tn_dtype_size(TN_I32);
  tn_ref table = tn_loop_leaf(b, TN_LOOP_LOCAL, (int64_t)count * size);
  for (int k = 0; k < count; k++) {
    tn_ref place = tn_loop_offset(b, table, tn_loop_int(b, k), size);
    tn_loop_store(b, place, tn_loop_bits(b, TN_I32, tn_two_over_pi_digits[k]), 0);
  }
  return table;
}

// Variables that hold a sum of quarter turns, as a whole number and a fraction.
typedef struct turns {
  tn_ref whole;
  tn_pair fraction;
} turns;

static void add_turns(const tn_formula *f, const turns *sum, tn_ref term) {
  tn_loop_builder *b = f->b;
  term = mul_add(f, nearest(f, mul(f, term, number(f, 0.25))), number(f, -4), term);
  tn_pair fraction = {tn_loop_get(b, sum->fraction.high), tn_loop_get(b, sum->fraction.low)};
  fraction = pair_plus(f, fraction, term);
  tn_ref whole = nearest(f, fraction.high);
  fraction = exact_sum(f, sub(f, fraction.high, whole), fraction.low);
  tn_loop_set(b, sum->whole, add(f, tn_loop_get(b, sum->whole), whole));
  tn_loop_set(b, sum->fraction.high, fraction.high);
  tn_loop_set(b, sum->fraction.low, fraction.low);
}

// Payne and Hanek's reduction: x times 2/pi digit by digit, without the leading digits, which
// only add whole turns. `largest_exponent` bounds that of a finite x.
static angle reduce_huge(const tn_formula *f, tn_ref x, int largest_exponent) {
  tn_loop_builder *b = f->b;
  int spare = f->mantissa_bits + 2;
  int most_skipped = (largest_exponent - spare) / DIGIT_BITS;
  tn_ref table = store_digits(b, most_skipped + DIGITS_USED);
  tn_ref exponent = shift_right(f, to_bits(f, x), f->mantissa_bits);
  tn_ref skipped = divide(f, sub(f, exponent, integer(f, f->bias + spare)), integer(f, DIGIT_BITS));
  skipped = at_most(f, at_least(f, skipped, integer(f, 0)), integer(f, most_skipped));
  tn_ref shift = shift_left(f, mul(f, skipped, integer(f, DIGIT_BITS)), f->mantissa_bits);
  tn_pair parts = halves(f, from_bits(f, sub(f, to_bits(f, x), shift)));

  tn_ref zeros = tn_loop_splat(b, number(f, 0), tn_loop_lanes(b, x));
  turns sum = {tn_loop_variable(b, zeros),
               {tn_loop_variable(b, zeros), tn_loop_variable(b, zeros)}};
  tn_ref weight = tn_loop_variable(b, number(f, 1));
  tn_ref k = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, DIGITS_USED), 1);
  tn_loop_set(b, weight, mul(f, tn_loop_get(b, weight), number(f, ldexp(1, -DIGIT_BITS))));
  tn_ref digit =
      tn_loop_convert(b, tn_loop_gather(b, TN_I32, table, add(f, skipped, k), 0), TN_F64);
  digit = mul(f, digit, tn_loop_get(b, weight));
  add_turns(f, &sum, mul(f, parts.high, digit));
  add_turns(f, &sum, mul(f, parts.low, digit));
  tn_loop_end(b);

  tn_ref high = tn_loop_get(b, sum.fraction.high);
  tn_ref small = mul(f, tn_loop_get(b, sum.fraction.low), number(f, M_PI_2));
  small = mul_add(f, high, number(f, 2 * f->constants->quarter_pi[1]), small);
  return (angle){tn_loop_get(b, sum.whole), mul_add(f, high, number(f, M_PI_2), small)};
}

static angle reduce(const tn_formula *f, tn_ref x) {
  tn_loop_builder *b = f->b;
  tn_formula wide = formula_for(b, f->target, TN_F64);
  tn_ref a = absolute(f, x);
  angle moderate = reduce_moderate(&wide, tn_loop_convert(b, a, TN_F64), f->dtype);
  tn_ref n = tn_loop_variable(b, tn_loop_convert(b, moderate.n, TN_I32));
  tn_ref r = tn_loop_variable(b, tn_loop_convert(b, moderate.r, f->dtype));

  tn_ref is_huge =
      bit_and(f, less(f, number(f, moderate_limit), a), less(f, a, number(f, INFINITY)));
  tn_loop_if(b, tn_loop_any(b, is_huge));
  angle huge = reduce_huge(&wide, tn_loop_convert(b, a, TN_F64), f->bias);
  tn_loop_set(b, n, pick(f, is_huge, tn_loop_convert(b, huge.n, TN_I32), tn_loop_get(b, n)));
  tn_loop_set(b, r, pick(f, is_huge, tn_loop_convert(b, huge.r, f->dtype), tn_loop_get(b, r)));
  tn_loop_end(b);
  return (angle){tn_loop_convert(b, tn_loop_get(b, n), f->bits_dtype), tn_loop_get(b, r)};
}

// x + x^3 P(x^2) + small
static tn_ref odd_series(const tn_formula *f, const tn_polynomial *p, tn_ref x, tn_ref small) {
  tn_ref square = mul(f, x, x);
  return add(f, x, mul_add(f, mul(f, x, square), polynomial(f, p, square), small));
}

// sin(|x| + quarter_turns pi/2)
static tn_ref turned_sine(const tn_formula *f, tn_ref x, int quarter_turns) {
  angle a = reduce(f, x);
  tn_ref n = add(f, a.n, integer(f, quarter_turns));
  tn_ref square = mul(f, a.r, a.r);
  tn_ref sine = odd_series(f, &f->constants->sin, a.r, number(f, -0.0));
  tn_ref cosine = mul_add(f, square, polynomial(f, &f->constants->cos, square), number(f, 1));
  tn_ref even = equal(f, bit_and(f, n, integer(f, 1)), integer(f, 0));
  tn_ref half_turn = from_bits(f, shift_left(f, n, tn_dtype_bits(f->dtype) - 2));
  return times_sign(f, pick(f, even, sine, cosine), half_turn);
}

tn_ref tn_math_sin(const tn_formula *f, tn_ref x) {
  return times_sign(f, turned_sine(f, x, 0), x);
}

tn_ref tn_math_cos(const tn_formula *f, tn_ref x) {
  return turned_sine(f, x, 1);
}

// atan(a) = pi/4 + atan((a - 1) / (a + 1)) = pi/2 + atan(-1 / a), whichever has a small argument.
tn_ref tn_math_atan(const tn_formula *f, tn_ref x) {
  tn_ref a = absolute(f, x);
  tn_ref one = number(f, 1);
  tn_ref middle = less(f, number(f, M_SQRT2 - 1), a);
  tn_ref far = less(f, number(f, M_SQRT2 + 1), a);
  tn_ref numerator = pick(f, far, number(f, -1), pick(f, middle, sub(f, a, one), a));
  tn_ref denominator = pick(f, far, a, pick(f, middle, add(f, a, one), one));
  tn_ref eighths = pick(f, far, number(f, 2), pick(f, middle, one, number(f, 0)));
  const double *quarter_pi = f->constants->quarter_pi;
  tn_ref t = divide(f, numerator, denominator);
  tn_ref rest = odd_series(f, &f->constants->atan, t, mul(f, eighths, number(f, quarter_pi[1])));
  return times_sign(f, mul_add(f, eighths, number(f, quarter_pi[0]), rest), x);
}
