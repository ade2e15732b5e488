// The nests that a map may have, and what each costs.
#include <math.h>

#include "codegen/schedules/map/map.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/memory_plan.h"

// ---- Costs

// Of the borders before and after the interior.
static void likely_borders(tn_planning *p, const tn_plan *plan, const tn_dim *extent,
                           double *lengths) {
  const tn_dim *ends[2];
  tn_find_interior(plan, extent, tn_plan_lanes(p->options, plan, extent), ends);
  double all = tn_likely(p->planner, extent);
  lengths[0] = fmin(all, tn_likely(p->planner, ends[0]));
  lengths[1] = all - fmax(lengths[0], tn_likely(p->planner, ends[1]));
}

// Beyond what the borders' elements would take in the interior.
static double border_cycles(tn_planning *p, const tn_plan *plan, const tn_nest *n) {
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
  double lines = plan->prefetches ? 0 : looked_up_bytes(p) / TN_CACHE_LINE;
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
  tn_nest n = tn_nest_of(p->planner->graph->dims, plan, &p->box);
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
  const tn_dim *extent = tn_nest_of(p->planner->graph->dims, &plan, &p->box).swept;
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
  plan.prefetches = !plan.mr && !plan.period && looked_up_bytes(p) > 0;
  plan.mc = tn_planned_block(p, TN_ROWS_TOGETHER);
  tn_fit_sweep(p, &plan);
  if (plan.hurdles.steps < outside.steps) tn_offer_plan(p, plan);
}

// Returns the hurdles of a single swept axis.
static tn_hurdles offer_nest(tn_planning *p, tn_plan plan) {
  int first = p->offers.count, rank = tn_nest_of(p->planner->graph->dims, &plan, &p->box).rank;
  tn_offer_sweeps(p, plan, rank);
  for (int k = first, end = p->offers.count; k < end && !plan.anchor; k++) {
    tn_plan offered = p->offers.items[k];
    if (rank == 0 || !tn_body_has(&p->frame->body, TN_OP_GATHER)) continue;
    if (offered.swept_axes < rank) offer_rows_inside(p, offered);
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
    const tn_dim *swept = tn_nest_of(p->planner->graph->dims, plan, &p->box).swept;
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
    // Narrow rows come in larger blocks, so that each part is still read in long runs.
    const tn_dim *width = tn_dim_max(p->box.size[last], tn_planned_number(p, 1));
    plan.kc = tn_dim_max(plan.mc, tn_dim_div(tn_dim_mul(plan.mc, plan.nc), width));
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

const tn_schedule tn_map_schedule = {"map", offer, cost, tn_emit_map, .competes = true};
