// Reading a cache where it lies. Attention multiplies by its keys and values, and packing them
// would copy the whole cache in every step. So a cache is kept in the panels that its product
// wants:
//
//       append ─▶ repeat heads ─▶ transpose ─▶ pack ─▶ matmul
//   =>  append ─▶ in_place view ─▶ matmul
//
// Any other reader that asks for single elements finds them too. One that needs dense memory gets a
// copy.
#include <math.h>
#include <string.h>

#include "ir/analysis/index_map.h"
#include "ir/graph/kv_cache.h"
#include "passes/rewrite.h"

static bool is_view(const tn_value *value) {
  return tn_made_by(value, TN_OP_RESHAPE) || tn_made_by(value, TN_OP_REINDEX);
}

// The cache node that `value` is the result of, or a view of that; else NULL.
static tn_node *cache_behind(const tn_value *value) {
  while (is_view(value)) value = tn_node_input(value->node, 0);
  return tn_is_cache_node(value->node) ? value->node : NULL;
}

// ---- Scales

// matmul(x, cache * s) => matmul(x * s, cache)
// When: s is one finite number.
// Why: PyTorch's exporters scale the keys as well as the queries.
static tn_value *scale_other_operand(tn_builder *b, tn_node *matmul) {
  const tn_node *mul = tn_made_by(tn_node_input(matmul, 1), TN_OP_MUL);
  for (int k = 0; mul && k < 2; k++) {
    tn_value *cached = tn_node_input(mul, k);
    double scale;
    if (!tn_dtype_is(cached->type.dtype, TN_FLOAT) || !tn_is_from_kv_cache(cached) ||
        !tn_type_same_shape(&cached->type, &tn_node_result(mul)->type) ||
        !tn_is_number(b, tn_node_input(mul, 1 - k), &scale) || !isfinite(scale))
      continue;
    tn_value *x = tn_node_input(matmul, 0);
    tn_value *operands[] = {tn_mul(b, x, tn_scalar_like(b, x, scale)), cached};
    return tn_emit(b, TN_OP_MATMUL, operands, 2, &matmul->attributes,
                   &tn_node_result(matmul)->type);
  }
  return NULL;
}

void tn_pass_cache_scales(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "scale-other-operand", .root = TN_OP_MATMUL, .apply = scale_other_operand},
      {0},
  };
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}

// ---- Panels

static bool has_plain_panels(const tn_node *node) {
  if (node->op != TN_OP_MATMUL) return false;
  for (int k = 0; k < TN_FIELD_COUNT; k++)
    if (tn_attribute_is_set(&node->attributes, &tn_attribute_fields[k]) != (k == TN_FIELD_PACKED))
      return false;
  return true;
}

// Takes `index` from `view` down to the value under all its views. Fails if it may meet a fill.
static bool follow_views(const tn_value *view, const tn_dim **index) {
  for (; is_view(view); view = tn_node_input(view->node, 0)) {
    const tn_node *node = view->node;
    const tn_type *source = &tn_node_input(node, 0)->type;
    const tn_dim *read[TN_MAX_RANK];
    if (node->op == TN_OP_RESHAPE) {
      tn_index_reshape(&view->type, index, source, read);
    } else {
      tn_index_apply(node->attributes.map, index, view->type.rank, read);
    }
    if (node->inputs.count > 1 &&
        tn_dim_holds(tn_index_inside(view->region->graph->dims, source, read)) != TN_YES)
      return false;
    for (int axis = 0; axis < source->rank; axis++) index[axis] = tn_dim_simplify(read[axis]);
  }
  return true;
}

