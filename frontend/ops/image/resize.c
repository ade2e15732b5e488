// Resize and Upsample. Each output index has a coordinate in the input, from
// which follow small tensors of places and weights for that axis; the data is only gathered.
#include <math.h>

#include "base/values/element.h"
#include "frontend/ops/image/interpolation.h"

typedef enum transform {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  TF_HALF_PIXEL,
  ASYMMETRIC,
  ALIGN_CORNERS,
  CROP,
} transform;

// Before opset 11 the rounding is unspecified. ONNX Runtime goes up when it shrinks, else down.
typedef enum rounding { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, BY_DIRECTION } rounding;

typedef struct method {
  tn_filter filter;
  transform transform;
  rounding rounding;
  bool antialiases;
  bool excludes_outside;
  double extrapolation;
} method;

// The scale is a fraction, so that one made of two sizes leaves ties exact.
typedef struct resized_axis {
  int axis;
  const tn_dim *from;
  const tn_dim *to;
  tn_value *numerator;
  tn_value *denominator;
  int64_t whole_scale;  // Where the scale is known to be an integer, else 0.
  bool changes_size;    // Its scale is known to, at any size but 0.
  bool grows;           // It is known not to shrink.
  tn_value *crop_start;
  tn_value *crop_end;
} resized_axis;

// ---- Extents

static tn_value *element_of(tn_builder *b, tn_value *vector, int k) {
  const tn_dim *place = tn_extent(b, k);
  return tn_reindex(b, vector, &(tn_type){0}, &place, NULL);
}

static const tn_dim *truncated(tn_builder *b, tn_value *real, const char *what) {
  const tn_dim *dim = tn_elements_as_dims(b, tn_cast(b, real, TN_I64)).items[0];
  return tn_bounded(b, dim, 0, TN_MAX_EXTENT, what);
}

// A scale in small binary fractions gives an expression. Any other multiplies in float32, as
// ONNX's shape inference does, so that 10 * 0.7 is 7.
static void scale_axis(tn_builder *b, resized_axis *a, tn_value *scale) {
  enum { PARTS = 256 };
  scale = tn_cast(b, scale, TN_F32);
  a->numerator = tn_cast(b, scale, TN_F64);
  a->denominator = tn_scalar(b, TN_F64, 1);
  const tn_tensor *known = tn_known_constant(b, scale);
  double value = known ? tn_element_as_double(TN_F32, known->data, 0) : NAN;
  if (known && !(value > 0)) tn_refuse(b, "a scale is %g, but must be positive", value);
  a->grows = value >= 1;
  a->changes_size = value < 1 || value >= 2;
  if (value <= INT16_MAX && value * PARTS == floor(value * PARTS)) {
    int64_t parts = 1;
    while (value * (double)parts != floor(value * (double)parts)) parts *= 2;
    a->to =
        tn_dim_div(tn_dim_scale(a->from, (int64_t)(value * (double)parts)), tn_extent(b, parts));
    a->whole_scale = parts == 1 ? (int64_t)value : 0;
    return;
  }
  tn_value *extent = tn_floor(b, tn_mul(b, scale, tn_dim_as(b, a->from, TN_F32)));
  a->to = truncated(b, extent, "a scaled dimension");
}

static void size_axis(tn_builder *b, resized_axis *a, const tn_dim *size) {
  a->to = tn_bounded(b, size, 0, TN_MAX_EXTENT, "a size");
  a->numerator = tn_dim_as(b, a->to, TN_F64);
  a->denominator = tn_dim_as(b, a->from, TN_F64);
  a->grows = tn_dim_holds(tn_dim_le(a->from, a->to)) == TN_YES;
  for (int64_t scale = 32; scale >= 1; scale--)
    if (tn_dim_scale(a->from, scale) == a->to) a->whole_scale = scale;
}

