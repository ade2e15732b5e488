// For a result whose last axis is four bytes, as a quantized image's colours are once they are
// padded to a lane. A vector runs along the pixels, and each colour is shifted into its place.
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

// The pixels are the axes from `plan->axis` on.
static const tn_dim *pixels_of(const tn_plan *plan, const tn_box *box) {
  return tn_dim_product(box->size[0]->pool, box->size + plan->axis, box->rank - 1 - plan->axis);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  tn_loop_builder *b = l->b;
  int last = box->rank - 1;
  const tn_dim *pixels = pixels_of(plan, box), *task[2], *index[TN_MAX_RANK];
  const tn_dim *counts[] = {tn_dim_product(l->graph->dims, box->size, plan->axis),
                            tn_dim_ceil_div(pixels, plan->nc)};
  tn_lower_for_task_grid(l, counts, 2, task);
  tn_index_unflatten(box->size, plan->axis, task[0], index);
  for (int axis = plan->axis; axis <= last; axis++) index[axis] = tn_number(l, 0);
  tn_ref start = tn_lower_address(l, TN_U8, tn_locate_result(l->frame, index));
  for (tn_sweep s = {pixels, plan->nr, .part = task[1], .part_size = plan->nc->value};
       tn_sweep_next(l, &s);) {
    tn_index_unflatten(box->size + plan->axis, last - plan->axis, s.index, index + plan->axis);
    tn_ref lanes = tn_loop_bits(b, TN_U32, 0);
    for (int k = 0; k < TN_LANE_BYTES; k++) {
      index[last] = tn_number(l, k);
      tn_ref colour = tn_loop_bitcast(b, tn_lower_element(l, l->root, index), TN_U8);
      colour = tn_loop_binary(b, TN_LOOP_SHL, tn_loop_convert(b, colour, TN_U32),
                              tn_loop_bits(b, TN_U32, (int64_t)8 * k));
      lanes = tn_loop_binary(b, TN_LOOP_OR, lanes, colour);
    }
    tn_lower_store(l, start, s.index, lanes);
  }
  tn_lower_end(l);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_cycles cycles = tn_effort_cycles(p, plan);
  cycles.overhead = tn_likely_count(p->planner, p->box.size, plan->axis) * TN_LOOP_CYCLES;
  return cycles;
}

// Only where a map would gather, and this would not.
static void offer(tn_planning *p) {
  const tn_value *result = p->frame->body.result;
  int last = p->box.rank - 1;
  if (!p->offers.count || !tn_is_hindered(p->offers.items[0].hurdles) || last < 1 ||
      !tn_is_byte(result) || p->offers.items[0].schedule != &tn_map_schedule || p->is_stage ||
      !tn_dim_is(p->box.size[last], TN_LANE_BYTES) || p->frame->results->position)
    return;
  int lanes = p->planner->machine.vector_bytes / TN_LANE_BYTES;
  tn_plan plan = {.nr = lanes,
                  .nc = tn_dim_scale(tn_planned_block(p, TN_TASK_ELEMENTS / lanes), lanes)};
  for (plan.axis = last - 1; plan.axis >= 0 && !tn_is_hindered(tn_count_hurdles(p, &plan));
       plan.axis--)
    tn_offer_plan(p, plan);
}

const tn_schedule tn_pixels_schedule = {"pixels", offer, cost, emit, .competes = true};
