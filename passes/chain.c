// Attention without its score matrix. After fusion it is three kernels, however it was spelled:
//
//   queries x keys, scaled and masked ─▶ softmax, with any guards ─▶ that x values
//
// Each needs only the same rows of the one before, so they become one chain, which takes a few rows
// through all three while those stay in the cache.
#include "ir/chain.h"

#include "passes/outline.h"
#include "passes/passes.h"

// A chain reads both right operands anew for every few rows. That pays where the tensor between
// the products dwarfs them, which is where the first product is shallow.
enum { MOST_DEPTH = 256, MOST_LINKS = 6 };

// Of the link's inputs, one that nothing else uses and for which `fits` holds.
static tn_value *find_passed(const tn_node *link, bool (*fits)(const tn_node *, const tn_value *)) {
  for (int k = 0; k < link->inputs.count; k++) {
    tn_value *input = tn_node_input(link, k);
    if (input->node && input->uses == 1 && fits(link, input)) return input;
  }
  return NULL;
}

static bool is_worth_starting(const tn_node *link) {
  if (!tn_can_start_chain(link)) return false;
  const tn_type *panels = &tn_node_input(tn_link_product(link), 1)->type;
  // A dense layer's batch axes are all rows, and its weights are better read once.
  bool batched = false;
  for (int axis = 0; axis < panels->rank - 3; axis++) batched |= !tn_dim_is(panels->dims[axis], 1);
  bool computed = tn_type_static_count(panels) < 0;
  return (batched || computed) && tn_dim_range(panels->dims[panels->rank - 2]).high <= MOST_DEPTH;
}

// The links of the chain that ends in `last`, from it backward; none if there is no such chain.
static tn_node_list find_links(tn_node *last, tn_arena *arena) {
  tn_node_list links = {0};
  TN_PUSH(arena, links, last);
  for (tn_value *passed = find_passed(last, tn_can_end_chain); passed && links.count < MOST_LINKS;
       passed = find_passed(passed->node, tn_can_continue_chain)) {
    TN_PUSH(arena, links, passed->node);
    if (is_worth_starting(passed->node)) return links;
  }
  return (tn_node_list){0};
}

void tn_pass_chain(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_region_count_uses(region);
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node_list links = find_links(region->nodes.items[n], scratch);
    if (links.count && tn_may_rewrite(context, "chain"))
      region->nodes.items[n] = tn_outline(TN_OP_CHAIN, &links, scratch);
  }
  tn_arena_destroy(scratch);
  tn_region_prune(region);
}
