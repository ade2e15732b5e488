// passes/demand/bounds.h: how large a finite element of a value can be, whatever the inputs are.
//
// A mask that adds -10000 hides a key only if no two scores are that far apart. Where a
// normalization comes before the projections of the queries and keys, their weights prove it.
#ifndef TENON_PASSES_DEMAND_BOUNDS_H
#define TENON_PASSES_DEMAND_BOUNDS_H

#include "ir/graph/build/build.h"

// Infinite where nothing is known.
double tn_magnitude_bound(tn_builder *b, tn_value *value);

#endif
