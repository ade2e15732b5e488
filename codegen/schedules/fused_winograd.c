// For a winograd_conv. A task takes `mc` tiles through both transforms and the product between
// them, so their planes never leave the thread's scratch memory:
//
//   inputs[slot][plane][tile][channel]  x  panels[plane]  =  sums[plane][tile][filter]
//
// In a stack of images, a task is for one slice of the result, and has a slot for each slice that
// it reads. A thread's next task is for the next slice, and finds all but one of them transformed.
#include <math.h>

#include "codegen/gemm/microkernel.h"
#include "codegen/schedules/winograd.h"
#include "codegen/winograd/tile.h"
#include "ir/analysis/index_map.h"
#include "plan/convolution.h"

// In elements.
typedef struct layout {
  int64_t planes, tiles, groups;
  int64_t channels, filters, panels;  // Of a group.
  int64_t input_row, sums_row;        // Of a tile in a plane.
  int64_t input_plane, sums_plane;
  const tn_dim *grid[3];  // The images, and their tiles down and across.
} layout;

// An odd number of cache lines, so that planes or rows do not compete for one set.
static int64_t skewed(int64_t elements) {
  return (((elements + TN_PANEL_WIDTH - 1) / TN_PANEL_WIDTH) | 1) * TN_PANEL_WIDTH;
}

static layout lay_out(const tn_node *conv, int64_t tiles) {
  tn_winograd_operands o = tn_winograd_operands_of(conv);
  const tn_type *result = &tn_node_result(conv)->type;
  layout s = {o.panels->type.dims[0]->value, tiles, tn_winograd_groups(conv),
              .input_row = o.gains->type.dims[0]->value, .grid = {result->dims[0]}};
  s.channels = s.input_row / s.groups;
  s.filters = result->dims[result->rank - 1]->value / s.groups;
  s.panels = o.panels->type.dims[1]->value / s.groups;
  s.sums_row = skewed(((s.groups - 1) * s.filters) + (s.panels * TN_PANEL_WIDTH));
  s.input_plane = skewed(tiles * s.input_row);
  s.sums_plane = skewed(tiles * s.sums_row);
  for (int axis = 0; axis < 2; axis++) {
    tn_winograd w = tn_winograd_of(conv, axis);
    s.grid[1 + axis] = tn_winograd_tiles(&w, tn_winograd_extent(result, axis));
  }
  return s;
}

static bool is_stack(const tn_node *conv) {
  return conv->attributes.sizes.count > 2;
}

typedef struct task {
  tn_lowering *l;
  const tn_plan *plan;
  layout layout;
  tn_winograd_tile tile;
  tn_ref inputs, sums;
  const tn_dim *slice;
  const tn_dim *first, *count;  // Of its tiles.
} task;

static tn_ref advance(tn_lowering *l, tn_ref pointer, const tn_dim *count, int64_t elements) {
  return tn_loop_offset(l->b, pointer, tn_lower_dim(l, tn_dim_scale(count, elements)),
                        sizeof(float));
}

// Opens a loop over the task's tiles, whose planes start `width` elements apart.
static tn_winograd_tile for_each_tile(const task *t, tn_ref planes, int64_t width,
                                      int64_t plane_stride) {
  tn_lowering *l = t->l;
  const tn_dim *k = tn_lower_for(l, t->plan->mc, tn_number(l, 0), t->count), *index[3];
  const tn_dim *const *grid = t->layout.grid;
  const tn_dim *number =
      tn_lower_named(l, tn_dim_product(l->graph->dims, grid, 3), tn_dim_add(t->first, k));
  tn_index_unflatten(grid, 3, number, index);
  tn_winograd_tile tile = t->tile;
  tile.image = tn_lower_named(l, grid[0], index[0]);
  for (int axis = 0; axis < 2; axis++)
    tile.place[axis] = tn_lower_named(l, grid[1 + axis], index[1 + axis]);
  tile.planes = advance(l, planes, k, width);
  tile.plane_stride = tn_number(l, plane_stride);
  return tile;
}

typedef struct slice_read {
  const tn_dim *tap, *slice, *slot;
  tn_ref planes;
} slice_read;

