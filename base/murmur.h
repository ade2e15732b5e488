// base/murmur.h: the constants of MurmurHash3's 32-bit variant. Kernels hash numbers with them, and
// the runtime hashes strings.
#ifndef TENON_BASE_MURMUR_H
#define TENON_BASE_MURMUR_H

#include <stdint.h>

// A word is multiplied, rotated and multiplied. The hash takes it in, and is rotated and stepped.
enum { TN_MURMUR_WORD_ROTATION = 15, TN_MURMUR_HASH_ROTATION = 13, TN_MURMUR_HASH_FACTOR = 5 };
static const uint32_t tn_murmur_word_factors[] = {0xcc9e2d51, 0x1b873593};
static const uint32_t tn_murmur_hash_addend = 0xe6546b64;

// At the end, each round is: hash ^= hash >> shift, hash *= factor.
enum { TN_MURMUR_ROUNDS = 3 };
static const struct {
  int shift;
  uint32_t factor;
} tn_murmur_rounds[TN_MURMUR_ROUNDS] = {{16, 0x85ebca6b}, {13, 0xc2b2ae35}, {16, 1}};

#endif
