#include "cli/session.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/system/file.h"
#include "cli/convert.h"
#include "cli/terminal/progress.h"
#include "runtime/abi.h"

double tn_now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_times(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double tn_sort_for_median(double *times, int count) {
  qsort(times, (size_t)count, sizeof *times, compare_times);
  return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

void tn_session_require(const tn_session *session, tenon_status status, const tenon_error *error) {
  if (status == TENON_OK) return;
  tn_raise(tn_arena_diag(session->arena), TN_INVALID, "%s: %s", session->path, error->message);
}

static void close_model(void *model) {
  tenon_model_close(model);
}

static void destroy_context(void *context) {
  tenon_context_destroy(context);
}

// Whatever else a file is, the importer is the one to say so.
static bool has_artifact_magic(const char *path) {
  char magic[sizeof TN_MAGIC - 1] = {0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // A pipe must not block.
  if (descriptor < 0) return false;
  ssize_t count = pread(descriptor, magic, sizeof magic, TN_HEADER_OFFSET);
  close(descriptor);
  return count == sizeof magic && memcmp(magic, TN_MAGIC, sizeof magic) == 0;
}

bool tn_names_artifact(const tn_request *request, tn_diag *diag) {
  const char *path = request->model;
  if (!tn_has_suffix(path, ".tenon") && !has_artifact_magic(path)) return false;
  if (request->compile_flag)
    tn_raise(diag, TN_INVALID, "%s: this is compiled already, so leave out %s", path,
             request->compile_flag);
  return true;
}

static void load_artifact(tn_session *session, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(session->arena);
  tenon_error error;
  tenon_model_options options = {sizeof options,
                                 .flags = request->assumes_intact ? TENON_ASSUME_INTACT : 0};
  if (tenon_model_open(session->path, &options, &session->model, &error) != TENON_OK)
    tn_raise(diag, TN_INVALID, "%s", error.message);
}

// With `copies`, the runtime holds the artifact as it would a file's, in huge pages.
static void compile_and_load(tn_session *session, const tn_compile_options *options, bool copies) {
  tn_diag *diag = tn_arena_diag(session->arena);
  tn_text artifact = {.arena = tn_arena_child(session->arena)};
  double start = tn_now_ms();
  if (tn_compile_to_memory(session->path, options, &artifact, diag) != TN_OK) tn_reraise(diag);
  session->compile_ms = tn_now_ms() - start;

  tenon_error error;
  tenon_model_options how = {sizeof how, .flags = copies ? 0 : TENON_ASSUME_INTACT};
  tn_session_require(
      session,
      tenon_model_open_memory(artifact.bytes, artifact.size, &how, &session->model, &error),
      &error);
  if (copies) tn_arena_destroy(artifact.arena);
}

static void create_context(tn_session *session, const tn_request *request) {
  tn_arena_defer(session->arena, close_model, session->model);
  tenon_error error;
  tenon_context_options options = {sizeof options, .threads = (size_t)request->threads};
  tn_session_require(
      session, tenon_context_create(session->model, &options, &session->context, &error), &error);
  tn_arena_defer(session->arena, destroy_context, session->context);
  const tn_paths *libraries = &request->compile.import.custom.libraries;
  for (int k = 0; k < libraries->count; k++)
    tn_session_require(
        session, tenon_context_load_library(session->context, libraries->items[k], &error), &error);
  if (request->has_seed) tenon_context_set_seed(session->context, request->seed);
}

static tn_input declare_input(const tenon_port *port) {
  return (tn_input){
      tenon_port_name(port), *tn_port_type(port),
      .has_default = tenon_port_has_default(port) || tenon_port_cache_partner(port) >= 0};
}

static void read_inputs(tn_session *session, const tn_request *request) {
  tn_arena *arena = session->arena;
  session->strings = tn_strings_create(arena);
  for (int k = 0; k < tenon_model_input_count(session->model); k++)
    TN_PUSH(arena, session->inputs, declare_input(tenon_model_input(session->model, k)));
  tn_read_inputs(arena, session->strings, request->inputs, session->inputs);
  tn_convert_inputs(arena, session->inputs);
}

// Here --dim only sizes the inputs: what is timed is the artifact that serves every size.
static void compile_for_any_size(tn_session *session, tn_compile_options options) {
  options.import.bound_count = 0;
  tn_arena *bar = tn_arena_child(session->arena);
  options.report_progress = tn_open_progress(bar);
  compile_and_load(session, &options, false);
  tn_arena_destroy(bar);
}

tn_session tn_session_open(tn_arena *arena, const tn_request *request) {
  tn_session session = {.arena = arena, .path = request->model};
  double start = tn_now_ms();
  if (tn_names_artifact(request, tn_arena_diag(arena))) {
    load_artifact(&session, request);
  } else {
    compile_for_any_size(&session, request->compile);
  }
  create_context(&session, request);
  session.load_ms = tn_now_ms() - start - session.compile_ms;
  read_inputs(&session, request);
  return session;
}

tn_session tn_session_compile(tn_arena *arena, const tn_request *request,
                              const tn_compile_options *options, const tn_session *like) {
  tn_session session = {.arena = arena, .path = request->model};
  compile_and_load(&session, options, true);
  create_context(&session, request);
  if (like) {
    session.inputs = like->inputs;
    session.strings = like->strings;
  } else {
    read_inputs(&session, request);
  }
  return session;
}

static tenon_status bind_inputs(const tn_session *session, tenon_error *error) {
  tenon_status status = TENON_OK;
  for (int k = 0; k < session->inputs.count && status == TENON_OK; k++) {
    const tn_datum *value = session->inputs.items[k].value;
    if (value) status = tn_bind_datum(session->context, k, value, session->strings, error);
  }
  return status;
}

void tn_session_bind(const tn_session *session) {
  tenon_error error;
  tn_session_require(session, bind_inputs(session, &error), &error);
}

typedef struct recompiling {
  tn_session *session;
  const tn_request *request;
} recompiling;

static void compile_for_inputs(void *argument) {
  const recompiling *r = argument;
  tn_compile_options options = r->request->compile;
  options.import.examples = tn_examples_of(r->session->arena, r->session->inputs);
  compile_for_any_size(r->session, options);
}

void tn_session_start(tn_session *session, const tn_request *request) {
  tenon_error error;
  tenon_status status = bind_inputs(session, &error);
  if (status == TENON_OK) status = tenon_run(session->context, &error);
  struct stat file;  // A pipe cannot be read again.
  if (!tn_take_declined(session->context) || !session->compile_ms ||
      stat(session->path, &file) != 0 || !S_ISREG(file.st_mode)) {
    tn_session_require(session, status, &error);
    return;
  }
  tn_diag *diag = tn_arena_diag(session->arena);
  if (!tn_is_accepted(diag, compile_for_inputs, &(recompiling){session, request})) {
    char *advice = strstr(error.message, TN_ADVICE_TO_SPECIALIZE);
    if (advice) *advice = '\0';
    const char *cause = diag->message + strlen(session->path) + strlen(": ");
    bool repeats = strcmp(cause, error.message) == 0;
    tn_raise(diag, TN_INVALID, "%s: %s%s%s", session->path, error.message, repeats ? "" : "; ",
             repeats ? "" : cause);
  }
  create_context(session, request);
  tn_session_bind(session);
  tn_session_run(session);
}

void tn_session_run(const tn_session *session) {
  tenon_error error;
  tn_session_require(session, tenon_run(session->context, &error), &error);
}

// ---- KV caches

bool tn_session_is_past(const tn_session *session, int input) {
  return tenon_port_cache_partner(tenon_model_input(session->model, input)) >= 0;
}

void tn_session_repeat(const tn_session *session) {
  tn_session_run(session);
  tn_take_back_run(session->context);
}
