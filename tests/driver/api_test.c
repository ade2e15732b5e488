// The compiler's public API, through its shared library.
#include <fenv.h>
#include <pthread.h>
#include <string.h>

#include "base/system/file.h"
#include "driver/tenon_compiler.h"
#include "tests/support/compiled.h"

#define KARATE TN_TESTS_DIR "/../examples/karate/model.onnx"
#define SGEMM TN_TESTS_DIR "/../examples/sgemm/"

static tenon_error error;

static void destroy(void *compiler) {
  tenon_compiler_destroy(compiler);
}

static tenon_compiler *create(tn_arena *arena) {
  tenon_compiler *compiler;
  assert_int_equal(tenon_compiler_create(&compiler, NULL), TENON_OK);
  tn_arena_defer(arena, destroy, compiler);
  return compiler;
}

static const char *new_path(tn_arena *arena, const char *name) {
  return tn_arena_format(arena, "%s/%s", tn_temporary_folder(arena), name);
}

static void succeeds(tenon_status status) {
  if (status != TENON_OK) fail_msg("%s", error.message);
}

static void fails(tenon_status status, tenon_status expected, const char *fragment) {
  assert_int_equal(status, expected);
  if (!strstr(error.message, fragment)) fail_msg("%s", error.message);
}

static tn_text compile(tn_arena *arena, const tenon_compiler *compiler, const char *model) {
  const char *output = new_path(arena, "model.tenon");
  succeeds(tenon_compile(compiler, model, output, &error));
  return tn_read_file(arena, output);
}

static bool same(tn_text a, tn_text b) {
  return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

static void negate_first(const float *a, int rows, float *c) {
  for (int row = 0; row < rows; row++) c[row] = -a[(size_t)row * 2];
}

static void options_are_copied_and_take_effect(tn_arena *arena) {
  const char *operators = new_path(arena, "first.ops");
  tn_text text = {.arena = arena};
  tn_text_printf(&text,
                 "operator org.example.Sgemm input a: f32[m, 2] input b: f32[2, 1]\n"
                 "output c: f32[m, 1] call negate_first(a, int m, c)");
  tn_write_file(operators, &text);

  tenon_compiler *compiler = create(arena);
  char name[] = "rows";
  float b[] = {10, 100};
  succeeds(tenon_compiler_add_operators(compiler, operators, &error));
  succeeds(tenon_compiler_set_shape(compiler, "b", 0, NULL, NULL, &error));
  succeeds(
      tenon_compiler_set_constant(compiler, "b", TENON_FLOAT32, 2, (int64_t[]){2, 1}, b, &error));
  succeeds(tenon_compiler_set_shape(compiler, "a", 2, (const char *[]){name, NULL},
                                    (int64_t[]){0, 2}, &error));
  succeeds(tenon_compiler_set_dim(compiler, name, 7, 7, &error));
  succeeds(tenon_compiler_set_dim(compiler, name, 1, 2, &error));
  name[0] = 'x';
  b[0] = 0;
  tn_text artifact = compile(arena, compiler, SGEMM "model.onnx");

  tn_compiled c = tn_test_open(arena, artifact.bytes, artifact.size);
  assert_int_equal(tenon_model_input_count(c.model), 1);
  assert_string_equal(tenon_port_extent_name(tenon_model_input(c.model, 0), 0), "rows");
  succeeds(
      tenon_context_set_function(c.context, "negate_first", (tenon_function)negate_first, &error));
  const float a[] = {1, 2, 3, 4, 5, 6};
  tn_test_bind(c, "a", a, (int64_t[]){2, 2});
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(float, 210, 430));
  tn_expect_output(c, 1, TN_ITEMS(float, -1, -3));
  tn_test_bind(c, "a", a, (int64_t[]){3, 2});
  fails(tenon_run(c.context, &error), TENON_INVALID_ARGUMENT, "'rows'");
}

typedef struct job {
  const tenon_compiler *compiler;
  const char *output;
  tenon_status status;
} job;

