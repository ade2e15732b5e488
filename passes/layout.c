// Layout propagation. The conv primitive is channels-last, so each imported convolution sits
// between two transposes. This pass sinks the second one through whatever follows:
//
//   conv -> transpose -> relu -> pool -> transpose -> conv
//   conv -> relu -> pool -> transpose -> transpose -> conv
//
// and the simplifier then cancels the pair.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"

enum { SEARCH_STEPS = 64 };

// Whether `value` is a convolution's or a resize's result, or was made from one without moving its
// axes.
static bool follows_conv(const tn_value *value, int *steps) {
  const tn_node *node = value->node;
  int unused[TN_MAX_RANK];
  if (!node || --*steps < 0 || node->op == TN_OP_RESHAPE || tn_is_transpose(node, unused))
    return false;
  if (node->op == TN_OP_CONV || (node->op == TN_OP_GATHER && value->type.rank > 3)) return true;
  if (tn_node_kind(node) > TN_FOLD) return false;
  for (int k = 0; k < node->inputs.count; k++)
    if (follows_conv(tn_node_input(node, k), steps)) return true;
  return false;
}

// Where axis `axis` of a channels-first tensor lies when channels are last.
static int moved(int axis, int rank) {
  if (axis == 1) return rank - 1;
  return axis == 0 ? 0 : axis - 1;
}

// The channels-last value that `value` is a transpose of, or NULL.
static tn_value *transposed_from(const tn_value *value) {
  int rank = value->type.rank;
  if (rank < 3 || !tn_made_by(value, TN_OP_REINDEX) || value->node->inputs.count > 1) return NULL;
  tn_value *source = tn_node_input(value->node, 0);
  if (source->type.rank != rank) return NULL;
  for (int axis = 0; axis < rank; axis++) {
    const tn_dim *extent = value->type.dims[axis];
    if (source->type.dims[moved(axis, rank)] != extent ||
        value->node->attributes.map.items[moved(axis, rank)] != tn_dim_index(axis, extent))
      return NULL;
  }
  return source;
}

// Likewise, where it is an image. Anything else may have been transposed for a reason.
static tn_value *channels_last_source(const tn_value *value) {
  tn_value *source = transposed_from(value);
  int steps = SEARCH_STEPS;
  return source && follows_conv(source, &steps) ? source : NULL;
}

static tn_value *channels_last(tn_builder *b, tn_value *value) {
  if (value->type.rank == 0) return value;
  tn_value *source = transposed_from(value);
  if (!source) return tn_move_axis(b, value, 1, value->type.rank - 1);
  if (!source->channels_last_name) source->channels_last_name = value->name;
  return source;
}

static tn_dim_list moved_list(tn_builder *b, tn_dim_list list) {
  tn_dim_list result = tn_dim_list_of(b, list.items, list.count);
  for (int axis = 0; axis < list.count; axis++)
    result.items[moved(axis, list.count)] = list.items[axis];
  return result;
}

static tn_type moved_type(const tn_type *type) {
  tn_type result = *type;
  for (int axis = 0; axis < type->rank; axis++)
    result.dims[moved(axis, type->rank)] = type->dims[axis];
  return result;
}

// The node again, on channels-last inputs and with `attributes`, and transposed back.
static tn_value *rebuild(tn_builder *b, const tn_node *node, const tn_attributes *attributes) {
  tn_value **inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) inputs[k] = channels_last(b, tn_node_input(node, k));
  tn_type type = moved_type(&tn_node_result(node)->type);
  tn_value *result = tn_emit(b, node->op, inputs, node->inputs.count, attributes, &type);
  result->channels_last_name = tn_node_result(node)->name;
  return tn_move_axis(b, result, type.rank - 1, 1);
}

// When: no fewer of the full-size operands are channels-last than are not. Smaller ones, such as
// a bias, cost next to nothing to transpose.
static tn_value *sink_through_elementwise(tn_builder *b, tn_node *node) {
  int sunk = 0;
  int added = 0;
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *input = tn_node_input(node, k);
    if (!tn_type_same_shape(&input->type, &tn_node_result(node)->type)) continue;
    sunk += channels_last_source(input) != NULL;
    added += !channels_last_source(input) && !tn_made_by(input, TN_OP_CONST);
  }
  return sunk > 0 && sunk >= added ? rebuild(b, node, &node->attributes) : NULL;
}

// When: at least half of the parts are channels-last.
static tn_value *sink_through_concat(tn_builder *b, tn_node *concat) {
  int sunk = 0;
  for (int k = 0; k < concat->inputs.count; k++)
    sunk += channels_last_source(tn_node_input(concat, k)) != NULL;
  if (2 * sunk < concat->inputs.count) return NULL;
  int axis = moved((int)concat->attributes.axis, tn_node_result(concat)->type.rank);
  return rebuild(b, concat, &(tn_attributes){.axis = axis});
}

