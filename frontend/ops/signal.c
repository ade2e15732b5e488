// Fourier transforms, windows and mel filters. They work in float64 and round once, so that a
// faint frequency survives beside a loud one. A last axis of 2 holds real and imaginary parts.
#include <math.h>

#include "frontend/ops/axis.h"

static tn_value *number(tn_builder *b, double value) {
  return tn_scalar(b, TN_F64, value);
}

// cos(2 pi k / period)
static tn_value *cosine(tn_builder *b, tn_value *k, const tn_dim *period) {
  tn_value *angle = tn_mul(b, tn_cast(b, k, TN_F64), number(b, 2 * M_PI));
  return tn_unary(b, TN_OP_COS, tn_div(b, angle, tn_dim_as(b, period, TN_F64)));
}

// ---- Transforms of x[rows, samples, 1 or 2]

static tn_type signal_shape(const tn_dim *rows, const tn_dim *samples, const tn_dim *parts) {
  return (tn_type){TN_F64, 3, {rows, samples, parts}};
}

// Cuts x, or extends it with zeros.
static tn_value *resized(tn_builder *b, tn_value *x, const tn_dim *samples, const tn_dim *parts) {
  tn_type shape = signal_shape(tn_size(x, 0), samples, parts);
  return tn_type_same_shape(&shape, &x->type) ? x : tn_cut_or_extend(b, x, &shape, 0);
}

// Part p of sample j adds cos(2 pi (jk/n + (q - p)/4)) of itself to part q of bin k. The angle is
// counted in integers, as quarters of a step, and reduced before it meets any rounding.
static tn_value *by_product(tn_builder *b, tn_value *x, const tn_dim *length, const tn_dim *bins) {
  const tn_dim *rows = tn_size(x, 0), *parts = tn_size(x, 2), *two = tn_extent(b, 2);
  tn_type shape = {.rank = 4, .dims = {length, parts, bins, two}};
  const tn_dim *i[TN_MAX_RANK];
  tn_type_indices(&shape, i);
  const tn_dim *period = tn_dim_scale(length, 4);
  const tn_dim *quarters = tn_dim_add(tn_dim_scale(tn_dim_mul(i[0], i[2]), 4),
                                      tn_dim_mul(tn_dim_offset(tn_dim_sub(i[3], i[1]), 4), length));
  // The cosine of a quarter turn is not quite 0. Counted backward, it leaves a negative mean at an
  // angle of +pi, as in numpy, and not -pi: vocoders feed that angle to their networks.
  quarters = tn_dim_scale(quarters, -1);
  tn_value *matrix = tn_take(b, cosine(b, tn_count_up(b, period), period),
                             tn_iota(b, &shape, tn_dim_mod(quarters, period)), 0);
  const tn_dim *depth = tn_dim_mul(length, parts);
  matrix = tn_reshape(b, matrix, &(tn_type){.rank = 2, .dims = {depth, tn_dim_scale(bins, 2)}});
  x = tn_reshape(b, resized(b, x, length, parts), &(tn_type){.rank = 2, .dims = {rows, depth}});
  shape = signal_shape(rows, bins, two);
  return tn_reshape(b, tn_matmul(b, x, matrix), &shape);
}

// A short frame would leave the FFT's lanes idle, and a large prime factor makes it go a long way.
static bool suits_product(const tn_dim *length) {
  enum { LONGEST = 32, LONGEST_AWKWARD = 256, LARGEST_RADIX = 13 };
  if (!tn_dim_is_constant(length) || length->value > LONGEST_AWKWARD) return false;
  int64_t rest = length->value;
  for (int radix = 2; radix <= LARGEST_RADIX; radix++)
    while (rest > 1 && rest % radix == 0) rest /= radix;
  return length->value <= LONGEST || rest > 1;
}

// Which part of which transform is wanted.
typedef struct spectrum {
  const tn_dim *length, *bins, *parts;
  bool is_inverse;
} spectrum;

