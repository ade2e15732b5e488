// What the schedules' cost models share.
#include <math.h>

#include "codegen/schedules/schedule.h"
#include "ir/analysis/cost.h"

int tn_count_irregular(const tn_planning *p, const tn_plan *plan) {
  tn_arena *scratch = tn_arena_child(p->arena);
  tn_lowering l = tn_lower_start(scratch, p->options, p->frame);
  p->schedule->emit(&l, plan, &p->box);
  tn_arena_destroy(scratch);
  return l.irregular;
}

void tn_offer_sweeps(tn_planning *p, tn_plan plan, int most) {
  for (plan.swept_axes = 1; plan.swept_axes == 1 || plan.swept_axes <= most; plan.swept_axes++) {
    int irregular = tn_count_irregular(p, &plan);
    if (plan.swept_axes > 1 && irregular > plan.irregular) return;
    plan.irregular = irregular;
    tn_offer_plan(p, plan);
  }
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
  double lanes = tn_sweep_lanes(p->options, swept),
         loops = tn_likely_count(p->planner, extents, first);
  double vectors = loops * tn_likely_blocks(p->planner, swept, lanes);
  // A short vector takes as long as a whole register.
  double width = fmax(lanes, tn_fmas_per_cycle(&p->planner->machine) / TN_FMA_PORTS);
  double waste = vectors * width / (loops * tn_likely_extent(p->planner, swept));
  return (tn_cycles){tn_effort_cycles(p, plan).arithmetic * waste,
                     .overhead = (loops * TN_LOOP_CYCLES) +
                                 (vectors * lanes * plan->irregular * TN_GATHER_CYCLES)};
}
