// runtime/load/source.h: the bytes of an artifact, from a file or from the caller's memory.
//
// A mapping shows whatever is written to its file later, and faults once the file is cut short. So
// a model normally runs from a copy, and it is the copy that is verified. The copy is filled on
// demand, which lets the verifier hash each piece while that is still in the CPU's cache.
#ifndef TENON_RUNTIME_LOAD_SOURCE_H
#define TENON_RUNTIME_LOAD_SOURCE_H

#include <stdbool.h>

#include "runtime/memory/pages.h"
#include "runtime/tenon.h"

typedef struct tn_source {
  const char *bytes;  // At a multiple of 64.
  size_t size;
  size_t missing;        // How many of the last bytes are yet to be fetched.
  struct tn_copy *copy;  // What holds them: this,
  tn_mapping mapping;    // or this, or else the caller.
  // Where they come from, until the source is finished:
  const char *original;
  int descriptor;
  bool has_descriptor;
} tn_source;

// These take a zeroed source, which must be released even if they fail. `in_place` does without
// the copy, unless the bytes are misaligned.
tenon_status tn_source_from_file(tn_source *source, const char *path, bool in_place,
                                 tenon_error *error);
tenon_status tn_source_from_memory(tn_source *source, const void *bytes, size_t size, bool in_place,
                                   tenon_error *error);

// Makes the first `end` bytes readable.
tenon_status tn_source_fetch(tn_source *source, size_t end, tenon_error *error);
// Maps some fetched bytes again, as code, and points `*code` there.
tenon_status tn_source_map_code(const tn_source *source, const char **code, size_t size,
                                tn_mapping *mapping, tenon_error *error);
// Lets go of the original, after which neither of those two may be called.
void tn_source_finish(tn_source *source);
void tn_source_release(tn_source *source);

#endif