static tn_value *sink_through_fold(tn_builder *b, tn_node *fold) {
  if (!channels_last_source(tn_node_input(fold, 0))) return NULL;
  tn_attributes attributes = fold->attributes;
  attributes.sizes = moved_list(b, attributes.sizes);
  attributes.strides = moved_list(b, attributes.strides);
  attributes.dilations = moved_list(b, attributes.dilations);
  attributes.pads = moved_list(b, attributes.pads);
  attributes.axes = 0;
  int rank = tn_node_result(fold)->type.rank;
  for (int axis = 0; axis < rank; axis++)
    if (tn_axes_has(fold->attributes.axes, axis)) attributes.axes |= 1U << moved(axis, rank);
  return rebuild(b, fold, &attributes);
}

// Whether the node enlarges an image that no product will read, as a segmenter does its scores. The
// transpose then has to be made, and costs less here.
static bool enlarges_at_end(const tn_builder *b, const tn_node *node) {
  const tn_pass_context *context = b->owner;
  const int *id = &tn_node_result(node)->id;
  return tn_map_get(context->notes, id, sizeof *id) &&
         tn_likely_bytes(context->planner, &tn_node_result(node)->type) >
             TN_LEAST_ENLARGEMENT *
                 tn_likely_bytes(context->planner, &tn_node_input(node, 0)->type);
}

// A pad, a slice or a resize.
// When: the result's channels are a run of the input's, whatever the position.
static tn_value *sink_through_map(tn_builder *b, tn_node *node) {
  const tn_type *type = &tn_node_result(node)->type;
  tn_dim_list map = node->attributes.map;
  // Gathering whole pixels is quicker than gathering elements, wherever they came from.
  bool resizes = node->op == TN_OP_GATHER && type->rank > 3;
  if (map.count != type->rank || (resizes && enlarges_at_end(b, node)) ||
      !(resizes ? transposed_from : channels_last_source)(tn_node_input(node, 0)))
    return NULL;
  const tn_dim *stride =
      map.items[1] ? tn_dim_stride(map.items[1], tn_dim_index(1, type->dims[1])) : NULL;
  if (!stride || !tn_dim_is(stride, 1)) return NULL;

  const tn_dim *index[TN_MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++)
    index[axis] = tn_dim_index(moved(axis, type->rank), type->dims[axis]);
  const tn_dim *restated[TN_MAX_RANK];
  tn_index_apply(map, index, type->rank, restated);
  // Only the channel axis passes others, and it is not gathered, so positions keep their order.
  return rebuild(b, node,
                 &(tn_attributes){.map = moved_list(b, (tn_dim_list){restated, map.count})});
}

// Tokens to an image, as in vision transformers.
// When: the batch and the channels stay as they are.
static tn_value *sink_through_reshape(tn_builder *b, tn_node *reshape) {
  const tn_value *x = tn_node_input(reshape, 0);
  const tn_type *type = &tn_node_result(reshape)->type;
  if (type->rank <= x->type.rank || !transposed_from(x) || type->dims[0] != x->type.dims[0] ||
      type->dims[1] != x->type.dims[1])
    return NULL;
  return rebuild(b, reshape, NULL);
}

// ---- Groups of channels. Exporters spell a group normalization on the image reshaped to
// [n, groups, the rest], and reshape that back.

// The channels-last image that `value` is such a view of, or NULL.
static tn_value *ungrouped(const tn_value *value) {
  const tn_node *reshape = tn_made_by(value, TN_OP_RESHAPE);
  tn_value *image = reshape && value->type.rank > 2 ? tn_node_input(reshape, 0) : NULL;
  if (!image || !channels_last_source(image) || image->type.dims[0] != value->type.dims[0])
    return NULL;
  const tn_dim *channels = image->type.dims[1], *groups = value->type.dims[1];
  // A single pixel, as a fold leaves it, has no layout.
  if (tn_dim_is(tn_dim_product(groups->pool, image->type.dims + 2, image->type.rank - 2), 1))
    return NULL;
  return tn_dim_is_constant(channels) && tn_dim_is_constant(groups) && channels->value > 0 &&
                 groups->value > 0 && channels->value % groups->value == 0
             ? image
             : NULL;
}

