// The pool of interned expressions, and their polynomial form.
#include <string.h>

#include "ir/dim/internal.h"

static _Noreturn void refuse_size(tn_dims *pool, const char *what) {
  tn_raise(tn_arena_diag(pool->arena), TN_UNSUPPORTED, "a dimension's formula %s", what);
}

tn_dims *tn_dims_create(tn_arena *arena) {
  tn_dims *pool = TN_NEW(arena, tn_dims);
  pool->arena = pool->interned.arena = pool->symbols_by_name.arena = arena;
  pool->epoch = 1;
  return pool;
}

tn_dim_list tn_dims_symbols(const tn_dims *pool) {
  return (tn_dim_list){pool->symbols.items, pool->symbols.count};
}

const tn_dim *tn_dims_find_symbol(const tn_dims *pool, const char *name) {
  return tn_map_find(&pool->symbols_by_name, name);
}

static tn_dim *allocate(tn_dims *pool, const tn_dim *like) {
  tn_dim *dim = tn_arena_copy(pool->arena, like, sizeof *like);
  size_t count = (size_t)like->count;
  dim->args = tn_arena_copy(pool->arena, (const void *)like->args, count * sizeof(tn_dim *));
  if (like->coefficients)
    dim->coefficients = tn_arena_copy(pool->arena, like->coefficients, count * sizeof(int64_t));
  dim->pool = pool;
  dim->last_symbol = dim->kind == TN_DIM_SYMBOL ? (int)dim->value : -1;
  dim->has_index = dim->kind == TN_DIM_INDEX;

  struct tn_dim_state *state = dim->state = TN_NEW(pool->arena, struct tn_dim_state);
  state->facts.range = (tn_range){INT64_MIN, INT64_MAX};
  state->size = 1;
  for (int k = 0; k < dim->count; k++) {
    const tn_dim *arg = dim->args[k];
    if (arg->last_symbol > dim->last_symbol) dim->last_symbol = arg->last_symbol;
    dim->has_index |= arg->has_index;
    dim->state->has_limit |= arg->state->has_limit;
    if (arg->state->depth >= state->depth) state->depth = arg->state->depth + 1;
    if (state->size < TN_MAX_TREE_SIZE) state->size += arg->state->size;
  }
  if (state->size > TN_MAX_TREE_SIZE) state->size = TN_MAX_TREE_SIZE;
  if (state->depth > TN_MAX_DIM_DEPTH) refuse_size(pool, "is nested too deeply");
  dim->id = pool->count++;
  return dim;
}

static const tn_dim *intern(tn_dims *pool, const tn_dim *like) {
  int64_t key[2 + 2 * TN_MAX_TERMS];
  size_t length = 0;
  key[length++] = like->kind;
  key[length++] = like->value;
  for (int k = 0; k < like->count; k++) {
    key[length++] = like->args[k]->id;
    if (like->coefficients) key[length++] = like->coefficients[k];
  }
  void **place = tn_map_place(&pool->interned, key, length * sizeof *key);
  if (!*place) *place = allocate(pool, like);

  const tn_dim *dim = *place;
  if (dim->kind == TN_DIM_CONSTANT) return dim;
  tn_range range = tn_dim_range(dim);
  return range.low == range.high ? tn_dim_constant(pool, range.low) : dim;
}

const tn_dim *tn_dim_intern(tn_dim_kind kind, const tn_dim *a, const tn_dim *b, const tn_dim *c) {
  const tn_dim *args[] = {a, b, c};
  return intern(a->pool, &(tn_dim){.kind = kind, .count = c ? 3 : 2, .args = args});
}

const tn_dim *tn_dim_constant(tn_dims *pool, int64_t value) {
  const tn_dim **recent = &pool->recent_constants[(uint64_t)value % TN_RECENT_CONSTANTS];
  if (!*recent || (*recent)->value != value)
    *recent = intern(pool, &(tn_dim){.kind = TN_DIM_CONSTANT, .value = value});
  return *recent;
}

const tn_dim *tn_dim_symbol(tn_dims *pool, const char *name, tn_range range) {
  const char *unique = tn_arena_format(pool->arena, "%s", name);
  for (int suffix = pool->symbols.count; tn_dims_find_symbol(pool, unique); suffix++)
    unique = tn_arena_format(pool->arena, "%s_%d", name, suffix);

  tn_dim like = {.kind = TN_DIM_SYMBOL, .value = pool->symbols.count};
  tn_dim *symbol = allocate(pool, &like);
  symbol->name = unique;
  symbol->declared = range;
  TN_PUSH(pool->arena, pool->symbols, symbol);
  tn_map_set(&pool->symbols_by_name, unique, symbol);
  return symbol;
}

