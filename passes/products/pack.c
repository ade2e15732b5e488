// Packing: the right operand of a product is cut into panels of TN_PANEL_WIDTH columns, so that a
// register tile reads it as one sequential stream.
//
//   b[k, n]  =>  b[n / 16, k, n % 16]
//
// This pass only adds the index map. Folding applies it to weights, and for an operand that is
// computed, fusion joins it to whatever made that. Weights and caches of f16 and bf16 stay so.
#include "ir/analysis/index_map.h"
#include "ir/evaluate/finite.h"
#include "ir/graph/int8.h"
#include "ir/graph/kv_cache.h"
#include "passes/precision/interleave.h"
#include "passes/rewrite.h"

static const tn_dim *panel_count(tn_builder *b, const tn_dim *columns) {
  return tn_dim_ceil_div(columns, tn_extent(b, TN_PANEL_WIDTH));
}

static tn_value *with_packed_operand(tn_builder *b, const tn_node *product, tn_value *left,
                                     tn_attributes attributes, const tn_type *shape,
                                     const tn_dim *const *map) {
  tn_value *right = tn_node_input(product, 1);
  bool is_stored = tn_follows_from_constants(right) || tn_is_from_kv_cache(right);
  tn_value *narrow = is_stored ? tn_narrow_source(b, right) : NULL;
  if (narrow) right = narrow;
  tn_value *panels = tn_reindex(b, right, shape, map, tn_scalar_like(b, right, 0));
  attributes.packed = true;
  return tn_emit(b, product->op, (tn_value *[]){left, panels}, 2, &attributes,
                 &tn_node_result(product)->type);
}

static tn_value *pack_matmul(tn_builder *b, tn_node *matmul) {
  tn_type from = tn_type_of(tn_node_input(matmul, 1));
  int depth_axis = from.rank - 2;
  if (matmul->attributes.packed || from.rank == TN_MAX_RANK) return NULL;
  if (tn_follows_from_constants(tn_node_result(matmul))) return NULL;
  tn_type shape = from;
  shape.rank++;
  shape.dims[depth_axis] = panel_count(b, from.dims[depth_axis + 1]);
  shape.dims[depth_axis + 1] = from.dims[depth_axis];
  shape.dims[depth_axis + 2] = tn_extent(b, TN_PANEL_WIDTH);

  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  const tn_dim *column =
      tn_dim_add(tn_dim_scale(map[depth_axis], TN_PANEL_WIDTH), map[depth_axis + 2]);
  map[depth_axis] = map[depth_axis + 1];
  map[depth_axis + 1] = column;
  return with_packed_operand(b, matmul, tn_node_input(matmul, 0), matmul->attributes, &shape, map);
}

// The shape of all that the convolution reads, with its padding.
static tn_type padded_shape(tn_builder *b, const tn_node *conv) {
  const tn_attributes *attributes = &conv->attributes;
  tn_type padded = tn_type_of(tn_node_input(conv, 0));
  int first_tap_axis = attributes->packed ? 2 : 0;
  for (int axis = 0; axis < attributes->pads.count; axis++) {
    const tn_dim *last_position = tn_dim_offset(tn_size(tn_node_result(conv), 1 + axis), -1);
    const tn_dim *last_tap =
        tn_dim_offset(tn_size(tn_node_input(conv, 1), first_tap_axis + axis), -1);
    const tn_dim *last = tn_dim_add(tn_dim_mul(last_position, attributes->strides.items[axis]),
                                    tn_dim_mul(last_tap, attributes->dilations.items[axis]));
    padded.dims[1 + axis] = tn_dim_max(tn_dim_offset(last, 1), tn_extent(b, 0));
  }
  return padded;
}

static bool reads_padding(tn_builder *b, const tn_node *conv) {
  tn_type padded = padded_shape(b, conv);
  for (int axis = 0; axis < conv->attributes.pads.count; axis++) {
    const tn_dim *overhangs =
        tn_dim_lt(tn_size(tn_node_input(conv, 0), 1 + axis), padded.dims[1 + axis]);
    if (!tn_dim_is(conv->attributes.pads.items[axis], 0) || tn_dim_holds(overhangs) == TN_YES)
      return true;
  }
  return false;
}

// A copy of the input with its zero padding written out, for `attributes` without any.
static tn_value *pad_input(tn_builder *b, const tn_node *conv, tn_attributes *attributes) {
  tn_value *x = tn_node_input(conv, 0);
  int spatial = attributes->pads.count;
  tn_type padded = padded_shape(b, conv);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&padded, map);
  attributes->pads = tn_dim_list_of(b, attributes->pads.items, spatial);
  for (int axis = 0; axis < spatial; axis++) {
    map[1 + axis] = tn_dim_sub(map[1 + axis], attributes->pads.items[axis]);
    attributes->pads.items[axis] = tn_extent(b, 0);
  }
  return tn_reindex(b, x, &padded, map, tn_scalar_like(b, x, 0));
}

