// ir/graph/build/einsum.h: a product of labelled tensors, as matrix products in a given order.
#ifndef TENON_IR_GRAPH_BUILD_EINSUM_H
#define TENON_IR_GRAPH_BUILD_EINSUM_H

#include "ir/analysis/product_order.h"
#include "ir/graph/build/build.h"

// A label for each axis of a value.
typedef struct tn_factor {
  tn_value *value;
  int rank;
  int labels[TN_MAX_RANK];
  tn_labels set;
  tn_labels repeated;
} tn_factor;

void tn_add_label(tn_builder *b, tn_factor *factor, int label);
int tn_axis_of_label(const tn_factor *factor, int label);  // The first.

// No factor repeats a label, and extents of one label broadcast. `result` needs no value.
tn_value *tn_einsum(tn_builder *b, const tn_factor *factors, int count, const tn_factor *result,
                    const tn_factor_pair *order);

#endif
