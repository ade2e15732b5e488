// The families' tables, searched by domain, name and opset.
#include "frontend/operator/registry.h"

#include <string.h>

#define TN_FAMILY(name, title) extern const tn_onnx_op tn_onnx_##name[];
#include "frontend/ops/families.def"
#undef TN_FAMILY

const tn_onnx_family tn_onnx_families[] = {
#define TN_FAMILY(name, title) {(title), tn_onnx_##name},
#include "frontend/ops/families.def"
#undef TN_FAMILY
    {0},
};

const char *tn_full_domain(const char *domain) {
  return domain && *domain ? domain : "ai.onnx";
}

bool tn_same_domain(const char *a, const char *b) {
  return strcmp(tn_full_domain(a), tn_full_domain(b)) == 0;
}

static int newest_version(const char *domain) {
  if (tn_same_domain(domain, NULL)) return TN_NEWEST_OPSET;
  if (tn_same_domain(domain, "ai.onnx.ml")) return TN_NEWEST_ML_OPSET;
  return tn_same_domain(domain, "com.microsoft") || tn_same_domain(domain, "ai.onnx.preview") ||
         tn_same_domain(domain, "ai.onnx.preview.training");
}

int tn_opset_version(tn_opsets opsets, const char *domain) {
  int64_t version = 0;
  for (size_t k = 0; k < opsets.count; k++)
    if (tn_same_domain(opsets.items[k]->domain, domain) && opsets.items[k]->version > version)
      version = opsets.items[k]->version;
  if (version) return version < INT_MAX ? (int)version : INT_MAX;
  if (opsets.model) return tn_opset_version(tn_model_opsets(opsets.model), domain);
  return opsets.count ? newest_version(domain) : 0;
}

static const tn_onnx_op *find_row(const TnPb__Node *node, int opset) {
  const tn_onnx_op *best = NULL;
  for (const tn_onnx_family *family = tn_onnx_families; family->ops; family++)
    for (const tn_onnx_op *op = family->ops; op->name; op++)
      if (strcmp(op->name, node->op_type) == 0 && tn_same_domain(op->domain, node->domain) &&
          op->since <= opset && (!best || op->since > best->since))
        best = op;
  return best;
}

const tn_onnx_op *tn_find_operator(tn_opsets opsets, const TnPb__Node *node) {
  if (*node->overload) return NULL;  // Only functions have overloads.
  int opset = tn_opset_version(opsets, node->domain);
  if (opset > TN_NEWEST_ML_OPSET && tn_same_domain(node->domain, "ai.onnx.ml")) return NULL;
  return find_row(node, opset);
}

bool tn_has_operator(const TnPb__Node *node) {
  return find_row(node, INT_MAX) != NULL;
}
