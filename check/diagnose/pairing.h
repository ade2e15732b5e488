// check/diagnose/pairing.h: which value of one model stands for which of another.
#ifndef TENON_CHECK_DIAGNOSE_PAIRING_H
#define TENON_CHECK_DIAGNOSE_PAIRING_H

#include "check/diagnose/subgraph.h"

typedef struct tn_pairing {
  const tn_recorded_model *models[2];
  tn_map partners[2];  // From a name in that model to one in the other.
} tn_pairing;

// By name, then by their place among the ports, then by structure. Partners have the same type and
// shape in the run, outputs aside, and neither is a constant.
tn_pairing tn_pair_values(tn_arena *arena, const tn_recorded_model *first,
                          const tn_recorded_model *second);

// The nodes of one model that make `name` from values with partners, the last first, and those
// values.
typedef struct tn_stretch {
  TN_LIST(const tn_draft_node *) nodes;
  tn_names sources;
} tn_stretch;

tn_stretch tn_stretch_to(tn_arena *arena, const tn_pairing *pairing, int side, const char *name);
// Its last nodes and their constant operands, in the report's arena.
const char *tn_print_stretch(const tn_examination *e, const tn_pairing *pairing, int side,
                             const char *name);
// The constant of that name, or NULL.
const tn_tensor *tn_constant_named(const tn_recorded_model *model, const char *name);

#endif
