#include "ir/graph/graph.h"

#include "ir/graph/kv_cache.h"

tn_graph *tn_graph_create(tn_arena *arena) {
  tn_graph *graph = TN_NEW(arena, tn_graph);
  graph->arena = arena;
  graph->diag = tn_arena_diag(arena);
  graph->dims = tn_dims_create(arena);
  graph->strings = tn_strings_create(arena);
  graph->main = tn_region_create(graph);
  return graph;
}

tn_region *tn_region_create(tn_graph *graph) {
  tn_region *region = TN_NEW(graph->arena, tn_region);
  region->graph = graph;
  return region;
}

static tn_value *create_value(tn_region *region, const tn_type *type) {
  tn_value *value = TN_NEW(region->graph->arena, tn_value);
  value->type = *type;
  value->id = region->graph->value_count++;
  value->region = region;
  return value;
}

tn_value *tn_region_add_parameter(tn_region *region, const tn_type *type) {
  tn_value *parameter = create_value(region, type);
  TN_PUSH(region->graph->arena, region->parameters, parameter);
  return parameter;
}

int tn_region_enter(const tn_region *region) {
  int mark = tn_dims_mark(region->graph->dims);
  for (int k = 0; k < region->guards.count; k++) tn_dims_assume(region->guards.items[k].condition);
  return mark;
}

static void add_uses(const tn_value_list *values, int count) {
  for (int k = 0; k < values->count; k++) values->items[k]->uses += count;
}

static void clear_uses(const tn_value_list *values) {
  for (int k = 0; k < values->count; k++) values->items[k]->uses = 0;
}

void tn_region_count_uses(tn_region *region) {
  clear_uses(&region->parameters);
  for (int k = 0; k < region->nodes.count; k++) {
    clear_uses(&region->nodes.items[k]->results);
    add_uses(&region->nodes.items[k]->inputs, 1);
  }
  add_uses(&region->results, 1);
}

int tn_region_number(tn_region *region) {
  int count = 0;
  for (int k = 0; k < region->parameters.count; k++) region->parameters.items[k]->number = count++;
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node *node = region->nodes.items[n];
    node->position = n;
    for (int k = 0; k < node->results.count; k++) node->results.items[k]->number = count++;
  }
  return count;
}

static bool is_needed(const tn_node *node) {
  // Guards and types use a symbol without counting as uses.
  bool needed = node->attributes.binds.count > 0;
  for (int k = 0; k < node->results.count; k++) needed |= node->results.items[k]->uses > 0;
  return needed;
}

int tn_region_prune(tn_region *region) {
  tn_region_count_uses(region);
  tn_node **nodes = region->nodes.items;
  int first_kept = region->nodes.count;
  for (int k = region->nodes.count - 1; k >= 0; k--) {
    if (is_needed(nodes[k])) {
      nodes[--first_kept] = nodes[k];
    } else {
      add_uses(&nodes[k]->inputs, -1);
    }
  }
  region->nodes.count -= first_kept;
  for (int k = 0; k < region->nodes.count; k++) nodes[k] = nodes[first_kept + k];
  return first_kept;
}

void tn_node_set_op(tn_graph *graph, tn_node *node, tn_op op) {
  node->op = op;
  graph->has_cache_nodes |= tn_is_cache_node(node);
}

tn_node *tn_node_append(tn_region *region, tn_op op, const tn_origin *origin) {
  tn_node *node = TN_NEW(region->graph->arena, tn_node);
  tn_node_set_op(region->graph, node, op);
  node->id = region->graph->node_count++;
  node->origin = origin;
  TN_PUSH(region->graph->arena, region->nodes, node);
  return node;
}

tn_value *tn_node_add_result(tn_region *region, tn_node *node, const tn_type *type) {
  tn_value *result = create_value(region, type);
  result->node = node;
  TN_PUSH(region->graph->arena, node->results, result);
  return result;
}

static bool all_in(const tn_dim *const *dims, int count, tn_variable_test *test,
                   const void *state) {
  for (int k = 0; k < count; k++)
    if (dims[k] && !tn_dim_all_variables(dims[k], test, state)) return false;
  return true;
}

static bool all_in_types(const tn_value_list *values, tn_variable_test *test, const void *state) {
  for (int k = 0; k < values->count; k++)
    if (!all_in(values->items[k]->type.dims, values->items[k]->type.rank, test, state))
      return false;
  return true;
}

bool tn_guard_all_variables(const tn_guard *guard, tn_variable_test *test, const void *state) {
  return tn_dim_all_variables(guard->condition, test, state) &&
         all_in(guard->details.items, guard->details.count, test, state);
}

static bool all_in_region(const tn_region *region, tn_variable_test *test, const void *state) {
  bool holds = all_in_types(&region->parameters, test, state);
  for (int k = 0; k < region->guards.count && holds; k++)
    holds = tn_guard_all_variables(&region->guards.items[k], test, state);
  for (int n = 0; n < region->nodes.count && holds; n++)
    holds = tn_node_all_variables(region->nodes.items[n], test, state);
  return holds;
}

bool tn_node_all_variables(const tn_node *node, tn_variable_test *test, const void *state) {
  bool holds = all_in_types(&node->results, test, state);
  for (int k = 0; k < TN_FIELD_COUNT && holds; k++) {
    if (tn_attribute_fields[k].kind != TN_ATTRIBUTE_DIMS) continue;
    const tn_dim_list *list =
        (const void *)((const char *)&node->attributes + tn_attribute_fields[k].offset);
    holds = all_in(list->items, list->count, test, state);
  }
  const tn_extern *call = node->attributes.call;
  for (int k = 0; call && k < call->arguments.count && holds; k++)
    holds = all_in(&call->arguments.items[k].integer, 1, test, state);
  for (int k = 0; k < tn_ops[node->op].regions && holds; k++)
    holds = all_in_region(node->regions[k], test, state);
  return holds;
}

const char *tn_origin_string(tn_graph *graph, const tn_origin *origin) {
  if (!origin) return "an unnamed node";
  return tn_arena_format(graph->arena, "node '%s' (%s)", origin->name, origin->op_type);
}

void tn_guard_message_print(tn_text *text, const char *message, const char *const *details,
                            int count) {
  int next = 0;
  for (const char *c = message; *c; c++) {
    if (c[0] == '{' && c[1] == '}' && next < count) {
      tn_text_printf(text, "%s", details[next++]);
      c++;
    } else {
      tn_text_append(text, c, 1);
      c += c[0] == '{' && c[1] == '{';
    }
  }
}
