// codegen/emit/lanes.h: work across the lanes of several vectors of TN_PANEL_WIDTH.
#ifndef TENON_CODEGEN_EMIT_LANES_H
#define TENON_CODEGEN_EMIT_LANES_H

#include "codegen/emit/lowering.h"

// Sums the lanes of each of `count` vectors, a power of two, and overwrites them. The result has
// the totals in order, each in equally many lanes.
tn_ref tn_sum_lanes_together(tn_loop_builder *b, tn_ref *vectors, int count);
// Of as many vectors as each has lanes, which lie one after another in memory.
void tn_transpose_square(tn_lowering *l, tn_dtype dtype, tn_ref square);

#endif
