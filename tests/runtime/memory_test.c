// Whose memory a run uses: the host's allocator, its workspace and its buffers.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/movement/selection.h"
#include "ir/graph/build/iterate.h"
#include "ir/graph/kv_cache.h"
#include "tests/support/compiled.h"

enum { MOST_ROWS = 40, WIDTH = 3, SUMS = 0, RUNNING = 1, POSITIVES = 2, OUTPUTS = 3 };

typedef struct ledger {
  int calls;
  int failing_call;  // From 1; 0 for none.
  bool is_exhausted;
  int live;
} ledger;

static void *allocate(void *state, size_t size) {
  ledger *l = state;
  if (++l->calls == l->failing_call || l->is_exhausted) return NULL;
  l->live++;
  return memset(aligned_alloc(64, size), 0xa5, size);
}

static void release(void *state, void *memory) {
  ((ledger *)state)->live--;
  free(memory);
}

static void add_row(tn_trip *trip, void *x) {
  tn_builder *b = trip->builder;
  trip->carried[0] = tn_add(b, trip->carried[0], tn_pick(b, x, 0, tn_trip_index(trip)));
  tn_trip_stack(trip, trip->carried[0]);
}

typedef struct artifact {
  const void *bytes;
  size_t size;
} artifact;

// From x[n, 3] and start[3]: the sums of x's columns, their running sums, and where x is positive.
static artifact compile_sums(tn_arena *arena, int64_t most_rows) {
  tn_builder *b = tn_test_graph(arena);
  const tn_dim *n = tn_dim_symbol(b->graph->dims, "n", (tn_range){0, most_rows});
  TN_PUSH(arena, b->region->binds, n);
  tn_value *x = tn_test_input(b, "x", (tn_type){TN_F32, 2, {n, tn_extent(b, WIDTH)}});
  tn_value *start = tn_test_input(b, "start", (tn_type){TN_F32, 1, {tn_extent(b, WIDTH)}});
  tn_value **sums = tn_iterate(b, &(tn_iteration){.limit = tn_dim_scalar(b, n),
                                                  .carried = &start,
                                                  .carried_count = 1,
                                                  .body = add_row,
                                                  .state = x});
  tn_test_output(b, "sums", sums[0]);
  tn_test_output(b, "running", sums[1]);
  tn_value *is_positive = tn_lt(b, tn_scalar_like(b, x, 0), x);
  tn_test_output(b, "positives", tn_find_true(b, tn_flatten(b, is_positive), "count"));
  tn_codegen_options options = tn_test_optimize(b, 3);
  artifact file;
  file.bytes = tn_codegen_to_memory(b->graph, &options, &file.size);
  return file;
}

// Even rows are 1, 2, 3, and odd ones -1, 0, 1.
static const float *rows(void) {
  static float x[MOST_ROWS + 1][WIDTH];
  for (int r = 0; r <= MOST_ROWS; r++)
    for (int c = 0; c < WIDTH; c++) x[r][c] = (float)(c + (r % 2 ? -1 : 1));
  return x[0];
}

static const float zeros[WIDTH];

static tenon_status bind_rows(tenon_context *context, int64_t n) {
  return tenon_bind(context, "x", TENON_FLOAT32, 2, (int64_t[]){n, WIDTH}, NULL, rows(), NULL);
}

static tenon_status bind_start(tenon_context *context, const void *start) {
  return tenon_bind(context, "start", TENON_FLOAT32, 1, (int64_t[]){WIDTH}, NULL, start, NULL);
}

// For an even number of rows, added `times` times.
static void expect_sums(tn_compiled c, int n, int times) {
  tn_expect_output(c, SUMS, TN_ITEMS(float, 0, (float)(n * times), (float)(2 * n * times)));
  assert_int_equal(tenon_value_shape(tenon_output(c.context, RUNNING))[0], n);
  assert_int_equal(tn_tensor_count(&tn_value_datum(tenon_output(c.context, POSITIVES))->data),
                   2 * n);
}

