// ort/status.c: failures.
#include <stdio.h>
#include <stdlib.h>

#include "ort/api.h"

struct OrtStatus {
  OrtErrorCode code;
  char *message;
};

static OrtStatus out_of_memory = {ORT_FAIL, "out of memory"};

OrtStatus *tn_ort_no_memory(void) {
  return &out_of_memory;
}

OrtStatus *tn_ort_fail(OrtErrorCode code, const char *format, ...) {
  OrtStatus *status;
  TN_ORT_NEW(status);
  status->code = code;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&status->message, format, arguments);
  va_end(arguments);
  if (length >= 0) return status;
  free(status);
  return &out_of_memory;
}

OrtStatus *tn_ort_status(tenon_status status, const char *message) {
  if (status == TENON_OK) return NULL;
  return tn_ort_fail(status == TENON_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT : ORT_FAIL, "%s",
                     message);
}

OrtStatus *tn_ort_CreateStatus(OrtErrorCode code, const char *message) {
  return tn_ort_fail(code, "%s", message ? message : "");
}

OrtErrorCode tn_ort_GetErrorCode(const OrtStatus *status) {
  return status ? status->code : 0;
}

const char *tn_ort_GetErrorMessage(const OrtStatus *status) {
  return status ? status->message : "";
}

void tn_ort_ReleaseStatus(OrtStatus *status) {
  if (!status || status == &out_of_memory) return;
  free(status->message);
  free(status);
}
