// Marks the convolutions that the planner wants in planes. Those have too few filters in a group to
// fill a panel, or so little work that the transposes around them would dominate. So this pass
// tells the planner where the channels come first.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"

typedef struct marker {
  tn_pass_context *context;
  // By value number: whether all that uses it, past any element-wise nodes, moves its channels.
  bool *goes_to_planes;
} marker;

static bool has_one_channel(const tn_value *image) {
  return tn_dim_is(image->type.dims[image->type.rank - 1], 1);
}

// Whether neighbours along the last spatial axis are neighbours in memory.
static bool comes_from_planes(const tn_value *x) {
  const tn_node *view = tn_made_by(x, TN_OP_REINDEX);
  if (!view || has_one_channel(x)) return has_one_channel(x);
  int axis = x->type.rank - 2;
  tn_dim_list map = view->attributes.map;
  const tn_dim *stride =
      map.count ? tn_dim_stride(map.items[map.count - 1], tn_dim_index(axis, x->type.dims[axis]))
                : NULL;
  return stride && tn_dim_is(stride, 1);
}

static bool makes_planes(const tn_node *node) {
  int permutation[TN_MAX_RANK];
  if (!tn_is_transpose(node, permutation)) return false;
  int last = tn_node_result(node)->type.rank - 1;
  return last > 0 && permutation[last] == last - 1;
}

static bool *find_planar_uses(tn_region *region, tn_arena *arena) {
  int count = tn_region_number(region);
  bool *goes_to_planes = TN_NEW_ARRAY(arena, bool, count);
  for (int k = 0; k < count; k++) goes_to_planes[k] = true;
  for (int k = 0; k < region->results.count; k++)
    goes_to_planes[region->results.items[k]->number] = false;
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *user = region->nodes.items[n];
    bool is_planar = tn_node_kind(user) == TN_ELEMENTWISE
                         ? goes_to_planes[tn_node_result(user)->number]
                         : makes_planes(user);
    for (int k = 0; k < user->inputs.count; k++)
      goes_to_planes[tn_node_input(user, k)->number] &= is_planar;
  }
  return goes_to_planes;
}

static tn_value *mark(void *state, tn_builder *b, tn_node *conv) {
  const marker *m = state;
  if (conv->op != TN_OP_CONV || conv->attributes.planar || !tn_suits_planar(conv)) return NULL;
  tn_value *result = tn_node_result(conv);
  tn_convolution_freedom freedom = tn_freedom_of(m->context, conv);
  freedom.may_be_planar = true;
  freedom.reads_planes = comes_from_planes(tn_node_input(conv, 0));
  freedom.writes_planes = m->goes_to_planes[result->number] || has_one_channel(result);
  if (tn_plan_convolution(m->context->planner, conv, freedom).algorithm != TN_PLANAR) return NULL;
  m->context->subject = result;
  if (!tn_may_rewrite(m->context, "planar")) return NULL;
  tn_attributes attributes = conv->attributes;
  attributes.planar = true;
  return tn_emit(b, TN_OP_CONV, conv->inputs.items, 2, &attributes, &result->type);
}

void tn_pass_planar(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_sweep_region(region, mark, &(marker){context, find_planar_uses(region, scratch)});
  tn_arena_destroy(scratch);
}