// Whether each `group` of neighbours along `axis` are the same elements of a cache.
static bool repeats_cache(const tn_value *view, int axis, int group) {
  const tn_node *cache = cache_behind(view);
  if (!cache) return false;
  const tn_dim *own[TN_MAX_RANK], *first[TN_MAX_RANK];
  tn_type_indices(&view->type, own);
  tn_type_indices(&view->type, first);
  const tn_dim *size = tn_dim_constant(view->region->graph->dims, group);
  first[axis] = tn_dim_mul(tn_dim_div(own[axis], size), size);
  return follow_views(view, own) && follow_views(view, first) &&
         !memcmp(own, first, (size_t)tn_node_result(cache)->type.rank * sizeof *own);
}

// The one entry of `index` that holds `atom`, if it is nothing else; otherwise -1.
static int only_place(const tn_dim *const *index, int rank, const tn_dim *atom) {
  int place = -1;
  for (int axis = 0; axis < rank && !tn_dim_is_constant(atom); axis++) {
    if (!tn_dim_contains(index[axis], atom)) continue;
    if (place >= 0 || index[axis] != atom) return -1;
    place = axis;
  }
  return place;
}

// Text may state one.
static void note_layout(const tn_node *node) {
  tn_cache_pair *pair = tn_pair_of(node);
  tn_dim_list stated = node->attributes.layout;
  for (int k = 0; k < stated.count; k++) {
    if (pair->is_laid_out && pair->layout[k] != stated.items[k]->value)
      tn_raise(tn_node_result(node)->region->graph->diag, TN_INVALID, "a cache has two layouts");
    pair->layout[k] = (int)stated.items[k]->value;
  }
  pair->is_laid_out |= stated.count > 0;
}

// All the nodes of a pair, in whichever branch, get its layout.
static void share_layouts(tn_graph *graph) {
  tn_node_list nodes = tn_cache_nodes(graph->arena, graph->main);
  for (int n = 0; n < nodes.count; n++) note_layout(nodes.items[n]);
  for (int n = 0; n < nodes.count; n++) {
    const int *axes = tn_pair_of(nodes.items[n])->layout;
    if (axes[TN_DEPTH_AXIS] == axes[TN_COLUMN_AXIS]) continue;
    tn_dim_list layout = {TN_NEW_ARRAY(graph->arena, const tn_dim *, 2), 2};
    for (int k = 0; k < 2; k++) layout.items[k] = tn_dim_constant(graph->dims, axes[k]);
    nodes.items[n]->attributes.layout = layout;
  }
}

// The first product that can read a cache in place decides its layout.
static tn_value *read_in_place(void *context, tn_builder *b, tn_node *matmul) {
  if (!has_plain_panels(matmul)) return NULL;
  const tn_value *panels = tn_node_input(matmul, 1);
  tn_node *owner = cache_behind(panels);
  if (!owner || panels->node->attributes.in_place) return NULL;
  tn_value *cache = tn_node_result(owner);
  const tn_dim *own[TN_MAX_RANK], *index[TN_MAX_RANK];
  tn_type_indices(&panels->type, own);
  tn_type_indices(&panels->type, index);
  int panel = panels->type.rank - 3;
  const tn_dim *width = tn_extent(b, TN_PANEL_WIDTH), *k = own[panel + 1];
  const tn_dim *column = tn_dim_index(panel, tn_size(tn_node_result(matmul), panel + 1));
  index[panel] = tn_dim_div(column, width);
  index[panel + 2] = tn_dim_mod(column, width);
  if (!follow_views(panels, index)) return NULL;

  int axes[2] = {[TN_DEPTH_AXIS] = only_place(index, cache->type.rank, k),
                 [TN_COLUMN_AXIS] = only_place(index, cache->type.rank, column)};
  if (axes[0] < 0 || axes[1] < 0) return NULL;
  tn_cache_pair *pair = tn_pair_of(owner);
  note_layout(owner);
  if (pair->is_laid_out && memcmp(pair->layout, axes, sizeof axes) != 0) return NULL;
  if (!tn_may_rewrite(context, "read-cache-in-place")) return NULL;

  pair->is_laid_out = true;
  memcpy(pair->layout, axes, sizeof axes);
  index[axes[TN_COLUMN_AXIS]] = tn_dim_add(tn_dim_mul(own[panel], width), own[panel + 2]);
  tn_attributes view = {.map = tn_dim_list_of(b, index, cache->type.rank), .in_place = true};
  tn_value *sources[] = {cache, tn_scalar_like(b, cache, 0)};
  tn_value *operands[] = {tn_node_input(matmul, 0),
                          tn_emit(b, TN_OP_REINDEX, sources, 2, &view, &panels->type)};
  return tn_emit(b, TN_OP_MATMUL, operands, 2, &matmul->attributes, &tn_node_result(matmul)->type);
}

