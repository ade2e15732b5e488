// base/values/element.h: reading and writing one element of any numeric type.
//
// These define what a cast means:
// - To a float: rounded once, to nearest and ties to even. Past the largest finite value the
//   result is infinity, or NaN in a format without one, or the largest value in a format with
//   neither (there, NaN becomes what onnx.reference makes of it).
// - Float to integer: toward zero and saturating; NaN gives 0.
// - Integer to integer: wraps.
// - To bool: whether the value is not zero; NaN is true.
// `data` need not be aligned.
#ifndef TENON_BASE_VALUES_ELEMENT_H
#define TENON_BASE_VALUES_ELEMENT_H

#include "base/values/dtype.h"

double tn_element_as_double(tn_dtype dtype, const void *data, int64_t index);
// For the integer types, bool and strings. A uint64 comes back with its bits unchanged.
int64_t tn_element_as_int(tn_dtype dtype, const void *data, int64_t index);

void tn_element_set_double(tn_dtype dtype, void *data, int64_t index, double value);
void tn_element_set_int(tn_dtype dtype, void *data, int64_t index, int64_t value);

// The subnormal elements of a float32, float64 or bfloat16 tensor; 0 for any other type, since
// the narrower floats are normal once they are widened.
int64_t tn_count_subnormals(const tn_tensor *tensor);
// Makes each of those a zero of the same sign.
void tn_flush_subnormals(const tn_tensor *tensor);

// Casts `count` elements.
void tn_elements_cast(tn_dtype to, void *target, tn_dtype from, const void *source, int64_t count);

#endif
