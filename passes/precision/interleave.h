// passes/precision/interleave.h: what the passes that make interleaved matmuls share.
#ifndef TENON_PASSES_PRECISION_INTERLEAVE_H
#define TENON_PASSES_PRECISION_INTERLEAVE_H

#include "ir/graph/build/build.h"

// Whether the product can be a left operand, with the terms along its last axis, times one matrix
// of fixed size. It cannot where that would be slow: in a convolution of several groups, or of
// channels that do not fill vectors.
bool tn_has_one_matrix(const tn_node *product);

// These take a value in the shape of the product's operand. A convolution's left one becomes a view
// of its windows, whose padding holds `fill`.
tn_value *tn_as_rows(tn_builder *b, const tn_node *product, tn_value *left, tn_value *fill);
tn_value *tn_as_matrix(tn_builder *b, const tn_node *product, tn_value *right);

// An interleaved matmul in the shape of the product's result.
tn_value *tn_multiply_interleaved(tn_builder *b, const tn_node *product, tn_value *rows,
                                  tn_value *matrix, tn_dtype result);

// The f16 or bf16 value of which `value` is a widening, seen through the same views. Else NULL.
tn_value *tn_narrow_source(tn_builder *b, tn_value *value);

#endif
