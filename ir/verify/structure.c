// The invariants of the graph IR. This file holds the first six, rules.c the next, and caches.c the
// last.
//
// 1. The graph has a named port for each parameter and result of its main region. Roles make whole
//    values and fit the types, as an input's fallback does.
// 2. A value is defined once, before its uses, and used only in its own region. Values and nodes
//    have distinct ids, and values point back at their node and region.
// 3. A type has an element type, a rank of at most TN_MAX_RANK and extents without indices.
// 4. A symbol is bound once, before it is named, and is not seen outside the region that binds
//    it. One that binds to an extent is an extent of a parameter or of the node's results. A limit
//    names only what is bound before its symbol.
// 5. A guard is 1 or 0, has a message, and names only symbols bound by the end of its region. Its
//    newest symbol is not bound before its others. A kernel's region has no guard.
// 6. A node has the inputs, results, attributes and regions that its row of ops.def allows. A
//    fused region holds no control and no other fused node.
// 7. A node's types follow its primitive's rule, under the guards of the regions around it.
// 8. A present is made as ir/graph/kv_cache.h describes, and no other cache node exists.
#include "ir/verify/verifier.h"
#include "ir/verify/verify.h"

void tn_verifier_fail(const tn_verifier *v, const char *format, ...) {
  tn_diag *diag = v->graph->diag;
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(diag, v->status, format, arguments);
  va_end(arguments);
  const tn_node *node = v->node;
  if (!node) tn_reraise(diag);
  if (!node->origin) tn_raise(diag, v->status, "%s: %s", tn_ops[node->op].name, diag->message);
  tn_raise(diag, v->status, "%s of node '%s' (%s): %s", tn_ops[node->op].name, node->origin->name,
           node->origin->op_type, diag->message);
}

typedef struct dim_place {
  const tn_verifier *verifier;
  const tn_type *walked;
} dim_place;

static bool verify_variable(const tn_dim *dim, const void *state) {
  const dim_place *place = state;
  const tn_verifier *v = place->verifier;
  if (dim->kind == TN_DIM_SYMBOL) {
    TN_DEMAND(v, v->bound[dim->value], "the symbol '%s' is not bound here", dim->name);
    return true;
  }
  TN_DEMAND(v, place->walked && dim->value < place->walked->rank, "there is no index #%d here",
            (int)dim->value);
  const tn_dim *extent = place->walked->dims[dim->value];
  TN_DEMAND(v, tn_dim_equal(dim->args[0], extent) == TN_YES, "index #%d runs over %s, not over %s",
            (int)dim->value, tn_dim_string(dim->args[0]), tn_dim_string(extent));
  return true;
}

void tn_verify_dim(const tn_verifier *v, const tn_dim *dim, const tn_type *walked) {
  TN_DEMAND(v, dim && dim->pool == v->graph->dims, "a dimension is missing");
  tn_dim_all_variables(dim, verify_variable, &(dim_place){v, walked});
}

static void verify_dims(const tn_verifier *v, tn_dim_list dims) {
  for (int k = 0; k < dims.count; k++) tn_verify_dim(v, dims.items[k], NULL);
}

static void define(tn_verifier *v, const tn_value_list *values, const tn_region *region,
                   const tn_node *node) {
  for (int k = 0; k < values->count; k++) {
    const tn_value *value = values->items[k];
    TN_DEMAND(v, value && value->id >= 0 && value->id < v->graph->value_count, "a value has no id");
    TN_DEMAND(v, !v->seen_values[value->id], "a value is defined twice");
    TN_DEMAND(v, value->region == region && value->node == node,
              "a value does not point back at its definition");
    v->seen_values[value->id] = true;
    const tn_type *type = &value->type;
    TN_DEMAND(v, tn_dtype_exists(type->dtype), "a value has no element type");
    TN_DEMAND(v, type->rank >= 0 && type->rank <= TN_MAX_RANK, "a rank is %d", type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
      const tn_dim *dim = type->dims[axis];
      tn_verify_dim(v, dim, NULL);
      TN_DEMAND(v, !tn_dim_is_constant(dim) || (dim->value >= 0 && dim->value <= TN_MAX_EXTENT),
                "an extent is %s", tn_dim_string(dim));
    }
  }
}

