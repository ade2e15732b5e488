// Another model as the subject: one that is given, or one that a command makes of this one. The
// evaluator runs it, so no engine's faults come into the comparison.
#include <string.h>
#include <unistd.h>

#include "check/diagnose/diagnose.h"
#include "check/diagnose/tool.h"
#include "check/run/tool.h"
#include "check/subjects/interface.h"
#include "check/subjects/subjects.h"
#include "driver/driver.h"

// The symbols may have other names over there.
static tn_import_options other_options(const tn_examination *e) {
  if (tn_is_text_ir(e->other_path))
    return (tn_import_options){.custom.libraries = e->options->import.custom.libraries};
  return (tn_import_options){.examples = e->options->import.examples,
                             .custom = e->options->import.custom,
                             .freezes_defaults = e->options->import.freezes_defaults};
}

typedef struct loading {
  tn_examination *e;
  const tn_graph *graph;
} loading;

static void load(void *argument) {
  loading *l = argument;
  l->e->other_import = other_options(l->e);
  l->graph = l->e->other_graph =
      tn_load_graph(l->e->scratch, l->e->other_path, &l->e->other_import);
}

// The model at `other_path`, or NULL and why not. One that is only beyond Tenon is no fault.
static const tn_graph *load_other(tn_examination *e, tn_finding *failed) {
  loading l = {.e = e};
  tn_diag *diag = e->graph->diag;
  tn_status status = tn_try(diag, load, &l);
  if (status == TN_OK) return l.graph;
  if (diag->has_clash) tn_reraise(diag);
  const char *whole = tn_keep(e, diag->message), *message = whole;
  if (!strncmp(message, e->other_path, strlen(e->other_path)))
    message += strlen(e->other_path) + strlen(": ");
  diag->status = TN_OK;
  bool is_made = e->options->subject == TN_OPTIMIZER;
  const char *model = is_made ? "the model that it wrote" : "the other model";
  if (status == TN_INVALID ||
      (status == TN_UNSUPPORTED && tn_has_unknown_operator(e, e->other_path))) {
    *failed =
        (tn_finding){TN_MISMATCH, .key = -1, .obstacle = "invalid",
                     .reason = tn_arena_format(e->arena, "%s is invalid: %s", model, message)};
    return NULL;
  }
  if (!is_made) tn_raise(diag, status, "%s", whole);
  *failed = tn_not_run();
  failed->reason = tn_arena_format(e->arena, "%s cannot be used: %s", model, message);
  return NULL;
}

// What the command makes, or NULL and why not.
static const tn_graph *transform(tn_examination *e, tn_finding *failed) {
  e->other_path = tn_temporary_path(
      e, tn_is_text_ir(e->options->model) ? "transformed.tir" : "transformed.onnx");
  e->written_path = e->other_path;
  *failed = (tn_finding){TN_MISMATCH, .key = -1};
  failed->reason = tn_run_tool(e->scratch, e->options->tool, e->options->model, e->other_path);
  if (!failed->reason && access(e->other_path, F_OK) != 0) failed->reason = "it wrote no model";
  failed->reason = tn_keep(e, failed->reason);
  return failed->reason ? NULL : load_other(e, failed);
}

static int find_output(const tn_graph *other, const tn_graph *graph, int k) {
  const tn_port *port = &graph->outputs.items[k];
  for (int j = 0; j < other->outputs.count; j++)
    if (other->outputs.items[j].role == port->role &&
        !strcmp(other->outputs.items[j].name, port->name))
      return j;
  return other->outputs.count == graph->outputs.count ? k : -1;
}

static tn_outcome run_other(const tn_examination *e, const tn_graph *other, int row) {
  const tn_problem *problem = &e->maker.cases.items[row].problem;
  tn_problem same_inputs = {other, tn_inputs_for(e->scratch, other, problem),
                            .seed = problem->seed};
  if (!same_inputs.inputs)
    return (tn_outcome){.failure = "the other model has an input that this one lacks"};
  tn_outcome outcome = tn_run_reference(e->scratch, &same_inputs, (tn_evaluation){0}).outcome;
  const tn_trace *outputs = outcome.trace;
  outcome.trace = tn_trace_create(e->scratch);
  for (int k = 0; outputs->points.count && k < e->graph->outputs.count; k++) {
    const tn_tensor *output = tn_trace_find(outputs, find_output(other, e->graph, k), 0);
    if (!output)
      return (tn_outcome){.failure =
                              tn_arena_format(e->scratch, "the other model has no output '%s'",
                                              e->graph->outputs.items[k].name)};
    tn_tensor renumbered = tn_renumber(e->scratch, e->graph->strings, other->strings, output);
    tn_trace_add(outcome.trace, k, &renumbered);
  }
  return outcome;
}

// As text IR may, that was stored after that pass.
static bool has_winograd(const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (tn_node_kind(node) == TN_TRANSFORM) return true;
    for (int k = 0; k < tn_ops[node->op].regions; k++)
      if (has_winograd(node->regions[k])) return true;
  }
  return false;
}

// Ports that were only renamed are still compared by their places, since a wrong value says more.
static void judge_interface(tn_examination *e, const tn_graph *other, tn_finding *findings) {
  const char *change = tn_interface_change(e->arena, e->graph, other);
  for (int row = 0; change && row < e->maker.cases.count; row++) {
    if (findings[row].verdict != TN_MISMATCH || !findings[row].difference) continue;
    tn_add_note(e, "%s", change);
    return;
  }
  for (int row = 0; change && row < e->maker.cases.count; row++)
    findings[row] = (tn_finding){TN_MISMATCH, .reason = change, .key = -1, .obstacle = "interface"};
}

