// base/values/element.c against facts from ml_dtypes and numpy, and against the definition of
// rounding.
#include "base/values/element.h"

#include <math.h>

#include "tests/support/test.h"

static const struct {
  tn_dtype dtype;
  double largest;
  double smallest;
  int nan_count;
  uint16_t one, three_point_three, infinity, nan;  // What these are cast to.
} facts[] = {
    {TN_F16, 0x1.ffcp+15, 0x1p-24, 2046, 0x3c00, 0x429a, 0x7c00, 0x7e00},
    {TN_BF16, 0x1.fe0p+127, 0x1p-133, 254, 0x3f80, 0x4053, 0x7f80, 0x7fc0},
    {TN_F8E4M3FN, 0x1.c00p+8, 0x1p-9, 2, 0x38, 0x45, 0x7f, 0x7f},
    {TN_F8E4M3FNUZ, 0x1.e00p+7, 0x1p-10, 1, 0x40, 0x4d, 0x80, 0x80},
    {TN_F8E5M2, 0x1.c00p+15, 0x1p-16, 6, 0x3c, 0x43, 0x7c, 0x7e},
    {TN_F8E5M2FNUZ, 0x1.c00p+15, 0x1p-17, 1, 0x40, 0x47, 0x80, 0x80},
    {TN_F4E2M1, 0x1.800p+2, 0x1p-1, 0, 0x2, 0x5, 0x7, 0x8},
    {TN_F6E2M3, 0x1.e00p+2, 0x1p-3, 0, 0x8, 0x15, 0x1f, 0x20},
    {TN_F6E3M2, 0x1.c00p+4, 0x1p-4, 0, 0xc, 0x13, 0x1f, 0x20},
    {TN_F8E8M0, 0x1.000p+127, 0x1p-127, 1, 0x7f, 0x81, 0xff, 0xff},
};

static uint64_t code_of(tn_dtype dtype, double value) {
  uint64_t code = 0;
  tn_element_set_double(dtype, &code, 0, value);
  return code;
}

static double value_of(tn_dtype dtype, uint64_t code) {
  return tn_element_as_double(dtype, &code, 0);
}

static void narrow_floats_match_ml_dtypes(tn_arena *arena) {
  (void)arena;
  for (int k = 0; k < TN_COUNT_OF(facts); k++) {
    tn_dtype dtype = facts[k].dtype;
    double largest = 0;
    double smallest = INFINITY;
    int nan_count = 0;
    for (uint64_t code = 0; code < 1U << tn_dtype_bits(dtype); code++) {
      double value = value_of(dtype, code);
      nan_count += isnan(value) != 0;
      if (!isnan(value)) assert_int_equal(code_of(dtype, value), code);
      if (isfinite(value) && value > largest) largest = value;
      if (value > 0 && value < smallest) smallest = value;
    }
    assert_true(largest == facts[k].largest && smallest == facts[k].smallest);
    assert_int_equal(nan_count, facts[k].nan_count);
    assert_int_equal(code_of(dtype, 1), facts[k].one);
    assert_int_equal(code_of(dtype, 3.3), facts[k].three_point_three);
    assert_int_equal(code_of(dtype, INFINITY), facts[k].infinity);
    assert_int_equal(code_of(dtype, 2 * largest), facts[k].infinity);
    assert_int_equal(code_of(dtype, NAN), facts[k].nan);
  }
}

static void narrow_floats_round_to_nearest_even(tn_arena *arena) {
  (void)arena;
  for (int k = 0; k < TN_COUNT_OF(facts); k++) {
    tn_dtype dtype = facts[k].dtype;
    for (uint64_t code = 0; value_of(dtype, code) < facts[k].largest; code++) {
      double middle = (value_of(dtype, code) + value_of(dtype, code + 1)) / 2;
      assert_int_equal(code_of(dtype, middle * (1 - 0x1p-52)), code);
      assert_int_equal(code_of(dtype, middle * (1 + 0x1p-52)), code + 1);
      assert_int_equal(code_of(dtype, middle), code + (dtype == TN_F8E8M0 ? 1 : code % 2));
    }
  }
  assert_int_equal(code_of(TN_F16, 65519.99), 0x7bff);
  assert_int_equal(code_of(TN_F16, -65520), 0xfc00);
  assert_int_equal(code_of(TN_F8E4M3FN, 464), 0x7e);
  assert_int_equal(code_of(TN_F8E4M3FN, 464.01), 0x7f);
  assert_int_equal(code_of(TN_F8E5M2FNUZ, -1e-30), 0);
}

static uint64_t cast(tn_dtype to, tn_dtype from, uint64_t bits) {
  uint64_t result = 0;
  tn_elements_cast(to, &result, from, &bits, 1);
  return result;
}

static void wide_integers_round_once(tn_arena *arena) {
  (void)arena;
  const uint64_t big = UINT64_C(1) << 62;
  assert_true(value_of(TN_F32, cast(TN_F32, TN_I64, big + (big >> 24))) == 0x1p62);
  assert_true(value_of(TN_F32, cast(TN_F32, TN_I64, big + (big >> 24) + 1)) == 0x1.000002p62);
  assert_true(value_of(TN_BF16, cast(TN_BF16, TN_I64, -(big + (big >> 8) + 1))) == -0x1.02p62);
  assert_true(value_of(TN_F64, cast(TN_F64, TN_U64, UINT64_MAX)) == 0x1p64);
  assert_true(value_of(TN_F64, cast(TN_F64, TN_I64, big + 1)) == 0x1p62);
}

static void floats_saturate_and_integers_wrap(tn_arena *arena) {
  (void)arena;
  assert_int_equal(code_of(TN_I64, 0x1p63), INT64_MAX);
  assert_int_equal(code_of(TN_I64, -INFINITY), INT64_MIN);
  assert_int_equal(code_of(TN_U64, 0x1p63), UINT64_C(1) << 63);
  assert_int_equal(code_of(TN_U8, -3), 0);
  assert_int_equal(code_of(TN_I32, NAN), 0);
  assert_int_equal((int8_t)code_of(TN_I8, -2.9), -2);
  assert_int_equal((int8_t)code_of(TN_I4, -9), -8);
  assert_int_equal(code_of(TN_U2, 9), 3);
  assert_int_equal(code_of(TN_BOOL, NAN), 1);
  assert_int_equal(code_of(TN_BOOL, -0.0), 0);
  assert_int_equal((int8_t)cast(TN_I4, TN_I32, 9), -7);
  assert_int_equal(cast(TN_U16, TN_I8, 0xff), 0xffff);
  assert_int_equal(cast(TN_BOOL, TN_I32, 256), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(narrow_floats_match_ml_dtypes),
      TN_TEST(narrow_floats_round_to_nearest_even),
      TN_TEST(wide_integers_round_once),
      TN_TEST(floats_saturate_and_integers_wrap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
