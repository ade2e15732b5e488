// passes/precision/quantized.h: recognizing a value that was spelled as (integers - zero) * scale.
#ifndef TENON_PASSES_PRECISION_QUANTIZED_H
#define TENON_PASSES_PRECISION_QUANTIZED_H

#include "ir/graph/build/build.h"

typedef struct tn_quantized {
  tn_value *integers;  // Of 8 bits or fewer, in the value's shape. NULL where it is no such value.
  // Element-wise operands, or NULL for none. `zero` has the type of `integers`.
  tn_value *zero;
  tn_value *scale;
  tn_value *codebook;  // NULL, or an f32[16] whose entries stand for the u4 integers, with no zero.
} tn_quantized;

// Views of the value are applied to its parts, by nodes that go if they are not used.
tn_quantized tn_as_quantized(tn_builder *b, tn_value *value);
// Only this one gives a codebook.
tn_quantized tn_as_quantized_or_coded(tn_builder *b, tn_value *value);

// A movement or a fold again, on `inputs` whose elements have another type.
tn_value *tn_emit_as(tn_builder *b, const tn_node *node, tn_value *const *inputs);

// The same numbers in the other type of byte, whose values are 128 higher or lower. Two cancel.
tn_value *tn_flip_sign(tn_builder *b, tn_value *bytes);
// What the value is such a flip of, or NULL.
tn_value *tn_flipped_from(tn_builder *b, const tn_value *value);

// The reverse of tn_quantized: bytes that were spelled as round(real / scale) + zero.
typedef struct tn_quantization {
  tn_value *real;   // An f32. NULL where the node is no such cast, by two constant numbers.
  float scale;      // Positive.
  tn_value *steps;  // real / scale
  int zero;         // As it would be in u8.
} tn_quantization;

tn_quantization tn_as_quantization(tn_builder *b, const tn_node *cast);

#endif
