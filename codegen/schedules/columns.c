// For reductions over axes that others follow, such as an image's height and width when its
// channels are last. A map would walk down each column by itself, a cache line from every row. Here
// a task is a strip of `nc` columns, whose totals stay in L1 while the rows pass in order:
//
//   for each block of kc rows:  for each vector of the strip:  totals += the block's sum
//
// A block is summed in registers and in its own type, and only then widened. Where strips are few,
// the blocks are cut into parts.
#include "codegen/schedules/parts.h"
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

// The columns that a strip has room for.
static int64_t room_of(const tn_sweep *sweep) {
  int64_t most = tn_dim_range(sweep->extent).high;
  return most < sweep->part_size ? ((most / sweep->lanes) + 1) * sweep->lanes : sweep->part_size;
}

// The strip has room for every lane, so its accesses need no mask.
static tn_ref total_address(const strip *s, tn_ref totals, const tn_sweep *sweep, int k) {
  tn_lowering *l = s->l;
  const tn_dim *column = tn_dim_sub(sweep->index, tn_dim_scale(sweep->part, sweep->part_size));
  tn_ref start = tn_loop_offset(l->b, totals, tn_loop_int(l->b, k * room_of(sweep)), TOTAL_BYTES);
  return tn_loop_offset(l->b, start,
                        tn_lower_dim(l, tn_lower_first_lane(l, tn_lower_in_lanes(l, column))),
                        tn_dtype_size(tn_accumulator_dtype(s->reductions.items[k])));
}

static tn_ref load_total(const strip *s, tn_ref totals, const tn_sweep *sweep, int k) {
  return tn_loop_load(s->l->b, tn_accumulator_dtype(s->reductions.items[k]), sweep->lanes,
                      total_address(s, totals, sweep, k), 0);
}

static void add_to_total(const strip *s, const tn_sweep *sweep, int k, tn_ref sum) {
  const tn_node *reduce = s->reductions.items[k];
  sum = tn_lower_combine(s->l, reduce->attributes.combine, tn_accumulator_dtype(reduce),
                         load_total(s, s->totals, sweep, k), sum);
  tn_loop_store(s->l->b, total_address(s, s->totals, sweep, k), sum, 0);
}

static void clear_total(const strip *s, const tn_sweep *sweep, int k) {
  const tn_node *reduce = s->reductions.items[k];
  tn_ref identity =
      tn_lower_identity(s->l, reduce->attributes.combine, tn_accumulator_dtype(reduce));
  tn_loop_store(s->l->b, total_address(s, s->totals, sweep, k),
                tn_loop_splat(s->l->b, identity, sweep->lanes), 0);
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
  for (int k = 0; k < count; k++)
    add_to_total(s, sweep, k,
                 tn_loop_convert(l->b, tn_totals_of_lanes(l, &sums[k]),
                                 tn_accumulator_dtype(s->reductions.items[k])));
}

// For each axis up to the last reduced one: the blocks of rows that one strip has along it.
static tn_type blocks_of(const tn_plan *plan) {
  tn_type blocks = tn_node_input(plan->anchor, 0)->type;
  int last = last_reduced_axis(plan->anchor);
  blocks.rank = last + 1;
  for (int axis = 0; axis < last; axis++)
    if (!tn_axes_has(plan->anchor->attributes.axes, axis))
      blocks.dims[axis] = tn_dim_constant(plan->kc->pool, 1);
  blocks.dims[last] = tn_dim_ceil_div(blocks.dims[last], plan->kc);
  return blocks;
}

// Of a part. Its totals are as wide as a row, and cost as much to share as several do to read.
static const tn_dim *least_blocks(tn_lowering *l, const tn_plan *plan, const tn_dim *columns) {
  const tn_planner *planner = l->options->planner;
  const tn_dim *one = tn_number(l, 1);
  const tn_dim *rows = tn_dim_max(tn_dim_div(tn_number(l, tn_block_size(planner, TN_PART_TERMS)),
                                             tn_dim_max(tn_dim_min(columns, plan->nc), one)),
                                  tn_number(l, tn_block_size(planner, TN_PART_ROWS)));
  const tn_dim *along = tn_node_input(plan->anchor, 0)->type.dims[last_reduced_axis(plan->anchor)];
  return tn_dim_div(rows, tn_dim_max(tn_dim_min(plan->kc, along), one));
}

