// ONNX Runtime's operators for language models: rotary embedding and grouped-query attention.
//
// In GroupQueryAttention each row of the batch has its own length. Its KV cache is
//
//   [ kept from the past | the new tokens | zeros ]
//
// and is as long as the past or as total_sequence_length, whichever is longer. It is built as the
// part of the past that every row keeps and a tail, so that --cache has only the tail to write.
#include <math.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/layers/attention.h"
#include "frontend/ops/microsoft/microsoft.h"

// [row, token]: counts up from each of `starts`.
static tn_value *count_from(tn_builder *b, tn_value *starts, const tn_dim *tokens) {
  tn_value *column = tn_unsqueeze(b, tn_flatten(b, tn_cast(b, starts, TN_I64)), 1U << 1);
  return tn_add(b, column, tn_count_along(b, 1, 2, tokens));
}

static tn_value *import_rotary_embedding(tn_builder *b, tn_onnx_node *node) {
  tn_forbid_attribute(b, node, "is_packed_batching");
  if (tn_float_attribute(node, "scale", 1) != 1)
    tn_unsupported(b, "attribute 'scale' is not supported, unless it is 1");
  tn_value *x = tn_ranked_input(node, 0, 3, RANK);
  int rank = x->type.rank;
  tn_rotation rotation = {.cosines = tn_ranked_input(node, 2, 2, 2)};
  rotation.sines = tn_ranked_input(node, 3, 2, 2);
  if (rank == 3) {
    // Where whole heads rotate, the table of cosines tells their size.
    const tn_dim *size = tn_dim_scale(tn_size(rotation.cosines, 1), 2);
    bool is_counted =
        tn_int_attribute(node, "num_heads", 0) || tn_int_attribute(node, "rotary_embedding_dim", 0);
    x = tn_split_heads(b, x,
                       is_counted ? tn_count_attribute(node, "num_heads", 0)
                                  : tn_exact_quotient(b, tn_size(x, 2), size, "features"));
  }
  rotation.features = tn_rotated_features(node, x);
  rotation.interleaves = tn_int_attribute(node, "interleaved", 0) != 0;
  rotation.positions = tn_ranked_input(node, 1, 0, 2);
  if (rotation.positions->type.rank < 2)
    rotation.positions = count_from(b, tn_scalar_input(node, 1), tn_size(x, TOKEN));
  return tn_join_heads(b, tn_rotate(b, x, &rotation), rank);
}

// ---- GroupQueryAttention

enum { Q, K, V, PAST_KEY, PAST_VALUE, LAST_KEYS, TOTAL, COSINES, SINES, POSITIONS, BIAS, SINKS };

typedef struct lengths {
  const tn_dim *heads;   // Of the queries.
  const tn_dim *groups;  // Of those that share their keys.
  const tn_dim *tokens;  // New in this call.
  const tn_dim *total;   // Of the longest row.
  const tn_dim *cache;
  const tn_dim *shared;  // The fewest that any row keeps.
  tn_value *is_prompt;   // Nothing came before, so shorter rows are padded at their end.
  tn_value *last;        // [batch]: each row's last key.
  tn_value *kept;        // [batch]: how many of its keys come from the past.
} lengths;

static void read_projections(tn_builder *b, tn_onnx_node *node, tn_value **parts) {
  const tn_dim *query_heads = tn_count_attribute(node, "num_heads", 0);
  const tn_dim *key_heads = tn_count_attribute(node, "kv_num_heads", 0);
  const tn_dim *heads[] = {query_heads, key_heads, key_heads};
  if (tn_has_input(node, K) || tn_has_input(node, V)) {
    for (int k = Q; k <= V; k++) {
      parts[k] = tn_split_heads(b, tn_widen(b, tn_ranked_input(node, k, 3, 3)), heads[k]);
      for (int axis = 0; axis < RANK; axis++)
        if (axis != HEAD)
          tn_require_size(b, parts[k], axis, tn_size(parts[Q], axis), "the keys and values");
    }
    return;
  }
  tn_value *packed = tn_widen(b, tn_ranked_input(node, Q, 3, 3));
  packed = tn_split_heads(b, packed, tn_dim_add(query_heads, tn_dim_scale(key_heads, 2)));
  int64_t start = 0;
  for (int k = Q; k <= V; start += heads[k++]->value)
    parts[k] = tn_part(b, packed, HEAD, start, heads[k]);
}

