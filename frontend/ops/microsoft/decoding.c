// GroupQueryAttention, ONNX Runtime's attention for language models. Its KV cache is in
// decoding_cache.c.
#include "frontend/ops/microsoft/decoding.h"

#include <math.h>

#include "frontend/ops/microsoft/microsoft.h"
#include "ir/graph/build/branch.h"

static void read_projections(tn_builder *b, tn_onnx_node *node, tn_value **parts) {
  const tn_dim *query_heads = tn_count_attribute(node, "num_heads", 0);
  const tn_dim *key_heads = tn_count_attribute(node, "kv_num_heads", 0);
  const tn_dim *heads[] = {query_heads, key_heads, key_heads};
  if (tn_has_input(node, K) || tn_has_input(node, V)) {
    for (int k = Q; k <= V; k++) {
      parts[k] = tn_split_heads(b, tn_widen(b, tn_ranked_input(node, k, 3, 3)), heads[k]);
      tn_require_size(b, parts[k], BATCH, tn_size(parts[Q], BATCH), "the keys and values");
      tn_require_size(b, parts[k], FEATURE, tn_size(parts[Q], FEATURE), "the keys and values");
    }
    tn_require_size(b, parts[V], TOKEN, tn_size(parts[K], TOKEN), "the values");
    return;
  }
  tn_value *packed = tn_widen(b, tn_ranked_input(node, Q, 3, 3));
  packed = tn_split_heads(b, packed, tn_dim_add(query_heads, tn_dim_scale(key_heads, 2)));
  int64_t start = 0;
  for (int k = Q; k <= V; start += heads[k++]->value)
    parts[k] = tn_part(b, packed, HEAD, start, heads[k]);
}

static tn_value *read_per_row(tn_builder *b, tn_onnx_node *node, int k, const char *name) {
  tn_value *vector = tn_cast(b, tn_flatten(b, tn_input(node, k)), TN_I64);
  tn_require_size(b, vector, 0, tn_size(tn_input(node, Q), BATCH), name);
  return vector;
}

static void read_positions(tn_builder *b, tn_onnx_node *node, tn_decoding *n) {
  n->total = tn_bounded(b, tn_dim_input(node, TOTAL), 1, TN_MAX_EXTENT, "total_sequence_length");
  n->last = read_per_row(b, node, LAST_KEYS, "seqlens_k");
  tn_require_within(b, n->last, tn_dim_offset(n->total, -1),
                    "seqlens_k holds {}, but must be from 0 to {}");
  tn_value *zero = tn_scalar_int(b, TN_I64, 0);
  if (tn_has_input(node, QUERY_COUNTS)) {
    tn_value *counts = read_per_row(b, node, QUERY_COUNTS, "query_seqlens");
    tn_require_within(b, counts, n->tokens, "query_seqlens holds {}, but must be from 0 to {}");
    n->is_prompt = tn_scalar_int(b, TN_BOOL, false);
    n->first = tn_sub(b, tn_plus(b, n->last, 1), counts);
  } else {
    n->is_prompt = tn_dim_as(b, tn_dim_eq(n->tokens, n->total), TN_BOOL);
    tn_value *before = tn_sub(b, n->last, tn_dim_scalar(b, tn_dim_offset(n->tokens, -1)));
    n->first = tn_select(b, n->is_prompt, zero, before);
  }
  // A cache that grows tests this against its past.
  if (n->slides || n->added != n->tokens)
    tn_require_within(b, n->first, n->total, "seqlens_k implies {} past tokens, of {} in all");
}

static tn_decoding read_decoding(tn_builder *b, tn_onnx_node *node, tn_value *const *parts) {
  tn_decoding n = {.heads = tn_size(parts[Q], HEAD), .groups = tn_size(parts[K], HEAD)};
  if (tn_int_attribute(node, "local_window_size", -1) != -1)
    n.window = tn_count_attribute(node, "local_window_size", 0);
  n.slides = tn_int_attribute(node, "sliding_window_cache", 0) != 0;
  if (n.slides && !n.window)
    tn_refuse(b, "attribute 'sliding_window_cache' needs 'local_window_size'");

  const tn_dim *tokens = tn_size(parts[Q], TOKEN), *added = tn_size(parts[K], TOKEN);
  if (tn_has_input(node, PAST_KEY) && !n.slides && !tn_has_input(node, QUERY_COUNTS))
    tn_require(b, tn_dim_or(tn_dim_eq(added, tokens), tn_dim_eq(added, tn_extent(b, 0))),
               "there are {} new keys, but must be none or one for each of {} queries", added,
               tokens);
  else
    tn_require_size(b, parts[K], TOKEN, tokens, "the keys and values");
  n.tokens = tn_size(parts[Q], TOKEN);
  n.added = tn_size(parts[K], TOKEN);
  read_positions(b, node, &n);
  return n;
}

