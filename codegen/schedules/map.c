// Each element of the result by itself, in vectors. The axes fall in four parts, and a task is a
// block of about `nc` elements:
//
//   [ outer axes ... ] [ one middle axis ] [ swept axes ]          [ a short last axis ]
//     one a task         a run of them       a vector loop over a    `mr` vectors, which are
//                                            part                    interleaved when stored
//
// Where the index formulas are not affine, two changes to the loops may make them so. The last axis
// can be cut into two, at the `period` that they divide by, as a tile's do. Or the swept axis can
// have one loop for its interior and another for its borders, as a pad or a pool needs. A period
// may also cut the rows, and then their repeats are the middle axis.
//
// What the inner loop does not change is computed before it. With `rows_inside` that loop is the
// one over the rows, which suits a resize: all its rows gather at the same positions.
#include <math.h>

#include "codegen/schedules/schedule.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/memory_plan.h"

// The axes of a box that get loops. A short last axis stands after them.
typedef struct nest {
  int rank;
  int first_swept;
  const tn_dim *size[TN_MAX_RANK + 1];
  const tn_dim *swept;  // The product of those from `first_swept` on.
} nest;

static nest nest_of(tn_dims *pool, const tn_plan *plan, const tn_box *box) {
  nest n = {.rank = box->rank};
  for (int axis = 0; axis < box->rank; axis++) n.size[axis] = box->size[axis];
  if (plan->period && plan->axis < box->rank - 1) {
    n.size[n.rank] = n.size[n.rank - 1];
    n.size[n.rank++ - 1] = tn_dim_div(n.size[plan->axis], plan->period);
    n.size[plan->axis] = plan->period;
  } else if (plan->period) {
    n.size[n.rank - 1] = tn_dim_div(n.size[n.rank - 1], plan->period);
    n.size[n.rank++] = plan->period;
  }
  n.rank -= plan->mr > 0;
  n.first_swept = n.rank > plan->swept_axes ? n.rank - plan->swept_axes : 0;
  n.swept = tn_dim_product(pool, n.size + n.first_swept, n.rank - n.first_swept);
  return n;
}

// ---- Emitting

// A box of `part`, which is stored in the result `offset` along `axis` from where the part has it.
typedef struct mapping {
  tn_lowering *l;
  const tn_plan *plan;
  const tn_value *part;
  tn_box box;
  int axis;
  const tn_dim *offset;
  nest nest;
  const tn_dim *middle, *first_row, *end_row;  // Of the task.
  const tn_dim *within[TN_MAX_RANK + 1];       // The index in the nest.
} mapping;

static void index_in_part(const mapping *m, const tn_dim **index) {
  int rank = m->box.rank;
  for (int axis = 0; axis < rank; axis++) index[axis] = m->within[axis];
  if (m->plan->period) {
    int axis = m->plan->axis;
    index[rank - 1] = m->within[rank];
    index[axis] = tn_dim_add(tn_dim_mul(m->within[rank - 1], m->plan->period),
                             m->within[axis < rank - 1 ? axis : rank]);
  }
  tn_box_locate(&m->box, 0, rank, index);
}

static void set_swept(mapping *m, const tn_dim *swept) {
  const nest *n = &m->nest;
  tn_index_unflatten(n->size + n->first_swept, n->rank - n->first_swept, swept,
                     m->within + n->first_swept);
}

static void emit_elements(mapping *m) {
  int count = m->plan->mr ? m->plan->mr : 1;
  tn_ref elements[TN_SHORT_AXIS];
  const tn_dim *index[TN_MAX_RANK];
  for (int k = count - 1; k >= 0; k--) {
    if (m->plan->mr) m->within[m->nest.rank] = tn_number(m->l, k);
    index_in_part(m, index);
    elements[k] = tn_lower_element(m->l, m->part, index);
  }
  if (m->offset) index[m->axis] = tn_dim_add(index[m->axis], m->offset);
  if (count == 1) {
    tn_lower_store_result(m->l, index, elements[0]);
  } else {
    tn_lower_store_neighbours(m->l, index, elements, count);
  }
}

