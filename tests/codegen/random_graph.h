// tests/codegen/random_graph.h: seeded graphs over every kind of primitive, with symbolic extents.
//
// Every element stays a small whole number, so any order of summation gives the same bits and
// results compare exactly.
#ifndef TENON_TESTS_CODEGEN_RANDOM_GRAPH_H
#define TENON_TESTS_CODEGEN_RANDOM_GRAPH_H

#include "base/random.h"
#include "base/values/element.h"
#include "ir/analysis/known.h"
#include "tests/support/compiled.h"

enum { SYMBOLS = 3, LARGEST_SYMBOL = 37, MOST_ELEMENTS = 400000, LARGEST_ELEMENT = 4 };

typedef struct generator {
  tn_builder *b;
  uint64_t seed;
  uint64_t draws;
  tn_dtype dtype;
  const tn_dim *symbols[SYMBOLS];
  tn_value_list values;
} generator;

static int draw(generator *g, int count) {
  return (int)(tn_random_mix(g->seed, g->draws++) % (uint64_t)count);
}

static void fill_randomly(generator *g, const tn_tensor *tensor) {
  for (int64_t k = 0; k < tn_tensor_count(tensor); k++)
    tn_element_set_int(tensor->dtype, tensor->data, k,
                       draw(g, 2 * LARGEST_ELEMENT + 1) - LARGEST_ELEMENT);
}

static const tn_dim *any_fixed_extent(generator *g) {
  static const int sizes[] = {1, 2, 3, 5, 8, 16, 17, 32, 48, 70};
  return tn_extent(g->b, sizes[draw(g, TN_COUNT_OF(sizes))]);
}

static const tn_dim *any_extent(generator *g) {
  return draw(g, 2) ? g->symbols[draw(g, SYMBOLS)] : any_fixed_extent(g);
}

static bool is_small(generator *g, const tn_type *type) {
  return tn_dim_range(tn_type_count(g->b->graph->dims, type)).high <= MOST_ELEMENTS;
}

// A weight or an input.
static tn_value *fresh(generator *g, tn_type type) {
  tn_graph *graph = g->b->graph;
  type.dtype = g->dtype;
  int64_t count = tn_type_static_count(&type);
  if (count < 0 || draw(g, 4) == 0)
    return tn_test_input(g->b, tn_arena_format(graph->arena, "x%d", graph->inputs.count), type);
  tn_tensor weight = tn_tensor_of_type(&type, TN_NEW_ARRAY(graph->arena, int64_t, count));
  fill_randomly(g, &weight);
  return tn_constant(g->b, &weight);
}

static tn_value *clamp(generator *g, tn_value *x) {
  tn_builder *b = g->b;
  return tn_min(b, tn_max(b, x, tn_scalar_like(b, x, -LARGEST_ELEMENT)),
                tn_scalar_like(b, x, LARGEST_ELEMENT));
}

// An earlier value of x's shape, or a new one that broadcasts to it.
static tn_value *partner(generator *g, const tn_value *x) {
  for (int tries = 0; tries < 6; tries++) {
    tn_value *other = g->values.items[draw(g, g->values.count)];
    if (tn_type_same_shape(&other->type, &x->type)) return other;
  }
  tn_type type = x->type;
  for (int axis = 0; axis < type.rank; axis++)
    if (draw(g, 2)) type.dims[axis] = tn_extent(g->b, 1);
  return fresh(g, type);
}

static tn_op any_fold(generator *g) {
  return (const tn_op[]){TN_OP_ADD, TN_OP_MIN, TN_OP_MAX}[draw(g, 3)];
}

static tn_value *grow_elementwise(generator *g, tn_value *x) {
  tn_value *y = partner(g, x);
  if (draw(g, 5) == 0) return tn_select(g->b, tn_lt(g->b, x, y), tn_neg(g->b, x), y);
  tn_op op = (const tn_op[]){TN_OP_ADD, TN_OP_SUB, TN_OP_MUL, TN_OP_MAX}[draw(g, 4)];
  return clamp(g, tn_binary(g->b, op, x, y));
}

