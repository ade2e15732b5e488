// runtime/builtins/bits.h: bytes as bits, so that a loop visits the true ones without a branch
// each.
#ifndef TENON_RUNTIME_BUILTINS_BITS_H
#define TENON_RUNTIME_BUILTINS_BITS_H

#include <stdint.h>
#include <string.h>

enum { TN_WORD_BITS = 64 };

// The low bit of each of up to TN_WORD_BITS bytes. The product moves eight into its top byte.
static inline uint64_t tn_low_bits(const uint8_t *bytes, int64_t count) {
  uint64_t bits = 0;
  int64_t k = 0;
  for (uint64_t eight; k + 8 <= count; k += 8) {
    memcpy(&eight, bytes + k, sizeof eight);
    bits |= (eight & UINT64_C(0x0101010101010101)) * UINT64_C(0x0102040810204080) >> 56 << k;
  }
  for (; k < count; k++) bits |= (uint64_t)(bytes[k] & 1) << k;
  return bits;
}

#endif
