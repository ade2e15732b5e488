// Determinants and inverses of square matrices, which the runtime finds by elimination in float64.
#include "frontend/ops/microsoft/microsoft.h"

// The input as [count, n, n].
static tn_value *square_matrices(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  tn_type shape = tn_type_of(x);
  const tn_dim *side = shape.dims[shape.rank - 2];
  tn_require_size(b, x, shape.rank - 1, side, "the input");
  const tn_dim *count = tn_dim_product(b->graph->dims, shape.dims, shape.rank - 2);
  return tn_reshape(b, x, &(tn_type){.rank = 3, .dims = {count, side, side}});
}

static tn_value *import_det(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_cast(b, square_matrices(b, node), TN_F64);
  tn_type batch = tn_type_of(tn_input(node, 0));
  batch.rank -= 2;
  tn_type results[] = {{TN_F64, 1, {tn_size(x, 0)}}, {TN_F64, 2, {tn_size(x, 1), tn_size(x, 1)}}};
  tn_node *call = tn_call_builtin(b, TN_BUILTIN_DETERMINANT, &x, 1, results, 2);
  return tn_cast(b, tn_reshape(b, tn_node_result(call), &batch), batch.dtype);
}

static tn_value *import_inverse(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = square_matrices(b, node);
  if (!tn_dtype_is(x->type.dtype, TN_FLOAT)) tn_refuse(b, "the input must hold floats");
  const tn_dim *side = tn_size(x, 1);
  tn_type results[] = {tn_type_of(x),
                       {TN_F64, 2, {tn_dim_offset(side, 1), tn_dim_offset(side, TN_ROW_MARGIN)}}};
  tn_node *call = tn_call_builtin(b, TN_BUILTIN_INVERT, &x, 1, results, 2);
  tn_type shape = tn_type_of(tn_input(node, 0));
  return tn_reshape(b, tn_node_result(call), &shape);
}

const tn_onnx_op tn_onnx_elimination[] = {
    {"Det", .since = 11, .inputs = {1, 1}, .import = import_det},
    {"Inverse", TN_MICROSOFT, .inputs = {1, 1}, .widens = true, .import = import_inverse,
     .note = "A singular matrix gives infinities and NaN."},
    {0},
};
