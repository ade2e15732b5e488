// frontend/ops/layers/products.h: matrix products, for the operators that are built on them.
#ifndef TENON_FRONTEND_OPS_LAYERS_PRODUCTS_H
#define TENON_FRONTEND_OPS_LAYERS_PRODUCTS_H

#include "frontend/operator.h"

// Like tn_matmul(), but either operand may be a vector.
tn_value *tn_numpy_matmul(tn_builder *b, tn_value *x, tn_value *y);
tn_value *tn_import_gemm(tn_builder *b, tn_onnx_node *node);

#endif
