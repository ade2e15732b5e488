// frontend/ops/layers/pooling.h: the pool that a quantized operator is built on.
#ifndef TENON_FRONTEND_OPS_LAYERS_POOLING_H
#define TENON_FRONTEND_OPS_LAYERS_POOLING_H

#include "frontend/operator.h"

// AveragePool of x, which has rank 3 or more, under the node's attributes.
tn_value *tn_average_pool(tn_builder *b, const tn_onnx_node *node, tn_value *x);

#endif
