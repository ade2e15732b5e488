// ir/winograd.h: the matrices of Winograd's minimal filtering, for filters of three taps.
//
// `size` results of a filter g over size + 2 inputs d are
//
//   output * ((weights * g) . (input * d))        where "." multiplies element by element
//
// and nesting that over two axes turns a 3x3 convolution into (size + 2)^2 matrix products, with
// 2.25 or 4 times fewer multiplications (Lavin and Gray, 2016).
#ifndef TENON_IR_WINOGRAD_H
#define TENON_IR_WINOGRAD_H

#include "ir/graph.h"

enum { TN_WINOGRAD_TAPS = 3, TN_MAX_WINOGRAD_SPAN = 6 };

typedef struct tn_small_matrix {
  int rows;
  int columns;
  double at[TN_MAX_WINOGRAD_SPAN][TN_MAX_WINOGRAD_SPAN];
} tn_small_matrix;

typedef struct tn_winograd {
  int size;
  int span;  // size + 2
  tn_small_matrix input;
  tn_small_matrix weights;
  tn_small_matrix output;
} tn_winograd;

// `size` is 2 or 4. Every entry of `input` and `output` is exact in float32.
tn_winograd tn_winograd_of_size(int size);
// Those of a winograd_input or winograd_output node.
tn_winograd tn_winograd_of(const tn_node *node);

// Whether the node is a convolution that the algorithm would speed up.
bool tn_suits_winograd(const tn_node *node);

#endif