// An extent that is 1 in some runs and x's in others.
static tn_value *grow_late_broadcast(generator *g, tn_value *x) {
  int axis = draw(g, x->type.rank);
  const tn_dim *one = tn_extent(g->b, 1);
  const tn_dim *size = tn_size(x, axis);
  const tn_dim *count =
      tn_dim_select(tn_dim_le(g->symbols[0], g->symbols[1]), size, tn_dim_min(size, one));
  tn_value *part = tn_slice(g->b, x, axis, tn_extent(g->b, 0), count, one);
  return tn_max(g->b, tn_neg(g->b, x), tn_broadcast_to(g->b, part, &x->type));
}

static tn_value *grow_transpose(generator *g, tn_value *x) {
  int from = draw(g, x->type.rank);
  return tn_move_axis(g->b, x, from, draw(g, x->type.rank));
}

static tn_value *grow_reshape(generator *g, tn_value *x) {
  tn_type from = tn_type_of(x);
  tn_type to = {0};
  int chosen = draw(g, from.rank);
  const tn_dim *factor = tn_extent(g->b, draw(g, 2) ? 16 : 2);
  for (int axis = 0; axis < from.rank; axis++) {
    const tn_dim *extent = from.dims[axis];
    if (axis == chosen && from.rank < 5 && tn_dim_is(tn_dim_mod(extent, factor), 0)) {
      to.dims[to.rank++] = tn_dim_div(extent, factor);
      extent = factor;
    } else if (axis == chosen && axis + 1 < from.rank) {
      extent = tn_dim_mul(extent, from.dims[++axis]);
    }
    to.dims[to.rank++] = extent;
  }
  return tn_reshape(g->b, x, &to);
}

static tn_value *grow_slice_or_pad(generator *g, tn_value *x) {
  int axis = draw(g, x->type.rank);
  const tn_dim *size = tn_size(x, axis);
  const tn_dim *two = tn_extent(g->b, 2);
  if (draw(g, 4) == 0)
    return tn_slice(g->b, x, axis, tn_dim_offset(size, -1), size, tn_extent(g->b, -1));
  if (draw(g, 3) == 0)
    return tn_slice(g->b, x, axis, tn_extent(g->b, 1), tn_dim_div(size, two), two);
  tn_type shape = tn_type_of(x);
  shape.dims[axis] = tn_dim_offset(size, draw(g, 4));
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] = tn_dim_offset(map[axis], 1 - draw(g, 4));
  return tn_reindex(g->b, x, &shape, map, tn_scalar_like(g->b, x, 3));
}

// An axis is wrapped, reflected or clamped as by a pad, or repeated as by a tile or a resize.
static tn_value *grow_folded_axis(generator *g, tn_value *x) {
  tn_builder *b = g->b;
  tn_type shape = tn_type_of(x);
  int axis = draw(g, 2) ? shape.rank - 1 : draw(g, shape.rank), kind = draw(g, 5);
  const tn_dim *size = shape.dims[axis], *times = tn_extent(b, 2 + draw(g, 3));
  const tn_dim *before = tn_extent(b, draw(g, 2) ? draw(g, 4) : draw(g, 20));
  // An empty axis has nothing to pad with.
  const tn_dim *pads =
      tn_dim_mul(tn_dim_min(size, tn_extent(b, 1)), tn_dim_offset(before, draw(g, 4)));
  shape.dims[axis] = kind < 2 ? tn_dim_mul(size, times) : tn_dim_add(size, pads);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  const tn_dim *place = tn_dim_sub(map[axis], before), *last = tn_dim_offset(size, -1);
  const tn_dim *period = tn_dim_max(tn_dim_scale(last, 2), tn_extent(b, 1));
  const tn_dim *phase = tn_dim_mod(place, period);
  map[axis] = (const tn_dim *[]){tn_dim_mod(map[axis], size), tn_dim_div(map[axis], times),
                                 tn_dim_mod(place, size),
                                 tn_dim_min(tn_dim_max(place, tn_extent(b, 0)), last),
                                 tn_dim_min(phase, tn_dim_sub(period, phase))}[kind];
  return tn_reindex(b, x, &shape, map, NULL);
}

