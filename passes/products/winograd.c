// Convolutions by Winograd's algorithm:
//
//   conv(x, w)  =>  winograd_output(matmul(winograd_input(x), transformed w))
//
// The product in the middle is an ordinary one, which is packed and tiled like any other. The
// output transform also gets x and w, for the tiles that hold an outlier. Where the transformed
// weights are few, all three are one winograd_conv instead.
#include "ir/graph/winograd.h"

#include "passes/rewrite.h"

// [taps..., c, o] to [planes, 1, 1, the stack's taps * c, o], in float64 so that each is rounded
// once. Folding computes it.
static tn_value *transform_weights(tn_builder *b, tn_value *weights, const tn_winograd w[2]) {
  const tn_small_matrix *down = &w[0].weights, *across = &w[1].weights;
  int planes = down->rows * across->rows, taps = down->columns * across->columns;
  double *both_axes =
      tn_arena_alloc(b->graph->arena, (size_t)planes, (size_t)taps * sizeof(double));
  for (int plane = 0; plane < planes; plane++)
    for (int tap = 0; tap < taps; tap++)
      both_axes[plane * taps + tap] = down->at[plane / across->rows][tap / across->columns] *
                                      across->at[plane % across->rows][tap % across->columns];
  tn_value *matrix = tn_constant(b, &(tn_tensor){TN_F64, 2, {planes, taps}, both_axes});

  const tn_dim *channels = tn_size(weights, weights->type.rank - 2);
  if (weights->type.rank == 5) {
    channels = tn_dim_mul(channels, tn_size(weights, 0));
    weights = tn_move_axis(b, weights, 0, 2);
  }
  const tn_dim *filters = tn_size(weights, weights->type.rank - 1);
  const tn_dim *one = tn_extent(b, 1);
  tn_type by_tap = {TN_F64, 2, {tn_extent(b, taps), tn_dim_mul(channels, filters)}};
  tn_type by_plane = {TN_F32, 5, {tn_extent(b, planes), one, one, channels, filters}};
  tn_value *flat = tn_reshape(b, tn_cast(b, weights, TN_F64), &by_tap);
  return tn_cast(b, tn_reshape(b, tn_matmul(b, matrix, flat), &by_plane), TN_F32);
}

// [taps..., c, o] to [c].
static tn_value *gains_of(tn_builder *b, tn_value *weights) {
  int rank = weights->type.rank;
  tn_axes others = tn_axes_between(0, rank) & ~(1U << (rank - 2));
  return tn_squeeze(b, tn_reduce(b, TN_OP_ADD, tn_mul(b, weights, weights), others), others);
}

// A line is an image of one row.
static tn_type as_image(tn_builder *b, const tn_type *type) {
  if (type->rank == 4) return *type;
  return (tn_type){TN_F32, 4, {type->dims[0], tn_extent(b, 1), type->dims[1], type->dims[2]}};
}

// With an entry for each of so many spatial axes.
static tn_attributes attributes_for(tn_builder *b, const tn_node *conv, const tn_winograd w[2],
                                    int spatial) {
  const tn_dim *sizes[3], *taps[3], *dilations[3], *pads[3];
  for (int k = 0; k < spatial; k++) {
    int axis = k + 2 - spatial, own = tn_winograd_entry(conv->attributes.pads.count, axis);
    sizes[k] = tn_extent(b, axis < 0 ? 1 : w[axis].size);
    taps[k] = axis < 0 ? tn_size(tn_node_input(conv, 1), own) : tn_extent(b, w[axis].taps);
    dilations[k] =
        axis < 0 ? conv->attributes.dilations.items[own] : tn_extent(b, w[axis].dilation);
    pads[k] = own < 0 ? tn_extent(b, 0) : conv->attributes.pads.items[own];
  }
  return (tn_attributes){.sizes = tn_dim_list_of(b, sizes, spatial),
                         .taps = tn_dim_list_of(b, taps, spatial),
                         .dilations = tn_dim_list_of(b, dilations, spatial),
                         .pads = tn_dim_list_of(b, pads, spatial)};
}

