#include "check/cases/masks.h"

#include <float.h>
#include <math.h>

#include "base/diag.h"
#include "base/random.h"
#include "base/values/element.h"

typedef enum row_kind {
  PADDED_RIGHT,
  PADDED_LEFT,
  HOLED,
  FULL,
  ODD_VALUES,
  EMPTY,
  ROW_KINDS
} row_kind;

static double weight_of(row_kind kind, int64_t token, int64_t length, uint64_t row_key) {
  static const double odd[] = {0, 1, 0, 1, 2, 0.5, 0.25, 3};
  uint64_t bits = tn_random_mix(row_key, (uint64_t)token);
  int64_t real = 1 + (int64_t)(row_key % (uint64_t)length);
  switch (kind) {
    case PADDED_RIGHT: return token < real;
    case PADDED_LEFT: return token >= length - real;
    case HOLED: return token == 0 || bits % 3;
    case ODD_VALUES: return token == 0 ? 1 : odd[bits % TN_COUNT_OF(odd)];
    default: return kind == FULL;
  }
}

void tn_fill_mask(tn_tensor *mask, tn_mask_wish wish, uint64_t key) {
  static const double penalties[] = {-10000, -1e9, -FLT_MAX, -INFINITY};
  double penalty = penalties[(key >> 32) % (mask->dtype == TN_F32 ? TN_COUNT_OF(penalties) : 1)];
  int64_t length = mask->rank ? mask->shape[mask->rank - 1] : 1;
  for (int64_t i = 0, count = tn_tensor_count(mask); i < count; i++) {
    // The kinds take turns, so that a small batch has several. Its first row is never empty, or a
    // model that divides by a row's sum would show nothing but NaN.
    uint64_t row = (uint64_t)(i / length), kinds = wish.is_unruly ? ROW_KINDS : ODD_VALUES;
    row_kind kind = (row_kind)((key % (kinds - wish.is_unruly) + row) % kinds);
    double weight = weight_of(kind, i % length, length, tn_random_mix(key, row));
    if (wish.is_additive) weight = weight == 0 ? penalty : log(weight);
    tn_element_set_double(mask->dtype, mask->data, i, weight);
  }
}
