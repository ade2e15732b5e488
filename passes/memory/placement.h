// passes/memory/placement.h: values that lie within others, so that concats and slices copy
// nothing.
#ifndef TENON_PASSES_MEMORY_PLACEMENT_H
#define TENON_PASSES_MEMORY_PLACEMENT_H

#include "passes/passes.h"

// Whether a part that is cut along `axis` has runs that are long enough to be used where they lie.
bool tn_suits_placing(tn_planner *planner, const tn_type *part, int axis);

// Fills the placements of the region's memory plan, which has nothing else yet.
void tn_place_in_wholes(tn_pass_context *context, tn_region *region);

#endif
