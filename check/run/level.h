// check/run/level.h: optimizing the model at one level, compiling it and running that.
//
// Any of these may be what is broken, so they belong in a child process.
#ifndef TENON_CHECK_RUN_LEVEL_H
#define TENON_CHECK_RUN_LEVEL_H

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
// Whether a row is worth running on other numbers of threads too.
bool tn_varies_threads(const tn_examination *e, int row);
// Runs it so, and returns how the outputs then differ from those of tn_run_model(), or NULL.
const char *tn_vary_threads(const tn_examination *e, const tenon_model *model, int row,
                            const tn_outcome *usual);
// `observer` may be NULL. The outputs' strings are numbered as the examination's.
tn_outcome tn_run_model(const tn_examination *e, const tenon_model *model, int row,
                        tn_observer *observer, void *state);

#endif
