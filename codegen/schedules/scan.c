// For a scan. A task is one line of it, with the axes after it swept as vectors.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  const tn_node *scan = plan->anchor;
  const tn_type *type = &l->root->type;
  int axis = (int)scan->attributes.axis;
  const tn_dim *index[TN_MAX_RANK];
  const tn_dim *outer = tn_lower_for_tasks(l, tn_dim_product(l->graph->dims, whole->size, axis));
  tn_index_unflatten(whole->size, axis, outer, index);
  const tn_dim *step = tn_lower_for_all(l, whole->size[axis]);

  const tn_dim *const *extents = whole->size + axis + 1;
  int inner_rank = type->rank - axis - 1;
  const tn_dim *inner = tn_dim_product(l->graph->dims, extents, inner_rank);
  for (tn_sweep s = tn_sweep_all(inner, tn_sweep_lanes(l->options, inner)); tn_sweep_next(l, &s);) {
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

static void offer(tn_planning *p) {
  const tn_node *scan = tn_root_made_by(p, TN_OP_SCAN);
  if (scan) tn_offer_plan(p, (tn_plan){.anchor = scan});
}

const tn_schedule tn_scan_schedule = {"scan", offer, tn_effort_cycles, emit, .competes = false};
