// For reductions along the trailing axes, with whatever is fused around them. It makes
// one pass over a row for each reduction and a last one for the result, while the row stays in
// L1. Softmax and the normalizations need nothing more.
//
// Each pass waits for the total of the one before. So short rows go through a pass in groups, and
// the processor works on the next row meanwhile.
#include <math.h>

#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

enum { TERMS_IN_LANE = 128, TOTAL_BYTES = 8 };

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
  row_pass pass = {l, type, start, type->rank - plan->swept_axes, index, {0}};
  if (pass.first_merged < start) pass.first_merged = start;
  const tn_dim *inner = tn_dim_product(l->graph->dims, type->dims + pass.first_merged,
                                       type->rank - pass.first_merged);
  pass.sweep = tn_sweep_all(inner, tn_sweep_lanes(l->options, inner));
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

static tn_ref is_nan(tn_loop_builder *b, tn_ref x) {
  return tn_loop_binary(b, TN_LOOP_NE, x, x);
}

static tn_ref fold_step(tn_lowering *l, const tn_node *reduce, bool ignores_nan, tn_ref total,
                        tn_ref x) {
  tn_op combine = reduce->attributes.combine;
  if (ignores_nan)
    return tn_loop_binary(l->b, combine == TN_OP_MIN ? TN_LOOP_MIN : TN_LOOP_MAX, total, x);
  return tn_lower_combine(l, combine, tn_node_input(reduce, 0)->type.dtype, total, x);
}

// Folds the pass's elements, lane by lane.
static tn_ref fold_pass(row_pass *pass, const tn_node *reduce, const tn_value *kept) {
  tn_lowering *l = pass->l;
  tn_loop_builder *b = l->b;
  const tn_value *x = tn_node_input(reduce, 0);
  tn_op combine = reduce->attributes.combine;
  tn_dtype dtype = x->type.dtype;
  tn_ref identity = tn_loop_splat(b, tn_lower_identity(l, combine, dtype), pass->sweep.lanes);
  tn_ref totals = tn_loop_variable(b, identity);
  // NaN is watched for on the side, or each step would wait for three instructions.
  bool is_extreme = tn_dtype_is(dtype, TN_FLOAT) && (combine == TN_OP_MIN || combine == TN_OP_MAX);
  tn_ref nans = is_extreme ? tn_loop_variable(b, identity) : 0;
  while (next_in_pass(pass)) {
    tn_ref element = tn_lower_element(l, x, pass->index);
    if (x == kept) tn_lower_store_result(l, pass->index, element);
    if (l->lanes.mask) element = tn_loop_select(b, l->lanes.mask, element, identity);
    tn_loop_set(b, totals, fold_step(l, reduce, is_extreme, tn_loop_get(b, totals), element));
    if (nans)
      tn_loop_set(b, nans, tn_loop_select(b, is_nan(b, element), element, tn_loop_get(b, nans)));
  }
  tn_ref total = tn_loop_get(b, totals);
  for (int distance = pass->sweep.lanes / 2; distance > 0; distance /= 2)
    total = fold_step(l, reduce, is_extreme, total, tn_loop_swap(b, total, distance));
  if (pass->sweep.lanes > 1) total = tn_loop_lane(b, total, 0);
  if (!nans) return total;
  return tn_loop_select(b, tn_loop_any(b, is_nan(b, tn_loop_get(b, nans))),
                        tn_loop_float(b, dtype, NAN), total);
}

// A sum that may be too long for its own type is taken in parts, and only their totals are widened.
static tn_ref sum_in_parts(row_pass *pass, const tn_node *reduce, const tn_value *kept) {
  tn_lowering *l = pass->l;
  tn_dtype wide = tn_accumulator_dtype(reduce);
  tn_ref total = tn_loop_variable(l->b, tn_loop_bits(l->b, wide, 0));
  int start = pass->start;
  for (; pass->start < pass->first_merged; pass->start++)
    pass->index[pass->start] = tn_lower_for_all(l, pass->type->dims[pass->start]);
  pass->sweep.part_size = (int64_t)TERMS_IN_LANE * pass->sweep.lanes;
  pass->sweep.part =
      tn_lower_for_all(l, tn_dim_ceil_div(pass->sweep.extent, tn_number(l, pass->sweep.part_size)));
  tn_ref part = tn_loop_convert(l->b, fold_pass(pass, reduce, kept), wide);
  tn_loop_set(l->b, total, tn_loop_binary(l->b, TN_LOOP_ADD, tn_loop_get(l->b, total), part));
  for (int axis = start; axis <= pass->first_merged; axis++) tn_lower_end(l);
  return tn_loop_get(l->b, total);
}

