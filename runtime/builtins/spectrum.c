// runtime/builtins/spectrum.c: planning a Fourier transform, and sharing its frames among threads.
#include "runtime/builtins/spectrum.h"

#include <math.h>
#include <string.h>

#include "runtime/builtins/simd/simd.h"

enum { POINT_CYCLES = 5, TWIDDLE_ROW = 2 * TN_FFT_GROUP };

// Hands out a tensor's memory in whole vectors. Ask has_room() before writing to any.
typedef struct tables {
  tn_loose_real *start;
  int64_t used, room;
} tables;

static tn_loose_real *take(tables *t, int64_t count) {
  tn_loose_real *table = t->start + tn_lesser(t->used, t->room);
  t->used += tn_fft_padded(count);
  return table;
}

static bool has_room(const tables *t) {
  return t->used <= t->room;
}

static tn_planes take_planes(tables *t, int64_t count) {
  tn_loose_real *re = take(t, count);
  return (tn_planes){re, take(t, count)};
}

// ---- Roots of unity. Each is a product from two short tables, which spares most calls of sin().

typedef struct phasor {
  double re, im;
} phasor;

typedef struct circle {
  int64_t order;
  int shift;
  tn_planes coarse, fine;
} circle;

static void put(tn_planes z, int64_t k, phasor value) {
  z.re[k] = value.re;
  z.im[k] = value.im;
}

static phasor exact_root(int64_t k, int64_t order) {
  double angle = 2 * M_PI * (double)(2 * k > order ? k - order : k) / (double)order;
  return (phasor){cos(angle), -sin(angle)};
}

static bool draw_circle(circle *c, int64_t order, tables *t) {
  *c = (circle){.order = order, .shift = (64 - __builtin_clzll((uint64_t)order)) / 2};
  int64_t step = INT64_C(1) << c->shift;
  c->coarse = take_planes(t, (order / step) + 1);
  c->fine = take_planes(t, step);
  if (!has_room(t)) return false;
  for (int64_t k = 0; k * step < order; k++) put(c->coarse, k, exact_root(k * step, order));
  for (int64_t k = 0; k < step; k++) put(c->fine, k, exact_root(k, order));
  return true;
}

