// Token by token, the recurrence goes through the whole state several times for little arithmetic.
// So a text is taken in chunks, whose work is matrix products (Yang et al., "Gated Delta
// Networks"). With D[i, j] the decay from token j to token i, and p[i] that from the chunk's start:
//
//   (I + rate * below(K Kᵀ * D)) U = rate * (V - p K S)      all of the chunk's u at once
//   Y  = p Q S + lower(Q Kᵀ * D) U
//   S' = p[last] S + (D[last] K)ᵀ U
//
// A product would carry a NaN or an infinity back to the tokens before it, as 0 * NaN. So a text
// whose results are not all finite is done again, token by token.
#include "frontend/ops/stateful/recurrence.h"

#include <math.h>

#include "frontend/ops/axis.h"
#include "ir/graph/build/branch.h"
#include "ir/graph/build/iterate.h"

// The axes inside a loop. The queries that read one state are its members.
enum { BATCH, HEAD, MEMBER, TOKEN, FEATURE, RANK };
// Longer chunks have more work in their triangles than they save in the state. One costs about as
// much as FEWEST_CHUNKED tokens taken singly.
enum { CHUNK = 16, FEWEST_CHUNKED = 6 };

typedef struct recurrence {
  tn_tokens tokens;
  tn_value *state;  // [batch, head, 1, key feature, value feature]
  bool gives_every_state;
  const tn_dim *chunk;      // The tokens of one trip.
  tn_value_list by_chunks;  // The results, once they are built that way.
} recurrence;

static const tn_dim *token_count(const recurrence *r) {
  return tn_size(r->tokens.keys, 1);
}

// The part of x for this trip, with `fill` past the text's end.
static tn_value *part_for(tn_trip *trip, const recurrence *r, tn_value *x, const tn_dim *members,
                          double fill) {
  tn_builder *b = trip->builder;
  const tn_dim *heads = tn_size(x, 2), *states = tn_size(r->state, HEAD);
  tn_type shape = {.rank = RANK, .dims = {tn_size(x, 0), states, members, r->chunk, tn_size(x, 3)}};
  const tn_dim *at[TN_MAX_RANK];
  tn_type_indices(&shape, at);
  const tn_dim *repeats = tn_dim_div(tn_dim_mul(states, members), heads);
  const tn_dim *map[] = {
      at[BATCH], tn_dim_add(tn_dim_mul(tn_trip_index(trip), r->chunk), at[TOKEN]),
      tn_dim_div(tn_dim_add(tn_dim_mul(at[HEAD], members), at[MEMBER]), repeats), at[FEATURE]};
  return tn_reindex(b, x, &shape, map, tn_dim_is(r->chunk, 1) ? NULL : tn_scalar_like(b, x, fill));
}

// Tokens past the end leave the state as it is.
static tn_tokens tokens_for(tn_trip *trip, const recurrence *r) {
  tn_tokens t = r->tokens;
  const tn_dim *one = tn_extent(trip->builder, 1);
  const tn_dim *members = tn_dim_ceil_div(tn_size(t.queries, 2), tn_size(r->state, HEAD));
  t.queries = part_for(trip, r, t.queries, members, 0);
  t.keys = part_for(trip, r, t.keys, one, 0);
  t.values = part_for(trip, r, t.values, one, 0);
  if (t.decays) t.decays = part_for(trip, r, t.decays, one, 1);
  if (t.rates) t.rates = part_for(trip, r, t.rates, one, 0);
  return t;
}

static tn_value *transposed(tn_builder *b, tn_value *x) {
  return tn_move_axis(b, x, TOKEN, FEATURE);
}

static tn_value *scaled(tn_builder *b, tn_value *x, tn_value *factor) {
  return factor ? tn_mul(b, x, factor) : x;
}

// The members of x become more rows of one product, which reads y once.
static tn_value *product(tn_builder *b, tn_value *x, tn_value *y) {
  tn_type shape = tn_type_of(x), stacked = shape;
  stacked.dims[MEMBER] = tn_extent(b, 1);
  stacked.dims[TOKEN] = tn_dim_mul(shape.dims[MEMBER], shape.dims[TOKEN]);
  shape.dims[FEATURE] = tn_size(y, FEATURE);
  return tn_reshape(b, tn_matmul(b, tn_reshape(b, x, &stacked), y), &shape);
}