static lengths read_lengths(tn_builder *b, tn_onnx_node *node, const tn_value *q) {
  lengths n = {.heads = tn_size(q, HEAD), .tokens = tn_size(q, TOKEN)};
  n.groups = tn_count_attribute(node, "kv_num_heads", 0);
  n.total = tn_bounded(b, tn_dim_input(node, TOTAL), 1, TN_MAX_EXTENT, "total_sequence_length");
  tn_require(b, tn_dim_le(n.tokens, n.total), "total_sequence_length is {}, but {} tokens are new",
             n.total, n.tokens);
  const tn_dim *past = tn_extent(b, 0);
  if (tn_has_input(node, PAST_KEY) || tn_has_input(node, PAST_VALUE))
    past = tn_size(tn_ranked_input(node, PAST_KEY, RANK, RANK), TOKEN);
  n.cache = tn_dim_max(n.total, past);
  n.last = tn_cast(b, tn_flatten(b, tn_input(node, LAST_KEYS)), TN_I64);
  tn_require_size(b, n.last, 0, tn_size(q, BATCH), "seqlens_k");
  tn_require_within(b, n.last, tn_dim_offset(n.total, -1),
                    "seqlens_k holds {}, but must be from 0 to {}");
  n.is_prompt = tn_dim_as(b, tn_dim_eq(n.tokens, n.total), TN_BOOL);
  tn_value *before = tn_sub(b, n.last, tn_dim_scalar(b, tn_dim_offset(n.tokens, -1)));
  n.kept = tn_select(b, n.is_prompt, tn_scalar_int(b, TN_I64, 0), before);
  tn_require_within(b, n.kept, past, "seqlens_k implies {} past tokens, but there are 0 to {}");
  n.shared = past;
  if (tn_dim_is(past, 0)) return n;
  tn_value *fewest = tn_min(b, tn_reduce(b, TN_OP_MIN, n.kept, 1U << 0), tn_dim_scalar(b, past));
  fewest = tn_max(b, fewest, tn_scalar_like(b, fewest, 0));
  n.shared = tn_bind(b, fewest, "kept", (tn_range){0, tn_dim_range(past).high});
  return n;
}

static void rotate(tn_builder *b, tn_onnx_node *node, const lengths *n, tn_value **parts) {
  tn_rotation rotation = {.cosines = tn_widen(b, tn_ranked_input(node, COSINES, 2, 2))};
  rotation.sines = tn_widen(b, tn_ranked_input(node, SINES, 2, 2));
  rotation.features = tn_dim_scale(tn_size(rotation.cosines, 1), 2);
  rotation.interleaves = tn_int_attribute(node, "rotary_interleaved", 0) != 0;
  if (tn_has_input(node, POSITIONS)) {
    // A prompt counts up from the first position of all.
    tn_value *given = tn_cast(b, tn_ranked_input(node, POSITIONS, 2, 2), TN_I64);
    tn_value *first = tn_take(b, tn_flatten(b, given), tn_scalar_int(b, TN_I64, 0), 0);
    rotation.positions = tn_select(b, n->is_prompt, count_from(b, first, n->tokens), given);
  } else {
    rotation.positions = count_from(b, n->kept, n->tokens);
  }
  for (int k = Q; k <= K; k++) parts[k] = tn_rotate(b, parts[k], &rotation);
}

static tn_value *per_row(tn_builder *b, tn_value *vector) {
  return tn_along(b, vector, BATCH, RANK);
}

// [batch, 1, token, 1]: where the new tokens go in the KV cache.
static tn_value *places(tn_builder *b, const lengths *n) {
  return tn_add(b, per_row(b, n->kept), tn_count_along(b, TOKEN, RANK, n->tokens));
}

