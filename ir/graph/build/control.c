// Nodes that the VM runs itself: calls, branches and loops.
#include "ir/graph/build/internal.h"

static tn_node *add_results(tn_builder *b, tn_node *node, const tn_type *results, int count) {
  for (int k = 0; k < count; k++) {
    tn_type type = tn_with_dtype(&results[k], results[k].dtype);
    tn_node_add_result(b->region, node, &type);
  }
  return node;
}

tn_node *tn_call_builtin(tn_builder *b, tn_builtin builtin, tn_value *const *inputs,
                         int input_count, const tn_type *results, int result_count) {
  tn_node *node = tn_emit_node(b, TN_OP_BUILTIN, inputs, input_count);
  node->attributes.builtin = builtin;
  return add_results(b, node, results, result_count);
}

tn_node *tn_call_extern(tn_builder *b, tn_extern *call, tn_value *const *inputs, int input_count,
                        const tn_type *results, int result_count) {
  tn_node *node = tn_emit_node(b, TN_OP_EXTERN, inputs, input_count);
  node->attributes.call = call;
  return add_results(b, node, results, result_count);
}

tn_value *tn_as_scalar(tn_builder *b, tn_value *x, tn_dtype dtype, const char *role) {
  if (x->type.dtype != dtype)
    tn_refuse(b, "the %s is %s, not %s", role, tn_dtype_long_name(x->type.dtype),
              tn_dtype_long_name(dtype));
  return tn_reshape(b, x, &(tn_type){.rank = 0});
}

static void check_same_kind(tn_builder *b, const tn_type *x, const tn_type *y, const char *what) {
  if (x->dtype != y->dtype || x->rank != y->rank)
    tn_refuse(b, "%s: %s and %s", what, tn_type_string(b->graph, x), tn_type_string(b->graph, y));
}

// A new symbol for an extent of one of the node's results.
static const tn_dim *bind_extent(tn_builder *b, tn_node *node, tn_range range) {
  const char *owner = b->origin ? b->origin->name : tn_ops[node->op].name;
  tn_dim_list *binds = &node->attributes.binds;
  const char *name = tn_arena_format(b->graph->arena, "%s.size%d", owner, binds->count);
  const tn_dim **grown = TN_NEW_ARRAY(b->graph->arena, const tn_dim *, binds->count + 1);
  for (int k = 0; k < binds->count; k++) grown[k] = binds->items[k];
  grown[binds->count] = tn_dim_symbol(b->graph->dims, name, range);
  *binds = (tn_dim_list){grown, binds->count + 1};
  return grown[binds->count - 1];
}

static bool mentions_any(const tn_dim *dim, const tn_dim *const *symbols, int count) {
  for (int k = 0; k < count; k++)
    if (tn_dim_contains(dim, symbols[k])) return true;
  return false;
}

bool tn_is_local(const tn_dim *dim, const tn_region *region) {
  bool local = mentions_any(dim, region->binds.items, region->binds.count);
  for (int k = 0; k < region->nodes.count && !local; k++) {
    tn_dim_list binds = region->nodes.items[k]->attributes.binds;
    local = mentions_any(dim, binds.items, binds.count);
  }
  return local;
}

static bool equal_inside(const tn_region *region, const tn_dim *x, const tn_dim *y) {
  int mark = tn_region_enter(region);
  bool equal = tn_dim_equal(x, y) == TN_YES;
  tn_dims_forget(region->graph->dims, mark);
  return equal;
}

static const tn_dim *join_extents(tn_builder *b, tn_node *node, const tn_dim *const extents[2]) {
  for (int k = 0; k < 2; k++)
    if (!tn_is_local(extents[k], node->regions[k]) &&
        equal_inside(node->regions[1 - k], extents[0], extents[1]))
      return tn_dim_simplify(extents[k]);
  tn_range first = tn_dim_range(extents[0]);
  tn_range second = tn_dim_range(extents[1]);
  int64_t low = first.low < second.low ? first.low : second.low;
  int64_t high = first.high > second.high ? first.high : second.high;
  return bind_extent(b, node,
                     (tn_range){low > 0 ? low : 0, high < TN_MAX_EXTENT ? high : TN_MAX_EXTENT});
}

