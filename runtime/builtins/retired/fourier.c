// runtime/builtins/retired/fourier.c: complex transforms by radix 2, in little scratch memory.
#include <math.h>
#include <string.h>

#include "runtime/builtins/builtins.h"

typedef struct phasor {
  tn_loose_real re, im;
} phasor;

static inline phasor times(phasor a, phasor b) {
  return (phasor){(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
}

static inline phasor conjugate(phasor a) {
  return (phasor){a.re, -a.im};
}

// exp(-2 pi i k / n)
static phasor root_of_unity(int64_t k, int64_t n) {
  double angle = 2 * M_PI * (double)k / (double)n;
  return (phasor){cos(angle), -sin(angle)};
}

// In place, for a size that is a power of two. `roots` holds the first half of that size's.
static void radix_two(phasor *x, int64_t size, const phasor *roots, const atomic_bool *cancelled) {
  enum { SWAPS_UNWATCHED = 1 << 16 };
  for (int64_t k = 1, reversed = 0; k < size; k++) {
    if (k % SWAPS_UNWATCHED == 0 && tn_is_set(cancelled)) return;
    int64_t bit = size / 2;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (k >= reversed) continue;
    phasor displaced = x[k];
    x[k] = x[reversed];
    x[reversed] = displaced;
  }
  for (int64_t half = 1, stride = size / 2; half < size && !tn_is_set(cancelled);
       half *= 2, stride /= 2)
    for (phasor *block = x; block < x + size; block += 2 * half)
      for (int64_t k = 0; k < half; k++) {
        phasor even = block[k], odd = times(block[half + k], roots[k * stride]);
        block[k] = (phasor){even.re + odd.re, even.im + odd.im};
        block[half + k] = (phasor){even.re - odd.re, even.im - odd.im};
      }
}

// Bluestein's algorithm. Since 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a
// convolution with a chirp, which may be padded to a power of two.
typedef struct plan {
  int64_t length;
  int64_t size;  // A power of two: the length itself, or else below four times the length.
  phasor *roots, *chirp, *filter, *work;
  const atomic_bool *cancelled;
} plan;

static plan make_plan(int64_t length, phasor *scratch, const atomic_bool *cancelled) {
  plan p = {.length = length, .size = 1, .roots = scratch, .cancelled = cancelled};
  int64_t least = length & (length - 1) ? 2 * length : length;
  while (p.size < least) p.size *= 2;
  for (int64_t k = 0; k < p.size / 2 && !tn_is_set(cancelled); k++)
    p.roots[k] = root_of_unity(k, p.size);
  if (p.size == length) return p;

  p.chirp = p.roots + (p.size / 2);
  p.filter = p.chirp + length;
  p.work = p.filter + p.size;
  memset(p.filter, 0, (size_t)p.size * sizeof(phasor));
  for (int64_t k = 0, square = 0; k < length && !tn_is_set(cancelled); k++) {
    p.chirp[k] = root_of_unity(square, 2 * length);
    p.filter[k] = p.filter[(p.size - k) % p.size] =
        times(conjugate(p.chirp[k]), (phasor){1 / (double)p.size, 0});
    square = (square + (2 * k) + 1) % (2 * length);
  }
  radix_two(p.filter, p.size, p.roots, cancelled);
  return p;
}

static void transform(const plan *p, const phasor *x, phasor *y) {
  if (p->size == p->length) {
    memcpy(y, x, (size_t)p->length * sizeof *x);
    radix_two(y, p->size, p->roots, p->cancelled);
    return;
  }
  for (int64_t k = 0; k < p->size; k++)
    p->work[k] = k < p->length ? times(x[k], p->chirp[k]) : (phasor){0, 0};
  radix_two(p->work, p->size, p->roots, p->cancelled);
  // Between two conjugations, the forward transform runs backward.
  for (int64_t k = 0; k < p->size; k++) p->work[k] = conjugate(times(p->work[k], p->filter[k]));
  radix_two(p->work, p->size, p->roots, p->cancelled);
  for (int64_t k = 0; k < p->length; k++) y[k] = times(conjugate(p->work[k]), p->chirp[k]);
}

bool tn_builtin_fourier(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  int64_t rows = inputs[0].shape[0], length = inputs[0].shape[1];
  if (!tn_tensor_is(&inputs[0], TN_F64, 3, (int64_t[]){rows, length, 2}) ||
      !tn_tensor_is(&results[0], TN_F64, 3, inputs[0].shape) ||
      !tn_tensor_is(&results[1], TN_F64, 3, (int64_t[]){TN_FOURIER_SCRATCH, length, 2}))
    return false;
  if (rows == 0 || length == 0) return true;

  plan p = make_plan(length, results[1].data, cancelled);
  for (int64_t start = 0; start < rows * length && !tn_is_set(cancelled); start += length)
    transform(&p, (const phasor *)inputs[0].data + start, (phasor *)results[0].data + start);
  return true;
}