// Gives every listed axis the smallest or the largest of their scales.
static void keep_aspect_ratio(tn_builder *b, resized_axis *axes, int count, bool takes_smallest) {
  tn_value *numerator = axes[0].numerator;
  tn_value *denominator = axes[0].denominator;
  for (int k = 1; k < count; k++) {
    tn_value *other = tn_mul(b, axes[k].numerator, denominator);
    tn_value *best = tn_mul(b, numerator, axes[k].denominator);
    tn_value *wins = takes_smallest ? tn_lt(b, other, best) : tn_lt(b, best, other);
    numerator = tn_select(b, wins, axes[k].numerator, numerator);
    denominator = tn_select(b, wins, axes[k].denominator, denominator);
  }
  for (resized_axis *a = axes; a < axes + count; a++) {
    tn_value *extent = tn_div(b, tn_mul(b, numerator, tn_dim_as(b, a->from, TN_F64)), denominator);
    a->to = truncated(b, tn_plus(b, extent, 0.5), "a size");
    a->numerator = numerator;
    a->denominator = denominator;
    a->whole_scale = 0;
  }
}

// ---- Coordinates

// `several` where the output has more than one element, else `single`.
static tn_value *unless_single(tn_builder *b, const resized_axis *a, tn_value *several,
                               tn_value *single) {
  tn_value *is_single = tn_is_below(b, tn_dim_scalar(b, a->to), 2);
  return tn_select(b, is_single, single, several);
}

// The first and the last output fall on the ends of the input, or of its cropped part.
static tn_value *corner_coordinates(tn_builder *b, const resized_axis *a, tn_value *index) {
  tn_value *last = tn_dim_as(b, tn_dim_offset(a->from, -1), TN_F64);
  tn_value *steps = tn_dim_as(b, tn_dim_offset(a->to, -1), TN_F64);
  tn_value *start = a->crop_start ? tn_mul(b, a->crop_start, last) : tn_scalar(b, TN_F64, 0);
  tn_value *span = a->crop_start ? tn_sub(b, tn_mul(b, a->crop_end, last), start) : last;
  tn_value *along = tn_div(b, tn_mul(b, index, span), steps);
  tn_value *single = tn_times(b, span, a->crop_start ? 0.5 : 0);
  return tn_add(b, start, unless_single(b, a, along, single));
}

// From an output's index to its center. The other transforms take this half off again, but
// tf_half_pixel_for_nn would move even an axis that is not scaled, such as the batch.
static tn_value *center_offset(tn_builder *b, const method *m, const resized_axis *a) {
  tn_value *half = tn_scalar(b, TN_F64, 0.5);
  if (m->transform != TF_HALF_PIXEL) return half;
  return tn_select(b, tn_eq(b, a->numerator, a->denominator), tn_scalar(b, TN_F64, 0), half);
}

// Where each output lies in the input, in float64, along the axis of a tensor of rank `rank`.
static tn_value *coordinates(tn_builder *b, const method *m, const resized_axis *a, int rank) {
  tn_value *index = tn_cast(b, tn_count_along(b, a->axis, rank, a->to), TN_F64);
  if (m->transform >= ALIGN_CORNERS) return corner_coordinates(b, a, index);
  if (m->transform != ASYMMETRIC) index = tn_add(b, index, center_offset(b, m, a));
  tn_value *place = tn_div(b, tn_mul(b, index, a->denominator), a->numerator);
  if (m->filter.radius == TN_NEAREST) {
    // A scale such as 0.6 arrives rounded. Rounding the quotient alike brings 3 / 0.6 back to 5.
    tn_value *is_given = tn_eq(b, a->denominator, tn_scalar(b, TN_F64, 1));
    place = tn_select(b, is_given, tn_cast(b, tn_cast(b, place, TN_F32), TN_F64), place);
  }
  if (m->transform >= TF_HALF_PIXEL) return place;
  place = tn_plus(b, place, -0.5);
  if (m->transform == PYTORCH_HALF_PIXEL)
    return unless_single(b, a, place, tn_scalar(b, TN_F64, 0));
  if (m->transform == HALF_PIXEL) return place;
  tn_value *covered = tn_mul(b, a->denominator, tn_dim_as(b, a->to, TN_F64));
  covered = tn_div(b, covered, a->numerator);
  return tn_add(b, place, tn_times(b, tn_sub(b, tn_dim_as(b, a->from, TN_F64), covered), 0.5));
}

