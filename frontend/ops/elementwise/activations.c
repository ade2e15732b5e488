// Activation functions.
#include "frontend/ops/elementwise/activations.h"

#include <float.h>
#include <math.h>

#include "frontend/ops/elementwise/elementwise.h"

tn_value *tn_relu(tn_builder *b, tn_value *x) {
  return tn_max(b, x, tn_scalar_like(b, x, 0));
}

static tn_value *import_relu(tn_builder *b, tn_onnx_node *node) {
  return tn_relu(b, tn_input(node, 0));
}

static tn_value *below_zero(tn_builder *b, tn_value *x, tn_value *replacement) {
  return tn_select(b, tn_is_below(b, x, 0), replacement, x);
}

tn_value *tn_leaky_relu(tn_builder *b, tn_value *x, double alpha) {
  return below_zero(b, x, tn_times(b, x, alpha));
}

static tn_value *import_leaky_relu(tn_builder *b, tn_onnx_node *node) {
  return tn_leaky_relu(b, tn_input(node, 0), tn_float_attribute(node, "alpha", 0.01F));
}

// Before opset 7, a vector of slopes runs along the channels.
static tn_value *import_prelu(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *slope = tn_input(node, 1);
  tn_type shape = tn_type_of(x);
  if (node->opset < 7 && slope->type.rank == 1 && shape.rank > 2)
    slope = tn_unsqueeze(b, slope, tn_axes_between(1, shape.rank - 1));
  return below_zero(b, x, tn_mul(b, x, tn_fit(b, slope, &shape)));
}

tn_value *tn_thresholded_relu(tn_builder *b, tn_value *x, double alpha) {
  tn_value *passes = tn_lt(b, tn_scalar_like(b, x, alpha), x);
  return tn_select(b, passes, x, tn_scalar_like(b, x, 0));
}

static tn_value *import_thresholded_relu(tn_builder *b, tn_onnx_node *node) {
  return tn_thresholded_relu(b, tn_input(node, 0), tn_float_attribute(node, "alpha", 1));
}

tn_value *tn_elu(tn_builder *b, tn_value *x, double alpha) {
  return below_zero(b, x, tn_times(b, tn_unary(b, TN_OP_EXPM1, x), alpha));
}

static tn_value *import_elu(tn_builder *b, tn_onnx_node *node) {
  return tn_elu(b, tn_input(node, 0), tn_float_attribute(node, "alpha", 1));
}

tn_value *tn_selu(tn_builder *b, tn_value *x, double alpha, double gamma) {
  return tn_times(b, tn_elu(b, x, alpha), gamma);
}

static tn_value *import_selu(tn_builder *b, tn_onnx_node *node) {
  double alpha = tn_float_attribute(node, "alpha", node->opset < 6 ? 1.6732F : 1.6732632F);
  double gamma = tn_float_attribute(node, "gamma", node->opset < 6 ? 1.0507F : 1.050701F);
  return tn_selu(b, tn_input(node, 0), alpha, gamma);
}

static tn_value *import_celu(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *alpha = tn_scalar_like(b, x, tn_float_attribute(node, "alpha", 1));
  return below_zero(b, x, tn_mul(b, tn_unary(b, TN_OP_EXPM1, tn_div(b, x, alpha)), alpha));
}

// Integers are compared as real numbers, and wrap where the bias takes them out of range. A whole
// bias shifts them exactly.
static tn_value *import_shrink(tn_builder *b, tn_onnx_node *node) {
  tn_value *given = tn_input(node, 0);
  tn_dtype dtype = given->type.dtype;
  bool is_integer = tn_dtype_is(dtype, TN_INTEGER);
  double bias = tn_float_attribute(node, "bias", 0);
  double limit = tn_float_attribute(node, "lambd", 0.5);
  tn_value *real = is_integer ? tn_cast(b, given, TN_F64) : given;
  tn_value *x = is_integer && bias == floor(bias) ? tn_cast(b, given, TN_I64) : real;
  tn_value *is_high = tn_lt(b, tn_scalar_like(b, real, limit), real);
  tn_value *lowered = tn_plus(b, x, -bias);
  tn_value *raised = tn_plus(b, x, bias);
  tn_value *rest = tn_select(b, is_high, lowered, tn_scalar_like(b, x, 0));
  tn_value *y = tn_select(b, tn_is_below(b, real, -limit), raised, rest);
  if (is_integer && dtype != TN_U64) y = tn_cast(b, y, TN_I64);
  return tn_cast(b, y, dtype);
}