// For a loop over the nest's axes from `first` to `end`.
static void emit_invariants(mapping *m, int first, int end) {
  int last = m->box.rank - 1;
  tn_axes free = tn_axes_between(first, end) | (tn_axes)(m->plan->mr > 0) << m->nest.rank;
  for (int axis = 0; axis <= m->nest.rank; axis++)
    if (tn_axes_has(free, axis)) m->within[axis] = tn_number(m->l, 0);
  if (m->plan->period && free >> last) free |= 1U << last | 1U << m->plan->axis;
  const tn_dim *index[TN_MAX_RANK];
  index_in_part(m, index);
  tn_lower_invariants(m->l, m->part, index, free);
}

static const tn_dim *for_each_row(mapping *m) {
  const tn_dim *row = tn_lower_for(m->l, m->middle, m->first_row, m->end_row);
  if (m->nest.first_swept > 0) m->within[m->nest.first_swept - 1] = row;
  return row;
}

// The rows that a gather picks lie anywhere, so a later one is computed too, for its prefetches.
static void prefetch_gathered_rows(mapping m, const tn_dim *row) {
  const tn_dim *index[TN_MAX_RANK];
  m.within[m.nest.first_swept - 1] = tn_lower_later_row(m.l, row, m.middle);
  index_in_part(&m, index);
  m.l->only_prefetches = true;
  tn_lower_element(m.l, m.part, index);
  m.l->only_prefetches = false;
}

// For what the hardware's prefetcher would not follow.
static void prefetch(mapping *m, const tn_dim *row) {
  if (m->plan->interior || m->plan->hurdles.gaps) {
    m->l->lookahead = (tn_lookahead){m->l->lanes.block, .steps = TN_VECTORS_AHEAD};
  } else if (m->plan->hurdles.irregular) {
    m->l->lookahead = (tn_lookahead){row, 1, .only_gathers = true};
  } else {
    prefetch_gathered_rows(*m, row);
  }
}

static void sweep_each_row(mapping *m, tn_sweep s) {
  const tn_dim *row = for_each_row(m);
  emit_invariants(m, m->nest.first_swept, m->nest.rank);
  // What is too short for a vector is too short for a loop.
  bool is_unrolled = s.lanes == 1 && tn_dim_is_constant(s.extent);
  for (int k = 0; is_unrolled ? k < s.extent->value : tn_sweep_next(m->l, &s); k++) {
    set_swept(m, is_unrolled ? tn_number(m->l, k) : s.index);
    if (m->plan->prefetches || m->plan->hurdles.gaps) prefetch(m, row);
    emit_elements(m);
    m->l->lookahead.index = NULL;
  }
  tn_lower_end(m->l);
}

static void sweep_around_rows(mapping *m, tn_sweep s) {
  int first_swept = m->nest.first_swept;
  while (tn_sweep_next(m->l, &s)) {
    set_swept(m, s.index);
    if (first_swept > 0) emit_invariants(m, first_swept - 1, first_swept);
    for_each_row(m);
    emit_elements(m);
    tn_lower_end(m->l);
  }
}

static void find_interior(const tn_plan *plan, const tn_dim *extent, int lanes,
                          const tn_dim **ends) {
  tn_interior_range(plan->interior, extent, &ends[0], &ends[1]);
  if (plan->interior->border_lanes) return;
  const tn_dim *width = tn_dim_constant(extent->pool, lanes);
  ends[0] = tn_dim_mul(tn_dim_ceil_div(ends[0], width), width);
  ends[1] = tn_dim_mul(tn_dim_div(ends[1], width), width);
}

// A border's masks and positions are the same in every row.
static void sweep_with_borders(mapping *m, const tn_dim *part, int lanes) {
  tn_lowering *l = m->l;
  tn_interior *interior = m->plan->interior;
  const tn_dim *extent = m->nest.swept, *cuts[4] = {tn_dim_mul(part, m->plan->nc)};
  find_interior(m->plan, extent, lanes, cuts + 1);
  cuts[3] = tn_dim_min(tn_dim_add(cuts[0], m->plan->nc), extent);
  for (int k = 1; k < 3; k++)
    cuts[k] = tn_lower_named(l, tn_dim_offset(extent, 1),
                             tn_dim_min(tn_dim_max(cuts[k], cuts[k - 1]), cuts[3]));
  tn_sweep s = tn_sweep_between(l, extent, cuts[1], cuts[2], lanes);
  s.interior = interior;
  if (!interior->border_lanes)
    s.extent = tn_dim_scale(tn_dim_div(s.extent, tn_number(l, lanes)), lanes);  // It has no tail.
  sweep_each_row(m, s);

  tn_hurdles of_interior = l->hurdles;
  l->hurdles = (tn_hurdles){0};
  const tn_dim *is_last = tn_lower_for_all(l, tn_number(l, 2));
  s = tn_sweep_between(l, extent, tn_dim_select(is_last, cuts[2], cuts[0]),
                       tn_dim_select(is_last, cuts[3], cuts[1]),
                       interior->border_lanes ? interior->border_lanes : lanes);
  s.is_masked = true;
  sweep_around_rows(m, s);
  tn_lower_end(l);
  interior->borders = l->hurdles;
  l->hurdles = of_interior;
}

