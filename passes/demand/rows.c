#include "passes/demand/rows.h"

#include <math.h>

#include "passes/rewrite.h"

typedef struct grid {
  const tn_dim *batch, *length;
} grid;

typedef struct analysis {
  tn_row_needs result;
  tn_builder *b;
  tn_planner *planner;
  const tn_traits *traits;
  tn_map sets_by_penalty;
  TN_LIST(grid) grids;  // The extents that tokens are known to have.
} analysis;

// ---- Sets and needs

tn_row_set *tn_set_of(tn_rows rows) {
  while (rows.set->merged_into) rows.set = rows.set->merged_into;
  return rows.set;
}

static tn_row_set *new_set(analysis *a) {
  tn_row_set *set = TN_NEW(a->result.arena, tn_row_set);
  TN_PUSH(a->result.arena, a->result.sets, set);
  return set;
}

static void merge_sets(analysis *a, tn_row_set *x, tn_row_set *y) {
  if (x == y) return;
  if (x->marks.count < y->marks.count) {
    merge_sets(a, y, x);
    return;
  }
  for (int k = 0; k < y->marks.count; k++) TN_PUSH(a->result.arena, x->marks, y->marks.items[k]);
  y->merged_into = x;
}

tn_need *tn_need_of(tn_row_needs *needs, const tn_value *value) {
  void **place = tn_map_place(&needs->needs, &value->id, sizeof value->id);
  if (!*place) *place = TN_NEW(needs->arena, tn_need);
  return *place;
}

// What two uses need is at most the union of their sets, wherever both have one.
static void add_use(analysis *a, const tn_value *value, const tn_need *use) {
  tn_need *need = tn_need_of(&a->result, value), before = *need;
  *need = (tn_need){.is_seen = true, .is_pinned = before.is_pinned || use->is_pinned};
  for (int k = 0; k < use->count && !need->is_pinned; k++) {
    tn_rows rows = use->rows[k];
    bool is_shared = !before.is_seen;
    for (int j = 0; j < before.count && !is_shared; j++) {
      is_shared = tn_same_subaxis(before.rows[j].batch, rows.batch) &&
                  tn_same_subaxis(before.rows[j].tokens, rows.tokens);
      if (is_shared) merge_sets(a, tn_set_of(rows), tn_set_of(before.rows[j]));
    }
    if (is_shared) need->rows[need->count++] = rows;
  }
}

static void pin(analysis *a, const tn_value *value) {
  add_use(a, value, &(tn_need){.is_pinned = true});
}

// Only the shape of a packing matters for what can be recomputed.
static bool is_packable(const analysis *a, const tn_node *node, const tn_need *need) {
  if (need->count != 1) return false;
  const tn_dim *row = tn_dim_index(1, need->rows->tokens.extent);
  tn_selection packing = {
      {{tn_extent(a->b, 1), row, NULL}, {need->rows->tokens.extent, row, NULL}}};
  tn_cut cut = tn_cut_of_rows(tn_node_result(node), need->rows[0]);
  return tn_can_recompute(&packing, node, &cut);
}

static bool follow_rows(const tn_node *node, int k, tn_rows *rows) {
  if (rows->batch.extent && tn_follow_subaxis(node, k, &rows->batch) != TN_ALIGNED) return false;
  if (node->op != TN_OP_CONCAT || node->attributes.axis != rows->tokens.axis)
    return tn_follow_subaxis(node, k, &rows->tokens) == TN_ALIGNED;
  if (k < node->inputs.count - 1 || !tn_is_whole_axis(&tn_node_result(node)->type, rows->tokens))
    return false;
  rows->tokens = tn_whole_axis(&tn_node_input(node, k)->type, rows->tokens.axis);
  return rows->tokens.extent;
}

// A node that stays whole computes nonsense in the other rows, which must not make it fail.
static bool may_fail_on(const tn_node *node, int k) {
  bool divides = node->op == TN_OP_DIV || node->op == TN_OP_REM;
  return k > 0 && (node->op == TN_OP_GATHER ||
                   (divides && !tn_dtype_is(tn_node_result(node)->type.dtype, TN_FLOAT)));
}

