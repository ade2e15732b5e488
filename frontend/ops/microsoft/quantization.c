// ONNX Runtime's 8-bit operators. Products are exact in int32, as in MatMulInteger. The others
// dequantize, work in float32 and quantize.
#include "frontend/ops/elementwise/activations.h"
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/layers/pooling.h"
#include "frontend/ops/microsoft/microsoft.h"

static tn_value *optional_scalar(tn_onnx_node *node, int k) {
  return tn_has_input(node, k) ? tn_scalar_input(node, k) : NULL;
}

// ---- Products

static tn_value *import_dynamic_matmul(tn_builder *b, tn_onnx_node *node) {
  enum { A, B, B_SCALE, B_ZERO, BIAS };
  tn_quantized x = tn_quantize_dynamically(b, tn_input(node, A));
  return tn_add_bias(b, node, BIAS, tn_scaled_product(b, node, x, B, B_SCALE, B_ZERO));
}

static tn_value *import_matmul_to_float(tn_builder *b, tn_onnx_node *node) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  tn_quantized x = {tn_input(node, A), tn_input(node, A_SCALE), optional_scalar(node, A_ZERO)};
  tn_value *y = tn_add_bias(b, node, BIAS, tn_scaled_product(b, node, x, B, B_SCALE, B_ZERO));
  return tn_cast(b, y, x.scale->type.dtype);
}

static tn_value *matrix_input(tn_builder *b, tn_onnx_node *node, int k, const char *transposed) {
  tn_value *x = tn_ranked_input(node, k, 2, 2);
  return tn_int_attribute(node, transposed, 0) ? tn_move_axis(b, x, 1, 0) : x;
}

static tn_value *import_gemm(tn_builder *b, tn_onnx_node *node) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
  tn_value *x = matrix_input(b, node, A, "transA"), *w = matrix_input(b, node, B, "transB");
  x = tn_centered(b, x, optional_scalar(node, A_ZERO));
  tn_value *sums = tn_matmul(b, x, tn_centered(b, w, tn_per_line(b, node, B_ZERO, w, 1)));
  if (tn_has_input(node, C)) sums = tn_add(b, sums, tn_fit(b, tn_input(node, C), &sums->type));
  double alpha = tn_float_attribute(node, "alpha", 1);
  tn_value *factor = tn_times(b, tn_scalar_input(node, A_SCALE), alpha);
  factor = tn_mul(b, factor, tn_fit(b, tn_ranked_input(node, B_SCALE, 0, 1), &sums->type));
  sums = tn_cast(b, sums, TN_F32);
  if (!tn_has_input(node, Y_SCALE) && !tn_has_input(node, Y_ZERO)) return tn_mul(b, sums, factor);
  factor = tn_div(b, factor, tn_scalar_input(node, Y_SCALE));
  tn_value *zero_point = tn_scalar_input(node, Y_ZERO);
  return tn_to_integer(b, tn_mul(b, sums, factor), zero_point, zero_point->type.dtype);
}

// ---- The QLinear operators

// Input k, whose scale and zero point follow it.
static tn_value *real_input(tn_builder *b, tn_onnx_node *node, int k) {
  tn_value *steps = tn_centered(b, tn_input(node, k), optional_scalar(node, k + 2));
  steps = tn_cast(b, steps, TN_F32);
  return tn_mul(b, steps, tn_scalar_input(node, k + 1));
}

// y under the scale at input k and the zero point after it, in the type of input `like`.
static tn_value *quantized(tn_builder *b, tn_onnx_node *node, tn_value *y, int k, int like) {
  tn_dtype dtype = tn_input(node, like)->type.dtype;
  tn_value *steps = tn_div(b, y, tn_scalar_input(node, k));
  return tn_to_integer(b, steps, optional_scalar(node, k + 1), dtype);
}

static tn_value *import_binary(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = real_input(b, node, 0);
  tn_value *y = tn_binary(b, (tn_op)node->op->variant, x, real_input(b, node, 3));
  return quantized(b, node, y, 6, 0);
}

static tn_value *import_sigmoid(tn_builder *b, tn_onnx_node *node) {
  return quantized(b, node, tn_sigmoid(b, real_input(b, node, 0)), 3, 0);
}

