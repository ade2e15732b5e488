// runtime/builtins/simd/simd.h: the inner loops of builtins, for each width of vector.
//
// They are written once, in the headers that routines.h includes, and compiled for AVX-512, for
// AVX2 and for any CPU. All three give the same bits.
#ifndef TENON_RUNTIME_BUILTINS_SIMD_SIMD_H
#define TENON_RUNTIME_BUILTINS_SIMD_SIMD_H

#include "base/trees.h"
#include "runtime/builtins/builtins.h"
#include "runtime/builtins/spectrum.h"

enum { TN_SCAN_BLOCK = 64, TN_MOST_LANES = 16 };

// Boxes as planes of their low corners, their high corners and their areas.
enum { TN_BOX_LOW, TN_BOX_HIGH = 2, TN_BOX_AREA = 4, TN_BOX_PLANES };

typedef struct tn_simd {
  int lanes;  // Of 32 bits; 0 where this build lacks the instructions.

  // In place. The planes have room for TN_FFT_GROUP more points.
  void (*fft)(const tn_fft *fft, tn_planes z, tn_loose_real *work);
  // Of one frame with `count` scalars.
  void (*spectrum)(const tn_spectrum *s, const char *frame, int64_t count, char *result,
                   tn_loose_real *work);
  // The leaves that the rows of a panel reach in one tree.
  void (*sweep)(const tn_tree_test *tests, int32_t count, const tn_tree_key *keys, int32_t *leaves);
  // Moves `*at` on by blocks of TN_SCAN_BLOCK to the first in which some x, or -x, is not at least
  // `bar`, and returns a bit for each such element. Returns 0 once no whole block is left.
  uint64_t (*scan)(const tn_loose_float *x, int64_t *at, int64_t end, bool negates, float bar);
  // Whether the intersection over union of `box` and any of `count` others exceeds `limit`. Their
  // planes are `stride` apart, and may be read up to a multiple of TN_MOST_LANES.
  bool (*overlaps)(const float *box, const tn_loose_float *others, int64_t stride, int64_t count,
                   float limit);
  // Takes from each of `count` rows but row `k` the multiple of that one which its column k asks
  // for, after clearing that column. The rows have `width` elements, a multiple of TN_MOST_LANES
  // / 2.
  void (*eliminate)(tn_loose_real *rows, int64_t count, int64_t width, int64_t k);
} tn_simd;

extern const tn_simd tn_simd_avx512, tn_simd_avx2, tn_simd_portable;

static inline const tn_simd *tn_simd_for(tn_cpu_features cpu) {
  if (cpu & TN_CPU_X86_64_V4 && tn_simd_avx512.lanes) return &tn_simd_avx512;
  return cpu & TN_CPU_X86_64_V3 && tn_simd_avx2.lanes ? &tn_simd_avx2 : &tn_simd_portable;
}

#endif