static tn_need pass_on(const tn_node *node, int k, const tn_need *need) {
  tn_need use = {.is_pinned = need->is_pinned};
  for (int j = 0; j < need->count && (need->is_packable || !may_fail_on(node, k)); j++) {
    use.rows[use.count] = need->rows[j];
    use.count += follow_rows(node, k, &use.rows[use.count]);
  }
  return use;
}

// ---- Masked softmaxes

static bool is_padding_mask(const analysis *a, const tn_masked_softmax *softmax) {
  bool fits = softmax->source &&
              (softmax->batch.extent || tn_dim_is(tn_size(softmax->source, 0), 1)) &&
              softmax->scores->type.rank + 2 <= TN_MAX_RANK;
  for (int k = 0; k < softmax->masks.count; k++)
    fits &= tn_is_early(a->traits, softmax->masks.items[k]);
  return fits;
}

static tn_row_set *keys_of(analysis *a, const tn_masked_softmax *softmax) {
  tn_text key = {.arena = a->result.arena};
  tn_penalty_key(&key, softmax);
  void **place = tn_map_place(&a->sets_by_penalty, key.bytes, key.size);
  if (!*place) *place = new_set(a);
  return tn_set_of((tn_rows){.set = *place});
}

static void add_softmax(analysis *a, const tn_masked_softmax *softmax) {
  tn_rows rows = {keys_of(a, softmax), softmax->batch, softmax->keys};
  TN_PUSH(a->result.arena, rows.set->marks,
          (tn_mark){TN_MARK_KEYS, rows, softmax->shifted, 0, softmax});
  for (int k = 0; k < softmax->masks.count; k++) pin(a, softmax->masks.items[k]);
  const tn_type *type = &softmax->scores->type;
  for (int axis = type->rank - 1; axis >= 0 && axis >= type->rank - 2; axis--)
    TN_PUSH(a->result.arena, a->grids,
            (grid){tn_size(softmax->source, 0), tn_size(softmax->scores, axis)});
}

static bool has_rows(const tn_value *value, tn_rows rows) {
  return value->type.rank && !tn_dim_is(tn_size(value, rows.tokens.axis), 1) &&
         !(rows.batch.extent && tn_dim_is(tn_size(value, rows.batch.axis), 1));
}

// Where input k meets a softmax's weights, or is its scores.
static bool is_weighed(analysis *a, const tn_node *node, int k, tn_reader *reader) {
  const tn_masks *masks = &a->result.masks;
  for (int s = 0;
       s < masks->softmaxes.count && k == 0 && (node->op == TN_OP_SUB || node->op == TN_OP_REDUCE);
       s++) {
    const tn_masked_softmax *softmax = masks->softmaxes.items[s];
    if ((node != softmax->peak && node != softmax->shifted) || !is_padding_mask(a, softmax) ||
        tn_node_result(softmax->peak)->uses > 1)
      continue;
    reader->rows = (tn_rows){keys_of(a, softmax), softmax->batch, softmax->keys};
    reader->harmless = -INFINITY;
    return true;
  }
  if (node->op != TN_OP_MUL && (node->op != TN_OP_MATMUL || k == 0 || node->attributes.packed))
    return false;
  const tn_weights *weights = tn_zero_weights_of(masks, tn_node_input(node, 1 - k));
  if (!weights || !is_padding_mask(a, weights->softmax) ||
      tn_weights_of(masks, tn_node_input(node, k)))
    return false;
  reader->rows = (tn_rows){keys_of(a, weights->softmax), weights->batch, weights->keys};
  int last = tn_node_result(node)->type.rank - 1;
  if (node->op == TN_OP_MATMUL) {
    if (weights->keys.axis != last || (weights->batch.extent && weights->batch.axis >= last - 1))
      return false;
    reader->rows.tokens.axis--;
  }
  return has_rows(tn_node_input(node, k), reader->rows);
}

// ---- Factors and picks

enum { MASK_STEPS = 16 };