// Gives [rows, frames, bins, parts]. `window` may be NULL.
static tn_value *by_fft(tn_builder *b, tn_value *x, const spectrum *s, tn_value *window,
                        const tn_dim *frames, const tn_dim *step) {
  tn_value *inputs[3] = {x->type.dtype == TN_F64 ? x : tn_cast(b, x, TN_F32)};
  if (window) {
    tn_type frame = {.rank = 2, .dims = {s->length, tn_size(x, 2)}};
    window = tn_along(b, tn_cast(b, window, TN_F64), 0, 2);
    inputs[1] = tn_flatten(b, tn_broadcast_to(b, window, &frame));
  } else {
    inputs[1] = tn_constant(b, &(tn_tensor){TN_F64, 1, .data = ""});
  }
  const tn_dim *settings[] = {[TN_SPECTRUM_LENGTH] = s->length,
                              [TN_SPECTRUM_STEP] = step,
                              [TN_SPECTRUM_IS_INVERSE] = tn_extent(b, s->is_inverse)};
  inputs[2] = tn_dim_vector(b, settings, TN_SPECTRUM_SETTINGS);
  tn_type scratch = {
      TN_I64, 1, {tn_dim_offset(tn_dim_scale(s->length, TN_SPECTRUM_SCRATCH), TN_SPECTRUM_MARGIN)}};
  tn_type results[] = {
      {inputs[0]->type.dtype, 4, {tn_size(x, 0), frames, s->bins, s->parts}}, scratch, scratch};
  return tn_node_result(tn_call_builtin(b, TN_BUILTIN_SPECTRUM, inputs, 3, results, 3));
}

static tn_value *transform(tn_builder *b, tn_value *x, const spectrum *s) {
  tn_type shape = signal_shape(tn_size(x, 0), s->bins, s->parts);
  if (!suits_product(s->length))
    return tn_reshape(b, by_fft(b, x, s, NULL, tn_extent(b, 1), tn_extent(b, 1)), &shape);
  x = by_product(b, tn_cast(b, x, TN_F64), s->length, s->bins);
  if (!s->is_inverse) return x;
  // The inverse has the forward transform's bins in the opposite order, over the length.
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[1] = tn_dim_mod(tn_dim_sub(s->length, map[1]), s->length);
  return tn_div(b, tn_reindex(b, x, &shape, map, NULL), tn_dim_as(b, s->length, TN_F64));
}

static const tn_dim *one_side(tn_builder *b, const tn_dim *length) {
  return tn_dim_offset(tn_dim_div(length, tn_extent(b, 2)), 1);
}

// A bin and its missing mirror image add the same real part, so one counts for both. The
// imaginary part of a bin that is its own image is not read.
static tn_value *count_mirrors(tn_builder *b, tn_value *x, const tn_dim *length) {
  const tn_dim *bins = one_side(b, length), *k = tn_dim_index(0, bins);
  const tn_dim *mirrored =
      tn_dim_and(tn_dim_lt(tn_extent(b, 0), k), tn_dim_lt(tn_dim_scale(k, 2), length));
  tn_type column = {.rank = 2, .dims = {bins, tn_extent(b, 1)}};
  tn_value *copies = tn_cast(b, tn_iota(b, &column, tn_dim_offset(mirrored, 1)), TN_F64);
  tn_value *is_read = tn_lt(b, tn_cast(b, tn_count_up(b, tn_size(x, 2)), TN_F64), copies);
  x = tn_mul(b, resized(b, x, bins, tn_size(x, 2)), copies);
  return tn_select(b, is_read, x, number(b, 0));
}

static const tn_dim *parts_of(tn_builder *b, const tn_value *x) {
  return tn_bounded(b, tn_size(x, x->type.rank - 1), 1, 2, "the signal's last dimension");
}

static const tn_dim *dft_axis(tn_builder *b, tn_onnx_node *node, int rank) {
  const tn_dim *axis =
      tn_has_input(node, 2)
          ? tn_axis_input(b, node, 2, rank)
          : tn_extent(b, tn_axis_attribute(node, "axis", node->opset < 20 ? 1 : -2, rank));
  return tn_bounded(b, axis, 0, rank - 2, "the axis");
}

// Exchanges the middle axes of x, seen as [outer, first, second, parts].
static tn_value *exchange(tn_builder *b, tn_value *x, const tn_dim *outer, const tn_dim *first,
                          const tn_dim *second) {
  tn_type shape = {.rank = 4, .dims = {outer, first, second, tn_size(x, x->type.rank - 1)}};
  return tn_move_axis(b, tn_reshape(b, x, &shape), 1, 2);
}

