#include "ort/environment.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/threads/pool.h"

struct OrtThreadingOptions {
  int threads;
};

struct OrtEnv {
  size_t users;
  tn_ort_logger logger;
  int threads;
  tenon_pool *pool;  // Once a session has asked for it.
};

// As in ONNX Runtime there is only one, and its first creator's settings hold.
static OrtEnv only;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// ---- Creating it

OrtStatus *tn_ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(
    OrtLoggingFunction function, void *state, OrtLoggingLevel level, const char *id,
    const OrtThreadingOptions *threading, OrtEnv **out) {
  pthread_mutex_lock(&mutex);
  if (only.users++ == 0) {
    only.logger = (tn_ort_logger){function, state, .level = level};
    snprintf(only.logger.id, sizeof only.logger.id, "%s", id ? id : "");
    only.threads = threading && threading->threads > 0 ? threading->threads : 0;
  }
  pthread_mutex_unlock(&mutex);
  *out = &only;
  return NULL;
}

OrtStatus *tn_ort_CreateEnvWithCustomLogger(OrtLoggingFunction function, void *state,
                                            OrtLoggingLevel level, const char *id, OrtEnv **out) {
  return tn_ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(function, state, level, id, NULL,
                                                              out);
}

OrtStatus *tn_ort_CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *id,
                                                 const OrtThreadingOptions *threading,
                                                 OrtEnv **out) {
  return tn_ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, id, threading,
                                                              out);
}

OrtStatus *tn_ort_CreateEnv(OrtLoggingLevel level, const char *id, OrtEnv **out) {
  return tn_ort_CreateEnvWithCustomLogger(NULL, NULL, level, id, out);
}

OrtStatus *tn_ort_CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **out) {
  TN_ORT_REQUIRE(options, "the environment's options are NULL");
  return tn_ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(
      options->custom_logging_function, options->custom_logging_param,
      options->logging_severity_level, options->log_id, options->threading_options, out);
}

OrtEnv *tn_ort_retain_env(const OrtEnv *env) {
  pthread_mutex_lock(&mutex);
  ((OrtEnv *)env)->users++;
  pthread_mutex_unlock(&mutex);
  return (OrtEnv *)env;
}

void tn_ort_ReleaseEnv(OrtEnv *env) {
  if (!env) return;
  pthread_mutex_lock(&mutex);
  if (--env->users == 0) {
    tenon_pool_destroy(env->pool);
    env->pool = NULL;
  }
  pthread_mutex_unlock(&mutex);
}

// ---- Threads

OrtStatus *tn_ort_CreateThreadingOptions(OrtThreadingOptions **out) {
  TN_ORT_NEW(*out);
  return NULL;
}

void tn_ort_ReleaseThreadingOptions(OrtThreadingOptions *options) {
  free(options);
}

OrtStatus *tn_ort_SetGlobalIntraOpNumThreads(OrtThreadingOptions *options, int threads) {
  TN_ORT_REQUIRE(options, "the threading options are NULL");
  options->threads = threads;
  return NULL;
}

OrtStatus *tn_ort_shared_pool(OrtEnv *env, tenon_pool **pool) {
  tenon_error error;
  tenon_status status = TENON_OK;
  pthread_mutex_lock(&mutex);
  if (!env->pool)
    status = tn_pool_create((size_t)env->threads, &(tn_allocator){0}, &env->pool, &error);
  *pool = env->pool;
  pthread_mutex_unlock(&mutex);
  return tn_ort_status(status, error.message);
}

// ---- The log

OrtStatus *tn_ort_UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level) {
  pthread_mutex_lock(&mutex);
  env->logger.level = level;
  pthread_mutex_unlock(&mutex);
  return NULL;
}

void tn_ort_warn(OrtEnv *env, const tn_ort_logger *session, const char *message) {
  pthread_mutex_lock(&mutex);
  tn_ort_logger shared = env->logger;
  pthread_mutex_unlock(&mutex);
  if ((session->level < 0 ? shared.level : session->level) > ORT_LOGGING_LEVEL_WARNING) return;
  const tn_ort_logger *sink = session->function ? session : &shared;
  if (sink->function) {
    sink->function(sink->state, ORT_LOGGING_LEVEL_WARNING, "tenon",
                   *session->id ? session->id : shared.id, "", message);
  } else {
    fprintf(stderr, "tenon: warning: %s\n", message);
  }
}
