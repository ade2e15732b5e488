// runtime/pool.c: a pool built for many short jobs in a row.
//
// The tasks are cut into one contiguous share a thread, so that from one kernel to the next a
// thread tends to meet the data that it wrote. It takes runs from its own share, then from the
// others'. One word, the gate, says who is in the job:
//
//   job number | OPEN | workers inside
//
// The caller opens it, works until no task is left, closes it, and waits only for those inside.
// A worker that comes late finds it closed and has cost nothing.
#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/thread.h"

enum {
  CACHE_LINE = 64,
  SHARE_CYCLES = 6000,  // A smaller share takes longer to hand over than to run.
  RUN_CYCLES = 3000,    // Likewise for a run.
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
  tn_pool *pool;
  pthread_t thread;
} member;

struct tn_pool {
  // Joining a job brings all of this along. It is written while the gate is
  // closed and empty.
  _Alignas(CACHE_LINE) _Atomic uint64_t gate;
  tn_job job;
  int64_t shortest_run;
  int share_count;
  atomic_bool faulted;
  atomic_bool stopping;

  _Alignas(CACHE_LINE) atomic_int sleepers;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  int threads;
  int started;  // Members that have a thread, the caller included.
  member members[];
};

int tn_default_threads(void) {
  cpu_set_t sets[8];  // Room for as many CPUs as Linux supports.
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return 1;
  int count = CPU_COUNT_S(sizeof sets, sets);
  return count < TN_MAX_THREADS ? count : TN_MAX_THREADS;
}

// ---- Working

// Each run is half of what is left: few calls at first, and a fine grain toward the end.
static void drain(tn_pool *pool, member *share, void *scratch) {
  int64_t first = atomic_load_explicit(&share->next, memory_order_relaxed);
  while (first < share->end) {
    int64_t left = share->end - first;
    int64_t end = first + (left / 2 < pool->shortest_run ? left : left / 2);
    if (!atomic_compare_exchange_weak(&share->next, &first, end)) continue;
    if (pool->job.kernel(pool->job.arguments, first, end, scratch) != 0)
      atomic_store(&pool->faulted, true);
    first = end;
  }
}

static void work(tn_pool *pool, int self) {
  if (self >= pool->share_count) return;
  char *scratch = pool->job.scratch ? pool->job.scratch + (self * pool->job.scratch_bytes) : NULL;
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

static bool has_news(tn_pool *pool, uint64_t seen) {
  return atomic_load(&pool->gate) / NEXT_JOB != seen || atomic_load(&pool->stopping);
}

// Either the caller sees `sleepers` after it opens the gate, or this sees the gate.
static void sleep_until_news(tn_pool *pool, uint64_t seen) {
  pthread_mutex_lock(&pool->mutex);
  atomic_fetch_add(&pool->sleepers, 1);
  while (!has_news(pool, seen)) pthread_cond_wait(&pool->wake, &pool->mutex);
  atomic_fetch_sub(&pool->sleepers, 1);
  pthread_mutex_unlock(&pool->mutex);
}

static void wait_for_news(tn_pool *pool, uint64_t seen) {
  int64_t deadline = tn_nanoseconds() + SPIN_NANOSECONDS;
  unsigned spins = 0;
  while (!has_news(pool, seen))
    if (spin(&spins) && tn_nanoseconds() > deadline) sleep_until_news(pool, seen);
}

// Helps with the present job if it is still open, and returns its number.
static uint64_t join(tn_pool *pool, int self) {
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
  tn_pool *pool = self->pool;
  tn_float_mode_reset();
  while (!atomic_load(&pool->stopping))
    wait_for_news(pool, join(pool, (int)(self - pool->members)));
  return NULL;
}

// Workers inherit a full mask, so that the program's signals go to its own threads.
static void start_workers(tn_pool *pool) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  for (; pool->started < pool->threads; pool->started++) {
    member *worker = &pool->members[pool->started];
    worker->pool = pool;
    if (pthread_create(&worker->thread, NULL, run_worker, worker) != 0) break;
  }
  pool->threads = pool->started;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void wake_workers(tn_pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
}

// ---- The caller

tn_pool *tn_pool_create(int threads) {
  size_t size = sizeof(tn_pool) + ((size_t)threads * sizeof(member));
  tn_pool *pool = aligned_alloc(CACHE_LINE, size);
  if (!pool) return NULL;
  memset(pool, 0, size);
  pool->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  pool->threads = threads;
  pool->started = 1;
  return pool;
}

void tn_pool_destroy(tn_pool *pool) {
  if (!pool) return;
  atomic_store(&pool->stopping, true);
  wake_workers(pool);
  for (int k = 1; k < pool->started; k++) pthread_join(pool->members[k].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  free(pool);
}

static void deal(tn_pool *pool, const tn_job *job, int share_count) {
  int64_t first = 0;
  for (int k = 0; k < share_count; k++) {
    atomic_store_explicit(&pool->members[k].next, first, memory_order_relaxed);
    first += (job->tasks - first) / (share_count - k);
    pool->members[k].end = first;
  }
  int64_t shortest_run = job->tasks / (job->cycles / RUN_CYCLES);
  pool->job = *job;
  pool->shortest_run = shortest_run > 1 ? shortest_run : 1;
  pool->share_count = share_count;
  atomic_store_explicit(&pool->faulted, false, memory_order_relaxed);
}

// Returns whether no task faulted.
static bool share(tn_pool *pool, const tn_job *job, int share_count) {
  if (pool->started < pool->threads) start_workers(pool);
  deal(pool, job, share_count);
  atomic_fetch_add(&pool->gate, NEXT_JOB | OPEN);
  if (atomic_load(&pool->sleepers)) wake_workers(pool);
  work(pool, 0);
  atomic_fetch_sub(&pool->gate, OPEN);
  unsigned spins = 0;
  while (atomic_load(&pool->gate) & INSIDE) spin(&spins);
  return !atomic_load(&pool->faulted);
}

int32_t tn_pool_run(tn_pool *pool, const tn_job *job) {
  if (job->tasks <= 0) return 0;
  int64_t share_count = job->cycles / SHARE_CYCLES;
  if (share_count > job->tasks) share_count = job->tasks;
  if (share_count > pool->threads) share_count = pool->threads;
  if (share_count > 1 && share(pool, job, (int)share_count)) return 0;
  // After a fault this runs the tasks again, in order, to find the one that comes first.
  return job->kernel(job->arguments, 0, job->tasks, job->scratch);
}
