#include "ir/graph/kv_cache.h"

#include "ir/analysis/index_map.h"

static tn_graph *graph_of(const tn_node *append) {
  return tn_node_result(append)->region->graph;
}

tn_node *tn_kv_cache_of(const tn_value *value) {
  if (value->node && value->node->attributes.in_place) value = tn_node_input(value->node, 0);
  if (value->node) return tn_made_by(value, TN_OP_APPEND);
  if (!value->region->graph->has_appends) return NULL;
  const tn_value_list *results = &value->region->results;
  for (int k = 0; k < results->count; k++) {
    tn_node *append = tn_made_by(results->items[k], TN_OP_APPEND);
    if (append && tn_node_input(append, 0) == value) return append;
  }
  return NULL;
}

bool tn_is_from_kv_cache(const tn_value *value) {
  while (tn_made_by(value, TN_OP_RESHAPE) || tn_made_by(value, TN_OP_REINDEX) ||
         tn_made_by(value, TN_OP_CAST))
    value = tn_node_input(value->node, 0);
  return tn_made_by(value, TN_OP_APPEND) != NULL;
}

const tn_dim *tn_kv_cache_kept(const tn_node *append) {
  int64_t axis = append->attributes.axis;
  return tn_dim_sub(tn_node_result(append)->type.dims[axis],
                    tn_node_input(append, 1)->type.dims[axis]);
}

const tn_dim *tn_kv_cache_capacity(const tn_node *append) {
  tn_graph *graph = graph_of(append);
  tn_port *port = &graph->outputs.items[append->attributes.output];
  if (!port->capacity)
    port->capacity =
        tn_dim_symbol(graph->dims, tn_arena_format(graph->arena, "%s.capacity", port->name),
                      (tn_range){0, TN_MAX_EXTENT});
  return port->capacity;
}

// The extents in memory with room for `panels` panel widths, and where `index` lies among them.
static int lay_out(const tn_node *append, const tn_dim *panels, const tn_dim *const *index,
                   const tn_dim **extents, const tn_dim **stored) {
  tn_type room = tn_node_result(append)->type;
  room.dims[append->attributes.axis] = tn_dim_scale(panels, TN_PANEL_WIDTH);
  tn_dim_list layout = append->attributes.layout;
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
  const tn_node *append = tn_kv_cache_of(value);
  const tn_dim *read[TN_MAX_RANK], *extents[TN_MAX_RANK + 1], *stored[TN_MAX_RANK + 1];
  if (tn_made_by(value, TN_OP_REINDEX)) {
    tn_index_apply(value->node->attributes.map, index, value->type.rank, read);
    index = read;
  }
  int rank = lay_out(append, tn_kv_cache_capacity(append), index, extents, stored);
  return tn_index_flatten(graph_of(append)->dims, extents, rank, stored);
}

static int stored_extents(const tn_node *append, const tn_dim *panels, const tn_dim **extents) {
  const tn_dim *index[TN_MAX_RANK], *stored[TN_MAX_RANK + 1];
  tn_type_indices(&tn_node_result(append)->type, index);
  return lay_out(append, panels, index, extents, stored);
}

const tn_dim *tn_kv_cache_panel_stride(const tn_node *append) {
  const tn_dim *extents[TN_MAX_RANK + 1];
  int rank = stored_extents(append, tn_kv_cache_capacity(append), extents);
  return tn_dim_scale(extents[rank - 2], TN_PANEL_WIDTH);
}

const tn_dim *tn_kv_cache_bytes(const tn_node *append, const tn_dim *positions) {
  tn_dims *pool = graph_of(append)->dims;
  const tn_dim *extents[TN_MAX_RANK + 1];
  const tn_dim *panels = tn_dim_ceil_div(positions, tn_dim_constant(pool, TN_PANEL_WIDTH));
  const tn_dim *count = tn_dim_product(pool, extents, stored_extents(append, panels, extents));
  return tn_dim_scale(count, tn_dtype_size(tn_node_result(append)->type.dtype));
}
