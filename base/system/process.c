#include "base/system/process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void tn_die_with(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
}

static pid_t fork_or_raise(tn_diag *diag) {
  signal(SIGCHLD, SIG_DFL);  // Inherited as ignored, it would hide how the child ends.
  pid_t child = fork();
  if (child < 0) tn_raise(diag, TN_IO_ERROR, "cannot start a process: %s", strerror(errno));
  return child;
}

pid_t tn_fork(tn_diag *diag) {
  pid_t parent = getpid(), child = fork_or_raise(diag);
  if (child == 0) tn_die_with(parent);
  return child;
}

int tn_wait(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

static void wait_for_death(pid_t parent) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  while (getppid() == parent) sigwaitinfo(&all, NULL);
}

static void dismiss(void *argument) {
  const pid_t *watchdog = argument;
  kill(*watchdog, SIGKILL);
  tn_wait(*watchdog);
}

void tn_upon_death(tn_arena *arena, void (*clean_up)(void *), void *argument) {
  pid_t parent = getpid(), *watchdog = TN_NEW(arena, pid_t);
  *watchdog = fork_or_raise(tn_arena_diag(arena));
  if (*watchdog == 0) {
    wait_for_death(parent);
    clean_up(argument);
    _exit(0);
  }
  setpgid(*watchdog, 0);  // Out of reach of what ends this process's whole group, such as Ctrl-C.
  tn_arena_defer(arena, dismiss, watchdog);
}