static void a_bounded_run_allocates_nothing(tn_arena *arena) {
  artifact file = compile_sums(arena, MOST_ROWS);
  tn_compiled c = tn_test_open(arena, file.bytes, file.size);
  size_t size = (size_t)tenon_model_workspace_bytes(c.model, 2);
  assert_in_range(size, sizeof(float[MOST_ROWS][WIDTH]), 4096);
  ledger l = {0};
  tenon_context_options options = {
      sizeof options, 2, .allocator = &(tenon_allocator){allocate, release, &l},
      .workspace = aligned_alloc(64, size), .workspace_bytes = size - 1};
  assert_int_equal(tenon_context_create(c.model, &options, &c.context, NULL),
                   TENON_INVALID_ARGUMENT);
  options.workspace_bytes = size;
  assert_int_equal(tenon_context_create(c.model, &options, &c.context, NULL), TENON_OK);

  l.failing_call = l.calls + 1;
  assert_int_equal(bind_start(c.context, zeros), TENON_OK);
  for (int n = 0; n <= MOST_ROWS; n += 2) {
    assert_int_equal(bind_rows(c.context, n), TENON_OK);
    tn_test_run_model(c);
    memset(options.workspace, 0xff, size);  // As another context might.
    expect_sums(c, n, 1);
  }
  assert_int_equal(l.calls + 1, l.failing_call);

  l.failing_call = 0;
  for (int times = 2; times < 5; times++) {
    assert_int_equal(bind_start(c.context, tenon_value_data(tenon_output(c.context, SUMS))),
                     TENON_OK);
    int before = l.calls;
    tn_test_run_model(c);
    assert_int_equal(l.calls, before);
    expect_sums(c, MOST_ROWS, times);
  }
  assert_int_equal(bind_rows(c.context, MOST_ROWS + 1), TENON_OK);
  tn_expect_refusal(c, "input 'x': dimension 0 is 41, but 'n' must be at most 40");
  tenon_context_destroy(c.context);
  assert_int_equal(l.live, 0);
  free(options.workspace);
}

static void an_unbounded_model_takes_no_workspace(tn_arena *arena) {
  artifact file = compile_sums(arena, TN_MAX_EXTENT);
  tn_compiled c = tn_test_open(arena, file.bytes, file.size);
  assert_int_equal(tenon_model_workspace_bytes(c.model, 1), -1);
  static _Alignas(64) char memory[4096];
  tenon_context_options options = {sizeof options, .workspace = memory,
                                   .workspace_bytes = sizeof memory};
  assert_int_equal(tenon_context_create(c.model, &options, &c.context, NULL),
                   TENON_INVALID_ARGUMENT);
}

#define TWICE_IF_SHORT(call)                        \
  do {                                              \
    tenon_status status = (call);                   \
    if (status == TENON_NO_MEMORY) status = (call); \
    assert_int_equal(status, TENON_OK);             \
  } while (0)

static void live_through_a_failure(artifact file, ledger *l) {
  tn_compiled c;
  tenon_model_options options = {sizeof options,
                                 .allocator = &(tenon_allocator){allocate, release, l}};
  TWICE_IF_SHORT(tenon_model_open_memory(file.bytes, file.size, &options, &c.model, NULL));
  TWICE_IF_SHORT(tenon_context_create(c.model, NULL, &c.context, NULL));
  float strided[2 * WIDTH] = {0};
  TWICE_IF_SHORT(tenon_bind(c.context, "start", TENON_FLOAT32, 1, (int64_t[]){WIDTH},
                            (int64_t[]){2}, strided, NULL));
  for (int n = 2; n <= MOST_ROWS; n *= 4) {
    TWICE_IF_SHORT(bind_rows(c.context, n));
    TWICE_IF_SHORT(tenon_run(c.context, NULL));
    tenon_context_release_workspace(c.context);
    expect_sums(c, n, 1);
  }
  const void *sums = tenon_value_data(tenon_output(c.context, SUMS));
  TWICE_IF_SHORT(bind_start(c.context, sums));
  TWICE_IF_SHORT(tenon_run(c.context, NULL));
  expect_sums(c, 32, 2);
  tenon_context_destroy(c.context);
  tenon_model_close(c.model);
}

static void any_allocation_may_fail(tn_arena *arena) {
  const int64_t bounds[] = {MOST_ROWS, TN_MAX_EXTENT};
  for (int k = 0; k < TN_COUNT_OF(bounds); k++) {
    artifact file = compile_sums(arena, bounds[k]);
    ledger l = {0};
    do {
      l = (ledger){.failing_call = l.failing_call + 1};
      live_through_a_failure(file, &l);
      assert_int_equal(l.live, 0);
    } while (l.calls >= l.failing_call);
    assert_in_range(l.calls, 15, 200);
  }
}