// Whether it is made of conditions or of what the caller gives. Scales and gates are seldom zero.
static bool may_be_mask(const analysis *a, const tn_value *value, int *steps) {
  const tn_node *node = value->node;
  if (tn_type_static_count(&value->type) == 1 || --*steps < 0 ||
      !tn_has_trait(a->traits, value, TN_AFTER_PARAMETER))
    return false;
  if (!node || !tn_dtype_is(value->type.dtype, TN_ANY_FLOAT)) return true;
  bool passes_zeros = node->op == TN_OP_RESHAPE || node->op == TN_OP_REINDEX ||
                      (tn_node_kind(node) == TN_ELEMENTWISE && node->op != TN_OP_EXP);
  for (int k = 0; k < node->inputs.count && passes_zeros; k++)
    if (may_be_mask(a, tn_node_input(node, k), steps)) return true;
  return false;
}

// The batch and the tokens of `x` are the one or two axes that `mask` varies along.
static bool find_mask_axes(const analysis *a, const tn_value *mask, const tn_value *x,
                           tn_rows *rows) {
  tn_subaxis found[2] = {{0}, {0}};
  int count = 0;
  for (int axis = 0; axis < mask->type.rank; axis++) {
    if (tn_dim_is(tn_size(mask, axis), 1)) continue;
    if (count == 2) return false;
    found[count++] = tn_whole_axis(&mask->type, axis);
  }
  const tn_value *source = tn_first_source(mask);
  if (!count || !source || !found[count - 1].extent) return false;
  bool is_tokens_first = count == 1 || (found[0].extent != tn_size(source, 0) &&
                                        found[1].extent == tn_size(source, 0));
  *rows = (tn_rows){NULL, found[is_tokens_first], found[!is_tokens_first]};
  return tn_is_early(a->traits, mask) && tn_has_trait(a->traits, x, TN_AFTER_PRODUCT) &&
         may_be_mask(a, mask, &(int){MASK_STEPS});
}

static bool is_masked(const analysis *a, const tn_node *node, int k, tn_rows *rows) {
  const tn_value *x = tn_node_input(node, k);
  bool pools = node->op == TN_OP_MATMUL && k == 1 && !node->attributes.packed;
  if (!pools && node->op != TN_OP_MUL && (node->op != TN_OP_SELECT || k == 0)) return false;
  const tn_value *mask = tn_node_input(node, node->op == TN_OP_SELECT ? 0 : 1 - k);
  if (!find_mask_axes(a, mask, x, rows)) return false;
  int last = x->type.rank - 1;
  if (pools && (rows->tokens.axis != last || (rows->batch.extent && rows->batch.axis >= last - 1)))
    return false;
  rows->tokens.axis -= pools;
  return has_rows(x, *rows);
}

static bool is_picked_along(const analysis *a, const tn_node *node, tn_rows rows) {
  const tn_value *result = tn_node_result(node), *x = tn_node_input(node, 0);
  const tn_dim *entry = node->attributes.map.items[rows.tokens.axis];
  double share = tn_likely_count(a->planner, result->type.dims, result->type.rank) /
                 tn_likely_count(a->planner, x->type.dims, x->type.rank);
  double reads = 1;
  for (int axis = 0; entry && axis < result->type.rank; axis++) {
    const tn_dim *index = tn_dim_index(axis, tn_size(result, axis));
    if (index->has_index && tn_dim_contains(entry, index))
      reads *= tn_likely_extent(a->planner, tn_size(result, axis));
  }
  if (entry) share = reads / tn_likely_extent(a->planner, tn_size(x, rows.tokens.axis));
  return share <= tn_percent(TN_MOST_SLIDING_SHARE);
}

