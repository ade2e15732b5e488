// runtime/internal.h: what Tenon's own tools use of the runtime, beyond the public API.
//
// A tenon_dtype and a tn_dtype have the same numbers.
#ifndef TENON_RUNTIME_INTERNAL_H
#define TENON_RUNTIME_INTERNAL_H

#include "base/builtin.h"
#include "base/dtype.h"
#include "runtime/tenon.h"

// Fills the data of `results`, whose types, shapes and memory the caller provides.
tenon_status tn_builtin_run(tn_builtin builtin, const tn_tensor *inputs, int input_count,
                            tn_tensor *results, int result_count, tenon_error *error);

const tn_tensor *tn_value_tensor(const tenon_value *value);

// One place in the program that calls a kernel or a builtin. The strings are the model's.
typedef struct tn_site_profile {
  const char *kernel;
  const char *nodes;  // The ONNX nodes' names, separated by ", ".
  int64_t calls;
  int64_t nanoseconds;  // Of all the calls together.
} tn_site_profile;

// Times every call from now on, starting from zero.
tenon_status tn_profile_start(tenon_context *context, tenon_error *error);
// Every site, in program order; it belongs to the context. None before tn_profile_start().
const tn_site_profile *tn_profile_sites(const tenon_context *context, int *count);

#endif
