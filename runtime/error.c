#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text/message.h"

void tn_explain(tenon_error *error, const char *format, ...) {
  if (!error) return;
  char draft[TN_DRAFT_CAPACITY];  // An argument may point into the old message.
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(draft, sizeof draft, format, arguments);
  va_end(arguments);
  tn_fit_message(error->message, sizeof error->message, draft);
}

void tn_explain_within(tenon_error *error, const char *prefix) {
  if (error) tn_explain(error, "%s: %s", prefix, error->message);
}
