// For reductions along the trailing axes, with whatever is fused around them. It makes
// a pass over a row for each reduction and a last one for the result, while the row stays in L1.
// Reductions that do not wait for each other share a pass. Softmax and the normalizations need
// nothing more.
//
// Each pass waits for the total of the one before. So short rows go through a pass in groups, and
// the processor works on the next row meanwhile. A kernel that only folds one long row is cut into
// parts.
#include "codegen/emit/lanes.h"
#include "codegen/schedules/parts.h"
#include "ir/analysis/index_map.h"

enum { TOTAL_BYTES = 8 };

typedef struct row_pass {
  tn_lowering *l;
  const tn_type *type;
  int start;
  int first_merged;
  const tn_dim **index;
  tn_sweep sweep;
} row_pass;

static row_pass begin_pass(tn_lowering *l, const tn_plan *plan, const tn_type *type,
                           const tn_dim **index) {
  int start = tn_row_start(plan->anchor);
  row_pass pass = {l, type, start, type->rank - plan->swept_axes, .index = index};
  if (pass.first_merged < start) pass.first_merged = start;
  const tn_dim *inner = tn_dim_product(l->graph->dims, type->dims + pass.first_merged,
                                       type->rank - pass.first_merged);
  pass.sweep = tn_sweep_all(inner, tn_plan_lanes(l->options, plan, inner));
  return pass;
}

// As tn_sweep_next(), with the whole index of the element filled in.
static bool next_in_pass(row_pass *pass) {
  const tn_dim *const *extents = pass->type->dims;
  int first = pass->first_merged;
  if (pass->sweep.stage == 0)
    for (int axis = pass->start; axis < first; axis++)
      pass->index[axis] = tn_lower_for_all(pass->l, extents[axis]);
  if (tn_sweep_next(pass->l, &pass->sweep)) {
    tn_index_unflatten(extents + first, pass->type->rank - first, pass->sweep.index,
                       pass->index + first);
    return true;
  }
  for (int axis = pass->start; axis < first; axis++) tn_lower_end(pass->l);
  return false;
}

// Gives each reduction's totals over the pass's elements, lane by lane.
static tn_totals *fold_pass(row_pass *pass, tn_node_list reductions, const tn_value *kept) {
  tn_lowering *l = pass->l;
  tn_totals *lanes = TN_NEW_ARRAY(l->arena, tn_totals, reductions.count);
  for (int k = 0; k < reductions.count; k++)
    lanes[k] =
        tn_totals_start_row(l, reductions.items[k]->attributes.combine,
                            tn_node_result(reductions.items[k])->type.dtype, pass->sweep.lanes);
  while (next_in_pass(pass)) {
    for (int k = 0; k < reductions.count; k++) {
      const tn_value *x = tn_node_input(reductions.items[k], 0);
      tn_ref element = tn_lower_element(l, x, pass->index);
      if (x == kept) tn_lower_store_result(l, pass->index, element);
      tn_totals_add(l, &lanes[k], element, l->lanes.mask);
    }
  }
  return lanes;
}

// Those from `first` on that share its pass.
static tn_node_list pass_from(const tn_kernel_body *body, tn_node_list reductions, int first) {
  tn_node_list pass = {reductions.items + first, 1, 1};
  while (first + pass.count < reductions.count &&
         tn_can_reduce_with(body, &pass, pass.items[pass.count]))
    pass.count++;
  return pass;
}

// Those that get a pass.
static tn_node_list row_reductions(tn_arena *arena, const tn_kernel_body *body, int start) {
  const tn_type *root = &body->result->type;
  tn_node_list found = {0};
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_type *type = &tn_node_result(body->nodes.items[n])->type;
    bool fits = tn_row_start(body->nodes.items[n]) == start && type->rank == root->rank;
    for (int axis = 0; fits && axis < start; axis++) fits = type->dims[axis] == root->dims[axis];
    if (fits) TN_PUSH(arena, found, body->nodes.items[n]);
  }
  return found;
}