// ---- Taps

static tn_value *nearest_place(tn_builder *b, rounding mode, const resized_axis *a, tn_value *x) {
  switch (mode) {
    case PREFER_FLOOR: return tn_unary(b, TN_OP_CEIL, tn_plus(b, x, -0.5));
    case PREFER_CEIL: return tn_floor(b, tn_plus(b, x, 0.5));
    case FLOOR: return tn_floor(b, x);
    case CEIL: return tn_unary(b, TN_OP_CEIL, x);
    case BY_DIRECTION: break;
  }
  tn_value *shrinks = tn_lt(b, a->numerator, a->denominator);
  tn_value *above = tn_unary(b, TN_OP_CEIL, x);
  return tn_select(b, shrinks, above, tn_floor(b, x));
}

// Nearest with an integer scale s is an index map. The coordinate is (2i + shift) / 2s, and each
// rounding adds a constant before a division that rounds down.
static tn_value *repeat(tn_builder *b, const method *m, const resized_axis *a, tn_value *x) {
  int64_t s = a->whole_scale;
  int64_t shift = m->transform == ASYMMETRIC ? 0 : m->transform == TF_HALF_PIXEL ? 1 : 1 - s;
  const int64_t bias[BY_DIRECTION + 1] = {
      [PREFER_FLOOR] = s - 1, [PREFER_CEIL] = s, [CEIL] = 2 * s - 1};
  const tn_dim *offset = tn_dim_div(tn_extent(b, shift + bias[m->rounding]), tn_extent(b, 2));
  tn_type shape = tn_type_of(x);
  shape.dims[a->axis] = a->to;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  const tn_dim *place = tn_dim_div(tn_dim_add(map[a->axis], offset), tn_extent(b, s));
  if (offset->value < 0) place = tn_dim_max(place, tn_extent(b, 0));
  if (offset->value > 0) place = tn_dim_min(place, tn_dim_offset(a->from, -1));
  map[a->axis] = place;
  return tn_reindex(b, x, &shape, map, NULL);
}

// Antialiasing stretches the filter by the shrinkage. The number of taps then depends on the
// scale, so they lie along a new first axis.
static tn_taps stretched_taps(tn_builder *b, const method *m, const resized_axis *a,
                              tn_value *coordinate) {
  int rank = coordinate->type.rank;
  tn_value *stretch = tn_div(b, a->denominator, a->numerator);
  // A stretch past twice the input leaves no output, and may be infinite.
  stretch = tn_min(b, stretch, tn_dim_as(b, tn_dim_scale(a->from, 2), TN_F64));
  stretch = tn_max(b, stretch, tn_scalar(b, TN_F64, 1));
  tn_value *reach = tn_unary(b, TN_OP_CEIL, tn_times(b, stretch, m->filter.radius));
  const tn_dim *count = truncated(b, tn_times(b, reach, 2), "the width of the filter");
  coordinate = tn_unsqueeze(b, coordinate, 1U << 0);
  tn_value *first = tn_plus(b, tn_sub(b, tn_floor(b, coordinate), reach), 1);
  tn_value *place = tn_add(b, first, tn_cast(b, tn_count_along(b, 0, rank + 1, count), TN_F64));
  tn_value *distance = tn_div(b, tn_sub(b, place, coordinate), stretch);
  return (tn_taps){1, .places = {place}, .weights = {tn_filter_weight(b, m->filter, distance)}};
}

