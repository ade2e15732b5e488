// check/diagnose/layers.h: the layers that a model shares with a copy of it in lower precision.
#ifndef TENON_CHECK_DIAGNOSE_LAYERS_H
#define TENON_CHECK_DIAGNOSE_LAYERS_H

#include "check/diagnose/subgraph.h"

typedef struct tn_layer {
  const tn_draft_node *node;  // Of the source: the one before any bias and activation.
  const char *value;          // What the layer makes there,
  const char *partner;        // and in the copy, once that has rounded it.
  tn_tensor elements;         // The partner's, as floats.
} tn_layer;

typedef TN_LIST(tn_layer) tn_layers;

// In the source's order.
tn_layers tn_pair_layers(tn_arena *arena, const tn_recorded_model *source,
                         const tn_recorded_model *copy);

// The norm of x - truth over that of `truth`. It is at most 1, which is also what a NaN or an
// infinity on one side gives.
double tn_relative_error(const tn_tensor *x, const tn_tensor *truth);

#endif
