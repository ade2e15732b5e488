// frontend/ops/activations.h: the activations that recurrent cells can also name.
#ifndef TENON_FRONTEND_OPS_ACTIVATIONS_H
#define TENON_FRONTEND_OPS_ACTIVATIONS_H

#include "frontend/operator.h"

tn_value *tn_elu(tn_builder *b, tn_value *x, double alpha);
tn_value *tn_hard_sigmoid(tn_builder *b, tn_value *x, double alpha, double beta);
tn_value *tn_leaky_relu(tn_builder *b, tn_value *x, double alpha);
tn_value *tn_softplus(tn_builder *b, tn_value *x);
tn_value *tn_softsign(tn_builder *b, tn_value *x);
tn_value *tn_thresholded_relu(tn_builder *b, tn_value *x, double alpha);

#endif
