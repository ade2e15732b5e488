#include "base/diag.h"

#include <assert.h>
#include <stdio.h>

#include "base/text/message.h"

tn_status tn_try(tn_diag *diag, void (*body)(void *), void *argument) {
  jmp_buf handler;
  jmp_buf *outer = diag->handler;
  diag->handler = &handler;
  if (setjmp(handler) == 0) {
    body(argument);
    diag->status = TN_OK;
  }
  diag->handler = outer;
  return diag->status;
}

tn_status tn_vreport(tn_diag *diag, tn_status status, const char *format, va_list arguments) {
  char draft[TN_DRAFT_CAPACITY];  // An argument may point into the old message.
  vsnprintf(draft, sizeof draft, format, arguments);
  tn_fit_message(diag->message, sizeof diag->message, draft);
  diag->status = status;
  return status;
}

tn_status tn_report(tn_diag *diag, tn_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(diag, status, format, arguments);
  va_end(arguments);
  return status;
}

void tn_raise(tn_diag *diag, tn_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(diag, status, format, arguments);
  va_end(arguments);
  tn_reraise(diag);
}

void tn_reraise(tn_diag *diag) {
  assert(diag->handler && "raised outside tn_try()");
  longjmp(*diag->handler, 1);
}

bool tn_is_accepted(tn_diag *diag, void (*body)(void *), void *argument) {
  tn_status status = tn_try(diag, body, argument);
  if (status != TN_OK && status != TN_INVALID && status != TN_UNSUPPORTED) tn_reraise(diag);
  return status == TN_OK;
}