static tn_value *import_dft(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  bool inverse = tn_int_attribute(node, "inverse", 0) != 0;
  bool onesided = tn_int_attribute(node, "onesided", 0) != 0;
  const tn_dim *parts = parts_of(b, x);
  const tn_dim *axis = dft_axis(b, node, x->type.rank);
  tn_type type = tn_type_of(x);
  type.rank--;
  tn_type split = tn_shape_around(b, &type, axis);
  const tn_dim *outer = split.dims[0], *samples = split.dims[1], *inner = split.dims[2];
  const tn_dim *length = tn_has_input(node, 1) ? tn_dim_input(node, 1)
                         : inverse && onesided ? tn_dim_scale(tn_dim_offset(samples, -1), 2)
                                               : samples;
  length = tn_dim_simplify(tn_bounded(b, length, 1, TN_MAX_EXTENT, "the length of the transform"));

  tn_type rows = signal_shape(tn_dim_mul(outer, inner), samples, parts);
  x = tn_reshape(b, exchange(b, x, outer, samples, inner), &rows);
  if (inverse && onesided) x = count_mirrors(b, tn_cast(b, x, TN_F64), length);
  x = transform(b, x,
                &(spectrum){length, onesided && !inverse ? one_side(b, length) : length,
                            tn_extent(b, inverse && onesided ? 1 : 2), inverse});

  const tn_dim *bins = tn_size(x, 1);
  for (int k = 0; k < type.rank; k++)
    type.dims[k] = tn_dim_select(tn_dim_eq(axis, tn_extent(b, k)), bins, type.dims[k]);
  type.dims[type.rank++] = tn_size(x, 2);
  return tn_cast(b, tn_reshape(b, exchange(b, x, outer, inner, bins), &type), type.dtype);
}

static tn_value *import_stft(tn_builder *b, tn_onnx_node *node) {
  // Exporters also write a real signal without its last axis.
  tn_value *x = tn_ranked_input(node, 0, 2, 3);
  if (x->type.rank == 2) x = tn_unsqueeze(b, x, 1U << 2);
  tn_dtype dtype = x->type.dtype;
  const tn_dim *parts = parts_of(b, x), *batch = tn_size(x, 0), *samples = tn_size(x, 1);
  const tn_dim *step = tn_bounded(b, tn_dim_input(node, 1), 1, TN_MAX_EXTENT, "the frame step");
  tn_value *window = tn_has_input(node, 2) ? tn_ranked_input(node, 2, 1, 1) : NULL;
  const tn_dim *length = tn_has_input(node, 3) ? tn_dim_input(node, 3)
                         : window              ? tn_size(window, 0)
                                               : samples;
  length = tn_dim_simplify(tn_bounded(b, length, 1, TN_MAX_EXTENT, "the frame length"));
  if (window) tn_require_size(b, window, 0, length, "the window");
  tn_require(b, tn_dim_le(length, samples), "a frame has {} samples, but the signal only {}",
             length, samples);

  const tn_dim *frames = tn_dim_offset(tn_dim_div(tn_dim_sub(samples, length), step), 1);
  spectrum s = {length, tn_int_attribute(node, "onesided", 1) ? one_side(b, length) : length,
                .parts = tn_extent(b, 2)};
  if (!suits_product(length)) return tn_cast(b, by_fft(b, x, &s, window, frames, step), dtype);

  tn_type shape = {.rank = 4, .dims = {batch, frames, length, parts}};
  const tn_dim *i[TN_MAX_RANK];
  tn_type_indices(&shape, i);
  const tn_dim *map[] = {i[0], tn_dim_add(tn_dim_mul(i[1], step), i[2]), i[3]};
  x = tn_cast(b, tn_reindex(b, x, &shape, map, NULL), TN_F64);
  if (window) x = tn_mul(b, x, tn_along(b, tn_cast(b, window, TN_F64), 2, 4));

  tn_type rows = signal_shape(tn_dim_mul(batch, frames), length, parts);
  shape.dims[2] = s.bins;
  shape.dims[3] = s.parts;
  x = by_product(b, tn_reshape(b, x, &rows), length, s.bins);
  return tn_cast(b, tn_reshape(b, x, &shape), dtype);
}

// ---- Windows and filters

enum { HANN, HAMMING, BLACKMAN, GENERAL_HAMMING, COSINE_TERMS = 3 };

