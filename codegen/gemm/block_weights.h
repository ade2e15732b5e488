// codegen/gemm/block_weights.h: how the micro-kernels for block weights walk their panels.
#ifndef TENON_CODEGEN_GEMM_BLOCK_WEIGHTS_H
#define TENON_CODEGEN_GEMM_BLOCK_WEIGHTS_H

#include "codegen/gemm/microkernel.h"

// Each opens a loop. The first returns the block's number, and the second a step of k.
tn_ref tn_for_each_block(const tn_tile_sums *t);
tn_ref tn_for_steps_of_block(const tn_tile_sums *t, tn_ref block, int unroll);
// The most steps, up to `most`, that divide a block's.
int tn_block_unroll(const tn_tile_sums *t, int most);
void tn_prefetch_block_steps(const tn_tile_sums *t, tn_ref k, int steps);

// For vector `v` of the tile, as f32.
tn_ref tn_load_block_scales(const tn_tile_sums *t, tn_ref block, int v);
tn_ref tn_load_block_zeros(const tn_tile_sums *t, tn_ref block, int v);

// What a block's dot products are scaled by, for each vector of the tile. (block_dots.c)
typedef struct tn_block_scaling {
  tn_ref block;
  tn_ref scales[TN_MAX_TILE_VECTORS], zeros[TN_MAX_TILE_VECTORS];
} tn_block_scaling;

tn_block_scaling tn_load_block_scaling(const tn_tile_sums *t, tn_ref block);
// Adds the i32 `dots` of row r, which is packed at t->left[r], to its sums.
void tn_add_block_dots(const tn_tile_sums *t, const tn_block_scaling *s, int r, const tn_ref *dots);

// Scratch memory for each of the tile's panels, with `rows` rows of 32-bit lanes for each step of
// k.
void tn_reserve_unpacked_panels(tn_lowering *l, const tn_tile *tile, int rows,
                                tn_ref panels[TN_MAX_TILE_PANELS]);

#endif
