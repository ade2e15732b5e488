// ir/loop/transform/nests.h: the loop nests of a kernel that could be functions of their own.
//
// A nest starts at a loop or at a variable of vectors, and runs on for as long as anything uses its
// results. So a GEMM's tile is one, from clearing its sums to storing them.
#ifndef TENON_IR_LOOP_TRANSFORM_NESTS_H
#define TENON_IR_LOOP_TRANSFORM_NESTS_H

#include "ir/loop/transform/transform.h"

typedef struct tn_nest {
  int kernel;  // Its number, which is for the caller to set.
  tn_ref first, end;
  // From `first` on. What is not inside needs nothing of the nest, and can be computed before it.
  const bool *is_inside;
  // The nest by itself. Each `scalar` in it is a hole for a value from outside, or for a constant
  // that could as well be one. Its immediate is 0, or else it stands for an outer variable, and
  // numbers those from 1.
  tn_kernel form;
  TN_LIST(tn_ref) holes;  // What fills each, in the kernel.
} tn_nest;

typedef TN_LIST(tn_nest *) tn_nests;

// These two give nests that do not overlap, in order.

// The smallest that surely run so many vector instructions.
tn_nests tn_find_inner_nests(tn_arena *arena, const tn_kernel *kernel, double least_work);
// Those within no loop.
tn_nests tn_find_outer_nests(tn_arena *arena, const tn_kernel *kernel);

#endif
