// runtime/builtins/simd/vectors.h: vectors of the widest kind that the compiler's flags allow.
#ifndef TENON_RUNTIME_BUILTINS_SIMD_VECTORS_H
#define TENON_RUNTIME_BUILTINS_SIMD_VECTORS_H

#include "runtime/builtins/simd/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#ifdef __AVX512F__
#define EACH_REAL(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
enum { REALS = 8 };
#elif defined(__AVX2__)
#define EACH_REAL(f) f(0), f(1), f(2), f(3)
enum { REALS = 4 };
#else
#define EACH_REAL(f) f(0), f(1)
enum { REALS = 2 };
#endif
enum { LANES = 2 * REALS };

#define VECTOR(type, count) type __attribute__((vector_size((count) * sizeof(type)), aligned(1)))
typedef VECTOR(double, REALS) reals;
typedef VECTOR(int64_t, REALS) real_indices;
typedef VECTOR(float, REALS) narrowed_reals;
typedef VECTOR(float, LANES) floats;
typedef VECTOR(int32_t, LANES) ints;

// Lane k of the result is lane f(k) of a and b, laid end to end.
#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, EACH_REAL(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (real_indices){EACH_REAL(f)})
#endif
#define EVENS(k) (2 * (k))
#define ODDS(k) ((2 * (k)) + 1)
#define ZIP_LOW(k) (((k) / 2) + ((k) % 2 * REALS))
#define ZIP_HIGH(k) (ZIP_LOW(k) + (REALS / 2))
#define REVERSED(k) (REALS - 1 - (k))

TN_ALWAYS_INLINE void transpose(reals *square) {
  TN_UNROLLED for (int round = 1; round < REALS; round *= 2) {
    reals rows[REALS];
    TN_UNROLLED for (int k = 0; k < REALS; k++) rows[k] = square[k];
    TN_UNROLLED for (int k = 0; k < REALS; k += 2) {
      square[k / 2] = SHUFFLE(rows[k], rows[k + 1], EVENS);
      square[(k + REALS) / 2] = SHUFFLE(rows[k], rows[k + 1], ODDS);
    }
  }
}

// gcc 12 would convert each half by itself.
TN_ALWAYS_INLINE reals widen(narrowed_reals x) {
#ifdef __AVX512F__
  return _mm512_cvtps_pd(x);
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(x);
#else
  return __builtin_convertvector(x, reals);
#endif
}

// A bit for each lane of a comparison's result.
TN_ALWAYS_INLINE uint32_t bits_of(ints truths) {
#ifdef __AVX512F__
  return _mm512_movepi32_mask((__m512i)truths);
#elif defined(__AVX2__)
  return (uint32_t)_mm256_movemask_ps((__m256)truths);
#elif defined(__x86_64__)
  return (uint32_t)_mm_movemask_ps((__m128)truths);
#else
  truths &= (ints){1, 2, 4, 8};
  return (uint32_t)(truths[0] | truths[1] | truths[2] | truths[3]);
#endif
}

TN_ALWAYS_INLINE floats choose(ints truths, floats a, floats b) {
  return (floats)((truths & (ints)a) | (~truths & (ints)b));
}

#endif
