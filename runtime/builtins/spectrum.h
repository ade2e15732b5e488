// runtime/builtins/spectrum.h: the plan of a Fourier transform, as spectrum.c makes it for simd/.
//
// The complex FFT is Bailey's four-step one. Its points are seen as a matrix: transform the
// columns, multiply by twiddles, transpose, and transform the columns again. Neighbouring columns
// lie in the lanes of a vector, so even a single frame fills them. Two reductions lead to it:
//
// - A real frame of even length is read as half as many complex points.
// - A size with a large prime factor goes by Bluestein's algorithm. Since 2jk = j^2 + k^2 -
//   (k - j)^2, its transform is a convolution with a chirp, which may be padded to a good size.
#ifndef TENON_RUNTIME_BUILTINS_SPECTRUM_H
#define TENON_RUNTIME_BUILTINS_SPECTRUM_H

#include "runtime/builtins/builtins.h"

enum { TN_FFT_GROUP = 8 };  // The most lanes of float64. A plan is the same for any CPU.

static inline int64_t tn_fft_padded(int64_t count) {
  return (count + TN_FFT_GROUP - 1) & -TN_FFT_GROUP;
}

typedef struct tn_planes {
  tn_loose_real *re, *im;
} tn_planes;

typedef struct tn_fft_pass {
  int radix;
  int64_t count;  // The length over the radices so far.
} tn_fft_pass;

typedef struct tn_fft_axis {
  int64_t length;
  tn_fft_pass passes[40];  // Up to a radix of 0.
  tn_planes roots;
} tn_fft_axis;

typedef struct tn_fft {
  int64_t size;
  tn_fft_axis down, across;
  tn_loose_real *twiddles;  // [group of columns, row, real or imaginary, TN_FFT_GROUP]
  const atomic_bool *cancelled;
} tn_fft;

// A plane with a margin at each end.
static inline int64_t tn_fft_plane(const tn_fft *fft) {
  return tn_fft_padded(fft->size) + (2 * TN_FFT_GROUP);
}

// How scalars become points, and points bins. An inverse conjugates both.
typedef struct tn_framing {
  bool is_wide;  // The tensors are of float64.
  bool is_paired, gives_pairs;
  const char *window;  // A float64 for each scalar, or NULL.
  int64_t points, bins;
  double input_sign, scale, imaginary_scale;
} tn_framing;

typedef struct tn_spectrum {
  tn_framing framing;
  tn_planes half_roots;     // Only for a real frame that is read in pairs.
  tn_planes chirp, filter;  // Only for Bluestein's algorithm.
  tn_fft fft;
} tn_spectrum;

#endif
