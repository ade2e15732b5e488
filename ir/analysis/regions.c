#include "ir/analysis/regions.h"

#include "base/map.h"

tn_box tn_whole_box(const tn_type *type) {
  tn_box box = {.rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++) {
    box.origin[axis] = tn_dim_constant(type->dims[axis]->pool, 0);
    box.size[axis] = type->dims[axis];
  }
  return box;
}

static bool is_whole_along(const tn_box *box, const tn_type *type, int axis) {
  return tn_dim_is(box->origin[axis], 0) && box->size[axis] == type->dims[axis];
}

bool tn_box_is_whole(const tn_box *box, const tn_type *type, int first) {
  for (int axis = first; axis < type->rank; axis++)
    if (!is_whole_along(box, type, axis)) return false;
  return true;
}

void tn_box_locate(const tn_box *box, int first, int count, const tn_dim **index) {
  for (int k = 0; k < count; k++) index[k] = tn_dim_add(box->origin[first + k], index[k]);
}

bool tn_is_slice(const tn_node *node, tn_box *box) {
  if (!node || node->op != TN_OP_REINDEX || node->inputs.count > 1) return false;
  const tn_type *type = &tn_node_result(node)->type;
  if (node->attributes.map.count != type->rank) return false;
  *box = tn_whole_box(type);
  for (int axis = 0; axis < type->rank; axis++) {
    box->origin[axis] =
        tn_dim_sub(node->attributes.map.items[axis], tn_dim_index(axis, type->dims[axis]));
    if (box->origin[axis]->has_index) return false;
  }
  return true;
}

// ---- Intervals

typedef struct interval {
  const tn_dim *origin;  // NULL where nothing is known.
  const tn_dim *size;
} interval;

static void set_interval(tn_box *box, int axis, interval along) {
  if (!along.origin) return;
  box->origin[axis] = along.origin;
  box->size[axis] = along.size;
}

static void copy_interval(tn_box *to, int axis, const tn_box *from, int from_axis) {
  to->origin[axis] = from->origin[from_axis];
  to->size[axis] = from->size[from_axis];
}

static interval affine_interval(const tn_dim *entry, const tn_type *walked, const tn_box *box) {
  const tn_dim *lowest[TN_MAX_RANK], *size = tn_dim_constant(entry->pool, 1);
  for (int axis = 0; axis < walked->rank; axis++) {
    const tn_dim *stride = tn_dim_stride(entry, tn_dim_index(axis, walked->dims[axis]));
    const tn_dim *reach = tn_dim_offset(box->size[axis], -1);
    bool falls = tn_dim_range(stride).low < 0;
    if (falls && tn_dim_range(stride).high > 0) return (interval){0};
    lowest[axis] = falls ? tn_dim_add(box->origin[axis], reach) : box->origin[axis];
    size = tn_dim_add(size, tn_dim_mul(reach, tn_dim_scale(stride, falls ? -1 : 1)));
  }
  return (interval){tn_dim_substitute(entry, lowest, walked->rank), size};
}

// The values that a map's entry takes over a box of the tensor that it walks.
static interval interval_of(const tn_dim *entry, const tn_type *walked, const tn_box *box) {
  if (!entry) return (interval){0};
  if (tn_dim_is_affine(entry)) return affine_interval(entry, walked, box);
  if (entry->kind != TN_DIM_DIV || !tn_dim_is_constant(entry->args[1]) || entry->args[1]->value < 1)
    return (interval){0};
  const tn_dim *divisor = entry->args[1];
  interval dividend = interval_of(entry->args[0], walked, box);
  if (!dividend.origin) return dividend;
  return (interval){tn_dim_div(dividend.origin, divisor),
                    tn_dim_offset(tn_dim_ceil_div(tn_dim_offset(dividend.size, -1), divisor), 1)};
}

// Of the sliding axis `k` of a window or a convolution.
static interval slide(const tn_node *node, int k, const tn_dim *taps, const tn_box *box, int axis) {
  const tn_attributes *a = &node->attributes;
  const tn_dim *stride = a->strides.items[k];
  const tn_dim *reach = tn_dim_add(tn_dim_mul(tn_dim_offset(box->size[axis], -1), stride),
                                   tn_dim_mul(tn_dim_offset(taps, -1), a->dilations.items[k]));
  return (interval){tn_dim_sub(tn_dim_mul(box->origin[axis], stride), a->pads.items[k]),
                    tn_dim_offset(reach, 1)};
}

// ---- One rule for each primitive. Each narrows a region that starts out whole.

// Along the first `rank` axes, where the operand is not broadcast.
static void follow(tn_box *region, const tn_box *result, int rank) {
  for (int axis = 0; axis < rank && axis < region->rank; axis++)
    if (!tn_dim_is(region->size[axis], 1)) copy_interval(region, axis, result, axis);
}

