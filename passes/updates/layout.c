// How a loop holds what it carries. A tensor can only grow in place along its outermost axis, so
// the axis that grows is moved there, once before the loop and back after it:
//
//   [batch, heads, length, width]   =>   [length, batch, heads, width]
//
// Every version is held so, and whatever else reads one gets a view of it.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"
#include "passes/updates/versions.h"

// Makes a gather or a scatter point into another tensor, whose axis permutation[k] is axis k of
// its present one.
static void permute_access(tn_builder *b, tn_dim_list *map, tn_value **positions,
                           const int *permutation) {
  const tn_dim *entries[TN_MAX_RANK] = {0};
  tn_value *by_axis[TN_MAX_RANK] = {0};
  for (int axis = 0, next = 0; axis < map->count; axis++) {
    entries[permutation[axis]] = map->items[axis];
    if (!map->items[axis]) by_axis[permutation[axis]] = positions[next++];
  }
  for (int axis = 0; axis < map->count; axis++)
    if (by_axis[axis]) *positions++ = by_axis[axis];
  *map = tn_dim_list_of(b, entries, map->count);
}

// transpose(scatter(transpose(x))) => scatter(x)
// When: the transposes undo each other. PyTorch spells x[:, i] = y so.
static tn_value *scatter_untransposed(tn_builder *b, tn_node *after) {
  int back[TN_MAX_RANK], there[TN_MAX_RANK];
  const tn_node *scatter = tn_made_by(tn_node_input(after, 0), TN_OP_SCATTER);
  if (!scatter || tn_node_result(scatter)->uses > 1 || !tn_is_transpose(after, back) ||
      !tn_is_transpose(tn_node_input(scatter, 0)->node, there))
    return NULL;
  tn_value *x = tn_node_input(tn_node_input(scatter, 0)->node, 0);
  for (int axis = 0; axis < x->type.rank; axis++)
    if (there[back[axis]] != axis) return NULL;
  tn_value *inputs[2 + TN_MAX_RANK] = {x};
  for (int k = 1; k < scatter->inputs.count; k++) inputs[k] = tn_node_input(scatter, k);
  tn_attributes attributes = scatter->attributes;
  permute_access(b, &attributes.map, inputs + 2, there);
  return tn_emit(b, TN_OP_SCATTER, inputs, scatter->inputs.count, &attributes, &x->type);
}

// ---- Moving the axis that grows

typedef struct rotation {
  const tn_versions *versions;
  int axis;
  int places[TN_MAX_RANK];  // Where each axis goes.
} rotation;

// The one axis along which the tensor grows, if it must be moved and can be; else 0.
static int axis_to_move(const tn_versions *versions) {
  int64_t axis = -1;
  bool interleaves = false;
  for (int k = 0; k < versions->updates.count; k++) {
    const tn_update *update = &versions->updates.items[k];
    const tn_node *node = update->node;
    if (node->op == TN_OP_FUSED ||
        (node->op == TN_OP_RESHAPE &&
         !tn_type_same_shape(&tn_node_input(node, 0)->type, &update->result->type)))
      return 0;
    if (node->op != TN_OP_CONCAT) continue;
    if (axis >= 0 && node->attributes.axis != axis) return 0;
    axis = node->attributes.axis;
    interleaves |= tn_interleaves_parts(update);
  }
  return interleaves ? (int)axis : 0;
}

// Builds the moved value in x's region, as that region's node at `position`.
static tn_value *insert_move(tn_value *x, int from, int to, int position, const tn_origin *origin) {
  tn_region *region = x->region;
  tn_builder b = tn_builder_open(region);
  b.origin = origin;
  tn_value *moved = tn_move_axis(&b, x, from, to);
  tn_dims_forget(region->graph->dims, b.facts_mark);
  for (int n = region->nodes.count - 1; n > position; n--)
    region->nodes.items[n] = region->nodes.items[n - 1];
  region->nodes.items[position] = moved->node;
  tn_region_number(region);
  return moved;
}

