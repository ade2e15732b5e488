// passes/fusion/outline.h: moving nodes into the region of a new one.
#ifndef TENON_PASSES_FUSION_OUTLINE_H
#define TENON_PASSES_FUSION_OUTLINE_H

#include "ir/graph/graph.h"

// A node of kind TN_KERNEL that computes copies of `members`, which are listed from last to first.
// It takes over the last one's id and result, or for siblings every result, and the caller puts it
// in place. In a fused node, a member that is fused itself is spelled out. Counts
// of uses stay right, and members that are left without any await pruning.
tn_node *tn_outline(tn_op op, const tn_node_list *members, tn_arena *scratch);

#endif
