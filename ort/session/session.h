// ort/session/session.h: a session: a compiled model, and whatever more is compiled for unusual
// calls.
#ifndef TENON_ORT_SESSION_SESSION_H
#define TENON_ORT_SESSION_SESSION_H

#include "ort/run/engine.h"
#include "ort/session/options.h"

enum { TN_ORT_MOST_SPECIALIZATIONS = 16 };  // Each holds the weights.

typedef struct tn_ort_port {
  const char *name;
  OrtTypeInfo *type;
} tn_ort_port;

typedef struct tn_ort_ports {
  tn_ort_port *items;
  size_t count;
} tn_ort_ports;

struct OrtSession {
  OrtEnv *env;
  tn_ort_logger logger;
  tenon_pool *pool;
  bool owns_pool;
  tn_ort_engine *engine;
  tn_ort_ports inputs;        // Without those that have a default,
  tn_ort_ports initializers;  // which are these.
  tn_ort_ports outputs;
  OrtModelMetadata *metadata;

  tn_model_origin *origin;  // NULL unless a call may need another specialization.
  pthread_mutex_t mutex;    // For those, of which the newest is first:
  tn_ort_engine *specializations[TN_ORT_MOST_SPECIALIZATIONS];
};

// Fills in the ports and the metadata (signature.c).
OrtStatus *tn_ort_describe_session(OrtSession *session, const tn_outline *outline);
void tn_ort_forget_description(OrtSession *session);
// (metadata.c)
OrtStatus *tn_ort_read_metadata(const tenon_model *model, const tn_outline *outline,
                                OrtModelMetadata **out);

#endif
