// frontend/file/model_file.h: an ONNX file and the data files beside it, mapped into memory.
#ifndef TENON_FRONTEND_FILE_MODEL_FILE_H
#define TENON_FRONTEND_FILE_MODEL_FILE_H

#include "base/map.h"
#include "base/values/intern.h"
#include "frontend/file/wire.h"
#include "frontend/import.h"

// From this IR version on, an initializer that is also an input is only its default.
enum { TN_OVERRIDABLE_SINCE = 4 };

typedef struct tn_model_file {
  tn_arena *arena;  // Owns the mappings.
  const char *path;
  tn_data_places places;
  const TnPb__Model *model;  // Has a graph.
  tn_map data_files;         // From a location to its tn_bytes.
  tn_strings *strings;       // Where its string tensors are interned.
  bool flushes_subnormals;   // Of its tensors, as they are decoded.
} tn_model_file;

// Raises TN_IO_ERROR, TN_INVALID or TN_UNSUPPORTED. The caller puts the path before the message.
// `places` may be NULL.
tn_model_file *tn_model_file_open(tn_arena *arena, const char *path, const tn_data_places *places);

// The whole file at `location`, which must lie in the folder unless it has a place of its own.
tn_bytes tn_model_file_data(tn_model_file *file, const char *location);

#endif
