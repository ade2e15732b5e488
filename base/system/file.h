// base/system/file.h: folders, and whole files that are small enough to copy. A failure raises
// TN_IO_ERROR, with the path.
#ifndef TENON_BASE_SYSTEM_FILE_H
#define TENON_BASE_SYSTEM_FILE_H

#include <stdbool.h>

#include "base/text/text.h"

tn_text tn_read_file(tn_arena *arena, const char *path);
void tn_write_file(const char *path, const tn_text *content);  // Whole or not at all.

void tn_make_folder(tn_arena *arena, const char *path);  // With its parents.
// An empty folder, which is removed with all that it holds when `arena` goes or the process dies.
const char *tn_temporary_folder(tn_arena *arena);
// The path of an empty file that never reaches the disk, and goes with `arena`. Child processes
// inherit it. It is written in place, so nothing may have it mapped then.
const char *tn_memory_file(tn_arena *arena);

// In either case of letters.
bool tn_has_suffix(const char *path, const char *suffix);

#endif