// Opens a loop and a branch, over the taps of the stack that lie inside the input.
static slice_read for_each_slice(const task *t) {
  tn_lowering *l = t->l;
  const tn_dim *taps = tn_number(l, t->tile.stack.taps);
  tn_type stack = {.rank = 1,
                   .dims = {tn_winograd_extent(&t->tile.operands.x->type, TN_STACK_AXIS)}};
  slice_read read = {.tap = tn_lower_for_all(l, taps)};
  read.slice = tn_slice_read(&t->tile, read.tap);
  tn_lower_if(l, tn_lower_condition(l, tn_index_inside(l->graph->dims, &stack, &read.slice)));
  read.slice = tn_lower_named(l, stack.dims[0], read.slice);
  read.slot = tn_dim_mod(
      tn_dim_add(tn_dim_div(t->slice, tn_number(l, t->tile.stack.dilation)), read.tap), taps);
  read.planes = advance(l, t->inputs, read.slot, t->layout.planes * t->layout.input_plane);
  return read;
}

// `held` says for each slot which tiles and slice it has.
static void transform_inputs(const task *t, tn_ref held) {
  tn_lowering *l = t->l;
  slice_read read = for_each_slice(t);
  const tn_dim *slices = tn_winograd_extent(&t->tile.operands.x->type, TN_STACK_AXIS);
  tn_ref wanted = tn_lower_dim(l, tn_dim_add(tn_dim_mul(t->first, slices), read.slice));
  tn_lower_if(l,
              tn_loop_binary(l->b, TN_LOOP_NE, tn_lower_load(l, TN_I64, held, read.slot), wanted));
  tn_lower_store(l, held, read.slot, wanted);
  tn_winograd_tile tile = for_each_tile(t, read.planes, t->layout.input_row, t->layout.input_plane);
  tile.slice = read.slice;
  tn_transform_input(&tile);
  for (int open = 0; open < 4; open++) tn_lower_end(l);
}

// So many of a group's panels from `first` on. Rows past the last tile hold anything, and so do
// columns past the group's last, until the next group's take their place.
static void multiply_panels(const task *t, const tn_dim *plane, const tn_dim *group,
                            const tn_dim *first, int count) {
  tn_lowering *l = t->l;
  const layout *s = &t->layout;
  const tn_dim *mr = tn_number(l, t->plan->mr);
  tn_contraction c = {
      .panel_dtype = TN_F32, .sum_dtype = TN_F32, .depth = tn_number(l, s->channels)};
  tn_tile tile = {&c, t->plan, tn_tile_lanes(&l->options->target->machine, &c),
                  .panel_count = count};
  const tn_value *panels = t->tile.operands.panels;
  const tn_dim *index[] = {plane, tn_dim_add(tn_dim_scale(group, s->panels), first),
                           tn_number(l, 0), tn_number(l, 0)};
  const tn_dim *stride = tn_stride_of(l->frame, panels, 1), *tiles = tn_dim_ceil_div(t->count, mr);
  tile.panels[0] = tn_lower_address(l, TN_F32, tn_locate(l->frame, panels, index));
  tn_start_prefetching(l, &tile, stride, tn_dim_max(tiles, tn_number(l, 1)),
                       tn_dim_scale(stride, count), panels->type.dims[2]);
  const tn_dim *row =
      tn_dim_mul(tn_lower_for(l, tn_dim_div(t->plan->mc, mr), tn_number(l, 0), tiles), mr);
  tn_tile_sums sums = {l,           &tile,
                       &c,          t->plan->microkernel,
                       t->plan->mr, .vectors = count * TN_PANEL_WIDTH / tile.lanes};
  tn_clear_sums(&sums, TN_F32, sums.sums);
  slice_read read = for_each_slice(t);
  tn_ref rows = advance(l, advance(l, read.planes, plane, s->input_plane), row, s->input_row);
  rows = advance(l, rows, group, s->channels);
  for (int r = 0; r < sums.rows; r++)
    sums.left[r] = advance(l, rows, tn_number(l, r), s->input_row);
  tn_ref start = advance(l, tile.panels[0], read.tap, s->channels * TN_PANEL_WIDTH);
  for (int p = 0; p < count; p++) sums.panels[p] = advance(l, start, stride, p);
  tn_sum_dense_rows(&sums);
  tn_lower_end(l);
  tn_lower_end(l);

  const tn_dim *column =
      tn_dim_add(tn_dim_scale(group, s->filters), tn_dim_scale(first, TN_PANEL_WIDTH));
  tn_ref corner = advance(l, advance(l, t->sums, plane, s->sums_plane),
                          tn_dim_add(tn_dim_scale(row, s->sums_row), column), 1);
  for (int r = 0; r < sums.rows; r++)
    for (int v = 0; v < sums.vectors; v++)
      tn_loop_store(
          l->b, advance(l, corner, tn_number(l, 1), (r * s->sums_row) + ((int64_t)v * tile.lanes)),
          tn_loop_get(l->b, sums.sums[r][v]), 0);
  tn_lower_end(l);
}

