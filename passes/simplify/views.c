// Rewrites of the nodes that only move elements. A chain of them becomes one index map.
#include "ir/analysis/index_map.h"
#include "ir/analysis/known.h"
#include "ir/analysis/regions.h"
#include "passes/rewrite.h"

enum { LONGEST_MAP = 1000 };  // Each reflection, say, would double the formula.

static tn_value *fill_of(const tn_node *reindex) {
  return reindex->inputs.count > 1 ? tn_node_input(reindex, 1) : NULL;
}

// Whether reading `from` through `map` walks all of it in row-major order.
static bool keeps_order(tn_dims *pool, const tn_type *from, const tn_dim *const *map,
                        const tn_type *to) {
  if (tn_type_count(pool, from) != tn_type_count(pool, to)) return false;
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(to, index);
  return tn_index_flatten(pool, from->dims, from->rank, map) ==
         tn_index_flatten(pool, to->dims, to->rank, index);
}

// reshape(reshape(x)) => reshape(x), or x itself
static tn_value *merge_reshapes(tn_builder *b, tn_node *reshape) {
  tn_value *x = tn_node_input(reshape, 0);
  const tn_node *inner = tn_made_by(x, TN_OP_RESHAPE);
  tn_value *source = inner ? tn_node_input(inner, 0) : x;
  tn_value *merged = tn_emit_reshape(b, source, &tn_node_result(reshape)->type);
  return inner || merged == x ? merged : NULL;
}

// reindex(x, fill) => reindex(x)
// When: the map provably stays inside x.
static tn_value *drop_unused_fill(tn_builder *b, tn_node *reindex) {
  tn_value *x = tn_node_input(reindex, 0);
  const tn_dim *const *map = reindex->attributes.map.items;
  if (!fill_of(reindex) || tn_dim_holds(tn_index_inside(b->graph->dims, &x->type, map)) != TN_YES)
    return NULL;
  return tn_reindex(b, x, &tn_node_result(reindex)->type, map, NULL);
}

// reindex(x) => reshape(x)
// When: it keeps the order, as a transpose of axes of extent 1 does. A reshape costs nothing.
static tn_value *reindex_as_reshape(tn_builder *b, tn_node *reindex) {
  tn_value *x = tn_node_input(reindex, 0);
  const tn_type *type = &tn_node_result(reindex)->type;
  if (fill_of(reindex) ||
      !keeps_order(b->graph->dims, &x->type, reindex->attributes.map.items, type))
    return NULL;
  return tn_emit_reshape(b, x, type);
}

// reindex(reindex(x)) => reindex(x)
// When: the outer one has no fill, or the inner one is a transpose. Otherwise an index outside
// the inner result could still land inside x.
static tn_value *merge_reindexes(tn_builder *b, tn_node *outer) {
  const tn_node *inner = tn_made_by(tn_node_input(outer, 0), TN_OP_REINDEX);
  if (!inner || outer->attributes.in_place) return NULL;
  const tn_dim *const *read = outer->attributes.map.items;
  int rank = outer->attributes.map.count;
  const tn_dim *map[TN_MAX_RANK];
  int permutation[TN_MAX_RANK];
  tn_value *fill = fill_of(outer);
  if (!fill) {
    tn_index_apply(inner->attributes.map, read, rank, map);
    for (int axis = 0; axis < inner->attributes.map.count; axis++)
      if (!tn_dim_is_short(map[axis], LONGEST_MAP)) return NULL;
    fill = fill_of(inner);
  } else if (tn_is_transpose(inner, permutation)) {
    for (int axis = 0; axis < rank; axis++) map[permutation[axis]] = read[axis];
  } else {
    return NULL;
  }
  return tn_reindex(b, tn_node_input(inner, 0), &tn_node_result(outer)->type, map, fill);
}

// A result of `type` that reads `reshape` at `read`, straight from the reindex under it.
static tn_value *read_through_reshape(tn_builder *b, const tn_node *reshape,
                                      const tn_dim *const *read, const tn_type *type) {
  const tn_node *inner = tn_made_by(tn_node_input(reshape, 0), TN_OP_REINDEX);
  if (!inner || tn_node_result(inner)->uses > 1) return NULL;
  const tn_type *middle = &tn_node_result(inner)->type;
  const tn_dim *index[TN_MAX_RANK];
  const tn_dim *map[TN_MAX_RANK];
  tn_index_reshape(&tn_node_result(reshape)->type, read, middle, index);
  tn_index_apply(inner->attributes.map, index, middle->rank, map);

  tn_value *x = tn_node_input(inner, 0);
  if (!fill_of(inner) && keeps_order(b->graph->dims, &x->type, map, type))
    return tn_emit_reshape(b, x, type);
  if (!tn_map_is_affine((tn_dim_list){map, x->type.rank})) return NULL;
  return tn_reindex(b, x, type, map, fill_of(inner));
}

// reshape(reindex(x)) => reindex(x)
// When: the map needs no division, so that products can still read it by strides.
static tn_value *merge_reshape_into_reindex(tn_builder *b, tn_node *reshape) {
  const tn_type *type = &tn_node_result(reshape)->type;
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(type, index);
  return read_through_reshape(b, reshape, index, type);
}

