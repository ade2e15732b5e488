// GroupQueryAttention's KV cache. One that grows is
//
//   [ kept from the past | the new tokens | zeros ]
//
// and is as long as the past or as total_sequence_length, whichever is longer. It is built as the
// part of the past that every row keeps and a tail, so that --cache has only the tail to write.
//
// One that slides keeps the past's size. When it is full, it drops all that the window has left
// behind at once. Here with a capacity of 5 and a window of 3:
//
//   [0 1 2 3 4]  ->  [3 4 5 . .]  ->  [3 4 5 6 .]
#include <math.h>

#include "frontend/ops/microsoft/block_weights.h"
#include "frontend/ops/microsoft/decoding.h"

// ---- Elements: floats, int8, or pairs of 4 bits whose zero is 8

typedef struct coding {
  tn_dtype dtype;
  int bits;  // 0 for floats, which have no scale.
  tn_value *scale;
  const tn_dim *features;
} coding;

static coding read_coding(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x) {
  enum { NONE, PER_TENSOR, PER_CHANNEL };
  const char *name = k == K ? "k_quant_type" : "v_quant_type";
  int kind = tn_choice_attribute(node, name, "NONE PER_TENSOR PER_CHANNEL");
  int64_t bits = tn_int_attribute(node, "kv_cache_bit_width", 0);
  if (kind == NONE ? bits != 0 : bits != 4 && bits != 8)
    tn_refuse(b, "attribute 'kv_cache_bit_width' must be 4 or 8 with '%s', and else 0", name);
  if (kind == NONE) return (coding){.dtype = tn_input(node, Q)->type.dtype};

  coding c = {bits == 8 ? TN_I8 : TN_U8, (int)bits, .features = tn_size(x, FEATURE)};
  const tn_dim *one = tn_extent(b, 1);
  tn_type shape = {.rank = kind == PER_CHANNEL ? RANK : 0,
                   .dims = {one, tn_size(x, HEAD), one, c.features}};
  c.scale = tn_reshape(b, tn_cast(b, tn_input(node, KEY_SCALE + k - K), TN_F32), &shape);
  return c;
}

static tn_value *encode(tn_builder *b, const coding *c, tn_value *x) {
  if (!c->bits) return tn_cast(b, x, c->dtype);
  tn_value *one = tn_scalar_like(b, x, 1);
  tn_value *is_zero = tn_eq(b, c->scale, tn_scalar_like(b, x, 0));
  x = tn_mul(b, x, tn_select(b, is_zero, one, tn_div(b, one, c->scale)));
  int middle = 1 << (c->bits - 1);
  x = tn_clamp(b, tn_unary(b, TN_OP_ROUND, x), -middle, middle - 1);
  if (c->bits == 8) return tn_cast(b, x, c->dtype);
  x = tn_plus(b, x, middle);
  const tn_dim *two = tn_extent(b, 2), *bytes = tn_exact_quotient(b, c->features, two, "features");
  tn_value *low = tn_slice(b, x, FEATURE, tn_extent(b, 0), bytes, two);
  tn_value *high = tn_slice(b, x, FEATURE, tn_extent(b, 1), bytes, two);
  return tn_cast(b, tn_add(b, low, tn_times(b, high, 1 << c->bits)), c->dtype);
}

static tn_value *decode(tn_builder *b, const coding *c, tn_value *x) {
  if (!c->bits) return tn_widen(b, x);
  x = c->bits == 8 ? tn_cast(b, x, TN_F32)
                   : tn_plus(b, tn_unpack_weights(b, x, c->bits, c->features), -8);
  return tn_mul(b, x, c->scale);
}

// ---- A cache that grows

typedef struct growth {
  const tn_dim *length;
  const tn_dim *shared;  // The fewest that any row keeps.
  tn_value *kept;        // [batch]: how many of its keys come from the past.
} growth;

static growth plan_growth(tn_builder *b, const tn_decoding *n, const tn_dim *past) {
  tn_require(b, tn_dim_le(n->tokens, n->total),
             "total_sequence_length is {}, but {} tokens are new", n->total, n->tokens);
  growth g = {tn_dim_max(n->total, past), past, n->first};
  if (n->added != n->tokens) {
    tn_value *adds = tn_dim_as(b, tn_dim_eq(n->added, n->tokens), TN_BOOL);
    g.kept = tn_select(b, adds, n->first, tn_plus(b, n->last, 1));
  }
  tn_require_within(b, g.kept, past, "seqlens_k implies {} past tokens, but there are 0 to {}");
  if (tn_dim_is(past, 0)) return g;
  tn_value *fewest = tn_min(b, tn_reduce(b, TN_OP_MIN, g.kept, 1U << 0), tn_dim_scalar(b, past));
  fewest = tn_max(b, fewest, tn_scalar_like(b, fewest, 0));
  g.shared = tn_bind(b, fewest, "kept", (tn_range){0, tn_dim_range(past).high});
  return g;
}

