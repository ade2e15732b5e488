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

#include "ir/analysis/index_map.h"
#include "ir/graph/kv_cache.h"
#include "passes/rewrite.h"

static bool is_view(const tn_value *value) {
  return tn_made_by(value, TN_OP_RESHAPE) || tn_made_by(value, TN_OP_REINDEX);
}

// The append that `value` is the result of, or a view of that; else NULL.
static tn_node *append_behind(const tn_value *value) {
  while (is_view(value)) value = tn_node_input(value->node, 0);
  return tn_made_by(value, TN_OP_APPEND);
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

// The first product that can read a cache in place decides its layout.
static tn_value *read_in_place(void *context, tn_builder *b, tn_node *matmul) {
  if (!has_plain_panels(matmul)) return NULL;
  const tn_value *panels = tn_node_input(matmul, 1);
  tn_node *append = append_behind(panels);
  if (!append || !panels->node || panels->node->attributes.in_place) return NULL;
  tn_value *cache = tn_node_result(append);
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
  const tn_dim *layout[] = {tn_extent(b, axes[0]), tn_extent(b, axes[1])};
  tn_dim_list chosen = append->attributes.layout;
  if (chosen.count && (chosen.items[0] != layout[0] || chosen.items[1] != layout[1])) return NULL;
  if (!tn_may_rewrite(context, "read-cache-in-place")) return NULL;

  append->attributes.layout = tn_dim_list_of(b, layout, 2);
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
  // An append must not read what it is overwriting.
  return (node->op == TN_OP_APPEND ? k == 1 : !asks_for_elements) && tn_kv_cache_of(x);
}

static void copy_for_dense_readers(tn_region *main) {
  tn_node_list old = main->nodes;
  main->nodes = (tn_node_list){0};
  tn_builder b = tn_builder_open(main);
  for (int n = 0; n < old.count; n++) {
    tn_node *node = old.items[n];
    b.origin = node->origin;
    for (int k = 0; k < node->inputs.count; k++)
      if (needs_copy(node, k)) node->inputs.items[k] = copy_of(&b, tn_node_input(node, k));
    TN_PUSH(main->graph->arena, main->nodes, node);
  }
  b.origin = NULL;
  for (int k = 0; k < main->results.count; k++) {
    tn_value **result = &main->results.items[k];
    const tn_node *append = tn_kv_cache_of(*result);
    if (append && append->attributes.output != k) *result = copy_of(&b, *result);
  }
  tn_dims_forget(main->graph->dims, b.facts_mark);
}

void tn_pass_caches(tn_pass_context *context, tn_region *region) {
  bool has_cache = false;
  for (int k = 0; k < region->results.count; k++)
    has_cache |= tn_made_by(region->results.items[k], TN_OP_APPEND) != NULL;
  if (!has_cache) return;
  tn_sweep_region(region, read_in_place, context);
  tn_sweep_region(region, spell_out_reshape, NULL);
  copy_for_dense_readers(region);
}
