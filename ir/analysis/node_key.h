// ir/analysis/node_key.h: bytes that are equal only for computations that give the same value.
#ifndef TENON_IR_ANALYSIS_NODE_KEY_H
#define TENON_IR_ANALYSIS_NODE_KEY_H

#include "ir/graph/graph.h"

// Appends the key of a value: how its last `depth` steps compute it, and from which values.
void tn_value_key(tn_text *key, const tn_value *value, int depth);
// Appends what a node does, and the keys of its operands. It must have no effect and no region.
void tn_node_key(tn_text *key, const tn_node *node, int depth);
// The part of that which the attributes give.
void tn_attributes_key(tn_text *key, const tn_node *node);

#endif
