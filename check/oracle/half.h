// check/oracle/half.h: what float16 or bfloat16 hardware does to values held as float32.
#ifndef TENON_CHECK_ORACLE_HALF_H
#define TENON_CHECK_ORACLE_HALF_H

#include "ir/graph/graph.h"

// A value that is finite, but too large for the 16-bit type that the model gives it.
typedef struct tn_overflow {
  const tn_origin *origin;
  const char *name;  // Of the ONNX value, or NULL for one inside the node.
  tn_dtype dtype;
  double element;  // The largest that it had.
} tn_overflow;

typedef TN_LIST(tn_overflow) tn_overflows;

// Whether another engine may round where Tenon does not.
bool tn_holds_halves(tn_arena *arena, const tn_graph *graph);

// Adds the node that has just run if its result overflows, unless its ONNX node is listed already.
void tn_find_overflow(tn_arena *arena, tn_overflows *found, const tn_node *node,
                      const tn_tensor *inputs, const tn_tensor *result);

// These change x in place. The first rounds it to `half`. The second moves it about twice as far as
// that could, since an engine may round some values and not others. Samples come in pairs that
// move every element opposite ways.
void tn_round_to_half(const tn_tensor *x, tn_dtype half);
void tn_jitter_as_half(const tn_tensor *x, tn_dtype half, uint64_t sample, uint64_t step);

#endif
