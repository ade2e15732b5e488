// ONNX Runtime's attention with a key for every query head. Its masks add a finite penalty, so a
// row whose keys are all masked still attends to them.
#include "frontend/ops/layers/attention.h"

#include <float.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/microsoft/microsoft.h"

typedef struct attention {
  tn_value *parts[3];  // The queries, keys and values, in heads.
  const tn_dim
      *past;  // How many of the keys come from earlier calls. This and the rest may be NULL.
  tn_value *mask;
  tn_value *bias;
  bool is_step;
} attention;

enum { Q, K, V };

// The vector has where each row's keys end. After those it may have where they start, or the
// running totals of the queries and the keys, which tell nothing more.
static tn_value *keys_within(tn_builder *b, tn_value *bounds, const tn_type *scores) {
  const tn_dim *batch = scores->dims[BATCH], *count = tn_size(bounds, 0);
  const tn_dim *has_starts = tn_dim_eq(count, tn_dim_scale(batch, 2));
  const tn_dim *has_totals = tn_dim_eq(count, tn_dim_offset(tn_dim_scale(batch, 3), 2));
  tn_require(b, tn_dim_or(tn_dim_eq(count, batch), tn_dim_or(has_starts, has_totals)),
             "a mask of rank 1 has {} entries, but must have n, 2n or 3n + 2 for n = {} rows",
             count, batch);
  const tn_dim *one = tn_extent(b, 1), *row = tn_dim_index(BATCH, batch);
  tn_type column = {.rank = RANK, .dims = {batch, one, one, one}};
  bounds = tn_cast(b, bounds, TN_I64);
  tn_value *key = tn_count_along(b, RANK - 1, RANK, scores->dims[RANK - 1]);
  tn_value *is_kept = tn_lt(b, key, tn_reindex(b, bounds, &column, &row, NULL));
  if (tn_dim_holds(has_starts) == TN_NO) return is_kept;
  row = tn_dim_add(row, tn_dim_select(has_starts, batch, count));
  tn_value *starts = tn_reindex(b, bounds, &column, &row, tn_scalar_int(b, TN_I64, 0));
  return tn_and(b, is_kept, tn_le(b, starts, key));
}

static tn_value *penalties(tn_builder *b, const tn_onnx_node *node, tn_value *mask,
                           const tn_type *scores) {
  int rank = mask->type.rank;
  if (rank < 1 || rank > 3) tn_unsupported(b, "a mask of rank %d is not supported", rank);
  tn_value *is_kept;
  if (rank == 1) {
    is_kept = keys_within(b, mask, scores);
  } else {
    mask = tn_unsqueeze(b, mask, tn_axes_between(HEAD, RANK + 1 - rank));
    is_kept = tn_lt(b, tn_scalar_like(b, mask, 0), tn_fit(b, mask, scores));
  }
  double penalty = tn_float_attribute(node, "mask_filter_value", -10000);
  tn_value *zero = tn_scalar(b, scores->dtype, 0);
  return tn_select(b, is_kept, zero, tn_scalar(b, scores->dtype, penalty));
}

static void put_after_past(tn_builder *b, attention *a, int k, tn_value *past) {
  a->past = tn_size(past, TOKEN);
  a->parts[k] = tn_concat(b, (tn_value *[]){past, a->parts[k]}, 2, TOKEN);
}

// A query sees the past and the new keys up to its own, but the last one sees all.
static tn_value *is_seen(tn_builder *b, const attention *a) {
  const tn_dim *queries = tn_size(a->parts[Q], TOKEN), *keys = tn_size(a->parts[K], TOKEN);
  const tn_dim *past = a->past ? a->past : tn_extent(b, 0);
  tn_value *query = tn_count_along(b, TOKEN, RANK, queries);
  tn_value *last = tn_add(b, query, tn_dim_scalar(b, past));
  if (tn_dim_equal(tn_dim_add(past, queries), keys) != TN_YES)
    last = tn_select(b, tn_lt(b, query, tn_dim_scalar(b, tn_dim_offset(queries, -1))), last,
                     tn_dim_scalar(b, keys));
  return tn_le(b, tn_count_along(b, RANK - 1, RANK, keys), last);
}