const tn_dim *tn_dim_index(int number, const tn_dim *extent) {
  tn_dim like = {.kind = TN_DIM_INDEX, .value = number, .count = 1, .args = &extent};
  return intern(extent->pool, &like);
}

static int order_of(int64_t a, int64_t b) {
  return (a > b) - (a < b);
}

int tn_dim_order(const tn_dim *a, const tn_dim *b) {
  if (a == b) return 0;
  if (a->kind != b->kind) return order_of(a->kind, b->kind);
  if (a->value != b->value) return order_of(a->value, b->value);
  if (a->count != b->count) return order_of(a->count, b->count);
  for (int k = 0; k < a->count; k++) {
    if (a->args[k] != b->args[k]) return tn_dim_order(a->args[k], b->args[k]);
    if (a->coefficients && a->coefficients[k] != b->coefficients[k])
      return order_of(a->coefficients[k], b->coefficients[k]);
  }
  return 0;
}

// ---- Reading an expression as a sum of products

int tn_dim_term_count(const tn_dim *dim) {
  if (dim->kind == TN_DIM_SUM) return dim->count;
  return dim->kind == TN_DIM_CONSTANT ? 0 : 1;
}

tn_term tn_dim_term(const tn_dim *dim, int k) {
  if (dim->kind == TN_DIM_SUM) return (tn_term){dim->coefficients[k], dim->args[k]};
  return (tn_term){1, dim};
}

int64_t tn_dim_constant_term(const tn_dim *dim) {
  return dim->kind == TN_DIM_SUM || dim->kind == TN_DIM_CONSTANT ? dim->value : 0;
}

int tn_dim_factor_count(const tn_dim *monomial) {
  return monomial->kind == TN_DIM_PRODUCT ? monomial->count : 1;
}

const tn_dim *tn_dim_factor(const tn_dim *monomial, int k) {
  return monomial->kind == TN_DIM_PRODUCT ? monomial->args[k] : monomial;
}

static const tn_dim *product_of_atoms(tn_dims *pool, const tn_dim *const *atoms, int count) {
  if (count == 0) return tn_dim_constant(pool, 1);
  if (count == 1) return atoms[0];
  return intern(pool, &(tn_dim){.kind = TN_DIM_PRODUCT, .count = count, .args = atoms});
}

const tn_dim *tn_dim_without_factor(const tn_dim *monomial, int k) {
  const tn_dim *atoms[TN_MAX_FACTORS];
  int count = 0;
  for (int other = 0; other < tn_dim_factor_count(monomial); other++)
    if (other != k) atoms[count++] = tn_dim_factor(monomial, other);
  return product_of_atoms(monomial->pool, atoms, count);
}

static const tn_dim *multiply_monomials(const tn_dim *a, const tn_dim *b) {
  int a_count = tn_dim_factor_count(a);
  int b_count = tn_dim_factor_count(b);
  if (a_count + b_count > TN_MAX_FACTORS) refuse_size(a->pool, "has too many factors");
  const tn_dim *atoms[TN_MAX_FACTORS];
  for (int i = 0, j = 0; i + j < a_count + b_count;) {
    bool from_a =
        j == b_count || (i < a_count && tn_dim_order(tn_dim_factor(a, i), tn_dim_factor(b, j)) < 0);
    atoms[i + j] = from_a ? tn_dim_factor(a, i) : tn_dim_factor(b, j);
    i += from_a;
    j += !from_a;
  }
  return product_of_atoms(a->pool, atoms, a_count + b_count);
}

// ---- Building sums

void tn_polynomial_start(tn_polynomial *sum, tn_dims *pool) {
  sum->pool = pool;
  sum->overflowed = false;
  sum->constant = 0;
  sum->count = 0;
}

// `*total += a * b`, where only the result has to fit.
static void accumulate(tn_polynomial *sum, int64_t *total, int64_t a, int64_t b) {
  __extension__ __int128 exact = (__int128)a * b + *total;
  sum->overflowed |= exact < INT64_MIN || exact > INT64_MAX;
  *total = (int64_t)exact;
}

