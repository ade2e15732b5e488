// frontend/ops/selection.h: ordering values of any type.
#ifndef TENON_FRONTEND_OPS_SELECTION_H
#define TENON_FRONTEND_OPS_SELECTION_H

#include "frontend/operator.h"

// An i64 for each element, in the same order. The zeros are equal, and so are all NaNs, which
// come last. The keys of strings only tell which are equal.
tn_value *tn_sort_keys(tn_builder *b, tn_value *x);
// The positions of the `kept` least keys along the last axis, in ascending order. Ties go to the
// lower position.
tn_value *tn_argsort(tn_builder *b, tn_value *keys, const tn_dim *kept);

#endif
