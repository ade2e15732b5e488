// runtime/thread.h: the clock and the floating-point mode of the calling thread.
#ifndef TENON_RUNTIME_THREAD_H
#define TENON_RUNTIME_THREAD_H

#include <stdint.h>
#include <time.h>

static inline int64_t tn_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (now.tv_sec * INT64_C(1000000000)) + now.tv_nsec;
}

// Kernels run in the default mode: round to nearest, keep subnormals, never trap.
#ifdef __x86_64__
#include <xmmintrin.h>

// Kernels use no x87 instruction, and saving that state too would be slow.
typedef unsigned tn_float_mode;

static inline tn_float_mode tn_float_mode_reset(void) {
  tn_float_mode old = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK);
  return old;
}

static inline void tn_float_mode_restore(tn_float_mode mode) {
  _mm_setcsr(mode);
}

static inline void tn_spin_hint(void) {
  _mm_pause();
}
#else
#include <fenv.h>

typedef fenv_t tn_float_mode;

static inline tn_float_mode tn_float_mode_reset(void) {
  tn_float_mode old;
  fegetenv(&old);
  fesetenv(FE_DFL_ENV);
  return old;
}

static inline void tn_float_mode_restore(tn_float_mode mode) {
  fesetenv(&mode);
}

static inline void tn_spin_hint(void) {}
#endif

#endif
