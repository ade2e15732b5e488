// frontend/ops/text/strings.h: what other families need of the operators on strings.
#ifndef TENON_FRONTEND_OPS_TEXT_STRINGS_H
#define TENON_FRONTEND_OPS_TEXT_STRINGS_H

#include "frontend/operator.h"

tn_value *tn_to_strings(tn_builder *b, tn_value *numbers);
// The result is float64, int64 or uint64: whichever holds the values of `dtype`.
tn_value *tn_from_strings(tn_builder *b, tn_value *strings, tn_dtype dtype);
// An i64 for each string, in the same order.
tn_value *tn_collate(tn_builder *b, tn_value *strings);

#endif
