// cli/commands/compile/measure.h: `tenon compile --measure`.
#ifndef TENON_CLI_COMMANDS_COMPILE_MEASURE_H
#define TENON_CLI_COMMANDS_COMPILE_MEASURE_H

#include "cli/command.h"

// Times other plans than the default ones, writes the winners to the file of plans, and reports on
// standard error. Raises.
void tn_measure_plans(tn_arena *arena, const tn_request *request);

#endif
