#include "plan/convolution.h"

#include <math.h>

#include "ir/evaluate/finite.h"
#include "plan/int8.h"

enum { MOST_CANDIDATES = 12 };

// In the planner's scenario.
typedef struct sizes {
  double peak;  // Multiply-adds a cycle.
  double batch, extents[TN_MAX_RANK], positions;
  double taps, groups;
  double channels, filters;  // Of a group.
  double inputs;             // The positions of the input.
  double inside;             // The share of the taps that a direct convolution does not skip.
} sizes;

static double share_along(tn_planner *planner, const tn_node *conv, int axis, double rows) {
  enum { SAMPLES = 16 };
  const tn_attributes *a = &conv->attributes;
  double size = tn_likely_extent(planner, tn_node_input(conv, 0)->type.dims[1 + axis]);
  double count = tn_likely_extent(planner, tn_node_result(conv)->type.dims[1 + axis]);
  double taps =
      tn_likely_extent(planner, tn_node_input(conv, 1)->type.dims[axis + (a->packed ? 2 : 0)]);
  double stride = tn_likely_extent(planner, a->strides.items[axis]), share = 0;
  int samples = (int)fmin(taps, SAMPLES);
  for (int k = 0; k < samples; k++) {
    double start = (k * taps / samples * tn_likely(planner, a->dilations.items[axis])) -
                   tn_likely(planner, a->pads.items[axis]);
    double inside = fmin(count, (size - start) / stride) - fmax(0, -start / stride);
    if (inside > 0) share += fmin(count, inside + rows - 1) / count / samples;
  }
  return share;
}

double tn_share_inside(tn_planner *planner, const tn_node *conv, int rows) {
  double share = 1;
  for (int last = conv->attributes.strides.count - 1, axis = 0; axis <= last; axis++)
    share *= share_along(planner, conv, axis, axis == last ? rows : 1);
  return share;
}

// A signal is usually many times as long as a text, and is strided down long before it gets here.
// But one whose large size is a few frames is a stream's.
static double likely_line(tn_planner *planner, const tn_dim *extent) {
  tn_scenario scenario = planner->scenario;
  planner->scenario = TN_LARGE;
  double least = fmin(fmax(tn_likely(planner, extent), TN_SHORT_LINE), TN_LIKELY_LINE);
  planner->scenario = scenario;
  return fmax(fmin(least, (double)tn_dim_range(extent).high), tn_likely_extent(planner, extent));
}

