// One import of a model, from its inputs to its outputs and its metadata.
//
// Declared output shapes are never read: real files get them wrong, and inference knows better.
#include "frontend/caches/pairs.h"
#include "frontend/import/half.h"
#include "frontend/import/inputs.h"
#include "frontend/import/ports.h"
#include "frontend/import/premises.h"
#include "ir/verify/verify.h"

static void yield_outputs(tn_scope *scope, const TnPb__Graph *proto) {
  if (proto->n_output == 0) tn_refuse(scope->builder, "the graph has no outputs");
  for (size_t k = 0; k < proto->n_output; k++) {
    const char *name = proto->output[k]->name;
    tn_yield_output(scope->builder, proto->output[k], tn_scope_find_bundle(scope, name));
  }
}

static void expose(tn_scope *scope, const char *name) {
  const tn_bundle *value = tn_scope_find_bundle(scope, name);
  if (!value || !tn_is_tensor(value)) return;
  tn_graph *graph = scope->builder->graph;
  TN_PUSH(graph->arena, graph->outputs, (tn_port){.name = name});
  tn_builder_yield(scope->builder, value->data);
}

static void expose_values(tn_scope *scope, const TnPb__Graph *proto) {
  for (size_t k = 0; k < proto->n_input; k++) expose(scope, proto->input[k]->name);
  for (size_t n = 0; n < proto->n_node; n++)
    for (size_t k = 0; k < proto->node[n]->n_output; k++) expose(scope, proto->node[n]->output[k]);
}

// Whether the guards let some axis differ from the first of its name.
static bool can_differ(tn_namesakes namesakes) {
  for (int k = 0; k < namesakes.count; k++)
    if (tn_dim_equal(namesakes.items[k].symbol, namesakes.items[k].first) != TN_YES) return true;
  return false;
}

tn_graph *tn_import_specialization(tn_arena *arena, tn_inquiry *inquiry) {
  const tn_model_source *source = inquiry->source;
  const tn_import_options *options = &source->options;
  tn_model_file *file = tn_arena_copy(arena, source->file, sizeof *file);
  file->arena = arena;  // What it decodes goes with the graph.
  file->data_files = (tn_map){.arena = arena};
  const TnPb__Model *model = file->model;
  tn_graph *graph = tn_graph_create(arena);
  graph->inquiry = inquiry;
  graph->strings = file->strings;
  graph->libraries = options->custom.libraries;

  tn_importer importer = {file, source->functions, source->declarations, .forks.arena = arena};
  tn_builder builder = tn_builder_open(graph->main);
  tn_opsets opsets = tn_model_opsets(model);
  tn_scope scope = {&importer, NULL, &builder, opsets, .values = {.arena = arena}};
  tn_namesakes namesakes = tn_declare_inputs(&scope, model->graph);
  tn_import_graph(&scope, model->graph);
  (options->exposes_values ? expose_values : yield_outputs)(&scope, model->graph);
  inquiry->takes_more |= can_differ(namesakes);
  graph->namesakes.count = 0;
  graph->is_specialized = graph->assumes_ranks || inquiry->asked.count || inquiry->shares_names ||
                          inquiry->has_assumed[TN_LIKELY] || inquiry->has_assumed[TN_NEARLY_SURE] ||
                          options->examples.count;
  tn_builder_close(&builder);
  tn_check_examples(graph);
  tn_region_prune(graph->main);
  tn_hold_halves(graph);
  if (inquiry->first) tn_pair_kv_caches_as(graph, inquiry->first);
  if (!inquiry->first && !options->exposes_values) tn_pair_kv_caches(graph, options);
  if (options->narrows_kv_caches) tn_narrow_kv_caches(graph);

  for (size_t k = 0; k < model->n_metadata_props; k++) {
    const TnPb__Property *property = model->metadata_props[k];
    TN_PUSH(arena, graph->metadata, (tn_property){property->key, property->value});
  }
  tn_graph_verify(graph, TN_INTERNAL);
  return graph;
}