static tn_value *attend(tn_builder *b, tn_onnx_node *node, const attention *a) {
  enum { SCORES_OUTPUT = 3 };
  tn_require_size(b, a->parts[K], HEAD, tn_size(a->parts[Q], HEAD), "the keys");
  for (int axis = 0; axis < FEATURE; axis++)
    tn_require_size(b, a->parts[V], axis, tn_size(a->parts[K], axis), "the values");

  tn_value *scores = tn_attention_scores(b, node, a->parts[Q], a->parts[K], a->is_step);
  tn_type shape = tn_type_of(scores);
  if (a->bias) scores = tn_add(b, scores, tn_fit(b, a->bias, &shape));
  if (a->mask) scores = tn_add(b, scores, penalties(b, node, a->mask, &shape));
  if (tn_int_attribute(node, "unidirectional", 0)) scores = tn_allow(b, scores, is_seen(b, a));
  tn_set_output(node, SCORES_OUTPUT, tn_max(b, scores, tn_scalar_like(b, scores, -FLT_MAX)));
  tn_value *weights = tn_softmax(b, scores, 1U << (RANK - 1));
  return tn_join_heads(b, tn_weigh_values(b, weights, a->parts[V], a->is_step), 3);
}

// ---- Attention and QAttention, which project their input themselves

static void split_projection(tn_builder *b, const tn_onnx_node *node, tn_value *x, attention *a) {
  const tn_dim *heads = tn_count_attribute(node, "num_heads", 0);
  tn_ints listed = tn_ints_attribute(node, "qkv_hidden_sizes");
  if (listed.count && listed.count != 3)
    tn_refuse(b, "attribute 'qkv_hidden_sizes' has %d entries, but must have 3", listed.count);
  const tn_dim *starts[4] = {tn_extent(b, 0)};
  for (int k = Q; k <= V; k++) {
    const tn_dim *size = listed.count
                             ? tn_bounded(b, tn_extent(b, listed.items[k]), 1, INT32_MAX,
                                          "an entry of 'qkv_hidden_sizes'")
                             : tn_exact_quotient(b, tn_size(x, 2), tn_extent(b, 3), "columns");
    starts[k + 1] = tn_dim_add(starts[k], size);
  }
  tn_require_size(b, x, 2, starts[3], "the projection");
  for (int k = Q; k <= V; k++) {
    const tn_dim *size = tn_dim_sub(starts[k + 1], starts[k]);
    a->parts[k] = tn_split_heads(b, tn_slice(b, x, 2, starts[k], size, tn_extent(b, 1)), heads);
  }
}

// Input `past` and output 1 stack the keys on the values.
static tn_value *attend_to_self(tn_builder *b, tn_onnx_node *node, tn_value *projection,
                                attention *a, int past) {
  tn_forbid_attribute(b, node, "do_rotary");
  tn_forbid_attribute(b, node, "past_present_share_buffer");
  split_projection(b, node, tn_add_bias(b, node, 2, projection), a);
  for (int k = 0; tn_has_input(node, past) && k < 2; k++) {
    tn_value *both = tn_widen(b, tn_ranked_input(node, past, RANK + 1, RANK + 1));
    tn_require_size(b, both, 0, tn_extent(b, 2), "the past");
    put_after_past(b, a, K + k, tn_squeeze(b, tn_part(b, both, 0, k, tn_extent(b, 1)), 1U << 0));
  }
  tn_value *y = attend(b, node, a);
  if (tn_wants_output(node, 1)) {
    tn_value *present[2];
    for (int k = 0; k < 2; k++) present[k] = tn_unsqueeze(b, a->parts[K + k], 1U << 0);
    tn_set_output(node, 1, tn_concat(b, present, 2, 0));
  }
  return y;
}

