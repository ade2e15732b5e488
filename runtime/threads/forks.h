// runtime/threads/forks.h: noticing that an object was made before a fork(), without a system call.
#ifndef TENON_RUNTIME_THREADS_FORKS_H
#define TENON_RUNTIME_THREADS_FORKS_H

#include <stdbool.h>

// Starts counting. False where the system has no memory for that. It may take some from the C
// library, so call it only where a fork would matter.
bool tn_watch_forks(void);
// Never 0, and greater in a child than in its parent.
unsigned tn_process_generation(void);

#endif
