// Transposed convolution. With stride s, the outputs at q*s + r, which have
// phase r, meet only the taps r, r + s, r + 2s, ...:
//
//   y[q*s + r] = the sum over j of x[q - j] * w[r + j*s]
//
// So a convolution of stride 1 computes several phases as sets of output channels, and an index
// map interleaves them. Phases with fewer taps get a convolution of their own, since filling them
// up with zeros would turn an infinite x into NaN.
//
// The zeros around x would do the same to an infinite weight. Where there may be one, and for
// the rarer geometries, each element of x is multiplied by each tap, and each output then adds
// the products that reach it.
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "ir/evaluate/finite.h"

typedef struct spread_axis {
  const tn_dim *stride;
  const tn_dim *dilation;
  const tn_dim *taps;
  const tn_dim *pad;     // What is cut off before the result's first element.
  const tn_dim *extent;  // Of the result.
} spread_axis;

typedef struct layer {
  int rank;  // Of space.
  spread_axis axes[TN_MAX_RANK];
  const tn_dim *groups;
  const tn_dim *channels;  // Of x, in each group.
  const tn_dim *filters;   // In each group.
  tn_value *x;             // Channels last.
  tn_value *weights;       // [groups * channels, filters, taps...]
  tn_value *bias;          // May be NULL.
} layer;

// ---- Geometry

enum { PADS_AS_ATTRIBUTE, PADS_AS_INPUT };

// One that is computed from the wanted size may be negative, which extends the result.
static const tn_dim *read_pad(tn_builder *b, tn_onnx_node *node, int k, int count) {
  if (node->op->variant == PADS_AS_ATTRIBUTE || !tn_has_input(node, 2))
    return tn_list_entry(b, node, "pads", k, count, 0);
  tn_require_size(b, tn_ranked_input(node, 2, 1, 1), 0, tn_extent(b, count), "the pads");
  return tn_bounded(b, tn_dims_argument(node, NULL, 2).items[k], -INT32_MAX, INT32_MAX, "a pad");
}

// The extent of the result along spatial axis k. Of the `full` extent, `*pad` is cut off in front.
static const tn_dim *read_extent(tn_builder *b, tn_onnx_node *node, int k, int rank,
                                 const tn_dim *full, const tn_dim *same, const tn_dim **pad) {
  tn_padding mode = tn_read_padding(b, node);
  int listed = tn_ints_attribute(node, "output_shape").count;
  if (!listed && (mode == TN_EXPLICIT_PADS || mode == TN_NO_PADS)) {
    *pad = read_pad(b, node, k, 2 * rank);
    const tn_dim *cut = tn_dim_add(*pad, read_pad(b, node, rank + k, 2 * rank));
    return tn_bounded(b, tn_dim_sub(full, cut), 0, TN_MAX_EXTENT, "a dimension of the result");
  }
  int lead = listed == rank + TN_FIRST_SPATIAL_AXIS ? TN_FIRST_SPATIAL_AXIS : 0;
  const tn_dim *extent =
      listed ? tn_list_entry(b, node, "output_shape", lead + k, lead + rank, 0) : same;
  const tn_dim *cut = tn_dim_max(tn_dim_sub(full, extent), tn_extent(b, 0));
  *pad = tn_dim_div(tn_dim_offset(cut, mode != TN_SAME_UPPER), tn_extent(b, 2));
  return extent;
}

static spread_axis read_axis(tn_builder *b, tn_onnx_node *node, int k, int rank, const tn_dim *size,
                             const tn_dim *taps) {
  spread_axis axis = {.stride = tn_list_entry(b, node, "strides", k, rank, 1)};
  axis.dilation = tn_list_entry(b, node, "dilations", k, rank, 1);
  axis.taps = tn_kernel_extent(b, node, k, rank, taps);
  const tn_dim *extra = tn_list_entry(b, node, "output_padding", k, rank, 0);
  const tn_dim *span = tn_dim_offset(tn_dim_mul(tn_dim_offset(axis.taps, -1), axis.dilation), 1);
  const tn_dim *same = tn_dim_mul(size, axis.stride);
  const tn_dim *full = tn_dim_add(tn_dim_sub(same, axis.stride), tn_dim_add(span, extra));
  axis.extent = read_extent(b, node, k, rank, full, same, &axis.pad);
  return axis;
}

