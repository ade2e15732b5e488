// base/values/cache_kind.h: the ways in which an output, a present, becomes the next run's input.
#ifndef TENON_BASE_VALUES_CACHE_KIND_H
#define TENON_BASE_VALUES_CACHE_KIND_H

#include <stdbool.h>

// Artifacts store these numbers.
typedef enum tn_cache_kind {
  TN_CACHE_GROWING,  // Runs add positions at the end of an axis.
  TN_CACHE_WINDOW,   // They also drop the oldest.
  TN_CACHE_BUFFER,   // They replace some of a fixed number.
  TN_CACHE_CROSS,  // Cross-attention's: one run makes it, and an empty present leaves it as it is.
  // To a program, these two are an ordinary input and output.
  TN_CACHE_COPIED,  // It grows as the first does.
  TN_CACHE_STATE,   // Anything else, such as a recurrent state.
  TN_CACHE_KIND_COUNT
} tn_cache_kind;

static inline bool tn_cache_is_in_place(tn_cache_kind kind) {
  return kind < TN_CACHE_COPIED;
}

static inline bool tn_cache_grows(tn_cache_kind kind) {
  return kind == TN_CACHE_GROWING || kind == TN_CACHE_COPIED;
}

#endif
