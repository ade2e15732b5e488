// codegen/gemm/tile.h: a register tile, and what the micro-kernels that sum it share.
#ifndef TENON_CODEGEN_GEMM_TILE_H
#define TENON_CODEGEN_GEMM_TILE_H

#include "codegen/gemm/contraction.h"
#include "codegen/schedules/schedule.h"

enum {
  TN_MAX_TILE_ROWS = 8,  // Of a tile in vector registers.
  TN_MAX_TILE_PANELS = 4,
  TN_MAX_TILE_VECTORS = 8,
  TN_STREAMS_PER_PANEL = 2,
  TN_DEPTH_BLOCK_UNIT = 24,  // A multiple of each unrolling.
  // Each term of a float32 sum is rounded to the last place of the sum so far. So a deep sum starts
  // anew after so many steps.
  TN_RUN_STEPS = 16 * TN_DEPTH_BLOCK_UNIT,
};

// The lanes of a vector of sums.
int tn_tile_lanes(const tn_machine *machine, const tn_contraction *c);

// A row whose tap lies inside the input.
typedef enum tn_listed_field {
  TN_LISTED_POSITION,  // Of its pixel, in the left operand's memory.
  TN_LISTED_ROW,       // In the tile's sums.
  TN_LISTED_FIELDS
} tn_listed_field;

typedef struct tn_tile {
  const tn_contraction *contraction;
  const tn_plan *plan;
  int lanes;
  int panel_count;
  const tn_dim *outer[TN_MAX_RANK];
  const tn_dim *first_row;
  // NULL for the whole depth, or else a block of it. Unless that is the first, the tile's memory
  // holds the sums of those before.
  const tn_dim *first_step, *end_step;
  const tn_dim *tap;  // NULL for all, or the one that the block lies in, in row-major order.
  // 0, or the i64 fields of the rows that the tap is taken for. `first_row` then counts among
  // those, and `sums` holds all the rows of their block, which start as zeros.
  tn_ref listed;
  const tn_dim *listed_count;

  tn_ref panels[TN_MAX_TILE_PANELS];
  // 0, or the same in 16 bits. A tile that `widens` reads those, and leaves them in `panels`.
  tn_ref narrow[TN_MAX_TILE_PANELS];
  bool widens;
  tn_ref scales[TN_MAX_TILE_PANELS];  // Of block weights.
  tn_ref zeros[TN_MAX_TILE_PANELS];
  tn_ref codebook;
  tn_ref paired[TN_MAX_TILE_PANELS];  // Each panel's tn_paired_panel.
  tn_ref sums;                        // The tile's memory, row by row.

  tn_ref packed_rows;              // The block of the left operand, where that is packed,
  const tn_dim *first_packed_row;  // and the first row in it.

  // The next tile's panels are prefetched as two streams for each, which memory serves faster than
  // one. `ahead` is a variable that points into the first stream, or 0.
  tn_ref ahead;
  tn_ref ahead_step;    // Its advance in bytes for each k.
  tn_ref stream_bytes;  // From the first stream of a panel to the second,
  tn_ref panel_bytes;   // and to the next panel's, if there is one.
} tn_tile;

// Where a step of the tile's tap lies in a panel.
static inline const tn_dim *tn_step_in_panel(const tn_tile *tile, const tn_dim *step) {
  return tile->tap ? tn_dim_add(tn_dim_mul(tile->tap, tile->contraction->depth), step) : step;
}

static inline const tn_dim *tn_rows_at_hand(const tn_tile *tile) {
  return tile->listed ? tile->listed_count : tn_contraction_rows(tile->contraction);
}
// Entries past the list's last repeat it.
tn_ref tn_load_listed(tn_lowering *l, const tn_tile *tile, const tn_dim *entry,
                      tn_listed_field field);
tn_ref tn_listed_row(tn_lowering *l, const tn_tile *tile, const tn_dim *entry);  // Its terms.

// If the plan prefetches, so many tiles of rows share the prefetching of `steps` steps. Those start
// `next` elements past the tile's first panel.
void tn_start_prefetching(tn_lowering *l, tn_tile *tile, const tn_dim *panel_stride,
                          const tn_dim *tiles, const tn_dim *next, const tn_dim *steps);
// Instead, the tiles from `first_row` on prefetch later rows. False unless those are one stream.
bool tn_start_prefetching_rows(tn_lowering *l, tn_tile *tile, const tn_dim *first_row);

// Computes `rows` rows, and the first `columns` of each. Rows past the contraction's last repeat
// it, or hold anything.
void tn_emit_tile(tn_lowering *l, const tn_tile *tile, int rows, int columns);

// ---- While the sums are in registers

typedef tn_ref tn_tile_registers[TN_MAX_TILE_ROWS][TN_MAX_TILE_VECTORS];  // Variables.

typedef struct tn_tile_sums {
  tn_lowering *l;
  const tn_tile *tile;
  const tn_contraction *c;
  const struct tn_microkernel *microkernel;
  int rows;
  int vectors;
  bool pairs;  // The sums then take in the excess of paired.h.
  tn_tile_registers sums;
  tn_ref places[TN_MAX_TILE_ROWS];  // Of each row's sums in memory, where the rows are listed.
  // Where k is 0, in the current tap.
  tn_ref left[TN_MAX_TILE_ROWS];
  tn_ref panels[TN_MAX_TILE_PANELS], narrow[TN_MAX_TILE_PANELS];
} tn_tile_sums;

void tn_clear_sums(const tn_tile_sums *t, tn_dtype dtype, tn_tile_registers sums);
// To and from the tile's memory.
tn_ref tn_place_of_sum(const tn_tile_sums *t, int r, int v);
void tn_store_sums(const tn_tile_sums *t);
void tn_add_stored_sums(const tn_tile_sums *t);
// To the variable `sum`, by an fma or a dot product.
void tn_add_product(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y, tn_ref sum);
// Vector `v` of a tile's `panels`, `offset` rows past row `k`. Addresses are a pointer for k plus
// a constant.
tn_ref tn_load_from_panels(const tn_tile_sums *t, const tn_ref *panels, tn_dtype dtype, tn_ref k,
                           int offset, int v);
// Its address.
tn_ref tn_place_in_panels(const tn_tile_sums *t, const tn_ref *panels, tn_dtype dtype, tn_ref k,
                          int offset, int v);
// Four bytes of the packed row r: those at `part`, among the terms of the step `offset` past `k`.
tn_ref tn_load_packed_left(const tn_tile_sums *t, tn_dtype dtype, int r, tn_ref k, int offset,
                           int part);
// For the top of a loop whose body takes `steps` steps of k.
void tn_prefetch_panels(const tn_tile_sums *t, int steps);

#endif
