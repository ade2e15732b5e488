// Traversals of an expression. Subexpressions are shared, so each marks what it has seen.
#include "ir/dim/internal.h"

static const tn_dim *rebuild_polynomial(const tn_dim *dim, tn_dim_restater *restate, void *state) {
  if (dim->kind == TN_DIM_PRODUCT) {
    const tn_dim *factors[TN_MAX_FACTORS] = {0};
    for (int k = 0; k < dim->count; k++) factors[k] = restate(dim->args[k], state);
    return tn_dim_product(dim->pool, factors, dim->count);
  }
  tn_polynomial sum;
  tn_polynomial_start(&sum, dim->pool);
  tn_polynomial_add_constant(&sum, dim->value);
  for (int k = 0; k < dim->count; k++)
    tn_polynomial_add(&sum, restate(dim->args[k], state), dim->coefficients[k]);
  return tn_polynomial_finish(&sum);
}

const tn_dim *tn_dim_rebuild(const tn_dim *dim, tn_dim_restater *restate, void *state) {
  if (dim->count == 0) return dim;
  if (dim->kind == TN_DIM_SUM || dim->kind == TN_DIM_PRODUCT)
    return rebuild_polynomial(dim, restate, state);
  const tn_dim *a = restate(dim->args[0], state);
  if (dim->kind == TN_DIM_INDEX) return tn_dim_index((int)dim->value, a);
  const tn_dim *b = restate(dim->args[1], state);
  switch (dim->kind) {
    case TN_DIM_DIV: return tn_dim_div(a, b);
    case TN_DIM_MOD: return tn_dim_mod(a, b);
    case TN_DIM_MIN: return tn_dim_min(a, b);
    case TN_DIM_MAX: return tn_dim_max(a, b);
    case TN_DIM_EQ: return tn_dim_eq(a, b);
    case TN_DIM_LE: return tn_dim_le(a, b);
    case TN_DIM_SELECT: return tn_dim_select(a, b, restate(dim->args[2], state));
    default: return tn_dim_broadcast(a, b);
  }
}

static bool first_visit(const tn_dim *dim, int64_t walk) {
  bool first = dim->state->walk != walk;
  dim->state->walk = walk;
  return first;
}

static bool is_same_atom(const tn_dim *a, const tn_dim *b) {
  return a == b || (a->kind == TN_DIM_INDEX && b->kind == TN_DIM_INDEX && a->value == b->value);
}

static bool contains(const tn_dim *dim, const tn_dim *atom, int64_t walk) {
  if (is_same_atom(dim, atom)) return true;
  if ((atom->has_index && !dim->has_index) || !first_visit(dim, walk)) return false;
  for (int k = 0; k < dim->count; k++)
    if (contains(dim->args[k], atom, walk)) return true;
  return false;
}

bool tn_dim_contains(const tn_dim *dim, const tn_dim *atom) {
  return contains(dim, atom, ++dim->pool->walk);
}

static bool all_variables(const tn_dim *dim, tn_variable_test *test, const void *state,
                          int64_t walk) {
  if (!first_visit(dim, walk)) return true;
  if (dim->kind == TN_DIM_SYMBOL || dim->kind == TN_DIM_INDEX) return test(dim, state);
  for (int k = 0; k < dim->count; k++)
    if (!all_variables(dim->args[k], test, state, walk)) return false;
  return true;
}

bool tn_dim_all_variables(const tn_dim *dim, tn_variable_test *test, const void *state) {
  return all_variables(dim, test, state, ++dim->pool->walk);
}

typedef struct substitution {
  const tn_dim *const *indices;
  int count;
  int64_t walk;
} substitution;

static const tn_dim *substitute(const tn_dim *dim, void *state) {
  const substitution *s = state;
  if (!dim->has_index) return dim;
  if (dim->kind == TN_DIM_INDEX)
    return dim->value < s->count && s->indices[dim->value] ? s->indices[dim->value] : dim;
  if (dim->state->walk != s->walk) {
    dim->state->rewritten = tn_dim_rebuild(dim, substitute, state);
    dim->state->walk = s->walk;
  }
  return dim->state->rewritten;
}