// Makes the weights of the taps that are kept sum to 1, over them and over the axes `folded`.
static void normalize(tn_builder *b, tn_taps *taps, tn_axes folded) {
  tn_value *zero = tn_scalar(b, TN_F64, 0);
  for (int k = 0; k < taps->count; k++)
    taps->weights[k] = tn_select(b, taps->is_dropped[k], zero, taps->weights[k]);
  tn_value *sum = taps->weights[0];
  for (int k = 1; k < taps->count; k++) sum = tn_add(b, sum, taps->weights[k]);
  sum = tn_reduce(b, TN_OP_ADD, sum, folded);
  for (int k = 0; k < taps->count; k++) taps->weights[k] = tn_div(b, taps->weights[k], sum);
}

// ---- Passes over the data

typedef struct resizing {
  const method *method;
  tn_value *x;
  tn_value *outside;  // Where a crop has left the input, or NULL.
} resizing;

static bool is_stretched(const method *m, const resized_axis *a) {
  return m->antialiases && m->filter.radius != TN_NEAREST && !a->whole_scale;
}

static tn_taps taps_of(tn_builder *b, resizing *r, const resized_axis *a) {
  const method *m = r->method;
  tn_value *coordinate = coordinates(b, m, a, r->x->type.rank);
  if (m->transform == CROP) {
    tn_value *beyond = tn_lt(b, tn_dim_as(b, tn_dim_offset(a->from, -1), TN_F64), coordinate);
    beyond = tn_or(b, beyond, tn_is_below(b, coordinate, 0));
    r->outside = r->outside ? tn_or(b, r->outside, beyond) : beyond;
  }
  tn_taps taps;
  if (m->filter.radius == TN_NEAREST) {
    taps = (tn_taps){1, .places = {nearest_place(b, m->rounding, a, coordinate)}};
  } else if (is_stretched(m, a)) {
    taps = stretched_taps(b, m, a, coordinate);
  } else {
    taps = tn_taps_around(b, m->filter, coordinate);
  }
  tn_drop_weightless_taps(b, &taps);
  if (m->excludes_outside) tn_drop_outer_taps(b, &taps, a->from);
  if (m->excludes_outside || is_stretched(m, a)) normalize(b, &taps, is_stretched(m, a));
  tn_clamp_taps(b, &taps, a->from);
  return taps;
}

// Along all of `axes` at once, which are in order. A stretched one comes alone.
static void gather_taps(tn_builder *b, resizing *r, const resized_axis *axes, const tn_taps *taps,
                        int count) {
  tn_type shape = tn_type_of(r->x), walked = {0};
  for (int k = 0; k < count; k++) shape.dims[axes[k].axis] = axes[k].to;
  if (is_stretched(r->method, axes)) tn_append_extent(b, &walked, tn_size(taps->places[0], 0));
  int folded = walked.rank;
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    tn_append_extent(b, &walked, shape.dims[axis]);
    map[axis] = tn_dim_index(folded + axis, shape.dims[axis]);
  }
  for (int k = 0; k < count; k++) map[axes[k].axis] = NULL;
  r->x = tn_interpolate(b, TN_OP_ADD, r->x, &walked, map, taps);
  if (folded) r->x = tn_squeeze(b, tn_reduce(b, TN_OP_ADD, r->x, 1U << 0), 1U << 0);
}

static void resample(tn_builder *b, resizing *r, const resized_axis *axes, int count) {
  tn_taps taps[TN_MAX_RANK];
  for (int k = 0; k < count; k++) taps[k] = taps_of(b, r, &axes[k]);
  if (count) gather_taps(b, r, axes, taps, count);
}

// The axes that may shrink are picked at once, so that nothing else is read. The inner ones of the
// others gather single elements rather than rows, so they go before the tensor has grown.
static void resize_nearest(tn_builder *b, resizing *r, const resized_axis *axes, int count) {
  resized_axis shrinking[TN_MAX_RANK] = {0};
  int found = 0;
  for (int k = 0; k < count; k++)
    if (!axes[k].grows) shrinking[found++] = axes[k];
  resample(b, r, shrinking, found);
  for (const resized_axis *a = axes + count; a-- > axes;) {
    if (a->whole_scale && r->method->transform < ALIGN_CORNERS) {
      r->x = repeat(b, r->method, a, r->x);
    } else if (a->grows) {
      resample(b, r, a, 1);
    }
  }
}

