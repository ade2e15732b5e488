// check/diagnose/replay.h: finding the step of a level that is wrong by itself.
#ifndef TENON_CHECK_DIAGNOSE_REPLAY_H
#define TENON_CHECK_DIAGNOSE_REPLAY_H

#include "check/run/level.h"

typedef struct tn_replay {
  bool graph_is_wrong;   // The optimized graph, as the evaluator runs it.
  bool kernel_is_wrong;  // Given the right operands.
  const char *reason;
  const char *value;
  const char *node;
  const char *schedule;
  const char *plan;
  const char *kernel;  // Its IR.
} tn_replay;

// Judges every step of the level by itself, on the reference's operands, so that nothing before it
// can excuse or hide its error. Texts are in the report's arena.
tn_replay tn_replay_level(tn_examination *e, int level, int64_t limit, bool compiled, int row);

// The points of `trace`, which is of `optimized`, under the ids and in the layout of the values of
// the examination's graph that they stand for.
tn_trace *tn_trace_as_matched(const tn_examination *e, const tn_graph *optimized,
                              const tn_trace *trace);
// Whether a run reports it, and it can be judged. The value may be NULL.
bool tn_is_kernel_result(const tn_value *value);

// ---- own_operands.c

// An observer for tn_run_model(), whose state is a trace.
void tn_record_result(void *trace, int value, const tn_tensor *tensor);
// Whether each kernel of that run is right on the operands that it really got.
bool tn_is_right_at_each_step(tn_examination *e, int level, int row);

#endif
