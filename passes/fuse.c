// Fusion: each value that must be stored becomes the root of one kernel, which takes in the
// producers that passes/group.h chooses. Roots are taken from last to first, so a node is only
// ever a root if something still wants it stored.
#include "base/map.h"
#include "ir/memory_plan.h"
#include "passes/epilogue.h"
#include "passes/group.h"
#include "passes/passes.h"

// What stands for `value` inside `fused`: a member's copy, or else a parameter.
static tn_value *inner_value(tn_node *fused, tn_map *inner, tn_value *value) {
  void **place = tn_map_place(inner, &value->id, sizeof value->id);
  if (*place) return *place;
  tn_region *body = fused->regions[0];
  tn_value *parameter = tn_region_add_parameter(body, &value->type);
  parameter->name = value->name;
  TN_PUSH(body->graph->arena, fused->inputs, value);
  *place = parameter;
  return parameter;
}

// A node that is not yet in a region's list, and computes `members` into the root's own result.
static tn_node *make_fused_node(tn_graph *graph, const tn_node_list *members, tn_arena *scratch) {
  tn_node *root = members->items[0];
  tn_node *fused = TN_NEW(graph->arena, tn_node);
  tn_region *body = tn_region_create(graph);
  *fused = (tn_node){TN_OP_FUSED, root->id, .results = root->results, .regions = {body},
                     .origin = root->origin};

  tn_map inner = {.arena = scratch};
  tn_value *copy = NULL;
  for (int m = members->count - 1; m >= 0; m--) {
    const tn_node *member = members->items[m];
    tn_node *node = tn_node_append(body, member->op, member->origin);
    node->attributes = member->attributes;
    for (int k = 0; k < member->inputs.count; k++)
      TN_PUSH(graph->arena, node->inputs, inner_value(fused, &inner, tn_node_input(member, k)));
    const tn_value *result = tn_node_result(member);
    copy = tn_node_add_result(body, node, &result->type);
    copy->name = result->name;
    *tn_map_place(&inner, &result->id, sizeof result->id) = copy;
  }
  TN_PUSH(graph->arena, body->results, copy);
  return fused;
}

// Members come users first, so each is seen after all that could still have used it.
static void release_members(const tn_node_list *members) {
  for (int m = 0; m < members->count; m++) {
    const tn_node *member = members->items[m];
    if (m > 0 && tn_node_result(member)->uses > 0) continue;
    for (int k = 0; k < member->inputs.count; k++) tn_node_input(member, k)->uses--;
  }
}

// Fused, it would copy all that a loop has gathered on every trip.
static bool is_append(const tn_region *region, const tn_node *node) {
  if (node->op != TN_OP_CONCAT || region == region->graph->main) return false;
  for (int k = 1; k < region->results.count; k++)
    if (tn_memory_owner(region->results.items[k])->node == node && tn_is_appended(region, k))
      return true;
  return false;
}

static bool needs_kernel(const tn_node *node) {
  return tn_node_kind(node) < TN_KERNEL && node->op != TN_OP_CONST && node->op != TN_OP_RESHAPE &&
         tn_node_result(node)->uses > 0;
}

void tn_pass_fuse(tn_pass_context *context, tn_region *region) {
  tn_graph *graph = region->graph;
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_region_prune(region);
  int *positions = TN_NEW_ARRAY(scratch, int, graph->node_count);
  for (int n = 0; n < region->nodes.count; n++) positions[region->nodes.items[n]->id] = n;
  tn_fusion_tables tables = {positions, tn_find_epilogues(region, scratch)};

  for (int n = region->nodes.count - 1; n >= 0; n--) {
    tn_node *root = region->nodes.items[n];
    if (!needs_kernel(root) || is_append(region, root)) continue;
    tn_node_list members = tn_choose_group(root, &tables, scratch);
    if (members.count == 1 || !tn_may_rewrite(context, "fuse")) continue;

    tn_node *fused = make_fused_node(graph, &members, scratch);
    for (int k = 0; k < fused->inputs.count; k++) tn_node_input(fused, k)->uses++;
    release_members(&members);
    tn_node_result(fused)->node = fused;
    region->nodes.items[n] = fused;
  }
  tn_arena_destroy(scratch);
  tn_region_prune(region);
}
