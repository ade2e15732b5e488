// passes/demand/rows.h: which tokens of a padded batch each value is needed for.
//
// A *row set* is a set of tokens that is known only at run time. It is the union of its *marks*:
//
//   the keys that a masked softmax can see        the rows that a slice or a gather picks
//   the rows whose factor is not zero             the rows that a select lets through
//
// Each mark starts a *need* of some value: only that set's rows can reach a result from there.
// Needs go back through the nodes that treat each token by itself. Where the needs of a value's
// uses meet, their sets become one, so all the layers of a model end up with the same set.
#ifndef TENON_PASSES_DEMAND_ROWS_H
#define TENON_PASSES_DEMAND_ROWS_H

#include "passes/demand/masks.h"
#include "passes/demand/selection.h"

typedef struct tn_row_set tn_row_set;

// Where a set's tokens lie in a value. One with fewer tokens than another has the last of them, as
// the new tokens follow a KV cache.
typedef struct tn_rows {
  tn_row_set *set;  // Read it with tn_set_of().
  tn_subaxis batch, tokens;
} tn_rows;

typedef struct tn_mark {
  enum { TN_MARK_KEYS, TN_MARK_FACTOR, TN_MARK_PICK } kind;
  tn_rows rows;   // In the node's input `input`.
  tn_node *node;  // The subtraction of a softmax, or what multiplies, selects or picks.
  int input;
  const tn_masked_softmax *softmax;
} tn_mark;

// The real tokens of one length of axis, in order.
typedef struct tn_packing {
  const tn_dim *length;
  tn_value *is_live;       // bool[batch, length]
  tn_value *lengths;       // i64[batch]
  tn_selection selection;  // Of the batch and the tokens, with a table for each.
} tn_packing;

struct tn_row_set {
  tn_row_set *merged_into;
  TN_LIST(tn_mark) marks;
  TN_LIST(tn_packing *) packings;
  double macs[TN_SCENARIOS];  // Of the products that can be packed.
  const tn_node *last_product;
  bool is_packed;
};

// A value is needed only where all of these hold. Attention's scores have two.
typedef struct tn_need {
  int count;
  tn_rows rows[2];
  bool is_seen;
  bool has_one_use;  // Before any rewriting, which only adds uses that will go.
  bool is_pinned;    // Marks are made of it, so it is whole and comes first.
  bool is_softmax;   // It lies between a softmax's scores and the product of its weights.
  bool is_packable;  // It has one need, and its node treats each token by itself.
} tn_need;

// The node reads an input that is wanted only for some rows. Its other rows must then be harmless.
typedef struct tn_reader {
  tn_node *node;
  int input;
  tn_rows rows;
  double harmless;
} tn_reader;

typedef struct tn_row_needs {
  tn_arena *arena;
  tn_masks masks;
  tn_map needs;    // From a value's id,
  tn_map readers;  // and from a node's.
  TN_LIST(tn_row_set *) sets;
} tn_row_needs;

tn_row_needs tn_find_row_needs(tn_arena *arena, tn_builder *b, tn_planner *planner);
// It has a count of 0 for a value that is wanted whole, or is new.
tn_need *tn_need_of(tn_row_needs *needs, const tn_value *value);
tn_row_set *tn_set_of(tn_rows rows);

static inline tn_cut tn_cut_of_rows(const tn_value *value, tn_rows rows) {
  return (tn_cut){tn_type_of(value), {rows.batch, rows.tokens}};
}

// ---- Computing a set (live_rows.c)

// Its nodes read only what is pinned.
tn_packing *tn_build_packing(tn_row_needs *needs, tn_builder *b, tn_rows rows);
// One that was built, or NULL.
tn_packing *tn_packing_of(tn_rows rows);
// The packing's bools, as an element-wise operand for a value of this type.
tn_value *tn_live_rows_in(tn_builder *b, const tn_type *type, tn_rows rows);

#endif