static void emit_part(mapping m) {
  tn_lowering *l = m.l;
  const tn_plan *plan = m.plan;
  m.nest = nest_of(l->graph->dims, plan, &m.box);
  int middle_axis = m.nest.first_swept - 1;
  const tn_dim *inner = m.nest.swept;
  m.middle = middle_axis >= 0 ? m.nest.size[middle_axis] : tn_number(l, 1);
  int64_t elements = plan->nc->value, run = plan->mc->value;
  if (tn_dim_is_constant(inner) && inner->value > 0 && !plan->rows_inside)
    run = (elements + inner->value - 1) / inner->value;

  enum { OUTER, RUN, PART };
  const tn_dim *counts[] = {
      tn_dim_product(l->graph->dims, m.nest.size, middle_axis > 0 ? middle_axis : 0),
      tn_dim_ceil_div(m.middle, tn_number(l, run)), tn_dim_ceil_div(inner, plan->nc)};
  const tn_dim *task[3];
  tn_lower_for_task_grid(l, counts, 3, task);
  if (middle_axis > 0) tn_index_unflatten(m.nest.size, middle_axis, task[OUTER], m.within);
  // Divided out here, since LLVM cannot hoist a division out of a border's branch.
  for (int k = 0; k < middle_axis; k++) tn_lower_dim(l, m.within[k]);
  m.first_row = tn_dim_scale(task[RUN], run);
  m.end_row = tn_dim_min(tn_dim_offset(m.first_row, run), m.middle);

  tn_sweep s = {inner, tn_plan_lanes(l->options, plan, inner), .part = task[PART],
                .part_size = elements, .is_masked = plan->when && plan->mr};
  if (plan->interior) {
    sweep_with_borders(&m, task[PART], s.lanes);
  } else if (plan->rows_inside) {
    sweep_around_rows(&m, s);
  } else {
    sweep_each_row(&m, s);
  }
  tn_lower_end(l);
}

// Each part gets loops of its own, so that no element has to ask which part it is in. `box` is
// whole along the concat's axis.
static void emit_concat(tn_lowering *l, const tn_plan *plan, tn_box box) {
  const tn_node *concat = plan->anchor;
  int axis = (int)concat->attributes.axis;
  const tn_dim *offset = tn_number(l, 0);
  for (int k = 0; k < concat->inputs.count; k++) {
    const tn_value *part = tn_node_input(concat, k);
    box.size[axis] = part->type.dims[axis];
    if (!tn_part_is_in_place(l->frame->node, k))
      emit_part((mapping){l, plan, part, box, axis, .offset = offset});
    offset = tn_dim_add(offset, part->type.dims[axis]);
  }
}

// A task takes `kc` rows through all the parts, so that the result is written in order.
static void emit_concat_by_rows(tn_lowering *l, const tn_plan *plan, tn_box box) {
  int axis = box.rank - 2;
  const tn_dim *counts[TN_MAX_RANK] = {0}, *rows = box.size[axis];
  for (int k = 0; k <= axis; k++)
    counts[k] = k < axis ? box.size[k] : tn_dim_ceil_div(rows, plan->kc);
  tn_lower_for_task_grid(l, counts, axis + 1, box.origin);
  for (int k = 0; k < axis; k++) box.size[k] = tn_number(l, 1);
  box.origin[axis] = tn_dim_mul(box.origin[axis], plan->kc);
  box.size[axis] = tn_lower_named(l, tn_dim_offset(plan->kc, 1),
                                  tn_dim_min(plan->kc, tn_dim_sub(rows, box.origin[axis])));
  l->is_stage = true;
  emit_concat(l, plan, box);
  l->is_stage = false;
  tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  if (!plan->anchor) {
    emit_part((mapping){l, plan, l->root, .box = *box});
  } else if (plan->kc) {
    emit_concat_by_rows(l, plan, *box);
  } else {
    emit_concat(l, plan, *box);
  }
}

