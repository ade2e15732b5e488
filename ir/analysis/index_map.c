#include "ir/analysis/index_map.h"

#include "ir/graph/kv_cache.h"

const tn_dim *tn_index_flatten(tn_dims *pool, const tn_dim *const *extents, int rank,
                               const tn_dim *const *index) {
  const tn_dim *position = tn_dim_constant(pool, 0);
  for (int axis = 0; axis < rank; axis++)
    position = tn_dim_add(tn_dim_mul(position, extents[axis]), index[axis]);
  return tn_dim_cancel_remainders(position);
}

void tn_index_unflatten(const tn_dim *const *extents, int rank, const tn_dim *position,
                        const tn_dim **index) {
  int first = 0;  // The first axis that varies needs no remainder.
  for (; first < rank && tn_dim_is(extents[first], 1); first++)
    index[first] = tn_dim_constant(position->pool, 0);
  for (int axis = rank - 1; axis > first; axis--) {
    index[axis] = tn_dim_mod(position, extents[axis]);
    position = tn_dim_div(position, extents[axis]);
  }
  if (first < rank) index[first] = position;
}

// The fewest axes from `*from_end` and `*to_end` on that hold equally many elements, or else all.
static void extend_to_equal_counts(const tn_type *from, int *from_end, const tn_type *to,
                                   int *to_end) {
  int from_start = *from_end;
  int to_start = *to_end;
  tn_dims *pool = to->dims[0]->pool;
  for (int i = from_start + 1; i < from->rank; i++) {
    const tn_dim *count = tn_dim_product(pool, from->dims + from_start, i - from_start);
    for (int j = to_start + 1; j < to->rank; j++) {
      if (tn_dim_product(pool, to->dims + to_start, j - to_start) != count) continue;
      *from_end = i;
      *to_end = j;
      return;
    }
  }
  *from_end = from->rank;
  *to_end = to->rank;
}

// Axes are matched in groups, so that those which a reshape leaves alone keep plain indices.
void tn_index_reshape(const tn_type *from, const tn_dim *const *index, const tn_type *to,
                      const tn_dim **reshaped) {
  for (int i = 0, j = 0; j < to->rank;) {
    tn_dims *pool = to->dims[j]->pool;
    if (tn_dim_is(to->dims[j], 1)) {
      reshaped[j++] = tn_dim_constant(pool, 0);
      continue;
    }
    int from_end = i;
    int to_end = j;
    extend_to_equal_counts(from, &from_end, to, &to_end);
    const tn_dim *position = tn_index_flatten(pool, from->dims + i, from_end - i, index + i);
    tn_index_unflatten(to->dims + j, to_end - j, position, reshaped + j);
    i = from_end;
    j = to_end;
  }
}

void tn_index_broadcast(const tn_type *operand, const tn_dim *const *index, const tn_dim **read) {
  for (int axis = 0; axis < operand->rank; axis++) {
    // An input's type keeps the symbol that a guard has shown to be 1.
    const tn_dim *extent = tn_dim_simplify(operand->dims[axis]);
    read[axis] = tn_dim_is(extent, 1) ? tn_dim_constant(extent->pool, 0) : index[axis];
  }
}

void tn_index_apply(tn_dim_list map, const tn_dim *const *index, int rank, const tn_dim **mapped) {
  for (int axis = 0; axis < map.count; axis++) {
    const tn_dim *entry = map.items[axis];
    mapped[axis] = entry ? tn_dim_cancel_remainders(tn_dim_substitute(entry, index, rank)) : NULL;
  }
}

const tn_dim *tn_index_inside(tn_dims *pool, const tn_type *type, const tn_dim *const *index) {
  const tn_dim *inside = tn_dim_constant(pool, 1);
  for (int axis = 0; axis < type->rank; axis++) {
    inside = tn_dim_and(inside, tn_dim_le(tn_dim_constant(pool, 0), index[axis]));
    inside = tn_dim_and(inside, tn_dim_lt(index[axis], type->dims[axis]));
  }
  return inside;
}

