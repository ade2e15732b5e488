// ir/verify/verifier.h: what the verifier's parts share.
#ifndef TENON_IR_VERIFY_VERIFIER_H
#define TENON_IR_VERIFY_VERIFIER_H

#include "ir/graph/graph.h"

typedef struct tn_verifier {
  const tn_graph *graph;
  tn_status status;
  const tn_node *node;  // The one being looked at, or NULL.
  bool *seen_values;    // By id.
  bool *seen_nodes;
  int moment;       // Counts the regions that were entered and the nodes that were passed.
  int *bound;       // By symbol number: the moment at which it was, or 0.
  bool *is_extent;  // By symbol number: of the values that symbols are being bound to.
} tn_verifier;

_Noreturn void tn_verifier_fail(const tn_verifier *v, const char *format, ...) TN_PRINTF(2);

// The message's arguments are evaluated only on failure.
#define TN_DEMAND(v, condition, ...) ((condition) ? (void)0 : tn_verifier_fail(v, __VA_ARGS__))

// Its symbols are bound, and its indices are those of `walked`, which is NULL where it has none.
void tn_verify_dim(const tn_verifier *v, const tn_dim *dim, const tn_type *walked);
// The typing rule of v->node, whose values and regions are each well formed.
void tn_verify_rule(const tn_verifier *v);
// The pairs of a graph that is otherwise well formed.
void tn_verify_caches(tn_verifier *v);

#endif
