// runtime/context.h: everything that changes while a model runs.
#ifndef TENON_RUNTIME_CONTEXT_H
#define TENON_RUNTIME_CONTEXT_H

#include "runtime/block.h"
#include "runtime/internal.h"
#include "runtime/model.h"
#include "runtime/pool.h"

// One part of an input; a tensor has only one.
typedef struct tn_bound_input {
  tn_tensor tensor;  // What the program reads.
  bool is_bound;
  bool needs_copy;
  const char *source;  // The caller's data.
  int64_t strides[TN_MAX_RANK];
  int64_t bytes;
  tn_block copy;
  tn_block held;       // The source, where it was copied on binding.
  tn_strings strings;  // What the numbers there stand for.
} tn_bound_input;

typedef struct tn_output {
  tn_tensor tensor;
  tn_block spare;  // Shelters the last run's output while it serves as an input.
  tn_block views;  // A tenon_string for each element of a string tensor.
} tn_output;

struct tenon_value {
  tn_datum datum;
  const void *data;       // The elements as the caller sees them.
  tenon_value *keys;      // Of a map, or of all the maps in a sequence.
  tenon_value *elements;  // Of a sequence; each is filled when it is asked for.
};

// An output of the model, and the memory behind its value's pointers.
typedef struct tn_result {
  tenon_value value;
  tenon_value keys;
  tn_block elements;
} tn_result;

typedef struct tn_checking {
  int64_t interval;
  int64_t runs;  // Since the interval was set.
  int64_t checks;
  tenon_status status;  // Of the last run's check.
  tenon_error report;
} tn_checking;

struct tenon_context {
  const tenon_model *model;
  tn_bound_input *inputs;
  tn_output *outputs;  // These two have an entry for each part,
  tn_result *results;  // and this one for each port.
  tn_strings strings;  // The model's texts, then those of this run.
  bool has_outputs;
  int64_t *registers;
  int64_t *arguments;  // Of the call that is being made.
  tn_block *blocks;
  tn_block scratch;  // A part for each thread.
  tn_pool *pool;
  int threads;
  uint64_t seed;
  uint64_t call_number;
  tn_site_profile *profile;  // NULL unless calls are timed.
  tn_observer *observer;
  void *observer_state;
  tn_checking checking;
};

// Gives every input its tensor: the caller's data, a dense copy, or the fallback.
tenon_status tn_prepare_inputs(tenon_context *context, tenon_error *error);
// Composes the results from the parts that a run left.
tenon_status tn_collect_results(tenon_context *context, tenon_error *error);
// Runs the bytecode.
tenon_status tn_execute(tenon_context *context, tenon_error *error);
// After a run that succeeded: if its turn has come, holds it against a lower level.
void tn_check_run(tenon_context *context);

#endif
