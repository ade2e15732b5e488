// check/examination.h: one check in progress, as its subjects see it.
#ifndef TENON_CHECK_EXAMINATION_H
#define TENON_CHECK_EXAMINATION_H

#include "check/cases/probes.h"
#include "check/check.h"
#include "check/run/child.h"
#include "frontend/edit/draft.h"

typedef struct tn_examination tn_examination;
typedef void tn_column_maker(tn_examination *e);

struct tn_examination {
  tn_arena *arena;  // The report's.
  tn_arena *scratch;
  const tn_graph *graph;
  const tn_check_options *options;
  tn_column_maker *add_columns;  // The subject's, with which a subgraph is examined again.
  tn_kernel_cache *cache;
  tn_case_maker maker;                // Its cases are the report's rows.
  tn_oracle **oracles;                // By row; see tn_oracle_of().
  const char *other_path;             // Of the other model, once there is one.
  const tn_graph *other_graph;        // It is loaded
  tn_import_options other_import;     // with these.
  const char *written_path;           // Of a transform's model, even one that cannot be used.
  const struct tn_subgraph *reduced;  // Once there is one.
  const tn_outcome *engine_outcomes;  // By column, then by row.
  double least_wrong;                 // The elements of the smallest wrong case so far, or 0.
  tn_check_report report;
};

void tn_show_progress(const tn_examination *e, const char *stage, double fraction);
tn_oracle *tn_oracle_of(tn_examination *e, int row);
// Adds the rows that aim at this subject. It comes before the subject's first column.
void tn_probe(tn_examination *e, tn_probe_aims aims);
// Returns the column's findings.
tn_finding *tn_add_column(tn_examination *e, const char *name);
// Judges outputs, and gives the finding a reason that lasts as long as the report.
tn_finding tn_judge_row(tn_examination *e, int row, const tn_outcome *outcome);
// A copy in the report's arena; NULL stays NULL.
const char *tn_keep(const tn_examination *e, const char *text);
// For a file that goes with the scratch arena. It stays in memory unless another program needs it.
const char *tn_temporary_path(tn_examination *e, const char *name);
void tn_add_note(tn_examination *e, const char *format, ...) TN_PRINTF(2);
// Adds a step for each value of the model that `subject` has a point for, in the order of the run.
void tn_add_error_steps(tn_examination *e, const tn_problem *problem, const tn_trace *subject);

#endif
