// python/binding/lane.c: lanes, and giving back the memory that they no longer use.
//
// A context's memory only grows, so that a steady caller allocates nothing. A lane that holds much
// is therefore watched: after each period it is trimmed of what no call of that period needed. A
// thread keeps the time, and lives only while some lane is watched. It trims the idle lanes itself,
// without the GIL, and leaves a busy one to the call that has it.
#include "python/binding/binding.h"

// Python.h has to come before the system's headers.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

enum {
  WATCHED_BYTES = 1 << 20,
  TICK_NANOSECONDS = 250000000,
  PERIOD_TICKS = 3,
  // A caller that comes only every few seconds should not pay for fresh pages each time.
  FIRST_LANE_PERIOD_TICKS = 120,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // For these two, and `is_watched`.
static tn_py_lane *watched;
static bool has_thread;

static bool try_to_hold(tn_py_lane *lane) {
  return !atomic_exchange_explicit(&lane->is_held, true, memory_order_acquire);
}

static void let_go(tn_py_lane *lane) {
  atomic_store_explicit(&lane->is_held, false, memory_order_release);
}

static void trim_if_due(tn_py_lane *lane) {
  if (lane->ticks < (lane->is_first ? FIRST_LANE_PERIOD_TICKS : PERIOD_TICKS)) return;
  tn_trim_context(lane->context);
  lane->ticks = 0;
}

static bool holds_much(const tn_py_lane *lane) {
  return tn_trimmable_bytes(lane->context) >= WATCHED_BYTES;
}

// ---- The thread

static void tick(void) {
  for (tn_py_lane **place = &watched, *lane; (lane = *place);) {
    lane->ticks++;
    if (try_to_hold(lane)) {
      trim_if_due(lane);
      lane->is_watched = holds_much(lane);
      let_go(lane);
    }
    if (lane->is_watched) {
      place = &lane->next_watched;
    } else {
      *place = lane->next_watched;
    }
  }
}

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

static void *keep_time(void *unused) {
  for (bool goes_on = true; goes_on;) {
    nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
    lock();
    tick();
    goes_on = has_thread = watched != NULL;
    unlock();
  }
  return unused;
}

// The program's signals are not for this thread.
static bool start_thread(void) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  pthread_t thread;
  bool has_started = pthread_create(&thread, NULL, keep_time, NULL) == 0;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  if (has_started) pthread_detach(thread);
  return has_started;
}

// If no thread can be started, the lane's next call tries again.
static void watch(tn_py_lane *lane) {
  lock();
  has_thread = has_thread || start_thread();
  if (has_thread) {
    lane->is_watched = true;
    lane->ticks = 0;
    lane->next_watched = watched;
    watched = lane;
  }
  unlock();
}

// A forked child lacks the thread, and shares the lanes' pages until it uses them.
static void forget_watched(void) {
  for (; watched; watched = watched->next_watched) watched->is_watched = false;
  has_thread = false;
  unlock();
}

bool tn_py_prepare_lanes(void) {
  return pthread_atfork(lock, unlock, forget_watched) == 0 || PyErr_NoMemory();
}

// ---- Lanes

void tn_py_hold_lane(tn_py_lane *lane) {
  while (!try_to_hold(lane)) sched_yield();
  lane->is_calling = true;
}

void tn_py_release_lane(tn_py_lane *lane) {
  lane->is_calling = false;
  for (int k = 0; k < lane->output_count; k++) {
    if (!lane->returned[k].data) continue;
    tn_attach_output(lane->context, k, lane->returned[k]);
    lane->returned[k] = (tn_block){0};
  }
  if (lane->is_watched) {
    trim_if_due(lane);
  } else if (holds_much(lane)) {
    watch(lane);
  }
  let_go(lane);
}

static void free_if_unused(tn_py_lane *lane) {
  if (lane->context || lane->loans) return;
  PyMem_Free(lane->returned);
  PyMem_Free(lane->lent);
  PyMem_Free(lane);
}

void tn_py_end_loan(tn_py_lane *lane, int output, tn_block block) {
  if (lane->context) tn_block_swap(&block, &lane->returned[output]);
  tn_block_release(NULL, &block);
  if (lane->context && !lane->is_calling) {
    tn_py_hold_lane(lane);
    tn_py_release_lane(lane);
  }
  lane->loans--;
  free_if_unused(lane);
}

void tn_py_destroy_lane(tn_py_lane *lane) {
  lock();
  tn_py_lane **place = &watched;
  while (*place && *place != lane) place = &(*place)->next_watched;
  if (*place) *place = lane->next_watched;
  unlock();
  tenon_context_destroy(lane->context);
  lane->context = NULL;
  free_if_unused(lane);
}

tn_py_lane *tn_py_create_lane(const tn_py_engine *e, tn_lender *lender) {
  size_t port_count = (size_t)e->input_count + (size_t)e->output_count;
  tn_py_lane *lane = PyMem_Calloc(1, sizeof *lane + (port_count * sizeof *lane->views));
  if (lane) lane->returned = PyMem_Calloc((size_t)e->output_count, sizeof *lane->returned);
  if (lane && lender) lane->lent = PyMem_Calloc((size_t)e->output_count, sizeof *lane->lent);
  if (!lane || !lane->returned || (lender && !lane->lent)) {
    if (lane) free_if_unused(lane);
    return (tn_py_lane *)PyErr_NoMemory();
  }
  lane->output_count = e->output_count;
  tenon_error error;
  tenon_context_options options = {sizeof options, .pool = e->pool};
  tenon_status status = tenon_context_create(e->model, &options, &lane->context, &error);
  if (status == TENON_OK) tn_use_lender(lane->context, lender);
  for (Py_ssize_t k = 0; status == TENON_OK && k < PyTuple_Size(e->libraries); k++) {
    const char *path = PyBytes_AsString(PyTuple_GetItem(e->libraries, k));
    status = tenon_context_load_library(lane->context, path, &error);
  }
  if (status == TENON_OK) return lane;
  tn_py_destroy_lane(lane);
  tn_py_fail(status, &error);
  return NULL;
}
