// Conditions, and the choices that depend on them.
//
// A comparison is canonical with each term on the side where it is positive and their common
// factor divided out, so `2*n + 2 > 2*m` and `m <= n` are one node.
#include "ir/dim/internal.h"

static const tn_dim *truth(const tn_dim *any, bool value) {
  return tn_dim_constant(any->pool, value);
}

static void start_difference(tn_polynomial *difference, const tn_dim *a, const tn_dim *b) {
  tn_polynomial_start(difference, a->pool);
  tn_polynomial_add(difference, a, 1);
  tn_polynomial_add(difference, b, -1);
}

bool tn_dim_is_condition(const tn_dim *dim) {
  tn_range range = tn_dim_range(dim);
  return range.low >= 0 && range.high <= 1;
}

typedef struct sides {
  const tn_dim *left;
  const tn_dim *right;
} sides;

// Splits the terms of `difference` over `unit`, plus `constant`, into left - right.
static sides split_sides(const tn_polynomial *difference, int64_t unit, int64_t constant) {
  tn_polynomial side[2];
  for (int s = 0; s < 2; s++) tn_polynomial_start(&side[s], difference->pool);
  for (int k = 0; k < difference->count; k++) {
    int64_t coefficient = difference->terms[k].coefficient / unit;
    tn_polynomial_add(&side[coefficient < 0], difference->terms[k].monomial,
                      coefficient < 0 ? -coefficient : coefficient);
  }
  const tn_dim *left = tn_polynomial_finish(&side[0]);
  const tn_dim *right = tn_polynomial_finish(&side[1]);

  // The constant stands alone if it can, and otherwise where it is positive, unless that side
  // could overflow: a run-time slice bound may well be INT64_MAX.
  bool on_left = constant > 0;
  if (tn_dim_range(on_left ? left : right).high == INT64_MAX) on_left = !on_left;
  if (side[0].count == 0 || side[1].count == 0) on_left = side[0].count == 0;
  if (on_left) return (sides){tn_dim_offset(left, constant), right};
  return (sides){left, tn_dim_offset(right, -constant)};
}

// x/c <= k is x < (k + 1)*c, and k <= x/c is k*c <= x.
static const tn_dim *compare_quotient(sides s) {
  const tn_dim *quotient = tn_dim_is_constant(s.right) ? s.left : s.right;
  const tn_dim *bound = tn_dim_is_constant(s.right) ? s.right : s.left;
  if (quotient->kind != TN_DIM_DIV || !tn_dim_is_constant(bound)) return NULL;
  const tn_dim *divisor = quotient->args[1];
  if (!tn_dim_is_constant(divisor) || divisor->value < 1 || divisor->value > INT32_MAX ||
      bound->value < INT32_MIN || bound->value > INT32_MAX)
    return NULL;
  if (quotient == s.right) return tn_dim_le(tn_dim_mul(bound, divisor), quotient->args[0]);
  return tn_dim_lt(quotient->args[0], tn_dim_mul(tn_dim_offset(bound, 1), divisor));
}

// a + slack <= b
static const tn_dim *compare(const tn_dim *a, int64_t slack, const tn_dim *b) {
  if (tn_dim_proves_le(a, slack, b)) return truth(a, true);
  if (tn_dim_proves_le(b, 1 - slack, a)) return truth(a, false);

  tn_polynomial difference;
  start_difference(&difference, a, b);
  tn_polynomial_add_constant(&difference, slack);
  if (difference.overflowed || difference.constant == INT64_MIN) {
    if (slack == 0) return tn_dim_intern(TN_DIM_LE, a, b, NULL);
    return tn_dim_sub(truth(a, true), tn_dim_intern(TN_DIM_LE, b, a, NULL));
  }
  int64_t unit = tn_polynomial_content(&difference);
  if (unit == 0) return truth(a, difference.constant <= 0);
  sides s = split_sides(&difference, unit, -tn_floor_div(-difference.constant, unit));

  if (tn_dim_is(s.left, 1) && tn_dim_is_condition(s.right)) return s.right;
  if (tn_dim_is(s.right, 0) && tn_dim_is_condition(s.left)) return tn_dim_not(s.left);
  const tn_dim *undivided = compare_quotient(s);
  return undivided ? undivided : tn_dim_intern(TN_DIM_LE, s.left, s.right, NULL);
}

