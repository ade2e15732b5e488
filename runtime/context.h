// runtime/context.h: everything that changes while a model runs.
#ifndef TENON_RUNTIME_CONTEXT_H
#define TENON_RUNTIME_CONTEXT_H

#include "runtime/block.h"
#include "runtime/internal.h"
#include "runtime/model.h"
#include "runtime/pool.h"

typedef struct tn_bound_input {
  tn_tensor tensor;  // What the program reads.
  bool is_bound;
  bool needs_copy;
  const char *source;  // The caller's data.
  int64_t strides[TN_MAX_RANK];
  int64_t bytes;
  tn_block copy;
} tn_bound_input;

struct tenon_value {
  tn_tensor tensor;
  tn_block spare;  // Shelters the last run's output while it serves as an input.
};

struct tenon_context {
  const tenon_model *model;
  tn_bound_input *inputs;
  tenon_value *outputs;
  bool has_outputs;
  int64_t *registers;
  int64_t *arguments;  // Of the call that is being made.
  tn_block *blocks;
  tn_pool *pool;
  int threads;
  uint64_t seed;
  uint64_t call_number;
  tn_site_profile *profile;  // NULL unless calls are timed.
};

// Gives every input its tensor: the caller's data, a dense copy, or the fallback.
tenon_status tn_prepare_inputs(tenon_context *context, tenon_error *error);
// Runs the bytecode.
tenon_status tn_execute(tenon_context *context, tenon_error *error);

#endif
