// frontend/import.h: an ONNX file to graph IR.
#ifndef TENON_FRONTEND_IMPORT_H
#define TENON_FRONTEND_IMPORT_H

#include "ir/graph/precision.h"

// --dim NAME=N or NAME=LO..HI
typedef struct tn_dim_bound {
  const char *name;
  tn_range range;
} tn_dim_bound;

typedef struct tn_axis_setting {
  const char *name;  // As in a model, where "?" is a dimension of its own. NULL for a fixed size.
  int64_t size;
} tn_axis_setting;

// --shape INPUT=AXIS,AXIS,... or --const INPUT=VALUE
typedef struct tn_input_setting {
  const char *input;
  int rank;
  tn_axis_setting axes[TN_MAX_RANK];
  // NULL for a shape. A value may need its type to be read: `declared` has no data, -1 for each
  // symbolic extent, and rank 0 if the model states none. The result is in the graph's arena.
  tn_tensor (*read_value)(tn_graph *graph, const struct tn_input_setting *setting,
                          const tn_tensor *declared);
  const void *source;  // For read_value.
} tn_input_setting;

// --like INPUT=SIZE,SIZE,...
typedef struct tn_example {
  const char *input;
  int rank;
  int64_t shape[TN_MAX_RANK];
} tn_example;

typedef TN_LIST(tn_example) tn_examples;

// --operators FILE and --library FILE
typedef struct tn_custom_options {
  tn_paths declarations;
  tn_paths libraries;
} tn_custom_options;

// --cache PAST=PRESENT. A * in both stands for the same text.
typedef struct tn_kv_cache_pair {
  const char *past;
  const char *present;
} tn_kv_cache_pair;

typedef TN_LIST(tn_kv_cache_pair) tn_kv_cache_pairs;

// --data-file LOCATION=FILE
typedef struct tn_data_file {
  const char *location;
  const char *path;
} tn_data_file;

// Where external data is, if it is not beside the model.
typedef struct tn_data_places {
  const char *folder;  // --data-folder, or NULL.
  TN_LIST(tn_data_file) files;
} tn_data_places;

typedef struct tn_import_options {
  const tn_dim_bound *bounds;
  int bound_count;
  const tn_input_setting *settings;  // At most one for each input.
  int setting_count;
  tn_examples examples;  // Of an input that has several, the last counts.
  tn_custom_options custom;
  tn_data_places data;
  tn_kv_cache_pairs kv_caches;
  bool finds_kv_caches;           // --cache auto
  bool narrows_kv_caches;         // --cache float16
  tn_precision_options lowering;  // --precision,
  tn_paths paddings;              // --padding and
  tn_paths kept_outputs;          // --keep, which tn_load_graph() applies.
  bool freezes_defaults;          // An input that has an initializer becomes that constant.
  bool flushes_subnormals;        // In the tensors that the file holds.
  bool exposes_values;  // The outputs are every tensor that an input or a top-level node names.
} tn_import_options;

// Builds a verified graph in `arena`, which also owns the mappings that its weights point into.
// Raises TN_IO_ERROR, TN_INVALID (a malformed model) or TN_UNSUPPORTED (every such operator is
// listed at once), with a message that names the file and, where there is one, the node.
tn_graph *tn_import_onnx(tn_arena *arena, const char *path, const tn_import_options *options);

// That graph is one *specialization* of the model, the likeliest: it has fixed ranks, and guards
// what it assumes. These are the next likeliest, in the order in which a run should try them. They
// share its strings and last as long. Most models have none.
tn_graphs tn_import_specializations(const tn_graph *first);

#endif
