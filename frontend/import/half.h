// frontend/import/half.h: float16 and bfloat16 values are held as float32 between operators.
//
// An operator casts its 16-bit operands to float32 and its results back. Once the whole graph is
// built, those pairs of casts are taken out, also where the value is only moved in between:
//
//   mul ─▶ cast f16 ─▶ transpose ─▶ cast f32 ─▶ add    =>    mul ─▶ transpose ─▶ add
//
// Whatever reads the 16 bits themselves still gets them rounded: an output, a KV cache, a bitcast,
// a custom operator, and tn_round_half(). Inputs and weights stay 16 bits until arithmetic needs
// them.
#ifndef TENON_FRONTEND_IMPORT_HALF_H
#define TENON_FRONTEND_IMPORT_HALF_H

#include "frontend/operator.h"

static inline bool tn_is_half(const tn_value *x) {
  return x->type.dtype == TN_F16 || x->type.dtype == TN_BF16;
}

// x, as a rounding that is never taken out. A value of any other type is returned as it is.
tn_value *tn_round_half(tn_builder *b, tn_value *x);
// A 16-bit x as float32. If x is known when compiling, the result is known as it will be held.
tn_value *tn_widen_half(tn_builder *b, tn_value *x);
// Takes the pairs of casts out of a finished graph.
void tn_hold_halves(tn_graph *graph);

// Whether the node must see input k rounded, and whether it rounds its results. (half_rounding.c)
bool tn_rounds_input(const tn_onnx_node *node, int k);
bool tn_rounds_outputs(const tn_onnx_node *node);

#endif
