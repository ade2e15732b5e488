// Generated casts against base/values/element.c, between every two types: from every value of a
// type of up to 16 bits, and from values on and beside the rounding boundaries for the wider ones.
#include <inttypes.h>
#include <math.h>

#include "base/random.h"
#include "base/values/element.h"
#include "tests/codegen/kernel_harness.h"

enum { WIDE_SAMPLES = 1 << 15 };

// A few leading bits and then zeros is a tie for some type, and its neighbours catch a cast that
// rounds twice.
static uint64_t wide_sample(tn_dtype dtype, int64_t i) {
  uint64_t random = tn_random_mix(1, (uint64_t)i / 3);
  int leading = 1 + (int)(tn_random_mix(2, (uint64_t)i / 3) % 26);
  int place = (int)(tn_random_mix(3, (uint64_t)i / 3) % 1024);
  bool negative = random & 1;
  uint64_t bits = (random | UINT64_C(1) << 63) >> (64 - leading);
  if (dtype == TN_F32 || dtype == TN_F64) {
    static const double specials[] = {0, INFINITY, NAN, 1e300, 1e-300};
    int exponent = place % 2 ? place / 2 % 290 - 155 : place / 2 % 96 - 28;
    double value = place < 20 ? specials[place % 5] : ldexp((double)bits, exponent - leading);
    bits = 0;
    tn_element_set_double(dtype, &bits, 0, negative ? -value : value);
  } else {
    bits = place < 16 ? 0 : bits << place % tn_dtype_bits(dtype);
    if (negative) bits = -bits;
  }
  return bits + (uint64_t)(i % 3) - 1;
}

static map_case make_samples(tn_arena *arena, tn_dtype dtype) {
  int width = tn_dtype_bits(dtype);
  size_t size = (size_t)tn_dtype_size(dtype);
  int64_t count = width > 16 ? WIDE_SAMPLES : width > 8 ? 1 << 16 : 1 << 8;
  char *data = tn_arena_alloc(arena, (size_t)count, size);
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = width > 16 ? wide_sample(dtype, i) : (uint64_t)i % (1U << width);
    memcpy(data + i * size, &bits, size);
    if (tn_dtype_is(dtype, TN_NARROW_SIGNED)) tn_element_set_int(dtype, data, i, (int64_t)bits);
  }
  return (map_case){.dtype = dtype, .inputs = {data, data}, .count = count};
}

static void compare(const map_case *c, tn_dtype to, const char *actual, const char *expected,
                    variant v) {
  size_t size = (size_t)tn_dtype_size(to);
  if (memcmp(actual, expected, (size_t)c->count * size) == 0) return;
  for (int64_t i = 0; i < c->count; i++) {
    if (memcmp(actual + i * size, expected + i * size, size) == 0) continue;
    double got = tn_element_as_double(to, actual, i);
    double wanted = tn_element_as_double(to, expected, i);
    if (isnan(got) && isnan(wanted)) continue;
    fail_msg("%s %a (sample %" PRId64 ") to %s on %s with %d lanes is %a, not %a",
             tn_dtype_name(c->dtype), tn_element_as_double(c->dtype, c->inputs[0], i), i,
             tn_dtype_name(to), v.target, v.lanes, got, wanted);
  }
}

static void check_casts_from(tn_arena *arena, tn_dtype from) {
  map_case c = make_samples(arena, from);
  void *expected[TN_DTYPE_END] = {0};
  for (tn_dtype to = TN_NO_DTYPE; to < TN_DTYPE_END; to++) {
    if (!tn_dtype_is(to, TN_ANY_NUMBER)) continue;
    TN_PUSH(arena, c.ops, (tn_elementwise){TN_OP_CAST, from, to, {0}});
    expected[to] = TN_NEW_ARRAY(arena, int64_t, c.count);
    tn_elements_cast(to, expected[to], from, c.inputs[0], c.count);
  }
  for (int v = 0; v < TN_COUNT_OF(variants); v++) {
    void **outputs = run_map(arena, variants[v], &c);
    for (int k = 0; outputs && k < c.ops.count; k++) {
      tn_dtype to = c.ops.items[k].result_dtype;
      compare(&c, to, outputs[k], expected[to], variants[v]);
    }
  }
}

static void casts_match_the_reference(tn_arena *arena) {
  for (tn_dtype from = TN_NO_DTYPE; from < TN_DTYPE_END; from++) {
    tn_arena *scratch = tn_arena_child(arena);
    if (tn_dtype_is(from, TN_ANY_NUMBER)) check_casts_from(scratch, from);
    tn_arena_destroy(scratch);
  }
}

static void bitcasts_of_narrow_types_keep_the_low_bits(tn_arena *arena) {
  map_case c = make_samples(arena, TN_F4E2M1);
  TN_PUSH(arena, c.ops, (tn_elementwise){TN_OP_BITCAST, TN_F4E2M1, TN_I4, {0}});
  const int8_t *output = run_map(arena, variants[1], &c)[0];
  for (int code = 0; code < 16; code++) assert_int_equal(output[code], code < 8 ? code : code - 16);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(casts_match_the_reference),
      TN_TEST(bitcasts_of_narrow_types_keep_the_low_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
