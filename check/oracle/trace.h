// check/oracle/trace.h: the tensors that chosen points of a model took in one run.
//
// A point's key is a value's id or an output's number. Inside a loop it comes once for each trip.
#ifndef TENON_CHECK_ORACLE_TRACE_H
#define TENON_CHECK_ORACLE_TRACE_H

#include "base/map.h"
#include "base/values/dtype.h"

typedef struct tn_point {
  int key;
  int occurrence;
  tn_tensor tensor;
} tn_point;

typedef struct tn_trace {
  tn_arena *arena;
  TN_LIST(tn_point) points;  // In the order of the run.
  tn_map positions;          // From a key and an occurrence to a position in `points`.
  tn_map counts;             // From a key.
} tn_trace;

tn_trace *tn_trace_create(tn_arena *arena);
// The elements are borrowed. Returns the point's occurrence.
int tn_trace_add(tn_trace *trace, int key, const tn_tensor *tensor);
int tn_trace_add_copy(tn_trace *trace, int key, const tn_tensor *tensor);
// NULL where the run had no such point.
const tn_tensor *tn_trace_find(const tn_trace *trace, int key, int occurrence);

// How a run ended, whoever made it.
typedef struct tn_outcome {
  tn_trace *trace;      // What it got to.
  const char *refusal;  // Of the inputs.
  const char *failure;  // A crash or an internal error.
} tn_outcome;

#endif
