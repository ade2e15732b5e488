// cli/commands/inspect/inspect.h: an explanation on standard output, in either form.
#ifndef TENON_CLI_COMMANDS_INSPECT_INSPECT_H
#define TENON_CLI_COMMANDS_INSPECT_INSPECT_H

#include "explain/explain.h"

void tn_print_explanation(tn_arena *arena, const tn_explanation *e);       // text.c
void tn_print_explanation_json(tn_arena *arena, const tn_explanation *e);  // json.c

#endif
