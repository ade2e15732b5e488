// passes/demand/selection.h: computing only a part of a value.
//
// A selection picks positions along up to three subaxes: the last token, the real tokens of a
// batch, or one text's queries and keys. The part has the value's rank, and the picks' counts in
// place of those subaxes' extents:
//
//   [batch, 12, tokens, 32]  ──the real tokens──▶  [1, 12, real tokens, 32]
//
// It can be fetched from the whole value, or recomputed from the same part of each operand.
#ifndef TENON_PASSES_DEMAND_SELECTION_H
#define TENON_PASSES_DEMAND_SELECTION_H

#include "ir/analysis/subaxis.h"
#include "ir/graph/build/build.h"

enum { TN_MOST_PICKS = 3 };

typedef struct tn_pick {
  const tn_dim *count;     // NULL for a pick that is not used.
  const tn_dim *position;  // Over the indices #0, #1 and #2, which count along the picks.
  tn_value *table;         // NULL, or an i64 vector in which `position` is then looked up.
} tn_pick;

typedef struct tn_selection {
  tn_pick picks[TN_MOST_PICKS];
} tn_selection;

static inline const tn_dim *tn_pick_index(const tn_selection *selection, int k) {
  return tn_dim_index(k, selection->picks[k].count);
}

// Where each pick applies in a value. The subaxes are those of `frame`, which the value broadcasts
// to: the positions of a position embedding differ from text to text, so its part needs a batch
// axis.
typedef struct tn_cut {
  tn_type frame;
  tn_subaxis along[TN_MOST_PICKS];
} tn_cut;

// The extents that an axis of the frame is made of, from the outermost.
typedef struct tn_factors {
  const tn_dim *whole[(2 * TN_MOST_PICKS) + 1];
  const tn_dim *part[(2 * TN_MOST_PICKS) + 1];
  int pick[(2 * TN_MOST_PICKS) + 1];  // Or -1.
  int count;
} tn_factors;

tn_factors tn_factors_of(const tn_selection *selection, const tn_cut *cut, int axis);
tn_type tn_part_type(const tn_selection *selection, const tn_value *value, const tn_cut *cut);

// Whether the part of the node's result needs no more than the same part of its inputs.
bool tn_can_recompute(const tn_selection *selection, const tn_node *node, const tn_cut *cut);
// For such a node: where the picks apply in input k.
tn_cut tn_operand_cut(const tn_selection *selection, const tn_node *node, int k, const tn_cut *cut);

typedef struct tn_selector {
  tn_builder *b;
  tn_selection selection;
  // Gives the part, or NULL to leave it to tn_part_of(). It may be NULL.
  tn_value *(*provide)(struct tn_selector *s, tn_value *value, const tn_cut *cut);
  void *state;
  tn_map parts;          // Those that are made. Its arena must be set.
  bool provides_wholes;  // `provide` is also asked for a value that the cut leaves whole.
} tn_selector;

// Masks and widened values are recomputed from their smaller sources, and the rest is fetched.
tn_value *tn_part_of(tn_selector *s, tn_value *value, tn_cut cut);
tn_value *tn_recompute_part(tn_selector *s, const tn_node *node, const tn_cut *cut);

// From the whole `value`, or from `source` if that is its part under `within`. The positions then
// count within that.
tn_value *tn_fetch_part(tn_builder *b, const tn_selection *selection, const tn_value *value,
                        const tn_cut *cut, const tn_selection *within, tn_value *source);
// The reverse: a value of the cut's frame that is zero outside the part.
tn_value *tn_spread_part(tn_builder *b, const tn_selection *selection, const tn_cut *cut,
                         tn_value *part);

#endif
