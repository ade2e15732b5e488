// For a convolution that is marked `planar`. Its vectors run along the pixels of one channel, so
// they are full however few filters a group has. A task is `mc` rows of `nc` pixels of one group:
//
//   1. Their input, with its halo and its zero padding, is copied into one plane for each channel.
//   2. A tap is then a fixed distance within a plane, whatever the row. So a tile of `mr` filters
//      and `nr` pixels runs through all the rows as one line, and ignores their ends.
//   3. The rows of each filter go through the epilogue.
//
// With a stride, the pixels of each phase get a plane of their own, in which the stride is 1.
//
// With `rows_inside`, the vectors of a tile lie one below another. Each then takes over the pixels
// of the one below for its next tap, which leaves one load for a whole column of multiply-adds.
#include <math.h>

#include "codegen/emit/lanes.h"
#include "codegen/gemm/tile.h"
#include "ir/analysis/index_map.h"
#include "plan/convolution.h"

// A spatial axis.
typedef struct axis {
  int64_t taps, stride, dilation;
  int64_t phases, halo;             // The latter in each phase.
  const tn_dim *block;              // The results of a task.
  const tn_dim *step, *phase_step;  // In elements of scratch memory.
  const tn_dim *first, *count;      // Of the task's results.
} axis;

typedef struct planar {
  tn_lowering *l;
  const tn_plan *plan;
  const tn_value *x, *weights, *result;
  int rank;            // Of space.
  int lanes, vectors;  // Of a tile.
  int unrolled;        // The axis along which those lie.
  axis axes[TN_MAX_RANK];
  int64_t channels, filters;  // Of a group.
  const tn_dim *plane, *channel_step;
  const tn_dim *image, *group;
  tn_ref input, sums;
} planar;

static const tn_dim *rounded_up(const tn_dim *size, int64_t unit) {
  return tn_dim_scale(tn_dim_ceil_div(size, tn_dim_constant(size->pool, unit)), unit);
}

// The blocks are the plan's, or 1 where it has none yet.
static planar describe(const tn_plan *plan, const tn_machine *machine) {
  const tn_node *conv = plan->anchor;
  const tn_attributes *a = &conv->attributes;
  planar c = {NULL,
              plan,
              tn_node_input(conv, 0),
              tn_node_input(conv, 1),
              tn_node_result(conv),
              .rank = a->strides.count};
  const tn_dim *const *filter = c.weights->type.dims, *one = tn_dim_constant(filter[0]->pool, 1);
  c.channels = filter[c.rank]->value;
  c.filters = filter[c.rank + 1]->value / a->groups;
  c.lanes = machine->vector_bytes / (int)sizeof(float);
  c.vectors = plan->nr / c.lanes;
  c.unrolled = c.rank - 1 - plan->rows_inside;
  c.plane = one;
  for (int k = c.rank - 1; k >= 0; k--) {
    axis *own = &c.axes[k];
    *own = (axis){filter[k]->value, a->strides.items[k]->value, a->dilations.items[k]->value,
                  .step = c.plane};
    int64_t reach = (own->taps - 1) * own->dilation;
    own->phases = reach < own->stride ? reach + 1 : own->stride;
    own->halo = reach / own->stride;
    own->block = k == c.rank - 1 ? plan->nc : k == c.rank - 2 ? plan->mc : NULL;
    if (!own->block) own->block = one;
    const tn_dim *length = tn_dim_offset(own->block, own->halo);
    c.plane = tn_dim_mul(c.plane, k > c.unrolled ? rounded_up(length, TN_PANEL_WIDTH) : length);
  }
  // An odd number of cache lines, with room for a last tile to overhang.
  const tn_dim *pairs = tn_dim_ceil_div(tn_dim_offset(c.plane, plan->nr),
                                        tn_dim_scale(one, (int64_t)2 * TN_PANEL_WIDTH));
  c.channel_step = c.plane = tn_dim_scale(tn_dim_offset(tn_dim_scale(pairs, 2), 1), TN_PANEL_WIDTH);
  for (int k = c.rank - 1; k >= 0; k--) {
    c.axes[k].phase_step = c.channel_step;
    c.channel_step = tn_dim_scale(c.channel_step, c.axes[k].phases);
  }
  return c;
}

