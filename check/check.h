// check/check.h: does every level compute what the reference evaluator does?
//
//   shapes.c ─▶ inputs.c ─┬─▶ the truth: the evaluator in float64 ──────┐
//                         ├─▶ the yardstick: it, in the model's types ──┼─▶ compare.c ─▶ report.c
//                         └─▶ the model compiled at each level ─────────┘
#ifndef TENON_CHECK_CHECK_H
#define TENON_CHECK_CHECK_H

#include "frontend/import.h"
#include "passes/passes.h"

// Of two verdicts on parts of one case, the later one stands for both.
typedef enum tn_verdict { TN_AGREE, TN_INCONCLUSIVE, TN_MISMATCH } tn_verdict;

typedef struct tn_check_options {
  const char *model;  // The path that each level is compiled from.
  tn_import_options import;
  // NULL, or a tensor for each of the graph's inputs. One whose element type is TN_NO_DTYPE takes
  // its default value, or else is generated.
  const tn_tensor *inputs;
  uint64_t seed;
} tn_check_options;

// One level on one case.
typedef struct tn_finding {
  tn_verdict verdict;
  bool refused;
  double difference;   // The largest of an element from the truth.
  const char *reason;  // For any verdict but TN_AGREE.
} tn_finding;

typedef struct tn_check_case {
  const char *label;    // "batch=2 seq=7"
  const char *refusal;  // The reference's, or NULL.
  double yardstick;     // The reference's own largest difference from the truth.
  tn_finding levels[TN_MAX_LEVEL + 1];
} tn_check_case;

typedef struct tn_check_report {
  // A mismatch anywhere; else agreement on some case that the model accepts; else inconclusive.
  tn_verdict verdict;
  TN_LIST(tn_check_case) cases;
} tn_check_report;

// `graph` is tn_load_graph() of the same model and bounds, and gains only strings. The report lives
// in `arena`. Raises what compiling raises, and TN_INVALID where the model refuses the caller's
// own inputs.
tn_check_report tn_check(tn_arena *arena, const tn_graph *graph, const tn_check_options *options);

// A table with a row for each case and a column for each level, the reasons, and the verdict.
void tn_check_print(tn_text *text, const tn_check_report *report);
const char *tn_verdict_name(tn_verdict verdict);

#endif
