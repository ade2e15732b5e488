// ort/run/specialize.c: more specializations of a model, for calls that its artifact declines.
//
// Each is compiled for the shapes of one call, and takes all inputs that are like them.
#include <inttypes.h>

#include "base/text/text.h"
#include "ort/run/call.h"
#include "ort/session/session.h"

enum { MOST = TN_ORT_MOST_SPECIALIZATIONS };

typedef struct request {
  OrtSession *session;
  const tn_ort_call *call;
  tn_arena *arena;
  tn_arguments like;
  const char *given;  // A letter for each of the model's inputs.
} request;

static const OrtValue *value_for(const tn_ort_call *call, const char *name) {
  for (size_t k = call->input_count; k-- > 0;)
    if (call->input_names[k] && strcmp(call->input_names[k], name) == 0) return call->inputs[k];
  return NULL;
}

static void describe_call(void *argument) {
  request *r = argument;
  const tenon_model *model = r->session->engine->model;
  tn_text given = {.arena = r->arena};
  for (int k = 0; k < tenon_model_input_count(model); k++) {
    const tenon_port *port = tenon_model_input(model, k);
    const OrtValue *value = value_for(r->call, tenon_port_name(port));
    tn_text_append(&given, value && !value->is_absent ? "y" : "n", 1);
    if (!value || tenon_port_kind(port) != TENON_TENSOR || tenon_port_is_optional(port)) continue;
    tn_text flag = {.arena = r->arena};
    tn_text_printf(&flag, "--like=%s=", tenon_port_name(port));
    for (size_t axis = 0; axis < value->rank; axis++)
      tn_text_printf(&flag, "%s%" PRId64, axis ? "," : "", value->shape[axis]);
    TN_PUSH(r->arena, r->like, (tn_argument){.text = tn_text_string(&flag)});
  }
  r->given = tn_text_string(&given);
}

// Returns whether one has taken the call. Another thread may drop any from the session meanwhile.
static bool try_known(const request *r, OrtStatus **status) {
  OrtSession *session = r->session;
  tn_ort_engine *known[MOST];
  int count = 0;
  pthread_mutex_lock(&session->mutex);
  for (int k = 0; k < MOST && session->specializations[k]; k++) {
    if (strcmp(session->specializations[k]->given, r->given) != 0) continue;
    known[count] = session->specializations[k];
    known[count++]->holders++;
  }
  pthread_mutex_unlock(&session->mutex);
  bool is_declined = true;
  for (int k = 0; k < count; k++) {
    if (is_declined) *status = tn_ort_run_engine(known[k], r->call, &is_declined);
    if (is_declined) tn_ort_ReleaseStatus(*status);
    tn_ort_release_engine(known[k]);
  }
  return !is_declined;
}

static void keep(OrtSession *session, tn_ort_engine *engine) {
  pthread_mutex_lock(&session->mutex);
  tn_ort_engine *oldest = session->specializations[MOST - 1];
  for (int k = MOST - 1; k > 0; k--) session->specializations[k] = session->specializations[k - 1];
  session->specializations[0] = engine;
  pthread_mutex_unlock(&session->mutex);
  tn_ort_release_engine(oldest);
}

static bool is_terminated(void *state) {
  return tn_ort_is_terminated(((const request *)state)->call->options);
}

static void warn(void *state, const char *message) {
  OrtSession *session = ((const request *)state)->session;
  tn_ort_warn(session->env, &session->logger, message);
}

// Sets `*is_refused` if the compiler refuses the shapes, or if its program still declines them.
static OrtStatus *compile_and_run(request *r, bool *is_refused) {
  tn_diag diag = {0};
  tenon_model *model;
  tenon_status opened = tn_origin_open(r->session->origin, r->like, false,
                                       &(tn_listener){is_terminated, warn, r}, &model, &diag);
  *is_refused = opened == TENON_INVALID_ARGUMENT;
  if (opened == TENON_CANCELLED) return tn_ort_terminated();
  TN_ORT_CHECK(tn_ort_status(opened, diag.message));
  tn_ort_engine *engine;
  TN_ORT_CHECK(tn_ort_create_engine(model, r->session->pool, r->given, &engine));
  OrtStatus *status = tn_ort_run_engine(engine, r->call, is_refused);
  keep(r->session, engine);
  return status;
}

static OrtStatus *specialize(request *r, const OrtStatus *declined) {
  OrtStatus *status = NULL;
  if (try_known(r, &status)) return status;
  bool is_refused;
  status = compile_and_run(r, &is_refused);
  if (!is_refused) return status;
  tn_diag diag = {0};
  tn_origin_give_up(r->session->origin, r->like, tn_ort_GetErrorMessage(declined),
                    tn_ort_GetErrorMessage(status), &diag);
  tn_ort_ReleaseStatus(status);
  return tn_ort_status(TENON_INVALID_ARGUMENT, diag.message);
}

OrtStatus *tn_ort_run_specialized(OrtSession *session, const tn_ort_call *call,
                                  OrtStatus *declined) {
  tn_diag diag = {0};
  request r = {session, call, .arena = tn_arena_create(&diag)};
  bool is_described = r.arena && tn_try(&diag, describe_call, &r) == TN_OK;
  OrtStatus *status = is_described ? specialize(&r, declined) : tn_ort_no_memory();
  tn_arena_destroy(r.arena);
  tn_ort_ReleaseStatus(declined);
  return status;
}
