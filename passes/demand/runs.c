// Attention on packed tokens. It becomes a `ragged` node, whose region is the model's own attention
// for a run of texts of one length:
//
//   [batch, heads, tokens, tokens]   =>   for each run: [texts, heads, length, length]
//
// A batch without padding is a single run. The mask stays, at the real tokens' own positions, so
// causal masks and position biases keep their meaning across holes.
#include "passes/demand/packer.h"

enum { BATCH, QUERIES, KEYS };
enum { MOST_RECOMPUTED = 256 };

typedef struct attention {
  tn_packer *p;
  const tn_masked_softmax *softmax;
  const tn_packing *packings[TN_MOST_PICKS];  // NULL for an axis that stays whole.
  const tn_dim *places[TN_MOST_PICKS];        // Of a run's tokens among the packed ones.
  int budget;
} attention;

// ---- Parts of a run

static tn_value *read_packed(tn_selector *s, tn_value *value, const tn_cut *cut,
                             const tn_packed *packed) {
  const attention *a = s->state;
  int k = cut->along[QUERIES].extent ? QUERIES : KEYS;
  const tn_packing *packing = tn_packing_of(packed->rows);
  if (packing != a->packings[k] || cut->along[QUERIES + KEYS - k].extent ||
      !tn_same_subaxis(cut->along[k], packed->rows.tokens) ||
      !tn_same_subaxis(cut->along[BATCH], packed->rows.batch))
    return NULL;
  // Keys are transposed and cut into panels in one copy, which a run makes for itself.
  const tn_node *node = packed->node;
  bool is_view = node && (node->op == TN_OP_REINDEX || node->op == TN_OP_RESHAPE);
  bool is_transposed =
      node && tn_node_kind(node) == TN_ELEMENTWISE && cut->along[k].axis == value->type.rank - 1;
  if ((is_view || is_transposed) && tn_can_recompute(&s->selection, node, cut))
    return tn_recompute_part(s, node, cut);

  tn_selection run = s->selection, within = {{packing->selection.picks[0]}};
  within.picks[k] = packing->selection.picks[1];
  run.picks[BATCH].position = tn_extent(s->b, 0);
  run.picks[k] = (tn_pick){run.picks[k].count, a->places[k], NULL};
  return tn_fetch_part(s->b, &run, value, cut, &within, packed->part);
}

// The hidden keys add nothing to the peak, nor to a sum of weights.
static tn_value *fold_keys(tn_selector *s, const tn_node *node, tn_cut cut) {
  const attention *a = s->state;
  const tn_weights *weights = tn_zero_weights_of(&a->p->needs.masks, tn_node_input(node, 0));
  bool is_sum = weights && weights->softmax == a->softmax && node->attributes.combine == TN_OP_ADD;
  tn_subaxis keys = is_sum ? weights->keys : a->softmax->keys;
  tn_cut folded = cut;
  if (!a->packings[KEYS] || (!is_sum && node != a->softmax->peak) ||
      node->attributes.axes != 1U << keys.axis || !tn_can_recompute(&s->selection, node, &cut))
    return NULL;
  cut = tn_operand_cut(&s->selection, node, 0, &cut);
  cut.along[KEYS] = keys;
  tn_value *terms = tn_part_of(s, tn_node_input(node, 0), cut);
  tn_type type = tn_part_type(&s->selection, tn_node_result(node), &folded);
  tn_value *part = tn_emit(s->b, TN_OP_REDUCE, &terms, 1, &node->attributes, &type);
  part->node->origin = node->origin;
  return part;
}

static tn_value *provide(tn_selector *s, tn_value *value, const tn_cut *cut) {
  attention *a = s->state;
  const tn_need *need = tn_need_of(&a->p->needs, value);
  // With one text and all its queries, the peak and the sum have no axis that a run cuts.
  bool is_whole =
      !cut->along[BATCH].extent && !cut->along[QUERIES].extent && !cut->along[KEYS].extent;
  if (is_whole && !need->is_softmax) return NULL;
  tn_value *uncleaned = tn_map_get(&a->p->uncleaned, &value->id, sizeof value->id);
  if (uncleaned && cut->along[KEYS].extent) return tn_part_of(s, uncleaned, *cut);
  const tn_packed *packed = tn_packed_of(a->p, value);
  if (packed) return read_packed(s, value, cut, packed);
  const tn_node *node = value->node;
  if (!node || --a->budget < 0) return NULL;
  tn_value *part = node->op == TN_OP_REDUCE ? fold_keys(s, node, *cut) : NULL;
  bool is_scores = value == a->softmax->scores || need->count == 2 || need->is_softmax;
  if (!part && (is_scores || (need->count && need->has_one_use)) &&
      tn_can_recompute(&s->selection, node, cut))
    part = tn_recompute_part(s, node, cut);
  return part;
}

