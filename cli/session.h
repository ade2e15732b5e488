// cli/session.h: a model that is ready to run. These raise on the arena's diag.
#ifndef TENON_CLI_SESSION_H
#define TENON_CLI_SESSION_H

#include "cli/inputs.h"
#include "runtime/internal.h"

typedef struct tn_session {
  tn_arena *arena;  // Owns the model and the context.
  const char *path;
  tenon_model *model;
  tenon_context *context;
  tn_inputs inputs;
  tn_strings *strings;  // Of the inputs.
  double compile_ms;    // 0 for a .tenon file.
  double load_ms;
} tn_session;

// Whether the request's model is compiled already. If so, refuses the flags of compiling.
bool tn_names_artifact(const tn_request *request, tn_diag *diag);

// Loads the request's model, compiling it first unless it is an artifact, and reads its inputs.
tn_session tn_session_open(tn_arena *arena, const tn_request *request);
// Compiles it with these options, and loads it as a file would be. It shares the inputs of `like`,
// unless that is NULL.
tn_session tn_session_compile(tn_arena *arena, const tn_request *request,
                              const tn_compile_options *options, const tn_session *like);
// Binds the inputs and runs. An ONNX model is compiled again if they need another specialization.
void tn_session_start(tn_session *session, const tn_request *request);
void tn_session_bind(const tn_session *session);
void tn_session_run(const tn_session *session);
// Raises a failure of the runtime's.
void tn_session_require(const tn_session *session, tenon_status status, const tenon_error *error);

// Whether the input is the past of a cache.
bool tn_session_is_past(const tn_session *session, int input);
// A run that leaves the KV caches ready for the same run again. The first takes the pasts in, and
// every later one finds them in the context, as a decoder's does.
void tn_session_repeat(const tn_session *session);

double tn_now_ms(void);
double tn_sort_for_median(double *times, int count);

#endif
