// -O0: scalar loops in one task.
#include "codegen/schedules/schedule.h"

static void offer(tn_planning *p) {
  if (!tn_may_optimize(p) && !tn_joins_kernels(p->frame->node)) tn_offer_plan(p, (tn_plan){0});
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  (void)plan;
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_tasks(l, tn_number(l, 1));
  for (int axis = 0; axis < box->rank; axis++) index[axis] = tn_lower_for_all(l, box->size[axis]);
  tn_box_locate(box, 0, box->rank, index);
  tn_lower_store_result(l, index, tn_lower_element(l, l->root, index));
  for (int open = 0; open <= box->rank; open++) tn_lower_end(l);
}

const tn_schedule tn_plain_schedule = {"plain", offer, tn_effort_cycles, emit, .competes = false};
