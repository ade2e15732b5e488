// ir/graph/extern.h: how an extern node's operands and results reach a plain C function.
#ifndef TENON_IR_GRAPH_EXTERN_H
#define TENON_IR_GRAPH_EXTERN_H

#include "base/c_call.h"
#include "base/values/dtype.h"
#include "ir/dim/dim.h"

typedef enum tn_passing {
  TN_PASS_INPUT,    // The address of `input`.
  TN_PASS_RESULT,   // The address of `result`.
  TN_PASS_COPY,     // Likewise, once `input` has been copied there.
  TN_PASS_INTEGER,  // `integer` as a `dtype`, into which guards make it fit.
  TN_PASS_FLOAT,    // The `bits` of a `dtype`.
} tn_passing;

typedef struct tn_extern_argument {
  tn_passing passing;
  int input;
  int result;
  tn_dtype dtype;
  const tn_dim *integer;
  uint64_t bits;
} tn_extern_argument;

// Its type among the words of base/c_call.h.
static inline int64_t tn_extern_word_type(const tn_extern_argument *argument) {
  return argument->dtype ? (int64_t)argument->dtype : TN_C_POINTER;
}

typedef enum tn_returning {
  TN_RETURNS_NOTHING,
  TN_RETURNS_STATUS,  // An int, and any but 0 is a run-time error.
  TN_RETURNS_RESULT,  // The one element of `result`.
} tn_returning;

// Each node has its own.
typedef struct tn_extern {
  const char *function;
  TN_LIST(tn_extern_argument) arguments;
  tn_returning returning;
  int result;
} tn_extern;

#endif
