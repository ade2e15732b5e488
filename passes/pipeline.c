// The table of passes, and running it.
#include <string.h>

#include "ir/verify/verify.h"
#include "passes/passes.h"

// Folding comes late, once the transposes and the packing of each weight have become one index
// map, so that a weight is copied only once.
const tn_pass tn_pipeline[] = {
    {"reorder", "multiply a chain of products in a cheaper order", 2, tn_pass_reorder_products},
    {"layout", "keep convolutions' neighbours channels-last", 3, tn_pass_layout},
    {"simplify", "algebraic rewrites, and merging of views", 1, tn_pass_simplify},
    {"carried-layout", "put the axis that a loop appends to first", 1, tn_pass_carried_layout},
    {"reciprocals", "multiply where a division's last bit cannot matter", 2, tn_pass_reciprocals},
    {"unused-rows", "move slices and gathers up through the work", 2, tn_pass_unused_rows},
    {"padding", "compute only the real tokens of a batch", 3, tn_pass_padding},
    {"masked-tiles", "tell attention which keys a mask hides", 3, tn_pass_masked_tiles},
    {"bytes", "multiply quantized operands in int8", 2, tn_pass_int8},
    {"stacks", "show a stack of weights as one matrix, for packing", 2, tn_pass_stacks},
    {"blocks", "keep weights of a few bits packed", 2, tn_pass_block_weights},
    {"bfloats", "multiply what --precision rounded as bfloat16", 2, tn_pass_bfloat16},
    {"dots", "sum a product of one column along its rows", 2, tn_pass_dots},
    {"upsampled", "convolve pixels before they are repeated", 2, tn_pass_upsampled},
    {"planar", "convolve channel by channel, along lines", 3, tn_pass_planar},
    {"winograd", "convolutions with fewer multiplications", 3, tn_pass_winograd},
    {"separate", "fold some axes first, and then the rest", 2, tn_pass_separate},
    {"cache-scales", "scale a product's other operand, not a cache", 2, tn_pass_cache_scales},
    {"narrow", "store weights in 16 bits where that changes none", 2, tn_pass_narrow},
    {"pack", "put the right operand of each product in panels", 1, tn_pass_pack},
    {"own-panels", "multiply by only the chosen matrix of a stack", 2, tn_pass_own_panels},
    {"simplify", "algebraic rewrites, and merging of views", 1, tn_pass_simplify},
    {"cse", "compute equal values once", 1, tn_pass_cse},
    {"fold", "compute what depends only on constants", 1, tn_pass_fold},
    {"dce", "drop what nothing uses", 1, tn_pass_dce},
    {"caches", "lay each KV cache out for its readers", 0, tn_pass_caches},
    {"order-updates", "update a tensor after its other readers", 1, tn_pass_order_updates},
    {"fuse", "gather nodes into kernels", 2, tn_pass_fuse},
    {"chain", "run kernels as stages, a box at a time", 3, tn_pass_chain},
    {"pack-in-tiles", "let a product pack its own large operand", 2, tn_pass_pack_in_tiles},
    {"siblings", "products of one left operand as one kernel", 3, tn_pass_siblings},
    {"in-place", "let scatters and concats overwrite their operand", 0, tn_pass_in_place},
    {"plan-memory", "place each value in the workspace", 0, tn_pass_plan_memory},
    {0},
};

const tn_pass *tn_pass_named(const char *name) {
  for (const tn_pass *pass = tn_pipeline; pass->name; pass++)
    if (!strcmp(pass->name, name)) return pass;
  return NULL;
}

static void run_on_region(tn_pass_context *context, const tn_pass *pass, tn_region *region) {
  int mark = tn_region_enter(region);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; k < tn_ops[node->op].regions && tn_node_kind(node) != TN_KERNEL; k++)
      run_on_region(context, pass, node->regions[k]);
  }
  pass->run(context, region);
  tn_dims_forget(context->graph->dims, mark);
}

static void verify(void *graph) {
  tn_graph_verify(graph, TN_INTERNAL);
}

void tn_run_pass(tn_pass_context *context, const tn_pass *pass) {
  tn_graph *graph = context->graph;
  context->pass = pass;
  if (!context->planner)
    context->planner = tn_planner_create(graph, tn_machine_of(TN_TARGET_X86_64_V4), NULL);
  if (context->announce) context->announce(context->state, pass);
  run_on_region(context, pass, graph->main);
  if (context->verify && tn_try(graph->diag, verify, graph) != TN_OK)
    tn_raise(graph->diag, graph->diag->status, "after %s: %s", pass->name, graph->diag->message);
}

void tn_run_pipeline(tn_pass_context *context) {
  for (const tn_pass *pass = tn_pipeline; pass->name; pass++)
    if (pass->level <= context->level) tn_run_pass(context, pass);
}

bool tn_may_rewrite(tn_pass_context *context, const char *name) {
  const tn_value *subject = context->subject;
  context->subject = NULL;
  if (context->limited && context->rewrites >= context->limit) return false;
  context->rewrites++;
  context->last_rewrite = name;
  context->last_subject = subject;
  if (context->subjects && subject && subject->name)
    tn_text_printf(context->subjects, " %s", subject->name);
  context->last_pass = context->pass;
  return true;
}