static void verify_uses(const tn_verifier *v, const tn_value_list *values,
                        const tn_region *region) {
  for (int k = 0; k < values->count; k++) {
    const tn_value *value = values->items[k];
    TN_DEMAND(v, value && value->region == region, "operand %d is of another region", k);
    TN_DEMAND(v, v->seen_values[value->id], "operand %d is not defined before its use", k);
  }
}

static void mark_extents(tn_verifier *v, const tn_value_list *values, bool mark) {
  for (int k = 0; k < values->count; k++) {
    const tn_type *type = &values->items[k]->type;
    for (int axis = 0; axis < type->rank; axis++)
      if (type->dims[axis] && type->dims[axis]->kind == TN_DIM_SYMBOL)
        v->is_extent[type->dims[axis]->value] = mark;
  }
}

// `sources` is NULL for symbols that do not take their values from extents.
static void bind(tn_verifier *v, const tn_dim *const *symbols, int count,
                 const tn_value_list *sources) {
  v->moment++;
  if (count && sources) mark_extents(v, sources, true);
  for (int k = 0; k < count; k++) {
    const tn_dim *symbol = symbols[k];
    TN_DEMAND(v, symbol && symbol->kind == TN_DIM_SYMBOL, "only a symbol can be bound");
    TN_DEMAND(v, !v->bound[symbol->value], "the symbol '%s' is bound twice", symbol->name);
    TN_DEMAND(v, !sources || v->is_extent[symbol->value], "no extent gives '%s' its value",
              symbol->name);
    TN_DEMAND(v, !sources || !symbol->limit, "'%s' is an extent, and can have no limit",
              symbol->name);
    if (symbol->limit) tn_verify_dim(v, symbol->limit, NULL);
    v->bound[symbol->value] = v->moment;
  }
  if (count && sources) mark_extents(v, sources, false);
}

static void unbind(tn_verifier *v, const tn_dim *const *symbols, int count) {
  for (int k = 0; k < count; k++) v->bound[symbols[k]->value] = 0;
}

static void verify_attributes(const tn_verifier *v) {
  const tn_node *node = v->node;
  for (int k = 0; k < TN_FIELD_COUNT; k++) {
    const tn_attribute_info *info = &tn_attribute_fields[k];
    const void *field = (const char *)&node->attributes + info->offset;
    bool is_set = tn_attribute_is_set(&node->attributes, info);
    TN_DEMAND(v, !is_set || (tn_ops[node->op].attributes >> k & 1), "takes no '%s'", info->name);
    if (info->kind == TN_ATTRIBUTE_DIMS && k != TN_FIELD_MAP && k != TN_FIELD_BINDS)
      verify_dims(v, *(const tn_dim_list *)field);
  }
}

static void verify_arity(const tn_verifier *v) {
  const tn_node *node = v->node;
  const tn_op_info *info = &tn_ops[node->op];
  int inputs = node->inputs.count;
  TN_DEMAND(v, info->variadic ? inputs >= info->inputs : inputs == info->inputs,
            "takes %s%d operands, not %d", info->variadic ? "at least " : "", info->inputs, inputs);
  TN_DEMAND(v, info->kind == TN_CONTROL || node->op == TN_OP_SIBLINGS || node->results.count == 1,
            "gives one result, not %d", node->results.count);
  for (int k = 0; k < TN_COUNT_OF(node->regions); k++)
    TN_DEMAND(v, (node->regions[k] != NULL) == (k < info->regions), "has %d regions",
              info->regions);
}

static void verify_region(tn_verifier *v, const tn_region *region);