static tn_value *grow_concat(generator *g, tn_value *x) {
  int axis = draw(g, x->type.rank);
  tn_type other = tn_type_of(x);
  other.dims[axis] = any_extent(g);
  if (!is_small(g, &other)) return x;
  tn_value *parts[] = {fresh(g, other), x, tn_neg(g->b, x)};
  return tn_concat(g->b, parts, 2 + draw(g, 2), axis);
}

// Positions from -2 to 1 that depend on data, and x padded so that they are in range.
static tn_value *positions_like(generator *g, tn_value **x, int axis, const tn_type *shape) {
  tn_builder *b = g->b;
  tn_type padded = tn_type_of(*x);
  padded.dims[axis] = tn_dim_offset(padded.dims[axis], 2);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&padded, map);
  *x = tn_reindex(b, *x, &padded, map, tn_scalar_like(b, *x, 1));
  tn_value *positions = tn_cast(b, fresh(g, *shape), TN_I64);
  return tn_min(b, tn_max(b, positions, tn_scalar_int(b, TN_I64, -2)), tn_scalar_int(b, TN_I64, 1));
}

static tn_value *grow_gather_or_scatter(generator *g, tn_value *x) {
  int axis = draw(g, x->type.rank);
  tn_value *updates = x;
  tn_type walked = tn_type_of(x);
  tn_type shape = walked;
  for (int other = 0; other < shape.rank; other++)
    if (other != axis && draw(g, 3)) shape.dims[other] = tn_extent(g->b, 1);
  tn_value *positions = positions_like(g, &x, axis, &shape);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&walked, map);
  map[axis] = NULL;
  if (draw(g, 2)) return tn_gather(g->b, x, &walked, map, &positions);
  return clamp(
      g, tn_scatter(g->b, draw(g, 3) ? any_fold(g) : TN_OP_NONE, x, updates, map, &positions));
}

static tn_value *grow_reduce(generator *g, tn_value *x) {
  int rank = x->type.rank;
  tn_axes axes =
      draw(g, 2) ? tn_axes_between(draw(g, rank), rank) : 1U + (tn_axes)draw(g, (1 << rank) - 1);
  tn_value *reduced = clamp(g, tn_reduce(g->b, any_fold(g), x, axes));
  return draw(g, 3) ? clamp(g, tn_sub(g->b, x, reduced)) : reduced;
}

static tn_value *grow_scan(generator *g, tn_value *x) {
  tn_op combine = any_fold(g);
  return clamp(g, tn_scan(g->b, combine, x, draw(g, x->type.rank)));
}

static tn_sliding any_sliding(generator *g, const tn_dim *extent) {
  int size = 1 + 2 * (draw(g, 3) > 0) - (draw(g, 5) == 0);
  int dilation = 1 + (draw(g, 4) == 0);
  int pad = draw(g, 3) ? 1 : 2 * draw(g, 2);
  size += size == 0;
  tn_sliding s = {tn_extent(g->b, size), tn_extent(g->b, 1 + (draw(g, 3) == 0)),
                  tn_extent(g->b, dilation), tn_extent(g->b, pad), NULL};
  const tn_dim *span = tn_dim_offset(extent, 2 * pad - (size - 1) * dilation);
  s.count = tn_dim_max(tn_dim_ceil_div(span, s.stride), tn_extent(g->b, 0));
  return s;
}

static tn_value *grow_window(generator *g, tn_value *x) {
  const tn_dim *one = tn_extent(g->b, 1);
  tn_sliding axes[TN_MAX_RANK];
  for (int axis = 0; axis < x->type.rank; axis++) {
    axes[axis] = (tn_sliding){one, one, one, tn_extent(g->b, 0), tn_size(x, axis)};
    if (draw(g, x->type.rank) == 0) axes[axis] = any_sliding(g, tn_size(x, axis));
  }
  return clamp(g, tn_window(g->b, any_fold(g), x, axes));
}

