// check/oracle/undefined.h: results that Tenon defines and ONNX does not.
//
// Another tool may give anything for the mean of nothing, a float that is cast to an integer which
// cannot hold it, or the Relu of a NaN. So each of the oracle's samples puts another value there,
// and whatever that reaches is free. Only IEEE's basic operations bind everyone on NaN and
// infinity.
#ifndef TENON_CHECK_ORACLE_UNDEFINED_H
#define TENON_CHECK_ORACLE_UNDEFINED_H

#include "ir/graph/graph.h"

bool tn_may_be_undefined(const tn_node *node);
// Changes the undefined elements of a result of a node that has just run.
void tn_vary_undefined(const tn_node *node, const tn_tensor *inputs, const tn_tensor *result,
                       uint64_t sample);

#endif