// A dear value that one pass reduces and the last needs again, such as softmax's exponentials.
// It waits in the result's own row.
static const tn_value *kept_value(const tn_value *root, tn_node_list reductions) {
  const tn_node *last = reductions.count ? reductions.items[reductions.count - 1] : NULL;
  const tn_value *x = last ? tn_node_input(last, 0) : NULL;
  if (!x || !x->node || tn_ops[x->node->op].cost < TN_KEPT_COST || last == root->node) return NULL;
  return x->type.dtype == root->type.dtype && tn_type_same_shape(&x->type, &root->type) ? x : NULL;
}

typedef struct row_group {
  tn_lowering *l;
  const tn_plan *plan;
  const tn_box *box;
  const tn_dim *count;  // Of all the box's rows.
  const tn_dim *begin;
  const tn_dim *end;
  tn_node_list reductions;
  const tn_parts *parts;  // NULL, or those that the only row is cut into.
  tn_ref totals;          // By reduction, then by row.
  const tn_dim *row;
  const tn_dim *index[TN_MAX_RANK];
} row_group;

static tn_ref totals_of(const row_group *g, int reduction) {
  return tn_loop_offset(g->l->b, g->totals, tn_loop_int(g->l->b, reduction),
                        TN_GROUP_ROWS * TOTAL_BYTES);
}

static tn_ref load_total(const row_group *g, int k) {
  return tn_lower_load(g->l, tn_accumulator_dtype(g->reductions.items[k]), totals_of(g, k),
                       tn_dim_sub(g->row, g->begin));
}

static void store_total(const row_group *g, int k, tn_ref total) {
  tn_lower_store(g->l, totals_of(g, k), tn_dim_sub(g->row, g->begin), total);
}

// Within the row, the first `done` reductions are known.
static void enter_row(row_group *g, const tn_dim *row, int done) {
  tn_lowering *l = g->l;
  int start = tn_row_start(g->plan->anchor);
  g->row = row;
  for (int axis = start; axis < g->box->rank; axis++) g->index[axis] = tn_number(l, 0);
  tn_index_unflatten(g->box->size, start, g->row, g->index);
  tn_box_locate(g->box, 0, start, g->index);
  for (int k = 0; k < done; k++) {
    const tn_value *total = tn_node_result(g->reductions.items[k]);
    tn_lower_remember(l, total, g->index,
                      tn_loop_convert(l->b, load_total(g, k), total->type.dtype));
  }
}

static void for_each_row(row_group *g, int done) {
  enter_row(g, tn_lower_for(g->l, g->count, g->begin, g->end), done);
}

static void clear_totals(row_group *g, int done, int count) {
  for_each_row(g, 0);
  for (int k = done; k < done + count; k++)
    store_total(g, k,
                tn_lower_identity(g->l, g->reductions.items[k]->attributes.combine,
                                  tn_accumulator_dtype(g->reductions.items[k])));
  tn_lower_end(g->l);
}

static void add_to_total(const row_group *g, int k, tn_ref total) {
  const tn_node *reduce = g->reductions.items[k];
  tn_dtype wide = tn_accumulator_dtype(reduce);
  store_total(g, k,
              tn_lower_combine(g->l, reduce->attributes.combine, wide, load_total(g, k),
                               tn_loop_convert(g->l->b, total, wide)));
}

static void reduce_rows(row_group *g, int done, tn_node_list together, const tn_value *kept) {
  for_each_row(g, done);
  row_pass pass = begin_pass(g->l, g->plan, &tn_node_input(together.items[0], 0)->type, g->index);
  const tn_totals *totals = fold_pass(&pass, together, kept);
  for (int k = 0; k < together.count; k++)
    store_total(g, done + k, tn_totals_across_lanes(g->l, &totals[k]));
  tn_lower_end(g->l);
}

