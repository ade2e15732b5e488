// ort/run/call.h: one call of a session. Run, RunAsync and RunWithBinding all end in tn_ort_run().
#ifndef TENON_ORT_RUN_CALL_H
#define TENON_ORT_RUN_CALL_H

#include "ort/run/engine.h"

typedef struct tn_ort_call {
  OrtRunOptions *options;  // May be NULL.
  const char *const *input_names;
  const OrtValue *const *inputs;
  size_t input_count;
  const char *const *output_names;
  // Each is NULL, to get a new value, or one to write the result to. A failure leaves NULL as it
  // is.
  OrtValue **outputs;
  size_t output_count;
  // NULL, or for each output: whether it is only an earlier result, which a new value replaces if
  // this one has another shape.
  const bool *are_results;
} tn_ort_call;

OrtStatus *tn_ort_run(OrtSession *session, const tn_ort_call *call);
// Sets `*is_declined` if it fails only for want of a specialization.
OrtStatus *tn_ort_run_engine(tn_ort_engine *engine, const tn_ort_call *call, bool *is_declined);
// After such a failure, which this takes (specialize.c).
OrtStatus *tn_ort_run_specialized(OrtSession *session, const tn_ort_call *call,
                                  OrtStatus *declined);

// ---- Its steps

// (inputs.c)
OrtStatus *tn_ort_bind_input(tn_ort_lane *lane, int index, const OrtValue *value);
// Before the run, with the host's value or NULL (outputs.c).
void tn_ort_prepare_output(const tn_ort_engine *engine, tn_ort_lane *lane, int index,
                           OrtValue *given);
// After it. No later run changes the value.
OrtStatus *tn_ort_export_output(const tn_ort_engine *engine, tn_ort_lane *lane, int index,
                                OrtValue **out);
// Whether the host's value has the result's kind, type and shape.
bool tn_ort_fits_output(const tn_ort_lane *lane, int index, const OrtValue *given);
OrtStatus *tn_ort_fill_output(const tn_ort_lane *lane, int index, OrtValue *given);

// Runs until the end, or until the options' terminate flag is set (run_options.c).
OrtStatus *tn_ort_run_lane(tn_ort_lane *lane, OrtRunOptions *options);
bool tn_ort_is_terminated(const OrtRunOptions *options);
OrtStatus *tn_ort_terminated(void);

#endif
