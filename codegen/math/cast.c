// A cast first widens its operand, exactly, to a type that kernels compute in, and then rounds
// once. Narrow floats are taken apart and put together as base/values/float_format.h describes
// them.
#include "base/values/float_format.h"
#include "codegen/emit/elementwise.h"
#include "codegen/math/formula.h"

// ---- From narrow floats, all of which fit an f32

// Whether the format is the formula's own with the mantissa cut short, as bf16 is f32.
static bool is_truncation(const tn_formula *f, const tn_float_format *format) {
  return format->bias == f->bias && format->has_infinity;
}

static tn_ref decode_magnitude(const tn_formula *f, const tn_float_format *format, tn_ref code) {
  int64_t one = INT64_C(1) << format->mantissa_bits;
  tn_ref rebased = add(f, code, integer(f, (f->bias - format->bias) * one));
  tn_ref normal = from_bits(f, shift_left(f, rebased, f->mantissa_bits - format->mantissa_bits));
  tn_ref unit = number(f, ldexp(1, 1 - format->bias - format->mantissa_bits));
  tn_ref lowest = format->no_zero ? number(f, ldexp(1, -format->bias))
                                  : mul(f, tn_loop_convert(f->b, code, f->dtype), unit);
  tn_ref value = pick(f, less(f, code, integer(f, one)), lowest, normal);
  value = pick(f, less(f, integer(f, format->largest), code), number(f, NAN), value);
  if (!format->has_infinity) return value;
  return pick(f, equal(f, code, integer(f, format->overflow)), number(f, INFINITY), value);
}

static tn_ref decode(const tn_formula *f, tn_ref x, tn_dtype from) {
  if (from == TN_F16 && f->target->has_half_conversions)
    return tn_loop_convert(f->b, tn_loop_bitcast(f->b, x, TN_F16), f->dtype);
  const tn_float_format *format = tn_float_format_of(from);
  tn_ref code = tn_loop_convert(f->b, x, f->bits_dtype);
  tn_ref at_top = from_bits(f, shift_left(f, code, tn_dtype_bits(f->dtype) - tn_dtype_bits(from)));
  if (is_truncation(f, format)) return at_top;
  if (!format->sign) return decode_magnitude(f, format, code);
  tn_ref magnitude = decode_magnitude(f, format, bit_and(f, code, integer(f, format->sign - 1)));
  tn_ref value = times_sign(f, magnitude, at_top);
  if (!format->unique_zero) return value;
  return pick(f, equal(f, code, integer(f, format->nan)), number(f, NAN), value);
}

// ---- To narrow floats

static tn_ref encode_magnitude(const tn_formula *f, const tn_float_format *format, tn_ref a) {
  // Just under half a unit, and one more where the last bit kept is odd, rounds ties to even.
  int dropped = f->mantissa_bits - format->mantissa_bits;
  tn_ref bits = to_bits(f, a);
  tn_ref odd = integer(f, 1);
  if (format->mantissa_bits > 0) odd = bit_and(f, shift_right(f, bits, dropped), odd);
  bits = add(f, add(f, bits, integer(f, (INT64_C(1) << (dropped - 1)) - 1)), odd);
  tn_ref code = shift_right(f, bits, dropped);
  if (is_truncation(f, format)) return code;

  code = sub(f, code, integer(f, (int64_t)(f->bias - format->bias) << format->mantissa_bits));
  code = pick(f, less(f, integer(f, format->largest), code), integer(f, format->overflow), code);
  if (format->no_zero) return at_least(f, code, integer(f, 0));
  // The last bit of this sum is worth one subnormal, so the addition does the rounding.
  tn_ref shifter = number(f, ldexp(1, 1 - format->bias + dropped));
  tn_ref subnormal = sub(f, to_bits(f, add(f, a, shifter)), to_bits(f, shifter));
  return pick(f, less(f, a, number(f, ldexp(1, 1 - format->bias))), subnormal, code);
}

