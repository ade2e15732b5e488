// A classical model keeps its parameters in attributes, which become constants here.
#include "frontend/ops/ml/ml.h"

#include <inttypes.h>
#include <math.h>

// ---- Attributes and inputs

tn_value *tn_optional_list(tn_builder *b, const tn_onnx_node *node, const char *const *names) {
  for (; *names; names++) {
    tn_value *list = tn_value_attribute(node, *names);
    if (!list || tn_type_static_count(&list->type) == 0) continue;
    if (list->type.rank != 1) tn_refuse(b, "attribute '%s' must be a list", *names);
    return list;
  }
  return NULL;
}

tn_value *tn_list(tn_builder *b, const tn_onnx_node *node, const char *const *names) {
  tn_value *list = tn_optional_list(b, node, names);
  if (!list)
    tn_refuse(b, "attribute '%s'%s is missing or empty", names[0],
              names[1] ? " or an alternative" : "");
  return list;
}

tn_value *tn_float_list(tn_builder *b, const tn_onnx_node *node, const char *name, int64_t count) {
  tn_value *list = tn_list(b, node, TN_NAMES(name));
  if (count >= 0 && tn_list_length(list) != count)
    tn_refuse(b, "attribute '%s' has %" PRId64 " entries, but must have %" PRId64, name,
              tn_list_length(list), count);
  return tn_cast(b, list, TN_F32);
}

tn_value *tn_float_matrix(tn_builder *b, const tn_onnx_node *node, const char *name, int64_t rows) {
  tn_value *list = tn_float_list(b, node, name, -1);
  int64_t count = tn_list_length(list);
  if (rows < 1 || count % rows != 0)
    tn_refuse(b, "the %" PRId64 " entries of attribute '%s' do not make %" PRId64 " rows", count,
              name, rows);
  tn_type shape = {.rank = 2, .dims = {tn_extent(b, rows), tn_extent(b, count / rows)}};
  return tn_reshape(b, list, &shape);
}

tn_value *tn_int_vector(tn_builder *b, const int64_t *items, int64_t count) {
  return tn_constant(b, &(tn_tensor){TN_I64, 1, {count}, (void *)items});
}

tn_value *tn_samples(tn_builder *b, tn_onnx_node *node, int k) {
  tn_value *x = tn_ranked_input(node, k, 1, TN_MAX_RANK);
  if (x->type.rank == 1) return tn_unsqueeze(b, x, 1U << 0);
  tn_type type = tn_type_of(x);
  const tn_dim *features = tn_dim_product(b->graph->dims, type.dims + 1, type.rank - 1);
  return tn_reshape(b, x, &(tn_type){.rank = 2, .dims = {type.dims[0], features}});
}

tn_value *tn_row_products(tn_builder *b, tn_value *x, tn_value *vectors) {
  tn_require_size(b, x, 1, tn_size(vectors, 1), "the input");
  return tn_matmul(b, x, tn_move_axis(b, vectors, 0, 1));
}

// ---- Scores

tn_transform tn_named_transform(const tn_onnx_node *node) {
  const char *names = "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT";
  return (tn_transform)tn_choice_attribute(node, "post_transform", names);
}

// A score of zero stays zero.
static tn_value *softmax_of_nonzero(tn_builder *b, tn_value *x) {
  tn_value *is_zero = tn_le(b, tn_abs(b, x), tn_scalar_like(b, x, 1e-7));
  tn_value *masked = tn_select(b, is_zero, tn_scalar_like(b, x, -INFINITY), x);
  return tn_select(b, is_zero, tn_scalar_like(b, x, 0), tn_softmax(b, masked, 1U << 1));
}

// By Winitzki's approximation of erf's inverse, good to 0.2%, as in ONNX's reference.
static tn_value *probit(tn_builder *b, tn_value *p) {
  const double a = 0.147;
  tn_value *x = tn_sub(b, tn_add(b, p, p), tn_scalar_like(b, p, 1));
  tn_value *logarithm = tn_unary(b, TN_OP_LOG1P, tn_neg(b, tn_mul(b, x, x)));
  tn_value *middle = tn_times(b, logarithm, 0.5);
  middle = tn_add(b, middle, tn_scalar_like(b, p, 2 / (M_PI * a)));
  tn_value *square = tn_mul(b, middle, middle);
  square = tn_sub(b, square, tn_div(b, logarithm, tn_scalar_like(b, p, a)));
  tn_value *half = tn_sub(b, tn_sqrt(b, square), middle);
  tn_value *size = tn_sqrt(b, tn_add(b, half, half));
  return tn_select(b, tn_is_below(b, x, 0), tn_neg(b, size), size);
}

tn_value *tn_transform_scores(tn_builder *b, tn_value *scores, tn_transform transform) {
  switch (transform) {
    case TN_SOFTMAX: return tn_softmax(b, scores, 1U << 1);
    case TN_LOGISTIC: return tn_sigmoid(b, scores);
    case TN_SOFTMAX_ZERO: return softmax_of_nonzero(b, scores);
    case TN_PROBIT: return tn_cast(b, probit(b, tn_cast(b, scores, TN_F64)), scores->type.dtype);
    default: return scores;
  }
}

// ---- Classes

tn_value *tn_class_labels(tn_builder *b, const tn_onnx_node *node) {
  return tn_list(b, node,
                 TN_NAMES("classlabels_strings", "classlabels_ints", "classlabels_int64s"));
}

tn_value *tn_both_classes(tn_builder *b, tn_value *scores, double total) {
  tn_value *rest = tn_sub(b, tn_scalar_like(b, scores, total), scores);
  return tn_concat(b, (tn_value *[]){rest, scores}, 2, 1);
}

void tn_classify(tn_builder *b, tn_onnx_node *node, tn_value *labels, tn_value *merit,
                 tn_value *scores) {
  const tn_dim *classes = tn_size(labels, 0);
  tn_require(b, tn_dim_eq(tn_size(merit, 1), classes), "there are {} classes, but {} labels",
             tn_size(merit, 1), classes);
  tn_value *beaten = tn_lt(b, merit, tn_reduce(b, TN_OP_MAX, merit, 1U << 1));
  tn_value *best = tn_select(b, beaten, tn_dim_scalar(b, classes), tn_count_up(b, classes));
  best = tn_flatten(b, tn_reduce(b, TN_OP_MIN, best, 1U << 1));
  tn_set_output(node, 0, tn_take(b, labels, best, 0));
  tn_set_output_as(node, 1, tn_transform_scores(b, scores, tn_named_transform(node)), TN_F32);
}