static void *run_job(void *argument) {
  job *j = argument;
  j->status = tenon_compile(j->compiler, KARATE, j->output, NULL);
  return NULL;
}

static void threads_share_a_compiler(tn_arena *arena) {
  tenon_compiler *compiler = create(arena);
  job other = {compiler, .output = new_path(arena, "other.tenon")};
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, run_job, &other), 0);
  tn_text own = compile(arena, compiler, KARATE);
  pthread_join(thread, NULL);
  assert_int_equal(other.status, TENON_OK);
  assert_true(same(own, tn_read_file(arena, other.output)));

  assert_true(same(own, compile(arena, NULL, KARATE)));
  succeeds(tenon_compiler_set_level(compiler, 0, &error));
  assert_false(same(own, compile(arena, compiler, KARATE)));
}

static void the_hosts_rounding_stays_its_own(tn_arena *arena) {
  const char *model = new_path(arena, "third.tir");
  tn_text text = {.arena = arena};
  tn_text_printf(&text, "%s",
                 "func @main() {\n%a = const 1 : f32[]\n%b = const 3 : f32[]\n"
                 "%c = div %a, %b : f32[]\nreturn %c }");
  tn_write_file(model, &text);
  fesetround(FE_DOWNWARD);
  tn_text artifact = compile(arena, NULL, model);
  assert_int_equal(fegetround(), FE_DOWNWARD);
  fesetround(FE_TONEAREST);
  tn_compiled c = tn_test_open(arena, artifact.bytes, artifact.size);
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(float, 0x1.555556p-2F));
}

static void failures_have_a_status_and_a_cause(tn_arena *arena) {
  const tenon_status invalid = TENON_INVALID_ARGUMENT;
  tenon_compiler *compiler = create(arena);
  fails(tenon_compiler_set_level(compiler, 4, &error), invalid, "level");
  fails(tenon_compiler_set_precision(compiler, "f8", &error), invalid, "f32, bf16, int8 or int4");
  fails(tenon_compiler_set_dim(compiler, "n", 2, 1, &error), invalid, "'n': a range");
  fails(tenon_compiler_set_dim(NULL, "n", 1, 1, &error), invalid, "NULL");
  fails(tenon_compiler_set_shape(compiler, "x", 13, NULL, NULL, &error), invalid, "rank");
  fails(tenon_compiler_set_shape(compiler, "x", 1, NULL, NULL, &error), invalid, "sizes are NULL");
  fails(tenon_compiler_set_constant(compiler, "x", 99, 0, NULL, "", &error), invalid, "type");
  fails(tenon_compiler_set_constant(compiler, "x", TENON_INT8, 0, NULL, NULL, &error), invalid,
        "data is NULL");
  const int64_t huge[] = {1 << 30, 1 << 30, 1 << 30};
  fails(tenon_compiler_set_constant(compiler, "x", TENON_INT8, 3, huge, "", &error), invalid,
        "too many");

  const char *output = new_path(arena, "model.tenon");
  succeeds(tenon_compile(compiler, KARATE, output, &error));
  tn_text before = tn_read_file(arena, output);
  fails(tenon_compile(compiler, NULL, output, &error), invalid, "NULL");
  fails(tenon_compile(compiler, SGEMM "absent.onnx", output, &error), TENON_IO_ERROR,
        "absent.onnx");
  fails(tenon_compile(compiler, tn_arena_format(arena, "%03000d", 0), output, &error),
        TENON_IO_ERROR, "File name too long");
  fails(tenon_compile(compiler, SGEMM "sgemm.c", output, &error), invalid, "sgemm.c");
  fails(tenon_compile(compiler, SGEMM "model.onnx", output, &error), TENON_UNSUPPORTED,
        "org.example.Sgemm");
  succeeds(tenon_compiler_set_target(compiler, "abacus", &error));
  assert_int_not_equal(tenon_compile(compiler, KARATE, output, &error), TENON_OK);
  assert_non_null(strstr(error.message, "abacus"));
  assert_true(same(before, tn_read_file(arena, output)));
  fails(tenon_compile(NULL, output, output, &error), invalid, "would overwrite the input");
  compiler = create(arena);
  succeeds(tenon_compiler_add_operators(compiler, output, &error));
  fails(tenon_compile(compiler, KARATE, output, &error), invalid, "would overwrite the input");
  assert_true(same(before, tn_read_file(arena, output)));
}