static tn_value *import_attention(tn_builder *b, tn_onnx_node *node) {
  enum { INPUT, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS, PAST_LENGTH };
  tn_forbid_input(b, node, PAST_LENGTH, "past_sequence_length");
  tn_value *x = tn_ranked_input(node, INPUT, 3, 3);
  tn_value *projection = tn_matmul(b, x, tn_ranked_input(node, WEIGHTS, 2, 2));
  attention a = {.mask = tn_optional_input(node, MASK)};
  a.bias = tn_optional_input(node, ATTENTION_BIAS);
  return attend_to_self(b, node, projection, &a, PAST);
}

static tn_value *import_quantized_attention(tn_builder *b, tn_onnx_node *node) {
  enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
  tn_quantized x = {.values = tn_ranked_input(node, INPUT, 3, 3)};
  x.scale = tn_scalar_input(node, INPUT_SCALE);
  if (x.scale->type.dtype != TN_F32) tn_unsupported(b, "only float32 scales are supported");
  if (tn_has_input(node, INPUT_ZERO)) x.zero_point = tn_scalar_input(node, INPUT_ZERO);
  tn_ranked_input(node, WEIGHTS, 2, 2);
  tn_value *projection = tn_scaled_product(b, node, x, WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO);
  attention a = {.mask = tn_optional_input(node, MASK)};
  return attend_to_self(b, node, projection, &a, PAST);
}

// ---- MultiHeadAttention

// Keys and values that come in heads already have their bias.
static void read_projections(tn_builder *b, tn_onnx_node *node, tn_value *bias, attention *a) {
  const tn_dim *heads = tn_count_attribute(node, "num_heads", 0);
  int rank = tn_ranked_input(node, K, 3, RANK)->type.rank;
  const tn_dim *starts[4] = {tn_extent(b, 0)};
  for (int k = Q; k <= V; k++) {
    tn_value *x = a->parts[k] = tn_ranked_input(node, k, k == Q ? 3 : rank, k == Q ? 3 : rank);
    const tn_dim *size = tn_size(x, x->type.rank - 1);
    starts[k + 1] = tn_dim_add(starts[k], x->type.rank == RANK ? tn_dim_mul(size, heads) : size);
  }
  if (bias) tn_require_size(b, bias, 0, starts[3], "the bias");
  for (int k = Q; k <= V && a->parts[k]->type.rank == 3; k++) {
    tn_value *x = a->parts[k];
    if (bias) x = tn_add(b, x, tn_slice(b, bias, 0, starts[k], tn_size(x, 2), tn_extent(b, 1)));
    a->parts[k] = tn_split_heads(b, x, heads);
  }
}

// The past is a buffer of which only `length` tokens count. Output k is that buffer with the new
// ones written after those.
static void write_to_buffer(tn_builder *b, tn_onnx_node *node, attention *a, int k,
                            tn_value *buffer, const tn_dim *length) {
  const tn_dim *room = tn_size(buffer, TOKEN),
               *end = tn_dim_add(length, tn_size(a->parts[k], TOKEN));
  tn_require(b, tn_dim_le(end, room), "past_sequence_length makes {} tokens, but the past holds {}",
             end, room);
  tn_value *pieces[3] = {tn_part(b, buffer, TOKEN, 0, length), a->parts[k]};
  pieces[2] = tn_slice(b, buffer, TOKEN, end, tn_dim_sub(room, end), tn_extent(b, 1));
  tn_value *present = tn_concat(b, pieces, 3, TOKEN);
  tn_set_output(node, k, present);
  a->past = length;
  a->is_step = tn_dim_is(tn_size(a->parts[Q], TOKEN), 1);
  a->parts[k] = tn_part(b, present, TOKEN, 0, end);
}

