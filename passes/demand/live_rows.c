// The nodes that compute a row set from its marks, as a bool for each token.
//
// A softmax needs the keys that any query can see. That is enough for a query that sees a key whose
// penalty is about 0. One that sees none spreads its weight over the hidden keys, so if such a
// query is in the set, its whole text is.
#include <math.h>

#include "ir/analysis/index_map.h"
#include "passes/demand/rows.h"

typedef struct setter {
  tn_row_needs *needs;
  tn_builder *b;
  tn_row_set *set;
  const tn_dim *batch;
} setter;

static tn_type grid_type(const setter *s, const tn_dim *length) {
  return (tn_type){TN_BOOL, 2, {s->batch, length}};
}

// The largest element of `x` for each token, as [batch or 1, tokens or 1]. It broadcasts to
// `frame`.
static tn_value *largest_by_token(tn_builder *b, tn_value *x, const tn_type *frame, tn_rows rows) {
  tn_cut cut = {*frame, {rows.batch, rows.tokens}};
  tn_selection same = {{{.count = rows.batch.extent}, {.count = rows.tokens.extent}}};
  tn_type split = {x->type.dtype, .rank = 0};
  int places[2] = {-1, -1};
  for (int axis = 0; axis < x->type.rank; axis++) {
    if (tn_dim_is(tn_size(x, axis), 1)) continue;
    tn_factors f = tn_factors_of(&same, &cut, axis);
    for (int k = 0; k < f.count && split.rank < TN_MAX_RANK; k++) {
      if (f.pick[k] >= 0) places[f.pick[k]] = split.rank;
      split.dims[split.rank++] = f.whole[k];
    }
  }
  tn_type grid = {.rank = 2};
  tn_axes others = tn_axes_between(0, split.rank);
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < split.rank; axis++) map[axis] = tn_extent(b, 0);
  for (int k = 0; k < 2; k++) {
    grid.dims[k] = places[k] < 0 ? tn_extent(b, 1) : split.dims[places[k]];
    if (places[k] < 0) continue;
    others &= ~(1U << places[k]);
    map[places[k]] = tn_dim_index(k, grid.dims[k]);
  }
  return tn_reindex(b, tn_reduce(b, TN_OP_MAX, tn_emit_reshape(b, x, &split), others), &grid, map,
                    NULL);
}

// ---- Marks

static tn_value *visible_keys(const setter *s, const tn_mark *mark) {
  tn_builder *b = s->b;
  tn_value *penalty = tn_build_penalty(b, mark->softmax);
  tn_value *highest = largest_by_token(b, penalty, &mark->softmax->scores->type, mark->rows);
  double hidden = -(s->needs->masks.margin + TN_OPEN_PENALTY);
  return tn_not(b, tn_le(b, highest, tn_scalar_like(b, highest, hidden)));
}

static tn_value *rows_let_through(const setter *s, const tn_mark *mark) {
  const tn_node *node = mark->node;
  tn_value *mask = tn_node_input(node, node->op == TN_OP_SELECT ? 0 : 1 - mark->input);
  tn_rows rows = mark->rows;
  rows.tokens.axis += node->op == TN_OP_MATMUL;
  tn_value *is_read = mark->input == 2 ? tn_not(s->b, mask) : tn_cast(s->b, mask, TN_BOOL);
  return largest_by_token(s->b, is_read, &mask->type, rows);
}