static tenon_status echo_words(tenon_context *context) {
  enum { COUNT = 300 };
  static char letters[COUNT];
  static tenon_string words[COUNT];
  for (size_t k = 0; k < COUNT; k++) words[k] = (tenon_string){letters, k};
  tenon_status status =
      tenon_bind(context, "words", TENON_STRING, 1, (int64_t[]){COUNT}, NULL, words, NULL);
  if (status == TENON_OK) status = tenon_run(context, NULL);
  const tenon_string *echo = status == TENON_OK ? tenon_value_data(tenon_output(context, 0)) : NULL;
  for (size_t k = 0; echo && k < COUNT; k++) assert_int_equal(echo[k].size, k);
  return status;
}

static void strings_come_from_the_allocator_too(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_test_output(b, "echo",
                 tn_test_input(b, "words", (tn_type){TN_STRING, 1, {tn_test_symbol(b, "n")}}));
  tn_compiled c = tn_test_compile(b, 3);
  ledger l = {0};
  tenon_context_options options = {sizeof options,
                                   .allocator = &(tenon_allocator){allocate, release, &l}};
  do {
    l = (ledger){.failing_call = l.failing_call + 1};
    TWICE_IF_SHORT(tenon_context_create(c.model, &options, &c.context, NULL));
    TWICE_IF_SHORT(echo_words(c.context));
    tenon_context_destroy(c.context);
    assert_int_equal(l.live, 0);
  } while (l.calls >= l.failing_call);
  assert_in_range(l.calls, 20, 200);
}