static tn_ref at(const planar *c, tn_ref start, const tn_dim *position) {
  return tn_loop_offset(c->l->b, start, tn_lower_dim(c->l, position), sizeof(float));
}

static tn_ref zeros(tn_lowering *l, int lanes) {
  return tn_loop_splat(l->b, tn_loop_float(l->b, TN_F32, 0), lanes);
}

// ---- The input

// Where x is read for a position within the task's planes.
static const tn_dim *source_of(const planar *c, int k, const tn_dim *phase,
                               const tn_dim *position) {
  const axis *own = &c->axes[k];
  return tn_dim_sub(tn_dim_add(tn_dim_scale(tn_dim_add(own->first, position), own->stride), phase),
                    c->plan->anchor->attributes.pads.items[k]);
}

static const tn_dim *length_of(const axis *own) {
  return tn_dim_offset(own->count, own->halo);
}

// Zero in the padding.
static tn_ref read_input(const planar *c, const tn_dim *const *index) {
  tn_lowering *l = c->l;
  tn_type space = {.rank = c->rank};
  for (int k = 0; k < c->rank; k++) space.dims[k] = c->x->type.dims[1 + k];
  tn_ref is_inside = tn_lower_condition(l, tn_index_inside(l->graph->dims, &space, index + 1));
  tn_ref zero = zeros(l, l->lanes.count), vector = tn_loop_variable(l->b, zero);
  tn_ref outer_mask = tn_lower_where(l, is_inside);
  tn_loop_set(l->b, vector,
              tn_loop_select(l->b, is_inside, tn_lower_element(l, c->x, index), zero));
  tn_lower_end_where(l, outer_mask);
  return tn_loop_get(l->b, vector);
}

// A line of a plane is written in whole vectors, since the next is written later.
static void copy_line(const planar *c, const tn_dim **index, const tn_dim *phase, tn_ref line) {
  tn_lowering *l = c->l;
  for (tn_sweep s = tn_sweep_all(length_of(&c->axes[c->rank - 1]), TN_PANEL_WIDTH);
       tn_sweep_next(l, &s);) {
    index[c->rank] = source_of(c, c->rank - 1, phase, s.index);
    tn_ref vector = read_input(c, index);
    l->lanes.mask = 0;
    tn_lower_store(l, line, s.index, vector);
  }
}

