// For a depthwise convolution of a line or an image. It is short of loads rather than of
// arithmetic, so a run of `mr` neighbouring pixels is computed at once: each weight is loaded once
// for the run, and each input once for all the pixels that it reaches. The filter's rows are
// unrolled, or with `kc` they are a loop, which keeps the code of a large filter small.
//
// Narrow groups, as in ResNeXt, go the same way. Several lie in one vector, and each channel of a
// group is in turn spread over the group's lanes.
#include "codegen/schedules/depthwise.h"

#include <math.h>

#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"
#include "plan/convolution.h"

enum { MOST_PIXELS = 8 };

typedef struct depthwise {
  const tn_node *conv;
  int across;  // The axis of the runs: the last before the channels.
  int rows;    // Of the filter, like
  int taps;
  int pixels;
  int64_t stride, dilation;  // Along a run.
  int members;               // The channels of a group.
} depthwise;

static depthwise describe(const tn_plan *plan) {
  const tn_node *conv = plan->anchor;
  const tn_type *weights = &tn_node_input(conv, 1)->type;
  int last = weights->rank - 3;
  return (depthwise){conv,
                     last + 1,
                     last ? (int)weights->dims[0]->value : 1,
                     (int)weights->dims[last]->value,
                     plan->mr,
                     conv->attributes.strides.items[last]->value,
                     conv->attributes.dilations.items[last]->value,
                     tn_group_lanes(conv)};
}

// Uses are numbered by tap, then by pixel. This is how far into the run's window one reads.
static int64_t reach_of(const depthwise *d, int use) {
  return (use % d->pixels * d->stride) + (use / d->pixels * d->dilation);
}

// The first use in a row of the filter that reads the same input.
static int first_use(const depthwise *d, int use) {
  int first = use;
  for (int pixel = (use % d->pixels) + 1; pixel < d->pixels; pixel++) {
    int64_t rest = reach_of(d, use) - (pixel * d->stride);
    if (rest >= 0 && rest % d->dilation == 0) first = (int)(rest / d->dilation * d->pixels) + pixel;
  }
  return first;
}

// For each first use in a row of the filter: where its pixel lies, in the input or in zeros.
static tn_ref *point_at_inputs(tn_lowering *l, const depthwise *d, const tn_dim *const *index,
                               const tn_dim *row) {
  const tn_value *x = tn_node_input(d->conv, 0);
  int uses = d->taps * d->pixels;
  tn_ref *pointers = TN_NEW_ARRAY(l->arena, tn_ref, uses);
  tn_ref zeros =
      tn_lower_zeros(l, d->conv->attributes.groups * d->members * tn_dtype_size(x->type.dtype));
  const tn_dim *read[TN_MAX_RANK] = {index[0]};
  if (d->across > 1) read[1] = tn_slide(d->conv, 0, index[1], row);
  read[d->across + 1] = tn_number(l, 0);
  const tn_dim *start = tn_slide(d->conv, d->across - 1, index[d->across], tn_number(l, 0));
  for (int use = 0; use < uses; use++) {
    if (first_use(d, use) != use) continue;
    read[d->across] = tn_dim_offset(start, reach_of(d, use));
    tn_ref inside = tn_lower_condition(l, tn_index_inside(l->graph->dims, &x->type, read));
    tn_ref pointer = tn_lower_address(l, x->type.dtype, tn_locate(l->frame, x, read));
    pointers[use] = tn_loop_select(l->b, inside, pointer, zeros);
  }
  return pointers;
}

// Each lane gets the `member`-th of its group.
static tn_ref spread(tn_loop_builder *b, const depthwise *d, tn_ref x, int member) {
  tn_ref lanes = tn_loop_ramp(b, TN_I32, tn_loop_lanes(b, x));
  for (int bit = 1; bit < d->members; bit *= 2) {
    tn_ref own = tn_loop_binary(b, TN_LOOP_AND, lanes, tn_loop_bits(b, TN_I32, bit));
    x = tn_loop_select(b, tn_loop_binary(b, TN_LOOP_EQ, own, tn_loop_bits(b, TN_I32, member & bit)),
                       x, tn_loop_swap(b, x, bit));
  }
  return x;
}