static tn_type result_shape(const layer *l) {
  tn_type shape = tn_type_of(l->x);
  for (int k = 0; k < l->rank; k++) shape.dims[1 + k] = l->axes[k].extent;
  shape.dims[l->rank + 1] = tn_dim_mul(l->groups, l->filters);
  return shape;
}

// ---- Both ways convolve into channels that count [group, block, filter]

// A block has an index on each axis: a phase, or a tap.
typedef struct blocks {
  const tn_dim *first[TN_MAX_RANK];
  const tn_dim *counts[TN_MAX_RANK];
  tn_sliding slides[TN_MAX_RANK];
} blocks;

static const tn_dim *group_width(tn_builder *b, const layer *l, const blocks *set) {
  return tn_dim_mul(tn_dim_product(b->graph->dims, set->counts, l->rank), l->filters);
}

// Where `block`, counted from the set's first, has its part of a channel of the result.
static const tn_dim *channel_in(tn_builder *b, const layer *l, const blocks *set,
                                const tn_dim *const *block, const tn_dim *channel) {
  const tn_dim *group = tn_dim_is(l->groups, 1) ? tn_extent(b, 0) : tn_dim_div(channel, l->filters);
  const tn_dim *number = group;
  for (int k = 0; k < l->rank; k++)
    number = tn_dim_add(tn_dim_mul(number, set->counts[k]), block[k]);
  return tn_dim_add(channel, tn_dim_mul(tn_dim_sub(number, group), l->filters));
}

// In block r, tap r + j*s meets the j-th element from the end of the window.
static tn_value *convolve_blocks(tn_builder *b, const layer *l, const blocks *set) {
  int rank = l->rank;
  const tn_dim *width = group_width(b, l, set);
  tn_type shape = {.rank = rank + 2};
  for (int k = 0; k < rank; k++) shape.dims[k] = set->slides[k].size;
  shape.dims[rank] = l->channels;
  shape.dims[rank + 1] = tn_dim_mul(l->groups, width);
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);

  const tn_dim *channel = index[rank + 1];
  const tn_dim *map[TN_MAX_RANK] = {
      tn_dim_add(tn_dim_mul(tn_dim_div(channel, width), l->channels), index[rank]),
      tn_dim_mod(channel, l->filters)};
  const tn_dim *block = tn_dim_div(channel, l->filters);
  for (int k = rank - 1; k >= 0; k--) {
    const tn_dim *r = tn_dim_add(set->first[k], tn_dim_mod(block, set->counts[k]));
    const tn_dim *j = tn_dim_sub(tn_dim_offset(shape.dims[k], -1), index[k]);
    map[TN_FIRST_SPATIAL_AXIS + k] = tn_dim_add(r, tn_dim_mul(j, l->axes[k].stride));
    block = tn_dim_div(block, set->counts[k]);
  }
  tn_value *weights = tn_reindex(b, l->weights, &shape, map, NULL);
  return tn_conv(b, l->x, weights, set->slides, l->groups->value);
}

// ---- By phases

static bool suits_phases(const layer *l) {
  enum { MOST_AXES = 3 };
  for (const spread_axis *axis = l->axes; axis < l->axes + l->rank; axis++) {
    if (!tn_dim_is_constant(axis->taps) || axis->taps->value < axis->stride->value) return false;
    if (axis->stride->value > 1 && axis->dilation->value > 1) return false;
  }
  return l->rank <= MOST_AXES && tn_is_finite_constant(l->weights);
}

// Added before the interleaving, the bias joins the convolution's kernel.
static tn_value *repeat_bias(tn_builder *b, const layer *l, const blocks *set) {
  const tn_dim *width = group_width(b, l, set);
  tn_type shape = {.rank = 1, .dims = {tn_dim_mul(l->groups, width)}};
  const tn_dim *channel = tn_dim_index(0, shape.dims[0]);
  const tn_dim *filter = tn_dim_add(tn_dim_mul(tn_dim_div(channel, width), l->filters),
                                    tn_dim_mod(channel, l->filters));
  return tn_reindex(b, l->bias, &shape, &filter, NULL);
}

