// base/values/float_format.h: how the narrow floats are laid out.
//
// A code is a sign bit over a magnitude, and magnitudes count up through the values in order.
// base/values/element.c and the casts in kernels both work from this one table.
#ifndef TENON_BASE_VALUES_FLOAT_FORMAT_H
#define TENON_BASE_VALUES_FLOAT_FORMAT_H

#include "base/values/dtype.h"

typedef struct tn_float_format {
  int mantissa_bits;
  int bias;
  uint32_t sign;      // The sign bit, or 0 where there is none.
  uint32_t largest;   // The magnitude of the largest finite value.
  uint32_t overflow;  // What anything larger becomes, before it gets its sign.
  uint32_t nan;       // What a positive NaN becomes.
  bool has_infinity;  // At `overflow`. Any other magnitude above `largest` is NaN.
  bool unique_zero;   // The code of -0 is the only NaN.
  bool no_zero;       // The lowest exponent is like the others: no subnormals and no zero.
} tn_float_format;

// For a type of the class TN_NARROW_FLOAT.
const tn_float_format *tn_float_format_of(tn_dtype dtype);

#endif
