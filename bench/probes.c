// What the benchmark must do in C: call an engine with no interpreter between the clock and the
// call, and find what the machine can do at best. bench/probes.py loads it.
#include <stdint.h>
#include <time.h>

// Every engine's entry point takes at most this many pointers or sizes, and gives 0 on success.
// On x86-64 and aarch64, a function does no harm by ignoring the rest.
typedef int32_t (*entry_point)(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t,
                               intptr_t);

double probe_call(entry_point call, const intptr_t *arguments, int64_t repeats);
double probe_arithmetic(int64_t vector_bytes);
double probe_reading(const void *bytes, int64_t size, int64_t repeats);

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (1e-9 * (double)now.tv_nsec);
}

// Seconds for each call, or -1 if one failed.
double probe_call(entry_point call, const intptr_t *arguments, int64_t repeats) {
  const intptr_t *a = arguments;
  double start = seconds();
  for (int64_t k = 0; k < repeats; k++)
    if (call(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]) != 0) return -1;
  return (seconds() - start) / (double)repeats;
}

typedef float narrow __attribute__((vector_size(32)));
#ifdef __AVX512F__
typedef float widest __attribute__((vector_size(64)));
#else
typedef narrow widest;
#endif

static volatile float opaque = 1;  // So that the compiler can neither foresee nor drop the work.

// Enough independent sums to cover the latency of two multiply-add units.
enum { SUMS = 12, STEPS = 2000000 };

#define MULTIPLY_ADD(vector)                                                                       \
  static double multiply_add_##vector(void) {                                                      \
    vector factor = (vector){0} + (opaque / 2);                                                    \
    vector sums[SUMS];                                                                             \
    for (int k = 0; k < SUMS; k++) sums[k] = factor * opaque;                                      \
    double start = seconds();                                                                      \
    for (int step = 0; step < STEPS; step++)                                                       \
      _Pragma("GCC unroll 12") for (int k = 0; k < SUMS; k++) sums[k] = sums[k] * factor + factor; \
    double elapsed = seconds() - start;                                                            \
    _Pragma("GCC unroll 12") for (int k = 0; k < SUMS; k++) opaque = sums[k][0];                   \
    return 2.0 * SUMS * STEPS * (double)sizeof(vector) / sizeof(float) / elapsed;                  \
  }
MULTIPLY_ADD(narrow)
MULTIPLY_ADD(widest)

// Float32 operations a second, in vectors of 32 bytes, or else in the CPU's widest.
double probe_arithmetic(int64_t vector_bytes) {
  return vector_bytes == sizeof(narrow) ? multiply_add_narrow() : multiply_add_widest();
}

// Bytes a second. Several streams at once keep more lines in flight than one does.
double probe_reading(const void *bytes, int64_t size, int64_t repeats) {
  enum { STREAMS = 4, WORDS_PER_LINE = 8 };
  const uint64_t *words = bytes;
  int64_t length = size / (int64_t)sizeof *words / STREAMS;
  uint64_t seen = 0;
  double start = seconds();
  for (int64_t repeat = 0; repeat < repeats; repeat++)
    for (int64_t k = 0; k < length; k += WORDS_PER_LINE)
      seen += words[k] + words[length + k] + words[(2 * length) + k] + words[(3 * length) + k];
  opaque = (float)(seen | 1) / (float)(seen | 1);
  return (double)(size * repeats) / (seconds() - start);
}
