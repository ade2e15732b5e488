// passes/precision/block_weights.h: reading weights from where the pass `blocks` packs them.
#ifndef TENON_PASSES_PRECISION_BLOCK_WEIGHTS_H
#define TENON_PASSES_PRECISION_BLOCK_WEIGHTS_H

#include "ir/graph/build/build.h"

// The columns of `weights` [K, N] that `positions` name, along the last axis of `shape`. The
// weights are signed integers times scales, in blocks of TN_QUANTIZED_BLOCK. This spells the same
// constants as a product by them will have, and an artifact keeps equal constants once.
tn_value *tn_look_up_in_panels(tn_builder *b, tn_value *weights, tn_value *positions,
                               const tn_type *shape);

#endif
