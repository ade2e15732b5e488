// cli/commands/bench/inputs.h: values for the inputs that `tenon bench` is not given.
//
// They follow from the signature alone, so that a model and its artifact are timed on the same
// ones. check/cases/inputs.h knows more, but needs the graph, which an artifact does not keep.
#ifndef TENON_CLI_COMMANDS_BENCH_INPUTS_H
#define TENON_CLI_COMMANDS_BENCH_INPUTS_H

#include "cli/session.h"

// Sets each required input and each past that has no value, at the request's sizes. Raises.
void tn_complete_inputs(tn_session *session, const tn_request *request);

#endif
