// passes/demand/packer.h: what padding.c and runs.c share while they rewrite a region.
#ifndef TENON_PASSES_DEMAND_PACKER_H
#define TENON_PASSES_DEMAND_PACKER_H

#include "passes/demand/rows.h"
#include "passes/passes.h"

// A value of which only the real tokens are computed.
typedef struct tn_packed {
  tn_rows rows;
  tn_value *part;
  const tn_node *node;  // That made the whole, or NULL if it cannot be recomputed.
} tn_packed;

typedef struct tn_packer {
  tn_pass_context *context;
  tn_row_needs needs;
  tn_map packed;     // From the id of the value that has taken the place of the whole.
  tn_map uncleaned;  // From the id of a value whose other rows were made harmless, to what it was.
} tn_packer;

static inline const tn_packed *tn_packed_of(const tn_packer *p, const tn_value *value) {
  return tn_map_get(&p->packed, &value->id, sizeof value->id);
}

// For the product of a softmax's weights: attention within each text, on its real tokens alone. It
// gives the packed rows if `*queries` gets a set, and else the whole. NULL if it does not apply.
tn_value *tn_attend_by_runs(tn_packer *p, tn_builder *b, const tn_node *product, tn_rows *queries);

#endif
