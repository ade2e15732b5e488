// LinearAttention, ONNX's and ONNX Runtime's, which differ only in how they count heads. The inputs
// are [batch, token, head * feature].
#include <string.h>

#include "frontend/ops/microsoft/microsoft.h"
#include "frontend/ops/stateful/recurrence.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };

typedef struct layer {
  tn_onnx_node *node;
  const tn_dim *batch, *tokens;
  const tn_dim *query_heads, *key_heads, *state_heads;
} layer;

static tn_value *token_input(tn_builder *b, const layer *l, int k, const char *what) {
  tn_value *x = tn_ranked_input(l->node, k, 3, 3);
  tn_require_size(b, x, 0, l->batch, what);
  tn_require_size(b, x, 1, l->tokens, what);
  if (!tn_dtype_is(x->type.dtype, TN_NARROW_FLOAT) && x->type.dtype != TN_F32)
    tn_refuse(b, "%s cannot be %s", what, tn_dtype_long_name(x->type.dtype));
  return tn_widen(b, x);
}

static tn_value *split_heads(tn_builder *b, const layer *l, tn_value *x, const tn_dim *heads) {
  const tn_dim *features = tn_exact_quotient(b, tn_size(x, 2), heads, "features");
  return tn_reshape(b, x, &(tn_type){.rank = 4, .dims = {l->batch, l->tokens, heads, features}});
}

// Whether the update rule has the part `word`, which takes input k. ONNX Runtime ignores an input
// that the rule does not take.
static bool takes_input(tn_builder *b, tn_onnx_node *node, const char *word, int k,
                        const char *name) {
  tn_choice_attribute(node, "update_rule", "gated_delta linear gated delta");
  const char *rule = tn_string_attribute(node, "update_rule", "gated_delta");
  bool is_taken = strstr(rule, word) != NULL;
  if (is_taken != tn_has_input(node, k) && (is_taken || !node->op->domain))
    tn_refuse(b, "update rule '%s' %s input '%s'", rule, is_taken ? "needs" : "cannot take", name);
  return is_taken;
}

static tn_value *read_decays(tn_builder *b, const layer *l, const tn_dim *key_features) {
  if (!takes_input(b, l->node, "gated", DECAY, "decay")) return NULL;
  tn_value *logs = token_input(b, l, DECAY, "the decay");
  const tn_dim *width = tn_size(logs, 2), *full = tn_dim_mul(l->state_heads, key_features);
  tn_require(b, tn_dim_or(tn_dim_eq(width, l->state_heads), tn_dim_eq(width, full)),
             "dimension 2 of the decay is {}, but must be {} or {}", width, l->state_heads, full);
  tn_value *decays = split_heads(b, l, tn_exp(b, logs), l->state_heads);
  tn_type shape = tn_type_of(decays);
  if (!tn_dim_is(shape.dims[3], 1)) shape.dims[3] = key_features;
  return tn_broadcast_to(b, decays, &shape);
}

static tn_value *read_rates(tn_builder *b, const layer *l) {
  if (!takes_input(b, l->node, "delta", BETA, "beta")) return NULL;
  tn_type shape = {.rank = 3, .dims = {l->batch, l->tokens, l->state_heads}};
  tn_value *rates = tn_broadcast_to(b, token_input(b, l, BETA, "beta"), &shape);
  return split_heads(b, l, rates, l->state_heads);
}

static tn_value *initial_state(tn_builder *b, const layer *l, const tn_tokens *t) {
  tn_type shape = {.rank = 4,
                   .dims = {l->batch, l->state_heads, tn_size(t->keys, 3), tn_size(t->values, 3)}};
  if (!tn_has_input(l->node, PAST_STATE))
    return tn_broadcast_to(b, tn_scalar(b, TN_F32, 0), &shape);
  tn_value *past = tn_ranked_input(l->node, PAST_STATE, 4, 4);
  for (int axis = 0; axis < 4; axis++)
    tn_require_size(b, past, axis, shape.dims[axis], "past_state");
  return tn_reshape(b, tn_widen(b, past), &shape);
}

