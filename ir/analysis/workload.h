// ir/analysis/workload.h: a model's size in the terms that people publish: multiply-adds and
// weights. (ir/analysis/cost.h has what the schedules weigh.)
#ifndef TENON_IR_ANALYSIS_WORKLOAD_H
#define TENON_IR_ANALYSIS_WORKLOAD_H

#include "ir/graph/graph.h"

// The terms of the products and convolutions in a node, in all the trips of a loop. Where data
// decides a branch, the dearer side counts. Ask these under the facts of the enclosing regions.
const tn_dim *tn_node_macs(const tn_node *node);
const tn_dim *tn_region_macs(const tn_region *region);
// How often the terms of a node's region count. Where data decides a loop's trips, this is a symbol
// called NODE.trips.
const tn_dim *tn_repeats(const tn_node *node);

// The products whose operands --precision has rounded. Ask before the passes.
int64_t tn_count_rounded_products(const tn_region *region);

typedef struct tn_named_weight {
  const char *name;  // May be NULL.
  tn_tensor tensor;
} tn_named_weight;

typedef TN_LIST(tn_named_weight) tn_named_weights;

// The elements of a constant or of an input's default. The data is NULL for any other value, and
// for the lone numbers that spell an operator's formula.
tn_named_weight tn_weight_of(const tn_value *value);
// As a file holds it, where two 4-bit elements share a byte.
int64_t tn_weight_bytes(const tn_tensor *weight);
// Each one once, however many nodes and regions share it.
tn_named_weights tn_graph_weights(const tn_graph *graph);

// Lines of a word and a formula, for TN_SECTION_SUMMARY. Ask before the passes.
const char *tn_summarize(tn_graph *graph, int level);
// Adds one more, unless `formula` is NULL or too long to read back.
void tn_add_to_summary(tn_text *summary, const char *word, const tn_dim *formula);

#endif
