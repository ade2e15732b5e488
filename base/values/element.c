// Every float fits a double exactly and every integer fits 64 bits, so a cast reads its element
// as one of the two and rounds only when it writes. The runtime uses this too: no libm.
#include "base/values/element.h"

#include <math.h>
#include <string.h>

#include "base/values/float_format.h"

enum { DOUBLE_MANTISSA_BITS = 52, DOUBLE_BIAS = 1023 };

typedef union word {
  uint64_t bits;
  double f64;
  float f32;
} word;  // Little-endian, as every target is.

// A constant size turns each memcpy into one move.
static inline word load(tn_dtype dtype, const void *data, int64_t index) {
  uint16_t half;
  uint32_t single;
  word element;
  switch (tn_dtype_size(dtype)) {
    case 1: return (word){((const uint8_t *)data)[index]};
    case 2: memcpy(&half, (const char *)data + index * 2, 2); return (word){half};
    case 4: memcpy(&single, (const char *)data + index * 4, 4); return (word){single};
    default: memcpy(&element, (const char *)data + index * 8, 8); return element;
  }
}

static inline void store(tn_dtype dtype, void *data, int64_t index, word element) {
  switch (tn_dtype_size(dtype)) {
    case 1: memcpy((char *)data + index, &element, 1); break;
    case 2: memcpy((char *)data + index * 2, &element, 2); break;
    case 4: memcpy((char *)data + index * 4, &element, 4); break;
    default: memcpy((char *)data + index * 8, &element, 8);
  }
}

static double power_of_two(int exponent) {
  return (word){.bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS}.f64;
}

static double decode_magnitude(const tn_float_format *format, uint32_t magnitude) {
  if (magnitude > format->largest)
    return format->has_infinity && magnitude == format->overflow ? INFINITY : NAN;
  uint32_t one = 1U << format->mantissa_bits;
  int exponent = (int)(magnitude / one);
  bool subnormal = exponent == 0 && !format->no_zero;
  uint32_t significand = magnitude % one + (subnormal ? 0 : one);
  return significand * power_of_two(exponent + subnormal - format->bias - format->mantissa_bits);
}

static double decode(tn_dtype dtype, uint32_t code) {
  const tn_float_format *format = tn_float_format_of(dtype);
  code &= (1U << tn_dtype_bits(dtype)) - 1;
  if (format->unique_zero && code == format->sign) return NAN;
  double magnitude = decode_magnitude(format, code & ~format->sign);
  return code & format->sign ? -magnitude : magnitude;
}

static uint32_t encode_magnitude(const tn_float_format *format, double value) {
  int exponent = (int)((word){.f64 = value}.bits >> DOUBLE_MANTISSA_BITS) - DOUBLE_BIAS;
  int lowest = (format->no_zero ? 0 : 1) - format->bias;
  if (exponent > format->bias + 1) return format->overflow;
  if (exponent < lowest) exponent = lowest;
  // Adding 2^52 leaves no fraction, so the addition itself rounds to even.
  double units = value * power_of_two(format->mantissa_bits - exponent);
  int64_t significand = (int64_t)((units + 0x1p52) - 0x1p52);
  int64_t magnitude = significand + ((int64_t)(exponent + format->bias - 1) *
                                     (INT64_C(1) << format->mantissa_bits));
  if (magnitude < 0) return 0;
  return magnitude > format->largest ? format->overflow : (uint32_t)magnitude;
}

static uint32_t encode(tn_dtype dtype, double value) {
  const tn_float_format *format = tn_float_format_of(dtype);
  uint32_t sign = signbit(value) ? format->sign : 0;
  if (isnan(value)) return format->unique_zero ? format->nan : format->nan ^ sign;
  uint32_t magnitude = encode_magnitude(format, signbit(value) ? -value : value);
  return format->unique_zero && magnitude == 0 ? 0 : magnitude | sign;
}

