// ir/analysis/softmax.h: recognizing a kernel that is a softmax along its last axis, in any of the
// forms that importing gives:
//
//   peak = max(the row's largest score, floor)
//   weight = exp(score - peak)
//   result = weight * factor, or weight / factor
//
// The factor follows from the peak and the sum.
#ifndef TENON_IR_ANALYSIS_SOFTMAX_H
#define TENON_IR_ANALYSIS_SOFTMAX_H

#include "ir/analysis/kernel.h"

// All are values inside the kernel.
typedef struct tn_softmax_form {
  const tn_value *scores;     // Element-wise in the kernel's `input`.
  const tn_node *block_mask;  // NULL, or what makes the scores of those.
  const tn_value *floor;      // NULL, or the same along a row and not made from `input`.
  const tn_value *peak;
  const tn_value *sum;  // Of the weights.
  const tn_value *factor;
  bool divides;
  // A row that would be NaN is zero. The factor is then the sum or its reciprocal.
  bool clears_nan;
} tn_softmax_form;

// Only of float32.
bool tn_match_softmax(const tn_kernel_body *body, const tn_value *input, tn_softmax_form *form);

#endif
