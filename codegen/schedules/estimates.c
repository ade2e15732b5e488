// What the schedules' cost models share.
#include <math.h>

#include "codegen/schedules/schedule.h"
#include "ir/analysis/cost.h"

tn_hurdles tn_count_hurdles(const tn_planning *p, const tn_plan *plan) {
  tn_arena *scratch = tn_arena_child(p->arena);
  tn_lowering l = tn_lower_start(scratch, p->options, p->frame);
  p->schedule->emit(&l, plan, &p->box);
  tn_arena_destroy(scratch);
  return l.hurdles;
}

void tn_fit_sweep(const tn_planning *p, tn_plan *plan) {
  plan->hurdles = tn_count_hurdles(p, plan);
  if (plan->nr || !(plan->hurdles.irregular + plan->hurdles.steps)) return;
  plan->nr = tn_register_lanes(p->options);
  plan->hurdles = tn_count_hurdles(p, plan);
}

double tn_hurdle_cycles(const tn_planning *p, tn_hurdles hurdles, double lanes) {
  double registers = ceil(lanes / tn_register_lanes(p->options));
  return (hurdles.irregular * lanes * TN_GATHER_CYCLES) +
         (hurdles.masks * registers * TN_MASK_CYCLES) + (hurdles.steps / TN_SHUFFLE_PORTS);
}

int tn_plan_lanes(const tn_lowering_options *options, const tn_plan *plan, const tn_dim *extent) {
  int lanes = tn_sweep_lanes(options, extent);
  // With masks for every type, one vector does for 7 elements what two would.
  int64_t most = tn_dim_range(extent).high;
  if (options->target->machine.instructions & TN_MASKS_BYTES && lanes > 1 && most > lanes &&
      lanes < TN_SWEEP_REGISTERS * tn_register_lanes(options))
    lanes *= 2;
  return plan->nr && (plan->nr < lanes || plan->nr <= most) ? plan->nr : lanes;
}

void tn_offer_sweeps(tn_planning *p, tn_plan plan, int most) {
  double irregular = INFINITY;
  for (plan.swept_axes = 1; plan.swept_axes == 1 || plan.swept_axes <= most; plan.swept_axes++) {
    tn_plan fitted = plan;
    tn_fit_sweep(p, &fitted);
    if (fitted.hurdles.irregular + fitted.hurdles.masks > irregular) return;
    irregular = fitted.hurdles.irregular + fitted.hurdles.masks;
    tn_offer_plan(p, fitted);
  }
}

const tn_dim *tn_outgrows_caches(const tn_type *type) {
  tn_dims *pool = type->dims[0]->pool;
  return tn_dim_lt(tn_dim_constant(pool, TN_WARM_BYTES), tn_type_bytes(pool, type));
}

double tn_share_of_domain(tn_planning *p) {
  const tn_type *domain = &tn_kernel_domain(p->frame->node)->type;
  return tn_likely_count(p->planner, p->box.size, p->box.rank) /
         tn_likely_count(p->planner, domain->dims, domain->rank);
}

tn_cycles tn_effort_cycles(tn_planning *p, const tn_plan *plan) {
  (void)plan;
  double effort = tn_likely(p->planner, tn_node_cost(p->frame->node).effort);
  return (tn_cycles){.arithmetic = fmax(0, effort) * tn_share_of_domain(p) /
                                   tn_fmas_per_cycle(&p->planner->machine)};
}

tn_cycles tn_sweep_cycles(tn_planning *p, const tn_plan *plan, const tn_dim *const *extents,
                          int rank) {
  int first = rank > plan->swept_axes ? rank - plan->swept_axes : 0;
  const tn_dim *swept = tn_dim_product(p->planner->graph->dims, extents + first, rank - first);
  double lanes = tn_plan_lanes(p->options, plan, swept),
         loops = tn_likely_count(p->planner, extents, first);
  double vectors = loops * tn_likely_blocks(p->planner, swept, lanes);
  // A short vector takes as long as a whole register.
  double width = fmax(lanes, tn_fmas_per_cycle(&p->planner->machine) / TN_FMA_PORTS);
  double waste = vectors * width / (loops * tn_likely_extent(p->planner, swept));
  double moving = tn_hurdle_cycles(p, plan->hurdles, lanes);
  return (tn_cycles){tn_effort_cycles(p, plan).arithmetic * waste,
                     .overhead = (loops * TN_LOOP_CYCLES) + (vectors * moving)};
}