void tn_examine_other_model(tn_examination *e) {
  tn_finding failed = {0};
  bool is_made = e->options->subject == TN_OPTIMIZER;
  tn_show_progress(e, "other model", 0);
  e->other_path = e->options->argument;
  const tn_graph *other = is_made ? transform(e, &failed) : load_other(e, &failed);
  if (other) tn_probe(e, (tn_probe_aims){.other = other});
  tn_finding *findings = tn_add_column(e, is_made ? "transformed" : "other");
  if (!other) e->other_path = NULL;
  if (other && has_winograd(other->main)) tn_allow_for_winograd(e);
  // A copy in lower precision differs in every case, so only the first is searched for an excuse.
  bool is_narrower = tn_other_is_narrower(e), is_settled = false;
  for (int row = 0; row < e->maker.cases.count; row++) {
    tn_show_progress(e, "other model", (double)row / e->maker.cases.count);
    if (other && e->maker.cases.items[row].reference.outcome.refusal) {
      findings[row] = tn_not_run();
    } else if (other) {
      tn_outcome outcome = run_other(e, other, row);
      tn_oracle_of(e, row)->takes_no_samples = is_settled;
      findings[row] = tn_judge_row(e, row, &outcome);
      is_settled |= is_narrower && findings[row].verdict == TN_MISMATCH;
    } else {
      findings[row] = failed;
    }
  }
  if (other) judge_interface(e, other, findings);
}

// ---- The first divergence

typedef struct comparison {
  tn_recorded_model models[2];
  tn_pairing pairing;
} comparison;

static comparison *lay_side_by_side(tn_examination *e, int row) {
  comparison *c = TN_NEW(e->scratch, comparison);
  c->models[0] = tn_record_model(e, e->options->model, &e->options->import, row);
  c->models[1] = tn_record_model(e, e->other_path, &e->other_import, row);
  c->pairing = tn_pair_values(e->scratch, &c->models[0], &c->models[1]);
  return c;
}

// The elements of the value's partner, or NULL.
static const tn_tensor *partner_of(const comparison *c, const char *name) {
  const char *partner = tn_map_find(&c->pairing.partners[0], name);
  const tn_recorded_value *recorded = partner ? tn_map_find(&c->models[1].values, partner) : NULL;
  return recorded && recorded->tensor && recorded->tensor->dtype != TN_STRING ? recorded->tensor
                                                                              : NULL;
}

static tn_finding judge_value(tn_oracle *oracle, const comparison *c, const char *name) {
  const tn_recorded_value *recorded = tn_map_find(&c->models[0].values, name);
  tn_outcome outcome = {.trace = tn_trace_create(oracle->arena)};
  if (recorded && partner_of(c, name))
    tn_trace_add(outcome.trace, recorded->output, partner_of(c, name));
  return tn_judge(oracle, &outcome);
}

// Walks back from the wrong output for as long as one of the nearest paired values is wrong too. A
// name that an optimizer has given to something else cannot mislead that, unless it is on the way.
void tn_blame_other_model(tn_examination *e, tn_blame *blame) {
  int output = e->report.columns.items[blame->column].findings[blame->row].key;
  if (output < 0) return;
  const comparison *c = lay_side_by_side(e, blame->row);
  tn_reference_run reference =
      tn_run_reference(e->scratch, &c->models[0].problem, (tn_evaluation){0});
  tn_oracle *oracle = tn_oracle_create(e->scratch, &c->models[0].problem, true, &reference);
  const char *wrong = e->graph->outputs.items[output].name;
  for (bool goes_back = true; goes_back;) {
    tn_names sources = tn_stretch_to(e->scratch, &c->pairing, 0, wrong).sources;
    goes_back = false;
    for (int k = 0; k < sources.count && !goes_back; k++) {
      tn_finding finding = judge_value(oracle, c, sources.items[k]);
      goes_back = finding.verdict == TN_MISMATCH && finding.key >= 0;
      if (!goes_back) continue;
      wrong = sources.items[k];
      blame->detail = tn_keep(e, finding.reason + strlen("output "));
    }
  }
  const char *partner = tn_map_find(&c->pairing.partners[0], wrong);
  const tn_draft_node *node = partner ? tn_map_find(&c->models[1].makers, partner) : NULL;
  blame->value = tn_keep(e, wrong);
  blame->before = tn_print_stretch(e, &c->pairing, 0, wrong);
  if (!node) return;
  blame->node =
      tn_arena_format(e->arena, "node '%s' (%s)", tn_draft_node_name(node), node->op_type);
  blame->after = tn_print_stretch(e, &c->pairing, 1, partner);
  tn_blame_difference(e, &c->pairing, wrong, blame);
}

void tn_trace_other_model(tn_examination *e, int row) {
  const tn_finding *finding = &e->report.columns.items[0].findings[row];
  if (!e->other_path || finding->refused || (finding->verdict != TN_AGREE && finding->key < 0))
    return;
  const comparison *c = lay_side_by_side(e, row);
  const tn_graph *graph = c->models[0].problem.graph;
  tn_trace *trace = tn_trace_create(e->scratch);
  for (int k = 0; k < graph->outputs.count; k++) {
    const tn_tensor *partner = partner_of(c, graph->outputs.items[k].name);
    if (partner) tn_trace_add(trace, graph->main->results.items[k]->id, partner);
  }
  tn_add_error_steps(e, &c->models[0].problem, trace);
}