// Of an axis that is resampled later, the rows to keep until then: all, or one for each tap of each
// output where those are fewer. Restates `taps` over them, and sets `a->to` to their number.
static tn_taps rows_to_keep(tn_builder *b, resized_axis *a, tn_taps *taps) {
  int rank = taps->places[0]->type.rank;
  const tn_dim *needed = tn_dim_scale(a->to, taps->count), *kept = tn_dim_min(needed, a->from);
  tn_value *are_fewer = tn_dim_as(b, tn_dim_lt(needed, a->from), TN_BOOL);
  tn_value *rows = tn_concat(b, taps->places, taps->count, a->axis);
  rows = tn_slice(b, rows, a->axis, tn_extent(b, 0), kept, tn_extent(b, 1));
  rows = tn_select(b, are_fewer, rows, tn_count_along(b, a->axis, rank, kept));
  for (int k = 0; k < taps->count; k++) {
    tn_value *own = tn_add(b, tn_count_along(b, a->axis, rank, a->to),
                           tn_dim_scalar(b, tn_dim_scale(a->to, k)));
    taps->places[k] = tn_select(b, are_fewer, own, taps->places[k]);
  }
  a->to = kept;
  return (tn_taps){1, .places = {rows}};
}

// The last axis gathers single elements rather than rows. So it goes first, and on as few rows as
// the others allow, whether they turn out to grow or to shrink.
static void resize_blending(tn_builder *b, resizing *r, const resized_axis *axes, int count) {
  resized_axis first[TN_MAX_RANK] = {0};
  tn_taps taps[TN_MAX_RANK], first_taps[TN_MAX_RANK];
  int found = 0;
  for (int k = 0; k < count; k++) {
    taps[k] = taps_of(b, r, &axes[k]);
    bool is_last = k == count - 1;
    const tn_dim *needed = tn_dim_scale(axes[k].to, taps[k].count);
    if (!is_last && (axes[k].grows || tn_dim_holds(tn_dim_le(axes[k].from, needed)) == TN_YES))
      continue;
    first[found] = axes[k];
    first_taps[found] = is_last ? taps[k] : rows_to_keep(b, &first[found], &taps[k]);
    found++;
  }
  if (found) gather_taps(b, r, first, first_taps, found);
  for (int k = count - 2; k >= 0; k--) gather_taps(b, r, &axes[k], &taps[k], 1);
}

// A stretched filter reads every element. The outer axes go first, since they gather whole rows and
// leave fewer. The last of several has so many taps that it is worth moving to the front, too.
static void resize_antialiased(tn_builder *b, resizing *r, const resized_axis *axes, int count) {
  for (int k = 0; k < count; k++) {
    resized_axis a = axes[k];
    bool moves = k > 0 && k == count - 1 && r->method->transform != CROP;
    if (moves) a.axis = 0;
    if (moves) r->x = tn_move_axis(b, r->x, axes[k].axis, 0);
    resample(b, r, &a, 1);
    if (moves) r->x = tn_move_axis(b, r->x, 0, axes[k].axis);
  }
}