// What the rows keep of the past from `shared` on, with zeros after that.
static tn_value *kept_tail(tn_builder *b, const growth *g, tn_value *past, const tn_type *shape) {
  const tn_dim *map[RANK];
  tn_type_indices(shape, map);
  map[TOKEN] = tn_dim_add(map[TOKEN], g->shared);
  tn_value *zero = tn_scalar_like(b, past, 0);
  tn_value *place = tn_count_along(b, TOKEN, RANK, shape->dims[TOKEN]);
  place = tn_add(b, place, tn_dim_scalar(b, g->shared));
  tn_value *is_kept = tn_lt(b, place, tn_per_row(b, g->kept));
  return tn_select(b, is_kept, tn_reindex(b, past, shape, map, zero), zero);
}

// `past` may be NULL.
static tn_value *grow(tn_builder *b, const growth *g, tn_value *past, tn_value *x) {
  tn_type shape = tn_type_of(x);
  const tn_dim *map[RANK], *added = shape.dims[TOKEN];
  tn_type_indices(&shape, map);
  map[TOKEN] = NULL;
  shape.dims[TOKEN] = tn_dim_sub(g->length, g->shared);
  tn_value *targets = tn_sub(b, tn_places(b, g->kept, added), tn_dim_scalar(b, g->shared));
  tn_value *tail =
      past ? kept_tail(b, g, past, &shape) : tn_broadcast_to(b, tn_scalar_like(b, x, 0), &shape);
  if (!tn_dim_is(added, 0)) tail = tn_scatter(b, TN_OP_NONE, tail, x, map, &targets);
  if (!past) return tail;
  return tn_concat(b, (tn_value *[]){tn_part(b, past, TOKEN, 0, g->shared), tail}, 2, TOKEN);
}

// ---- A cache that slides

// [batch]: the position at the start of the cache, once a row has had so many tokens.
static tn_value *oldest(tn_builder *b, const tn_decoding *n, const tn_value *past,
                        tn_value *tokens) {
  const tn_dim *capacity = tn_size(past, TOKEN);
  tn_value *dropped_at_once = tn_dim_scalar(b, tn_dim_offset(tn_dim_sub(capacity, n->window), 1));
  tn_value *unseen = tn_sub(b, tokens, tn_dim_scalar(b, n->window));
  unseen = tn_max(b, unseen, tn_scalar_like(b, unseen, 0));
  return tn_mul(b, tn_div(b, unseen, dropped_at_once), dropped_at_once);
}

// The tokens at `positions` of an x that begins with `starts`. Any stands for one that x lacks.
static tn_value *tokens_at(tn_builder *b, tn_value *x, tn_value *starts, tn_value *positions) {
  tn_type shape = tn_type_of(x);
  tn_value *places = tn_sub(b, positions, tn_per_row(b, starts));
  places = tn_max(b, places, tn_scalar_like(b, places, 0));
  places = tn_min(b, places, tn_dim_scalar(b, tn_dim_offset(shape.dims[TOKEN], -1)));
  shape.dims[TOKEN] = tn_size(positions, TOKEN);
  const tn_dim *map[RANK];
  tn_type_indices(&shape, map);
  map[TOKEN] = NULL;
  return tn_gather(b, x, &shape, map, &places);
}

static tn_value *slide(tn_builder *b, const tn_decoding *n, tn_value *past, tn_value *x) {
  tn_value *start = oldest(b, n, past, tn_plus(b, n->last, 1));
  tn_value *positions = tn_places(b, start, tn_size(past, TOKEN));
  tn_value *y = tn_select(b, tn_lt(b, positions, tn_per_row(b, n->first)),
                          tokens_at(b, past, oldest(b, n, past, n->first), positions),
                          tokens_at(b, x, n->first, positions));
  return tn_select(b, tn_le(b, positions, tn_per_row(b, n->last)), y, tn_scalar_like(b, y, 0));
}

// The new tokens after the `history` before them, which the present may have dropped by now.
static tn_value *after_history(tn_builder *b, const tn_decoding *n, const tn_dim *history,
                               tn_value *past, tn_value *x) {
  tn_value *positions = tn_places(b, tn_sub(b, n->first, tn_dim_scalar(b, history)), history);
  tn_value *before = tokens_at(b, past, oldest(b, n, past, n->first), positions);
  before = tn_select(b, tn_is_below(b, positions, 0), tn_scalar_like(b, past, 0), before);
  return tn_concat(b, (tn_value *[]){before, x}, 2, TOKEN);
}

