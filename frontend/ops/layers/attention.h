// frontend/ops/layers/attention.h: the steps that every attention operator takes.
#ifndef TENON_FRONTEND_OPS_LAYERS_ATTENTION_H
#define TENON_FRONTEND_OPS_LAYERS_ATTENTION_H

#include "frontend/operator.h"

enum { BATCH, HEAD, TOKEN, FEATURE, RANK };

// From [batch, token, head * feature], and back to that unless `rank` is RANK.
tn_value *tn_split_heads(tn_builder *b, tn_value *x, const tn_dim *heads);
tn_value *tn_join_heads(tn_builder *b, tn_value *x, int rank);
// q over the square root of its number of features.
tn_value *tn_scale_by_features(tn_builder *b, tn_value *q);
// Minus infinity where a score is not allowed.
tn_value *tn_allow(tn_builder *b, tn_value *scores, tn_value *is_allowed);
// limit * tanh(x / limit), or x where the limit is not positive.
tn_value *tn_soft_cap(tn_builder *b, tn_value *x, double limit);

typedef struct tn_rotation {
  tn_value *cosines;  // [position, pair], or without positions [batch, token, pair].
  tn_value *sines;
  tn_value *positions;     // [batch, token], or NULL.
  const tn_dim *features;  // How many are rotated, from the first.
  bool interleaves;        // A pair is two neighbours, not half of the rotated features apart.
} tn_rotation;

tn_value *tn_rotate(tn_builder *b, tn_value *x, const tn_rotation *rotation);
// The attribute rotary_embedding_dim, or all of x's features.
const tn_dim *tn_rotated_features(const tn_onnx_node *node, const tn_value *x);

#endif