static tn_value *resize(tn_builder *b, const method *m, const resized_axis *axes, int count,
                        tn_value *x) {
  tn_dtype dtype = x->type.dtype;
  resized_axis changed[TN_MAX_RANK] = {0};  // In the order of the axes.
  int found = 0;
  bool stretches = false;
  for (int axis = 0; axis < x->type.rank; axis++) {
    for (const resized_axis *a = axes; a < axes + count; a++) {
      if (a->axis != axis || (a->whole_scale == 1 && m->transform != CROP)) continue;
      changed[found] = *a;
      changed[found++].grows |= a->whole_scale > 0 || tn_dim_is(a->from, 1);
      stretches |= is_stretched(m, a);
    }
  }
  resizing r = {m, x, NULL};
  if (m->filter.radius == TN_NEAREST) {
    resize_nearest(b, &r, changed, found);
  } else if (stretches) {
    resize_antialiased(b, &r, changed, found);
  } else {
    resize_blending(b, &r, changed, found);
  }
  x = r.x;
  if (r.outside && !tn_dtype_is(dtype, TN_ANY_NUMBER)) tn_unsupported(b, "cannot crop strings");
  if (r.outside) x = tn_select(b, r.outside, tn_scalar_like(b, x, m->extrapolation), x);
  if (x->type.dtype != dtype && !tn_dtype_is(dtype, TN_ANY_FLOAT)) x = tn_unary(b, TN_OP_ROUND, x);
  return tn_cast(b, x, dtype);
}

// ---- Arguments

static method read_method(const tn_onnx_node *node) {
  const char *modes = node->opset < 7 ? "nearest bilinear" : "nearest linear cubic";
  method m = {.filter = {tn_choice_attribute(node, "mode", modes),
                         tn_float_attribute(node, "cubic_coeff_a", -0.75)},
              .transform = ASYMMETRIC,
              .rounding = BY_DIRECTION};
  if (node->opset < 11) return m;
  m.transform = (transform)tn_choice_attribute(
      node, "coordinate_transformation_mode",
      "half_pixel half_pixel_symmetric pytorch_half_pixel tf_half_pixel_for_nn asymmetric "
      "align_corners tf_crop_and_resize");
  m.rounding = (rounding)tn_choice_attribute(node, "nearest_mode",
                                             "round_prefer_floor round_prefer_ceil floor ceil");
  m.antialiases = tn_int_attribute(node, "antialias", 0) != 0;
  m.excludes_outside = tn_int_attribute(node, "exclude_outside", 0) && m.filter.radius;
  m.extrapolation = tn_float_attribute(node, "extrapolation_value", 0);
  return m;
}

// Returns how many there are.
static int read_axes(tn_onnx_node *node, const tn_value *x, resized_axis *axes) {
  tn_axis_list list = tn_axes_attribute(node, x->type.rank);
  for (int k = 0; k < list.axes.count; k++) {
    int axis = (int)list.axes.items[k]->value;
    axes[k] = (resized_axis){.axis = axis, .from = tn_size(x, axis)};
  }
  return list.axes.count;
}

static void read_scales(tn_builder *b, resized_axis *axes, int count, tn_value *scales) {
  if (scales->type.rank != 1) tn_refuse(b, "the scales must be a vector");
  tn_require_size(b, scales, 0, tn_extent(b, count), "the scales");
  for (int k = 0; k < count; k++) scale_axis(b, &axes[k], element_of(b, scales, k));
}

// A scale just above 1 may leave a small image at its size. If that is so of every axis, PyTorch
// and ONNX Runtime both copy the image in these modes, where the formulas would shift it.
static void ignore_idle_scales(tn_builder *b, const method *m, resized_axis *axes, int count) {
  bool is_plain_nearest = m->filter.radius == TN_NEAREST && m->transform == ASYMMETRIC;
  if (m->filter.radius != TN_LINEAR && !is_plain_nearest) return;
  const tn_dim *is_same = tn_extent(b, 1);
  for (int k = 0; k < count; k++) {
    if (axes[k].changes_size) return;
    is_same = tn_dim_and(is_same, tn_dim_eq(axes[k].from, axes[k].to));
  }
  tn_value *is_idle = tn_dim_as(b, is_same, TN_BOOL);
  for (resized_axis *a = axes; a < axes + count; a++)
    a->numerator = tn_select(b, is_idle, a->denominator, a->numerator);
}