static tn_value *grow_matmul(generator *g, tn_value *x) {
  tn_type right = tn_type_of(x);
  int last = right.rank - 1;
  if (last == 0 || tn_dim_range(right.dims[last]).high > 200) return x;
  if (draw(g, 4) == 0 && tn_dim_range(right.dims[last - 1]).high < 100)
    return clamp(g, tn_matmul(g->b, x, tn_move_axis(g->b, x, last, last - 1)));
  right.dims[last - 1] = right.dims[last];
  right.dims[last] = any_extent(g);
  for (int axis = 0; axis < last - 1; axis++)
    if (draw(g, 3)) right.dims[axis] = tn_extent(g->b, 1);
  return is_small(g, &right) ? clamp(g, tn_matmul(g->b, x, fresh(g, right))) : x;
}

// On channels-first data, between two transposes, as the importer spells it.
static tn_value *grow_conv(generator *g, tn_value *x) {
  int last = x->type.rank - 1;
  if (last < 2 || tn_dim_range(tn_size(x, 1)).high > 100) return x;
  x = tn_move_axis(g->b, x, 1, last);
  const tn_dim *channels = tn_size(x, last);
  int64_t groups = 1;
  if (tn_dim_is_constant(channels) && channels->value > 0 && draw(g, 3) == 0)
    groups = channels->value % 2 || draw(g, 2) ? channels->value : 2;
  tn_sliding axes[TN_MAX_RANK];
  tn_type weights = {.rank = last + 1};
  for (int axis = 0; axis < last - 1; axis++) {
    axes[axis] = any_sliding(g, tn_size(x, 1 + axis));
    weights.dims[axis] = axes[axis].size;
  }
  weights.dims[last - 1] = tn_dim_div(channels, tn_extent(g->b, groups));
  weights.dims[last] =
      tn_dim_scale(groups > 2 ? tn_extent(g->b, 1 + draw(g, 2)) : any_fixed_extent(g), groups);
  tn_value *y = tn_move_axis(g->b, tn_conv(g->b, x, fresh(g, weights), axes, groups), last, 1);
  // Winograd's algorithm rounds along the way.
  return clamp(g, g->dtype == TN_F32 ? tn_unary(g->b, TN_OP_ROUND, y) : y);
}

// One that suits Winograd's algorithm, on an image of its own.
static tn_value *grow_wide_conv(generator *g, tn_value *x) {
  tn_builder *b = g->b;
  if (g->dtype != TN_F32) return x;
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *three = tn_extent(b, 3);
  bool large = draw(g, 4) == 0;
  const tn_dim *channels = tn_extent(b, large ? 264 : 32 + draw(g, 2) * 9);
  const tn_dim *filters = tn_extent(b, large ? 256 : 32 + draw(g, 2) * 19);
  tn_type image = {
      TN_F32,
      4,
      {large ? one : tn_extent(b, 2), g->symbols[0], large ? three : g->symbols[1], channels}};
  tn_sliding axes[2];
  int flat_axis = large ? -1 : draw(g, 4);  // Along which the filter has one tap, if it is 0 or 1.
  bool is_line = flat_axis == 0 || flat_axis == 1;
  for (int axis = 0; axis < 2; axis++) {
    int pad = draw(g, 3), taps = axis == flat_axis ? 1 : 3 + 2 * is_line;
    int dilation = is_line ? 1 + draw(g, 3) : 1;
    const tn_dim *count = tn_dim_offset(image.dims[1 + axis], 2 * pad - (taps - 1) * dilation);
    axes[axis] = (tn_sliding){tn_extent(b, taps), one, tn_extent(b, dilation), tn_extent(b, pad),
                              tn_dim_max(count, tn_extent(b, 0))};
  }
  tn_value *weights =
      fresh(g, (tn_type){TN_F32, 4, {axes[0].size, axes[1].size, channels, filters}});
  tn_value *y = tn_unary(b, TN_OP_ROUND, tn_conv(b, fresh(g, image), weights, axes, 1));
  return tn_binary(b, TN_OP_REM, y, tn_scalar_like(b, y, LARGEST_ELEMENT + 1));
}

