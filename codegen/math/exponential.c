// The functions that rest on e^x = 2^n e^r, with |r| <= ln(2)/2, and on ln(2^n m) = n ln(2) +
// ln(m), with m between sqrt(1/2) and sqrt(2).
#include "base/values/element.h"
#include "codegen/math/formula.h"

// ---- Exponentials

typedef struct exp_argument {
  tn_ref n;
  tn_ref biased;  // Its low bits are n plus the bias that was asked for.
  tn_ref exact;   // x minus n times the first part of ln(2).
  tn_ref r;
} exp_argument;

static exp_argument reduce_exp(const tn_formula *f, tn_ref x, int bias) {
  tn_ref shifter = number(f, rounding_shifter(f) + bias);
  tn_ref shifted = mul_add(f, x, number(f, M_LOG2E), shifter);
  tn_ref n = sub(f, shifted, shifter);
  tn_ref exact = mul_add(f, n, number(f, -f->constants->ln2[0]), x);
  tn_ref r = mul_add(f, n, number(f, -f->constants->ln2[1]), exact);
  return (exp_argument){n, to_bits(f, shifted), exact, r};
}

static tn_ref power_of_two(const tn_formula *f, tn_ref biased) {
  return from_bits(f, shift_left(f, biased, f->mantissa_bits));
}

// At the lower end, both factors of scale_widely() are zero. So a masked score in a softmax
// never underflows, which some processors handle in slow microcode.
static tn_ref clamp_exp(const tn_formula *f, tn_ref x) {
  return clamp(f, x, -2 * f->bias * M_LN2, (f->bias + 1.25) * M_LN2);
}

// x 2^n, given n plus twice the bias. Two steps reach the subnormals and infinity.
static tn_ref scale_widely(const tn_formula *f, tn_ref x, tn_ref biased) {
  tn_ref half = shift_right(f, biased, 1);
  tn_ref partly = mul(f, x, power_of_two(f, half));
  return mul(f, partly, power_of_two(f, sub(f, biased, half)));
}

tn_ref tn_math_exp(const tn_formula *f, tn_ref x) {
  exp_argument a = reduce_exp(f, clamp_exp(f, x), 2 * f->bias);
  tn_ref one = number(f, 1);
  tn_ref slope = mul_add(f, polynomial(f, &f->constants->exp, a.r), a.r, one);
  return scale_widely(f, mul_add(f, slope, a.r, one), a.biased);
}

// Times 2 to this, every number down to half the least subnormal is a normal one.
static int headroom(const tn_formula *f) {
  return f->mantissa_bits + 9;
}

// For an x that is not large. One step then scales it, whose factor is zero at the lower end.
static exp_argument reduce_with_headroom(const tn_formula *f, tn_ref x) {
  int bias = f->bias + headroom(f);
  return reduce_exp(f, at_least(f, x, number(f, -bias * M_LN2)), bias);
}

tn_ref tn_math_falling_exp(const tn_formula *f, tn_ref x) {
  exp_argument a = reduce_with_headroom(f, x);
  tn_polynomial p = f->constants->exp;
  p.coefficients[p.count++] = 1;
  p.coefficients[p.count++] = 1;
  for (int k = 0; k < p.count; k++) p.coefficients[k] = ldexp(p.coefficients[k], -headroom(f));
  return mul(f, polynomial(f, &p, a.r), power_of_two(f, a.biased));
}

// (e^x - 1) 2^exponent, while 2^(n + exponent) is a normal number.
static tn_ref scaled_expm1(const tn_formula *f, tn_ref x, int exponent) {
  exp_argument a = reduce_exp(f, x, f->bias + exponent);
  tn_ref square = mul(f, a.r, a.r);
  tn_ref near_zero = mul_add(f, square, polynomial(f, &f->constants->exp, a.r), a.r);
  tn_ref scale = power_of_two(f, a.biased);
  return mul_add(f, scale, near_zero, sub(f, scale, number(f, ldexp(1, exponent))));
}

// Beyond this, e^-x is lost beside 1.
static double negligible_exponent(const tn_formula *f) {
  return (f->mantissa_bits + 4) * M_LN2;
}

