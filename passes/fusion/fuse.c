// Fusion: each value that must be stored becomes the root of one kernel, which takes in the
// producers that passes/fusion/fusion_group.h chooses. Roots are taken from last to first, so a
// node is only ever a root if something still wants it stored.
#include "ir/graph/kv_cache.h"
#include "ir/graph/memory_plan.h"
#include "passes/fusion/epilogue.h"
#include "passes/fusion/fusion_group.h"
#include "passes/fusion/outline.h"
#include "passes/passes.h"

// An append stays alone: what it took in might read the memory that it writes. A concat in place is
// left to the VM.
static bool needs_kernel(const tn_node *node) {
  if (node->op == TN_OP_CONCAT && tn_node_result(node)->overwrites) return false;
  return tn_node_kind(node) < TN_KERNEL && node->op != TN_OP_CONST && !tn_is_alias(node) &&
         !tn_is_cache_node(node) && tn_node_result(node)->uses > 0;
}

void tn_pass_fuse(tn_pass_context *context, tn_region *region) {
  tn_graph *graph = region->graph;
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_region_prune(region);
  tn_fusion_tables tables = {tn_find_epilogues(region, scratch), context->planner};

  for (int n = region->nodes.count - 1; n >= 0; n--) {
    tn_node *root = region->nodes.items[n];
    if (!needs_kernel(root)) continue;
    tn_node_list members = tn_choose_group(root, &tables, scratch);
    if (members.count == 1 || !tn_may_rewrite(context, "fuse")) continue;
    region->nodes.items[n] = tn_outline(TN_OP_FUSED, &members, scratch);
  }
  tn_arena_destroy(scratch);
  tn_region_prune(region);
}
