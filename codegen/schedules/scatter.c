// For a scatter, whose updates to any one element must come in order.
//
// A graph network scatters whole rows, each gathered from somewhere else. Columns do not meet, so
// a task is a strip of them, through all the updates. The rows lie anywhere in memory, and what a
// later update will touch is prefetched.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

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

// Whether each column of the updates goes to that same column of the result.
static bool keeps_columns(const tn_node *scatter) {
  const tn_type *walked = &tn_node_input(scatter, 1)->type;
  const tn_type *result = &tn_node_result(scatter)->type;
  if (!updates_whole_runs(scatter)) return false;
  const tn_dim *columns = walked->dims[walked->rank - 1];
  return columns == result->dims[result->rank - 1] &&
         scatter->attributes.map.items[result->rank - 1] == tn_dim_index(walked->rank - 1, columns);
}

typedef struct walk {
  const tn_type *type;
  const tn_dim *index[TN_MAX_RANK];
  tn_sweep sweep;
} walk;

// Opens scalar loops over all but the last axis, which is swept: all of it if `strip` is NULL.
static walk open_walk(tn_lowering *l, const tn_plan *plan, const tn_type *type, const tn_dim *strip,
                      bool vectorize) {
  walk w = {.type = type};
  for (int axis = 0; axis < type->rank - 1; axis++)
    w.index[axis] = tn_lower_for_all(l, type->dims[axis]);
  const tn_dim *inner = type->rank ? type->dims[type->rank - 1] : tn_number(l, 1);
  w.sweep = (tn_sweep){inner, vectorize ? tn_sweep_lanes(l->options, inner) : 1, .part = strip,
                       .part_size = strip ? plan->nc->value : 0};
  return w;
}

static bool next_in_walk(tn_lowering *l, walk *w) {
  if (tn_sweep_next(l, &w->sweep)) {
    if (w->type->rank) w->index[w->type->rank - 1] = w->sweep.index;
    return true;
  }
  for (int axis = 0; axis < w->type->rank - 1; axis++) tn_lower_end(l);
  return false;
}

// Where the update at `index` goes, and what is to be stored there.
static tn_ref updated(tn_lowering *l, const tn_node *scatter, const tn_dim *const *index,
                      const tn_dim **target) {
  const tn_value *updates = tn_node_input(scatter, 1);
  tn_op combine = scatter->attributes.combine;
  tn_lower_positions(l, scatter, index, updates->type.rank, target);
  tn_ref update = tn_lower_element(l, updates, index);
  if (!combine) return update;
  return tn_lower_combine(l, combine, updates->type.dtype, tn_lower_load_result(l, target), update);
}

static void prefetch_later_update(tn_lowering *l, const tn_node *scatter, walk w) {
  int axis = w.type->rank - 2;
  if (axis < 0 || l->lanes.count == 1) return;
  const tn_dim *rows = w.type->dims[axis];
  const tn_dim *later =
      tn_dim_min(tn_dim_offset(w.index[axis], TN_SCATTER_ROWS_AHEAD), tn_dim_offset(rows, -1));
  w.index[axis] = tn_lower_counter(l, rows, tn_lower_dim(l, later));
  const tn_dim *target[TN_MAX_RANK];
  l->only_prefetches = true;
  updated(l, scatter, w.index, target);
  l->only_prefetches = false;
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  const tn_node *scatter = plan->anchor;
  const tn_value *base = tn_node_input(scatter, 0);
  const tn_dim *strip = tn_lower_for_tasks(
      l, plan->nc ? tn_dim_ceil_div(whole->size[whole->rank - 1], plan->nc) : tn_number(l, 1));
  if (!plan->nc) strip = NULL;
  if (!tn_node_result(l->frame->node)->overwrites)
    for (walk w = open_walk(l, plan, &base->type, strip, true); next_in_walk(l, &w);)
      tn_lower_store_result(l, w.index, tn_lower_element(l, base, w.index));

  walk w = open_walk(l, plan, &tn_node_input(scatter, 1)->type, strip, updates_whole_runs(scatter));
  while (next_in_walk(l, &w)) {
    const tn_dim *target[TN_MAX_RANK];
    tn_ref element = updated(l, scatter, w.index, target);
    tn_lower_store_result(l, target, element);
    prefetch_later_update(l, scatter, w);
  }
  tn_lower_end(l);
}

static void offer(tn_planning *p) {
  tn_plan plan = {.anchor = tn_root_made_by(p, TN_OP_SCATTER)};
  if (!plan.anchor) return;
  if (tn_may_optimize(p) && keeps_columns(plan.anchor))
    plan.nc = tn_planned_number(p, TN_SCATTER_COLUMNS);
  tn_offer_plan(p, plan);
}

const tn_schedule tn_scatter_schedule = {"scatter", offer, tn_effort_cycles, emit,
                                         .competes = false};
