// runtime/threads/pool.h: threads that share a kernel's tasks with their caller.
#ifndef TENON_RUNTIME_THREADS_POOL_H
#define TENON_RUNTIME_THREADS_POOL_H

#include <stdatomic.h>

#include "base/allocator.h"
#include "runtime/abi.h"
#include "runtime/tenon.h"
#include "runtime/threads/cpus.h"

typedef struct tn_job {
  tn_kernel_function kernel;
  const int64_t *arguments;
  int64_t tasks;
  int64_t cycles;  // Roughly, for all the tasks.
  char *scratch;   // `scratch_bytes` for each of the pool's threads.
  int64_t scratch_bytes;
  bool resumes;  // The first word of a thread's scratch memory is cleared before its first run.
  const atomic_bool *cancelled;
} tn_job;

// As tenon_pool_create(), but workers start with the first job that is worth sharing.
tenon_status tn_pool_create(size_t threads, const tn_allocator *allocator, tenon_pool **created,
                            tenon_error *error);
// The pool makes do with as many as the system gives.
void tn_pool_start_workers(tenon_pool *pool);
int tn_pool_threads(const tenon_pool *pool);

// Runs every task, and returns 0 or the fault that one thread would have met. Once the job is
// cancelled it skips tasks, and the result means nothing.
int32_t tn_pool_run(tenon_pool *pool, const tn_job *job);

#endif
