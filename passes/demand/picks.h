// passes/demand/picks.h: the part of its operand that a slice or a gather reads, as a selection.
#ifndef TENON_PASSES_DEMAND_PICKS_H
#define TENON_PASSES_DEMAND_PICKS_H

#include "passes/demand/selection.h"
#include "plan/planner.h"

typedef struct tn_reading {
  tn_value *source;  // The node's first input, or what that is a reshape of.
  tn_cut cut;
  tn_selection selection;
  const tn_node *gather;       // Its selection has no tables yet. NULL for a slice,
  const tn_dim *start, *step;  // which has one pick.
} tn_reading;

tn_reading tn_slice_reading(tn_cut cut, const tn_dim *start, const tn_dim *count,
                            const tn_dim *step);

// False unless the node reads much less than all. Of a slice, it is about the n-th axis that it
// cuts.
bool tn_find_reading(tn_planner *planner, const tn_node *node, int n, tn_reading *reading);
// These also check a gather's positions.
void tn_build_tables(tn_builder *b, tn_reading *reading);
// The node's result, from the part that it reads.
tn_value *tn_read_from_part(tn_builder *b, const tn_node *node, const tn_reading *reading,
                            tn_value *part);

#endif
