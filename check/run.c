#include "check/run.h"

#include "driver/driver.h"
#include "ir/evaluate.h"
#include "runtime/internal.h"

static void call_builtin(void *strings, tn_builtin builtin, const tn_tensor *inputs,
                         int input_count, tn_tensor *results, int result_count, tn_diag *diag) {
  tenon_error error;
  tenon_status status =
      tn_builtin_run(builtin, inputs, input_count, results, result_count, strings, &error);
  if (status != TENON_OK)
    tn_raise(diag, status == TENON_NO_MEMORY ? TN_NO_MEMORY : TN_INVALID, "%s", error.message);
}

typedef struct evaluation {
  const tn_graph *graph;
  tn_evaluation how;
  const tn_tensor *inputs;
  tn_tensor *outputs;
  tn_arena *arena;
} evaluation;

static void evaluate(void *argument) {
  evaluation *e = argument;
  tn_evaluate(e->graph, &e->how, e->inputs, e->outputs, e->arena);
}

tn_outcome tn_run_reference(tn_arena *arena, const tn_graph *graph, const tn_tensor *inputs,
                            uint64_t seed, bool in_float64) {
  evaluation e = {.graph = graph,
                  .how = {.in_float64 = in_float64,
                          .seed = seed,
                          .call_builtin = call_builtin,
                          .user = graph->strings},
                  .inputs = inputs,
                  .outputs = TN_NEW_ARRAY(arena, tn_tensor, graph->outputs.count),
                  .arena = arena};
  tn_diag *diag = tn_arena_diag(arena);
  tn_status status = tn_try(diag, evaluate, &e);
  if (status == TN_OK) return (tn_outcome){.outputs = e.outputs};
  if (status != TN_INVALID) tn_reraise(diag);
  return (tn_outcome){.refusal = tn_arena_format(arena, "%s", diag->message)};
}

static void close_model(void *model) {
  tenon_model_close(model);
}

static void destroy_context(void *context) {
  tenon_context_destroy(context);
}

// The artifact is this compiler's own, so only a lack of memory is not Tenon's fault.
static void demand(tn_arena *arena, tenon_status status, const tenon_error *error) {
  if (status != TENON_OK)
    tn_raise(tn_arena_diag(arena), status == TENON_NO_MEMORY ? TN_NO_MEMORY : TN_INTERNAL, "%s",
             error->message);
}

const tenon_model *tn_compile_level(tn_arena *arena, const tn_check_options *options, int level) {
  tn_diag *diag = tn_arena_diag(arena);
  tn_compile_options compile = {.level = level, .import = options->import, .verify = true};
  tn_text artifact = {.arena = arena};
  if (tn_compile_to_memory(options->model, &compile, &artifact, diag) != TN_OK)
    tn_raise(diag, diag->status, "%s (at -O%d)", diag->message, level);
  tenon_model *model;
  tenon_error error;
  demand(arena, tenon_model_open_memory(artifact.bytes, artifact.size, 0, &model, &error), &error);
  tn_arena_defer(arena, close_model, model);
  return model;
}

tn_outcome tn_run_compiled(tn_arena *arena, const tn_graph *graph, const tenon_model *model,
                           const tn_tensor *inputs, uint64_t seed) {
  tenon_context *context;
  tenon_error error;
  demand(arena, tenon_context_create(model, &context, &error), &error);
  tn_arena_defer(arena, destroy_context, context);
  tenon_context_set_seed(context, seed);
  tenon_status status = TENON_OK;
  for (int k = 0; k < graph->inputs.count && status == TENON_OK; k++)
    status = tn_bind_part(context, k, &inputs[k], graph->strings, &error);
  if (status == TENON_OK) status = tenon_run(context, &error);
  if (status == TENON_INVALID_ARGUMENT)
    return (tn_outcome){.refusal = tn_arena_format(arena, "%s", error.message)};
  demand(arena, status, &error);

  tn_tensor *outputs = TN_NEW_ARRAY(arena, tn_tensor, graph->outputs.count);
  for (int k = 0; k < graph->outputs.count; k++) {
    const tn_tensor *part = tn_output_part(context, k);
    outputs[k] = *part;
    if (part->dtype != TN_STRING) continue;
    outputs[k].data = TN_NEW_ARRAY(arena, uint64_t, tn_tensor_count(part));
    if (!tn_strings_translate(graph->strings, tn_context_strings(context), part, outputs[k].data))
      tn_raise(tn_arena_diag(arena), TN_NO_MEMORY, "out of memory");
  }
  return (tn_outcome){.outputs = outputs};
}