// [batch, token]: the rows of the tables of cosines and sines.
static tn_value *rotary_positions(tn_builder *b, tn_onnx_node *node, const tn_decoding *n) {
  tn_value *positions;
  if (tn_has_input(node, POSITIONS)) {
    // A prompt counts up from the first position of all.
    tn_value *given = tn_cast(b, tn_ranked_input(node, POSITIONS, 2, 2), TN_I64);
    tn_value *first = tn_take(b, tn_flatten(b, given), tn_scalar_int(b, TN_I64, 0), 0);
    positions = tn_select(b, n->is_prompt, tn_count_from(b, first, n->tokens), given);
  } else {
    positions = tn_count_from(b, n->first, n->tokens);
  }
  if (!tn_has_input(node, QUERY_COUNTS)) return positions;
  // The padding of a chunk may reach past the tables.
  tn_value *is_token =
      tn_le(b, tn_count_from(b, n->first, n->tokens), tn_unsqueeze(b, n->last, 1U << 1));
  return tn_select(b, is_token, positions, tn_scalar_like(b, positions, 0));
}

static void rotate(tn_builder *b, tn_onnx_node *node, const tn_decoding *n, tn_value **parts) {
  tn_rotation rotation = {.cosines = tn_widen(b, tn_ranked_input(node, COSINES, 2, 2))};
  rotation.sines = tn_widen(b, tn_ranked_input(node, SINES, 2, 2));
  rotation.features = tn_dim_scale(tn_size(rotation.cosines, 1), 2);
  rotation.interleaves = tn_int_attribute(node, "rotary_interleaved", 0) != 0;
  rotation.positions = rotary_positions(b, node, n);
  parts[Q] = tn_rotate(b, parts[Q], &rotation);
  if (n->added != n->tokens) rotation.positions = tn_part(b, rotation.positions, 1, 0, n->added);
  parts[K] = tn_rotate(b, parts[K], &rotation);
}

// x broadcasts to [batch, head, token, any]. The heads of a group become more rows of one matrix,
// from the queries to the result: then the keys are read once, and no reshape breaks the chain.
static tn_value *stacked(tn_builder *b, const tn_decoding *n, tn_value *x) {
  tn_type shape = tn_type_of(x);
  shape.dims[HEAD] = n->heads;
  shape.dims[TOKEN] = n->tokens;
  x = tn_broadcast_to(b, x, &shape);
  shape.dims[HEAD] = n->groups;
  shape.dims[TOKEN] =
      tn_dim_mul(tn_exact_quotient(b, n->heads, n->groups, "query heads"), n->tokens);
  return tn_reshape(b, x, &shape);
}

// The bias has a column for every position, also where the KV cache has dropped some.
static tn_value *add_bias(tn_builder *b, tn_onnx_node *node, const tn_decoding *n, tn_value *keys,
                          tn_value *scores) {
  if (!tn_has_input(node, BIAS)) return scores;
  tn_value *bias = tn_widen(b, tn_ranked_input(node, BIAS, RANK, RANK));
  tn_require_size(b, bias, RANK - 1, n->total, "attention_bias");
  if (n->slides) {
    tn_type shape = tn_type_of(bias);
    shape.dims[BATCH] = tn_size(scores, BATCH);
    bias = tn_broadcast_to(b, bias, &shape);
    shape.dims[RANK - 1] = tn_size(keys, RANK - 1);
    const tn_dim *map[RANK];
    tn_type_indices(&shape, map);
    map[RANK - 1] = NULL;
    keys = tn_min(b, tn_max(b, keys, tn_scalar_like(b, keys, 0)), tn_per_row(b, n->last));
    bias = tn_gather(b, bias, &shape, map, &keys);
  }
  return tn_add(b, scores, tn_fit(b, stacked(b, n, bias), &scores->type));
}

