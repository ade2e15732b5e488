// passes/demand/wanted.h: the options by which a user says what is not wanted. They change a
// graph's results, so they are no part of the pipeline, and every level agrees on them.
#ifndef TENON_PASSES_DEMAND_WANTED_H
#define TENON_PASSES_DEMAND_WANTED_H

#include "ir/graph/graph.h"

// --padding: the outputs become zero at each token where this input is.
void tn_declare_padding(tn_graph *graph, const char *input);
// --keep: each is an output's name, which may be followed by slices as in numpy. KV caches stay.
void tn_keep_outputs(tn_graph *graph, tn_paths outputs);

#endif
