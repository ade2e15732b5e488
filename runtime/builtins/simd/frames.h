// runtime/builtins/simd/frames.h: one frame's way from the signal, through the FFT, to its bins.
#ifndef TENON_RUNTIME_BUILTINS_SIMD_FRAMES_H
#define TENON_RUNTIME_BUILTINS_SIMD_FRAMES_H

#include <string.h>

#include "runtime/builtins/simd/fft.h"

// ---- Reading and writing the tensors, whose ends need not fill a vector

static __attribute__((noinline)) reals read_few(const char *x, bool is_wide, int64_t at,
                                                int64_t end) {
  reals few = {0};
  for (int64_t k = at; k < end; k++)
    few[k - at] = is_wide ? ((const tn_loose_real *)x)[k] : ((const tn_loose_float *)x)[k];
  return few;
}

// Zeros from `end` on.
TN_ALWAYS_INLINE reals read_reals(const char *x, bool is_wide, int64_t at, int64_t end) {
  if (at + REALS > end) return read_few(x, is_wide, at, end);
  return is_wide ? *(const reals *)((const tn_loose_real *)x + at)
                 : widen(*(const narrowed_reals *)((const tn_loose_float *)x + at));
}

static __attribute__((noinline)) void write_few(char *y, bool is_wide, int64_t at, int64_t end,
                                                reals few) {
  for (int64_t k = at; k < end; k++) {
    if (is_wide)
      ((tn_loose_real *)y)[k] = few[k - at];
    else
      ((tn_loose_float *)y)[k] = (float)few[k - at];
  }
}

TN_ALWAYS_INLINE void write_reals(char *y, bool is_wide, int64_t at, int64_t end, reals x) {
  if (at + REALS > end) {
    write_few(y, is_wide, at, end, x);
  } else if (is_wide) {
    *(reals *)((tn_loose_real *)y + at) = x;
  } else {
    *(narrowed_reals *)((tn_loose_float *)y + at) = __builtin_convertvector(x, narrowed_reals);
  }
}

TN_ALWAYS_INLINE reals read_windowed(const tn_framing *f, const char *x, int64_t at, int64_t end) {
  reals samples = read_reals(x, f->is_wide, at, end);
  return f->window ? samples * read_reals(f->window, true, at, end) : samples;
}

static void read_frame(tn_framing f, const char *x, int64_t count, tn_planes z) {
  for (int64_t k = 0; k < f.points; k += REALS) {
    phasors point = {read_windowed(&f, x, f.is_paired ? 2 * k : k, count), {0}};
    if (f.is_paired) {
      reals second = read_windowed(&f, x, (2 * k) + REALS, count);
      point = (phasors){SHUFFLE(point.re, second, EVENS),
                        SHUFFLE(point.re, second, ODDS) * f.input_sign};
    }
    store(z, k, point);
  }
}

// Adding 0 turns -0 into +0. A negative real bin then has the angle +pi, as in numpy, and not -pi:
// vocoders feed that angle to their networks.
TN_ALWAYS_INLINE void write_bins(const tn_framing *f, char *y, int64_t at, int64_t end, phasors x) {
  reals re = x.re * f->scale, im = (x.im * f->imaginary_scale) + 0.0;
  if (f->gives_pairs) {
    write_reals(y, f->is_wide, 2 * at, 2 * end, SHUFFLE(re, im, ZIP_LOW));
    write_reals(y, f->is_wide, (2 * at) + REALS, 2 * end, SHUFFLE(re, im, ZIP_HIGH));
  } else {
    write_reals(y, f->is_wide, at, end, re);
  }
}

static void write_frame(tn_framing f, tn_planes z, char *y) {
  for (int64_t k = 0; k < f.bins; k += REALS) write_bins(&f, y, k, f.bins, load(z, k));
}

// z is the transform of the even samples plus i times that of the odd ones. Both are symmetric,
// which tells them apart, and a last butterfly joins them.
static void write_untangled(tn_framing f, tn_planes roots, tn_planes z, char *y) {
  int64_t half = f.points, end = tn_lesser(half, f.bins);
  z.re[half] = z.re[0];
  z.im[half] = z.im[0];
  for (int64_t k = 0; k < end; k += REALS) {
    phasors own = load(z, k), mirror = load(z, half - k - (REALS - 1));
    mirror = (phasors){SHUFFLE(mirror.re, own.re, REVERSED), SHUFFLE(mirror.im, own.im, REVERSED)};
    phasors evens = {own.re + mirror.re, own.im - mirror.im};
    phasors odds = times((phasors){own.im + mirror.im, mirror.re - own.re}, load(roots, k));
    write_bins(&f, y, k, end, plus(evens, odds));
    if (half + k < f.bins) write_bins(&f, y, half + k, f.bins, minus(evens, odds));
  }
}

// ---- The transform

static void modulate(tn_planes z, tn_planes factors, int64_t count) {
  for (int64_t k = 0; k < count; k += REALS) store(z, k, times(load(z, k), load(factors, k)));
}

static void convolve_with_chirp(const tn_spectrum *s, tn_planes z, tn_loose_real *work) {
  int64_t points = s->framing.points, size = s->fft.size;
  modulate(z, s->chirp, points);
  memset(z.re + points, 0, (size_t)(size - points) * sizeof *z.re);
  memset(z.im + points, 0, (size_t)(size - points) * sizeof *z.im);
  fft(&s->fft, z, work);
  modulate(z, s->filter, size);
  fft(&s->fft, (tn_planes){z.im, z.re}, work);  // With its planes exchanged, it runs backward.
  modulate(z, s->chirp, points);
}

static void spectrum(const tn_spectrum *s, const char *frame, int64_t count, char *result,
                     tn_loose_real *work) {
  int64_t plane = tn_fft_plane(&s->fft);
  tn_planes z = {work + TN_FFT_GROUP, work + plane + TN_FFT_GROUP};
  read_frame(s->framing, frame, count, z);
  if (s->chirp.re) {
    convolve_with_chirp(s, z, work + (2 * plane));
  } else {
    fft(&s->fft, z, work + (2 * plane));
  }
  if (s->half_roots.re) {
    write_untangled(s->framing, s->half_roots, z, result);
  } else {
    write_frame(s->framing, z, result);
  }
}

#endif
