// Kernels that pass on a large value become the stages of a chain, where the planner finds that it
// pays. After fusion these are three kernels each, however they were spelled:
//
//   queries x keys, scaled and masked ─▶ softmax, with any guards ─▶ that x values
//   expand ─▶ depthwise ─▶ project
//
// A box of each needs only a box of the one before, so what they pass on never leaves the cache.
#include "passes/fusion/outline.h"
#include "passes/passes.h"
#include "plan/stages.h"

// Of the stage's inputs that nothing else uses: one from a product, or else the largest.
static tn_node *find_predecessor(tn_planner *planner, const tn_node *stage) {
  tn_value *best = NULL;
  for (int k = 0; k < stage->inputs.count; k++) {
    tn_value *input = tn_node_input(stage, k);
    if (!input->node || input->uses != 1 || !tn_can_precede(input->node) ||
        !tn_can_follow(stage, input))
      continue;
    if (tn_kernel_product(input->node)) return input->node;
    if (!best || tn_likely_bytes(planner, &input->type) > tn_likely_bytes(planner, &best->type))
      best = input;
  }
  return best ? best->node : NULL;
}

// The members of the chain that ends in `last`, from it backward; none if there is no such chain.
static tn_node_list find_members(tn_planner *planner, tn_node *last, tn_arena *arena) {
  tn_node *run[TN_MOST_STAGES];
  int first = TN_MOST_STAGES - 1;
  run[first] = last;
  while (first > 0 && (run[first - 1] = find_predecessor(planner, run[first]))) first--;
  int length = tn_plan_chain(planner, &(tn_node_list){run + first, TN_MOST_STAGES - first, 0});
  tn_node_list members = {0};
  while (members.count < length) TN_PUSH(arena, members, run[TN_MOST_STAGES - 1 - members.count]);
  return members;
}

static void end_chain_at(tn_pass_context *context, tn_node **last, tn_op product,
                         tn_arena *scratch) {
  const tn_node *own = tn_kernel_product(*last);
  if (!own || own->op != product || !tn_node_result(*last)->uses) return;
  tn_node_list members = find_members(context->planner, *last, scratch);
  if (members.count && tn_may_rewrite(context, "chain"))
    *last = tn_outline(TN_OP_CHAIN, &members, scratch);
}

// Attention ends at the first product that can end it, and convolutions go on for as long as they
// can.
void tn_pass_chain(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_node_list nodes = region->nodes;
  tn_region_count_uses(region);
  for (int n = 0; n < nodes.count; n++)
    end_chain_at(context, &nodes.items[n], TN_OP_MATMUL, scratch);
  for (int n = nodes.count - 1; n >= 0; n--)
    end_chain_at(context, &nodes.items[n], TN_OP_CONV, scratch);
  tn_arena_destroy(scratch);
  tn_region_prune(region);
}
