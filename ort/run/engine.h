// ort/run/engine.h: one open model that any number of threads may run.
//
// A call takes an idle lane or makes one, so there are as many contexts as there have been calls at
// once. They share one pool.
#ifndef TENON_ORT_RUN_ENGINE_H
#define TENON_ORT_RUN_ENGINE_H

#include <pthread.h>

#include "base/map.h"
#include "ort/values/value.h"
#include "runtime/internal.h"

// What one call needs to itself.
typedef struct tn_ort_lane {
  tenon_context *context;
  struct tn_ort_lane *next;    // Among the idle lanes, or those that an OrtRunOptions can end.
  void **copies;               // For each input: NULL, or its elements as the runtime takes them.
  tn_lent_present **presents;  // For each output, during a call. NULL without a lender.
  struct {
    bool is_lent;   // The host has its block.
    bool is_bound;  // To the host's buffer, during a call.
  } outputs[];
} tn_ort_lane;

typedef struct tn_ort_engine {
  atomic_size_t holders;
  tenon_model *model;
  tenon_pool *pool;
  // Of a specialization: the inputs that it was given, since it may lack the defaults of those.
  const char *given;
  tn_lender *lender;  // NULL unless the model has caches.
  tn_ort_spares *spares;
  tn_diag diag;
  tn_arena *arena;
  tn_map inputs, outputs;  // From a name to its index, plus 1.
  pthread_mutex_t mutex;
  tn_ort_lane *idle;
} tn_ort_engine;

// It owns the model, even if this fails.
OrtStatus *tn_ort_create_engine(tenon_model *model, tenon_pool *pool, const char *given,
                                tn_ort_engine **out);
void tn_ort_release_engine(tn_ort_engine *engine);  // Accepts NULL.

OrtStatus *tn_ort_find_input(const tn_ort_engine *engine, const char *name, int *index);
OrtStatus *tn_ort_find_output(const tn_ort_engine *engine, const char *name, int *index);

OrtStatus *tn_ort_take_lane(tn_ort_engine *engine, tn_ort_lane **lane);
// Forgets all that the call has bound.
void tn_ort_return_lane(tn_ort_engine *engine, tn_ort_lane *lane);

#endif
