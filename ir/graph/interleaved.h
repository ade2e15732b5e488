// ir/graph/interleaved.h: the operands of an `interleaved` matmul, which ops.def describes.
#ifndef TENON_IR_GRAPH_INTERLEAVED_H
#define TENON_IR_GRAPH_INTERLEAVED_H

#include "ir/graph/graph.h"

enum { TN_CODE_BITS = 4, TN_CODEBOOK_SIZE = 1 << TN_CODE_BITS };

typedef struct tn_interleaved {
  int terms;  // In a lane of the right operand.
  // The rest is for block weights, and otherwise zero.
  int bits;
  int64_t block;
  const tn_value *scales;
  const tn_value *zeros;        // NULL where each is the middle of the range.
  const tn_value *codebook;     // NULL where the weights are the integers themselves.
  const tn_value *left_scales;  // NULL where the left operand is f32.
} tn_interleaved;

static inline tn_interleaved tn_interleaved_of(const tn_node *matmul) {
  enum { LANE_BITS = 8 * TN_LANE_BYTES, SCALES = 2 };
  tn_interleaved g = {.bits = (int)matmul->attributes.bits, .block = matmul->attributes.block};
  g.terms = LANE_BITS / (g.bits ? g.bits : tn_dtype_bits(tn_node_input(matmul, 1)->type.dtype));
  if (!g.bits) return g;
  int count = matmul->inputs.count;
  g.scales = tn_node_input(matmul, SCALES);
  if (tn_node_input(matmul, 0)->type.dtype == TN_I8) g.left_scales = tn_node_input(matmul, --count);
  if (count <= SCALES + 1) return g;
  const tn_value *fourth = tn_node_input(matmul, SCALES + 1);
  *(fourth->type.rank == 1 ? &g.codebook : &g.zeros) = fourth;
  return g;
}

#endif
