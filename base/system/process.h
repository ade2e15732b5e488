// base/system/process.h: child processes that never outlive this one, however it ends.
//
// The system ties a child to the thread that forked it, so call these on the main thread. They
// raise TN_IO_ERROR.
#ifndef TENON_BASE_SYSTEM_PROCESS_H
#define TENON_BASE_SYSTEM_PROCESS_H

#include <sys/types.h>

#include "base/arena.h"

// Has this process killed when `parent` ends, and at once if it has ended already.
void tn_die_with(pid_t parent);
// As fork(), for a child that dies with this process.
pid_t tn_fork(tn_diag *diag);
// Waits for a child's end, and returns its status as waitpid() does.
int tn_wait(pid_t child);

// If this process ends before `arena` is destroyed, even by SIGKILL, a watchdog process calls
// `clean_up`. That sees memory as it is now.
void tn_upon_death(tn_arena *arena, void (*clean_up)(void *), void *argument);

#endif
