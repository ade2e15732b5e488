// runtime/threads/pool.c: a pool built for many short jobs in a row.
//
// The tasks are cut into one contiguous share a thread, so that from one kernel to the next a
// thread tends to meet the data that it wrote. It takes runs from its own share, then from the
// others'. One word, the gate, says who is in the job:
//
//   job number | OPEN | workers inside
//
// The caller opens it, works until no task is left, closes it, and waits only for those inside.
// A worker that comes late finds it closed and has cost nothing.
#include "runtime/threads/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/options.h"
#include "runtime/threads/forks.h"
#include "runtime/threads/thread.h"

enum {
  CACHE_LINE = 64,
  SHARE_CYCLES = 6000,    // A smaller share takes longer to hand over than to run.
  RUN_CYCLES = 3000,      // Likewise for a run.
  LONG_CYCLES = 1 << 24,  // A longer run would keep a cancellation waiting.
  SPIN_NANOSECONDS = 1000000,
  SPINS_PER_YIELD = 512,
};

#define OPEN (UINT64_C(1) << 16)
#define INSIDE (OPEN - 1)
#define NEXT_JOB (OPEN << 1)

// A thread and its share. Member 0 is the caller.
typedef struct member {
  _Alignas(CACHE_LINE) _Atomic int64_t next;
  int64_t end;
  tenon_pool *pool;
  pthread_t thread;
} member;

struct tenon_pool {
  // Joining a job brings all of this along. It is written while the gate is closed and empty.
  _Alignas(CACHE_LINE) _Atomic uint64_t gate;
  tn_job job;
  int64_t shortest_run;
  int64_t longest_run;
  int share_count;
  atomic_bool faulted;
  atomic_bool stopping;

  _Alignas(CACHE_LINE) atomic_int sleepers;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  // The process generation of the caller that has the pool, or 0. So a caller that was left behind
  // by a fork holds nothing.
  atomic_uint holder;
  unsigned generation;  // Of the process that the workers belong to.
  int threads;
  int started;  // Members that have a thread, the caller included.
  bool has_started;
  tn_allocator allocator;
  void (*run)(void *state, int count, tenon_job *job, void *argument);  // The host's, or NULL.
  void *state;
  member members[];
};

// ---- Working

static int64_t longest_run(const tn_job *job) {
  return job->cycles <= LONG_CYCLES ? job->tasks : (job->tasks / (job->cycles / LONG_CYCLES)) + 1;
}

static char *begin_scratch(const tn_job *job, int thread) {
  char *scratch = job->scratch ? job->scratch + (thread * job->scratch_bytes) : NULL;
  if (scratch && job->resumes) memset(scratch, 0, sizeof(int64_t));
  return scratch;
}

static int32_t run_in_order(const tn_job *job) {
  char *scratch = begin_scratch(job, 0);
  int32_t fault = 0;
  int64_t run = longest_run(job);
  for (int64_t first = 0; first < job->tasks && !fault && !tn_is_set(job->cancelled); first += run)
    fault = job->kernel(job->arguments, first, run < job->tasks - first ? first + run : job->tasks,
                        scratch);
  return fault;
}

// Each run is half of what is left: few calls at first, and a fine grain toward the end.
static void drain(tenon_pool *pool, member *share, void *scratch) {
  int64_t first = atomic_load_explicit(&share->next, memory_order_relaxed);
  while (first < share->end && !tn_is_set(pool->job.cancelled)) {
    int64_t left = share->end - first;
    int64_t run = left / 2 < pool->shortest_run ? left : left / 2;
    int64_t end = first + (run < pool->longest_run ? run : pool->longest_run);
    if (!atomic_compare_exchange_weak(&share->next, &first, end)) continue;
    if (pool->job.kernel(pool->job.arguments, first, end, scratch) != 0)
      atomic_store(&pool->faulted, true);
    first = end;
  }
}

static void work(tenon_pool *pool, int self) {
  if (self >= pool->share_count) return;
  char *scratch = begin_scratch(&pool->job, self);
  for (int k = 0; k < pool->share_count; k++)
    drain(pool, &pool->members[(self + k) % pool->share_count], scratch);
}

// Returns true now and then, having let other threads have the CPU: there may be too few.
static bool spin(unsigned *spins) {
  tn_spin_hint();
  if (++*spins % SPINS_PER_YIELD) return false;
  sched_yield();
  return true;
}

// ---- Workers

static bool has_news(tenon_pool *pool, uint64_t seen) {
  return atomic_load(&pool->gate) / NEXT_JOB != seen || atomic_load(&pool->stopping);
}

// Either the caller sees `sleepers` after it opens the gate, or this sees the gate.
static void sleep_until_news(tenon_pool *pool, uint64_t seen) {
  pthread_mutex_lock(&pool->mutex);
  atomic_fetch_add(&pool->sleepers, 1);
  while (!has_news(pool, seen)) pthread_cond_wait(&pool->wake, &pool->mutex);
  atomic_fetch_sub(&pool->sleepers, 1);
  pthread_mutex_unlock(&pool->mutex);
}

static void wait_for_news(tenon_pool *pool, uint64_t seen) {
  int64_t deadline = tn_nanoseconds() + SPIN_NANOSECONDS;
  unsigned spins = 0;
  while (!has_news(pool, seen))
    if (spin(&spins) && tn_nanoseconds() > deadline) sleep_until_news(pool, seen);
}

// Helps with the present job if it is still open, and returns its number.
static uint64_t join(tenon_pool *pool, int self) {
  uint64_t gate = atomic_load(&pool->gate);
  while (gate & OPEN) {
    if (!atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1)) continue;
    work(pool, self);
    atomic_fetch_sub(&pool->gate, 1);
    break;
  }
  return gate / NEXT_JOB;
}

