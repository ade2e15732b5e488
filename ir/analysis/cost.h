// ir/analysis/cost.h: the work that a node stands for, as formulas in the graph's symbols.
#ifndef TENON_IR_ANALYSIS_COST_H
#define TENON_IR_ANALYSIS_COST_H

#include "ir/graph/graph.h"

typedef struct tn_cost {
  // Arithmetic: two for each term of a product, one for any other operation on an element.
  const tn_dim *operations;
  // Roughly, vector instructions times their lanes, with loads and stores.
  const tn_dim *effort;
  const tn_dim *bytes;         // Read and written, if each element moves once,
  const tn_dim *weight_bytes;  // and how many of those are constants.
} tn_cost;

// For any node but an if or a loop.
tn_cost tn_node_cost(const tn_node *node);
// The terms in each element of a window or a product; 1 for any other node.
const tn_dim *tn_terms_per_element(const tn_node *node);
// The shape of a convolution's terms: its taps, and the channels of a group.
tn_type tn_filter_of(const tn_node *conv);
// For a node whose sizes are all constant: the terms that evaluating it takes, in all.
double tn_static_terms(const tn_node *node);

#endif