// For a kernel's only sum. The rows' lanes wait in a square, and are then folded in half the steps.
static void sum_rows_together(row_group *g) {
  enum { SIDE = TN_PANEL_WIDTH, LINE_BYTES = SIDE * sizeof(float) };
  tn_lowering *l = g->l;
  tn_loop_builder *b = l->b;
  tn_ref square = tn_loop_leaf(b, TN_LOOP_LOCAL, (int64_t)SIDE * LINE_BYTES), lines[SIDE];
  for_each_row(g, 0);
  row_pass pass = begin_pass(l, g->plan, &tn_node_input(g->reductions.items[0], 0)->type, g->index);
  tn_ref totals = tn_totals_of_lanes(l, fold_pass(&pass, g->reductions, NULL));
  for (int distance = pass.sweep.lanes / 2; distance >= SIDE; distance /= 2)
    totals = tn_loop_binary(b, TN_LOOP_ADD, totals, tn_loop_swap(b, totals, distance));
  int first_lanes[SIDE];
  for (int k = 0; k < SIDE; k++) first_lanes[k] = k;
  tn_ref place = tn_lower_dim(l, tn_dim_sub(g->row, g->begin));
  tn_loop_store(b, tn_loop_offset(b, square, place, LINE_BYTES),
                tn_loop_shuffle(b, totals, totals, first_lanes, SIDE), 0);
  tn_lower_end(l);
  for (int k = 0; k < SIDE; k++)
    lines[k] =
        tn_loop_load(b, TN_F32, SIDE, tn_loop_offset(b, square, tn_loop_int(b, k), LINE_BYTES), 0);
  tn_loop_store(b, totals_of(g, 0), tn_sum_lanes_together(b, lines, SIDE), 0);
}

static int64_t run_length(const tn_sweep *sweep) {
  return (int64_t)TN_TERMS_IN_LANE * sweep->lanes;
}

// A sum that may be too long for its own type is taken in runs, and only their totals are widened.
// The runs are the outer loop, so that they cost short rows nothing.
static void reduce_rows_in_runs(row_group *g, int done, tn_node_list together,
                                const tn_value *kept) {
  tn_lowering *l = g->l;
  clear_totals(g, done, together.count);
  row_pass pass = begin_pass(l, g->plan, &tn_node_input(together.items[0], 0)->type, g->index);
  const tn_dim *outer[TN_MAX_RANK];
  int start = pass.start;
  for (; pass.start < pass.first_merged; pass.start++)
    outer[pass.start] = tn_lower_for_all(l, pass.type->dims[pass.start]);
  pass.sweep.part_size = run_length(&pass.sweep);
  const tn_dim *runs = tn_dim_ceil_div(pass.sweep.extent, tn_number(l, pass.sweep.part_size));
  pass.sweep.part = g->parts ? tn_lower_for(l, runs, g->parts->first_step, g->parts->end_step)
                             : tn_lower_for_all(l, runs);
  for_each_row(g, done);
  for (int axis = start; axis < pass.start; axis++) g->index[axis] = outer[axis];
  const tn_totals *totals = fold_pass(&pass, together, kept);
  for (int k = 0; k < together.count; k++)
    add_to_total(g, done + k, tn_totals_across_lanes(l, &totals[k]));
  for (int open = 0; open < pass.start - start + 2; open++) tn_lower_end(l);
}

// Where a row has one result, the group's rows are the lanes of a vector.
static void store_row_results(row_group *g) {
  tn_lowering *l = g->l;
  tn_sweep s = tn_sweep_between(l, g->count, g->begin, g->end, g->plan->mr);
  for (s.is_masked = true; tn_sweep_next(l, &s);) {
    enter_row(g, s.index, g->reductions.count);
    tn_lower_store_result(l, g->index, tn_lower_element(l, l->root, g->index));
  }
}