// Lines that are whole vectors can be written column by column, with the same masks for each.
static void copy_columns(const planar *c, const tn_dim **index, const tn_dim *phase, tn_ref plane) {
  tn_lowering *l = c->l;
  const axis *rows = &c->axes[c->unrolled];
  for (tn_sweep s = tn_sweep_all(length_of(&rows[1]), TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    const tn_dim *row = tn_lower_for_all(l, length_of(rows));
    index[c->rank - 1] = source_of(c, c->unrolled, tn_number(l, 0), row);
    index[c->rank] = source_of(c, c->rank - 1, phase, s.index);
    tn_ref vector = read_input(c, index);
    l->lanes.mask = 0;
    tn_lower_store(l, at(c, plane, tn_dim_mul(row, rows->step)), s.index, vector);
    tn_lower_end(l);
  }
}

// Likewise for all the channels, from an input that has those side by side.
static void transpose_lines(const planar *c, const tn_dim **index, const tn_dim *phase,
                            tn_ref lines, tn_ref square) {
  tn_lowering *l = c->l;
  const tn_dim *side = tn_number(l, TN_PANEL_WIDTH), *channels = tn_number(l, c->channels);
  const tn_dim *first = tn_dim_mul(
      tn_lower_for_all(l, tn_dim_ceil_div(length_of(&c->axes[c->rank - 1]), side)), side);
  const tn_dim *part = tn_lower_for_all(l, tn_dim_ceil_div(channels, side)),
               *pixel = tn_lower_for_all(l, side);
  index[c->rank] = source_of(c, c->rank - 1, phase, tn_dim_add(first, pixel));
  for (tn_sweep s = {channels, TN_PANEL_WIDTH, .part = part, .part_size = TN_PANEL_WIDTH};
       tn_sweep_next(l, &s);) {
    index[c->rank + 1] = tn_dim_add(tn_dim_mul(c->group, channels), s.index);
    tn_ref vector = read_input(c, index);
    l->lanes.mask = 0;
    tn_lower_store(l, at(c, square, tn_dim_mul(pixel, side)), l->lanes.lane, vector);
  }
  tn_lower_end(l);
  tn_transpose_square(l, TN_F32, square);
  const tn_dim *k = tn_lower_for(l, side, tn_number(l, 0),
                                 tn_dim_min(side, tn_dim_sub(channels, tn_dim_mul(part, side))));
  const tn_dim *channel = tn_dim_add(tn_dim_mul(part, side), k);
  tn_loop_store(l->b, at(c, lines, tn_dim_add(tn_dim_mul(channel, c->channel_step), first)),
                tn_loop_load(l->b, TN_F32, TN_PANEL_WIDTH, at(c, square, tn_dim_mul(k, side)), 0),
                0);
  for (int open = 0; open < 3; open++) tn_lower_end(l);
}

// `square` is 0, or stack memory in which the channels are to be transposed.
static void copy_input(const planar *c, tn_ref square) {
  tn_lowering *l = c->l;
  const tn_dim *index[TN_MAX_RANK] = {c->image}, *phase = NULL;
  bool by_columns = c->plan->rows_inside && !square;
  const tn_dim *channel = tn_lower_for_all(l, tn_number(l, square ? 1 : c->channels));
  const tn_dim *start = tn_dim_mul(channel, c->channel_step);
  index[c->rank + 1] = tn_dim_add(tn_dim_scale(c->group, c->channels), channel);
  for (int k = 0; k < c->rank; k++) {
    const axis *own = &c->axes[k];
    phase = tn_lower_for_all(l, tn_number(l, own->phases));
    start = tn_dim_add(start, tn_dim_mul(phase, own->phase_step));
    if (k == c->rank - 1) break;
    const tn_dim *position =
        tn_lower_for_all(l, by_columns && k == c->unrolled ? tn_number(l, 1) : length_of(own));
    index[1 + k] = source_of(c, k, phase, position);
    start = tn_dim_add(start, tn_dim_mul(position, own->step));
  }
  if (square) {
    transpose_lines(c, index, phase, at(c, c->input, start), square);
  } else if (by_columns) {
    copy_columns(c, index, phase, at(c, c->input, start));
  } else {
    copy_line(c, index, phase, at(c, c->input, start));
  }
  for (int open = 0; open < 2 * c->rank; open++) tn_lower_end(l);
}

// ---- The sums

static const tn_dim *distance_of(const axis *own, const tn_dim *tap) {
  const tn_dim *reach = tn_dim_scale(tap, own->dilation),
               *stride = tn_dim_constant(tap->pool, own->stride);
  return tn_dim_add(tn_dim_mul(tn_dim_mod(reach, stride), own->phase_step),
                    tn_dim_mul(tn_dim_div(reach, stride), own->step));
}

// Of a tile's vector from its first.
static const tn_dim *place_of(const planar *c, int v) {
  return tn_dim_scale(c->axes[c->unrolled].step, c->plan->rows_inside ? v : v * c->lanes);
}

// `kr` taps of one channel: all along the unrolled axis, or one. `weight` is the index of the first
// filter's.
static void add_taps(const planar *c, tn_ref start, const tn_dim **weight, tn_tile_registers sums) {
  tn_lowering *l = c->l;
  tn_ref x[TN_MAX_TILE_VECTORS];
  for (int tap = 0; tap < c->plan->kr; tap++) {
    if (tap) weight[c->unrolled] = tn_number(l, tap);
    tn_ref pixels = at(c, start, distance_of(&c->axes[c->unrolled], tn_number(l, tap)));
    for (int v = 0; v < c->vectors; v++)
      x[v] = c->plan->rows_inside && tap && v + 1 < c->vectors
                 ? x[v + 1]
                 : tn_loop_load(l->b, TN_F32, c->lanes, at(c, pixels, place_of(c, v)), 0);
    tn_ref weights = tn_lower_address(l, TN_F32, tn_locate(l->frame, c->weights, weight));
    for (int r = 0; r < c->plan->mr; r++) {
      tn_ref factor = tn_loop_load(l->b, TN_F32, 1, at(c, weights, tn_number(l, r)), 0);
      for (int v = 0; v < c->vectors; v++)
        tn_add_product(l->b, TN_LOOP_FMA, factor, x[v], sums[r][v]);
    }
  }
}

// Opens two loops, and returns where a tile starts in a plane.
static const tn_dim *for_tiles(const planar *c) {
  tn_lowering *l = c->l;
  const axis *last = &c->axes[c->rank - 1];
  const tn_dim *positions = last->count, *bands = tn_number(l, 1),
               *width = tn_number(l, c->plan->rows_inside ? c->lanes : c->plan->nr);
  if (c->plan->rows_inside) {
    bands = tn_dim_ceil_div(last[-1].count, tn_number(l, c->vectors));
  } else if (c->rank > 1) {
    positions = tn_dim_add(positions, tn_dim_mul(tn_dim_offset(last[-1].count, -1), last[-1].step));
  }
  const tn_dim *band = tn_dim_mul(tn_lower_for_all(l, bands), place_of(c, c->vectors));
  return tn_dim_add(band,
                    tn_dim_mul(tn_lower_for_all(l, tn_dim_ceil_div(positions, width)), width));
}

static void sum_filters(const planar *c, const tn_dim *first_filter) {
  tn_lowering *l = c->l;
  const tn_plan *plan = c->plan;
  const tn_dim *first = for_tiles(c), *weight[TN_MAX_RANK];
  tn_tile_registers sums;
  for (int r = 0; r < plan->mr; r++)
    for (int v = 0; v < c->vectors; v++) sums[r][v] = tn_loop_variable(l->b, zeros(l, c->lanes));

  tn_ref line = at(c, c->input, first);
  for (int k = 0; k < c->rank; k++) {
    if (k == c->rank - 1) {
      weight[c->rank] = tn_lower_for_all(l, tn_number(l, c->channels));
      line = at(c, line, tn_dim_mul(weight[c->rank], c->channel_step));
    }
    weight[k] =
        tn_lower_for_all(l, tn_number(l, c->axes[k].taps / (k == c->unrolled ? plan->kr : 1)));
    line = at(c, line, distance_of(&c->axes[k], weight[k]));
  }
  weight[c->rank + 1] = first_filter;
  add_taps(c, line, weight, sums);
  for (int open = 0; open <= c->rank; open++) tn_lower_end(l);

  for (int r = 0; r < plan->mr; r++) {
    tn_ref row = at(c, c->sums, tn_dim_add(tn_dim_scale(c->plane, r), first));
    for (int v = 0; v < c->vectors; v++)
      tn_loop_store(l->b, at(c, row, place_of(c, v)), tn_loop_get(l->b, sums[r][v]), 0);
  }
  tn_lower_end(l);
  tn_lower_end(l);
}

static void store_results(const planar *c, const tn_dim *first_filter) {
  tn_lowering *l = c->l;
  const tn_dim *index[TN_MAX_RANK] = {c->image},
               *filter = tn_lower_for_all(l, tn_number(l, c->plan->mr));
  const tn_dim *start = tn_dim_mul(filter, c->plane);
  index[c->rank + 1] = tn_dim_add(first_filter, filter);
  for (int k = 0; k < c->rank - 1; k++) {
    const tn_dim *position = tn_lower_for_all(l, c->axes[k].count);
    index[1 + k] = tn_dim_add(c->axes[k].first, position);
    start = tn_dim_add(start, tn_dim_mul(position, c->axes[k].step));
  }
  const axis *last = &c->axes[c->rank - 1];
  tn_ref line = at(c, c->sums, start);
  for (tn_sweep s = tn_sweep_all(last->count, TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    index[c->rank] = tn_dim_add(last->first, s.index);
    tn_lower_epilogue(l, c->plan->anchor, index, tn_lower_load(l, TN_F32, line, s.index));
  }
  for (int open = 0; open < c->rank; open++) tn_lower_end(l);
}

// The plan's `axis` is the channels' if those are transposed as they are copied.
static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  (void)whole;
  planar c = describe(plan, &l->options->target->machine);
  c.l = l;
  int64_t size = sizeof(float);
  c.input =
      tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(c.channel_step, c.channels * size)));
  c.sums = tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(c.plane, plan->mr * size)));
  tn_ref square =
      plan->axis ? tn_loop_leaf(l->b, TN_LOOP_LOCAL, size * TN_PANEL_WIDTH * TN_PANEL_WIDTH) : 0;

  const tn_dim *const *extents = c.result->type.dims, *task[TN_MAX_RANK];
  const tn_dim *counts[TN_MAX_RANK] = {extents[0], tn_number(l, plan->anchor->attributes.groups)};
  for (int k = 0; k < c.rank; k++) counts[2 + k] = tn_dim_ceil_div(extents[1 + k], c.axes[k].block);
  tn_lower_for_task_grid(l, counts, c.rank + 2, task);
  c.image = task[0];
  c.group = task[1];
  for (int k = 0; k < c.rank; k++) {
    axis *own = &c.axes[k];
    own->first = tn_lower_named(l, extents[1 + k], tn_dim_mul(task[2 + k], own->block));
    own->count = tn_lower_named(l, tn_dim_offset(own->block, 1),
                                tn_dim_min(own->block, tn_dim_sub(extents[1 + k], own->first)));
  }
  copy_input(&c, square);
  // The last tile of filters overlaps the one before.
  const tn_dim *tile = tn_lower_for_all(l, tn_number(l, (c.filters + plan->mr - 1) / plan->mr));
  const tn_dim *first =
      tn_dim_min(tn_dim_scale(tile, plan->mr), tn_number(l, c.filters - plan->mr));
  first =
      tn_lower_named(l, extents[c.rank + 1], tn_dim_add(tn_dim_scale(c.group, c.filters), first));
  sum_filters(&c, first);
  store_results(&c, first);
  tn_lower_end(l);
  tn_lower_end(l);
}

