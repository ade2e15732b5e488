// cli/commands/check/check.h: what `tenon check` and `tenon fuzz` share.
#ifndef TENON_CLI_COMMANDS_CHECK_CHECK_H
#define TENON_CLI_COMMANDS_CHECK_CHECK_H

#include "check/check.h"
#include "cli/command.h"

// `seconds` is the time limit where the request gives none. Raises.
tn_check_options tn_check_options_of(tn_arena *arena, const tn_request *request, int seconds);
// Says on standard error why no `unit` ("case") could be judged.
tn_exit tn_end_inconclusive(tn_arena *arena, const char *unit, const char *reason);

#endif
