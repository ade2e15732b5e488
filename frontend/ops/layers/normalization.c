// Operators that shift and scale by statistics.
#include "frontend/ops/layers/normalization.h"

#include "frontend/ops/axis.h"

static double epsilon_of(const tn_onnx_node *node) {
  return tn_float_attribute(node, "epsilon", 1e-5F);
}

static tn_value *deviation(tn_builder *b, const tn_onnx_node *node, tn_value *variance) {
  return tn_sqrt(b, tn_plus(b, variance, epsilon_of(node)));
}

static tn_value *mean_square(tn_builder *b, tn_value *x, tn_axes axes) {
  return tn_mean(b, tn_mul(b, x, x), axes);
}

tn_value *tn_inverse_rms(tn_builder *b, tn_value *x, tn_axes axes, double epsilon) {
  tn_value *spread = tn_sqrt(b, tn_plus(b, mean_square(b, x, axes), epsilon));
  return tn_div(b, tn_scalar_like(b, x, 1), spread);
}

// Statistics are kept in float32 at least, whatever `stash_type` allows.
static tn_value *stashed(tn_builder *b, const tn_onnx_node *node, tn_value *x) {
  return tn_dtype_attribute(node, "stash_type", TN_F32) == TN_F64 ? tn_cast(b, x, TN_F64) : x;
}

// (x - mean) * (1 / sqrt(variance + epsilon)) * scale + bias, over the axes from `axis` on
static tn_value *import_layer_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type shape = tn_type_of(x);
  tn_axes axes = tn_axes_between(tn_axis_attribute(node, "axis", -1, shape.rank), shape.rank);
  tn_dtype stash = tn_dtype_attribute(node, "stash_type", TN_F32);
  x = stashed(b, node, x);
  tn_value *mean = tn_mean(b, x, axes);
  tn_value *centered = tn_sub(b, x, mean);
  tn_value *inverse = tn_inverse_rms(b, centered, axes, epsilon_of(node));
  tn_set_output_as(node, 1, mean, stash);
  tn_set_output_as(node, 2, inverse, stash);

  tn_value *y = tn_cast(b, tn_mul(b, centered, inverse), shape.dtype);
  y = tn_mul(b, y, tn_fit(b, tn_input(node, 1), &shape));
  return tn_has_input(node, 2) ? tn_add(b, y, tn_fit(b, tn_input(node, 2), &shape)) : y;
}

// The result has the scale's element type.
tn_value *tn_import_rms_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = stashed(b, node, tn_widen(b, tn_input(node, 0)));
  tn_type shape = tn_type_of(x);
  tn_axes axes = tn_axes_between(tn_axis_attribute(node, "axis", -1, shape.rank), shape.rank);
  tn_value *inverse = tn_inverse_rms(b, x, axes, epsilon_of(node));
  if (node->op->variant == TN_GIVES_INVERSE_RMS)
    tn_set_output_as(node, 1, inverse, tn_dtype_attribute(node, "stash_type", TN_F32));
  tn_value *y = tn_mul(b, x, inverse);
  tn_value *scale = tn_fit(b, tn_widen(b, tn_input(node, 1)), &shape);
  y = tn_mul(b, tn_cast(b, y, scale->type.dtype), scale);
  return tn_cast(b, y, tn_input(node, 1)->type.dtype);
}

// Input k, which starts at x's channel axis, as an operand beside x.
static tn_value *per_channel(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x) {
  tn_type shape = tn_type_of(x);
  int trailing = shape.rank > 1 ? shape.rank - 1 : 1;
  tn_value *values = tn_cast(b, tn_ranked_input(node, k, 1, trailing), shape.dtype);
  return tn_fit(b, tn_unsqueeze(b, values, tn_axes_between(values->type.rank, trailing)), &shape);
}

// Sets output k to a statistic, in the shape and the element type of `like`.
static void set_statistic(tn_builder *b, tn_onnx_node *node, int k, tn_value *statistic,
                          const tn_value *like) {
  if (!tn_wants_output(node, k)) return;
  tn_type type = tn_type_of(like);
  tn_set_output_as(node, k, tn_reshape(b, statistic, &type), type.dtype);
}

// Outputs 1 and 2 move inputs 3 and 4 toward the batch's statistics, which are outputs 3 and 4.
static void track_statistic(tn_builder *b, tn_onnx_node *node, int k, tn_value *current,
                            const tn_value *x) {
  double momentum = tn_float_attribute(node, "momentum", 0.9F);
  tn_value *kept = tn_times(b, per_channel(b, node, k, x), momentum);
  tn_value *running = tn_add(b, kept, tn_times(b, current, 1 - momentum));
  set_statistic(b, node, k - 2, running, tn_input(node, k));
  set_statistic(b, node, k, current, tn_input(node, k));
}

