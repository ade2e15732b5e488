// Running totals, lane by lane.
//
// A float's minimum or maximum is one instruction only if it may lose a NaN. So NaN is watched for
// on the side, by a sum of squares: that can overflow, but only a NaN makes it NaN. Where the lanes
// need not be told apart, one comparison watches two registers, and no step waits for the last.
#include <math.h>

#include "codegen/emit/lowering.h"

tn_totals tn_totals_start(tn_lowering *l, tn_op combine, tn_dtype dtype, int lanes) {
  tn_loop_builder *b = l->b;
  tn_totals t = {combine,
                 .identity = tn_loop_splat(b, tn_lower_identity(l, combine, dtype), lanes)};
  t.totals = tn_loop_variable(b, t.identity);
  // It starts at 1, so that it is never subnormal.
  if (tn_dtype_is(dtype, TN_FLOAT) && (combine == TN_OP_MIN || combine == TN_OP_MAX))
    t.watch = tn_loop_variable(b, tn_loop_splat(b, tn_loop_float(b, dtype, 1), lanes));
  return t;
}

tn_totals tn_totals_start_row(tn_lowering *l, tn_op combine, tn_dtype dtype, int lanes) {
  tn_totals t = tn_totals_start(l, combine, dtype, lanes);
  if (t.watch && lanes > tn_register_lanes(l->options))
    t.watch = tn_loop_variable(l->b, tn_loop_splat(l->b, tn_loop_float(l->b, dtype, 0), lanes / 2));
  return t;
}

static tn_ref is_nan(tn_loop_builder *b, tn_ref x) {
  return tn_loop_binary(b, TN_LOOP_NE, x, x);
}

static tn_ref half_of(tn_loop_builder *b, tn_ref x, int half) {
  int count = tn_loop_lanes(b, x) / 2, picks[TN_LONGEST_SWEEP / 2];
  for (int k = 0; k < count; k++) picks[k] = (half * count) + k;
  return tn_loop_shuffle(b, x, x, picks, count);
}

static tn_ref watch_for_nan(tn_loop_builder *b, tn_ref watch, tn_ref x) {
  if (tn_loop_lanes(b, watch) == tn_loop_lanes(b, x)) return tn_loop_fma(b, x, x, watch);
  tn_dtype dtype = tn_loop_dtype(b, x), bits = dtype == TN_F32 ? TN_I32 : TN_I64;
  tn_ref either =
      tn_loop_binary(b, TN_LOOP_OR, is_nan(b, half_of(b, x, 0)), is_nan(b, half_of(b, x, 1)));
  tn_ref nans = tn_loop_select(b, either, tn_loop_bits(b, bits, -1), tn_loop_bits(b, bits, 0));
  return tn_loop_bitcast(b, tn_loop_binary(b, TN_LOOP_OR, tn_loop_bitcast(b, watch, bits), nans),
                         dtype);
}

static tn_ref step(tn_lowering *l, const tn_totals *t, tn_ref total, tn_ref x) {
  if (!t->watch) return tn_lower_combine(l, t->combine, tn_loop_dtype(l->b, total), total, x);
  return tn_loop_binary(l->b, t->combine == TN_OP_MIN ? TN_LOOP_MIN : TN_LOOP_MAX, total, x);
}

void tn_totals_add(tn_lowering *l, const tn_totals *t, tn_ref x, tn_ref mask) {
  tn_loop_builder *b = l->b;
  x = tn_loop_convert(b, x, tn_loop_dtype(b, t->identity));
  x = tn_loop_splat(b, x, tn_loop_lanes(b, t->identity));
  if (mask) x = tn_loop_select(b, mask, x, t->identity);
  tn_loop_set(b, t->totals, step(l, t, tn_loop_get(b, t->totals), x));
  if (t->watch) tn_loop_set(b, t->watch, watch_for_nan(b, tn_loop_get(b, t->watch), x));
}

static tn_ref has_met_nan(tn_lowering *l, const tn_totals *t) {
  return is_nan(l->b, tn_loop_get(l->b, t->watch));
}

static tn_ref nan_where(tn_lowering *l, tn_ref condition, tn_ref total) {
  return tn_loop_select(l->b, condition, tn_loop_float(l->b, tn_loop_dtype(l->b, total), NAN),
                        total);
}

tn_ref tn_totals_of_lanes(tn_lowering *l, const tn_totals *t) {
  tn_ref totals = tn_loop_get(l->b, t->totals);
  return t->watch ? nan_where(l, has_met_nan(l, t), totals) : totals;
}

tn_ref tn_totals_across_lanes(tn_lowering *l, const tn_totals *t) {
  tn_ref total = tn_loop_get(l->b, t->totals);
  for (int distance = tn_loop_lanes(l->b, total) / 2; distance > 0; distance /= 2)
    total = step(l, t, total, tn_loop_swap(l->b, total, distance));
  total = tn_loop_lane(l->b, total, 0);
  return t->watch ? nan_where(l, tn_loop_any(l->b, has_met_nan(l, t)), total) : total;
}
