// codegen/schedules/map/map.h: each element of the result by itself, in vectors.
//
// The axes fall in four parts, and a task is a
// block of about `nc` elements:
//
//   [ outer axes ... ] [ one middle axis ] [ swept axes ]          [ a short last axis ]
//     one a task         a run of them       a vector loop over a    `mr` vectors, which are
//                                            part                    interleaved when stored
//
// Where the index formulas are not affine, two changes to the loops may make them so. The last axis
// can be cut into two, at the `period` that they divide by, as a tile's do. Or the swept axis can
// have one loop for its interior and another for its borders, as a pad or a pool needs. A period
// may also cut the rows, and then their repeats are the middle axis.
//
// What the inner loop does not change is computed before it. With `rows_inside` that loop is the
// one over the rows, which suits a resize: all its rows gather at the same positions.
#ifndef TENON_CODEGEN_SCHEDULES_MAP_MAP_H
#define TENON_CODEGEN_SCHEDULES_MAP_MAP_H

#include "codegen/schedules/schedule.h"

// The axes of a box that get loops. A short last axis stands after them.
typedef struct tn_nest {
  int rank;
  int first_swept;
  const tn_dim *size[TN_MAX_RANK + 1];
  const tn_dim *swept;  // The product of those from `first_swept` on.
} tn_nest;

tn_nest tn_nest_of(tn_dims *pool, const tn_plan *plan, const tn_box *box);
// Where the plan's interior begins and ends, as tn_interior_range() gives them.
void tn_find_interior(const tn_plan *plan, const tn_dim *extent, int lanes, const tn_dim **ends);
void tn_emit_map(tn_lowering *l, const tn_plan *plan, const tn_box *box);

#endif
