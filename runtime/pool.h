// runtime/pool.h: threads that share a kernel's tasks with their caller.
#ifndef TENON_RUNTIME_POOL_H
#define TENON_RUNTIME_POOL_H

#include "runtime/abi.h"
#include "runtime/tenon.h"

enum { TN_MAX_THREADS = 1024 };

typedef struct tn_pool tn_pool;

typedef struct tn_job {
  tn_kernel_function kernel;
  const int64_t *arguments;
  int64_t tasks;
  int64_t cycles;  // Roughly, for all the tasks.
  char *scratch;   // `scratch_bytes` for each of the pool's threads.
  int64_t scratch_bytes;
} tn_job;

// How many CPUs the calling thread may run on.
int tn_default_threads(void);

// `threads` includes the caller. Workers start with the first job that is worth sharing, and the
// pool makes do with as many as the system gives. NULL when memory is short.
tn_pool *tn_pool_create(int threads);
void tn_pool_destroy(tn_pool *pool);  // Accepts NULL.

// Runs every task, and returns 0 or the fault that one thread would have met. One caller at a time.
int32_t tn_pool_run(tn_pool *pool, const tn_job *job);

#endif
