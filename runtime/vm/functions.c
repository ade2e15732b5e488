#include "runtime/vm/functions.h"

#include <string.h>

tenon_status tn_call_named(const tn_functions *functions, const char *name, const int64_t *words,
                           int count, tenon_error *error) {
  for (int k = 0; functions && k < functions->count; k++) {
    const tn_function *function = &functions->items[k];
    if (function->address && strcmp(function->name, name) == 0)
      return functions->call(function, words, count, error);
  }
  return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                 "the function '%s' is missing; register it, or load a library that has it "
                 "(--library)",
                 name);
}
