// Interpolation by gathers, one for each combination of taps, so that it fuses as they do.
#include "frontend/ops/image/interpolation.h"

enum { MOST_GATHERS = 1024 };

// Keys's cubic convolution.
static tn_value *cubic_weight(tn_builder *b, tn_value *d, double a) {
  tn_value *inner = tn_plus(b, tn_times(b, d, a + 2), -(a + 3));
  inner = tn_plus(b, tn_mul(b, tn_mul(b, inner, d), d), 1);
  tn_value *rest = tn_plus(b, tn_min(b, d, tn_scalar_like(b, d, 2)), -2);
  tn_value *square = tn_mul(b, rest, rest);
  tn_value *outer = tn_times(b, tn_mul(b, square, tn_plus(b, d, -1)), a);
  return tn_select(b, tn_is_below(b, d, 1), inner, outer);
}

tn_value *tn_filter_weight(tn_builder *b, tn_filter filter, tn_value *distance) {
  tn_value *d = tn_abs(b, distance);
  if (filter.radius == TN_CUBIC) return cubic_weight(b, d, filter.sharpness);
  tn_value *slope = tn_sub(b, tn_scalar_like(b, d, 1), d);
  return tn_max(b, slope, tn_scalar_like(b, d, 0));
}

tn_taps tn_taps_around(tn_builder *b, tn_filter filter, tn_value *coordinate) {
  if (filter.radius == TN_NEAREST)
    return (tn_taps){1, .places = {tn_unary(b, TN_OP_ROUND, coordinate)}};
  int radius = (int)filter.radius;
  tn_taps taps = {.count = 2 * radius};
  tn_value *whole = tn_floor(b, coordinate);
  tn_value *fraction = tn_sub(b, coordinate, whole);
  for (int k = 0; k < taps.count; k++) {
    taps.places[k] = tn_plus(b, whole, k + 1 - radius);
    taps.weights[k] = tn_filter_weight(b, filter, tn_plus(b, fraction, radius - 1 - k));
  }
  return taps;
}

tn_value *tn_round_half_away(tn_builder *b, tn_value *x) {
  tn_value *magnitude = tn_floor(b, tn_plus(b, tn_abs(b, x), 0.5));
  tn_value *negated = tn_neg(b, magnitude);
  return tn_select(b, tn_is_below(b, x, 0), negated, magnitude);
}

void tn_drop_tap(tn_builder *b, tn_taps *taps, int k, tn_value *condition) {
  taps->is_dropped[k] = taps->is_dropped[k] ? tn_or(b, taps->is_dropped[k], condition) : condition;
}

void tn_drop_weightless_taps(tn_builder *b, tn_taps *taps) {
  for (int k = 0; k < taps->count; k++) {
    tn_value *weight = taps->weights[k];
    if (weight) tn_drop_tap(b, taps, k, tn_eq(b, weight, tn_scalar_like(b, weight, 0)));
  }
}

void tn_drop_outer_taps(tn_builder *b, tn_taps *taps, const tn_dim *extent) {
  for (int k = 0; k < taps->count; k++) {
    tn_value *place = taps->places[k];
    tn_value *beyond = tn_le(b, tn_dim_as(b, extent, place->type.dtype), place);
    tn_drop_tap(b, taps, k, tn_or(b, beyond, tn_is_below(b, place, 0)));
    // A coordinate that is NaN shows in the sample through its weights, if there are any.
    if (!taps->weights[k]) tn_drop_tap(b, taps, k, tn_is_nan(b, place));
  }
}

void tn_clamp_taps(tn_builder *b, tn_taps *taps, const tn_dim *extent) {
  tn_value *first = tn_scalar_int(b, TN_I64, 0);
  tn_value *last = tn_dim_scalar(b, tn_dim_offset(extent, -1));
  for (int k = 0; k < taps->count; k++)
    taps->places[k] = tn_max(b, tn_min(b, tn_cast(b, taps->places[k], TN_I64), last), first);
}

typedef struct sampling {
  tn_op combine;
  tn_value *x;
  const tn_type *shape;
  const tn_dim *const *map;
  const tn_taps *axes;
  int axis_count;
  tn_value *places[TN_MAX_RANK];  // The taps chosen so far.
} sampling;

static tn_value *weigh(tn_builder *b, tn_value *x, const tn_taps *taps, int k) {
  if (taps->weights[k]) {
    x = tn_as_real(b, x);
    x = tn_mul(b, x, tn_cast(b, taps->weights[k], x->type.dtype));
  }
  return taps->is_dropped[k] ? tn_select(b, taps->is_dropped[k], tn_scalar_like(b, x, 0), x) : x;
}

static tn_value *sample_from(tn_builder *b, sampling *s, int axis) {
  if (axis == s->axis_count) return tn_gather(b, s->x, s->shape, s->map, s->places);
  const tn_taps *taps = &s->axes[axis];
  tn_value *result = NULL;
  for (int k = 0; k < taps->count; k++) {
    s->places[axis] = taps->places[k];
    tn_value *term = weigh(b, sample_from(b, s, axis + 1), taps, k);
    result = result ? tn_binary(b, s->combine, result, term) : term;
  }
  return result;
}

tn_value *tn_interpolate(tn_builder *b, tn_op combine, tn_value *x, const tn_type *shape,
                         const tn_dim *const *map, const tn_taps *axes) {
  sampling s = {.combine = combine, .x = x, .shape = shape, .map = map, .axes = axes};
  int gathers = 1;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (!map[axis]) gathers *= axes[s.axis_count++].count;
  if (gathers > MOST_GATHERS)
    tn_unsupported(b, "a sample of %d elements is past the limit of %d", gathers, MOST_GATHERS);
  return sample_from(b, &s, 0);
}

// With channels last, a tap is a vector's load and not a gather. That repays two transposes unless
// there is one tap or there are few channels.
int tn_sampled_channel_axis(const tn_value *x, tn_filter filter) {
  enum { FEW_CHANNELS = 4 };
  bool by_pixel = filter.radius != TN_NEAREST && tn_dim_range(tn_size(x, 1)).high > FEW_CHANNELS;
  return by_pixel ? x->type.rank - 1 : 1;
}

tn_value *tn_as_real(tn_builder *b, tn_value *x) {
  bool fits_float32 = x->type.dtype == TN_F32 || tn_dtype_bits(x->type.dtype) <= 16;
  return tn_cast(b, x, fits_float32 ? TN_F32 : TN_F64);
}
