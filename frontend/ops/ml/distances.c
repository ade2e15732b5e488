// The distance from each row of one matrix to each row of another, and the cheapest path through
// such a table.
#include "frontend/ops/microsoft/microsoft.h"

static tn_value *squared_lengths(tn_builder *b, tn_value *x, int axis) {
  return tn_reduce(b, TN_OP_ADD, tn_mul(b, x, x), 1U << axis);
}

// |x - y|² = |x|² - 2 x·y + |y|² makes a matrix product of it, but cancels for near rows. So it is
// taken in float64, as by scikit-learn. The error is then less than that of rounding x to float32.
static tn_value *import_distances(tn_builder *b, tn_onnx_node *node) {
  bool takes_root = tn_choice_attribute(node, "metric", "sqeuclidean euclidean");
  tn_value *x = tn_ranked_input(node, 0, 2, 2), *y = tn_ranked_input(node, 1, 2, 2);
  tn_dtype dtype = x->type.dtype;
  tn_require_size(b, x, 1, tn_size(y, 1), "input 'A'");
  x = tn_cast(b, x, TN_F64);
  y = tn_move_axis(b, tn_cast(b, y, TN_F64), 0, 1);
  tn_value *rows = squared_lengths(b, x, 1), *columns = squared_lengths(b, y, 0);
  tn_value *squares = tn_add(b, tn_matmul(b, x, tn_times(b, y, -2)), columns);
  squares = tn_cast(b, tn_add(b, squares, rows), dtype);
  squares = tn_max(b, squares, tn_scalar_like(b, squares, 0));
  return takes_root ? tn_sqrt(b, squares) : squares;
}

static tn_value *import_warping(tn_builder *b, tn_onnx_node *node) {
  tn_value *costs = tn_ranked_input(node, 0, 2, 3);
  costs = tn_cast(b, tn_squeeze(b, costs, costs->type.rank == 3), TN_F32);
  const tn_dim *rows = tn_size(costs, 0), *columns = tn_size(costs, 1);
  const tn_dim *room = tn_dim_add(rows, columns);
  tn_type results[] = {{TN_I32, 2, {tn_extent(b, 2), room}},
                       {.dtype = TN_I64},
                       {TN_U8, 2, {rows, columns}},
                       {TN_F64, 1, {columns}}};
  tn_node *call = tn_call_builtin(b, TN_BUILTIN_WARP, &costs, 1, results, TN_COUNT_OF(results));
  const tn_dim *length = tn_bind_up_to(b, call->results.items[1], "path", room);
  return tn_slice(b, tn_node_result(call), 1, tn_dim_sub(room, length), length, tn_extent(b, 1));
}

const tn_onnx_op tn_onnx_ml_distances[] = {
    {"CDist", TN_MICROSOFT, .inputs = {2, 2}, .attributes = "metric", .widens = true,
     .import = import_distances},
    {"DynamicTimeWarping", TN_MICROSOFT, .inputs = {1, 1}, .import = import_warping},
    {0},
};
