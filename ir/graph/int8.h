// ir/graph/int8.h: the forms of primitives that quantized models run in, which ops.def describes.
#ifndef TENON_IR_GRAPH_INT8_H
#define TENON_IR_GRAPH_INT8_H

#include "ir/graph/graph.h"

enum { TN_BYTE_VALUES = 256 };

static inline bool tn_is_byte(const tn_value *value) {
  return value->type.dtype == TN_U8 || value->type.dtype == TN_I8;
}

static inline bool tn_is_lookup(const tn_node *node) {
  return node && node->op == TN_OP_GATHER && tn_node_input(node, 1)->type.dtype == TN_U8;
}

// Whether each element of the result follows from those at its own index.
static inline bool tn_maps_elements(const tn_node *node) {
  return tn_node_kind(node) == TN_ELEMENTWISE || tn_is_lookup(node);
}

// What an int8 convolution reads outside its input. NULL for any other node.
static inline const tn_value *tn_conv_fill(const tn_node *node) {
  return node->op == TN_OP_CONV && node->inputs.count > 2 ? tn_node_input(node, 2) : NULL;
}

#endif
