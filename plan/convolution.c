#include "plan/convolution.h"

#include <math.h>

#include "ir/graph/winograd.h"
#include "plan/int8.h"

enum { MOST_CANDIDATES = 5 };

// In the planner's scenario.
typedef struct sizes {
  double peak;  // Multiply-adds a cycle.
  double batch, extents[TN_MAX_RANK], positions;
  double taps, groups;
  double channels, filters;  // Of a group.
} sizes;

static sizes sizes_of(tn_planner *planner, const tn_node *conv) {
  const tn_type *weights = &tn_node_input(conv, 1)->type, *result = &tn_node_result(conv)->type;
  int spatial = result->rank - 2;
  sizes s = {tn_fmas_per_cycle(&planner->machine), tn_likely_extent(planner, result->dims[0]),
             .taps = tn_likely_count(planner, weights->dims, spatial),
             .groups = (double)conv->attributes.groups,
             .channels = tn_likely_extent(planner, weights->dims[spatial])};
  s.filters = tn_likely_extent(planner, weights->dims[spatial + 1]) / s.groups;
  s.positions = s.batch;
  for (int axis = 0; axis < spatial; axis++) {
    const tn_dim *extent = result->dims[1 + axis];
    // A signal may be many times as long as a text, and is strided down long before it gets here.
    double least = spatial == 1 ? fmin(TN_LIKELY_LINE, (double)tn_dim_range(extent).high) : 1;
    s.extents[axis] = fmax(least, tn_likely_extent(planner, extent));
    s.positions *= s.extents[axis];
  }
  return s;
}

static double in_panels(double columns) {
  return ceil(columns / TN_PANEL_WIDTH) * TN_PANEL_WIDTH;
}

// Weights come from memory, and few positions cannot hide that.
static tn_cycles with_weights(double arithmetic, double overhead, double weight_bytes) {
  double memory = weight_bytes / TN_MEMORY_BYTES_PER_CYCLE;
  return (tn_cycles){arithmetic, fmax(memory - arithmetic, memory * tn_percent(TN_EXPOSED_TRAFFIC)),
                     overhead};
}

static tn_cycles direct_cycles(const sizes *s) {
  double taps = s->groups * s->taps, weights = taps * s->channels * in_panels(s->filters);
  double pointers = s->groups > 1 ? s->positions * taps * TN_TAP_CYCLES : 0;
  return with_weights(s->positions * weights / s->peak, pointers, weights * sizeof(float));
}

static tn_cycles depthwise_cycles(const sizes *s) {
  double terms = s->positions * s->groups * s->taps * s->channels * s->filters;
  if (s->channels * s->filters > 1)
    return (tn_cycles){.overhead = terms * tn_percent(TN_GATHERED_TERM)};
  return (tn_cycles){terms / fmin(s->peak, s->groups), .overhead = terms / s->peak};
}

static tn_cycles int8_cycles(const tn_planner *planner, const sizes *s, const tn_node *conv) {
  bool has_dot = planner->machine.instructions & (TN_DOT_U8S8 | TN_DOT_S8S8);
  double speed = s->peak * tn_percent(has_dot ? TN_INT8_SPEED_WITH_DOT : TN_INT8_SPEED);
  tn_int8_form form = tn_int8_form_of(conv);
  if (form.is_depthwise)
    return (tn_cycles){.arithmetic = s->positions * s->groups * s->taps / s->peak};
  double terms =
      s->taps * (double)form.groups * ceil((double)form.channels / TN_LANE_BYTES) * TN_LANE_BYTES;
  double weights = terms * in_panels((double)form.filters);
  // The other algorithms have to dequantize their input first.
  double moved = terms - (s->groups * s->channels * TN_DEQUANTIZING_COST);
  return with_weights(s->positions * weights / speed,
                      s->positions * fmax(0, moved) * TN_INT8_PACKING_COST / s->peak, weights);
}

