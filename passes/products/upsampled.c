// A pointwise convolution gives equal results for equal pixels, so it can come before a nearest
// upsampling. In a feature pyramid only some of its channels are upsampled:
//
//   conv(up(a), w)             =>  up(conv(a, w))
//   conv(concat(up(a), b), w)  =>  up(conv(a, a's rows of w)) + conv(b, b's rows of w)
//
// A wider filter instead reads the small image through the upsampling's map, which fusion arranges.
// Adding up the taps that meet one pixel would turn the NaN of inf - inf into an infinity.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"

static bool is_pointwise(const tn_node *conv) {
  const tn_attributes *a = &conv->attributes;
  bool is = !a->packed && a->groups == 1 && conv->inputs.count == 2;
  for (int axis = 0; is && axis < a->strides.count; axis++)
    is = tn_dim_is(tn_node_input(conv, 1)->type.dims[axis], 1) &&
         tn_dim_is(a->strides.items[axis], 1) && tn_dim_is(a->pads.items[axis], 0) &&
         tn_node_input(conv, 0)->type.dims[1 + axis] == tn_node_result(conv)->type.dims[1 + axis];
  return is;
}

// Whether `x` repeats the whole pixels of an image of half its size or less.
static bool is_upsampled(tn_builder *b, const tn_value *x) {
  if (!tn_moves_whole_pixels(x->node)) return false;
  const tn_type *small = &tn_node_input(x->node, 0)->type;
  int last = x->type.rank - 1;
  tn_planner *planner = ((tn_pass_context *)b->owner)->planner;
  return small->rank == x->type.rank && small->dims[last] == x->type.dims[last] &&
         x->node->attributes.map.items[last] == tn_dim_index(last, small->dims[last]) &&
         2 * tn_likely_bytes(planner, small) <= tn_likely_bytes(planner, &x->type);
}

// With the weights' rows from `first` on.
static tn_value *convolve_part(tn_builder *b, const tn_node *conv, tn_value *part,
                               const tn_dim *first) {
  int last = part->type.rank - 1;
  tn_value *weights = tn_node_input(conv, 1);
  if (part->type.dims[last] != weights->type.dims[last - 1])
    weights = tn_slice(b, weights, last - 1, first, part->type.dims[last], tn_extent(b, 1));
  tn_type type = part->type;
  type.dims[last] = weights->type.dims[last];
  return tn_emit(b, TN_OP_CONV, (tn_value *[]){part, weights}, 2, &conv->attributes, &type);
}

static tn_value *convolve_before(tn_builder *b, const tn_node *conv, const tn_value *upsampled,
                                 const tn_dim *first) {
  const tn_type *result = &tn_node_result(conv)->type;
  tn_dim_list map = tn_dim_list_of(b, upsampled->node->attributes.map.items, result->rank);
  map.items[result->rank - 1] = tn_dim_index(result->rank - 1, result->dims[result->rank - 1]);
  return tn_reindex(b, convolve_part(b, conv, tn_node_input(upsampled->node, 0), first), result,
                    map.items, NULL);
}

static tn_value *convolve_before_upsampling(tn_builder *b, tn_node *conv) {
  const tn_value *x = tn_node_input(conv, 0);
  return is_pointwise(conv) && is_upsampled(b, x) ? convolve_before(b, conv, x, tn_extent(b, 0))
                                                  : NULL;
}

// When: the upsampled part comes first or last, and nothing else needs the concat.
static tn_value *split_off_upsampled(tn_builder *b, tn_node *conv) {
  const tn_value *x = tn_node_input(conv, 0);
  const tn_node *concat = tn_made_by(x, TN_OP_CONCAT);
  int last = x->type.rank - 1;
  if (!concat || concat->attributes.axis != last || concat->inputs.count < 2 || x->uses > 1 ||
      !is_pointwise(conv))
    return NULL;
  int others = concat->inputs.count - 1;
  bool leads = is_upsampled(b, tn_node_input(concat, 0));
  const tn_value *part = tn_node_input(concat, leads ? 0 : others);
  if (!is_upsampled(b, part)) return NULL;
  tn_value *rest = tn_concat(b, concat->inputs.items + leads, others, last);
  const tn_dim *zero = tn_extent(b, 0);
  tn_value *large = convolve_part(b, conv, rest, leads ? part->type.dims[last] : zero);
  return tn_add(b, large, convolve_before(b, conv, part, leads ? zero : rest->type.dims[last]));
}

void tn_pass_upsampled(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "convolve-before-upsampling",
       .root = TN_OP_CONV,
       .apply = convolve_before_upsampling},
      {.name = "split-off-upsampled", .root = TN_OP_CONV, .apply = split_off_upsampled},
      {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