static void add_row(tn_lowering *l, const depthwise *d, const tn_ref *pointers, const tn_dim *row,
                    const tn_dim *channel, tn_ref *sums) {
  tn_dtype dtype = tn_node_result(d->conv)->type.dtype;
  int uses = d->taps * d->pixels;
  tn_ref *inputs = TN_NEW_ARRAY(l->arena, tn_ref, uses);
  for (int member = 0; member < d->members; member++) {
    for (int use = 0; use < uses; use++) {
      const tn_dim *at[] = {row, tn_number(l, use / d->pixels), tn_number(l, member), channel};
      tn_ref weight = tn_lower_element(l, tn_node_input(d->conv, 1), at + (d->across == 1));
      int first = first_use(d, use);
      if (!inputs[first]) inputs[first] = tn_lower_load(l, dtype, pointers[first], channel);
      tn_ref *sum = &sums[use % d->pixels];
      *sum = tn_lower_multiply_add(l, spread(l->b, d, inputs[first], member), weight, *sum);
    }
  }
}

static void add_rows_in_loop(tn_lowering *l, const depthwise *d, const tn_dim *const *index,
                             const tn_dim *channel, tn_ref *sums) {
  tn_ref totals[MOST_PIXELS] = {0};
  for (int pixel = 0; pixel < d->pixels; pixel++)
    totals[pixel] = tn_loop_variable(l->b, sums[pixel]);
  const tn_dim *row = tn_lower_for_all(l, tn_number(l, d->rows));
  for (int pixel = 0; pixel < d->pixels; pixel++) sums[pixel] = tn_loop_get(l->b, totals[pixel]);
  add_row(l, d, point_at_inputs(l, d, index, row), row, channel, sums);
  for (int pixel = 0; pixel < d->pixels; pixel++) tn_loop_set(l->b, totals[pixel], sums[pixel]);
  tn_lower_end(l);
  for (int pixel = 0; pixel < d->pixels; pixel++) sums[pixel] = tn_loop_get(l->b, totals[pixel]);
}

void tn_store_depthwise(tn_lowering *l, const tn_node *conv, const tn_dim *const *index,
                        tn_ref sum) {
  int known = l->known.count;
  tn_lower_remember(l, tn_node_result(conv), index, sum);
  tn_lower_store_result(l, index, tn_lower_element(l, l->root, index));
  l->known.count = known;
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  depthwise d = describe(plan);
  const tn_value *result = tn_node_result(d.conv);
  const tn_dim *width = box->size[d.across], *channels = box->size[d.across + 1];
  tn_box grid = *box;
  grid.size[d.across] = tn_dim_ceil_div(width, tn_number(l, d.pixels));
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_task_grid(l, grid.size, d.across + 1, index);
  tn_box_locate(box, 0, d.across, index);
  for (int axis = 0; axis < d.across; axis++)
    index[axis] = tn_lower_named(l, result->type.dims[axis], index[axis]);
  const tn_dim *first = index[d.across] = tn_dim_scale(index[d.across], d.pixels);
  int unrolled = plan->kc ? 0 : d.rows;
  const tn_ref **pointers = TN_NEW_ARRAY(l->arena, const tn_ref *, unrolled);
  for (int row = 0; row < unrolled; row++)
    pointers[row] = point_at_inputs(l, &d, index, tn_number(l, row));

  for (tn_sweep s = tn_sweep_all(channels, plan->nr); tn_sweep_next(l, &s);) {
    tn_ref sums[MOST_PIXELS] = {0};
    for (int pixel = 0; pixel < d.pixels; pixel++)
      sums[pixel] = tn_loop_splat(l->b, tn_loop_bits(l->b, result->type.dtype, 0), s.lanes);
    for (int row = 0; row < unrolled; row++)
      add_row(l, &d, pointers[row], tn_number(l, row), s.index, sums);
    index[d.across] = first;
    if (plan->kc) add_rows_in_loop(l, &d, index, s.index, sums);
    index[d.across + 1] = s.index;
    // What overhangs the edge is stored on the last pixel, before that pixel's own. Under a branch
    // instead, LLVM would sink each sum into its own, and they would no longer overlap.
    for (int pixel = d.pixels - 1; pixel >= 0; pixel--) {
      const tn_dim *column = tn_dim_min(tn_dim_offset(first, pixel), tn_dim_offset(width, -1));
      index[d.across] = tn_lower_counter(l, width, tn_lower_dim(l, column));
      tn_store_depthwise(l, d.conv, index, sums[pixel]);
    }
  }
  tn_lower_end(l);
}

