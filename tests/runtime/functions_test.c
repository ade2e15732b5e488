// Registering the functions of custom operators.
#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/text/text.h"
#include "tests/support/compiled.h"

#define MISSING                                                                           \
  "lround: the function 'lround' is missing; register it, or load a library that has it " \
  "(--library)"

static tn_compiled compile(tn_arena *arena) {
  static const char source[] =
      "func @main() {\n"
      "  %y = extern call=\"lround\"(f64 2.5) -> result 0 : i64[]\n"
      "  return %y\n"
      "}";
  tn_builder b = tn_builder_open(tn_graph_parse(arena, source, strlen(source))->main);
  return tn_test_compile(&b, 3);
}

static long truncate_to_long(double x) {
  return (long)x;
}

static void set(tenon_context *context, const char *name, long (*function)(double)) {
  assert_int_equal(tenon_context_set_function(context, name, (tenon_function)function, NULL),
                   TENON_OK);
}

static void gives(tn_compiled c, int64_t expected) {
  tn_test_run_model(c);
  tn_expect_output(c, 0, &expected, 1);
}

static void a_library_fills_only_what_is_missing(tn_arena *arena) {
  tn_compiled c = compile(arena);
  tn_expect_refusal(c, MISSING);
  set(c.context, "other", truncate_to_long);
  tn_expect_refusal(c, MISSING);
  set(c.context, "lround", truncate_to_long);
  assert_int_equal(tenon_context_load_library(c.context, "libm.so.6", NULL), TENON_OK);
  gives(c, 2);
  set(c.context, "lround", NULL);
  tn_expect_refusal(c, MISSING);
  assert_int_equal(tenon_context_load_library(c.context, "libm.so.6", NULL), TENON_OK);
  gives(c, 3);
}

static void wrong_calls_are_refused(tn_arena *arena) {
  tenon_context *context = compile(arena).context;
  tenon_error error;
  assert_int_equal(tenon_context_set_function(NULL, "f", NULL, NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_context_set_function(context, NULL, NULL, NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_context_load_library(context, NULL, NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_context_load_library(context, "", NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_context_load_library(context, "libabsent.so", &error), TENON_IO_ERROR);
  assert_non_null(strstr(error.message, "libabsent.so"));
}

typedef struct ledger {
  int live;
  bool refuses;
} ledger;

static void *allocate(void *state, size_t size) {
  ledger *l = state;
  l->live += !l->refuses;
  return l->refuses ? NULL : aligned_alloc(64, size);
}

static void release(void *state, void *memory) {
  ((ledger *)state)->live--;
  free(memory);
}

static size_t heap_in_call;

static long note_heap(double x) {
  heap_in_call = mallinfo2().uordblks;
  return lround(x);
}

static void each_context_has_its_own_and_a_call_allocates_nothing(tn_arena *arena) {
  tn_compiled first = compile(arena), second = {.model = first.model};
  set(first.context, "lround", truncate_to_long);
  ledger l = {0};
  tenon_allocator allocator = {allocate, release, &l};
  tenon_context_options options = {sizeof options, .allocator = &allocator};
  assert_int_equal(tenon_context_create(first.model, &options, &second.context, NULL), TENON_OK);
  tn_expect_refusal(second, MISSING);

  l.refuses = true;
  assert_int_equal(tenon_context_load_library(second.context, "libm.so.6", NULL), TENON_NO_MEMORY);
  l.refuses = false;
  set(second.context, "lround", note_heap);
  gives(second, 3);
  l.refuses = true;
  size_t heap = mallinfo2().uordblks;
  gives(second, 3);
  assert_int_equal(heap_in_call, heap);
  gives(first, 2);
  tenon_context_destroy(second.context);
  assert_int_equal(l.live, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(a_library_fills_only_what_is_missing),
      TN_TEST(wrong_calls_are_refused),
      TN_TEST(each_context_has_its_own_and_a_call_allocates_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