// ---- Costs

// Of the borders before and after the interior.
static void likely_borders(tn_planning *p, const tn_plan *plan, const tn_dim *extent,
                           double *lengths) {
  const tn_dim *ends[2];
  find_interior(plan, extent, tn_plan_lanes(p->options, plan, extent), ends);
  double all = tn_likely(p->planner, extent);
  lengths[0] = fmin(all, tn_likely(p->planner, ends[0]));
  lengths[1] = all - fmax(lengths[0], tn_likely(p->planner, ends[1]));
}

// Beyond what the borders' elements would take in the interior.
static double border_cycles(tn_planning *p, const tn_plan *plan, const nest *n) {
  const tn_interior *interior = plan->interior;
  double lengths[2], own_lanes = tn_plan_lanes(p->options, plan, n->swept);
  double lanes = interior->border_lanes ? interior->border_lanes : own_lanes;
  likely_borders(p, plan, n->swept, lengths);
  double rows = tn_likely_count(p->planner, n->size, n->first_swept);
  double vectors = rows * (ceil(lengths[0] / lanes) + ceil(lengths[1] / lanes));
  double cycles = vectors * tn_hurdle_cycles(p, interior->borders, lanes);
  if (!interior->border_lanes) return cycles;
  double element_cycles =
      tn_effort_cycles(p, plan).arithmetic / (rows * tn_likely_extent(p->planner, n->swept));
  return cycles + (vectors * element_cycles * tn_register_lanes(p->options));
}

// How many rows a tile repeats, or NULL if the kernel is none.
static const tn_dim *tiled_rows(const tn_planning *p) {
  const tn_node *tile = tn_root_made_by(p, TN_OP_REINDEX);
  int axis = p->box.rank - 2;
  const tn_dim *rows = tile && axis >= 0 && axis < tile->attributes.map.count
                           ? tile->attributes.map.items[axis]
                           : NULL;
  bool repeats = rows && rows->kind == TN_DIM_MOD && !rows->args[1]->has_index &&
                 tn_dim_is(tn_dim_mod(p->box.size[axis], rows->args[1]), 0);
  return repeats ? rows->args[1] : NULL;
}

// What the kernel's only gather reads, if it is likely to miss L2. The several gathers of an
// interpolation read side by side, and in order.
static double looked_up_bytes(tn_planning *p) {
  const tn_node *gather = NULL;
  for (int n = 0; n < p->frame->body.nodes.count; n++) {
    if (p->frame->body.nodes.items[n]->op != TN_OP_GATHER) continue;
    if (gather) return 0;
    gather = p->frame->body.nodes.items[n];
  }
  if (!gather) return 0;
  const tn_value *table = tn_node_input(gather, 0);
  int64_t cached = tn_constant_elements(p->frame, table) ? tn_l2_bytes(p->planner)
                                                         : tn_block_size(p->planner, TN_WARM_BYTES);
  if (tn_dim_range(tn_type_bytes(p->planner->graph->dims, &table->type)).high <= cached) return 0;
  return tn_likely_bytes(p->planner, &tn_node_result(gather)->type);
}

// The cache lines that no prefetcher brings: those that are looked up, those of a walk down long
// columns, and the first of each run in which a concat's part is written.
static double unprefetched_lines(tn_planning *p, const tn_plan *plan) {
  const tn_kernel_body *body = &p->frame->body;
  double lines = plan->prefetches || plan->rows_inside ? 0 : looked_up_bytes(p) / TN_CACHE_LINE;
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    if (node->op != TN_OP_REDUCE || tn_row_start(node) >= 0) continue;
    double bytes = tn_likely_bytes(p->planner, &tn_node_input(node, 0)->type);
    if (bytes > TN_STREAMS * tn_likely_bytes(p->planner, &tn_node_result(node)->type))
      lines += bytes / TN_CACHE_LINE;
  }
  if (plan->anchor && !plan->kc && plan->anchor->attributes.axis == p->box.rank - 1)
    lines += plan->anchor->inputs.count * tn_likely_count(p->planner, p->box.size, p->box.rank - 1);
  if (plan->period && plan->axis < p->box.rank - 1)
    lines += tn_likely_count(p->planner, p->box.size, p->box.rank - 1);
  return lines;
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  nest n = nest_of(p->planner->graph->dims, plan, &p->box);
  tn_cycles cycles = tn_sweep_cycles(p, plan, n.size, n.rank);
  if (plan->interior) cycles.overhead += border_cycles(p, plan, &n);
  cycles.memory = unprefetched_lines(p, plan) * TN_CACHE_LINE / TN_L3_BYTES_PER_CYCLE;
  if (tiled_rows(p) && !(plan->period && plan->axis < p->box.rank - 1))
    cycles.memory +=
        tn_likely_bytes(p->planner, &p->frame->body.result->type) / TN_L2_BYTES_PER_CYCLE;
  if (plan->kc) cycles.overhead += plan->anchor->inputs.count * TN_LOOP_CYCLES;
  // An axis that is likely to be short may still be long, and then it pays to sweep it too.
  cycles.overhead += p->box.rank - plan->swept_axes + 1;
  if (!plan->when || !plan->mr) return cycles;
  // It is for short rows, however many, so it pays only for the lanes that it fills.
  tn_cycles filled = {0};
  double rows = tn_likely_extent(p->planner, n.swept);
  tn_add_cycles(&filled, cycles, fmin(1, rows / tn_plan_lanes(p->options, plan, n.swept)));
  return filled;
}

