// runtime/vm/functions.h: the C functions behind a model's custom operators.
//
// Only runtime/custom/ uses libffi and dlopen, and the rest reaches it through `call` alone. So a
// program that registers no function links with neither.
#ifndef TENON_RUNTIME_VM_FUNCTIONS_H
#define TENON_RUNTIME_VM_FUNCTIONS_H

#include "runtime/error.h"

typedef struct tn_function {
  const char *name;
  tenon_function address;  // NULL until it is registered.
} tn_function;

// `words` are as base/c_call.h has them. Allocates nothing.
typedef tenon_status tn_function_caller(const tn_function *function, const int64_t *words,
                                        int count, tenon_error *error);

// One allocation, with an entry for each name that the model or a shadow of it calls.
typedef struct tn_functions {
  tn_function_caller *call;
  int count;
  tn_function items[];
} tn_functions;

// `functions` may be NULL.
tenon_status tn_call_named(const tn_functions *functions, const char *name, const int64_t *words,
                           int count, tenon_error *error);

// ---- runtime/custom/

tn_function_caller tn_call_function;
// Gives each function that has no address the library's of its name, if there is one.
tenon_status tn_find_in_library(const char *path, tn_function *functions, int count,
                                tenon_error *error);

#endif