// The node's own addressing, turned into a scatter.
static tn_value *picked_rows(const setter *s, const tn_mark *mark) {
  tn_builder *b = s->b;
  const tn_node *node = mark->node;
  tn_type base = tn_type_of(tn_node_input(node, 0)), result = tn_type_of(tn_node_result(node));
  tn_type walked = {.rank = 0};
  const tn_dim *map[TN_MAX_RANK];
  tn_value *positions[2];
  for (int axis = 0, next = 1, count = 0; axis < base.rank; axis++) {
    const tn_dim *entry = node->attributes.map.items[axis];
    tn_value *given = entry ? NULL : tn_node_input(node, next++);
    bool is_wanted = axis == mark->rows.tokens.axis ||
                     (mark->rows.batch.extent && axis == mark->rows.batch.axis);
    map[axis] = is_wanted ? NULL : tn_extent(b, 0);
    if (!is_wanted) base.dims[axis] = tn_extent(b, 1);
    if (!is_wanted) continue;
    tn_type shape = entry ? tn_shape_of_formula(result, entry) : given->type;
    positions[count++] = entry ? tn_iota(b, &shape, entry) : given;
    walked = tn_broadcast_shapes(b, &walked, &shape);
  }
  tn_value *is_read =
      tn_scatter(b, TN_OP_NONE, tn_broadcast_to(b, tn_scalar(b, TN_BOOL, 0), &base),
                 tn_broadcast_to(b, tn_scalar(b, TN_BOOL, 1), &walked), map, positions);
  return largest_by_token(b, is_read, &base, mark->rows);
}

// The last tokens of `x`, which has `own` of them, after as many false as make `length`.
static tn_value *aligned_at_end(const setter *s, tn_value *x, const tn_dim *own,
                                const tn_dim *length) {
  tn_type from = grid_type(s, own), to = grid_type(s, length);
  x = tn_broadcast_to(s->b, x, &from);
  if (own == length) return x;
  const tn_dim *map[] = {tn_dim_index(0, s->batch),
                         tn_dim_add(tn_dim_index(1, length), tn_dim_sub(own, length))};
  return tn_reindex(s->b, x, &to, map, tn_scalar(s->b, TN_BOOL, 0));
}

static tn_value *either(tn_builder *b, tn_value *x, tn_value *y) {
  return x ? tn_or(b, x, y) : y;
}

// Layers repeat their softmaxes. `extra` tells apart those that have the same penalty.
static bool is_new(const tn_mark *mark, const void *extra, size_t size, tn_map *seen) {
  if (!mark->softmax) return true;
  tn_text key = {.arena = seen->arena};
  tn_text_append(&key, extra, size);
  tn_penalty_key(&key, mark->softmax);
  void **place = tn_map_place(seen, key.bytes, key.size);
  bool is_first = !*place;
  *place = seen;
  return is_first;
}

static tn_value *marked_rows(const setter *s, const tn_dim *length) {
  tn_map seen = {.arena = s->needs->arena};
  tn_value *all = NULL;
  for (int k = 0; k < s->set->marks.count; k++) {
    const tn_mark *mark = &s->set->marks.items[k];
    if (!is_new(mark, &mark->kind, sizeof mark->kind, &seen)) continue;
    tn_value *own = mark->kind == TN_MARK_KEYS     ? visible_keys(s, mark)
                    : mark->kind == TN_MARK_FACTOR ? rows_let_through(s, mark)
                                                   : picked_rows(s, mark);
    all = either(s->b, all, aligned_at_end(s, own, mark->rows.tokens.extent, length));
  }
  return all;
}

// ---- Queries that see no key

// Where the softmax's queries are of this same set, their rows; else none.
static tn_rows queries_of(const setter *s, const tn_mark *mark) {
  const tn_need *need = tn_need_of(s->needs, tn_node_result(mark->node));
  for (int k = 0; k < need->count; k++)
    if (tn_set_of(need->rows[k]) == s->set && need->rows[k].tokens.axis != mark->rows.tokens.axis &&
        tn_same_subaxis(need->rows[k].batch, mark->rows.batch))
      return need->rows[k];
  return (tn_rows){.batch = mark->rows.batch};
}

