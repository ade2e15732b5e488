// A slice for each call of the model, and inside it one for each call of a kernel, as it happened.
#include "cli/formats/trace.h"

#include <math.h>

#include "base/system/file.h"
#include "cli/formats/json_output.h"
#include "cli/terminal/terminal.h"

enum { MOST_RUNS = 10, MOST_EVENTS = 200000, WHOLE_CALL = -1 };

typedef struct event {
  int site;
  int64_t start_ns;
  int64_t end_ns;
} event;

// It is filled from inside a run, where nothing may raise, and so it never grows.
typedef struct recording {
  event *events;
  int count;
  bool is_cut;
} recording;

static void record_kernel(void *state, int site, int64_t start_ns, int64_t end_ns) {
  recording *r = state;
  r->is_cut = r->count >= MOST_EVENTS;
  if (!r->is_cut) r->events[r->count++] = (event){site, start_ns, end_ns};
}

static recording record(const tn_session *session, int runs) {
  recording r = {.events = TN_NEW_ARRAY(session->arena, event, MOST_EVENTS + MOST_RUNS)};
  tenon_error error;
  tn_session_require(session, tn_profile_start(session->context, &error), &error);
  tn_profile_listen(session->context, record_kernel, &r);
  for (int k = 0; k < runs && k < MOST_RUNS && !r.is_cut; k++) {
    event *call = &r.events[r.count++];
    *call = (event){WHOLE_CALL, .start_ns = (int64_t)floor(tn_now_ms() * 1e6)};
    tn_session_repeat(session);
    call->end_ns = (int64_t)ceil(tn_now_ms() * 1e6);
  }
  tn_profile_listen(session->context, NULL, NULL);
  return r;
}

static cJSON *add_event(cJSON *events, const char *phase, const char *name) {
  cJSON *json = tn_append_json_object(events);
  cJSON_AddStringToObject(json, "ph", phase);
  cJSON_AddStringToObject(json, "name", name);
  cJSON_AddNumberToObject(json, "pid", 1);
  cJSON_AddNumberToObject(json, "tid", 1);
  return json;
}

static void add_slice(cJSON *events, const event *e, const tn_site_profile *site, int64_t zero) {
  cJSON *json = add_event(events, "X", site ? site->kernel : "run");
  cJSON_AddNumberToObject(json, "ts", (double)(e->start_ns - zero) / 1e3);
  cJSON_AddNumberToObject(json, "dur", (double)(e->end_ns - e->start_ns) / 1e3);
  if (!site) return;
  cJSON *details = cJSON_AddObjectToObject(json, "args");
  cJSON_AddStringToObject(details, "nodes", site->nodes);
  cJSON_AddNumberToObject(details, "operations", site->operations / (double)site->calls);
  cJSON_AddNumberToObject(details, "bytes", site->bytes / (double)site->calls);
}

void tn_write_trace(const tn_session *session, int runs, const char *path) {
  recording r = record(session, runs);
  const tn_site_profile *sites = tn_profile_sites(session->context, &(int){0});
  cJSON *trace = tn_new_json_object(session->arena);
  cJSON *events = cJSON_AddArrayToObject(trace, "traceEvents");
  cJSON *process = add_event(events, "M", "process_name");
  cJSON_AddStringToObject(cJSON_AddObjectToObject(process, "args"), "name", session->path);
  for (const event *e = r.events; e < r.events + r.count; e++)
    add_slice(events, e, e->site == WHOLE_CALL ? NULL : &sites[e->site], r.events->start_ns);
  tn_text text = tn_json_text(session->arena, trace);
  tn_write_file(path, &text);
  if (r.is_cut)
    tn_print_notice("note", tn_arena_format(session->arena, "%s has only the first %d kernels",
                                            path, MOST_EVENTS));
}
