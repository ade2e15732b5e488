// runtime/builtins/builtins.h: calling the builtins of base/builtin.def, and what they share.
//
// retired/ has those that the compiler no longer calls, and that stored models still do.
#ifndef TENON_RUNTIME_BUILTINS_BUILTINS_H
#define TENON_RUNTIME_BUILTINS_BUILTINS_H

#include "base/builtin.h"
#include "base/system/cpu.h"
#include "base/values/strings.h"
#include "runtime/error.h"
#include "runtime/memory/block.h"

enum { TN_MAX_BUILTIN_TENSORS = 16 };  // Inputs and results together.

typedef struct tn_builtin_call {
  tn_builtin builtin;
  const tn_tensor *inputs;
  int input_count;
  tn_tensor *results;  // The caller provides their types, shapes and memory.
  int result_count;
  tn_strings *strings;           // New texts are interned here.
  const atomic_bool *cancelled;  // Once that is set it must stay so, and the call soon fails.
  tenon_error *error;
  // These three may be left out, and never change a result.
  tn_cpu_features cpu;
  tenon_pool *pool;
  tn_block *threads_scratch;  // With the pool. It grows by the allocator of `strings`.

  tn_block *scratch;  // Set by tn_builtin_run(). Only builtins on strings may allocate.
} tn_builtin_call;

bool tn_builtin_exists(uint64_t number);
tenon_status tn_builtin_run(tn_builtin_call call);

// ---- For the files that hold builtins
//
// Between two looks at `cancelled`, a builtin makes at most a few passes over an operand, in order.
// Once that is set it may return anything, and leave anything in its results.

// Elements of a tensor, whose data need not be aligned.
typedef int64_t tn_loose_int __attribute__((aligned(1)));
typedef float tn_loose_float __attribute__((aligned(1)));
typedef double tn_loose_real __attribute__((aligned(1)));

#define TN_ALWAYS_INLINE static inline __attribute__((always_inline))
#define TN_UNROLLED _Pragma("GCC unroll 16")

static inline int64_t tn_lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

bool tn_tensor_is(const tn_tensor *tensor, tn_dtype dtype, int rank, const int64_t *shape);

static inline bool tn_is_real(const tn_tensor *tensor, int rank) {
  return (tensor->dtype == TN_F32 || tensor->dtype == TN_F64) && tensor->rank == rank;
}

static inline double tn_real_at(const tn_tensor *reals, int64_t k) {
  return reals->dtype == TN_F32 ? ((const tn_loose_float *)reals->data)[k]
                                : ((const tn_loose_real *)reals->data)[k];
}

// The failure for operands that do not fit together.
tenon_status tn_misfit(const tn_builtin_call *call);

static inline tenon_status tn_heed(const tn_builtin_call *call) {
  return tn_unless_cancelled(call->cancelled, call->error);
}

// Shares tasks of about `cycles` each among the threads. Each thread has as much memory to itself
// as `scratch` holds, which is NULL or the call's last result.
typedef void tn_builtin_tasks(const void *state, int64_t first, int64_t end, void *scratch);
tenon_status tn_share(const tn_builtin_call *call, tn_builtin_tasks *run, const void *state,
                      int64_t tasks, double cycles, const tn_tensor *scratch);

typedef tenon_status tn_builtin_function(const tn_builtin_call *call);

tn_builtin_function tn_builtin_sort, tn_builtin_select_boxes, tn_builtin_spectrum, tn_builtin_trees;
tn_builtin_function tn_builtin_invert;
tn_builtin_function tn_builtin_join, tn_builtin_split, tn_builtin_change_case, tn_builtin_collate;
tn_builtin_function tn_builtin_format, tn_builtin_parse, tn_builtin_tokenize, tn_builtin_murmur;
tn_builtin_function tn_builtin_match, tn_builtin_accept, tn_builtin_ngrams;

// One that needs only its operands. It returns false where those do not fit.
typedef bool tn_plain_builtin(const tn_tensor *inputs, tn_tensor *results,
                              const atomic_bool *cancelled);

tn_plain_builtin tn_builtin_nonzero, tn_builtin_determinant, tn_builtin_couple, tn_builtin_warp;
tn_plain_builtin tn_builtin_group;
tn_plain_builtin tn_builtin_argsort, tn_builtin_suppress, tn_builtin_fourier, tn_builtin_forest;

#endif