tn_type tn_shape_of_formula(tn_type walked, const tn_dim *formula) {
  for (int axis = 0; axis < walked.rank; axis++) {
    const tn_dim *index = tn_dim_index(axis, walked.dims[axis]);
    if (!index->has_index || !tn_dim_contains(formula, index))
      walked.dims[axis] = tn_dim_constant(formula->pool, 1);
  }
  return walked;
}

bool tn_map_is_affine(tn_dim_list map) {
  for (int axis = 0; axis < map.count; axis++)
    if (!map.items[axis] || !tn_dim_is_affine(map.items[axis])) return false;
  return true;
}

bool tn_is_transpose(const tn_node *node, int *permutation) {
  if (!node || node->op != TN_OP_REINDEX) return false;
  const tn_type *from = &tn_node_input(node, 0)->type;
  const tn_type *to = &tn_node_result(node)->type;
  if (from->rank != to->rank) return false;

  tn_axes taken = 0;
  for (int axis = 0; axis < to->rank; axis++) {
    const tn_dim *index = tn_dim_index(axis, to->dims[axis]);
    int source = 0;
    while (source < from->rank &&
           (tn_axes_has(taken, source) || from->dims[source] != to->dims[axis] ||
            node->attributes.map.items[source] != index))
      source++;
    if (source == from->rank) return false;
    permutation[axis] = source;
    taken |= 1U << source;
  }
  return true;
}

const tn_dim *tn_stretch_start(const tn_value *value) {
  const tn_node *view = tn_made_by(value, TN_OP_REINDEX);
  if (!view || !view->attributes.in_place || view->inputs.count > 1) return NULL;
  const tn_value *x = tn_node_input(view, 0);
  if (tn_kv_cache_of(x) || (x->node && x->node->attributes.in_place)) return NULL;
  tn_dims *pool = value->region->graph->dims;
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&value->type, index);
  const tn_dim *start =
      tn_dim_sub(tn_index_flatten(pool, x->type.dims, x->type.rank, view->attributes.map.items),
                 tn_index_flatten(pool, value->type.dims, value->type.rank, index));
  return start->has_index ? NULL : start;
}

bool tn_keeps_last_axis(const tn_node *reindex) {
  const tn_type *type = &tn_node_result(reindex)->type;
  tn_dim_list map = reindex->attributes.map;
  if (type->rank == 0) return true;
  const tn_dim *last = tn_dim_index(type->rank - 1, type->dims[type->rank - 1]);
  for (int axis = 0; axis < map.count - 1 && !tn_dim_is_constant(last); axis++)
    if (tn_dim_contains(map.items[axis], last)) return false;
  return true;
}

bool tn_turns_panels(const tn_node *reindex) {
  const tn_type *type = &tn_node_result(reindex)->type;
  tn_dim_list map = reindex->attributes.map;
  const tn_dim *k = tn_dim_index(type->rank - 2, type->dims[type->rank - 2]);
  if (!map.count || tn_dim_is_constant(k) || tn_keeps_last_axis(reindex)) return false;
  const tn_dim *stride = tn_dim_stride(map.items[map.count - 1], k);
  return stride && tn_dim_is(stride, 1);
}

bool tn_moves_whole_pixels(const tn_node *node) {
  if (!node || node->op != TN_OP_REINDEX || node->inputs.count > 1 || !tn_keeps_last_axis(node))
    return false;
  const tn_type *type = &tn_node_result(node)->type;
  tn_dim_list map = node->attributes.map;
  if (!type->rank || !map.count) return false;
  const tn_dim *channel = tn_dim_index(type->rank - 1, type->dims[type->rank - 1]);
  return !tn_dim_sub(map.items[map.count - 1], channel)->has_index;
}

int tn_row_start(const tn_node *node) {
  if (node->op != TN_OP_REDUCE || !node->attributes.axes) return -1;
  const tn_type *type = &tn_node_result(node)->type;
  int start = __builtin_ctz(node->attributes.axes);
  for (int axis = start; axis < type->rank; axis++)
    if (!tn_dim_is(type->dims[axis], 1)) return -1;
  return start;
}