// ---- Readers of dense memory

// A reshape would share the memory and forget its layout.
static tn_value *spell_out_reshape(void *state, tn_builder *b, tn_node *reshape) {
  (void)state;
  if (reshape->op != TN_OP_RESHAPE || !tn_kv_cache_of(tn_node_input(reshape, 0))) return NULL;
  tn_value *x = tn_node_input(reshape, 0);
  const tn_type *type = &tn_node_result(reshape)->type;
  const tn_dim *index[TN_MAX_RANK], *map[TN_MAX_RANK];
  tn_type_indices(type, index);
  tn_index_reshape(type, index, &x->type, map);
  tn_attributes view = {.map = tn_dim_list_of(b, map, x->type.rank)};
  return tn_emit(b, TN_OP_REINDEX, &x, 1, &view, type);
}

// A concat, because no product looks through one for its strides.
static tn_value *copy_of(tn_builder *b, tn_value *x) {
  return tn_emit(b, TN_OP_CONCAT, &x, 1, NULL, &x->type);
}

static bool needs_copy(const tn_node *node, int k) {
  const tn_value *x = tn_node_input(node, k);
  const tn_node *view = tn_made_by(x, TN_OP_REINDEX);
  if (view && view->attributes.in_place) return false;
  if (node->op == TN_OP_MATMUL && !node->attributes.packed) return false;
  if (node->op == TN_OP_MATMUL && k == 0 && view) x = tn_node_input(view, 0);
  tn_op_kind kind = tn_node_kind(node);
  bool asks_for_elements = kind < TN_PRODUCT || kind == TN_UPDATE;
  // An append or a store must not read what it is overwriting.
  if (tn_is_cache_node(node) && node->op != TN_OP_RECALL)
    asks_for_elements = k < node->inputs.count - 1;
  return !asks_for_elements && tn_kv_cache_of(x);
}

// `outputs` has, for each of the region's results, the number of the present that it is, or -1.
static void copy_for_dense_readers(tn_region *region, const int *outputs);

static void copy_in_branches(const tn_node *node, const int *outputs) {
  const tn_region *region = tn_node_input(node, 0)->region;
  int *inner = TN_NEW_ARRAY(region->graph->arena, int, node->results.count);
  for (int j = 0; j < node->results.count; j++) {
    inner[j] = -1;
    for (int k = 0; k < region->results.count; k++)
      if (region->results.items[k] == node->results.items[j] && outputs[k] >= 0)
        inner[j] = outputs[k];
  }
  for (int k = 0; k < 2; k++) copy_for_dense_readers(node->regions[k], inner);
}

// Stores go last, since fusion may put off a read of the past until its result is needed.
static void copy_for_dense_readers(tn_region *region, const int *outputs) {
  tn_arena *arena = region->graph->arena;
  tn_node_list old = region->nodes, stores = {0};
  region->nodes = (tn_node_list){0};
  tn_builder b = tn_builder_open(region);
  for (int n = 0; n < old.count; n++) {
    tn_node *node = old.items[n];
    b.origin = node->origin;
    for (int k = 0; k < node->inputs.count; k++)
      if (needs_copy(node, k)) node->inputs.items[k] = copy_of(&b, tn_node_input(node, k));
    if (node->op == TN_OP_IF) copy_in_branches(node, outputs);
    tn_node_list *list = node->op == TN_OP_STORE ? &stores : &region->nodes;
    TN_PUSH(arena, *list, node);
  }
  b.origin = NULL;
  for (int k = 0; k < region->results.count; k++) {
    tn_value **result = &region->results.items[k];
    const tn_node *cache = tn_kv_cache_of(*result);
    if (cache && cache->attributes.output != outputs[k]) *result = copy_of(&b, *result);
  }
  for (int n = 0; n < stores.count; n++) TN_PUSH(arena, region->nodes, stores.items[n]);
  tn_dims_forget(region->graph->dims, b.facts_mark);
}

