// The table of passes, the pipelines that are made of it, and running those.
#include "passes/pipeline.h"

#include <string.h>

#include "ir/verify/verify.h"

// Folding comes late, once the transposes and the packing of each weight have become one index
// map, so that a weight is copied only once.
static const tn_pass built_in[] = {
    {"reorder", "multiply a chain of products in a cheaper order", 2,
     .run = tn_pass_reorder_products},
    {"layout", "keep convolutions' neighbours channels-last", 3, .run = tn_pass_layout},
    {"simplify", "algebraic rewrites, and merging of views", 1, .run = tn_pass_simplify},
    {"carried-layout", "put the axis that a loop appends to first", 1,
     .run = tn_pass_carried_layout},
    {"reciprocals", "multiply where a division's last bit cannot matter", 2,
     .run = tn_pass_reciprocals},
    {"unused-rows", "move slices and gathers up through the work", 2, .run = tn_pass_unused_rows},
    {"padding", "compute only the real tokens of a batch", 3, .run = tn_pass_padding},
    {"masked-tiles", "tell attention which keys a mask hides", 3, .run = tn_pass_masked_tiles},
    {"bytes", "multiply quantized operands in int8", 2, .run = tn_pass_int8},
    {"stacks", "show a stack of weights as one matrix, for packing", 2, .run = tn_pass_stacks},
    {"blocks", "keep weights of a few bits packed", 2, .run = tn_pass_block_weights},
    {"bfloats", "multiply what --precision rounded as bfloat16", 2, .run = tn_pass_bfloat16},
    {"dots", "sum a product of one column along its rows", 2, .run = tn_pass_dots},
    {"upsampled", "convolve pixels before they are repeated", 2, .run = tn_pass_upsampled},
    {"planar", "convolve channel by channel, along lines", 3, .run = tn_pass_planar},
    {"winograd", "convolutions with fewer multiplications", 3, .run = tn_pass_winograd},
    {"separate", "fold some axes first, and then the rest", 2, .run = tn_pass_separate},
    {"cache-scales", "scale a product's other operand, not a cache", 2,
     .run = tn_pass_cache_scales},
    {"shared-heads", "attend at once with the heads that share keys", 3,
     .run = tn_pass_shared_heads},
    {"narrow", "store weights in 16 bits where that changes none", 2, .run = tn_pass_narrow},
    {"pack", "put the right operand of each product in panels", 1, .run = tn_pass_pack},
    {"own-panels", "multiply by only the chosen matrix of a stack", 2, .run = tn_pass_own_panels},
    {"simplify", "algebraic rewrites, and merging of views", 1, .run = tn_pass_simplify},
    {"cse", "compute equal values once", 1, .run = tn_pass_cse},
    {"fold", "compute what depends only on constants", 1, .run = tn_pass_fold},
    {"dce", "drop what nothing uses", 1, .run = tn_pass_dce},
    {"caches", "lay each KV cache out for its readers", 0, .run = tn_pass_caches},
    {"order-updates", "update a tensor after its other readers", 1, .run = tn_pass_order_updates,
     .annotates = true},
    {"fuse", "gather nodes into kernels", 2, .run = tn_pass_fuse},
    {"chain", "run kernels as stages, a box at a time", 3, .run = tn_pass_chain},
    {"pack-in-tiles", "let a product pack its own large operand", 2, .run = tn_pass_pack_in_tiles},
    {"siblings", "products of one left operand as one kernel", 3, .run = tn_pass_siblings},
    {"in-place", "let scatters and concats overwrite their operand", 0, .run = tn_pass_in_place,
     .annotates = true},
    {"plan-memory", "place each value in the workspace", 0, .run = tn_pass_plan_memory,
     .annotates = true},
};

const tn_pass *tn_pass_named(const char *name) {
  for (int k = 0; k < TN_COUNT_OF(built_in); k++)
    if (!strcmp(built_in[k].name, name)) return &built_in[k];
  return NULL;
}

// ---- Pipelines

tn_pipeline tn_standard_pipeline(tn_arena *arena) {
  tn_pipeline pipeline = {0};
  for (int k = 0; k < TN_COUNT_OF(built_in); k++) TN_PUSH(arena, pipeline.passes, &built_in[k]);
  return pipeline;
}

tn_pipeline tn_pipeline_at_level(tn_arena *arena, const tn_pipeline *pipeline, int level) {
  tn_pipeline all = pipeline ? *pipeline : tn_standard_pipeline(arena), chosen = {0};
  for (int k = 0; k < all.passes.count; k++)
    if (all.passes.items[k]->level <= level) TN_PUSH(arena, chosen.passes, all.passes.items[k]);
  return chosen;
}

tn_pipeline tn_pipeline_of_names(tn_arena *arena, const tn_pipeline *pipeline, const char *names) {
  tn_pipeline all = pipeline ? *pipeline : tn_standard_pipeline(arena), chosen = {0};
  char *rest = tn_arena_format(arena, "%s", names);
  for (const char *name; (name = strtok_r(rest, ", ", &rest));)
    TN_PUSH(arena, chosen.passes, all.passes.items[tn_pipeline_find(arena, &all, name)]);
  return chosen;
}

int tn_pipeline_find(tn_arena *arena, const tn_pipeline *pipeline, const char *name) {
  tn_text known = {.arena = arena};
  for (int k = 0; k < pipeline->passes.count; k++) {
    const tn_pass *pass = pipeline->passes.items[k];
    int number = 1;
    for (int j = 0; j < k; j++) number += !strcmp(pipeline->passes.items[j]->name, pass->name);
    const char *own = number > 1 ? tn_arena_format(arena, "%s#%d", pass->name, number) : pass->name;
    if (!strcmp(own, name)) return k;
    tn_text_printf(&known, "\n  %-14s %s", own, pass->summary);
  }
  tn_raise(tn_arena_diag(arena), TN_INVALID, "there is no pass '%s'; there are:%s", name,
           tn_text_string(&known));
}

void tn_pipeline_insert(tn_arena *arena, tn_pipeline *pipeline, int position, const tn_pass *pass) {
  tn_pipeline old = *pipeline;
  *pipeline = (tn_pipeline){0};
  for (int k = 0; k < position; k++) TN_PUSH(arena, pipeline->passes, old.passes.items[k]);
  TN_PUSH(arena, pipeline->passes, pass);
  for (int k = 0; k < position; k++) {
    const tn_pass *earlier = old.passes.items[k];
    if (earlier->annotates && tn_pipeline_find(arena, &old, earlier->name) == k)
      TN_PUSH(arena, pipeline->passes, earlier);
  }
  for (int k = position; k < old.passes.count; k++)
    TN_PUSH(arena, pipeline->passes, old.passes.items[k]);
}

// ---- Running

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
  if (pass->run_on_graph) {
    pass->run_on_graph(context, pass);
  } else {
    run_on_region(context, pass, graph->main);
  }
  if (context->verify && tn_try(graph->diag, verify, graph) != TN_OK)
    tn_raise(graph->diag, graph->diag->status, "after %s: %s", pass->name, graph->diag->message);
}

void tn_run_pipeline(tn_pass_context *context) {
  tn_pipeline pipeline =
      tn_pipeline_at_level(context->graph->arena, context->pipeline, context->level);
  if (context->planner) tn_size_bound_symbols(context->planner);
  for (int k = 0; k < pipeline.passes.count; k++) tn_run_pass(context, pipeline.passes.items[k]);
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
  return true;
}
