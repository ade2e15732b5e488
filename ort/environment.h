// ort/environment.h: what the sessions of a process share: a log, and perhaps a pool of threads.
#ifndef TENON_ORT_ENVIRONMENT_H
#define TENON_ORT_ENVIRONMENT_H

#include "ort/api.h"

// A session keeps its environment alive, whichever the host releases first.
OrtEnv *tn_ort_retain_env(const OrtEnv *env);
OrtStatus *tn_ort_shared_pool(OrtEnv *env, tenon_pool **pool);

typedef struct tn_ort_logger {
  OrtLoggingFunction function;  // NULL for the standard error stream.
  void *state;
  OrtLoggingLevel level;
  char id[128];
} tn_ort_logger;

// What the session's logger leaves open, with NULL, -1 or "", is as the environment's has it.
void tn_ort_warn(OrtEnv *env, const tn_ort_logger *session, const char *message);

#endif