tn_ref tn_math_expm1(const tn_formula *f, tn_ref x) {
  tn_ref half = scaled_expm1(f, clamp(f, x, -negligible_exponent(f), (f->bias + 1.25) * M_LN2), -1);
  tn_ref tiny = less(f, absolute(f, x), number(f, ldexp(1, -f->mantissa_bits - 2)));
  return pick(f, tiny, x, add(f, half, half));
}

// tanh(x) = (e^2x - 1) / (e^2x - 1 + 2)
tn_ref tn_math_tanh(const tn_formula *f, tn_ref x) {
  tn_ref a = at_most(f, absolute(f, x), number(f, negligible_exponent(f) / 2));
  tn_ref grown = scaled_expm1(f, add(f, a, a), 0);
  return times_sign(f, divide(f, grown, add(f, grown, number(f, 2))), x);
}

// e^x / (e^x + 1). With c = r coth(r/2), e^r is (c + r) / (c - r). That takes far fewer terms than
// a polynomial, and its division merges with the other one.
tn_ref tn_math_sigmoid(const tn_formula *f, tn_ref x) {
  exp_argument a = reduce_with_headroom(f, at_most(f, x, number(f, negligible_exponent(f))));
  tn_ref square = mul(f, a.r, a.r);
  tn_ref c = mul_add(f, polynomial(f, &f->constants->coth, square), square, number(f, 2));
  tn_ref power = mul(f, add(f, c, a.r), power_of_two(f, a.biased));
  return divide(f, power, mul_add(f, sub(f, c, a.r), number(f, ldexp(1, headroom(f))), power));
}

// Where one register holds a coefficient of every piece, and each lane picks its own.
static tn_ref piecewise_erf(const tn_formula *f, tn_ref x) {
  const tn_piecewise *p = &tn_erf_pieces;
  tn_ref a = at_most(f, absolute(f, x), number(f, (TN_PIECES - 1) * p->step));
  tn_ref shifter = number(f, rounding_shifter(f));
  tn_ref shifted = mul_add(f, a, number(f, 1 / p->step), shifter);
  tn_ref t = mul_add(f, sub(f, shifted, shifter), number(f, -p->step), a), sum = 0;
  for (int term = 0; term < TN_PIECE_TERMS; term++) {
    tn_ref table = tn_loop_splat(f->b, number(f, 0), TN_PIECES);
    for (int k = 0; k < TN_PIECES; k++)
      table = tn_loop_insert(f->b, table, number(f, p->coefficients[k][term]), k);
    tn_ref coefficient = tn_loop_lookup(f->b, table, to_bits(f, shifted));
    sum = term ? mul_add(f, sum, t, coefficient) : coefficient;
  }
  return times_sign(f, sum, x);
}

// GELU's inner loop, so it is kept short: u / sqrt(1 + u^2) hides most of the error in u, keeps the
// sign, and never passes 1. At the clamp, u^2 is large enough to swallow the 1.
static tn_ref single_erf(const tn_formula *f, tn_ref x) {
  x = clamp(f, x, -4.25, 4.25);
  tn_ref u = mul_add(f, x, polynomial(f, &f->constants->erf_slope, mul(f, x, x)), x);
  return divide(f, u, tn_loop_unary(f->b, TN_LOOP_SQRT, mul_add(f, u, u, number(f, 1))));
}

// erf(x) = -(e^ln(erfc(x)) - 1), and that logarithm is smooth enough for one polynomial.
tn_ref tn_math_erf(const tn_formula *f, tn_ref x) {
  bool holds_pieces = f->target->machine.vector_bytes >= TN_PIECES * (int)sizeof(float);
  if (f->dtype == TN_F32) return holds_pieces ? piecewise_erf(f, x) : single_erf(f, x);
  tn_ref a = at_most(f, absolute(f, x), number(f, 6));
  tn_ref decay = mul_add(f, a, polynomial(f, &f->constants->erfc_log, a), a);
  return times_sign(f, absolute(f, scaled_expm1(f, negate(f, decay), 0)), x);
}

// ---- Logarithms

typedef struct log_argument {
  tn_ref n;
  tn_ref excess;  // m - 1, which is exact.
} log_argument;

