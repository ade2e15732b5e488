// A model that is not compiled yet goes through all of the compiler but LLVM.
#include <inttypes.h>

#include "base/system/file.h"
#include "base/values/element.h"
#include "codegen/bytecode/program.h"
#include "explain/parts.h"
#include "ir/analysis/workload.h"

typedef struct study {
  tn_arena *arena;
  const tn_compile_options *options;
  tn_codegen_options codegen;
  bool wants_kernels;
  tn_graph *graph;
  tn_explanation result;
} study;

// ---- The signature

static tn_shown_values show_declared(tn_arena *arena, const tn_declared_ports *ports) {
  tn_shown_values values = {0};
  for (int k = 0; k < ports->count; k++) {
    const tn_declared_port *port = &ports->items[k];
    tn_shown_value value = {port->name, .dtype = port->dtype, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++) {
      tn_figure name = {TN_FIGURE_FORMULA, 0, port->names[axis], port->names[axis]};
      value.shape[axis] = port->sizes[axis] < 0 ? name : tn_number_figure(port->sizes[axis]);
    }
    TN_PUSH(arena, values, value);
  }
  return values;
}

static tn_shown_values show_ports(study *s, const tn_port *ports, const tn_value_list *parts) {
  tn_shown_values values = {0};
  for (int k = 0; k < parts->count; k++) {
    const tn_type *type = &parts->items[k]->type;
    tn_show_port(s->arena, &values, &ports[k], k ? &ports[k - 1] : NULL, type);
    for (int axis = 0; ports[k].role == TN_ROLE_TENSOR && axis < type->rank; axis++)
      tn_note_data_symbols(s->arena, &s->result, type->dims[axis], s->graph->main->binds.count);
  }
  return values;
}

// ---- Guards

static void show_ranges(study *s) {
  const tn_region *main = s->graph->main;
  for (int k = 0; k < main->binds.count; k++) {
    const char *name = tn_dim_string(main->binds.items[k]);
    tn_range range = main->binds.items[k]->declared;
    const char *low = tn_arena_format(s->arena, "%" PRId64 " <= %s", range.low, name);
    const char *high = tn_arena_format(s->arena, "%s <= %" PRId64, name, range.high);
    if (range.low > 0)
      TN_PUSH(s->arena, s->result.guards, (tn_shown_guard){low, .message = "its given range"});
    if (range.high < TN_MAX_EXTENT)
      TN_PUSH(s->arena, s->result.guards, (tn_shown_guard){high, .message = "its given range"});
  }
}

static void show_guards(study *s, const tn_region *region, const char *within) {
  for (int k = 0; k < region->guards.count; k++) {
    const tn_guard *guard = &region->guards.items[k];
    const char *message = tn_fill_message(s->arena, guard->message, guard->details);
    if (guard->origin)
      message =
          tn_arena_format(s->arena, "%s: %s", tn_origin_string(s->graph, guard->origin), message);
    tn_shown_guard shown = tn_show_guard(s->arena, guard->condition, message);
    shown.within = within;
    TN_PUSH(s->arena, s->result.guards, shown);
  }
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; tn_node_kind(node) == TN_CONTROL && k < tn_ops[node->op].regions; k++)
      show_guards(s, node->regions[k], tn_region_label(node, k));
  }
}

// ---- Costs

static void weigh(study *s) {
  tn_named_weights weights = tn_graph_weights(s->graph);
  int64_t parameters = 0, bytes = 0;
  for (int k = 0; k < weights.count; k++) {
    const tn_named_weight *weight = &weights.items[k];
    tn_subnormal_weight found = {weight->name ? weight->name : "",
                                 tn_count_subnormals(&weight->tensor),
                                 tn_tensor_count(&weight->tensor)};
    if (found.count) TN_PUSH(s->arena, s->result.subnormals, found);
    parameters += found.elements;
    bytes += tn_weight_bytes(&weight->tensor);
  }
  s->result.parameters = tn_number_figure(parameters);
  s->result.weight_bytes = tn_number_figure(bytes);
}

