// The experimental operators that ONNX dropped at opset 10. Converters from Core ML, Caffe and
// Keras wrote them, and ONNX Runtime still runs them.
#include "frontend/ops/elementwise/elementwise.h"
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/layers/recurrent_activations.h"
#include "frontend/ops/ml/ml.h"

static tn_value *import_activation(tn_builder *b, tn_onnx_node *node) {
  tn_activation activation = tn_activation_named(b, node->op->name);
  activation.alpha = tn_float_attribute(node, "alpha", activation.alpha);
  activation.beta = tn_float_attribute(node, "beta", activation.beta);
  return tn_activate(b, &activation, tn_input(node, 0));
}

static tn_value *import_scale(tn_builder *b, tn_onnx_node *node) {
  return tn_times(b, tn_input(node, 0), tn_float_attribute(node, "scale", 1));
}

static tn_value *import_image_scaler(tn_builder *b, tn_onnx_node *node) {
  tn_ranked_input(node, 0, 4, 4);
  tn_value *y = import_scale(b, node), *bias = tn_optional_list(b, node, TN_NAMES("bias"));
  if (!bias) return y;
  tn_require_size(b, y, 1, tn_size(bias, 0), "the input");
  return tn_add(b, y, tn_along(b, tn_cast(b, bias, y->type.dtype), 1, y->type.rank));
}

// `border` is (left, top, right, bottom). `scale` is a height and a width, which replace the last
// two.
static tn_value *import_crop(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 4, 4);
  tn_need_attribute(node, "border");
  for (int k = 0; k < 2; k++) {
    int axis = TN_FIRST_SPATIAL_AXIS + k;
    const tn_dim *start = tn_list_entry(b, node, "border", 1 - k, 4, 0);
    const tn_dim *rest = tn_dim_sub(tn_size(x, axis), start);
    const tn_dim *count = tn_ints_attribute(node, "scale").count
                              ? tn_list_entry(b, node, "scale", k, 2, 0)
                              : tn_dim_sub(rest, tn_list_entry(b, node, "border", 3 - k, 4, 0));
    tn_require(b, tn_dim_and(tn_dim_le(tn_extent(b, 0), count), tn_dim_le(count, rest)),
               "the crop does not fit dimension {}, which is {}", tn_extent(b, axis),
               tn_size(x, axis));
    x = tn_part(b, x, axis, start->value, tn_dim_simplify(count));
  }
  return x;
}

const tn_onnx_op tn_onnx_retired[] = {
    {"Affine", .since = 1, TN_UNARY_ROW(import_activation), .attributes = "alpha beta"},
    {"Crop", .since = 1, .inputs = {1, 1}, .attributes = "border scale", .import = import_crop},
    {"ImageScaler", .since = 1, TN_UNARY_ROW(import_image_scaler), .attributes = "bias scale"},
    {"ParametricSoftplus", .since = 1, TN_UNARY_ROW(import_activation), .attributes = "alpha beta"},
    {"Scale", .since = 1, TN_UNARY_ROW(import_scale), .attributes = "scale"},
    {"ScaledTanh", .since = 1, TN_UNARY_ROW(import_activation), .attributes = "alpha beta"},
    {0},
};
