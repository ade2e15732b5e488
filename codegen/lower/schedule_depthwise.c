// The schedule for a depthwise convolution of a line or an image. It is short of loads rather than
// of arithmetic, so a run of neighbouring pixels is computed at once: each weight is loaded once
// for the run, and each input once for all the pixels that it reaches.
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

enum { RUN = 4, MOST_TAPS = 7, MOST_REACH = 16 };

typedef struct depthwise {
  const tn_node *conv;
  int across;  // The axis of the runs: the last before the channels.
  int rows;    // Of the filter, like
  int taps;
  int stride;  // These three are along a run,
  int dilation;
  int reach;  // and this is how many inputs its windows span.
} depthwise;

static depthwise describe(const tn_node *conv) {
  const tn_type *weights = &tn_node_input(conv, 1)->type;
  int last = weights->rank - 3;
  depthwise d = {conv,
                 last + 1,
                 last ? (int)weights->dims[0]->value : 1,
                 (int)weights->dims[last]->value,
                 (int)conv->attributes.strides.items[last]->value,
                 .dilation = (int)conv->attributes.dilations.items[last]->value};
  d.reach = ((RUN - 1) * d.stride) + ((d.taps - 1) * d.dilation) + 1;
  return d;
}

static bool is_small(const tn_dim *dim) {
  return tn_dim_is_constant(dim) && dim->value >= 1 && dim->value <= MOST_TAPS;
}

// Whether all between the convolution and the result is element-wise.
static bool leads_straight_to_root(const tn_lowering *l, const tn_node *conv) {
  for (int n = 0; n < l->nodes.count; n++) {
    const tn_node *node = l->nodes.items[n];
    if (node != conv && tn_node_kind(node) >= TN_FOLD) return false;
    if (tn_node_kind(node) != TN_MOVEMENT) continue;
    for (int k = 0; k < node->inputs.count; k++) {
      const tn_node *maker = tn_node_input(node, k)->node;
      if (maker && maker->op != TN_OP_CONST) return false;
    }
  }
  return tn_type_same_shape(&tn_node_result(conv)->type, &l->root->type);
}

bool tn_is_depthwise(tn_lowering *l, const tn_node *node) {
  if (node->op != TN_OP_CONV || node->attributes.packed) return false;
  const tn_value *x = tn_node_input(node, 0);
  const tn_type *result = &tn_node_result(node)->type;
  int last = result->rank - 1;
  if (last < 2 || last > 3 || !tn_dtype_is(result->dtype, TN_FLOAT) ||
      x->type.dims[last] != result->dims[last] ||
      !tn_dim_is(result->dims[last], node->attributes.groups) || node->attributes.groups < RUN)
    return false;
  for (int axis = 0; axis < last - 1; axis++)
    if (!is_small(tn_node_input(node, 1)->type.dims[axis]) ||
        !is_small(node->attributes.strides.items[axis]) ||
        !is_small(node->attributes.dilations.items[axis]))
      return false;
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&x->type, index);
  tn_place place = tn_lower_place(l, x, index);
  const tn_dim *stride = place.pointer ? tn_dim_stride(place.position, index[last]) : NULL;
  return stride && tn_dim_is(stride, 1) && describe(node).reach <= MOST_REACH &&
         leads_straight_to_root(l, node);
}

// Where each input pixel of the run that starts at `index` lies: in the input, or in zeros.
static void point_at_inputs(tn_lowering *l, const depthwise *d, const tn_dim *const *index,
                            tn_ref pointers[MOST_TAPS][MOST_REACH]) {
  const tn_value *x = tn_node_input(d->conv, 0);
  int size = tn_dtype_size(x->type.dtype);
  tn_ref zeros = tn_lower_argument(
      l, (tn_argument){TN_ARGUMENT_ZEROS, .zero_bytes = d->conv->attributes.groups * size});
  const tn_dim *read[TN_MAX_RANK] = {index[0]};
  read[d->across + 1] = tn_number(l, 0);
  const tn_dim *start = tn_slide(d->conv, d->across - 1, index[d->across], tn_number(l, 0));
  for (int row = 0; row < d->rows; row++) {
    if (d->across > 1) read[1] = tn_slide(d->conv, 0, index[1], tn_number(l, row));
    for (int k = 0; k < d->reach; k++) {
      read[d->across] = tn_dim_offset(start, k);
      tn_place place = tn_lower_place(l, x, read);
      tn_ref inside = tn_lower_condition(l, tn_index_inside(l->graph->dims, &x->type, read));
      tn_ref pointer = tn_loop_offset(l->b, place.pointer, tn_lower_dim(l, place.position), size);
      pointers[row][k] = tn_loop_select(l->b, inside, pointer, zeros);
    }
  }
}

static void sum_run(tn_lowering *l, const depthwise *d, tn_ref pointers[MOST_TAPS][MOST_REACH],
                    const tn_dim *channel, tn_ref *sums) {
  tn_dtype dtype = tn_node_result(d->conv)->type.dtype;
  for (int pixel = 0; pixel < RUN; pixel++)
    sums[pixel] = tn_loop_splat(l->b, tn_loop_bits(l->b, dtype, 0), l->lanes.count);
  for (int row = 0; row < d->rows; row++) {
    tn_ref inputs[MOST_REACH] = {0};
    for (int tap = 0; tap < d->taps; tap++) {
      const tn_dim *at[] = {tn_number(l, row), tn_number(l, tap), tn_number(l, 0), channel};
      tn_ref weight = tn_lower_element(l, tn_node_input(d->conv, 1), at + (d->across == 1));
      for (int pixel = 0; pixel < RUN; pixel++) {
        int k = (pixel * d->stride) + (tap * d->dilation);
        if (!inputs[k]) inputs[k] = tn_lower_load(l, dtype, pointers[row][k], channel);
        sums[pixel] = tn_lower_multiply_add(l, inputs[k], weight, sums[pixel]);
      }
    }
  }
}

void tn_schedule_depthwise(tn_lowering *l, const tn_node *conv) {
  depthwise d = describe(conv);
  const tn_value *result = tn_node_result(conv);
  const tn_dim *width = result->type.dims[d.across], *channels = result->type.dims[d.across + 1];
  tn_type grid = result->type;
  grid.dims[d.across] = tn_dim_ceil_div(width, tn_number(l, RUN));
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_task_grid(l, grid.dims, d.across + 1, index);
  const tn_dim *first = index[d.across] = tn_dim_scale(index[d.across], RUN);
  tn_ref pointers[MOST_TAPS][MOST_REACH];
  point_at_inputs(l, &d, index, pointers);

  for (tn_sweep s = tn_sweep_all(channels, tn_sweep_lanes(l, channels)); tn_sweep_next(l, &s);) {
    tn_ref sums[RUN];
    sum_run(l, &d, pointers, s.index, sums);
    index[d.across + 1] = s.index;
    // What overhangs the edge is stored on the last pixel, before that pixel's own. Under a branch
    // instead, LLVM would sink each sum into its own, and they would no longer overlap.
    for (int pixel = RUN - 1; pixel >= 0; pixel--) {
      const tn_dim *column = tn_dim_min(tn_dim_offset(first, pixel), tn_dim_offset(width, -1));
      index[d.across] = tn_lower_counter(l, width, tn_lower_dim(l, column));
      int known = l->known.count;  // Two pixels may have one index, but not the same elements.
      tn_lower_remember(l, result, index, sums[pixel]);
      tn_lower_store_result(l, index, tn_lower_element(l, l->root, index));
      l->known.count = known;
    }
  }
  tn_lower_end(l);
}
