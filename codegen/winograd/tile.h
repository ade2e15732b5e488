// codegen/winograd/tile.h: Winograd's two transforms of one tile. The channels are swept as
// vectors, and each vector's whole block is transformed at once, with the matrix's entries as
// literals.
#ifndef TENON_CODEGEN_WINOGRAD_TILE_H
#define TENON_CODEGEN_WINOGRAD_TILE_H

#include "codegen/emit/lowering.h"
#include "ir/graph/winograd.h"

typedef struct tn_winograd_tile {
  tn_lowering *l;
  const tn_node *node;
  tn_winograd_operands operands;
  tn_winograd stack, w[2];
  const tn_dim *results;  // Where in scratch memory they wait for the epilogue.

  // The caller sets the rest.
  const tn_dim *image;
  const tn_dim *slice;     // Of the input for the one transform, and of the result for the other.
  const tn_dim *place[2];  // Among the tiles of the slice.
  tn_ref planes;           // The tile's first channel in the first,
  const tn_dim *plane_stride;  // and the elements from there to the next plane's.
} tn_winograd_tile;

// For a node of the kind TN_TRANSFORM.
tn_winograd_tile tn_begin_winograd(tn_lowering *l, const tn_node *node);
// The slice of the input that a tap of the stack reads for the tile's slice of the result.
const tn_dim *tn_slice_read(const tn_winograd_tile *t, const tn_dim *tap);
// Fills the planes, and marks them if the tile holds an outlier.
void tn_transform_input(const tn_winograd_tile *t);
// Takes the planes through the rest of the kernel. They are read only where `has_planes` holds.
void tn_transform_output(const tn_winograd_tile *t, const tn_dim *has_planes);

#endif
