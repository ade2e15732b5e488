// ir/text/guards.c: the guards that hand-written text leaves out.
//
// The verifier takes on trust what it cannot decide: that a map stays inside its tensor, and that
// the extents on both sides of a reshape or a region agree. Kernels check none of it, so here each
// becomes a guard. Those fail only where a run would go wrong, so correct text keeps its meaning.
#include "ir/analysis/index_map.h"
#include "ir/text/text.h"

typedef struct guarding {
  tn_graph *graph;
  int now;       // Counts the places where symbols are bound.
  int *moments;  // By symbol number: when it was bound, or 0.
} guarding;

// Where a node's guards go. A kernel's region may have none, and leaves them to the one around it.
typedef struct site {
  guarding *g;
  tn_region *host;
  const tn_node *node;
} site;

static void bind(guarding *g, const tn_dim *const *symbols, int count) {
  g->now++;
  for (int k = 0; k < count; k++) g->moments[symbols[k]->value] = g->now;
}

typedef struct deadline {
  const int *moments;
  int moment;
} deadline;

static bool meets_deadline(const tn_dim *symbol, const void *state) {
  const deadline *d = state;
  return d->moments[symbol->value] && d->moments[symbol->value] <= d->moment;
}

static bool is_bound_by(const guarding *g, const tn_dim *dim, int moment) {
  return tn_dim_all_variables(dim, meets_deadline, &(deadline){g->moments, moment});
}

static void demand(site at, const tn_dim *condition, const char *fault) {
  condition = tn_dim_simplify(condition);
  if (tn_dim_holds(condition) == TN_YES) return;
  // Of symbols that were declared out of order, a guard may only be an "or"; see the verifier.
  if (condition->last_symbol >= 0 && condition->kind != TN_DIM_MAX &&
      !is_bound_by(at.g, condition, at.g->moments[condition->last_symbol]))
    return;
  tn_arena *arena = at.g->graph->arena;
  const char *message = tn_arena_format(arena, "a %s %s", tn_ops[at.node->op].name, fault);
  TN_PUSH(arena, at.host->guards, (tn_guard){condition, message, .origin = at.node->origin});
}

// ---- Maps

static void demand_inside(site at, const tn_type *walked, const tn_dim *position,
                          const tn_dim *extent) {
  tn_dims *pool = at.g->graph->dims;
  const tn_dim *fits = tn_index_inside(pool, &(tn_type){.rank = 1, .dims = {extent}}, &position);
  for (int axis = 0; axis < walked->rank; axis++)
    fits = tn_dim_or(fits, tn_dim_le(walked->dims[axis], tn_dim_constant(pool, 0)));
  demand(at, fits, "maps an index outside its tensor");
}

// An affine entry has its extremes at corners of the walk, and so has one that only rises or falls.
static void guard_entry(site at, const tn_type *walked, const tn_dim *entry, const tn_dim *extent) {
  const tn_dim *zero = tn_dim_constant(at.g->graph->dims, 0);
  if (tn_dim_holds(tn_dim_le(zero, entry)) == TN_YES &&
      tn_dim_holds(tn_dim_lt(entry, extent)) == TN_YES)
    return;
  int rank = walked->rank;
  const tn_dim *corner[TN_MAX_RANK], *last[TN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    corner[axis] = zero;
    last[axis] = tn_dim_offset(walked->dims[axis], -1);
  }
  bool is_affine = tn_dim_is_affine(entry);
  const tn_dim *first = tn_dim_substitute(entry, corner, rank), *low = first, *high = first;
  for (int axis = 0; axis < rank; axis++) {
    corner[axis] = last[axis];
    const tn_dim *end = tn_dim_substitute(entry, corner, rank), *step = tn_dim_sub(end, first);
    corner[axis] = zero;
    if (is_affine) {
      low = tn_dim_add(low, tn_dim_min(step, zero));
      high = tn_dim_add(high, tn_dim_max(step, zero));
    } else if (end != first) {
      demand_inside(at, walked, end, extent);
    }
  }
  demand_inside(at, walked, low, extent);
  demand_inside(at, walked, is_affine ? high : tn_dim_substitute(entry, last, rank), extent);
}

