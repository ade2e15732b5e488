// The order of a check: cases, the subject's columns, and what follows from a mismatch.
#include <string.h>

#include "base/file.h"
#include "check/examination.h"
#include "check/flow.h"
#include "check/shapes.h"

static const struct {
  void (*examine)(tn_examination *e);
  void (*blame)(tn_examination *e, tn_blame *blame);
} subjects[] = {
    [TN_LEVELS] = {tn_examine_levels, tn_blame_level},
    [TN_OTHER_MODEL] = {tn_examine_rival, tn_blame_rival},
    [TN_OPTIMIZER] = {tn_examine_rival, tn_blame_rival},
    [TN_ENGINE] = {tn_examine_engine, tn_blame_engine},
};

// ---- For the subjects

void tn_show_progress(const tn_examination *e, const char *stage, double fraction) {
  if (e->options->report_progress) e->options->report_progress(e->options->state, stage, fraction);
}

tn_oracle *tn_oracle_of(tn_examination *e, int row) {
  const tn_case *c = &e->maker.cases.items[row];
  if (!e->oracles[row])
    e->oracles[row] = tn_oracle_create(e->scratch, &c->problem, e->maker.is_foreign, &c->reference);
  return e->oracles[row];
}

tn_finding *tn_add_column(tn_examination *e, const char *name) {
  tn_finding *findings = TN_NEW_ARRAY(e->arena, tn_finding, e->maker.cases.count);
  TN_PUSH(e->arena, e->report.columns, (tn_check_column){tn_keep(e, name), findings});
  return findings;
}

const char *tn_keep(const tn_examination *e, const char *text) {
  return text ? tn_arena_format(e->arena, "%s", text) : NULL;
}

tn_finding tn_judge_row(tn_examination *e, int row, const tn_outcome *outcome) {
  tn_finding finding = tn_judge(tn_oracle_of(e, row), outcome);
  finding.reason = tn_keep(e, finding.reason);
  return finding;
}

const char *tn_temporary_path(tn_examination *e, const char *name) {
  if (e->options->subject == TN_LEVELS) return tn_memory_file(e->scratch);
  return tn_arena_format(e->scratch, "%s/%s", tn_temporary_folder(e->scratch), name);
}

void tn_add_note(tn_examination *e, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *note = tn_arena_vformat(e->arena, format, arguments);
  va_end(arguments);
  TN_PUSH(e->arena, e->report.notes, note);
}

void tn_add_error_steps(tn_examination *e, const tn_problem *problem, const tn_trace *subject) {
  tn_arena *arena = tn_arena_child(e->scratch);
  const tn_graph *graph = problem->graph;
  bool *watched = TN_NEW_ARRAY(arena, bool, graph->value_count);
  for (int k = 0; k < subject->points.count; k++) watched[subject->points.items[k].key] = true;
  tn_problem watching = {graph, problem->inputs, problem->seed, .watched = watched};
  const tn_trace *reference = tn_run_reference(arena, &watching, (tn_evaluation){0}).outcome.trace;
  const tn_trace *truth =
      tn_run_reference(arena, &watching, (tn_evaluation){.in_float64 = true}).outcome.trace;
  const tn_value **values = tn_values_by_id(arena, graph);
  for (int k = 0; k < truth->points.count; k++) {
    const tn_point *point = &truth->points.items[k];
    const tn_tensor *own = tn_trace_find(reference, point->key, point->occurrence);
    const tn_tensor *actual = tn_trace_find(subject, point->key, point->occurrence);
    if (!own || !actual) continue;
    tn_error_step step = {tn_value_label(e->arena, values[point->key]),
                          tn_deviation(own, &point->tensor), tn_deviation(actual, &point->tensor)};
    TN_PUSH(e->arena, e->report.steps, step);
  }
  tn_arena_destroy(arena);
}

// ---- Rows

static void show_case_progress(void *e, double fraction) {
  tn_show_progress(e, "reference", fraction);
}

static void add_expected_column(tn_examination *e) {
  tn_finding *findings = tn_add_column(e, "expected");
  for (int row = 0; row < e->maker.cases.count; row++) {
    const tn_tensor *expected = e->options->data_sets.items[row].expected;
    const tn_case *c = &e->maker.cases.items[row];
    tn_outcome saved = {.trace = tn_trace_create(e->scratch)};
    for (int k = 0; k < e->graph->outputs.count; k++)
      if (expected[k].dtype) tn_trace_add(saved.trace, k, &expected[k]);
    findings[row] =
        tn_judge(tn_oracle_create(e->scratch, &c->problem, true, &c->reference), &saved);
    findings[row].reason = tn_keep(e, findings[row].reason);
  }
  for (int k = 0; k < e->graph->outputs.count; k++) {
    const tn_port *port = &e->graph->outputs.items[k];
    bool is_saved = tn_role_continues(port->role);  // Only a port's last part speaks for it.
    for (int row = 0; row < e->maker.cases.count; row++)
      is_saved |= e->options->data_sets.items[row].expected[k].dtype != TN_NO_DTYPE;
    if (!is_saved) tn_add_note(e, "output '%s' was not saved, and is not compared", port->name);
  }
}

