#include "tests/support/test.h"

#include <string.h>

typedef struct running_test {
  tn_test_body body;
  tn_arena *arena;
} running_test;

static void run_body(void *argument) {
  running_test *test = argument;
  test->body(test->arena);
}

void tn_test_run(void **state) {
  tn_diag diag = {0};
  running_test test = {*(tn_test_body *)*state, tn_arena_create(&diag)};
  assert_non_null(test.arena);
  tn_status status = tn_try(&diag, run_body, &test);
  tn_arena_destroy(test.arena);
  if (status != TN_OK) fail_msg("raised: %s", diag.message);
}

void tn_expect_raise(tn_arena *arena, void (*body)(void *), void *argument, tn_status status,
                     const char *fragment) {
  tn_diag *diag = tn_arena_diag(arena);
  assert_int_equal(tn_try(diag, body, argument), status);
  if (!strstr(diag->message, fragment)) fail_msg("'%s' is not in '%s'", fragment, diag->message);
}