// A slice or a gather does not say which axes are the batch and the tokens, so their extents must.
static bool is_picked(const analysis *a, const tn_node *node, tn_rows *rows) {
  const tn_value *x = tn_node_input(node, 0);
  bool fits =
      (node->op == TN_OP_GATHER || (node->op == TN_OP_REINDEX && node->inputs.count == 1)) &&
      tn_has_trait(a->traits, x, TN_AFTER_PRODUCT | TN_AFTER_FOLD) &&
      !tn_has_trait(a->traits, tn_node_result(node), TN_AFTER_EVENT);
  for (int k = 1; k < node->inputs.count && fits; k++)
    fits = tn_is_early(a->traits, tn_node_input(node, k));
  for (int g = 0; g < a->grids.count && fits; g++) {
    grid own = a->grids.items[g];
    for (int axis = 0; axis < x->type.rank && !tn_dim_is(own.length, 1); axis++) {
      *rows = (tn_rows){.tokens = {axis, tn_extent(a->b, 1), own.length}};
      bool is_flat = tn_size(x, axis) == tn_dim_mul(own.batch, own.length);
      if (is_flat) rows->batch = tn_outer_factor(&x->type, axis, own.batch);
      for (int other = 0; other < x->type.rank && !is_flat && !rows->batch.extent &&
                          tn_size(x, axis) == own.length;
           other++)
        if (other != axis && tn_size(x, other) == own.batch)
          rows->batch = tn_whole_axis(&x->type, other);
      if ((is_flat || rows->batch.extent) && is_picked_along(a, node, *rows)) return true;
    }
  }
  return false;
}

// ---- The backward sweep

static bool has_room_for(const tn_need *use, tn_rows rows) {
  for (int j = 0; j < use->count; j++)
    if (use->rows[j].tokens.axis == rows.tokens.axis ||
        !tn_same_subaxis(use->rows[j].batch, rows.batch))
      return false;
  return use->count < TN_COUNT_OF(use->rows) && !use->is_pinned;
}

static void add_mark(analysis *a, tn_mark mark, tn_need *use) {
  mark.rows.set = new_set(a);
  TN_PUSH(a->result.arena, mark.rows.set->marks, mark);
  use->rows[use->count++] = mark.rows;
  for (int k = 0; k < mark.node->inputs.count; k++) {
    bool is_mask = mark.node->op == TN_OP_SELECT ? k == 0 : k != mark.input;
    if (is_mask) pin(a, tn_node_input(mark.node, k));
  }
}

// Adds what the node itself leaves unread of input k.
static void start_need(analysis *a, tn_node *node, int k, tn_need *use) {
  tn_reader reader = {node, k, .harmless = 0};
  if (tn_map_get(&a->result.readers, &node->id, sizeof node->id)) return;
  if (is_weighed(a, node, k, &reader) && has_room_for(use, reader.rows)) {
    use->rows[use->count++] = reader.rows;
  } else if (!use->count && !use->is_pinned && is_masked(a, node, k, &reader.rows)) {
    add_mark(a, (tn_mark){TN_MARK_FACTOR, reader.rows, node, k, NULL}, use);
    reader.rows = use->rows[0];
  } else {
    if (k == 0 && !use->count && !use->is_pinned && is_picked(a, node, &reader.rows))
      add_mark(a, (tn_mark){TN_MARK_PICK, reader.rows, node, k, NULL}, use);
    return;
  }
  *tn_map_place(&a->result.readers, &node->id, sizeof node->id) =
      tn_arena_copy(a->result.arena, &reader, sizeof reader);
}

static void sweep_back(analysis *a, const tn_region *region) {
  for (int k = 0; k < region->results.count; k++)
    add_use(a, region->results.items[k], &(tn_need){0});
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    tn_node *node = region->nodes.items[n];
    bool is_plain = tn_node_kind(node) < TN_KERNEL;
    tn_need *need = is_plain ? tn_need_of(&a->result, tn_node_result(node)) : &(tn_need){0};
    need->has_one_use = is_plain && tn_node_result(node)->uses == 1;
    need->is_packable = is_packable(a, node, need);
    for (int k = 0; k < node->inputs.count; k++) {
      tn_need use = pass_on(node, k, need);
      if (is_plain) start_need(a, node, k, &use);
      add_use(a, tn_node_input(node, k), &use);
    }
  }
}

// ---- What is packed

