// The thread pool, with kernels written in C.
#include "runtime/threads/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "base/system/file.h"
#include "runtime/threads/thread.h"
#include "tests/support/test.h"

enum { MOST_TASKS = 300, HEAVY = 1 << 30 };

typedef struct tally {
  int visits[MOST_TASKS];
  int faults[MOST_TASKS];
  int calls;
  pthread_t caller;
  atomic_bool cancelled;
  atomic_int tasks_run;
  atomic_bool worker_ran;
  atomic_int worker_rounding;
} tally;

static tenon_pool *create(int threads) {
  tenon_pool *pool;
  assert_int_equal(tn_pool_create((size_t)threads, &(tn_allocator){0}, &pool, NULL), TENON_OK);
  return pool;
}

static int32_t run(tenon_pool *pool, tn_kernel_function kernel, tally *t, int64_t tasks,
                   int64_t cycles) {
  int64_t argument = (intptr_t)t;
  return tn_pool_run(pool, &(tn_job){kernel, &argument, tasks, cycles, .cancelled = &t->cancelled});
}

static int32_t visit(const int64_t *arguments, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  tally *t = (tally *)(intptr_t)arguments[0];
  for (int64_t task = first; task < end; task++) {
    if (t->faults[task]) return t->faults[task];
    t->visits[task]++;
  }
  return 0;
}

static void every_task_runs_once(tn_arena *arena) {
  (void)arena;
  for (int threads = 1; threads <= 5; threads++) {
    tenon_pool *pool = create(threads);
    for (uint64_t round = 0; round < 4000; round++) {
      tally t = {0};
      int64_t tasks = (int64_t)(tn_random_mix(1, round) % MOST_TASKS);
      int64_t cycles = INT64_C(1) << (tn_random_mix(2, round) % 32);
      assert_int_equal(run(pool, visit, &t, tasks, cycles), 0);
      for (int task = 0; task < MOST_TASKS; task++) assert_int_equal(t.visits[task], task < tasks);
    }
    tenon_pool_destroy(pool);
  }
}

static void the_first_fault_is_reported(tn_arena *arena) {
  (void)arena;
  tenon_pool *pool = create(4);
  for (int first = 0; first < MOST_TASKS - 1; first++) {
    tally t = {0};
    for (int task = first; task < MOST_TASKS; task++) t.faults[task] = task == first ? 2 : 1;
    assert_int_equal(run(pool, visit, &t, MOST_TASKS, HEAVY), 2);
  }
  tenon_pool_destroy(pool);
}

static int32_t count_calls(const int64_t *arguments, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  ((tally *)(intptr_t)arguments[0])->calls++;
  return end > first ? 0 : 1;
}

static void light_work_is_one_call(tn_arena *arena) {
  (void)arena;
  tenon_pool *pool = create(4);
  tally t = {0};
  assert_int_equal(run(pool, count_calls, &t, MOST_TASKS, 1000), 0);
  assert_int_equal(run(pool, count_calls, &t, 0, HEAVY), 0);
  assert_int_equal(t.calls, 1);
  tenon_pool_destroy(pool);
}

// The caller cannot finish until a worker has taken a task.
static int32_t meet(const int64_t *arguments, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  (void)first, (void)end;
  tally *t = (tally *)(intptr_t)arguments[0];
  if (!pthread_equal(pthread_self(), t->caller)) {
    volatile float one = 1, tiny = 1e-30F;
    t->worker_rounding = one + tiny == one ? FE_TONEAREST : FE_UPWARD;
    t->worker_ran = true;
  }
  while (!t->worker_ran) sched_yield();
  return 0;
}

static void workers_wake_in_the_default_float_mode(tn_arena *arena) {
  (void)arena;
  fesetround(FE_UPWARD);
  tenon_pool *pool = create(2);
  for (int round = 0; round < 3; round++) {
    tally t = {.caller = pthread_self()};
    assert_int_equal(run(pool, meet, &t, 2, HEAVY), 0);
    assert_int_equal(t.worker_rounding, FE_TONEAREST);
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);  // Let the worker fall asleep.
  }
  tenon_pool_destroy(pool);
  fesetround(FE_TONEAREST);
}

