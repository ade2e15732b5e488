// frontend/ops/strings.h: what other families and files need of the operators on strings.
#ifndef TENON_FRONTEND_OPS_STRINGS_H
#define TENON_FRONTEND_OPS_STRINGS_H

#include "frontend/operator.h"

tn_value *tn_to_strings(tn_builder *b, tn_value *numbers);
// The result is float64, int64 or uint64: whichever holds the values of `dtype`.
tn_value *tn_from_strings(tn_builder *b, tn_value *strings, tn_dtype dtype);
// An i64 for each string, in the same order.
tn_value *tn_collate(tn_builder *b, tn_value *strings);

// A POSIX extended expression, with GNU's assertions, that in the C locale matches the very texts
// that RE2 matches in full. Raises TN_INVALID or TN_UNSUPPORTED where there is none.
const char *tn_translate_pattern(tn_builder *b, const char *re2);

#endif