static tn_value *in_one_kernel(tn_builder *b, const tn_node *conv, const tn_winograd w[2]) {
  tn_value *weights = tn_node_input(conv, 1), *transformed = transform_weights(b, weights, w);
  const tn_dim *const *dims = transformed->type.dims, *width = tn_extent(b, TN_PANEL_WIDTH);
  tn_type shape = {TN_F32, 4, {dims[0], tn_dim_ceil_div(dims[4], width), dims[3], width}};
  const tn_dim *at[TN_MAX_RANK], *zero = tn_extent(b, 0);
  tn_type_indices(&shape, at);
  const tn_dim *map[] = {at[0], zero, zero, at[2], tn_dim_add(tn_dim_mul(at[1], width), at[3])};
  tn_value *panels = tn_reindex(b, transformed, &shape, map, tn_scalar_like(b, transformed, 0));
  tn_attributes attributes = attributes_for(b, conv, w, conv->attributes.pads.count);
  return tn_emit(b, TN_OP_WINOGRAD_CONV,
                 (tn_value *[]){tn_node_input(conv, 0), weights, gains_of(b, weights), panels}, 4,
                 &attributes, &tn_node_result(conv)->type);
}

static tn_value *in_three_kernels(tn_builder *b, const tn_node *conv, const tn_winograd w[2]) {
  tn_type input = as_image(b, &tn_node_input(conv, 0)->type),
          output = as_image(b, &tn_node_result(conv)->type);
  // Tiny images are left out of the planes, and so computed directly.
  const tn_dim *few =
      tn_extent(b, tn_few_winograd_positions(((tn_pass_context *)b->owner)->planner, w));
  const tn_dim *is_tiny = tn_dim_le(tn_dim_product(b->graph->dims, output.dims, 3), few);
  tn_type tiles = {TN_F32,
                   5,
                   {tn_extent(b, (int64_t)w[0].span * w[1].span),
                    tn_dim_select(is_tiny, tn_extent(b, 0), output.dims[0]),
                    tn_winograd_tiles(&w[0], output.dims[1]),
                    tn_winograd_tiles(&w[1], output.dims[2]), input.dims[3]}};
  tn_attributes attributes = attributes_for(b, conv, w, 2);
  attributes.extents = tn_dim_list_of(b, output.dims + 1, 2);
  const tn_dim *const *taps = attributes.taps.items;
  tn_value *x = tn_emit_reshape(b, tn_node_input(conv, 0), &input);
  tn_value *weights =
      tn_emit_reshape(b, tn_node_input(conv, 1),
                      &(tn_type){TN_F32, 4, {taps[0], taps[1], input.dims[3], output.dims[3]}});
  tn_value *spread = tn_emit(b, TN_OP_WINOGRAD_INPUT, (tn_value *[]){x, gains_of(b, weights)}, 2,
                             &attributes, &tiles);
  tn_value *sums = tn_matmul(b, spread, transform_weights(b, weights, w));
  attributes.extents.count = 0;
  attributes.skips_padding = true;
  tn_value *image =
      tn_emit(b, TN_OP_WINOGRAD_OUTPUT, (tn_value *[]){sums, x, weights}, 3, &attributes, &output);
  return tn_emit_reshape(b, image, &tn_node_result(conv)->type);
}

// When: the planner says so, which it does only of finite weights.
static tn_value *use_winograd(tn_builder *b, tn_node *conv) {
  if (!tn_suits_winograd(conv)) return NULL;
  tn_convolution_plan plan = tn_algorithm_of(b, conv, false);
  if (plan.algorithm != TN_WINOGRAD && plan.algorithm != TN_FUSED_WINOGRAD) return NULL;
  tn_winograd w[2];
  tn_winograd_for(conv, plan.tile, w);
  return plan.algorithm == TN_WINOGRAD ? in_three_kernels(b, conv, w) : in_one_kernel(b, conv, w);
}

static const tn_rule rules[] = {
    {.name = "winograd", .root = TN_OP_CONV, .apply = use_winograd},
    {0},
};

void tn_pass_winograd(tn_pass_context *context, tn_region *region) {
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