static sizes sizes_of(tn_planner *planner, const tn_node *conv) {
  const tn_type *weights = &tn_node_input(conv, 1)->type, *result = &tn_node_result(conv)->type;
  int spatial = result->rank - 2;
  sizes s = {tn_fmas_per_cycle(&planner->machine), tn_likely_extent(planner, result->dims[0]),
             .taps = tn_likely_count(planner, weights->dims, spatial),
             .groups = (double)conv->attributes.groups,
             .channels = tn_likely_extent(planner, weights->dims[spatial])};
  s.filters = tn_likely_extent(planner, weights->dims[spatial + 1]) / s.groups;
  s.positions = s.inputs = s.batch;
  s.inside = spatial > 1 ? tn_share_inside(planner, conv, TN_USUAL_TILE_ROWS) : 1;
  for (int axis = 0; axis < spatial; axis++) {
    const tn_dim *extent = result->dims[1 + axis];
    s.extents[axis] = (spatial == 1 ? likely_line : tn_likely_extent)(planner, extent);
    s.positions *= s.extents[axis];
    s.inputs *= s.extents[axis] * tn_likely_extent(planner, conv->attributes.strides.items[axis]);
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

// The multiply-adds of a product in a cycle. Where one vector holds all the filters of a group,
// each needs a load of its own.
static double product_rate(const sizes *s) {
  bool is_lone = in_panels(s->filters) * TN_FMA_PORTS <= s->peak;
  return is_lone ? s->peak * tn_percent(TN_LONE_VECTOR_SPEED) : s->peak;
}

static tn_cycles direct_cycles(const sizes *s) {
  double taps = s->groups * s->taps, weights = taps * s->channels * in_panels(s->filters);
  double pointers = s->groups > 1 ? s->positions * taps * TN_TAP_CYCLES : 0;
  return with_weights(s->positions * s->inside * weights / product_rate(s), pointers,
                      weights * sizeof(float));
}

int tn_group_lanes(const tn_node *conv) {
  const tn_type *weights = &tn_node_input(conv, 1)->type;
  int last = weights->rank - 1;
  for (int lanes = 1; lanes <= TN_PANEL_WIDTH / 2 && (last == 2 || last == 3); lanes *= 2)
    if (tn_dim_is(weights->dims[last - 1], lanes) &&
        tn_dim_is(weights->dims[last], lanes * conv->attributes.groups))
      return lanes == 1 || tn_dtype_is(weights->dtype, TN_FLOAT) ? lanes : 0;
  return 0;
}

bool tn_has_multiplier(const tn_node *conv) {
  const tn_type *weights = &tn_node_input(conv, 1)->type;
  const tn_dim *filters = weights->dims[weights->rank - 1];
  return conv->attributes.groups > 1 && conv->inputs.count == 2 &&
         tn_dim_is(weights->dims[weights->rank - 2], 1) && tn_dim_is_constant(filters) &&
         filters->value > conv->attributes.groups && filters->value >= TN_PANEL_WIDTH &&
         (weights->rank == 3 || weights->rank == 4);
}

static tn_cycles depthwise_cycles(const sizes *s, const tn_node *conv) {
  double terms = s->positions * s->groups * s->taps * s->channels * s->filters;
  // Each input is loaded once and shuffled for every channel of its group.
  if (tn_group_lanes(conv) > 1 && s->groups * s->filters >= TN_PANEL_WIDTH)
    return (tn_cycles){terms / s->peak, .overhead = terms / s->peak};
  if (tn_has_multiplier(
          conv))  // The input is repeated for each filter, and the results interleaved.
    return (tn_cycles){
        terms / s->peak,
        .overhead = (terms / s->peak) + (terms / s->taps * tn_percent(TN_TRANSPOSED_ELEMENT))};
  if (s->channels * s->filters > 1)
    return (tn_cycles){.overhead = terms * tn_percent(TN_GATHERED_TERM)};
  double overhead = conv->attributes.strides.count > 2 ? TN_VOLUME_DEPTHWISE_COST : 1;
  return (tn_cycles){terms / fmin(s->peak, s->groups), .overhead = overhead * terms / s->peak};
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

// Of the input that a result reads along an axis, less the first element.
static int64_t reach_of(const tn_node *conv, int axis) {
  return (tn_node_input(conv, 1)->type.dims[axis]->value - 1) *
         conv->attributes.dilations.items[axis]->value;
}

bool tn_shares_rows(const tn_node *conv) {
  int rows = conv->attributes.strides.count - 2;
  return rows >= 0 && reach_of(conv, rows) > 0 &&
         conv->attributes.strides.items[rows]->value == 1 &&
         conv->attributes.dilations.items[rows]->value == 1;
}

// The input is copied with its halo, in vectors if it has planes already.
static tn_cycles planar_cycles(const sizes *s, const tn_node *conv,
                               tn_convolution_freedom freedom) {
  int last = conv->attributes.strides.count - 1;
  double lanes = s->peak / TN_FMA_PORTS, width = s->extents[last];
  double stride = (double)conv->attributes.strides.items[last]->value, halo = 1;
  double pitch = width + ((double)reach_of(conv, last) / stride);
  for (int axis = 0; axis < last; axis++)
    halo *= 1 + ((double)reach_of(conv, axis) / (axis == last - 1 ? TN_USUAL_PLANAR_ROWS : 1));
  // A tile has several vectors, which stay within one image.
  double line = s->positions / s->batch * (last ? pitch / width : 1);
  double vectors = s->batch * s->groups * ceil(line / lanes / TN_FMA_LATENCY) * TN_FMA_LATENCY;
  double steps = vectors * s->taps * s->channels *
                 fmax(tn_percent(TN_UNALIGNED_LOAD), s->filters / TN_FMA_PORTS);
  if (tn_shares_rows(conv)) {
    vectors = s->groups * s->positions / width * ceil(width / lanes);
    // A tile loads a vector for each of its rows, and one more for each tap below.
    double loads =
        (1.0 / (TN_FMA_LATENCY * TN_FMA_PORTS)) + (1 / (double)(reach_of(conv, last - 1) + 1));
    steps = fmin(steps, vectors * s->taps * s->channels *
                            fmax(loads * tn_percent(TN_UNALIGNED_LOAD), s->filters / TN_FMA_PORTS));
  }
  double by_line = (TN_PLANAR_VECTOR_CYCLES / lanes) + (TN_PLANAR_LINE_CYCLES / pitch);
  double read = by_line + (freedom.reads_planes ? fmin((stride - 1) * by_line, TN_GATHER_CYCLES)
                                                : TN_GATHER_CYCLES);
  if (!freedom.reads_planes && s->channels >= TN_PANEL_WIDTH)
    read = tn_percent(TN_TRANSPOSED_ELEMENT);
  double written = freedom.writes_planes ? by_line : TN_SCATTER_CYCLES;
  return (tn_cycles){steps, steps * tn_percent(TN_EXPOSED_LOADS),
                     s->groups * ((s->inputs * halo * s->channels * read) +
                                  (s->positions * s->filters * written))};
}

// A single channel is in both layouts at once.
static double transposing_cycles(double positions, double channels) {
  if (channels <= 1) return 0;
  return positions * channels *
         (channels < TN_PANEL_WIDTH ? TN_GATHER_CYCLES : tn_percent(TN_TRANSPOSED_ELEMENT));
}

// The tiles of a form, along the axes that the convolution has.
typedef struct tiling {
  double slices;  // Of a stack, each of which has tasks of its own.
  double tiles;   // In each.
} tiling;

static tiling tiling_of(tn_planner *planner, const sizes *s, const tn_winograd_form *form,
                        const tn_winograd axes[2]) {
  tiling t = {1, s->positions};
  if (tn_is_stack(form)) t.slices = tn_likely_extent(planner, form->result.dims[1]);
  for (int axis = 0; axis < 2; axis++) {
    double extent = form->result.rank == 3 && axis
                        ? s->extents[0]
                        : tn_likely_extent(planner, tn_winograd_extent(&form->result, axis));
    double dilation = (double)axes[axis].dilation;
    t.tiles *= ceil(extent / axes[axis].size / dilation) * dilation / extent;
  }
  t.tiles /= t.slices;
  if (tn_is_stack(form)) t.tiles = ceil(t.tiles / TN_USUAL_TILE_ROWS) * TN_USUAL_TILE_ROWS;
  return t;
}

static tn_cycles form_cycles(tn_planner *planner, const sizes *s, const tn_winograd_form *form,
                             tn_convolution_plan plan) {
  tn_winograd axes[2];
  tn_winograd_for(form, plan.tile, axes);
  tiling t = tiling_of(planner, s, form, axes);
  double planes = axes[0].span * axes[1].span, tiles = t.slices * t.tiles;
  double stack = tn_is_stack(form) ? (double)form->axes[0].taps : 1;
  double channels = tn_likely_extent(planner, form->input.dims[form->input.rank - 1]),
         filters = s->groups * s->filters;
  double weights = planes * stack * channels * in_panels(s->filters),
         bytes = weights * sizeof(float);
  double arithmetic = tiles * weights / product_rate(s);
  double moved = tiles * planes * (channels + filters) / s->peak;
  bool is_image = axes[0].span > 1 && axes[1].span > 1;
  if (plan.algorithm == TN_WINOGRAD)
    return with_weights(arithmetic,
                        moved * (is_image ? TN_WINOGRAD_IMAGE_COST : TN_WINOGRAD_LINE_COST), bytes);
  moved = tiles * planes * (in_panels(channels) + in_panels(filters)) / s->peak;
  tn_cycles cycles = with_weights(
      arithmetic, moved * (is_image ? TN_FUSED_WINOGRAD_IMAGE_COST : TN_FUSED_WINOGRAD_LINE_COST),
      bytes);
  cycles.overhead += arithmetic * s->groups / channels * TN_FUSED_WINOGRAD_SUM_COST;
  // Each task reads all the weights.
  if (bytes > planner->machine.l2_bytes * tn_percent(TN_FUSED_WINOGRAD_SHARE_OF_L2))
    cycles.memory += t.slices * ceil(t.tiles / TN_USUAL_WINOGRAD_TILES) * bytes /
                     TN_L3_BYTES_PER_CYCLE * tn_percent(TN_EXPOSED_ROUND_TRIP);
  return cycles;
}

int tn_planned_parts(const tn_node *conv, tn_convolution_plan plan,
                     tn_winograd_form parts[TN_MOST_WINOGRAD_PARTS]) {
  tn_winograd_form whole;
  tn_winograd_form_of(conv, &whole);
  parts[0] = whole;
  return plan.in_parts ? tn_winograd_parts(&whole, parts) : 1;
}

static tn_cycles winograd_cycles(tn_planner *planner, const sizes *s, const tn_node *conv,
                                 tn_convolution_plan plan) {
  tn_winograd_form parts[TN_MOST_WINOGRAD_PARTS];
  tn_cycles cycles = {0};
  for (int k = 0, count = tn_planned_parts(conv, plan, parts); k < count; k++)
    tn_add_cycles(&cycles, form_cycles(planner, s, &parts[k], plan), 1);
  return cycles;
}

// A direct result takes a few times the arithmetic, but the planes' weights are the more to read.
int64_t tn_few_winograd_positions(const tn_planner *planner, const tn_winograd w[2]) {
  double taps = w[0].taps * w[1].taps, planes = w[0].span * w[1].span;
  double saved = (planes - taps) * sizeof(float) / TN_L3_BYTES_PER_CYCLE;
  double rate = tn_fmas_per_cycle(&planner->machine) * tn_percent(TN_UNTILED_SPEED);
  return (int64_t)(saved * rate / taps) / planner->shrink;
}

// A block of the input, with its halo, has to fit in memory that each thread can spare. And the
// terms are summed in one chain.
bool tn_suits_planar(const tn_node *conv) {
  enum { MOST_TERMS = 4096, LARGEST_WINDOW = 1 << 18 };
  const tn_attributes *a = &conv->attributes;
  const tn_type *weights = &tn_node_input(conv, 1)->type;
  if (a->packed || weights->dtype != TN_F32 || !a->strides.count ||
      tn_type_static_count(weights) <= 0)
    return false;
  double terms = (double)weights->dims[a->strides.count]->value, window = terms;
  for (int axis = 0; axis < a->strides.count; axis++) {
    const tn_dim *stride = a->strides.items[axis], *dilation = a->dilations.items[axis];
    if (!tn_dim_is_constant(stride) || !tn_dim_is_constant(dilation) || stride->value < 1 ||
        dilation->value < 1)
      return false;
    double taps = (double)weights->dims[axis]->value;
    terms *= taps;
    window *= ((taps - 1) * (double)dilation->value) + (double)stride->value;
  }
  return terms <= MOST_TERMS && window <= LARGEST_WINDOW;
}

static int list_kernels(const tn_winograd_form *form, tn_convolution_freedom freedom, int tile,
                        bool in_parts, tn_convolution_plan *plans) {
  int count = 0;
  if (!tn_is_stack(form)) plans[count++] = (tn_convolution_plan){TN_WINOGRAD, tile, in_parts};
  if (!freedom.may_be_int8)
    plans[count++] = (tn_convolution_plan){TN_FUSED_WINOGRAD, tile, in_parts};
  return count;
}

static int list_plans(const tn_node *conv, tn_convolution_freedom freedom,
                      tn_convolution_plan plans[MOST_CANDIDATES]) {
  int count = 0;
  const tn_value *weights = tn_node_input(conv, 1);
  if (freedom.may_be_int8) {
    plans[count++] = (tn_convolution_plan){.algorithm = TN_INT8};
    freedom.may_transform &= tn_type_static_count(&weights->type) <= TN_MOST_WINOGRAD_QUANTIZED;
  }
  // With a weight that is not finite, every tile would be computed directly.
  tn_winograd_form form, parts[TN_MOST_WINOGRAD_PARTS];
  if (freedom.may_transform && tn_winograd_form_of(conv, &form) && tn_is_finite_constant(weights)) {
    for (int tile = TN_LARGEST_WINOGRAD_TILE; tile > 1; tile--)
      if (tn_winograd_fits(&form, tile))
        count += list_kernels(&form, freedom, tile, false, plans + count);
    if (!freedom.may_be_int8 && tn_winograd_parts(&form, parts) > 1)
      count += list_kernels(&form, freedom, TN_LARGEST_WINOGRAD_TILE, true, plans + count);
  }
  plans[count++] = (tn_convolution_plan){.algorithm = TN_DIRECT};
  if (conv->attributes.groups > 1)
    plans[count++] = (tn_convolution_plan){.algorithm = TN_DEPTHWISE};
  if (freedom.may_be_planar && tn_suits_planar(conv))
    plans[count++] = (tn_convolution_plan){.algorithm = TN_PLANAR};
  return count;
}

static tn_candidate weigh(tn_planner *planner, const tn_node *conv, tn_convolution_freedom freedom,
                          tn_convolution_plan plan) {
  static const char *const names[] = {[TN_DIRECT] = "algorithm=direct",
                                      [TN_DEPTHWISE] = "algorithm=depthwise",
                                      [TN_PLANAR] = "algorithm=planar",
                                      [TN_WINOGRAD] = "algorithm=winograd kernels=3",
                                      [TN_FUSED_WINOGRAD] = "algorithm=winograd kernels=1",
                                      [TN_INT8] = "algorithm=int8"};
  tn_candidate candidate = {.name = names[plan.algorithm]};
  if (plan.tile && tn_wants_names(planner))
    candidate.name = tn_arena_format(planner->graph->arena, "%s tile=%d%s", candidate.name,
                                     plan.tile, plan.in_parts ? " in-parts" : "");
  for (tn_scenario scenario = 0; scenario < TN_SCENARIOS; scenario++) {
    planner->scenario = scenario;
    sizes s = sizes_of(planner, conv);
    tn_cycles *cycles = &candidate.cycles[scenario];
    switch (plan.algorithm) {
      case TN_DIRECT: *cycles = direct_cycles(&s); break;
      case TN_DEPTHWISE: *cycles = depthwise_cycles(&s, conv); break;
      case TN_PLANAR: *cycles = planar_cycles(&s, conv, freedom); continue;
      case TN_WINOGRAD:
      case TN_FUSED_WINOGRAD: *cycles = winograd_cycles(planner, &s, conv, plan); break;
      case TN_INT8: *cycles = int8_cycles(planner, &s, conv); break;
    }
    // These have the channels last.
    if (freedom.reads_planes)
      cycles->overhead += transposing_cycles(s.inputs, s.groups * s.channels);
    if (freedom.writes_planes)
      cycles->overhead += transposing_cycles(s.positions, s.groups * s.filters);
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
  for (int k = 0; k < count; k++) candidates[k] = weigh(planner, conv, freedom, plans[k]);
  const tn_convolution_plan *plan = &plans[tn_choose(planner, conv, candidates, count).items[0]];
  *tn_map_place(&planner->convolutions, id, sizeof *id) =
      tn_arena_copy(planner->graph->arena, plan, sizeof *plan);
  return *plan;
}