const tn_dim *tn_dim_substitute(const tn_dim *dim, const tn_dim *const *indices, int count) {
  return substitute(dim, &(substitution){indices, count, ++dim->pool->walk});
}

const tn_dim *tn_dim_stride(const tn_dim *dim, const tn_dim *index) {
  const tn_dim *stride = tn_dim_constant(dim->pool, 0);
  if (index->kind != TN_DIM_INDEX) return stride;  // An index over one element is a constant.
  for (int k = 0; k < tn_dim_term_count(dim); k++) {
    tn_term term = tn_dim_term(dim, k);
    if (!tn_dim_contains(term.monomial, index)) continue;
    const tn_dim *others = NULL;
    for (int f = 0; f < tn_dim_factor_count(term.monomial) && !others; f++)
      if (is_same_atom(tn_dim_factor(term.monomial, f), index))
        others = tn_dim_without_factor(term.monomial, f);
    if (!others || tn_dim_contains(others, index)) return NULL;
    stride = tn_dim_add(stride, tn_dim_scale(others, term.coefficient));
  }
  return stride;
}

bool tn_dim_is_affine(const tn_dim *dim) {
  for (int k = 0; k < tn_dim_term_count(dim); k++) {
    const tn_dim *monomial = tn_dim_term(dim, k).monomial;
    int indices = 0;
    for (int f = 0; f < tn_dim_factor_count(monomial); f++) {
      const tn_dim *atom = tn_dim_factor(monomial, f);
      if (atom->has_index && (atom->kind != TN_DIM_INDEX || ++indices > 1)) return false;
    }
  }
  return true;
}

// ---- Evaluation

typedef struct evaluation {
  const int64_t *values;
  const int64_t *indices;
  int64_t walk;
  bool overflowed;
} evaluation;

static int64_t evaluate(evaluation *e, const tn_dim *dim);

static int64_t evaluate_polynomial(evaluation *e, const tn_dim *dim) {
  int64_t total = dim->kind == TN_DIM_SUM ? dim->value : 1;
  for (int k = 0; k < dim->count; k++) {
    int64_t arg = evaluate(e, dim->args[k]);
    if (dim->kind == TN_DIM_SUM) {
      e->overflowed |= __builtin_mul_overflow(arg, dim->coefficients[k], &arg);
      e->overflowed |= __builtin_add_overflow(total, arg, &total);
    } else {
      e->overflowed |= __builtin_mul_overflow(total, arg, &total);
    }
  }
  return total;
}

static int64_t evaluate_operation(evaluation *e, const tn_dim *dim) {
  if (dim->kind == TN_DIM_SUM || dim->kind == TN_DIM_PRODUCT) return evaluate_polynomial(e, dim);
  int64_t a = evaluate(e, dim->args[0]);
  if (dim->kind == TN_DIM_SELECT) return evaluate(e, dim->args[a ? 1 : 2]);
  int64_t b = evaluate(e, dim->args[1]);
  switch (dim->kind) {
    case TN_DIM_DIV: e->overflowed |= a == INT64_MIN && b == -1; return tn_floor_div(a, b);
    case TN_DIM_MOD: return tn_floor_mod(a, b);
    case TN_DIM_MIN: return a < b ? a : b;
    case TN_DIM_MAX: return a > b ? a : b;
    case TN_DIM_EQ: return a == b;
    case TN_DIM_LE: return a <= b;
    default: return a == 1 ? b : a;
  }
}

static int64_t evaluate(evaluation *e, const tn_dim *dim) {
  if (dim->kind == TN_DIM_CONSTANT) return dim->value;
  if (dim->kind == TN_DIM_SYMBOL) return e->values[dim->value];
  if (dim->kind == TN_DIM_INDEX) return e->indices[dim->value];
  if (first_visit(dim, e->walk)) dim->state->evaluated = evaluate_operation(e, dim);
  return dim->state->evaluated;
}

bool tn_dim_evaluate(const tn_dim *dim, const int64_t *values, const int64_t *indices,
                     int64_t *result) {
  evaluation e = {values, indices, ++dim->pool->walk, false};
  *result = evaluate(&e, dim);
  return !e.overflowed;
}