static inline uint64_t wrap(tn_dtype dtype, uint64_t bits) {
  if (dtype == TN_BOOL) return bits != 0;
  int spare = 64 - tn_dtype_bits(dtype);
  bits <<= spare;
  return tn_dtype_is(dtype, TN_ANY_SIGNED) ? (uint64_t)((int64_t)bits >> spare) : bits >> spare;
}

static uint64_t saturate(tn_dtype dtype, double value) {
  if (dtype == TN_BOOL) return value != 0;
  if (isnan(value)) return 0;
  bool is_signed = tn_dtype_is(dtype, TN_ANY_SIGNED);
  int bits = tn_dtype_bits(dtype) - is_signed;
  uint64_t highest = UINT64_MAX >> (64 - bits);
  if (value >= power_of_two(bits)) return highest;
  if (!is_signed) return value > 0 ? (uint64_t)value : 0;
  return value <= -power_of_two(bits) ? ~highest : (uint64_t)(int64_t)value;
}

// A double that any narrower float rounds as it would round `magnitude` itself: the bits that
// may not fit are folded into the lowest one that does.
static double sticky_double(uint64_t magnitude) {
  const uint64_t low = 0x7ff;
  if (magnitude >> 53 && (magnitude & low)) magnitude = (magnitude & ~low) | (low + 1);
  return (double)magnitude;
}

static void set_integer(tn_dtype dtype, void *data, int64_t index, uint64_t bits, bool is_signed) {
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT)) {
    store(dtype, data, index, (word){.bits = wrap(dtype, bits)});
    return;
  }
  bool negative = is_signed && (int64_t)bits < 0;
  uint64_t magnitude = negative ? -bits : bits;
  double value = dtype == TN_F64 ? (double)magnitude : sticky_double(magnitude);
  tn_element_set_double(dtype, data, index, negative ? -value : value);
}

double tn_element_as_double(tn_dtype dtype, const void *data, int64_t index) {
  word element = load(dtype, data, index);
  if (dtype == TN_F32) return element.f32;
  if (dtype == TN_F64) return element.f64;
  if (tn_dtype_is(dtype, TN_NARROW_FLOAT)) return decode(dtype, (uint32_t)element.bits);
  if (dtype == TN_U64) return (double)element.bits;
  return (double)(int64_t)wrap(dtype, element.bits);
}

int64_t tn_element_as_int(tn_dtype dtype, const void *data, int64_t index) {
  return (int64_t)wrap(dtype, load(dtype, data, index).bits);
}

void tn_element_set_double(tn_dtype dtype, void *data, int64_t index, double value) {
  word element = {.f64 = value};
  if (dtype == TN_F32)
    element.f32 = (float)value;
  else if (tn_dtype_is(dtype, TN_NARROW_FLOAT))
    element.bits = encode(dtype, value);
  else if (dtype != TN_F64)
    element.bits = saturate(dtype, value);
  store(dtype, data, index, element);
}

void tn_element_set_int(tn_dtype dtype, void *data, int64_t index, int64_t value) {
  set_integer(dtype, data, index, (uint64_t)value, true);
}

// These two casts have loops of their own because whole weights pass through them.
static void widen_floats(char *target, const char *source, int64_t count) {
  for (size_t i = 0; i < (size_t)count; i++) {
    float value;
    memcpy(&value, source + i * sizeof value, sizeof value);
    memcpy(target + i * sizeof(double), &(double){value}, sizeof(double));
  }
}

static void narrow_doubles(char *target, const char *source, int64_t count) {
  for (size_t i = 0; i < (size_t)count; i++) {
    double value;
    memcpy(&value, source + i * sizeof value, sizeof value);
    memcpy(target + i * sizeof(float), &(float){(float)value}, sizeof(float));
  }
}