static void rotate_input(const rotation *r, tn_node *node, int k) {
  tn_region_number(tn_node_input(node, k)->region);
  node->inputs.items[k] =
      insert_move(tn_node_input(node, k), r->axis, 0, node->position, node->origin);
}

static bool passes_version_on(const tn_versions *versions, tn_value *const *use) {
  for (int k = 0; k < versions->updates.count; k++) {
    const tn_update *update = &versions->updates.items[k];
    if (use == &update->node->inputs.items[update->input]) return true;
  }
  for (int k = 0; k < versions->passages.count; k++) {
    const tn_passage *passage = &versions->passages.items[k];
    if (use == &passage->region->results.items[passage->result]) return true;
  }
  return false;
}

static void redirect(const rotation *r, tn_value_list *uses, const tn_value *version,
                     tn_value *view) {
  for (int k = 0; k < uses->count; k++)
    if (uses->items[k] == version && !passes_version_on(r->versions, &uses->items[k]))
      uses->items[k] = view;
}

static void rotate_access(const rotation *r, tn_node *node, int first_position) {
  tn_builder b = {.graph = tn_node_result(node)->region->graph};
  permute_access(&b, &node->attributes.map, node->inputs.items + first_position, r->places);
}

static void rotate_version(const rotation *r, tn_value *version) {
  tn_region *region = version->region;
  tn_type old = version->type;
  for (int axis = 0; axis < old.rank; axis++) version->type.dims[r->places[axis]] = old.dims[axis];
  tn_region_number(region);
  tn_value *view = insert_move(version, 0, r->axis, version->node ? version->node->position + 1 : 0,
                               r->versions->loop.node->origin);
  view->name = version->name;
  view->channels_last_name = version->channels_last_name;
  view->half = version->half;
  version->name = version->channels_last_name = NULL;
  for (int n = view->node->position + 1; n < region->nodes.count; n++) {
    tn_node *node = region->nodes.items[n];
    // A gather may read an element many times, so its view would be stored whole.
    bool gathers = node->op == TN_OP_GATHER && tn_node_input(node, 0) == version;
    redirect(r, &node->inputs, version, view);
    if (!gathers) continue;
    node->inputs.items[0] = version;
    rotate_access(r, node, 1);
  }
  redirect(r, &region->results, version, view);
}

static void rotate_update(const rotation *r, const tn_update *update) {
  tn_node *node = update->node;
  if (node->op == TN_OP_SCATTER) rotate_access(r, node, 2);
  if (node->op != TN_OP_CONCAT) return;
  node->attributes.axis = 0;
  for (int k = 0; k < node->inputs.count; k++)
    if (k != update->input) rotate_input(r, node, k);
}

static void rotate(tn_pass_context *context, const tn_versions *versions, void *state) {
  (void)state;
  rotation r = {versions, .axis = axis_to_move(versions)};
  if (!r.axis) return;
  context->subject = versions->loop.result;
  if (!tn_may_rewrite(context, "grow-outermost")) return;
  for (int axis = 0; axis < TN_MAX_RANK; axis++)
    r.places[axis] = axis == r.axis ? 0 : axis + (axis < r.axis);
  for (int k = 0; k < versions->passages.count; k++) {
    const tn_passage *passage = &versions->passages.items[k];
    rotate_version(&r, passage->region->parameters.items[passage->parameter]);
  }
  for (int k = 0; k < versions->updates.count; k++)
    rotate_version(&r, versions->updates.items[k].result);
  for (int k = 0; k < versions->updates.count; k++) rotate_update(&r, &versions->updates.items[k]);
  rotate_version(&r, versions->loop.result);
  rotate_input(&r, versions->loop.node, versions->loop.input);
  for (int k = 0; k < versions->passages.count; k++)
    tn_region_prune(versions->passages.items[k].region);
}

static const tn_rule rules[] = {
    {.name = "scatter-untransposed", .root = TN_OP_REINDEX, .apply = scatter_untransposed},
    {0},
};

void tn_pass_carried_layout(tn_pass_context *context, tn_region *region) {
  if (region == region->graph->main) {
    tn_visit_versions(context, rotate, NULL);
  } else {
    tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
  }
}
