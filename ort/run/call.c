#include "ort/run/call.h"

#include "ort/session/session.h"

enum { USUAL_OUTPUTS = 32 };

// An output that the call asks for.
typedef struct slot {
  int index;
  OrtValue *made;
} slot;

static bool is_result(const tn_ort_call *call, size_t k) {
  return call->are_results && call->are_results[k];
}

static OrtStatus *prepare(const tn_ort_engine *engine, tn_ort_lane *lane, const tn_ort_call *call,
                          slot *slots) {
  for (size_t k = 0; k < call->input_count; k++) {
    int index;
    TN_ORT_CHECK(tn_ort_find_input(engine, call->input_names[k], &index));
    TN_ORT_REQUIRE(call->inputs[k], "input '%s' is NULL", call->input_names[k]);
    TN_ORT_CHECK(tn_ort_bind_input(lane, index, call->inputs[k]));
  }
  const char *missing = engine->lender ? tn_unbound_past(lane->context) : NULL;
  TN_ORT_REQUIRE(!missing, "input '%s' is missing", missing);
  uint64_t wanted = 0;
  for (size_t k = 0; k < call->output_count; k++) {
    TN_ORT_CHECK(tn_ort_find_output(engine, call->output_names[k], &slots[k].index));
    wanted |= tn_output_set(tenon_model_output(engine->model, slots[k].index));
    tn_ort_prepare_output(engine, lane, slots[k].index,
                          is_result(call, k) ? NULL : call->outputs[k]);
  }
  tn_want_outputs(lane->context, wanted);
  return NULL;
}

// The host's values are filled last, so that a refusal finds none of them half done.
static OrtStatus *deliver(const tn_ort_engine *engine, tn_ort_lane *lane, const tn_ort_call *call,
                          slot *slots) {
  for (size_t k = 0; k < call->output_count; k++) {
    const OrtValue *given = call->outputs[k];
    if (given && tn_ort_fits_output(lane, slots[k].index, given)) continue;
    TN_ORT_REQUIRE(!given || is_result(call, k),
                   "output '%s': the value that was given for it has another type or shape",
                   call->output_names[k]);
    TN_ORT_CHECK(tn_ort_export_output(engine, lane, slots[k].index, &slots[k].made));
  }
  for (size_t k = 0; k < call->output_count; k++)
    if (!slots[k].made) TN_ORT_CHECK(tn_ort_fill_output(lane, slots[k].index, call->outputs[k]));
  return NULL;
}

static OrtStatus *run_with_slots(tn_ort_engine *engine, const tn_ort_call *call, slot *slots,
                                 bool *is_declined) {
  tn_ort_lane *lane;
  TN_ORT_CHECK(tn_ort_take_lane(engine, &lane));
  OrtStatus *status = prepare(engine, lane, call, slots);
  if (!status) status = tn_ort_run_lane(lane, call->options);
  if (!status) status = deliver(engine, lane, call, slots);
  *is_declined = status && tn_take_declined(lane->context);
  const char *shrinks = call->options ? tn_ort_GetRunConfigEntry(
                                            call->options, "memory.enable_memory_arena_shrinkage")
                                      : NULL;
  if (shrinks && *shrinks) tenon_context_release_workspace(lane->context);
  tn_ort_return_lane(engine, lane);
  return status;
}

OrtStatus *tn_ort_run_engine(tn_ort_engine *engine, const tn_ort_call *call, bool *is_declined) {
  size_t count = call->output_count;
  slot usual[USUAL_OUTPUTS], *slots = count > USUAL_OUTPUTS ? calloc(count, sizeof *slots) : usual;
  *is_declined = false;
  if (!slots) return tn_ort_no_memory();
  for (size_t k = 0; k < count; k++) slots[k] = (slot){0};
  OrtStatus *status = run_with_slots(engine, call, slots, is_declined);
  for (size_t k = 0; k < count; k++) {
    if (!slots[k].made) continue;
    tn_ort_ReleaseValue(status ? slots[k].made : call->outputs[k]);
    if (!status) call->outputs[k] = slots[k].made;
  }
  if (slots != usual) free(slots);
  return status;
}

OrtStatus *tn_ort_run(OrtSession *session, const tn_ort_call *call) {
  TN_ORT_REQUIRE(session, "the session is NULL");
  TN_ORT_REQUIRE(call->output_count && call->output_names && call->outputs,
                 "a run must ask for at least one output");
  TN_ORT_REQUIRE(!call->input_count || (call->input_names && call->inputs), "the inputs are NULL");
  bool is_declined;
  OrtStatus *status = tn_ort_run_engine(session->engine, call, &is_declined);
  return is_declined && session->origin ? tn_ort_run_specialized(session, call, status) : status;
}

OrtStatus *tn_ort_Run(OrtSession *session, const OrtRunOptions *options,
                      const char *const *input_names, const OrtValue *const *inputs,
                      size_t input_count, const char *const *output_names, size_t output_count,
                      OrtValue **outputs) {
  return tn_ort_run(session,
                    &(tn_ort_call){(OrtRunOptions *)options, input_names, inputs, input_count,
                                   output_names, outputs, .output_count = output_count});
}

// ---- On a thread of its own. The host keeps all that it has passed until the callback.

typedef struct errand {
  OrtSession *session;
  tn_ort_call call;
  RunAsyncCallbackFn callback;
  void *state;
} errand;

static void *run_errand(void *argument) {
  errand e = *(errand *)argument;
  free(argument);
  OrtStatus *status = tn_ort_run(e.session, &e.call);
  e.callback(e.state, e.call.outputs, status ? 0 : e.call.output_count, status);
  return NULL;
}

OrtStatus *tn_ort_RunAsync(OrtSession *session, const OrtRunOptions *options,
                           const char *const *input_names, const OrtValue *const *inputs,
                           size_t input_count, const char *const *output_names, size_t output_count,
                           OrtValue **outputs, RunAsyncCallbackFn callback, void *state) {
  TN_ORT_REQUIRE(callback, "the callback is NULL");
  errand *e;
  TN_ORT_NEW(e);
  *e = (errand){session,
                {(OrtRunOptions *)options, input_names, inputs, input_count, output_names, outputs,
                 .output_count = output_count},
                callback,
                state};
  pthread_t thread;
  int failure = pthread_create(&thread, NULL, run_errand, e);
  if (!failure) {
    pthread_detach(thread);
    return NULL;
  }
  free(e);
  return tn_ort_fail(ORT_FAIL, "cannot start a thread: %s", strerror(failure));
}
