// check/cases/masks.h: masks for a batch, whose rows are of every kind that callers give.
#ifndef TENON_CHECK_CASES_MASKS_H
#define TENON_CHECK_CASES_MASKS_H

#include "base/values/dtype.h"

typedef struct tn_mask_wish {
  bool is_additive;  // It holds 0 to show and a penalty to hide, and not 1 and 0.
  bool is_unruly;    // Rows may be all hidden, and elements may hold other values.
} tn_mask_wish;

// The tokens are the last axis.
void tn_fill_mask(tn_tensor *mask, tn_mask_wish wish, uint64_t key);

#endif
