// Views along one axis, and checks on what an operator is given for one.
#include "frontend/ops/axis.h"

tn_value *tn_count_from(tn_builder *b, tn_value *starts, const tn_dim *count) {
  tn_value *column = tn_unsqueeze(b, tn_flatten(b, tn_cast(b, starts, TN_I64)), 1U << 1);
  return tn_add(b, column, tn_count_along(b, 1, 2, count));
}

tn_value *tn_along(tn_builder *b, tn_value *vector, int axis, int rank) {
  return tn_unsqueeze(b, vector, tn_axes_between(0, rank) & ~(1U << axis));
}

tn_value *tn_part(tn_builder *b, tn_value *x, int axis, int64_t start, const tn_dim *count) {
  return tn_slice(b, x, axis, tn_extent(b, start), count, tn_extent(b, 1));
}

tn_value *tn_neighbours(tn_builder *b, tn_value *x, int axis, int offset, tn_value *fill) {
  tn_type shape = tn_type_of(x);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] = tn_dim_offset(map[axis], offset);
  return tn_reindex(b, x, &shape, map, fill);
}

tn_value *tn_flatten(tn_builder *b, tn_value *x) {
  tn_type type = tn_type_of(x);
  return tn_reshape(b, x, &(tn_type){.rank = 1, .dims = {tn_type_count(b->graph->dims, &type)}});
}

tn_type tn_shape_around(tn_builder *b, const tn_type *shape, const tn_dim *axis) {
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *before = one, *size = one, *after = one;
  for (int k = 0; k < shape->rank; k++) {
    const tn_dim *here = tn_extent(b, k), *extent = shape->dims[k];
    before = tn_dim_mul(before, tn_dim_select(tn_dim_lt(here, axis), extent, one));
    size = tn_dim_select(tn_dim_eq(here, axis), extent, size);
    after = tn_dim_mul(after, tn_dim_select(tn_dim_lt(axis, here), extent, one));
  }
  return (tn_type){shape->dtype, 3, {before, size, after}};
}

const tn_dim *tn_axis_input(tn_builder *b, tn_onnx_node *node, int k, int rank) {
  const tn_dim *axis = tn_dim_input(node, k);
  return tn_axis_list_of(b, (tn_dim_list){&axis, 1}, rank).axes.items[0];
}

void tn_require_within(tn_builder *b, tn_value *x, const tn_dim *high, const char *message) {
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *least = tn_reduce(b, TN_OP_MIN, x, 1U << 0);
  tn_value *most = tn_max(b, tn_reduce(b, TN_OP_MAX, x, 1U << 0), zero);
  const tn_dim *worst = tn_bind(b, tn_select(b, tn_lt(b, least, zero), least, most), "position",
                                (tn_range){INT64_MIN, INT64_MAX});
  tn_require(b, tn_dim_le(tn_extent(b, 0), worst), message, worst, high);
  tn_require(b, tn_dim_le(worst, high), message, worst, high);
}
