// frontend/ops/ml/ml.h: what the operators of ai.onnx.ml share.
//
// Their specification says little about the corners. There they follow ONNX Runtime, which
// exporters test against, unless it ignores an attribute.
#ifndef TENON_FRONTEND_OPS_ML_ML_H
#define TENON_FRONTEND_OPS_ML_ML_H

#include "frontend/ops/axis.h"

#define TN_ML .domain = "ai.onnx.ml"
#define TN_CLASSIFIER_NOTE "A tie goes to the first class."

// Alternative names of an attribute.
#define TN_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

// The first of these attributes that has an element, as a constant vector, else NULL.
tn_value *tn_optional_list(tn_builder *b, const tn_onnx_node *node, const char *const *names);
tn_value *tn_list(tn_builder *b, const tn_onnx_node *node, const char *const *names);
// A required list of numbers in float32, whose length must be `count` unless that is negative.
tn_value *tn_float_list(tn_builder *b, const tn_onnx_node *node, const char *name, int64_t count);
// Likewise, as a matrix with that many rows.
tn_value *tn_float_matrix(tn_builder *b, const tn_onnx_node *node, const char *name, int64_t rows);
// `items` must live as long as the graph.
tn_value *tn_int_vector(tn_builder *b, const int64_t *items, int64_t count);

static inline int64_t tn_list_length(const tn_value *list) {
  return list->type.dims[0]->value;
}

// Input k as a matrix with a row for each sample. A vector is one sample.
tn_value *tn_samples(tn_builder *b, tn_onnx_node *node, int k);
// The product of each row of x with each row of `vectors`.
tn_value *tn_row_products(tn_builder *b, tn_value *x, tn_value *vectors);

// Under TreeEnsemble's numbers.
typedef enum tn_transform {
  TN_NO_TRANSFORM,
  TN_SOFTMAX,
  TN_LOGISTIC,
  TN_SOFTMAX_ZERO,
  TN_PROBIT
} tn_transform;

tn_transform tn_named_transform(const tn_onnx_node *node);
tn_value *tn_transform_scores(tn_builder *b, tn_value *scores, tn_transform transform);

tn_value *tn_class_labels(tn_builder *b, const tn_onnx_node *node);
// A column of scores for the second of two classes becomes two columns that add up to `total`.
tn_value *tn_both_classes(tn_builder *b, tn_value *scores, double total);
// Sets a classifier's outputs: the first label with the most `merit`, and the transformed scores.
void tn_classify(tn_builder *b, tn_onnx_node *node, tn_value *labels, tn_value *merit,
                 tn_value *scores);

#endif
