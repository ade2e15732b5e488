// Products of one left operand become one kernel with a result for each, as attention's queries,
// keys and values do. A block of rows is then fetched, and for narrow types packed, once for all of
// them, and the threads meet once.
//
// The kernel takes the place of the first. What the others still need, such as their weights and
// scales, moves up before it.
#include "ir/analysis/kernel.h"
#include "ir/graph/kv_cache.h"
#include "passes/fusion/outline.h"
#include "passes/passes.h"

typedef struct joiner {
  tn_arena *arena;
  tn_node_list old;
  bool *is_placed;  // By position.
  tn_node_list placed;
} joiner;

// Whether the node can run before the one at `first`, with at most `*steps` others.
static bool can_hoist(const joiner *j, const tn_node *node, int first, int *steps) {
  if (node->position == first || (node->op != TN_OP_CONST && --*steps < 0) ||
      tn_node_kind(node) == TN_CONTROL || tn_is_cache_node(node))
    return false;
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_node *maker = tn_node_input(node, k)->node;
    if (!maker || j->is_placed[maker->position]) continue;
    if (tn_kernel_product(maker) || !can_hoist(j, maker, first, steps)) return false;
  }
  return true;
}

static void place(joiner *j, tn_node *node);

static void place_operands(joiner *j, const tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++)
    if (tn_node_input(node, k)->node) place(j, tn_node_input(node, k)->node);
}

static void place(joiner *j, tn_node *node) {
  if (j->is_placed[node->position]) return;
  j->is_placed[node->position] = true;
  place_operands(j, node);
  TN_PUSH(j->arena, j->placed, node);
}

// From the last to the first. Past a node that binds a symbol, sizes would not be known in time.
static tn_node_list find_siblings(const joiner *j, int first, tn_arena *scratch) {
  enum { MOST_HOISTED = 8 };
  tn_node *found[TN_MOST_SIBLINGS] = {j->old.items[first]};
  int count = 1, reach = TN_SIBLING_REACH;
  for (int n = first + 1; n < j->old.count && reach > 0 && count < TN_MOST_SIBLINGS; n++) {
    tn_node *node = j->old.items[n];
    int steps = MOST_HOISTED;
    if (tn_node_kind(node) == TN_CONTROL) break;
    reach -= node->op != TN_OP_CONST;
    if (!j->is_placed[n] && tn_kernel_product(node) && can_hoist(j, node, first, &steps) &&
        tn_are_siblings(found[0], node))
      found[count++] = node;
  }
  tn_node_list members = {0};
  while (count > 0) TN_PUSH(scratch, members, found[--count]);
  return members;
}

void tn_pass_siblings(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_region_number(region);
  tn_region_count_uses(region);
  joiner j = {region->graph->arena, region->nodes,
              .is_placed = TN_NEW_ARRAY(scratch, bool, region->nodes.count)};
  for (int n = 0; n < j.old.count; n++) {
    tn_node *node = j.old.items[n];
    tn_node_list members = !j.is_placed[n] && tn_kernel_product(node)
                               ? find_siblings(&j, n, scratch)
                               : (tn_node_list){0};
    if (members.count > 1 && tn_may_rewrite(context, "siblings")) {
      for (int m = 0; m < members.count; m++) j.is_placed[members.items[m]->position] = true;
      node = tn_outline(TN_OP_SIBLINGS, &members, scratch);
      j.is_placed[node->position = n] = false;
    }
    place(&j, node);
  }
  region->nodes = j.placed;
  tn_arena_destroy(scratch);
  tn_region_prune(region);
}
