// The math functions against libm in long double. With a number of samples as its argument, the
// program uses that many and prints the errors for docs/numerics.md.
#include "codegen/math/math.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/values/element.h"
#include "tests/codegen/kernel_harness.h"

static int64_t sample_count = 1 << 15;
static bool reporting;

static long double sigmoidl(long double x) {
  return 1 / (1 + expl(-x));
}

static const struct {
  tn_op op;
  long double (*unary)(long double);
  long double (*binary)(long double, long double);
  double ulps;
} functions[] = {
    {TN_OP_EXP, expl, NULL, 1.5},   {TN_OP_EXPM1, expm1l, NULL, 2.5},
    {TN_OP_LOG, logl, NULL, 1.5},   {TN_OP_LOG1P, log1pl, NULL, 2},
    {TN_OP_TANH, tanhl, NULL, 3},   {TN_OP_ERF, erfl, NULL, 3},
    {TN_OP_SIN, sinl, NULL, 2},     {TN_OP_COS, cosl, NULL, 2},
    {TN_OP_ATAN, atanl, NULL, 2.5}, {TN_OP_POW, NULL, powl, 1},
    {TN_OP_REM, NULL, fmodl, 0},    {TN_OP_SIGMOID, sigmoidl, NULL, 3},
};

// Each comes with both signs, and against each of the others.
static const double edges[] = {0, 1, 2, 3, 0.5, 2.5, 10, INFINITY, NAN, FLT_MIN, FLT_MAX,
                               FLT_TRUE_MIN, DBL_MIN, DBL_MAX, DBL_TRUE_MIN, 1 - 0x1p-24,
                               1 - 0x1p-53, 1 + 0x1p-52, 0x1p24 - 1, 0x1p53 - 1, 88.72283, 88.7229,
                               103.9, 709.78, 709.79, 745.1, 1e4, 0x1p20, M_PI, M_PI_2, 29 * M_PI_2,
                               // The float and the double that come nearest to a multiple of pi/2.
                               16367173 * 0x1p72, 6381956970095103 * 0x1p797};

static double uniform(int64_t i, int stream) {
  return (double)(tn_random_mix((uint64_t)stream, (uint64_t)i) >> 11) * 0x1p-52 - 1;
}

static void draw_sample(tn_dtype dtype, void *x, void *y, int64_t i) {
  double range = dtype == TN_F32 ? 105 : 750;
  double left = uniform(i, 0);
  double right = uniform(i, 1);
  switch (i % 8) {
    case 0:
      left = ldexp(left, (int)(uniform(i, 2) * range * M_LOG2E)),
      right = ldexp(right, (int)(uniform(i, 3) * range * M_LOG2E));
      break;
    case 1: left *= range, right = round(right * 20); break;
    case 2: left = ldexp(left, (int)(uniform(i, 2) * 40)); break;
    case 3: left = round(left * 0x1p21) * M_PI_2; break;
    case 4: left = 1 + left / 2, right *= range / log(left); break;  // The hardest powers.
    case 5: left *= 7, right *= 10; break;
    default: left *= 1.1; break;
  }
  tn_element_set_double(dtype, x, i, left);
  tn_element_set_double(dtype, y, i, right);
}

static map_case make_samples(tn_arena *arena, tn_dtype dtype) {
  void *x = TN_NEW_ARRAY(arena, double, sample_count);
  void *y = TN_NEW_ARRAY(arena, double, sample_count);
  int64_t i = 0;
  for (int left = 0; left < 2 * TN_COUNT_OF(edges); left++) {
    for (int right = 0; right < 2 * TN_COUNT_OF(edges); right++, i++) {
      tn_element_set_double(dtype, x, i, left % 2 ? -edges[left / 2] : edges[left / 2]);
      tn_element_set_double(dtype, y, i, right % 2 ? -edges[right / 2] : edges[right / 2]);
    }
  }
  for (; i < sample_count; i++) draw_sample(dtype, x, y, i);
  return (map_case){.dtype = dtype, .inputs = {x, y}, .count = sample_count};
}

