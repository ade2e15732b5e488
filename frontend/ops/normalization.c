// Operators that shift and scale by statistics.
#include "frontend/operator.h"

static tn_value *deviation(tn_builder *b, const tn_onnx_node *node, tn_value *variance) {
  double epsilon = tn_float_attribute(node, "epsilon", 1e-5F);
  return tn_sqrt(b, tn_add(b, variance, tn_scalar_like(b, variance, epsilon)));
}

// (x - mean) * (1 / sqrt(variance + epsilon)) * scale + bias, over the axes from `axis` on
static tn_value *import_layer_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type shape = tn_type_of(x);
  tn_axes axes = tn_axes_between(tn_axis_attribute(node, "axis", -1, shape.rank), shape.rank);
  tn_dtype stash = tn_dtype_attribute(node, "stash_type", TN_F32);
  if (stash == TN_F64) x = tn_cast(b, x, TN_F64);
  tn_value *mean = tn_mean(b, x, axes);
  tn_value *centered = tn_sub(b, x, mean);
  tn_value *spread = deviation(b, node, tn_mean(b, tn_mul(b, centered, centered), axes));
  tn_value *inverse = tn_div(b, tn_scalar_like(b, x, 1), spread);
  tn_set_output_as(node, 1, mean, stash);
  tn_set_output_as(node, 2, inverse, stash);

  tn_value *y = tn_cast(b, tn_mul(b, centered, inverse), shape.dtype);
  y = tn_mul(b, y, tn_fit(b, tn_input(node, 1), &shape));
  return tn_has_input(node, 2) ? tn_add(b, y, tn_fit(b, tn_input(node, 2), &shape)) : y;
}

// Input k, which starts at x's channel axis, as an operand beside x.
static tn_value *per_channel(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x) {
  tn_type shape = tn_type_of(x);
  int trailing = shape.rank > 1 ? shape.rank - 1 : 1;
  tn_value *values = tn_cast(b, tn_ranked_input(node, k, 1, trailing), shape.dtype);
  return tn_fit(b, tn_unsqueeze(b, values, tn_axes_between(values->type.rank, trailing)), &shape);
}

// x * factor + shift, so that constant statistics fold to one multiply-add.
static tn_value *import_batch_normalization(tn_builder *b, tn_onnx_node *node) {
  bool trains = tn_int_attribute(node, "training_mode", 0) != 0;
  for (int k = 1; k < node->output_count; k++) trains |= tn_wants_output(node, k);
  if (trains) tn_unsupported(b, "training mode is not supported; export the model for inference");
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  tn_value *scale = per_channel(b, node, 1, x);
  tn_value *bias = per_channel(b, node, 2, x);
  tn_value *mean = per_channel(b, node, 3, x);
  tn_value *factor = tn_div(b, scale, deviation(b, node, per_channel(b, node, 4, x)));
  tn_value *shift = tn_sub(b, bias, tn_mul(b, mean, factor));
  return tn_add(b, tn_mul(b, x, factor), shift);
}

const tn_onnx_op tn_onnx_normalization[] = {
    {"BatchNormalization", .since = 1, .inputs = {5, 5},
     .attributes = "epsilon is_test momentum spatial training_mode", .widens = true,
     .import = import_batch_normalization, .note = "Inference only."},
    {"LayerNormalization", .since = 17, .inputs = {2, 3}, .attributes = "axis epsilon stash_type",
     .widens = true, .import = import_layer_normalization},
    {0},
};
