// passes/fusion/fusion_group.h: choosing the nodes that one kernel computes.
#ifndef TENON_PASSES_FUSION_FUSION_GROUP_H
#define TENON_PASSES_FUSION_FUSION_GROUP_H

#include "plan/planner.h"

// What the choice needs to know of the region, whose nodes are numbered.
typedef struct tn_fusion_tables {
  tn_node *const *epilogues;  // From tn_find_epilogues().
  tn_planner *planner;
} tn_fusion_tables;

// The nodes to compute in the kernel that stores `root`, from `root` backward. A member is used
// by members alone, or else is a view or a number, which costs nothing to repeat.
tn_node_list tn_choose_group(tn_node *root, const tn_fusion_tables *tables, tn_arena *arena);

#endif