static void store_results(row_group *g, const tn_value *kept) {
  tn_lowering *l = g->l;
  if (g->plan->mr) {
    store_row_results(g);
    return;
  }
  for_each_row(g, g->reductions.count);
  for (row_pass pass = begin_pass(l, g->plan, &l->root->type, g->index); next_in_pass(&pass);) {
    if (kept) tn_lower_remember(l, kept, g->index, tn_lower_load_result(l, g->index));
    tn_lower_store_result(l, g->index, tn_lower_element(l, l->root, g->index));
  }
  tn_lower_end(l);
}

static void emit_group(row_group *g) {
  tn_lowering *l = g->l;
  const tn_value *kept = kept_value(l->root, g->reductions);
  if (g->plan->sums_together) sum_rows_together(g);
  for (int done = g->plan->sums_together; done < g->reductions.count;) {
    tn_node_list together = pass_from(&l->frame->body, g->reductions, done);
    bool is_long = false;
    for (int k = 0; k < together.count; k++)
      is_long |=
          tn_accumulator_dtype(together.items[k]) != tn_node_result(together.items[k])->type.dtype;
    (is_long ? reduce_rows_in_runs : reduce_rows)(g, done, together, kept);
    done += together.count;
  }
  store_results(g, kept);
}

// The steps are the runs of the only row.
static void emit_in_parts(row_group *g) {
  tn_lowering *l = g->l;
  int count = g->reductions.count;
  tn_sweep sweep =
      begin_pass(l, g->plan, &tn_node_input(g->reductions.items[0], 0)->type, g->index).sweep;
  const tn_dim *run = tn_number(l, run_length(&sweep));
  tn_parts parts = tn_cut_into_parts(
      l, g->plan, g->count, tn_dim_ceil_div(sweep.extent, run),
      tn_dim_div(tn_number(l, tn_block_size(l->options->planner, TN_PART_TERMS)), run));
  g->begin = g->row = tn_number(l, 0);
  g->end = g->count;
  g->parts = &parts;
  tn_enter_part(&parts, tn_lower_for_tasks(l, parts.count), g->begin,
                tn_number(l, (int64_t)count * TN_GROUP_ROWS * TOTAL_BYTES));
  row_group other = *g;

  tn_if_closing(&parts);
  clear_totals(g, 0, count);
  g->row = g->begin;
  other.totals = tn_for_each_part(&parts);
  for (int k = 0; k < count; k++) add_to_total(g, k, load_total(&other, k));
  tn_lower_end(l);
  tn_lower_else(l);
  reduce_rows_in_runs(g, 0, g->reductions, NULL);
  tn_lower_end(l);

  other.totals = tn_if_sharing(&parts);
  g->row = g->begin;
  for (int k = 0; k < count; k++) store_total(&other, k, load_total(g, k));
  tn_lower_else(l);
  store_results(g, NULL);
  tn_lower_end(l);
  tn_lower_end(l);
}

// A task is one row, and a thread groups those that it gets.
static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  int start = tn_row_start(plan->anchor);
  row_group g = {l, plan, box, tn_dim_product(l->graph->dims, box->size, start),
                 .reductions = row_reductions(l->arena, &l->frame->body, start)};
  g.totals =
      tn_loop_leaf(l->b, TN_LOOP_LOCAL, (int64_t)g.reductions.count * TN_GROUP_ROWS * TOTAL_BYTES);
  if (plan->split && plan->swept_axes == box->rank - start) {
    emit_in_parts(&g);
    return;
  }
  const tn_dim *begin, *end;
  tn_lower_task_range(l, g.count, &begin, &end);
  const tn_dim *groups =
      tn_dim_ceil_div(tn_dim_max(tn_dim_sub(end, begin), tn_number(l, 0)), plan->mc);
  g.begin = tn_lower_named(l, g.count,
                           tn_dim_add(begin, tn_dim_mul(tn_lower_for_all(l, groups), plan->mc)));
  g.end = tn_dim_min(tn_dim_add(g.begin, plan->mc), end);
  emit_group(&g);
  tn_lower_end(l);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_box walked = tn_operand_region(plan->anchor, 0, &p->box);
  tn_cycles cycles = tn_sweep_cycles(p, plan, walked.size, walked.rank);
  int start = tn_row_start(plan->anchor), last = walked.rank - 1;
  double rows = tn_likely_count(p->planner, p->box.size, start);
  cycles.overhead += row_reductions(p->arena, &p->frame->body, start).count * rows * TN_FOLD_CYCLES;
  // A row that fills no more than one vector needs no loop.
  if (start == last &&
      tn_dim_range(walked.size[last]).high <= tn_plan_lanes(p->options, plan, walked.size[last]))
    cycles.overhead -= rows * TN_LOOP_CYCLES;
  // Results that go as a vector wait for their totals to be stored, but share their arithmetic.
  if (plan->mr) cycles.overhead += rows * (plan->sums_together ? -1 : 1);
  if (!plan->mr && p->frame->body.result->node != plan->anchor) cycles.overhead += 2 * rows;
  cycles.overhead += p->box.rank - plan->swept_axes;  // As for a map.
  return cycles;
}

