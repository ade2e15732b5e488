// check/oracle/masked_terms.h: a run in which a mask hides what is not finite.
//
// docs/numerics.md lets a term be left out where a mask makes its weight zero. That shows only if
// the term is a NaN or an infinity, so what differs from such a run may have either value.
#ifndef TENON_CHECK_ORACLE_MASKED_TERMS_H
#define TENON_CHECK_ORACLE_MASKED_TERMS_H

#include "ir/graph/graph.h"

// Amends the result of a node that has just run.
void tn_leave_out_masked_terms(const tn_node *node, const tn_tensor *inputs, tn_tensor *result);

#endif
