// ir/graph/build/branch.h: building an `if` from a function for each of its branches.
#ifndef TENON_IR_GRAPH_BUILD_BRANCH_H
#define TENON_IR_GRAPH_BUILD_BRANCH_H

#include "ir/graph/build/build.h"

// Returns the branch's results. Two branches' must agree in number, element type and rank.
typedef tn_value_list tn_arm(tn_builder *b, const void *state);

// `condition` is a bool[]. If it follows from the dimensions, it is a fact in each branch, and
// where it is known already only the branch that runs is built.
tn_value_list tn_branch(tn_builder *b, tn_value *condition, tn_arm *then, tn_arm *otherwise,
                        const void *state);

#endif