static tn_value *pack_conv(tn_builder *b, tn_node *conv) {
  tn_attributes attributes = conv->attributes;
  tn_type from = tn_type_of(tn_node_input(conv, 1));
  if (attributes.packed || attributes.planar || tn_conv_fill(conv) || from.rank + 2 > TN_MAX_RANK)
    return NULL;
  const tn_dim *groups = tn_extent(b, attributes.groups);
  const tn_dim *columns = tn_dim_div(from.dims[from.rank - 1], groups);
  if (tn_algorithm_of(b, conv, false).algorithm == TN_DEPTHWISE) return NULL;

  tn_type shape = {.rank = from.rank + 2, .dims = {groups, panel_count(b, columns)}};
  for (int axis = 0; axis < from.rank - 1; axis++) shape.dims[2 + axis] = from.dims[axis];
  shape.dims[shape.rank - 1] = tn_extent(b, TN_PANEL_WIDTH);
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);
  const tn_dim *first_column =
      tn_dim_add(tn_dim_mul(index[0], columns), tn_dim_scale(index[1], TN_PANEL_WIDTH));
  index[shape.rank - 1] = tn_dim_add(first_column, index[shape.rank - 1]);

  // With few channels, testing each tap against the border would cost as much as the arithmetic.
  // A line has too few taps to repay a copy.
  tn_value *x = tn_node_input(conv, 0);
  const tn_dim *channels = from.dims[from.rank - 2];
  bool few_channels = tn_dim_range(channels).high < TN_PANEL_WIDTH ||
                      (attributes.pads.count > 1 &&
                       tn_dim_range(tn_dim_mul(channels, columns)).high <= TN_FEW_WEIGHTS_IN_TAP);
  if (few_channels && reads_padding(b, conv)) x = pad_input(b, conv, &attributes);
  return with_packed_operand(b, conv, x, attributes, &shape, index + 2);
}

// A filter of each channel at a time, so that a vector of results reads a vector of channels:
//
//   conv(x[c], w[c*m + j], groups=g)  =>  conv(x[i % g], w[i % g * m + i / g], groups=g*m),
//   interleaved
static tn_value *spread_multiplier(tn_builder *b, tn_node *conv) {
  if (conv->attributes.packed || !tn_has_multiplier(conv) ||
      tn_algorithm_of(b, conv, false).algorithm != TN_DEPTHWISE)
    return NULL;
  const tn_type *result = &tn_node_result(conv)->type;
  int last = result->rank - 1;
  const tn_dim *groups = tn_extent(b, conv->attributes.groups), *all = result->dims[last];
  const tn_dim *multiplier = tn_dim_div(all, groups), *i = tn_dim_index(last, all),
               *map[TN_MAX_RANK];
  tn_value *inputs[2];
  for (int k = 0; k < 2; k++) {
    tn_type shape = tn_node_input(conv, k)->type;
    shape.dims[last] = all;
    tn_type_indices(&shape, map);
    map[last] = tn_dim_mod(i, groups);
    if (k) map[last] = tn_dim_add(tn_dim_mul(map[last], multiplier), tn_dim_div(i, groups));
    inputs[k] = tn_reindex(b, tn_node_input(conv, k), &shape, map, NULL);
  }
  tn_attributes attributes = conv->attributes;
  attributes.groups = all->value;
  tn_type_indices(result, map);
  map[last] = tn_dim_add(tn_dim_mul(tn_dim_mod(i, multiplier), groups), tn_dim_div(i, multiplier));
  return tn_reindex(b, tn_emit(b, TN_OP_CONV, inputs, 2, &attributes, result), result, map, NULL);
}

// When: the weights are finite, so that their products with the padding are zeros.
static tn_value *skip_padding(tn_builder *b, tn_node *conv) {
  tn_attributes attributes = conv->attributes;
  if (!attributes.packed || attributes.skips_padding || tn_conv_fill(conv) ||
      !reads_padding(b, conv) || !tn_is_finite_constant(tn_node_input(conv, 1)))
    return NULL;
  attributes.skips_padding = true;
  return tn_emit(b, TN_OP_CONV, conv->inputs.items, 2, &attributes, &tn_node_result(conv)->type);
}

static const tn_rule rules[] = {
    {.name = "pack-matmul", .root = TN_OP_MATMUL, .apply = pack_matmul},
    {.name = "spread-multiplier", .root = TN_OP_CONV, .apply = spread_multiplier},
    {.name = "pack-conv", .root = TN_OP_CONV, .apply = pack_conv},
    {.name = "skip-padding", .root = TN_OP_CONV, .apply = skip_padding},
    {0},
};

void tn_pass_pack(tn_pass_context *context, tn_region *region) {
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
