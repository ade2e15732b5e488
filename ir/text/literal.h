// ir/text/literal.h: what the printer and the parser must spell alike.
#ifndef TENON_IR_TEXT_LITERAL_H
#define TENON_IR_TEXT_LITERAL_H

#include "base/builtin.h"
#include "base/text/text.h"
#include "base/values/role.h"

enum {
  // Text that is valid keeps its meaning in every later release; see tests/ir/version_1. New words
  // need no new version.
  TN_TEXT_VERSION = 1,
  TN_MAX_SPLAT = 1 << 24,  // The most elements that one number may stand for.
};

#define TN_DEFAULT_GUARD_MESSAGE "a guard does not hold"

extern const char *const tn_role_spellings[TN_ROLE_COUNT];

// NULL for a number that is no builtin's.
const char *tn_builtin_spelling(tn_builtin builtin);
bool tn_builtin_spelled(const char *name, tn_builtin *builtin);

// The shortest number that reads back as the same bits, or else those bits in hexadecimal.
void tn_literal_print(tn_text *text, tn_dtype dtype, const void *element);
// False unless `word` is a value of `dtype`.
bool tn_literal_read(const char *word, tn_dtype dtype, void *element);
// Whether the bytes are in the form that base/values/dtype.def gives.
bool tn_literal_is_valid(tn_dtype dtype, const void *element);

void tn_base64_print(tn_text *text, const void *bytes, size_t size);
// Appends to `bytes`. False unless `digits` is base64.
bool tn_base64_read(const char *digits, tn_text *bytes);

#endif