static tn_value *normalize_by_batch(tn_builder *b, tn_onnx_node *node, tn_value *x) {
  tn_axes axes = 1;
  if (tn_int_attribute(node, "spatial", 1)) axes = tn_axes_between(0, x->type.rank) & ~2U;
  tn_value *mean = tn_mean(b, x, axes);
  tn_value *centered = tn_sub(b, x, mean);
  tn_value *variance = mean_square(b, centered, axes);
  track_statistic(b, node, 3, mean, x);
  track_statistic(b, node, 4, variance, x);
  tn_value *scale = per_channel(b, node, 1, x);
  tn_value *y = tn_mul(b, centered, tn_div(b, scale, deviation(b, node, variance)));
  return tn_add(b, y, per_channel(b, node, 2, x));
}

// x * factor + shift, so that constant statistics fold to one multiply-add.
static tn_value *normalize_by_inputs(tn_builder *b, tn_onnx_node *node, tn_value *x) {
  tn_value *scale = per_channel(b, node, 1, x);
  tn_value *bias = per_channel(b, node, 2, x);
  tn_value *mean = per_channel(b, node, 3, x);
  tn_value *factor = tn_div(b, scale, deviation(b, node, per_channel(b, node, 4, x)));
  tn_value *shift = tn_sub(b, bias, tn_mul(b, mean, factor));
  return tn_add(b, tn_mul(b, x, factor), shift);
}

// Before opset 14, asking for the statistics is what selects training.
static tn_value *import_batch_normalization(tn_builder *b, tn_onnx_node *node) {
  bool wants_statistics = false;
  for (int k = 1; k < node->output_count; k++) wants_statistics |= tn_wants_output(node, k);
  bool trains = node->opset < 14 ? wants_statistics : tn_int_attribute(node, "training_mode", 0);
  if (wants_statistics && !trains) tn_refuse(b, "only training mode has more than one output");
  tn_value *given = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  tn_value *y = (trains ? normalize_by_batch : normalize_by_inputs)(b, node, tn_widen(b, given));
  return tn_cast(b, y, given->type.dtype);
}

// Repeats each entry along axis 1 for every channel of its group.
static tn_value *spread_over_channels(tn_builder *b, tn_value *x, const tn_dim *channels) {
  return tn_repeat_blocks(b, x, 1, tn_dim_div(channels, tn_size(x, 1)), channels);
}

// The mean of each channel's group, or of the channel alone where `groups` is NULL. Space is
// folded first, so that x is never reshaped and may stay channels-last.
static tn_value *group_mean(tn_builder *b, tn_value *x, const tn_dim *groups) {
  tn_value *means = tn_mean(b, x, tn_axes_between(2, x->type.rank));
  if (!groups) return means;
  tn_type shape = tn_type_of(means);
  const tn_dim *channels = shape.dims[1];
  tn_type grouped = {.rank = 3, .dims = {shape.dims[0], groups, tn_dim_div(channels, groups)}};
  means = tn_mean(b, tn_reshape(b, means, &grouped), 1U << 2);
  shape.dims[1] = groups;
  return spread_over_channels(b, tn_reshape(b, means, &shape), channels);
}

// Before opset 21, GroupNormalization has a scale and a bias for each group.
static tn_value *group_parameter(tn_builder *b, tn_onnx_node *node, int k, const tn_value *x,
                                 const tn_dim *groups) {
  if (!groups || node->opset >= 21) return per_channel(b, node, k, x);
  tn_value *values = tn_cast(b, tn_ranked_input(node, k, 1, 1), x->type.dtype);
  tn_require_size(b, values, 0, groups, k == 1 ? "the scale" : "the bias");
  values = tn_unsqueeze(b, values, tn_axes_between(0, x->type.rank) & ~2U);
  return spread_over_channels(b, values, tn_size(x, 1));
}

static tn_value *normalize_groups(tn_builder *b, tn_onnx_node *node, const tn_dim *groups) {
  tn_value *given = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  tn_value *x = stashed(b, node, given);
  tn_value *centered = tn_sub(b, x, group_mean(b, x, groups));
  tn_value *spread = deviation(b, node, group_mean(b, tn_mul(b, centered, centered), groups));
  tn_value *y = tn_mul(b, centered, tn_div(b, group_parameter(b, node, 1, x, groups), spread));
  return tn_cast(b, tn_add(b, y, group_parameter(b, node, 2, x, groups)), given->type.dtype);
}

static tn_value *import_instance_normalization(tn_builder *b, tn_onnx_node *node) {
  return normalize_groups(b, node, NULL);
}