// ---- The result, with its texts and rows first, so that each run's part of it is contiguous

typedef struct arrangement {
  tn_type split;  // With an axis for each factor.
  int order[TN_MAX_RANK];
  int leading;  // How many of those in order make the axis that the runs share.
} arrangement;

static bool arrange(const tn_selection *selection, const tn_cut *cut, arrangement *r) {
  int ranks[TN_MAX_RANK];  // Where each axis goes: the lower, the further out.
  enum { ROWS = QUERIES + 1, OTHER };
  *r = (arrangement){0};
  for (int axis = 0; axis < cut->frame.rank; axis++) {
    tn_factors f = tn_factors_of(selection, cut, axis);
    if (f.count < 0 || r->split.rank + f.count > TN_MAX_RANK) return false;
    for (int k = 0; k < f.count; k++) {
      bool is_rows = axis == cut->frame.rank - 2 && !cut->along[QUERIES].extent;
      ranks[r->split.rank] = f.pick[k] >= 0 ? f.pick[k] : is_rows ? ROWS : OTHER;
      r->split.dims[r->split.rank++] = f.part[k];
      r->leading += f.pick[k] >= 0;
    }
  }
  for (int rank = 0, count = 0; rank <= OTHER; rank++)
    for (int axis = 0; axis < r->split.rank; axis++)
      if (ranks[axis] == rank) r->order[count++] = axis;
  return r->split.rank < TN_MAX_RANK;
}

static tn_type in_order(const arrangement *r) {
  tn_type type = r->split;
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = r->split.dims[r->order[axis]];
  return type;
}

static tn_type as_rows(tn_builder *b, const arrangement *r) {
  tn_type ordered = in_order(r),
          type = {.rank = 1, .dims = {tn_dim_product(b->graph->dims, ordered.dims, r->leading)}};
  for (int axis = r->leading; axis < ordered.rank; axis++)
    type.dims[type.rank++] = ordered.dims[axis];
  return type;
}

static tn_value *reshaped(tn_builder *b, tn_value *x, tn_type shape) {
  shape.dtype = x->type.dtype;
  return tn_emit_reshape(b, x, &shape);
}

static tn_value *to_rows(tn_builder *b, tn_value *x, const arrangement *r) {
  return reshaped(b, tn_transpose(b, reshaped(b, x, r->split), r->order), as_rows(b, r));
}

static tn_value *from_rows(tn_builder *b, tn_value *rows, const arrangement *r, tn_type shape) {
  int inverse[TN_MAX_RANK];
  for (int axis = 0; axis < r->split.rank; axis++) inverse[r->order[axis]] = axis;
  return reshaped(b, tn_transpose(b, reshaped(b, rows, in_order(r)), inverse), shape);
}

// ---- The node

static const tn_dim *add_symbol(tn_builder *body, const char *name, const tn_dim *limit) {
  const tn_dim *symbol = tn_dim_limited_symbol(name, limit);
  TN_PUSH(body->graph->arena, body->region->binds, symbol);
  return symbol;
}

static tn_selection select_run(attention *a, tn_builder *body, tn_subaxis batch) {
  const tn_dim *texts = batch.extent ? batch.extent : tn_extent(body, 1);
  const tn_dim *first = add_symbol(body, "first_text", texts),
               *count = add_symbol(body, "texts", texts);
  if (!batch.extent) count = texts;
  const tn_dim *text = tn_dim_index(BATCH, count);
  tn_selection run = {{{count, tn_dim_add(first, text), NULL}}};
  for (int k = QUERIES; k <= KEYS; k++) {
    const tn_packing *packing = a->packings[k];
    if (!packing) continue;
    const tn_pick *tokens = &packing->selection.picks[1];
    if (k == QUERIES || packing != a->packings[QUERIES]) {
      add_symbol(body, "text_length", packing->length);
      add_symbol(body, "first_token", tokens->count);
    }
    const tn_dim *const *last = body->region->binds.items + body->region->binds.count - 2;
    a->places[k] =
        tn_dim_add(tn_dim_add(last[1], tn_dim_mul(text, last[0])), tn_dim_index(k, last[0]));
    const tn_dim *entry =
        tn_dim_substitute(tokens->position, (const tn_dim *[]){NULL, a->places[k]}, 2);
    run.picks[k] = (tn_pick){last[0], entry, tokens->table};
  }
  return run;
}