static void make_rows(tn_examination *e) {
  const tn_check_options *options = e->options;
  tn_diag *diag = e->graph->diag;
  e->maker =
      (tn_case_maker){e->scratch,         e->graph,  options->seed, options->subject != TN_LEVELS,
                      show_case_progress, .state = e};
  e->maker.case_work = options->case_work;
  if (!options->data_sets.count) tn_add_cases(&e->maker, NULL);
  for (int k = 0; k < options->data_sets.count; k++) {
    if (!tn_add_cases(&e->maker, options->data_sets.items[k].inputs)) {
      if (!options->data_sets.items[k].expected) continue;
      tn_raise(diag, TN_INVALID, "%s: outputs are expected, but not every input is given",
               options->model);
    }
    const char *refusal = e->maker.cases.items[e->maker.cases.count - 1].reference.outcome.refusal;
    if (refusal && !options->only_level)
      tn_raise(diag, TN_INVALID, "%s: %s", options->model, refusal);
  }
  if (!e->maker.cases.count)
    tn_raise(diag, TN_UNSUPPORTED, "%s: the inputs are too large to check", options->model);
  e->oracles = TN_NEW_ARRAY(e->scratch, tn_oracle *, e->maker.cases.count);
}

static double count_outputs(const tn_case *c) {
  const tn_trace *outputs = c->reference.outcome.trace;
  double count = 0;
  for (int k = 0; k < outputs->points.count; k++)
    count += (double)tn_tensor_count(&outputs->points.items[k].tensor);
  return count;
}

static void describe_rows(tn_examination *e) {
  for (int row = 0; row < e->maker.cases.count; row++) {
    const tn_case *c = &e->maker.cases.items[row];
    tn_check_row described = {tn_keep(e, c->label),
                              .refusal = tn_keep(e, c->reference.outcome.refusal),
                              .is_empty = !count_outputs(c)};
    const tn_oracle *oracle = tn_oracle_of(e, row);
    for (int k = 0; k < c->reference.outcome.trace->points.count; k++) {
      double difference = oracle->own[k].difference;
      if (difference > described.yardstick) described.yardstick = difference;
      described.is_all_nan |= oracle->own[k].fit == TN_ALL_NAN;
    }
    TN_PUSH(e->arena, e->report.rows, described);
  }
}

static void list_overflows(tn_examination *e) {
  tn_map seen = {.arena = e->scratch};
  for (int row = 0; row < e->maker.cases.count; row++) {
    const tn_case *c = &e->maker.cases.items[row];
    for (int k = 0; k < c->reference.overflows.count && !tn_is_extreme(c->flavor); k++) {
      const tn_overflow *found = &c->reference.overflows.items[k];
      const char *node = tn_keep(e, tn_origin_string((tn_graph *)e->graph, found->origin));
      if (tn_map_find(&seen, node)) continue;
      tn_map_set(&seen, node, node);
      TN_PUSH(
          e->arena, e->report.overflows,
          (tn_check_overflow){row, node, tn_keep(e, found->name), found->dtype, found->element});
    }
  }
}

// ---- The verdict

// Outputs without elements show something only where the inputs' shapes leave no other kind. A
// detector that finds nothing in noise has not been checked.
static bool is_always_empty(const tn_examination *e) {
  for (int row = 0; row < e->report.rows.count; row++)
    if (!e->report.rows.items[row].is_empty ||
        (e->report.rows.items[row].refusal && !e->maker.cases.items[row].is_meant_to_fail))
      return false;
  const tn_value_list *outputs = &e->graph->main->results;
  for (int k = 0; k < outputs->count; k++) {
    const tn_dim *count = tn_type_count(e->graph->dims, &outputs->items[k]->type);
    if (!tn_shapes_decide(e->graph, count)) return false;
  }
  return true;
}

