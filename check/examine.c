// The table of findings: a row for each case, then the columns of saved outputs and of the subject.
#include "check/examine.h"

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

tn_examination *tn_examine(tn_arena *arena, const tn_graph *graph, const tn_check_options *options,
                           tn_column_maker *add_columns) {
  tn_examination *e = TN_NEW(arena, tn_examination);
  *e = (tn_examination){arena,   tn_arena_child(arena), graph,
                        options, add_columns,           .report.reduced_nodes = -1};
  e->cache = options->cache ? options->cache : tn_kernel_cache_create(e->scratch);
  make_rows(e);
  if (options->data_sets.count && options->data_sets.items[0].expected) add_expected_column(e);
  add_columns(e);
  return e;
}