static void multiply(const task *t) {
  tn_lowering *l = t->l;
  int count = t->plan->nr / TN_PANEL_WIDTH, rest = (int)(t->layout.panels % count);
  const tn_dim *plane = tn_lower_for_all(l, tn_number(l, t->layout.planes));
  const tn_dim *group = tn_lower_for_all(l, tn_number(l, t->layout.groups));
  multiply_panels(t, plane, group,
                  tn_dim_scale(tn_lower_for_all(l, tn_number(l, t->layout.panels / count)), count),
                  count);
  tn_lower_end(l);
  if (rest) multiply_panels(t, plane, group, tn_number(l, t->layout.panels - rest), rest);
  tn_lower_end(l);
  tn_lower_end(l);
}

// Opens a loop over blocks of up to `mc` tiles. Outside a stack, threads share the tiles `mr` at a
// time, so that a small image has work for all, and each makes blocks of those that it gets.
static void for_each_block(task *t) {
  tn_lowering *l = t->l;
  const tn_dim *tiles = tn_dim_product(l->graph->dims, t->layout.grid, 3), *mc = t->plan->mc;
  const tn_dim *end = tiles, *index[2];
  const tn_type *result = &tn_node_result(t->plan->anchor)->type;
  if (is_stack(t->plan->anchor)) {
    const tn_dim *counts[] = {tn_dim_ceil_div(tiles, mc),
                              tn_winograd_extent(result, TN_STACK_AXIS)};
    tn_lower_for_task_grid(l, counts, 2, index);
    t->first = tn_dim_mul(index[0], mc);
    t->slice = index[1];
  } else {
    const tn_dim *mr = tn_number(l, t->plan->mr), *begin;
    tn_lower_task_range(l, tn_dim_ceil_div(tiles, mr), &begin, &end);
    begin = tn_dim_mul(begin, mr);
    end = tn_dim_min(tn_dim_mul(end, mr), tiles);
    const tn_dim *blocks = tn_dim_ceil_div(tn_dim_max(tn_dim_sub(end, begin), tn_number(l, 0)), mc);
    t->first =
        tn_lower_named(l, tiles, tn_dim_add(begin, tn_dim_mul(tn_lower_for_all(l, blocks), mc)));
    t->slice = tn_number(l, 0);
  }
  t->tile.slice = t->slice;
  t->count = tn_lower_named(l, tn_dim_offset(mc, 1), tn_dim_min(mc, tn_dim_sub(end, t->first)));
}

// `nc` is the most positions that are computed directly.
static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  task t = {l, plan, lay_out(plan->anchor, plan->mc->value),
            .tile = tn_begin_winograd(l, plan->anchor)};
  const layout *s = &t.layout;
  (void)box;
  int64_t slots = t.tile.stack.taps, plane_bytes = s->planes * (int64_t)sizeof(float);
  t.inputs = tn_lower_scratch(
      l, tn_reserve_scratch(l, tn_number(l, slots * s->input_plane * plane_bytes)));
  t.sums = tn_lower_scratch(l, tn_reserve_scratch(l, tn_number(l, s->sums_plane * plane_bytes)));
  tn_ref held =
      tn_lower_scratch(l, tn_reserve_scratch(l, tn_number(l, slots * (int64_t)sizeof(int64_t))));
  tn_lower_store(l, held, tn_lower_for_all(l, tn_number(l, slots)), tn_loop_int(l->b, -1));
  tn_lower_end(l);

  const tn_type *result = &tn_node_result(plan->anchor)->type;
  for_each_block(&t);
  const tn_dim *has_planes =
      tn_dim_lt(plan->nc, tn_dim_product(l->graph->dims, result->dims, result->rank - 1));
  tn_lower_if(l, tn_lower_condition(l, has_planes));
  transform_inputs(&t, held);
  multiply(&t);
  tn_lower_end(l);
  tn_winograd_tile tile = for_each_tile(&t, t.sums, s->sums_row, s->sums_plane);
  tn_transform_output(&tile, has_planes);
  tn_lower_end(l);
  tn_lower_end(l);
}

// ---- Plans

