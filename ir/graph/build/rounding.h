// ir/graph/build/rounding.h: activations that are quantized on the fly.
#ifndef TENON_IR_GRAPH_BUILD_ROUNDING_H
#define TENON_IR_GRAPH_BUILD_ROUNDING_H

#include "ir/graph/build/build.h"

// The f32 x, with each block along its last axis rounded to 127 steps of the block's largest size.
tn_value *tn_round_to_int8(tn_builder *b, tn_value *x, const tn_dim *block);

#endif