// Two products with work on whole rows between them, as in attention.
static tn_value *grow_attention(generator *g, tn_value *x) {
  tn_type keys = tn_type_of(x);
  int last = keys.rank - 1;
  if (last == 0 || tn_dim_range(keys.dims[last]).high > 100) return x;
  keys.dims[last - 1] = any_extent(g);
  if (last > 1 && draw(g, 3) == 0) keys.dims[last - 2] = tn_extent(g->b, 1);
  tn_type values = keys;
  values.dims[last] = any_extent(g);
  if (!is_small(g, &keys) || !is_small(g, &values)) return x;
  tn_value *scores = tn_matmul(g->b, x, tn_move_axis(g->b, fresh(g, keys), last, last - 1));
  if (!is_small(g, &scores->type)) return x;
  if (draw(g, 2)) scores = grow_elementwise(g, scores);
  if (draw(g, 4)) scores = tn_sub(g->b, scores, tn_reduce(g->b, TN_OP_MAX, scores, 1U << last));
  return clamp(g, tn_matmul(g->b, clamp(g, scores), fresh(g, values)));
}

// Scores a thousand apart make each weight 0 or a share of 1. The last factor keeps a mean of ties
// off the halves.
static tn_value *grow_softmax_attention(generator *g, tn_value *x) {
  tn_builder *b = g->b;
  tn_type keys = tn_type_of(x);
  int last = keys.rank - 1;
  if (g->dtype != TN_F32 || last == 0 || tn_dim_range(keys.dims[last]).high > 100) return x;
  keys.dims[last - 1] = draw(g, 2) ? any_extent(g) : tn_dim_scale(g->symbols[draw(g, SYMBOLS)], 4);
  tn_type values = keys;
  values.dims[last] = any_extent(g);
  if (!is_small(g, &keys) || !is_small(g, &values)) return x;
  tn_value *scores = tn_matmul(b, x, tn_move_axis(b, fresh(g, keys), last, last - 1));
  if (!is_small(g, &scores->type)) return x;
  scores = tn_mul(b, scores, tn_scalar_like(b, x, 1000));
  tn_value *peak = tn_reduce(b, TN_OP_MAX, scores, 1U << last);
  bool has_floor = draw(g, 3) == 0;
  if (has_floor) peak = tn_max(b, peak, tn_scalar_like(b, x, 2000));
  tn_value *weights = tn_exp(b, tn_sub(b, scores, peak));
  tn_value *sum = tn_reduce(b, TN_OP_ADD, weights, 1U << last);
  if (has_floor) sum = tn_max(b, sum, tn_scalar_like(b, x, 1));
  tn_value *mean = tn_matmul(b, tn_div(b, weights, sum), fresh(g, values));
  return clamp(g, tn_unary(b, TN_OP_ROUND, tn_mul(b, mean, tn_scalar_like(b, x, 0.70710678))));
}

// Products of one left operand, side by side.
static tn_value *grow_siblings(generator *g, tn_value *x) {
  int last = x->type.rank - 1;
  if (last == 0 || tn_dim_range(tn_size(x, last)).high > 100) return x;
  tn_value *parts[3];
  int count = 2 + draw(g, 2);
  for (int k = 0; k < count; k++) {
    tn_value *y = tn_matmul(
        g->b, x, fresh(g, (tn_type){.rank = 2, .dims = {tn_size(x, last), any_fixed_extent(g)}}));
    if (!is_small(g, &y->type)) return x;
    TN_PUSH(g->b->graph->arena, g->values, parts[k] = clamp(g, y));
  }
  return tn_concat(g->b, parts, count, last);
}

// Channels last, and padded by half the filter.
static tn_value *convolve_image(generator *g, tn_value *x, int taps, int stride,
                                const tn_dim *filters) {
  tn_builder *b = g->b;
  tn_sliding axes[2];
  for (int axis = 0; axis < 2; axis++)
    axes[axis] = (tn_sliding){tn_extent(b, taps), tn_extent(b, stride), tn_extent(b, 1),
                              tn_extent(b, taps / 2),
                              tn_dim_ceil_div(tn_size(x, 1 + axis), tn_extent(b, stride))};
  const tn_dim *channels = tn_size(x, 3);
  tn_type weights = {.rank = 4,
                     .dims = {axes[0].size, axes[1].size, filters ? channels : tn_extent(b, 1),
                              filters ? filters : channels}};
  tn_value *y = tn_conv(b, x, fresh(g, weights), axes, filters ? 1 : channels->value);
  return clamp(g, g->dtype == TN_F32 ? tn_unary(b, TN_OP_ROUND, y) : y);
}