// ---- Plans

// Of the sums alone: the copies are the same in every plan.
static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_planner *planner = p->planner;
  planar c = describe(plan, &planner->machine);
  double tasks =
      tn_likely_extent(planner, c.result->type.dims[0]) * (double)plan->anchor->attributes.groups;
  double positions = 1, steps = (double)c.channels;
  for (int k = 0; k < c.rank; k++) {
    double block = tn_likely_extent(planner, c.axes[k].block);
    tasks *= ceil(tn_likely_extent(planner, c.result->type.dims[1 + k]) / block);
    positions += (block - 1) * tn_likely_extent(planner, c.axes[k].step);
    steps *= (double)c.axes[k].taps;
  }
  double tiles = ceil(positions / plan->nr), vectors = c.vectors, loaded = vectors;
  if (plan->rows_inside) {
    double rows = tn_likely_extent(planner, c.result->type.dims[c.rank - 1]);
    tiles = ceil(rows / vectors) / ceil(rows / tn_likely_extent(planner, plan->mc)) *
            ceil(tn_likely_extent(planner, plan->nc) / c.lanes);
    loaded = 1 + ((vectors - 1) / plan->kr);
  }
  tiles *= tasks * ceil((double)c.filters / plan->mr);
  double loads = (loaded * tn_percent(TN_UNALIGNED_LOAD)) + ((double)plan->mr / TN_LOAD_PORTS);
  double step = fmax(fmax(plan->mr * vectors / TN_FMA_PORTS, TN_FMA_LATENCY), loads);
  return (tn_cycles){tiles * steps * step, tiles * steps * loads * tn_percent(TN_EXPOSED_LOADS),
                     tiles * (TN_TILE_CYCLES + (plan->mr * vectors))};
}

