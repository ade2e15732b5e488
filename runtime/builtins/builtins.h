// runtime/builtins/builtins.h: what the loader and the VM know of builtins.
// tn_builtin_run() calls them.
#ifndef TENON_RUNTIME_BUILTINS_BUILTINS_H
#define TENON_RUNTIME_BUILTINS_BUILTINS_H

#include "runtime/error.h"
#include "runtime/internal.h"

enum { TN_MAX_BUILTIN_TENSORS = 16 };  // Inputs and results together.

bool tn_builtin_exists(uint64_t number);

// ---- For the files that hold builtins
//
// Between two looks at `cancelled`, a builtin makes at most a few passes over an operand, in order.
// Once that is set it may return anything, and leave anything in its results.

// Elements of a tensor, whose data need not be aligned.
typedef int64_t tn_loose_int __attribute__((aligned(1)));
typedef double tn_loose_real __attribute__((aligned(1)));

bool tn_tensor_is(const tn_tensor *tensor, tn_dtype dtype, int rank, const int64_t *shape);

// Returns false where the operands do not fit.
typedef bool tn_builtin_function(const tn_tensor *inputs, tn_tensor *results,
                                 const atomic_bool *cancelled);

tn_builtin_function tn_builtin_argsort, tn_builtin_suppress;
tn_builtin_function tn_builtin_determinant, tn_builtin_fourier;
tn_builtin_function tn_builtin_forest, tn_builtin_couple;
tn_builtin_function tn_builtin_ngrams;

// A builtin that reads or makes texts gets more, and words its own failures.
typedef struct tn_text_call {
  const tn_tensor *inputs;
  tn_tensor *results;
  tn_strings *strings;
  struct tn_block *scratch;
  const atomic_bool *cancelled;
  tenon_error *error;
} tn_text_call;

typedef tenon_status tn_text_function(const tn_text_call *call);

tn_text_function tn_builtin_join, tn_builtin_split, tn_builtin_change_case;
tn_text_function tn_builtin_format, tn_builtin_parse, tn_builtin_collate, tn_builtin_match;

#endif
