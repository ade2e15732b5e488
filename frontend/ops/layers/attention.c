// Attention and rotary position embedding, over [batch, head, token, feature].
#include "frontend/ops/layers/attention.h"

#include <float.h>
#include <math.h>

#include "frontend/import/scope.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

tn_value *tn_split_heads(tn_builder *b, tn_value *x, const tn_dim *heads) {
  const tn_dim *features = tn_exact_quotient(b, tn_size(x, 2), heads, "features");
  tn_type shape = {.rank = RANK, .dims = {tn_size(x, 0), tn_size(x, 1), heads, features}};
  return tn_move_axis(b, tn_reshape(b, x, &shape), TOKEN, HEAD);
}

// The attribute `name` counts the heads of a tensor of rank 3.
static tn_value *split_heads(tn_builder *b, const tn_onnx_node *node, tn_value *x,
                             const char *name) {
  return x->type.rank == RANK ? x : tn_split_heads(b, x, tn_count_attribute(node, name, 0));
}

tn_value *tn_join_heads(tn_builder *b, tn_value *x, int rank) {
  if (rank == RANK) return x;
  const tn_dim *features = tn_dim_mul(tn_size(x, HEAD), tn_size(x, FEATURE));
  tn_type shape = {.rank = 3, .dims = {tn_size(x, BATCH), tn_size(x, TOKEN), features}};
  return tn_reshape(b, tn_move_axis(b, x, HEAD, TOKEN), &shape);
}

// The keys or the values after their past, which is also output k.
static tn_value *cached(tn_builder *b, tn_onnx_node *node, int k, int past, int rank) {
  tn_value *x = split_heads(b, node, tn_ranked_input(node, k, rank, rank), "kv_num_heads");
  if (tn_has_input(node, past))
    x = tn_concat(b, (tn_value *[]){tn_ranked_input(node, past, RANK, RANK), x}, 2, TOKEN);
  tn_set_output(node, k, x);
  return tn_widen(b, x);
}

// x times y, where each head of y serves several of x. Those become more rows of one product,
// so that y is read once and never repeated.
static tn_value *grouped_product(tn_builder *b, tn_value *x, tn_value *y) {
  if (tn_size(x, HEAD) == tn_size(y, HEAD)) return tn_matmul(b, x, y);
  const tn_dim *group = tn_exact_quotient(b, tn_size(x, HEAD), tn_size(y, HEAD), "query heads");
  tn_type shape = tn_type_of(x);
  tn_type stacked = shape;
  stacked.dims[HEAD] = tn_size(y, HEAD);
  stacked.dims[TOKEN] = tn_dim_mul(group, shape.dims[TOKEN]);
  shape.dims[FEATURE] = tn_size(y, FEATURE);
  return tn_reshape(b, tn_matmul(b, tn_reshape(b, x, &stacked), y), &shape);
}

tn_value *tn_scale_by_features(tn_builder *b, tn_value *q) {
  tn_value *root = tn_sqrt(b, tn_dim_as(b, tn_size(q, FEATURE), q->type.dtype));
  return tn_mul(b, q, tn_div(b, tn_scalar_like(b, q, 1), root));
}

tn_value *tn_allow(tn_builder *b, tn_value *scores, tn_value *is_allowed) {
  return tn_select(b, is_allowed, scores, tn_scalar_like(b, scores, -INFINITY));
}

// From opset 24, a mask may stop short of the last keys, and then hides them.
static tn_value *apply_mask(tn_builder *b, tn_onnx_node *node, tn_value *scores) {
  tn_type shape = tn_type_of(scores);
  tn_value *mask = tn_ranked_input(node, MASK, 0, RANK);
  bool is_boolean = mask->type.dtype == TN_BOOL;
  if (!is_boolean) mask = tn_cast(b, mask, shape.dtype);
  tn_type padded = tn_type_of(mask);
  int last = padded.rank - 1;
  const tn_dim *keys = shape.dims[RANK - 1];
  if (node->opset >= 24 && last >= 0 && padded.dims[last] != keys) {
    tn_require(b, tn_dim_le(padded.dims[last], keys), "the mask covers {} keys, but there are {}",
               padded.dims[last], keys);
    padded.dims[last] = keys;
    mask = tn_cut_or_extend(b, mask, &padded, is_boolean ? 0 : -INFINITY);
  }
  mask = tn_fit(b, mask, &shape);
  return is_boolean ? tn_allow(b, scores, mask) : tn_add(b, scores, mask);
}