// ---- Plans

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_planner *planner = p->planner;
  depthwise d = describe(plan);
  double uses = d.taps * d.pixels, inputs = 0;
  for (int use = 0; use < d.taps * d.pixels; use++) inputs += first_use(&d, use) == use;
  double registers = ceil((double)plan->nr * tn_dtype_size(tn_node_result(d.conv)->type.dtype) /
                          planner->machine.vector_bytes);
  // Beside the sums and a weight, the inputs that find no register are loaded for each use.
  double room = (planner->machine.vector_registers / registers) - d.pixels - 1;
  double spilled = fmax(0, 1 - (room / d.pixels));
  double loads = d.rows * registers * (d.taps + inputs + (spilled * (uses - inputs)));
  double sums = d.rows * fmax(uses * registers / TN_FMA_PORTS, (double)d.taps * TN_FMA_LATENCY);
  sums *= d.members;
  loads += (d.members - 1) * d.rows * registers * (d.taps + inputs);  // With the shuffles.

  double runs = tn_likely_count(planner, p->box.size, d.across) *
                tn_likely_blocks(planner, p->box.size[d.across], d.pixels);
  double vectors = runs * tn_likely_blocks(planner, p->box.size[d.across + 1], plan->nr);
  // Unrolled, each pointer is computed once for a run, and loaded for each vector.
  double pointers = d.rows * inputs;
  tn_cycles cycles = {vectors * sums, vectors * (loads + pointers) / TN_LOAD_PORTS,
                      (plan->kc ? vectors : runs) * ((pointers * TN_TAP_CYCLES) + TN_LOOP_CYCLES)};
  // The rows that a run reads are gone from L1 by the time the next row of results needs them.
  double bytes = pointers * registers * planner->machine.vector_bytes;
  cycles.memory += vectors * bytes / TN_L2_BYTES_PER_CYCLE * tn_percent(TN_EXPOSED_TRAFFIC);
  cycles.overhead += tn_total(cycles) * d.pixels * tn_percent(TN_UNROLLED_PIXEL_LOSS);
  return cycles;
}

// Whether all between the convolution and the result is element-wise.
static bool leads_straight_to_root(const tn_kernel_body *body, const tn_node *conv) {
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    if (node != conv && tn_node_kind(node) >= TN_FOLD) return false;
    if (tn_node_kind(node) != TN_MOVEMENT || tn_is_lookup(node)) continue;
    for (int k = 0; k < node->inputs.count; k++) {
      const tn_node *maker = tn_node_input(node, k)->node;
      if (maker && maker->op != TN_OP_CONST) return false;
    }
  }
  return tn_type_same_shape(&tn_node_result(conv)->type, &body->result->type);
}

static bool is_small(const tn_dim *dim) {
  return tn_dim_is_constant(dim) && dim->value >= 1 && dim->value <= INT16_MAX;
}

static bool is_legal(const tn_planning *p, const tn_node *conv) {
  if (!conv || conv->op != TN_OP_CONV || conv->attributes.packed) return false;
  const tn_value *x = tn_node_input(conv, 0);
  const tn_type *result = &tn_node_result(conv)->type;
  int last = result->rank - 1;
  if (!tn_group_lanes(conv)) return false;
  for (int axis = 0; axis < last - 1; axis++)
    if (!is_small(tn_node_input(conv, 1)->type.dims[axis]) ||
        !is_small(conv->attributes.strides.items[axis]) ||
        !is_small(conv->attributes.dilations.items[axis]))
      return false;
  // A run that overhangs the box would read what an earlier stage has no room for.
  return tn_is_dense_from(p->frame, x, last) && leads_straight_to_root(&p->frame->body, conv) &&
         tn_box_is_whole(&p->box, result, last - 1);
}

const tn_node *tn_depthwise_anchor(const tn_planning *p) {
  const tn_node *conv = tn_kernel_product(p->frame->node);
  return tn_may_optimize(p) && is_legal(p, conv) ? conv : NULL;
}

static void offer(tn_planning *p) {
  tn_plan plan = {.anchor = tn_depthwise_anchor(p)};
  if (!plan.anchor || !tn_dtype_is(tn_node_result(plan.anchor)->type.dtype, TN_FLOAT)) return;
  plan.nr = tn_sweep_lanes(p->options, p->box.size[p->box.rank - 1]);
  depthwise d = describe(&plan);
  if (d.members > 1) plan.nr = (int)fmax(d.members, (double)plan.nr / TN_SWEEP_REGISTERS);
  for (plan.mr = MOST_PIXELS; plan.mr >= 1 && plan.nr > 1; plan.mr /= 2) {
    int64_t row_code = (int64_t)d.taps * plan.mr * d.members;
    plan.kc = NULL;
    if (d.rows * row_code <= TN_DEPTHWISE_CODE) tn_offer_plan(p, plan);
    plan.kc = tn_planned_number(p, d.taps);
    if (d.rows > 1 && row_code <= TN_DEPTHWISE_CODE) tn_offer_plan(p, plan);
  }
}

const tn_schedule tn_depthwise_schedule = {"depthwise", offer, cost, emit, .competes = false};