static tn_value *import_group_normalization(tn_builder *b, tn_onnx_node *node) {
  const tn_dim *groups = tn_count_attribute(node, "num_groups", 0);
  tn_exact_quotient(b, tn_size(tn_ranked_input(node, 0, 2, TN_MAX_RANK), 1), groups, "channels");
  return normalize_groups(b, node, groups);
}

static tn_value *import_mean_variance_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_axes axes = tn_axes_attribute(node, x->type.rank).set;
  if (!tn_has_attribute(node, "axes")) axes = 1U << 0 | 1U << 2 | 1U << tn_axis(b, 3, x->type.rank);
  tn_value *centered = tn_sub(b, x, tn_mean(b, x, axes));
  tn_value *deviation = tn_sqrt(b, mean_square(b, centered, axes));
  return tn_div(b, centered, tn_plus(b, deviation, tn_float_attribute(node, "epsilon", 1e-9F)));
}

// The experimental form from before opset 9.
static tn_value *import_image_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 4, 4);
  tn_axes axes = tn_axes_between(0, 4);
  if (!tn_int_attribute(node, "across_channels", 0)) axes &= ~(1U << 1);
  x = tn_sub(b, x, tn_mean(b, x, axes));
  if (!tn_int_attribute(node, "normalize_variance", 1)) return x;
  return tn_div(b, x, tn_sqrt(b, mean_square(b, x, axes)));
}

// A zero vector stays zero.
static tn_value *import_lp_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  double p = (double)tn_int_attribute(node, "p", 2);
  tn_axes axes = 1U << tn_axis_attribute(node, "axis", -1, x->type.rank);
  tn_value *norm = tn_root(b, tn_reduce(b, TN_OP_ADD, tn_absolute_power(b, x, p), axes), p);
  tn_value *zero = tn_scalar_like(b, x, 0);
  tn_value *y = tn_div(b, x, norm);
  return tn_select(b, tn_eq(b, norm, zero), zero, y);
}

// x / (bias + alpha / size * the sum of squares over `size` neighbouring channels)^beta
static tn_value *import_lrn(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 2, TN_MAX_RANK);
  const tn_dim *size = tn_count_attribute(node, "size", 0);
  const tn_dim *one = tn_extent(b, 1);
  tn_sliding axes[TN_MAX_RANK];
  for (int k = 0; k < x->type.rank; k++)
    axes[k] = (tn_sliding){one, one, one, tn_extent(b, 0), tn_size(x, k)};
  axes[1].size = size;
  axes[1].pad = tn_extent(b, (size->value - 1) / 2);
  tn_value *base = tn_window(b, TN_OP_ADD, tn_mul(b, x, x), axes);
  base = tn_times(b, base, tn_float_attribute(node, "alpha", 1e-4F) / (double)size->value);
  base = tn_plus(b, base, tn_float_attribute(node, "bias", 1));
  double beta = tn_float_attribute(node, "beta", 0.75);
  if (beta != 0.75) return tn_div(b, x, tn_binary(b, TN_OP_POW, base, tn_scalar_like(b, x, beta)));
  tn_value *root = tn_sqrt(b, base);  // The usual power costs only two square roots.
  return tn_div(b, x, tn_mul(b, root, tn_sqrt(b, root)));
}

const tn_onnx_op tn_onnx_normalization[] = {
    {"BatchNormalization", .since = 1, .inputs = {5, 5},
     .attributes = "epsilon is_test momentum spatial training_mode",
     .import = import_batch_normalization},
    {"GroupNormalization", .since = 18, .inputs = {3, 3},
     .attributes = "epsilon num_groups stash_type", .widens = true,
     .import = import_group_normalization},
    {"InstanceNormalization", .since = 1, .inputs = {3, 3}, .attributes = "epsilon", .widens = true,
     .import = import_instance_normalization},
    {"LRN", .since = 1, .inputs = {1, 1}, .attributes = "alpha beta bias size", .widens = true,
     .import = import_lrn},
    // Standard from opset 17, but ONNX Runtime's optimizer writes it into older files.
    {"LayerNormalization", .since = 1, .inputs = {2, 3}, .attributes = "axis epsilon stash_type",
     .widens = true, .import = import_layer_normalization},
    {"LpNormalization", .since = 1, .inputs = {1, 1}, .attributes = "axis p", .widens = true,
     .import = import_lp_normalization},
    {"MeanVarianceNormalization", .since = 1, .inputs = {1, 1},
     .attributes = "across_channels normalize_variance", .widens = true,
     .import = import_image_normalization},
    {"MeanVarianceNormalization", .since = 9, .inputs = {1, 1}, .attributes = "axes epsilon",
     .widens = true, .import = import_mean_variance_normalization},
    {"RMSNormalization", .since = 23, .inputs = {2, 2}, .attributes = "axis epsilon stash_type",
     .import = tn_import_rms_normalization},
    {0},
};
