// cli/commands/check/data_sets.h: the inputs, and the saved outputs, that `tenon check` is given.
#ifndef TENON_CLI_COMMANDS_CHECK_DATA_SETS_H
#define TENON_CLI_COMMANDS_CHECK_DATA_SETS_H

#include "check/check.h"
#include "cli/command.h"

// Adds those of the command line, or those of --expect, to `options`.
void tn_read_data_sets(tn_arena *arena, const tn_graph *graph, const tn_request *request,
                       tn_check_options *options);

#endif
