// Linear quantization: real = (quantized - zero point) * scale.
//
// Quantizing rounds ties to even before the zero point is added, and leaves saturation to the
// cast. Products are exact in int32.
#include "frontend/ops/layers/quantization.h"

#include "frontend/import/half.h"
#include "frontend/ops/axis.h"
#include "frontend/ops/elementwise/casts.h"
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/layers/products.h"
#include "frontend/ops/microsoft/microsoft.h"

tn_value *tn_to_integer(tn_builder *b, tn_value *steps, tn_value *zero_point, tn_dtype dtype) {
  steps = tn_unary(b, TN_OP_ROUND, steps);
  if (zero_point) steps = tn_add(b, steps, tn_cast(b, zero_point, steps->type.dtype));
  return tn_cast(b, steps, dtype);
}

// ---- Scales and zero points, as element-wise operands for x

static bool is_single(const tn_value *parameter) {
  tn_type type = tn_type_of(parameter);
  return tn_type_static_count(&type) == 1;
}

// A scalar, or a vector with one element or one for each position on `axis`.
static tn_value *per_axis(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x, int axis) {
  tn_value *parameter = tn_ranked_input(node, k, 0, 1);
  if (is_single(parameter)) return tn_scalar_input(node, k);
  return tn_fit(b, tn_along(b, parameter, axis, x->type.rank), &x->type);
}

static tn_value *per_block(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x, int axis) {
  const tn_dim *block = tn_extent(b, tn_int_attribute(node, "block_size", 0));
  block = tn_bounded(b, block, 1, TN_MAX_EXTENT, "attribute 'block_size'");
  tn_type shape = tn_type_of(x);
  tn_value *parameter = tn_ranked_input(node, k, shape.rank, shape.rank);
  for (int other = 0; other < shape.rank; other++) {
    const tn_dim *size = shape.dims[other];
    tn_require_size(b, parameter, other, other == axis ? tn_dim_ceil_div(size, block) : size,
                    k == 1 ? "the scale" : "the zero point");
  }
  return tn_repeat_blocks(b, parameter, axis, block, shape.dims[axis]);
}

// At the granularity that the attributes and its shape say; NULL where it is left out.
static tn_value *parameter_for(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x) {
  if (!tn_has_input(node, k)) return NULL;
  int rank = x->type.rank;
  // Where the axis is none of x's, as the default is none of a vector's, it goes unused.
  int64_t axis = tn_int_attribute(node, "axis", 1);
  if (is_single(tn_input(node, k)) || (rank <= 1 && axis == 1)) return tn_scalar_input(node, k);
  bool blocked = tn_int_attribute(node, "block_size", 0) != 0;
  return (blocked ? per_block : per_axis)(b, node, k, x, tn_axis(b, axis, rank));
}

// 0 means that the attribute is not set.
static tn_dtype chosen_dtype(const tn_onnx_node *node, const char *name, tn_dtype fallback) {
  return tn_int_attribute(node, name, 0) ? tn_dtype_attribute(node, name, fallback) : fallback;
}

static void require_dtype(tn_builder *b, const tn_value *zero_point, tn_dtype dtype) {
  if (zero_point && zero_point->type.dtype != dtype)
    tn_refuse(b, "the zero point is %s, but the quantized values are %s",
              tn_dtype_long_name(zero_point->type.dtype), tn_dtype_long_name(dtype));
}

// ---- Conversions

static tn_value *rounded_to(tn_builder *b, tn_value *x, tn_dtype precision) {
  return tn_widen(b, tn_round_half(b, tn_cast(b, x, precision)));
}

static tn_dtype division_precision(tn_builder *b, const tn_onnx_node *node, tn_dtype scale) {
  tn_dtype natural = scale == TN_F8E8M0 ? TN_F32 : scale == TN_I32 ? TN_F64 : scale;
  tn_dtype precision = chosen_dtype(node, "precision", natural);
  if (!tn_dtype_is(precision, TN_ANY_FLOAT))
    tn_refuse(b, "cannot divide by the scale in %s", tn_dtype_long_name(precision));
  return precision;
}