// For a positive, finite x.
static log_argument reduce_log(const tn_formula *f, tn_ref x) {
  tn_ref subnormal = less(f, x, number(f, ldexp(1, 1 - f->bias)));
  tn_ref bits = to_bits(f, pick(f, subnormal, mul(f, x, number(f, ldexp(1, f->mantissa_bits))), x));
  tn_ref exponent =
      shift_right(f, sub(f, bits, to_bits(f, number(f, M_SQRT1_2))), f->mantissa_bits);
  tn_ref m = from_bits(f, sub(f, bits, shift_left(f, exponent, f->mantissa_bits)));
  tn_ref n = tn_loop_convert(f->b, tn_loop_convert(f->b, exponent, TN_I32), f->dtype);
  n = pick(f, subnormal, sub(f, n, number(f, f->mantissa_bits)), n);
  return (log_argument){n, sub(f, m, number(f, 1))};
}

// ln(x) + correction. With e = m - 1 and s = e / (2 + e), 2s is e - s e, so the exact e leads.
static tn_ref corrected_log(const tn_formula *f, tn_ref x, tn_ref correction) {
  log_argument a = reduce_log(f, x);
  tn_ref s = divide(f, a.excess, add(f, a.excess, number(f, 2)));
  tn_ref square = mul(f, s, s);
  tn_ref bend = mul_add(f, square, polynomial(f, &f->constants->log, square), negate(f, a.excess));
  tn_ref small = mul_add(f, s, bend, mul_add(f, a.n, number(f, f->constants->ln2[1]), correction));
  tn_ref result = mul_add(f, a.n, number(f, f->constants->ln2[0]), add(f, a.excess, small));
  result = pick(f, less(f, x, number(f, INFINITY)), result, x);
  result = pick(f, less(f, x, number(f, 0)), number(f, NAN), result);
  return pick(f, equal(f, x, number(f, 0)), number(f, -INFINITY), result);
}

tn_ref tn_math_log(const tn_formula *f, tn_ref x) {
  return corrected_log(f, x, number(f, -0.0));
}

tn_ref tn_math_log1p(const tn_formula *f, tn_ref x) {
  tn_ref sum = add(f, x, number(f, 1));
  tn_ref lost = sub(f, x, sub(f, sum, number(f, 1)));
  tn_ref result = corrected_log(f, sum, divide(f, lost, sum));
  return pick(f, equal(f, sum, number(f, 1)), x, result);
}

// ---- Powers. e^(y ln x) magnifies the logarithm's error hundreds of times, so f32 goes through
// f64 and f64 through pairs. The spare bits also make an exactly representable power exact.

// Dekker's product, where there is no fused multiply-add.
static tn_pair exact_product(const tn_formula *f, tn_ref x, tn_ref y) {
  tn_ref product = mul(f, x, y);
  tn_ref error = negate(f, product);
  if (f->target->has_fma) return (tn_pair){product, mul_add(f, x, y, error)};
  tn_pair left = halves(f, x);
  tn_pair right = halves(f, y);
  error = mul_add(f, left.high, right.high, error);
  error = mul_add(f, left.high, right.low, error);
  error = mul_add(f, left.low, right.high, error);
  return (tn_pair){product, mul_add(f, left.low, right.low, error)};
}

static tn_pair pair_times(const tn_formula *f, tn_pair x, tn_pair y) {
  tn_pair product = exact_product(f, x.high, y.high);
  return (tn_pair){product.high, mul_add(f, x.high, y.low, mul_add(f, x.low, y.high, product.low))};
}

static tn_pair pair_quotient(const tn_formula *f, tn_ref x, tn_pair y) {
  tn_ref quotient = divide(f, x, y.high);
  tn_pair back = exact_product(f, quotient, y.high);
  tn_ref rest = sub(f, sub(f, x, back.high), mul_add(f, quotient, y.low, back.low));
  return (tn_pair){quotient, divide(f, rest, y.high)};
}

