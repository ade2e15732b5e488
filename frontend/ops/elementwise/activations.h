// frontend/ops/elementwise/activations.h: the activations that other operators are built on.
#ifndef TENON_FRONTEND_OPS_ELEMENTWISE_ACTIVATIONS_H
#define TENON_FRONTEND_OPS_ELEMENTWISE_ACTIVATIONS_H

#include "frontend/operator.h"

tn_value *tn_elu(tn_builder *b, tn_value *x, double alpha);
tn_value *tn_gelu(tn_builder *b, tn_value *x, bool approximates);
tn_value *tn_hard_sigmoid(tn_builder *b, tn_value *x, double alpha, double beta);
tn_value *tn_hard_swish(tn_builder *b, tn_value *x);
tn_value *tn_leaky_relu(tn_builder *b, tn_value *x, double alpha);
tn_value *tn_relu(tn_builder *b, tn_value *x);
tn_value *tn_selu(tn_builder *b, tn_value *x, double alpha, double gamma);
tn_value *tn_softplus(tn_builder *b, tn_value *x);
tn_value *tn_softsign(tn_builder *b, tn_value *x);
tn_value *tn_swish(tn_builder *b, tn_value *x, double alpha);
tn_value *tn_thresholded_relu(tn_builder *b, tn_value *x, double alpha);

// Before opset 13, the axis and all after it count as one.
tn_axes tn_softmax_axes(int axis, int rank, int64_t opset);

#endif
