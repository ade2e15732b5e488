// Gathering a kernel's plans from the schedules, and having the planner choose among them.
#include "codegen/gemm/microkernel.h"
#include "codegen/schedules/schedule.h"

static const tn_schedule *const schedules[] = {
#define TN_SCHEDULE(name) &tn_##name##_schedule,
#include "codegen/schedules/schedules.def"
#undef TN_SCHEDULE
};

void tn_offer_plan(tn_planning *p, tn_plan plan) {
  if (plan.when && tn_dim_holds(plan.when) == TN_YES) plan.when = NULL;
  if (plan.when && (p->is_stage || tn_dim_holds(plan.when) == TN_NO)) return;
  plan.schedule = p->schedule;
  tn_scenario scenario = p->planner->scenario;
  for (tn_scenario s = 0; s < TN_SCENARIOS; s++) {
    p->planner->scenario = s;
    plan.cycles[s] = p->schedule->cost(p, &plan);
  }
  p->planner->scenario = scenario;
  TN_PUSH(p->arena, p->offers, plan);
}

static void print_size(tn_text *text, tn_planner *planner, const char *name, const tn_dim *size) {
  if (size) tn_text_printf(text, " %s=%.0f", name, tn_likely(planner, size));
}

const char *tn_plan_name(tn_arena *arena, tn_planner *planner, const tn_plan *plan) {
  tn_text text = {.arena = arena};
  tn_text_printf(&text, "%s", plan->schedule->name);
  if (plan->microkernel) tn_text_printf(&text, " %s", plan->microkernel->name);
  if (plan->mr) tn_text_printf(&text, " mr=%d", plan->mr);
  if (plan->nr) tn_text_printf(&text, " nr=%d", plan->nr);
  if (plan->axis) tn_text_printf(&text, " axis=%d", plan->axis);
  if (plan->swept_axes) tn_text_printf(&text, " swept=%d", plan->swept_axes);
  if (plan->split) tn_text_printf(&text, " split=%d", plan->split);
  if (plan->rows_inside) tn_text_printf(&text, " rows-inside");
  if (plan->prefetches && plan->schedule == &tn_map_schedule) tn_text_printf(&text, " prefetch");
  if (plan->interior) tn_text_printf(&text, " interior");
  planner->scenario = TN_USUAL;
  print_size(&text, planner, "period", plan->period);
  print_size(&text, planner, "mc", plan->mc);
  print_size(&text, planner, "nc", plan->nc);
  print_size(&text, planner, "kc", plan->kc);
  if (plan->microkernel && !plan->kc) tn_text_printf(&text, " kc=all");
  for (int k = 0; k < plan->stages.count; k++)
    tn_text_printf(&text, " | %s", tn_plan_name(arena, planner, &plan->stages.items[k]));
  return tn_text_string(&text);
}

static bool walks_other_value(const tn_schedule *schedule, const tn_frame *frame) {
  return !schedule->walks_domain && tn_moves_domain(frame->node);
}

static tn_plans choose(tn_planning *p) {
  tn_box domain = p->box;
  for (int k = 0; k < TN_COUNT_OF(schedules); k++) {
    p->schedule = schedules[k];
    if (p->offers.count && !p->schedule->competes) continue;
    bool walks_result = walks_other_value(p->schedule, p->frame);
    p->box = walks_result ? tn_whole_box(&p->frame->body.result->type) : domain;
    if (!walks_result || !p->is_stage) p->schedule->offer(p);
  }
  if (!p->offers.count)
    tn_raise(p->planner->graph->diag, TN_INVALID, "no schedule can compute this %s node",
             tn_ops[p->frame->node->op].name);
  tn_candidate *candidates = TN_NEW_ARRAY(p->arena, tn_candidate, p->offers.count);
  for (int k = 0; k < p->offers.count; k++) {
    const tn_plan *plan = &p->offers.items[k];
    if (tn_wants_names(p->planner)) candidates[k].name = tn_plan_name(p->arena, p->planner, plan);
    candidates[k].when = plan->when;
    for (int s = 0; s < TN_SCENARIOS; s++) candidates[k].cycles[s] = plan->cycles[s];
  }
  tn_choice choice = tn_choose(p->planner, p->frame->node, candidates, p->offers.count);
  tn_plans chosen = {0};
  for (int k = 0; k < choice.count; k++)
    TN_PUSH(p->arena, chosen, p->offers.items[choice.items[k]]);
  return chosen;
}

tn_plans tn_plan_kernel(tn_arena *arena, const tn_lowering_options *options,
                        const tn_frame *frame) {
  return choose(&(tn_planning){arena, options, options->planner, frame,
                               .box = tn_whole_box(&tn_kernel_domain(frame->node)->type)});
}

// The kernel's own plan names those of its stages, so they are not explained one by one.
tn_plan tn_plan_stage(const tn_planning *outer, const tn_frame *frame, const tn_box *box,
                      bool aligns_columns) {
  tn_planner *planner = outer->planner;
  tn_text *log = planner->log;
  planner->log = NULL;
  tn_plans plans = choose(&(tn_planning){outer->arena, outer->options, planner, frame, *box, true,
                                         .aligns_columns = aligns_columns});
  planner->log = log;
  return plans.items[0];
}

void tn_emit_plan(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  tn_box result = tn_whole_box(&l->root->type);
  if (plan->alternates) tn_lower_alternate_tasks(l);
  plan->schedule->emit(l, plan, walks_other_value(plan->schedule, l->frame) ? &result : box);
  l->backward = NULL;
}

void tn_emit_stage(tn_lowering *l, const tn_frame *frame, const tn_plan *plan, const tn_box *box) {
  const tn_frame *outer = l->frame;
  tn_lower_enter(l, frame);
  l->is_stage = true;
  tn_emit_plan(l, plan, box);
  l->is_stage = false;
  tn_lower_enter(l, outer);
}
