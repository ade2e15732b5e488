// Across a region's border both walks are coarse: any input may reach any result.
#include "check/oracle/flow.h"

#include "check/oracle/undefined.h"
#include "ir/analysis/product_order.h"
#include "ir/evaluate/evaluate.h"

static void list_nodes(tn_arena *arena, const tn_region *region, tn_node_list *nodes) {
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node *node = region->nodes.items[n];
    for (int k = 0; k < tn_ops[node->op].regions && tn_node_kind(node) != TN_KERNEL; k++)
      list_nodes(arena, node->regions[k], nodes);
    TN_PUSH(arena, *nodes, node);
  }
}

tn_node_list tn_all_nodes(tn_arena *arena, const tn_graph *graph) {
  tn_node_list nodes = {0};
  list_nodes(arena, graph->main, &nodes);
  return nodes;
}

const tn_value **tn_values_by_id(tn_arena *arena, const tn_graph *graph) {
  const tn_value **values = TN_NEW_ARRAY(arena, const tn_value *, graph->value_count);
  tn_node_list nodes = tn_all_nodes(arena, graph);
  for (int n = 0; n < nodes.count; n++) {
    const tn_value_list *results = &nodes.items[n]->results;
    for (int k = 0; k < results->count; k++) values[results->items[k]->id] = results->items[k];
  }
  return values;
}

bool *tn_find_chained(tn_arena *arena, const tn_graph *graph) {
  bool *is_chained = TN_NEW_ARRAY(arena, bool, graph->node_count);
  tn_node_list nodes = tn_all_nodes(arena, graph);
  for (int n = 0; n < nodes.count; n++) {
    for (int k = 0; k < 2 && tn_is_plain_product(nodes.items[n]); k++) {
      const tn_node *inner = tn_product_under(tn_node_input(nodes.items[n], k), &(bool){false});
      if (inner) is_chained[inner->id] = true;
    }
  }
  return is_chained;
}

static bool any_of(const bool *table, const bool *except, const tn_value_list *values) {
  for (int k = 0; k < values->count; k++) {
    int id = values->items[k]->id;
    if (table[id] && !(except && except[id])) return true;
  }
  return false;
}

static void add_all(bool *table, const tn_value_list *values) {
  for (int k = 0; k < values->count; k++) table[values->items[k]->id] = true;
}

typedef struct spreading {
  bool *inexact;
  const bool *given;
  bool is_foreign;
} spreading;

// With `all`, every value of the region is inexact. Returns whether its results are.
static bool spread(const spreading *s, const tn_region *region, bool all) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    bool inexact = all || any_of(s->inexact, s->given, &node->inputs) ||
                   tn_has_latitude(node, s->is_foreign) ||
                   (s->is_foreign && tn_may_be_undefined(node));
    bool inside = false;
    for (int k = 0; k < tn_ops[node->op].regions; k++) {
      inside |= spread(s, node->regions[k], inexact);
      if (inside && !inexact && node->op == TN_OP_LOOP) spread(s, node->regions[k], true);
    }
    if (inexact || inside) add_all(s->inexact, &node->results);
    all |= (inexact || inside) && node->attributes.binds.count;  // Any later shape may differ.
  }
  return all || any_of(s->inexact, s->given, &region->results);
}

bool *tn_find_inexact(tn_arena *arena, const tn_graph *graph, const bool *given, bool is_foreign) {
  spreading s = {TN_NEW_ARRAY(arena, bool, graph->value_count), given, is_foreign};
  spread(&s, graph->main, false);
  return s.inexact;
}

void tn_add_sources(const tn_region *region, bool *values) {
  bool follows = false;  // Whether a later node is wanted, whose shape a binding may decide.
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = region->nodes.items[n];
    bool wanted = any_of(values, NULL, &node->results) || (follows && node->attributes.binds.count);
    for (int k = 0; k < tn_ops[node->op].regions; k++) {
      if (wanted) add_all(values, &node->regions[k]->results);
      tn_add_sources(node->regions[k], values);
      wanted |= any_of(values, NULL, &node->regions[k]->parameters);
    }
    if (wanted) add_all(values, &node->inputs);
    follows |= wanted;
  }
}

const char *tn_value_label(tn_arena *arena, const tn_value *value) {
  const char *name = value->name ? value->name : value->channels_last_name;
  if (name) return tn_arena_format(arena, "'%s'", name);
  const tn_origin *origin = value->node ? value->node->origin : NULL;
  if (!origin) return tn_arena_format(arena, "value %d", value->id);
  return tn_arena_format(arena, "a value inside node '%s' (%s)", origin->name, origin->op_type);
}
