// ir/graph/build/iterate.h: building a loop from a function that builds one trip.
//
//   static void add_row(tn_trip *trip, void *x) {
//     tn_builder *b = trip->builder;
//     trip->carried[0] = tn_add(b, trip->carried[0], tn_pick(b, x, 0, tn_trip_index(trip)));
//     tn_trip_stack(trip, trip->carried[0]);
//   }
//   tn_iteration sums = {.limit = tn_dim_scalar(b, tn_size(x, 0)), .carried = &zeros,
//                        .carried_count = 1, .body = add_row, .state = x};
//   tn_value **results = tn_iterate(b, &sums);  // The total, then the running totals.
#ifndef TENON_IR_GRAPH_BUILD_ITERATE_H
#define TENON_IR_GRAPH_BUILD_ITERATE_H

#include "ir/graph/build/build.h"

typedef struct tn_trip {
  tn_builder *builder;
  tn_value *number;    // i64[], from 0.
  tn_value **carried;  // The body replaces each by its next value, whose extents may differ.
  tn_value *go;        // The body may set this to a bool that ends the loop by being false.
  bool is_abandoned;   // The body may set this to have no loop made, and NULL returned.
  tn_value_list stacked;
  const tn_dim *index;  // See tn_trip_index().
} tn_trip;

typedef struct tn_iteration {
  tn_value *limit;  // Of trips: one i64, or NULL for none.
  tn_value *go;     // Whether to make the first trip: one bool, or NULL for true.
  tn_value *const *carried;
  int carried_count;
  // May be called more than once. Only what the last call built is kept.
  void (*body)(tn_trip *trip, void *state);
  void *state;
} tn_iteration;

// Returns the final carried values, then each stacked one with the trips as a new axis 0.
tn_value **tn_iterate(tn_builder *b, const tn_iteration *iteration);

// Adds a result that collects `value` from every trip. Its shape must be the same in each.
void tn_trip_stack(tn_trip *trip, tn_value *value);
// The trip's number as a dimension.
const tn_dim *tn_trip_index(tn_trip *trip);

// x at `position` along `axis`, which goes. The caller knows that the position lies inside x.
tn_value *tn_pick(tn_builder *b, tn_value *x, int axis, const tn_dim *position);
tn_value *tn_reverse(tn_builder *b, tn_value *x, int axis);

#endif
