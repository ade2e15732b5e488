// plan/int8.h: the form that a convolution takes in int8.
#ifndef TENON_PLAN_INT8_H
#define TENON_PLAN_INT8_H

#include "ir/graph/graph.h"

typedef struct tn_int8_form {
  bool is_depthwise;  // Vectors run across its channels. Otherwise it is a GEMM for each of
  int64_t groups;     // so many groups, whose weights hold several of its own along their diagonal.
  int64_t channels, filters;  // Of such a group.
} tn_int8_form;

// For one whose weights are not packed, and have a fixed size.
tn_int8_form tn_int8_form_of(const tn_node *conv);

#endif