// Runs a loop whose body stacks its readings, and maybe the state.
static tn_value_list run(tn_builder *b, recurrence r, const tn_dim *chunk,
                         void (*body)(tn_trip *, void *)) {
  r.chunk = chunk;
  tn_value *trips = tn_dim_scalar(b, tn_dim_ceil_div(token_count(&r), chunk));
  tn_value **results = tn_iterate(b, &(tn_iteration){trips, .carried = &r.state, .carried_count = 1,
                                                     .body = body, .state = &r});

  tn_type stack = tn_type_of(results[1]);
  const tn_dim *const *each = stack.dims + 1;
  tn_type shape = {.rank = RANK,
                   .dims = {each[BATCH], token_count(&r), each[HEAD], each[MEMBER], each[FEATURE]}};
  const tn_dim *at[TN_MAX_RANK];
  tn_type_indices(&shape, at);
  const tn_dim *map[] = {tn_dim_div(at[1], chunk), at[0], at[2], at[3],
                         tn_dim_mod(at[1], chunk), at[4]};
  tn_value *y = tn_mul(b, tn_reindex(b, results[1], &shape, map, NULL), r.tokens.scale);
  shape.dims[2] = tn_dim_product(b->graph->dims, shape.dims + 2, 3);
  shape.rank = 3;

  tn_value_list list = {0};
  TN_PUSH(b->graph->arena, list, tn_reshape(b, y, &shape));
  TN_PUSH(b->graph->arena, list, tn_squeeze(b, results[0], 1U << MEMBER));
  if (r.gives_every_state) TN_PUSH(b->graph->arena, list, results[2]);
  return list;
}

// ---- Token by token

// xᵀS as a sum, which reads the state where it lies. A product would first copy it into panels.
static tn_value *read_state(tn_builder *b, tn_value *x, tn_value *state) {
  return tn_reduce(b, TN_OP_ADD, tn_mul(b, transposed(b, x), state), 1U << TOKEN);
}

static void take_token(tn_trip *trip, void *argument) {
  const recurrence *r = argument;
  tn_builder *b = trip->builder;
  tn_tokens t = tokens_for(trip, r);
  tn_value *state = trip->carried[0], *written = t.values;
  if (t.rates) {
    tn_value *recalled = read_state(b, scaled(b, t.keys, t.decays), state);
    written = tn_mul(b, t.rates, tn_sub(b, written, recalled));
  }
  if (t.decays) state = tn_mul(b, state, transposed(b, t.decays));
  state = trip->carried[0] = tn_add(b, state, tn_mul(b, transposed(b, t.keys), written));
  tn_trip_stack(trip, read_state(b, t.queries, state));
  if (r->gives_every_state) tn_trip_stack(trip, tn_squeeze(b, state, 1U << MEMBER));
}

static tn_value_list by_tokens(tn_builder *b, const void *r) {
  return run(b, *(const recurrence *)r, tn_extent(b, 1), take_token);
}

// ---- In chunks

// At [i, j], whether token j of a chunk compares so with token i.
static tn_value *compare_tokens(tn_builder *b, tn_op comparison) {
  const tn_dim *chunk = tn_extent(b, CHUNK);
  return tn_binary(b, comparison, tn_count_along(b, 1, 2, chunk), tn_count_along(b, 0, 2, chunk));
}

// The lower left quarter of each block of 2 * size tokens on x's diagonal, and zeros elsewhere.
static tn_value *corners(tn_builder *b, tn_value *x, int size) {
  const tn_dim *chunk = tn_extent(b, CHUNK), *block = tn_extent(b, size);
  const tn_dim *row = tn_dim_div(tn_dim_index(0, chunk), block);
  const tn_dim *column = tn_dim_div(tn_dim_index(1, chunk), block);
  const tn_dim *is_corner =
      tn_dim_and(tn_dim_eq(row, tn_dim_offset(column, 1)), tn_dim_mod(row, tn_extent(b, 2)));
  tn_value *kept = tn_iota(b, &(tn_type){.rank = 2, .dims = {chunk, chunk}}, is_corner);
  return tn_select(b, tn_cast(b, kept, TN_BOOL), x, tn_scalar_like(b, x, 0));
}

// The inverse of I + below(x), from those of ever larger blocks on the diagonal. Unlike the series
// in powers of x, that has no large terms which cancel.
static tn_value *invert_triangle(tn_builder *b, tn_value *x) {
  tn_value *inverse = tn_sub(b, tn_cast(b, compare_tokens(b, TN_OP_EQ), TN_F32), corners(b, x, 1));
  for (int size = 2; size < CHUNK; size *= 2) {
    tn_value *joined = corners(b, tn_matmul(b, inverse, corners(b, x, size)), size);
    inverse = tn_sub(b, inverse, tn_matmul(b, joined, inverse));
  }
  return inverse;
}

// How much of a state is left at each token of a chunk. Any may be NULL, for 1.
typedef struct fading {
  tn_value *from_start;  // p
  tn_value *to_end;      // D[last]
  tn_value *between;     // D, if one serves all features; else D[i, j] = p[i] * undone[j].
  tn_value *undone;
} fading;

static tn_value *last_token(tn_builder *b, tn_value *x) {
  return tn_part(b, x, TOKEN, CHUNK - 1, tn_extent(b, 1));
}