// Puts `fill` for the scores of the keys that a query does not see. `keys` are their positions.
static tn_value *hide_keys(tn_builder *b, tn_onnx_node *node, const tn_decoding *n, tn_value *keys,
                           tn_value *scores, double fill) {
  tn_value *hidden = tn_scalar_like(b, scores, fill), *last = tn_per_row(b, n->last);
  bool is_causal = tn_int_attribute(node, "causal", 1) != 0;
  if (is_causal) last = stacked(b, n, tn_min(b, last, tn_places(b, n->first, n->tokens)));
  scores = tn_select(b, tn_le(b, keys, last), scores, hidden);
  if (!n->window) return scores;
  if (!is_causal) tn_refuse(b, "attribute 'local_window_size' needs causal attention");
  tn_value *before = tn_sub(b, last, tn_dim_scalar(b, n->window));
  if (n->slides) before = tn_max(b, before, tn_scalar_like(b, before, -1));
  return tn_select(b, tn_lt(b, before, keys), scores, hidden);
}

// A sink is one more score in each row, which takes its share of the weight and has no value.
static tn_value *weigh_keys(tn_builder *b, tn_onnx_node *node, const tn_decoding *n,
                            tn_value *scores) {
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

static void set_scores_output(tn_builder *b, tn_onnx_node *node, const tn_decoding *n,
                              tn_value *scores, tn_value *weights) {
  enum { OUTPUT = 3, SCORES = 1, WEIGHTS = 2 };
  if (!tn_wants_output(node, OUTPUT)) return;
  if (n->slides) tn_unsupported(b, "a sliding KV cache cannot give the output 'output_qk'");
  const tn_dim *stage = tn_extent(b, tn_int_attribute(node, "qk_output", 0));
  stage = tn_bounded(b, stage, SCORES, WEIGHTS, "attribute 'qk_output'");
  tn_type shape = {.rank = RANK, .dims = {tn_size(scores, BATCH), n->heads, n->tokens, n->total}};
  tn_value *shown = tn_reshape(b, tn_dim_is(stage, SCORES) ? scores : weights, &shape);
  tn_set_output(node, OUTPUT, tn_cast(b, shown, tn_input(node, Q)->type.dtype));
}

typedef struct attention {
  tn_onnx_node *node;
  const tn_decoding *n;
  tn_value *queries;
  const tn_decoding_cache *cache;
} attention;

static tn_value_list attend(tn_builder *b, const void *state) {
  const attention *a = state;
  tn_onnx_node *node = a->node;
  const tn_decoding *n = a->n;
  tn_value *parts[3] = {stacked(b, n, a->queries)};
  tn_value *keys = tn_read_cache(b, a->cache, parts);
  tn_value *scores = tn_attention_scores(b, node, parts[Q], parts[K], tn_is_sliding_step(n));
  scores = tn_soft_cap(b, scores, tn_float_attribute(node, "softcap", 0));
  scores = add_bias(b, node, n, keys, scores);
  tn_value *weights = weigh_keys(b, node, n, hide_keys(b, node, n, keys, scores, -INFINITY));
  set_scores_output(b, node, n, hide_keys(b, node, n, keys, scores, 0), weights);
  tn_type shape = tn_type_of(a->queries);
  tn_value *y = tn_reshape(b, tn_weigh_values(b, weights, parts[V], tn_is_sliding_step(n)), &shape);
  tn_value_list results = {0};
  TN_PUSH(b->graph->arena, results, tn_join_heads(b, y, 3));
  return results;
}

static tn_value *import_group_query_attention(tn_builder *b, tn_onnx_node *node) {
  tn_forbid_input(b, node, QUERY_NORM, "q_norm_weight");
  tn_forbid_input(b, node, KEY_NORM, "k_norm_weight");
  tn_value *parts[3];
  read_projections(b, node, parts);
  tn_decoding n = read_decoding(b, node, parts);
  if (tn_int_attribute(node, "do_rotary", 0)) rotate(b, node, &n, parts);
  attention a = {node, &n, parts[Q], tn_update_cache(b, node, &n, parts)};
  // Each branch knows whether it is a step.
  const tn_dim *is_step = n.slides ? tn_dim_eq(n.tokens, tn_extent(b, 1)) : tn_extent(b, 0);
  tn_value *y = tn_branch(b, tn_dim_as(b, is_step, TN_BOOL), attend, attend, &a).items[0];
  return tn_cast(b, y, tn_input(node, Q)->type.dtype);
}

const tn_onnx_op tn_onnx_microsoft_decoding[] = {
    {"GroupQueryAttention", TN_MICROSOFT, .inputs = {1, 17},
     .attributes = "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                   "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output "
                   "rotary_interleaved scale sliding_window_cache smooth_softmax softcap "
                   "v_quant_type",
     .import = import_group_query_attention,
     .note = "Refuses the query and key norms and float8 caches, as ONNX Runtime does on a CPU. "
             "The unused end of a sliding cache is zeros."},
    {0},
};
