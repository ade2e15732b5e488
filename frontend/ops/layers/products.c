// Matrix products.
#include "frontend/ops/layers/products.h"

#include <math.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/layers/routing.h"
#include "ir/graph/build/iterate.h"

tn_value *tn_numpy_matmul(tn_builder *b, tn_value *x, tn_value *y) {
  bool is_row = x->type.rank == 1;
  bool is_column = y->type.rank == 1;
  if (x->type.rank == 0 || y->type.rank == 0) tn_refuse(b, "cannot multiply a scalar as a matrix");
  if (is_row) x = tn_unsqueeze(b, x, 1U << 0);
  if (is_column) y = tn_unsqueeze(b, y, 1U << 1);
  tn_value *product = tn_matmul(b, x, y);
  int rank = product->type.rank;
  tn_axes added = (is_row ? 1U << (rank - 2) : 0) | (is_column ? 1U << (rank - 1) : 0);
  return added ? tn_squeeze(b, product, added) : product;
}

static tn_value *import_matmul(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_numpy_matmul(b, x, tn_input(node, 1));
}

// From opset 29, the left operand may be a vector or a batch of matrices.
static tn_value *matrix_input(tn_builder *b, tn_onnx_node *node, int k, const char *transposed) {
  bool has_any_rank = k == 0 && node->opset >= 29;
  tn_value *x = has_any_rank ? tn_input(node, k) : tn_ranked_input(node, k, 2, 2);
  int last = x->type.rank - 1;
  return tn_int_attribute(node, transposed, 0) && last > 0 ? tn_move_axis(b, x, last, last - 1) : x;
}

// Whole factors scale integers exactly.
static tn_dtype scaling_dtype(tn_dtype dtype, double alpha, double beta) {
  if (tn_dtype_is(dtype, TN_FLOAT)) return dtype;
  return alpha == floor(alpha) && beta == floor(beta) ? TN_I64 : TN_F64;
}

// alpha * A * B + beta * C. As in BLAS, C is not read where beta is 0.
tn_value *tn_import_gemm(tn_builder *b, tn_onnx_node *node) {
  double alpha = tn_float_attribute(node, "alpha", 1);
  double beta = tn_float_attribute(node, "beta", 1);
  tn_value *left = matrix_input(b, node, 0, "transA");
  tn_value *result = tn_numpy_matmul(b, left, matrix_input(b, node, 1, "transB"));
  tn_type type = tn_type_of(result);
  tn_dtype dtype = scaling_dtype(type.dtype, alpha, beta);
  result = tn_times(b, tn_cast(b, result, dtype), alpha);
  if (tn_has_input(node, 2) && beta != 0) {
    tn_value *addend = tn_cast(b, tn_fit(b, tn_input(node, 2), &type), dtype);
    result = tn_add(b, result, tn_times(b, addend, beta));
  }
  return tn_cast(b, result, type.dtype);
}

typedef struct groups {
  tn_value *weights;
  tn_value *bias;  // May be NULL.
  bool is_transposed;
} groups;

static tn_value *multiply_group(tn_builder *b, tn_value *rows, const tn_dim *group, void *state) {
  const groups *g = state;
  tn_value *weights = tn_widen(b, tn_pick(b, g->weights, 0, group));
  tn_value *y = tn_matmul(b, rows, g->is_transposed ? tn_move_axis(b, weights, 0, 1) : weights);
  return g->bias ? tn_add(b, y, tn_widen(b, tn_pick(b, g->bias, 0, group))) : y;
}

static tn_value *chosen_groups(tn_builder *b, tn_onnx_node *node, const tn_value *x,
                               const tn_dim *count) {
  tn_value *indices = tn_ranked_input(node, 2, 2, 2);
  if (!tn_dtype_is(indices->type.dtype, TN_INTEGER)) tn_refuse(b, "the indices must be integers");
  tn_require_size(b, indices, 0, tn_size(x, 0), "the indices");
  indices = tn_cast(b, indices, TN_I64);
  tn_require(b, tn_dim_le(tn_extent(b, 1), count), "there are no groups");
  tn_require_within(b, tn_flatten(b, indices), tn_dim_offset(count, -1),
                    "an index is {}, but must be from 0 to {}");
  return indices;
}

// Only the weights of chosen groups are widened.
static tn_value *import_grouped_matmul(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, 2);
  groups g = {tn_ranked_input(node, 1, 3, 3),
              .is_transposed = tn_int_attribute(node, "transB", 0) != 0};
  tn_require_size(b, g.weights, g.is_transposed ? 2 : 1, tn_size(x, 1), "the weights");
  tn_routing routing = {.groups = tn_size(g.weights, 0), .work = multiply_group, .state = &g};
  if (tn_has_input(node, 3)) {
    g.bias = tn_ranked_input(node, 3, 2, 2);
    tn_require_size(b, g.bias, 0, routing.groups, "the bias");
    tn_require_size(b, g.bias, 1, tn_size(g.weights, g.is_transposed ? 1 : 2), "the bias");
  }
  routing.choices = chosen_groups(b, node, x, routing.groups);
  return tn_cast(b, tn_route(b, tn_widen(b, x), &routing), x->type.dtype);
}

const tn_onnx_op tn_onnx_products[] = {
    {"Gemm", .since = 1, .inputs = {2, 3}, .attributes = "alpha beta broadcast transA transB",
     .widens = true, .import = tn_import_gemm},
    {"GroupedMatMul", .since = 29, .inputs = {3, 4}, .attributes = "transB",
     .import = import_grouped_matmul, .note = "An index out of range is an error."},
    {"MatMul", .since = 1, .inputs = {2, 2}, .widens = true, .import = import_matmul},
    {0},
};
