#include "check/diagnose/subgraph.h"

#include <string.h>

#include "check/examine.h"
#include "check/run/signature.h"
#include "driver/driver.h"
#include "passes/rewrite.h"

static int find_port(const tn_graph *graph, const tn_port *port) {
  for (int k = 0; k < graph->inputs.count; k++)
    if (graph->inputs.items[k].role == port->role &&
        !strcmp(graph->inputs.items[k].name, port->name))
      return k;
  return -1;
}

const tn_tensor *tn_inputs_for(tn_arena *arena, const tn_graph *graph, const tn_problem *problem) {
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_port *port = &graph->inputs.items[k];
    int from = find_port(problem->graph, port);
    if (from < 0 && port->fallback) {
      inputs[k] = *port->fallback;
      continue;
    }
    if (from < 0 && graph->inputs.count != problem->graph->inputs.count) return NULL;
    inputs[k] = tn_renumber(arena, graph->strings, problem->graph->strings,
                            &problem->inputs[from < 0 ? k : from]);
  }
  return inputs;
}

tn_recorded_model tn_expose_model(tn_arena *arena, const char *path,
                                  const tn_import_options *options) {
  tn_import_options exposing = *options;
  exposing.exposes_values = true;
  const tn_text_model *text = tn_is_text_ir(path) ? tn_read_text_model(arena, path, options) : NULL;
  const tn_graph *graph = text ? text->graph : tn_load_graph(arena, path, &exposing);
  tn_draft draft =
      text ? (tn_draft){arena, graph->strings, .graph = text->outline} : tn_draft_read(arena, path);
  tn_recorded_model model = {draft, .values.arena = arena, .text = text,
                             .import = {.custom = options->custom, .lowering = options->lowering}};
  model.import.lowering.is_for_part = true;
  model.makers = tn_draft_makers(arena, &model.draft.graph);
  model.problem.graph = graph;
  return model;
}

void tn_record_values(tn_arena *arena, tn_recorded_model *model) {
  const tn_graph *graph = model->problem.graph;
  // Watched rather than returned, so that a run which fails still leaves what it got to.
  const tn_value_list *values = &graph->main->results;
  bool *watched = TN_NEW_ARRAY(arena, bool, graph->value_count);
  for (int k = 0; k < values->count; k++) watched[values->items[k]->id] = true;
  tn_problem watching = model->problem;
  watching.watched = watched;
  tn_trace *trace = tn_run_reference(arena, &watching, (tn_evaluation){0}).outcome.trace;
  for (int k = 0; k < graph->inputs.count; k++)
    tn_trace_add(trace, graph->main->parameters.items[k]->id, &model->problem.inputs[k]);
  for (int k = 0; k < values->count; k++) {
    tn_recorded_value recorded = {k, values->items[k],
                                  tn_trace_find(trace, values->items[k]->id, 0)};
    tn_map_set(&model->values, graph->outputs.items[k].name,
               tn_arena_copy(arena, &recorded, sizeof recorded));
  }
}

tn_recorded_model tn_record_model(tn_examination *e, const char *path,
                                  const tn_import_options *options, int row) {
  const tn_problem *original = &e->maker.cases.items[row].problem;
  tn_recorded_model model = tn_expose_model(e->scratch, path, options);
  model.problem.inputs = tn_inputs_for(e->scratch, model.problem.graph, original);
  model.problem.seed = original->seed;
  tn_record_values(e->scratch, &model);
  return model;
}

static void add_reads(tn_map *read, const tn_draft_node *node) {
  for (int k = 0; k < node->inputs.count; k++) tn_map_set(read, node->inputs.items[k], node);
  for (int k = 0; k < node->captured.count; k++) tn_map_set(read, node->captured.items[k], node);
}

bool *tn_ancestors_of(tn_arena *arena, const tn_recorded_model *model, const char *name) {
  const tn_draft_graph *graph = &model->draft.graph;
  bool *ancestors = TN_NEW_ARRAY(arena, bool, graph->nodes.count);
  tn_map read = {.arena = arena};
  tn_map_set(&read, name, name);
  for (int n = graph->nodes.count - 1; n >= 0; n--) {
    const tn_names *outputs = &graph->nodes.items[n].outputs;
    for (int k = 0; k < outputs->count; k++)
      ancestors[n] |= *outputs->items[k] && tn_map_find(&read, outputs->items[k]);
    if (ancestors[n]) add_reads(&read, &graph->nodes.items[n]);
  }
  return ancestors;
}