static void study_as_written(study *s) {
  tn_graph *graph = s->graph;
  tn_explanation *e = &s->result;
  e->inputs = show_ports(s, graph->inputs.items, &graph->main->parameters);
  e->outputs = show_ports(s, graph->outputs.items, &graph->main->results);
  for (int k = 0; k < graph->metadata.count; k++)
    TN_PUSH(s->arena, e->metadata, graph->metadata.items[k]);
  show_ranges(s);
  show_guards(s, graph->main, NULL);
  weigh(s);
  e->precision = s->options->import.lowering.precision;
  e->quantization = graph->quantization;
  e->rounded_products = tn_number_figure(tn_count_rounded_products(graph->main));
  tn_note_data_symbols(s->arena, e, tn_region_macs(graph->main), graph->main->binds.count);
  e->nodes = tn_trace_flow(graph, NULL);
  e->macs = e->nodes->macs;
}

static void study_as_compiled(study *s) {
  tn_graph *graph = s->graph;
  graph->ranges_fix_memory = true;
  s->codegen = tn_prepare_codegen(graph, s->codegen.target, s->options);
  tn_optimize(s->codegen.planner, s->options);
  const tn_program *program = tn_codegen_to_program(graph, &s->codegen);
  if (s->wants_kernels) s->result.kernels = tn_trace_flow(graph, &s->codegen);
  tn_study_savings(s->arena, graph, s->codegen.target, s->options, &s->result);
  s->result.narrowed_weights = graph->narrowed_weights;
  s->result.stored_weight_bytes = tn_number_figure((int64_t)program->store->bytes);

  tn_type *inputs = TN_NEW_ARRAY(s->arena, tn_type, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) inputs[k] = graph->main->parameters.items[k]->type;
  tn_plan_code code = {.frame = &program->frame,
                       .bytecode = program->bytecode.items,
                       .word_count = (size_t)program->bytecode.count,
                       .constants = program->constants.items,
                       .constant_count = (size_t)program->constants.count,
                       .strings = program->strings.bytes,
                       .inputs = inputs};
  tn_read_plan(graph, &code, &s->result);
  if (!program->open_workspace) return;
  s->result.workspace_bytes = tn_figure_of(s->arena, program->open_workspace);
  s->result.scratch_bytes = tn_figure_of(s->arena, program->open_scratch);
  tn_note_data_symbols(s->arena, &s->result, program->open_workspace, graph->main->binds.count);
}

static void study_model(void *argument) {
  study *s = argument;
  s->graph = tn_load_graph(s->arena, s->result.path, &s->options->import);
  s->result.specializations = tn_import_specializations(s->graph).count;
  study_as_written(s);
  study_as_compiled(s);
}

tn_explanation tn_explain_model(tn_arena *arena, const char *path,
                                const tn_compile_options *options, bool wants_kernels) {
  tn_diag *diag = tn_arena_diag(arena);
  study s = {arena,
             options,
             {.target = tn_choose_targets(arena, options).items[0]},
             wants_kernels,
             .result = {path, .level = options->level}};
  TN_PUSH(arena, s.result.targets, tn_target_name(s.codegen.target.id));
  if (!tn_has_suffix(path, ".tir")) {
    tn_survey survey = tn_survey_onnx(arena, path, options->import.custom.declarations);
    s.result.survey = tn_arena_copy(arena, &survey, sizeof survey);
    s.result.inputs = show_declared(arena, &survey.inputs);
    s.result.outputs = show_declared(arena, &survey.outputs);
  }
  tn_status status = tn_try(diag, study_model, &s);
  if (status == TN_OK) return s.result;
  if (s.graph) tn_report(diag, status, "%s: %s", path, diag->message);
  if (status != TN_UNSUPPORTED) tn_reraise(diag);
  s.result.refusal = tn_arena_format(arena, "%s", diag->message);
  diag->status = TN_OK;
  return s.result;
}