// ---- Offers

// A masked border is as cheap for a whole vector as for one lane. A gathered one gets no more lanes
// than it is likely to fill.
static void offer_interior(tn_planning *p, tn_plan plan, tn_hurdles whole) {
  const tn_dim *extent = nest_of(p->planner->graph->dims, &plan, &p->box).swept;
  if (!tn_is_hindered(whole) || tn_plan_lanes(p->options, &plan, extent) == 1) return;
  tn_interior *interior = plan.interior = TN_NEW(p->arena, tn_interior);
  *interior = (tn_interior){p->arena, .border_lanes = whole.irregular > 0};
  tn_fit_sweep(p, &plan);
  interior->arena = NULL;
  if (plan.hurdles.irregular + plan.hurdles.masks >= whole.irregular + whole.masks) return;
  double lengths[2];
  likely_borders(p, &plan, extent, lengths);
  double longer = fmax(lengths[0], lengths[1]);
  while (interior->border_lanes && longer > TN_SHORT_AXIS && interior->border_lanes < longer &&
         interior->border_lanes < tn_register_lanes(p->options))
    interior->border_lanes *= 2;
  plan.prefetches = tn_root_made_by(p, TN_OP_REINDEX) != NULL;  // It only waits for memory.
  tn_offer_plan(p, plan);
}

static void offer_rows_inside(tn_planning *p, tn_plan plan) {
  tn_hurdles outside = plan.hurdles;
  if (!outside.irregular) return;
  plan.rows_inside = true;
  plan.mc = tn_planned_block(p, TN_ROWS_TOGETHER);
  tn_fit_sweep(p, &plan);
  if (plan.hurdles.steps < outside.steps) tn_offer_plan(p, plan);
}

// Returns the hurdles of a single swept axis.
static tn_hurdles offer_nest(tn_planning *p, tn_plan plan) {
  int first = p->offers.count, rank = nest_of(p->planner->graph->dims, &plan, &p->box).rank;
  tn_offer_sweeps(p, plan, rank);
  for (int k = first, end = p->offers.count; k < end && !plan.anchor; k++) {
    tn_plan offered = p->offers.items[k];
    if (offered.swept_axes >= rank || !tn_body_has(&p->frame->body, TN_OP_GATHER)) continue;
    offer_rows_inside(p, offered);
    offered.prefetches = true;
    if (!plan.mr && !plan.period && looked_up_bytes(p) > 0) tn_offer_plan(p, offered);
  }
  tn_hurdles hurdles = p->offers.items[first].hurdles;
  plan.swept_axes = 1;
  if (!p->is_stage && !plan.anchor && !plan.period) offer_interior(p, plan, hurdles);
  return hurdles;
}

// Whether the kernel's code can be repeated for each index of such an axis.
static bool is_short(const tn_planning *p, const tn_dim *extent) {
  return tn_dim_is_constant(extent) && extent->value > 0 && extent->value <= TN_SHORT_AXIS &&
         extent->value * p->frame->body.nodes.count <= TN_UNROLLED_NODES;
}

