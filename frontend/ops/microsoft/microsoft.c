// Where ONNX Runtime's schemas leave a point open, its CPU kernels decide.
#include "frontend/ops/microsoft/microsoft.h"

#include "frontend/ops/layers/attention.h"
#include "frontend/ops/layers/products.h"

void tn_forbid_attribute(tn_builder *b, const tn_onnx_node *node, const char *name) {
  if (tn_int_attribute(node, name, 0))
    tn_unsupported(b, "attribute '%s' is not supported, unless it is 0", name);
}

void tn_forbid_input(tn_builder *b, const tn_onnx_node *node, int k, const char *name) {
  if (tn_has_input(node, k)) tn_unsupported(b, "input '%s' is not supported", name);
}

tn_value *tn_row_input(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x,
                       const char *name) {
  if (x->type.rank == 0) tn_refuse(b, "%s cannot apply to a scalar", name);
  tn_value *row = tn_ranked_input(node, k, 1, 1);
  tn_require_size(b, row, 0, tn_size(x, x->type.rank - 1), name);
  return tn_widen(b, row);
}

tn_value *tn_add_bias(tn_builder *b, tn_onnx_node *node, int k, tn_value *x) {
  return tn_has_input(node, k) ? tn_add(b, x, tn_row_input(b, node, k, x, "the bias")) : x;
}

// x broadcasts to [batch, head, query, key, feature], and is multiplied by the keys or the values.
enum { KEY = TOKEN + 1 };
static tn_value *sum_over_pairs(tn_builder *b, tn_value *x, tn_value *cache, int axis) {
  tn_value *terms = tn_mul(b, x, tn_unsqueeze(b, cache, 1U << TOKEN));
  return tn_squeeze(b, tn_reduce(b, TN_OP_ADD, terms, 1U << axis), 1U << axis);
}

tn_value *tn_attention_scores(tn_builder *b, const tn_onnx_node *node, tn_value *q, tn_value *k,
                              bool is_step) {
  tn_require_size(b, k, BATCH, tn_size(q, BATCH), "the keys");
  double scale = tn_float_attribute(node, "scale", 0);
  q = scale == 0 ? tn_scale_by_features(b, q) : tn_times(b, q, scale);
  if (!is_step) return tn_matmul(b, q, tn_move_axis(b, k, TOKEN, FEATURE));
  tn_require_size(b, k, FEATURE, tn_size(q, FEATURE), "the keys");
  return sum_over_pairs(b, tn_unsqueeze(b, q, 1U << KEY), k, RANK);
}

tn_value *tn_weigh_values(tn_builder *b, tn_value *weights, tn_value *v, bool is_step) {
  if (!is_step) return tn_matmul(b, weights, v);
  return sum_over_pairs(b, tn_unsqueeze(b, weights, 1U << RANK), v, KEY);
}

// The scales broadcast against the product, like those of the Mul that these operators absorbed.
tn_value *tn_quantized_product(tn_builder *b, tn_quantized x, tn_quantized w) {
  tn_value *left = tn_centered(b, x.values, x.zero_point);
  tn_value *right = tn_centered(b, w.values, w.zero_point);
  tn_value *sums = tn_cast(b, tn_numpy_matmul(b, left, right), TN_F32);
  tn_value *factor = tn_widen(b, w.scale);
  factor = tn_mul(b, tn_widen(b, x.scale), factor);
  return tn_mul(b, sums, tn_fit(b, factor, &sums->type));
}

tn_value *tn_scaled_product(tn_builder *b, tn_onnx_node *node, tn_quantized x, int weights,
                            int scale, int zero_point) {
  tn_quantized w = {tn_input(node, weights), .scale = tn_input(node, scale)};
  w.zero_point = tn_per_line(b, node, zero_point, w.values, 1);
  return tn_quantized_product(b, x, w);
}
