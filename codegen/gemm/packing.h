// codegen/gemm/packing.h: a product's operands, in the thread's scratch memory.
#ifndef TENON_CODEGEN_GEMM_PACKING_H
#define TENON_CODEGEN_GEMM_PACKING_H

#include "codegen/gemm/microkernel.h"

// For each block of a row of int8: its scale, and its terms' sum, negated. Both are f32. Where the
// weights have no zero points of their own, the sum is multiplied by the one that they share.
enum { TN_PACKED_SCALE = 0, TN_PACKED_SUM = 4, TN_PACKED_BLOCK_BYTES = 8 };

// Of the left terms that one step of k takes.
int tn_packed_step_bytes(const tn_microkernel *m, const tn_contraction *c);
const tn_dim *tn_packed_row_bytes(const tn_microkernel *m, const tn_contraction *c);
static inline bool tn_packs_rows(const tn_microkernel *m, const tn_contraction *c) {
  return m->lhs && !(m->takes_bytes && c->row_stride);
}
// Where the row lies, packed or not. It counts within the contraction.
tn_ref tn_packed_row(tn_lowering *l, const tn_tile *tile, const tn_dim *row);
tn_ref tn_packed_blocks(tn_lowering *l, const tn_tile *tile, tn_ref row);
// Packs so many rows from the tile's `first_packed_row` on, or up to the last.
void tn_pack_rows(tn_lowering *l, const tn_tile *tile, const tn_dim *count);
// Likewise for a convolution, whose rows are its windows. (windows.c)
void tn_pack_windows(tn_lowering *l, const tn_tile *tile, const tn_dim *count);
// A vector of terms of the micro-kernel's own type, as it wants them in memory.
tn_ref tn_arrange_terms(tn_loop_builder *b, const tn_tile *tile, tn_ref terms);
// Moves each lane to where two bits of its number have changed places.
tn_ref tn_exchange_lane_bits(tn_loop_builder *b, tn_ref terms, int low, int high);

// For a contraction that `packs_panels`: the tile's steps of so many tiles of columns. Returns
// their memory,
tn_ref tn_pack_panels(tn_lowering *l, const tn_tile *tile, const tn_dim *first_tile,
                      const tn_dim *tiles);
// within which `column_tile` counts.
void tn_point_at_packed(tn_lowering *l, tn_tile *tile, tn_ref packed, const tn_dim *first_tile,
                        const tn_dim *column_tile);

#endif