// What the rows keep of the past from `shared` on, with zeros after that.
static tn_value *kept_tail(tn_builder *b, const lengths *n, tn_value *past, const tn_type *shape) {
  const tn_dim *map[RANK];
  tn_type_indices(shape, map);
  map[TOKEN] = tn_dim_add(map[TOKEN], n->shared);
  tn_value *zero = tn_scalar_like(b, past, 0);
  tn_value *place = tn_count_along(b, TOKEN, RANK, shape->dims[TOKEN]);
  place = tn_add(b, place, tn_dim_scalar(b, n->shared));
  tn_value *is_kept = tn_lt(b, place, per_row(b, n->kept));
  return tn_select(b, is_kept, tn_reindex(b, past, shape, map, zero), zero);
}

// The padding of a short prompt gets the weight 0, which would not hide an infinity or a NaN.
// Finite padding stays, since the KV cache shows it.
static tn_value *clear_padding(tn_builder *b, const lengths *n, tn_value *v) {
  tn_value *is_token = tn_le(b, places(b, n), per_row(b, n->last));
  tn_value *is_finite = tn_is_below(b, tn_abs(b, v), INFINITY);
  return tn_select(b, tn_or(b, is_token, is_finite), v, tn_scalar_like(b, v, 0));
}

// Sets output k, the keys or the values of the KV cache, and gives the part that is attended to.
static tn_value *present(tn_builder *b, tn_onnx_node *node, const lengths *n, int k, tn_value *x) {
  x = tn_cast(b, x, tn_input(node, Q)->type.dtype);
  tn_type shape = tn_type_of(x);
  const tn_dim *map[RANK];
  tn_type_indices(&shape, map);
  map[TOKEN] = NULL;
  shape.dims[TOKEN] = tn_dim_sub(n->cache, n->shared);
  tn_value *targets = tn_sub(b, places(b, n), tn_dim_scalar(b, n->shared)), *cache;
  if (tn_has_input(node, PAST_KEY)) {
    tn_value *past = tn_ranked_input(node, PAST_KEY + k - K, RANK, RANK);
    for (int axis = 0; axis < RANK; axis++)
      tn_require_size(b, past, axis, tn_size(axis == TOKEN ? tn_input(node, PAST_KEY) : x, axis),
                      "the past");
    tn_value *tail = tn_scatter(b, TN_OP_NONE, kept_tail(b, n, past, &shape), x, map, &targets);
    cache = tn_concat(b, (tn_value *[]){tn_part(b, past, TOKEN, 0, n->shared), tail}, 2, TOKEN);
  } else {
    tn_value *zeros = tn_broadcast_to(b, tn_scalar_like(b, x, 0), &shape);
    cache = tn_scatter(b, TN_OP_NONE, zeros, x, map, &targets);
  }
  tn_set_output(node, k, cache);
  return tn_widen(b, tn_part(b, cache, TOKEN, 0, n->total));
}

// x broadcasts to [batch, head, token, any]. The heads of a group become more rows of one matrix,
// from the queries to the result: then the keys are read once, and no reshape breaks the chain.
static tn_value *stacked(tn_builder *b, const lengths *n, tn_value *x) {
  tn_type shape = tn_type_of(x);
  shape.dims[HEAD] = n->heads;
  shape.dims[TOKEN] = n->tokens;
  x = tn_broadcast_to(b, x, &shape);
  shape.dims[HEAD] = n->groups;
  shape.dims[TOKEN] =
      tn_dim_mul(tn_exact_quotient(b, n->heads, n->groups, "query heads"), n->tokens);
  return tn_reshape(b, x, &shape);
}

static tn_value *hide_keys(tn_builder *b, tn_onnx_node *node, const lengths *n, tn_value *scores) {
  if (tn_has_input(node, BIAS)) {
    tn_value *bias = tn_widen(b, tn_ranked_input(node, BIAS, RANK, RANK));
    tn_require_size(b, bias, RANK - 1, n->total, "attention_bias");
    bias = stacked(b, n, bias);
    scores = tn_add(b, scores, tn_fit(b, bias, &scores->type));
  }
  tn_value *key = tn_count_along(b, RANK - 1, RANK, n->total);
  tn_value *last = per_row(b, n->last);
  bool is_causal = tn_int_attribute(node, "causal", 1) != 0;
  if (is_causal) last = stacked(b, n, tn_min(b, last, places(b, n)));
  scores = tn_allow(b, scores, tn_le(b, key, last));
  if (tn_int_attribute(node, "local_window_size", -1) == -1) return scores;
  if (!is_causal) tn_refuse(b, "attribute 'local_window_size' needs causal attention");
  tn_value *window = tn_dim_scalar(b, tn_count_attribute(node, "local_window_size", 0));
  return tn_allow(b, scores, tn_lt(b, tn_sub(b, last, window), key));
}

