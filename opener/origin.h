// opener/origin.h: what the parts of this folder share. Their functions raise on the arena's diag.
#ifndef TENON_OPENER_ORIGIN_H
#define TENON_OPENER_ORIGIN_H

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "opener/opener.h"

enum { TN_MOST_REFUSALS = 256 };

// Something that the compiler reads.
typedef struct tn_origin_source {
  tn_argument file;
  struct stat state;  // When the origin was made. Zeros for bytes, and for a file that was absent.
} tn_origin_source;

struct tn_model_origin {
  tn_diag diag;  // Of making it.
  tn_arena *arena;
  const char *program;
  TN_LIST(char *) environment;
  tn_argument model;
  tn_outline outline;
  tn_arguments own_flags;  // The request's.
  tn_arguments flags;      // With the environment's, and in an order that is always the same.
  TN_LIST(tn_origin_source) sources;
  bool caches_memory;
  // Each is strings in a row: some flags, an empty one, and a cause. They fill up from the start.
  _Atomic(char *) refusals[TN_MOST_REFUSALS];
};

// One call of opener.h.
typedef struct tn_opening {
  tn_model_origin *origin;
  tn_arena *arena;
  tn_listener listener;
  tenon_model_options load_options;
  tenon_model *model;   // The result.
  tenon_status status;  // Of tn_abandon().
} tn_opening;

_Noreturn void tn_abandon(tn_opening *o, tenon_status status, const char *format, ...) TN_PRINTF(3);
void tn_heed_cancellation(tn_opening *o);
// Sets the model, from the artifact in that file.
void tn_load_artifact(tn_opening *o, const char *path);

// As the environment was. NULL where it is unset or empty.
const char *tn_origin_variable(const tn_model_origin *origin, const char *name);
bool tn_sources_are_unchanged(const tn_model_origin *origin);

static inline bool tn_starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

#define TN_DESCRIPTORS "/proc/self/fd/"

static inline bool tn_is_in_memory(const tn_argument *argument) {
  return argument->bytes || (argument->path && tn_starts_with(argument->path, TN_DESCRIPTORS));
}

#endif
