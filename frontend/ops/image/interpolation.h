// frontend/ops/image/interpolation.h: reading a tensor between its elements. Element i lies at
// coordinate i, and a sample is a weighted sum of the taps around its coordinate on each axis.
#ifndef TENON_FRONTEND_OPS_IMAGE_INTERPOLATION_H
#define TENON_FRONTEND_OPS_IMAGE_INTERPOLATION_H

#include "frontend/operator.h"

enum { TN_MOST_TAPS = 4 };

typedef struct tn_filter {
  enum { TN_NEAREST, TN_LINEAR, TN_CUBIC } radius;  // Each is worth its radius.
  double sharpness;                                 // The cubic's coefficient A.
} tn_filter;

// The taps on one axis. A NULL weight is 1.
typedef struct tn_taps {
  int count;
  tn_value *places[TN_MOST_TAPS];
  tn_value *weights[TN_MOST_TAPS];
  // Where a tap counts as 0, even if its element is infinite or NaN. NULL for nowhere.
  tn_value *is_dropped[TN_MOST_TAPS];
} tn_taps;

// The weight of an element at a signed `distance`, under a linear or a cubic filter.
tn_value *tn_filter_weight(tn_builder *b, tn_filter filter, tn_value *distance);
// The places are whole floats. The nearest of two is the even one.
tn_taps tn_taps_around(tn_builder *b, tn_filter filter, tn_value *coordinate);
// Ties go away from zero.
tn_value *tn_round_half_away(tn_builder *b, tn_value *x);
// Drops tap k where `condition` holds.
void tn_drop_tap(tn_builder *b, tn_taps *taps, int k, tn_value *condition);
// Drops the taps of weight 0, so that a sample which falls on an element is that element.
void tn_drop_weightless_taps(tn_builder *b, tn_taps *taps);
// Drops the taps that lie outside [0, extent).
void tn_drop_outer_taps(tn_builder *b, tn_taps *taps, const tn_dim *extent);
// Makes each place the closest i64 in [0, extent).
void tn_clamp_taps(tn_builder *b, tn_taps *taps, const tn_dim *extent);

// Like tn_gather(), with one of `axes` for each NULL in `map`. `combine` is add, or else max for
// the largest weighted tap. Where there are weights, the result is as from tn_as_real().
tn_value *tn_interpolate(tn_builder *b, tn_op combine, tn_value *x, const tn_type *shape,
                         const tn_dim *const *map, const tn_taps *axes);

// Where the channels of x[n, c, space...] should be while it is sampled: 1, or last.
int tn_sampled_channel_axis(const tn_value *x, tn_filter filter);

// x as floats that hold its values, for taking weighted sums of.
tn_value *tn_as_real(tn_builder *b, tn_value *x);

#endif
