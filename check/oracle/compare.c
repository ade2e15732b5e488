// A float may lie MARGIN times as far from the truth as the reference plausibly does. At any one
// element the reference may be right by luck, so the yardstick there is the largest of
//
//   its error at that element,
//   its median error over the tensor, absolute and relative (an outlier must not hide others),
//   one rounding of the true value.
//
// Elements that tower over the rest, such as a mask's -1e9, set no yardstick for the others.
#include "check/oracle/compare.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/values/element.h"
#include "base/values/float_format.h"
#include "ir/text/literal.h"

enum {
  MARGIN = 16,        // The largest of a million normal errors is about 7 medians.
  SAMPLE_MARGIN = 3,  // A sample's rounding is overstated already.
  MEDIAN_OF = 4096,   // Elements.
};

static inline double at(const tn_tensor *tensor, int64_t i) {
  union {
    float single;
    double wide;
  } x;
  const char *data = tensor->data;
  if (tensor->dtype == TN_F32) return *(float *)memcpy(&x.single, data + (i * 4), sizeof x.single);
  if (tensor->dtype == TN_F64) return *(double *)memcpy(&x.wide, data + (i * 8), sizeof x.wide);
  return tn_element_as_double(tensor->dtype, tensor->data, i);
}

static bool is_float(const tn_tensor *tensor) {
  return tensor->dtype == TN_F32 || tensor->dtype == TN_F64 ||
         tn_dtype_is(tensor->dtype, TN_NARROW_FLOAT);
}

static double epsilon_of(tn_dtype dtype) {
  if (dtype == TN_F64) return DBL_EPSILON;
  return dtype == TN_F32 ? FLT_EPSILON : ldexp(1, -tn_float_format_of(dtype)->mantissa_bits);
}

// 0 where they are the same; infinity where no number measures it.
static double distance(const tn_tensor *a, const tn_tensor *b, int64_t i) {
  if (!is_float(a)) {
    bool same = tn_element_as_int(a->dtype, a->data, i) == tn_element_as_int(b->dtype, b->data, i);
    return same ? 0 : INFINITY;
  }
  double x = at(a, i), y = at(b, i);
  if (x == y || (isnan(x) && isnan(y))) return 0;
  return isnan(x - y) ? INFINITY : fabs(x - y);
}

static int order_doubles(const void *a, const void *b) {
  double x = *(const double *)a;
  double y = *(const double *)b;
  return (x > y) - (x < y);
}

static int64_t sampling_step(const tn_tensor *x) {
  return (tn_tensor_count(x) / MEDIAN_OF + 1) | 1;
}

// The magnitude above which an element towers over the rest: far above 1, and above nearly the
// smallest, since a mask may cover most of a tensor.
static double ceiling_of(const tn_tensor *x) {
  enum { HEADROOM = 4096, QUANTILES = 64 };
  double sizes[MEDIAN_OF];
  size_t found = 0;
  for (int64_t i = 0, step = sampling_step(x); i < tn_tensor_count(x) && is_float(x); i += step)
    if (isfinite(at(x, i)) && at(x, i) != 0) sizes[found++] = fabs(at(x, i));
  qsort(sizes, found, sizeof *sizes, order_doubles);
  return fmin(DBL_MAX, HEADROOM * fmax(1, found ? sizes[found / QUANTILES] : 0));
}

static double mean_magnitude(const tn_tensor *x, double ceiling) {
  double mean = 0;
  for (int64_t i = 0, count = tn_tensor_count(x); i < count && is_float(x); i++)
    if (fabs(at(x, i)) <= ceiling) mean += fabs(at(x, i)) / (double)count;
  return mean;
}

double tn_deviation(const tn_tensor *x, const tn_tensor *truth) {
  if (!tn_same_shape(x, truth)) return 1;
  double largest = 0;
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++)
    largest = fmax(largest, distance(x, truth, i));
  return largest ? fmin(1, largest / mean_magnitude(truth, DBL_MAX)) : 0;
}

// ---- Bounds

// Of those that are not zero: an exact element says nothing of the others' rounding. Nor does one
// that has no digit right, as after an underflow or a flipped comparison.
static double median_error(const tn_expectation *expected, bool relative) {
  double errors[MEDIAN_OF];
  size_t found = 0;
  int64_t count = tn_tensor_count(&expected->truth);
  int64_t step = sampling_step(&expected->truth);
  for (int64_t i = 0; i < count; i += step) {
    double size = fabs(at(&expected->truth, i));
    if (!relative && size > expected->ceiling) continue;
    double error = distance(&expected->reference, &expected->truth, i);
    if (error > 0 && error < size / 2 && error < 1e-3 * fmax(size, expected->scale))
      errors[found++] = relative ? error / size : error;
  }
  qsort(errors, found, sizeof *errors, order_doubles);
  return found ? errors[(found - 1) / 2] : 0;
}

