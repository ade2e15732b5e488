// ir/verify/verify.h: the invariants of the graph IR.
#ifndef TENON_IR_VERIFY_VERIFY_H
#define TENON_IR_VERIFY_VERIFY_H

#include "ir/graph/graph.h"

// Raises `status`, with the node and the broken rule: TN_INVALID suits a user's text, and
// TN_INTERNAL what Tenon built. Call it outside every region, with no fact assumed.
void tn_graph_verify(const tn_graph *graph, tn_status status);
// The same, and on failure `*culprit` is the node at fault, or NULL where it is none.
void tn_graph_verify_blaming(const tn_graph *graph, tn_status status, const tn_node **culprit);

#endif
