// base/values/keys.h: integers that are ordered as floats are, and that count them.
//
// Both zeros have the key 0. Every NaN has the greatest.
#ifndef TENON_BASE_VALUES_KEYS_H
#define TENON_BASE_VALUES_KEYS_H

#include <stdint.h>
#include <string.h>

static inline int32_t tn_float_key(float x) {
  int32_t bits;
  memcpy(&bits, &x, sizeof bits);
  int32_t magnitude = bits & INT32_MAX, sign = bits >> 31;
  return magnitude > 0x7f800000 ? INT32_MAX : (magnitude ^ sign) - sign;
}

static inline int64_t tn_double_key(double x) {
  int64_t bits;
  memcpy(&bits, &x, sizeof bits);
  int64_t magnitude = bits & INT64_MAX, sign = bits >> 63;
  return magnitude > INT64_C(0x7ff) << 52 ? INT64_MAX : (magnitude ^ sign) - sign;
}

// NaN for a key beyond the infinities'.
static inline float tn_keyed_float(int32_t key) {
  uint32_t bits = key < 0 ? -(uint32_t)key | UINT32_C(1) << 31 : (uint32_t)key;
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

#endif
