// frontend/ops/text/patterns.h: the regular expressions of RegexFullMatch and Tokenizer.
#ifndef TENON_FRONTEND_OPS_TEXT_PATTERNS_H
#define TENON_FRONTEND_OPS_TEXT_PATTERNS_H

#include "frontend/operator.h"
#include "frontend/ops/text/fragment.h"

// An automaton that accepts the very texts that RE2 matches in full. Raises TN_INVALID or
// TN_UNSUPPORTED where there is none.
tn_fragment tn_translate_pattern(tn_builder *b, const char *re2);

#endif
