// ir/analysis/magnitude.h: how large a value's elements can be, where they come from bytes.
#ifndef TENON_IR_ANALYSIS_MAGNITUDE_H
#define TENON_IR_ANALYSIS_MAGNITUDE_H

#include "ir/graph/build/build.h"

// A bound on their absolute values, but for rounding. It is infinite unless all are surely finite.
double tn_magnitude_of(tn_builder *b, tn_value *value);

#endif