static tn_value *import_clip_by_attributes(tn_builder *b, tn_onnx_node *node) {
  double widest = node->opset < 6 ? INFINITY : FLT_MAX;
  double low = tn_float_attribute(node, "min", -widest);
  return tn_clamp(b, tn_input(node, 0), low, tn_float_attribute(node, "max", widest));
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

tn_value *tn_swish(tn_builder *b, tn_value *x, double alpha) {
  return tn_mul(b, x, tn_sigmoid(b, tn_times(b, x, alpha)));
}

static tn_value *import_swish(tn_builder *b, tn_onnx_node *node) {
  return tn_swish(b, tn_input(node, 0), tn_float_attribute(node, "alpha", 1));
}

tn_value *tn_hard_sigmoid(tn_builder *b, tn_value *x, double alpha, double beta) {
  tn_value *line = tn_plus(b, tn_times(b, x, alpha), beta);
  line = tn_min(b, line, tn_scalar_like(b, x, 1));
  return tn_max(b, line, tn_scalar_like(b, x, 0));
}

static tn_value *import_hard_sigmoid(tn_builder *b, tn_onnx_node *node) {
  double alpha = tn_float_attribute(node, "alpha", 0.2F);
  return tn_hard_sigmoid(b, tn_input(node, 0), alpha, tn_float_attribute(node, "beta", 0.5));
}

tn_value *tn_hard_swish(tn_builder *b, tn_value *x) {
  return tn_mul(b, x, tn_hard_sigmoid(b, x, 1.0 / 6, 0.5));
}

static tn_value *import_hard_swish(tn_builder *b, tn_onnx_node *node) {
  return tn_hard_swish(b, tn_input(node, 0));
}

// log(1 + e^x) = max(x, 0) + log(1 + e^-|x|)
tn_value *tn_softplus(tn_builder *b, tn_value *x) {
  tn_value *rest = tn_unary(b, TN_OP_LOG1P, tn_exp(b, tn_neg(b, tn_abs(b, x))));
  return tn_add(b, tn_max(b, x, tn_scalar_like(b, x, 0)), rest);
}

static tn_value *import_softplus(tn_builder *b, tn_onnx_node *node) {
  return tn_softplus(b, tn_input(node, 0));
}

tn_value *tn_softsign(tn_builder *b, tn_value *x) {
  return tn_div(b, x, tn_plus(b, tn_abs(b, x), 1));
}

static tn_value *import_softsign(tn_builder *b, tn_onnx_node *node) {
  return tn_softsign(b, tn_input(node, 0));
}

// tanh(softplus(x)) = n / (n + 2) with n = e^x * (e^x + 2), which rounds to 1 from x = 20 on.
static tn_value *import_mish(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *power = tn_exp(b, tn_min(b, x, tn_scalar_like(b, x, 20)));
  tn_value *n = tn_mul(b, power, tn_plus(b, power, 2));
  return tn_mul(b, x, tn_div(b, n, tn_plus(b, n, 2)));
}

// x/2 * (1 + erf(x / sqrt(2))), or with tanh(sqrt(2/pi) * (x + 0.044715 x^3)) for the erf
tn_value *tn_gelu(tn_builder *b, tn_value *x, bool approximates) {
  tn_value *curve;
  if (approximates) {
    tn_value *cubic = tn_add(b, x, tn_times(b, tn_mul(b, tn_mul(b, x, x), x), 0.044715));
    curve = tn_unary(b, TN_OP_TANH, tn_times(b, cubic, sqrt(M_2_PI)));
  } else {
    curve = tn_unary(b, TN_OP_ERF, tn_times(b, x, M_SQRT1_2));
  }
  curve = tn_add(b, curve, tn_scalar_like(b, x, 1));
  return tn_mul(b, tn_times(b, x, 0.5), curve);
}

static tn_value *import_gelu(tn_builder *b, tn_onnx_node *node) {
  return tn_gelu(b, tn_input(node, 0), tn_choice_attribute(node, "approximate", "none tanh"));
}

// The activated gate times input 1, which is not broadcast.
static tn_value *gated(tn_builder *b, tn_onnx_node *node, tn_value *gate) {
  tn_type shape = tn_type_of(gate);
  tn_value *x = tn_ranked_input(node, 1, shape.rank, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++)
    tn_require_size(b, x, axis, shape.dims[axis], "the second input");
  return tn_mul(b, gate, x);
}

static tn_value *import_geglu(tn_builder *b, tn_onnx_node *node) {
  return gated(b, node, import_gelu(b, node));
}

static tn_value *import_swiglu(tn_builder *b, tn_onnx_node *node) {
  return gated(b, node, import_swish(b, node));
}

tn_axes tn_softmax_axes(int axis, int rank, int64_t opset) {
  return tn_axes_between(axis, opset < 13 ? rank : axis + 1);
}

static tn_axes softmax_axes(const tn_onnx_node *node, int rank) {
  int axis = tn_axis_attribute(node, "axis", node->opset < 13 ? 1 : -1, rank);
  return tn_softmax_axes(axis, rank, node->opset);
}

static tn_value *import_softmax(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_softmax(b, x, softmax_axes(node, x->type.rank));
}

static tn_value *import_log_softmax(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_log_softmax(b, x, softmax_axes(node, x->type.rank));
}

// Marks the first maximum. As in ArgMax, NaN is the largest.
static tn_value *import_hardmax(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type shape = tn_type_of(x);
  tn_axes axes = softmax_axes(node, shape.rank);
  const tn_dim *place = tn_extent(b, 0);
  for (int k = 0; k < shape.rank; k++)
    if (tn_axes_has(axes, k))
      place = tn_dim_add(tn_dim_mul(place, shape.dims[k]), tn_dim_index(k, shape.dims[k]));
  tn_value *places = tn_iota(b, &shape, place);
  tn_value *found = tn_eq(b, x, tn_reduce(b, TN_OP_MAX, x, axes));
  found = tn_or(b, found, tn_is_nan(b, x));
  tn_value *candidates = tn_select(b, found, places, tn_scalar_int(b, TN_I64, INT64_MAX));
  return tn_cast(b, tn_eq(b, places, tn_reduce(b, TN_OP_MIN, candidates, axes)), shape.dtype);
}

const tn_onnx_op tn_onnx_activations[] = {
    {"Celu", .since = 12, TN_UNARY_ROW(import_celu), .attributes = "alpha"},
    {"Clip", .since = 1, TN_UNARY_ROW(import_clip_by_attributes), .attributes = "min max"},
    {"Clip", .since = 11, .inputs = {1, 3}, .widens = true, .import = import_clip,
     .note = "An infinity passes a bound that is left out, as in ONNX's reference and PyTorch."},
    {"Elu", .since = 1, TN_UNARY_ROW(import_elu), .attributes = "alpha"},
    {"GeGLU", .since = 29, .inputs = {2, 2}, .attributes = "approximate", .widens = true,
     .import = import_geglu},
    {"Gelu", .since = 20, TN_UNARY_ROW(import_gelu), .attributes = "approximate"},
    {"HardSigmoid", .since = 1, TN_UNARY_ROW(import_hard_sigmoid), .attributes = "alpha beta"},
    {"HardSwish", .since = 14, TN_UNARY_ROW(import_hard_swish)},
    {"Hardmax", .since = 1, TN_UNARY_ROW(import_hardmax), .attributes = "axis"},
    {"LeakyRelu", .since = 1, TN_UNARY_ROW(import_leaky_relu), .attributes = "alpha"},
    {"LogSoftmax", .since = 1, TN_UNARY_ROW(import_log_softmax), .attributes = "axis"},
    {"Mish", .since = 18, TN_UNARY_ROW(import_mish)},
    {"PRelu", .since = 1, .inputs = {2, 2}, .widens = true, .import = import_prelu},
    {"Relu", .since = 1, TN_UNARY_ROW(import_relu)},
    {"Selu", .since = 1, TN_UNARY_ROW(import_selu), .attributes = "alpha gamma"},
    {"Shrink", .since = 9, TN_UNARY_ROW(import_shrink), .attributes = "bias lambd"},
    {"Sigmoid", .since = 1, TN_UNARY_ROW(import_sigmoid)},
    {"Softmax", .since = 1, TN_UNARY_ROW(import_softmax), .attributes = "axis"},
    {"Softplus", .since = 1, TN_UNARY_ROW(import_softplus)},
    {"Softsign", .since = 1, TN_UNARY_ROW(import_softsign)},
    {"SwiGLU", .since = 28, .inputs = {2, 2}, .attributes = "alpha", .widens = true,
     .import = import_swiglu},
    {"Swish", .since = 24, TN_UNARY_ROW(import_swish), .attributes = "alpha"},
    {"ThresholdedRelu", .since = 1, TN_UNARY_ROW(import_thresholded_relu), .attributes = "alpha"},
    {0},
};
