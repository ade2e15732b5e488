// ir/analysis/product_order.h: the orders in which several tensors can be multiplied, two at a
// time.
//
// Each axis has a label, as in an einsum. Axes of one label run together, and a label that the
// result lacks is summed over. (A B) v and A (B v) are two orders of `ij,jk,k->i`.
#ifndef TENON_IR_ANALYSIS_PRODUCT_ORDER_H
#define TENON_IR_ANALYSIS_PRODUCT_ORDER_H

#include "ir/graph/graph.h"

enum {
  TN_MOST_LABELS = 64,
  TN_MOVED_ELEMENT_COST = 8,  // Costs count multiply-adds, and so many for each element moved.
};

typedef uint64_t tn_labels;  // Bit k stands for label k.

static inline bool tn_labels_have(tn_labels set, int label) {
  return (set >> label) & 1;
}

typedef struct tn_network {
  int count;
  const tn_labels *factors;
  tn_labels result;
} tn_network;

// An order is an array of count - 1 of these. The k-th makes the factor number count + k.
typedef struct tn_factor_pair {
  int factors[2];
  tn_labels operands[2], result;
} tn_factor_pair;

// Fills in the labels of an order that has only its `factors`.
void tn_label_order(const tn_network *network, tn_factor_pair *order);

// In these, `sizes` has an extent for each label.
double tn_labels_size(tn_labels set, const double *sizes);
// Infinite if a product would have too many axes.
double tn_order_cost(const tn_network *network, const tn_factor_pair *order, const double *sizes);
// Exactly that for up to eight factors, and by greedy steps down to so many.
tn_factor_pair *tn_cheapest_order(tn_arena *arena, const tn_network *network, const double *sizes);

// Whether the node is a matmul as the importer makes them.
bool tn_is_plain_product(const tn_node *node);
// The first exp, or node of another kind, behind the element-wise nodes and reshapes that make
// `value`. It follows the first operand that is no smaller. NULL if none is near.
const tn_node *tn_next_source(const tn_value *value);
// Attention's products keep their order, so that they can run as one kernel in linear memory.
bool tn_weighs_by_softmax(const tn_node *product);
// Any other such product of which the value is only a reshaped or transposed form, or NULL. Sets
// `is_shared` if anything on the way has another use.
const tn_node *tn_product_under(const tn_value *value, bool *is_shared);

#endif
