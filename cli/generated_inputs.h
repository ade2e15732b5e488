// cli/generated_inputs.h: values for the inputs that a model is timed on, but not given.
//
// They follow from the signature alone, so that a model and its artifact are timed on the same
// ones. check/cases/inputs.h knows more, but needs the graph, which an artifact does not keep.
#ifndef TENON_CLI_GENERATED_INPUTS_H
#define TENON_CLI_GENERATED_INPUTS_H

#include "cli/session.h"
#include "plan/measured.h"

// A dimension's size is the first that it has of `asked`, a given input's, `usual` and `others`.
typedef struct tn_input_sizes {
  const char *flag;  // The one that asked.
  tn_dim_bounds asked;
  tn_named_sizes usual;
  int64_t others;
} tn_input_sizes;

// Sets each required input and each past that has no value. Raises.
void tn_complete_inputs(tn_session *session, const tn_input_sizes *sizes);

#endif
