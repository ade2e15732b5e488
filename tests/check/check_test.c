// The checker must pass what is right, and say so when it is given something wrong.
#include "check/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "check/cases/inputs.h"
#include "check/cases/shapes.h"
#include "check/oracle/compare.h"
#include "ir/text/text.h"
#include "tests/support/test.h"

enum { COUNT = 101 };

static tn_graph *parse(tn_arena *arena, const char *source) {
  return tn_graph_parse(arena, source, strlen(source));
}

// How the float32 reference fits, with its last element replaced.
static tn_fit fit_of_last(tn_arena *arena, double truth_last, float actual_last) {
  double truth[COUNT];
  float reference[COUNT];
  float actual[COUNT];
  for (int i = 0; i < COUNT; i++) {
    truth[i] = i == COUNT - 1 ? truth_last : i == 0 ? 1e30 / 3 : sin(i);
    actual[i] = reference[i] = (float)truth[i];
  }
  actual[COUNT - 1] = actual_last;
  tn_expectation expected = tn_expect(arena, &(tn_tensor){TN_F64, 1, {COUNT}, truth},
                                      &(tn_tensor){TN_F32, 1, {COUNT}, reference}, false, false);
  tn_comparison comparison = tn_compare(&expected, &(tn_tensor){TN_F32, 1, {COUNT}, actual});
  if (comparison.fit != TN_CLOSE) assert_int_equal(comparison.element, COUNT - 1);
  return comparison.fit;
}

static void one_bad_float_shows(tn_arena *arena) {
  assert_int_equal(fit_of_last(arena, 0.5, 0.5000002F), TN_CLOSE);
  assert_int_equal(fit_of_last(arena, 0.5, 0.50001F), TN_WRONG);
  assert_int_equal(fit_of_last(arena, 0.5, NAN), TN_WRONG);
  assert_int_equal(fit_of_last(arena, NAN, NAN), TN_CLOSE);
  assert_int_equal(fit_of_last(arena, NAN, 0), TN_WRONG);
  assert_int_equal(fit_of_last(arena, INFINITY, -INFINITY), TN_WRONG);
  assert_int_equal(fit_of_last(arena, 1e39, INFINITY), TN_AMPLIFIED);
}

static tn_fit fit_of(tn_arena *arena, tn_tensor truth, tn_tensor actual, bool is_exact) {
  tn_expectation expected = tn_expect(arena, &truth, &truth, is_exact, false);
  return tn_compare(&expected, &actual).fit;
}

static void integers_shapes_and_moved_data_are_exact(tn_arena *arena) {
  tn_tensor x = {TN_I64, 1, {1}, &(int64_t){INT64_MAX}};
  assert_int_equal(fit_of(arena, x, x, false), TN_CLOSE);
  assert_int_equal(fit_of(arena, x, (tn_tensor){TN_I64, 1, {1}, &(int64_t){INT64_MAX - 1}}, false),
                   TN_WRONG);
  assert_int_equal(fit_of(arena, x, (tn_tensor){TN_I64, 2, {1, 1}, x.data}, false), TN_WRONG);
  tn_tensor nan = {TN_F64, 1, {1}, &(double){NAN}};
  assert_int_equal(fit_of(arena, nan, nan, false), TN_ALL_NAN);

  tn_tensor moved = {TN_F32, 1, {2}, (float[]){0.1F, 0.0F}};
  tn_tensor nudged = {TN_F32, 1, {2}, (float[]){nextafterf(0.1F, 1), 0.0F}};
  assert_int_equal(fit_of(arena, moved, nudged, false), TN_CLOSE);
  assert_int_equal(fit_of(arena, moved, nudged, true), TN_WRONG);
  assert_int_equal(fit_of(arena, moved, (tn_tensor){TN_F32, 1, {2}, (float[]){0.1F, -0.0F}}, true),
                   TN_WRONG);
}

