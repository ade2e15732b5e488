// runtime/builtins/simd/routines.h: the loops that simd.h describes.
#ifndef TENON_RUNTIME_BUILTINS_SIMD_ROUTINES_H
#define TENON_RUNTIME_BUILTINS_SIMD_ROUTINES_H

#include "runtime/builtins/simd/frames.h"

// Several vectors of rows go together, since each test of one must wait for the last.
static void sweep(const tn_tree_test *tests, int32_t count, const tn_tree_key *keys,
                  int32_t *leaves) {
  enum { TOGETHER = TN_TREE_PANEL / LANES < 8 ? TN_TREE_PANEL / LANES : 8 };
  for (int64_t row = 0; row < TN_TREE_PANEL; row += (int64_t)TOGETHER * LANES) {
    ints leaf[TOGETHER];
    TN_UNROLLED for (int k = 0; k < TOGETHER; k++) leaf[k] = (ints){0} + tests->from;
    for (const tn_tree_test *test = tests; test < tests + count; test++) {
      const ints *key = (const ints *)(keys + ((int64_t)test->column * TN_TREE_PANEL) + row);
      TN_UNROLLED for (int k = 0; k < TOGETHER; k++) {
#ifdef __AVX512F__  // gcc 12 would not use the mask registers.
        __mmask16 moves = _mm512_mask_cmpeq_epi32_mask(
            _mm512_cmpgt_epi32_mask((__m512i)key[k], _mm512_set1_epi32(test->threshold)),
            (__m512i)leaf[k], _mm512_set1_epi32(test->from));
        leaf[k] = (ints)_mm512_mask_add_epi32((__m512i)leaf[k], moves, (__m512i)leaf[k],
                                              _mm512_set1_epi32(test->distance));
#else
        leaf[k] += (leaf[k] == test->from) & ((key[k] > test->threshold) & test->distance);
#endif
      }
    }
    TN_UNROLLED for (int k = 0; k < TOGETHER; k++)((ints *)(leaves + row))[k] = leaf[k];
  }
}

static uint64_t scan(const tn_loose_float *x, int64_t *at, int64_t end, bool negates, float bar) {
  enum { VECTORS = TN_SCAN_BLOCK / LANES };
  int32_t sign = negates ? INT32_MIN : 0;
  int64_t start = *at;
  uint64_t found = 0;
  for (; start + TN_SCAN_BLOCK <= end; start += TN_SCAN_BLOCK) {
    const floats *block = (const floats *)(x + start);
    ints all = ~(ints){0};
    TN_UNROLLED for (int k = 0; k < VECTORS; k++) all &= (floats)((ints)block[k] ^ sign) >= bar;
    if (bits_of(all) == (1U << LANES) - 1) continue;
    TN_UNROLLED for (int k = 0; k < VECTORS; k++) {
      found |= (uint64_t)bits_of((floats)((ints)block[k] ^ sign) >= bar) << (k * LANES);
    }
    found = ~found;
    break;
  }
  *at = start;
  return found;
}

TN_ALWAYS_INLINE floats common_length(const float *box, const tn_loose_float *others,
                                      int64_t stride, int axis) {
  floats low = *(const floats *)(others + ((TN_BOX_LOW + axis) * stride));
  floats high = *(const floats *)(others + ((TN_BOX_HIGH + axis) * stride));
  floats own_low = box[TN_BOX_LOW + axis] - (floats){0};
  floats own_high = box[TN_BOX_HIGH + axis] - (floats){0};
  return choose(high < own_high, high, own_high) - choose(low > own_low, low, own_low);
}

// In float32, which decides the cases that lie on the limit as other runtimes decide them.
static bool overlaps(const float *box, const tn_loose_float *others, int64_t stride, int64_t count,
                     float limit) {
  for (; count > 0; count -= LANES, others += LANES) {
    floats height = common_length(box, others, stride, 0);
    floats width = common_length(box, others, stride, 1);
    floats common = height * width;
    floats both = *(const floats *)(others + (TN_BOX_AREA * stride)) + box[TN_BOX_AREA];
    uint32_t found = bits_of((height > 0) & (common > 0) & (common / (both - common) > limit));
    if (count < LANES) found &= (1U << count) - 1;
    if (found) return true;
  }
  return false;
}

// The column is written after the row, since a vector's load must wait for a narrower store.
static void eliminate(tn_loose_real *rows, int64_t count, int64_t width, int64_t k) {
  const tn_loose_real *pivot = rows + (k * width);
  for (tn_loose_real *row = rows; row < rows + (count * width); row += width) {
    if (row == pivot) continue;
    double factor = row[k];
    for (int64_t j = 0; j < width; j += REALS)
      *(reals *)(row + j) -= factor * *(const reals *)(pivot + j);
    row[k] = 0 - (factor * pivot[k]);
  }
}

#define TN_SIMD_ROUTINES {LANES, fft, spectrum, sweep, scan, overlaps, eliminate}

#endif