tn_value *tn_import_quantize(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *scale = parameter_for(b, node, 1, x), *zero_point = parameter_for(b, node, 2, x);
  tn_dtype dtype = chosen_dtype(node, "output_dtype", zero_point ? zero_point->type.dtype : TN_U8);
  require_dtype(b, zero_point, dtype);
  tn_dtype precision = division_precision(b, node, scale->type.dtype);
  x = rounded_to(b, x, precision);
  tn_value *steps = rounded_to(b, tn_div(b, x, rounded_to(b, scale, precision)), precision);
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT)) return tn_to_integer(b, steps, zero_point, dtype);
  if (zero_point) steps = tn_add(b, steps, tn_cast(b, zero_point, steps->type.dtype));
  return tn_convert(b, node, steps, dtype);
}

tn_value *tn_centered(tn_builder *b, tn_value *x, tn_value *zero_point) {
  require_dtype(b, zero_point, x->type.dtype);
  tn_dtype wide = tn_dtype_is(x->type.dtype, TN_ANY_FLOAT) ? TN_F32 : TN_I32;
  x = tn_cast(b, x, wide);
  return zero_point ? tn_sub(b, x, tn_cast(b, zero_point, wide)) : x;
}

tn_value *tn_import_dequantize(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *scale = parameter_for(b, node, 1, x);
  tn_value *steps = tn_cast(b, tn_centered(b, x, parameter_for(b, node, 2, x)), TN_F32);
  return tn_cast(b, tn_mul(b, steps, tn_cast(b, scale, TN_F32)),
                 chosen_dtype(node, "output_dtype", scale->type.dtype));
}

tn_quantized tn_quantize_dynamically(tn_builder *b, tn_value *x) {
  tn_axes all = tn_axes_between(0, x->type.rank);
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *low = tn_min(b, tn_squeeze(b, tn_reduce(b, TN_OP_MIN, x, all), all), zero);
  tn_value *high = tn_max(b, tn_squeeze(b, tn_reduce(b, TN_OP_MAX, x, all), all), zero);
  tn_value *scale = tn_div(b, tn_sub(b, high, low), tn_scalar_like(b, x, UINT8_MAX));
  scale = tn_select(b, tn_eq(b, low, high), tn_scalar_like(b, x, 1), scale);
  tn_value *zero_point = tn_to_integer(b, tn_neg(b, tn_div(b, low, scale)), NULL, TN_U8);
  return (tn_quantized){tn_to_integer(b, tn_div(b, x, scale), zero_point, TN_U8), scale,
                        zero_point};
}

static tn_value *import_dynamic_quantize(tn_builder *b, tn_onnx_node *node) {
  tn_quantized y = tn_quantize_dynamically(b, tn_input(node, 0));
  tn_set_output(node, 1, y.scale);
  tn_set_output(node, 2, y.zero_point);
  return y.values;
}

// ---- Products

// The inputs of QLinearMatMul and QLinearConv.
enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

static tn_value *requantize(tn_builder *b, tn_onnx_node *node, tn_value *sums, tn_value *x_scale,
                            tn_value *w_scale) {
  x_scale = tn_widen(b, x_scale);
  tn_value *factor = tn_mul(b, x_scale, tn_widen(b, w_scale));
  factor = tn_div(b, factor, tn_widen(b, tn_scalar_input(node, Y_SCALE)));
  tn_value *steps = tn_cast(b, sums, factor->type.dtype);
  steps = tn_mul(b, steps, tn_fit(b, factor, &sums->type));
  tn_value *zero_point = tn_scalar_input(node, Y_ZERO);
  tn_dtype dtype = zero_point->type.dtype;
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT)) return tn_to_integer(b, steps, zero_point, dtype);
  return tn_convert(b, node, tn_add(b, steps, tn_widen(b, zero_point)), dtype);
}

tn_value *tn_per_line(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x, int back) {
  tn_value *parameter = tn_optional_input(node, k);
  if (!parameter) return NULL;
  int rank = x->type.rank;
  if (rank < 2 || is_single(parameter)) return tn_scalar_input(node, k);
  if (parameter->type.rank == 1) return per_axis(b, node, k, x, rank - back);
  tn_type lines = tn_type_of(x);
  lines.dims[rank - 3 + back] = tn_extent(b, 1);
  return tn_fit(b, parameter, &lines);
}

static tn_value *multiply(tn_builder *b, tn_onnx_node *node, tn_value *x, int x_zero, tn_value *w,
                          int w_zero) {
  x = tn_centered(b, x, tn_per_line(b, node, x_zero, x, 2));
  w = tn_centered(b, w, tn_per_line(b, node, w_zero, w, 1));
  if (x->type.dtype == w->type.dtype) return tn_numpy_matmul(b, x, w);
  x = tn_cast(b, x, TN_F32);
  return tn_numpy_matmul(b, x, tn_cast(b, w, TN_F32));
}

