// check/check.h: does a subject compute what the model says?
//
// check.c directs a check. Each line below uses only those under it:
//
//   subjects/      Tenon at each level, another model, another runtime
//   diagnose/      from a mismatch to the step that made it, and to a small model that shows it
//   coverage.c     what the judged cases have covered
//   run/           compiling and running one level, in a process of its own
//   examine.c      the table of findings, with a row for each case
//   examination.c  a check in progress
//   cases/         the shapes and values of inputs
//   oracle/        the truth, and what counts as wrong
//
// report/ prints the result and files a finding, and fuzz/ checks generated models.
#ifndef TENON_CHECK_CHECK_H
#define TENON_CHECK_CHECK_H

#include "check/cases/cases.h"
#include "check/oracle/oracle.h"
#include "codegen/llvm/kernel_cache.h"
#include "frontend/import.h"

typedef enum tn_subject {
  TN_LEVELS,
  TN_OTHER_MODEL,  // `argument` is its path.
  TN_OPTIMIZER,    // `argument` is the command, as for
  TN_ENGINE,
} tn_subject;

typedef struct tn_data_set {
  const tn_tensor *inputs;    // As for tn_add_cases().
  const tn_tensor *expected;  // NULL, or a tensor for each output; one without a type is unknown.
} tn_data_set;

typedef struct tn_check_options {
  const char *model;
  tn_import_options import;
  tn_subject subject;
  const char *argument;
  const struct tn_tool *tool;          // Runs that command; see check/run/tool.h.
  const char *tune, *plan;             // As in tn_compile_options,
  const struct tn_pipeline *pipeline;  // and so is this.
  uint64_t seed;
  double case_work;  // The most for one shape, in multiply-adds; 0 is about a second's worth.
  double budget;     // Seconds' worth of work for probes; 0 for the default.
  int seconds;       // The time limit of each process.
  TN_LIST(tn_data_set) data_sets;  // With none, every input is generated.
  const char *reduce_to;           // A folder, or NULL.
  bool wants_only_cause;           // Of a tool: reduce only if that takes it, and write no report.
  bool traces_error;
  bool ranks_losses;  // Where there is a lower precision.
  // Run just this one of the subject's levels. For a subgraph that is examined again.
  const char *only_level;
  tn_kernel_cache *cache;  // NULL for one of its own.
  void (*report_progress)(void *state, const char *stage, double fraction);  // May be NULL.
  void *state;
} tn_check_options;

typedef struct tn_check_row {
  const char *label;
  const char *refusal;  // The reference's, or NULL.
  double yardstick;     // The reference's own largest difference from the truth.
  bool is_all_nan;      // One of the reference's outputs is.
  bool is_empty;        // All of them are.
  bool is_judged;       // In full, in every column.
} tn_check_row;

typedef struct tn_check_column {
  const char *name;      // "-O2"
  tn_finding *findings;  // By row.
} tn_check_column;

// Why the first mismatch came about. What is not known is NULL.
typedef struct tn_blame {
  int row;
  int column;
  const char *pass;     // Or "import", or "lowering".
  const char *rewrite;  // The single one that did it, and its place among all,
  int64_t number;
  const char *schedule;  // or else the wrong kernel's,
  const char *plan;      // and its plans.
  const char *value;     // The first that is wrong, by its ONNX name.
  const char *node;      // "node 'a' (Conv)"
  const char *detail;
  const char *before;  // The IR around the rewrite, or the two models' nodes.
  const char *after;
  const char *difference;          // Between those nodes, where their operators are the same,
  const char *kind_of_difference;  // and the first of them without its particulars.
  const char *needs;               // The steps of a tool without which `pass` does no harm.
  const char *cause;               // Of a tool's mismatch: alike for every model that shows it.
  bool is_loss;  // The value is not the first that is wrong, but that of the worst of the losses.
} tn_blame;

typedef struct tn_error_step {
  const char *name;
  double reference;  // Deviations from the truth; see tn_deviation().
  double subject;
} tn_error_step;

// What a layer loses in lower precision. Errors are as tn_relative_error() gives them.
typedef struct tn_loss {
  const char *node;  // These three are the source model's.
  const char *op_type;
  const char *value;
  double error;        // That it adds by itself,
  double accumulated;  // and that its value has, with all that came before.
  int position;        // Among the layers.
} tn_loss;

// Where 16-bit hardware would turn a finite value into an infinity.
typedef struct tn_check_overflow {
  int row;            // The first that shows it.
  const char *node;   // "node 'a' (Pow)"
  const char *value;  // Its ONNX name, or NULL.
  tn_dtype dtype;
  double element;
} tn_check_overflow;

typedef struct tn_check_report {
  tn_verdict verdict;
  int judged;          // Of the rows.
  const char *reason;  // Why none was, for TN_INCONCLUSIVE.
  TN_LIST(tn_check_row) rows;
  TN_LIST(tn_check_column) columns;
  tn_lines unvisited;  // Branches.
  tn_lines covered;    // By the judged cases,
  tn_lines uncovered;  // and what was aimed at in vain.
  tn_lines notes;
  TN_LIST(tn_check_overflow) overflows;
  tn_blame blame;                 // On a mismatch.
  int reduced_nodes;              // Of the model in `reduce_to`, or -1.
  const char *reduced_operators;  // "Pad MaxPool"
  const char *traced;             // The level and the row of
  TN_LIST(tn_error_step) steps;   // the error along the graph.
  TN_LIST(tn_loss) losses;        // Worst first,
  int losses_row;                 // on this case.
} tn_check_report;

// `graph` is tn_load_graph() of the options' model, and gains only strings. The report lives in
// `arena`. Raises TN_INVALID where the model refuses inputs that are all the caller's own.
tn_check_report tn_check(tn_arena *arena, const tn_graph *graph, const tn_check_options *options);

// A table with a row for each case and a column for each level, the reasons, and the verdict.
void tn_check_print(tn_text *text, const tn_check_report *report);
void tn_print_blame(tn_text *text, const tn_check_report *report);
void tn_print_sides(tn_text *text, const tn_blame *blame);  // Its `before` and `after`.
// The same and more, as one HTML page that needs nothing else.
void tn_check_write_page(tn_text *page, const tn_check_report *report, const char *title);
static inline const char *tn_before_heading(const tn_blame *blame) {
  return blame->pass && !blame->cause ? "Before the rewrite" : "In the model";
}
static inline const char *tn_after_heading(const tn_blame *blame) {
  if (blame->schedule) return "The kernel";
  return blame->pass && !blame->cause ? "After the rewrite" : "In the other model";
}
// The first that has the row's worst verdict.
const tn_check_column *tn_worst_column(const tn_check_report *report, int row);
const char *tn_verdict_name(tn_verdict verdict);
// "judged 19 of 21 cases"
const char *tn_judged_text(tn_arena *arena, const tn_check_report *report);
// Lines for the first few of the overflows.
tn_lines tn_overflow_lines(tn_arena *arena, const tn_check_report *report);
// What a cell of the table says: "1.2e-07", or a word. `finding` is NULL for the reference's.
const char *tn_cell_text(tn_arena *arena, const tn_check_row *row, const tn_finding *finding);

// Writes the model with random weights in place of its own, which may hide a fault by being 0 or
// 1. Equal weights under equal names get equal replacements, and `original`, unless it is NULL,
// must have each of them. (weights.c)
void tn_randomize_weights(tn_arena *arena, const char *model, const char *original,
                          const char *output, uint64_t seed);

#endif