static int position_in(const tn_value_list *values, const tn_value *value) {
  for (int k = 0; k < values->count; k++)
    if (values->items[k] == value) return k;
  return -1;
}

// Gives a branch one parameter for each of `all`, in that order.
static void adopt_captures(tn_builder *branch, const tn_value_list *all) {
  tn_region *region = branch->region;
  tn_value_list own = region->parameters;
  region->parameters = (tn_value_list){0};
  for (int k = 0; k < all->count; k++) {
    int position = position_in(&branch->captured, all->items[k]);
    if (position < 0) {
      tn_region_add_parameter(region, &all->items[k]->type);
    } else {
      TN_PUSH(region->graph->arena, region->parameters, own.items[position]);
    }
  }
}

tn_node *tn_if(tn_builder *b, tn_value *condition, tn_builder *then, tn_builder *otherwise) {
  tn_arena *arena = b->graph->arena;
  const tn_value_list *first = &then->region->results;
  const tn_value_list *second = &otherwise->region->results;
  if (first->count != second->count)
    tn_refuse(b, "the branches have %d and %d results", first->count, second->count);

  tn_value_list captured = {0};
  tn_builder *branches[] = {then, otherwise};
  for (int side = 0; side < 2; side++)
    for (int k = 0; k < branches[side]->captured.count; k++)
      if (position_in(&captured, branches[side]->captured.items[k]) < 0)
        TN_PUSH(arena, captured, branches[side]->captured.items[k]);

  condition = tn_as_scalar(b, condition, TN_BOOL, "condition");
  tn_node *node = tn_emit_node(b, TN_OP_IF, &condition, 1);
  for (int k = 0; k < captured.count; k++) TN_PUSH(arena, node->inputs, captured.items[k]);
  for (int side = 0; side < 2; side++) {
    adopt_captures(branches[side], &captured);
    node->regions[side] = branches[side]->region;
  }
  tn_map joined = {.arena = arena};  // Extents that are equal in both branches stay equal.
  for (int k = 0; k < first->count; k++) {
    tn_type type = first->items[k]->type;
    const tn_type *other = &second->items[k]->type;
    check_same_kind(b, &type, other, "the branches' results differ");
    for (int axis = 0; axis < type.rank; axis++) {
      const tn_dim *extents[] = {type.dims[axis], other->dims[axis]};
      void **place = tn_map_place(&joined, (const void *)extents, sizeof extents);
      if (!*place) *place = (void *)join_extents(b, node, extents);
      type.dims[axis] = *place;
    }
    tn_node_add_result(b->region, node, &type);
  }
  return node;
}

static tn_type carried_result_type(tn_builder *b, tn_node *loop, int k, tn_map *finals) {
  const tn_region *body = loop->regions[0];
  const tn_type *initial = &tn_node_input(loop, 2 + k)->type;
  const tn_type *next = &body->results.items[1 + k]->type;
  tn_type type = body->parameters.items[1 + k]->type;
  check_same_kind(b, initial, &type, "a carried value differs from the body's input");
  check_same_kind(b, &type, next, "a carried value changes its type or rank");
  for (int axis = 0; axis < type.rank; axis++) {
    if (mentions_any(type.dims[axis], body->binds.items, body->binds.count)) {
      void **place = tn_map_place(finals, &type.dims[axis]->id, sizeof(int));
      if (!*place) *place = (void *)bind_extent(b, loop, type.dims[axis]->declared);
      type.dims[axis] = *place;
    } else if (equal_inside(body, type.dims[axis], initial->dims[axis]) &&
               equal_inside(body, type.dims[axis], next->dims[axis])) {
      type.dims[axis] = tn_dim_simplify(initial->dims[axis]);
    } else {
      tn_raise(b->graph->diag, TN_INTERNAL,
               "a carried extent changes, but is no symbol of the body");
    }
  }
  return type;
}

