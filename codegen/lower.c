// A kernel is its plans, each under its condition.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/cost.h"

enum { MAX_NAMED_OPERATIONS = 4 };

static void name_operations(tn_text *name, const tn_node *node, int *named) {
  for (int n = 0; node->regions[0] && n < node->regions[0]->nodes.count; n++)
    name_operations(name, node->regions[0]->nodes.items[n], named);
  if (node->regions[0] || node->op == TN_OP_CONST || node->op == TN_OP_RESHAPE) return;
  if ((*named)++ < MAX_NAMED_OPERATIONS) tn_text_printf(name, "_%s", tn_ops[node->op].name);
}

static const tn_plan *general_plan(tn_plans plans) {
  return &plans.items[plans.count - 1];
}

// Sets the launch's tasks and scratch memory to those of the first plan that serves.
static void emit_plans(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  if (plan->when) tn_lower_if(l, tn_lower_condition(l, plan->when));
  l->launch.tasks = l->launch.closing_tasks = l->scratch_used = tn_number(l, 0);
  tn_emit_plan(l, plan, box);
  const tn_dim *tasks = l->launch.tasks, *scratch = l->launch.scratch_bytes = l->scratch_used;
  const tn_dim *closing_tasks = l->launch.closing_tasks;
  if (!plan->when) return;
  tn_lower_else(l);
  emit_plans(l, plan + 1, box);
  tn_lower_end(l);
  l->launch.tasks = tn_dim_select(plan->when, tasks, l->launch.tasks);
  l->launch.closing_tasks = tn_dim_select(plan->when, closing_tasks, l->launch.closing_tasks);
  l->launch.scratch_bytes = tn_dim_max(scratch, l->launch.scratch_bytes);
}

static bool may_be_brief(const tn_planner *planner, tn_plans plans) {
  for (int k = 0; k < plans.count; k++)
    if (tn_total(plans.items[k].cycles[TN_SMALL]) < (double)tn_block_size(planner, TN_BRIEF_CYCLES))
      return true;
  return false;
}

tn_launch tn_lower(tn_arena *arena, const tn_lowering_options *options, const tn_node *node) {
  const tn_frame *frame = tn_frame_of(arena, node);
  tn_plans plans = tn_plan_kernel(arena, options, frame);
  tn_lowering l = tn_lower_start(arena, options, frame);
  tn_box whole = tn_whole_box(&tn_kernel_domain(node)->type);
  emit_plans(&l, plans.items, &whole);

  tn_text name = {.arena = arena};
  tn_text_printf(&name, "%s", general_plan(plans)->schedule->name);
  name_operations(&name, node, &(int){0});
  l.launch.kernel = tn_loop_finish(l.b, tn_text_string(&name));
  l.launch.kernel->may_be_brief = may_be_brief(options->planner, plans);
  // A shrunken machine shares small work among threads too.
  l.launch.cycles =
      tn_dim_scale(tn_dim_div(tn_node_cost(node).effort, tn_number(&l, TN_EFFORT_PER_CYCLE)),
                   options->planner->shrink);
  return l.launch;
}

const char *tn_plan_of(tn_arena *arena, const tn_lowering_options *options, const tn_node *node,
                       const char **schedule) {
  tn_plans plans = tn_plan_kernel(arena, options, tn_frame_of(arena, node));
  *schedule = general_plan(plans)->schedule->name;
  tn_text text = {.arena = arena};
  for (int k = 0; k < plans.count; k++) {
    const tn_plan *plan = &plans.items[k];
    tn_text_printf(&text, "%s", tn_plan_name(arena, options->planner, plan));
    if (plan->when) tn_text_printf(&text, " when %s, else ", tn_dim_string(plan->when));
  }
  return tn_text_string(&text);
}
