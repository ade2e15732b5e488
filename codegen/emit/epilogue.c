// From an element that a schedule has computed itself, forward to the kernel's result.
#include "codegen/emit/lowering.h"
#include "ir/analysis/index_map.h"
#include "ir/analysis/kernel.h"
#include "ir/graph/int8.h"

// Where the element of `node`'s input at `index` goes in its result.
static void follow(const tn_lowering *l, const tn_node *node, const tn_value *input,
                   const tn_dim **index) {
  const tn_type *type = &tn_node_result(node)->type;
  const tn_dim *before[TN_MAX_RANK];
  for (int axis = 0; axis < input->type.rank; axis++) before[axis] = index[axis];
  int permutation[TN_MAX_RANK];
  if (node->op == TN_OP_RESHAPE && tn_node_input(node, 0) == input) {
    tn_index_reshape(&input->type, before, type, index);
  } else if (tn_is_transpose(node, permutation) && tn_node_input(node, 0) == input) {
    for (int axis = 0; axis < type->rank; axis++) index[axis] = before[permutation[axis]];
  } else if (!tn_maps_elements(node) || !tn_type_same_shape(type, &input->type)) {
    tn_raise(l->graph->diag, TN_INVALID, "%s cannot follow a product in a fused node",
             tn_ops[node->op].name);
  }
}

// An activation is one long chain of instructions, so several registers go through it side by side.
// A reshape may part the panels, though.
int tn_epilogue_width(const tn_frame *frame, const tn_dim *columns, int most) {
  for (int n = 0; n < frame->body.nodes.count; n++)
    if (frame->body.nodes.items[n]->op == TN_OP_RESHAPE) return TN_PANEL_WIDTH;
  while (most > TN_PANEL_WIDTH && most > tn_dim_range(columns).high) most /= 2;
  return most;
}

void tn_lower_epilogue(tn_lowering *l, const tn_node *producer, const tn_dim *const *index,
                       tn_ref element) {
  const tn_kernel_body *body = &l->frame->body;
  const tn_value *source = tn_node_result(producer);
  const tn_value *last = source;
  const tn_dim *stored[TN_MAX_RANK] = {0};
  for (int axis = 0; axis < source->type.rank; axis++) stored[axis] = index[axis];
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_value *result = tn_node_result(body->nodes.items[n]);
    if (result == source || !tn_depends_on(body, result, source)) continue;
    follow(l, result->node, last, stored);
    last = result;
  }
  // The way back from the root ends at this same element, however its index is spelled by then.
  tn_lower_remember(l, source, NULL, element);
  tn_lower_store_result(l, stored, tn_lower_element(l, l->root, stored));
}