static const char *why_nothing_is_judged(const tn_examination *e) {
  const tn_check_report *report = &e->report;
  const char *refusal = NULL;
  for (int row = 0; row < report->rows.count; row++) {
    const tn_check_row *described = &report->rows.items[row];
    const tn_finding *worst = &tn_worst_column(report, row)->findings[row];
    if (!described->refusal && worst->verdict == TN_INCONCLUSIVE) return worst->reason;
    if (!refusal && !e->maker.cases.items[row].is_meant_to_fail) refusal = described->refusal;
  }
  return refusal ? tn_arena_format(e->arena, "the model refuses its inputs: %s", refusal)
                 : "no output has an element";
}

static void reach_verdict(tn_examination *e) {
  tn_check_report *report = &e->report;
  bool counts_empty = is_always_empty(e), has_evidence = false;
  for (int row = 0; row < report->rows.count; row++) {
    tn_check_row *described = &report->rows.items[row];
    tn_verdict worst = tn_worst_column(report, row)->findings[row].verdict;
    described->is_judged =
        worst == TN_MISMATCH || (!described->refusal && worst != TN_INCONCLUSIVE);
    report->judged += described->is_judged;
    has_evidence |= described->is_judged && (!described->is_empty || counts_empty);
    bool decides = worst == TN_MISMATCH || (worst == TN_ILL_CONDITIONED &&
                                            !tn_is_extreme(e->maker.cases.items[row].flavor));
    if (decides && worst > report->verdict) report->verdict = worst;
  }
  if (has_evidence || report->verdict == TN_MISMATCH) return;
  report->verdict = TN_INCONCLUSIVE;
  report->reason = why_nothing_is_judged(e);
  report->judged = 0;
  for (int row = 0; row < report->rows.count; row++) report->rows.items[row].is_judged = false;
}

// The first column that has the worst verdict, and its smallest such case; where all agree, the
// last column's largest.
static tn_blame choose_cell(const tn_examination *e) {
  tn_verdict wanted = e->report.verdict;
  bool largest = wanted != TN_MISMATCH && wanted != TN_ILL_CONDITIONED;
  for (int column = largest ? e->report.columns.count - 1 : 0;; column++) {
    int best = -1;
    double best_size = 0;
    for (int row = 0; row < e->maker.cases.count; row++) {
      const tn_case *c = &e->maker.cases.items[row];
      if (!largest && e->report.columns.items[column].findings[row].verdict != wanted) continue;
      // Plain values make a plainer story.
      double size = largest ? -c->reference.elements : c->reference.elements;
      size += tn_is_extreme(c->flavor) || !count_outputs(c) ? 1e15 : 0;
      if (best < 0 || size < best_size) best = row, best_size = size;
    }
    if (best >= 0) return (tn_blame){.row = best, .column = column};
  }
}

static void diagnose(tn_examination *e) {
  const tn_check_options *options = e->options;
  tn_blame *blame = &e->report.blame;
  *blame = choose_cell(e);
  const tn_check_column *column = &e->report.columns.items[blame->column];
  bool is_saved = !strcmp(column->name, "expected") && options->subject == TN_LEVELS;
  if (e->report.verdict == TN_MISMATCH && is_saved) {
    blame->detail = "the file does not compute what was saved, so the export is the likely fault";
  } else if (e->report.verdict == TN_MISMATCH) {
    subjects[options->subject].blame(e, blame);
    if (options->reduce_to) tn_reduce_mismatch(e);
  }
  if (!options->traces_error || is_saved || options->subject == TN_ENGINE) return;
  tn_show_progress(e, "tracing", 0);
  e->report.traced =
      tn_arena_format(e->arena, "%s, %s", column->name, e->report.rows.items[blame->row].label);
  if (options->subject == TN_LEVELS) {
    tn_trace_level(e, blame->row, blame->column);
  } else {
    tn_trace_rival(e, blame->row);
  }
}

tn_check_report tn_check(tn_arena *arena, const tn_graph *graph, const tn_check_options *options) {
  tn_examination e = {arena, tn_arena_child(arena), graph, options, .report.reduced_nodes = -1};
  e.cache = options->cache ? options->cache : tn_kernel_cache_create(e.scratch);
  make_rows(&e);
  if (options->data_sets.count && options->data_sets.items[0].expected) add_expected_column(&e);
  subjects[options->subject].examine(&e);
  if (!options->only_level) {
    describe_rows(&e);
    list_overflows(&e);
    reach_verdict(&e);
    if (options->import.rounds_products) tn_note_precision(&e);
    e.report.unvisited = tn_unvisited_branches(arena, &e.maker);
    diagnose(&e);
  }
  tn_arena_destroy(e.scratch);
  return e.report;
}
