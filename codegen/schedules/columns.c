// For reductions over axes that others follow, such as an image's height and width when its
// channels are last. A map would walk down each column by itself, a cache line from every row. Here
// a task is a strip of `nc` columns, whose totals stay in L1 while the rows pass in order:
//
//   for each block of kc rows:  for each vector of the strip:  totals += the block's sum
//
// A block is summed in registers and in its own type, and only then widened.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

enum { TOTAL_BYTES = 8 };

typedef struct strip {
  tn_lowering *l;
  const tn_plan *plan;
  const tn_type *type;  // Of what is reduced.
  tn_node_list reductions;
  int first_swept;
  tn_sweep sweep;
  tn_ref totals;  // By reduction, then by column.
  const tn_dim *index[TN_MAX_RANK];
} strip;

static int last_reduced_axis(const tn_node *reduce) {
  return 31 - __builtin_clz(reduce->attributes.axes);
}

// The anchor, and the reductions that can go through its terms with it.
static tn_node_list reductions_beside(tn_arena *arena, const tn_kernel_body *body,
                                      const tn_node *anchor) {
  tn_node_list found = {0};
  TN_PUSH(arena, found, (tn_node *)anchor);
  for (int n = 0; n < body->nodes.count; n++)
    if (tn_can_reduce_with(body, &found, body->nodes.items[n]))
      TN_PUSH(arena, found, body->nodes.items[n]);
  return found;
}

static bool next_vector(strip *s, tn_sweep *sweep) {
  if (!tn_sweep_next(s->l, sweep)) return false;
  tn_index_unflatten(s->type->dims + s->first_swept, s->type->rank - s->first_swept, sweep->index,
                     s->index + s->first_swept);
  return true;
}

// The strip has room for every lane, so its accesses need no mask.
static tn_ref total_address(const strip *s, const tn_sweep *sweep, int k) {
  tn_lowering *l = s->l;
  const tn_dim *column = tn_dim_sub(sweep->index, tn_dim_scale(sweep->part, sweep->part_size));
  tn_ref start =
      tn_loop_offset(l->b, s->totals, tn_loop_int(l->b, k * sweep->part_size), TOTAL_BYTES);
  return tn_loop_offset(l->b, start,
                        tn_lower_dim(l, tn_lower_first_lane(l, tn_lower_in_lanes(l, column))),
                        tn_dtype_size(tn_accumulator_dtype(s->reductions.items[k])));
}

static tn_ref load_total(const strip *s, const tn_sweep *sweep, int k) {
  return tn_loop_load(s->l->b, tn_accumulator_dtype(s->reductions.items[k]), sweep->lanes,
                      total_address(s, sweep, k), 0);
}

static void clear_total(const strip *s, const tn_sweep *sweep, int k) {
  const tn_node *reduce = s->reductions.items[k];
  tn_ref identity =
      tn_lower_identity(s->l, reduce->attributes.combine, tn_accumulator_dtype(reduce));
  tn_loop_store(s->l->b, total_address(s, sweep, k), tn_loop_splat(s->l->b, identity, sweep->lanes),
                0);
}

static void add_block(strip *s, const tn_sweep *sweep, const tn_dim *first_row) {
  tn_lowering *l = s->l;
  int axis = last_reduced_axis(s->plan->anchor), count = s->reductions.count;
  const tn_dim *rows = s->type->dims[axis];
  tn_totals *sums = TN_NEW_ARRAY(l->arena, tn_totals, count);
  for (int k = 0; k < count; k++) {
    const tn_node *reduce = s->reductions.items[k];
    sums[k] = tn_totals_start(l, reduce->attributes.combine, tn_node_result(reduce)->type.dtype,
                              sweep->lanes);
  }
  s->index[axis] =
      tn_lower_for(l, rows, first_row, tn_dim_min(tn_dim_add(first_row, s->plan->kc), rows));
  // The next block, if its rows are too short for the hardware's prefetcher.
  const tn_dim *are_short =
      tn_dim_lt(tn_dim_scale(sweep->extent, TN_ROWS_TOGETHER), tn_number(l, TN_GROUP_ELEMENTS));
  l->lookahead = (tn_lookahead){
      s->index[axis], 1,
      .times = tn_dim_mul(tn_dim_and(are_short, tn_outgrows_caches(s->type)), s->plan->kc)};
  for (int k = 0; k < count; k++)
    tn_totals_add(l, &sums[k],
                  tn_lower_element(l, tn_node_input(s->reductions.items[k], 0), s->index), 0);
  l->lookahead.index = NULL;
  tn_lower_end(l);
  for (int k = 0; k < count; k++) {
    const tn_node *reduce = s->reductions.items[k];
    tn_dtype wide = tn_accumulator_dtype(reduce);
    tn_ref sum = tn_loop_convert(l->b, tn_totals_of_lanes(l, &sums[k]), wide);
    sum = tn_lower_combine(l, reduce->attributes.combine, wide, load_total(s, sweep, k), sum);
    tn_loop_store(l->b, total_address(s, sweep, k), sum, 0);
  }
}

