// base/builtin.h: the numbers by which the compiler names the runtime's builtins.
#ifndef TENON_BASE_BUILTIN_H
#define TENON_BASE_BUILTIN_H

#include <stdbool.h>

#include "base/random.h"

typedef enum tn_builtin {
#define TN_BUILTIN(id, number, name) TN_BUILTIN_##id = (number),
#include "base/builtin.def"
#undef TN_BUILTIN
} tn_builtin;

static inline bool tn_has_threads_scratch(tn_builtin builtin) {
  return builtin == TN_BUILTIN_SORT || builtin == TN_BUILTIN_SELECT_BOXES ||
         builtin == TN_BUILTIN_SPECTRUM || builtin == TN_BUILTIN_TREES ||
         builtin == TN_BUILTIN_INVERT;
}

// Whether it relies on equal strings having equal numbers.
static inline bool tn_compares_tokens(tn_builtin builtin) {
  return builtin == TN_BUILTIN_NGRAMS || builtin == TN_BUILTIN_COUNT_GRAMS;
}

enum { TN_ITEM_SCRATCH = 4, TN_SORTED_WITHOUT_SCRATCH = 16 };
enum { TN_BOX_SCRATCH = 3, TN_BOX_MARGIN = 16 };
enum { TN_ROW_MARGIN = 15 };  // For rows of whole cache lines, which start at one.
enum { TN_GROUP_SCRATCH = 4 };
enum { TN_MOST_PATTERNS = 1024 };

// Frame k has `length` samples from k * step on. An inverse is divided by the length.
enum { TN_SPECTRUM_LENGTH, TN_SPECTRUM_STEP, TN_SPECTRUM_IS_INVERSE, TN_SPECTRUM_SETTINGS };
enum { TN_SPECTRUM_SCRATCH = 14, TN_SPECTRUM_MARGIN = 2048 };

// For a length n and a padded size below 4n: two buffers, half as many roots, and n for a chirp.
enum { TN_FOURIER_SCRATCH = 11 };

enum { TN_GRAM_COLUMN, TN_GRAM_LENGTH, TN_GRAM_TOKENS };

// An n-gram's hash starts at 0, and takes in each token so.
static inline uint64_t tn_hash_token(uint64_t hash, int64_t token) {
  return tn_random_mix(hash, (uint64_t)token);
}

#endif
