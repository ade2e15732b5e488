// plan/convolution.h: the algorithm of a convolution. The passes that rewrite convolutions all ask
// here, and each acts only on its own answer.
#ifndef TENON_PLAN_CONVOLUTION_H
#define TENON_PLAN_CONVOLUTION_H

#include "ir/graph/winograd_form.h"
#include "plan/planner.h"

typedef enum tn_algorithm {
  TN_DIRECT,     // A GEMM for each group, which reads the input through a pointer for each tap.
  TN_DEPTHWISE,  // Vectors across the groups, with the weights as they are.
  TN_PLANAR,     // Vectors along a line of one channel, with the weights as they are.
  TN_WINOGRAD,   // Its transforms and its product are three kernels,
  TN_FUSED_WINOGRAD,  // or one, whose planes stay in the cache.
  TN_INT8,
} tn_algorithm;

typedef struct tn_convolution_plan {
  tn_algorithm algorithm;
  int tile;       // Of Winograd's: the results along each axis that has several taps,
  bool in_parts;  // and whether a long filter is the sum of shorter ones.
} tn_convolution_plan;

// What only the passes know.
typedef struct tn_convolution_freedom {
  bool may_be_int8;    // Winograd's algorithm then competes only whole, and as three kernels.
  bool may_transform;  // Its weights are constants, and the level allows Winograd's algorithm.
  bool may_be_planar;
  // Whether the input comes from, and the result goes to, memory that has the channels first.
  bool reads_planes, writes_planes;
} tn_convolution_freedom;

// The first answer for a node stands.
tn_convolution_plan tn_plan_convolution(tn_planner *planner, const tn_node *conv,
                                        tn_convolution_freedom freedom);

// The forms whose sum such a plan of Winograd's computes. Returns their count.
int tn_planned_parts(const tn_node *conv, tn_convolution_plan plan,
                     tn_winograd_form parts[TN_MOST_WINOGRAD_PARTS]);

// Of its taps at the likely sizes, the share that is left if runs of so many positions each skip
// those that they have only padding for.
double tn_share_inside(tn_planner *planner, const tn_node *conv, int rows);

// Of a line or an image that is not packed: the channels of a group, if it has as many filters and
// a few such groups fill a vector. Else 0.
int tn_group_lanes(const tn_node *conv);
// Likewise, whether it is depthwise with several filters for each channel, which fill a vector in
// all.
bool tn_has_multiplier(const tn_node *conv);
bool tn_suits_planar(const tn_node *conv);
// Whether a row of its result reads, tap by tap, what the next row has just read.
bool tn_shares_rows(const tn_node *conv);

// Up to so many positions, Winograd's kernels are quicker if they compute every result directly.
int64_t tn_few_winograd_positions(const tn_planner *planner, const tn_winograd w[2]);

#endif
