// runtime/internal.h: what Tenon's own tools use of the runtime, beyond the public API.
//
// A tenon_dtype and a tn_dtype have the same numbers.
#ifndef TENON_RUNTIME_INTERNAL_H
#define TENON_RUNTIME_INTERNAL_H

#include "base/values/datum.h"
#include "base/values/strings.h"
#include "runtime/memory/block.h"
#include "runtime/tenon.h"

// The bytes of the model's .tenon file, wherever they now lie.
const void *tn_model_bytes(const tenon_model *model, size_t *size);
// Undoes tenon_context_set_seed().
void tn_draw_seed(tenon_context *context);

// Between runs: gives back each block that no run since the last trim has nearly needed, and so all
// of them if there was no run. Inputs are unbound and outputs lost, but KV caches keep their
// positions.
void tn_trim_context(tenon_context *context);
// The most that trimming could give back.
size_t tn_trimmable_bytes(tenon_context *context);

// After a run, for timing it again without the copy of each past: a cache that has room stands in
// for its past from now on, with that one's shape and whatever values.
void tn_take_back_run(tenon_context *context);

// Before a run: whether it will take about as long as the last, because the inputs have the same
// shapes, and no data decides how much work there is.
bool tn_repeats_last_run(const tenon_context *context);

// Whether there may be inputs that the model takes, and its artifact does not.
bool tn_makes_assumptions(const tenon_model *model);
// Whether the binding or the run that has just failed did so only for want of a specialization,
// which
// --like could compile. Asking forgets it.
bool tn_take_declined(tenon_context *context);
// Its message then ends so.
#define TN_ADVICE_TO_SPECIALIZE "; if such inputs are meant, compile for them with --like"

// ---- Some of the outputs

// Sets of outputs are joined with `|`.
uint64_t tn_output_set(const tenon_port *port);
// Later runs may skip what only the others need, and those must then not be read. The empty set
// stands for all. Returns whether this is a change.
bool tn_want_outputs(tenon_context *context, uint64_t set);

// ---- Outputs that outlast their run

// Whether it is a past or a present that lies in a layout of its own, and so takes no buffer.
bool tn_is_cached_in_place(const tenon_port *port);
// Copies a tensor of numbers, and a present only once. False without the memory.
bool tn_write_value(const tenon_value *value, void *to);
// The bytes of an output that is a tensor of numbers, and fills most of a block of its own; else 0.
size_t tn_detachable_bytes(const tenon_context *context, int index);
// The caller then owns that block, and the next run writes to another.
tn_block tn_detach_output(tenon_context *context, int index);
// Between runs: the context uses the block for that output again, or else releases it.
void tn_attach_output(tenon_context *context, int index, tn_block block);

// ---- Values as the compiler holds them: in parts, and with strings as numbers

const tn_datum *tn_port_type(const tenon_port *port);
// `part` counts as the graph's ports do. Strings are numbers in `strings`, and are copied; other
// data is borrowed. A sequence's table is trusted.
tenon_status tn_bind_part(tenon_context *context, int part, const tn_tensor *tensor,
                          const tn_strings *strings, tenon_error *error);
// Likewise, for a whole input of the port's kind.
tenon_status tn_bind_datum(tenon_context *context, int index, const tn_datum *datum,
                           const tn_strings *strings, tenon_error *error);

// After a run, and before the two that follow are asked for the elements of a KV cache.
tenon_status tn_copy_presents(tenon_context *context, tenon_error *error);
// After a run. Strings are numbers in tn_context_strings().
const tn_tensor *tn_output_part(const tenon_context *context, int part);
const tn_datum *tn_value_datum(const tenon_value *value);
const tn_strings *tn_context_strings(const tenon_context *context);

// In a program that was compiled to be observed, sees each kernel's result under its id in the
// graph, and may overwrite it.
typedef void tn_observer(void *state, int value, const tn_tensor *tensor);
void tn_observe(tenon_context *context, tn_observer *observer, void *state);

// ---- Profiles

// One place in the program that calls a kernel or a builtin. The strings are the model's.
typedef struct tn_site_profile {
  const char *kernel;
  const char *nodes;  // The ONNX nodes' names, separated by ", ".
  int64_t calls;
  // Of all the calls together, as ir/analysis/cost.h counts. A builtin has only its time.
  int64_t nanoseconds;
  double operations;
  double bytes;
  double weight_bytes;
  int64_t live_bytes;  // The most that intermediate values held during one call.
} tn_site_profile;

// Times every call from now on, starting from zero.
tenon_status tn_profile_start(tenon_context *context, tenon_error *error);
// Forgets the times and the listener.
void tn_profile_stop(tenon_context *context);
// While calls are timed, `listener` hears of each as it ends. The times are CLOCK_MONOTONIC's.
typedef void tn_call_listener(void *state, int site, int64_t start_ns, int64_t end_ns);
void tn_profile_listen(tenon_context *context, tn_call_listener *listener, void *state);
// Every site, in program order; it belongs to the context. None before tn_profile_start().
const tn_site_profile *tn_profile_sites(const tenon_context *context, int *count);

// The most that the runs so far have asked for, beside their outputs.
int64_t tn_workspace_bytes(const tenon_context *context);

#endif
