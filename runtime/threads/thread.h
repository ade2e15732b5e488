// runtime/threads/thread.h: the clock and the floating-point mode of the calling thread.
#ifndef TENON_RUNTIME_THREADS_THREAD_H
#define TENON_RUNTIME_THREADS_THREAD_H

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
#elif defined(__aarch64__)
typedef struct tn_float_mode {
  uint64_t control;  // FPCR, which is 0 in the default mode.
  uint64_t status;   // FPSR: the exceptions that have been raised.
} tn_float_mode;

// Writing FPCR drains the pipeline of many cores, so it is written only to change it.
static inline tn_float_mode tn_float_mode_reset(void) {
  tn_float_mode old;
  __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(old.control), "=r"(old.status)::"memory");
  if (old.control) __asm__ volatile("msr fpcr, xzr" ::: "memory");
  return old;
}

static inline void tn_float_mode_restore(tn_float_mode mode) {
  if (mode.control) __asm__ volatile("msr fpcr, %0" ::"r"(mode.control) : "memory");
  __asm__ volatile("msr fpsr, %0" ::"r"(mode.status) : "memory");
}

// YIELD does nothing on most cores, while ISB waits about as long as x86's PAUSE.
static inline void tn_spin_hint(void) {
  __asm__ volatile("isb");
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
