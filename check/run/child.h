// check/run/child.h: work that may crash or hang, in a process of its own.
#ifndef TENON_CHECK_RUN_CHILD_H
#define TENON_CHECK_RUN_CHILD_H

#include <sys/types.h>

#include "base/text/text.h"
#include "base/values/intern.h"
#include "check/oracle/trace.h"

// What a child tells its parent: each message has a tag and a key of the caller's choosing.
typedef struct tn_message {
  int tag;
  int key;
  const char *text;  // Or else
  tn_tensor tensor;
} tn_message;

typedef struct tn_child {
  tn_arena *arena;
  tn_strings *strings;  // That number the elements of string tensors, on either side.
  int seconds;          // Of the time limit.
  pid_t pid;
  int file;
} tn_child;

typedef struct tn_child_result {
  TN_LIST(tn_message) messages;  // All that it sent before it ended.
  const char *failure;           // How it crashed, hung or raised TN_INTERNAL; else NULL.
} tn_child_result;

// `work` runs on a copy of all memory, and nothing of the parent's is released there.
void tn_child_start(tn_child *child, void (*work)(tn_child *, void *), void *argument);
void tn_child_send(const tn_child *child, const tn_message *message);
// Waits. Raises anything but TN_INTERNAL that the child raised. The result is in its arena.
tn_child_result tn_child_finish(tn_child *child);

// Runs `command`, which is split into words as a shell would but never given to one, with each
// "{NAME}" replaced. `substitutions` holds names and values in turn, and ends in NULL. Returns NULL
// if it succeeded, and otherwise what became of it, with the end of what it printed. Raises
// TN_INVALID if it cannot be started.
const char *tn_run_command(tn_arena *arena, const char *command, const char *const *substitutions,
                           int seconds);
// What that returns, for a `status` as of waitpid(). SIGALRM stands for the time limit.
const char *tn_command_failure(tn_arena *arena, int status, int seconds, tn_text output);

#endif
