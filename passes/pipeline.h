// passes/pipeline.h: an order of passes, as a value that can be given more of them.
#ifndef TENON_PASSES_PIPELINE_H
#define TENON_PASSES_PIPELINE_H

#include "passes/passes.h"

// A pass may stand more than once.
typedef struct tn_pipeline {
  TN_LIST(const tn_pass *) passes;
} tn_pipeline;

tn_pipeline tn_standard_pipeline(tn_arena *arena);
// Those of the passes that run at `level`. A `pipeline` of NULL is the standard one, as below.
tn_pipeline tn_pipeline_at_level(tn_arena *arena, const tn_pipeline *pipeline, int level);
// The passes that `names` lists between commas or spaces, in that order. Raises as
// tn_pipeline_find() does.
tn_pipeline tn_pipeline_of_names(tn_arena *arena, const tn_pipeline *pipeline, const char *names);

// The position of "cse", or of "simplify#2" for the second of that name. Raises TN_INVALID, and
// lists the passes, where there is none.
int tn_pipeline_find(tn_arena *arena, const tn_pipeline *pipeline, const char *name);
// For a pass that replaces the graph, and so loses what earlier ones have noted on it. Those run
// again after it.
void tn_pipeline_insert(tn_arena *arena, tn_pipeline *pipeline, int position, const tn_pass *pass);

#endif