static void guard_map(site at, const tn_type *walked) {
  tn_dim_list map = at.node->attributes.map;
  const tn_type *x = &tn_node_input(at.node, 0)->type;
  for (int axis = 0; axis < map.count; axis++)
    if (map.items[axis]) guard_entry(at, walked, map.items[axis], x->dims[axis]);
}

// ---- Regions

// An extent that is bound after `moment` takes whatever value arrives.
static void guard_flow(site at, int moment, tn_value *const *from, tn_value *const *to, int count) {
  for (int k = 0; k < count; k++)
    for (int axis = 0; axis < to[k]->type.rank; axis++)
      if (is_bound_by(at.g, to[k]->type.dims[axis], moment))
        demand(at, tn_dim_eq(from[k]->type.dims[axis], to[k]->type.dims[axis]),
               "passes on a tensor of another shape than it states");
}

static void guard_nodes(guarding *g, tn_region *region, tn_region *host);

static void guard_region(site outer, tn_region *region) {
  const tn_node *node = outer.node;
  site at = {outer.g, tn_node_kind(node) == TN_KERNEL ? outer.host : region, node};
  int before = at.g->now, mark = tn_region_enter(region);
  guard_nodes(at.g, region, at.host);
  // A loop's first parameter is the trip, and its first result says whether to go on.
  int skipped = node->op == TN_OP_LOOP, passed = region->parameters.count - skipped;
  tn_value *const *parameters = region->parameters.items + skipped;
  if (passed)
    guard_flow(at, before, node->inputs.items + node->inputs.count - passed, parameters, passed);
  if (node->results.count && node->op != TN_OP_RAGGED)  // Its pieces are checked as it runs.
    guard_flow(at, before, region->results.items + skipped,
               skipped ? parameters : node->results.items, node->results.count);
  tn_dims_forget(at.g->graph->dims, mark);
}

static void guard_reshape(site at) {
  enum { INPUTS_MOMENT = 1 };
  tn_dims *pool = at.g->graph->dims;
  const tn_dim *fits = tn_dim_eq(tn_type_count(pool, &tn_node_input(at.node, 0)->type),
                                 tn_type_count(pool, &tn_node_result(at.node)->type));
  // The importer restates a loop's stack by the trips that it knows the loop to make. Its text must
  // compile to the same file as the model.
  bool is_restated = at.node->origin && !is_bound_by(at.g, fits, INPUTS_MOMENT);
  if (!is_restated) demand(at, fits, "changes the number of elements");
}

static void guard_node(site at) {
  const tn_node *node = at.node;
  int before = at.g->now;
  for (int k = 0; k < tn_ops[node->op].regions; k++) guard_region(at, node->regions[k]);
  switch (node->op) {
    case TN_OP_RESHAPE: guard_reshape(at); break;
    case TN_OP_REINDEX:
      if (node->inputs.count == 1) guard_map(at, &tn_node_result(node)->type);
      break;
    case TN_OP_GATHER: guard_map(at, &tn_node_result(node)->type); break;
    case TN_OP_SCATTER: guard_map(at, &tn_node_input(node, 1)->type); break;
    case TN_OP_LOOP:  // It may make no trip.
      guard_flow(at, before, node->inputs.items + 2, node->results.items, node->results.count);
      break;
    default: break;
  }
  bind(at.g, node->attributes.binds.items, node->attributes.binds.count);
}

static void guard_nodes(guarding *g, tn_region *region, tn_region *host) {
  bind(g, region->binds.items, region->binds.count);
  for (int n = 0; n < region->nodes.count; n++) guard_node((site){g, host, region->nodes.items[n]});
}

void tn_graph_complete_guards(tn_graph *graph) {
  guarding g = {graph,
                .moments = TN_NEW_ARRAY(graph->arena, int, tn_dims_symbols(graph->dims).count)};
  int mark = tn_region_enter(graph->main);
  guard_nodes(&g, graph->main, graph->main);
  tn_dims_forget(graph->dims, mark);
}
