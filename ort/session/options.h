// ort/session/options.h: the options of a session. Those that tune parts which Tenon lacks are rows
// of api.def that do nothing.
#ifndef TENON_ORT_SESSION_OPTIONS_H
#define TENON_ORT_SESSION_OPTIONS_H

#include <stdatomic.h>

#include "opener/opener.h"
#include "ort/environment.h"

// The host keeps its bytes until the session is made.
typedef struct tn_ort_data_file {
  struct tn_ort_data_file *next;
  const char *bytes;
  size_t size;
  char location[];
} tn_ort_data_file;

struct OrtSessionOptions {
  int level;  // Tenon's.
  int threads;
  bool shares_pool;
  bool wants_profile;
  bool wants_optimized_model;
  atomic_bool is_cancelled;
  tn_ort_logger logger;
  OrtKeyValuePairs entries;
  OrtKeyValuePairs named_sizes;    // Of dimensions, as text.
  OrtKeyValuePairs denoted_sizes;  // Likewise.
  tn_ort_data_file *data_files;
};

extern const OrtSessionOptions tn_ort_default_options;

// What the compiler is to be told of that model. Raises.
tn_arguments tn_ort_flags(tn_arena *arena, const OrtSessionOptions *options, tn_argument model);

#endif
