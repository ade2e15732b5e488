// Another runtime as the subject. docs/other-tools.md has what its command is given and must leave.
#include <float.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "base/values/element.h"
#include "check/cases/test_folder.h"
#include "check/diagnose/subgraph.h"
#include "check/run/tool.h"
#include "check/subjects/subjects.h"

typedef struct engine_run {
  tn_lines levels;
  tn_outcome *outcomes;  // By level, then by row. One without a trace was not run.
} engine_run;

static const char *read_text(tn_arena *arena, const char *folder, const char *name) {
  const char *path = tn_arena_format(arena, "%s/%s", folder, name);
  if (access(path, F_OK) != 0) return NULL;
  tn_text text = tn_read_file(arena, path);
  while (text.size && strchr("\r\n", text.bytes[text.size - 1])) text.bytes[--text.size] = '\0';
  return tn_text_string(&text);
}

typedef struct reading {
  const tn_examination *e;
  const char *folder;
  tn_outcome *outcome;
} reading;

static void read_outcome(void *argument) {
  const reading *r = argument;
  tn_arena *arena = r->e->scratch;
  r->outcome->refusal = read_text(arena, r->folder, "error.txt");
  r->outcome->trace =
      r->outcome->refusal ? tn_trace_create(arena) : tn_read_outputs(arena, r->folder, r->e->graph);
}

static tn_lines read_levels(tn_examination *e, const char *folder, const char *failure) {
  static const char refusal[] = "it ended with status 2";
  char *rest = (char *)read_text(e->scratch, folder, "levels.txt");
  tn_lines levels = {0};
  for (char *line; rest && (line = strtok_r(rest, "\r\n", &rest));)
    TN_PUSH(e->scratch, levels, line);
  if (levels.count) return levels;
  if (!failure || !strncmp(failure, refusal, strlen(refusal)))
    tn_raise(e->graph->diag, TN_INVALID, "--engine: %s",
             failure ? failure : "the command wrote no levels.txt");
  TN_PUSH(e->scratch, levels, "engine");
  return levels;
}

static engine_run run_engine(tn_examination *e) {
  tn_arena *arena = e->scratch;
  int rows = e->maker.cases.count;
  const char *folder = tn_temporary_folder(arena);
  const char **data_sets = TN_NEW_ARRAY(arena, const char *, rows);
  for (int row = 0, number = 0; row < rows; row++) {
    const tn_case *c = &e->maker.cases.items[row];
    if (!c->reference.outcome.refusal)
      data_sets[row] = tn_write_inputs(arena, folder, number++, &c->problem);
  }
  const char *failure = tn_run_tool(arena, e->options->tool, e->options->model, folder);
  engine_run run = {.levels = read_levels(e, folder, failure)};
  run.outcomes = TN_NEW_ARRAY(arena, tn_outcome, run.levels.count * rows);
  if (!failure) failure = "it left no outputs";
  for (int k = 0; k < run.levels.count * rows; k++) {
    tn_outcome *outcome = &run.outcomes[k];
    if (!data_sets[k % rows]) continue;
    reading r = {e, tn_arena_format(arena, "%s/level_%d", data_sets[k % rows], k / rows), outcome};
    tn_diag *diag = e->graph->diag;
    if (tn_try(diag, read_outcome, &r) != TN_OK)
      outcome->failure = tn_arena_format(arena, "an output cannot be read: %s", diag->message);
    diag->status = TN_OK;
    if (outcome->trace || outcome->failure) continue;
    outcome->failure = failure;  // The first that is missing is the one that it was at.
    failure = NULL;
  }
  return run;
}

void tn_examine_engine(tn_examination *e) {
  tn_probe(e, (tn_probe_aims){0});
  tn_show_progress(e, "engine", 0);
  engine_run run = run_engine(e);
  int rows = e->maker.cases.count;
  e->engine_outcomes = run.outcomes;
  for (int level = 0; level < run.levels.count; level++) {
    tn_finding *findings = tn_add_column(e, run.levels.items[level]);
    for (int row = 0; row < rows; row++) {
      const tn_outcome *outcome = &run.outcomes[(level * rows) + row];
      findings[row] = tn_not_run();
      if (outcome->refusal && run.outcomes[row].refusal) {  // It may lack an operator.
        findings[row] = tn_unjudged(
            "refused", tn_arena_format(e->arena, "the engine refuses: %s", outcome->refusal));
        findings[row].refused = true;
      } else if (outcome->trace && !outcome->refusal && !outcome->trace->points.count) {
        findings[row] = tn_unjudged("no tensor", "no output is a tensor");
      } else if (outcome->trace || outcome->failure) {
        findings[row] = tn_judge_row(e, row, outcome);
      }
    }
  }
  const tn_port *ports = e->graph->outputs.items;
  for (int k = 1; k < e->graph->outputs.count; k++)
    if (tn_role_continues(ports[k - 1].role) && !tn_role_continues(ports[k].role))
      tn_add_note(e, "output '%s' is not a tensor, and is not compared", ports[k].name);
}

// ---- Blame

static bool is_wrong_alone(const tn_examination *e, const tn_recorded_model *model,
                           const char *name, const char *path) {
  tn_arena *arena = tn_arena_child(e->scratch);
  tn_subgraph subgraph =
      tn_extract_subgraph(arena, model, tn_ancestors_of(arena, model, name), name, path);
  bool is_wrong = tn_is_still_wrong(e, &subgraph);
  tn_arena_destroy(arena);
  return is_wrong;
}

