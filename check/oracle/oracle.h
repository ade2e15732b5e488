// check/oracle/oracle.h: deciding whether a run's results are right, with no tolerance given.
//
// Most pass by the reference's own error. For the rest the oracle samples other legitimate
// roundings of the same problem, and a result is wrong only if none of them comes near it.
#ifndef TENON_CHECK_ORACLE_ORACLE_H
#define TENON_CHECK_ORACLE_ORACLE_H

#include "check/oracle/compare.h"
#include "check/oracle/reference.h"

// Of two verdicts on parts of one run, the later one stands for both.
typedef enum tn_verdict { TN_AGREE, TN_ILL_CONDITIONED, TN_INCONCLUSIVE, TN_MISMATCH } tn_verdict;

typedef struct tn_finding {
  tn_verdict verdict;
  bool refused;
  double difference;     // The largest of an element from the truth.
  const char *reason;    // For any verdict but TN_AGREE.
  int key;               // Of the first point with that verdict, or -1.
  const char *obstacle;  // Where no element is at issue, the reason in a word or two: "all NaN".
} tn_finding;

static inline tn_finding tn_unjudged(const char *obstacle, const char *reason) {
  return (tn_finding){TN_INCONCLUSIVE, .reason = reason, .key = -1, .obstacle = obstacle};
}
static inline tn_finding tn_not_run(void) {
  return tn_unjudged("not run", "it was not run");
}

// Whether the elements were compared, and none was wrong. Some may be NaN in the reference too.
static inline bool tn_is_fitting(tn_finding finding) {
  return finding.verdict == TN_INCONCLUSIVE ? finding.key >= 0 : finding.verdict != TN_MISMATCH;
}

typedef struct tn_oracle {
  tn_arena *arena;
  tn_problem problem;
  tn_latitude latitude;
  tn_reference_run reference;
  tn_outcome truth;
  tn_expectation *expected;  // For each of the reference's points.
  tn_comparison *own;        // And how that point itself compares.
  const tn_value **values;   // By id.
  int samples;
  bool takes_no_samples;       // Where the verdict is settled, and they would only take time.
  bool is_disputed;            // Rounding decides whether the model accepts the inputs.
  tn_map explanations;         // What tn_explain_conditioning() has found.
  struct tn_oracle *rounding;  // NULL, or that of the same problem with `rounds_halves`.
} tn_oracle;

// `reference` is the problem's run in its own types.
tn_oracle *tn_oracle_create(tn_arena *arena, const tn_problem *problem, bool is_foreign,
                            const tn_reference_run *reference);
// From now on, allows for that algorithm's rounding too.
void tn_oracle_allow_winograd(tn_oracle *oracle);
// A point that the outcome lacks is not judged. The reason lives in the oracle's arena.
tn_finding tn_judge(tn_oracle *oracle, const tn_outcome *outcome);

// The node that made most of the distance between the truth and `sample`, at the value whose key
// is given, and how. Sample 0 is the reference. (conditioning.c)
const char *tn_explain_conditioning(tn_oracle *oracle, int key, int sample);
// How sample `number` is evaluated. The result points into the oracle.
static inline tn_evaluation tn_sampling(tn_oracle *oracle, int number) {
  if (number == 0) return (tn_evaluation){0};
  oracle->latitude.sample = (uint64_t)number - 1;
  return (tn_evaluation){.in_float64 = true, .latitude = &oracle->latitude};
}

#endif
