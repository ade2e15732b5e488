// check/pass_test.h: a pass's test, as a file of text IR that docs/ir.md describes.
#ifndef TENON_CHECK_PASS_TEST_H
#define TENON_CHECK_PASS_TEST_H

#include "passes/passes.h"

// Runs the passes that `names` lists between commas or spaces. With `dump`, appends the graph to it
// after each. Raises TN_INVALID, and lists the passes, where there is no such name.
void tn_run_named_passes(tn_pass_context *context, const char *names, tn_text *dump);
// The passes of a level, as such a list.
const char *tn_passes_of_level(tn_arena *arena, int level);

// NULL if the file's passes give the graph that it expects, and that computes what the first one
// did. Otherwise, what is wrong.
const char *tn_run_pass_test(tn_arena *arena, const char *path);

#endif
