// A loop's types are found by trial. The body is first built for the initial extents; each extent
// that then comes back different becomes a symbol, and the body is built again, until none does.
//
// A stacked result is one more carried value, which starts empty and grows by a concat.
#include "ir/graph/build/iterate.h"

#include "ir/analysis/known.h"
#include "ir/graph/build/internal.h"

static const tn_range any_extent = {0, TN_MAX_EXTENT};

typedef struct loop {
  tn_builder *outer;
  const tn_iteration *iteration;
  tn_axes *changing;  // For each carried value.
  tn_builder body;
  tn_trip trip;
  tn_value **parameters;     // Of the carried values.
  tn_range trips;            // How many it may make.
  const tn_dim *trips_made;  // The length of every stack.
} loop;

static const char *name_of(const tn_builder *b, const char *what) {
  return tn_arena_format(b->graph->arena, "%s.%s", b->origin ? b->origin->name : "loop", what);
}

void tn_trip_stack(tn_trip *trip, tn_value *value) {
  tn_value *row = tn_unsqueeze(trip->builder, value, 1);
  TN_PUSH(trip->builder->graph->arena, trip->stacked, row);
}

const tn_dim *tn_trip_index(tn_trip *trip) {
  tn_builder *b = trip->builder;
  if (!trip->index) trip->index = tn_bind(b, trip->number, name_of(b, "trip"), any_extent);
  return trip->index;
}

tn_value *tn_pick(tn_builder *b, tn_value *x, int axis, const tn_dim *position) {
  tn_type shape = {0};
  const tn_dim *map[TN_MAX_RANK];
  for (int source = 0; source < x->type.rank; source++) {
    map[source] = source == axis ? position : tn_dim_index(shape.rank, tn_size(x, source));
    if (source != axis) shape.dims[shape.rank++] = tn_size(x, source);
  }
  return tn_reindex(b, x, &shape, map, NULL);
}

tn_value *tn_reverse(tn_builder *b, tn_value *x, int axis) {
  const tn_dim *size = tn_size(x, axis);
  return tn_slice(b, x, axis, tn_dim_offset(size, -1), size, tn_extent(b, -1));
}

// ---- The body

// NULL stands for a size that is not known.
static tn_range up_to(const tn_dim *size) {
  int64_t most = size ? tn_dim_range(size).high : TN_MAX_EXTENT;
  return most < TN_MAX_EXTENT ? (tn_range){0, most > 1 ? most : 1} : any_extent;
}

static const tn_dim *new_extent(loop *l, const char *what, tn_range range) {
  tn_graph *graph = l->outer->graph;
  const tn_dim *symbol = tn_dim_symbol(graph->dims, name_of(l->outer, what), range);
  TN_PUSH(graph->arena, l->body.region->binds, symbol);
  return symbol;
}

static tn_value **copy_values(tn_builder *b, tn_value *const *values, int count) {
  return tn_arena_copy(b->graph->arena, (const void *)values, (size_t)count * sizeof(tn_value *));
}

static void build_body(loop *l) {
  const tn_iteration *iteration = l->iteration;
  l->body = tn_builder_nest(l->outer);
  tn_region *region = l->body.region;
  l->trip =
      (tn_trip){&l->body, .number = tn_region_add_parameter(region, &(tn_type){.dtype = TN_I64})};
  for (int k = 0; k < iteration->carried_count; k++) {
    tn_type type = tn_type_of(iteration->carried[k]);
    for (int axis = 0; axis < type.rank; axis++)
      if (tn_axes_has(l->changing[k], axis)) type.dims[axis] = new_extent(l, "carried", any_extent);
    l->parameters[k] = tn_region_add_parameter(region, &type);
  }
  l->trip.carried = copy_values(l->outer, l->parameters, iteration->carried_count);
  iteration->body(&l->trip, iteration->state);
  if (l->trip.go) l->trip.go = tn_as_scalar(&l->body, l->trip.go, TN_BOOL, "body's condition");
}

// Returns whether it found any more.
static bool note_changing_extents(loop *l) {
  bool found = false;
  for (int k = 0; k < l->iteration->carried_count; k++) {
    const tn_type *before = &l->parameters[k]->type;
    const tn_type *after = &l->trip.carried[k]->type;
    tn_graph *graph = l->outer->graph;
    if (before->dtype != after->dtype || before->rank != after->rank)
      tn_raise(graph->diag, before->dtype != after->dtype ? TN_INVALID : TN_UNSUPPORTED,
               "carried value %d changes from %s to %s, but must keep its element type and rank", k,
               tn_type_string(graph, before), tn_type_string(graph, after));
    for (int axis = 0; axis < before->rank; axis++) {
      if (tn_axes_has(l->changing[k], axis)) continue;
      if (tn_dim_equal(before->dims[axis], after->dims[axis]) == TN_YES) continue;
      l->changing[k] |= 1U << axis;
      found = true;
    }
  }
  return found;
}

// ---- Stacks

// A parameter after the carried ones so far, and so before the captured ones.
static tn_value *add_carried_parameter(tn_builder *body, const tn_type *type) {
  tn_value *parameter = tn_region_add_parameter(body->region, type);
  tn_value **place = &body->region->parameters.items[body->region->parameters.count - 1];
  for (int k = 0; k < body->captured.count; k++, place--) *place = place[-1];
  *place = parameter;
  return parameter;
}

// For shapes that agree by construction, which the algebra could not show.
static tn_value *restate(tn_builder *b, tn_value *x, const tn_type *type) {
  return tn_type_same_shape(&x->type, type) ? x : tn_emit(b, TN_OP_RESHAPE, &x, 1, NULL, type);
}