static void verify_node(tn_verifier *v, const tn_region *region, const tn_node *node) {
  const tn_node *owner = v->node;
  TN_DEMAND(v, node && node->op > TN_OP_NONE && node->op < TN_OP_COUNT, "a node is no primitive");
  v->node = node;
  TN_DEMAND(v, node->id >= 0 && node->id < v->graph->node_count && !v->seen_nodes[node->id],
            "has no id of its own");
  v->seen_nodes[node->id] = true;
  TN_DEMAND(v, !owner || owner->op != TN_OP_FUSED || tn_node_kind(node) < TN_KERNEL,
            "cannot be fused");
  verify_arity(v);
  verify_uses(v, &node->inputs, region);
  verify_attributes(v);
  for (int k = 0; k < tn_ops[node->op].regions; k++) verify_region(v, node->regions[k]);
  tn_dim_list binds = node->attributes.binds;
  bind(v, binds.items, binds.count, node->op == TN_OP_BIND ? NULL : &node->results);
  define(v, &node->results, region, node);
  tn_verify_rule(v);
  v->node = owner;
}

static void verify_conditions(const tn_verifier *v, const tn_region *region) {
  int mark = tn_dims_mark(v->graph->dims);
  for (int k = 0; k < region->guards.count; k++) {
    const tn_guard *guard = &region->guards.items[k];
    TN_DEMAND(v, guard->condition && guard->message, "a guard needs a condition and a message");
    TN_DEMAND(v, !guard->condition->has_index && tn_dim_is_condition(guard->condition),
              "the guard %s is no condition on symbols", tn_dim_string(guard->condition));
    tn_dims_assume(guard->condition);
  }
  tn_dims_forget(v->graph->dims, mark);
}

typedef struct symbol_order {
  const tn_verifier *verifier;
  const tn_dim *newest;
  int moment;  // By which the others must be bound.
} symbol_order;

static bool verify_bound_in_time(const tn_dim *variable, const void *state) {
  const symbol_order *order = state;
  const tn_verifier *v = order->verifier;
  TN_DEMAND(v, variable->kind != TN_DIM_SYMBOL || v->bound[variable->value] <= order->moment,
            "the symbol '%s' is bound after '%s', so it must be declared after it too",
            variable->name, order->newest->name);
  return true;
}

// What a guard teaches restates its newest symbol by the others, which must have values by then.
// An "or" teaches nothing of the kind. The guard's region was entered at the moment `entry`.
static void verify_symbol_order(const tn_verifier *v, const tn_dim *condition, int entry) {
  if (condition->last_symbol < 0 || condition->kind == TN_DIM_MAX) return;
  const tn_dim *newest = tn_dims_symbols(v->graph->dims).items[condition->last_symbol];
  int moment = v->bound[newest->value];
  tn_dim_all_variables(condition, verify_bound_in_time,
                       &(symbol_order){v, newest, moment > entry ? moment : entry});
}

static void verify_region(tn_verifier *v, const tn_region *region) {
  TN_DEMAND(v, region && region->graph == v->graph, "a region is of another graph");
  bool is_ragged = v->node && v->node->op == TN_OP_RAGGED;
  TN_DEMAND(v, !region->binds.count || !v->node || v->node->op == TN_OP_LOOP || is_ragged,
            "its region cannot bind symbols");
  TN_DEMAND(v, !region->guards.count || !v->node || tn_node_kind(v->node) != TN_KERNEL,
            "its region cannot have guards");
  bind(v, region->binds.items, region->binds.count, is_ragged ? NULL : &region->parameters);
  int entry = v->moment;
  define(v, &region->parameters, region, NULL);
  verify_conditions(v, region);

  int mark = tn_region_enter(region);
  for (int k = 0; k < region->nodes.count; k++) verify_node(v, region, region->nodes.items[k]);
  verify_uses(v, &region->results, region);
  tn_dims_forget(v->graph->dims, mark);

  for (int k = 0; k < region->guards.count; k++) {
    tn_verify_dim(v, region->guards.items[k].condition, NULL);
    verify_dims(v, region->guards.items[k].details);
    verify_symbol_order(v, region->guards.items[k].condition, entry);
  }
  unbind(v, region->binds.items, region->binds.count);
  for (int k = 0; k < region->nodes.count; k++) {
    tn_dim_list binds = region->nodes.items[k]->attributes.binds;
    unbind(v, binds.items, binds.count);
  }
}