static void *run_worker(void *argument) {
  member *self = argument;
  tenon_pool *pool = self->pool;
  tn_float_mode_reset();
  sleep_until_news(pool, 0);
  while (!atomic_load(&pool->stopping))
    wait_for_news(pool, join(pool, (int)(self - pool->members)));
  return NULL;
}

static void begin_without_workers(tenon_pool *pool) {
  pool->generation = tn_process_generation();
  pool->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  atomic_store(&pool->gate, 0);
  atomic_store(&pool->sleepers, 0);
  pool->started = 1;
  pool->has_started = false;
}

// A child process inherits the workers' traces, such as a locked mutex, but not the workers.
static void forget_parents_workers(tenon_pool *pool) {
  if (pool->generation != tn_process_generation()) begin_without_workers(pool);
}

// Workers inherit a full mask, so that the program's signals go to its own threads.
void tn_pool_start_workers(tenon_pool *pool) {
  forget_parents_workers(pool);
  if (pool->has_started || pool->run) return;
  pool->has_started = true;
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  for (; pool->started < pool->threads; pool->started++) {
    member *worker = &pool->members[pool->started];
    worker->pool = pool;
    if (pthread_create(&worker->thread, NULL, run_worker, worker) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void wake_workers(tenon_pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
}

// ---- A pool's life

tenon_status tn_pool_create(size_t threads, const tn_allocator *allocator, tenon_pool **created,
                            tenon_error *error) {
  if (threads > TN_MAX_THREADS)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the thread count is %zu, but must be 0 to %d",
                   threads, TN_MAX_THREADS);
  if (threads == 0) threads = (size_t)tn_default_threads();
  if (threads != 1 && !tn_watch_forks()) return TN_FAIL_NO_MEMORY(error);
  tenon_pool *pool = *created =
      tn_allocate(allocator, 1, sizeof *pool + (threads * sizeof(member)));
  if (!pool) return TN_FAIL_NO_MEMORY(error);
  pool->allocator = *allocator;
  pool->threads = (int)threads;
  begin_without_workers(pool);
  return TENON_OK;
}

tenon_status tenon_pool_create(const tenon_pool_options *options, tenon_pool **pool,
                               tenon_error *error) {
  if (!pool)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "cannot create a pool: an argument is NULL");
  *pool = NULL;
  tenon_pool_options chosen = {0};
  tn_allocator allocator = {0};
  TN_CHECK(tn_read_options(options, &chosen, sizeof chosen, error));
  TN_CHECK(tn_read_allocator(chosen.allocator, &allocator, error));
  TN_CHECK(tn_pool_create(chosen.threads, &allocator, pool, error));
  (*pool)->run = chosen.run;
  (*pool)->state = chosen.state;
  tn_pool_start_workers(*pool);
  return TENON_OK;
}

int tn_pool_threads(const tenon_pool *pool) {
  return pool->threads;
}

void tenon_pool_destroy(tenon_pool *pool) {
  if (!pool) return;
  forget_parents_workers(pool);
  atomic_store(&pool->stopping, true);
  wake_workers(pool);
  for (int k = 1; k < pool->started; k++) pthread_join(pool->members[k].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  tn_release(&pool->allocator, pool);
}

// ---- The caller

static void deal(tenon_pool *pool, const tn_job *job, int share_count) {
  int64_t first = 0;
  for (int k = 0; k < share_count; k++) {
    atomic_store_explicit(&pool->members[k].next, first, memory_order_relaxed);
    first += (job->tasks - first) / (share_count - k);
    pool->members[k].end = first;
  }
  int64_t shortest_run = job->tasks / (job->cycles / RUN_CYCLES);
  pool->job = *job;
  pool->shortest_run = shortest_run > 1 ? shortest_run : 1;
  pool->longest_run = longest_run(job);
  pool->share_count = share_count;
  atomic_store_explicit(&pool->faulted, false, memory_order_relaxed);
}

static void work_with_workers(tenon_pool *pool) {
  tn_pool_start_workers(pool);
  atomic_fetch_add(&pool->gate, NEXT_JOB | OPEN);
  if (atomic_load(&pool->sleepers)) wake_workers(pool);
  work(pool, 0);
  atomic_fetch_sub(&pool->gate, OPEN);
  unsigned spins = 0;
  while (atomic_load(&pool->gate) & INSIDE) spin(&spins);
}

static void work_on_hosts_thread(void *pool, int index) {
  tn_float_mode mode = tn_float_mode_reset();
  work(pool, index);
  tn_float_mode_restore(mode);
}

// Returns whether the pool was free, and no task faulted.
static bool share(tenon_pool *pool, const tn_job *job, int share_count) {
  unsigned generation = tn_process_generation();
  if (atomic_exchange_explicit(&pool->holder, generation, memory_order_acquire) == generation)
    return false;
  deal(pool, job, share_count);
  if (pool->run) {
    pool->run(pool->state, share_count, work_on_hosts_thread, pool);
  } else {
    work_with_workers(pool);
  }
  bool faulted = atomic_load(&pool->faulted);
  atomic_store_explicit(&pool->holder, 0, memory_order_release);
  return !faulted;
}

int32_t tn_pool_run(tenon_pool *pool, const tn_job *job) {
  int64_t share_count = job->cycles / SHARE_CYCLES;
  if (share_count > job->tasks) share_count = job->tasks;
  if (share_count > pool->threads) share_count = pool->threads;
  if (share_count > 1 && share(pool, job, (int)share_count)) return 0;
  return run_in_order(job);  // After a fault, that finds the one that comes first.
}
