// passes/passes.h: graph IR to graph IR. Anything here may raise on the graph's diag.
#ifndef TENON_PASSES_PASSES_H
#define TENON_PASSES_PASSES_H

#include "plan/planner.h"

enum { TN_MAX_LEVEL = 3 };

struct tn_pass;
struct tn_pipeline;  // See passes/pipeline.h.

// One run of some passes over one graph.
typedef struct tn_pass_context {
  tn_graph *graph;
  int level;
  bool verify;                                                // After every pass.
  void (*announce)(void *state, const struct tn_pass *pass);  // Before each; may be NULL.
  void *state;
  // Optional rewrites are counted, and with `limited` none is made after the first `limit`.
  bool limited;
  int64_t limit;
  int64_t rewrites;
  const char *last_rewrite;
  // The value that the next rewrite would replace, where a pass says so, and that of the last.
  const tn_value *subject;
  const tn_value *last_subject;
  tn_text *subjects;           // May be NULL. Gains the name of each that has one, after a space.
  const struct tn_pass *pass;  // The one that is running.
  // NULL for no particular target: the passes then plan for AVX-512 without extensions.
  tn_planner *planner;
  const void *notes;        // What the running pass leaves for its rules.
  bool keeps_values_dense;  // So that each can be observed: none is placed within another.
  const struct tn_pipeline *pipeline;  // NULL for the standard one.
} tn_pass_context;

typedef struct tn_pass {
  const char *name;
  const char *summary;
  int level;  // It runs at this level and above.
  // Called for each region, inner ones first and under their guards, but not for a kernel's.
  void (*run)(tn_pass_context *context, tn_region *region);
  // Or else this is called once, outside every region, and may replace them all.
  void (*run_on_graph)(tn_pass_context *context, const struct tn_pass *pass);
  bool annotates;  // It notes on the graph what text does not hold, and may run again.
} tn_pass;

// A built-in one, or NULL. Their addresses rise along the standard pipeline.
const tn_pass *tn_pass_named(const char *name);
void tn_run_pass(tn_pass_context *context, const tn_pass *pass);
void tn_run_pipeline(tn_pass_context *context);  // Those of its passes that the level has.

// A pass asks before each optional rewrite, once it knows that the rewrite applies.
bool tn_may_rewrite(tn_pass_context *context, const char *name);

void tn_pass_reorder_products(tn_pass_context *context, tn_region *region);
void tn_pass_simplify(tn_pass_context *context, tn_region *region);
void tn_pass_fold(tn_pass_context *context, tn_region *region);
void tn_pass_cse(tn_pass_context *context, tn_region *region);
void tn_pass_dce(tn_pass_context *context, tn_region *region);
void tn_pass_layout(tn_pass_context *context, tn_region *region);
void tn_pass_separate(tn_pass_context *context, tn_region *region);
void tn_pass_reciprocals(tn_pass_context *context, tn_region *region);
void tn_pass_unused_rows(tn_pass_context *context, tn_region *region);
void tn_pass_padding(tn_pass_context *context, tn_region *region);
void tn_pass_masked_tiles(tn_pass_context *context, tn_region *region);
void tn_pass_int8(tn_pass_context *context, tn_region *region);
void tn_pass_stacks(tn_pass_context *context, tn_region *region);
void tn_pass_block_weights(tn_pass_context *context, tn_region *region);
void tn_pass_bfloat16(tn_pass_context *context, tn_region *region);
void tn_pass_dots(tn_pass_context *context, tn_region *region);
void tn_pass_upsampled(tn_pass_context *context, tn_region *region);
void tn_pass_planar(tn_pass_context *context, tn_region *region);
void tn_pass_narrow(tn_pass_context *context, tn_region *region);
void tn_pass_winograd(tn_pass_context *context, tn_region *region);
void tn_pass_pack(tn_pass_context *context, tn_region *region);
void tn_pass_own_panels(tn_pass_context *context, tn_region *region);
void tn_pass_cache_scales(tn_pass_context *context, tn_region *region);
void tn_pass_shared_heads(tn_pass_context *context, tn_region *region);
void tn_pass_caches(tn_pass_context *context, tn_region *region);
void tn_pass_carried_layout(tn_pass_context *context, tn_region *region);
void tn_pass_order_updates(tn_pass_context *context, tn_region *region);
void tn_pass_in_place(tn_pass_context *context, tn_region *region);
void tn_pass_fuse(tn_pass_context *context, tn_region *region);
void tn_pass_chain(tn_pass_context *context, tn_region *region);
void tn_pass_pack_in_tiles(tn_pass_context *context, tn_region *region);
void tn_pass_siblings(tn_pass_context *context, tn_region *region);
// Buffers are reused from level 1, and concats and slices work in place from level 2.
void tn_pass_plan_memory(tn_pass_context *context, tn_region *region);

#endif
