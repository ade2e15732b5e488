#include "codegen/schedules/parts.h"

tn_parts tn_cut_into_parts(tn_lowering *l, const tn_plan *plan, const tn_dim *sums,
                           const tn_dim *steps, const tn_dim *least_steps) {
  const tn_dim *one = tn_number(l, 1);
  tn_parts p = {l, sums, steps, .count = one, .steps_in_part = steps};
  if (!plan->split) return p;
  const tn_dim *most = tn_dim_div(steps, tn_dim_max(least_steps, one));
  p.states = tn_dim_scale(tn_dim_lt(one, most), plan->split);
  most = tn_dim_min(most, tn_dim_div(tn_number(l, plan->split), tn_dim_max(sums, one)));
  p.steps_in_part = tn_dim_max(tn_dim_ceil_div(steps, tn_dim_max(most, one)), one);
  p.count = tn_dim_max(tn_dim_ceil_div(steps, p.steps_in_part), one);
  return p;
}

static const tn_dim *has_several(const tn_parts *p) {
  return tn_dim_lt(tn_number(p->l, 1), p->count);
}

void tn_enter_part(tn_parts *p, const tn_dim *part, const tn_dim *sum, const tn_dim *state_bytes) {
  tn_launch *launch = &p->l->launch;
  p->part = part;
  p->sum = sum;
  p->state_bytes = state_bytes;
  p->first_step = tn_number(p->l, 0);
  p->end_step = p->steps;
  if (!p->states) return;
  p->first_step = tn_dim_mul(part, p->steps_in_part);
  p->end_step = tn_dim_min(tn_dim_add(p->first_step, p->steps_in_part), p->steps);
  launch->closing_tasks = tn_dim_mul(has_several(p), p->sums);
  launch->shared_bytes = tn_dim_max(launch->shared_bytes, tn_dim_mul(state_bytes, p->states));
}

static const tn_dim *is_closing(const tn_parts *p) {
  return tn_lower_counter(p->l, tn_number(p->l, 2),
                          tn_lower_argument(p->l, (tn_argument){.kind = TN_ARGUMENT_CLOSING}));
}

static tn_ref state_of(const tn_parts *p, const tn_dim *part) {
  tn_lowering *l = p->l;
  const tn_dim *task = tn_dim_add(tn_dim_mul(part, p->sums), p->sum);
  return tn_loop_offset(l->b, tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_SHARED}),
                        tn_lower_dim(l, tn_dim_mul(task, p->state_bytes)), 1);
}

void tn_if_closing(const tn_parts *p) {
  tn_lower_if(p->l, tn_lower_condition(p->l, tn_dim_eq(is_closing(p), tn_number(p->l, 1))));
}

tn_ref tn_if_sharing(const tn_parts *p) {
  tn_lower_if(p->l, tn_lower_condition(p->l, tn_dim_lt(is_closing(p), has_several(p))));
  return state_of(p, p->part);
}

tn_ref tn_for_each_part(const tn_parts *p) {
  return state_of(p, tn_lower_for_all(p->l, p->count));
}

int tn_split_for(const tn_planning *p, const tn_dim *sums, const tn_dim *terms_in_sum) {
  bool can_be_cut = 2 * tn_dim_range(sums).low <= TN_SPLIT_TASKS &&
                    tn_dim_range(terms_in_sum).high >= 2 * tn_block_size(p->planner, TN_PART_TERMS);
  return can_be_cut && !p->is_stage ? TN_SPLIT_TASKS : 0;
}
