// frontend/ops/microsoft/block_weights.h: products by weights of a few bits.
#ifndef TENON_FRONTEND_OPS_MICROSOFT_BLOCK_WEIGHTS_H
#define TENON_FRONTEND_OPS_MICROSOFT_BLOCK_WEIGHTS_H

#include "frontend/operator.h"

// Each column of the matrix is stored as a row.
typedef struct tn_block_weights {
  tn_value *bytes;        // [column, byte], from the low bits up.
  tn_value *scales;       // [column, block]
  tn_value *zero_points;  // Likewise, and packed if they are u8. NULL for the middle of the range.
  tn_value *groups;       // The block of each term, or NULL where blocks are runs of terms.
  const tn_dim *depth;
  const tn_dim *block;
  int bits;
  bool rounds_input;  // Each block of its rows, to 255 steps about zero.
} tn_block_weights;

// The attribute `name`, which must be 2, 4 or 8.
int tn_bits_attribute(tn_builder *b, const tn_onnx_node *node, const char *name, int fallback);
// Whether the attribute `accuracy_level` allows the input to be rounded.
bool tn_allows_int8(const tn_onnx_node *node);
const tn_dim *tn_packed_bytes(tn_builder *b, const tn_dim *count, int bits);
// The first `count` packed weights along the last axis, in float32.
tn_value *tn_unpack_weights(tn_builder *b, tn_value *bytes, int bits, const tn_dim *count);
// x * transpose((unpacked bytes - zero points) * scales)
tn_value *tn_multiply_blocks(tn_builder *b, tn_value *x, const tn_block_weights *w);

#endif