// How many keys each member of the batch has.
static tn_value *key_counts(tn_builder *b, tn_onnx_node *node, const tn_value *x) {
  tn_value *counts = tn_ranked_input(node, KEY_COUNTS, 1, 1);
  tn_require_size(b, counts, 0, tn_size(x, BATCH), "nonpad_kv_seqlen");
  return tn_unsqueeze(b, counts, tn_axes_between(HEAD, RANK));
}

// Each query's place among the keys: after the past, or at the end of a KV cache kept outside.
static tn_value *query_places(tn_builder *b, tn_onnx_node *node, const tn_value *scores) {
  const tn_dim *queries = tn_size(scores, TOKEN);
  tn_value *query = tn_count_along(b, TOKEN, RANK, queries);
  if (tn_has_input(node, PAST_KEY))
    return tn_add(b, query, tn_dim_scalar(b, tn_size(tn_input(node, PAST_KEY), TOKEN)));
  if (!tn_has_input(node, KEY_COUNTS)) return query;
  return tn_add(b, query, tn_sub(b, key_counts(b, node, scores), tn_dim_scalar(b, queries)));
}

static tn_value *hide_keys(tn_builder *b, tn_onnx_node *node, tn_value *scores) {
  if (tn_has_input(node, MASK)) scores = apply_mask(b, node, scores);
  tn_value *key = tn_count_along(b, RANK - 1, RANK, tn_size(scores, RANK - 1));
  tn_value *query = query_places(b, node, scores);
  if (tn_int_attribute(node, "is_causal", 0)) scores = tn_allow(b, scores, tn_le(b, key, query));
  int64_t left = tn_int_attribute(node, "left_window_size", -1);
  if (left >= 0)
    scores = tn_allow(b, scores, tn_le(b, tn_sub(b, query, key), tn_scalar_int(b, TN_I64, left)));
  int64_t right = tn_int_attribute(node, "right_window_size", -1);
  if (right >= 0)
    scores = tn_allow(b, scores, tn_le(b, tn_sub(b, key, query), tn_scalar_int(b, TN_I64, right)));
  if (!tn_has_input(node, KEY_COUNTS)) return scores;
  return tn_allow(b, scores, tn_lt(b, key, key_counts(b, node, scores)));
}

// A KV cache that is kept outside may hold anything past a member's keys, and 0 * NaN is NaN.
static tn_value *clear_padding(tn_builder *b, tn_onnx_node *node, tn_value *v) {
  if (!tn_has_input(node, KEY_COUNTS)) return v;
  tn_value *key = tn_count_along(b, TOKEN, RANK, tn_size(v, TOKEN));
  return tn_select(b, tn_lt(b, key, key_counts(b, node, v)), v, tn_scalar_like(b, v, 0));
}

// A softmax that gives zeros where every key is hidden. Any other row sums to 1 or more.
static tn_value *weigh_keys(tn_builder *b, tn_value *scores) {
  tn_axes keys = 1U << (RANK - 1);
  tn_value *lowest = tn_scalar_like(b, scores, scores->type.dtype == TN_F64 ? -DBL_MAX : -FLT_MAX);
  tn_value *peak = tn_max(b, tn_reduce(b, TN_OP_MAX, scores, keys), lowest);
  tn_value *powers = tn_exp(b, tn_sub(b, scores, peak));
  tn_value *sum = tn_reduce(b, TN_OP_ADD, powers, keys);
  return tn_div(b, powers, tn_max(b, sum, tn_scalar_like(b, sum, 1)));
}

tn_value *tn_soft_cap(tn_builder *b, tn_value *x, double limit) {
  if (!(limit > 0)) return x;
  return tn_times(b, tn_unary(b, TN_OP_TANH, tn_div(b, x, tn_scalar_like(b, x, limit))), limit);
}

// The scaled products of queries and keys, once the values are seen to fit them.
static tn_value *score_keys(tn_builder *b, const tn_onnx_node *node, tn_value *q, tn_value *k,
                            const tn_value *v) {
  tn_require_size(b, k, BATCH, tn_size(q, BATCH), "the keys");
  for (int axis = 0; axis < FEATURE; axis++)
    tn_require_size(b, v, axis, tn_size(k, axis), "the values");
  q = tn_has_attribute(node, "scale") ? tn_times(b, q, tn_float_attribute(node, "scale", 1))
                                      : tn_scale_by_features(b, q);
  return grouped_product(b, q, tn_move_axis(b, k, TOKEN, FEATURE));
}

