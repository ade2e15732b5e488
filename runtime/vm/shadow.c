// runtime/vm/shadow.c: running a less optimized program beside the optimized one, now and then.
//
// There is no float64 truth in the field, so the bound is fixed and generous: it is there to catch
// wrong code, and `tenon check` on the same inputs tells that from rounding.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "base/values/float_format.h"
#include "runtime/context.h"

enum { NARROW_STEPS = 4 };
static const double wide_tolerance = 1e-3;

static double at(const tn_tensor *x, int64_t i) {
  return tn_element_as_double(x->dtype, x->data, i);
}

// The position of the first element that differs, or the count.
static int64_t compare_floats(const tn_tensor *actual, const tn_tensor *plain) {
  int64_t count = tn_tensor_count(plain);
  double tolerance =
      tn_dtype_is(plain->dtype, TN_FLOAT)
          ? wide_tolerance
          : (double)NARROW_STEPS / (1 << tn_float_format_of(plain->dtype)->mantissa_bits);
  double mean = 0, unequal_mean = 0, unequal = 0;
  for (int64_t i = 0; i < count; i++) {
    double y = at(plain, i);
    if (!isfinite(y)) continue;
    mean += fabs(y) / (double)count;
    if (at(actual, i) != y) unequal_mean += (fabs(y) - unequal_mean) / ++unequal;
  }
  // A mask's -1e9 is the same in both runs, and must not excuse every other element.
  mean = fmin(mean, fmax(unequal_mean, 1));
  for (int64_t i = 0; i < count; i++) {
    double x = at(actual, i), y = at(plain, i);
    if (x == y || (isnan(x) && isnan(y))) continue;
    if (!isfinite(y) || !(fabs(x - y) <= tolerance * (fabs(y) + mean))) return i;
  }
  return count;
}

static bool same_exact_element(const tenon_context *a, const tenon_context *b, int part,
                               int64_t i) {
  const tn_tensor *x = tn_output_part(a, part), *y = tn_output_part(b, part);
  if (x->dtype != TN_STRING)
    return tn_element_as_int(x->dtype, x->data, i) == tn_element_as_int(y->dtype, y->data, i);
  tn_string s = tn_string_at(&a->strings, x, i), t = tn_string_at(&b->strings, y, i);
  return s.size == t.size && memcmp(s.bytes, t.bytes, s.size) == 0;
}

static tenon_status compare_part(const tenon_context *context, const tenon_context *shadow,
                                 int part, int level, tenon_error *report) {
  const tn_tensor *actual = tn_output_part(context, part), *plain = tn_output_part(shadow, part);
  const char *name = tn_model_string(context->model, context->model->outputs.items[part].name);
  if (!tn_same_shape(actual, plain))
    return TN_FAIL(report, TENON_MISMATCH, "output '%s' has another shape at -O%d", name, level);
  int64_t count = tn_tensor_count(plain), i = 0;
  if (tn_dtype_is(plain->dtype, TN_ANY_FLOAT)) {
    i = compare_floats(actual, plain);
  } else {
    while (i < count && same_exact_element(context, shadow, part, i)) i++;
  }
  if (i == count) return TENON_OK;
  if (plain->dtype == TN_STRING)
    return TN_FAIL(report, TENON_MISMATCH,
                   "output '%s': element %" PRId64 " is another text at -O%d", name, i, level);
  return TN_FAIL(report, TENON_MISMATCH,
                 "output '%s': element %" PRId64 " is %.9g, but %.9g at -O%d", name, i,
                 at(actual, i), at(plain, i), level);
}

// On the inputs, and with the random draws, of the run that has just ended.
static tenon_status run_shadow(tenon_context *context, tenon_context *shadow, int level,
                               tenon_error *report) {
  const tenon_model *model = context->model;
  for (int k = 0; k < (int)model->inputs.count; k++)
    TN_CHECK(tn_bind_part(shadow, k, &context->inputs[k].tensor, &context->strings, report));
  shadow->seed = context->seed;
  shadow->call_number = context->call_number - 1;
  shadow->heeded = context->heeded;
  tenon_error error;
  shadow->functions = context->functions;  // Lent for this run.
  tenon_status status = tenon_run(shadow, &error);
  shadow->functions = NULL;
  if (status == TENON_CANCELLED) return TN_FAIL_CANCELLED(report);
  if (status != TENON_OK)
    return TN_FAIL(report, status == TENON_NO_MEMORY ? status : TENON_MISMATCH,
                   "the run fails at -O%d: %s", level, error.message);
  TN_CHECK(tn_copy_presents(context, report));
  TN_CHECK(tn_copy_presents(shadow, report));
  for (int k = 0; k < (int)model->outputs.count; k++)
    TN_CHECK(compare_part(context, shadow, k, level, report));
  return TENON_OK;
}

bool tn_check_is_due(const tenon_context *context) {
  return context->checking.interval && context->checking.runs % context->checking.interval == 0;
}

void tn_check_run(tenon_context *context) {
  const tenon_model *model = context->model;
  tn_checking *checking = &context->checking;
  bool is_due = tn_check_is_due(context);
  checking->runs++;
  if (!is_due) return;
  // Each level has its turn, the highest first.
  int level = model->shadow_count - 1 - (int)(checking->checks++ % model->shadow_count);
  tenon_context *shadow;
  const tn_allocator *own = &context->allocator;
  tenon_allocator allocator = {own->allocate, own->release, own->state};
  tenon_context_options options = {sizeof options, .pool = context->pool,
                                   .allocator = tn_is_hosts(own) ? &allocator : NULL};
  checking->status =
      tenon_context_create(model->shadows[level], &options, &shadow, &checking->report);
  if (checking->status == TENON_OK)
    checking->status = run_shadow(context, shadow, level, &checking->report);
  tenon_context_destroy(shadow);
}

tenon_status tenon_context_set_check_interval(tenon_context *context, int64_t interval,
                                              tenon_error *error) {
  if (!context || interval < 0)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL, or the interval negative");
  if (interval && !context->model->shadow_count)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the model was compiled without --checked");
  context->checking.interval = interval;
  context->checking.runs = 0;
  return TENON_OK;
}

tenon_status tenon_last_check(const tenon_context *context, tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  if (context->checking.status != TENON_OK && error) *error = context->checking.report;
  return context->checking.status;
}
