#include "frontend/ops/axis.h"

tn_value *tn_count_up(tn_builder *b, const tn_dim *count) {
  return tn_iota(b, &(tn_type){.rank = 1, .dims = {count}}, tn_dim_index(0, count));
}

tn_value *tn_along(tn_builder *b, tn_value *vector, int axis, int rank) {
  return tn_unsqueeze(b, vector, tn_axes_between(0, rank) & ~(1U << axis));
}

tn_value *tn_part(tn_builder *b, tn_value *x, int axis, int64_t start, const tn_dim *count) {
  return tn_slice(b, x, axis, tn_extent(b, start), count, tn_extent(b, 1));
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
