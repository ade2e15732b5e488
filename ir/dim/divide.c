// Quotients and remainders. Most of the work is undoing row-major flattening: with 0 <= j < n,
// (i*n + j) / n is i, and (i*n + j) % n is j.
#include "ir/dim/internal.h"

int64_t tn_floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return (int64_t)(0 - (uint64_t)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t tn_floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

int64_t tn_gcd(int64_t a, int64_t b) {
  while (b != 0) {
    int64_t remainder = b == -1 ? 0 : a % b;
    a = b;
    b = remainder;
  }
  if (a == INT64_MIN) return INT64_C(1) << 62;
  return a < 0 ? -a : a;
}

static int position_of_factor(const tn_dim *monomial, const tn_dim *atom) {
  for (int k = 0; k < tn_dim_factor_count(monomial); k++)
    if (tn_dim_factor(monomial, k) == atom) return k;
  return -1;
}

// NULL unless the division is exact.
static const tn_dim *divide_term(tn_term dividend, tn_term divisor) {
  if (dividend.coefficient % divisor.coefficient != 0) return NULL;
  const tn_dim *rest = dividend.monomial;
  for (int k = 0; k < tn_dim_factor_count(divisor.monomial); k++) {
    int position = position_of_factor(rest, tn_dim_factor(divisor.monomial, k));
    if (position < 0) return NULL;
    rest = tn_dim_without_factor(rest, position);
  }
  return tn_dim_scale(rest, dividend.coefficient / divisor.coefficient);
}

// dividend = quotient * divisor + rest
typedef struct division {
  const tn_dim *quotient;
  const tn_dim *rest;
} division;

static division divide_by_constant(const tn_dim *a, int64_t divisor) {
  tn_polynomial quotient;
  tn_polynomial rest;
  tn_polynomial_start(&quotient, a->pool);
  tn_polynomial_start(&rest, a->pool);
  tn_polynomial_add_constant(&quotient, tn_floor_div(tn_dim_constant_term(a), divisor));
  tn_polynomial_add_constant(&rest, tn_floor_mod(tn_dim_constant_term(a), divisor));
  for (int k = 0; k < tn_dim_term_count(a); k++) {
    tn_term term = tn_dim_term(a, k);
    if (term.coefficient % divisor == 0) {
      tn_polynomial_add(&quotient, term.monomial, term.coefficient / divisor);
    } else {
      tn_polynomial_add(&rest, term.monomial, term.coefficient);
    }
  }
  return (division){tn_polynomial_finish(&quotient), tn_polynomial_finish(&rest)};
}

static bool is_monomial(const tn_dim *dim) {
  return tn_dim_is_constant(dim) || (tn_dim_term_count(dim) == 1 && tn_dim_constant_term(dim) == 0);
}

static bool lies_below(const tn_dim *dim, const tn_dim *bound) {
  const tn_dim *zero = tn_dim_constant(dim->pool, 0);
  return dim == zero || (tn_dim_proves_le(zero, 0, dim) && tn_dim_proves_le(dim, 1, bound));
}

// Long division by the divisor's last term, which has the most factors.
static division divide(const tn_dim *a, const tn_dim *b) {
  if (tn_dim_is_constant(b)) return divide_by_constant(a, b->value);
  tn_term leading = tn_dim_term(b, tn_dim_term_count(b) - 1);
  division none = {tn_dim_constant(a->pool, 0), a};
  division result = none;
  for (int steps = 0; steps < 32; steps++) {
    const tn_dim *step = NULL;
    for (int k = tn_dim_term_count(result.rest) - 1; k >= 0 && !step; k--)
      step = divide_term(tn_dim_term(result.rest, k), leading);
    if (!step) break;
    result.quotient = tn_dim_add(result.quotient, step);
    result.rest = tn_dim_sub(result.rest, tn_dim_mul(step, b));
    if (!is_monomial(b) && lies_below(result.rest, b)) return result;
  }
  return is_monomial(b) ? result : none;
}

// The largest non-negative monomial that divides both.
static const tn_dim *common_factor(tn_term term, const tn_dim *b) {
  if (tn_dim_is_constant(b)) return tn_dim_constant(b->pool, tn_gcd(term.coefficient, b->value));
  tn_term divisor = tn_dim_term(b, 0);
  const tn_dim *common = tn_dim_constant(b->pool, tn_gcd(term.coefficient, divisor.coefficient));
  const tn_dim *rest = term.monomial;
  for (int k = 0; k < tn_dim_factor_count(divisor.monomial); k++) {
    const tn_dim *atom = tn_dim_factor(divisor.monomial, k);
    int position = position_of_factor(rest, atom);
    if (position < 0 || tn_dim_range(atom).low < 0) continue;
    common = tn_dim_mul(common, atom);
    rest = tn_dim_without_factor(rest, position);
  }
  return common;
}

// Looks for a factor g of b with a = g * quotient + rest and 0 <= rest < g. Then the rest cannot
// carry, and a / b = quotient / (b / g).
static const tn_dim *find_coarser_unit(const tn_dim *a, const tn_dim *b, division *split) {
  if (!is_monomial(b) || tn_dim_range(b).low < 0) return NULL;
  for (int k = 0; k < tn_dim_term_count(a); k++) {
    const tn_dim *unit = common_factor(tn_dim_term(a, k), b);
    if (tn_dim_is(unit, 1) || tn_dim_is(unit, 0)) continue;
    *split = divide(a, unit);
    if (lies_below(split->rest, unit) && tn_dim_is(divide(b, unit).rest, 0)) return unit;
  }
  return NULL;
}

// (x/c + k) / d = (x + k*c) / (c*d), which keeps a chain of strided convolutions flat.
static const tn_dim *merge_nested(const tn_dim *a, const tn_dim *b) {
  if (!tn_dim_is_constant(b) || b->value > INT32_MAX || tn_dim_term_count(a) != 1) return NULL;
  tn_term term = tn_dim_term(a, 0);
  if (term.coefficient != 1 || term.monomial->kind != TN_DIM_DIV) return NULL;
  const tn_dim *inner = term.monomial->args[1];
  if (!tn_dim_is_constant(inner) || inner->value > INT32_MAX) return NULL;
  const tn_dim *x = tn_dim_offset(term.monomial->args[0], tn_dim_constant_term(a) * inner->value);
  return tn_dim_div(x, tn_dim_mul(inner, b));
}

static const tn_dim *divide_rest(const tn_dim *a, const tn_dim *b) {
  if (lies_below(a, b)) return tn_dim_constant(a->pool, 0);
  division split;
  const tn_dim *unit = find_coarser_unit(a, b, &split);
  if (unit) return tn_dim_div(split.quotient, divide(b, unit).quotient);
  const tn_dim *merged = merge_nested(a, b);
  return merged ? merged : tn_dim_intern(TN_DIM_DIV, a, b, NULL);
}

const tn_dim *tn_dim_div(const tn_dim *a, const tn_dim *b) {
  if (tn_dim_is(b, 0)) return b;
  if (tn_dim_is_constant(a) && tn_dim_is_constant(b) && b->value != -1)
    return tn_dim_constant(a->pool, tn_floor_div(a->value, b->value));
  if (tn_dim_is(b, INT64_MIN)) return tn_dim_intern(TN_DIM_DIV, a, b, NULL);
  if (tn_dim_is_constant(b) && b->value < 0)
    return tn_dim_div(tn_dim_scale(a, -1), tn_dim_scale(b, -1));
  division split = divide(a, b);
  return tn_dim_add(split.quotient, divide_rest(split.rest, b));
}

const tn_dim *tn_dim_ceil_div(const tn_dim *a, const tn_dim *b) {
  bool small_and_positive = tn_dim_range(b).low >= 0 && tn_dim_range(b).high <= TN_MAX_EXTENT;
  if (small_and_positive) return tn_dim_div(tn_dim_add(a, tn_dim_offset(b, -1)), b);
  return tn_dim_scale(tn_dim_div(tn_dim_scale(a, -1), b), -1);
}

const tn_dim *tn_dim_mod(const tn_dim *a, const tn_dim *b) {
  if (tn_dim_is(b, 0)) return b;
  if (tn_dim_is(b, -1)) return tn_dim_constant(a->pool, 0);
  if (tn_dim_is_constant(a) && tn_dim_is_constant(b))
    return tn_dim_constant(a->pool, tn_floor_mod(a->value, b->value));
  const tn_dim *rest = divide(a, b).rest;
  const tn_dim *quotient = tn_dim_div(rest, b);
  if (tn_dim_is_constant(quotient)) return tn_dim_sub(rest, tn_dim_mul(quotient, b));

  division split;
  const tn_dim *unit = find_coarser_unit(rest, b, &split);
  if (!unit) return tn_dim_intern(TN_DIM_MOD, rest, b, NULL);
  const tn_dim *units = tn_dim_mod(split.quotient, divide(b, unit).quotient);
  return tn_dim_add(split.rest, tn_dim_mul(units, unit));
}

static int count_divisions(const tn_dim *dim) {
  int count = 0;
  for (int k = 0; k < tn_dim_term_count(dim); k++) {
    const tn_dim *monomial = tn_dim_term(dim, k).monomial;
    for (int f = 0; f < tn_dim_factor_count(monomial); f++) {
      const tn_dim *atom = tn_dim_factor(monomial, f);
      count += (atom->kind == TN_DIM_DIV || atom->kind == TN_DIM_MOD) && atom->has_index;
    }
  }
  return count;
}

// `dim` with the factor `remainder` spelled as a quotient in every term.
static const tn_dim *spell_out(const tn_dim *dim, const tn_dim *remainder) {
  const tn_dim *a = remainder->args[0];
  const tn_dim *b = remainder->args[1];
  const tn_dim *spelled = tn_dim_sub(a, tn_dim_mul(b, tn_dim_div(a, b)));
  const tn_dim *change = tn_dim_sub(spelled, remainder);
  const tn_dim *result = dim;
  for (int k = 0; k < tn_dim_term_count(dim); k++) {
    tn_term term = tn_dim_term(dim, k);
    int position = position_of_factor(term.monomial, remainder);
    if (position < 0) continue;
    const tn_dim *others = tn_dim_without_factor(term.monomial, position);
    result = tn_dim_add(result, tn_dim_mul(tn_dim_scale(others, term.coefficient), change));
  }
  return result;
}

const tn_dim *tn_dim_cancel_remainders(const tn_dim *dim) {
  int divisions = count_divisions(dim);
  for (int k = 0; k < tn_dim_term_count(dim) && divisions > 1; k++) {
    const tn_dim *monomial = tn_dim_term(dim, k).monomial;
    for (int f = 0; f < tn_dim_factor_count(monomial); f++) {
      if (tn_dim_factor(monomial, f)->kind != TN_DIM_MOD) continue;
      const tn_dim *spelled = spell_out(dim, tn_dim_factor(monomial, f));
      if (count_divisions(spelled) < divisions) return tn_dim_cancel_remainders(spelled);
    }
  }
  return dim;
}
