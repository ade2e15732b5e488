// Writing artifacts to files.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system/file.h"
#include "tests/support/compiled.h"

enum { LENGTH = 1 << 14 };

typedef struct job {
  tn_graph *graph;
  tn_codegen_options options;
  const char *path;
} job;

// y = (x + w) * w, where w is 0, 1, 2, ... in two constants that share misaligned data.
static job make_job(tn_arena *arena, const char *path) {
  char *data = (char *)tn_arena_alloc(arena, LENGTH + 1, sizeof(int32_t)) + 1;
  for (int32_t k = 0; k < LENGTH; k++) memcpy(data + (k * sizeof k), &k, sizeof k);
  tn_tensor w = {TN_I32, 1, {LENGTH}, data};
  tn_builder *b = tn_test_graph(arena);
  tn_value *sum = tn_add(b, tn_test_input(b, "x", (tn_type){.dtype = TN_I32}), tn_constant(b, &w));
  tn_test_output(b, "y", tn_mul(b, sum, tn_constant(b, &w)));
  return (job){b->graph, tn_test_optimize(b, 0), path};
}

static void save(void *argument) {
  const job *j = argument;
  tn_codegen_to_file(j->graph, &j->options, j->path);
}

static char *make_folder(tn_arena *arena) {
  char *folder = tn_arena_format(arena, "artifact_test.XXXXXX");
  assert_non_null(mkdtemp(folder));
  return folder;
}

// Fails if anything but the one file is there.
static void remove_folder(const char *folder, const char *path) {
  assert_int_equal(unlink(path), 0);
  assert_int_equal(rmdir(folder), 0);
}

static void a_file_runs_even_once_replaced(tn_arena *arena) {
  const char *folder = make_folder(arena);
  job j = make_job(arena, tn_arena_format(arena, "%s/model.tenon", folder));
  save(&j);
  tn_text file = tn_read_file(arena, j.path);
  size_t size;
  const void *bytes = tn_codegen_to_memory(j.graph, &j.options, &size);
  assert_int_equal(file.size, size);
  assert_memory_equal(file.bytes, bytes, size);
  assert_in_range(size, LENGTH * sizeof(int32_t), LENGTH * sizeof(int32_t) * 3 / 2);

  tn_compiled c;
  assert_int_equal(tenon_model_open(j.path, TN_FLAGS(TENON_VERIFY_WEIGHTS), &c.model, NULL),
                   TENON_OK);
  assert_int_equal(tenon_context_create(c.model, NULL, &c.context, NULL), TENON_OK);
  tn_builder *other = tn_test_graph(arena);
  tn_test_output(other, "y", tn_scalar(other, TN_F32, 1));
  save(&(job){other->graph, tn_test_optimize(other, 0), j.path});
  remove_folder(folder, j.path);

  int32_t x = 2, *expected = TN_NEW_ARRAY(arena, int32_t, LENGTH);
  for (int32_t k = 0; k < LENGTH; k++) expected[k] = (x + k) * k;
  tn_test_bind(c, "x", &x, NULL);
  tn_test_run_model(c);
  tn_expect_output(c, 0, expected, LENGTH);
  tenon_context_destroy(c.context);
  tenon_model_close(c.model);
}

static void a_failed_write_leaves_the_old_file(tn_arena *arena) {
  const char *folder = make_folder(arena);
  tn_arena *compilation = tn_arena_child(arena);
  const char *path = tn_arena_format(arena, "%s/model.tenon", folder);
  job j = make_job(compilation, path);
  tn_text old = {.arena = arena};
  tn_text_printf(&old, "old");
  tn_write_file(path, &old);

  struct rlimit limit;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
  signal(SIGXFSZ, SIG_IGN);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LENGTH, limit.rlim_max}), 0);
  tn_status status = tn_try(tn_arena_diag(arena), save, &j);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
  assert_int_equal(status, TN_IO_ERROR);
  assert_non_null(strstr(tn_arena_diag(arena)->message, path));
  tn_arena_destroy(compilation);

  assert_string_equal(tn_read_file(arena, path).bytes, "old");
  remove_folder(folder, path);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(a_file_runs_even_once_replaced),
      TN_TEST(a_failed_write_leaves_the_old_file),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