// ---- Extraction

typedef struct extractor {
  const tn_recorded_model *model;
  const bool *kept;
  const char *only_output;
  tn_subgraph subgraph;
  tn_map defined;
} extractor;

static const tn_draft_port *find_draft_port(const tn_draft_port *ports, int count,
                                            const char *name) {
  for (int k = 0; k < count; k++)
    if (!strcmp(ports[k].name, name)) return &ports[k];
  return NULL;
}

static void provide(extractor *x, const char *name) {
  if (!*name || tn_map_find(&x->defined, name)) return;
  tn_map_set(&x->defined, name, name);
  tn_draft *draft = &x->subgraph.draft;
  const tn_draft_graph *whole = &x->model->draft.graph;
  const tn_draft_port *input = find_draft_port(whole->inputs.items, whole->inputs.count, name);
  const tn_draft_constant *constant = tn_draft_find_constant(whole, name);
  const tn_recorded_value *recorded = tn_map_find(&x->model->values, name);
  bool is_known = recorded && recorded->tensor;
  if (is_known && tn_follows_from_constants(recorded->value)) {
    tn_tensor value = tn_renumber(draft->arena, draft->strings, x->model->problem.graph->strings,
                                  recorded->tensor);
    TN_PUSH(draft->arena, draft->graph.constants, (tn_draft_constant){name, value});
    return;
  }
  if (constant) TN_PUSH(draft->arena, draft->graph.constants, *constant);
  if (is_known) {
    TN_PUSH(draft->arena, draft->graph.inputs,
            tn_draft_port_of(draft->arena, name, &recorded->value->type, false));
  } else if (input) {
    TN_PUSH(draft->arena, draft->graph.inputs, *input);
  }
}

static void add_outputs(extractor *x, const tn_draft_node *node, const tn_map *read) {
  tn_draft *draft = &x->subgraph.draft;
  const tn_draft_graph *whole = &x->model->draft.graph;
  for (int k = 0; k < node->outputs.count; k++) {
    const char *name = node->outputs.items[k];
    const tn_draft_port *output = find_draft_port(whole->outputs.items, whole->outputs.count, name);
    const tn_recorded_value *recorded = tn_map_find(&x->model->values, name);
    if (x->only_output ? strcmp(name, x->only_output) != 0 : !output && tn_map_find(read, name))
      continue;
    if (recorded) {
      TN_PUSH(draft->arena, draft->graph.outputs,
              tn_draft_port_of(draft->arena, name, &recorded->value->type, true));
    } else if (output) {
      TN_PUSH(draft->arena, draft->graph.outputs, *output);
    }
  }
}

static void write_onnx_part(extractor *x) {
  tn_draft *draft = &x->subgraph.draft;
  tn_arena *arena = draft->arena;
  tn_map read = {.arena = arena};
  for (int n = 0; n < draft->graph.nodes.count; n++) {
    const tn_draft_node *node = &draft->graph.nodes.items[n];
    for (int k = 0; k < node->inputs.count; k++) provide(x, node->inputs.items[k]);
    for (int k = 0; k < node->captured.count; k++) provide(x, node->captured.items[k]);
    for (int k = 0; k < node->outputs.count; k++)
      tn_map_set(&x->defined, node->outputs.items[k], node);
    add_reads(&read, node);
  }
  for (int n = 0; n < draft->graph.nodes.count; n++)
    add_outputs(x, &draft->graph.nodes.items[n], &read);
  tn_draft_write(draft, x->subgraph.path);
}

