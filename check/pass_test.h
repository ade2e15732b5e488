// check/pass_test.h: a pass's test, as a file of text IR that docs/ir.md describes.
#ifndef TENON_CHECK_PASS_TEST_H
#define TENON_CHECK_PASS_TEST_H

#include "passes/pipeline.h"

// NULL if the file's passes give the graph that it expects, and that computes what the first one
// did. Otherwise, what is wrong. The passes are those of `known`, or if that is NULL, Tenon's.
const char *tn_run_pass_test(tn_arena *arena, const char *path, const tn_pipeline *known);

#endif