static tn_value *any_image(generator *g) {
  const tn_dim *batch = tn_extent(g->b, 1 + draw(g, 2));
  return fresh(g, (tn_type){.rank = 4,
                            .dims = {batch, g->symbols[0], g->symbols[1],
                                     tn_extent(g->b, 4 + draw(g, 14))}});
}

// Pointwise and depthwise by turns, as in an inverted residual block.
static tn_value *grow_separable(generator *g, tn_value *x) {
  x = any_image(g);
  for (int layer = draw(g, 2), end = layer + 2 + draw(g, 3); layer < end; layer++)
    x = layer % 2 ? convolve_image(g, x, 3 + 2 * draw(g, 2), 1 + draw(g, 2), NULL)
                  : convolve_image(g, x, 1, 1, tn_extent(g->b, 4 + draw(g, 34)));
  return x;
}

// Each layer reads a slice of all before it, or all of that, as in YOLO and DenseNet.
static tn_value *grow_dense_block(generator *g, tn_value *x) {
  enum { LAYERS = 3 };
  tn_builder *b = g->b;
  tn_value *parts[LAYERS];
  x = any_image(g);
  for (int k = 0; k < LAYERS; k++) {
    int64_t half = tn_size(x, 3)->value / 2;
    if (draw(g, 2)) x = tn_slice(b, x, 3, tn_extent(b, half), tn_extent(b, half), tn_extent(b, 1));
    parts[k] = convolve_image(g, x, 1 + 2 * draw(g, 2), 1,
                              k && draw(g, 4) == 0 ? NULL : tn_extent(b, 8 + 4 * draw(g, 4)));
    x = k ? tn_concat(b, parts, k + 1, 3) : parts[0];
  }
  return convolve_image(g, x, 1, 1, tn_extent(b, 5));
}

// Constant bytes less a zero point. With `most` of 64 or less, no two products overflow 16 bits.
static tn_value *any_int8_weights(generator *g, tn_type type, int most, int zero) {
  type.dtype = TN_I8;
  int64_t count = tn_type_static_count(&type);
  int8_t *bytes = TN_NEW_ARRAY(g->b->graph->arena, int8_t, count);
  for (int64_t k = 0; k < count; k++) bytes[k] = (int8_t)(draw(g, 2 * most + 1) - most);
  tn_tensor weights = tn_tensor_of_type(&type, bytes);
  return tn_sub(g->b, tn_cast(g->b, tn_constant(g->b, &weights), TN_I32),
                tn_cast(g->b, tn_scalar_int(g->b, TN_I8, zero), TN_I32));
}