// Beyond this, a difference from the truth is no longer plain rounding.
static double far_distance(const tn_expectation *expected, int64_t i) {
  enum { NARROW_STEPS = 8 };
  const tn_tensor *x = &expected->reference;
  double size = is_float(x) ? fabs(at(&expected->truth, i)) : INFINITY;
  if (!isfinite(size)) return 0;
  return fmax(1e-3, NARROW_STEPS * epsilon_of(x->dtype)) * fmax(size, expected->scale) + FLT_MIN;
}

// Only for float32 is the truth more precise than the reference. A float64 gets the same margin in
// its own roundings, and a narrow float the one step that a float32's rounding can tip.
static void start_bounds(tn_expectation *expected, double least_scale) {
  const tn_tensor *truth = &expected->truth;
  tn_dtype dtype = expected->reference.dtype;
  double absolute = dtype == TN_F32 ? MARGIN * median_error(expected, false) : 0;
  double relative = epsilon_of(dtype) * (tn_dtype_is(dtype, TN_FLOAT) ? MARGIN : 1);
  // Other engines approximate functions to an absolute error, and keep narrow floats wide.
  if (expected->is_foreign)
    absolute = fmax(absolute, 2 * relative * fmax(expected->scale, least_scale));
  if (dtype == TN_F32) relative = fmax(relative, MARGIN * median_error(expected, true));
  for (int64_t i = 0, count = tn_tensor_count(truth); i < count; i++) {
    if (!isfinite(at(truth, i))) continue;
    double own = MARGIN * distance(&expected->reference, truth, i);
    expected->bounds[i] =
        fmax(fmax(absolute, relative * fabs(at(truth, i))), fmin(own, far_distance(expected, i)));
  }
}

tn_expectation tn_expect(tn_arena *arena, const tn_tensor *truth, const tn_tensor *reference,
                         bool is_exact, bool is_foreign) {
  return tn_expect_at_scale(arena, truth, reference, is_exact, is_foreign, 1);
}

tn_expectation tn_expect_at_scale(tn_arena *arena, const tn_tensor *truth,
                                  const tn_tensor *reference, bool is_exact, bool is_foreign,
                                  double least_scale) {
  tn_expectation expected = {*truth,
                             *reference,
                             is_exact,
                             !tn_same_shape(truth, reference),
                             .ceiling = ceiling_of(truth),
                             .is_foreign = is_foreign};
  expected.scale = mean_magnitude(truth, expected.ceiling);
  if (is_exact || expected.is_any_shape) return expected;
  expected.bounds = TN_NEW_ARRAY(arena, double, tn_tensor_count(truth));
  expected.widest = TN_NEW_ARRAY(arena, uint8_t, tn_tensor_count(truth));
  if (is_float(truth)) start_bounds(&expected, least_scale / MARGIN);
  tn_expect_also(&expected, reference, 0);
  return expected;
}

void tn_expect_also(tn_expectation *expected, const tn_tensor *sample, int number) {
  if (!expected->bounds || !sample) return;
  if (!tn_same_shape(sample, &expected->truth)) {
    expected->is_any_shape = true;
    return;
  }
  for (int64_t i = 0, count = tn_tensor_count(sample); i < count; i++) {
    double bound = SAMPLE_MARGIN * distance(sample, &expected->truth, i);
    if (bound <= expected->bounds[i]) continue;
    expected->bounds[i] = bound;
    expected->widest[i] = (uint8_t)number;
  }
}

// ---- Judging

static bool same_bits(const tn_tensor *a, const tn_tensor *b, int64_t i) {
  if (distance(a, b, i) != 0) return false;
  return !is_float(a) || at(a, i) != 0 || !signbit(at(a, i)) == !signbit(at(b, i));
}

bool tn_is_chaotic(const tn_expectation *expected) {
  enum { PARTS = 20 };
  const tn_tensor *truth = &expected->truth;
  if (!expected->bounds || !is_float(truth)) return false;
  int64_t count = tn_tensor_count(truth), lost = 0;
  for (int64_t i = 0; i < count; i++)
    lost += PARTS * distance(&expected->reference, truth, i) > fabs(at(truth, i));
  return 2 * lost > count;
}