static void outputs_go_to_the_callers_buffers(tn_arena *arena) {
  artifact file = compile_sums(arena, TN_MAX_EXTENT);
  tn_compiled c = tn_test_open(arena, file.bytes, file.size);
  float state[WIDTH] = {0}, running[2][WIDTH];
  assert_int_equal(bind_start(c.context, state), TENON_OK);
  assert_int_equal(bind_rows(c.context, 2), TENON_OK);
  assert_int_equal(tenon_bind_output(c.context, SUMS, state, sizeof state, NULL), TENON_OK);
  assert_int_equal(tenon_bind_output(c.context, RUNNING, running, sizeof running, NULL), TENON_OK);
  for (int times = 1; times < 4; times++) {
    tn_test_run_model(c);
    expect_sums(c, 2, times);
    assert_ptr_equal(tenon_value_data(tenon_output(c.context, SUMS)), state);
    assert_memory_equal(running[1], state, sizeof state);
  }
  assert_int_equal(tenon_bind_output(c.context, RUNNING, running, sizeof running[0], NULL),
                   TENON_OK);
  tn_expect_refusal(c, "output 'running' has 24 bytes, but its buffer only 12");
  assert_int_equal(tenon_bind_output(c.context, RUNNING, state + 2, sizeof *state, NULL), TENON_OK);
  tn_expect_refusal(c, "the buffers of outputs 'sums' and 'running' overlap");
  assert_int_equal(tenon_bind_output(c.context, SUMS, (char *)state + 1, 8, NULL),
                   TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_bind_output(c.context, OUTPUTS, state, 8, NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_bind_output(c.context, RUNNING, NULL, 0, NULL), TENON_OK);
  memset(state, 0, sizeof state);
  tn_test_run_model(c);
  expect_sums(c, 2, 1);
}

// Reversing in place would read what it has written.
static void a_buffer_may_be_an_input_too(tn_arena *arena) {
  enum { COUNT = 1001 };
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = tn_test_input(b, "x", (tn_type){TN_I32, 1, {tn_test_symbol(b, "n")}});
  tn_test_output(b, "y", tn_reverse(b, x, 0));
  tn_compiled c = tn_test_compile(b, 3);
  int32_t values[COUNT + 2];
  for (int k = 0; k < COUNT + 2; k++) values[k] = k;
  tn_test_bind(c, "x", values, (int64_t[]){COUNT});
  assert_int_equal(tenon_bind_output(c.context, 0, values + 1, COUNT * sizeof *values, NULL),
                   TENON_OK);
  tn_test_run_model(c);
  for (int k = 0; k < COUNT; k++) assert_int_equal(values[1 + k], COUNT - 1 - k);
  assert_int_equal(values[COUNT + 1], COUNT + 1);
}

static void sizes_are_told_without_a_run(tn_arena *arena) {
  artifact file = compile_sums(arena, MOST_ROWS);
  tn_compiled c = tn_test_open(arena, file.bytes, file.size);
  int64_t x[] = {7, WIDTH}, running[2], positives[2], workspace;
  const int64_t *inputs[] = {x, (int64_t[]){WIDTH}};
  assert_int_equal(
      tenon_plan(c.context, inputs, (int64_t *[]){NULL, running, positives}, &workspace, NULL),
      TENON_OK);
  assert_memory_equal(running, x, sizeof x);
  assert_int_equal(positives[tenon_port_rank(tenon_model_output(c.model, POSITIVES)) - 1], -1);
  assert_int_equal(workspace, tenon_model_workspace_bytes(c.model, 0));
  x[0] = MOST_ROWS + 1;
  tenon_error error;
  assert_int_equal(tenon_plan(c.context, inputs, NULL, NULL, &error), TENON_INVALID_ARGUMENT);
  assert_string_equal(error.message, "input 'x': dimension 0 is 41, but 'n' must be at most 40");
}

static void the_planned_workspace_is_what_a_run_takes(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x =
      tn_test_input(b, "x", (tn_type){TN_F32, 2, {tn_test_symbol(b, "n"), tn_extent(b, WIDTH)}});
  tn_value *twice = tn_add(b, x, x);
  tn_test_output(b, "y", tn_concat(b, (tn_value *[]){twice, tn_add(b, twice, x)}, 2, 0));
  tn_compiled c = tn_test_compile(b, 1);
  for (int64_t n = 1; n < MOST_ROWS; n += 9) {
    int64_t y[2], workspace;
    assert_int_equal(bind_rows(c.context, n), TENON_OK);
    assert_int_equal(tenon_plan(c.context, NULL, (int64_t *[]){y}, &workspace, NULL), TENON_OK);
    // Planning other shapes in between must leave no trace in the run.
    assert_int_equal(
        tenon_plan(c.context, (const int64_t *[]){(int64_t[]){999, WIDTH}}, NULL, NULL, NULL),
        TENON_OK);
    tn_test_run_model(c);
    assert_int_equal(y[0], 2 * n);
    assert_memory_equal(y, tenon_value_shape(tenon_output(c.context, 0)), sizeof y);
    assert_true(workspace >= 2 * n * (int64_t)sizeof zeros);
    assert_int_equal(workspace, tn_workspace_bytes(c.context));
  }
}

static void a_plan_reads_no_data(tn_arena *arena) {
  artifact file = compile_sums(arena, TN_MAX_EXTENT);
  tn_compiled c = tn_test_open(arena, file.bytes, file.size);
  void *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_int_equal(bind_start(c.context, zeros), TENON_OK);
  assert_int_equal(tenon_bind(c.context, "x", TENON_FLOAT32, 2, (int64_t[]){7, WIDTH},
                              (int64_t[]){1, 7}, unreadable, NULL),
                   TENON_OK);
  int64_t running[2];
  assert_int_equal(tenon_plan(c.context, NULL, (int64_t *[]){NULL, running, NULL}, NULL, NULL),
                   TENON_OK);
  assert_int_equal(running[0], 7);
  munmap(unreadable, 1);
}

// Rows of x are appended to a cache.
static artifact compile_cache(tn_arena *arena, int64_t most_rows) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *parts[2];
  for (int k = 0; k < 2; k++) {
    const char *name = k ? "x" : "past";
    const tn_dim *n = tn_dim_symbol(b->graph->dims, name, (tn_range){0, most_rows});
    TN_PUSH(arena, b->region->binds, n);
    parts[k] = tn_test_input(b, name, (tn_type){TN_F32, 2, {n, tn_extent(b, WIDTH)}});
  }
  tn_value *present = tn_concat(b, parts, 2, 0);
  tn_node_set_op(present->region->graph, present->node, TN_OP_APPEND);
  tn_test_output(b, "present", present);
  b->graph->outputs.items[0].cache = tn_implied_pair(b->graph, 0);
  tn_codegen_options options = tn_test_optimize(b, 3);
  artifact file;
  file.bytes = tn_codegen_to_memory(b->graph, &options, &file.size);
  return file;
}

enum { STEPS = 10 };

