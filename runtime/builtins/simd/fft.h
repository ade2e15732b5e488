// runtime/builtins/simd/fft.h: the complex transform that runtime/builtins/spectrum.h describes.
#ifndef TENON_RUNTIME_BUILTINS_SIMD_FFT_H
#define TENON_RUNTIME_BUILTINS_SIMD_FFT_H

#include "runtime/builtins/simd/vectors.h"

// A complex number in each lane.
typedef struct phasors {
  reals re, im;
} phasors;

TN_ALWAYS_INLINE phasors plus(phasors a, phasors b) {
  return (phasors){a.re + b.re, a.im + b.im};
}

TN_ALWAYS_INLINE phasors minus(phasors a, phasors b) {
  return (phasors){a.re - b.re, a.im - b.im};
}

TN_ALWAYS_INLINE phasors scaled(phasors a, double factor) {
  return (phasors){a.re * factor, a.im * factor};
}

TN_ALWAYS_INLINE phasors times(phasors a, phasors b) {
  return (phasors){(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
}

TN_ALWAYS_INLINE phasors times_root(phasors a, tn_planes roots, int64_t k) {
  return times(a, (phasors){roots.re[k] - (reals){0}, roots.im[k] - (reals){0}});
}

TN_ALWAYS_INLINE phasors load(tn_planes z, int64_t k) {
  return (phasors){*(const reals *)(z.re + k), *(const reals *)(z.im + k)};
}

TN_ALWAYS_INLINE void store(tn_planes z, int64_t k, phasors a) {
  *(reals *)(z.re + k) = a.re;
  *(reals *)(z.im + k) = a.im;
}

// ---- A transform in each lane, by Stockham's passes, which need no reordering

// a - ib, and a + ib.
TN_ALWAYS_INLINE void turn(phasors a, phasors b, phasors *first, phasors *second) {
  *first = (phasors){a.re + b.im, a.im - b.re};
  *second = (phasors){a.re - b.im, a.im + b.re};
}

TN_ALWAYS_INLINE void butterfly(int radix, const phasors *x, int64_t step, phasors *y) {
  const double sin_third = 0.86602540378443865;
  const double cos_fifth = 0.30901699437494742, sin_fifth = 0.95105651629515357;
  const double cos_two_fifths = -0.80901699437494742, sin_two_fifths = 0.58778525229247313;
  phasors first = x[0], second = x[step], last = x[(radix - 1) * step];
  phasors sum = plus(second, last), difference = minus(second, last);
  if (radix == 2) {
    y[0] = plus(first, second);
    y[1] = minus(first, second);
  } else if (radix == 3) {
    y[0] = plus(first, sum);
    turn(minus(first, scaled(sum, 0.5)), scaled(difference, sin_third), &y[1], &y[2]);
  } else if (radix == 4) {
    phasors evens = plus(first, x[2 * step]);
    y[0] = plus(evens, sum);
    y[2] = minus(evens, sum);
    turn(minus(first, x[2 * step]), difference, &y[1], &y[3]);
  } else {
    phasors inner_sum = plus(x[2 * step], x[3 * step]);
    phasors inner_difference = minus(x[2 * step], x[3 * step]);
    y[0] = plus(first, plus(sum, inner_sum));
    turn(plus(first, plus(scaled(sum, cos_fifth), scaled(inner_sum, cos_two_fifths))),
         plus(scaled(difference, sin_fifth), scaled(inner_difference, sin_two_fifths)), &y[1],
         &y[4]);
    turn(plus(first, plus(scaled(sum, cos_two_fifths), scaled(inner_sum, cos_fifth))),
         minus(scaled(difference, sin_two_fifths), scaled(inner_difference, sin_fifth)), &y[2],
         &y[3]);
  }
}

// x holds `stride` interleaved sequences of radix * count points. Each becomes `radix` shorter
// ones.
TN_ALWAYS_INLINE void pass(int radix, int64_t count, int64_t stride, tn_planes roots,
                           const phasors *restrict x, phasors *restrict y) {
  for (int64_t point = 0; point < count; point++, y += (radix - 1) * stride)
    for (const phasors *end = x + stride; x < end; x++, y++) {
      phasors bins[5];
      butterfly(radix, x, count * stride, bins);
      y[0] = bins[0];
      TN_UNROLLED for (int k = 1; k < radix; k++) {
        y[k * stride] = point ? times_root(bins[k], roots, k * point * stride) : bins[k];
      }
    }
}

// Likewise, by the definition of a transform.
static void pass_by_sums(int radix, int64_t count, int64_t stride, tn_planes roots,
                         const phasors *restrict x, phasors *restrict y) {
  int64_t step = count * stride;
  for (int64_t point = 0; point < count; point++, y += (radix - 1) * stride)
    for (const phasors *end = x + stride; x < end; x++, y++)
      for (int k = 0; k < radix; k++) {
        phasors sum = x[0];
        for (int term = 1, power = k; term < radix; term++) {
          sum = plus(sum, times_root(x[term * step], roots, power * step));
          power += power + k < radix ? k : k - radix;
        }
        y[k * stride] = times_root(sum, roots, k * point * stride);
      }
}

// Returns x or `spare`, whichever then holds the result.
static const phasors *transform_lanes(const tn_fft_axis *axis, phasors *x, phasors *spare) {
  int64_t stride = 1;
  for (const tn_fft_pass *p = axis->passes; p->radix; stride *= p++->radix) {
    switch (p->radix) {
      case 2: pass(2, p->count, stride, axis->roots, x, spare); break;
      case 3: pass(3, p->count, stride, axis->roots, x, spare); break;
      case 4: pass(4, p->count, stride, axis->roots, x, spare); break;
      case 5: pass(5, p->count, stride, axis->roots, x, spare); break;
      default: pass_by_sums(p->radix, p->count, stride, axis->roots, x, spare);
    }
    phasors *result = spare;
    spare = x;
    x = result;
  }
  return x;
}

// ---- One transform, as a matrix

// Multiplies a strip of columns by its twiddles, and lays it across the strips of the transpose.
static void turn_strip(const phasors *strip, int64_t height, const tn_loose_real *twiddles,
                       phasors *turned, int64_t stride) {
  for (int64_t top = 0; top < height; top += REALS, turned += stride) {
    reals re[REALS], im[REALS];
    TN_UNROLLED for (int k = 0; k < REALS; k++) {
      phasors row = {{0}, {0}};
      if (top + k < height) {
        const tn_loose_real *at = twiddles + ((top + k) * 2 * TN_FFT_GROUP);
        row = times(strip[top + k],
                    (phasors){*(const reals *)at, *(const reals *)(at + TN_FFT_GROUP)});
      }
      re[k] = row.re;
      im[k] = row.im;
    }
    transpose(re);
    transpose(im);
    TN_UNROLLED for (int k = 0; k < REALS; k++) turned[k] = (phasors){re[k], im[k]};
  }
}

static void fft(const tn_fft *f, tn_planes z, tn_loose_real *work) {
  int64_t height = f->down.length, width = f->across.length, stride = tn_fft_padded(width);
  phasors *strip = (phasors *)work, *spare = strip + height;
  phasors *turned = spare + (height > width ? height : width);
  for (int64_t left = 0; left < width && !tn_is_set(f->cancelled); left += REALS) {
    for (int64_t k = 0; k < height; k++) strip[k] = load(z, (k * width) + left);
    int64_t lane = left % TN_FFT_GROUP;
    turn_strip(transform_lanes(&f->down, strip, spare), height,
               f->twiddles + ((left - lane) * 2 * height) + lane, turned + left, stride);
  }
  // The last strip goes first, since its idle lanes spill into the place of the first.
  for (int64_t k = (height - 1) / REALS; k >= 0 && !tn_is_set(f->cancelled); k--) {
    const phasors *bins = transform_lanes(&f->across, turned + (k * stride), spare);
    for (int64_t bin = 0; bin < width; bin++) store(z, (bin * height) + (k * REALS), bins[bin]);
  }
}

#endif