static tn_value *import_attention(tn_builder *b, tn_onnx_node *node) {
  tn_value *given = tn_ranked_input(node, QUERY, 3, RANK);
  int rank = given->type.rank;
  if (tn_has_input(node, PAST_KEY) != tn_has_input(node, PAST_VALUE))
    tn_refuse(b, "past_key and past_value must be given together");
  tn_value *q = tn_widen(b, split_heads(b, node, given, "q_num_heads"));
  tn_value *k = cached(b, node, KEY, PAST_KEY, rank);
  tn_value *v = tn_cast(b, cached(b, node, VALUE, PAST_VALUE, rank), q->type.dtype);

  tn_value *stages[4] = {score_keys(b, node, q, k, v)};
  const tn_dim *mode = tn_extent(b, tn_int_attribute(node, "qk_matmul_output_mode", 0));
  mode = tn_bounded(b, mode, 0, 3, "attribute 'qk_matmul_output_mode'");
  stages[1] = tn_soft_cap(b, stages[0], tn_float_attribute(node, "softcap", 0));
  stages[2] = hide_keys(b, node, stages[1]);
  bool is_precise = tn_dtype_attribute(node, "softmax_precision", TN_F32) == TN_F64;
  stages[3] = weigh_keys(b, is_precise ? tn_cast(b, stages[2], TN_F64) : stages[2]);
  tn_set_output_as(node, 3, stages[mode->value], given->type.dtype);
  tn_value *y = grouped_product(b, tn_cast(b, stages[3], v->type.dtype), clear_padding(b, node, v));
  return tn_cast(b, tn_join_heads(b, y, rank), given->type.dtype);
}

// ---- FlexAttention. Its graphs are spelled in place, and so fuse as any other mask does.

// x after the graph in attribute `name`, if there is one, which takes and gives it in `precision`.
static tn_value *modified(tn_builder *b, tn_onnx_node *node, const char *name, tn_value *x,
                          tn_dtype precision) {
  if (!tn_has_attribute(node, name)) return x;
  const TnPb__Graph *graph = tn_graph_attribute(node, name);
  if (graph->n_output != 1) tn_refuse(b, "'%s' must have one output", name);
  const tn_bundle *input = tn_tensor_bundle(b, tn_cast(b, x, precision));
  const tn_bundle *output = tn_import_subgraph(node, b, graph, &input, 1)[0];
  if (!tn_is_tensor(output) || output->data->type.dtype != precision ||
      output->data->type.rank != RANK)
    tn_refuse(b, "'%s' must give a %s tensor of rank %d", name, tn_dtype_long_name(precision),
              RANK);
  const char *what = tn_arena_format(b->graph->arena, "the output of '%s'", name);
  for (int axis = 0; axis < RANK; axis++)
    tn_require_size(b, output->data, axis, tn_size(x, axis), what);
  return tn_widen(b, output->data);
}

static tn_value *import_flex_attention(tn_builder *b, tn_onnx_node *node) {
  tn_value *q = tn_ranked_input(node, QUERY, RANK, RANK);
  tn_value *k = tn_ranked_input(node, KEY, RANK, RANK);
  tn_value *v = tn_ranked_input(node, VALUE, RANK, RANK);
  tn_dtype precision = tn_dtype_attribute(node, "softmax_precision", q->type.dtype);
  if (!tn_dtype_is(precision, TN_ANY_FLOAT))
    tn_refuse(b, "cannot take a softmax in %s", tn_dtype_long_name(precision));
  tn_value *scores =
      tn_cast(b, score_keys(b, node, q, k, v), precision == TN_F64 ? TN_F64 : TN_F32);
  scores = modified(b, node, "score_mod", scores, precision);
  tn_value *weights =
      modified(b, node, "prob_mod", tn_softmax(b, scores, 1U << FEATURE), precision);
  return grouped_product(b, tn_cast(b, weights, v->type.dtype), v);
}

// ---- RotaryEmbedding

// A table's cosines or sines, as [batch, 1, token, pair].
static tn_value *angles(tn_builder *b, tn_value *table, tn_value *positions, const tn_type *pairs,
                        const char *name) {
  tn_require_size(b, table, table->type.rank - 1, pairs->dims[FEATURE], name);
  if (positions) table = tn_take(b, table, positions, 0);
  return tn_fit(b, tn_unsqueeze(b, table, 1U << HEAD), pairs);
}