// So do quantized weights. An integer narrower than a byte is stored in one.
static void widen_bytes(char *target, tn_dtype from, const uint8_t *source, int64_t count) {
  int64_t mask = (1 << tn_dtype_bits(from)) - 1;
  int64_t sign = tn_dtype_is(from, TN_ANY_SIGNED) ? (mask + 1) / 2 : 0;
  for (size_t i = 0; i < (size_t)count; i++)
    memcpy(target + i * sizeof(int64_t), &(int64_t){((source[i] & mask) ^ sign) - sign},
           sizeof(int64_t));
}

static void narrow_to_bytes(uint8_t *target, tn_dtype to, const uint8_t *source, size_t stride,
                            int64_t count) {
  int mask = (1 << tn_dtype_bits(to)) - 1;
  int sign = tn_dtype_is(to, TN_ANY_SIGNED) ? (mask + 1) / 2 : 0;
  for (size_t i = 0; i < (size_t)count; i++)
    target[i] = (uint8_t)(((source[i * stride] & mask) ^ sign) - sign);
}

static bool is_small_integer(tn_dtype dtype) {
  return tn_dtype_size(dtype) == 1 && dtype != TN_BOOL && !tn_dtype_is(dtype, TN_ANY_FLOAT);
}

void tn_elements_cast(tn_dtype to, void *target, tn_dtype from, const void *source, int64_t count) {
  if (to == from) {
    if (count > 0) memmove(target, source, (size_t)count * (size_t)tn_dtype_size(to));
  } else if (from == TN_F32 && to == TN_F64) {
    widen_floats(target, source, count);
  } else if (from == TN_F64 && to == TN_F32) {
    narrow_doubles(target, source, count);
  } else if (tn_dtype_is(from, TN_ANY_FLOAT)) {
    for (int64_t i = 0; i < count; i++)
      tn_element_set_double(to, target, i, tn_element_as_double(from, source, i));
  } else if (is_small_integer(from) && to == TN_I64) {
    widen_bytes(target, from, source, count);
  } else if (is_small_integer(to) && from != TN_BOOL && tn_dtype_bits(from) >= tn_dtype_bits(to)) {
    narrow_to_bytes(target, to, source, (size_t)tn_dtype_size(from), count);
  } else if (!tn_dtype_is(to, TN_ANY_FLOAT)) {
    for (int64_t i = 0; i < count; i++)
      store(to, target, i, (word){wrap(to, wrap(from, load(from, source, i).bits))});
  } else {
    for (int64_t i = 0; i < count; i++)
      set_integer(to, target, i, (uint64_t)tn_element_as_int(from, source, i), from != TN_U64);
  }
}

// ---- Subnormals

static inline int64_t visit_subnormals(const tn_tensor *tensor, size_t size, int mantissa_bits,
                                       bool flushes) {
  uint64_t sign = UINT64_C(1) << (8 * size - 1), least_normal = UINT64_C(1) << mantissa_bits;
  int64_t found = 0;
  char *end = (char *)tensor->data + tn_bytes_of(tensor);
  for (char *element = tensor->data; element < end; element += size) {
    uint64_t bits = 0;
    memcpy(&bits, element, size);
    if ((bits & ~sign) - 1 >= least_normal - 1) continue;  // Zero wraps around.
    found++;
    if (flushes) memcpy(element, &(uint64_t){bits & sign}, size);
  }
  return found;
}

static int64_t find_subnormals(const tn_tensor *tensor, bool flushes) {
  switch (tensor->dtype) {
    case TN_BF16: return visit_subnormals(tensor, 2, 7, flushes);
    case TN_F32: return visit_subnormals(tensor, 4, 23, flushes);
    case TN_F64: return visit_subnormals(tensor, 8, 52, flushes);
    default: return 0;
  }
}

int64_t tn_count_subnormals(const tn_tensor *tensor) {
  return find_subnormals(tensor, false);
}

void tn_flush_subnormals(const tn_tensor *tensor) {
  find_subnormals(tensor, true);
}