// Branches have had their turn before the main region.
void tn_pass_caches(tn_pass_context *context, tn_region *region) {
  tn_graph *graph = region->graph;
  if (!tn_cache_nodes(graph->arena, region).count) return;
  tn_sweep_region(region, read_in_place, context);
  tn_sweep_region(region, spell_out_reshape, NULL);
  if (region != graph->main) return;
  share_layouts(graph);
  int *outputs = TN_NEW_ARRAY(graph->arena, int, graph->outputs.count);
  for (int k = 0; k < graph->outputs.count; k++)
    outputs[k] = graph->outputs.items[k].cache ? k : -1;
  copy_for_dense_readers(region, outputs);
}

// ---- Shared heads. A group of heads that share keys and values become the rows of one head, from
// the first product through the softmax to the second. A step then reads each cache once.
//
//   [batch, heads, tokens, n]  =>  [batch, heads / group, tokens * group, n]
//
// A token's rows stay together, so that a causal mask hides whole tiles as before.

enum { BATCH, HEAD, ROW, COLUMN, RANK };
enum { MAX_STACKED = 48 };

typedef struct stacking {
  tn_builder *b;
  int group;
  const tn_dim *heads, *tokens;
  struct {
    tn_value *old, *stacked;
    int uses;  // Those that were stacked too.
  } done[MAX_STACKED];
  int count;
  bool has_scores;
} stacking;

// A float16 cache is widened just before its product.
static tn_value *before_widening(tn_value *y) {
  return tn_made_by(y, TN_OP_CAST) ? tn_node_input(y->node, 0) : y;
}

static bool multiplies_shared(const tn_node *node, int group) {
  if (node->op != TN_OP_MATMUL || tn_node_result(node)->type.rank != RANK) return false;
  for (int k = 0; k < TN_FIELD_COUNT; k++)
    if (tn_attribute_is_set(&node->attributes, &tn_attribute_fields[k])) return false;
  const tn_value *x = tn_node_input(node, 0), *y = before_widening(tn_node_input(node, 1));
  const tn_dim *heads = tn_size(x, HEAD);
  return tn_dim_is_constant(heads) && heads->value > 0 && heads->value % group == 0 &&
         tn_size(y, HEAD) == heads && repeats_cache(y, HEAD, group);
}

static tn_type stacked_type(const stacking *s, const tn_value *x) {
  tn_type type = tn_type_of(x);
  if (type.dims[HEAD] == s->heads) type.dims[HEAD] = tn_extent(s->b, s->heads->value / s->group);
  type.dims[ROW] = tn_dim_scale(s->tokens, s->group);
  return type;
}

// `x` broadcasts along the heads and the tokens.
static tn_value *stacked_view(const stacking *s, tn_value *x) {
  const tn_dim *one = tn_extent(s->b, 1), *group = tn_extent(s->b, s->group);
  if (x->type.rank < RANK) return x;  // A scalar.
  if (tn_size(x, HEAD) == one && tn_size(x, ROW) == one) return x;
  tn_type type = stacked_type(s, x);
  const tn_dim *index[RANK], *map[TN_MAX_RANK];
  tn_type_indices(&type, index);
  index[HEAD] = tn_dim_add(tn_dim_mul(index[HEAD], group), tn_dim_mod(index[ROW], group));
  index[ROW] = tn_dim_div(index[ROW], group);
  tn_index_broadcast(&x->type, index, map);
  return tn_reindex(s->b, x, &type, map, NULL);
}

