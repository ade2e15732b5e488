// For a scan. A task is one line of it, with the axes after it swept as vectors. The running totals
// of `kc` steps stay in registers, and those of the steps before are read back from the result.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

// Only -0 leaves every float as it is when added.
static tn_ref first_total(tn_lowering *l, tn_op combine, tn_dtype dtype) {
  if (combine == TN_OP_ADD && tn_dtype_is(dtype, TN_FLOAT)) return tn_loop_float(l->b, dtype, -0.0);
  return tn_lower_identity(l, combine, dtype);
}

static void emit_steps(tn_lowering *l, const tn_plan *plan, const tn_dim **index,
                       const tn_dim *first) {
  const tn_node *scan = plan->anchor;
  const tn_type *type = &l->root->type;
  int axis = (int)scan->attributes.axis;
  tn_op combine = scan->attributes.combine;
  tn_ref total = tn_loop_variable(
      l->b, tn_loop_splat(l->b, first_total(l, combine, type->dtype), l->lanes.count));
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), first)));
  index[axis] = tn_dim_offset(first, -1);
  tn_loop_set(l->b, total, tn_lower_load_result(l, index));
  tn_lower_end(l);

  const tn_dim *steps = type->dims[axis];
  index[axis] = tn_lower_for(l, steps, first, tn_dim_min(tn_dim_add(first, plan->kc), steps));
  tn_ref element = tn_lower_element(l, tn_node_input(scan, 0), index);
  element = tn_lower_combine(l, combine, type->dtype, tn_loop_get(l->b, total), element);
  tn_loop_set(l->b, total, element);
  tn_lower_store_result(l, index, element);
  tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  int axis = (int)plan->anchor->attributes.axis;
  const tn_dim *index[TN_MAX_RANK];
  const tn_dim *outer = tn_lower_for_tasks(l, tn_dim_product(l->graph->dims, whole->size, axis));
  tn_index_unflatten(whole->size, axis, outer, index);
  const tn_dim *block = tn_lower_for_all(l, tn_dim_ceil_div(whole->size[axis], plan->kc));

  const tn_dim *const *extents = whole->size + axis + 1;
  int inner_rank = whole->rank - axis - 1;
  const tn_dim *inner = tn_dim_product(l->graph->dims, extents, inner_rank);
  for (tn_sweep s = tn_sweep_all(inner, tn_sweep_lanes(l->options, inner)); tn_sweep_next(l, &s);) {
    tn_index_unflatten(extents, inner_rank, s.index, index + axis + 1);
    emit_steps(l, plan, index, tn_dim_mul(block, plan->kc));
  }
  tn_lower_end(l);
  tn_lower_end(l);
}

// Long rows go one at a time, so that memory is read in order.
static void offer(tn_planning *p) {
  const tn_node *scan = tn_root_made_by(p, TN_OP_SCAN);
  if (!scan) return;
  int first = (int)scan->attributes.axis + 1;
  const tn_dim *one = tn_planned_number(p, 1);
  const tn_dim *row = tn_dim_product(one->pool, p->box.size + first, p->box.rank - first);
  const tn_dim *steps = tn_dim_div(tn_planned_block(p, TN_SCAN_ELEMENTS), tn_dim_max(row, one));
  tn_offer_plan(p, (tn_plan){.anchor = scan, .kc = tn_dim_max(steps, one)});
}

const tn_schedule tn_scan_schedule = {"scan", offer, tn_effort_cycles, emit, .competes = false};
