// codegen/codegen.h: a graph that has been through the passes, to an artifact or to text.
//
// These raise on the graph's diag, and what they return lives in the graph's arena. The graph
// must have its memory plan, and can be used again afterwards.
#ifndef TENON_CODEGEN_CODEGEN_H
#define TENON_CODEGEN_CODEGEN_H

#include "codegen/llvm/kernel_cache.h"
#include "codegen/target.h"
#include "plan/planner.h"

typedef struct tn_codegen_options tn_codegen_options;

// Each target has a graph of its own, so that none changes another's plans.
typedef struct tn_target_build {
  tn_graph *graph;
  tn_codegen_options *options;
} tn_target_build;

struct tn_codegen_options {
  tn_target target;
  int level;
  tn_planner *planner;     // The one that the passes had, or NULL for a new one.
  tn_kernel_cache *cache;  // For `target`. May be NULL.
  bool observed;           // See tn_observe(). The memory plan must keep values dense.
  TN_LIST(tn_target_build) specializations;  // The model's others, with the same strings.
  // NULL, or the same model after each lower level's passes, to be kept for checks at run time.
  const tn_target_build *shadows;
  TN_LIST(tn_target_build) more_targets;  // For the same artifact.
};

// Writes under a temporary name and renames, so a failure leaves `path` as it was.
void tn_codegen_to_file(tn_graph *graph, const tn_codegen_options *options, const char *path);

// Likewise an object to link, and its header. `name` starts the names that they define.
void tn_codegen_to_object(tn_graph *graph, const tn_codegen_options *options, const char *name,
                          const char *path, const char *header_path);

// For tenon_model_open_memory(), which needs no copy of it.
const void *tn_codegen_to_memory(tn_graph *graph, const tn_codegen_options *options, size_t *size);

// The bytecode and the tables of codegen/bytecode/program.h for `options->target`, without machine
// code.
const struct tn_program *tn_codegen_to_program(tn_graph *graph, const tn_codegen_options *options);

typedef struct tn_plan_names {
  const char *schedule;  // Such as "gemm"; the primitive's name where there is no kernel.
  const char *plans;     // As --emit plan names them; NULL likewise.
} tn_plan_names;

tn_plan_names tn_name_plans(tn_arena *arena, const tn_node *node,
                            const tn_codegen_options *options);

typedef enum tn_listing {
  TN_LISTING_PLAN,  // Only lowers, for the planner's log.
  TN_LISTING_LOOPS,
  TN_LISTING_LLVM,
  TN_LISTING_ASM,
  TN_LISTING_BYTECODE,
} tn_listing;

void tn_codegen_to_text(tn_graph *graph, const tn_codegen_options *options, tn_listing listing,
                        tn_text *text);

#endif