// Each of its steps has MOST_ROWS rows.
static void expect_cache(tn_compiled c, int steps) {
  const tenon_value *present = tenon_output(c.context, 0);
  assert_int_equal(tenon_value_shape(present)[0], steps * MOST_ROWS);
  const float(*data)[MOST_ROWS][WIDTH] = tenon_value_data(present);
  for (int k = 0; k < steps; k++) assert_memory_equal(data[k], rows(), sizeof *data);
}

static tn_compiled open_cache(tn_arena *arena, int64_t most_rows, ledger *l) {
  artifact file = compile_cache(arena, most_rows);
  tn_compiled c = tn_test_open(arena, file.bytes, file.size);
  tenon_context_options options = {sizeof options, 1,
                                   .allocator = &(tenon_allocator){allocate, release, l}};
  assert_int_equal(tenon_context_create(c.model, &options, &c.context, NULL), TENON_OK);
  assert_int_equal(bind_rows(c.context, MOST_ROWS), TENON_OK);
  return c;
}

static void a_bounded_cache_never_moves(tn_arena *arena) {
  ledger l = {0};
  tn_compiled c = open_cache(arena, (int64_t)STEPS * MOST_ROWS, &l);
  int before = l.calls;
  for (int k = 0; k < STEPS; k++) tn_test_run_model(c);
  assert_int_equal(l.calls, before);
  l.failing_call = before + 1;
  assert_null(tenon_value_data(tenon_output(c.context, 0)));
  expect_cache(c, STEPS);
  static float buffer[WIDTH];
  assert_int_equal(tenon_bind_output(c.context, 0, buffer, sizeof buffer, NULL),
                   TENON_INVALID_ARGUMENT);
  tenon_context_destroy(c.context);
  assert_int_equal(l.live, 0);
}

static void a_cache_grows_seldom_and_outlasts_all_but_a_rewind(tn_arena *arena) {
  ledger l = {0};
  tn_compiled c = open_cache(arena, TN_MAX_EXTENT, &l);
  int before = l.calls;
  for (int k = 0; k < STEPS; k++) {
    tn_test_run_model(c);
    tenon_context_release_workspace(c.context);
  }
  assert_in_range(l.calls - before, 2, 3);
  int64_t planned[2];
  assert_int_equal(tenon_plan(c.context, NULL, (int64_t *[]){planned}, NULL, NULL), TENON_OK);
  assert_int_equal(planned[0], (STEPS + 1) * MOST_ROWS);
  expect_cache(c, STEPS);
  assert_int_equal(tenon_context_rewind(c.context, MOST_ROWS, NULL), TENON_OK);
  tn_test_run_model(c);
  expect_cache(c, 2);
  tenon_context_destroy(c.context);
  assert_int_equal(l.live, 0);
}

static void a_past_that_finds_no_memory_leaves_no_empty_cache(tn_arena *arena) {
  ledger l = {0};
  tn_compiled c = open_cache(arena, TN_MAX_EXTENT, &l);
  tn_test_run_model(c);
  static const float past[1000][WIDTH];
  tn_test_bind(c, "past", past, (int64_t[]){TN_COUNT_OF(past), WIDTH});
  l.is_exhausted = true;
  assert_int_equal(tenon_run(c.context, NULL), TENON_NO_MEMORY);
  l.is_exhausted = false;
  tenon_unbind(c.context, tenon_model_find_input(c.model, "past"));
  tn_expect_refusal(c,
                    "a run that failed has overwritten the cache 'past' from position 0; "
                    "rewind it, or bind that input");
  tenon_context_destroy(c.context);
  assert_int_equal(l.live, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(a_bounded_run_allocates_nothing),
      TN_TEST(an_unbounded_model_takes_no_workspace),
      TN_TEST(any_allocation_may_fail),
      TN_TEST(strings_come_from_the_allocator_too),
      TN_TEST(outputs_go_to_the_callers_buffers),
      TN_TEST(a_buffer_may_be_an_input_too),
      TN_TEST(sizes_are_told_without_a_run),
      TN_TEST(the_planned_workspace_is_what_a_run_takes),
      TN_TEST(a_plan_reads_no_data),
      TN_TEST(a_bounded_cache_never_moves),
      TN_TEST(a_cache_grows_seldom_and_outlasts_all_but_a_rewind),
      TN_TEST(a_past_that_finds_no_memory_leaves_no_empty_cache),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
