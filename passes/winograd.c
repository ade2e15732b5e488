// Convolutions by Winograd's algorithm:
//
//   conv(x, w)  =>  winograd_output(matmul(winograd_input(x), transformed w))
//
// The product in the middle is an ordinary one, which is packed and tiled like any other. The
// output transform also gets x and w, for the tiles that hold an outlier.
#include "ir/graph/winograd.h"

#include "passes/rewrite.h"

// [taps..., c, o] to [planes, 1, 1, c, o], in float64 so that each is rounded once. Folding
// computes it.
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
  const tn_dim *filters = tn_size(weights, weights->type.rank - 1);
  const tn_dim *one = tn_extent(b, 1);
  tn_type by_tap = {TN_F64, 2, {tn_extent(b, taps), tn_dim_mul(channels, filters)}};
  tn_type by_plane = {TN_F32, 5, {tn_extent(b, planes), one, one, channels, filters}};
  tn_value *flat = tn_reshape(b, tn_cast(b, weights, TN_F64), &by_tap);
  return tn_cast(b, tn_reshape(b, tn_matmul(b, matrix, flat), &by_plane), TN_F32);
}

// [taps, taps, c, o] to [c].
static tn_value *gains_of(tn_builder *b, tn_value *weights) {
  enum { CHANNELS = 2 };
  tn_axes others = tn_axes_between(0, 4) & ~(1U << CHANNELS);
  return tn_squeeze(b, tn_reduce(b, TN_OP_ADD, tn_mul(b, weights, weights), others), others);
}

// A line is an image of one row.
static tn_type as_image(tn_builder *b, const tn_type *type) {
  if (type->rank == 4) return *type;
  return (tn_type){TN_F32, 4, {type->dims[0], tn_extent(b, 1), type->dims[1], type->dims[2]}};
}

static tn_value *use_winograd(tn_builder *b, tn_node *conv) {
  tn_value *weights = tn_node_input(conv, 1);
  if (!tn_suits_winograd(conv)) return NULL;
  tn_convolution_plan plan = tn_algorithm_of(b, conv, false);
  if (plan.algorithm != TN_WINOGRAD) return NULL;
  tn_winograd w[2];
  tn_winograd_for(conv, plan.tile, w);
  tn_type input = as_image(b, &tn_node_input(conv, 0)->type),
          output = as_image(b, &tn_node_result(conv)->type);
  tn_type tiles = {
      TN_F32,
      5,
      {tn_extent(b, (int64_t)w[0].span * w[1].span), output.dims[0], [4] = input.dims[3]}};
  const tn_dim *sizes[2], *taps[2], *dilations[2], *pads[2];
  for (int axis = 0; axis < 2; axis++) {
    int own_axis = axis + conv->attributes.pads.count - 2;
    sizes[axis] = tn_extent(b, w[axis].size);
    taps[axis] = tn_extent(b, w[axis].weights.columns);
    dilations[axis] = tn_extent(b, w[axis].dilation);
    pads[axis] = own_axis < 0 ? tn_extent(b, 0) : conv->attributes.pads.items[own_axis];
    tiles.dims[2 + axis] = tn_winograd_tiles(&w[axis], output.dims[1 + axis]);
  }
  tn_attributes attributes = {.sizes = {sizes, 2},
                              .taps = {taps, 2},
                              .dilations = {dilations, 2},
                              .pads = {pads, 2},
                              .extents = {output.dims + 1, 2}};
  tn_value *x = tn_emit_reshape(b, tn_node_input(conv, 0), &input);
  weights = tn_emit_reshape(
      b, weights, &(tn_type){TN_F32, 4, {taps[0], taps[1], input.dims[3], output.dims[3]}});
  tn_value *spread = tn_emit(b, TN_OP_WINOGRAD_INPUT, (tn_value *[]){x, gains_of(b, weights)}, 2,
                             &attributes, &tiles);
  tn_value *sums = tn_matmul(b, spread, transform_weights(b, weights, w));
  attributes.extents.count = 0;
  tn_value *image =
      tn_emit(b, TN_OP_WINOGRAD_OUTPUT, (tn_value *[]){sums, x, weights}, 3, &attributes, &output);
  return tn_emit_reshape(b, image, &tn_node_result(conv)->type);
}

static const tn_rule rules[] = {
    {.name = "winograd", .root = TN_OP_CONV, .apply = use_winograd},
    {0},
};

void tn_pass_winograd(tn_pass_context *context, tn_region *region) {
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