// As [batch or 1, 1]. A row of NaN would spread to the others, so it counts wherever it is.
static tn_value *has_blind_query(const setter *s, const tn_mark *mark, tn_rows queries) {
  tn_builder *b = s->b;
  const tn_type *frame = &mark->softmax->scores->type;
  tn_value *penalty = tn_build_penalty(b, mark->softmax);
  tn_value *highest = tn_reduce(b, TN_OP_MAX, penalty, 1U << mark->rows.tokens.axis);
  tn_value *is_blind = tn_not(b, tn_le(b, tn_scalar_like(b, highest, -TN_OPEN_PENALTY), highest));
  is_blind = largest_by_token(b, is_blind, frame, queries);
  if (!queries.set) return is_blind;
  is_blind = tn_and(b, is_blind, marked_rows(s, queries.tokens.extent));
  if (mark->softmax->can_give_nan) {
    tn_value *gives_nan = tn_eq(b, highest, tn_scalar_like(b, highest, -INFINITY));
    is_blind = tn_or(b, is_blind, largest_by_token(b, gives_nan, frame, queries));
  }
  return tn_reduce(b, TN_OP_MAX, is_blind, 1U << 1);
}

static tn_value *live_rows(const setter *s, const tn_dim *length) {
  tn_map seen = {.arena = s->needs->arena};
  tn_value *is_live = marked_rows(s, length);
  for (int k = 0; k < s->set->marks.count; k++) {
    const tn_mark *mark = &s->set->marks.items[k];
    if (mark->kind != TN_MARK_KEYS) continue;
    tn_rows queries = queries_of(s, mark);
    int extra[] = {queries.set ? queries.tokens.axis : -1, mark->softmax->can_give_nan};
    if (is_new(mark, extra, sizeof extra, &seen))
      is_live = tn_or(s->b, is_live, has_blind_query(s, mark, queries));
  }
  return is_live;
}

// ---- Packings

tn_packing *tn_packing_of(tn_rows rows) {
  const tn_row_set *set = tn_set_of(rows);
  for (int k = 0; k < set->packings.count; k++)
    if (set->packings.items[k]->length == rows.tokens.extent) return set->packings.items[k];
  return NULL;
}

tn_packing *tn_build_packing(tn_row_needs *needs, tn_builder *b, tn_rows rows) {
  tn_packing *p = tn_packing_of(rows);
  if (p) return p;
  setter s = {needs, b, tn_set_of(rows), rows.batch.extent ? rows.batch.extent : tn_extent(b, 1)};
  p = TN_NEW(needs->arena, tn_packing);
  p->length = rows.tokens.extent;
  p->is_live = live_rows(&s, p->length);
  p->lengths = tn_reduce(b, TN_OP_ADD, tn_cast(b, p->is_live, TN_I64), 1U << 1);
  p->lengths = tn_emit_reshape(b, p->lengths, &(tn_type){TN_I64, 1, {s.batch}});
  const tn_dim *count = tn_bind_up_to(b, tn_reduce(b, TN_OP_ADD, p->lengths, 1U << 0),
                                      "real_tokens", tn_dim_mul(s.batch, p->length));
  tn_type places = {TN_I64, 2, {tn_extent(b, 2), count}};
  tn_value *table =
      tn_node_result(tn_call_builtin(b, TN_BUILTIN_NONZERO, &p->is_live, 1, &places, 1));
  table = tn_emit_reshape(b, table, &(tn_type){TN_I64, 1, {tn_dim_scale(count, 2)}});
  const tn_dim *row = tn_dim_index(1, count);
  p->selection =
      (tn_selection){{{tn_extent(b, 1), row, table}, {count, tn_dim_add(count, row), table}}};
  TN_PUSH(needs->arena, s.set->packings, p);
  return p;
}

tn_value *tn_live_rows_in(tn_builder *b, const tn_type *type, tn_rows rows) {
  tn_type shape = *type;
  tn_subaxis along[] = {rows.batch, rows.tokens};
  for (int axis = 0; axis < shape.rank; axis++)
    if (axis != rows.tokens.axis && (!rows.batch.extent || axis != rows.batch.axis))
      shape.dims[axis] = tn_extent(b, 1);
  const tn_dim *map[] = {tn_extent(b, 0), NULL};
  for (int k = !rows.batch.extent; k < 2; k++) {
    const tn_dim *index = tn_dim_index(along[k].axis, tn_dim_simplify(shape.dims[along[k].axis]));
    map[k] = tn_dim_mod(tn_dim_div(index, along[k].stride), along[k].extent);
  }
  return tn_reindex(b, tn_packing_of(rows)->is_live, &shape, map, NULL);
}
