#include "ir/graph/kv_cache.h"

#include <string.h>

#include "ir/analysis/index_map.h"

const char *const tn_cache_kind_spellings[] = {"growing", "window", "buffer",
                                               "cross",   "copied", "state"};

static tn_graph *graph_of(const tn_node *node) {
  return tn_node_result(node)->region->graph;
}

// ---- Pairs

tn_cache_pair *tn_pair_of(const tn_node *node) {
  return graph_of(node)->outputs.items[node->attributes.output].cache;
}

static void gather_nodes(tn_arena *arena, const tn_region *region, tn_node_list *found) {
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node *node = region->nodes.items[n];
    if (tn_is_cache_node(node)) TN_PUSH(arena, *found, node);
    for (int k = 0; node->op == TN_OP_IF && k < 2; k++)
      gather_nodes(arena, node->regions[k], found);
  }
}

tn_node_list tn_cache_nodes(tn_arena *arena, const tn_region *region) {
  tn_node_list found = {0};
  if (region->graph->has_cache_nodes) gather_nodes(arena, region, &found);
  return found;
}

tn_cache_pair *tn_implied_pair(const tn_graph *graph, int output) {
  const tn_node *append = tn_made_by(graph->main->results.items[output], TN_OP_APPEND);
  if (!append || !append->inputs.count || append->attributes.output != output) return NULL;
  for (int k = 0; k < graph->main->parameters.count && !append->attributes.start.count; k++) {
    tn_cache_pair pair = {TN_CACHE_GROWING, k, .axis = (int)append->attributes.axis};
    if (graph->main->parameters.items[k] == tn_node_input(append, 0))
      return tn_arena_copy(graph->arena, &pair, sizeof pair);
  }
  return NULL;
}

void tn_adopt_cache_layouts(tn_graph *graph, const tn_graph *first) {
  for (int k = 0; k < graph->outputs.count && k < first->outputs.count; k++) {
    tn_cache_pair *own = graph->outputs.items[k].cache;
    const tn_cache_pair *chosen = first->outputs.items[k].cache;
    if (!own || !chosen) continue;
    own->is_laid_out = true;
    memcpy(own->layout, chosen->layout, sizeof own->layout);
  }
}

// ---- Values

// That of a window is the append before it.
static tn_node *cache_behind(const tn_value *value) {
  tn_node *node = value->node;
  if (!tn_is_cache_node(node)) return NULL;
  return node->op == TN_OP_RECALL && tn_node_input(node, 0)->node ? tn_node_input(node, 0)->node
                                                                  : node;
}

tn_node *tn_kv_cache_of(const tn_value *value) {
  if (value->node && value->node->attributes.in_place) value = tn_node_input(value->node, 0);
  if (value->node) return cache_behind(value);
  if (!value->region->graph->has_cache_nodes) return NULL;
  const tn_value_list *results = &value->region->results;
  for (int k = 0; k < results->count; k++) {
    tn_node *node = cache_behind(results->items[k]);
    if (node && node->op == TN_OP_APPEND && tn_node_input(node, 0) == value) return node;
  }
  return NULL;
}

bool tn_is_from_kv_cache(const tn_value *value) {
  while (tn_made_by(value, TN_OP_RESHAPE) || tn_made_by(value, TN_OP_REINDEX) ||
         tn_made_by(value, TN_OP_CAST))
    value = tn_node_input(value->node, 0);
  return tn_is_cache_node(value->node);
}

const tn_dim *tn_kv_cache_kept(const tn_node *node) {
  int64_t axis = node->attributes.axis;
  const tn_dim *length = tn_node_result(node)->type.dims[axis];
  if (node->op == TN_OP_RECALL) return length;
  if (node->attributes.start.count) return node->attributes.start.items[0];
  return tn_dim_sub(length, tn_kv_cache_added(node)->type.dims[axis]);
}

// ---- Memory

// A store may move the memory that a recall has shown.
const tn_dim *tn_kv_cache_capacity(const tn_node *node) {
  tn_graph *graph = graph_of(node);
  bool stores = node->op == TN_OP_STORE;
  const tn_dim **capacity = &tn_pair_of(node)->capacities[stores];
  if (*capacity) return *capacity;
  const char *name =
      tn_arena_format(graph->arena, "%s.%s", graph->outputs.items[node->attributes.output].name,
                      stores ? "new_capacity" : "capacity");
  return *capacity = tn_dim_symbol(graph->dims, name, (tn_range){0, TN_MAX_EXTENT});
}

// The extents in memory with room for `panels` panel widths, and where `index` lies among them.
static int lay_out(const tn_node *node, const tn_dim *panels, const tn_dim *const *index,
                   const tn_dim **extents, const tn_dim **stored) {
  tn_type room = tn_node_result(node)->type;
  room.dims[node->attributes.axis] = tn_dim_scale(panels, TN_PANEL_WIDTH);
  tn_dim_list layout = node->attributes.layout;
  int64_t depth = layout.count ? layout.items[TN_DEPTH_AXIS]->value : -1;
  int64_t column = layout.count ? layout.items[TN_COLUMN_AXIS]->value : -1;
  int rank = 0;
  for (int axis = 0; axis < room.rank; axis++) {
    if (axis == depth || axis == column) continue;
    extents[rank] = room.dims[axis];
    stored[rank++] = index[axis];
  }
  if (!layout.count) return rank;
  const tn_dim *width = tn_dim_constant(panels->pool, TN_PANEL_WIDTH);
  extents[rank] = tn_dim_ceil_div(room.dims[column], width);
  stored[rank++] = tn_dim_div(index[column], width);
  extents[rank] = room.dims[depth];
  stored[rank++] = index[depth];
  extents[rank] = width;
  stored[rank++] = tn_dim_mod(index[column], width);
  return rank;
}

const tn_dim *tn_kv_cache_position(const tn_value *value, const tn_dim *const *index) {
  const tn_node *node = tn_kv_cache_of(value);
  const tn_dim *read[TN_MAX_RANK], *extents[TN_MAX_RANK + 1], *stored[TN_MAX_RANK + 1];
  if (tn_made_by(value, TN_OP_REINDEX)) {
    tn_index_apply(value->node->attributes.map, index, value->type.rank, read);
    index = read;
  }
  int rank = lay_out(node, tn_kv_cache_capacity(node), index, extents, stored);
  return tn_index_flatten(graph_of(node)->dims, extents, rank, stored);
}

const tn_dim *tn_kv_cache_bytes(const tn_node *node, const tn_dim *positions) {
  tn_dims *pool = graph_of(node)->dims;
  const tn_type *type = &tn_node_result(node)->type;
  const tn_dim *index[TN_MAX_RANK], *extents[TN_MAX_RANK + 1], *stored[TN_MAX_RANK + 1];
  const tn_dim *panels = tn_dim_ceil_div(positions, tn_dim_constant(pool, TN_PANEL_WIDTH));
  tn_type_indices(type, index);
  int rank = lay_out(node, panels, index, extents, stored);
  return tn_dim_scale(tn_dim_product(pool, extents, rank), tn_dtype_size(type->dtype));
}
