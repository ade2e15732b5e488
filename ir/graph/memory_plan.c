#include "ir/graph/memory_plan.h"

#include "ir/analysis/regions.h"

tn_placement tn_placement_of(const tn_value *value) {
  const tn_memory_plan *plan = value->region->memory;
  const tn_placement *planned =
      plan ? tn_map_get(&plan->placements, &value->id, sizeof value->id) : NULL;
  if (planned) return *planned;
  tn_placement own = {.whole = value};
  for (int axis = 0; axis < value->type.rank; axis++)
    own.origin[axis] = tn_dim_constant(value->region->graph->dims, 0);
  return own;
}

const tn_node *tn_kernel_concat(const tn_node *kernel) {
  if (kernel->op == TN_OP_FUSED)
    return tn_made_by(kernel->regions[0]->results.items[0], TN_OP_CONCAT);
  return kernel->op == TN_OP_CONCAT ? kernel : NULL;
}

// A U-Net joins extents such as height/2 and 8*(height/16), which only a guard makes equal. A
// reindex then restates the one as the other, and moves nothing.
static const tn_value *before_restating(const tn_value *value) {
  tn_box slice;
  if (!tn_is_slice(value->node, &slice)) return value;
  const tn_value *source = tn_node_input(value->node, 0);
  for (int axis = 0; axis < slice.rank; axis++)
    if (!tn_dim_is(slice.origin[axis], 0) ||
        tn_dim_equal(source->type.dims[axis], slice.size[axis]) != TN_YES)
      return value;
  return source;
}

const tn_value *tn_stored_part(const tn_node *kernel, int k) {
  const tn_value *part = tn_node_input(tn_kernel_concat(kernel), k);
  if (!kernel->regions[0]) return part;
  part = before_restating(part);
  for (int input = 0; input < kernel->inputs.count; input++)
    if (kernel->regions[0]->parameters.items[input] == part) return tn_node_input(kernel, input);
  return NULL;
}

tn_placement tn_place_of_part(const tn_node *kernel, int k) {
  const tn_node *concat = tn_kernel_concat(kernel);
  int64_t axis = concat->attributes.axis;
  tn_placement place = tn_placement_of(tn_node_result(kernel));
  for (int before = 0; before < k; before++)
    place.origin[axis] =
        tn_dim_add(place.origin[axis], tn_node_input(concat, before)->type.dims[axis]);
  return place;
}

bool tn_lies_at(const tn_value *value, tn_placement place) {
  tn_placement own = tn_placement_of(value);
  bool same = own.whole == place.whole;
  for (int axis = 0; same && axis < value->type.rank; axis++)
    same = own.origin[axis] == place.origin[axis];
  return same;
}

bool tn_part_is_in_place(const tn_node *kernel, int k) {
  const tn_value *part = tn_stored_part(kernel, k);
  return part && tn_placement_of(part).whole != part &&
         tn_lies_at(part, tn_place_of_part(kernel, k));
}

bool tn_is_in_place(const tn_node *node) {
  tn_box slice;
  if (tn_is_slice(node, &slice)) {
    tn_placement place = tn_placement_of(tn_node_input(node, 0));
    tn_box_locate(&slice, 0, slice.rank, place.origin);
    return tn_lies_at(tn_node_result(node), place);
  }
  const tn_node *concat = tn_kernel_concat(node);
  for (int k = 0; concat && k < concat->inputs.count; k++)
    if (!tn_part_is_in_place(node, k)) return false;
  return concat != NULL;
}
