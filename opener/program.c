#include "opener/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text/text.h"
#include "opener/flags.h"

// The program's exit statuses.
enum { MISMATCH = 1, REFUSED = 2, INCONCLUSIVE = 4 };
enum { PATIENCE_MS = 50 };

typedef struct passed_file {
  int descriptor;
  const char *label;  // For messages. NULL where the caller knows it by its path.
} passed_file;

typedef struct call {
  tn_opening *opening;
  tn_arena *arena;
  TN_LIST(char *) words;
  TN_LIST(passed_file) files;
  int output, errors;
  pid_t child;  // 0 once it has been waited for.
} call;

static _Noreturn void give_cause(tn_opening *o, const char *action, int failure) {
  tn_abandon(o, failure == ENOMEM ? TENON_NO_MEMORY : TENON_IO_ERROR, "cannot %s: %s", action,
             strerror(failure));
}

// ---- Descriptors

static void close_descriptor(void *descriptor) {
  close((int)(intptr_t)descriptor);
}

// It is none of the standard streams, even where those are closed, since the child has its own.
static int hold(tn_opening *o, tn_arena *arena, int first) {
  int descriptor = first < 0 ? first : fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  int failure = descriptor < 0 ? errno : 0;
  if (first >= 0) close(first);
  if (descriptor < 0) give_cause(o, "open a file for the compiler", failure);
  tn_arena_defer(arena, close_descriptor, (void *)(intptr_t)descriptor);
  return descriptor;
}

static int memory_file(tn_opening *o, tn_arena *arena, const char *bytes, size_t size) {
  int descriptor = hold(o, arena, memfd_create("tenon", MFD_CLOEXEC));
  for (size_t done = 0; done < size;) {
    ssize_t count = write(descriptor, bytes + done, size - done);
    if (count < 0 && errno != EINTR) give_cause(o, "hand a file to the compiler", errno);
    if (count > 0) done += (size_t)count;
  }
  return descriptor;
}

const char *tn_unnamed_file(tn_opening *o) {
  return tn_arena_format(o->arena, TN_DESCRIPTORS "%d", memory_file(o, o->arena, NULL, 0));
}

static char *content_of(tn_arena *arena, int descriptor) {
  tn_text text = {.arena = arena};
  char block[4096];
  for (ssize_t count; (count = pread(descriptor, block, sizeof block, (off_t)text.size)) > 0;)
    tn_text_append(&text, block, (size_t)count);
  return tn_arena_format(arena, "%s", tn_text_string(&text));
}

// ---- The command line

static const char *label_of(tn_arena *arena, const char *text) {
  if (!*text) return "the model";
  const char *name = tn_starts_with(text, "--") ? strchr(text, '=') + 1 : text;
  return tn_arena_format(arena, "the %s of '%.*s'",
                         tn_starts_with(text, TN_DATA_FILE) ? "content" : "value",
                         (int)strlen(name) - 1, name);
}

static void add_word(call *c, tn_argument argument) {
  passed_file file = {0};
  if (argument.bytes) {
    file = (passed_file){memory_file(c->opening, c->arena, argument.bytes, argument.size),
                         label_of(c->arena, argument.text)};
    argument.path = tn_arena_format(c->arena, TN_DESCRIPTORS "%d", file.descriptor);
  } else if (tn_is_in_memory(&argument)) {
    file.descriptor = (int)strtol(argument.path + strlen(TN_DESCRIPTORS), NULL, 10);
  }
  if (file.descriptor > STDERR_FILENO) TN_PUSH(c->arena, c->files, file);
  TN_PUSH(c->arena, c->words,
          tn_arena_format(c->arena, "%s%s", argument.text, argument.path ? argument.path : ""));
}

// The child ties its life to this thread's, which waits for its end.
static char **child_environment(const call *c) {
  static const char parent[] = "TENON_PARENT_PID=";
  const tn_model_origin *origin = c->opening->origin;
  char **all = TN_NEW_ARRAY(c->arena, char *, origin->environment.count + 2), **next = all;
  for (int k = 0; k < origin->environment.count; k++)
    if (!tn_starts_with(origin->environment.items[k], parent))
      *next++ = origin->environment.items[k];
  *next = tn_arena_format(c->arena, "%s%d", parent, (int)getpid());
  return all;
}

// ---- The process

// Returns an error's number, or 0.
static int arrange_descriptors(const call *c, posix_spawn_file_actions_t *actions) {
  int failure = 0;
  // A copy is not closed on exec. Before glibc 2.29 that takes a detour over another number.
  for (int k = 0; k < c->files.count && !failure; k++) {
    int descriptor = c->files.items[k].descriptor;
    failure = posix_spawn_file_actions_adddup2(actions, descriptor, STDIN_FILENO);
    if (!failure) failure = posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, descriptor);
  }
  if (!failure) failure = posix_spawn_file_actions_adddup2(actions, c->output, STDOUT_FILENO);
  if (!failure) failure = posix_spawn_file_actions_adddup2(actions, c->errors, STDERR_FILENO);
  if (failure) return failure;
  return posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
}

static void end_child(void *argument) {
  const call *c = argument;
  if (!c->child) return;
  kill(c->child, SIGKILL);
  while (waitpid(c->child, NULL, 0) < 0 && errno == EINTR) continue;
}