// How many keys before its own the first query of any row can see.
static const tn_dim *plan_history(tn_builder *b, tn_onnx_node *node, const tn_decoding *n,
                                  const tn_dim *capacity) {
  tn_require(b, tn_dim_le(n->window, capacity),
             "a sliding KV cache has room for {} tokens, but must hold its window of {}", capacity,
             n->window);
  tn_bounded(b, n->tokens, 1, TN_MAX_EXTENT, "the number of new tokens");
  const tn_dim *before = n->total;
  if (!tn_has_input(node, QUERY_COUNTS))
    before = tn_dim_max(tn_dim_sub(n->total, n->tokens), tn_extent(b, 0));
  return tn_dim_min(tn_dim_offset(n->window, -1), before);
}

// ---- Either

// Padding gets the weight 0, which would not hide an infinity or a NaN. The finite padding of a
// short prompt stays, since ONNX Runtime's cache shows it.
static tn_value *clear_padding(tn_builder *b, tn_onnx_node *node, const tn_decoding *n, int k,
                               tn_value *x) {
  bool is_counted = tn_has_input(node, QUERY_COUNTS);
  if (k == K && !is_counted) return x;
  tn_value *stays = tn_le(b, tn_places(b, n->first, n->added), tn_per_row(b, n->last));
  if (!is_counted) stays = tn_or(b, stays, tn_is_below(b, tn_abs(b, x), INFINITY));
  return tn_select(b, stays, x, tn_scalar_like(b, x, 0));
}

static tn_value *read_past(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x) {
  tn_value *past = tn_ranked_input(node, PAST_KEY + k - K, RANK, RANK);
  if (past->type.dtype != x->type.dtype)
    tn_refuse(b, "the past is %s, but must be %s", tn_dtype_long_name(past->type.dtype),
              tn_dtype_long_name(x->type.dtype));
  for (int axis = 0; axis < RANK; axis++)
    tn_require_size(b, past, axis, tn_size(axis == TOKEN ? tn_input(node, PAST_KEY) : x, axis),
                    "the past");
  return past;
}

struct tn_decoding_cache {
  const tn_decoding *n;
  const tn_dim *history;  // Of a cache that slides.
  struct {
    coding coding;
    tn_value *past, *added, *present;
  } parts[V + 1];
};

const tn_decoding_cache *tn_update_cache(tn_builder *b, tn_onnx_node *node, const tn_decoding *n,
                                         tn_value *const *parts) {
  tn_decoding_cache *c = TN_NEW(b->graph->arena, tn_decoding_cache);
  c->n = n;
  bool has_past = n->slides || tn_has_input(node, PAST_KEY) || tn_has_input(node, PAST_VALUE);
  const tn_dim *length = tn_extent(b, 0);
  if (has_past) length = tn_size(tn_ranked_input(node, PAST_KEY, RANK, RANK), TOKEN);
  if (n->slides) c->history = plan_history(b, node, n, length);
  growth g = n->slides ? (growth){0} : plan_growth(b, n, length);
  for (int k = K; k <= V; k++) {
    c->parts[k].coding = read_coding(b, node, k, parts[k]);
    tn_value *x = encode(b, &c->parts[k].coding, clear_padding(b, node, n, k, parts[k]));
    tn_value *past = has_past ? read_past(b, node, k, x) : NULL;
    c->parts[k].past = past;
    c->parts[k].added = x;
    c->parts[k].present = n->slides ? slide(b, n, past, x) : grow(b, &g, past, x);
    tn_set_output(node, k, c->parts[k].present);
  }
  return c;
}

// A sliding cache holds the window of its last token, but perhaps not those of the tokens before.
tn_value *tn_read_cache(tn_builder *b, const tn_decoding_cache *c, tn_value **parts) {
  const tn_decoding *n = c->n;
  bool is_in_present = !n->slides || tn_is_sliding_step(n);
  for (int k = K; k <= V; k++) {
    tn_value *x = c->parts[k].present;
    const tn_dim *used = n->slides ? tn_dim_min(n->total, tn_size(x, TOKEN)) : n->total;
    x = is_in_present ? tn_part(b, x, TOKEN, 0, used)
                      : after_history(b, n, c->history, c->parts[k].past, c->parts[k].added);
    parts[k] = decode(b, &c->parts[k].coding, x);
  }
  tn_value *keys = tn_count_along(b, RANK - 1, RANK, tn_size(parts[K], TOKEN));
  if (!n->slides) return keys;
  tn_value *start = is_in_present ? oldest(b, n, c->parts[K].past, tn_plus(b, n->last, 1))
                                  : tn_sub(b, n->first, tn_dim_scalar(b, c->history));
  return tn_add(b, keys, tn_per_row(b, start));
}