static void read_sizes(tn_builder *b, tn_onnx_node *node, resized_axis *axes, int count) {
  tn_require_size(b, tn_ranked_input(node, 3, 1, 1), 0, tn_extent(b, count), "the sizes");
  tn_dim_list sizes = tn_dims_argument(node, NULL, 3);
  for (int k = 0; k < count; k++) size_axis(b, &axes[k], sizes.items[k]);
  int policy =
      tn_choice_attribute(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  if (policy) keep_aspect_ratio(b, axes, count, policy == 1);
}

static void read_crop(tn_builder *b, tn_onnx_node *node, resized_axis *axes, int count) {
  tn_value *roi = tn_cast(b, tn_ranked_input(node, 1, 1, 1), TN_F64);
  tn_require_size(b, roi, 0, tn_extent(b, 2 * (int64_t)count), "the roi");
  for (int k = 0; k < count; k++) {
    axes[k].crop_start = element_of(b, roi, k);
    axes[k].crop_end = element_of(b, roi, count + k);
  }
}

// Opset 11 cannot leave an input out, so an empty one stands for none.
static bool is_given(tn_onnx_node *node, int k) {
  return tn_has_input(node, k) && tn_type_static_count(&tn_input(node, k)->type) != 0;
}

static tn_value *import_resize(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  method m = read_method(node);
  resized_axis axes[TN_MAX_RANK] = {0};
  int count = read_axes(node, x, axes);
  if (is_given(node, 3)) {
    if (tn_has_input(node, 2))
      tn_require_size(b, tn_ranked_input(node, 2, 1, 1), 0, tn_extent(b, 0),
                      "the scales beside sizes");
    read_sizes(b, node, axes, count);
  } else {
    if (!is_given(node, 2)) tn_refuse(b, "either scales or sizes must be given");
    read_scales(b, axes, count, tn_input(node, 2));
    ignore_idle_scales(b, &m, axes, count);
  }
  if (m.transform == CROP) read_crop(b, node, axes, count);
  return resize(b, &m, axes, count, x);
}

static tn_value *scales_of_upsample(tn_builder *b, tn_onnx_node *node) {
  if (node->opset >= 9) return tn_input(node, 1);
  if (node->opset >= 7) {
    tn_need_attribute(node, "scales");
    return tn_value_attribute(node, "scales");
  }
  tn_need_attribute(node, "height_scale");
  tn_need_attribute(node, "width_scale");
  float scales[] = {1, 1, (float)tn_float_attribute(node, "height_scale", 1),
                    (float)tn_float_attribute(node, "width_scale", 1)};
  void *data = tn_arena_copy(b->graph->arena, scales, sizeof scales);
  return tn_constant(b, &(tn_tensor){TN_F32, 1, {4}, data});
}

static tn_value *import_upsample(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  method m = read_method(node);
  resized_axis axes[TN_MAX_RANK] = {0};
  int count = read_axes(node, x, axes);
  read_scales(b, axes, count, scales_of_upsample(b, node));
  ignore_idle_scales(b, &m, axes, count);
  return resize(b, &m, axes, count, x);
}

const tn_onnx_op tn_onnx_resize[] = {
    {"Resize", .since = 10, .inputs = {2, 2}, .attributes = "mode", .import = import_upsample},
    {"Resize", .since = 11, .inputs = {1, 4},
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .import = import_resize,
     .note = "Blended integers are rounded, as in ONNX's reference and PyTorch; ONNX Runtime "
             "truncates them. Scales that change no size give a copy in linear mode and in "
             "asymmetric nearest mode, as in PyTorch and ONNX Runtime; in the other modes they "
             "apply, as in PyTorch and the reference. `roi` does not change the size, as in the "
             "reference and ONNX Runtime. An infinity or a NaN does not reach an output in which "
             "its weight is 0."},
    {"Upsample", .since = 1, .inputs = {1, 1}, .attributes = "height_scale mode width_scale",
     .import = import_upsample},
    {"Upsample", .since = 7, .inputs = {1, 1}, .attributes = "mode scales",
     .import = import_upsample},
    {"Upsample", .since = 9, .inputs = {2, 2}, .attributes = "mode", .import = import_upsample},
    {0},
};
