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

static inline tn_value *tn_per_row(tn_builder *b, tn_value *vector) {
  return tn_along(b, vector, BATCH, RANK);
}

// [batch, 1, count, 1]: counts up from each of `starts`.
static inline tn_value *tn_places(tn_builder *b, tn_value *starts, const tn_dim *count) {
  return tn_add(b, tn_per_row(b, starts), tn_count_along(b, TOKEN, RANK, count));
}

// Sets the outputs that hold the KV cache, and replaces the new keys and values in `parts` by all
// that are attended to. Returns the positions of those, as [batch or 1, 1, 1, key]; a negative one
// stands for no key.
tn_value *tn_update_kv_cache(tn_builder *b, tn_onnx_node *node, const tn_decoding *n,
                             tn_value **parts);

#endif
