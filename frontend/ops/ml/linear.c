// The linear models and support vector machines of ai.onnx.ml, in float32.
#include "frontend/ops/ml/ml.h"

static tn_value *features(tn_builder *b, tn_onnx_node *node) {
  return tn_cast(b, tn_samples(b, node, 0), TN_F32);
}

static tn_value *weighted_sums(tn_builder *b, const tn_onnx_node *node, tn_value *x,
                               int64_t count) {
  return tn_row_products(b, x, tn_float_matrix(b, node, "coefficients", count));
}

// ---- Linear models

static tn_value *linear_scores(tn_builder *b, tn_onnx_node *node, int64_t count) {
  tn_value *scores = weighted_sums(b, node, features(b, node), count);
  if (!tn_optional_list(b, node, TN_NAMES("intercepts"))) return scores;
  return tn_add(b, scores, tn_float_list(b, node, "intercepts", count));
}

static tn_value *import_linear_regressor(tn_builder *b, tn_onnx_node *node) {
  tn_value *scores = linear_scores(b, node, tn_int_attribute(node, "targets", 1));
  return tn_transform_scores(b, scores, tn_named_transform(node));
}

static tn_value *import_linear_classifier(tn_builder *b, tn_onnx_node *node) {
  tn_value *labels = tn_class_labels(b, node);
  tn_value *intercepts = tn_optional_list(b, node, TN_NAMES("intercepts"));
  int64_t count = tn_list_length(intercepts ? intercepts : labels);
  tn_value *scores = linear_scores(b, node, count);
  if (count == 1 && tn_list_length(labels) > 1) scores = tn_both_classes(b, scores, 0);
  tn_classify(b, node, labels, scores, scores);
  return NULL;
}

// ---- Support vector machines

// The kernel of each sample with each of `count` support vectors.
static tn_value *kernels(tn_builder *b, tn_onnx_node *node, int64_t count) {
  enum { LINEAR, POLY, RBF, SIGMOID };
  int kind = tn_choice_attribute(node, "kernel_type", "LINEAR POLY RBF SIGMOID");
  tn_value *x = features(b, node), *vectors = tn_float_matrix(b, node, "support_vectors", count);
  if (kind == LINEAR) return tn_row_products(b, x, vectors);

  const TnPb__Attribute *given = tn_find_attribute(node, "kernel_params", TN_ONNX_FLOATS);
  enum { GAMMA, OFFSET, DEGREE, PARAMETERS };
  tn_value *parameters[PARAMETERS];
  for (size_t k = 0; k < PARAMETERS; k++)
    parameters[k] = tn_scalar_like(b, x, given && k < given->n_floats ? given->floats[k] : 0);
  if (kind == RBF) {
    // Expanding the square into a matrix product would cancel for the nearest vectors.
    tn_require_size(b, x, 1, tn_size(vectors, 1), "the input");
    tn_value *offsets = tn_sub(b, tn_unsqueeze(b, x, 1U << 1), vectors);
    tn_value *squares = tn_reduce(b, TN_OP_ADD, tn_mul(b, offsets, offsets), 1U << 2);
    return tn_exp(b, tn_neg(b, tn_mul(b, tn_squeeze(b, squares, 1U << 2), parameters[GAMMA])));
  }
  x = tn_add(b, tn_mul(b, tn_row_products(b, x, vectors), parameters[GAMMA]), parameters[OFFSET]);
  return kind == POLY ? tn_binary(b, TN_OP_POW, x, parameters[DEGREE]) : tn_unary(b, TN_OP_TANH, x);
}

static tn_value *add_first_rho(tn_builder *b, const tn_onnx_node *node, tn_value *scores) {
  return tn_add(b, scores, tn_part(b, tn_float_list(b, node, "rho", -1), 0, 0, tn_extent(b, 1)));
}

static tn_value *import_svm_regressor(tn_builder *b, tn_onnx_node *node) {
  int64_t count = tn_int_attribute(node, "n_supports", 0);
  tn_value *x = count ? kernels(b, node, count) : features(b, node);
  tn_value *score = add_first_rho(b, node, weighted_sums(b, node, x, 1));
  if (tn_int_attribute(node, "one_class", 0)) {
    tn_value *one = tn_scalar_like(b, x, 1);
    score = tn_select(b, tn_lt(b, tn_scalar_like(b, x, 0), score), one, tn_neg(b, one));
  }
  return tn_transform_scores(b, score, tn_named_transform(node));
}

// Every class is matched against every later one: (0, 1), (0, 2), ..., (1, 2), ...
typedef struct pairing {
  int64_t classes, count;
  tn_value *first, *second;
} pairing;

static pairing pair_up(tn_builder *b, int64_t classes, int64_t count) {
  int64_t *members = TN_NEW_ARRAY(b->graph->arena, int64_t, 2 * count);
  for (int64_t i = 0, pair = 0; i < classes; i++)
    for (int64_t j = i + 1; j < classes; j++, pair++) {
      members[pair] = i;
      members[count + pair] = j;
    }
  return (pairing){classes, count, tn_int_vector(b, members, count),
                   tn_int_vector(b, members + count, count)};
}