// An extent that only the body knows is 0 in the empty stack, and the first trip sets it.
static void append_row(loop *l, tn_value *row) {
  tn_builder *body = &l->body;
  if (!l->trips_made) l->trips_made = new_extent(l, "trips", l->trips);
  tn_type grown = tn_type_of(row);
  grown.dims[0] = l->trips_made;
  tn_type held = grown;
  for (int axis = 1; axis < held.rank; axis++) {
    if (!tn_is_local(grown.dims[axis], body->region)) continue;
    held.dims[axis] = new_extent(l, "stacked", up_to(grown.dims[axis]));
    tn_require(body,
               tn_dim_or(tn_dim_eq(l->trips_made, tn_extent(body, 0)),
                         tn_dim_eq(held.dims[axis], grown.dims[axis])),
               "dimension {} of a scan output changes from {} to {} between iterations",
               tn_extent(body, axis - 1), held.dims[axis], grown.dims[axis]);
  }
  tn_value *stack = restate(body, add_carried_parameter(body, &held), &grown);
  tn_builder_yield(body, tn_concat(body, (tn_value *[]){stack, row}, 2, 0));
}

static tn_value *empty_stack(loop *l, tn_value *parameter) {
  tn_builder *b = l->outer;
  tn_type *type = &parameter->type;
  tn_type empty = *type;
  for (int axis = 0; axis < type->rank; axis++) {
    // Without a trip, the guards that keep an extent from being negative are never checked.
    bool local = tn_is_local(type->dims[axis], l->body.region);
    empty.dims[axis] = local ? tn_extent(b, 0) : tn_dim_max(type->dims[axis], tn_extent(b, 0));
    if (!local) type->dims[axis] = empty.dims[axis];
  }
  tn_tensor nothing = {.dtype = type->dtype, .rank = 1, .data = TN_NEW(b->graph->arena, int64_t)};
  return restate(b, tn_constant(b, &nothing), &empty);
}

// ---- The whole

static bool is_true(tn_builder *b, tn_value *condition) {
  const tn_dim *known = condition ? tn_known_element(b, condition, NULL) : tn_extent(b, 1);
  return known && tn_dim_holds(known) == TN_YES;
}

// The number of trips unless the body stops early, where that is known.
static const tn_dim *planned_trips(tn_builder *b, tn_value *limit, tn_value *go) {
  const tn_dim *trips = is_true(b, go) ? tn_known_element(b, limit, NULL) : NULL;
  if (!trips || tn_dim_range(trips).low > TN_MAX_EXTENT) return NULL;
  return tn_dim_max(trips, tn_extent(b, 0));
}

static tn_value **make_one_trip(tn_builder *b, const tn_iteration *iteration) {
  tn_trip trip = {b, tn_scalar_int(b, TN_I64, 0), .index = tn_extent(b, 0)};
  int count = iteration->carried_count;
  trip.carried = copy_values(b, iteration->carried, count);
  iteration->body(&trip, iteration->state);
  if (trip.is_abandoned) return NULL;
  tn_value **results = TN_NEW_ARRAY(b->graph->arena, tn_value *, count + trip.stacked.count);
  for (int k = 0; k < count + trip.stacked.count; k++)
    results[k] = k < count ? trip.carried[k] : trip.stacked.items[k - count];
  return results;
}

static tn_node *finish_loop(loop *l, tn_value *limit, tn_value *go) {
  tn_builder *body = &l->body;
  int carried = l->iteration->carried_count;
  int count = carried + l->trip.stacked.count;
  tn_builder_yield(body, l->trip.go ? l->trip.go : tn_scalar_int(body, TN_BOOL, 1));
  for (int k = 0; k < carried; k++) tn_builder_yield(body, l->trip.carried[k]);
  for (int k = carried; k < count; k++) append_row(l, l->trip.stacked.items[k - carried]);
  tn_builder_close(body);
  tn_region_prune(body->region);

  tn_value **initial = TN_NEW_ARRAY(body->graph->arena, tn_value *, count);
  for (int k = 0; k < count; k++)
    initial[k] = k < carried ? l->iteration->carried[k]
                             : empty_stack(l, body->region->parameters.items[1 + k]);
  return tn_loop(l->outer, limit, go, initial, count, body);
}

tn_value **tn_iterate(tn_builder *b, const tn_iteration *iteration) {
  tn_value *limit = iteration->limit ? tn_as_scalar(b, iteration->limit, TN_I64, "trip count")
                                     : tn_scalar_int(b, TN_I64, INT64_MAX);
  tn_value *go = iteration->go ? tn_as_scalar(b, iteration->go, TN_BOOL, "condition")
                               : tn_scalar_int(b, TN_BOOL, 1);
  const tn_dim *trips = planned_trips(b, limit, go);
  if (trips && tn_dim_is(trips, 1)) return make_one_trip(b, iteration);

  loop l = {b, iteration, .trips = up_to(tn_known_element(b, limit, NULL))};
  l.changing = TN_NEW_ARRAY(b->graph->arena, tn_axes, iteration->carried_count);
  l.parameters = TN_NEW_ARRAY(b->graph->arena, tn_value *, iteration->carried_count);
  for (build_body(&l); l.trip.is_abandoned || note_changing_extents(&l); build_body(&l)) {
    tn_dims_forget(b->graph->dims, l.body.facts_mark);
    if (l.trip.is_abandoned) return NULL;
  }
  if (!is_true(&l.body, l.trip.go)) trips = NULL;

  const tn_value_list *finals = &finish_loop(&l, limit, go)->results;
  tn_value **results = copy_values(b, finals->items, finals->count);
  for (int k = iteration->carried_count; trips && k < finals->count; k++) {
    tn_type type = results[k]->type;
    type.dims[0] = trips;
    results[k] = restate(b, results[k], &type);
  }
  return results;
}