static tn_pair pair_log(const tn_formula *f, tn_ref x) {
  log_argument a = reduce_log(f, x);
  tn_pair s = pair_quotient(f, a.excess, exact_sum(f, a.excess, number(f, 2)));
  tn_pair square = pair_times(f, s, s);
  tn_ref z = add(f, square.high, square.low);
  tn_pair two_thirds = {number(f, 2.0 / 3), number(f, 0x1p-53 / 3)};
  tn_pair sum = pair_plus(f, two_thirds, mul(f, z, polynomial(f, &f->constants->log_tail, z)));
  sum = pair_times(f, s, pair_plus(f, pair_times(f, square, sum), number(f, 2)));
  for (int part = 0; part < 2; part++)
    sum = pair_plus(f, sum, mul(f, a.n, number(f, f->constants->ln2[part])));
  return sum;
}

static tn_ref pair_exp(const tn_formula *f, tn_pair x) {
  tn_ref high = clamp_exp(f, x.high);
  tn_ref low = pick(f, equal(f, high, x.high), x.low, number(f, 0));
  exp_argument a = reduce_exp(f, high, 2 * f->bias);
  tn_pair r = exact_sum(f, a.exact, mul_add(f, a.n, number(f, -f->constants->ln2[1]), low));
  tn_pair sum = exact_sum(f, number(f, 1), r.high);
  tn_ref square = mul(f, r.high, r.high);
  tn_ref small = mul_add(f, r.low, sum.high, sum.low);
  small = mul_add(f, square, polynomial(f, &f->constants->exp, r.high), small);
  return scale_widely(f, add(f, sum.high, small), a.biased);
}

// For a positive, finite x.
static tn_ref positive_pow(const tn_formula *f, tn_ref x, tn_ref y) {
  y = clamp(f, y, -0x1p64, 0x1p64);  // As good as infinite, and its product with 0 is 0.
  if (f->dtype == TN_F64)
    return pair_exp(f, pair_times(f, pair_log(f, x), (tn_pair){y, number(f, 0)}));
  tn_formula wide = formula_for(f->b, f->target, TN_F64);
  tn_ref logarithm = tn_math_log(&wide, tn_loop_convert(f->b, x, TN_F64));
  tn_ref power = tn_math_exp(&wide, mul(&wide, logarithm, tn_loop_convert(f->b, y, TN_F64)));
  return tn_loop_convert(f->b, power, TN_F32);
}

static bool is_number(const tn_formula *f, tn_ref x, double value) {
  int64_t bits;
  return tn_loop_is_constant(f->b, x, &bits) && tn_element_as_double(f->dtype, &bits, 0) == value;
}

// The powers of LayerNorm and GELU, as accurate as any other; 0 for the rest.
static tn_ref common_pow(const tn_formula *f, tn_ref x, tn_ref y) {
  if (is_number(f, y, 2)) return mul(f, x, x);
  if (!is_number(f, y, 3) || f->dtype != TN_F32) return 0;
  tn_ref wide = tn_loop_convert(f->b, x, TN_F64);
  return tn_loop_convert(f->b, mul(f, mul(f, wide, wide), wide), TN_F32);
}

tn_ref tn_math_pow(const tn_formula *f, tn_ref x, tn_ref y) {
  tn_ref result = common_pow(f, x, y);
  if (result) return result;

  tn_ref zero = number(f, 0);
  tn_ref one = number(f, 1);
  tn_ref infinity = number(f, INFINITY);
  tn_ref a = absolute(f, x);
  tn_ref undefined = bit_and(f, less(f, x, zero), unequal(f, nearest(f, y), y));
  result = pick(f, undefined, number(f, NAN), positive_pow(f, a, y));

  tn_ref shrinks = unequal(f, less(f, a, one), less(f, y, zero));
  tn_ref extreme = bit_or(f, equal(f, a, zero), equal(f, a, infinity));
  result = pick(f, extreme, pick(f, shrinks, zero, infinity), result);

  tn_ref half = mul(f, y, number(f, 0.5));
  tn_ref odd = equal(f, absolute(f, sub(f, half, nearest(f, half))), number(f, 0.5));
  result = pick(f, odd, times_sign(f, result, x), result);
  result = pick(f, bit_or(f, unequal(f, x, x), unequal(f, y, y)), number(f, NAN), result);
  return pick(f, bit_or(f, equal(f, x, one), equal(f, y, zero)), one, result);
}
