// ir/dim/dim.h: symbolic integers, for extents and for the indices that run over them.
//
// A dimension is an interned polynomial over atoms (symbols, indices, quotients, minima and the
// like). Constructors simplify as they build, so equal pointers are equal values; the converse
// is only best effort, and questions have three answers.
//
// Guards teach facts: a narrower range, or one atom standing for an expression. Facts hold until
// tn_dims_forget(). Constructors use those of the moment, and tn_dim_simplify() brings an older
// expression up to date.
//
// Anything here may raise on the pool's diag: out of memory, or a coefficient past 64 bits.
#ifndef TENON_IR_DIM_DIM_H
#define TENON_IR_DIM_DIM_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text/text.h"

// The largest extent that a tensor may have, and so the default upper bound of a symbol.
#define TN_MAX_EXTENT (INT64_C(1) << 40)

typedef struct tn_dims tn_dims;
typedef struct tn_dim tn_dim;

typedef enum tn_answer { TN_NO, TN_YES, TN_UNKNOWN } tn_answer;

// Inclusive. The ends of int64_t stand for no bound.
typedef struct tn_range {
  int64_t low;
  int64_t high;
} tn_range;

typedef enum tn_dim_kind {
  TN_DIM_CONSTANT,  // value
  TN_DIM_SYMBOL,    // The value-th symbol of the pool.
  TN_DIM_INDEX,     // The value-th index, which lies in [0, args[0]).
  TN_DIM_DIV,       // Rounds down. A zero divisor gives an unspecified value and no trap.
  TN_DIM_MOD,       // args[0] - args[1] * (args[0] / args[1])
  TN_DIM_MIN,
  TN_DIM_MAX,
  TN_DIM_EQ,         // 1 or 0
  TN_DIM_LE,         // 1 or 0
  TN_DIM_SELECT,     // args[0] ? args[1] : args[2], where args[0] is 1 or 0
  TN_DIM_BROADCAST,  // args[0] == 1 ? args[1] : args[0]; a guard says that the two fit
  TN_DIM_PRODUCT,    // Of two or more atoms.
  TN_DIM_SUM,        // value + the sum of coefficients[i] * args[i]; each an atom or a product
} tn_dim_kind;

struct tn_dim {
  tn_dim_kind kind;
  int id;  // Dense, from 0: a key for side tables.
  int64_t value;
  int count;
  const tn_dim *const *args;
  const int64_t *coefficients;
  const char *name;     // Of a symbol; unique in the pool.
  tn_range declared;    // Of a symbol, before any fact.
  const tn_dim *limit;  // Of a symbol: NULL, or a formula of older ones that it never exceeds.
  int last_symbol;      // The highest symbol number in the expression, or -1.
  bool has_index;
  tn_dims *pool;
  struct tn_dim_state *state;
};

typedef struct tn_dim_list {
  const tn_dim **items;
  int count;
} tn_dim_list;

// The pool lives in `arena`.
tn_dims *tn_dims_create(tn_arena *arena);
tn_dim_list tn_dims_symbols(const tn_dims *pool);
const tn_dim *tn_dims_find_symbol(const tn_dims *pool, const char *name);

// ---- Construction

const tn_dim *tn_dim_constant(tn_dims *pool, int64_t value);
// Always a new symbol: a name that is taken gets a suffix. Create symbols in the order in which
// they are bound, because a fact only ever replaces a newer symbol by older ones.
const tn_dim *tn_dim_symbol(tn_dims *pool, const char *name, tn_range range);
// For a size that the data decides, from 0 up to `limit`. Memory can then be planned before a run.
const tn_dim *tn_dim_limited_symbol(const char *name, const tn_dim *limit);
// Index maps number their indices by axis. An index over an extent of 1 is the constant 0.
const tn_dim *tn_dim_index(int number, const tn_dim *extent);

