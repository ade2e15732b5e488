// ir/evaluate/finite.h: whether weights are finite. Only then is their product with a zero itself
// zero, so that such terms may be added or left out.
#ifndef TENON_IR_EVALUATE_FINITE_H
#define TENON_IR_EVALUATE_FINITE_H

#include "ir/graph/graph.h"

// False where that cannot be told when compiling, at a cost in proportion to x's constants.
bool tn_is_finite_constant(const tn_value *x);

#endif
