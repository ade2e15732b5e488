// passes/updates/versions.h: the versions that one tensor goes through.
//
//   carried ─ scatter ─▶ v1 ─ if { concat } else { } ─▶ v2 ─ loop { scatter } ─▶ carried again
//
// Each version can take the memory of the one before, if nothing reads that one any more. A trip
// then costs what it changes, and not what the loop has gathered so far.
#ifndef TENON_PASSES_UPDATES_VERSIONS_H
#define TENON_PASSES_UPDATES_VERSIONS_H

#include "passes/passes.h"

// `result` is the next version of the node's input number `input`. A reshape counts as an update.
typedef struct tn_update {
  tn_node *node;
  int input;
  tn_value *result;
} tn_update;

// The tensor enters the region as one of its parameters, and leaves as one of its results.
typedef struct tn_passage {
  tn_region *region;
  int parameter, result;
} tn_passage;

typedef struct tn_versions {
  TN_LIST(tn_update) updates;
  TN_LIST(tn_passage) passages;
  tn_update loop;  // The loop that carries it; without a node for a scatter into a mere temporary.
} tn_versions;

// Hears of each tensor that a loop only updates, outer loops first, and of each scatter into what a
// scatter or a loop has made. It is called under the guards around them, and may add and move
// nodes.
typedef void tn_versions_visitor(tn_pass_context *context, const tn_versions *versions,
                                 void *state);
void tn_visit_versions(tn_pass_context *context, tn_versions_visitor *visit, void *state);

// Whether the update is a concat of parts that interleave in memory.
bool tn_interleaves_parts(const tn_update *update);

#endif
