// The schedule for a scan. A task is one line of it, with the axes after it swept as vectors.
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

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
