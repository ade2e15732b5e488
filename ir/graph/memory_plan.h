// ir/graph/memory_plan.h: where a region's values live.
//
// A stage is one block of workspace whose size follows from the symbols bound so far, so a new
// one starts where a value's size needs a later symbol. The plan has no place for constants, for
// parameters, for updates in place, or for what needs a block of its own because it outlives the
// region or is written by another: the region's results, and those of an if or a loop.
//
// A value may be a box within a larger one, its whole. The parts of a concat are written straight
// there and a slice is read there, so that neither is copied.
#ifndef TENON_IR_GRAPH_MEMORY_PLAN_H
#define TENON_IR_GRAPH_MEMORY_PLAN_H

#include "base/map.h"
#include "ir/graph/graph.h"

typedef struct tn_stage {
  int first_node;  // A position in the region.
  const tn_dim *bytes;
} tn_stage;

typedef struct tn_placement {
  const tn_value *whole;  // It is within no other.
  const tn_dim *origin[TN_MAX_RANK];
  int64_t
      skew;  // Unused elements after each slice of the first axis, in a value that has no parts.
} tn_placement;

// A value lies in the last stage that starts at or before its node.
typedef struct tn_memory_plan {
  TN_LIST(tn_stage) stages;
  tn_map offsets;             // From a value's id.
  tn_map placements;          // Likewise, for those within another.
  const tn_dim **live_bytes;  // By position: what the placed values hold while that node runs.
  // Of a ragged node's region: the bytes in the outer region's plan that hold its stage in any run.
  const tn_value *workspace;
} tn_memory_plan;

// In bytes, a multiple of 64; NULL where the plan has no place for the value.
static inline const tn_dim *tn_planned_offset(const tn_memory_plan *plan, const tn_value *value) {
  return tn_map_get(&plan->offsets, &value->id, sizeof value->id);
}

// A dense value is its own whole. So is any value before the plan is made.
tn_placement tn_placement_of(const tn_value *value);
bool tn_lies_at(const tn_value *value, tn_placement place);
// The concat that is the kernel's result, or NULL.
const tn_node *tn_kernel_concat(const tn_node *kernel);
// The kernel's input that is that concat's part k, or NULL if the kernel computes it.
const tn_value *tn_stored_part(const tn_node *kernel, int k);
// Where that part belongs.
tn_placement tn_place_of_part(const tn_node *kernel, int k);
bool tn_part_is_in_place(const tn_node *kernel, int k);
// Whether the node is a concat or a slice whose elements are all in place, with nothing to run.
bool tn_is_in_place(const tn_node *node);

// Whether the node's result is its first input's memory, so that there is nothing to run.
static inline bool tn_is_alias(const tn_node *node) {
  return node->op == TN_OP_RESHAPE || node->op == TN_OP_RECALL || node->attributes.in_place;
}

// The value whose memory this is.
static inline const tn_value *tn_memory_owner(const tn_value *value) {
  while (value->overwrites || (value->node && tn_is_alias(value->node)))
    value = value->overwrites ? value->overwrites : tn_node_input(value->node, 0);
  return value;
}

#endif