tn_node *tn_loop(tn_builder *b, tn_value *limit, tn_value *go, tn_value *const *carried,
                 int carried_count, tn_builder *body) {
  tn_arena *arena = b->graph->arena;
  tn_value_list inputs = {0};
  TN_PUSH(arena, inputs, tn_as_scalar(b, limit, TN_I64, "trip count"));
  TN_PUSH(arena, inputs, tn_as_scalar(b, go, TN_BOOL, "condition"));
  for (int k = 0; k < carried_count; k++) TN_PUSH(arena, inputs, carried[k]);
  for (int k = 0; k < body->captured.count; k++) TN_PUSH(arena, inputs, body->captured.items[k]);

  tn_node *node = tn_emit_node(b, TN_OP_LOOP, inputs.items, inputs.count);
  node->regions[0] = body->region;
  tn_map finals = {.arena = arena};  // From a symbol of the body to that of its last value.
  for (int k = 0; k < carried_count; k++) {
    tn_type type = carried_result_type(b, node, k, &finals);
    tn_node_add_result(b->region, node, &type);
  }
  return node;
}

tn_value *tn_ragged(tn_builder *b, tn_value *const *lengths, int count, tn_builder *body,
                    const tn_dim *total) {
  tn_node *node = tn_emit_node(b, TN_OP_RAGGED, lengths, count);
  for (int k = 0; k < body->captured.count; k++)
    TN_PUSH(b->graph->arena, node->inputs, body->captured.items[k]);
  node->regions[0] = body->region;
  tn_type type = body->region->results.items[0]->type;
  type.dims[0] = total;
  return tn_node_result(add_results(b, node, &type, 1));
}

// ---- Regions that cannot run

static const tn_guard *disproved_guard(const tn_region *region) {
  tn_dims *pool = region->graph->dims;
  const tn_guard *found = NULL;
  int mark = tn_dims_mark(pool);
  for (int k = 0; k < region->guards.count && !found; k++) {
    const tn_guard *guard = &region->guards.items[k];
    if (tn_dim_holds(tn_dim_simplify(guard->condition)) == TN_NO) found = guard;
    tn_dims_assume(guard->condition);
  }
  tn_dims_forget(pool, mark);
  return found;
}

static tn_value *zeros(tn_builder *b, tn_type type, tn_dim_list free) {
  static const int64_t zero;
  for (int axis = 0; axis < type.rank; axis++)
    if (mentions_any(type.dims[axis], free.items, free.count)) type.dims[axis] = tn_extent(b, 0);
  tn_value *scalar = tn_constant(b, &(tn_tensor){type.dtype, .data = (void *)&zero});
  return tn_emit(b, TN_OP_REINDEX, &scalar, 1, NULL, &type);
}

void tn_empty_if_impossible(const tn_node *node, tn_region *region) {
  bool may_not_run = node->op == TN_OP_IF || node->op == TN_OP_LOOP;
  const tn_guard *disproved = may_not_run ? disproved_guard(region) : NULL;
  if (!disproved || tn_dim_is_constant(disproved->condition)) return;
  tn_guard guard = *disproved;
  guard.condition = tn_dim_constant(region->graph->dims, 0);
  for (int n = 0; n < region->nodes.count; n++)  // Its details may name what goes with the nodes.
    if (region->nodes.items[n]->attributes.binds.count)
      guard = (tn_guard){guard.condition, "these shapes do not suit it", .origin = node->origin};
  region->nodes.count = region->guards.count = region->results.count = 0;

  tn_value_list *parameters = &region->parameters;
  for (int k = node->op == TN_OP_LOOP; k < parameters->count; k++) {
    tn_type *type = &parameters->items[k]->type;
    for (int axis = 0; axis < type->rank; axis++)
      if (!mentions_any(type->dims[axis], region->binds.items, region->binds.count))
        type->dims[axis] = tn_node_input(node, k + 1)->type.dims[axis];
  }
  tn_builder b = tn_builder_open(region);
  b.origin = node->origin;
  if (node->op == TN_OP_LOOP) tn_builder_yield(&b, tn_scalar(&b, TN_BOOL, 0));
  for (int k = 0; k < node->results.count; k++)
    tn_builder_yield(&b, node->op == TN_OP_LOOP
                             ? parameters->items[k + 1]
                             : zeros(&b, node->results.items[k]->type, node->attributes.binds));
  TN_PUSH(region->graph->arena, region->guards, guard);
}
