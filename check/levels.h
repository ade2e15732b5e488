// check/levels.h: Tenon as a subject: optimizing the model, compiling it and running that.
//
// Any of these may be what is broken, so all but tn_try_level() belong in a child process.
#ifndef TENON_CHECK_LEVELS_H
#define TENON_CHECK_LEVELS_H

#include "check/examination.h"
#include "codegen/codegen.h"
#include "passes/passes.h"
#include "runtime/internal.h"

#define TN_ALL_REWRITES INT64_MAX

// The levels are the last columns.
static inline int tn_level_of(const tn_examination *e, int column) {
  return TN_MAX_LEVEL - (e->report.columns.count - 1 - column);
}

// A fresh copy of the model, and passes that are yet to run and will make the first `limit`
// rewrites. It shares the examination's strings.
tn_pass_context tn_prepare_passes(const tn_examination *e, int level, int64_t limit);
// Where the passes kept values dense, the program is one that can be observed.
tn_codegen_options tn_codegen_after(const tn_examination *e, const tn_pass_context *passes);
tenon_model *tn_compile_graph(const tn_examination *e, const tn_pass_context *passes);
// `observer` may be NULL. The outputs' strings are numbered as the examination's.
tn_outcome tn_run_model(const tn_examination *e, const tenon_model *model, int row,
                        tn_observer *observer, void *state);

// Whether the level is wrong on one row after so many rewrites, compiled or else evaluated.
bool tn_try_level(tn_examination *e, int level, int64_t limit, bool compiled, int row);

// ---- replay.c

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

#endif
