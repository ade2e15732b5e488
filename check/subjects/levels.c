// Tenon as the subject, with a column for each level. The truth is made while the first one runs.
#include <string.h>

#include "check/diagnose/replay.h"
#include "check/oracle/flow.h"
#include "check/run/attempt.h"
#include "check/run/plan_edges.h"
#include "check/subjects/subjects.h"
#include "ir/graph/winograd_form.h"

// ---- The columns

void tn_allow_for_winograd(tn_examination *e) {
  tn_node_list nodes = tn_all_nodes(e->scratch, e->graph);
  bool suits = false;
  for (int n = 0; n < nodes.count; n++) suits |= tn_suits_winograd(nodes.items[n]);
  for (int row = 0; suits && row < e->maker.cases.count; row++)
    tn_oracle_allow_winograd(tn_oracle_of(e, row));
}

static bool is_right_when_evaluated(tn_examination *e, int level, int row) {
  tn_attempt a = {e, level, TN_ALL_REWRITES, false, row, .end_row = row + 1};
  tn_finding finding;
  tn_start_attempt(&a);
  tn_finish_attempt(&a, &finding);
  return tn_is_fitting(finding);
}

// Samples can miss a rare rounding, such as one that cancels a whole row to 0. Right kernels of a
// right graph have made no fault, wherever they end.
static void excuse_rounding(tn_examination *e, int level, tn_finding *findings) {
  for (int row = 0; row < e->maker.cases.count; row++) {
    tn_finding *f = &findings[row];
    if (f->verdict != TN_MISMATCH) continue;
    if (f->key < 0 || !is_right_when_evaluated(e, level, row) ||
        !tn_is_right_at_each_step(e, level, row))
      return;
    f->verdict = TN_ILL_CONDITIONED;
    f->reason =
        tn_arena_format(e->arena, "%s, though each kernel is right on its own operands", f->reason);
    e->least_wrong = 0;
  }
}

// A replay keeps every value several times over.
static bool is_better_to_replay(const tn_case *a, const tn_case *b) {
  static const double most_work = 6e8;
  return a->work > most_work || b->work > most_work ? a->work < b->work : tn_shows_more(a, b);
}

// Amplified rounding could hide a fault in all that follows it, so such a case is replayed.
static void look_behind_rounding(tn_examination *e, int level, tn_finding *findings) {
  const tn_case *cases = e->maker.cases.items;
  int row = -1;
  for (int k = 0; k < e->maker.cases.count; k++) {
    if (findings[k].verdict == TN_MISMATCH) return;
    if (findings[k].verdict != TN_ILL_CONDITIONED || cases[k].is_probe) continue;
    if (row < 0 || is_better_to_replay(&cases[k], &cases[row])) row = k;
  }
  if (row < 0) return;
  tn_replay replay = tn_replay_level(e, level, TN_ALL_REWRITES, true, row);
  if (!replay.graph_is_wrong && !replay.kernel_is_wrong) return;
  findings[row].verdict = TN_MISMATCH;
  findings[row].reason =
      tn_arena_format(e->arena, "on the reference's operands, %s", replay.reason);
}

void tn_examine_levels(tn_examination *e) {
  static const char *const names[] = {"-O0", "-O1", "-O2", "-O3"};
  const char *only = e->options->only_level;
  tn_attempt *attempts = TN_NEW_ARRAY(e->scratch, tn_attempt, TN_MAX_LEVEL + 1);
  tn_probe(e, tn_aim_at_plans(e));
  int count = 0, rows = e->maker.cases.count;
  for (int level = 0; level <= TN_MAX_LEVEL; level++)
    if (!only || !strcmp(only, names[level]))
      attempts[count++] = (tn_attempt){e, level, TN_ALL_REWRITES, true, .end_row = rows};
  // One level ahead, and no more: each holds a copy of the weights.
  tn_start_attempt(&attempts[0]);
  for (int row = 0; row < rows; row++) {
    tn_show_progress(e, "truth", (double)row / rows);
    tn_oracle_of(e, row);
  }
  for (int k = 0; k < count; k++) {
    int level = attempts[k].level;
    tn_show_progress(e, "levels", (double)k / count);
    if (k + 1 < count) tn_start_attempt(&attempts[k + 1]);
    if (level == tn_pass_named("winograd")->level) tn_allow_for_winograd(e);
    tn_finding *findings = tn_add_column(e, names[level]);
    tn_finish_attempt(&attempts[k], findings);
    excuse_rounding(e, level, findings);
    look_behind_rounding(e, level, findings);
  }
}

// ---- The error along the graph

typedef struct tracing {
  tn_examination *e;
  int row;
  int level;
  tn_trace *trace;
} tracing;

static void trace_kernels(tn_child *child, void *argument) {
  const tracing *t = argument;
  tn_pass_context passes = tn_prepare_passes(t->e, t->level, TN_ALL_REWRITES);
  passes.keeps_values_dense = true;
  tn_run_pipeline(&passes);
  tn_run_model(t->e, tn_compile_graph(t->e, &passes), t->row, tn_record_result, t->trace);
  const tn_trace *matched = tn_trace_as_matched(t->e, passes.graph, t->trace);
  for (int k = 0; k < matched->points.count; k++) {
    const tn_point *point = &matched->points.items[k];
    tn_child_send(child, &(tn_message){.key = point->key, .tensor = point->tensor});
  }
}

void tn_trace_level(tn_examination *e, int row, int column) {
  tn_child *child = TN_NEW(e->scratch, tn_child);
  *child = (tn_child){e->scratch, e->graph->strings, .seconds = e->options->seconds};
  tracing t = {e, row, tn_level_of(e, column), tn_trace_create(e->scratch)};
  tn_child_start(child, trace_kernels, &t);
  tn_child_result result = tn_child_finish(child);
  for (int k = 0; k < result.messages.count; k++)
    tn_trace_add(t.trace, result.messages.items[k].key, &result.messages.items[k].tensor);
  tn_add_error_steps(e, &e->maker.cases.items[row].problem, t.trace);
}
