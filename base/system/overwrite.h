// base/system/overwrite.h: no command overwrites what it reads.
//
// A command declares its outputs before it starts, and whatever opens a file to read declares
// that. Files are told apart by device and inode, so every spelling of a path and every link counts
// as the file itself. The outputs are kept with the command's tn_diag.
#ifndef TENON_BASE_SYSTEM_OVERWRITE_H
#define TENON_BASE_SYSTEM_OVERWRITE_H

#include <stdbool.h>

#include "base/arena.h"

// The file or folder at `path`, if there is one, may be replaced or removed. Returns whether there
// is. The declarations last as long as the arena of the first.
bool tn_declare_output(tn_arena *arena, const char *path);
// Raises TN_INVALID if this is one of the outputs.
void tn_declare_input(tn_diag *diag, const char *path);
// False where no input can be refused, so that none need be searched for.
bool tn_replaces_files(const tn_diag *diag);

#endif