// Each channel is folded first, and then each group's channels.
static tn_value *sink_through_group_fold(tn_builder *b, tn_node *reduce) {
  tn_value *image = ungrouped(tn_node_input(reduce, 0));
  const tn_type *type = &tn_node_result(reduce)->type;
  if (!image || reduce->attributes.axes != tn_axes_between(2, type->rank)) return NULL;
  tn_op combine = reduce->attributes.combine;
  tn_value *x = tn_reduce(b, combine, image, tn_axes_between(2, image->type.rank));
  tn_type groups = {type->dtype,
                    3,
                    {type->dims[0], type->dims[1], tn_dim_div(image->type.dims[1], type->dims[1])}};
  x = tn_emit_reshape(b, sink_through_fold(b, x->node), &groups);
  return tn_emit_reshape(b, tn_reduce(b, combine, x, 1U << 2), type);
}

// An operand with at most one element for each group, beside the image. NULL for any other.
static tn_value *for_each_channel(tn_builder *b, tn_value *x, const tn_type *image) {
  if (x->type.rank == 0) return x;
  tn_type shape = *image;
  const tn_dim *map[TN_MAX_RANK] = {0};
  for (int axis = 0; axis < shape.rank; axis++)
    if (axis > 1 || tn_dim_is(x->type.dims[axis], 1)) shape.dims[axis] = tn_extent(b, 1);
  for (int axis = 0; axis < x->type.rank; axis++) {
    if (axis > 1 && !tn_dim_is(x->type.dims[axis], 1)) return NULL;
    map[axis] = tn_dim_index(axis, axis > 1 ? x->type.dims[axis] : shape.dims[axis]);
  }
  map[1] = tn_dim_div(map[1], tn_dim_div(shape.dims[1], x->type.dims[1]));
  return tn_reindex(b, x, &shape, map, NULL);
}

static tn_value *sink_through_groups(tn_builder *b, tn_node *node) {
  const tn_type *type = &tn_node_result(node)->type;
  tn_value *inputs[3] = {0}, *image = NULL;
  for (int k = 0; k < node->inputs.count; k++) {
    if (!tn_type_same_shape(&tn_node_input(node, k)->type, type)) continue;
    inputs[k] = ungrouped(tn_node_input(node, k));
    if (!inputs[k] || (image && !tn_type_same_shape(&image->type, &inputs[k]->type))) return NULL;
    image = inputs[k];
  }
  if (!image) return NULL;
  for (int k = 0; k < node->inputs.count; k++) {
    if (!inputs[k]) inputs[k] = for_each_channel(b, tn_node_input(node, k), &image->type);
    if (!inputs[k]) return NULL;
  }
  tn_type shape = image->type;
  shape.dtype = type->dtype;
  tn_value *y = tn_emit(b, node->op, inputs, node->inputs.count, &node->attributes, &shape);
  return tn_emit_reshape(b, rebuild(b, y->node, &node->attributes), type);
}

static tn_value *rejoin_groups(tn_builder *b, tn_node *reshape) {
  (void)b;
  tn_value *image = ungrouped(tn_node_input(reshape, 0));
  return image && tn_type_same_shape(&image->type, &tn_node_result(reshape)->type) ? image : NULL;
}

static const tn_rule rules[] = {
    {.name = "sink-through-reshape", .root = TN_OP_RESHAPE, .apply = sink_through_reshape},
    {.name = "sink-through-elementwise", .kind = TN_ELEMENTWISE, .apply = sink_through_elementwise},
    {.name = "sink-through-concat", .root = TN_OP_CONCAT, .apply = sink_through_concat},
    {.name = "sink-through-fold", .kind = TN_FOLD, .apply = sink_through_fold},
    {.name = "sink-through-reindex", .root = TN_OP_REINDEX, .apply = sink_through_map},
    {.name = "sink-through-gather", .root = TN_OP_GATHER, .apply = sink_through_map},
    {.name = "sink-through-group-fold", .root = TN_OP_REDUCE, .apply = sink_through_group_fold},
    {.name = "sink-through-groups", .kind = TN_ELEMENTWISE, .apply = sink_through_groups},
    {.name = "rejoin-groups", .root = TN_OP_RESHAPE, .apply = rejoin_groups},
    {0},
};

void tn_pass_layout(tn_pass_context *context, tn_region *region) {
  tn_map last_gathers = {.arena = tn_arena_child(region->graph->arena)};  // By their results' ids.
  for (int n = region->nodes.count - 1; n >= 0 && region == region->graph->main; n--) {
    tn_node *node = region->nodes.items[n];
    if (tn_node_kind(node) == TN_PRODUCT || node->regions[0]) break;
    if (node->op == TN_OP_GATHER)
      *tn_map_place(&last_gathers, &tn_node_result(node)->id, sizeof(int)) = node;
  }
  context->notes = &last_gathers;
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
  context->notes = NULL;
  tn_arena_destroy(last_gathers.arena);
}