// A child that waits for a worker which it lacks is ended by the alarm.
static void expect_workers_in_a_child(tenon_pool *pool, bool runs) {
  enum { PATIENCE_SECONDS = 100 };
  pid_t child = fork();
  assert_true(child >= 0);
  if (child == 0) {
    alarm(PATIENCE_SECONDS);
    int32_t fault = runs ? run(pool, meet, &(tally){.caller = pthread_self()}, 2, HEAVY) : 0;
    tenon_pool_destroy(pool);
    _exit(fault);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

typedef struct standstill {
  tenon_pool *pool;
  tally tally;
  atomic_int inside;
  atomic_bool is_over;
} standstill;

static int32_t stand_still(const int64_t *arguments, int64_t first, int64_t end, void *scratch) {
  (void)first, (void)end, (void)scratch;
  standstill *s = (standstill *)(intptr_t)arguments[0];
  s->inside++;
  while (!s->is_over) sched_yield();
  return 0;
}

static void *hold_pool(void *argument) {
  standstill *s = argument;
  int64_t address = (intptr_t)s;
  tn_pool_run(s->pool,
              &(tn_job){stand_still, &address, 2, HEAVY, .cancelled = &s->tally.cancelled});
  return NULL;
}

static void a_pool_survives_fork(tn_arena *arena) {
  (void)arena;
  standstill s = {.pool = create(2)};
  pthread_t caller;
  assert_int_equal(pthread_create(&caller, NULL, hold_pool, &s), 0);
  while (s.inside < 2) sched_yield();
  expect_workers_in_a_child(s.pool, true);  // In the middle of a job.
  s.is_over = true;
  pthread_join(caller, NULL);

  nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);  // Let the worker fall asleep.
  expect_workers_in_a_child(s.pool, true);
  expect_workers_in_a_child(s.pool, false);
  assert_int_equal(run(s.pool, meet, &(tally){.caller = pthread_self()}, 2, HEAVY), 0);
  tenon_pool_destroy(s.pool);
}

static int32_t cancel(const int64_t *arguments, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  tally *t = (tally *)(intptr_t)arguments[0];
  t->tasks_run += (int)(end - first);
  t->cancelled = true;
  return 0;
}

static void a_long_job_stops_soon_after_cancellation(tn_arena *arena) {
  (void)arena;
  for (int threads = 1; threads <= 3; threads++) {
    tenon_pool *pool = create(threads);
    tally t = {0};
    run(pool, cancel, &t, MOST_TASKS, HEAVY);
    assert_in_range(t.tasks_run, 1, MOST_TASKS / 10);
    tenon_pool_destroy(pool);
  }
}

static void put(tn_arena *arena, const char *root, const char *folder, const char *name,
                const char *text) {
  tn_make_folder(arena, tn_arena_format(arena, "%s/%s", root, folder));
  tn_text content = {.arena = arena};
  tn_text_printf(&content, "%s", text);
  tn_write_file(tn_arena_format(arena, "%s/%s/%s", root, folder, name), &content);
}

static void the_tightest_quota_counts(tn_arena *arena) {
  const char *root = tn_temporary_folder(arena);
  assert_int_equal(tn_cpu_quota(root), TN_MAX_THREADS);
  put(arena, root, "proc/self", "cgroup", "0::/pod/box\n");
  put(arena, root, "sys/fs/cgroup/pod/box", "cpu.max", "max 100000\n");
  assert_int_equal(tn_cpu_quota(root), TN_MAX_THREADS);
  put(arena, root, "sys/fs/cgroup/pod", "cpu.max", "450000 100000\n");
  assert_int_equal(tn_cpu_quota(root), 5);

  put(arena, root, "proc/self", "cgroup", "4:cpuset:/\n3:cpu,cpuacct:/unseen/box\n");
  put(arena, root, "sys/fs/cgroup/cpu", "cpu.cfs_period_us", "50000\n");
  put(arena, root, "sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "-1\n");
  assert_int_equal(tn_cpu_quota(root), TN_MAX_THREADS);
  put(arena, root, "sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "100000\n");
  assert_int_equal(tn_cpu_quota(root), 2);
}

static int32_t count_in_scratch(const int64_t *arguments, int64_t first, int64_t end,
                                void *scratch) {
  tally *t = (tally *)(intptr_t)arguments[0];
  int64_t *count = scratch;
  t->visits[first] = *count == 0;
  *count += end - first;
  return 0;
}

static void a_resuming_job_clears_each_threads_word_once(tn_arena *arena) {
  (void)arena;
  enum { THREADS = 3 };
  tenon_pool *pool = create(THREADS);
  int64_t words[THREADS] = {1000, 1000, 1000};
  for (int round = 0; round < 100; round++) {
    tally t = {0};
    int64_t argument = (intptr_t)&t, counted = 0;
    tn_job job = {count_in_scratch, &argument,     MOST_TASKS,     HEAVY,
                  (char *)words,    sizeof *words, .resumes = true};
    job.cancelled = &t.cancelled;
    assert_int_equal(tn_pool_run(pool, &job), 0);
    int fresh = 0;
    for (int task = 0; task < MOST_TASKS; task++) fresh += t.visits[task];
    for (int k = 0; k < THREADS; k++) counted += words[k] == 1000 ? 0 : words[k], words[k] = 1000;
    assert_in_range(fresh, 1, THREADS);
    assert_int_equal(counted, MOST_TASKS);
  }
  tenon_pool_destroy(pool);
}

static void the_default_follows_affinity(tn_arena *arena) {
  (void)arena;
  cpu_set_t all, one;
  assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  assert_int_equal(tn_default_threads(), 1);
  assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
  int quota = tn_cpu_quota("");
  assert_int_equal(tn_default_threads(), CPU_COUNT(&all) < quota ? CPU_COUNT(&all) : quota);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(every_task_runs_once),
      TN_TEST(the_first_fault_is_reported),
      TN_TEST(light_work_is_one_call),
      TN_TEST(workers_wake_in_the_default_float_mode),
      TN_TEST(a_pool_survives_fork),
      TN_TEST(a_long_job_stops_soon_after_cancellation),
      TN_TEST(the_tightest_quota_counts),
      TN_TEST(the_default_follows_affinity),
      TN_TEST(a_resuming_job_clears_each_threads_word_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
