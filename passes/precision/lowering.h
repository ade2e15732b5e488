// passes/precision/lowering.h: --precision.
//
// It changes what the graph means, and so comes before the pipeline: the reference and every level
// then agree on what is to be computed. The passes `bfloats` and `blocks` make that quick.
#ifndef TENON_PASSES_PRECISION_LOWERING_H
#define TENON_PASSES_PRECISION_LOWERING_H

#include "ir/graph/precision.h"

void tn_lower_precision(tn_graph *graph, const tn_precision_options *options);

#endif
