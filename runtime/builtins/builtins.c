// runtime/builtins/builtins.c: the table of builtins. Each checks its own operands.
#include "runtime/builtins/builtins.h"

#include "runtime/memory/pages.h"
#include "runtime/threads/pool.h"

static const struct {
  int input_count;
  int result_count;
  tn_builtin_function *run;
  tn_plain_builtin *run_plainly;  // In its place.
} builtins[] = {
    [TN_BUILTIN_NONZERO] = {1, 1, .run_plainly = tn_builtin_nonzero},
    [TN_BUILTIN_ARGSORT] = {1, 1, .run_plainly = tn_builtin_argsort},
    [TN_BUILTIN_SUPPRESS] = {4, 3, .run_plainly = tn_builtin_suppress},
    [TN_BUILTIN_DETERMINANT] = {1, 2, .run_plainly = tn_builtin_determinant},
    [TN_BUILTIN_FOURIER] = {1, 2, .run_plainly = tn_builtin_fourier},
    [TN_BUILTIN_FOREST] = {6, 1, .run_plainly = tn_builtin_forest},
    [TN_BUILTIN_COUPLE] = {1, 2, .run_plainly = tn_builtin_couple},
    [TN_BUILTIN_SORT] = {2, 2, .run = tn_builtin_sort},
    [TN_BUILTIN_SELECT_BOXES] = {5, 3, .run = tn_builtin_select_boxes},
    [TN_BUILTIN_SPECTRUM] = {3, 3, .run = tn_builtin_spectrum},
    [TN_BUILTIN_TREES] = {8, 2, .run = tn_builtin_trees},
    [TN_BUILTIN_INVERT] = {1, 2, .run = tn_builtin_invert},
    [TN_BUILTIN_WARP] = {1, 4, .run_plainly = tn_builtin_warp},
    [TN_BUILTIN_GROUP] = {1, 5, .run_plainly = tn_builtin_group},
    [TN_BUILTIN_JOIN] = {2, 1, .run = tn_builtin_join},
    [TN_BUILTIN_SPLIT] = {3, 2, .run = tn_builtin_split},
    [TN_BUILTIN_CHANGE_CASE] = {2, 1, .run = tn_builtin_change_case},
    [TN_BUILTIN_FORMAT] = {1, 1, .run = tn_builtin_format},
    [TN_BUILTIN_PARSE] = {1, 1, .run = tn_builtin_parse},
    [TN_BUILTIN_MATCH] = {2, 1, .run = tn_builtin_match},
    [TN_BUILTIN_NGRAMS] = {3, 1, .run = tn_builtin_ngrams},
    [TN_BUILTIN_COLLATE] = {1, 1, .run = tn_builtin_collate},
    [TN_BUILTIN_ACCEPT] = {2, 1, .run = tn_builtin_accept},
    [TN_BUILTIN_COUNT_GRAMS] = {4, 1, .run = tn_builtin_ngrams},
    [TN_BUILTIN_TOKENIZE] = {5, 2, .run = tn_builtin_tokenize},
    [TN_BUILTIN_MURMUR] = {2, 1, .run = tn_builtin_murmur},
};

bool tn_builtin_exists(uint64_t number) {
  return number < sizeof builtins / sizeof *builtins && builtins[number].result_count > 0;
}

tenon_status tn_builtin_run(tn_builtin_call call) {
  if (!tn_builtin_exists(call.builtin))
    return TN_FAIL(call.error, TENON_UNSUPPORTED, "there is no builtin %d", (int)call.builtin);
  if (call.input_count != builtins[call.builtin].input_count ||
      call.result_count != builtins[call.builtin].result_count)
    return tn_misfit(&call);
  if (!builtins[call.builtin].run) {
    bool fits = builtins[call.builtin].run_plainly(call.inputs, call.results, call.cancelled);
    return fits || tn_is_set(call.cancelled) ? tn_heed(&call) : tn_misfit(&call);
  }
  call.scratch = &(tn_block){0};
  tenon_status status = builtins[call.builtin].run(&call);
  if (call.scratch->data) tn_block_release(call.strings->allocator, call.scratch);
  return status == TENON_OK ? tn_heed(&call) : status;
}

// ---- Operands

bool tn_tensor_is(const tn_tensor *tensor, tn_dtype dtype, int rank, const int64_t *shape) {
  bool fits = tensor->dtype == dtype && tensor->rank == rank;
  for (int axis = 0; fits && axis < rank; axis++) fits = tensor->shape[axis] == shape[axis];
  return fits;
}

tenon_status tn_misfit(const tn_builtin_call *call) {
  return TN_FAIL(call->error, TENON_INVALID_ARGUMENT,
                 "the operands of builtin %d do not fit together", (int)call->builtin);
}

// ---- Threads

// The arguments of a job that runs C instead of a kernel.
typedef struct shared {
  _Alignas(int64_t) tn_builtin_tasks *run;
  const void *state;
} shared;

static int32_t run_as_kernel(const int64_t *arguments, int64_t first, int64_t end, void *scratch) {
  const shared *work = (const shared *)arguments;
  work->run(work->state, first, end, scratch);
  return 0;
}

tenon_status tn_share(const tn_builtin_call *call, tn_builtin_tasks *run, const void *state,
                      int64_t tasks, double cycles, const tn_tensor *scratch) {
  int threads = call->pool ? tn_pool_threads(call->pool) : 1;
  if (threads == 1 || tasks <= 1) {
    run(state, 0, tasks, scratch ? scratch->data : NULL);
    return TENON_OK;
  }
  cycles *= (double)tasks;
  tn_job job = {.kernel = run_as_kernel,
                .arguments = (const int64_t *)&(shared){run, state},
                .tasks = tasks,
                .cycles = cycles < 0x1p62 ? (int64_t)cycles : INT64_MAX,
                .cancelled = call->cancelled};
  if (scratch) job.scratch_bytes = (int64_t)tn_round_up(tn_bytes_of(scratch), TN_ALIGNMENT);
  if (job.scratch_bytes) {
    TN_CHECK(tn_block_reserve(call->strings->allocator, call->threads_scratch,
                              job.scratch_bytes * threads, 0, call->error));
    job.scratch = call->threads_scratch->data;
  }
  tn_pool_run(call->pool, &job);
  return TENON_OK;
}
