// frontend/ops/microsoft/decoding.h: what GroupQueryAttention and its KV cache share.
#ifndef TENON_FRONTEND_OPS_MICROSOFT_DECODING_H
#define TENON_FRONTEND_OPS_MICROSOFT_DECODING_H

#include "frontend/ops/axis.h"
#include "frontend/ops/layers/attention.h"

enum {
  Q,
  K,
  V,
  PAST_KEY,
  PAST_VALUE,
  LAST_KEYS,
  TOTAL,
  COSINES,
  SINES,
  POSITIONS,
  BIAS,
  SINKS,
  KEY_SCALE,
  VALUE_SCALE,
  QUERY_NORM,
  KEY_NORM,
  QUERY_COUNTS,
};

// One call. Each row of the batch has its own length, and a position counts from the row's start.
typedef struct tn_decoding {
  const tn_dim *heads;   // Of the queries.
  const tn_dim *groups;  // Of those that share their keys.
  const tn_dim *tokens;  // Of the queries.
  const tn_dim *added;   // Keys: one for each query, or none in a layer that shares another's.
  const tn_dim *total;   // No row is longer.
  const tn_dim *window;  // How many keys a query sees, or NULL for all.
  bool slides;           // The KV cache has a fixed size, and drops what has left the window.
  tn_value *is_prompt;   // Nothing came before, so shorter rows are padded at their end.
  tn_value *first;       // [batch]: the position of each row's first query,
  tn_value *last;        // and that of its last key.
} tn_decoding;

static inline bool tn_is_sliding_step(const tn_decoding *n) {
  return n->slides && tn_dim_is(tn_dim_simplify(n->tokens), 1);
}

static inline tn_value *tn_per_row(tn_builder *b, tn_value *vector) {
  return tn_along(b, vector, BATCH, RANK);
}

// [batch, 1, count, 1]: counts up from each of `starts`.
static inline tn_value *tn_places(tn_builder *b, tn_value *starts, const tn_dim *count) {
  return tn_add(b, tn_per_row(b, starts), tn_count_along(b, TOKEN, RANK, count));
}

typedef struct tn_decoding_cache tn_decoding_cache;

// Adds the new keys and values in `parts`, and sets the outputs that hold the cache.
const tn_decoding_cache *tn_update_cache(tn_builder *b, tn_onnx_node *node, const tn_decoding *n,
                                         tn_value *const *parts);
// Puts in `parts` the keys and values to attend to. Returns their positions, as
// [batch or 1, 1, 1, key]; a negative one stands for no key.
tn_value *tn_read_cache(tn_builder *b, const tn_decoding_cache *cache, tn_value **parts);

#endif
