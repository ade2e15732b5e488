#include "check/run/level.h"

#include <string.h>

#include "codegen/codegen.h"
#include "driver/driver.h"

enum { THREADS = 2 };  // Enough to split every kernel's tasks.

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

tn_outcome tn_run_model(const tn_examination *e, const tenon_model *model, int row,
                        tn_observer *observer, void *state) {
  const tn_graph *graph = e->graph;
  const tn_problem *problem = &e->maker.cases.items[row].problem;
  tenon_context *context;
  tenon_error error;
  tenon_context_options options = {
      sizeof options, .threads = THREADS,
      .allocator = &(tenon_allocator){allocate_filled, release_filled, NULL}};
  demand(e, tenon_context_create(model, &options, &context, &error), &error);
  for (int k = 0; k < graph->libraries.count; k++)
    demand(e, tenon_context_load_library(context, graph->libraries.items[k], &error), &error);
  tenon_context_set_seed(context, problem->seed);
  tn_observe(context, observer, state);
  tenon_status status = TENON_OK;
  for (int k = 0; k < graph->inputs.count && status == TENON_OK; k++) {
    const tn_tensor *fallback = graph->inputs.items[k].fallback;
    if (!fallback || fallback->data != problem->inputs[k].data)
      status = tn_bind_part(context, k, &problem->inputs[k], graph->strings, &error);
  }

  if (status == TENON_OK) status = tenon_run(context, &error);
  if (status == TENON_OK) status = tn_copy_presents(context, &error);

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