static void narrow_reshape(const tn_type *type, const tn_box *result, tn_box *region) {
  for (int axis = 0; axis < type->rank && axis < region->rank; axis++) {
    if (type->dims[axis] != region->size[axis]) return;
    copy_interval(region, axis, result, axis);
  }
}

static void narrow_concat(const tn_node *node, int k, const tn_box *result, tn_box *region) {
  int axis = (int)node->attributes.axis;
  follow(region, result, region->rank);
  copy_interval(region, axis, result, axis);
  for (int before = 0; before < k; before++)
    region->origin[axis] =
        tn_dim_sub(region->origin[axis], tn_node_input(node, before)->type.dims[axis]);
}

static void narrow_matmul(const tn_node *node, int k, const tn_box *result, tn_box *region) {
  int last = result->rank - 1;
  if (k == 0) {
    follow(region, result, last);
  } else if (!node->attributes.interleaved) {
    follow(region, result, last - 1);
    if (!node->attributes.packed) copy_interval(region, last, result, last);
  }
}

static void narrow_conv(const tn_node *node, const tn_box *result, tn_box *region) {
  const tn_dim *const *taps = tn_node_input(node, 1)->type.dims + (node->attributes.packed ? 2 : 0);
  int last = result->rank - 1;
  copy_interval(region, 0, result, 0);
  for (int axis = 1; axis < last; axis++)
    set_interval(region, axis, slide(node, axis - 1, taps[axis - 1], result, axis));
  if (tn_dim_is(region->size[last], node->attributes.groups) &&
      tn_dim_is(tn_node_result(node)->type.dims[last], node->attributes.groups))
    copy_interval(region, last, result, last);
}

tn_box tn_operand_region(const tn_node *node, int k, const tn_box *result) {
  const tn_type *type = &tn_node_result(node)->type;
  const tn_attributes *a = &node->attributes;
  tn_box region = tn_whole_box(&tn_node_input(node, k)->type);
  if (tn_node_kind(node) == TN_ELEMENTWISE || (node->op == TN_OP_GATHER && k > 0) ||
      (node->op == TN_OP_BLOCK_MASK && k == 0)) {
    follow(&region, result, region.rank);
  } else if (node->op == TN_OP_RESHAPE) {
    narrow_reshape(type, result, &region);
  } else if (node->op == TN_OP_CONCAT) {
    narrow_concat(node, k, result, &region);
  } else if (node->op == TN_OP_MATMUL) {
    narrow_matmul(node, k, result, &region);
  } else if (node->op == TN_OP_CONV && k == 0) {
    narrow_conv(node, result, &region);
  }
  for (int axis = 0; axis < region.rank; axis++) {
    if (node->op == TN_OP_REINDEX || (node->op == TN_OP_GATHER && k == 0))
      set_interval(&region, axis, interval_of(a->map.items[axis], type, result));
    if (node->op == TN_OP_WINDOW)
      set_interval(&region, axis, slide(node, axis, a->sizes.items[axis], result, axis));
    if ((node->op == TN_OP_REDUCE && !tn_axes_has(a->axes, axis)) ||
        (node->op == TN_OP_SCAN && axis != a->axis))
      copy_interval(&region, axis, result, axis);
  }
  return region;
}

// ---- Through a kernel

static void unite(tn_box *into, const tn_box *other, const tn_type *type) {
  tn_box whole = tn_whole_box(type);
  for (int axis = 0; axis < into->rank; axis++) {
    const tn_dim *apart = tn_dim_sub(other->origin[axis], into->origin[axis]);
    if (apart->has_index) {
      copy_interval(into, axis, &whole, axis);
      continue;
    }
    const tn_dim *lower = tn_dim_min(apart, whole.origin[axis]);
    const tn_dim *end = tn_dim_max(into->size[axis], tn_dim_add(apart, other->size[axis]));
    set_interval(into, axis,
                 (interval){tn_dim_add(into->origin[axis], lower), tn_dim_sub(end, lower)});
  }
}

static void add_region(tn_map *regions, const tn_value *value, const tn_box *box) {
  void **place = tn_map_place(regions, &value->id, sizeof value->id);
  if (*place) {
    unite(*place, box, &value->type);
  } else {
    *place = tn_arena_copy(regions->arena, box, sizeof *box);
  }
}

bool tn_input_region(const tn_kernel_body *body, const tn_value *from, const tn_box *box,
                     const tn_value *input, tn_box *region) {
  tn_map regions = {.arena = tn_arena_child(from->region->graph->arena)};
  add_region(&regions, from, box);
  for (int n = body->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = body->nodes.items[n];
    const tn_box *needed = tn_map_get(&regions, &tn_node_result(node)->id, sizeof(int));
    for (int k = 0; needed && k < node->inputs.count; k++) {
      tn_box operand = tn_operand_region(node, k, needed);
      add_region(&regions, tn_node_input(node, k), &operand);
    }
  }
  const tn_box *found = tn_map_get(&regions, &input->id, sizeof input->id);
  if (found) *region = *found;
  tn_arena_destroy(regions.arena);
  return found != NULL;
}
