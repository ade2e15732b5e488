#include "check/run/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/file.h"
#include "check/run/child.h"
#include "runtime/threads/thread.h"

static void close_descriptor(void *descriptor) {
  close(*(int *)descriptor);
}

static int hold(tn_arena *arena, int descriptor, const char *what) {
  if (descriptor < 0) tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "%s: %s", what, strerror(errno));
  tn_arena_defer(arena, close_descriptor, tn_arena_copy(arena, &descriptor, sizeof descriptor));
  return descriptor;
}

tn_tool *tn_open_tool(tn_arena *arena, const char *command, const char *steps, bool is_engine,
                      int seconds) {
  static const char running[] = "server:";
  tn_tool *tool = TN_NEW(arena, tn_tool);
  tool->seconds = seconds;
  tool->steps = steps;
  if (!steps != !strstr(command, "{steps}"))
    tn_raise(tn_arena_diag(arena), TN_INVALID,
             "--steps and a command with {steps} in it need each other");
  if (!strncmp(command, running, strlen(running))) {
    tool->server = command + strlen(running);
    return tool;
  }
  tool->command = is_engine ? tn_arena_format(arena, "%s {in} {out}", command) : command;
  if (!strstr(tool->command, "{in}") || !strstr(tool->command, "{out}"))
    tn_raise(tn_arena_diag(arena), TN_INVALID,
             "--transform takes a command with {in} and {out} in it");
  tool->server = tn_temporary_folder(arena);
  // A server reads this pipe, and so learns of Tenon's end however that comes.
  const char *lifeline = tn_arena_format(arena, "%s/lifeline", tool->server);
  hold(arena, mkfifo(lifeline, S_IRUSR | S_IWUSR) ? -1 : open(lifeline, O_RDWR | O_CLOEXEC),
       lifeline);
  return tool;
}

// -1 where no server listens.
static int connect_to(tn_arena *arena, const char *server) {
  int folder = hold(arena, open(server, O_PATH | O_CLOEXEC), server);
  int connection = hold(arena, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  struct sockaddr_un address = {.sun_family = AF_UNIX};  // Too short for some folders' own paths.
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", folder);
  if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0) return connection;
  return -1;
}

// The reply is what the job prints, a NUL, and its exit status or its signal's number negated.
static const char *ask(tn_arena *arena, const tn_tool *tool, int connection,
                       const char *const *words) {
  for (; *words; words++) send(connection, *words, strlen(*words) + 1, MSG_NOSIGNAL);
  tn_text reply = {.arena = arena};
  char block[1 << 12];
  int64_t deadline = tn_nanoseconds() + (tool->seconds * INT64_C(1000000000));
  for (ssize_t size = 1; size > 0;) {
    if (tn_nanoseconds() > deadline)
      return tn_command_failure(arena, SIGALRM, tool->seconds, reply);
    if (poll(&(struct pollfd){connection, .events = POLLIN}, 1, 100) <= 0) continue;
    size = recv(connection, block, sizeof block, 0);
    if (size > 0) tn_text_append(&reply, block, (size_t)size);
  }
  const char *end = memrchr(tn_text_string(&reply), '\0', reply.size);
  if (!end) tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "the tool's server ended with no reply");
  int code = (int)strtol(end + 1, NULL, 10);
  reply.size = (size_t)(end - reply.bytes);
  return tn_command_failure(arena, code < 0 ? -code : W_EXITCODE(code, 0), tool->seconds, reply);
}

const char *tn_run_tool(tn_arena *arena, const tn_tool *tool, const char *in, const char *out) {
  tn_arena *scratch = tn_arena_child(arena);
  int connection = connect_to(scratch, tool->server);
  const char *failure, *notes = tool->notes ? tool->notes : "";
  if (connection >= 0) {
    char absolute[PATH_MAX];  // The server may work in another folder.
    failure = ask(arena, tool, connection,
                  (const char *[]){realpath(in, absolute) ? absolute : in, out, notes, NULL});
  } else if (tool->command) {
    setenv("TENON_SERVER", tool->server, true);
    setenv("TENON_NOTES", notes, true);
    setenv("TENON_PATHS", tn_arena_format(scratch, "%s\n%s", in, out), true);
    failure = tn_run_command(
        arena, tool->command,
        (const char *[]){"in", in, "out", out, tool->steps ? "steps" : NULL, tool->steps, NULL},
        tool->seconds);
  } else {
    tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "%s/socket: %s", tool->server, strerror(errno));
  }
  tn_arena_destroy(scratch);
  return failure;
}

// ---- Steps

const char *tn_read_note(tn_arena *arena, const char *notes, const char *name) {
  const char *path = tn_arena_format(arena, "%s/%s", notes, name);
  if (access(path, F_OK) != 0) return NULL;
  tn_text text = tn_read_file(arena, path);
  return tn_text_string(&text);
}

tn_lines tn_steps_of(tn_arena *arena, const tn_tool *tool) {
  const char *list = tool->steps ? tool->steps : tn_read_note(arena, tool->notes, "steps.txt");
  char *rest = tn_arena_format(arena, "%s", list ? list : "");
  tn_lines steps = {0};
  for (const char *step; (step = strtok_r(rest, tool->steps ? "," : "\r\n", &rest));)
    TN_PUSH(arena, steps, step);
  return steps;
}

static tn_text join(tn_arena *arena, tn_lines words, const char *separator) {
  tn_text text = {.arena = arena};
  for (int k = 0; k < words.count; k++)
    tn_text_printf(&text, "%s%s", k ? separator : "", words.items[k]);
  return text;
}

void tn_choose_steps(tn_arena *arena, tn_tool *tool, tn_lines run, tn_lines skipped) {
  tn_text text = tool->steps ? join(arena, run, ",") : join(arena, skipped, "\n");
  if (tool->steps) {
    tool->steps = tn_text_string(&text);
  } else {
    tn_write_file(tn_arena_format(arena, "%s/skip.txt", tool->notes), &text);
  }
}

const char *tn_whole_command(tn_arena *arena, const tn_tool *tool) {
  const char *command = tool->command;
  const char *place = tool->steps ? strstr(command, "{steps}") : NULL;
  if (!place) return command;
  return tn_arena_format(arena, "%.*s%s%s", (int)(place - command), command, tool->steps,
                         place + strlen("{steps}"));
}