static fading fading_of(tn_builder *b, tn_value *decays) {
  if (!decays) return (fading){0};
  fading f = {.from_start = tn_scan(b, TN_OP_MUL, decays, TOKEN)};
  tn_value *one = tn_scalar_like(b, decays, 1);
  if (tn_dim_is(tn_size(decays, FEATURE), 1)) {
    f.between =
        tn_scan(b, TN_OP_MUL, tn_select(b, compare_tokens(b, TN_OP_LT), decays, one), TOKEN);
    f.to_end = transposed(b, last_token(b, f.between));
    return f;
  }
  // A decay too near 0 to be undone leaves the text to the other way.
  f.undone = tn_select(b, tn_is_below(b, f.from_start, 0x1p-80), tn_scalar_like(b, decays, NAN),
                       tn_div(b, one, f.from_start));
  f.to_end = tn_mul(b, last_token(b, f.from_start), f.undone);
  return f;
}

static void take_chunk(tn_trip *trip, void *argument) {
  const recurrence *r = argument;
  tn_builder *b = trip->builder;
  tn_tokens t = tokens_for(trip, r);
  fading f = fading_of(b, t.decays);
  tn_value *state = trip->carried[0], *written = t.values;

  // Under the delta rule the keys read the state too, as a first member.
  int first = t.rates != NULL;
  tn_value *readers = t.queries;
  if (t.rates) readers = tn_concat(b, (tn_value *[]){t.keys, readers}, 2, MEMBER);
  if (f.undone) readers = tn_mul(b, readers, f.from_start);
  tn_value *recalled = scaled(b, product(b, readers, state), f.undone ? NULL : f.from_start);
  tn_value *scores = product(b, readers, transposed(b, scaled(b, t.keys, f.undone)));
  scores = tn_select(b, compare_tokens(b, TN_OP_LE), scaled(b, scores, f.between),
                     tn_scalar_like(b, scores, 0));
  if (t.rates) {
    const tn_dim *one = tn_extent(b, 1);
    tn_value *overlaps = tn_mul(b, t.rates, tn_part(b, scores, MEMBER, 0, one));
    written = tn_mul(b, t.rates, tn_sub(b, written, tn_part(b, recalled, MEMBER, 0, one)));
    written = tn_matmul(b, invert_triangle(b, overlaps), written);
  }

  const tn_dim *members = tn_size(t.queries, MEMBER);
  tn_value *recent = product(b, tn_part(b, scores, MEMBER, first, members), written);
  tn_trip_stack(trip, tn_add(b, recent, tn_part(b, recalled, MEMBER, first, members)));
  if (t.decays) state = tn_mul(b, state, transposed(b, last_token(b, f.from_start)));
  tn_value *added = tn_matmul(b, transposed(b, scaled(b, t.keys, f.to_end)), written);
  trip->carried[0] = tn_add(b, added, state);
}

static tn_value *total(tn_builder *b, tn_value *x) {
  return tn_reshape(b, tn_reduce(b, TN_OP_ADD, x, tn_axes_between(0, x->type.rank)), &(tn_type){0});
}

static tn_value_list as_built(tn_builder *b, const void *r) {
  (void)b;
  return ((const recurrence *)r)->by_chunks;
}

static tn_value_list by_chunks(tn_builder *b, const void *argument) {
  recurrence r = *(const recurrence *)argument;
  r.by_chunks = run(b, r, tn_extent(b, CHUNK), take_chunk);
  tn_value *sum = tn_add(b, total(b, r.by_chunks.items[TN_READINGS]),
                         total(b, r.by_chunks.items[TN_LAST_STATE]));
  return tn_branch(b, tn_is_below(b, tn_abs(b, sum), INFINITY), as_built, by_tokens, &r);
}

// ---- Which way

static tn_value_list by_length(tn_builder *b, const void *r) {
  const tn_dim *is_short = tn_dim_lt(token_count(r), tn_extent(b, FEWEST_CHUNKED));
  return tn_branch(b, tn_dim_as(b, is_short, TN_BOOL), by_tokens, by_chunks, r);
}

tn_value_list tn_recur(tn_builder *b, const tn_tokens *tokens, tn_value *state,
                       bool gives_every_state) {
  recurrence r = {*tokens, tn_unsqueeze(b, state, 1U << MEMBER),
                  .gives_every_state = gives_every_state};
  if (gives_every_state) return by_tokens(b, &r);
  // A step of decoding has a branch of its own, with no loop to copy the state into and out of.
  tn_value *is_step = tn_dim_as(b, tn_dim_eq(token_count(&r), tn_extent(b, 1)), TN_BOOL);
  return tn_branch(b, is_step, by_tokens, by_length, &r);
}