bool tn_is_copy(const tn_tensor *a, const tn_tensor *b) {
  return a->dtype == b->dtype && tn_same_shape(a, b) &&
         (!tn_bytes_of(a) || !memcmp(a->data, b->data, tn_bytes_of(a)));
}

static tn_fit fit_of(const tn_expectation *expected, const tn_tensor *actual, int64_t i,
                     double *largest) {
  if (expected->is_exact && !same_bits(actual, &expected->reference, i)) return TN_WRONG;
  if (!tn_same_shape(actual, &expected->truth)) return TN_AMPLIFIED;
  double difference = distance(actual, &expected->truth, i);
  if (difference == 0) return TN_CLOSE;
  // A NaN may be what ONNX leaves undefined, and a*inf - b*inf is an infinity once it is regrouped.
  if (expected->is_foreign && expected->bounds && is_float(actual) &&
      isnan(at(&expected->truth, i)))
    return isinf(expected->bounds[i]) || isinf(at(actual, i)) ? TN_CLOSE : TN_WRONG;
  if (expected->bounds && difference > expected->bounds[i]) return TN_WRONG;
  if (isfinite(difference)) *largest = fmax(*largest, difference);
  return difference > far_distance(expected, i) ? TN_AMPLIFIED : TN_CLOSE;
}

tn_comparison tn_compare(const tn_expectation *expected, const tn_tensor *actual) {
  const tn_tensor *reference = &expected->reference;
  if (actual->dtype != reference->dtype) return (tn_comparison){TN_WRONG, -1, 0};
  bool is_free = expected->is_any_shape && !expected->is_exact;
  if (is_free || !tn_same_shape(actual, reference))
    return (tn_comparison){is_free && actual->rank == reference->rank ? TN_AMPLIFIED : TN_WRONG, -1,
                           0};
  tn_comparison result = {0};
  int64_t count = tn_tensor_count(actual);
  bool all_nan = count > 0 && is_float(actual);
  for (int64_t i = 0; i < count; i++) {
    tn_fit fit = fit_of(expected, actual, i, &result.difference);
    all_nan = all_nan && isnan(at(reference, i));
    if (fit == TN_WRONG && isfinite(at(actual, i) - at(reference, i)))
      result.difference = fmax(result.difference, fabs(at(actual, i) - at(reference, i)));
    if (fit > result.fit) result = (tn_comparison){fit, i, result.difference};
  }
  if (all_nan && result.fit == TN_CLOSE) result.fit = TN_ALL_NAN;
  return result;
}

// ---- Words

static void print_list(tn_text *text, const int64_t *items, int count) {
  tn_text_printf(text, "[");
  for (int k = 0; k < count; k++) tn_text_printf(text, "%s%" PRId64, k ? ", " : "", items[k]);
  tn_text_printf(text, "]");
}

void tn_print_tensor_type(tn_text *text, const tn_tensor *tensor) {
  tn_text_printf(text, "%s", tn_dtype_long_name(tensor->dtype));
  print_list(text, tensor->shape, tensor->rank);
}

static void print_element(tn_text *text, const char *before, const tn_tensor *tensor, int64_t i) {
  tn_text_printf(text, "%s", before);
  tn_literal_print(text, tensor->dtype, (char *)tensor->data + i * tn_dtype_size(tensor->dtype));
}

void tn_explain_element(tn_text *text, const tn_expectation *expected, const tn_tensor *actual,
                        int64_t element) {
  if (element < 0 || !tn_same_shape(actual, &expected->truth)) {
    tn_text_printf(text, " is ");
    tn_print_tensor_type(text, actual);
    tn_text_printf(text, ", and the reference's is ");
    tn_print_tensor_type(text, &expected->reference);
    return;
  }
  int64_t index[TN_MAX_RANK];
  int64_t rest = element;
  for (int axis = actual->rank - 1; axis >= 0; axis--) {
    index[axis] = rest % actual->shape[axis];
    rest /= actual->shape[axis];
  }
  tn_text_printf(text, " at ");
  print_list(text, index, actual->rank);
  if (actual->dtype == TN_STRING) {
    tn_text_printf(text, " is another text");
    return;
  }
  print_element(text, " is ", actual, element);
  print_element(text, "; the truth is ", &expected->truth, element);
  print_element(text, " and the reference has ", &expected->reference, element);
}
