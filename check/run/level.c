#include "check/run/level.h"

#include <string.h>

#include "codegen/codegen.h"
#include "driver/driver.h"
#include "ir/graph/kv_cache.h"

enum { THREADS = 2 };                // Enough to split every kernel's tasks.
enum { SHARED_ELEMENTS = 1 << 14 };  // Of a run in which some kernel may be worth a thread.

tn_codegen_options tn_codegen_after(const tn_examination *e, const tn_pass_context *passes) {
  tn_target target =
      tn_choose_targets(e->scratch, &(tn_compile_options){.tune = e->options->tune}).items[0];
  return (tn_codegen_options){target, passes->level, passes->planner, e->cache,
                              .observed = passes->keeps_values_dense};
}

tn_pass_context tn_prepare_passes(const tn_examination *e, int level, int64_t limit) {
  tn_graph *graph = tn_load_graph(e->scratch, e->options->model, &e->options->import);
  graph->strings = e->graph->strings;
  tn_pass_context passes = {graph,           level,          .verify = true,
                            .limited = true, .limit = limit, .pipeline = e->options->pipeline};
  passes.planner =
      tn_planner_create(graph, tn_codegen_after(e, &passes).target.machine, e->options->plan);
  return passes;
}

// The artifact is this compiler's own, so only a lack of memory is not Tenon's fault.
static void demand(const tn_examination *e, tenon_status status, const tenon_error *error) {
  if (status != TENON_OK)
    tn_raise(e->graph->diag, status == TENON_NO_MEMORY ? TN_NO_MEMORY : TN_INTERNAL, "%s",
             error->message);
}

tenon_model *tn_compile_graph(const tn_examination *e, const tn_pass_context *passes) {
  tn_codegen_options options = tn_codegen_after(e, passes);
  size_t size;
  const void *artifact = tn_codegen_to_memory(passes->graph, &options, &size);
  tenon_model *model;
  tenon_error error;
  tenon_model_options in_place = {sizeof in_place, .flags = TENON_ASSUME_INTACT};
  demand(e, tenon_model_open_memory(artifact, size, &in_place, &model, &error), &error);
  return model;
}

// Fresh memory is filled, so that an element which no kernel writes is wrong every time.
static void *allocate_filled(void *state, size_t size) {
  (void)state;
  void *memory = tn_allocate_raw(NULL, 1, size);
  return memory ? memset(memory, 0xfe, size) : NULL;
}

static void release_filled(void *state, void *memory) {
  (void)state;
  tn_release(NULL, memory);
}

// Whether the last run has left in the context just what the reference takes as that past. Only
// then can a step be held against the reference as closely as any other case.
static bool holds_past(const tenon_context *context, const tn_graph *graph, int output,
                       const tn_problem *problem) {
  const tn_cache_pair *pair = graph->outputs.items[output].cache;
  const tn_tensor *past = &problem->inputs[pair->input], *present = tn_output_part(context, output);
  if (!tn_tensor_count(past)) return false;
  if (pair->kind == TN_CACHE_CROSS && !tn_tensor_count(present)) return true;
  return tn_same_shape(past, present) && memcmp(past->data, present->data, tn_bytes_of(past)) == 0;
}

// A step comes after the runs before it.
static tenon_status run_case(const tn_examination *e, tenon_context *context, int row,
                             tn_observer *observer, void *state, tenon_error *error) {
  const tn_graph *graph = e->graph;
  const tn_case *c = &e->maker.cases.items[row];
  bool continues = c->is_step && run_case(e, context, c->previous, NULL, NULL, error) == TENON_OK;
  bool *is_held = TN_NEW_ARRAY(e->scratch, bool, graph->inputs.count);
  for (int k = 0; continues && k < graph->outputs.count; k++)
    if (graph->outputs.items[k].cache)
      is_held[graph->outputs.items[k].cache->input] = holds_past(context, graph, k, &c->problem);
  tenon_unbind_all(context);
  tenon_context_set_seed(context, c->problem.seed);
  tn_observe(context, observer, state);
  tenon_status status = TENON_OK;
  for (int k = 0; k < graph->inputs.count && status == TENON_OK; k++) {
    const tn_tensor *fallback = graph->inputs.items[k].fallback, *input = &c->problem.inputs[k];
    if (!is_held[k] && (!fallback || fallback->data != input->data))
      status = tn_bind_part(context, k, input, graph->strings, error);
  }
  if (status == TENON_OK) status = tenon_run(context, error);
  return status == TENON_OK ? tn_copy_presents(context, error) : status;
}

static tn_outcome run_on(const tn_examination *e, const tenon_model *model, int row, int threads,
                         tn_observer *observer, void *state) {
  const tn_graph *graph = e->graph;
  tenon_context *context;
  tenon_error error;
  tenon_context_options options = {
      sizeof options, .threads = threads,
      .allocator = &(tenon_allocator){allocate_filled, release_filled, NULL}};
  demand(e, tenon_context_create(model, &options, &context, &error), &error);
  for (int k = 0; k < graph->libraries.count; k++)
    demand(e, tenon_context_load_library(context, graph->libraries.items[k], &error), &error);
  tenon_status status = run_case(e, context, row, observer, state, &error);

  tn_outcome outcome = {.trace = tn_trace_create(e->scratch)};
  if (status == TENON_INVALID_ARGUMENT) {
    outcome.refusal = tn_arena_format(e->scratch, "%s", error.message);
  } else {
    demand(e, status, &error);
  }
  for (int k = 0; status == TENON_OK && k < graph->outputs.count; k++) {
    tn_tensor output = tn_renumber(e->scratch, graph->strings, tn_context_strings(context),
                                   tn_output_part(context, k));
    tn_trace_add_copy(outcome.trace, k, &output);
  }
  tenon_context_destroy(context);
  return outcome;
}

tn_outcome tn_run_model(const tn_examination *e, const tenon_model *model, int row,
                        tn_observer *observer, void *state) {
  return run_on(e, model, row, THREADS, observer, state);
}

// Random plans share the smallest work. A user's function may have a state.
bool tn_varies_threads(const tn_examination *e, int row) {
  double least = e->options->plan ? SHARED_ELEMENTS / 16 : SHARED_ELEMENTS;
  return e->maker.cases.items[row].reference.elements >= least && !e->graph->libraries.count;
}

const char *tn_vary_threads(const tn_examination *e, const tenon_model *model, int row,
                            const tn_outcome *usual) {
  for (int threads = THREADS - 1; threads <= THREADS + 1; threads += 2) {
    const tn_trace *other = run_on(e, model, row, threads, NULL, NULL).trace;
    for (int k = 0; k < usual->trace->points.count; k++) {
      const tn_tensor *output = tn_trace_find(other, k, 0);
      if (!output || !tn_is_copy(output, &usual->trace->points.items[k].tensor))
        return tn_arena_format(e->scratch, "output '%s' has other bits on %d threads than on %d",
                               e->graph->outputs.items[k].name, THREADS, threads);
    }
  }
  return NULL;
}
