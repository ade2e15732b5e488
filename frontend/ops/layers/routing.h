// frontend/ops/layers/routing.h: rows that each go to a few of many groups, such as experts.
//
// The rows are sorted by group, and each group that has any does its work once, on all of its own.
// That work takes its weights from a stack with tn_pick(), which passes/products/stacks.c packs.
#ifndef TENON_FRONTEND_OPS_LAYERS_ROUTING_H
#define TENON_FRONTEND_OPS_LAYERS_ROUTING_H

#include "frontend/operator.h"

typedef struct tn_routing {
  tn_value *choices;  // i64[rows, chosen]. The caller has required each to be below `groups`.
  const tn_dim *groups;
  bool are_distinct;  // No row chooses a group twice.
  // From some rows of x to a result for each. It must not bind a symbol.
  tn_value *(*work)(tn_builder *b, tn_value *rows, const tn_dim *group, void *state);
  void *state;
} tn_routing;

// From x[rows, ...] to the results of the work, as [rows, chosen, ...].
tn_value *tn_route(tn_builder *b, tn_value *x, const tn_routing *routing);

#endif
