// check/oracle/reference.h: a run of the reference evaluator, watched and steered.
#ifndef TENON_CHECK_ORACLE_REFERENCE_H
#define TENON_CHECK_ORACLE_REFERENCE_H

#include "check/oracle/half.h"
#include "check/oracle/range.h"
#include "check/oracle/trace.h"
#include "ir/evaluate/evaluate.h"

// What is computed, whoever computes it.
typedef struct tn_problem {
  const tn_graph *graph;
  const tn_tensor *inputs;
  uint64_t seed;
  const bool *watched;  // By value id. NULL watches the outputs instead, by their numbers.
  // Once it is recorded, a watched value is replaced by its point here. Each is then off only by
  // what happened since the last, however much an earlier difference would have grown.
  const tn_trace *forced;
  bool rounds_halves;  // After every operator, as 16-bit hardware does.
  bool leaves_out_masked_terms;
  unsigned range_to_watch;  // As for tn_leaves_range().
  // If given, it is told each size that data decides, and may have the run refused.
  bool (*allows_size)(void *state, const tn_node *bind, int64_t size);
  void *state;
} tn_problem;

typedef struct tn_reference_run {
  tn_outcome outcome;
  const tn_guard *broken_guard;  // Behind the refusal, if any is.
  uint8_t *branches;             // By node id: bit k says that an if or a loop ran its region k.
  double elements;               // That it computed.
  tn_overflows overflows;        // In the order of the run.
  bool leaves_range;
} tn_reference_run;

// Of `how`, only what decides the rounding counts. The result lives in `arena`.
tn_reference_run tn_run_reference(tn_arena *arena, const tn_problem *problem, tn_evaluation how);

#endif
