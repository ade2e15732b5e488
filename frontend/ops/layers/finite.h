// frontend/ops/layers/finite.h: whether weights are finite, for spellings that multiply them by
// zeros which the operator itself does not have.
#ifndef TENON_FRONTEND_OPS_LAYERS_FINITE_H
#define TENON_FRONTEND_OPS_LAYERS_FINITE_H

#include "frontend/operator.h"

// False where that cannot be told when compiling, at a cost in proportion to x's constants.
bool tn_is_finite_constant(tn_builder *b, const tn_value *x);

#endif
