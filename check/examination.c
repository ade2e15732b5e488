#include "check/examination.h"

#include "base/system/file.h"
#include "check/oracle/flow.h"

void tn_show_progress(const tn_examination *e, const char *stage, double fraction) {
  if (e->options->report_progress) e->options->report_progress(e->options->state, stage, fraction);
}

tn_oracle *tn_oracle_of(tn_examination *e, int row) {
  const tn_case *c = &e->maker.cases.items[row];
  if (!e->oracles[row])
    e->oracles[row] = tn_oracle_create(e->scratch, &c->problem, e->maker.is_foreign, &c->reference);
  return e->oracles[row];
}

void tn_probe(tn_examination *e, tn_probe_aims aims) {
  if (e->report.columns.count) return;  // Saved outputs have given the rows.
  aims.seconds = e->options->budget;
  tn_add_probes(&e->maker, &aims);
  e->oracles = TN_NEW_ARRAY(e->scratch, tn_oracle *, e->maker.cases.count);
}

tn_finding *tn_add_column(tn_examination *e, const char *name) {
  tn_finding *findings = TN_NEW_ARRAY(e->arena, tn_finding, e->maker.cases.count);
  TN_PUSH(e->arena, e->report.columns, (tn_check_column){tn_keep(e, name), findings});
  return findings;
}

const char *tn_keep(const tn_examination *e, const char *text) {
  return text ? tn_arena_format(e->arena, "%s", text) : NULL;
}

// It takes many runs to be sure that a case is wrong, and a larger one tells nothing new.
static bool is_needless(const tn_examination *e, int row) {
  enum { QUICK_ELEMENTS = 1 << 12 };
  const tn_case *c = &e->maker.cases.items[row];
  return c->is_probe && !c->was_wrong && e->least_wrong &&
         c->reference.elements + 1 >= e->least_wrong && c->reference.elements > QUICK_ELEMENTS;
}

tn_finding tn_judge_row(tn_examination *e, int row, const tn_outcome *outcome) {
  if (is_needless(e, row)) return tn_unjudged("skipped", "a smaller case is wrong already");
  tn_finding finding = tn_judge(tn_oracle_of(e, row), outcome);
  tn_case *c = &e->maker.cases.items[row];
  double elements = 1 + c->reference.elements;
  c->was_wrong |= finding.verdict == TN_MISMATCH;
  if (finding.verdict == TN_MISMATCH && (!e->least_wrong || elements < e->least_wrong))
    e->least_wrong = elements;
  finding.reason = tn_keep(e, finding.reason);
  return finding;
}

const char *tn_temporary_path(tn_examination *e, const char *name) {
  bool needs_suffix = tn_has_suffix(name, ".tir");
  if (e->options->subject == TN_LEVELS && !needs_suffix) return tn_memory_file(e->scratch);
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