static tn_ref encode(const tn_formula *f, tn_ref x, tn_dtype to) {
  if (to == TN_F16 && f->dtype == TN_F32 && f->target->has_half_conversions)
    return tn_loop_bitcast(f->b, tn_loop_convert(f->b, x, TN_F16), TN_U16);
  const tn_float_format *format = tn_float_format_of(to);
  tn_ref code = encode_magnitude(f, format, absolute(f, x));
  code = pick(f, unequal(f, x, x), integer(f, format->nan), code);
  tn_ref top = shift_right(f, to_bits(f, x), tn_dtype_bits(f->dtype) - tn_dtype_bits(to));
  tn_ref sign = bit_and(f, top, integer(f, format->sign));
  if (format->unique_zero)
    code = pick(f, equal(f, code, integer(f, 0)), code, bit_or(f, code, sign));
  else
    code = bit_xor(f, code, sign);
  return tn_loop_convert(f->b, code, tn_register_dtype(to));
}

// A float that a narrow one rounds as it would round the integer x itself. Past 53 bits, those
// that may not fit are folded into the lowest one that does.
static tn_ref sticky_float(tn_loop_builder *b, const tn_target *target, tn_ref x) {
  tn_dtype from = tn_loop_dtype(b, x);
  if (tn_dtype_bits(from) < 64)
    return tn_loop_convert(b, x, tn_dtype_bits(from) < 32 ? TN_F32 : TN_F64);
  tn_formula f = formula_for(b, target, TN_F64);
  tn_ref low = tn_loop_bits(b, from, 0x7ff);
  tn_ref folded = bit_or(&f, x, add(&f, bit_and(&f, x, low), low));
  folded = bit_and(&f, folded, tn_loop_unary(b, TN_LOOP_NOT, low));
  tn_ref magnitude = tn_loop_bitcast(b, absolute(&f, x), TN_U64);
  tn_ref fits = less(&f, magnitude, tn_loop_bits(b, TN_U64, INT64_C(1) << 53));
  return tn_loop_convert(b, pick(&f, fits, x, folded), TN_F64);
}

// ---- To integers

static tn_ref saturate(const tn_formula *f, tn_ref x, tn_dtype to) {
  bool is_signed = tn_dtype_is(to, TN_ANY_SIGNED);
  int bits = tn_dtype_bits(to) - is_signed;
  double end = ldexp(1, bits);
  x = is_signed ? at_least(f, pick(f, equal(f, x, x), x, number(f, 0)), number(f, -end))
                : at_least(f, number(f, 0), x);  // This way round, it makes 0 of a NaN.
  if (bits <= f->mantissa_bits && bits < 32) {
    tn_ref word = tn_loop_convert(f->b, at_most(f, x, number(f, end - 1)), TN_I32);
    return tn_loop_convert(f->b, word, tn_register_dtype(to));
  }
  tn_ref highest = tn_loop_bits(f->b, to, (int64_t)(UINT64_MAX >> (64 - bits)));
  return pick(f, less(f, x, number(f, end)), tn_loop_convert(f->b, x, to), highest);
}

tn_ref tn_math_wrap(tn_loop_builder *b, tn_ref x, tn_dtype to) {
  tn_dtype holder = tn_register_dtype(to);
  tn_ref spare = tn_loop_bits(b, holder, tn_dtype_bits(holder) - tn_dtype_bits(to));
  x = tn_loop_binary(b, TN_LOOP_SHL, tn_loop_convert(b, x, holder), spare);
  return tn_loop_binary(b, TN_LOOP_SHR, x, spare);
}

tn_ref tn_math_cast(tn_loop_builder *b, const tn_target *target, tn_ref x, tn_dtype from,
                    tn_dtype to) {
  if (from == to) return x;
  if (tn_dtype_is(from, TN_NARROW_FLOAT)) {
    tn_formula single = formula_for(b, target, TN_F32);
    x = decode(&single, x, from);
  }
  if (tn_dtype_is(to, TN_FLOAT | TN_LOGICAL)) return tn_loop_convert(b, x, to);

  bool to_float = tn_dtype_is(to, TN_NARROW_FLOAT);
  if (!tn_dtype_is(from, TN_ANY_FLOAT)) {
    if (!to_float) return tn_math_wrap(b, x, to);
    x = sticky_float(b, target, x);
  }
  // The lowest value of a format without zero is subnormal as an f32.
  if (to_float && tn_float_format_of(to)->no_zero) x = tn_loop_convert(b, x, TN_F64);
  tn_formula f = formula_for(b, target, tn_loop_dtype(b, x));
  return to_float ? encode(&f, x, to) : saturate(&f, x, to);
}
