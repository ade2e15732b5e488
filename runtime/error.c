// runtime/error.c: messages, cut to fit.
#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>

void tn_explain(tenon_error *error, const char *format, ...) {
  if (!error) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
}

void tn_explain_within(tenon_error *error, const char *prefix) {
  if (!error) return;
  tenon_error cause = *error;
  tn_explain(error, "%s: %s", prefix, cause.message);
}