static tn_value *stacked_product(const stacking *s, const tn_node *matmul, tn_value *rows) {
  tn_value *repeated = before_widening(tn_node_input(matmul, 1));
  tn_type type = tn_type_of(repeated), result = stacked_type(s, tn_node_result(matmul));
  type.dims[HEAD] = result.dims[HEAD];
  const tn_dim *map[RANK];
  tn_type_indices(&type, map);
  map[HEAD] = tn_dim_scale(map[HEAD], s->group);
  tn_value *operands[] = {rows, tn_cast(s->b, tn_reindex(s->b, repeated, &type, map, NULL),
                                        tn_node_input(matmul, 1)->type.dtype)};
  return tn_emit(s->b, TN_OP_MATMUL, operands, 2, NULL, &result);
}

static bool keeps_rows_apart(const tn_node *node) {
  return tn_node_kind(node) == TN_ELEMENTWISE || node->op == TN_OP_BLOCK_MASK ||
         (node->op == TN_OP_REDUCE && tn_row_start(node) == COLUMN);
}

// NULL if the way back to the scores is too long.
static tn_value *stacked(stacking *s, tn_value *x) {
  const tn_node *node = x->node;
  bool is_whole =
      node && x->type.rank == RANK && tn_size(x, HEAD) == s->heads && tn_size(x, ROW) == s->tokens;
  bool is_scores = is_whole && multiplies_shared(node, s->group);
  if (!is_scores && !(is_whole && keeps_rows_apart(node))) return stacked_view(s, x);
  for (int k = 0; k < s->count; k++) {
    if (s->done[k].old != x) continue;
    s->done[k].uses++;
    return s->done[k].stacked;
  }
  if (s->count == MAX_STACKED) return NULL;
  int own = s->count++;
  s->done[own].old = x;
  s->done[own].uses = 1;
  s->has_scores |= is_scores;
  if (is_scores)
    return s->done[own].stacked = stacked_product(s, node, stacked_view(s, tn_node_input(node, 0)));
  tn_value **inputs = TN_NEW_ARRAY(s->b->graph->arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    inputs[k] = stacked(s, tn_node_input(node, k));
    if (!inputs[k]) return NULL;
  }
  tn_type type = stacked_type(s, x);
  return s->done[own].stacked =
             tn_emit(s->b, node->op, inputs, node->inputs.count, &node->attributes, &type);
}

// When: nothing else uses the scores or the weights.
static tn_value *stack_heads(void *context, tn_builder *b, tn_node *matmul) {
  int group = TN_MAX_SHARED_HEADS;
  while (group > 1 && !multiplies_shared(matmul, group)) group--;
  if (group == 1) return NULL;
  tn_type type = tn_type_of(tn_node_result(matmul));
  stacking s = {.b = b, .group = group, .heads = type.dims[HEAD], .tokens = type.dims[ROW]};
  tn_value *weights = stacked(&s, tn_node_input(matmul, 0));
  if (!weights || !s.has_scores) return NULL;
  for (int k = 0; k < s.count; k++)
    if (s.done[k].uses < s.done[k].old->uses) return NULL;
  if (!tn_may_rewrite(context, "stack-heads")) return NULL;
  const tn_dim *map[RANK], *size = tn_extent(b, group);
  tn_type_indices(&type, map);
  map[ROW] = tn_dim_add(tn_dim_mul(map[ROW], size), tn_dim_mod(map[HEAD], size));
  map[HEAD] = tn_dim_div(map[HEAD], size);
  return tn_reindex(b, stacked_product(&s, matmul, weights), &type, map, NULL);
}

// One sweep, since a second would stack the stacks.
void tn_pass_shared_heads(tn_pass_context *context, tn_region *region) {
  if (tn_cache_nodes(region->graph->arena, region).count)
    tn_sweep_region(region, stack_heads, context);
}
