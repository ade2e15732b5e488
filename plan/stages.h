// plan/stages.h: running kernels as stages, a box at a time, so that what they pass on stays in the
// cache.
//
// A task is a box of the last stage's domain: one index along the leading axes, a block of rows
// along the next, and all of the rest. Region inference then gives each earlier stage its box.
// Where a convolution's window makes the boxes of neighbouring tasks overlap, that halo is kept,
// not computed again.
#ifndef TENON_PLAN_STAGES_H
#define TENON_PLAN_STAGES_H

#include "ir/analysis/regions.h"
#include "plan/planner.h"

typedef struct tn_stage_box {
  tn_box box;  // Of the stage's domain. It may reach into the padding.
  // NULL, or how far it moves from one block of rows to the next along `halo_axis`, which is its
  // first with several elements, and less than its size there.
  const tn_dim *shift;
  int halo_axis;
} tn_stage_box;

// The axis of the rows, or -1 for a scalar.
int tn_row_axis(const tn_node_list *stages);
// The tasks along each axis up to that one.
void tn_count_stage_tasks(const tn_node_list *stages, const tn_dim *rows, const tn_dim **counts);
// One for each stage. `task` holds the indices of a task, or is NULL for any.
tn_stage_box *tn_stage_boxes(tn_arena *arena, const tn_node_list *stages, const tn_dim *rows,
                             const tn_dim *const *task);
// Of the boxes that are passed on.
const tn_dim *tn_passed_bytes(const tn_node_list *stages, const tn_stage_box *boxes);
// The rows of a block that suit the stages.
const tn_dim *tn_stage_rows(tn_arena *arena, const tn_planner *planner, const tn_node_list *stages);
// The share of its box that a stage computes in most tasks.
double tn_fresh_share(tn_planner *planner, const tn_stage_box *stage);

// Each of `stages` may follow the one before. Returns how many of the last to chain, or 0.
int tn_plan_chain(tn_planner *planner, const tn_node_list *stages);

#endif
