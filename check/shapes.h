// check/shapes.h: the values of a model's symbols at which it is checked.
#ifndef TENON_CHECK_SHAPES_H
#define TENON_CHECK_SHAPES_H

#include "ir/graph.h"

// Each holds a value for every symbol, by number; those that the inputs do not bind are 0.
typedef TN_LIST(const int64_t *) tn_shape_list;

// Distinct choices: small ones that the guards accept, and at most one that they refuse. The
// extents of `given`, which is as in tn_check_options, are kept.
tn_shape_list tn_choose_shapes(tn_arena *arena, const tn_graph *graph, const tn_tensor *given);

// "batch=2 seq=7"
const char *tn_shape_label(tn_arena *arena, const tn_graph *graph, const int64_t *symbols);

#endif
