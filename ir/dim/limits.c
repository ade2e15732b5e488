// Symbols with limits, and what those say of a formula: interval arithmetic with formulas for ends.
#include "ir/dim/internal.h"

enum { LOWER, UPPER };

const tn_dim *tn_dim_limited_symbol(const char *name, const tn_dim *limit) {
  int64_t most = tn_dim_range(limit).high;
  tn_range range = {0, most < TN_MAX_EXTENT ? most : TN_MAX_EXTENT};
  tn_dim *symbol = (tn_dim *)tn_dim_symbol(limit->pool, name, range);
  symbol->limit = limit;
  symbol->state->has_limit = true;
  return symbol;
}

static const tn_dim *bound_of(const tn_dim *dim, int side);

static const tn_dim *bound_of_sum(const tn_dim *sum, int side) {
  const tn_dim *total = tn_dim_constant(sum->pool, sum->value);
  for (int k = 0; k < sum->count; k++) {
    int64_t factor = sum->coefficients[k];
    const tn_dim *term = bound_of(sum->args[k], factor > 0 ? side : !side);
    total = tn_dim_add(total, tn_dim_scale(term, factor));
  }
  return total;
}

static const tn_dim *bound_from(int64_t least, const tn_dim *dim, int side) {
  return tn_dim_max(bound_of(dim, side), tn_dim_constant(dim->pool, least));
}

static const tn_dim *magnitude_of(const tn_dim *dim) {
  const tn_dim *most = bound_from(0, dim, UPPER);
  return tn_dim_range(dim).low < 0 ? tn_dim_max(most, tn_dim_scale(bound_of(dim, LOWER), -1))
                                   : most;
}

static const tn_dim *bound_of_product(const tn_dim *product, int side) {
  bool has_sign = false;
  for (int k = 0; k < product->count; k++) has_sign |= tn_dim_range(product->args[k]).low < 0;
  const tn_dim *bound = tn_dim_constant(product->pool, has_sign && side == LOWER ? -1 : 1);
  for (int k = 0; k < product->count; k++)
    bound = tn_dim_mul(
        bound, has_sign ? magnitude_of(product->args[k]) : bound_from(0, product->args[k], side));
  return bound;
}

static const tn_dim *bound_of_quotient(const tn_dim *a, const tn_dim *b, int side) {
  if (tn_dim_range(b).low < 0) return tn_dim_scale(magnitude_of(a), side == UPPER ? 1 : -1);
  if (tn_dim_is_constant(b)) return tn_dim_div(bound_of(a, side), b);
  const tn_dim *zero = tn_dim_constant(a->pool, 0), *end = bound_of(a, side);
  return tn_dim_div(side == UPPER ? tn_dim_max(end, zero) : tn_dim_min(end, zero),
                    bound_from(1, b, LOWER));
}

static const tn_dim *find_bound(const tn_dim *dim, int side) {
  const tn_dim *const *args = dim->args + (dim->kind == TN_DIM_SELECT);
  const tn_dim *zero = tn_dim_constant(dim->pool, 0);
  switch (dim->kind) {
    case TN_DIM_SYMBOL: return side == UPPER ? bound_of(dim->limit, UPPER) : zero;
    case TN_DIM_SUM: return bound_of_sum(dim, side);
    case TN_DIM_PRODUCT: return bound_of_product(dim, side);
    case TN_DIM_DIV: return bound_of_quotient(args[0], args[1], side);
    case TN_DIM_MOD:
      return (side == UPPER ? tn_dim_max : tn_dim_min)(bound_of(args[1], side), zero);
    case TN_DIM_EQ:
    case TN_DIM_LE: return tn_dim_constant(dim->pool, side == UPPER);
    default: break;
  }
  bool takes_less = dim->kind == TN_DIM_MIN || (dim->kind != TN_DIM_MAX && side == LOWER);
  return (takes_less ? tn_dim_min : tn_dim_max)(bound_of(args[0], side), bound_of(args[1], side));
}

// Bounds hold for as long as the facts do.
static const tn_dim *bound_of(const tn_dim *dim, int side) {
  struct tn_dim_state *state = dim->state;
  if (!state->has_limit) return dim;
  if (state->bounds_epoch != dim->pool->epoch) state->bounds[LOWER] = state->bounds[UPPER] = NULL;
  state->bounds_epoch = dim->pool->epoch;
  if (!state->bounds[side]) state->bounds[side] = find_bound(dim, side);
  return state->bounds[side];
}

const tn_dim *tn_dim_at_limits(const tn_dim *dim) {
  return bound_of(dim, UPPER);
}