const tn_dim *tn_dim_add(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_sub(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_mul(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_offset(const tn_dim *a, int64_t addend);
const tn_dim *tn_dim_scale(const tn_dim *a, int64_t factor);
const tn_dim *tn_dim_product(tn_dims *pool, const tn_dim *const *factors, int count);

const tn_dim *tn_dim_div(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_ceil_div(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_mod(const tn_dim *a, const tn_dim *b);

const tn_dim *tn_dim_min(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_max(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_broadcast(const tn_dim *a, const tn_dim *b);

// The same kind of node over what `restate` makes of its operands, simplified anew.
typedef const tn_dim *tn_dim_restater(const tn_dim *operand, void *state);
const tn_dim *tn_dim_rebuild(const tn_dim *dim, tn_dim_restater *restate, void *state);

// Conditions are dimensions that are 1 or 0.
const tn_dim *tn_dim_eq(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_le(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_lt(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_not(const tn_dim *condition);
const tn_dim *tn_dim_and(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_or(const tn_dim *a, const tn_dim *b);
const tn_dim *tn_dim_select(const tn_dim *condition, const tn_dim *a, const tn_dim *b);

// ---- Questions

static inline bool tn_dim_is_constant(const tn_dim *dim) {
  return dim->kind == TN_DIM_CONSTANT;
}
static inline bool tn_dim_is(const tn_dim *dim, int64_t value) {
  return dim->kind == TN_DIM_CONSTANT && dim->value == value;
}

tn_range tn_dim_range(const tn_dim *dim);
// An upper bound of `dim`, which holds no index, in which no symbol has a limit.
const tn_dim *tn_dim_at_limits(const tn_dim *dim);
bool tn_dim_is_condition(const tn_dim *dim);  // Whether its range is within 0 to 1.
tn_answer tn_dim_holds(const tn_dim *condition);
tn_answer tn_dim_equal(const tn_dim *a, const tn_dim *b);
bool tn_dim_contains(const tn_dim *dim, const tn_dim *atom);
// Whether `test` holds for every symbol and index in `dim`. What is shared is visited once.
typedef bool tn_variable_test(const tn_dim *variable, const void *state);
bool tn_dim_all_variables(const tn_dim *dim, tn_variable_test *test, const void *state);

// `values` is indexed by symbol number and `indices` by index number; either may be NULL if
// unused. Returns false on overflow.
bool tn_dim_evaluate(const tn_dim *dim, const int64_t *values, const int64_t *indices,
                     int64_t *result);

// ---- Facts

int tn_dims_mark(const tn_dims *pool);
void tn_dims_assume(const tn_dim *condition);
void tn_dims_forget(tn_dims *pool, int mark);
const tn_dim *tn_dim_simplify(const tn_dim *dim);

// ---- Indices

// Puts indices[k] for every index numbered k < count, where that entry is not NULL.
const tn_dim *tn_dim_substitute(const tn_dim *dim, const tn_dim *const *indices, int count);
// The factor of `index` where `dim` is linear in it (zero where it is absent), else NULL.
const tn_dim *tn_dim_stride(const tn_dim *dim, const tn_dim *index);
// Whether `dim` is a sum of indices times factors that hold no index.
bool tn_dim_is_affine(const tn_dim *dim);
// Spells remainders as quotients where that cancels: (i / n) * n + i % n is i.
const tn_dim *tn_dim_cancel_remainders(const tn_dim *dim);

// ---- Text

// Prints `seq + 2*past`, `(h + 1)/2`, `min(a, b)`, `a <= b`, `select(c, a, b)`; index 0 is `#0`,
// and a symbol whose name is not an identifier is quoted.
// Text repeats what is shared, so the extent after a few dozen slices can be endless there. Past a
// million operators and symbols this raises.
void tn_dim_print(tn_text *text, const tn_dim *dim);
// For people, in the pool's arena. A formula of over 2,000 parts is only numbered: `(formula 87)`.
const char *tn_dim_string(const tn_dim *dim);
const char *tn_dim_name(const tn_dim *dim);  // Likewise, but a lone symbol is never quoted.
// Whether it prints with at most so many operators and symbols.
bool tn_dim_is_short(const tn_dim *dim, int most);

#endif
