// runtime/context.h: everything that changes while a model runs.
#ifndef TENON_RUNTIME_CONTEXT_H
#define TENON_RUNTIME_CONTEXT_H

#include "runtime/caches/kv_cache.h"
#include "runtime/internal.h"
#include "runtime/memory/block.h"
#include "runtime/model.h"
#include "runtime/threads/pool.h"
#include "runtime/vm/functions.h"

// One part of an input; a tensor has only one.
typedef struct tn_bound_input {
  tn_tensor tensor;  // What the program reads.
  int rank;          // These two are of the last run or plan.
  int64_t extents[TN_MAX_RANK];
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
  tn_block spare;      // Shelters the last run's output while it serves as an input.
  tn_block parked;     // The context's own memory, while the caller's buffer serves.
  int64_t most_bytes;  // With a fixed workspace.
  tn_block views;      // A tenon_string for each element of a string tensor.
} tn_output;

struct tenon_value {
  tn_datum datum;
  const void *data;       // The elements as the caller sees them.
  tenon_value *keys;      // Of a map, or of all the maps in a sequence.
  tenon_value *elements;  // Of a sequence; each is filled when it is asked for.
  tn_kv_cache *kv_cache;  // Of a present that is in place, and so is copied when it is asked for.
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

// Why a program has failed.
typedef enum tn_refusal { TN_NOT_BY_GUARD, TN_BY_GUARD, TN_BY_ASSUMPTION } tn_refusal;

struct tenon_context {
  const tenon_model *model;
  const tenon_model *program;  // The one of its specializations that runs, or ran last.
  tn_refusal refusal;
  bool was_declined;  // See tn_take_declined().
  tn_allocator allocator;
  tn_bound_input *inputs;
  tn_output *outputs;  // These two have an entry for each part,
  tn_result *results;  // and this one for each port.
  tn_kv_cache *kv_caches;
  struct tn_lender *lender;  // NULL where they last from run to run.
  tn_strings strings;        // The model's texts, then those of this run.
  bool has_outputs;
  int64_t *all_registers;
  int64_t *registers;  // The program's.
  int64_t *arguments;  // Of the call that is being made.
  tn_block *blocks;
  tn_block scratch;  // A part for each thread.
  tn_block fixed;    // What the blocks and the scratch are carved from, if the model allows.
  size_t carved_bytes;
  const tenon_model *carved_for;  // A program, or NULL.
  int64_t shapes_number;          // Counts the changes of the inputs' extents.
  int64_t planned_bytes;
  int64_t planned_scratch_bytes;
  tenon_pool *pool;
  bool owns_pool;
  int threads;
  atomic_bool cancelled;
  atomic_bool stopping;  // Set with that, but cleared only between runs: tasks have been skipped.
  const atomic_bool *heeded;  // `stopping`, or that of the context whose run this one repeats.
  uint64_t seed;
  unsigned seed_generation;  // Of the process that drew the seed; 0 where the caller gave it.
  uint64_t call_number;
  uint64_t unwanted_outputs;
  tn_site_profile *profile;  // NULL unless calls are timed.
  tn_call_listener *listener;
  void *listener_state;
  tn_observer *observer;
  void *observer_state;
  tn_checking checking;
  tn_functions *functions;  // NULL until one is registered.
};

void tn_visit_blocks(tenon_context *context, void (*visit)(tn_block *, void *), void *state);

// After binding: with a fixed workspace, allocates what a run would need for this input.
tenon_status tn_anticipate_input(tenon_context *context, tn_bound_input *input, tenon_error *error);
// Settles every input's extents, and the tensor of each that is not bound. `assumed` is as
// tenon_plan() takes it. Reads no data.
tenon_status tn_shape_inputs(tenon_context *context, const int64_t *const *assumed,
                             tenon_error *error);
// Points the tensor of each bound input at the caller's data, or at a dense copy.
tenon_status tn_read_bindings(tenon_context *context, tenon_error *error);
// After that: moves the inputs, or the outputs, out of each other's way.
tenon_status tn_shelter_inputs(tenon_context *context, tenon_error *error);

tenon_status tn_borrow_workspace(tenon_context *context, void *memory, size_t size,
                                 tenon_error *error);
// Lays out a fixed workspace, if the model has one and that is still to do.
tenon_status tn_prepare_workspace(tenon_context *context, tenon_error *error);
// Lays it out anew, for the program that has just been selected.
tenon_status tn_carve_workspace(tenon_context *context, tenon_error *error);
tenon_status tn_carve_block(tenon_context *context, uint32_t block, int64_t size,
                            tenon_error *error);

// Composes the results from the parts that a run left.
tenon_status tn_collect_results(tenon_context *context, tenon_error *error);
// ---- Programs (vm/programs.c)

// Makes it the one that tn_execute() runs.
void tn_select_program(tenon_context *context, int number);
// Whether some program takes that part of the inputs at that rank.
bool tn_takes_rank(const tenon_model *model, int part, int rank);
// Fails with the message for inputs that the model may take, but none of its programs does.
tenon_status tn_decline(tenon_context *context, tenon_error *error);
// Once the inputs are shaped: runs or plans with the first program that takes them.
tenon_status tn_dispatch(tenon_context *context, bool only_plans, tenon_error *error);

// Runs the program's bytecode from that position.
tenon_status tn_execute(tenon_context *context, uint32_t entry, tenon_error *error);
// Before a run: whether its turn will come.
bool tn_check_is_due(const tenon_context *context);
// After a run that succeeded: if its turn has come, holds it against a lower level.
void tn_check_run(tenon_context *context);

#endif
