// cli/external_passes.h: --pass.
#ifndef TENON_CLI_EXTERNAL_PASSES_H
#define TENON_CLI_EXTERNAL_PASSES_H

#include "cli/command.h"

// Gives the request a pipeline of its own, if it adds any pass.
void tn_add_external_passes(tn_arena *arena, const tn_command *command, tn_request *request);

#endif
