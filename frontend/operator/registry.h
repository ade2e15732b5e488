// frontend/operator/registry.h: which ONNX operators there are.
#ifndef TENON_FRONTEND_OPERATOR_REGISTRY_H
#define TENON_FRONTEND_OPERATOR_REGISTRY_H

#include "frontend/operator.h"

// Of ai.onnx and ai.onnx.ml. A later one may give an operator another meaning.
enum { TN_NEWEST_OPSET = 29, TN_NEWEST_ML_OPSET = 5 };

typedef struct tn_onnx_family {
  const char *title;
  const tn_onnx_op *ops;
} tn_onnx_family;

extern const tn_onnx_family tn_onnx_families[];  // Ends with {0}.

// The opset_import of a model or a function.
typedef struct tn_opsets {
  TnPb__Opset *const *items;
  size_t count;
  const TnPb__Model *model;  // Of a function, and otherwise NULL.
} tn_opsets;

static inline tn_opsets tn_model_opsets(const TnPb__Model *model) {
  return (tn_opsets){model->opset_import, model->n_opset_import, NULL};
}

// NULL and "" stand for "ai.onnx".
const char *tn_full_domain(const char *domain);
bool tn_same_domain(const char *a, const char *b);
// A function that does not import the domain has its model's version. As in ONNX Runtime, a model
// that imports only other domains has the newest of one that Tenon knows. Otherwise it is 0.
int tn_opset_version(tn_opsets opsets, const char *domain);
// The row for the node, or NULL.
const tn_onnx_op *tn_find_operator(tn_opsets opsets, const TnPb__Node *node);
// Whether it has a row in any opset.
bool tn_has_operator(const TnPb__Node *node);

#endif
