// check/run/tool.h: the optimizer or the engine that is being checked.
//
// Its command is run for the first model. It may leave a server behind, which then gets the others
// through a socket. docs/other-tools.md has the protocol.
#ifndef TENON_CHECK_RUN_TOOL_H
#define TENON_CHECK_RUN_TOOL_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct tn_tool {
  const char *command;  // With {in} and {out}. NULL for a server that was there before.
  const char *server;   // The folder of the socket.
  int seconds;          // The time limit of each run.
} tn_tool;

// `command` is as the user gave it. The tool serves this process and its forks, and a server that
// it leaves ends with `arena`.
tn_tool *tn_open_tool(tn_arena *arena, const char *command, bool is_engine, int seconds);
// `out` is an optimizer's model, or an engine's folder. Returns and raises as tn_run_command().
const char *tn_run_tool(tn_arena *arena, const tn_tool *tool, const char *in, const char *out);

#endif
