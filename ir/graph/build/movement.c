// Nodes that move elements without changing them.
#include "ir/graph/build/internal.h"

// An input keeps its declared extent where a guard makes that 1, but only a literal 1 broadcasts.
static bool has_extents(const tn_value *x, const tn_type *shape) {
  if (x->type.rank != shape->rank) return false;
  for (int axis = 0; axis < shape->rank; axis++) {
    const tn_dim *wanted = tn_dim_simplify(shape->dims[axis]);
    if ((tn_dim_is(wanted, 1) ? x->type.dims[axis] : tn_size(x, axis)) != wanted) return false;
  }
  return true;
}

tn_value *tn_emit_reshape(tn_builder *b, tn_value *x, const tn_type *shape) {
  return has_extents(x, shape) ? x : tn_emit(b, TN_OP_RESHAPE, &x, 1, NULL, shape);
}

tn_value *tn_reshape(tn_builder *b, tn_value *x, const tn_type *shape) {
  if (has_extents(x, shape)) return x;
  tn_type from = tn_type_of(x);
  tn_type to = tn_with_dtype(shape, from.dtype);
  const tn_dim *have = tn_type_count(b->graph->dims, &from);
  const tn_dim *want = tn_type_count(b->graph->dims, &to);
  tn_require(b, tn_dim_eq(have, want), "{} elements cannot fill a shape that holds {}", have, want);
  return tn_emit(b, TN_OP_RESHAPE, &x, 1, NULL, &to);
}

tn_value *tn_with_extent(tn_builder *b, tn_value *x, int axis, const tn_dim *extent,
                         const char *message) {
  extent = tn_dim_simplify(extent);
  tn_require(b, tn_dim_eq(tn_size(x, axis), extent), message, tn_size(x, axis), extent);
  tn_type type = tn_type_of(x);
  type.dims[axis] = extent;
  return tn_emit_reshape(b, x, &type);
}

tn_value *tn_reindex(tn_builder *b, tn_value *x, const tn_type *shape, const tn_dim *const *map,
                     tn_value *fill) {
  tn_type type = tn_with_dtype(shape, x->type.dtype);
  tn_value *inputs[] = {x, NULL};
  if (fill) {
    tn_check_same_dtype(b, x, fill);
    inputs[1] = tn_reshape(b, fill, &(tn_type){.rank = 0});
  }
  tn_attributes attributes = {.map = tn_dim_list_of(b, map, x->type.rank)};
  return tn_emit(b, TN_OP_REINDEX, inputs, fill ? 2 : 1, &attributes, &type);
}

tn_value *tn_transpose(tn_builder *b, tn_value *x, const int *permutation) {
  tn_type shape = {.rank = x->type.rank};
  const tn_dim *map[TN_MAX_RANK] = {0};
  bool moves = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    int source = permutation[axis];
    if (source < 0 || source >= shape.rank || map[source])
      tn_refuse(b, "the axes are not a permutation of 0 to %d", shape.rank - 1);
    shape.dims[axis] = tn_size(x, source);
    map[source] = tn_dim_index(axis, shape.dims[axis]);
    moves |= source != axis;
  }
  return moves ? tn_reindex(b, x, &shape, map, NULL) : x;
}

tn_value *tn_move_axis(tn_builder *b, tn_value *x, int from, int to) {
  int permutation[TN_MAX_RANK] = {0};
  for (int axis = 0, source = 0; axis < x->type.rank; axis++) {
    source += axis != to && source == from;
    permutation[axis] = axis == to ? from : source++;
  }
  return tn_transpose(b, x, permutation);
}

tn_value *tn_slice(tn_builder *b, tn_value *x, int axis, const tn_dim *start, const tn_dim *count,
                   const tn_dim *step) {
  tn_type shape = tn_type_of(x);
  shape.dims[axis] = tn_dim_simplify(count);
  if (tn_dim_is(start, 0) && tn_dim_is(step, 1) && has_extents(x, &shape)) return x;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] = tn_dim_add(start, tn_dim_mul(map[axis], step));
  return tn_reindex(b, x, &shape, map, NULL);
}

tn_value *tn_broadcast_to(tn_builder *b, tn_value *x, const tn_type *shape) {
  int added = shape->rank - x->type.rank;
  if (added < 0) tn_refuse(b, "rank %d does not broadcast to rank %d", x->type.rank, shape->rank);
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < x->type.rank; axis++) {
    tn_tie_namesakes(b, x->type.dims[axis], shape->dims[added + axis]);
    const tn_dim *from = tn_size(x, axis);
    const tn_dim *to = tn_dim_simplify(shape->dims[added + axis]);
    const tn_dim *is_one = tn_dim_eq(from, tn_extent(b, 1));
    const tn_dim *fits = tn_dim_eq(from, to);
    if (is_one != tn_dim_eq(to, tn_extent(b, 1))) fits = tn_dim_or(fits, is_one);
    bool guarded = to->kind == TN_DIM_BROADCAST && tn_dim_broadcast(to, from) == to;
    if (!guarded) tn_require(b, fits, "size {} does not broadcast to {}", from, to);

    // An extent that may turn out to be 1 is read with a stride that is 0 if it does.
    map[axis] = tn_dim_index(added + axis, to);
    if (tn_dim_equal(from, to) != TN_YES) map[axis] = tn_dim_mul(map[axis], tn_dim_not(is_one));
  }
  return has_extents(x, shape) ? x : tn_reindex(b, x, shape, map, NULL);
}

