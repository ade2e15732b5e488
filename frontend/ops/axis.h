// frontend/ops/axis.h: spellings for operators that work along one axis.
#ifndef TENON_FRONTEND_OPS_AXIS_H
#define TENON_FRONTEND_OPS_AXIS_H

#include "frontend/operator.h"

// 0, 1, ..., count - 1, as i64[count].
static inline tn_value *tn_count_up(tn_builder *b, const tn_dim *count) {
  return tn_count_along(b, 0, 1, count);
}
// [row, count]: counts up from each element of `starts`.
tn_value *tn_count_from(tn_builder *b, tn_value *starts, const tn_dim *count);
// A vector as an element-wise operand that runs along one axis of `rank`.
tn_value *tn_along(tn_builder *b, tn_value *vector, int axis, int rank);
// `count` elements from `start`, which the caller has required to lie inside x.
tn_value *tn_part(tn_builder *b, tn_value *x, int axis, int64_t start, const tn_dim *count);
// out[i] = x[i + offset] along `axis`, or `fill` past either end.
tn_value *tn_neighbours(tn_builder *b, tn_value *x, int axis, int offset, tn_value *fill);
tn_value *tn_flatten(tn_builder *b, tn_value *x);
// The shape as [all before, axis, all after]. The axis is in range, but may be known only at run
// time.
tn_type tn_shape_around(tn_builder *b, const tn_type *shape, const tn_dim *axis);
// The axis that input k holds, counted from the front.
const tn_dim *tn_axis_input(tn_builder *b, tn_onnx_node *node, int k, int rank);
// Requires each element of an i64 vector to lie in [0, high]. The message has a "{}" for an
// element that does not, and one for `high`.
void tn_require_within(tn_builder *b, tn_value *x, const tn_dim *high, const char *message);

#endif
