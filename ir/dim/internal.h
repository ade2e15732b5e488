// ir/dim/internal.h: what the files of the dimension algebra share.
#ifndef TENON_IR_DIM_INTERNAL_H
#define TENON_IR_DIM_INTERNAL_H

#include "base/map.h"
#include "ir/dim/dim.h"

enum {
  TN_MAX_TERMS = 256,
  TN_MAX_FACTORS = 32,
  TN_MAX_DIM_DEPTH = 256,
  TN_MAX_TREE_SIZE = 1 << 20,
  TN_RECENT_CONSTANTS = 509
};

// What the facts of the moment say of one expression.
typedef struct tn_dim_facts {
  tn_range range;
  const tn_dim *replacement;
} tn_dim_facts;

struct tn_dim_state {
  tn_dim_facts facts;
  bool has_limit;  // In any of its symbols.
  int depth;
  int size;  // As a tree, up to TN_MAX_TREE_SIZE.

  // Caches, each valid while its stamp is current.
  int64_t range_epoch, simplified_epoch, bounds_epoch, walk;
  tn_range range;
  const tn_dim *simplified;
  const tn_dim *rewritten;
  const tn_dim *bounds[2];  // Lower and upper.
  int64_t evaluated;
};

typedef struct tn_undo {
  const tn_dim *dim;
  tn_dim_facts before;
} tn_undo;

struct tn_dims {
  tn_arena *arena;
  tn_map interned;
  const tn_dim *recent_constants[TN_RECENT_CONSTANTS];  // Quicker than the map.
  tn_map symbols_by_name;
  TN_LIST(const tn_dim *) symbols;
  TN_LIST(tn_undo) undo;
  int count;
  int64_t epoch;  // Moves whenever the facts change.
  int64_t walk;   // Moves with each traversal that marks what it has seen.
};

// The node as given, or the constant that its range has shrunk to. Unused operands are NULL.
const tn_dim *tn_dim_intern(tn_dim_kind kind, const tn_dim *a, const tn_dim *b, const tn_dim *c);
// A total order by structure, so that printing does not depend on the order of construction.
int tn_dim_order(const tn_dim *a, const tn_dim *b);
typedef struct tn_term {
  int64_t coefficient;
  const tn_dim *monomial;  // An atom or a product.
} tn_term;

// A sum under construction. Its terms are in order, and none is zero.
typedef struct tn_polynomial {
  tn_dims *pool;
  bool overflowed;
  int64_t constant;
  int count;
  tn_term terms[TN_MAX_TERMS];
} tn_polynomial;

void tn_polynomial_start(tn_polynomial *sum, tn_dims *pool);
void tn_polynomial_add(tn_polynomial *sum, const tn_dim *dim, int64_t factor);
void tn_polynomial_add_constant(tn_polynomial *sum, int64_t value);
const tn_dim *tn_polynomial_finish(const tn_polynomial *sum);
// The greatest common divisor of the coefficients, the constant aside.
int64_t tn_polynomial_content(const tn_polynomial *sum);

// Any expression read as a sum, and any monomial read as a product.
int tn_dim_term_count(const tn_dim *dim);
tn_term tn_dim_term(const tn_dim *dim, int k);
int64_t tn_dim_constant_term(const tn_dim *dim);
int tn_dim_factor_count(const tn_dim *monomial);
const tn_dim *tn_dim_factor(const tn_dim *monomial, int k);
const tn_dim *tn_dim_without_factor(const tn_dim *monomial, int k);

// Whether a + slack <= b is provable from ranges and from the bounds of atoms.
bool tn_dim_proves_le(const tn_dim *a, int64_t slack, const tn_dim *b);

// A zero divisor gives 0, and the one quotient that overflows wraps.
int64_t tn_floor_div(int64_t a, int64_t b);
int64_t tn_floor_mod(int64_t a, int64_t b);
int64_t tn_gcd(int64_t a, int64_t b);

#endif
