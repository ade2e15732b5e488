// Usage: fenced_run ARTIFACT a=1,b=17 ...
//
// Runs a model at each set of sizes: plainly, and then with all its memory against unmapped pages
// at the end and at the start. A stray access is a crash, and a read of memory that was never
// written changes the result's bits. A dimension's name is one letter.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "runtime/internal.h"
#include "tests/support/fence.h"

typedef struct job {
  tn_arena *arena;
  char **words;
  tenon_model *model;
  tenon_context *plain;
  tenon_error error;
} job;

static void check(job *j, tenon_status status) {
  if (status != TENON_OK) tn_raise(tn_arena_diag(j->arena), TN_INVALID, "%s", j->error.message);
}

static int64_t extent_of(job *j, const tenon_port *port, int axis, const char *sizes) {
  if (tenon_port_extent(port, axis) >= 0) return tenon_port_extent(port, axis);
  const char *name = tenon_port_extent_name(port, axis), *given = strstr(sizes, name);
  if (!given) tn_raise(tn_arena_diag(j->arena), TN_INVALID, "'%s' has no size", name);
  return strtoll(given + strlen("a="), NULL, 10);
}

static void bind_inputs(job *j, tn_arena *arena, tenon_context *context, const char *sizes,
                        bool at_end) {
  for (int k = 0; k < tenon_model_input_count(j->model); k++) {
    const tenon_port *port = tenon_model_input(j->model, k);
    tn_tensor x = {.dtype = (tn_dtype)tenon_port_dtype(port), .rank = tenon_port_rank(port)};
    for (int axis = 0; axis < x.rank; axis++) x.shape[axis] = extent_of(j, port, axis, sizes);
    x.data = tn_fenced(arena, tn_bytes_of(&x), at_end);
    for (int64_t n = 0, count = tn_tensor_count(&x); n < count; n++)
      tn_element_set_int(x.dtype, x.data, n,
                         (int64_t)(tn_random_mix((uint64_t)k, (uint64_t)n) % 5));
    check(j, tenon_bind(context, tenon_port_name(port), (tenon_dtype)x.dtype, x.rank, x.shape, NULL,
                        x.data, &j->error));
  }
}

static void run_fenced(job *j, tn_arena *arena, const char *sizes, bool at_end) {
  tenon_context *context = tn_fenced_context(arena, j->model, at_end);
  bind_inputs(j, arena, context, sizes, at_end);
  int count = tenon_model_output_count(j->model);
  for (int k = 0; k < count; k++) {
    size_t size = tn_bytes_of(tn_output_part(j->plain, k));
    check(j, tenon_bind_output(context, k, tn_fenced(arena, size, at_end), size, &j->error));
  }
  check(j, tenon_run(context, &j->error));
  for (int k = 0; k < count; k++) {
    const tn_tensor *expected = tn_output_part(j->plain, k);
    size_t size = tn_bytes_of(expected);
    if (size && memcmp(tn_output_part(context, k)->data, expected->data, size) != 0)
      tn_raise(tn_arena_diag(arena), TN_INVALID, "output %d differs", k);
  }
}

static void run_all(void *argument) {
  job *j = argument;
  check(j, tenon_model_open(j->words[0], NULL, &j->model, &j->error));
  tenon_context_options one_thread = {sizeof one_thread, .threads = 1};
  check(j, tenon_context_create(j->model, &one_thread, &j->plain, &j->error));
  for (char **sizes = j->words + 1; *sizes; sizes++) {
    fprintf(stderr, "%s\n", *sizes);
    tn_arena *arena = tn_arena_child(j->arena);
    bind_inputs(j, arena, j->plain, *sizes, true);
    check(j, tenon_run(j->plain, &j->error));
    run_fenced(j, arena, *sizes, true);
    run_fenced(j, arena, *sizes, false);
    tn_arena_destroy(arena);
  }
}

int main(int argc, char **argv) {
  if (argc < 3) return EXIT_FAILURE;
  tn_diag diag = {0};
  job j = {.arena = tn_arena_create(&diag), .words = argv + 1};
  if (j.arena) tn_try(&diag, run_all, &j);
  tn_arena_destroy(j.arena);
  tenon_context_destroy(j.plain);
  tenon_model_close(j.model);
  if (diag.status != TN_OK) fprintf(stderr, "%s\n", diag.message);
  return diag.status != TN_OK;
}