// A class's vectors have a row of coefficients for each other class. A pair's score adds what each
// of the two has against the other, and is positive where the first wins.
static tn_value *pair_scores(tn_builder *b, tn_onnx_node *node, tn_ints sizes, int64_t total,
                             const pairing *pairs) {
  tn_value *all = kernels(b, node, total);
  tn_value *coefficients = tn_float_matrix(b, node, "coefficients", pairs->classes - 1);
  tn_require_size(b, coefficients, 1, tn_extent(b, total), "the coefficients");
  tn_value **sums = TN_NEW_ARRAY(b->graph->arena, tn_value *, sizes.count);
  for (int64_t k = 0, start = 0; k < sizes.count; start += sizes.items[k++]) {
    const tn_dim *size = tn_extent(b, sizes.items[k]);
    tn_value *own = tn_part(b, all, 1, start, size);
    sums[k] = tn_row_products(b, own, tn_part(b, coefficients, 1, start, size));
  }
  tn_value *against = tn_concat(b, sums, sizes.count, 1);
  tn_value *others = tn_scalar_int(b, TN_I64, pairs->classes - 1);
  tn_value *forward = tn_add(b, tn_mul(b, pairs->first, others), pairs->second);
  forward = tn_take(b, against, tn_plus(b, forward, -1), 1);
  tn_value *backward = tn_add(b, tn_mul(b, pairs->second, others), pairs->first);
  return tn_add(b, forward, tn_take(b, against, backward, 1));
}

static tn_value *count_wins(tn_builder *b, tn_value *scores, const pairing *pairs) {
  tn_type walked = tn_type_of(scores);
  tn_type shape = {.rank = 2, .dims = {walked.dims[0], tn_extent(b, pairs->classes)}};
  tn_value *first_wins = tn_lt(b, tn_scalar_like(b, scores, 0), scores);
  tn_value *winners = tn_select(b, first_wins, pairs->first, pairs->second);
  tn_value *zeros = tn_broadcast_to(b, tn_scalar_int(b, TN_I32, 0), &shape);
  tn_value *ones = tn_broadcast_to(b, tn_scalar_int(b, TN_I32, 1), &walked);
  const tn_dim *map[] = {tn_dim_index(0, walked.dims[0]), NULL};
  return tn_scatter(b, TN_OP_ADD, zeros, ones, map, &winners);
}

// Platt's scaling makes each pair's score a probability, and the runtime reconciles those.
static tn_value *probabilities(tn_builder *b, const tn_onnx_node *node, tn_value *scores,
                               const pairing *pairs) {
  const double margin = 1e-7;
  tn_value *x = tn_mul(b, scores, tn_float_list(b, node, "prob_a", pairs->count));
  x = tn_add(b, x, tn_float_list(b, node, "prob_b", pairs->count));
  x = tn_sigmoid(b, tn_neg(b, tn_cast(b, x, TN_F64)));
  x = tn_clamp(b, x, margin, 1 - margin);
  const tn_dim *classes = tn_extent(b, pairs->classes);
  tn_type results[] = {{TN_F64, 2, {tn_size(x, 0), classes}},
                       {TN_F64, 2, {tn_dim_offset(classes, 1), classes}}};
  return tn_node_result(tn_call_builtin(b, TN_BUILTIN_COUPLE, &x, 1, results, 2));
}

static tn_value *import_svm_classifier(tn_builder *b, tn_onnx_node *node) {
  tn_value *labels = tn_class_labels(b, node);
  int64_t classes = tn_list_length(labels), total = 0;
  tn_ints sizes = tn_ints_attribute(node, "vectors_per_class");
  for (int k = 0; k < sizes.count; k++)
    total += tn_bounded(b, tn_extent(b, sizes.items[k]), 0, INT32_MAX, "a count of vectors")->value;
  if (total == 0) {
    tn_value *scores = add_first_rho(b, node, weighted_sums(b, node, features(b, node), classes));
    tn_classify(b, node, labels, scores, scores);
    return NULL;
  }
  if (sizes.count != classes)
    tn_refuse(b, "attribute 'vectors_per_class' must have an entry for each class");
  tn_value *rho = tn_float_list(b, node, "rho", classes * (classes - 1) / 2);
  pairing pairs = pair_up(b, classes, tn_list_length(rho));
  tn_value *scores = tn_add(b, pair_scores(b, node, sizes, total, &pairs), rho);
  tn_value *wins = count_wins(b, scores, &pairs);
  if (tn_optional_list(b, node, TN_NAMES("prob_a")))
    scores = probabilities(b, node, scores, &pairs);
  else if (classes == 2)
    scores = tn_both_classes(b, scores, 0);
  tn_classify(b, node, labels, wins, scores);
  return NULL;
}

#define ROW(function) TN_ML, .since = 1, .inputs = {1, 1}, .import = (function)
#define SVM_ATTRIBUTES "coefficients kernel_params kernel_type post_transform rho support_vectors "

const tn_onnx_op tn_onnx_ml_linear[] = {
    {"LinearClassifier", ROW(import_linear_classifier), .note = TN_CLASSIFIER_NOTE,
     .attributes = "classlabels_ints classlabels_strings coefficients intercepts multi_class "
                   "post_transform"},
    {"LinearRegressor", ROW(import_linear_regressor),
     .attributes = "coefficients intercepts post_transform targets"},
    {"SVMClassifier", ROW(import_svm_classifier), .note = TN_CLASSIFIER_NOTE,
     .attributes =
         SVM_ATTRIBUTES "classlabels_ints classlabels_strings prob_a prob_b vectors_per_class"},
    {"SVMRegressor", ROW(import_svm_regressor),
     .attributes = SVM_ATTRIBUTES "n_supports one_class"},
    {0},
};