static void add_rows(strip s, const tn_parts *parts) {
  tn_lowering *l = s.l;
  tn_type blocks = blocks_of(s.plan);
  const tn_dim *block[TN_MAX_RANK];
  tn_index_unflatten(blocks.dims, blocks.rank,
                     tn_lower_for(l, parts->steps, parts->first_step, parts->end_step), block);
  for (int axis = 0; axis < blocks.rank; axis++)
    if (tn_axes_has(s.plan->anchor->attributes.axes, axis))
      s.index[axis] = block[axis] = tn_lower_named(l, blocks.dims[axis], block[axis]);
  for (tn_sweep sweep = s.sweep; next_vector(&s, &sweep);)
    add_block(&s, &sweep, tn_dim_mul(block[blocks.rank - 1], s.plan->kc));
  tn_lower_end(l);
}

// What is done once for a strip is not worth two copies of its code.
static tn_sweep sweep_once(const strip *s) {
  tn_sweep once = s->sweep;
  once.is_masked = true;
  return once;
}

static void join_parts(const strip *s, const tn_parts *parts) {
  tn_ref state = tn_for_each_part(parts);
  for (tn_sweep sweep = sweep_once(s); tn_sweep_next(s->l, &sweep);)
    for (int k = 0; k < s->reductions.count; k++)
      add_to_total(s, &sweep, k, load_total(s, state, &sweep, k));
  tn_lower_end(s->l);
}

static void share_totals(const strip *s, tn_ref state) {
  for (tn_sweep sweep = sweep_once(s); tn_sweep_next(s->l, &sweep);)
    for (int k = 0; k < s->reductions.count; k++)
      tn_loop_store(s->l->b, total_address(s, state, &sweep, k),
                    load_total(s, s->totals, &sweep, k), 0);
}

static void store_results(strip *s) {
  tn_lowering *l = s->l;
  for (tn_sweep sweep = sweep_once(s); next_vector(s, &sweep);) {
    for (int k = 0; k < s->reductions.count; k++) {
      const tn_value *total = tn_node_result(s->reductions.items[k]);
      tn_lower_remember(
          l, total, s->index,
          tn_loop_convert(l->b, load_total(s, s->totals, &sweep, k), total->type.dtype));
    }
    tn_lower_store_result(l, s->index, tn_lower_element(l, l->root, s->index));
  }
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  strip s = {l, plan, &tn_node_input(plan->anchor, 0)->type,
             reductions_beside(l->arena, &l->frame->body, plan->anchor),
             .first_swept = whole->rank - plan->swept_axes};
  tn_dims *pool = l->graph->dims;
  const tn_dim *columns = tn_dim_product(pool, whole->size + s.first_swept, plan->swept_axes);
  enum { PART, OUTER, STRIP };
  const tn_dim *task[3], *counts[] = {[OUTER] = tn_dim_product(pool, whole->size, s.first_swept),
                                      [STRIP] = tn_dim_ceil_div(columns, plan->nc)};
  tn_type blocks = blocks_of(plan);
  tn_parts parts = tn_cut_into_parts(l, plan, tn_dim_mul(counts[OUTER], counts[STRIP]),
                                     tn_type_count(pool, &blocks), least_blocks(l, plan, columns));
  counts[PART] = parts.count;
  tn_lower_for_task_grid(l, counts, 3, task);
  tn_index_unflatten(whole->size, s.first_swept, task[OUTER], s.index);
  s.sweep = (tn_sweep){columns, tn_plan_lanes(l->options, plan, columns), .part = task[STRIP],
                       .part_size = plan->nc->value};
  int64_t bytes = s.reductions.count * room_of(&s.sweep) * TOTAL_BYTES;
  s.totals = tn_loop_leaf(l->b, TN_LOOP_LOCAL, bytes);
  tn_enter_part(&parts, task[PART], tn_index_flatten(pool, counts + OUTER, 2, task + OUTER),
                tn_number(l, bytes));

  for (tn_sweep sweep = sweep_once(&s); tn_sweep_next(l, &sweep);)
    for (int k = 0; k < s.reductions.count; k++) clear_total(&s, &sweep, k);
  if (plan->split) {
    tn_if_closing(&parts);
    join_parts(&s, &parts);
    tn_lower_else(l);
  }
  add_rows(s, &parts);
  if (plan->split) {
    tn_lower_end(l);
    share_totals(&s, tn_if_sharing(&parts));
    tn_lower_else(l);
  }
  store_results(&s);
  if (plan->split) tn_lower_end(l);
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
  const tn_dim *terms = tn_dim_min(columns, plan.nc);
  for (int axis = 0; axis < p->box.rank; axis++)
    if (tn_axes_has(plan.anchor->attributes.axes, axis))
      terms = tn_dim_mul(terms, tn_node_input(plan.anchor, 0)->type.dims[axis]);
  plan.split =
      tn_split_for(p, tn_dim_product(terms->pool, p->box.size, p->box.rank - later_axes), terms);
  tn_offer_sweeps(p, plan, later_axes);
}

const tn_schedule tn_columns_schedule = {"columns", offer, cost, emit, .competes = true};
