// A child writes to a file in memory rather than a pipe, so it never waits for its parent, and what
// it wrote outlives a crash.
#include "check/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/system/overwrite.h"
#include "base/system/process.h"
#include "base/text/text.h"

enum { RAISED = -1 };  // The tag of a child's last message, whose key is the status.

static _Noreturn void raise_errno(tn_arena *arena, const char *action) {
  tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "cannot %s: %s", action, strerror(errno));
}

// ---- Processes

static void stop(void *argument) {
  tn_child *child = argument;
  if (child->pid > 0) {
    kill(child->pid, SIGKILL);
    tn_wait(child->pid);
  }
  if (child->file >= 0) close(child->file);
  child->pid = child->file = -1;
}

// Returns true in the child.
static bool split(tn_child *child) {
  child->pid = child->file = -1;
  tn_arena_defer(child->arena, stop, child);
  child->file = memfd_create("tenon", MFD_CLOEXEC);
  if (child->file < 0) raise_errno(child->arena, "make a file in memory");
  child->pid = tn_fork(tn_arena_diag(child->arena));
  return child->pid == 0;
}

static tn_text read_all(const tn_child *child) {
  tn_text text = {.arena = child->arena};
  char block[1 << 16];
  for (ssize_t size; (size = pread(child->file, block, sizeof block, (off_t)text.size)) > 0;)
    tn_text_append(&text, block, (size_t)size);
  return text;
}

// NULL for a clean exit.
static const char *describe_end(tn_arena *arena, int status, int seconds) {
  if (WIFEXITED(status))
    return WEXITSTATUS(status)
               ? tn_arena_format(arena, "it ended with status %d", WEXITSTATUS(status))
               : NULL;
  if (WTERMSIG(status) == SIGALRM)
    return tn_arena_format(arena, "it was stopped after %d seconds", seconds);
  return tn_arena_format(arena, "it crashed: %s", strsignal(WTERMSIG(status)));
}

// ---- Work

static void write_all(const tn_child *child, const void *bytes, size_t size) {
  for (const char *rest = bytes; size;) {
    ssize_t written = write(child->file, rest, size);
    if (written < 0) raise_errno(child->arena, "pass on a result");
    rest += written;
    size -= (size_t)written;
  }
}

static void write_piece(const tn_child *child, const void *bytes, size_t size) {
  static const char padding[sizeof size];
  write_all(child, &size, sizeof size);
  write_all(child, bytes, size);
  write_all(child, padding, -size % sizeof size);
}

void tn_child_send(const tn_child *child, const tn_message *message) {
  const tn_tensor *tensor = &message->tensor;
  write_piece(child, message, sizeof *message);
  if (message->text) {
    write_piece(child, message->text, strlen(message->text) + 1);
  } else if (tensor->dtype == TN_STRING) {
    for (int64_t i = 0; i < tn_tensor_count(tensor); i++) {
      tn_string text = tn_string_at(child->strings, tensor, i);
      write_piece(child, text.bytes, text.size);
    }
  } else if (tensor->dtype) {
    write_piece(child, tensor->data, tn_bytes_of(tensor));
  }
}

typedef struct job {
  tn_child *child;
  void (*work)(tn_child *, void *);
  void *argument;
} job;

static void run_job(void *argument) {
  job *j = argument;
  j->work(j->child, j->argument);
}

static void send_raised(void *argument) {
  const tn_child *child = argument;
  const tn_diag *diag = tn_arena_diag(child->arena);
  tn_child_send(child, &(tn_message){RAISED, (int)diag->status, .text = diag->message});
}

void tn_child_start(tn_child *child, void (*work)(tn_child *, void *), void *argument) {
  if (!split(child)) return;
  static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM};
  for (int k = 0; k < TN_COUNT_OF(fatal); k++) signal(fatal[k], SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});  // A core file would put the model on the disk.
  alarm((unsigned)child->seconds);
  tn_diag *diag = tn_arena_diag(child->arena);
  bool told = tn_try(diag, run_job, &(job){child, work, argument}) == TN_OK ||
              tn_try(diag, send_raised, child) == TN_OK;
  _exit(!told);
}

// NULL where the child ended before it had written the piece.
static void *take_piece(tn_text *rest, size_t *size) {
  if (rest->size < sizeof *size) return NULL;
  memcpy(size, rest->bytes, sizeof *size);
  size_t taken = sizeof *size + *size + (-*size % sizeof *size);
  if (*size > rest->size || taken > rest->size) return NULL;
  rest->bytes += taken;
  rest->size -= taken;
  return rest->bytes - taken + sizeof *size;
}

static bool take_message(const tn_child *child, tn_text *rest, tn_message *message) {
  size_t size;
  const void *head = take_piece(rest, &size);
  if (!head) return false;
  memcpy(message, head, sizeof *message);
  tn_tensor *tensor = &message->tensor;
  if (message->text) return (message->text = take_piece(rest, &size)) != NULL;
  if (tensor->dtype != TN_STRING) return !tensor->dtype || (tensor->data = take_piece(rest, &size));
  uint64_t *numbers = tensor->data = TN_NEW_ARRAY(child->arena, uint64_t, tn_tensor_count(tensor));
  for (int64_t i = 0; i < tn_tensor_count(tensor); i++) {
    const void *bytes = take_piece(rest, &size);
    if (!bytes) return false;
    numbers[i] = tn_intern(tn_arena_diag(child->arena), child->strings, bytes, size);
  }
  return true;
}

