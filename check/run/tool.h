// check/run/tool.h: the optimizer or the engine that is being checked.
//
// Its command is run for the first model. It may leave a server behind, which then gets the others
// through a socket. docs/other-tools.md has the protocol.
#ifndef TENON_CHECK_RUN_TOOL_H
#define TENON_CHECK_RUN_TOOL_H

#include "check/cases/cases.h"

typedef struct tn_tool {
  const char *command;  // With {in} and {out}. NULL for a server that was there before.
  const char *server;   // The folder of the socket.
  int seconds;          // The time limit of each run.
  const char *steps;    // For {steps}, between commas; or NULL.
  const char
      *notes;  // NULL, or a folder in which the tool describes itself and learns what to skip.
} tn_tool;

// `command` and `steps` are as the user gave them. The tool serves this process and its forks, and
// a server that it leaves ends with `arena`.
tn_tool *tn_open_tool(tn_arena *arena, const char *command, const char *steps, bool is_engine,
                      int seconds);
// `out` is an optimizer's model, or an engine's folder. Returns and raises as tn_run_command().
const char *tn_run_tool(tn_arena *arena, const tn_tool *tool, const char *in, const char *out);

// Those that the user has named, or else those that a run has left in the notes.
tn_lines tn_steps_of(tn_arena *arena, const tn_tool *tool);
// For the runs that follow. The tool must have notes.
void tn_choose_steps(tn_arena *arena, tn_tool *tool, tn_lines run, tn_lines skipped);
// NULL where the tool has not written it.
const char *tn_read_note(tn_arena *arena, const char *notes, const char *name);
// With the steps filled in, or NULL for a server.
const char *tn_whole_command(tn_arena *arena, const tn_tool *tool);

#endif
