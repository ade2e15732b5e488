// What a guard teaches, and restating expressions with it.
//
// A guard is checked only once its last symbol is bound, and kernels may run before that. So it
// may teach nothing about an expression of older symbols alone.
#include "ir/dim/internal.h"

int tn_dims_mark(const tn_dims *pool) {
  return pool->undo.count;
}

void tn_dims_forget(tn_dims *pool, int mark) {
  if (pool->undo.count > mark) pool->epoch++;
  while (pool->undo.count > mark) {
    tn_undo undo = pool->undo.items[--pool->undo.count];
    undo.dim->state->facts = undo.before;
  }
}

static tn_dim_facts *change_facts(const tn_dim *dim) {
  tn_dims *pool = dim->pool;
  TN_PUSH(pool->arena, pool->undo, (tn_undo){dim, dim->state->facts});
  pool->epoch++;
  return &dim->state->facts;
}

static void narrow(const tn_dim *dim, tn_range range, int last_symbol);

// Solves `left == right` for a symbol, or else for an atom that is larger than what replaces it.
static void learn_equality(const tn_dim *left, const tn_dim *right, int last_symbol) {
  tn_polynomial difference;
  tn_polynomial_start(&difference, left->pool);
  tn_polynomial_add(&difference, left, 1);
  tn_polynomial_add(&difference, right, -1);
  if (difference.overflowed || difference.constant == INT64_MIN) return;
  const tn_dim *zero = tn_polynomial_finish(&difference);
  for (int k = 0; k < tn_dim_term_count(zero); k++) {
    tn_term term = tn_dim_term(zero, k);
    const tn_dim *atom = term.monomial;
    if (atom->kind == TN_DIM_PRODUCT || atom->last_symbol != last_symbol) continue;
    if (term.coefficient != 1 && term.coefficient != -1) continue;
    const tn_dim *rest = tn_dim_sub(atom, tn_dim_scale(zero, term.coefficient));
    if (tn_dim_contains(rest, atom)) continue;
    if (atom->kind != TN_DIM_SYMBOL && rest->state->size > atom->state->size) continue;
    change_facts(atom)->replacement = rest;
    return;
  }
}

static void learn_inequality(const tn_dim *dim, const tn_dim *excluded, int last_symbol) {
  tn_range range = tn_dim_range(dim);
  if (!tn_dim_is_constant(excluded) || range.low == range.high) return;
  range.low += excluded->value == range.low;
  range.high -= excluded->value == range.high;
  narrow(dim, range, last_symbol);
}

static void learn_comparison(const tn_dim *comparison, bool holds, int last_symbol) {
  const tn_dim *left = comparison->args[0];
  const tn_dim *right = comparison->args[1];
  if (comparison->kind == TN_DIM_LE) {
    if (!holds) return;
    narrow(left, (tn_range){INT64_MIN, tn_dim_range(right).high}, last_symbol);
    narrow(right, (tn_range){tn_dim_range(left).low, INT64_MAX}, last_symbol);
  } else if (holds) {
    learn_equality(left, right, last_symbol);
    narrow(left, tn_dim_range(right), last_symbol);
    narrow(right, tn_dim_range(left), last_symbol);
  } else {
    learn_inequality(left, right, last_symbol);
  }
}

// From the range of `c * atom + k` to the atom's, where c is 1 or -1.
static void narrow_shifted(const tn_dim *sum, tn_range range, int last_symbol) {
  int64_t sign = sum->coefficients[0];
  if (sum->count != 1 || (sign != 1 && sign != -1)) return;
  tn_range atom;
  bool overflowed = sign == 1 ? __builtin_sub_overflow(range.low, sum->value, &atom.low) ||
                                    __builtin_sub_overflow(range.high, sum->value, &atom.high)
                              : __builtin_sub_overflow(sum->value, range.high, &atom.low) ||
                                    __builtin_sub_overflow(sum->value, range.low, &atom.high);
  if (!overflowed) narrow(sum->args[0], atom, last_symbol);
}

static void narrow(const tn_dim *dim, tn_range range, int last_symbol) {
  if (dim->last_symbol != last_symbol || tn_dim_is_constant(dim)) return;
  tn_range known = tn_dim_range(dim);
  if (range.low < known.low) range.low = known.low;
  if (range.high > known.high) range.high = known.high;
  if (range.low > range.high || (range.low == known.low && range.high == known.high)) return;
  change_facts(dim)->range = range;

  if (dim->kind == TN_DIM_EQ || dim->kind == TN_DIM_LE) {
    learn_comparison(dim, range.low == 1, last_symbol);
  } else if (dim->kind == TN_DIM_SUM) {
    narrow_shifted(dim, range, last_symbol);
  } else if (dim->kind == TN_DIM_MIN || dim->kind == TN_DIM_MAX) {
    tn_range each = dim->kind == TN_DIM_MIN ? (tn_range){range.low, INT64_MAX}
                                            : (tn_range){INT64_MIN, range.high};
    for (int k = 0; k < 2; k++) narrow(dim->args[k], each, last_symbol);
  }
}

static const tn_dim *simplify(const tn_dim *dim, int depth);

static const tn_dim *simplify_operand(const tn_dim *operand, void *depth) {
  return simplify(operand, *(const int *)depth);
}

static const tn_dim *simplify(const tn_dim *dim, int depth) {
  struct tn_dim_state *state = dim->state;
  if (tn_dim_is_constant(dim)) return dim;
  if (state->simplified_epoch == dim->pool->epoch) return state->simplified;

  tn_range range = tn_dim_range(dim);
  if (range.low == range.high) return tn_dim_constant(dim->pool, range.low);
  // Contradictory facts can replace one another by ever new expressions.
  if (++depth > 2 * TN_MAX_DIM_DEPTH)
    tn_raise(tn_arena_diag(dim->pool->arena), TN_UNSUPPORTED,
             "the conditions on the model's sizes go round in circles");
  // Until it is done the expression stands for itself, which ends any cycle of replacements.
  state->simplified = dim;
  state->simplified_epoch = dim->pool->epoch;
  const tn_dim *restated = state->facts.replacement;
  if (!restated) restated = tn_dim_rebuild(dim, simplify_operand, &depth);
  state->simplified = simplify(restated, depth);
  return state->simplified;
}

const tn_dim *tn_dim_simplify(const tn_dim *dim) {
  return simplify(dim, 0);
}

void tn_dims_assume(const tn_dim *condition) {
  condition = tn_dim_simplify(condition);
  if (tn_dim_is_constant(condition)) return;
  const tn_dim *opposite = tn_dim_not(condition);
  narrow(condition, (tn_range){1, 1}, condition->last_symbol);
  narrow(opposite, (tn_range){0, 0}, condition->last_symbol);
  // It may have simplified its own operands: h == 2*max(h/2, 1) is asked about as h == 2*(h/2).
  const tn_dim *restated = tn_dim_rebuild(condition, simplify_operand, &(int){0});
  if (restated->state->size < condition->state->size &&
      restated->last_symbol == condition->last_symbol)
    tn_dims_assume(restated);
}
