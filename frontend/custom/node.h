// frontend/custom/node.h: importing the nodes of custom operators.
#ifndef TENON_FRONTEND_CUSTOM_NODE_H
#define TENON_FRONTEND_CUSTOM_NODE_H

#include "frontend/custom/declaration.h"

// The declarations in all the files, in order.
tn_declarations tn_read_custom_operators(tn_arena *arena, tn_paths paths);
bool tn_is_declared(const tn_declarations *declarations, const TnPb__Node *node);
// The row of the first declaration that the node's inputs fit in element type and rank. NULL where
// its operator is not declared, and a refusal where none fits.
const tn_onnx_op *tn_find_custom_operator(const struct tn_scope *scope, const TnPb__Node *node);

#endif
