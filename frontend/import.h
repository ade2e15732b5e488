// frontend/import.h: an ONNX file to graph IR.
#ifndef TENON_FRONTEND_IMPORT_H
#define TENON_FRONTEND_IMPORT_H

#include "ir/graph.h"

// --dim NAME=N or NAME=LO..HI
typedef struct tn_dim_bound {
  const char *name;
  tn_range range;
} tn_dim_bound;

typedef struct tn_import_options {
  const tn_dim_bound *bounds;
  int bound_count;
} tn_import_options;

// Builds a verified graph in `arena`, which also owns the mappings that its weights point into.
// Raises TN_IO_ERROR, TN_INVALID (a malformed model) or TN_UNSUPPORTED (every such operator is
// listed at once), with a message that names the file and, where there is one, the node.
tn_graph *tn_import_onnx(tn_arena *arena, const char *path, const tn_import_options *options);

#endif
