// frontend/ops/movement/selection.h: finding and ordering elements by their values.
#ifndef TENON_FRONTEND_OPS_MOVEMENT_SELECTION_H
#define TENON_FRONTEND_OPS_MOVEMENT_SELECTION_H

#include "frontend/operator.h"

// The coordinates of the true elements, as i64[rank, count], where the count is a new symbol.
tn_value *tn_find_true(tn_builder *b, tn_value *mask, const char *name);

// An i64 for each element, in the same order. The zeros are equal, and so are all NaNs, which
// come last. The keys of strings only tell which are equal.
tn_value *tn_sort_keys(tn_builder *b, tn_value *x);
// The positions of the `kept` least keys along the last axis, in ascending order. Ties go to the
// lower position.
tn_value *tn_argsort(tn_builder *b, tn_value *keys, const tn_dim *kept);
// out[permutation[i]] = x[i], for vectors of i64.
tn_value *tn_unpermute(tn_builder *b, tn_value *x, tn_value *permutation);

#endif