// Infinite unless NaN, infinities, exact zeros and signs agree.
static double ulp_error(tn_dtype dtype, double actual, long double exact) {
  if (isnan(exact) || isnan(actual)) return isnan(exact) && isnan(actual) ? 0 : INFINITY;
  if (!signbit(actual) != !signbit(exact)) return INFINITY;
  double rounded = dtype == TN_F32 ? (float)exact : (double)exact;
  if (isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  int lowest = (dtype == TN_F32 ? FLT_MIN_EXP : DBL_MIN_EXP) - 1;
  int exponent = ilogbl(exact) > lowest ? ilogbl(exact) : lowest;
  int digits = dtype == TN_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
  return (double)ldexpl(fabsl(actual - exact), digits - 1 - exponent);
}

static double worst_error(const map_case *c, int k, const void *output, const char *target) {
  double worst = 0;
  for (int64_t i = 0; i < c->count; i++) {
    double x = tn_element_as_double(c->dtype, c->inputs[0], i);
    double y = tn_element_as_double(c->dtype, c->inputs[1], i);
    long double exact = functions[k].unary ? functions[k].unary(x) : functions[k].binary(x, y);
    double actual = tn_element_as_double(c->dtype, output, i);
    double error = ulp_error(c->dtype, actual, exact);
    if (error > functions[k].ulps && !reporting)
      fail_msg("%s %s(%a, %a) on %s is %a, not %La: %.2f ULP", tn_dtype_name(c->dtype),
               tn_ops[functions[k].op].name, x, y, target, actual, exact, error);
    worst = fmax(worst, error);
  }
  return worst;
}

static void assert_same_values(const map_case *c, const void *actual, const void *expected) {
  for (int64_t i = 0; i < c->count; i++)
    assert_true(ulp_error(c->dtype, tn_element_as_double(c->dtype, actual, i),
                          tn_element_as_double(c->dtype, expected, i)) == 0);
}

// Scalar code is held against libm, and vector code must give the very same values.
static void check_functions(tn_arena *arena, tn_dtype dtype) {
  map_case c = make_samples(arena, dtype);
  for (int k = 0; k < TN_COUNT_OF(functions); k++)
    TN_PUSH(arena, c.ops, (tn_elementwise){functions[k].op, dtype, dtype, {0}});
  void **scalar = NULL;
  for (int v = 0; v < TN_COUNT_OF(variants); v++) {
    void **outputs = run_map(arena, variants[v], &c);
    if (variants[v].lanes == 1) scalar = outputs;
    for (int k = 0; outputs && scalar && k < c.ops.count; k++) {
      if (outputs != scalar) {
        assert_same_values(&c, outputs[k], scalar[k]);
        continue;
      }
      double worst = worst_error(&c, k, outputs[k], variants[v].target);
      if (reporting)
        print_message("%s %s %s %.2f\n", tn_dtype_name(dtype), variants[v].target,
                      tn_ops[functions[k].op].name, worst);
    }
  }
}

static void f32_functions_are_accurate(tn_arena *arena) {
  check_functions(arena, TN_F32);
}

static void f64_functions_are_accurate(tn_arena *arena) {
  check_functions(arena, TN_F64);
}

static void check_exact_powers(tn_arena *arena, tn_dtype dtype) {
  enum { CAPACITY = 8192 };
  void *x = TN_NEW_ARRAY(arena, double, CAPACITY);
  void *y = TN_NEW_ARRAY(arena, double, CAPACITY);
  void *expected = TN_NEW_ARRAY(arena, double, CAPACITY);
  double limit = dtype == TN_F32 ? 0x1p24 : 0x1p53;
  map_case c = {.dtype = dtype, .inputs = {x, y}};
  for (int base = 2; c.count < CAPACITY; base++) {
    // Even bases go in as their squares, with half the exponent.
    double root = base % 2 ? 1 : 2;
    for (int n = 1; pow(base, n) < limit && c.count < CAPACITY; n++, c.count++) {
      tn_element_set_double(dtype, x, c.count, pow(base, root));
      tn_element_set_double(dtype, y, c.count, n / root);
      tn_element_set_double(dtype, expected, c.count, (double)powl(base, n));
    }
  }
  TN_PUSH(arena, c.ops, (tn_elementwise){TN_OP_POW, dtype, dtype, {0}});
  for (int v = 0; v < TN_COUNT_OF(variants); v++) {
    void **outputs = variants[v].lanes == 8 ? run_map(arena, variants[v], &c) : NULL;
    if (outputs) assert_same_values(&c, outputs[0], expected);
  }
}

static void representable_powers_are_exact(tn_arena *arena) {
  check_exact_powers(arena, TN_F32);
  check_exact_powers(arena, TN_F64);
}

// Squares and cubes by a constant have code of their own.
static void check_constant_power(tn_arena *arena, tn_dtype dtype, double exponent) {
  enum { LANES = 8 };
  map_case c = make_samples(arena, dtype);
  tn_target target = tn_target_named("native", tn_arena_diag(arena));
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_ref index = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, c.count), LANES);
  tn_ref x = tn_loop_load(b, dtype, LANES, element_address(b, 0, index, dtype), 0);
  tn_elementwise e = {TN_OP_POW, dtype, dtype, {x, tn_loop_float(b, dtype, exponent)}};
  tn_loop_store(b, element_address(b, 1, index, dtype), tn_emit_elementwise(b, &target, &e), 0);
  tn_loop_end(b);
  void *output = TN_NEW_ARRAY(arena, double, c.count);
  kernel_function function = load_kernel(arena, &target, tn_loop_finish(b, "power"));
  function((int64_t[]){(int64_t)c.inputs[0], (int64_t)output}, 0, 1);
  for (int64_t i = 0; i < c.count; i++) {
    long double exact = powl(tn_element_as_double(dtype, c.inputs[0], i), exponent);
    assert_true(ulp_error(dtype, tn_element_as_double(dtype, output, i), exact) <= 1);
  }
}

