// Two given models cannot be made anew for each candidate, so they are cut at the same values: the
// first that is wrong, and the nearest before it that both have. Both parts then get the same
// ports.
#include <string.h>

#include "base/system/file.h"
#include "check/cases/test_folder.h"
#include "check/diagnose/diagnose.h"
#include "check/diagnose/pairing.h"
#include "driver/driver.h"

typedef struct cutter {
  tn_examination *e;
  tn_recorded_model models[2];
  tn_pairing pairing;
  const char *wrong[2];  // Its name in each model.
  bool keeps_ancestors;  // And not just the nodes since the last paired values.
  tn_subgraph parts[2];
  const char *paths[2];
} cutter;

static const bool *nodes_to_keep(const cutter *c, int side) {
  tn_arena *arena = c->e->scratch;
  const tn_draft_graph *graph = &c->models[side].draft.graph;
  if (c->keeps_ancestors) return tn_ancestors_of(arena, &c->models[side], c->wrong[side]);
  bool *kept = TN_NEW_ARRAY(arena, bool, graph->nodes.count);
  tn_stretch stretch = tn_stretch_to(arena, &c->pairing, side, c->wrong[side]);
  for (int n = 0; n < stretch.nodes.count; n++)
    kept[stretch.nodes.items[n] - graph->nodes.items] = true;
  return kept;
}

static const char *first_name_of(const cutter *c, const char *name) {
  const char *partner = tn_map_find(&c->pairing.partners[1], name);
  return partner ? partner : name;
}

static tn_names renamed(const cutter *c, tn_names names) {
  tn_names result = {0};
  for (int k = 0; k < names.count; k++)
    TN_PUSH(c->e->scratch, result, first_name_of(c, names.items[k]));
  return result;
}

static void unite_ports(cutter *c) {
  tn_arena *arena = c->e->scratch;
  tn_draft_graph *first = &c->parts[0].draft.graph, *second = &c->parts[1].draft.graph;
  for (int n = 0; n < second->nodes.count; n++) {
    second->nodes.items[n].inputs = renamed(c, second->nodes.items[n].inputs);
    second->nodes.items[n].outputs = renamed(c, second->nodes.items[n].outputs);
  }
  for (int k = 0; k < second->inputs.count; k++) {
    const char *name = first_name_of(c, second->inputs.items[k].name);
    const tn_recorded_value *recorded = tn_map_find(&c->models[0].values, name);
    for (int j = 0; j < first->inputs.count; j++)
      if (!strcmp(first->inputs.items[j].name, name)) recorded = NULL;
    if (recorded)
      TN_PUSH(arena, first->inputs, tn_draft_port_of(arena, name, &recorded->value->type, false));
  }
  second->inputs = first->inputs;
  second->outputs = first->outputs;
}

static void cut(void *argument) {
  cutter *c = argument;
  tn_arena *arena = c->e->scratch;
  for (int side = 0; side < 2; side++)
    c->parts[side] = tn_extract_subgraph(arena, &c->models[side], nodes_to_keep(c, side),
                                         c->wrong[side], c->paths[side]);
  unite_ports(c);
  for (int side = 0; side < 2; side++) tn_draft_write(&c->parts[side].draft, c->paths[side]);
  const tn_graph *graph = tn_load_graph(arena, c->paths[0], &c->models[0].import);
  const tn_problem *whole = &c->models[0].problem;
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_recorded_value *recorded =
        tn_map_find(&c->models[0].values, graph->inputs.items[k].name);
    if (!recorded || !recorded->tensor) tn_raise(graph->diag, TN_UNSUPPORTED, "no tensor");
    inputs[k] = tn_renumber(arena, graph->strings, whole->graph->strings, recorded->tensor);
  }
  c->parts[0].problem = (tn_problem){graph, inputs, .seed = whole->seed};
}

// Whether the two parts still differ. `options` then name the second as the other model.
static bool cut_both(cutter *c, tn_check_options *options) {
  tn_examination *e = c->e;
  int row = e->report.blame.row;
  c->models[0] = tn_record_model(e, options->model, &options->import, row);
  c->models[1] = tn_record_model(e, options->argument, &e->other_import, row);
  c->pairing = tn_pair_values(e->scratch, &c->models[0], &c->models[1]);
  c->wrong[0] = e->report.blame.value;
  c->wrong[1] = tn_map_find(&c->pairing.partners[0], c->wrong[0]);
  const char *whole = options->argument;
  options->argument = c->paths[1];
  for (int k = 0; k < 2 && c->wrong[1]; k++) {
    c->keeps_ancestors = k;
    bool is_cut = tn_try(e->graph->diag, cut, c) == TN_OK;
    e->graph->diag->status = TN_OK;
    if (is_cut && tn_is_still_wrong(e, &c->parts[0])) return true;
  }
  options->argument = whole;
  return false;
}

static void list_operators(tn_text *text, const tn_draft *draft) {
  for (int n = 0; n < draft->graph.nodes.count; n++)
    tn_text_printf(text, "%s%s", n ? " " : "", draft->graph.nodes.items[n].op_type);
}

void tn_reduce_pair(tn_examination *e) {
  enum { MOST_LISTED = 32 };
  const tn_check_options *given = e->options;
  tn_check_options options = *given;
  e->options = &options;
  cutter c = {e,
              .paths = {tn_temporary_path(e, "first.onnx"), tn_temporary_path(e, "second.onnx")}};
  bool is_cut = e->report.blame.value && cut_both(&c, &options);
  if (is_cut) {
    tn_reduce_inputs(e, &c.parts[0]);
  } else {
    c.parts[0] = (tn_subgraph){tn_draft_read(e->scratch, options.model),
                               .problem = e->maker.cases.items[e->report.blame.row].problem};
    tn_add_note(e, "the models are written whole: no value shows where they part");
  }
  e->options = given;
  tn_write_test_folder(e->scratch, options.reduce_to, &c.parts[0].draft, &c.parts[0].problem);
  tn_text other = tn_read_file(e->scratch, options.argument), operators = {.arena = e->arena};
  tn_write_file(tn_arena_format(e->scratch, "%s/other.onnx", options.reduce_to), &other);
  if (!is_cut && c.parts[0].draft.graph.nodes.count > MOST_LISTED) return;
  list_operators(&operators, &c.parts[0].draft);
  if (is_cut) tn_text_printf(&operators, ", against ");
  if (is_cut) list_operators(&operators, &c.parts[1].draft);
  e->report.reduced_nodes = c.parts[0].draft.graph.nodes.count;
  e->report.reduced_operators = tn_text_string(&operators);
}
