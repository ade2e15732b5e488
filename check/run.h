// check/run.h: running a model, by the evaluator or compiled, with a refusal as one outcome.
#ifndef TENON_CHECK_RUN_H
#define TENON_CHECK_RUN_H

#include "check/check.h"
#include "runtime/tenon.h"

typedef struct tn_outcome {
  const char *refusal;  // NULL where there are outputs.
  tn_tensor *outputs;
} tn_outcome;

// Outcomes live in `arena`. Any failure but a refusal of the inputs is raised.

tn_outcome tn_run_reference(tn_arena *arena, const tn_graph *graph, const tn_tensor *inputs,
                            uint64_t seed, bool in_float64);

// Compiles with the verifier on. The model is closed with `arena`.
const tenon_model *tn_compile_level(tn_arena *arena, const tn_check_options *options, int level);
// `graph` says what the parts are, and its strings number those of the inputs and the outputs.
tn_outcome tn_run_compiled(tn_arena *arena, const tn_graph *graph, const tenon_model *model,
                           const tn_tensor *inputs, uint64_t seed);

#endif
