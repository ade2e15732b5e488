// ort/session/session.c: opening and releasing a session.
#include "ort/session/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/threads/pool.h"

// ---- The compiler

// `tenon`, in the folder that this library's file is in. It is found on loading, since the loader
// may know the library by a relative path.
static char program[PATH_MAX + sizeof "/tenon"] = "tenon";

__attribute__((constructor)) static void find_program(void) {
  Dl_info library;
  char path[PATH_MAX];
  if (dladdr(program, &library) && realpath(library.dli_fname, path))
    snprintf(program, sizeof program, "%s/tenon", dirname(path));
}

// ---- Opening

typedef struct opening {
  OrtSession *session;
  const OrtSessionOptions *options;
  tn_origin_request request;
  tn_arena *arena;
} opening;

static bool is_cancelled(void *state) {
  return ((const opening *)state)->options->is_cancelled;
}

static void warn(void *state, const char *message) {
  OrtSession *session = ((const opening *)state)->session;
  tn_ort_warn(session->env, &session->logger, message);
}

static void gather_flags(void *argument) {
  opening *o = argument;
  o->request.flags = tn_ort_flags(o->arena, o->options, o->request.model);
  TN_PUSH(o->arena, o->request.flags, (tn_argument){.text = TN_CACHE_BY_DEFAULT});
}

static OrtStatus *create_origin(opening *o) {
  tn_diag diag = {0};
  tenon_status status = TENON_NO_MEMORY;
  o->arena = tn_arena_create(&diag);
  if (o->arena && tn_try(&diag, gather_flags, o) == TN_OK)
    status = tn_origin_create(&o->request, &o->session->origin, &diag);
  tn_arena_destroy(o->arena);
  return tn_ort_status(status, diag.message);
}

static OrtErrorCode code_for(tenon_status status, const tn_outline *outline) {
  if (status == TENON_CANCELLED) return ORT_MODEL_LOAD_CANCELED;
  if (status != TENON_INVALID_ARGUMENT) return ORT_FAIL;
  return outline->is_whole ? ORT_INVALID_GRAPH : ORT_INVALID_PROTOBUF;
}

static OrtStatus *take_pool(OrtSession *session, const OrtSessionOptions *options) {
  if (options->shares_pool) return tn_ort_shared_pool(session->env, &session->pool);
  session->owns_pool = true;
  tenon_error error;
  return tn_ort_status(
      tn_pool_create((size_t)options->threads, &(tn_allocator){0}, &session->pool, &error),
      error.message);
}

static OrtStatus *open_session(opening *o) {
  OrtSession *session = o->session;
  if (o->options->wants_profile)
    warn(o, "this library writes no profile; see `tenon bench --trace`");
  if (o->options->wants_optimized_model) warn(o, "this library writes no optimized model");
  TN_ORT_CHECK(take_pool(session, o->options));
  TN_ORT_CHECK(create_origin(o));
  const tn_outline *outline = tn_origin_outline(session->origin);
  tn_diag diag = {0};
  tenon_model *model;
  tenon_status status = tn_origin_open(session->origin, (tn_arguments){0}, false,
                                       &(tn_listener){is_cancelled, warn, o}, &model, &diag);
  if (status != TENON_OK) return tn_ort_fail(code_for(status, outline), "%s", diag.message);
  TN_ORT_CHECK(tn_ort_create_engine(model, session->pool, "", &session->engine));
  TN_ORT_CHECK(tn_ort_describe_session(session, outline));
  if (!outline->is_compiled && tn_makes_assumptions(model))
    return tn_ort_status(tn_origin_copy_bytes(session->origin, &diag), diag.message);
  tn_origin_destroy(session->origin);
  session->origin = NULL;
  return NULL;
}

static OrtStatus *create(const OrtEnv *env, tn_argument model, const OrtSessionOptions *options,
                         OrtSession **out) {
  TN_ORT_REQUIRE(env, "the environment is NULL");
  if (!options) options = &tn_ort_default_options;
  OrtSession *session;
  TN_ORT_NEW(session);
  *session =
      (OrtSession){tn_ort_retain_env(env), options->logger, .mutex = PTHREAD_MUTEX_INITIALIZER};
  OrtStatus *status =
      open_session(&(opening){session, options, .request = {program, .model = model}});
  if (status) tn_ort_ReleaseSession(session);
  *out = status ? NULL : session;
  return status;
}

OrtStatus *tn_ort_CreateSession(const OrtEnv *env, const char *path,
                                const OrtSessionOptions *options, OrtSession **out) {
  *out = NULL;
  TN_ORT_REQUIRE(path, "the model's path is NULL");
  if (access(path, F_OK) != 0) return tn_ort_fail(ORT_NO_SUCHFILE, "%s: %s", path, strerror(errno));
  return create(env, (tn_argument){.path = path}, options, out);
}

OrtStatus *tn_ort_CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                         const OrtSessionOptions *options, OrtSession **out) {
  *out = NULL;
  TN_ORT_REQUIRE(bytes && size, "the model has no bytes");
  return create(env, (tn_argument){.bytes = bytes, .size = size}, options, out);
}

OrtStatus *tn_ort_CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const char *path,
                                                             const OrtSessionOptions *options,
                                                             OrtPrepackedWeightsContainer *weights,
                                                             OrtSession **out) {
  (void)weights;
  return tn_ort_CreateSession(env, path, options, out);
}

OrtStatus *tn_ort_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out) {
  (void)weights;
  return tn_ort_CreateSessionFromArray(env, bytes, size, options, out);
}

void tn_ort_ReleaseSession(OrtSession *session) {
  if (!session) return;
  tn_ort_forget_description(session);
  for (int k = 0; k < TN_ORT_MOST_SPECIALIZATIONS; k++)
    tn_ort_release_engine(session->specializations[k]);
  tn_ort_release_engine(session->engine);
  tn_origin_destroy(session->origin);
  if (session->owns_pool) tenon_pool_destroy(session->pool);
  tn_ort_ReleaseEnv(session->env);
  free(session);
}

// ---- Profiles, as those of a session that has none

OrtStatus *tn_ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **path) {
  (void)session;
  return tn_ort_give_text("", allocator, path);
}

OrtStatus *tn_ort_SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *out) {
  (void)session;
  *out = 0;
  return NULL;
}
