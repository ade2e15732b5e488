// For a depthwise convolution. One vector of channels walks along `mr` rows at once, so each pixel
// comes from beyond L1 little more than once, and only columns are tested against the border.
// codegen/depthwise/ has the loops.
#include <math.h>

#include "base/values/element.h"
#include "codegen/depthwise/walk.h"
#include "codegen/schedules/depthwise.h"
#include "ir/graph/int8.h"
#include "plan/convolution.h"

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  tn_emit_walks(l, plan, box, tn_conv_fill(plan->anchor) ? tn_walk_int8 : tn_walk_floats);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_planner *planner = p->planner;
  tn_walk w = tn_describe_walk(p->arena, plan);
  const tn_dim *const *size = p->box.size;
  double walks = tn_likely_extent(planner, size[0]) *
                 (w.across > 1 ? tn_likely_blocks(planner, size[1], plan->mr) : 1) *
                 tn_likely_blocks(planner, size[w.across + 1], plan->nr);
  double columns = walks * tn_likely_extent(planner, size[w.across]);
  double each = (tn_conv_fill(w.conv) ? tn_int8_column_cycles : tn_float_column_cycles)(
      &w, &planner->machine);
  double bytes =
      (double)w.reaches.count * plan->nr * tn_dtype_size(tn_node_input(w.conv, 0)->type.dtype);
  tn_cycles cycles = {
      columns * each, columns * bytes / TN_L2_BYTES_PER_CYCLE * tn_percent(TN_EXPOSED_TRAFFIC),
      walks * ((w.filter_rows * w.taps) + (w.reaches.count * TN_TAP_CYCLES) + TN_TILE_CYCLES)};
  double copies = plan->mr * fmax(1, (double)plan->nr / TN_PANEL_WIDTH);
  cycles.overhead += tn_total(cycles) * copies * tn_percent(TN_UNROLLED_PIXEL_LOSS);
  return cycles;
}

// Of the weights' magnitudes. Infinity unless they are constants, and finite.
static double largest_weight(const tn_planning *p, const tn_value *weights) {
  const void *all = tn_constant_elements(p->frame, weights);
  double largest = all ? 0 : INFINITY;
  for (int64_t k = 0, count = tn_type_static_count(&weights->type); all && k < count; k++) {
    double size = fabs(tn_element_as_double(weights->type.dtype, all, k));
    if (!(size <= largest)) largest = isnan(size) ? INFINITY : size;
  }
  return largest;
}

// The terms that one dot product can take.
static int terms_in_lane(const tn_planning *p, const tn_value *weights) {
  unsigned has = p->planner->machine.instructions;
  if (weights->type.dtype == TN_I8 &&
      (has & (TN_DOT_U8S8 | TN_DOT_S8S8) ||
       (has & TN_DOT_SMALL && 2 * UINT8_MAX * largest_weight(p, weights) <= INT16_MAX)))
    return TN_LANE_BYTES;
  return has & TN_DOT_I16 ? 2 : 1;
}

static void offer_rows(tn_planning *p, tn_plan plan) {
  const tn_node *conv = plan.anchor;
  int64_t taps = tn_type_static_count(&tn_node_input(conv, 1)->type) / conv->attributes.groups;
  int64_t most = p->box.rank > 3 ? tn_dim_range(p->box.size[1]).high : 1;
  if (plan.nr > conv->attributes.groups) return;
  if (!p->is_stage) {
    plan.mc = tn_planned_block(p, TN_SLIDING_COLUMNS);
    plan.nc = tn_dim_scale(tn_planned_block(p, TN_SLIDING_CHANNELS / plan.nr), plan.nr);
  }
  for (plan.mr = TN_MOST_WALKED_ROWS; plan.mr >= 1; plan.mr--)
    if ((plan.mr <= most || plan.mr == 1) && taps * plan.mr <= TN_DEPTHWISE_CODE)
      tn_offer_plan(p, plan);
}

static void offer(tn_planning *p) {
  tn_plan plan = {.anchor = tn_depthwise_anchor(p)};
  if (!plan.anchor || tn_group_lanes(plan.anchor) > 1 ||
      !tn_stride_of(p->frame, tn_node_input(plan.anchor, 0), p->box.rank - 2))
    return;
  const tn_value *weights = tn_node_input(plan.anchor, 1);
  if (tn_conv_fill(plan.anchor)) {
    plan.kr = terms_in_lane(p, weights);
    plan.nr = p->planner->machine.vector_bytes / TN_LANE_BYTES;
    while (plan.nr > plan.anchor->attributes.groups) plan.nr /= 2;
    offer_rows(p, plan);
  } else if (weights->type.dtype == TN_F32 && isfinite(largest_weight(p, weights))) {
    for (plan.nr = TN_PANEL_WIDTH; plan.nr <= 2 * TN_PANEL_WIDTH; plan.nr *= 2) {
      plan.kc = NULL;
      offer_rows(p, plan);
      plan.kc = tn_planned_number(p, 1);
      offer_rows(p, plan);
    }
  }
}

const tn_schedule tn_sliding_schedule = {"sliding", offer, cost, emit, .competes = true};
