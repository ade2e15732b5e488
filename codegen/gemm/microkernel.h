// codegen/gemm/microkernel.h: the inner loops of a GEMM. Each sums a register tile, of a few rows
// times a few panels, over a contraction's taps and depth, and leaves it in memory.
#ifndef TENON_CODEGEN_GEMM_MICROKERNEL_H
#define TENON_CODEGEN_GEMM_MICROKERNEL_H

#include "codegen/gemm/tile.h"

typedef enum tn_operands {
  TN_PLAIN_OPERANDS,
  TN_INT8_OPERANDS,
  TN_BF16_OPERANDS,
  TN_BLOCK_OPERANDS,
} tn_operands;

tn_operands tn_operands_of(const tn_contraction *c);

// For a tile in matrix registers, whose side is TN_PANEL_WIDTH.
typedef struct tn_matrix_unit {
  int (*steps_at_once)(const tn_contraction *c);       // 0 where it cannot be used.
  void (*begin)(tn_lowering *l, const tn_plan *plan);  // These go around all the tiles.
  void (*end)(tn_lowering *l);
} tn_matrix_unit;

typedef struct tn_microkernel {
  const char *name;
  tn_operands operands;
  unsigned needs;                                    // A set of tn_instructions.
  bool (*fits)(const tn_contraction *c, int lanes);  // NULL where it takes all such operands.
  int least_rows, most_rows;                         // 0 for no limit of its own.

  // The type that blocks of left rows are packed in, or none where they are read in place.
  tn_dtype lhs;
  bool takes_bytes;  // Rows of u8 that lie evenly in memory need no packing, though.
  bool shifts_lhs;  // Each is packed as itself less 128, and a further row of sums makes that good.
  // Puts a vector of them in the order that the instructions want. May be NULL, like the next
  // three.
  tn_ref (*reorder)(tn_loop_builder *b, const tn_contraction *c, tn_ref terms);
  tn_ref (*unpack)(tn_loop_builder *b, tn_ref right, int instruction);
  // Packs so many rows, if not as tn_pack_rows() or tn_pack_windows() would.
  void (*pack_lhs)(tn_lowering *l, const tn_tile *tile, const tn_dim *count);
  // Points the tile at its panels as they are rewritten into scratch memory.
  void (*pack_rhs)(tn_lowering *l, tn_tile *tile);

  tn_loop_op steps[2];  // The instructions of a step of k, where `sum` serves several rows here.
  const tn_matrix_unit *matrices;
  void (*sum)(tn_tile_sums *t);

  // For the cost model.
  int unpacking;     // Instructions for each vector of the right operand that is multiplied.
  int summing;       // And for each product, beside the one that makes it.
  int loads_share;   // So many steps take their left terms from one load.
  bool pairs;        // See paired.h.
  bool sums_blocks;  // A block's sums take registers beside the whole's,
  bool spills_sums;  // or in their place, while those stay in the tile's memory.
} tn_microkernel;

extern const tn_microkernel tn_microkernels[];  // Ends in a row without a name.

// ---- What the rows name: fma.c, paired.c, dot.c, block_dots.c, block_weights.c and amx.c

bool tn_reads_by_lane(const tn_contraction *c, int lanes);
void tn_sum_broadcast(tn_tile_sums *t);
void tn_sum_by_lane(tn_tile_sums *t);
bool tn_has_narrow_panels(const tn_contraction *c, int lanes);
void tn_widen_floats(tn_lowering *l, tn_tile *tile);
// For a caller that points at float32 rows and panels itself: adds the whole depth, with this row.
void tn_sum_dense_rows(tn_tile_sums *t);
const tn_microkernel *tn_microkernel_for_dense_rows(const tn_machine *machine);

void tn_pack_paired_rows(tn_lowering *l, const tn_tile *tile, const tn_dim *count);
void tn_sum_paired(tn_tile_sums *t);
// Whether consecutive rows are evenly spaced, across the row axes too.
bool tn_rows_are_regular(tn_lowering *l, const tn_tile *tile);
tn_ref tn_left_row(tn_lowering *l, const tn_contraction *c, tn_left_operand left);

tn_ref tn_evens_first(tn_loop_builder *b, const tn_contraction *c, tn_ref terms);
tn_ref tn_widen_bfloats(tn_loop_builder *b, tn_ref pairs, int instruction);
bool tn_has_small_pairs(const tn_contraction *c, int lanes);
void tn_sum_dots(tn_tile_sums *t);

bool tn_dots_blocks(const tn_contraction *c, int lanes);
bool tn_dots_small_blocks(const tn_contraction *c, int lanes);
bool tn_dots_byte_blocks(const tn_contraction *c, int lanes);
tn_ref tn_by_place_in_byte(tn_loop_builder *b, const tn_contraction *c, tn_ref terms);
void tn_unpack_panels(tn_lowering *l, tn_tile *tile);
void tn_sum_block_dots(tn_tile_sums *t);

void tn_widen_panels(tn_lowering *l, tn_tile *tile);
void tn_sum_block_row(tn_tile_sums *t);
void tn_sum_widened(tn_tile_sums *t);

extern const tn_matrix_unit tn_amx;
void tn_sum_matrices(tn_tile_sums *t);
void tn_sum_block_matrices(tn_tile_sums *t);

#endif
