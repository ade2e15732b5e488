// codegen/gemm/macrokernel.h: the loops around a micro-kernel.
#ifndef TENON_CODEGEN_GEMM_MACROKERNEL_H
#define TENON_CODEGEN_GEMM_MACROKERNEL_H

#include "codegen/gemm/tile.h"

// A box of one product, or the whole of some siblings, whose columns then follow one another.
typedef struct tn_gemm {
  tn_lowering *l;
  const tn_plan *plan;
  int count;
  tn_contraction products[TN_MOST_SIBLINGS];
  tn_tile tile;
} tn_gemm;

// Fills `products` for the kernel, and returns how many there are: 0 unless they are packed.
int tn_describe_products(tn_arena *arena, const tn_frame *frame, const tn_box *box,
                         tn_contraction products[TN_MOST_SIBLINGS]);
// The lanes of the vectors that the epilogue of such a plan works in.
int tn_epilogue_lanes(const tn_contraction *c, int nr);

// Whether each tap is taken for a list of just the rows that it has a pixel for.
static inline bool tn_lists_rows(const tn_plan *plan, const tn_contraction *c) {
  return plan->kc && tn_skips_taps(c);
}

// The whole of a plan, for the kernel that `l` is in.
void tn_emit_gemm(tn_lowering *l, const tn_plan *plan, const tn_box *box);

// ---- For a caller that walks the depth itself, over a box that has a single outer index

// Sums in scratch memory, as [tile of columns][row][nr].
typedef struct tn_partial_sums {
  tn_ref start;
  const tn_dim *rows;          // That there is room for.
  const tn_dim *column_tiles;  // Likewise.
} tn_partial_sums;

tn_gemm *tn_gemm_begin(tn_lowering *l, const tn_frame *frame, const tn_plan *plan,
                       const tn_box *box);
// For a box of up to `rows`.
tn_partial_sums tn_reserve_sums(const tn_gemm *g, const tn_dim *rows);
// Adds the steps from `begin` up to `end`, each a multiple of TN_GEMM_UNROLL or the depth. If
// `begin` is 0, the sums start anew.
void tn_gemm_accumulate(tn_gemm *g, const tn_partial_sums *sums, const tn_dim *begin,
                        const tn_dim *end);
// Multiplies the sums of one row by a scalar, or without one, clears them.
void tn_gemm_scale_row(const tn_gemm *g, const tn_partial_sums *sums, const tn_dim *row,
                       tn_ref factor);
// Adds that row of other sums, which are laid out alike from `others` on, times a scalar.
void tn_gemm_add_row(const tn_gemm *g, const tn_partial_sums *sums, const tn_dim *row,
                     tn_ref others, tn_ref factor);
// Takes the sums through the rest of the kernel, and stores the result.
void tn_gemm_finish(tn_gemm *g, const tn_partial_sums *sums);

#endif