static void constant_powers_are_accurate(tn_arena *arena) {
  static const double exponents[] = {2, 3, 0.5, -1};
  for (int k = 0; k < TN_COUNT_OF(exponents); k++) {
    check_constant_power(arena, TN_F32, exponents[k]);
    check_constant_power(arena, TN_F64, exponents[k]);
  }
}

static void decay_is_exp_up_to_zero(tn_arena *arena) {
  enum { LANES = 8 };
  tn_target target = tn_target_named("native", tn_arena_diag(arena));
  for (int wide = 0; wide < 2; wide++) {
    tn_dtype dtype = wide ? TN_F64 : TN_F32;
    map_case c = make_samples(arena, dtype);
    tn_loop_builder *b = tn_loop_builder_create(arena);
    tn_ref index = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, c.count), LANES);
    tn_ref x = tn_loop_load(b, dtype, LANES, element_address(b, 0, index, dtype), 0);
    x = tn_loop_unary(b, TN_LOOP_NEG, tn_loop_unary(b, TN_LOOP_ABS, x));
    tn_loop_store(b, element_address(b, 1, index, dtype), tn_math_decay(b, &target, x), 0);
    tn_loop_store(b, element_address(b, 2, index, dtype),
                  tn_math_function(b, &target, TN_OP_EXP, x, 0), 0);
    tn_loop_end(b);
    void *decays = TN_NEW_ARRAY(arena, double, c.count);
    void *powers = TN_NEW_ARRAY(arena, double, c.count);
    kernel_function function = load_kernel(arena, &target, tn_loop_finish(b, "decay"));
    function((int64_t[]){(int64_t)c.inputs[0], (int64_t)decays, (int64_t)powers}, 0, 1);
    assert_same_values(&c, decays, powers);
  }
}

int main(int argc, char **argv) {
  reporting = argc > 1;
  if (reporting) sample_count += strtoll(argv[1], NULL, 10) / 16 * 16;
  const struct CMUnitTest tests[] = {
      TN_TEST(f32_functions_are_accurate),     TN_TEST(f64_functions_are_accurate),
      TN_TEST(representable_powers_are_exact), TN_TEST(constant_powers_are_accurate),
      TN_TEST(decay_is_exp_up_to_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
