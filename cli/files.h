// cli/files.h: the files that a command line reads and writes.
#ifndef TENON_CLI_FILES_H
#define TENON_CLI_FILES_H

#include "cli/command.h"

// Declares the request's outputs to base/system/overwrite.h, and the inputs that no reader of ours
// opens.
void tn_declare_files(tn_arena *arena, const tn_command *command, const tn_request *request);

// Where `tenon run` writes an output.
const char *tn_output_path(tn_arena *arena, const tn_request *request, int number);

#endif