static tn_value *import_window(tn_builder *b, tn_onnx_node *node) {
  static const double terms[][COSINE_TERMS] = {
      [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
  const double stated[COSINE_TERMS] = {tn_float_attribute(node, "alpha", 0.54F),
                                       -tn_float_attribute(node, "beta", 0.46F)};
  const double *weights = node->op->variant == GENERAL_HAMMING ? stated : terms[node->op->variant];
  const tn_dim *size = tn_bounded(b, tn_dim_input(node, 0), 0, TN_MAX_EXTENT, "the size");
  const tn_dim *period = tn_int_attribute(node, "periodic", 1) ? size : tn_dim_offset(size, -1);
  tn_value *k = tn_count_up(b, size);
  tn_value *sum = number(b, weights[0]);
  // In this order, Blackman's terms come to exactly 0 at the ends and 1 in the middle.
  for (int term = COSINE_TERMS - 1; term > 0; term--) {
    if (weights[term] == 0) continue;
    tn_value *wave = cosine(b, tn_times(b, k, term), period);
    sum = tn_add(b, sum, tn_mul(b, wave, number(b, weights[term])));
  }
  return tn_cast(b, sum, tn_dtype_attribute(node, "output_datatype", TN_F32));
}

enum { MEL_KNEE_HERTZ = 700 };

// The mel scale, but for a constant factor that would cancel.
static tn_value *mel_input(tn_builder *b, tn_onnx_node *node, int k) {
  tn_value *hertz = tn_cast(b, tn_scalar_input(node, k), TN_F64);
  return tn_unary(b, TN_OP_LOG1P, tn_div(b, hertz, number(b, MEL_KNEE_HERTZ)));
}

// The bins at which the triangles begin, peak and end: two more than there are bands.
static tn_value *mel_corners(tn_builder *b, tn_onnx_node *node, const tn_dim *bands,
                             const tn_dim *length) {
  const tn_dim *count = tn_dim_offset(bands, 2);
  tn_value *low = mel_input(b, node, 3);
  tn_value *range = tn_sub(b, mel_input(b, node, 4), low);
  tn_value *step = tn_div(b, range, tn_dim_as(b, count, TN_F64));
  tn_value *mel = tn_add(b, tn_mul(b, tn_cast(b, tn_count_up(b, count), TN_F64), step), low);
  tn_value *knees = tn_unary(b, TN_OP_EXPM1, mel);
  knees = tn_mul(b, knees,
                 tn_dim_as(b, tn_dim_scale(tn_dim_offset(length, 1), MEL_KNEE_HERTZ), TN_F64));
  return tn_floor(b, tn_div(b, knees, tn_cast(b, tn_scalar_input(node, 2), TN_F64)));
}

static tn_value *import_mel_weight_matrix(tn_builder *b, tn_onnx_node *node) {
  const tn_dim *bands = tn_bounded(b, tn_dim_input(node, 0), 0, INT32_MAX, "num_mel_bins");
  const tn_dim *length = tn_bounded(b, tn_dim_input(node, 1), 0, INT32_MAX, "dft_length");
  tn_value *corners = mel_corners(b, node, bands, length);
  tn_value *bin = tn_along(b, tn_cast(b, tn_count_up(b, one_side(b, length)), TN_F64), 0, 2);
  tn_value *begin = tn_part(b, corners, 0, 0, bands), *peak = tn_part(b, corners, 0, 1, bands);
  tn_value *foot = tn_select(b, tn_lt(b, bin, peak), begin, tn_part(b, corners, 0, 2, bands));
  // A side without width gives minus infinity, except at the peak.
  tn_value *width = tn_abs(b, tn_sub(b, peak, foot));
  tn_value *height = tn_sub(b, width, tn_abs(b, tn_sub(b, bin, peak)));
  height = tn_max(b, tn_div(b, height, width), number(b, 0));
  tn_value *at_peak = tn_eq(b, bin, peak);
  return tn_cast(b, tn_select(b, at_peak, number(b, 1), height),
                 tn_dtype_attribute(node, "output_datatype", TN_F32));
}

#define WINDOW_ROW(shape)                                                  \
  .since = 17, .inputs = {1, 1}, .attributes = "output_datatype periodic", \
  .import = import_window, .variant = (shape)

const tn_onnx_op tn_onnx_signal[] = {
    {"BlackmanWindow", WINDOW_ROW(BLACKMAN)},
    {"DFT", .since = 17, .inputs = {1, 2}, .attributes = "axis inverse onesided",
     .import = import_dft},
    {"DFT", .since = 20, .inputs = {1, 3}, .attributes = "inverse onesided", .import = import_dft},
    {"HammingWindow", WINDOW_ROW(HAMMING)},
    {"HammingWindow", .since = 29, .inputs = {1, 1},
     .attributes = "alpha beta output_datatype periodic", .import = import_window,
     .variant = GENERAL_HAMMING},
    {"HannWindow", WINDOW_ROW(HANN)},
    {"MelWeightMatrix", .since = 17, .inputs = {5, 5}, .attributes = "output_datatype",
     .import = import_mel_weight_matrix},
    {"STFT", .since = 17, .inputs = {2, 4}, .attributes = "onesided", .import = import_stft},
    {0},
};
