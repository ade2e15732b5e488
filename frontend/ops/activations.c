// Activation functions.
#include <float.h>
#include <math.h>

#include "frontend/ops/elementwise.h"

static tn_value *import_relu(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_max(b, x, tn_scalar_like(b, x, 0));
}

static tn_value *import_clip_by_attributes(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  x = tn_max(b, x, tn_scalar_like(b, x, tn_float_attribute(node, "min", -FLT_MAX)));
  return tn_min(b, x, tn_scalar_like(b, x, tn_float_attribute(node, "max", FLT_MAX)));
}

// The upper bound comes last, so that it wins where the two cross.
static tn_value *import_clip(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  if (tn_has_input(node, 1)) x = tn_max(b, x, tn_scalar_input(node, 1));
  if (tn_has_input(node, 2)) x = tn_min(b, x, tn_scalar_input(node, 2));
  return x;
}

static tn_value *import_sigmoid(tn_builder *b, tn_onnx_node *node) {
  return tn_sigmoid(b, tn_input(node, 0));
}

static tn_value *scaled(tn_builder *b, tn_value *x, double factor) {
  return tn_mul(b, x, tn_scalar_like(b, x, factor));
}

// x/2 * (1 + erf(x / sqrt(2))), or with tanh(sqrt(2/pi) * (x + 0.044715 x^3)) for the erf
static tn_value *import_gelu(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *curve;
  if (tn_choice_attribute(node, "approximate", "none tanh")) {
    tn_value *cubic = tn_add(b, x, scaled(b, tn_mul(b, tn_mul(b, x, x), x), 0.044715));
    curve = tn_unary(b, TN_OP_TANH, scaled(b, cubic, sqrt(M_2_PI)));
  } else {
    curve = tn_unary(b, TN_OP_ERF, scaled(b, x, M_SQRT1_2));
  }
  curve = tn_add(b, curve, tn_scalar_like(b, x, 1));
  return tn_mul(b, scaled(b, x, 0.5), curve);
}

// Before opset 13, the axis and all after it count as one.
static tn_axes softmax_axes(const tn_onnx_node *node, int rank) {
  int axis = tn_axis_attribute(node, "axis", node->opset < 13 ? 1 : -1, rank);
  return tn_axes_between(axis, node->opset < 13 ? rank : axis + 1);
}

static tn_value *import_softmax(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_softmax(b, x, softmax_axes(node, x->type.rank));
}

static tn_value *import_log_softmax(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_axes axes = softmax_axes(node, x->type.rank);
  tn_value *shifted = tn_sub(b, x, tn_reduce(b, TN_OP_MAX, x, axes));
  return tn_sub(b, shifted, tn_log(b, tn_reduce(b, TN_OP_ADD, tn_exp(b, shifted), axes)));
}

const tn_onnx_op tn_onnx_activations[] = {
    {"Clip", .since = 1, TN_UNARY_ROW(import_clip_by_attributes), .attributes = "min max"},
    {"Clip", .since = 11, .inputs = {1, 3}, .widens = true, .import = import_clip},
    {"Gelu", .since = 20, TN_UNARY_ROW(import_gelu), .attributes = "approximate"},
    {"LogSoftmax", .since = 1, TN_UNARY_ROW(import_log_softmax), .attributes = "axis"},
    {"Relu", .since = 1, TN_UNARY_ROW(import_relu)},
    {"Sigmoid", .since = 1, TN_UNARY_ROW(import_sigmoid)},
    {"Softmax", .since = 1, TN_UNARY_ROW(import_softmax), .attributes = "axis"},
    {0},
};
