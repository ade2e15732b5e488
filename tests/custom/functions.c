// Plain C functions that know nothing of Tenon; functions.ops declares them.
#include <fenv.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

void clamp_float(const float *x, float *y, size_t count, float low, double high) {
  for (size_t i = 0; i < count; i++) y[i] = x[i] < low ? low : x[i] > high ? (float)high : x[i];
}

void clamp_int(const int64_t *x, int64_t *y, size_t count) {
  for (size_t i = 0; i < count; i++) y[i] = x[i] < 0 ? 0 : x[i];
}

// More arguments of each class than go in registers.
void record_numbers(double *out, int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f,
                    int64_t g, uint64_t h, bool i, float j, double k, float l, double m, float n,
                    double o, float p, double q, float r, double s, const void *null) {
  const double all[] = {a, b, c, d, e, f, (double)g, (double)h, i, j,
                        k, l, m, n, o, p, q,         r,         s, !null};
  memcpy(out, all, sizeof all);
}

void correlate(const float *x, int rows, int length, const float *taps, int width, int step,
               const char *mode, float *y, float *scratch) {
  int count = ((length - width) / step) + 1;
  for (int t = 0; t < width; t++) scratch[t] = taps[strcmp(mode, "flip") == 0 ? width - 1 - t : t];
  for (int row = 0; row < rows; row++, x += length, y += count) {
    for (int i = 0; i < count; i++) {
      y[i] = 0;
      for (int t = 0; t < width; t++) y[i] += x[(i * step) + t] * scratch[t];
    }
  }
}

int8_t count_down(const int64_t *x, int count, int64_t *reversed) {
  for (int i = 0; i < count; i++) reversed[i] = x[count - 1 - i];
  return (int8_t)-count;
}

int copy_few(const float *x, int8_t count, float *y) {
  if (count > 3) return count;
  for (int i = 0; i < count; i++) y[i] = x[i];
  return 0;
}

int64_t next_ticket(void) {
  static int64_t ticket;
  return ++ticket;
}

void fill_half(float *y, int count) {
  for (int i = 0; i < count / 2; i++) y[i] = 1;
}

float crash(void) {
  return (float)raise(SIGSEGV);
}

// It leaves the floating-point mode changed.
void copy_and_round_down(const float *x, float *y, size_t count) {
  memcpy(y, x, count * sizeof *x);
  fesetround(FE_DOWNWARD);
}
