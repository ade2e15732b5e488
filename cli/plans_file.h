// cli/plans_file.h: the text file in which `tenon compile --measure` keeps its winners.
#ifndef TENON_CLI_PLANS_FILE_H
#define TENON_CLI_PLANS_FILE_H

#include "cli/command.h"

// What --plans names, or else the model's path with .plans added.
const char *tn_plans_path(tn_arena *arena, const tn_request *request);

// Adds the file's preferences to the request's `plan`. It need only exist if --plans names it.
void tn_read_plans(tn_arena *arena, tn_request *request);

// Raises if the file is not ours to replace, or cannot be written. Leaves it as it is.
void tn_reserve_plans(tn_arena *arena, const char *path);
// `lines` each hold a preference, and perhaps a comment after a #.
void tn_write_plans(tn_arena *arena, const char *path, const char *lines);

#endif
