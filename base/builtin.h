// base/builtin.h: the numbers by which the compiler names the runtime's builtins.
#ifndef TENON_BASE_BUILTIN_H
#define TENON_BASE_BUILTIN_H

typedef enum tn_builtin {
#define TN_BUILTIN(id, number, name) TN_BUILTIN_##id = (number),
#include "base/builtin.def"
#undef TN_BUILTIN
} tn_builtin;

// For a length n and a padded size below 4n: two buffers, half as many roots, and n for a chirp.
enum { TN_FOURIER_SCRATCH = 11 };

enum { TN_GRAM_COLUMN, TN_GRAM_LENGTH, TN_GRAM_TOKENS };

#endif
