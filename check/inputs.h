// check/inputs.h: seeded values for a model's inputs that suit what it does with them.
#ifndef TENON_CHECK_INPUTS_H
#define TENON_CHECK_INPUTS_H

#include "ir/graph.h"

// A tensor for each input, at one of tn_choose_shapes(). Those in `given` that have an element
// type are kept.
tn_tensor *tn_generate_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                              const tn_tensor *given, uint64_t seed);

// Copies in which floats that are not whole have moved a little: the same problem, but with other
// roundings. NULL where nothing could move.
tn_tensor *tn_nudge_inputs(tn_arena *arena, const tn_tensor *inputs, int count, uint64_t seed);

#endif