// exp(-2 pi i k / order), for k below the order.
static inline phasor root(const circle *c, int64_t k) {
  int64_t high = k >> c->shift, low = k - (high << c->shift);
  phasor a = {c->coarse.re[high], c->coarse.im[high]}, b = {c->fine.re[low], c->fine.im[low]};
  return (phasor){(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
}

// The roots 0, step, 2 * step and so on, round and round, up to a whole vector.
static void fill_roots(tn_planes z, int64_t count, const circle *c, int64_t step) {
  for (int64_t k = 0, power = 0; k < tn_fft_padded(count); k++) {
    put(z, k, root(c, power));
    power += power + step < c->order ? step : step - c->order;
  }
}

// ---- The complex FFT

// False where the length has a prime factor that no pass takes.
static bool factor(tn_fft_axis *axis, int64_t length) {
  static const int radices[] = {4, 2, 3, 5, 7, 11, 13};
  tn_fft_pass *pass = axis->passes;
  axis->length = length;
  for (size_t k = 0; k < sizeof radices / sizeof *radices; k++)
    while (length % radices[k] == 0) {
      length /= radices[k];
      *pass++ = (tn_fft_pass){radices[k], length};
    }
  pass->radix = 0;
  return length == 1;
}

// Whole vectors each way, and only the fastest passes.
static int64_t good_size(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t fives = TN_FFT_GROUP * TN_FFT_GROUP; fives < best; fives *= 5)
    for (int64_t threes = fives; threes < best; threes *= 3) {
      int64_t size = threes;
      while (size < least) size *= 2;
      best = tn_lesser(best, size);
    }
  return best;
}

// That of the matrix with the fewest idle lanes, and then of the squarest.
static int64_t best_height(int64_t size) {
  int64_t best = 1, least = INT64_MAX;
  for (int64_t height = 1; height * height <= size; height++) {
    if (size % height) continue;
    int64_t width = size / height;
    int64_t cost = (tn_fft_padded(height) * tn_fft_padded(width)) + (2 * (height + width));
    if (cost < least) best = height;
    least = tn_lesser(least, cost);
  }
  return best;
}

static void turn_group(tn_loose_real *restrict to, const tn_loose_real *restrict from, phasor by) {
  for (int k = 0; k < TN_FFT_GROUP; k++) {
    to[k] = (from[k] * by.re) - (from[TN_FFT_GROUP + k] * by.im);
    to[TN_FFT_GROUP + k] = (from[k] * by.im) + (from[TN_FFT_GROUP + k] * by.re);
  }
}

// The circle's order is a multiple of the size.
static bool plan_fft(tn_fft *fft, const circle *c, tables *t) {
  int64_t height = best_height(fft->size), width = fft->size / height, unit = c->order / fft->size;
  factor(&fft->down, height);
  factor(&fft->across, width);
  fft->down.roots = take_planes(t, height);
  fft->across.roots = take_planes(t, width);
  tn_loose_real *at = fft->twiddles = take(t, 2 * height * tn_fft_padded(width));
  if (!has_room(t)) return false;
  fill_roots(fft->down.roots, height, c, width * unit);
  fill_roots(fft->across.roots, width, c, height * unit);
  for (int64_t row = 0; row < height; row++, at += TWIDDLE_ROW)
    fill_roots((tn_planes){at, at + TN_FFT_GROUP}, TN_FFT_GROUP, c, row * unit);
  for (int64_t left = TN_FFT_GROUP; left < width && !tn_is_set(fft->cancelled);
       left += TN_FFT_GROUP)
    for (int64_t row = 0; row < height; row++, at += TWIDDLE_ROW)
      turn_group(at, fft->twiddles + (row * TWIDDLE_ROW), root(c, row * left * unit));
  return true;
}

// In float64s: a frame's planes, two strips, and the transpose.
static int64_t work_size(const tn_fft *fft) {
  int64_t height = fft->down.length, width = fft->across.length;
  return 2 * (tn_fft_plane(fft) + ((height + width) * TN_FFT_GROUP) +
              (tn_fft_padded(height) * tn_fft_padded(width)));
}

// ---- Frames

typedef struct framer {
  const tn_builtin_call *call;
  const tn_simd *simd;
  int64_t length, step;
  tn_spectrum spectrum;
} framer;

// The circle's order is twice the number of points.
static bool plan_bluestein(tn_spectrum *s, const circle *c, tables *t) {
  int64_t points = s->framing.points, size = s->fft.size = good_size((2 * points) - 1);
  s->chirp = take_planes(t, points);
  s->filter = take_planes(t, size + TN_FFT_GROUP);
  circle padded;
  if (!draw_circle(&padded, size, t) || !plan_fft(&s->fft, &padded, t)) return false;
  memset(s->chirp.re, 0, (size_t)(s->filter.im + size - s->chirp.re) * sizeof(double));
  for (int64_t k = 0, square = 0; k < points && !tn_is_set(s->fft.cancelled); k++) {
    phasor chirp = root(c, square), tap = {chirp.re / (double)size, -chirp.im / (double)size};
    put(s->chirp, k, chirp);
    put(s->filter, k, tap);
    put(s->filter, k ? size - k : 0, tap);
    square += (2 * k) + 1;
    if (square >= c->order) square -= c->order;
  }
  return true;
}

// False where the scratch is too small.
static bool plan(framer *f, bool is_inverse) {
  const tn_tensor *signal = &f->call->inputs[0], *window = &f->call->inputs[1];
  const tn_tensor *results = f->call->results;
  bool is_complex = signal->shape[2] == 2, is_halved = !is_complex && f->length % 2 == 0;
  double scale = (is_halved ? 0.5 : 1) / (is_inverse ? (double)f->length : 1);
  int64_t points = is_halved ? f->length / 2 : f->length;
  tn_spectrum *s = &f->spectrum;
  s->framing = (tn_framing){.is_wide = signal->dtype == TN_F64,
                            .is_paired = is_complex || is_halved,
                            .gives_pairs = results[0].shape[3] == 2,
                            .window = window->shape[0] ? window->data : NULL,
                            .points = points,
                            .bins = results[0].shape[2],
                            .input_sign = is_inverse && is_complex ? -1 : 1,
                            .scale = scale,
                            .imaginary_scale = is_inverse ? -scale : scale};
  s->fft.size = points;
  s->fft.cancelled = f->call->cancelled;

  tables t = {results[1].data, .room = results[1].shape[0]};
  if (is_halved) s->half_roots = take_planes(&t, points);
  circle c;
  if (!draw_circle(&c, 2 * points, &t)) return false;
  if (is_halved) fill_roots(s->half_roots, points, &c, 1);
  if (!(factor(&s->fft.down, points) ? plan_fft(&s->fft, &c, &t) : plan_bluestein(s, &c, &t)) ||
      work_size(&s->fft) > results[2].shape[0])
    return false;
  if (s->chirp.re) f->simd->fft(&s->fft, s->filter, results[2].data);
  return true;
}

static void transform_frames(const void *state, int64_t first, int64_t end, void *scratch) {
  const framer *f = state;
  const tn_tensor *signal = f->call->inputs, *result = f->call->results;
  int64_t samples = signal->shape[1], parts = signal->shape[2], frames = result->shape[1];
  int64_t size = tn_dtype_size(signal->dtype);
  for (int64_t task = first; task < end && !tn_is_set(f->call->cancelled); task++) {
    int64_t start = task % frames * f->step;
    const char *frame = signal->data;
    if (samples) frame += ((task / frames * samples) + start) * parts * size;
    f->simd->spectrum(&f->spectrum, frame, tn_lesser(f->length, samples - start) * parts,
                      (char *)result->data + (task * result->shape[2] * result->shape[3] * size),
                      scratch);
  }
}

static bool has_parts(const tn_tensor *x) {
  return x->shape[x->rank - 1] == 1 || x->shape[x->rank - 1] == 2;
}

tenon_status tn_builtin_spectrum(const tn_builtin_call *call) {
  const tn_tensor *signal = &call->inputs[0], *window = &call->inputs[1], *results = call->results;
  if (!tn_is_real(signal, 3) || !has_parts(signal) ||
      !tn_tensor_is(window, TN_F64, 1, window->shape) ||
      !tn_tensor_is(&call->inputs[2], TN_I64, 1, (int64_t[]){TN_SPECTRUM_SETTINGS}) ||
      !tn_tensor_is(&results[0], signal->dtype, 4, results[0].shape) || !has_parts(&results[0]) ||
      !tn_tensor_is(&results[1], TN_I64, 1, results[1].shape) ||
      !tn_tensor_is(&results[2], TN_I64, 1, results[2].shape) ||
      results[0].shape[0] != signal->shape[0])
    return tn_misfit(call);
  if (tn_tensor_count(&results[0]) == 0) return TENON_OK;

  const tn_loose_int *settings = call->inputs[2].data;
  framer f = {call, tn_simd_for(call->cpu), settings[TN_SPECTRUM_LENGTH],
              .step = settings[TN_SPECTRUM_STEP]};
  int64_t frames = results[0].shape[1];
  if (f.length < results[0].shape[2] || f.length > results[1].shape[0] || f.step < 1 ||
      frames - 1 > signal->shape[1] / f.step ||
      (window->shape[0] && window->shape[0] != f.length * signal->shape[2]) ||
      !plan(&f, settings[TN_SPECTRUM_IS_INVERSE]))
    return tn_misfit(call);
  return tn_share(call, transform_frames, &f, signal->shape[0] * frames,
                  (double)f.spectrum.fft.size * POINT_CYCLES, &results[2]);
}
