// check/cases/landmarks.h: the numbers at which a model may change its behaviour.
//
// They are its small constants, those in its formulas for sizes, and the limits of the types that
// it casts to. Cases are then made on both sides of each.
#ifndef TENON_CHECK_CASES_LANDMARKS_H
#define TENON_CHECK_CASES_LANDMARKS_H

#include "ir/graph/graph.h"

typedef struct tn_landmark {
  double number;      // Above 0.
  bool is_threshold;  // Something is compared with it or cut off at it.
  bool is_new;        // Only one of two models holds it.
} tn_landmark;

typedef TN_LIST(tn_landmark) tn_landmark_list;

// Each list has the likeliest to matter first.
typedef struct tn_landmarks {
  tn_landmark_list values;
  tn_landmark_list sizes;
} tn_landmarks;

// `other` may be NULL.
tn_landmarks tn_find_landmarks(tn_arena *arena, const tn_graph *graph, const tn_graph *other);

#endif
