// The checker must pass what is right, and say so when it is given something wrong.
#include "check/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "check/compare.h"
#include "check/inputs.h"
#include "check/shapes.h"
#include "ir/graph_text.h"
#include "tests/support/test.h"

enum { COUNT = 101 };

static tn_graph *parse(tn_arena *arena, const char *source) {
  return tn_graph_parse(arena, source, strlen(source));
}

// The verdict on the float32 reference with its last element replaced.
static tn_verdict judge_last(tn_arena *arena, double truth_last, float actual_last) {
  double truth[COUNT];
  float reference[COUNT];
  float actual[COUNT];
  for (int i = 0; i < COUNT; i++) {
    truth[i] = i == COUNT - 1 ? truth_last : i == 0 ? 1e30 / 3 : sin(i);
    actual[i] = reference[i] = (float)truth[i];
  }
  actual[COUNT - 1] = actual_last;
  tn_expectation expected = tn_expect(arena, "y", &(tn_tensor){TN_F64, 1, {COUNT}, truth},
                                      &(tn_tensor){TN_F32, 1, {COUNT}, reference});
  tn_finding finding = {0};
  tn_compare(arena, &expected, &(tn_tensor){TN_F32, 1, {COUNT}, actual}, &finding);
  if (finding.reason) assert_non_null(strstr(finding.reason, "output 'y' at [100]"));
  return finding.verdict;
}

static void one_bad_float_shows(tn_arena *arena) {
  assert_int_equal(judge_last(arena, 0.5, 0.5000002F), TN_AGREE);
  assert_int_equal(judge_last(arena, 0.5, 0.50001F), TN_MISMATCH);
  assert_int_equal(judge_last(arena, 0.5, NAN), TN_MISMATCH);
  assert_int_equal(judge_last(arena, NAN, NAN), TN_AGREE);
  assert_int_equal(judge_last(arena, NAN, 0), TN_MISMATCH);
  assert_int_equal(judge_last(arena, INFINITY, -INFINITY), TN_MISMATCH);
  assert_int_equal(judge_last(arena, 1e39, 3e38F), TN_INCONCLUSIVE);
}

static tn_verdict judge(tn_arena *arena, tn_tensor truth, tn_tensor actual) {
  tn_expectation expected = tn_expect(arena, "y", &truth, &truth);
  tn_finding finding = {0};
  tn_compare(arena, &expected, &actual, &finding);
  return finding.verdict;
}

static void integers_and_shapes_are_exact(tn_arena *arena) {
  tn_tensor x = {TN_I64, 1, {1}, &(int64_t){INT64_MAX}};
  assert_int_equal(judge(arena, x, x), TN_AGREE);
  assert_int_equal(judge(arena, x, (tn_tensor){TN_I64, 1, {1}, &(int64_t){INT64_MAX - 1}}),
                   TN_MISMATCH);
  assert_int_equal(judge(arena, x, (tn_tensor){TN_I64, 2, {1, 1}, x.data}), TN_MISMATCH);
  tn_tensor nan = {TN_F64, 1, {1}, &(double){NAN}};
  assert_int_equal(judge(arena, nan, nan), TN_INCONCLUSIVE);
}

static void shapes_satisfy_guards(tn_arena *arena) {
  tn_graph *graph = parse(arena,
                          "func @main(%x: f32[n, c, h]) {\n"
                          "guard c == 3\nguard h % 32 == 0\nguard 40 <= h\nreturn %x }");
  tn_shape_list shapes = tn_choose_shapes(arena, graph, &(tn_tensor){0});
  int accepted = 0;
  bool has_empty = false;
  for (int k = 0; k < shapes.count; k++) {
    const int64_t *values = shapes.items[k];
    accepted += values[1] == 3 && values[2] % 32 == 0 && values[2] >= 40;
    has_empty |= values[0] == 0;
  }
  assert_true(accepted >= 5 && has_empty);
  assert_int_equal(accepted, shapes.count - 1);
}

static void indices_fit_their_table(tn_arena *arena) {
  tn_graph *graph = parse(arena,
                          "func @main(%table: f32[50], %ids: i32[999], %mask: i64[999]) {\n"
                          "%at = cast %ids : i64[999]\n"
                          "%y = gather %table, %at map=[?] : f32[999]\nreturn %y }");
  const tn_tensor *inputs = tn_generate_inputs(arena, graph, NULL, (tn_tensor[3]){0}, 1);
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
      tn_check(arena, parse(arena, reference), &(tn_check_options){.model = path});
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
      TN_TEST(one_bad_float_shows),     TN_TEST(integers_and_shapes_are_exact),
      TN_TEST(shapes_satisfy_guards),   TN_TEST(indices_fit_their_table),
      TN_TEST(whole_models_are_judged),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
