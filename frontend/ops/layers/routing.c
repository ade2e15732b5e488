// The sorted choices serve as the lengths of a ragged node. A run of equal ones is then one group's
// rows, and its `length` is that group's number.
#include "frontend/ops/layers/routing.h"

#include "frontend/ops/axis.h"
#include "frontend/ops/movement/selection.h"

static const tn_dim *bind_for_run(tn_builder *body, const char *name, const tn_dim *limit) {
  const tn_dim *symbol = tn_dim_limited_symbol(name, limit);
  TN_PUSH(body->graph->arena, body->region->binds, symbol);
  return symbol;
}

tn_value *tn_route(tn_builder *b, tn_value *x, const tn_routing *routing) {
  tn_type shape = tn_type_of(routing->choices);
  tn_value *choices = tn_flatten(b, routing->choices);
  const tn_dim *total = tn_size(choices, 0), *one = tn_extent(b, 1);
  tn_value *order = tn_argsort(b, choices, total);
  tn_value *sorted = tn_take(b, choices, order, 0);
  tn_value *sources = tn_div(b, order, tn_dim_scalar(b, tn_dim_max(shape.dims[1], one)));

  tn_builder body = tn_builder_nest(b);
  const tn_dim *last = tn_dim_offset(tn_dim_max(routing->groups, one), -1);
  const tn_dim *first = bind_for_run(&body, "first_row", total);
  const tn_dim *count = bind_for_run(&body, "rows", routing->are_distinct ? shape.dims[0] : total);
  const tn_dim *group = bind_for_run(&body, "group", last);
  bind_for_run(&body, "unused", tn_dim_mul(total, last));
  tn_value *rows = tn_take(&body, x, tn_slice(&body, sources, 0, first, count, one), 0);
  tn_builder_yield(&body, routing->work(&body, rows, group, routing->state));
  tn_builder_close(&body);

  tn_value *results = tn_ragged(b, &sorted, 1, &body, total);
  tn_value *places = tn_unpermute(b, tn_count_up(b, total), order);
  return tn_take(b, results, tn_reshape(b, places, &shape), 0);
}
