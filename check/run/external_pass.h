// check/run/external_pass.h: a command that reads and writes text IR, as a pass.
#ifndef TENON_CHECK_RUN_EXTERNAL_PASS_H
#define TENON_CHECK_RUN_EXTERNAL_PASS_H

#include "passes/pipeline.h"

// Adds the pass that `spelling` describes: "NAME [before|after PASS]: COMMAND". Where the command
// fails or writes a bad graph, the pass raises TN_IO_ERROR. One that `is_under_test` raises
// TN_INTERNAL instead, as a built-in pass would, and a check takes that for a finding.
void tn_add_external_pass(tn_arena *arena, tn_pipeline *pipeline, const char *spelling,
                          bool is_under_test);

#endif