// A sink is one more score in each row, which takes its share of the weight and has no value.
static tn_value *weigh_keys(tn_builder *b, tn_onnx_node *node, const lengths *n, tn_value *scores) {
  tn_axes keys = 1U << (RANK - 1);
  tn_value *sink;
  if (tn_has_input(node, SINKS)) {
    sink = tn_widen(b, tn_ranked_input(node, SINKS, 1, 1));
    tn_require_size(b, sink, 0, n->heads, "head_sink");
    sink = stacked(b, n, tn_along(b, sink, HEAD, RANK));
  } else if (tn_int_attribute(node, "smooth_softmax", 0) == 1) {
    sink = tn_scalar_like(b, scores, 0);
  } else {
    return tn_softmax(b, scores, keys);
  }
  tn_value *peak = tn_max(b, tn_reduce(b, TN_OP_MAX, scores, keys), sink);
  tn_value *powers = tn_exp(b, tn_sub(b, scores, peak));
  tn_value *sum = tn_reduce(b, TN_OP_ADD, powers, keys);
  return tn_div(b, powers, tn_add(b, sum, tn_exp(b, tn_sub(b, sink, peak))));
}

static void forbid_extensions(tn_builder *b, const tn_onnx_node *node) {
  static const char *const inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                       "query_seqlens"};
  for (int k = 0; k < TN_COUNT_OF(inputs); k++) tn_forbid_input(b, node, SINKS + 1 + k, inputs[k]);
  tn_forbid_attribute(b, node, "kv_cache_bit_width");
  tn_forbid_attribute(b, node, "qk_output");
  tn_forbid_attribute(b, node, "sliding_window_cache");
  tn_choice_attribute(node, "k_quant_type", "NONE");
  tn_choice_attribute(node, "v_quant_type", "NONE");
}

static tn_value *import_group_query_attention(tn_builder *b, tn_onnx_node *node) {
  forbid_extensions(b, node);
  tn_value *parts[3];
  read_projections(b, node, parts);
  lengths n = read_lengths(b, node, parts[Q]);
  if (tn_int_attribute(node, "do_rotary", 0)) rotate(b, node, &n, parts);
  parts[V] = clear_padding(b, &n, parts[V]);
  for (int k = K; k <= V; k++) parts[k] = present(b, node, &n, k, parts[k]);
  tn_value *scores = tn_attention_scores(b, node, stacked(b, &n, parts[Q]), parts[K]);
  scores = tn_soft_cap(b, scores, tn_float_attribute(node, "softcap", 0));
  tn_value *weights = weigh_keys(b, node, &n, hide_keys(b, node, &n, scores));
  tn_type shape = tn_type_of(parts[Q]);
  tn_value *y = tn_reshape(b, tn_matmul(b, weights, parts[V]), &shape);
  return tn_cast(b, tn_join_heads(b, y, 3), tn_input(node, Q)->type.dtype);
}

const tn_onnx_op tn_onnx_microsoft_decoding[] = {
    {"GroupQueryAttention", TN_MICROSOFT, .inputs = {1, 17},
     .attributes = "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                   "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output "
                   "rotary_interleaved scale sliding_window_cache smooth_softmax softcap "
                   "v_quant_type",
     .import = import_group_query_attention,
     .note = "Refuses quantized and sliding caches, the query and key norms, `query_seqlens` and "
             "`qk_output`. Needs a new key for each query."},
    {"RotaryEmbedding", TN_MICROSOFT, .inputs = {4, 4},
     .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     .widens = true, .import = import_rotary_embedding,
     .note = "Refuses `is_packed_batching`, and a `scale` other than 1."},
    {0},
};