static bool is_in_softmax(tn_row_needs *needs, const tn_node *node) {
  const tn_value *result = tn_node_result(node);
  const tn_reader *reader = tn_map_get(&needs->readers, &node->id, sizeof node->id);
  if (tn_weights_of(&needs->masks, result) || (reader && reader->harmless != 0)) return true;
  if (node->op == TN_OP_REDUCE) return tn_weights_of(&needs->masks, tn_node_input(node, 0));
  for (int k = 0; k < node->inputs.count && tn_node_kind(node) == TN_ELEMENTWISE; k++) {
    const tn_value *operand = tn_node_input(node, k);
    if (tn_need_of(needs, operand)->is_softmax && tn_type_same_shape(&operand->type, &result->type))
      return true;
  }
  return false;
}

// What has both queries and keys is made anew in each run, even where it could be packed.
static void leave_to_runs(tn_row_needs *needs, const tn_value *value, const tn_type *scores) {
  tn_need *need = tn_need_of(needs, value);
  int rank = value->type.rank;
  if (!need->is_packable || rank < 2 ||
      tn_size(value, rank - 1) != scores->dims[scores->rank - 1] ||
      tn_size(value, rank - 2) != scores->dims[scores->rank - 2])
    return;
  need->is_packable = false;
  for (int k = 0; k < value->node->inputs.count && tn_node_kind(value->node) != TN_PRODUCT; k++)
    leave_to_runs(needs, tn_node_input(value->node, k), scores);
}

static void count_packable_work(analysis *a, const tn_region *region) {
  tn_planner *planner = a->planner;
  for (int k = 0; k < a->result.masks.softmaxes.count; k++) {
    const tn_masked_softmax *softmax = a->result.masks.softmaxes.items[k];
    if (softmax->product) leave_to_runs(&a->result, softmax->scores, &softmax->scores->type);
  }
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (tn_node_kind(node) >= TN_KERNEL) continue;
    tn_need *need = tn_need_of(&a->result, tn_node_result(node));
    need->is_softmax = is_in_softmax(&a->result, node);
    need->is_packable &= !need->is_softmax;
    if (tn_node_kind(node) != TN_PRODUCT) continue;
    // The product of the weights stands for that of the scores too.
    bool attends = need->count && tn_zero_weights_of(&a->result.masks, tn_node_input(node, 0));
    need->is_packable &= !attends;
    if (!need->is_packable && !attends) continue;
    tn_row_set *set = tn_set_of(need->rows[0]);
    set->last_product = node;
    for (planner->scenario = 0; planner->scenario < TN_SCENARIOS; planner->scenario++)
      set->macs[planner->scenario] += (1 + attends) * tn_likely_node_macs(planner, node);
    planner->scenario = TN_USUAL;
  }
}

static bool has_factor_marks(analysis *a, const tn_region *region) {
  bool has_any = false;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    tn_rows rows;
    for (int k = 0; k < node->inputs.count && tn_node_kind(node) < TN_KERNEL; k++) {
      if (!is_masked(a, node, k, &rows)) continue;
      const tn_dim *batch = rows.batch.extent ? rows.batch.extent : tn_extent(a->b, 1);
      TN_PUSH(a->result.arena, a->grids, (grid){batch, rows.tokens.extent});
      has_any = true;
    }
  }
  return has_any;
}

tn_row_needs tn_find_row_needs(tn_arena *arena, tn_builder *b, tn_planner *planner) {
  analysis a = {{arena, .needs.arena = arena, .readers.arena = arena},
                b,
                planner,
                tn_find_traits(arena, b->region),
                .sets_by_penalty.arena = arena};
  a.result.masks = tn_find_masks(arena, b, a.traits);
  for (int k = 0; k < a.result.masks.softmaxes.count; k++)
    if (is_padding_mask(&a, a.result.masks.softmaxes.items[k]))
      add_softmax(&a, a.result.masks.softmaxes.items[k]);
  if (!has_factor_marks(&a, b->region) && !a.result.sets.count) return a.result;
  sweep_back(&a, b->region);
  count_packable_work(&a, b->region);
  return a.result;
}
