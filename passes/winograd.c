// 3x3 convolutions by Winograd's algorithm:
//
//   conv(x, w)  =>  winograd_output(matmul(winograd_input(x), transformed w))
//
// The product in the middle is an ordinary one, which is packed and tiled like any other.
#include "ir/winograd.h"

#include "passes/rewrite.h"

enum {
  // Tiles of 4 store four times the weights. Layers past this size see few pixels, and would wait
  // for memory; tiles of 2 store under twice the weights.
  MOST_WEIGHTS_FOR_LARGE_TILES = 256 * 256,
};

// [3, 3, c, o] to [span^2, 1, 1, c, o], in float64 so that each is rounded once. Folding computes
// it.
static tn_value *transform_weights(tn_builder *b, tn_value *weights, const tn_winograd *w) {
  enum { TAPS = TN_WINOGRAD_TAPS * TN_WINOGRAD_TAPS };
  int planes = w->span * w->span;
  double *both_axes = TN_NEW_ARRAY(b->graph->arena, double, planes *TAPS);
  for (int plane = 0; plane < planes; plane++)
    for (int tap = 0; tap < TAPS; tap++)
      both_axes[plane * TAPS + tap] = w->weights.at[plane / w->span][tap / TN_WINOGRAD_TAPS] *
                                      w->weights.at[plane % w->span][tap % TN_WINOGRAD_TAPS];
  tn_value *matrix = tn_constant(b, &(tn_tensor){TN_F64, 2, {planes, TAPS}, both_axes});

  const tn_dim *channels = tn_size(weights, 2);
  const tn_dim *filters = tn_size(weights, 3);
  const tn_dim *one = tn_extent(b, 1);
  tn_type by_tap = {TN_F64, 2, {tn_extent(b, TAPS), tn_dim_mul(channels, filters)}};
  tn_type by_plane = {TN_F32, 5, {tn_extent(b, planes), one, one, channels, filters}};
  tn_value *taps = tn_reshape(b, tn_cast(b, weights, TN_F64), &by_tap);
  return tn_cast(b, tn_reshape(b, tn_matmul(b, matrix, taps), &by_plane), TN_F32);
}

static tn_value *use_winograd(tn_builder *b, tn_node *conv) {
  if (!tn_suits_winograd(conv) || !tn_follows_from_constants(tn_node_input(conv, 1))) return NULL;
  tn_value *x = tn_node_input(conv, 0);
  tn_value *weights = tn_node_input(conv, 1);
  const tn_type *type = &tn_node_result(conv)->type;
  bool large =
      tn_size(weights, 2)->value * tn_size(weights, 3)->value <= MOST_WEIGHTS_FOR_LARGE_TILES;
  tn_winograd w = tn_winograd_of_size(large ? 4 : 2);
  const tn_dim *size = tn_extent(b, w.size);

  tn_type tiles = {
      TN_F32,
      5,
      {tn_extent(b, (int64_t)w.span * w.span), type->dims[0], tn_dim_ceil_div(type->dims[1], size),
       tn_dim_ceil_div(type->dims[2], size), tn_size(weights, 2)}};
  tn_attributes attributes = {.sizes = {&size, 1}, .pads = conv->attributes.pads};
  tn_value *spread = tn_emit(b, TN_OP_WINOGRAD_INPUT, &x, 1, &attributes, &tiles);
  tn_value *sums = tn_matmul(b, spread, transform_weights(b, weights, &w));
  return tn_emit(b, TN_OP_WINOGRAD_OUTPUT, &sums, 1, &(tn_attributes){.sizes = {&size, 1}}, type);
}

static const tn_rule rules[] = {
    {.name = "winograd", .root = TN_OP_CONV, .apply = use_winograd},
    {0},
};

void tn_pass_winograd(tn_pass_context *context, tn_region *region) {
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
