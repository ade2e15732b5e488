// check/oracle/flow.h: which of a graph's values depend on which. Tables are by value id, and live
// in `arena`.
#ifndef TENON_CHECK_ORACLE_FLOW_H
#define TENON_CHECK_ORACLE_FLOW_H

#include "ir/graph/graph.h"

// Every node, inner regions first. Those inside a kernel are left out.
tn_node_list tn_all_nodes(tn_arena *arena, const tn_graph *graph);
// The results of those nodes; NULL for any other id.
const tn_value **tn_values_by_id(tn_arena *arena, const tn_graph *graph);
// By node id: whether it is a product whose result another multiplies.
bool *tn_find_chained(tn_arena *arena, const tn_graph *graph);

// The values whose bits may differ between correct implementations. Those of `given`, which may be
// NULL, are the same for all wherever they are read.
bool *tn_find_inexact(tn_arena *arena, const tn_graph *graph, const bool *given, bool is_foreign);
// Adds to `values` all that they are computed from.
void tn_add_sources(const tn_region *region, bool *values);

// The ONNX value that it is, or failing that, the ONNX node that made it.
const char *tn_value_label(tn_arena *arena, const tn_value *value);

#endif
