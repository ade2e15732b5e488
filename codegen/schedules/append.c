// For an append or a store to a KV cache. What is kept lies in the result's memory already, so only
// the added part is stored. A task is one row of that.
#include "codegen/schedules/schedule.h"
#include "ir/graph/kv_cache.h"

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  (void)whole;
  const tn_node *append = plan->anchor;
  const tn_value *added = tn_kv_cache_added(append);
  int last = added->type.rank - 1, axis = (int)append->attributes.axis;
  const tn_dim *index[TN_MAX_RANK], *stored[TN_MAX_RANK];
  tn_lower_for_task_grid(l, added->type.dims, last, index);
  int lanes = tn_sweep_lanes(l->options, added->type.dims[last]);
  if (lanes > TN_PANEL_WIDTH) lanes = TN_PANEL_WIDTH;  // A longer vector would span two panels.
  for (tn_sweep s = tn_sweep_all(added->type.dims[last], lanes); tn_sweep_next(l, &s);) {
    index[last] = s.index;
    for (int k = 0; k <= last; k++) stored[k] = index[k];
    stored[axis] = tn_dim_add(index[axis], tn_kv_cache_kept(append));
    tn_lower_store_result(l, stored, tn_lower_element(l, added, index));
  }
  tn_lower_end(l);
}

static void offer(tn_planning *p) {
  const tn_node *append = tn_root_made_by(p, TN_OP_APPEND);
  if (!append) append = tn_root_made_by(p, TN_OP_STORE);
  if (append) tn_offer_plan(p, (tn_plan){.anchor = append});
}

const tn_schedule tn_append_schedule = {"append", offer, tn_effort_cycles, emit, .competes = false};