static void add_term(tn_polynomial *sum, tn_term term, int64_t factor) {
  int at = sum->count;
  while (at > 0 && tn_dim_order(sum->terms[at - 1].monomial, term.monomial) >= 0) at--;
  tn_term *place = &sum->terms[at];
  if (at == sum->count || place->monomial != term.monomial) {
    if (sum->count == TN_MAX_TERMS) refuse_size(sum->pool, "has too many terms");
    memmove(place + 1, place, (size_t)(sum->count++ - at) * sizeof *place);
    *place = (tn_term){0, term.monomial};
  }
  accumulate(sum, &place->coefficient, term.coefficient, factor);
  sum->overflowed |= place->coefficient == INT64_MIN;  // A coefficient can always be negated.
  if (place->coefficient == 0)
    memmove(place, place + 1, (size_t)(--sum->count - at) * sizeof *place);
}

void tn_polynomial_add(tn_polynomial *sum, const tn_dim *dim, int64_t factor) {
  accumulate(sum, &sum->constant, tn_dim_constant_term(dim), factor);
  for (int k = 0; k < tn_dim_term_count(dim); k++) add_term(sum, tn_dim_term(dim, k), factor);
}

void tn_polynomial_add_constant(tn_polynomial *sum, int64_t value) {
  accumulate(sum, &sum->constant, value, 1);
}

int64_t tn_polynomial_content(const tn_polynomial *sum) {
  int64_t content = 0;
  for (int k = 0; k < sum->count; k++) content = tn_gcd(content, sum->terms[k].coefficient);
  return content;
}

const tn_dim *tn_polynomial_finish(const tn_polynomial *sum) {
  if (sum->overflowed) refuse_size(sum->pool, "overflows 64 bits");
  if (sum->count == 0) return tn_dim_constant(sum->pool, sum->constant);
  if (sum->count == 1 && sum->constant == 0 && sum->terms[0].coefficient == 1)
    return sum->terms[0].monomial;

  const tn_dim *monomials[TN_MAX_TERMS];
  int64_t coefficients[TN_MAX_TERMS];
  for (int k = 0; k < sum->count; k++) {
    monomials[k] = sum->terms[k].monomial;
    coefficients[k] = sum->terms[k].coefficient;
  }
  tn_dim like = {.kind = TN_DIM_SUM,
                 .value = sum->constant,
                 .count = sum->count,
                 .args = monomials,
                 .coefficients = coefficients};
  return intern(sum->pool, &like);
}

static const tn_dim *add_multiple(const tn_dim *a, const tn_dim *b, int64_t factor) {
  tn_polynomial sum;
  tn_polynomial_start(&sum, a->pool);
  tn_polynomial_add(&sum, a, 1);
  tn_polynomial_add(&sum, b, factor);
  return tn_polynomial_finish(&sum);
}

const tn_dim *tn_dim_add(const tn_dim *a, const tn_dim *b) {
  return add_multiple(a, b, 1);
}

const tn_dim *tn_dim_sub(const tn_dim *a, const tn_dim *b) {
  return add_multiple(a, b, -1);
}

const tn_dim *tn_dim_offset(const tn_dim *a, int64_t addend) {
  return add_multiple(a, tn_dim_constant(a->pool, addend), 1);
}

const tn_dim *tn_dim_scale(const tn_dim *a, int64_t factor) {
  return add_multiple(tn_dim_constant(a->pool, 0), a, factor);
}

const tn_dim *tn_dim_mul(const tn_dim *a, const tn_dim *b) {
  tn_polynomial sum;
  tn_polynomial_start(&sum, a->pool);
  tn_polynomial_add(&sum, b, tn_dim_constant_term(a));
  for (int i = 0; i < tn_dim_term_count(a); i++) {
    tn_term left = tn_dim_term(a, i);
    add_term(&sum, left, tn_dim_constant_term(b));
    for (int j = 0; j < tn_dim_term_count(b); j++) {
      tn_term right = tn_dim_term(b, j);
      int64_t coefficient = 0;
      accumulate(&sum, &coefficient, left.coefficient, right.coefficient);
      tn_polynomial_add(&sum, multiply_monomials(left.monomial, right.monomial), coefficient);
    }
  }
  return tn_polynomial_finish(&sum);
}

const tn_dim *tn_dim_product(tn_dims *pool, const tn_dim *const *factors, int count) {
  for (int k = 0; k < count; k++)
    if (tn_dim_is(factors[k], 0)) return factors[k];  // Before the others can overflow.
  const tn_dim *product = tn_dim_constant(pool, 1);
  for (int k = 0; k < count; k++) product = tn_dim_mul(product, factors[k]);
  return product;
}
