// passes/precision/quantized.h: recognizing a value that was spelled as (integers - zero) * scale.
#ifndef TENON_PASSES_PRECISION_QUANTIZED_H
#define TENON_PASSES_PRECISION_QUANTIZED_H

#include "ir/graph/build/build.h"

typedef struct tn_quantized {
  tn_value *integers;  // Of 8 bits or fewer, in the value's shape. NULL where it is no such value.
  // Element-wise operands, or NULL for none. `zero` has the type of `integers`.
  tn_value *zero;
  tn_value *scale;
} tn_quantized;

// Views of the value are applied to its parts, by nodes that go if they are not used.
tn_quantized tn_as_quantized(tn_builder *b, tn_value *value);

#endif