static tn_cycles winograd_cycles(const sizes *s, const tn_node *conv, int tile) {
  tn_winograd axes[2];
  tn_winograd_for(conv, tile, axes);
  int spatial = conv->attributes.strides.count;
  double planes = axes[0].span * axes[1].span, tiles = s->batch;
  for (int axis = 0; axis < spatial; axis++) {
    const tn_winograd *w = &axes[axis + 2 - spatial];
    tiles *= ceil(s->extents[axis] / (double)(w->size * w->dilation)) * (double)w->dilation;
  }
  double weights = planes * s->channels * in_panels(s->filters);
  int cost = axes[0].span > 1 && axes[1].span > 1 ? TN_WINOGRAD_IMAGE_COST : TN_WINOGRAD_LINE_COST;
  return with_weights(tiles * weights / s->peak,
                      tiles * planes * (s->channels + s->filters) * cost / s->peak,
                      weights * sizeof(float));
}

static int list_plans(const tn_node *conv, tn_convolution_freedom freedom,
                      tn_convolution_plan plans[MOST_CANDIDATES]) {
  int count = 0;
  if (freedom.may_be_int8) {
    plans[count++] = (tn_convolution_plan){.algorithm = TN_INT8};
    freedom.may_transform &=
        tn_type_static_count(&tn_node_input(conv, 1)->type) <= TN_MOST_WINOGRAD_QUANTIZED;
  }
  for (int tile = TN_LARGEST_WINOGRAD_TILE; freedom.may_transform && tile > 1; tile--)
    if (tn_winograd_can_do(conv, tile)) plans[count++] = (tn_convolution_plan){TN_WINOGRAD, tile};
  plans[count++] = (tn_convolution_plan){.algorithm = TN_DIRECT};
  if (conv->attributes.groups > 1)
    plans[count++] = (tn_convolution_plan){.algorithm = TN_DEPTHWISE};
  return count;
}

static tn_candidate weigh(tn_planner *planner, const tn_node *conv, tn_convolution_plan plan) {
  static const char *const names[] = {[TN_DIRECT] = "algorithm=direct",
                                      [TN_DEPTHWISE] = "algorithm=depthwise",
                                      [TN_WINOGRAD] = "algorithm=winograd",
                                      [TN_INT8] = "algorithm=int8"};
  tn_candidate candidate = {.name = names[plan.algorithm]};
  if (plan.tile && tn_wants_names(planner))
    candidate.name =
        tn_arena_format(planner->graph->arena, "%s tile=%d", candidate.name, plan.tile);
  for (tn_scenario scenario = 0; scenario < TN_SCENARIOS; scenario++) {
    planner->scenario = scenario;
    sizes s = sizes_of(planner, conv);
    tn_cycles *cycles = &candidate.cycles[scenario];
    switch (plan.algorithm) {
      case TN_DIRECT: *cycles = direct_cycles(&s); break;
      case TN_DEPTHWISE: *cycles = depthwise_cycles(&s); break;
      case TN_WINOGRAD: *cycles = winograd_cycles(&s, conv, plan.tile); break;
      case TN_INT8: *cycles = int8_cycles(planner, &s, conv); break;
    }
  }
  planner->scenario = TN_USUAL;
  return candidate;
}

tn_convolution_plan tn_plan_convolution(tn_planner *planner, const tn_node *conv,
                                        tn_convolution_freedom freedom) {
  const int *id = &tn_node_result(conv)->id;
  const tn_convolution_plan *known = tn_map_get(&planner->convolutions, id, sizeof *id);
  if (known) return *known;
  tn_convolution_plan plans[MOST_CANDIDATES];
  tn_candidate candidates[MOST_CANDIDATES];
  int count = list_plans(conv, freedom, plans);
  for (int k = 0; k < count; k++) candidates[k] = weigh(planner, conv, plans[k]);
  const tn_convolution_plan *plan = &plans[tn_choose(planner, conv, candidates, count).items[0]];
  *tn_map_place(&planner->convolutions, id, sizeof *id) =
      tn_arena_copy(planner->graph->arena, plan, sizeof *plan);
  return *plan;
}

bool tn_prefers_winograd(const tn_node *conv) {
  if (!tn_suits_winograd(conv)) return false;
  tn_planner *planner = tn_planner_create(tn_node_result(conv)->region->graph,
                                          tn_machine_of(TN_TARGET_X86_64_V3), NULL);
  return tn_plan_convolution(planner, conv, (tn_convolution_freedom){true, true}).algorithm ==
         TN_WINOGRAD;
}