// reindex(reshape(reindex(x))) => reindex(x), likewise
static tn_value *merge_across_reshape(tn_builder *b, tn_node *outer) {
  const tn_node *reshape = tn_made_by(tn_node_input(outer, 0), TN_OP_RESHAPE);
  if (!reshape || fill_of(outer) || outer->attributes.in_place) return NULL;
  return read_through_reshape(b, reshape, outer->attributes.map.items,
                              &tn_node_result(outer)->type);
}

// gather(x, positions) => reindex(x)
// When: the positions are an affine formula that provably lies inside x.
static tn_value *gather_as_reindex(tn_builder *b, tn_node *gather) {
  tn_value *x = tn_node_input(gather, 0);
  const tn_type *type = &tn_node_result(gather)->type;
  const tn_dim *index[TN_MAX_RANK];
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(type, index);
  for (int axis = 0, next = 1; axis < x->type.rank; axis++) {
    map[axis] = gather->attributes.map.items[axis];
    if (map[axis]) continue;
    tn_value *positions = tn_node_input(gather, next++);
    const tn_dim *read[TN_MAX_RANK];
    tn_index_broadcast(&positions->type, index, read);
    const tn_dim *position = tn_known_element(b, positions, read);
    if (!position || !tn_dim_is_affine(position)) return NULL;
    tn_range range = tn_dim_range(position);
    if (range.high < 0 && range.low >= -TN_MAX_EXTENT)
      position = tn_dim_add(position, tn_size(x, axis));
    tn_type line = {.rank = 1, .dims = {tn_size(x, axis)}};
    if (tn_dim_holds(tn_index_inside(b->graph->dims, &line, &position)) != TN_YES) return NULL;
    map[axis] = position;
  }
  return tn_reindex(b, x, type, map, NULL);
}

// concat(x, empty, y) => concat(x, y)
static tn_value *drop_empty_parts(tn_builder *b, tn_node *concat) {
  tn_value_list parts = {0};
  for (int k = 0; k < concat->inputs.count; k++)
    if (!tn_dim_is(tn_size(tn_node_input(concat, k), (int)concat->attributes.axis), 0))
      TN_PUSH(b->graph->arena, parts, tn_node_input(concat, k));
  if (parts.count == 1) return parts.items[0];
  if (parts.count == 0 || parts.count == concat->inputs.count) return NULL;
  return tn_emit(b, TN_OP_CONCAT, parts.items, parts.count, &concat->attributes,
                 &tn_node_result(concat)->type);
}

// Whether `part` is the slice of `x` that has all of it from `start` on along `axis`, up to some
// end.
static bool continues_slice(const tn_value *part, const tn_value *x, int axis,
                            const tn_dim *start) {
  tn_box box;
  if (!tn_is_slice(part->node, &box) || tn_node_input(part->node, 0) != x ||
      box.origin[axis] != start)
    return false;
  tn_box whole = tn_whole_box(&x->type);
  box.origin[axis] = whole.origin[axis];
  box.size[axis] = whole.size[axis];
  return tn_box_is_whole(&box, &x->type, 0);
}

// concat(first half of x, second half of x, y) => concat(x, y), and likewise for more pieces
// Why: x can then be written in place.
static tn_value *rejoin_split(tn_builder *b, tn_node *concat) {
  int axis = (int)concat->attributes.axis;
  tn_value_list parts = {0};
  for (int k = 0, next; k < concat->inputs.count; k = next) {
    tn_value *part = tn_node_input(concat, k);
    tn_value *x = tn_made_by(part, TN_OP_REINDEX) ? tn_node_input(part->node, 0) : NULL;
    const tn_dim *end = tn_extent(b, 0);
    for (next = k; x && next < concat->inputs.count &&
                   continues_slice(tn_node_input(concat, next), x, axis, end);
         next++)
      end = tn_dim_add(end, tn_size(tn_node_input(concat, next), axis));
    if (next > k + 1 && end == tn_size(x, axis)) {
      part = x;
    } else {
      next = k + 1;
    }
    TN_PUSH(b->graph->arena, parts, part);
  }
  if (parts.count == concat->inputs.count) return NULL;
  return tn_emit(b, TN_OP_CONCAT, parts.items, parts.count, &concat->attributes,
                 &tn_node_result(concat)->type);
}

const tn_rule tn_view_rules[] = {
    {.name = "merge-reshapes", .root = TN_OP_RESHAPE, .apply = merge_reshapes},
    {.name = "merge-reshape-into-reindex",
     .root = TN_OP_RESHAPE,
     .apply = merge_reshape_into_reindex},
    {.name = "drop-unused-fill", .root = TN_OP_REINDEX, .apply = drop_unused_fill},
    {.name = "merge-reindexes", .root = TN_OP_REINDEX, .apply = merge_reindexes},
    {.name = "merge-across-reshape", .root = TN_OP_REINDEX, .apply = merge_across_reshape},
    {.name = "reindex-as-reshape", .root = TN_OP_REINDEX, .apply = reindex_as_reshape},
    {.name = "gather-as-reindex", .root = TN_OP_GATHER, .apply = gather_as_reindex},
    {.name = "drop-empty-parts", .root = TN_OP_CONCAT, .apply = drop_empty_parts},
    {.name = "rejoin-split", .root = TN_OP_CONCAT, .apply = rejoin_split},
    {0},
};
