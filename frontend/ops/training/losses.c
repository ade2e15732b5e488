// Classification losses over scores[n, class, rest...] and labels[n, rest...].
#include "frontend/operator.h"

// The score of each label's class.
static tn_value *pick(tn_builder *b, tn_value *scores, tn_value *labels) {
  tn_type shape = tn_type_of(labels);
  const tn_dim *map[TN_MAX_RANK] = {0};
  for (int axis = 0; axis < shape.rank; axis++)
    map[axis + (axis > 0)] = tn_dim_index(axis, shape.dims[axis]);
  return tn_gather(b, scores, &shape, map, &labels);
}

static tn_value *total(tn_builder *b, tn_value *x) {
  tn_axes all = tn_axes_between(0, x->type.rank);
  return tn_squeeze(b, tn_reduce(b, TN_OP_ADD, x, all), all);
}

static tn_value *negative_log_likelihood(tn_builder *b, tn_onnx_node *node, tn_value *scores) {
  int rank = scores->type.rank - 1;
  tn_value *labels = tn_ranked_input(node, 1, rank, rank);
  if (!tn_dtype_is(labels->type.dtype, TN_INTEGER)) tn_refuse(b, "the labels must be integers");
  for (int axis = 0; axis < rank; axis++)
    tn_require_size(b, labels, axis, tn_size(scores, axis + (axis > 0)), "the labels");
  labels = tn_cast(b, labels, TN_I64);
  tn_value *ignored = tn_scalar_int(b, TN_BOOL, 0);
  if (tn_has_attribute(node, "ignore_index"))
    ignored = tn_eq(b, labels, tn_scalar_int(b, TN_I64, tn_int_attribute(node, "ignore_index", 0)));
  labels = tn_select(b, ignored, tn_scalar_int(b, TN_I64, 0), labels);

  tn_type shape = tn_type_of(labels);
  tn_value *weights = tn_broadcast_to(b, tn_scalar_like(b, scores, 1), &shape);
  if (tn_has_input(node, 2)) {
    tn_value *by_class = tn_ranked_input(node, 2, 1, 1);
    tn_require_size(b, by_class, 0, tn_size(scores, 1), "the weights");
    weights = tn_take(b, by_class, labels, 0);
  }
  tn_value *zero = tn_scalar_like(b, scores, 0);
  tn_value *losses = tn_mul(b, tn_neg(b, pick(b, scores, labels)), weights);
  losses = tn_select(b, ignored, zero, losses);

  enum { MEAN, SUM, NONE };
  int reduction = tn_choice_attribute(node, "reduction", "mean sum none");
  if (reduction == NONE) return losses;
  tn_value *sum = total(b, losses);
  return reduction == SUM ? sum : tn_div(b, sum, total(b, tn_select(b, ignored, zero, weights)));
}

static tn_value *import_likelihood_loss(tn_builder *b, tn_onnx_node *node) {
  return negative_log_likelihood(b, node, tn_ranked_input(node, 0, 2, TN_MAX_RANK));
}

static tn_value *import_cross_entropy_loss(tn_builder *b, tn_onnx_node *node) {
  tn_value *logarithms = tn_log_softmax(b, tn_ranked_input(node, 0, 2, TN_MAX_RANK), 1U << 1);
  tn_set_output(node, 1, logarithms);
  return negative_log_likelihood(b, node, logarithms);
}

const tn_onnx_op tn_onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", .since = 12, .inputs = {2, 3},
     .attributes = "ignore_index reduction", .widens = true, .import = import_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", .since = 12, .inputs = {2, 3},
     .attributes = "ignore_index reduction", .widens = true, .import = import_cross_entropy_loss},
    {0},
};
