// The builder broadcasts as numpy does, which leaves only the first opsets' own way to spell.
#include "frontend/ops/elementwise/elementwise.h"

tn_value *tn_import_unary(tn_builder *b, tn_onnx_node *node) {
  return tn_unary(b, (tn_op)node->op->variant, tn_input(node, 0));
}

tn_value *tn_second_operand(tn_builder *b, tn_onnx_node *node) {
  tn_value *y = tn_input(node, 1);
  const char *old = tn_has_attribute(node, "axis") ? "axis" : "broadcast";
  if (node->opset >= 7 && tn_has_attribute(node, old))
    tn_refuse(b, "attribute '%s' was removed in opset 7", old);
  if (!tn_int_attribute(node, "broadcast", 0) || !tn_has_attribute(node, "axis")) return y;
  int rank = tn_input(node, 0)->type.rank;
  int axis = tn_axis_attribute(node, "axis", 0, rank);
  if (axis + y->type.rank > rank) tn_refuse(b, "the second input does not fit at axis %d", axis);
  return tn_unsqueeze(b, y, tn_axes_between(y->type.rank, rank - axis));
}

tn_value *tn_import_binary(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  return tn_binary(b, (tn_op)node->op->variant, x, tn_second_operand(b, node));
}
