#include "frontend/ops/movement/scatter_mean.h"

#include <math.h>

typedef struct scattering {
  tn_value *base, *updates;
  const tn_dim *const *map;
  tn_value *const *positions;
} scattering;

// For each element, the sum of `term` over itself and its updates.
static tn_value *sum_of(tn_builder *b, const scattering *s,
                        tn_value *(*term)(tn_builder *b, tn_value *x)) {
  tn_value *base = term(b, s->base);
  return tn_scatter(b, TN_OP_ADD, base, term(b, s->updates), s->map, s->positions);
}

static tn_value *ones(tn_builder *b, tn_value *x) {
  tn_type shape = tn_type_of(x);
  return tn_broadcast_to(b, tn_scalar_int(b, TN_U64, 1), &shape);
}

// ---- Floats. A sum that overflows is taken again at a smaller scale.

static const double shrinking = 0x1p-64;

static tn_value *shrunk(tn_builder *b, tn_value *x) {
  return tn_times(b, tn_widen(b, x), shrinking);
}

static tn_value *mean_of_floats(tn_builder *b, const scattering *s, tn_value *counts) {
  tn_value *sums = sum_of(b, s, tn_widen);
  counts = tn_cast(b, counts, sums->type.dtype);
  tn_value *large = tn_times(b, tn_div(b, sum_of(b, s, shrunk), counts), 1 / shrinking);
  return tn_select(b, tn_is_below(b, tn_abs(b, sums), INFINITY), tn_div(b, sums, counts), large);
}

// ---- Integers are made unsigned by a bias, and divided as numbers of two 32-bit digits.

static tn_value *bias_for(tn_builder *b, const tn_value *x) {
  return tn_cast(b, tn_scalar_int(b, TN_I64, tn_dtype_is(x->type.dtype, TN_SIGNED) ? INT64_MIN : 0),
                 TN_U64);
}

static tn_value *biased(tn_builder *b, tn_value *x) {
  return tn_add(b, tn_cast(b, x, TN_U64), bias_for(b, x));
}

static tn_value *high_digit(tn_builder *b, tn_value *x) {
  return tn_binary(b, TN_OP_SHR, biased(b, x), tn_scalar_int(b, TN_U64, 32));
}

static tn_value *low_digit(tn_builder *b, tn_value *x) {
  return tn_and(b, biased(b, x), tn_scalar_int(b, TN_U64, UINT32_MAX));
}

static tn_value *mean_of_integers(tn_builder *b, const scattering *s, tn_value *counts) {
  tn_value *high = sum_of(b, s, high_digit), *quotient = tn_div(b, high, counts);
  tn_value *carry = tn_times(b, tn_sub(b, high, tn_mul(b, quotient, counts)), 0x1p32);
  tn_value *low = tn_div(b, tn_add(b, sum_of(b, s, low_digit), carry), counts);
  return tn_sub(b, tn_add(b, tn_times(b, quotient, 0x1p32), low), bias_for(b, s->base));
}

tn_value *tn_scatter_mean(tn_builder *b, tn_value *base, tn_value *updates,
                          const tn_dim *const *map, tn_value *const *positions) {
  tn_dtype dtype = base->type.dtype;
  if (!tn_dtype_is(dtype, TN_INTEGER | TN_ANY_FLOAT) || updates->type.dtype != dtype)
    tn_refuse(b, "cannot take the mean of %s data and %s updates", tn_dtype_long_name(dtype),
              tn_dtype_long_name(updates->type.dtype));
  scattering s = {base, updates, map, positions};
  tn_value *counts = sum_of(b, &s, ones);
  bool is_integer = tn_dtype_is(dtype, TN_INTEGER);
  return tn_cast(b, (is_integer ? mean_of_integers : mean_of_floats)(b, &s, counts), dtype);
}
