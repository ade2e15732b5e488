// Transposed convolution, as an ordinary one. With stride s, the outputs at q*s + r, which have
// phase r, meet only the taps r, r + s, r + 2s, ...:
//
//   y[q*s + r] = the sum over j of x[q - j] * w[r + j*s]
//
// So one convolution of stride 1 computes every phase as a set of output channels, without
// multiplying by inserted zeros, and an index map interleaves them.
#include "frontend/ops/convolution.h"

typedef struct spread_axis {
  const tn_dim *stride;
  const tn_dim *dilation;  // What the convolution cannot do itself: the weights get zeros instead.
  const tn_dim *extent;    // Of the result.
  const tn_dim *skipped;   // Interleaved elements before the result's first.
} spread_axis;

typedef struct phases {
  int rank;  // Of space.
  spread_axis axes[TN_MAX_RANK];
  tn_sliding slides[TN_MAX_RANK];
  const tn_dim *count;  // The product of the strides.
  const tn_dim *groups;
  const tn_dim *filters;  // In each group.
} phases;

// The extent of the result along spatial axis k. Of the `full` extent, `*pad` is cut off in front.
static const tn_dim *read_extent(tn_builder *b, const tn_onnx_node *node, int k, int rank,
                                 const tn_dim *full, const tn_dim *same, const tn_dim **pad) {
  tn_padding mode = tn_read_padding(b, node);
  int listed = tn_ints_attribute(node, "output_shape").count;
  if (!listed && (mode == TN_EXPLICIT_PADS || mode == TN_NO_PADS)) {
    *pad = tn_list_entry(b, node, "pads", k, 2 * rank, 0);
    const tn_dim *cut = tn_dim_add(*pad, tn_list_entry(b, node, "pads", rank + k, 2 * rank, 0));
    return tn_bounded(b, tn_dim_sub(full, cut), 0, TN_MAX_EXTENT, "a dimension of the result");
  }
  int lead = listed == rank + TN_FIRST_SPATIAL_AXIS ? TN_FIRST_SPATIAL_AXIS : 0;
  const tn_dim *extent =
      listed ? tn_list_entry(b, node, "output_shape", lead + k, lead + rank, 0) : same;
  const tn_dim *cut = tn_dim_max(tn_dim_sub(full, extent), tn_extent(b, 0));
  *pad = tn_dim_div(tn_dim_offset(cut, mode != TN_SAME_UPPER), tn_extent(b, 2));
  return extent;
}

static void plan_axis(tn_builder *b, const tn_onnx_node *node, phases *plan, int k,
                      const tn_dim *size, const tn_dim *taps) {
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *stride = tn_list_entry(b, node, "strides", k, plan->rank, 1);
  const tn_dim *dilation = tn_list_entry(b, node, "dilations", k, plan->rank, 1);
  const tn_dim *extra = tn_list_entry(b, node, "output_padding", k, plan->rank, 0);
  taps = tn_kernel_extent(b, node, k, plan->rank, taps);
  const tn_dim *last_tap = tn_dim_mul(tn_dim_offset(taps, -1), dilation);
  const tn_dim *same = tn_dim_mul(size, stride);
  const tn_dim *full =
      tn_dim_add(tn_dim_sub(same, stride), tn_dim_add(tn_dim_offset(last_tap, 1), extra));
  const tn_dim *pad;
  const tn_dim *extent = read_extent(b, node, k, plan->rank, full, same, &pad);

  const tn_dim *reach = tn_dim_div(last_tap, stride);                // The largest j.
  const tn_dim *first = tn_dim_min(tn_dim_div(pad, stride), reach);  // The first q computed.
  const tn_dim *skipped = tn_dim_sub(pad, tn_dim_mul(first, stride));
  plan->axes[k] = (spread_axis){stride, stride == one ? one : dilation, extent, skipped};
  plan->slides[k] = (tn_sliding){.size = stride == one ? taps : tn_dim_offset(reach, 1),
                                 .stride = one,
                                 .dilation = stride == one ? dilation : one,
                                 .pad = tn_dim_sub(reach, first),
                                 .count = tn_dim_ceil_div(tn_dim_add(skipped, extent), stride)};
  plan->count = tn_dim_mul(plan->count, stride);
}

// The convolution's output channels count [group, phase..., filter].
static const tn_dim *channel_count(const phases *plan) {
  return tn_dim_mul(plan->groups, tn_dim_mul(plan->count, plan->filters));
}

static const tn_dim *group_of(const phases *plan, const tn_dim *channel) {
  return tn_dim_div(channel, tn_dim_mul(plan->count, plan->filters));
}