static void shapes_satisfy_guards(tn_arena *arena) {
  tn_graph *graph = parse(arena,
                          "func @main(%x: f32[n, c, h]) {\n"
                          "guard c == 3\nguard h % 32 == 0\nguard 40 <= h\nreturn %x }");
  tn_shape_search search = tn_start_shape_search(arena, graph, &(tn_tensor){0});
  tn_shape_list shapes = tn_choose_shapes(&search);
  uint64_t batches = 0;
  for (int k = 0; k < shapes.count; k++) {
    const int64_t *values = shapes.items[k];
    assert_true(values[1] == 3 && values[2] % 32 == 0 && values[2] >= 40);
    batches |= UINT64_C(1) << values[0];
  }
  for (const int *size = (int[]){0, 1, 7, 15, 16, 17, 31, 49, -1}; *size >= 0; size++)
    assert_true(batches >> *size & 1);
  assert_int_not_equal(tn_refused_shape(&search)[1], 3);
}

static void indices_fit_their_table(tn_arena *arena) {
  tn_graph *graph = parse(arena,
                          "func @main(%table: f32[50], %ids: i32[999], %mask: i64[999]) {\n"
                          "%at = cast %ids : i64[999]\n"
                          "%y = gather %table, %at map=[?] : f32[999]\nreturn %y }");
  const tn_tensor *inputs = tn_generate_inputs(arena, graph, NULL, (tn_tensor[3]){0}, TN_SMOOTH, 1);
  uint64_t ids = 0;
  uint64_t masks = 0;
  for (int i = 0; i < 999; i++) {
    ids |= UINT64_C(1) << ((int32_t *)inputs[1].data)[i];
    masks |= UINT64_C(1) << ((int64_t *)inputs[2].data)[i];
  }
  assert_int_equal(ids, (UINT64_C(1) << 50) - 1);
  assert_int_equal(masks, 3);
}

static void remove_file(void *path) {
  unlink(path);
}

// The levels are compiled from one text and held against another.
static void check_gives(tn_arena *arena, const char *reference, const char *compiled,
                        tn_verdict verdict, const char *fragment) {
  char *path = tn_arena_format(arena, "/tmp/tenon-check-XXXXXX.tir");
  assert_int_equal(close(mkstemps(path, 4)), 0);
  tn_arena_defer(arena, remove_file, path);
  tn_text text = {.arena = arena};
  tn_text_printf(&text, "%s", compiled);
  tn_write_file(path, &text);
  tn_check_report report =
      tn_check(arena, parse(arena, reference), &(tn_check_options){.model = path, .seconds = 60});
  tn_text table = {.arena = arena};
  tn_check_print(&table, &report);
  if (report.verdict != verdict || !strstr(table.bytes, fragment)) fail_msg("%s", table.bytes);
}

#define MODEL(guard, scale)                              \
  "func @main(%x: f32[n, 40], %w: f32[40, m]) {\n" guard \
  "\n%p = matmul %x, %w : f32[n, m]\n%s = const " scale  \
  " : f32[]"                                             \
  "\n%y = mul %p, %s : f32[n, m]\nreturn %y }"

static void whole_models_are_judged(tn_arena *arena) {
  const char *model = MODEL("guard 2 <= n", "3");
  check_gives(arena, model, model, TN_AGREE, "verdict: agree");
  check_gives(arena, model, MODEL("guard 2 <= n", "3.001"), TN_MISMATCH, "the truth is");
  check_gives(arena, model, MODEL("", "3"), TN_MISMATCH, "only the reference refuses");
  check_gives(arena, MODEL("guard 0", "3"), MODEL("guard 0", "3"), TN_INCONCLUSIVE, "refused");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(one_bad_float_shows),     TN_TEST(integers_shapes_and_moved_data_are_exact),
      TN_TEST(shapes_satisfy_guards),   TN_TEST(indices_fit_their_table),
      TN_TEST(whole_models_are_judged),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