// Whether it is a float32 sum whose rows fill a vector, however many axes are swept.
static bool fills_square(const tn_node *reduce) {
  const tn_type *type = &tn_node_input(reduce, 0)->type;
  return reduce->attributes.combine == TN_OP_ADD && type->dtype == TN_F32 &&
         tn_accumulator_dtype(reduce) == TN_F32 &&
         tn_dim_range(type->dims[type->rank - 1]).high >= TN_PANEL_WIDTH;
}

static void offer(tn_planning *p) {
  const tn_kernel_body *body = &p->frame->body;
  const tn_type *root = &body->result->type;
  tn_plan plan = {0};
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    if (tn_row_start(node) >= 0 && tn_node_result(node)->type.rank == root->rank)
      plan.anchor = node;
  }
  if (!plan.anchor || !tn_may_optimize(p)) return;
  int start = tn_row_start(plan.anchor);
  if (!tn_box_is_whole(&p->box, root, start)) return;

  tn_node_list reductions = row_reductions(p->arena, body, start);
  const tn_dim *one = tn_planned_number(p, 1), *length = one;
  for (int k = 0; k < reductions.count; k++) {
    const tn_type *reduced = &tn_node_input(reductions.items[k], 0)->type;
    length =
        tn_dim_max(length, tn_dim_product(one->pool, reduced->dims + start, root->rank - start));
  }
  plan.mc = tn_dim_max(tn_dim_div(tn_planned_block(p, TN_GROUP_ELEMENTS), length), one);
  plan.mc = tn_dim_min(plan.mc, tn_planned_number(p, TN_GROUP_ROWS));
  // A row of two vectors is less work as one.
  int lanes = tn_sweep_lanes(p->options, length);
  if (lanes > 1 && tn_dim_is(length, 2 * (int64_t)lanes)) plan.nr = 2 * lanes;
  if (tn_type_static_count(root) == 1 && reductions.count &&
      pass_from(body, reductions, 0).count == reductions.count)
    plan.split = tn_split_for(p, one, length);
  tn_offer_sweeps(p, plan, root->rank - start);
  plan.mr = tn_register_lanes(p->options);
  plan.sums_together = reductions.count == 1 && plan.mr == TN_PANEL_WIDTH &&
                       tn_dim_is(plan.mc, TN_PANEL_WIDTH) && fills_square(reductions.items[0]);
  if (tn_dim_is(tn_dim_product(one->pool, root->dims + start, root->rank - start), 1) &&
      tn_dim_range(tn_dim_min(plan.mc, tn_dim_product(one->pool, root->dims, start))).high >=
          TN_LEAST_LANES &&
      p->planner->machine.instructions & TN_MASKS_WORDS)
    tn_offer_sweeps(p, plan, root->rank - start);
}

const tn_schedule tn_reduce_schedule = {"reduce", offer, cost, emit, .competes = false};