// Equal blocks of at most `most`.
static const tn_dim *evenly(const tn_dim *extent, const tn_dim *most) {
  const tn_dim *one = tn_dim_constant(extent->pool, 1);
  const tn_dim *blocks = tn_dim_max(tn_dim_ceil_div(extent, tn_dim_max(most, one)), one);
  return tn_dim_max(tn_dim_ceil_div(extent, blocks), one);
}

// The planes take half of L2, and have several times as many rows as their halo.
static void choose_blocks(tn_planning *p, tn_plan *plan) {
  enum { ROWS_FOR_EACH_OF_HALO = 4 };
  planar c = describe(plan, &p->planner->machine);
  int64_t planes = c.channels;
  for (int k = 0; k < c.rank; k++)
    planes *= c.axes[k].phases * (k < c.rank - 2 ? c.axes[k].halo + 1 : 1);
  int64_t room = tn_l2_bytes(p->planner) / 2 / planes / (int64_t)sizeof(float);
  room = (int64_t)fmin((double)room, (double)tn_block_size(p->planner, TN_PLANAR_ELEMENTS));
  const axis *last = &c.axes[c.rank - 1];
  int64_t rows = c.rank > 1 ? 1 + (last[-1].halo * ROWS_FOR_EACH_OF_HALO) : 1;
  int64_t least = tn_block_size(p->planner, (int64_t)ROWS_FOR_EACH_OF_HALO * TN_PANEL_WIDTH);
  plan->nc = evenly(c.result->type.dims[c.rank],
                    tn_planned_number(p, room / rows > least ? room / rows : least));
  if (c.rank == 1) return;
  const tn_dim *fitting =
      tn_dim_div(tn_planned_number(p, room), tn_dim_offset(plan->nc, last->halo));
  plan->mc = evenly(
      c.result->type.dims[c.rank - 1],
      tn_dim_max(tn_dim_offset(fitting, -last[-1].halo), tn_planned_number(p, last[-1].halo)));
}

