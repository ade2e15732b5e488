// frontend/ops/ml/lookup.h: finding values in a constant list.
#ifndef TENON_FRONTEND_OPS_ML_LOOKUP_H
#define TENON_FRONTEND_OPS_ML_LOOKUP_H

#include "frontend/operator.h"

// Where each element of x last occurs in the list, or else the list's length, as i32.
tn_value *tn_find_in_list(tn_builder *b, tn_value *x, tn_value *list);

#endif