static void verify_fallback(const tn_verifier *v, const tn_port *port, const tn_type *type) {
  const tn_tensor *fallback = port->fallback;
  bool fits = fallback->dtype == type->dtype && fallback->rank == type->rank;
  for (int axis = 0; fits && axis < type->rank; axis++)
    fits =
        !tn_dim_is_constant(type->dims[axis]) || type->dims[axis]->value == fallback->shape[axis];
  TN_DEMAND(v, fits, "the default of input '%s' does not fit its type", port->name);
}

static bool fits_role(const tn_type *type, tn_role role) {
  switch (role) {
    case TN_ROLE_PRESENCE: return type->dtype == TN_BOOL && type->rank == 0;
    case TN_ROLE_TABLE:
      return type->dtype == TN_I64 && type->rank == 2 && tn_dim_is(type->dims[1], TN_ROW_WIDTH);
    case TN_ROLE_DATA:
    case TN_ROLE_KEYS: return type->rank == 1;
    case TN_ROLE_VALUES: return type->rank == 1 || type->rank == 2;
    default: return true;
  }
}

static void verify_ports(const tn_verifier *v, const tn_port *ports, const tn_value_list *values) {
  int count = values->count;
  for (int k = 0; k < count; k++) {
    const tn_type *type = &values->items[k]->type;
    TN_DEMAND(v, ports[k].name, "a port has no name");
    TN_DEMAND(v, fits_role(type, ports[k].role), "the role of '%s' does not fit its type",
              ports[k].name);
    if (ports[k].fallback) verify_fallback(v, &ports[k], type);
  }
  tn_role last = TN_ROLE_TENSOR;
  for (int k = 0; k <= count; k++) {
    tn_role role = k < count ? ports[k].role : TN_ROLE_PRESENCE;
    TN_DEMAND(v,
              (last == TN_ROLE_DATA) == (role == TN_ROLE_TABLE) &&
                  (last == TN_ROLE_KEYS) == (role == TN_ROLE_VALUES) &&
                  (last != TN_ROLE_PRESENCE || role != TN_ROLE_PRESENCE),
              "the roles of the ports do not make whole values");
    last = role;
  }
}

static void verify_graph(void *argument) {
  tn_verifier *v = argument;
  const tn_graph *graph = v->graph;
  verify_region(v, graph->main);
  TN_DEMAND(v,
            graph->inputs.count == graph->main->parameters.count &&
                graph->outputs.count == graph->main->results.count,
            "the graph needs a port for each parameter and result");
  verify_ports(v, graph->inputs.items, &graph->main->parameters);
  verify_ports(v, graph->outputs.items, &graph->main->results);
  tn_verify_caches(v);
}

void tn_graph_verify_blaming(const tn_graph *graph, tn_status status, const tn_node **culprit) {
  tn_arena *scratch = tn_arena_child(graph->arena);
  int symbol_count = tn_dims_symbols(graph->dims).count;
  tn_verifier v = {.graph = graph,
                   .status = status,
                   .seen_values = TN_NEW_ARRAY(scratch, bool, graph->value_count),
                   .seen_nodes = TN_NEW_ARRAY(scratch, bool, graph->node_count),
                   .bound = TN_NEW_ARRAY(scratch, int, symbol_count),
                   .is_extent = TN_NEW_ARRAY(scratch, bool, symbol_count)};
  int mark = tn_dims_mark(graph->dims);
  tn_status outcome = tn_try(graph->diag, verify_graph, &v);
  tn_arena_destroy(scratch);
  *culprit = v.node;
  if (outcome == TN_OK) return;
  tn_dims_forget(graph->dims, mark);
  tn_reraise(graph->diag);
}

void tn_graph_verify(const tn_graph *graph, tn_status status) {
  const tn_node *culprit;
  tn_graph_verify_blaming(graph, status, &culprit);
}
