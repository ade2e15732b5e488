// passes/precision/quantizer.h: choosing the integers and the scales that stand for float weights.
#ifndef TENON_PASSES_PRECISION_QUANTIZER_H
#define TENON_PASSES_PRECISION_QUANTIZER_H

#include "ir/graph/precision.h"

typedef struct tn_block_matrix {
  tn_tensor integers;  // i4 or i8 [K, N]
  tn_tensor scales;  // f32 [blocks, N], for each TN_QUANTIZED_BLOCK along K. They may be negative.
  double squared_error;
  double squared_norm;  // Of the floats.
  bool is_multiplied;   // For the caller.
} tn_block_matrix;

// For an f32 [K, N]. `gains` is NULL, or tells how large each of the K activations tends to be.
// NULL where a weight is huge, or not finite.
tn_block_matrix *tn_quantize_matrix(tn_arena *arena, const tn_tensor *floats, const float *gains,
                                    int bits);

#endif