tn_value *tn_rotate(tn_builder *b, tn_value *x, const tn_rotation *rotation) {
  bool interleaves = rotation->interleaves;
  const tn_dim *rotated = rotation->features;
  tn_require(b, tn_dim_le(rotated, tn_size(x, FEATURE)),
             "rotary_embedding_dim is {}, but a head has only {} features", rotated,
             tn_size(x, FEATURE));
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *two = tn_extent(b, 2);
  const tn_dim *half = tn_exact_quotient(b, rotated, two, "rotated features");
  tn_value *real = tn_slice(b, x, FEATURE, tn_extent(b, 0), half, interleaves ? two : one);
  tn_value *imaginary =
      tn_slice(b, x, FEATURE, interleaves ? one : half, half, interleaves ? two : one);

  tn_type shape = tn_type_of(real);
  tn_value *cosine = angles(b, rotation->cosines, rotation->positions, &shape, "cos_cache");
  tn_value *sine = angles(b, rotation->sines, rotation->positions, &shape, "sin_cache");
  tn_value *parts[] = {tn_mul(b, real, cosine), tn_mul(b, real, sine)};
  parts[0] = tn_sub(b, parts[0], tn_mul(b, imaginary, sine));
  parts[1] = tn_add(b, parts[1], tn_mul(b, imaginary, cosine));
  for (int k = 0; interleaves && k < 2; k++) parts[k] = tn_unsqueeze(b, parts[k], 1U << RANK);
  shape.dims[FEATURE] = rotated;
  tn_value *y = tn_reshape(b, tn_concat(b, parts, 2, interleaves ? RANK : FEATURE), &shape);

  const tn_dim *kept = tn_dim_sub(tn_size(x, FEATURE), rotated);
  if (!tn_dim_is(kept, 0))
    y = tn_concat(b, (tn_value *[]){y, tn_slice(b, x, FEATURE, rotated, kept, one)}, 2, FEATURE);
  return y;
}

const tn_dim *tn_rotated_features(const tn_onnx_node *node, const tn_value *x) {
  if (!tn_int_attribute(node, "rotary_embedding_dim", 0)) return tn_size(x, FEATURE);
  return tn_count_attribute(node, "rotary_embedding_dim", 0);
}

static tn_value *import_rotary_embedding(tn_builder *b, tn_onnx_node *node) {
  tn_value *given = tn_ranked_input(node, 0, 3, RANK);
  tn_value *x = split_heads(b, node, given, "num_heads");
  tn_rotation rotation = {.features = tn_rotated_features(node, x),
                          .interleaves = tn_int_attribute(node, "interleaved", 0) != 0};
  if (tn_has_input(node, 3)) rotation.positions = tn_ranked_input(node, 3, 2, 2);
  int rank = rotation.positions ? 2 : 3;
  rotation.cosines = tn_ranked_input(node, 1, rank, rank);
  rotation.sines = tn_ranked_input(node, 2, rank, rank);
  return tn_join_heads(b, tn_rotate(b, x, &rotation), given->type.rank);
}

static const char attention_note[] =
    "Mode 0 of `qk_matmul_output_mode` shows the scores before `softcap`, as specified; ONNX's "
    "reference caps them. A mask gives a value the weight 0, so one that is infinite or NaN still "
    "gives NaN, as specified and in PyTorch. Values past `nonpad_kv_seqlen` are not read.";

#define ATTENTION                                                              \
  .attributes =                                                                \
      "is_causal kv_num_heads left_window_size right_window_size q_num_heads " \
      "qk_matmul_output_mode scale softcap softmax_precision",                 \
  .import = import_attention, .note = attention_note

const tn_onnx_op tn_onnx_attention[] = {
    {"Attention", .since = 23, .inputs = {3, 6}, ATTENTION},
    {"Attention", .since = 24, .inputs = {3, 7}, ATTENTION},
    {"FlexAttention", .domain = "ai.onnx.preview", .since = 1, .inputs = {3, 3},
     .attributes = "prob_mod scale score_mod softmax_precision", .widens = true,
     .import = import_flex_attention,
     .note = "A query whose scores are all minus infinity gives NaN, as specified."},
    {"RotaryEmbedding", .since = 23, .inputs = {3, 4},
     .attributes = "interleaved num_heads rotary_embedding_dim", .widens = true,
     .import = import_rotary_embedding},
    {0},
};
