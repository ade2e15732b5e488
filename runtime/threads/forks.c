#include "runtime/threads/forks.h"

#include <pthread.h>
#include <stdatomic.h>

static unsigned generation = 1;  // Written only while a child has a single thread.
static atomic_bool is_watching;

static void count_fork(void) {
  generation++;
}

// Threads that race here each add the handler, and counting by twos does no harm.
bool tn_watch_forks(void) {
  if (!is_watching && pthread_atfork(NULL, NULL, count_fork) == 0) is_watching = true;
  return is_watching;
}

unsigned tn_process_generation(void) {
  return generation;
}
