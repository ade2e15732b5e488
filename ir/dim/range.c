// What bounds an expression: intervals first, then the symbolic bounds of its atoms.
#include "ir/dim/internal.h"

__extension__ typedef __int128 wide;

// A value that left 64 bits would have been a run-time error, so clamping loses nothing.
static int64_t clamp(wide value) {
  if (value < INT64_MIN) return INT64_MIN;
  return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static int64_t lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static tn_range hull(tn_range a, tn_range b) {
  return (tn_range){lesser(a.low, b.low), greater(a.high, b.high)};
}

static tn_range only(int64_t value) {
  return (tn_range){value, value};
}

static tn_range multiply(tn_range a, tn_range b) {
  tn_range from_low = hull(only(clamp((wide)a.low * b.low)), only(clamp((wide)a.low * b.high)));
  tn_range from_high = hull(only(clamp((wide)a.high * b.low)), only(clamp((wide)a.high * b.high)));
  return hull(from_low, from_high);
}

static tn_range range_of_sum(const tn_dim *sum) {
  const wide limit = (wide)1 << 100;  // Far past 64 bits, and safe to add up.
  wide low = sum->value;
  wide high = sum->value;
  for (int k = 0; k < sum->count; k++) {
    tn_range term = tn_dim_range(sum->args[k]);
    int64_t coefficient = sum->coefficients[k];
    wide least = (wide)coefficient * (coefficient > 0 ? term.low : term.high);
    wide most = (wide)coefficient * (coefficient > 0 ? term.high : term.low);
    if (least < -limit || least > limit || most < -limit || most > limit)
      return (tn_range){INT64_MIN, INT64_MAX};
    low += least;
    high += most;
  }
  return (tn_range){clamp(low), clamp(high)};
}

static tn_range range_of_quotient(tn_range a, tn_range b) {
  if (b.low < 0) {
    int64_t magnitude = greater(clamp(-(wide)a.low), a.high);
    return (tn_range){-magnitude - 1, magnitude};
  }
  int64_t least = greater(b.low, 1);
  int64_t most = greater(b.high, 1);
  tn_range range = {tn_floor_div(a.low, a.low < 0 ? least : most),
                    tn_floor_div(a.high, a.high < 0 ? most : least)};
  return b.low == 0 ? hull(range, only(0)) : range;
}

static tn_range range_of_remainder(tn_range a, tn_range b) {
  tn_range range = {b.low < 0 ? b.low + 1 : 0, b.high > 0 ? b.high - 1 : 0};
  if (a.low >= 0) range.high = lesser(range.high, a.high);
  return range;
}

// The length of a clamped slice is a difference, which intervals alone would let be negative.
static tn_range range_of_extent(const tn_dim *dim) {
  tn_range range = tn_dim_range(dim);
  if (range.low < 0 && range.high >= 0 && tn_dim_proves_le(tn_dim_constant(dim->pool, 0), 0, dim))
    range.low = 0;
  return range;
}

static tn_range range_of_operation(const tn_dim *dim) {
  tn_range a = tn_dim_range(dim->args[0]);
  if (dim->kind == TN_DIM_INDEX) return (tn_range){0, a.high > 0 ? a.high - 1 : 0};
  tn_range b = tn_dim_range(dim->args[1]);
  switch (dim->kind) {
    case TN_DIM_DIV: return range_of_quotient(a, b);
    case TN_DIM_MOD: return range_of_remainder(a, b);
    case TN_DIM_MIN: return (tn_range){lesser(a.low, b.low), lesser(a.high, b.high)};
    case TN_DIM_MAX: return (tn_range){greater(a.low, b.low), greater(a.high, b.high)};
    case TN_DIM_SELECT: return hull(b, tn_dim_range(dim->args[2]));
    case TN_DIM_BROADCAST:
      return hull(range_of_extent(dim->args[0]), range_of_extent(dim->args[1]));
    case TN_DIM_PRODUCT:
      for (int k = 1; k < dim->count; k++) a = multiply(a, tn_dim_range(dim->args[k]));
      return a;
    default: return (tn_range){0, 1};
  }
}

tn_range tn_dim_range(const tn_dim *dim) {
  if (dim->kind == TN_DIM_CONSTANT) return only(dim->value);
  struct tn_dim_state *state = dim->state;
  if (state->range_epoch == dim->pool->epoch) return state->range;

  tn_range range = dim->declared;
  if (dim->kind == TN_DIM_SUM) {
    range = range_of_sum(dim);
  } else if (dim->kind != TN_DIM_SYMBOL) {
    range = range_of_operation(dim);
  }
  tn_range narrowed = {greater(range.low, state->facts.range.low),
                       lesser(range.high, state->facts.range.high)};
  // Facts that contradict each other belong to guards that always fail; any range will do.
  state->range = narrowed.low <= narrowed.high ? narrowed : range;
  state->range_epoch = dim->pool->epoch;
  return state->range;
}

// ---- Proofs

// scale * atom lies on the asked side of each bound. Bounds are alternatives, unless
// `need_all` says that only the weakest of them holds.
typedef struct atom_bounds {
  const tn_dim *bounds[2];
  int count;
  int64_t scale;
  int64_t offset;  // Added to each bound.
  bool need_all;
} atom_bounds;

static atom_bounds bounds_of(const tn_dim *monomial, int factor, bool from_above) {
  const tn_dim *atom = tn_dim_factor(monomial, factor);
  const tn_dim *const *args = atom->args;
  switch (atom->kind) {
    case TN_DIM_INDEX:
      if (from_above) return (atom_bounds){{args[0]}, 1, 1, -1, false};
      return (atom_bounds){{tn_dim_constant(atom->pool, 0)}, 1, 1, 0, false};
    case TN_DIM_MOD:
      if (!from_above || tn_dim_range(args[1]).low < 1) break;
      return (atom_bounds){{args[1]}, 1, 1, -1, false};
    case TN_DIM_DIV:
      if (!tn_dim_is_constant(args[1]) || args[1]->value < 1) break;
      return (atom_bounds){
          {args[0]}, 1, args[1]->value, from_above ? 0 : 1 - args[1]->value, false};
    case TN_DIM_MIN: return (atom_bounds){{args[0], args[1]}, 2, 1, 0, !from_above};
    case TN_DIM_MAX: return (atom_bounds){{args[0], args[1]}, 2, 1, 0, from_above};
    default: break;
  }
  // This shows that n*n is at least n, which the intervals of two terms cannot.
  int64_t least = tn_dim_range(atom).low;
  if (!from_above && atom != monomial && least > 0)
    return (atom_bounds){{tn_dim_constant(atom->pool, least)}, 1, 1, 0, false};
  return (atom_bounds){.count = 0};
}

static bool proves_non_negative(const tn_dim *dim, int *fuel);

// Whether no coefficient is so large that products of a few could overflow.
static bool is_modest(const tn_dim *dim) {
  const int64_t limit = INT64_C(1) << 30;
  int64_t constant = tn_dim_constant_term(dim);
  bool modest = constant > -limit && constant < limit && tn_dim_term_count(dim) <= 8;
  for (int k = 0; modest && k < tn_dim_term_count(dim); k++) {
    tn_term term = tn_dim_term(dim, k);
    modest = term.coefficient > -limit && term.coefficient < limit &&
             tn_dim_factor_count(term.monomial) <= TN_MAX_FACTORS / 2;
  }
  return modest;
}

// Tries the proof with one factor of one term replaced by its bounds.
static bool proves_by_factor(const tn_dim *dim, tn_term term, int factor, int *fuel) {
  atom_bounds found = bounds_of(term.monomial, factor, term.coefficient < 0);
  if (found.count == 0 || found.scale > INT32_MAX) return false;
  const tn_dim *others = tn_dim_without_factor(term.monomial, factor);
  if (tn_dim_range(others).low < 0 || !is_modest(others)) return false;

  for (int k = 0; k < found.count; k++) {
    bool proved = false;
    if (is_modest(found.bounds[k])) {
      tn_polynomial sum;
      tn_polynomial_start(&sum, dim->pool);
      tn_polynomial_add(&sum, dim, found.scale);
      tn_polynomial_add(&sum, term.monomial, -term.coefficient * found.scale);
      const tn_dim *bound = tn_dim_offset(found.bounds[k], found.offset);
      tn_polynomial_add(&sum, tn_dim_mul(others, bound), term.coefficient);
      // The scaled sum is a multiple of the scale, so it is enough that it exceeds -scale.
      tn_polynomial_add_constant(&sum, found.scale - 1);
      proved = !sum.overflowed && proves_non_negative(tn_polynomial_finish(&sum), fuel);
    }
    if (proved != found.need_all) return proved;
  }
  return found.need_all;
}

static bool proves_non_negative(const tn_dim *dim, int *fuel) {
  tn_range range = tn_dim_range(dim);
  if (range.low >= 0) return true;
  if (range.high < 0 || --*fuel < 0 || !is_modest(dim)) return false;
  // The terms that pull the sum down come first.
  for (int positive = 0; positive < 2; positive++) {
    for (int k = tn_dim_term_count(dim) - 1; k >= 0; k--) {
      tn_term term = tn_dim_term(dim, k);
      if ((term.coefficient > 0) != positive) continue;
      for (int factor = 0; factor < tn_dim_factor_count(term.monomial); factor++)
        if (*fuel >= 0 && proves_by_factor(dim, term, factor, fuel)) return true;
    }
  }
  return false;
}

bool tn_dim_proves_le(const tn_dim *a, int64_t slack, const tn_dim *b) {
  if ((wide)tn_dim_range(a).high + slack <= tn_dim_range(b).low) return true;
  if ((wide)tn_dim_range(a).low + slack > tn_dim_range(b).high) return false;
  tn_polynomial difference;
  tn_polynomial_start(&difference, a->pool);
  tn_polynomial_add(&difference, b, 1);
  tn_polynomial_add(&difference, a, -1);
  tn_polynomial_add_constant(&difference, -slack);
  int fuel = 16;
  return !difference.overflowed && proves_non_negative(tn_polynomial_finish(&difference), &fuel);
}
