// runtime/error.h: how the runtime reports failure.
#ifndef TENON_RUNTIME_ERROR_H
#define TENON_RUNTIME_ERROR_H

#include <stdatomic.h>
#include <stdbool.h>

#include "runtime/tenon.h"

// `error` may be NULL.
void tn_explain(tenon_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Puts "PREFIX: " before the message.
void tn_explain_within(tenon_error *error, const char *prefix);

// Explains, and gives `status`.
#define TN_FAIL(error, status, ...) (tn_explain(error, __VA_ARGS__), (status))
#define TN_FAIL_NO_MEMORY(error) TN_FAIL(error, TENON_NO_MEMORY, "out of memory")
#define TN_FAIL_CANCELLED(error) TN_FAIL(error, TENON_CANCELLED, "the run was cancelled")
#define TN_FAIL_DAMAGED(error, cause) \
  TN_FAIL(error, TENON_BAD_ARTIFACT, "the compiled model is damaged: %s", cause)

static inline bool tn_is_set(const atomic_bool *cancelled) {
  return atomic_load_explicit(cancelled, memory_order_relaxed);
}

static inline tenon_status tn_unless_cancelled(const atomic_bool *cancelled, tenon_error *error) {
  return tn_is_set(cancelled) ? TN_FAIL_CANCELLED(error) : TENON_OK;
}

#define TN_CHECK(call)                           \
  do {                                           \
    tenon_status tn_check_ = (call);             \
    if (tn_check_ != TENON_OK) return tn_check_; \
  } while (0)

#endif