static tn_value *import_matmul_integer(tn_builder *b, tn_onnx_node *node) {
  return multiply(b, node, tn_input(node, 0), 2, tn_input(node, 1), 3);
}

// Drops the axis that is `back` from the end, where there is one.
static tn_value *without_axis(tn_builder *b, tn_value *x, int back) {
  return x->type.rank < back ? x : tn_squeeze(b, x, 1U << (x->type.rank - back));
}

static tn_value *import_qlinear_matmul(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, X), *w = tn_input(node, W);
  tn_value *sums = multiply(b, node, x, X_ZERO, w, W_ZERO);
  tn_value *x_scale = tn_per_line(b, node, X_SCALE, x, 2);
  tn_value *w_scale = tn_per_line(b, node, W_SCALE, w, 1);
  // The product lacks the axis that a vector operand would have had, so the other's scales must.
  if (x->type.rank == 1) w_scale = without_axis(b, w_scale, 2);
  if (w->type.rank == 1) x_scale = without_axis(b, x_scale, 1);
  return requantize(b, node, sums, x_scale, w_scale);
}

static bool is_channels_last(const tn_onnx_node *node) {
  return tn_int_attribute(node, "channels_last", 0) != 0;
}

// Padding comes after the zero point is taken off, so it stands for a real zero.
static tn_value *convolve(tn_builder *b, tn_onnx_node *node, int x_zero, int weights, int w_zero) {
  tn_value *x = tn_ranked_input(node, X, 3, TN_MAX_RANK);
  tn_value *w = tn_ranked_input(node, weights, x->type.rank, x->type.rank);
  if (is_channels_last(node)) x = tn_move_axis(b, x, x->type.rank - 1, 1);
  x = tn_centered(b, x, tn_has_input(node, x_zero) ? tn_scalar_input(node, x_zero) : NULL);
  w = tn_centered(b, w, tn_has_input(node, w_zero) ? per_axis(b, node, w_zero, w, 0) : NULL);
  tn_value *bias = tn_has_input(node, BIAS) ? tn_ranked_input(node, BIAS, 1, 1) : NULL;
  return tn_convolve(b, node, x, w, bias);
}

static tn_value *import_conv_integer(tn_builder *b, tn_onnx_node *node) {
  return convolve(b, node, 2, 1, 3);
}

static tn_value *import_qlinear_conv(tn_builder *b, tn_onnx_node *node) {
  tn_value *sums = convolve(b, node, X_ZERO, W, W_ZERO);
  tn_value *x_scale = tn_scalar_input(node, X_SCALE);
  tn_value *y = requantize(b, node, sums, x_scale, per_axis(b, node, W_SCALE, sums, 1));
  return is_channels_last(node) ? tn_move_axis(b, y, 1, y->type.rank - 1) : y;
}

static const char geometry[] = "auto_pad dilations group kernel_shape pads strides";

const tn_onnx_op tn_onnx_quantization[] = {
    {"ConvInteger", .since = 10, .inputs = {2, 4}, .attributes = geometry,
     .import = import_conv_integer},
    {"DequantizeLinear", .since = 10, .inputs = {2, 3},
     .attributes = "axis block_size output_dtype", .import = tn_import_dequantize},
    {"DynamicQuantizeLinear", .since = 11, .inputs = {1, 1}, .import = import_dynamic_quantize},
    {"MatMulInteger", .since = 10, .inputs = {2, 4}, .import = import_matmul_integer},
    {"MatMulInteger16", TN_MICROSOFT, .inputs = {2, 2}, .import = import_matmul_integer},
    {"QLinearConv", .since = 10, .inputs = {8, 9}, .attributes = geometry,
     .import = import_qlinear_conv},
    {"QLinearConv", TN_MICROSOFT, .inputs = {8, 9},
     .attributes = "auto_pad channels_last dilations group kernel_shape pads strides",
     .import = import_qlinear_conv},
    {"QLinearMatMul", .since = 10, .inputs = {8, 8}, .import = import_qlinear_matmul},
    {"QuantizeLinear", .since = 10, .inputs = {2, 3},
     .attributes = "axis block_size output_dtype precision saturate", .import = tn_import_quantize},
    {0},
};