// In a beam search, the batch is [text, beam], and `table` says in which beam of its text each past
// token is stored. Only a step of one token looks there.
static void follow_beams(tn_builder *b, attention *a, tn_value *table) {
  const tn_dim *batch = tn_size(a->parts[K], BATCH), *beams = tn_size(table, 1);
  const tn_dim *rows = tn_dim_mul(tn_size(table, 0), beams), *length = tn_size(table, 2);
  tn_require(b, tn_dim_eq(rows, batch),
             "cache_indirection has {} beams in all, but the batch is {}", rows, batch);
  tn_require(b, tn_dim_le(a->past, length), "cache_indirection covers {} tokens of {}", length,
             a->past);
  const tn_dim *one = tn_extent(b, 1), *keys = tn_size(a->parts[K], TOKEN), *map[RANK];
  table = tn_reshape(b, table, &(tn_type){.rank = RANK, .dims = {batch, one, length, one}});
  tn_type shape = {.rank = RANK, .dims = {batch, one, keys, one}};
  table = tn_cut_or_extend(b, tn_cast(b, table, TN_I64), &shape, 0);

  const tn_dim *row = tn_dim_index(BATCH, batch), *beam = tn_dim_mod(row, beams);
  const tn_dim *looked_up = tn_dim_mul(a->past, tn_dim_eq(tn_size(a->parts[Q], TOKEN), one));
  tn_value *is_past = tn_lt(b, tn_count_along(b, TOKEN, RANK, keys), tn_dim_scalar(b, looked_up));
  tn_value *sources = tn_select(b, is_past, table, tn_iota(b, &shape, beam));
  tn_require_within(b, tn_flatten(b, sources), tn_dim_offset(beams, -1),
                    "cache_indirection holds {}, but must be from 0 to {}");
  sources = tn_add(b, sources, tn_iota(b, &shape, tn_dim_sub(row, beam)));
  for (int k = K; k <= V; k++) {
    shape = tn_type_of(a->parts[k]);
    tn_type_indices(&shape, map);
    map[BATCH] = NULL;
    a->parts[k] = tn_gather(b, a->parts[k], &shape, map, &sources);
  }
}

static tn_value *import_multi_head_attention(tn_builder *b, tn_onnx_node *node) {
  enum { BIAS = V + 1, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
  if (!tn_has_input(node, K) || !tn_has_input(node, V))
    tn_unsupported(b, "packed keys and values are not supported");
  attention a = {.mask = tn_optional_input(node, MASK)};
  a.bias = tn_optional_input(node, ATTENTION_BIAS);
  tn_value *bias = tn_has_input(node, BIAS) ? tn_ranked_input(node, BIAS, 1, 1) : NULL;
  read_projections(b, node, bias, &a);
  bool has_past = tn_has_input(node, PAST_KEY) || tn_has_input(node, PAST_VALUE);
  if (has_past) tn_ranked_input(node, K, 3, 3);
  const tn_dim *length = NULL;
  if (has_past && tn_has_input(node, PAST_LENGTH))
    length = tn_bounded(b, tn_dim_input(node, PAST_LENGTH), 0, INT32_MAX, "past_sequence_length");
  for (int k = K; k <= V; k++) {
    tn_value *past = has_past ? tn_ranked_input(node, PAST_KEY + k - K, RANK, RANK) : NULL;
    if (length) {
      write_to_buffer(b, node, &a, k, past, length);
      continue;
    }
    if (past) put_after_past(b, &a, k, past);
    tn_set_output(node, k, a.parts[k]);
  }
  if (length && tn_has_input(node, INDIRECTION))
    follow_beams(b, &a, tn_ranked_input(node, INDIRECTION, 3, 3));
  return attend(b, node, &a);
}

#define COMMON "mask_filter_value num_heads scale unidirectional"

const tn_onnx_op tn_onnx_microsoft_attention[] = {
    {"Attention", TN_MICROSOFT, .inputs = {2, 7},
     .attributes =
         COMMON " do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim",
     .widens = true, .import = import_attention,
     .note = "Refuses rotary embedding, a shared past buffer, and masks of rank 4."},
    {"MultiHeadAttention", TN_MICROSOFT, .inputs = {1, 10}, .attributes = COMMON, .widens = true,
     .import = import_multi_head_attention,
     .note = "Refuses packed inputs, as ONNX Runtime does on a CPU."},
    {"QAttention", TN_MICROSOFT, .inputs = {5, 9},
     .attributes = COMMON " do_rotary past_present_share_buffer",
     .import = import_quantized_attention, .note = "Refuses float16, and what Attention does."},
    {0},
};
