// ir/loop/transform/transform.h: finished kernels, rewritten so that they compile sooner.
#ifndef TENON_IR_LOOP_TRANSFORM_TRANSFORM_H
#define TENON_IR_LOOP_TRANSFORM_TRANSFORM_H

#include "ir/loop/loop.h"

static inline const tn_instruction *tn_instruction_at(const tn_kernel *kernel, tn_ref ref) {
  return &kernel->instructions.items[ref - 1];
}

// By tn_ref: the loop that holds the instruction, if that loop holds no other and no call; else 0.
// Sets `varies` for the results in such a loop that may differ from trip to trip. (innermost.c)
const tn_ref *tn_find_innermost_loops(tn_arena *arena, const tn_kernel *kernel, bool *varies);

// The same kernel, in `arena`, with addresses that need little work in each trip. (addresses.c)
tn_kernel *tn_regroup_addresses(tn_arena *arena, const tn_kernel *kernel);

// Moves loop nests that several kernels have into functions of their own, which are added to the
// list. A call within a loop is only made for `least_work` vector instructions or more. The kernels
// before `first` are left alone. (share.c)
void tn_share_nests(tn_arena *arena, tn_kernels *kernels, int first, double least_work);

#endif
