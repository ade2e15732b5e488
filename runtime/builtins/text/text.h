// runtime/builtins/text/text.h: what the builtins that read and make strings share.
//
// None depends on the process's locale: each that would sets its own, for the calling thread.
#ifndef TENON_RUNTIME_BUILTINS_TEXT_TEXT_H
#define TENON_RUNTIME_BUILTINS_TEXT_TEXT_H

#include <locale.h>

#include "runtime/builtins/builtins.h"

static inline bool tn_is_like(const tn_tensor *tensor, tn_dtype dtype, const tn_tensor *other) {
  return tn_tensor_is(tensor, dtype, other->rank, other->shape);
}

static inline bool tn_is_blank(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline tn_string tn_read_text(const tn_builtin_call *call, int input, int64_t k) {
  return tn_string_at(call->strings, &call->inputs[input], k);
}

// As element k of the first result.
static inline tenon_status tn_write_text(const tn_builtin_call *call, int64_t k, const char *bytes,
                                         size_t size) {
  TN_CHECK(tn_heed(call));
  uint64_t number;
  if (!tn_strings_intern(call->strings, bytes, size, &number))
    return TN_FAIL_NO_MEMORY(call->error);
  ((tn_loose_int *)call->results[0].data)[k] = (int64_t)number;
  return TENON_OK;
}

static inline tenon_status tn_reserve_scratch(const tn_builtin_call *call, size_t size) {
  return tn_block_reserve(call->strings->allocator, call->scratch, (int64_t)size, 0, call->error);
}

static inline tenon_status tn_in_locale(const char *name, tn_builtin_function *work,
                                        const tn_builtin_call *call) {
  locale_t own = newlocale(LC_CTYPE_MASK, name, NULL);
  if (!own) return TN_FAIL(call->error, TENON_UNSUPPORTED, "the system lacks the locale %s", name);
  locale_t callers = uselocale(own);
  tenon_status status = work(call);
  uselocale(callers);
  freelocale(own);
  return status;
}

#endif
