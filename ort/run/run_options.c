// ort/run/run_options.c: the options of a call, and ending it from another thread.
#include "ort/run/call.h"

struct OrtRunOptions {
  int verbosity;
  int severity;
  char *tag;
  OrtKeyValuePairs entries;
  atomic_bool terminates;
  pthread_mutex_t mutex;  // For setting that, and for the lanes that run with these options.
  tn_ort_lane *lanes;
};

OrtStatus *tn_ort_CreateRunOptions(OrtRunOptions **out) {
  TN_ORT_NEW(*out);
  **out = (OrtRunOptions){.severity = -1, .mutex = PTHREAD_MUTEX_INITIALIZER};
  return NULL;
}

void tn_ort_ReleaseRunOptions(OrtRunOptions *options) {
  if (!options) return;
  free(options->tag);
  tn_ort_clear_pairs(&options->entries);
  free(options);
}

// ---- What is only remembered

OrtStatus *tn_ort_RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level) {
  options->verbosity = level;
  return NULL;
}

OrtStatus *tn_ort_RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out) {
  *out = options->verbosity;
  return NULL;
}

OrtStatus *tn_ort_RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level) {
  options->severity = level;
  return NULL;
}

OrtStatus *tn_ort_RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out) {
  *out = options->severity;
  return NULL;
}

OrtStatus *tn_ort_RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
  char *copy = strdup(tag ? tag : "");
  if (!copy) return tn_ort_no_memory();
  free(options->tag);
  options->tag = copy;
  return NULL;
}

OrtStatus *tn_ort_RunOptionsGetRunTag(const OrtRunOptions *options, const char **out) {
  *out = options->tag ? options->tag : "";
  return NULL;
}

OrtStatus *tn_ort_AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
  return tn_ort_set_pair(&options->entries, key, value);
}

const char *tn_ort_GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
  return tn_ort_GetKeyValue(&options->entries, key);
}

// ---- Terminating

OrtStatus *tn_ort_RunOptionsSetTerminate(OrtRunOptions *options) {
  pthread_mutex_lock(&options->mutex);
  options->terminates = true;
  for (tn_ort_lane *lane = options->lanes; lane; lane = lane->next)
    tenon_context_set_cancelled(lane->context, 1);
  pthread_mutex_unlock(&options->mutex);
  return NULL;
}

OrtStatus *tn_ort_RunOptionsUnsetTerminate(OrtRunOptions *options) {
  options->terminates = false;
  return NULL;
}

bool tn_ort_is_terminated(const OrtRunOptions *options) {
  return options && options->terminates;
}

OrtStatus *tn_ort_terminated(void) {
  return tn_ort_fail(ORT_FAIL, "the run was ended, because its options' terminate flag is set");
}

static void watch(OrtRunOptions *options, tn_ort_lane *lane) {
  pthread_mutex_lock(&options->mutex);
  if (options->terminates) tenon_context_set_cancelled(lane->context, 1);
  lane->next = options->lanes;
  options->lanes = lane;
  pthread_mutex_unlock(&options->mutex);
}

static void unwatch(OrtRunOptions *options, const tn_ort_lane *lane) {
  pthread_mutex_lock(&options->mutex);
  tn_ort_lane **place = &options->lanes;
  while (*place != lane) place = &(*place)->next;
  *place = lane->next;
  pthread_mutex_unlock(&options->mutex);
  tenon_context_set_cancelled(lane->context, 0);
}

OrtStatus *tn_ort_run_lane(tn_ort_lane *lane, OrtRunOptions *options) {
  tenon_error error;
  if (options) watch(options, lane);
  tenon_status status = lane->presents ? tn_run_and_lend(lane->context, lane->presents, &error)
                                       : tenon_run(lane->context, &error);
  if (options) unwatch(options, lane);
  if (status == TENON_CANCELLED) return tn_ort_terminated();
  // Of a model that was compiled with --checked.
  if (status == TENON_OK && tenon_last_check(lane->context, &error) == TENON_MISMATCH)
    status = TENON_MISMATCH;
  return tn_ort_status(status, error.message);
}