// From weights[groups * c, filter, taps...] to the convolution's [taps..., c, channel].
static tn_value *split_weights(tn_builder *b, const phases *plan, tn_value *weights) {
  int rank = plan->rank;
  tn_type shape = {.rank = rank + 2};
  for (int k = 0; k < rank; k++) shape.dims[k] = plan->slides[k].size;
  shape.dims[rank] = tn_exact_quotient(b, tn_size(weights, 0), plan->groups, "input channels");
  shape.dims[rank + 1] = channel_count(plan);
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);

  const tn_dim *channel = index[rank + 1];
  const tn_dim *map[TN_MAX_RANK] = {
      tn_dim_add(tn_dim_mul(group_of(plan, channel), shape.dims[rank]), index[rank]),
      tn_dim_mod(channel, plan->filters)};
  const tn_dim *phase = tn_dim_div(channel, plan->filters);
  for (int k = rank - 1; k >= 0; k--) {
    const spread_axis *axis = &plan->axes[k];
    const tn_dim *j = tn_dim_sub(tn_dim_offset(shape.dims[k], -1), index[k]);
    const tn_dim *place = tn_dim_add(tn_dim_mod(phase, axis->stride), tn_dim_mul(j, axis->stride));
    map[TN_FIRST_SPATIAL_AXIS + k] = tn_undo_stride(b, place, axis->dilation);
    phase = tn_dim_div(phase, axis->stride);
  }
  return tn_reindex(b, weights, &shape, map, tn_scalar_like(b, weights, 0));
}

// Added before the interleaving, the bias joins the convolution's kernel.
static tn_value *repeat_bias(tn_builder *b, const phases *plan, tn_value *bias) {
  tn_require_size(b, bias, 0, tn_dim_mul(plan->groups, plan->filters), "the bias");
  tn_type shape = {.rank = 1, .dims = {channel_count(plan)}};
  const tn_dim *channel = tn_dim_index(0, shape.dims[0]);
  const tn_dim *filter = tn_dim_add(tn_dim_mul(group_of(plan, channel), plan->filters),
                                    tn_dim_mod(channel, plan->filters));
  return tn_reindex(b, bias, &shape, &filter, NULL);
}

static tn_value *interleave(tn_builder *b, const phases *plan, tn_value *y) {
  int last = plan->rank + 1;
  tn_type shape = tn_type_of(y);
  for (int k = 0; k < plan->rank; k++) shape.dims[1 + k] = plan->axes[k].extent;
  shape.dims[last] = tn_dim_mul(plan->groups, plan->filters);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  const tn_dim *group =
      tn_dim_is(plan->groups, 1) ? tn_extent(b, 0) : tn_dim_div(map[last], plan->filters);
  const tn_dim *block = group;
  for (int k = 0; k < plan->rank; k++) {
    const spread_axis *axis = &plan->axes[k];
    const tn_dim *place = tn_dim_add(map[1 + k], axis->skipped);
    map[1 + k] = tn_dim_div(place, axis->stride);
    block = tn_dim_add(tn_dim_mul(block, axis->stride), tn_dim_mod(place, axis->stride));
  }
  map[last] = tn_dim_add(map[last], tn_dim_mul(tn_dim_sub(block, group), plan->filters));
  return tn_reindex(b, y, &shape, map, NULL);
}

static tn_value *import_conv_transpose(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  int rank = x->type.rank;
  tn_value *weights = tn_ranked_input(node, 1, rank, rank);
  tn_require_size(b, x, 1, tn_size(weights, 0), "the input");
  phases plan = {.rank = rank - TN_FIRST_SPATIAL_AXIS,
                 .count = tn_extent(b, 1),
                 .groups = tn_count_attribute(node, "group", 1),
                 .filters = tn_size(weights, 1)};
  for (int axis = TN_FIRST_SPATIAL_AXIS; axis < rank; axis++)
    plan_axis(b, node, &plan, axis - TN_FIRST_SPATIAL_AXIS, tn_size(x, axis),
              tn_size(weights, axis));

  x = tn_move_axis(b, x, 1, rank - 1);
  tn_value *y = tn_conv(b, x, split_weights(b, &plan, weights), plan.slides, plan.groups->value);
  if (tn_has_input(node, 2))
    y = tn_add(b, y, repeat_bias(b, &plan, tn_ranked_input(node, 2, 1, 1)));
  return tn_move_axis(b, interleave(b, &plan, y), rank - 1, 1);
}

const tn_onnx_op tn_onnx_convolution_transposed[] = {
    {"ConvTranspose", .since = 1, .inputs = {2, 3},
     .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     .widens = true, .import = import_conv_transpose,
     .note = "With strides, an infinite or NaN input can make neighbouring outputs NaN."},
    {0},
};