// The outputs whose phase has one tap more than the rest along just the axes in `longer`, and
// zeros between them.
static tn_value *like_phases(tn_builder *b, const layer *l, tn_axes longer, bool are_all) {
  tn_type shape = result_shape(l);
  const tn_dim *map[TN_MAX_RANK], *phase[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  blocks set;
  for (int k = 0; k < l->rank; k++) {
    const spread_axis *axis = &l->axes[k];
    const tn_dim *stride = axis->stride, *spare = tn_dim_mod(axis->taps, stride);
    bool is_longer = tn_axes_has(longer, k);
    set.first[k] = is_longer ? tn_extent(b, 0) : spare;
    set.counts[k] = is_longer ? spare : tn_dim_sub(stride, spare);
    const tn_dim *taps = tn_dim_offset(tn_dim_div(axis->taps, stride), is_longer);
    const tn_dim *reach = tn_dim_mul(tn_dim_offset(taps, -1), axis->dilation);
    const tn_dim *first =
        tn_dim_min(tn_dim_div(axis->pad, stride), reach);  // The first q computed.
    const tn_dim *skipped = tn_dim_sub(axis->pad, tn_dim_mul(first, stride));
    set.slides[k] =
        (tn_sliding){.size = taps,
                     .stride = tn_extent(b, 1),
                     .dilation = axis->dilation,
                     .pad = tn_dim_sub(reach, first),
                     .count = tn_dim_ceil_div(tn_dim_add(skipped, axis->extent), stride)};
    const tn_dim *place = tn_dim_add(map[1 + k], skipped), *r = tn_dim_mod(place, stride);
    const tn_dim *is_like = is_longer ? tn_dim_lt(r, spare) : tn_dim_le(spare, r);
    map[1 + k] = tn_dim_select(is_like, tn_dim_div(place, stride), tn_extent(b, -1));
    phase[k] = tn_dim_sub(r, set.first[k]);
  }
  map[l->rank + 1] = channel_in(b, l, &set, phase, map[l->rank + 1]);
  tn_value *y = convolve_blocks(b, l, &set);
  if (l->bias) y = tn_add(b, y, repeat_bias(b, l, &set));
  return tn_reindex(b, y, &shape, map, are_all ? NULL : tn_scalar_like(b, y, 0));
}

static tn_value *by_phases(tn_builder *b, const layer *l) {
  tn_axes uneven = 0;
  for (int k = 0; k < l->rank; k++)
    if (l->axes[k].taps->value % l->axes[k].stride->value) uneven |= 1U << k;
  tn_value *y = like_phases(b, l, 0, !uneven);
  for (tn_axes longer = 1; longer <= uneven; longer++)
    if (!(longer & ~uneven)) y = tn_add(b, y, like_phases(b, l, longer, false));
  return y;
}

// ---- By products

// Without dilation, only every stride-th tap can reach a given output.
static const tn_dim *tap_step(tn_builder *b, const spread_axis *axis) {
  return tn_dim_is(axis->dilation, 1) ? axis->stride : tn_extent(b, 1);
}

static const tn_dim *candidate_count(tn_builder *b, const spread_axis *axis) {
  return tn_dim_ceil_div(axis->taps, tap_step(b, axis));
}

// What each output gets from its candidate tap number `term`, or zero. `shape` starts as the
// result's.
static tn_value *addends(tn_builder *b, const layer *l, const blocks *set, tn_value *products,
                         const tn_type *shape, const tn_dim *term) {
  const tn_dim *map[TN_MAX_RANK], *tap[TN_MAX_RANK];
  tn_type_indices(shape, map);
  for (int k = 0; k < l->rank; k++) {
    const spread_axis *axis = &l->axes[k];
    const tn_dim *step = tap_step(b, axis), *j = tn_dim_mod(term, candidate_count(b, axis));
    term = tn_dim_div(term, candidate_count(b, axis));
    const tn_dim *place = tn_dim_add(map[1 + k], axis->pad);
    tap[k] = tn_dim_add(tn_dim_mod(place, step), tn_dim_mul(j, step));
    const tn_dim *source = tn_dim_sub(tn_dim_div(place, step), tn_dim_mul(j, axis->dilation));
    source = tn_undo_stride(b, source, tn_dim_div(axis->stride, step));
    map[1 + k] = tn_dim_select(tn_dim_lt(tap[k], axis->taps), source, tn_extent(b, -1));
  }
  map[l->rank + 1] = channel_in(b, l, set, tap, map[l->rank + 1]);
  return tn_reindex(b, products, shape, map, tn_scalar_like(b, products, 0));
}

static tn_value *by_products(tn_builder *b, const layer *l) {
  enum { MOST_UNROLLED = 32 };
  const tn_dim *one = tn_extent(b, 1), *terms = one;
  blocks set;
  for (int k = 0; k < l->rank; k++) {
    set.first[k] = tn_extent(b, 0);
    set.counts[k] = l->axes[k].taps;
    set.slides[k] = (tn_sliding){one, one, one, tn_extent(b, 0), tn_size(l->x, 1 + k)};
    terms = tn_dim_mul(terms, candidate_count(b, &l->axes[k]));
  }
  tn_value *products = convolve_blocks(b, l, &set), *y;
  tn_type shape = result_shape(l);
  if (tn_dim_is_constant(terms) && terms->value <= MOST_UNROLLED) {
    y = addends(b, l, &set, products, &shape, tn_extent(b, 0));
    for (int term = 1; term < terms->value; term++)
      y = tn_add(b, y, addends(b, l, &set, products, &shape, tn_extent(b, term)));
  } else {
    int last = shape.rank;
    tn_append_extent(b, &shape, terms);
    y = addends(b, l, &set, products, &shape, tn_dim_index(last, terms));
    y = tn_squeeze(b, tn_reduce(b, TN_OP_ADD, y, 1U << last), 1U << last);
  }
  return l->bias ? tn_add(b, y, l->bias) : y;
}

static tn_value *import_conv_transpose(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 3, TN_MAX_RANK);
  int rank = x->type.rank;
  layer l = {.rank = rank - TN_FIRST_SPATIAL_AXIS, .weights = tn_ranked_input(node, 1, rank, rank)};
  tn_require_size(b, x, 1, tn_size(l.weights, 0), "the input");
  l.groups = tn_count_attribute(node, "group", 1);
  l.channels = tn_exact_quotient(b, tn_size(l.weights, 0), l.groups, "input channels");
  l.filters = tn_size(l.weights, 1);
  for (int k = 0; k < l.rank; k++) {
    int axis = TN_FIRST_SPATIAL_AXIS + k;
    l.axes[k] = read_axis(b, node, k, l.rank, tn_size(x, axis), tn_size(l.weights, axis));
  }
  int bias = node->op->variant == PADS_AS_INPUT ? 3 : 2;
  if (tn_has_input(node, bias)) {
    l.bias = tn_ranked_input(node, bias, 1, 1);
    tn_require_size(b, l.bias, 0, tn_dim_mul(l.groups, l.filters), "the bias");
  }
  l.x = tn_move_axis(b, x, 1, rank - 1);
  return tn_move_axis(b, suits_phases(&l) ? by_phases(b, &l) : by_products(b, &l), rank - 1, 1);
}

const tn_onnx_op tn_onnx_convolution_transposed[] = {
    {"ConvTranspose", .since = 1, .inputs = {2, 3},
     .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     .widens = true, .import = import_conv_transpose,
     .note = "A pad that `output_shape` or `auto_pad` would make negative is 0, and the result "
             "grows at its end, as with PyTorch's `output_padding`."},
    {"ConvTransposeWithDynamicPads", TN_MICROSOFT, .inputs = {2, 4},
     .attributes = "auto_pad dilations group kernel_shape output_padding strides", .widens = true,
     .import = import_conv_transpose, .variant = PADS_AS_INPUT},
    {0},
};
