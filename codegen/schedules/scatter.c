// For a scatter, whose updates to any one element must come in order.
//
// A graph network scatters whole rows, each gathered from somewhere else. Columns do not meet, so
// a task is a strip of them, through all the updates, and a thread takes its strips as one. The
// rows lie anywhere in memory, and what a later update will touch is prefetched.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

static bool positions_vary_along(const tn_node *scatter, int axis) {
  for (int k = 2; k < scatter->inputs.count; k++) {
    const tn_type *positions = &tn_node_input(scatter, k)->type;
    if (positions->rank > 0 && !tn_dim_is(positions->dims[axis], 1)) return true;
  }
  return false;
}

// Whether the updates along the last axis go to a run of distinct elements.
static bool updates_whole_runs(const tn_node *scatter) {
  const tn_type *walked = &tn_node_input(scatter, 1)->type;
  tn_dim_list map = scatter->attributes.map;
  int last = walked->rank - 1;
  if (last < 0 || map.count == 0 || !map.items[map.count - 1] ||
      positions_vary_along(scatter, last))
    return false;
  const tn_dim *stride =
      tn_dim_stride(map.items[map.count - 1], tn_dim_index(last, walked->dims[last]));
  return stride && tn_dim_is(stride, 1);
}

// How many trailing axes of the updates go to those same places in the result.
static int count_kept_axes(const tn_node *scatter) {
  const tn_type *walked = &tn_node_input(scatter, 1)->type;
  const tn_type *result = &tn_node_result(scatter)->type;
  int kept = 0;
  for (int from = walked->rank - 1, to = result->rank - 1; from >= 0 && to >= 0; from--, to--) {
    if (walked->dims[from] != result->dims[to] || positions_vary_along(scatter, from) ||
        scatter->attributes.map.items[to] != tn_dim_index(from, walked->dims[from]))
      break;
    kept++;
  }
  return kept;
}

typedef struct walk {
  const tn_type *type;
  int first_swept;
  const tn_dim *index[TN_MAX_RANK];
  tn_sweep sweep;
} walk;

// Opens scalar loops over the axes that are not swept. The sweep covers the columns from strip[0]
// to strip[1], or all if those are NULL.
static walk open_walk(tn_lowering *l, const tn_plan *plan, const tn_type *type,
                      const tn_dim *const *strip, bool vectorize) {
  walk w = {type, .first_swept = type->rank > plan->swept_axes ? type->rank - plan->swept_axes : 0};
  for (int axis = 0; axis < w.first_swept; axis++)
    w.index[axis] = tn_lower_for_all(l, type->dims[axis]);
  const tn_dim *inner =
      tn_dim_product(l->graph->dims, type->dims + w.first_swept, type->rank - w.first_swept);
  int lanes = vectorize ? tn_plan_lanes(l->options, plan, inner) : 1;
  w.sweep =
      strip[0] ? tn_sweep_between(l, inner, strip[0], strip[1], lanes) : tn_sweep_all(inner, lanes);
  return w;
}

static bool next_in_walk(tn_lowering *l, walk *w) {
  if (tn_sweep_next(l, &w->sweep)) {
    tn_index_unflatten(w->type->dims + w->first_swept, w->type->rank - w->first_swept,
                       w->sweep.index, w->index + w->first_swept);
    return true;
  }
  for (int axis = 0; axis < w->first_swept; axis++) tn_lower_end(l);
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
  int axis = w.first_swept - 1;
  while (axis >= 0 && !positions_vary_along(scatter, axis)) axis--;
  if (axis < 0 || l->lanes.count == 1) return;
  w.index[axis] = tn_lower_later_row(l, w.index[axis], w.type->dims[axis]);
  const tn_dim *target[TN_MAX_RANK];
  l->only_prefetches = true;
  updated(l, scatter, w.index, target);
  l->only_prefetches = false;
}

// Opens the block in which this call's tasks run.
static void take_strips(tn_lowering *l, const tn_plan *plan, const tn_box *whole,
                        const tn_dim **strip) {
  const tn_dim *columns =
      plan->nc ? tn_dim_product(l->graph->dims, whole->size + whole->rank - plan->swept_axes,
                                plan->swept_axes)
               : NULL;
  const tn_dim *count = columns ? tn_dim_ceil_div(columns, plan->nc) : tn_number(l, 1);
  const tn_dim *begin, *end;
  tn_lower_task_range(l, count, &begin, &end);
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(begin, end)));
  if (!columns || tn_dim_is(count, 1)) return;
  strip[0] = tn_dim_mul(begin, plan->nc);
  strip[1] = tn_dim_min(tn_dim_mul(end, plan->nc), columns);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  const tn_node *scatter = plan->anchor;
  const tn_value *base = tn_node_input(scatter, 0);
  const tn_dim *strip[2] = {0};
  take_strips(l, plan, whole, strip);
  if (!tn_node_result(l->frame->node)->overwrites)
    for (walk w = open_walk(l, plan, &base->type, strip, true); next_in_walk(l, &w);)
      tn_lower_store_result(l, w.index, tn_lower_element(l, base, w.index));

  walk w = open_walk(l, plan, &tn_node_input(scatter, 1)->type, strip,
                     plan->nc || updates_whole_runs(scatter));
  while (next_in_walk(l, &w)) {
    const tn_dim *target[TN_MAX_RANK];
    tn_ref element = updated(l, scatter, w.index, target);
    tn_lower_store_result(l, target, element);
    prefetch_later_update(l, scatter, w);
  }
  tn_lower_end(l);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  const tn_type *walked = &tn_node_input(plan->anchor, 1)->type;
  return tn_sweep_cycles(p, plan, walked->dims, walked->rank);
}

static void offer(tn_planning *p) {
  tn_plan plan = {.anchor = tn_root_made_by(p, TN_OP_SCATTER), .swept_axes = 1};
  if (!plan.anchor) return;
  int kept = tn_may_optimize(p) ? count_kept_axes(plan.anchor) : 0;
  if (kept) {
    plan.nc = tn_planned_number(p, TN_SCATTER_COLUMNS);
    tn_offer_sweeps(p, plan, kept);
  } else {
    tn_offer_plan(p, plan);
  }
}

const tn_schedule tn_scatter_schedule = {"scatter", offer, cost, emit, .competes = false};
