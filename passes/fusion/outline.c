#include "passes/fusion/outline.h"

#include "base/map.h"

// What stands for `value` inside `outer`: a member's copy, or else a parameter.
static tn_value *inner_value(tn_node *outer, tn_map *inner, tn_value *value) {
  void **place = tn_map_place(inner, &value->id, sizeof value->id);
  if (*place) return *place;
  tn_region *body = outer->regions[0];
  tn_value *parameter = tn_region_add_parameter(body, &value->type);
  parameter->name = value->name;
  TN_PUSH(body->graph->arena, outer->inputs, value);
  *place = parameter;
  return parameter;
}

static void stand_for(tn_map *inner, const tn_value *value, tn_value *copy) {
  *tn_map_place(inner, &value->id, sizeof value->id) = copy;
}

static tn_value *copy_node(tn_node *outer, tn_map *inner, const tn_node *member) {
  tn_region *body = outer->regions[0];
  const tn_region *own = member->regions[0];
  const tn_value *result = tn_node_result(member);
  tn_value *copy;
  if (outer->op == TN_OP_FUSED && own) {
    for (int k = 0; k < member->inputs.count; k++)
      stand_for(inner, own->parameters.items[k],
                inner_value(outer, inner, tn_node_input(member, k)));
    for (int n = 0; n < own->nodes.count; n++) copy_node(outer, inner, own->nodes.items[n]);
    copy = inner_value(outer, inner, own->results.items[0]);
  } else {
    tn_node *node = tn_node_append(body, member->op, member->origin);
    node->attributes = member->attributes;
    node->regions[0] = member->regions[0];
    for (int k = 0; k < member->inputs.count; k++)
      TN_PUSH(body->graph->arena, node->inputs,
              inner_value(outer, inner, tn_node_input(member, k)));
    copy = tn_node_add_result(body, node, &result->type);
    copy->name = result->name;
  }
  stand_for(inner, result, copy);
  return copy;
}

static tn_node *copy_members(tn_op op, const tn_node_list *members, tn_arena *scratch) {
  tn_node *root = members->items[0];
  tn_graph *graph = tn_node_result(root)->region->graph;
  tn_node *outer = TN_NEW(graph->arena, tn_node);
  tn_region *body = tn_region_create(graph);
  *outer = (tn_node){op, root->id, root->position, .regions = {body}, .origin = root->origin};
  tn_map inner = {.arena = scratch};
  for (int m = members->count - 1; m >= 0; m--) {
    tn_value *copy = copy_node(outer, &inner, members->items[m]);
    if (m > 0 && op != TN_OP_SIBLINGS) continue;
    TN_PUSH(graph->arena, body->results, copy);
    TN_PUSH(graph->arena, outer->results, tn_node_result(members->items[m]));
  }
  return outer;
}

// Members come users first, so each is seen after all that could still have used it.
static void release_members(const tn_node *outer, const tn_node_list *members) {
  for (int m = 0; m < members->count; m++) {
    const tn_node *member = members->items[m];
    if (tn_node_result(member)->node != outer && tn_node_result(member)->uses > 0) continue;
    for (int k = 0; k < member->inputs.count; k++) tn_node_input(member, k)->uses--;
  }
}

tn_node *tn_outline(tn_op op, const tn_node_list *members, tn_arena *scratch) {
  tn_node *outer = copy_members(op, members, scratch);
  for (int k = 0; k < outer->inputs.count; k++) tn_node_input(outer, k)->uses++;
  for (int k = 0; k < outer->results.count; k++) outer->results.items[k]->node = outer;
  release_members(outer, members);
  return outer;
}