// A convolution of bytes, dense, grouped or depthwise, and perhaps a function of its result's
// bytes.
static tn_value *grow_int8_conv(generator *g, tn_value *x) {
  tn_builder *b = g->b;
  int spatial = 1 + (draw(g, 4) > 0), last = spatial + 1;
  int64_t channels = (const int[]){3, 8, 12, 16, 24, 35, 64}[draw(g, 7)];
  int64_t groups = (const int64_t[]){1, 1, channels, channels, channels % 4 ? 1 : 4}[draw(g, 5)];
  tn_type image = {.rank = last + 1,
                   .dims = {tn_extent(b, 1 + draw(g, 2)), g->symbols[0], g->symbols[1]}};
  image.dims[last] = tn_extent(b, channels + (INT64_C(4) * draw(g, 2)));
  x = tn_cast(b, tn_mul(b, tn_cast(b, fresh(g, image), TN_I32), tn_scalar_int(b, TN_I32, 31)),
              draw(g, 2) ? TN_U8 : TN_I8);
  tn_value *zero = tn_scalar_int(b, x->type.dtype, draw(g, 2) * INT64_C(101));
  x = tn_slice(b, x, last, tn_dim_offset(image.dims[last], -channels), tn_extent(b, channels),
               tn_extent(b, 1));
  x = tn_sub(b, tn_cast(b, x, TN_I32), tn_cast(b, zero, TN_I32));

  tn_sliding axes[2];
  tn_type weights = {.rank = last + 1};
  const tn_dim *one = tn_extent(b, 1);
  bool is_pointwise = draw(g, 4) == 0;
  for (int axis = 0; axis < spatial; axis++) {
    axes[axis] = is_pointwise ? (tn_sliding){one, one, one, tn_extent(b, 0), image.dims[1 + axis]}
                              : any_sliding(g, image.dims[1 + axis]);
    weights.dims[axis] = axes[axis].size;
  }
  weights.dims[spatial] = tn_extent(b, channels / groups);
  weights.dims[last] =
      tn_dim_scale(groups > 4 ? tn_extent(b, 1 + !draw(g, 4)) : any_fixed_extent(g), groups);
  int most = draw(g, 2) ? 64 : 127;
  x = tn_conv(b, x, any_int8_weights(g, weights, most, draw(g, 4) ? 0 : -9), axes, groups);
  if (draw(g, 2)) {
    x = tn_cast(b, tn_cast(b, x, TN_U8), TN_F32);
    x = tn_div(b, tn_mul(b, x, x), tn_scalar(b, TN_F32, 256));
    x = tn_cast(b, tn_cast(b, tn_unary(b, TN_OP_ROUND, x), TN_U8), TN_I32);
  }
  return tn_cast(b, tn_binary(b, TN_OP_REM, x, tn_scalar_like(b, x, LARGEST_ELEMENT + 1)),
                 g->dtype);
}

static tn_value *(*const growers[])(generator *, tn_value *) = {
    grow_folded_axis, grow_folded_axis,    grow_window,      grow_elementwise,
    grow_elementwise, grow_late_broadcast, grow_transpose,   grow_transpose,
    grow_reshape,     grow_slice_or_pad,   grow_concat,      grow_gather_or_scatter,
    grow_reduce,      grow_reduce,         grow_scan,        grow_window,
    grow_matmul,      grow_matmul,         grow_conv,        grow_conv,
    grow_wide_conv,   grow_attention,      grow_attention,   grow_softmax_attention,
    grow_siblings,    grow_separable,      grow_dense_block, grow_int8_conv,
    grow_int8_conv,
};

// The same seed gives the same graph. The builder is left open.
static generator generate_graph(tn_arena *arena, uint64_t seed) {
  generator g = {.b = tn_test_graph(arena), .seed = seed};
  g.dtype = (const tn_dtype[]){TN_F32, TN_F32, TN_F32, TN_F32, TN_F64, TN_I32}[draw(&g, 6)];
  tn_type sizes = {g.dtype, SYMBOLS, {0}};
  for (int k = 0; k < SYMBOLS; k++) {
    const char *name = (const char *[]){"a", "b", "c"}[k];
    sizes.dims[k] = g.symbols[k] =
        tn_dim_symbol(g.b->graph->dims, name, (tn_range){0, LARGEST_SYMBOL});
    TN_PUSH(arena, g.b->region->binds, g.symbols[k]);
  }
  tn_test_input(g.b, "sizes", sizes);
  tn_type first;
  do {
    first.rank = 1 + draw(&g, 4);
    for (int axis = 0; axis < first.rank; axis++) first.dims[axis] = any_extent(&g);
  } while (!is_small(&g, &first));
  tn_value *x = fresh(&g, first);
  TN_PUSH(arena, g.values, x);

  for (int steps = 2 + draw(&g, 7); steps > 0; steps--) {
    x = g.values.items[draw(&g, 4) ? g.values.count - 1 : draw(&g, g.values.count)];
    tn_value *grown = growers[draw(&g, TN_COUNT_OF(growers))](&g, x);
    if (is_small(&g, &grown->type)) TN_PUSH(arena, g.values, grown);
  }
  tn_test_output(g.b, "last", g.values.items[g.values.count - 1]);
  if (draw(&g, 2)) tn_test_output(g.b, "other", g.values.items[draw(&g, g.values.count)]);
  tn_region_prune(g.b->region);
  return g;
}

#endif
