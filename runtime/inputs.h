// runtime/inputs.h: the steps that binding takes for every kind of input.
#ifndef TENON_RUNTIME_INPUTS_H
#define TENON_RUNTIME_INPUTS_H

#include "runtime/context.h"

// Unbinds the input and checks its kind. `*part` is its first part but for an optional's presence.
tenon_status tn_start_binding(tenon_context *context, int index, tn_kind kind, int *part,
                              tenon_error *error);
// Checks what the caller says of a tensor of any rank, and describes it in `*tensor`.
tenon_status tn_check_elements(const tenon_context *context, int part, tenon_dtype dtype, int rank,
                               const int64_t *shape, const void *data, tn_tensor *tensor,
                               tenon_error *error);

// Makes the input's own memory its source.
tenon_status tn_start_holding(tn_bound_input *input, int64_t bytes, tenon_error *error);
tenon_status tn_hold_string(tn_bound_input *input, int64_t position, const tenon_string *string,
                            tenon_error *error);

#endif
