// base/random.h: the counter-based generator that the evaluator, the VM and kernels share.
//
// A draw is a pure function of what names it, so no level or thread count can change it:
//
//   key  = mix(mix(seed, call number), stream), then mix(key, i) for each enclosing loop's
//          iteration number i, outermost first
//   bits = mix(key, the element's row-major position)
#ifndef TENON_BASE_RANDOM_H
#define TENON_BASE_RANDOM_H

#include <stdint.h>

// The constants of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's 13th finalizer.
#define TN_RANDOM_GAMMA UINT64_C(0x9e3779b97f4a7c15)
#define TN_RANDOM_MULTIPLIER_1 UINT64_C(0xbf58476d1ce4e5b9)
#define TN_RANDOM_MULTIPLIER_2 UINT64_C(0x94d049bb133111eb)

static inline uint64_t tn_random_mix(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * TN_RANDOM_GAMMA;
  bits = (bits ^ (bits >> 30)) * TN_RANDOM_MULTIPLIER_1;
  bits = (bits ^ (bits >> 27)) * TN_RANDOM_MULTIPLIER_2;
  return bits ^ (bits >> 31);
}

// In [0, 1).
static inline double tn_random_fraction(uint64_t bits) {
  return (double)(bits >> 11) * 0x1p-53;
}

#endif
