// check/oracle/compare.h: judging one tensor, element by element.
#ifndef TENON_CHECK_ORACLE_COMPARE_H
#define TENON_CHECK_ORACLE_COMPARE_H

#include "base/text/text.h"
#include "base/values/dtype.h"

typedef struct tn_expectation {
  tn_tensor truth;      // The evaluator's, in float64.
  tn_tensor reference;  // The evaluator's, in the model's own types.
  bool is_exact;        // Only the reference's bits are right.
  bool is_any_shape;    // Rounding decides its shape.
  double *bounds;       // On each element's distance from the truth.
  uint8_t *widest;      // The sample that gave each its bound, from 1; 0 for the reference.
  double ceiling;       // An element of the truth above this is an outlier.
  double scale;         // The mean magnitude of the others.
  bool is_foreign;
} tn_expectation;

tn_expectation tn_expect(tn_arena *arena, const tn_tensor *truth, const tn_tensor *reference,
                         bool is_exact, bool is_foreign);
// Likewise. Others may always err by some roundings of `least_scale`, which is 1 above.
tn_expectation tn_expect_at_scale(tn_arena *arena, const tn_tensor *truth,
                                  const tn_tensor *reference, bool is_exact, bool is_foreign,
                                  double least_scale);
// Widens the bounds to take in a result of legitimate rounding, which is NULL if it had none.
void tn_expect_also(tn_expectation *expected, const tn_tensor *sample, int number);

typedef enum tn_fit {
  TN_CLOSE,
  TN_AMPLIFIED,  // Within the bounds, but far from the truth.
  TN_ALL_NAN,
  TN_WRONG,
} tn_fit;

typedef struct tn_comparison {
  tn_fit fit;
  int64_t element;    // The first of that fit, or -1 if it is the shape's.
  double difference;  // The largest finite one from the truth.
} tn_comparison;

tn_comparison tn_compare(const tn_expectation *expected, const tn_tensor *actual);
// Whether the reference itself has hardly a digit right in most elements.
bool tn_is_chaotic(const tn_expectation *expected);
// Whether they have the same type, shape and bits.
bool tn_is_copy(const tn_tensor *a, const tn_tensor *b);
// " at [2, 0] is 1.5; the truth is ..."
void tn_explain_element(tn_text *text, const tn_expectation *expected, const tn_tensor *actual,
                        int64_t element);

// The largest difference over the mean magnitude of `truth`; 1 if that is more, or has no meaning.
double tn_deviation(const tn_tensor *x, const tn_tensor *truth);
void tn_print_tensor_type(tn_text *text, const tn_tensor *tensor);

#endif
