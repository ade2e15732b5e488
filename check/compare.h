// check/compare.h: judging an output by the truth, with the reference's error as the yardstick.
#ifndef TENON_CHECK_COMPARE_H
#define TENON_CHECK_COMPARE_H

#include "check/check.h"

// What is expected of one output.
typedef struct tn_expectation {
  const char *name;
  tn_tensor truth;
  tn_tensor reference;
  double *bounds;    // On each float's distance from the truth; NULL for other types.
  double yardstick;  // The reference's largest distance.
} tn_expectation;

tn_expectation tn_expect(tn_arena *arena, const char *name, const tn_tensor *truth,
                         const tn_tensor *reference);
// Widens the bounds by another sample of the reference's error, taken on nearby inputs.
void tn_expect_also(tn_arena *arena, tn_expectation *expected, const tn_tensor *truth,
                    const tn_tensor *reference);

// Adds to `finding`, which starts zeroed. Reasons live in `arena`.
void tn_compare(tn_arena *arena, const tn_expectation *expected, const tn_tensor *actual,
                tn_finding *finding);

#endif
