// A float may lie MARGIN times as far from the truth as the reference plausibly does. At any one
// element the reference may be right by luck, so the yardstick there is the largest of
//
//   its error at that element,
//   its median error over the tensor, absolute and relative (an outlier must not hide others),
//   one rounding of the true value.
#include "check/compare.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/element.h"
#include "base/float_format.h"
#include "ir/text/literal.h"

// The largest of a million normal errors is about 7 medians; this leaves twice that.
enum { MARGIN = 16 };

static double at(const tn_tensor *tensor, int64_t i) {
  return tn_element_as_double(tensor->dtype, tensor->data, i);
}

static bool same_shape(const tn_tensor *a, const tn_tensor *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

static int order_doubles(const void *a, const void *b) {
  double x = *(const double *)a;
  double y = *(const double *)b;
  return (x > y) - (x < y);
}

// Of those that are finite and not zero: an exact element says nothing of the others' rounding.
static double median_error(tn_arena *arena, const tn_tensor *truth, const tn_tensor *reference,
                           bool relative) {
  int64_t count = tn_tensor_count(truth);
  double *errors = TN_NEW_ARRAY(arena, double, count);
  size_t found = 0;
  for (int64_t i = 0; i < count; i++) {
    double error = fabs(at(reference, i) - at(truth, i)) / (relative ? fabs(at(truth, i)) : 1);
    // Where the reference has no digit right, as after underflow, its error is not in proportion.
    if (error > 0 && error < (relative ? 0.5 : INFINITY)) errors[found++] = error;
  }
  qsort(errors, found, sizeof *errors, order_doubles);
  return found ? errors[(found - 1) / 2] : 0;
}

void tn_expect_also(tn_arena *arena, tn_expectation *expected, const tn_tensor *truth,
                    const tn_tensor *reference) {
  if (!expected->bounds || !same_shape(truth, &expected->truth) || !same_shape(truth, reference))
    return;
  // In a narrower type errors are rare whole steps, and their median is not typical.
  bool is_dense = reference->dtype == TN_F32;
  double absolute = is_dense ? median_error(arena, truth, reference, false) : 0;
  double relative = is_dense ? median_error(arena, truth, reference, true) : 0;
  for (int64_t i = 0, count = tn_tensor_count(truth); i < count; i++) {
    double error = fabs(at(reference, i) - at(truth, i));
    if (!isfinite(error)) continue;
    double yardstick = fmax(error, fmax(absolute, relative * fabs(at(truth, i))));
    expected->bounds[i] = fmax(expected->bounds[i], MARGIN * yardstick);
  }
}

// The bounds that hold however exact the reference is. Only for float32 is the truth more precise
// than the reference. Elsewhere cancellation goes unmeasured, so roundings are counted at the
// tensor's mean magnitude: many for float64, whose sums are reordered, and two for narrow floats.
static void start_bounds(tn_expectation *expected) {
  const tn_tensor *truth = &expected->truth;
  tn_dtype dtype = expected->reference.dtype;
  int64_t count = tn_tensor_count(truth);
  double roundings = MARGIN * FLT_EPSILON;
  double least = FLT_MIN;
  if (dtype != TN_F32) {
    roundings =
        dtype == TN_F64 ? 1024 * DBL_EPSILON : ldexp(2, -tn_float_format_of(dtype)->mantissa_bits);
    least = 0;
    for (int64_t i = 0; i < count; i++)
      if (isfinite(at(truth, i))) least += fabs(at(truth, i)) / (double)count;
  }
  for (int64_t i = 0; i < count; i++)
    expected->bounds[i] = roundings * fmax(fabs(at(truth, i)), least);
}

tn_expectation tn_expect(tn_arena *arena, const char *name, const tn_tensor *truth,
                         const tn_tensor *reference) {
  tn_expectation expected = {.name = name, .truth = *truth, .reference = *reference};
  if (!same_shape(truth, reference)) return expected;
  int64_t count = tn_tensor_count(truth);
  for (int64_t i = 0; i < count; i++) {
    double error = fabs(at(reference, i) - at(truth, i));
    if (isfinite(error)) expected.yardstick = fmax(expected.yardstick, error);
  }
  if (!tn_dtype_is(truth->dtype, TN_ANY_FLOAT)) return expected;
  expected.bounds = TN_NEW_ARRAY(arena, double, count);
  start_bounds(&expected);
  tn_expect_also(arena, &expected, truth, reference);
  return expected;
}

static bool same_element(const tn_tensor *a, const tn_tensor *b, int64_t i) {
  if (tn_dtype_is(a->dtype, TN_ANY_FLOAT))
    return at(a, i) == at(b, i) || (isnan(at(a, i)) && isnan(at(b, i)));
  return tn_element_as_int(a->dtype, a->data, i) == tn_element_as_int(b->dtype, b->data, i);
}

static tn_verdict judge(const tn_expectation *expected, const tn_tensor *actual, int64_t i) {
  const tn_tensor *truth = &expected->truth;
  const tn_tensor *reference = &expected->reference;
  if (same_element(actual, truth, i) || same_element(actual, reference, i)) return TN_AGREE;
  if (expected->bounds && isfinite(at(truth, i))) {
    if (fabs(at(actual, i) - at(truth, i)) <= expected->bounds[i]) return TN_AGREE;
    if (isfinite(at(reference, i))) return TN_MISMATCH;
  }
  // Where rounding alone changes an integer or overflows, there is no one right answer.
  return same_element(truth, reference, i) ? TN_MISMATCH : TN_INCONCLUSIVE;
}

static void print_list(tn_text *text, const int64_t *items, int count) {
  tn_text_printf(text, "[");
  for (int k = 0; k < count; k++) tn_text_printf(text, "%s%" PRId64, k ? ", " : "", items[k]);
  tn_text_printf(text, "]");
}

static void print_type(tn_text *text, const char *before, const tn_tensor *tensor) {
  tn_text_printf(text, "%s%s", before, tn_dtype_long_name(tensor->dtype));
  print_list(text, tensor->shape, tensor->rank);
}

static void print_element(tn_text *text, const char *before, const tn_tensor *tensor, int64_t i) {
  tn_text_printf(text, "%s", before);
  tn_literal_print(text, tensor->dtype, (char *)tensor->data + i * tn_dtype_size(tensor->dtype));
}

static void explain_element(tn_text *text, const tn_expectation *expected, const tn_tensor *actual,
                            int64_t i) {
  int64_t index[TN_MAX_RANK];
  int64_t rest = i;
  for (int axis = actual->rank - 1; axis >= 0; axis--) {
    index[axis] = rest % actual->shape[axis];
    rest /= actual->shape[axis];
  }
  tn_text_printf(text, " at ");
  print_list(text, index, actual->rank);
  print_element(text, " is ", actual, i);
  print_element(text, "; the truth is ", &expected->truth, i);
  print_element(text, " and the reference has ", &expected->reference, i);
}

static tn_verdict compare_elements(tn_text *reason, const tn_expectation *expected,
                                   const tn_tensor *actual, double *largest) {
  tn_verdict worst = TN_AGREE;
  int64_t first = 0;
  int64_t count = tn_tensor_count(actual);
  for (int64_t i = 0; i < count; i++) {
    double difference = fabs(at(actual, i) - at(&expected->truth, i));
    if (isfinite(difference)) *largest = fmax(*largest, difference);
    tn_verdict verdict = judge(expected, actual, i);
    if (verdict > worst) first = i;
    if (verdict > worst) worst = verdict;
  }
  if (worst != TN_AGREE) explain_element(reason, expected, actual, first);
  return worst;
}

static bool is_all_nan(const tn_tensor *tensor) {
  int64_t count = tn_tensor_count(tensor);
  for (int64_t i = 0; i < count; i++)
    if (!isnan(at(tensor, i))) return false;
  return count > 0;
}

static tn_verdict compare(tn_text *reason, const tn_expectation *expected, const tn_tensor *actual,
                          double *largest) {
  if (!same_shape(&expected->truth, &expected->reference)) {
    tn_text_printf(reason, " has a shape that depends on rounding");
    return TN_INCONCLUSIVE;
  }
  if (actual->dtype != expected->reference.dtype || !same_shape(actual, &expected->reference)) {
    print_type(reason, " is ", actual);
    print_type(reason, " but should be ", &expected->reference);
    return TN_MISMATCH;
  }
  tn_verdict verdict = compare_elements(reason, expected, actual, largest);
  if (verdict != TN_AGREE || !is_all_nan(&expected->truth)) return verdict;
  tn_text_printf(reason, " is all NaN in the reference too");
  return TN_INCONCLUSIVE;
}

void tn_compare(tn_arena *arena, const tn_expectation *expected, const tn_tensor *actual,
                tn_finding *finding) {
  tn_text reason = {.arena = arena};
  tn_text_printf(&reason, "output '%s'", expected->name);
  tn_verdict verdict = compare(&reason, expected, actual, &finding->difference);
  if (verdict <= finding->verdict) return;
  finding->verdict = verdict;
  finding->reason = tn_text_string(&reason);
}