static tn_value *product_of_run(tn_selector *s, const tn_node *product, const tn_cut *cut) {
  const attention *a = s->state;
  tn_value *operands[2];
  for (int k = 0; k < 2; k++) {
    tn_value *x = tn_node_input(product, k);
    tn_cut own = tn_operand_cut(&s->selection, product, k, cut);
    if (a->packings[KEYS]) own.along[KEYS] = tn_whole_axis(&x->type, x->type.rank - 1 - k);
    operands[k] = tn_part_of(s, x, own);
  }
  tn_type type = tn_part_type(&s->selection, tn_node_result(product), cut);
  return tn_emit(s->b, TN_OP_MATMUL, operands, 2, &product->attributes, &type);
}

// Finds the packings, and where they apply in the product's result.
static bool match(attention *a, const tn_node *product, tn_cut *cut, tn_rows *queries) {
  tn_row_needs *needs = &a->p->needs;
  const tn_reader *values = tn_map_get(&needs->readers, &product->id, sizeof product->id);
  const tn_value *left = tn_node_input(product, 0), *result = tn_node_result(product);
  const tn_weights *weights = tn_zero_weights_of(&needs->masks, left);
  if (!values || !weights || !tn_need_of(needs, left)->has_one_use ||
      !tn_is_whole_axis(&left->type, weights->keys))
    return false;
  a->softmax = weights->softmax;
  a->packings[KEYS] = tn_packing_of(values->rows);
  *cut = (tn_cut){tn_type_of(result), {weights->batch}};
  const tn_need *need = tn_need_of(needs, result);
  for (int k = 0; k < need->count; k++) {
    tn_rows rows = need->rows[k];
    if (!tn_same_subaxis(rows.batch, weights->batch) || rows.tokens.axis != result->type.rank - 2 ||
        !tn_packing_of(rows))
      continue;
    *queries = rows;
    cut->along[QUERIES] = rows.tokens;
    a->packings[QUERIES] = tn_packing_of(rows);
  }
  return a->packings[QUERIES] || a->packings[KEYS];
}

tn_value *tn_attend_by_runs(tn_packer *p, tn_builder *b, const tn_node *product, tn_rows *queries) {
  attention a = {p, .budget = MOST_RECOMPUTED};
  tn_cut cut;
  // A KV cache is read in place, which a part of it cannot be.
  if (b->graph->has_cache_nodes || !match(&a, product, &cut, queries)) return NULL;
  tn_selection whole = {{{.count = cut.along[BATCH].extent}}};
  if (a.packings[QUERIES]) whole = a.packings[QUERIES]->selection;
  arrangement all, piece;
  p->context->subject = tn_node_result(product);
  if (!arrange(&whole, &cut, &all) || !tn_may_rewrite(p->context, "attend-by-runs")) return NULL;

  tn_builder body = tn_builder_nest(b);
  tn_selector s = {
      &body, select_run(&a, &body, cut.along[BATCH]), provide, &a, {.arena = p->needs.arena}, true};
  arrange(&s.selection, &cut, &piece);
  tn_builder_yield(&body, to_rows(&body, product_of_run(&s, product, &cut), &piece));
  tn_builder_close(&body);
  tn_pass_simplify(p->context, body.region);

  tn_value *lengths[2];
  int count = 0;
  for (int k = QUERIES; k <= KEYS; k++)
    if (a.packings[k] && a.packings[k] != a.packings[k - 1])
      lengths[count++] = a.packings[k]->lengths;
  tn_value *rows = tn_ragged(b, lengths, count, &body, as_rows(b, &all).dims[0]);
  return from_rows(b, rows, &all, tn_part_type(&whole, tn_node_result(product), &cut));
}