const tn_dim *tn_dim_le(const tn_dim *a, const tn_dim *b) {
  return compare(a, 0, b);
}

const tn_dim *tn_dim_lt(const tn_dim *a, const tn_dim *b) {
  return compare(a, 1, b);
}

// Whether `choice == other` comes down to a simpler question.
static const tn_dim *equate_choice(const tn_dim *choice, const tn_dim *other) {
  const tn_dim *const *args = choice->args;
  if (choice->kind == TN_DIM_SELECT && tn_dim_is_constant(other)) {
    const tn_dim *first = tn_dim_eq(args[1], other);
    const tn_dim *second = tn_dim_eq(args[2], other);
    if (tn_dim_is_constant(first) && tn_dim_is_constant(second))
      return tn_dim_select(args[0], first, second);
  }
  if (choice->kind != TN_DIM_MIN && choice->kind != TN_DIM_MAX) return NULL;
  bool is_min = choice->kind == TN_DIM_MIN;
  for (int k = 0; k < 2; k++) {
    const tn_dim *sibling = args[1 - k];
    if (args[k] == other) return is_min ? tn_dim_le(other, sibling) : tn_dim_le(sibling, other);
    bool sibling_loses =
        is_min ? tn_dim_proves_le(other, 1, sibling) : tn_dim_proves_le(sibling, 1, other);
    if (sibling_loses) return tn_dim_eq(args[k], other);
  }
  return NULL;
}

const tn_dim *tn_dim_eq(const tn_dim *a, const tn_dim *b) {
  if (a == b) return truth(a, true);
  if (tn_dim_proves_le(a, 1, b) || tn_dim_proves_le(b, 1, a)) return truth(a, false);

  tn_polynomial difference;
  start_difference(&difference, a, b);
  if (difference.overflowed || difference.constant == INT64_MIN)
    return tn_dim_intern(TN_DIM_EQ, a, b, NULL);
  int64_t unit = tn_polynomial_content(&difference);
  if (unit == 0) return truth(a, difference.constant == 0);
  if (difference.constant % unit != 0) return truth(a, false);
  if (difference.terms[0].coefficient < 0) unit = -unit;
  sides s = split_sides(&difference, unit, difference.constant / unit);

  if (tn_dim_is_condition(s.left) && tn_dim_is(s.right, 1)) return s.left;
  if (tn_dim_is_condition(s.left) && tn_dim_is(s.right, 0)) return tn_dim_not(s.left);
  const tn_dim *simpler = equate_choice(s.left, s.right);
  if (!simpler) simpler = equate_choice(s.right, s.left);
  return simpler ? simpler : tn_dim_intern(TN_DIM_EQ, s.left, s.right, NULL);
}

const tn_dim *tn_dim_not(const tn_dim *condition) {
  if (condition->kind == TN_DIM_LE) return tn_dim_lt(condition->args[1], condition->args[0]);
  return tn_dim_sub(truth(condition, true), condition);
}

static const tn_dim *intern_unordered(tn_dim_kind kind, const tn_dim *a, const tn_dim *b) {
  // Constants go last, as people write them.
  bool in_order = tn_dim_is_constant(b) || (!tn_dim_is_constant(a) && tn_dim_order(a, b) < 0);
  return in_order ? tn_dim_intern(kind, a, b, NULL) : tn_dim_intern(kind, b, a, NULL);
}

// Whether `a` is at least as good a minimum, or maximum, as `b`.
static bool wins(tn_dim_kind kind, const tn_dim *a, const tn_dim *b) {
  const tn_dim *low = kind == TN_DIM_MIN ? a : b;
  const tn_dim *high = kind == TN_DIM_MIN ? b : a;
  if (tn_dim_proves_le(low, 0, high)) return true;
  // Only a fact can say more, and facts do not speak of conditions or indices.
  bool may_be_fact = low->pool->undo.count > 0 && !low->has_index && !high->has_index &&
                     !tn_dim_is_condition(low) && !tn_dim_is_condition(high);
  return may_be_fact && tn_dim_is(tn_dim_le(low, high), 1);
}

