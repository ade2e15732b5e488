// Whether the pairs of a graph are made as ir/graph/kv_cache.h describes. Code that is emitted for
// any others would take a cache's memory for a dense tensor.
#include "ir/graph/kv_cache.h"
#include "ir/verify/verifier.h"

// A pair, as one region on the way to its present has it.
typedef struct path {
  int output;
  const tn_cache_pair *pair;
  const tn_region *region;
  const tn_value *past;  // NULL where the region does not take it.
  const tn_value *present;
} path;

static int count_in(const tn_value_list *values, const tn_value *value) {
  int count = 0;
  for (int k = 0; k < values->count; k++) count += values->items[k] == value;
  return count;
}

static int count_uses(const tn_region *region, const tn_value *value) {
  int count = count_in(&region->results, value);
  for (int n = 0; n < region->nodes.count; n++)
    count += count_in(&region->nodes.items[n]->inputs, value);
  return count;
}

static bool always_refuses(const tn_region *region) {
  for (int k = 0; k < region->guards.count; k++)
    if (tn_dim_is(region->guards.items[k].condition, 0)) return true;
  return false;
}

// Takes the node off `seen_nodes`, where only those that no pair has are left in the end.
static void claim(tn_verifier *v, const path *p, const tn_node *node) {
  v->node = node;
  TN_DEMAND(v, node->attributes.output == p->output && node->attributes.axis == p->pair->axis,
            "its result must be the graph's output number 'output', with that 'axis'");
  v->seen_nodes[node->id] = false;
}

static void verify_path(tn_verifier *v, const path *p);

static void verify_branches(tn_verifier *v, const path *p, const tn_node *node) {
  v->node = node;
  int input = 0, result = 0;
  for (int k = 1; k < node->inputs.count; k++)
    if (tn_node_input(node, k) == p->past) input = k;
  while (node->results.items[result] != p->present) result++;
  TN_DEMAND(v,
            count_uses(p->region, p->present) == 1 &&
                (!p->past || count_uses(p->region, p->past) == (input > 0)),
            "no other node may read a past or a present of its branches");
  for (int k = 0; k < 2; k++) {
    const tn_region *branch = node->regions[k];
    verify_path(
        v, &(path){p->output, p->pair, branch, input ? branch->parameters.items[input - 1] : NULL,
                   branch->results.items[result]});
  }
}

static void verify_recall(tn_verifier *v, const path *p) {
  int uses = p->past ? count_uses(p->region, p->past) : 0;
  for (int n = 0; uses && n < p->region->nodes.count; n++) {
    const tn_node *node = p->region->nodes.items[n];
    if (node->op != TN_OP_RECALL || tn_node_input(node, 0) != p->past) continue;
    claim(v, p, node);
    uses--;
    break;
  }
  TN_DEMAND(v, uses == 0, "a past that is not appended to is read through one recall");
}

static void verify_path(tn_verifier *v, const path *p) {
  const tn_node *maker = p->present->node;
  if (always_refuses(p->region) && !tn_is_cache_node(maker) && !tn_made_by(p->present, TN_OP_IF))
    return;
  if (tn_made_by(p->present, TN_OP_IF)) {
    verify_branches(v, p, maker);
    return;
  }
  if (tn_made_by(p->present, TN_OP_RECALL) && tn_made_by(tn_node_input(maker, 0), TN_OP_APPEND)) {
    claim(v, p, maker);
    TN_DEMAND(v, p->pair->kind == TN_CACHE_WINDOW && count_uses(p->region, p->present) == 1,
              "only the present of a window is a part of an append");
    maker = tn_node_input(maker, 0)->node;
  }
  if (maker && maker->op == TN_OP_APPEND) {
    claim(v, p, maker);
    TN_DEMAND(v, tn_node_input(maker, 0) == p->past, "needs an input of its own as its past");
    return;
  }
  if (maker && maker->op == TN_OP_STORE) {
    claim(v, p, maker);
    TN_DEMAND(v, count_uses(p->region, p->present) == 1, "nothing may read a store");
  } else {
    TN_DEMAND(v, p->pair->kind == TN_CACHE_CROSS && tn_type_static_count(&p->present->type) == 0,
              "no append or store makes the present '%s'", v->graph->outputs.items[p->output].name);
  }
  verify_recall(v, p);
}

static void verify_pair(tn_verifier *v, int output) {
  const tn_graph *graph = v->graph;
  const tn_port *port = &graph->outputs.items[output];
  const tn_cache_pair *pair = port->cache;
  const tn_value *present = graph->main->results.items[output];
  v->node = tn_is_cache_node(present->node) ? present->node : NULL;
  bool is_free = pair->input >= 0 && pair->input < graph->inputs.count;
  for (int k = 0; k < output; k++)
    is_free &=
        !graph->outputs.items[k].cache || graph->outputs.items[k].cache->input != pair->input;
  TN_DEMAND(v, is_free, "'%s' needs an input of its own as its past", port->name);
  const tn_port *input = &graph->inputs.items[pair->input];
  const tn_value *past = graph->main->parameters.items[pair->input];
  TN_DEMAND(v,
            !port->role && !input->role && !input->fallback && past->type.dtype != TN_STRING &&
                past->type.dtype == present->type.dtype && past->type.rank == present->type.rank &&
                pair->axis < past->type.rank && (pair->axis >= 0 || pair->kind == TN_CACHE_STATE),
            "'%s' cannot be the past of '%s'", input->name, port->name);
  if (tn_cache_is_in_place(pair->kind))
    verify_path(v, &(path){output, pair, graph->main, past, present});
}

static void verify_all_claimed(tn_verifier *v, const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = v->node = region->nodes.items[n];
    TN_DEMAND(v, !tn_is_cache_node(node) || !v->seen_nodes[node->id],
              "needs an input of its own as its past, and its result must be the graph's output "
              "number 'output'");
    for (int k = 0; k < tn_ops[node->op].regions; k++) verify_all_claimed(v, node->regions[k]);
  }
}

void tn_verify_caches(tn_verifier *v) {
  for (int k = 0; k < v->graph->outputs.count; k++)
    if (v->graph->outputs.items[k].cache) verify_pair(v, k);
  if (v->graph->has_cache_nodes) verify_all_claimed(v, v->graph->main);
  v->node = NULL;
}
