// opener/program.h: running the `tenon` program, from any thread of any host.
#ifndef TENON_OPENER_PROGRAM_H
#define TENON_OPENER_PROGRAM_H

#include "opener/origin.h"

// The path of an empty file that goes with the arena. It also holds in a command that has it as an
// argument's path.
const char *tn_unnamed_file(tn_opening *o);

// Waits for `tenon COMMAND FLAG... -- MODEL INPUT...`, and returns what that has printed.
const char *tn_run_program(tn_opening *o, const char *command, tn_arguments flags,
                           tn_arguments inputs);

#endif