// Whether the kernel reads the input's channels side by side in memory, past any padding.
static bool has_channels_last(const tn_planning *p, const tn_value *x) {
  return tn_outer_input(p->frame->node, x) || !tn_made_by(x, TN_OP_REINDEX) ||
         tn_keeps_last_axis(x->node);
}

static void offer_tiles(tn_planning *p, tn_plan plan) {
  const tn_machine *machine = &p->planner->machine;
  planar c = describe(&plan, machine);
  int64_t taps = c.axes[c.unrolled].taps;
  const tn_dim *rows = plan.mc;
  for (plan.mr = (int)fmin(TN_MAX_TILE_ROWS, (double)c.filters); plan.mr >= 1; plan.mr--) {
    for (int vectors = 2; vectors <= TN_MAX_TILE_VECTORS; vectors++) {
      // Pixels that are used once are multiplied as they are loaded.
      bool keeps_pixels = plan.mr > 1 || plan.rows_inside;
      if (((plan.mr + keeps_pixels) * vectors) + 2 > machine->vector_registers) break;
      plan.nr = vectors * c.lanes;
      if (plan.rows_inside) plan.mc = rounded_up(rows, vectors);
      plan.kr = taps * plan.mr * vectors <= TN_PLANAR_CODE ? (int)taps : 1;
      if (plan.nr >= TN_PANEL_WIDTH && (plan.kr > 1 || !plan.rows_inside)) tn_offer_plan(p, plan);
    }
  }
}

static void offer(tn_planning *p) {
  tn_plan plan = {.anchor = tn_kernel_product(p->frame->node)};
  if (!plan.anchor || !plan.anchor->attributes.planar || !tn_suits_planar(plan.anchor) ||
      p->is_stage || !tn_may_optimize(p))
    return;
  planar c = describe(&plan, &p->planner->machine);
  if (!tn_is_dense_from(p->frame, c.weights, c.rank + 1)) return;
  choose_blocks(p, &plan);
  if (c.channels >= TN_PANEL_WIDTH / 2 && has_channels_last(p, c.x)) plan.axis = c.rank + 1;
  offer_tiles(p, plan);
  plan.rows_inside = plan.mc && tn_shares_rows(plan.anchor);
  if (plan.rows_inside) offer_tiles(p, plan);
}

const tn_schedule tn_planar_schedule = {"planar", offer, cost, emit, .competes = false};