static tn_value *import_leaky_relu(tn_builder *b, tn_onnx_node *node) {
  double alpha = tn_float_attribute(node, "alpha", 0.01F);
  return quantized(b, node, tn_leaky_relu(b, real_input(b, node, 0), alpha), 3, 0);
}

static tn_value *import_softmax(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = real_input(b, node, 0);
  int64_t opset = tn_count_attribute(node, "opset", 0)->value;
  int axis = tn_axis_attribute(node, "axis", -1, x->type.rank);
  return quantized(b, node, tn_softmax(b, x, tn_softmax_axes(axis, x->type.rank, opset)), 3, 0);
}

static tn_value *import_concat(tn_builder *b, tn_onnx_node *node) {
  if (node->input_count % 3 != 2) tn_refuse(b, "each tensor needs a scale and a zero point");
  int count = node->input_count / 3;
  tn_value **parts = TN_NEW_ARRAY(b->graph->arena, tn_value *, count);
  for (int k = 0; k < count; k++)
    parts[k] = quantized(b, node, real_input(b, node, 2 + (3 * k)), 0, 1);
  tn_need_attribute(node, "axis");
  return tn_concat(b, parts, count, tn_axis_attribute(node, "axis", 0, parts[0]->type.rank));
}

static tn_value *import_where(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = real_input(b, node, 1), *y = real_input(b, node, 4);
  return quantized(b, node, tn_select(b, tn_input(node, 0), x, y), 7, 1);
}

enum { WINDOWED, GLOBAL };

static tn_value *import_average_pool(tn_builder *b, tn_onnx_node *node) {
  int rank = tn_ranked_input(node, 0, 3, TN_MAX_RANK)->type.rank;
  bool channels_last = tn_int_attribute(node, "channels_last", 0) != 0;
  tn_value *x = real_input(b, node, 0);
  if (channels_last) x = tn_move_axis(b, x, rank - 1, 1);
  x = node->op->variant == GLOBAL ? tn_mean(b, x, tn_axes_between(TN_FIRST_SPATIAL_AXIS, rank))
                                  : tn_average_pool(b, node, x);
  if (channels_last) x = tn_move_axis(b, x, 1, rank - 1);
  return quantized(b, node, x, 3, 0);
}

const tn_onnx_op tn_onnx_microsoft_quantization[] = {
    {"DequantizeLinear", TN_MICROSOFT, .inputs = {2, 3}, .attributes = "axis",
     .import = tn_import_dequantize},
    {"DynamicQuantizeMatMul", TN_MICROSOFT, .inputs = {3, 5}, .import = import_dynamic_matmul},
    {"MatMulIntegerToFloat", TN_MICROSOFT, .inputs = {4, 7}, .import = import_matmul_to_float,
     .note = "`A` has one zero point."},
    {"QGemm", TN_MICROSOFT, .inputs = {2, 9}, .attributes = "alpha transA transB",
     .import = import_gemm},
    {"QLinearAdd", TN_MICROSOFT, .inputs = {2, 8}, .import = import_binary, .variant = TN_OP_ADD},
    {"QLinearAveragePool", TN_MICROSOFT, .inputs = {2, 5},
     .attributes = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     .import = import_average_pool},
    {"QLinearConcat", TN_MICROSOFT, .inputs = {5, TN_VARIADIC}, .attributes = "axis",
     .import = import_concat},
    {"QLinearGlobalAveragePool", TN_MICROSOFT, .inputs = {5, 5}, .attributes = "channels_last",
     .import = import_average_pool, .variant = GLOBAL},
    {"QLinearLeakyRelu", TN_MICROSOFT, .inputs = {2, 5}, .attributes = "alpha",
     .import = import_leaky_relu},
    {"QLinearMul", TN_MICROSOFT, .inputs = {2, 8}, .import = import_binary, .variant = TN_OP_MUL},
    {"QLinearSigmoid", TN_MICROSOFT, .inputs = {2, 5}, .import = import_sigmoid},
    {"QLinearSoftmax", TN_MICROSOFT, .inputs = {2, 5}, .attributes = "axis opset",
     .import = import_softmax},
    {"QLinearWhere", TN_MICROSOFT, .inputs = {9, 9}, .import = import_where},
    {"QuantizeLinear", TN_MICROSOFT, .inputs = {2, 3}, .attributes = "axis",
     .import = tn_import_quantize},
    {0},
};