tn_child_result tn_child_finish(tn_child *child) {
  int status = tn_wait(child->pid);
  child->pid = -1;
  tn_text rest = read_all(child);
  stop(child);
  tn_child_result result = {.failure = describe_end(child->arena, status, child->seconds)};
  for (tn_message message; take_message(child, &rest, &message);) {
    if (message.tag != RAISED) {
      TN_PUSH(child->arena, result.messages, message);
    } else if (message.key == TN_INTERNAL) {
      result.failure = message.text;
    } else {
      tn_raise(tn_arena_diag(child->arena), (tn_status)message.key, "%s", message.text);
    }
  }
  return result;
}

// ---- Commands

// The length of the "{NAME}" that `text` starts with, whose value is appended; else 0.
static size_t substitute(tn_text *word, const char *text, const char *const *substitutions) {
  for (const char *const *pair = substitutions; *text == '{' && *pair; pair += 2) {
    size_t length = strlen(pair[0]);
    if (strncmp(text + 1, pair[0], length) != 0 || text[1 + length] != '}') continue;
    tn_text_printf(word, "%s", pair[1]);
    return length + 2;
  }
  return 0;
}

static char **split_words(tn_arena *arena, const char *command, const char *const *substitutions) {
  TN_LIST(char *) words = {0};
  for (const char *c = command + strspn(command, " \t\n"); *c; c += strspn(c, " \t\n")) {
    tn_text word = {.arena = arena};
    char quote = 0;
    while (*c && (quote || !strchr(" \t\n", *c))) {
      size_t length = substitute(&word, c, substitutions);
      if (length) {
        c += length;
      } else if (*c == quote || (!quote && (*c == '\'' || *c == '"'))) {
        quote = (char)(quote ^ *c++);
      } else {
        if (*c == '\\' && quote != '\'' && c[1]) c++;
        tn_text_append(&word, c++, 1);
      }
    }
    if (quote) tn_raise(tn_arena_diag(arena), TN_INVALID, "a quote is left open in: %s", command);
    tn_declare_input(tn_arena_diag(arena), tn_text_string(&word));  // It may be a script.
    TN_PUSH(arena, words, (char *)tn_text_string(&word));
  }
  if (!words.count) tn_raise(tn_arena_diag(arena), TN_INVALID, "the command is empty");
  TN_PUSH(arena, words, NULL);
  return words.items;
}

static void kill_group(void *child) {
  kill(-((tn_child *)child)->pid, SIGKILL);
}

static void close_gate(void *gate) {
  close(*(int *)gate);
}

// Returns its status, or that of a SIGALRM once the time is up. Whatever it started goes too.
static int wait_for_group(tn_child *child) {
  enum { POLLS_PER_SECOND = 200 };
  siginfo_t ended = {0};
  for (int64_t poll = 0; !ended.si_pid && poll < (int64_t)child->seconds * POLLS_PER_SECOND;
       poll++) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000000 / POLLS_PER_SECOND}, NULL);
    waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
  }
  kill_group(child);
  int status = tn_wait(child->pid);
  child->pid = -1;
  return ended.si_pid ? status : SIGALRM;
}

const char *tn_command_failure(tn_arena *arena, int status, int seconds, tn_text output) {
  enum { SHOWN_BYTES = 2000 };
  static const char wrapping[] = "\nThe above exception was the direct cause";
  const char *end = describe_end(arena, status, seconds), *printed = tn_text_string(&output);
  // Python prints the root cause first, and then each exception that wraps it.
  const char *wrapper = memmem(printed, output.size, wrapping, strlen(wrapping));
  size_t size = wrapper ? (size_t)(wrapper - printed) : output.size;
  while (size && printed[size - 1] == '\n') size--;
  if (!end || !size) return end;
  size_t cut = size > SHOWN_BYTES ? size - SHOWN_BYTES : 0;
  printed = tn_arena_format(arena, "%.*s", (int)(size - cut), printed + cut);
  if (cut && strchr(printed, '\n')) printed = strchr(printed, '\n') + 1;
  return tn_arena_format(arena, "%s, having printed:\n%s", end, printed);
}

const char *tn_run_command(tn_arena *arena, const char *command, const char *const *substitutions,
                           int seconds) {
  enum { NOT_STARTED = 127 };
  static const char excuse[] = "cannot run ";
  char **words = split_words(arena, command, substitutions);
  // The command waits at this gate until a watchdog is there to kill whatever it starts.
  tn_arena *watch = tn_arena_child(arena);
  int *gate = TN_NEW(watch, int);
  *gate = eventfd(0, EFD_CLOEXEC);
  if (*gate < 0) raise_errno(arena, "start a process");
  tn_arena_defer(watch, close_gate, gate);
  tn_child *child = TN_NEW(arena, tn_child);
  *child = (tn_child){arena, .seconds = seconds};
  if (split(child)) {
    eventfd_read(*gate, &(eventfd_t){0});
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0) dup2(nothing, STDIN_FILENO);
    dup2(child->file, STDOUT_FILENO);
    dup2(child->file, STDERR_FILENO);
    execvp(words[0], words);
    dprintf(child->file, "%s'%s': %s", excuse, words[0], strerror(errno));
    _exit(NOT_STARTED);
  }
  setpgid(child->pid, 0);
  tn_upon_death(watch, kill_group, child);
  eventfd_write(*gate, 1);
  int status = wait_for_group(child);
  tn_arena_destroy(watch);
  tn_text output = read_all(child);
  stop(child);
  const char *printed = tn_text_string(&output);
  if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED &&
      !strncmp(printed, excuse, strlen(excuse)))
    tn_raise(tn_arena_diag(arena), TN_INVALID, "%s", printed);
  return tn_command_failure(arena, status, seconds, output);
}