static const tn_dim *extreme(tn_dim_kind kind, const tn_dim *a, const tn_dim *b) {
  if (a == b || wins(kind, a, b)) return a;
  if (wins(kind, b, a)) return b;
  const tn_dim *pair[] = {a, b};
  for (int side = 0; side < 2; side++) {
    const tn_dim *nested = pair[side];
    const tn_dim *other = pair[1 - side];
    for (int k = 0; nested->kind == kind && k < 2; k++) {
      if (nested->args[k] == other) return nested;
      if (wins(kind, other, nested->args[k])) return extreme(kind, nested->args[1 - k], other);
    }
  }
  return intern_unordered(kind, a, b);
}

const tn_dim *tn_dim_min(const tn_dim *a, const tn_dim *b) {
  return extreme(TN_DIM_MIN, a, b);
}

const tn_dim *tn_dim_max(const tn_dim *a, const tn_dim *b) {
  return extreme(TN_DIM_MAX, a, b);
}

const tn_dim *tn_dim_and(const tn_dim *a, const tn_dim *b) {
  return tn_dim_not(a) == b ? truth(a, false) : tn_dim_min(a, b);
}

const tn_dim *tn_dim_or(const tn_dim *a, const tn_dim *b) {
  return tn_dim_not(a) == b ? truth(a, true) : tn_dim_max(a, b);
}

const tn_dim *tn_dim_select(const tn_dim *condition, const tn_dim *a, const tn_dim *b) {
  if (tn_dim_is_constant(condition)) return condition->value ? a : b;
  if (a == b) return a;
  if (tn_dim_is(a, 1) && tn_dim_is(b, 0)) return condition;
  if (tn_dim_is(a, 0) && tn_dim_is(b, 1)) return tn_dim_not(condition);
  if (condition->kind == TN_DIM_SUM && tn_dim_not(condition)->kind != TN_DIM_SUM)
    return tn_dim_select(tn_dim_not(condition), b, a);
  if (a->kind == TN_DIM_SELECT && a->args[0] == condition)
    return tn_dim_select(condition, a->args[1], b);
  if (b->kind == TN_DIM_SELECT && b->args[0] == condition)
    return tn_dim_select(condition, a, b->args[2]);
  // `a` is taken only where it equals `b`.
  if (condition->kind == TN_DIM_EQ && tn_dim_eq(a, b) == condition) return b;
  return tn_dim_intern(TN_DIM_SELECT, condition, a, b);
}

static bool absorbs(const tn_dim *broadcast, const tn_dim *other) {
  return broadcast == other || (broadcast->kind == TN_DIM_BROADCAST &&
                                (broadcast->args[0] == other || broadcast->args[1] == other));
}

const tn_dim *tn_dim_broadcast(const tn_dim *a, const tn_dim *b) {
  const tn_dim *one = truth(a, true);
  if (b == one || absorbs(a, b)) return a;
  if (a == one || absorbs(b, a)) return b;
  if (tn_dim_is_constant(b)) return b;
  if (tn_dim_is(tn_dim_eq(a, one), 0)) return a;
  if (tn_dim_is(tn_dim_eq(b, one), 0)) return b;
  return intern_unordered(TN_DIM_BROADCAST, a, b);
}

tn_answer tn_dim_holds(const tn_dim *condition) {
  const tn_dim *simplified = tn_dim_simplify(condition);
  if (!tn_dim_is_constant(simplified)) return TN_UNKNOWN;
  return simplified->value ? TN_YES : TN_NO;
}

tn_answer tn_dim_equal(const tn_dim *a, const tn_dim *b) {
  return a == b ? TN_YES : tn_dim_holds(tn_dim_eq(tn_dim_simplify(a), tn_dim_simplify(b)));
}
