// Scatter and scan, whose elements must be visited in order.
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

// Opens scalar loops over all but the last axis, and returns the sweep over that one.
static tn_sweep open_walk(tn_lowering *l, const tn_type *type, const tn_dim **index,
                          bool vectorize) {
  for (int axis = 0; axis < type->rank - 1; axis++)
    index[axis] = tn_lower_for_all(l, type->dims[axis]);
  const tn_dim *inner = type->rank ? type->dims[type->rank - 1] : tn_number(l, 1);
  return tn_sweep_all(inner, vectorize ? tn_sweep_lanes(l, inner) : 1);
}

static bool next_in_walk(tn_lowering *l, const tn_type *type, const tn_dim **index,
                         tn_sweep *sweep) {
  if (tn_sweep_next(l, sweep)) {
    if (type->rank) index[type->rank - 1] = sweep->index;
    return true;
  }
  for (int axis = 0; axis < type->rank - 1; axis++) tn_lower_end(l);
  return false;
}

// Whether the updates along the last axis go to a run of distinct elements.
static bool updates_whole_runs(const tn_node *scatter) {
  const tn_type *walked = &tn_node_input(scatter, 1)->type;
  tn_dim_list map = scatter->attributes.map;
  if (walked->rank == 0 || map.count == 0 || !map.items[map.count - 1]) return false;
  int last = walked->rank - 1;
  for (int k = 2; k < scatter->inputs.count; k++) {
    const tn_type *positions = &tn_node_input(scatter, k)->type;
    if (positions->rank > 0 && !tn_dim_is(positions->dims[last], 1)) return false;
  }
  const tn_dim *stride =
      tn_dim_stride(map.items[map.count - 1], tn_dim_index(last, walked->dims[last]));
  return stride && tn_dim_is(stride, 1);
}

void tn_schedule_scatter(tn_lowering *l) {
  const tn_node *scatter = l->root->node;
  const tn_value *base = tn_node_input(scatter, 0);
  const tn_value *updates = tn_node_input(scatter, 1);
  tn_op combine = scatter->attributes.combine;
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_tasks(l, tn_number(l, 1));
  for (tn_sweep s = open_walk(l, &base->type, index, true);
       next_in_walk(l, &base->type, index, &s);)
    tn_lower_store_result(l, index, tn_lower_element(l, base, index));

  tn_sweep s = open_walk(l, &updates->type, index, updates_whole_runs(scatter));
  while (next_in_walk(l, &updates->type, index, &s)) {
    const tn_dim *target[TN_MAX_RANK];
    tn_lower_positions(l, scatter, index, updates->type.rank, target);
    tn_ref update = tn_lower_element(l, updates, index);
    if (combine)
      update =
          tn_lower_combine(l, combine, base->type.dtype, tn_lower_load_result(l, target), update);
    tn_lower_store_result(l, target, update);
  }
  tn_lower_end(l);
}

void tn_schedule_scan(tn_lowering *l) {
  const tn_node *scan = l->root->node;
  const tn_type *type = &l->root->type;
  int axis = (int)scan->attributes.axis;
  const tn_dim *index[TN_MAX_RANK];
  const tn_dim *outer = tn_lower_for_tasks(l, tn_dim_product(l->graph->dims, type->dims, axis));
  tn_index_unflatten(type->dims, axis, outer, index);
  const tn_dim *step = tn_lower_for_all(l, type->dims[axis]);

  const tn_dim *const *extents = type->dims + axis + 1;
  int inner_rank = type->rank - axis - 1;
  const tn_dim *inner = tn_dim_product(l->graph->dims, extents, inner_rank);
  for (tn_sweep s = tn_sweep_all(inner, tn_sweep_lanes(l, inner)); tn_sweep_next(l, &s);) {
    tn_index_unflatten(extents, inner_rank, s.index, index + axis + 1);
    index[axis] = step;
    tn_ref element =
        tn_loop_splat(l->b, tn_lower_element(l, tn_node_input(scan, 0), index), s.lanes);
    tn_ref total = tn_loop_variable(l->b, element);
    tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), step)));
    index[axis] = tn_dim_offset(step, -1);
    tn_ref before = tn_lower_load_result(l, index);
    tn_loop_set(l->b, total,
                tn_lower_combine(l, scan->attributes.combine, type->dtype, before, element));
    tn_lower_end(l);
    index[axis] = step;
    tn_lower_store_result(l, index, tn_loop_get(l->b, total));
  }
  tn_lower_end(l);
  tn_lower_end(l);
}
