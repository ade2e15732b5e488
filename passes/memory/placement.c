// Concats are taken from last to first, so that the largest claims the parts:
//
//   concat(a, b)  ...  concat(a, b, c)        [ a | b | c ]     one buffer, which both are boxes of
//
// A part that cannot be placed is still copied by its concat's kernel, so any choice here is right.
#include "passes/memory/placement.h"

#include "ir/analysis/regions.h"
#include "ir/graph/kv_cache.h"
#include "ir/graph/memory_plan.h"

enum { MOST_PARTS = 64 };

typedef struct placer {
  tn_pass_context *context;
  tn_region *region;
  bool *needs_own_memory;  // By value number: something reads it as a dense tensor.
  bool *leaves_region, *has_parts;
  int *bindings_before;  // By position.
} placer;

bool tn_suits_placing(tn_planner *planner, const tn_type *part, int axis) {
  double run =
      tn_likely_count(planner, part->dims + axis, part->rank - axis) * tn_dtype_size(part->dtype);
  return run >= (double)tn_block_size(planner, TN_LEAST_RUN_BYTES);
}

static bool is_kernel(const tn_node *node) {
  return node && tn_node_kind(node) != TN_CONTROL && node->op != TN_OP_CONST &&
         !tn_is_cache_node(node) && !tn_is_alias(node);
}

// Kernels read through views, but panels are one stream. The VM joins dense parts in place.
static bool takes_view(const tn_node *node, int k) {
  const tn_region *body = node->regions[0];
  if (!is_kernel(node)) return tn_is_cache_node(node);
  if (node->op == TN_OP_CONCAT && tn_node_result(node)->overwrites) return false;
  if (!body) return k == 0 || !node->attributes.packed;
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *user = body->nodes.items[n];
    for (int input = 0; input < user->inputs.count; input++)
      if (tn_node_input(user, input) == body->parameters.items[k] && user->op != TN_OP_RESHAPE &&
          user->op != TN_OP_CONCAT && !takes_view(user, input))
        return false;
  }
  return true;
}

static void survey(placer *p, tn_arena *scratch) {
  const tn_region *region = p->region;
  int values = tn_region_number(p->region);
  p->needs_own_memory = TN_NEW_ARRAY(scratch, bool, values);
  p->leaves_region = TN_NEW_ARRAY(scratch, bool, values);
  p->has_parts = TN_NEW_ARRAY(scratch, bool, values);
  p->bindings_before = TN_NEW_ARRAY(scratch, int, region->nodes.count + 1);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    p->bindings_before[n + 1] = p->bindings_before[n] + (node->attributes.binds.count > 0);
    for (int k = 0; k < node->inputs.count; k++)
      p->needs_own_memory[tn_node_input(node, k)->number] |= !takes_view(node, k);
  }
  for (int k = 0; k < region->results.count; k++)
    p->leaves_region[tn_memory_owner(region->results.items[k])->number] = true;
}

static bool is_in_workspace(const placer *p, const tn_value *value) {
  return is_kernel(value->node) && !p->leaves_region[value->number] && !value->overwrites &&
         !value->overwritten_by;
}

static bool is_free_to_place(const placer *p, const tn_value *value) {
  return is_in_workspace(p, value) && !p->needs_own_memory[value->number] &&
         tn_placement_of(value).whole == value;
}

static void place(const placer *p, const tn_value *value, tn_placement where, const char *rewrite) {
  tn_map *placements = &p->region->memory->placements;
  p->context->subject = value;
  if (!tn_may_rewrite(p->context, rewrite)) return;
  *tn_map_place(placements, &value->id, sizeof value->id) =
      tn_arena_copy(placements->arena, &where, sizeof where);
  p->has_parts[where.whole->number] = true;
}

// Where a later concat has put the parts side by side already, this one is there too.
static void place_on_parts(const placer *p, const tn_node *kernel) {
  const tn_node *concat = tn_kernel_concat(kernel);
  const tn_value *first = tn_stored_part(kernel, 0);
  if (!first || tn_placement_of(first).whole == first ||
      !is_free_to_place(p, tn_node_result(kernel)))
    return;
  tn_placement next = tn_placement_of(first);
  int64_t axis = concat->attributes.axis;
  for (int k = 0; k < concat->inputs.count; k++) {
    const tn_value *part = tn_stored_part(kernel, k);
    if (!part || !tn_lies_at(part, next)) return;
    next.origin[axis] = tn_dim_add(next.origin[axis], part->type.dims[axis]);
  }
  place(p, tn_node_result(kernel), tn_placement_of(first), "concat-in-place");
}

// The whole's size must be known when its first part is written.
static void place_parts(const placer *p, const tn_node *kernel) {
  const tn_node *concat = tn_kernel_concat(kernel);
  const tn_value *whole = tn_placement_of(tn_node_result(kernel)).whole;
  for (int k = 0; k < concat->inputs.count && is_in_workspace(p, whole); k++) {
    const tn_value *part = tn_stored_part(kernel, k);
    if (part && is_free_to_place(p, part) &&
        p->bindings_before[part->node->position] == p->bindings_before[whole->node->position] &&
        tn_suits_placing(p->context->planner, &part->type, (int)concat->attributes.axis))
      place(p, part, tn_place_of_part(kernel, k), "concat-in-place");
  }
}

static void place_slice(const placer *p, const tn_node *node, const tn_box *slice) {
  const tn_value *source = tn_node_input(node, 0), *result = tn_node_result(node);
  int axis = slice->rank - 1;
  while (axis > 0 && tn_box_is_whole(slice, &source->type, axis)) axis--;
  if (axis < 0 || !is_free_to_place(p, result) || !is_in_workspace(p, source) ||
      !tn_suits_placing(p->context->planner, &result->type, axis))
    return;
  tn_placement where = tn_placement_of(source);
  tn_box_locate(slice, 0, slice->rank, where.origin);
  place(p, result, where, "slice-in-place");
}

// Winograd's planes are written side by side. For images of the usual sizes they would lie whole
// pages apart, and so compete for one set of each cache.
static void skew_planes(const placer *p, const tn_node *kernel) {
  const tn_value *planes = tn_node_result(kernel);
  if (!is_free_to_place(p, planes) || p->has_parts[planes->number] ||
      !tn_made_by(tn_kernel_body_of(&kernel).result, TN_OP_WINOGRAD_INPUT))
    return;
  tn_placement where = tn_placement_of(planes);
  where.skew = TN_PLANE_SKEW;
  place(p, planes, where, "skew-planes");
}

void tn_place_in_wholes(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  placer p = {.context = context, .region = region};
  survey(&p, scratch);
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *kernel = region->nodes.items[n], *concat = tn_kernel_concat(kernel);
    if (!concat || concat->inputs.count > MOST_PARTS) continue;
    place_on_parts(&p, kernel);
    place_parts(&p, kernel);
  }
  for (int n = 0; n < region->nodes.count; n++) {
    tn_box slice;
    if (tn_is_slice(region->nodes.items[n], &slice))
      place_slice(&p, region->nodes.items[n], &slice);
  }
  for (int n = 0; n < region->nodes.count; n++)
    if (region->nodes.items[n]->results.count) skew_planes(&p, region->nodes.items[n]);
  tn_arena_destroy(scratch);
}