// Of one step of the depth, for a tile of so many panels.
static double step_cycles(const tn_machine *machine, int rows, int64_t panels) {
  double vectors = (double)panels * TN_PANEL_WIDTH * sizeof(float) / machine->vector_bytes;
  double loads = (rows + vectors) / TN_LOAD_PORTS;
  if (!panels) return 0;
  return fmax(fmax(rows * vectors / TN_FMA_PORTS, TN_FMA_LATENCY), loads) +
         (loads * tn_percent(TN_EXPOSED_LOADS));
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_planner *planner = p->planner;
  layout s = lay_out(plan->anchor, plan->mc->value);
  double slots = tn_winograd_of(plan->anchor, TN_STACK_AXIS).taps, planes = (double)s.planes;
  double slices = tn_likely_extent(
      planner, tn_winograd_extent(&tn_node_result(plan->anchor)->type, TN_STACK_AXIS));
  const tn_dim *tiles = tn_dim_product(planner->graph->dims, s.grid, 3);
  double tasks = slices * ceil(tn_likely_extent(planner, tiles) / (double)s.tiles);
  double row_tiles =
      slices * tn_likely_blocks(planner, tiles, plan->mr) * planes * (double)s.groups;
  int64_t count = plan->nr / TN_PANEL_WIDTH, whole = s.panels / count;
  double step = ((double)whole * step_cycles(&planner->machine, plan->mr, count)) +
                step_cycles(&planner->machine, plan->mr, s.panels % count);
  tn_cycles cycles = {
      row_tiles * slots * (double)s.channels * step,
      .overhead = row_tiles * ceil((double)s.panels / (double)count) * TN_LOOP_CYCLES};
  // Each task reads all the weights, and what L2 cannot hold comes from beyond it.
  double weights = tn_likely_bytes(planner, &tn_winograd_operands_of(plan->anchor).panels->type);
  double scratch =
      planes * ((slots * (double)s.input_plane) + (double)s.sums_plane) * sizeof(float);
  double far = fmax(0, fmin(1, ((weights + scratch) / (double)tn_l2_bytes(planner)) - 1));
  cycles.memory =
      tasks * tn_percent(TN_EXPOSED_TRAFFIC) *
      ((weights / TN_L2_BYTES_PER_CYCLE) + (far * (weights + scratch) / TN_L3_BYTES_PER_CYCLE));
  cycles.overhead +=
      tn_total(cycles) *
      tn_imbalance(is_stack(plan->anchor) ? tasks : tn_likely_blocks(planner, tiles, plan->mr),
                   tn_total(cycles));
  return cycles;
}

static void offer(tn_planning *p) {
  enum { MOST_ROW_TILES = 8 };
  tn_plan plan = {.anchor = tn_kernel_transform(p)};
  if (!plan.anchor || plan.anchor->op != TN_OP_WINOGRAD_CONV) return;
  const tn_value *panels = tn_winograd_operands_of(plan.anchor).panels;
  if (!tn_is_dense_from(p->frame, panels, 2)) return;
  const tn_machine *machine = &p->planner->machine;
  plan.microkernel = tn_microkernel_for_dense_rows(machine);
  tn_winograd w[] = {tn_winograd_of(plan.anchor, 0), tn_winograd_of(plan.anchor, 1)};
  plan.nc = tn_planned_number(p, tn_few_winograd_positions(p->planner, w));
  // Even weights that fit the cache come from memory for a run's first task, often its only one.
  plan.prefetches = tn_likely_bytes(p->planner, &panels->type) >
                    (double)tn_block_size(p->planner, TN_FEW_WINOGRAD_BYTES);
  for (int count = 1; count <= TN_MAX_TILE_PANELS && count <= lay_out(plan.anchor, 1).panels;
       count++) {
    plan.nr = count * TN_PANEL_WIDTH;
    int vectors = plan.nr * (int)sizeof(float) / machine->vector_bytes;
    plan.mr = (int)fmin(TN_MAX_TILE_ROWS, ((machine->vector_registers - 2.0) / vectors) - 1);
    for (int64_t row_tiles = 1;
         row_tiles <= MOST_ROW_TILES && plan.mr > 0 && vectors <= TN_MAX_TILE_VECTORS;
         row_tiles *= 2) {
      plan.mc = tn_planned_number(p, row_tiles * plan.mr);
      tn_offer_plan(p, plan);
    }
  }
}

const tn_schedule tn_fused_winograd_schedule = {"fused_winograd", offer, cost, emit,
                                                .competes = false};
