// ir/graph/build/internal.h: what the builder's files share.
#ifndef TENON_IR_GRAPH_BUILD_INTERNAL_H
#define TENON_IR_GRAPH_BUILD_INTERNAL_H

#include "ir/graph/build/build.h"

// Appends a node that has its inputs, and no result yet.
tn_node *tn_emit_node(tn_builder *b, tn_op op, tn_value *const *inputs, int input_count);
// `shape` under the facts of the moment, with another element type.
tn_type tn_with_dtype(const tn_type *shape, tn_dtype dtype);

// Whether `dim` means nothing outside `region`.
bool tn_is_local(const tn_dim *dim, const tn_region *region);

// Each raises where the check fails.
void tn_check_dtype(tn_builder *b, tn_op op, const tn_value *x);
void tn_check_same_dtype(tn_builder *b, const tn_value *x, const tn_value *y);
void tn_check_rank(tn_builder *b, int rank);

// x as an element-wise operand of a result of `shape`, which it is known to broadcast to.
tn_value *tn_align_operand(tn_builder *b, tn_value *x, const tn_type *shape);
// x with `extent`, which is required to equal its own, named as its extent along `axis`.
tn_value *tn_with_extent(tn_builder *b, tn_value *x, int axis, const tn_dim *extent,
                         const char *message);
// The inputs that follow `first` in a gather or a scatter, aligned to `shape`. Returns how many.
int tn_align_positions(tn_builder *b, const tn_type *shape, tn_dim_list map,
                       tn_value *const *positions, tn_value **aligned);

// Empties a branch or a loop body whose guards a later, outer one has disproved. Its types were
// worked out under facts that now contradict each other.
void tn_empty_if_impossible(const tn_node *node, tn_region *region);

// Before x and y are broadcast: assumes that they are equal, if the graph's namesakes say so.
void tn_tie_namesakes(tn_builder *b, const tn_dim *x, const tn_dim *y);

#endif
