// base/system/output.h: writing a file so that a reader sees the old one or all of the new one.
//
// The bytes go to a file without a name, which the system takes back however the process ends.
// Whoever has the old file open or mapped keeps it. The new one takes over its owner and
// permissions, and is on the disk before the old one goes. A device or a pipe is written to in
// place. These raise TN_IO_ERROR, with the path.
#ifndef TENON_BASE_SYSTEM_OUTPUT_H
#define TENON_BASE_SYSTEM_OUTPUT_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct tn_output_file tn_output_file;

// Unless it is committed, it is discarded with `arena`. The system gets `block_size` bytes at once.
tn_output_file *tn_output_open(tn_arena *arena, const char *path, size_t block_size);
void tn_output_write(tn_output_file *out, const void *bytes, size_t size);
// For files that belong together: after this, a full disk no longer fails the commit's writing.
void tn_output_flush(tn_output_file *out);
void tn_output_commit(tn_output_file *out);

// Such as /dev/stdout or /dev/fd/3: a file that is open already, be it a regular one.
bool tn_names_descriptor(const char *path);

#endif
