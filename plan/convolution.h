// plan/convolution.h: the algorithm of a convolution. The passes that rewrite convolutions all ask
// here, and each acts only on its own answer.
#ifndef TENON_PLAN_CONVOLUTION_H
#define TENON_PLAN_CONVOLUTION_H

#include "plan/planner.h"

typedef enum tn_algorithm {
  TN_DIRECT,     // A GEMM for each group, which reads the input through a pointer for each tap.
  TN_DEPTHWISE,  // Vectors across the groups, with the weights as they are.
  TN_WINOGRAD,
  TN_INT8,
} tn_algorithm;

typedef struct tn_convolution_plan {
  tn_algorithm algorithm;
  int tile;  // Of Winograd's: the results along each axis that has several taps.
} tn_convolution_plan;

// What only the passes know.
typedef struct tn_convolution_freedom {
  bool may_be_int8;
  bool may_transform;  // Its weights are constants, and the level allows Winograd's algorithm.
} tn_convolution_freedom;

// The first answer for a node stands.
tn_convolution_plan tn_plan_convolution(tn_planner *planner, const tn_node *conv,
                                        tn_convolution_freedom freedom);

// Whether Winograd's algorithm would beat a GEMM of narrow operands on a core without dot products.
// The answer is the same for every target and request, so a model's meaning may depend on it.
bool tn_prefers_winograd(const tn_node *conv);

#endif