static tn_value *read_scale(tn_builder *b, const tn_onnx_node *node, const tn_dim *features) {
  double scale = tn_float_attribute(node, "scale", 0);
  if (scale != 0) return tn_scalar(b, TN_F32, scale);
  return tn_div(b, tn_scalar(b, TN_F32, 1), tn_sqrt(b, tn_dim_as(b, features, TN_F32)));
}

// The keys have as many heads as their width holds, unless the layer says.
static tn_value *attend(tn_builder *b, layer l) {
  tn_onnx_node *node = l.node;
  const tn_value *given = tn_ranked_input(node, QUERY, 3, 3);
  l.batch = tn_size(given, 0);
  l.tokens = tn_size(given, 1);
  tn_tokens t = {.queries =
                     split_heads(b, &l, token_input(b, &l, QUERY, "the queries"), l.query_heads)};
  const tn_dim *features = tn_size(t.queries, 3);
  tn_value *keys = token_input(b, &l, KEY, "the keys");
  if (!l.key_heads) l.key_heads = tn_exact_quotient(b, tn_size(keys, 2), features, "key features");
  tn_require_size(b, keys, 2, tn_dim_mul(l.key_heads, features), "the keys");
  tn_exact_quotient(b, l.state_heads, l.key_heads, "heads");
  tn_exact_quotient(b, tn_dim_max(l.query_heads, l.state_heads),
                    tn_dim_min(l.query_heads, l.state_heads), "heads");
  t.keys = tn_reshape(b, keys,
                      &(tn_type){.rank = 4, .dims = {l.batch, l.tokens, l.key_heads, features}});
  t.values = split_heads(b, &l, token_input(b, &l, VALUE, "the values"), l.state_heads);
  t.decays = read_decays(b, &l, features);
  t.rates = read_rates(b, &l);
  t.scale = read_scale(b, node, features);

  bool gives_every_state = tn_wants_output(node, TN_EVERY_STATE);
  tn_value **results = tn_recur(b, &t, initial_state(b, &l, &t), gives_every_state).items;
  tn_dtype stored = tn_input(node, tn_has_input(node, PAST_STATE) ? PAST_STATE : QUERY)->type.dtype;
  tn_set_output_as(node, TN_LAST_STATE, results[TN_LAST_STATE], stored);
  if (gives_every_state)
    tn_set_output_as(node, TN_EVERY_STATE, tn_move_axis(b, results[TN_EVERY_STATE], 0, 1), stored);
  return tn_cast(b, results[TN_READINGS], given->type.dtype);
}

static layer count_heads(tn_onnx_node *node) {
  return (layer){node, .query_heads = tn_count_attribute(node, "q_num_heads", 0),
                 .state_heads = tn_count_attribute(node, "kv_num_heads", 0)};
}

static tn_value *import_standard(tn_builder *b, tn_onnx_node *node) {
  layer l = count_heads(node);
  l.key_heads = l.state_heads;
  tn_exact_quotient(b, l.query_heads, l.key_heads, "query heads");
  if (tn_int_attribute(node, "v_num_heads", 0)) {
    if (l.query_heads != l.key_heads)
      tn_refuse(b, "with 'v_num_heads', 'q_num_heads' and 'kv_num_heads' must be equal");
    l.state_heads = tn_count_attribute(node, "v_num_heads", 0);
  }
  return attend(b, l);
}

static tn_value *import_microsoft(tn_builder *b, tn_onnx_node *node) {
  tn_forbid_attribute(b, node, "state_window");
  return attend(b, count_heads(node));
}

#define ROW(function, more_attributes)    \
  .inputs = {3, 6}, .import = (function), \
  .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule" more_attributes

const tn_onnx_op tn_onnx_linear_attention[] = {
    {"LinearAttention", .since = 27, ROW(import_standard, "")},
    {"LinearAttention", .since = 29, ROW(import_standard, " v_num_heads")},
    {"LinearAttention", TN_MICROSOFT, ROW(import_microsoft, " state_window"),
     .note = "No `state_window`, which ONNX Runtime has only on GPUs."},
    {0},
};
