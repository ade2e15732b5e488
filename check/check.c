// The order of a check: cases, the subject's columns, and what follows from a mismatch.
#include <string.h>

#include "check/cases/shapes.h"
#include "check/coverage.h"
#include "check/diagnose/diagnose.h"
#include "check/diagnose/tool.h"
#include "check/examine.h"
#include "check/report/finding.h"
#include "check/subjects/subjects.h"

static const struct {
  tn_column_maker *examine;
  void (*blame)(tn_examination *e, tn_blame *blame);
} subjects[] = {
    [TN_LEVELS] = {tn_examine_levels, tn_blame_level},
    [TN_OTHER_MODEL] = {tn_examine_other_model, tn_blame_other_model},
    [TN_OPTIMIZER] = {tn_examine_other_model, tn_blame_other_model},
    [TN_ENGINE] = {tn_examine_engine, tn_blame_engine},
};

// ---- Rows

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

// The reduced model is what gets explained, so the blame names nothing that it lacks.
static void blame_tool(tn_examination *e) {
  const tn_check_options *options = e->options;
  tn_blame *blame = &e->report.blame;
  if (options->wants_only_cause) blame->cause = tn_cause_in_message(e);
  if (blame->cause) return;
  if (options->reduce_to) tn_reduce_mismatch(e);
  tn_examination *small = e->reduced ? tn_examine_again(e->arena, e, e->reduced) : e;
  if (small != e) {
    describe_rows(small);
    reach_verdict(small);
    if (small->report.verdict != TN_MISMATCH) small = e;  // The tool is not deterministic.
    small->report.blame = choose_cell(small);
    small->report.reduced_nodes = e->report.reduced_nodes;
    small->report.reduced_operators = e->report.reduced_operators;
  }
  tn_blame *own = &small->report.blame;
  int notes_before = small->report.notes.count;
  if (!own->is_loss) subjects[options->subject].blame(small, own);
  const char *notes = tn_blame_step(small, own);
  own->cause = tn_cause_of(small, own);
  if (small != e && !options->wants_only_cause) tn_write_finding(small, options->reduce_to, notes);
  if (small == e) return;
  for (int k = notes_before; k < small->report.notes.count; k++)
    tn_add_note(e, "%s", small->report.notes.items[k]);
  if (!own->detail) own->detail = tn_blamed_finding(&small->report)->reason;
  own->row = blame->row;
  own->column = blame->column;
  if (!blame->is_loss) *blame = *own;  // The worst of the whole model's losses says more.
  blame->pass = own->pass;
  blame->needs = own->needs;
  blame->cause = own->cause;
  tn_arena_destroy(small->scratch);
}

static void diagnose(tn_examination *e) {
  const tn_check_options *options = e->options;
  tn_blame *blame = &e->report.blame;
  *blame = choose_cell(e);
  if (options->ranks_losses) tn_rank_losses(e);
  const tn_check_column *column = &e->report.columns.items[blame->column];
  bool is_saved = !strcmp(column->name, "expected") && options->subject == TN_LEVELS;
  if (e->report.verdict == TN_MISMATCH && is_saved) {
    blame->detail = "the file does not compute what was saved, so the export is the likely fault";
  } else if (e->report.verdict == TN_MISMATCH && options->tool) {
    blame_tool(e);
  } else if (e->report.verdict == TN_MISMATCH) {
    if (!blame->is_loss) subjects[options->subject].blame(e, blame);
    if (options->reduce_to)
      (options->subject == TN_OTHER_MODEL ? tn_reduce_pair : tn_reduce_mismatch)(e);
  }
  if (!options->traces_error || is_saved || options->subject == TN_ENGINE) return;
  tn_show_progress(e, "tracing", 0);
  e->report.traced =
      tn_arena_format(e->arena, "%s, %s", column->name, e->report.rows.items[blame->row].label);
  if (options->subject == TN_LEVELS) {
    tn_trace_level(e, blame->row, blame->column);
  } else {
    tn_trace_other_model(e, blame->row);
  }
}

tn_check_report tn_check(tn_arena *arena, const tn_graph *graph, const tn_check_options *options) {
  tn_examination *e = tn_examine(arena, graph, options, subjects[options->subject].examine);
  describe_rows(e);
  list_overflows(e);
  reach_verdict(e);
  tn_describe_coverage(e);
  if (options->import.lowering.precision) tn_note_precision(e);
  e->report.unvisited = tn_unvisited_branches(arena, &e->maker);
  diagnose(e);
  tn_arena_destroy(e->scratch);
  return e->report;
}