tn_value *tn_repeat_blocks(tn_builder *b, tn_value *x, int axis, const tn_dim *block,
                           const tn_dim *extent) {
  tn_type shape = tn_type_of(x);
  shape.dims[axis] = extent;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] = tn_dim_div(map[axis], block);
  return tn_reindex(b, x, &shape, map, NULL);
}

tn_value *tn_unsqueeze(tn_builder *b, tn_value *x, tn_axes axes) {
  tn_type shape = {.rank = x->type.rank + __builtin_popcount(axes)};
  tn_check_rank(b, shape.rank);
  if (axes >> shape.rank) tn_refuse(b, "an axis is out of range for rank %d", shape.rank);
  for (int axis = 0, source = 0; axis < shape.rank; axis++)
    shape.dims[axis] = tn_axes_has(axes, axis) ? tn_extent(b, 1) : tn_size(x, source++);
  return tn_reshape(b, x, &shape);
}

tn_value *tn_squeeze(tn_builder *b, tn_value *x, tn_axes axes) {
  tn_type shape = {.rank = 0};
  for (int axis = 0; axis < x->type.rank; axis++) {
    const tn_dim *size = tn_size(x, axis);
    if (tn_axes_has(axes, axis)) {
      tn_require(b, tn_dim_eq(size, tn_extent(b, 1)),
                 "axis {} has size {}, so it cannot be removed", tn_extent(b, axis), size);
    } else {
      shape.dims[shape.rank++] = size;
    }
  }
  return tn_reshape(b, x, &shape);
}

// A kernel has loops for each part, and LLVM's time grows with the square of their number.
enum { MOST_PARTS = 64 };

static tn_value *concat_in_groups(tn_builder *b, tn_value *const *parts, int count, int axis) {
  int group_count = (count + MOST_PARTS - 1) / MOST_PARTS;
  tn_value **groups = TN_NEW_ARRAY(b->graph->arena, tn_value *, group_count);
  for (int k = 0, left = count; k < group_count; k++, left -= MOST_PARTS)
    groups[k] = tn_concat(b, parts + (count - left), left < MOST_PARTS ? left : MOST_PARTS, axis);
  return tn_concat(b, groups, group_count, axis);
}

tn_value *tn_concat(tn_builder *b, tn_value *const *parts, int count, int axis) {
  if (count == 1) return parts[0];
  if (count > MOST_PARTS) return concat_in_groups(b, parts, count, axis);
  tn_type type = tn_type_of(parts[0]);
  tn_value **aligned =
      tn_arena_copy(b->graph->arena, (const void *)parts, (size_t)count * sizeof(tn_value *));
  for (int k = 1; k < count; k++) {
    tn_check_same_dtype(b, parts[0], parts[k]);
    if (parts[k]->type.rank != type.rank)
      tn_refuse(b, "ranks %d and %d cannot be concatenated", type.rank, parts[k]->type.rank);
    for (int other = 0; other < type.rank; other++)
      if (other != axis)
        aligned[k] = tn_with_extent(b, aligned[k], other, type.dims[other],
                                    "sizes {} and {} differ on an axis that is not concatenated");
    type.dims[axis] = tn_dim_add(type.dims[axis], tn_size(parts[k], axis));
  }
  return tn_emit(b, TN_OP_CONCAT, aligned, count, &(tn_attributes){.axis = axis}, &type);
}

int tn_align_positions(tn_builder *b, const tn_type *shape, tn_dim_list map,
                       tn_value *const *positions, tn_value **aligned) {
  int count = 0;
  for (int axis = 0; axis < map.count; axis++) {
    if (map.items[axis]) continue;
    tn_value *given = positions[count];
    if (!tn_dtype_is(given->type.dtype, TN_INTEGER))
      tn_refuse(b, "indices must be integers, not %s", tn_dtype_long_name(given->type.dtype));
    if (given->type.rank > shape->rank)
      tn_refuse(b, "indices of rank %d do not fit rank %d", given->type.rank, shape->rank);
    aligned[count++] = tn_align_operand(b, tn_cast(b, given, TN_I64), shape);
  }
  return count;
}

tn_value *tn_gather(tn_builder *b, tn_value *x, const tn_type *shape, const tn_dim *const *map,
                    tn_value *const *positions) {
  tn_type type = tn_with_dtype(shape, x->type.dtype);
  tn_attributes attributes = {.map = tn_dim_list_of(b, map, x->type.rank)};
  tn_value *inputs[1 + TN_MAX_RANK] = {x};
  int count = tn_align_positions(b, &type, attributes.map, positions, inputs + 1);
  return tn_emit(b, count ? TN_OP_GATHER : TN_OP_REINDEX, inputs, 1 + count, &attributes, &type);
}

tn_value *tn_take(tn_builder *b, tn_value *x, tn_value *positions, int axis) {
  int inserted = positions->type.rank;
  tn_type shape = {.rank = x->type.rank - 1 + inserted};
  tn_check_rank(b, shape.rank);
  for (int k = 0; k < inserted; k++) shape.dims[axis + k] = tn_size(positions, k);
  const tn_dim *map[TN_MAX_RANK] = {0};
  for (int source = 0; source < x->type.rank; source++) {
    if (source == axis) continue;
    int target = source < axis ? source : source - 1 + inserted;
    shape.dims[target] = tn_size(x, source);
    map[source] = tn_dim_index(target, shape.dims[target]);
  }
  if (inserted) {
    tn_axes around = tn_axes_between(0, axis) | tn_axes_between(axis + inserted, shape.rank);
    positions = tn_unsqueeze(b, positions, around);
  }
  return tn_gather(b, x, &shape, map, &positions);
}