static tn_ref reduce_row(tn_lowering *l, const tn_plan *plan, const tn_node *reduce,
                         const tn_dim **index, const tn_value *kept) {
  const tn_type *type = &tn_node_input(reduce, 0)->type;
  row_pass pass = begin_pass(l, plan, type, index);
  bool is_long = tn_accumulator_dtype(reduce) != type->dtype;
  tn_ref total = is_long ? sum_in_parts(&pass, reduce, kept) : fold_pass(&pass, reduce, kept);
  return tn_loop_convert(l->b, total, type->dtype);
}

// Those that get a pass of their own.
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
  tn_ref totals;  // By reduction, then by row.
  const tn_dim *row;
  const tn_dim *index[TN_MAX_RANK];
} row_group;

static tn_ref total_address(const row_group *g, int reduction) {
  const tn_dim *place =
      tn_dim_offset(tn_dim_sub(g->row, g->begin), (int64_t)reduction * TN_GROUP_ROWS);
  return tn_loop_offset(g->l->b, g->totals, tn_lower_dim(g->l, place), TOTAL_BYTES);
}

// Opens the loop over the group, within which the first `done` reductions are known.
static void for_each_row(row_group *g, int done) {
  tn_lowering *l = g->l;
  int start = tn_row_start(g->plan->anchor);
  g->row = tn_lower_for(l, g->count, g->begin, g->end);
  for (int axis = start; axis < g->box->rank; axis++) g->index[axis] = tn_number(l, 0);
  tn_index_unflatten(g->box->size, start, g->row, g->index);
  tn_box_locate(g->box, 0, start, g->index);
  for (int k = 0; k < done; k++) {
    const tn_value *total = tn_node_result(g->reductions.items[k]);
    tn_lower_remember(l, total, g->index,
                      tn_loop_load(l->b, total->type.dtype, 1, total_address(g, k), 0));
  }
}

static void emit_group(row_group *g) {
  tn_lowering *l = g->l;
  const tn_value *kept = kept_value(l->root, g->reductions);
  for (int k = 0; k < g->reductions.count; k++) {
    for_each_row(g, k);
    tn_ref total = reduce_row(l, g->plan, g->reductions.items[k], g->index, kept);
    tn_loop_store(l->b, total_address(g, k), total, 0);
    tn_lower_end(l);
  }
  for_each_row(g, g->reductions.count);
  for (row_pass pass = begin_pass(l, g->plan, &l->root->type, g->index); next_in_pass(&pass);) {
    if (kept) tn_lower_remember(l, kept, g->index, tn_lower_load_result(l, g->index));
    tn_lower_store_result(l, g->index, tn_lower_element(l, l->root, g->index));
  }
  tn_lower_end(l);
}

// A task is one row, and a thread groups those that it gets.
static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  int start = tn_row_start(plan->anchor);
  row_group g = {l, plan, box, tn_dim_product(l->graph->dims, box->size, start),
                 .reductions = row_reductions(l->arena, &l->frame->body, start)};
  const tn_dim *begin, *end;
  tn_lower_task_range(l, g.count, &begin, &end);
  g.totals =
      tn_loop_leaf(l->b, TN_LOOP_LOCAL, (int64_t)g.reductions.count * TN_GROUP_ROWS * TOTAL_BYTES);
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
  cycles.overhead += p->box.rank - plan->swept_axes;  // As for a map.
  return cycles;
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
  tn_offer_sweeps(p, plan, root->rank - start);
}

const tn_schedule tn_reduce_schedule = {"reduce", offer, cost, emit, .competes = false};