// An engine shows only outputs, and making a value one can undo the very fusion that is wrong. So
// each suspect is tried as the only output of a model that ends there, halving the suspects.
static const char *first_wrong_value(tn_examination *e, const tn_recorded_model *model,
                                     const char *wrong) {
  const tn_draft_graph *graph = &model->draft.graph;
  const char *path = tn_temporary_path(e, "candidate.onnx");
  bool *cleared = TN_NEW_ARRAY(e->scratch, bool, graph->nodes.count);
  for (int step = 1;; step++) {
    const bool *ancestors = tn_ancestors_of(e->scratch, model, wrong);
    tn_names suspects = {0};
    for (int n = 0; n < graph->nodes.count; n++) {
      const tn_draft_node *node = &graph->nodes.items[n];
      if (ancestors[n] && !cleared[n] && !node->value && node != tn_map_find(&model->makers, wrong))
        TN_PUSH(e->scratch, suspects, node->outputs.items[0]);
    }
    if (!suspects.count) return wrong;
    tn_show_progress(e, "bisecting", 1 - (1.0 / step));
    const char *middle = suspects.items[suspects.count / 2];
    if (is_wrong_alone(e, model, middle, path)) {
      wrong = middle;
      continue;
    }
    const bool *right = tn_ancestors_of(e->scratch, model, middle);
    for (int n = 0; n < graph->nodes.count; n++) cleared[n] |= right[n];
    if (!*middle) return wrong;
  }
}

// The evaluator's output in the type of `like`. It has no data unless it has that shape too.
static tn_tensor evaluate_like(const tn_examination *e, int row, int output, tn_evaluation how,
                               const tn_tensor *like) {
  const tn_trace *trace =
      tn_run_reference(e->scratch, &e->maker.cases.items[row].problem, how).outcome.trace;
  const tn_tensor *wide = tn_trace_find(trace, output, 0);
  if (!wide || !tn_same_shape(wide, like)) return (tn_tensor){0};
  tn_tensor narrow = *like;
  narrow.data = tn_arena_alloc(e->scratch, 1, tn_bytes_of(like));
  tn_elements_cast(narrow.dtype, narrow.data, wide->dtype, wide->data, tn_tensor_count(wide));
  return narrow;
}

// Whether the output is what the model gives only if its narrow floats are never rounded.
static bool skips_rounding(const tn_examination *e, int row, int output, const tn_tensor *actual) {
  if (!actual || actual->dtype == TN_STRING) return false;
  tn_evaluation how = {.in_float64 = true};
  tn_tensor rounded = evaluate_like(e, row, output, how, actual);
  how.widens_narrow_floats = true;
  tn_tensor unrounded = evaluate_like(e, row, output, how, actual);
  if (!rounded.data || !unrounded.data) return false;
  if (memcmp(rounded.data, unrounded.data, tn_bytes_of(actual)) == 0) return false;
  tn_expectation expected = tn_expect(e->scratch, &unrounded, &unrounded, false, true);
  return tn_compare(&expected, actual).fit != TN_WRONG;
}

// Whether a float64 output has only a float32's digits, and is right in most of those.
static bool is_float32_inside(const tn_tensor *actual, double difference) {
  if (!actual || actual->dtype != TN_F64) return false;
  double largest = 0;
  for (int64_t i = 0; i < tn_tensor_count(actual); i++) {
    double x = tn_element_as_double(TN_F64, actual->data, i);
    if (!isfinite(x)) continue;
    if (fabs(x) > FLT_MAX || (float)x != x) return false;
    largest = fmax(largest, fabs(x));
  }
  return difference > 0 && difference < 1e-4 * largest;
}

void tn_blame_engine(tn_examination *e, tn_blame *blame) {
  const tn_finding *finding = &e->report.columns.items[blame->column].findings[blame->row];
  if (blame->column > 0)
    blame->detail = tn_arena_format(e->arena, "it is wrong only when optimized: '%s' is right",
                                    e->report.columns.items[0].name);
  if (finding->key < 0 && !finding->refused) return;
  const tn_outcome *outcome =
      &e->engine_outcomes[(blame->column * e->maker.cases.count) + blame->row];
  const tn_tensor *actual =
      finding->key < 0 ? NULL : tn_trace_find(outcome->trace, finding->key, 0);
  if (is_float32_inside(actual, finding->difference))
    blame->cause = "it computes float64 in float32";
  if (skips_rounding(e, blame->row, finding->key, actual)) {
    blame->cause = "it skips a rounding to a narrow float";
    blame->detail =
        "the engine skips a rounding to float16 or another narrow type that the model asks for: "
        "its answer is the one that comes without such roundings";
  }

  tn_recorded_model model = tn_record_model(e, e->options->model, &e->options->import, blame->row);
  const char *output = e->graph->outputs.items[finding->key < 0 ? 0 : finding->key].name;
  blame->value = tn_keep(e, first_wrong_value(e, &model, output));
  const tn_draft_node *node = tn_map_find(&model.makers, blame->value);
  if (node)
    blame->node =
        tn_arena_format(e->arena, "node '%s' (%s)", tn_draft_node_name(node), node->op_type);
}
