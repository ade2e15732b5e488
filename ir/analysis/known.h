// ir/analysis/known.h: what can be said of a value's elements before the model runs.
//
// This is how Shape, Gather, Concat and Reshape chains vanish: an operator that needs a shape
// asks for expressions, and the nodes that spelled them go unused. Nothing here changes a node.
#ifndef TENON_IR_ANALYSIS_KNOWN_H
#define TENON_IR_ANALYSIS_KNOWN_H

#include "ir/graph/build/build.h"

// The value's elements where they follow from constants alone, else NULL. Computing them is
// the evaluator's work, so ask this of small operands rather than of weights.
const tn_tensor *tn_known_constant(tn_builder *b, tn_value *value);

// The value as a constant if it follows from constants alone, else itself. Its size has no limit,
// so the caller must know that it is in proportion to the model's weights.
tn_value *tn_precompute(tn_builder *b, tn_value *value);
// Likewise its elements, which last as long as `arena`; or NULL.
const tn_tensor *tn_compute(tn_builder *b, tn_value *value, tn_arena *arena);

// An integer or bool value's element at `index`, as an expression, else NULL.
const tn_dim *tn_known_element(tn_builder *b, tn_value *value, const tn_dim *const *index);

// Every element of an integer or bool value, in row-major order. One that is not known is bound
// to a new symbol at run time, so this fails only where the number of elements is symbolic: it
// then raises TN_UNSUPPORTED and says which --dim would help.
tn_dim_list tn_elements_as_dims(tn_builder *b, tn_value *value);

// The flags that would make a constant of `dim`, as the end of a message.
const char *tn_how_to_fix(tn_graph *graph, const tn_dim *dim);

// Whether constant inputs would make the node's result a constant: it names no symbol, and is
// neither random, fused nor control.
bool tn_node_is_static(const tn_node *node);
// A view of `data` as a tensor of a type whose extents are all constants.
tn_tensor tn_tensor_of_type(const tn_type *type, const void *data);

#endif
