// frontend/ops/text/strings.h: what other families need of the operators on strings.
#ifndef TENON_FRONTEND_OPS_TEXT_STRINGS_H
#define TENON_FRONTEND_OPS_TEXT_STRINGS_H

#include "frontend/operator.h"

// Input k, which must hold strings.
tn_value *tn_strings_input(tn_builder *b, tn_onnx_node *node, int k);
// A builtin that gives an element for each of x's. `second` may be NULL.
tn_value *tn_map_builtin(tn_builder *b, tn_builtin builtin, tn_dtype dtype, tn_value *x,
                         tn_value *second);

typedef struct tn_pieces {
  tn_value *texts;   // [n, the largest count], padded with "".
  tn_value *counts;  // i64[n]
} tn_pieces;

// By a builtin with the results of `split`, whose first input is the n strings.
tn_pieces tn_cut_strings(tn_builder *b, tn_builtin builtin, tn_value *const *inputs, int count);

tn_value *tn_to_strings(tn_builder *b, tn_value *numbers);
// The result is float64, int64 or uint64: whichever holds the values of `dtype`.
tn_value *tn_from_strings(tn_builder *b, tn_value *strings, tn_dtype dtype);
// An i64 for each string, in the same order.
tn_value *tn_collate(tn_builder *b, tn_value *strings);

#endif