static void add_rows(strip s) {
  tn_lowering *l = s.l;
  tn_axes axes = s.plan->anchor->attributes.axes;
  int last = last_reduced_axis(s.plan->anchor);
  for (int axis = 0; axis < last; axis++)
    if (tn_axes_has(axes, axis)) s.index[axis] = tn_lower_for_all(l, s.type->dims[axis]);
  const tn_dim *block = tn_lower_for_all(l, tn_dim_ceil_div(s.type->dims[last], s.plan->kc));
  for (tn_sweep sweep = s.sweep; next_vector(&s, &sweep);)
    add_block(&s, &sweep, tn_dim_mul(block, s.plan->kc));
  for (int axis = 0; axis <= last; axis++)
    if (tn_axes_has(axes, axis)) tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  strip s = {l, plan, &tn_node_input(plan->anchor, 0)->type,
             reductions_beside(l->arena, &l->frame->body, plan->anchor),
             .first_swept = whole->rank - plan->swept_axes};
  const tn_dim *columns =
      tn_dim_product(l->graph->dims, whole->size + s.first_swept, plan->swept_axes);
  const tn_dim *task[2], *counts[] = {tn_dim_product(l->graph->dims, whole->size, s.first_swept),
                                      tn_dim_ceil_div(columns, plan->nc)};
  s.totals = tn_loop_leaf(l->b, TN_LOOP_LOCAL, s.reductions.count * plan->nc->value * TOTAL_BYTES);
  tn_lower_for_task_grid(l, counts, 2, task);
  tn_index_unflatten(whole->size, s.first_swept, task[0], s.index);
  s.sweep = (tn_sweep){columns, tn_plan_lanes(l->options, plan, columns), .part = task[1],
                       .part_size = plan->nc->value};
  tn_sweep once = s.sweep;  // What is done once for a strip is not worth two copies of its code.
  once.is_masked = true;

  for (tn_sweep sweep = once; tn_sweep_next(l, &sweep);)
    for (int k = 0; k < s.reductions.count; k++) clear_total(&s, &sweep, k);
  add_rows(s);
  for (tn_sweep sweep = once; next_vector(&s, &sweep);) {
    for (int k = 0; k < s.reductions.count; k++) {
      const tn_value *total = tn_node_result(s.reductions.items[k]);
      tn_lower_remember(l, total, s.index,
                        tn_loop_convert(l->b, load_total(&s, &sweep, k), total->type.dtype));
    }
    tn_lower_store_result(l, s.index, tn_lower_element(l, l->root, s.index));
  }
  tn_lower_end(l);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_cycles cycles = tn_sweep_cycles(p, plan, p->box.size, p->box.rank);
  // The totals are stored once more than a map's.
  cycles.overhead += TN_LOOP_CYCLES + (tn_likely_count(p->planner, p->box.size, p->box.rank) /
                                       tn_fmas_per_cycle(&p->planner->machine));
  cycles.overhead += p->box.rank - plan->swept_axes;  // As for a map.
  return cycles;
}

// Gathered terms do not lie in rows, so their order would gain nothing.
static void offer(tn_planning *p) {
  const tn_kernel_body *body = &p->frame->body;
  if (!p->offers.count || p->offers.items[0].schedule != &tn_map_schedule || p->is_stage ||
      tn_body_has(body, TN_OP_GATHER))
    return;
  tn_plan plan = {.nc = p->offers.items[0].nc};
  for (int n = body->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = body->nodes.items[n];
    if (node->op == TN_OP_REDUCE && node->attributes.axes &&
        tn_type_same_shape(&tn_node_result(node)->type, &body->result->type))
      plan.anchor = node;
  }
  int later_axes = plan.anchor ? p->box.rank - 1 - last_reduced_axis(plan.anchor) : 0;
  if (!later_axes) return;
  const tn_dim *columns =
      tn_dim_product(p->planner->graph->dims, p->box.size + p->box.rank - later_axes, later_axes);
  plan.kc =
      tn_dim_div(tn_planned_block(p, TN_GROUP_ELEMENTS),
                 tn_dim_max(columns, tn_planned_number(p, TN_GROUP_ELEMENTS / TN_TERMS_IN_LANE)));
  // Rows that are a multiple of many lines apart fight over the same sets of L1.
  enum { MANY_LINES = 16 * TN_CACHE_LINE };
  const tn_dim *pitch =
      tn_dim_scale(columns, tn_dtype_size(tn_node_input(plan.anchor, 0)->type.dtype));
  const tn_dim *collide =
      tn_dim_eq(tn_dim_mod(pitch, tn_planned_number(p, MANY_LINES)), tn_planned_number(p, 0));
  plan.kc = tn_dim_max(plan.kc, tn_dim_select(collide, tn_planned_block(p, TN_ROWS_TOGETHER),
                                              tn_planned_block(p, TN_STREAMS * 3 / 4)));
  tn_offer_sweeps(p, plan, later_axes);
}

const tn_schedule tn_columns_schedule = {"columns", offer, cost, emit, .competes = true};
