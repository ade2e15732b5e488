// cli/help/help.h: the tables of commands and flags, for a reader and for the shell.
#ifndef TENON_CLI_HELP_HELP_H
#define TENON_CLI_HELP_HELP_H

#include "cli/command.h"

void tn_print_overview(FILE *stream);
void tn_print_command_help(const tn_command *command);
void tn_print_man_page(void);         // man.c
void tn_print_bash_completion(void);  // completion.c

#endif