static void offer_short_axis(tn_planning *p, tn_plan plan) {
  const tn_dim *last = plan.period ? plan.period : p->box.size[p->box.rank - 1];
  if (!is_short(p, last) || (p->box.rank == 1 && !plan.period)) return;
  for (int k = 0; plan.anchor && k < plan.anchor->inputs.count; k++)
    if (tn_part_is_in_place(p->frame->node, k)) return;
  plan.anchor = NULL;
  plan.mr = (int)last->value;
  offer_nest(p, plan);
}

// The lanes of a vector are rows here, which `reduce` would have to sum across.
static void offer_short_rows(tn_planning *p, tn_plan plan) {
  int last = p->box.rank - 1;
  const tn_kernel_body *body = &p->frame->body;
  const tn_dim *rows = tn_dim_product(p->planner->graph->dims, p->box.size, last);
  const tn_dim *limit = tn_planned_number(p, TN_SHORT_AXIS);
  if (last == 0 || !is_short(p, p->box.size[last]) || tn_dim_range(rows).high < TN_LEAST_LANES)
    return;
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    if (tn_row_start(node) < 0) continue;
    const tn_type *type = &tn_node_input(node, 0)->type;
    if (tn_row_start(node) != last || type->rank != last + 1) return;
    if (is_short(p, type->dims[last])) continue;
    if (plan.when || !tn_dim_is(p->box.size[last], 1) || tn_dim_is_constant(type->dims[last]))
      return;
    plan.when = tn_dim_le(type->dims[last], limit);
  }
  plan.mr = (int)p->box.size[last]->value;
  tn_scenario scenario = p->planner->scenario;
  if (plan.when) p->planner->scenario = TN_SMALL;  // For the trips of its loops.
  tn_offer_sweeps(p, plan, last);
  p->planner->scenario = scenario;
}

// All the copies of one row come before the next, so that it is read only once. A large
// result is better written in order.
static void offer_tiled_rows(tn_planning *p, tn_plan plan) {
  plan.period = tiled_rows(p);
  plan.axis = p->box.rank - 2;
  if (!plan.period) return;
  const tn_type *source = &tn_node_input(p->frame->body.result->node, 0)->type;
  plan.when = tn_dim_le(tn_type_bytes(p->planner->graph->dims, source),
                        tn_planned_number(p, tn_l2_bytes(p->planner)));
  tn_offer_sweeps(p, plan, 1);
}

static bool has_regular_sweep(const tn_planning *p, double elements) {
  for (int k = 0; k < p->offers.count; k++) {
    const tn_plan *plan = &p->offers.items[k];
    const tn_dim *swept = nest_of(p->planner->graph->dims, plan, &p->box).swept;
    if (!tn_is_hindered(plan->hurdles) && !plan->hurdles.steps &&
        (double)tn_dim_range(swept).high >= elements)
      return true;
  }
  return false;
}

static void offer(tn_planning *p) {
  const tn_kernel_body *body = &p->frame->body;
  if (!tn_may_optimize(p) || tn_joins_kernels(p->frame->node)) return;
  int64_t widest = (int64_t)tn_register_lanes(p->options) * TN_SWEEP_REGISTERS;
  tn_plan plan = {.mc = tn_planned_block(p, TN_TASK_ROWS),
                  .nc = tn_dim_scale(tn_planned_block(p, TN_TASK_ELEMENTS / widest), widest)};
  if (p->offers.count) {
    if (p->offers.items[0].schedule == &tn_reduce_schedule && !p->is_stage)
      offer_short_rows(p, plan);
    return;
  }
  if (tn_box_is_whole(&p->box, &body->result->type, 0))
    plan.anchor = tn_root_made_by(p, TN_OP_CONCAT);
  const tn_dim *period = offer_nest(p, plan).divisor;
  int last = p->box.rank - 1;
  if (last < 0 || p->is_stage) return;
  if (!has_regular_sweep(p, (double)widest)) offer_short_axis(p, plan);
  offer_tiled_rows(p, plan);
  if (plan.anchor && last > 0 && plan.anchor->attributes.axis == last &&
      tn_dim_range(p->box.size[last]).high <= TN_TASK_ELEMENTS) {
    plan.kc = plan.mc;
    tn_offer_sweeps(p, plan, 1);
  }
  if (plan.anchor || !period || period->has_index || period == p->box.size[last] ||
      !tn_dim_is(tn_dim_mod(p->box.size[last], period), 0))
    return;
  plan.period = period;
  plan.axis = last;
  offer_nest(p, plan);
  offer_short_axis(p, plan);
}

const tn_schedule tn_map_schedule = {"map", offer, cost, emit, .competes = true};