static void spawn(call *c) {
  char **environment = child_environment(c);
  tn_arena_defer(c->arena, end_child, c);
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  sigset_t none;  // A host's worker may have every signal blocked.
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const char *program = c->words.items[0];
  int failure = arrange_descriptors(c, &actions);
  if (!failure)
    failure = posix_spawn(&c->child, program, &actions, &attributes, c->words.items, environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (!failure) return;
  c->child = 0;
  tn_abandon(c->opening, TENON_IO_ERROR,
             "cannot start Tenon's compiler, %s: %s; only a .tenon file opens without it", program,
             strerror(failure));
}

// Returns the status as waitpid() gives it, or -1 if the host has taken that: it may ignore
// SIGCHLD, or reap every child. The child holds one end of a pipe, which wakes this thread as it
// closes.
static int run(call *c) {
  int ends[2] = {-1, -1};
  (void)!pipe2(ends, O_CLOEXEC);
  tn_arena *until_started = tn_arena_child(c->arena);
  struct pollfd ending = {.fd = hold(c->opening, c->arena, ends[0])};
  TN_PUSH(c->arena, c->files,
          (passed_file){.descriptor = hold(c->opening, until_started, ends[1])});
  spawn(c);
  tn_arena_destroy(until_started);
  for (int status = -1;; tn_heed_cancellation(c->opening)) {
    bool is_ending = poll(&ending, 1, PATIENCE_MS) > 0;
    pid_t ended = waitpid(c->child, &status, is_ending ? 0 : WNOHANG);
    if (ended == 0 || (ended < 0 && errno == EINTR)) continue;
    c->child = 0;
    return status;
  }
}

// ---- Its failures

static const char *label_at(const call *c, const char *text, const char **end) {
  if (!tn_starts_with(text, TN_DESCRIPTORS)) return NULL;
  long descriptor = strtol(text + strlen(TN_DESCRIPTORS), (char **)end, 10);
  for (int k = 0; k < c->files.count; k++)
    if (c->files.items[k].descriptor == descriptor) return c->files.items[k].label;
  return NULL;
}

static const char *message_of(const call *c) {
  static const char prefix[] = "tenon: ";
  char *said = content_of(c->arena, c->errors);
  for (size_t size = strlen(said); size && said[size - 1] == '\n';) said[--size] = '\0';
  tn_text message = {.arena = c->arena};
  for (const char *at = said + (tn_starts_with(said, prefix) ? strlen(prefix) : 0), *end; *at;) {
    const char *label = label_at(c, at, &end);
    tn_text_append(&message, label ? label : at, label ? strlen(label) : 1);
    at = label ? end : at + 1;
  }
  return tn_text_string(&message);
}

static bool lacks_its_data(const tn_model_origin *origin, const char *message) {
  return origin->model.bytes && strstr(message, "the data file") &&
         !tn_find_flag(origin->flags, "--data-folder") &&
         !tn_find_flag(origin->flags, "--data-file");
}

static _Noreturn void explain(const call *c, const char *command, int code, int signal_number) {
  tn_opening *o = c->opening;
  const char *message = message_of(c);
  if (code == REFUSED && lacks_its_data(o->origin, message))
    message = "the model keeps weights in other files, so give its path and not its bytes";
  if (code == REFUSED) tn_abandon(o, TENON_INVALID_ARGUMENT, "%s", message);
  if (*message) tn_abandon(o, TENON_INTERNAL_ERROR, "%s", message);
  tn_abandon(o, TENON_INTERNAL_ERROR, "`tenon %s` %s %d", command,
             signal_number ? "was ended by signal" : "ended with status",
             signal_number ? signal_number : code);
}

static bool is_report(const char *command, int code) {
  if (strcmp(command, "check") == 0) return code == MISMATCH || code == INCONCLUSIVE;
  return strcmp(command, "inspect") == 0 && code == REFUSED;
}

const char *tn_run_program(tn_opening *o, const char *command, tn_arguments flags,
                           tn_arguments inputs) {
  tn_arena *arena = tn_arena_child(o->arena);
  call *c = TN_NEW(arena, call);
  *c = (call){o, arena, .output = memory_file(o, arena, NULL, 0)};
  c->errors = memory_file(o, arena, NULL, 0);
  add_word(c, (tn_argument){.text = o->origin->program});
  add_word(c, (tn_argument){.text = command});
  for (int k = 0; k < flags.count; k++) add_word(c, flags.items[k]);
  add_word(c, (tn_argument){.text = "--"});
  add_word(c, o->origin->model);
  for (int k = 0; k < inputs.count; k++) add_word(c, inputs.items[k]);
  TN_PUSH(arena, c->words, NULL);

  int status = run(c), code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  const char *printed = content_of(o->arena, c->output);
  if (status < 0) code = *printed || !*message_of(c) ? 0 : REFUSED;
  if (code != 0) tn_heed_cancellation(o);  // Ctrl-C reaches the child too.
  if (code != 0 && !(*printed && is_report(command, code)))
    explain(c, command, code, code < 0 ? WTERMSIG(status) : 0);
  tn_arena_destroy(arena);
  return printed;
}