static void extract(void *argument) {
  extractor *x = argument;
  tn_draft *draft = &x->subgraph.draft;
  tn_arena *arena = draft->arena;
  for (int n = 0; n < x->model->draft.graph.nodes.count; n++)
    if (x->kept[n]) TN_PUSH(arena, draft->graph.nodes, x->model->draft.graph.nodes.items[n]);
  if (x->model->text) {
    tn_write_text_part(arena, x->model->text, x->kept, x->only_output, x->subgraph.path);
  } else {
    write_onnx_part(x);
  }

  const tn_graph *graph = tn_load_graph(arena, x->subgraph.path, &x->model->import);
  const tn_problem *whole = &x->model->problem;
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_port *port = &graph->inputs.items[k];
    int original = find_port(whole->graph, port);
    const tn_recorded_value *recorded = tn_map_find(&x->model->values, port->name);
    inputs[k] = tn_renumber(arena, graph->strings, whole->graph->strings,
                            original < 0 ? recorded->tensor : &whole->inputs[original]);
  }
  x->subgraph.problem = (tn_problem){graph, inputs, .seed = whole->seed};
}

tn_subgraph tn_extract_subgraph(tn_arena *arena, const tn_recorded_model *model, const bool *kept,
                                const char *only_output, const char *path) {
  extractor x = {model,
                 kept,
                 only_output,
                 {{arena, model->draft.strings, .envelope = model->draft.envelope}, .path = path},
                 .defined.arena = arena};
  tn_diag *diag = tn_arena_diag(arena);
  if (tn_try(diag, extract, &x) == TN_IO_ERROR) tn_reraise(diag);
  diag->status = TN_OK;
  return x.subgraph;
}

tn_examination *tn_examine_again(tn_arena *arena, const tn_examination *e,
                                 const tn_subgraph *subgraph) {
  const tn_check_options *first = e->options;
  const tn_check_column *blamed = &e->report.columns.items[e->report.blame.column];
  tn_check_options options = {
      .model = subgraph->path,
      .import.custom = first->import.custom,
      .import.lowering = {first->import.lowering.precision, first->import.lowering.float_nodes,
                          .is_for_part = true},
      .subject = first->subject,
      .argument = first->argument,
      .tool = first->tool,
      .tune = first->tune,
      .plan = first->plan,
      .pipeline = first->pipeline,
      .seed = first->seed,
      .seconds = first->seconds,
      .only_level = blamed->name,
      .cache = e->cache};
  TN_PUSH(arena, options.data_sets, (tn_data_set){.inputs = subgraph->problem.inputs});
  return tn_examine(arena, subgraph->problem.graph, tn_arena_copy(arena, &options, sizeof options),
                    e->add_columns);
}

typedef struct retrial {
  const tn_examination *e;
  const tn_subgraph *subgraph;
  tn_arena *arena;
  bool is_wrong;
} retrial;

// Another tool may have many faults, and a smaller model must not slip from one to another.
static bool fails_alike(tn_arena *arena, const tn_finding *a, const tn_finding *b) {
  if (a->key >= 0 || b->key >= 0) return a->key >= 0 && b->key >= 0;
  return !strcmp(tn_failure_signature(arena, a->reason), tn_failure_signature(arena, b->reason));
}

static void retry(void *argument) {
  retrial *r = argument;
  const tn_blame *blame = &r->e->report.blame;
  const tn_check_column *blamed = &r->e->report.columns.items[blame->column];
  tn_check_report report = tn_examine_again(r->arena, r->e, r->subgraph)->report;
  // The blamed column was the first to be wrong, and must stay so.
  for (int k = 0; k < report.columns.count; k++) {
    const tn_check_column *column = &report.columns.items[k];
    if (column->findings->verdict != TN_MISMATCH) continue;
    r->is_wrong = !strcmp(column->name, blamed->name) &&
                  column->findings->refused == blamed->findings[blame->row].refused &&
                  !column->findings->obstacle == !blamed->findings[blame->row].obstacle &&
                  (!r->e->options->tool ||
                   fails_alike(r->arena, column->findings, &blamed->findings[blame->row]));
    return;
  }
}

bool tn_is_still_wrong(const tn_examination *e, const tn_subgraph *subgraph) {
  if (!subgraph->problem.graph) return false;
  retrial r = {e, subgraph, .arena = tn_arena_child(e->scratch)};
  if (tn_try(e->graph->diag, retry, &r) == TN_IO_ERROR) tn_reraise(e->graph->diag);
  e->graph->diag->status = TN_OK;
  tn_arena_destroy(r.arena);
  return r.is_wrong;
}
