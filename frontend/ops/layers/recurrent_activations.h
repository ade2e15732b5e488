// frontend/ops/layers/recurrent_activations.h: the activations that RNN, GRU and LSTM name.
#ifndef TENON_FRONTEND_OPS_LAYERS_RECURRENT_ACTIVATIONS_H
#define TENON_FRONTEND_OPS_LAYERS_RECURRENT_ACTIVATIONS_H

#include "frontend/operator.h"

typedef struct tn_activation {
  const struct tn_activation_kind *kind;
  double alpha;
  double beta;  // Or Selu's gamma.
} tn_activation;

// The node's `count` activations for each direction in turn. `defaults` are one direction's.
tn_activation *tn_read_activations(tn_builder *b, const tn_onnx_node *node,
                                   const char *const *defaults, int count, int directions);
// With its default parameters. The fused products name theirs too, from a longer list.
tn_activation tn_activation_named(tn_builder *b, const char *name);
int tn_parameter_count(const tn_activation *activation);
tn_value *tn_activate(tn_builder *b, const tn_activation *activation, tn_value *x);

#endif
