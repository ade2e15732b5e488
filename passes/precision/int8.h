// passes/precision/int8.h: the parts of the pass `bytes`, which keeps quantized values in bytes.
#ifndef TENON_PASSES_PRECISION_INT8_H
#define TENON_PASSES_PRECISION_INT8_H

#include "ir/graph/int8.h"
#include "passes/precision/quantized.h"
#include "passes/rewrite.h"

enum { TN_LARGEST_TERM = UINT8_MAX * UINT8_MAX };  // Of a product of two differences of bytes.

// A product is its sums times its scale.
typedef struct tn_int8_product {
  tn_value *sums;   // An i32, or NULL where the product does not run in int8.
  tn_value *scale;  // A constant element-wise operand, or NULL for none.
} tn_int8_product;

tn_int8_product tn_multiply_in_int8(tn_builder *b, tn_node *product);  // (int8.c)

// The sums of the u8 x, padded with `fill`, by the weights w. Those are i8, or i16 if the
// convolution's form is depthwise. (int8_convolution.c)
tn_value *tn_convolve_in_int8(tn_builder *b, const tn_node *conv, tn_value *x, tn_value *fill,
                              tn_value *w);

extern const tn_rule tn_requantizing_rules[];  // (requantize.c)
extern const tn_rule tn_rounding_rules[];      // (requantize.c)
extern const tn_rule tn_lookup_rules[];        // (lookups.c)
extern const tn_rule tn_sign_rules[];          // (signs.c)

#endif