static void a_cache_is_paired_when_compiling(tn_arena *arena) {
  tenon_compiler *compiler = create(arena);
  fails(tenon_compiler_find_caches(NULL, &error), TENON_INVALID_ARGUMENT, "NULL");
  succeeds(tenon_compiler_find_caches(compiler, &error));
  fails(tenon_compiler_add_cache(compiler, "x", NULL, &error), TENON_INVALID_ARGUMENT, "NULL");
  char name[] = "absent";
  succeeds(tenon_compiler_add_cache(compiler, name, name, &error));
  name[0] = '\0';
  fails(tenon_compile(compiler, KARATE, new_path(arena, "model.tenon"), &error),
        TENON_INVALID_ARGUMENT, "--cache: no input is called 'absent'");
}

static void unwanted_results_are_named_when_compiling(tn_arena *arena) {
  const char *output = new_path(arena, "model.tenon");
  tenon_compiler *compiler = create(arena);
  succeeds(tenon_compiler_keep_output(compiler, "absent[0]", &error));
  fails(tenon_compile(compiler, KARATE, output, &error), TENON_INVALID_ARGUMENT,
        "--keep: no output is called 'absent'");
  succeeds(tenon_compiler_add_padding(compiler, "absent", &error));
  fails(tenon_compile(compiler, KARATE, output, &error), TENON_INVALID_ARGUMENT,
        "--padding: no input is called 'absent'");
}

static void specializations_share_a_context_and_a_fixed_workspace(tn_arena *arena) {
  const char *model = TN_TESTS_DIR "/cases/field/if_squeeze_reaches_output/model.onnx";
  tenon_compiler *compiler = create(arena);
  succeeds(tenon_compiler_set_dim(compiler, "n", 1, 4, &error));
  succeeds(tenon_compiler_set_dim(compiler, "k", 1, 4, &error));
  tn_text artifact = compile(arena, compiler, model);
  tn_compiled c = tn_test_open(arena, artifact.bytes, artifact.size);
  assert_true(tenon_model_workspace_bytes(c.model, 1) >= 0);
  const float zeros[4] = {0};
  for (int64_t turn = 0; turn < 4; turn++) {
    int64_t columns = 1 + (turn % 2);
    tn_test_bind(c, "x", zeros, (int64_t[]){4 / columns, columns});
    tn_test_run_model(c);
    assert_int_equal(tenon_value_rank(tenon_output(c.context, 0)), columns);
    tn_expect_output(c, 0, TN_ITEMS(float, 0.5F, 0.5F, 0.5F, 0.5F));
  }
  fails(tenon_plan(c.context, NULL, NULL, NULL, &error), TENON_INVALID_ARGUMENT, "--like");

  succeeds(tenon_compiler_set_like(compiler, "x", 2, (int64_t[]){3, 3}, &error));
  artifact = compile(arena, compiler, model);
  c = tn_test_open(arena, artifact.bytes, artifact.size);
  assert_int_equal(tenon_port_rank(tenon_model_output(c.model, 0)), 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(options_are_copied_and_take_effect),
      TN_TEST(a_cache_is_paired_when_compiling),
      TN_TEST(unwanted_results_are_named_when_compiling),
      TN_TEST(specializations_share_a_context_and_a_fixed_workspace),
      TN_TEST(threads_share_a_compiler),
      TN_TEST(the_hosts_rounding_stays_its_own),
      TN_TEST(failures_have_a_status_and_a_cause),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
