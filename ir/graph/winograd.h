// ir/graph/winograd.h: Winograd's minimal filtering.
//
// `size` results of a filter g of `taps` over span = size + taps - 1 inputs d are
//
//   output * ((weights * g) . (input * d))        where "." multiplies element by element
//
// which turns a convolution into `span` matrix products. Nested over two axes, it gives a 3x3 one
// 2.25 or 4 times fewer multiplications (Lavin and Gray, 2016).
//
// The transforms mix a tile's whole window, so each result gets the rounding error of inputs that
// it never reads. That is harmless only while those are about as large as its own. So the input
// transform compares the window with each of its cores, the operands that a run of results all
// read:
//
//   operands        0 1 2 3 4 5         3 taps, 4 results
//   results 0, 1    . c c .
//   results 2, 3        . c c .
//
// The measure is the mean square, with each channel weighted by its gain: the sum of its weights'
// squares. A tile is marked as holding an outlier if the window's is not finite, or is more than
// TN_OUTLIER_RATIO times a core's. The mark is a NaN, which the products carry to the output
// transform, and that computes the tile directly.
#ifndef TENON_IR_GRAPH_WINOGRAD_H
#define TENON_IR_GRAPH_WINOGRAD_H

#include "ir/graph/graph.h"

// Weights that are whole numbers of so many bits, on some scale, are summed plainly and not by
// Winograd's inner product.
enum { TN_COARSE_BITS = 16 };

enum {
  TN_MAX_WINOGRAD_SPAN = 8,
  TN_LARGEST_WINOGRAD_TILE = 4,
  TN_MAX_WINOGRAD_CORES = 2,
  TN_OUTLIER_RATIO = 32
};

typedef struct tn_small_matrix {
  int rows;
  int columns;
  double at[TN_MAX_WINOGRAD_SPAN][TN_MAX_WINOGRAD_SPAN];
} tn_small_matrix;

// Along one axis. The span is 1, 4, 6 or 8. Every entry of `input` and `output` is exact in
// float32.
typedef struct tn_winograd {
  int size;
  int taps;
  int span;
  int cores;
  int core_results;  // Core k serves so many, from k times that on,
  int core_size;     // with so many operands.
  int64_t dilation;
  tn_small_matrix input;
  tn_small_matrix weights;
  tn_small_matrix output;
} tn_winograd;

tn_winograd tn_derive_winograd(int size, int taps, int64_t dilation);

// The axes of an image are 0 and 1, and a stack of images has this one before them.
enum { TN_STACK_AXIS = -1 };

// Which of a list's `count` spatial axes that is. Negative for one that is only implied.
static inline int tn_winograd_entry(int count, int axis) {
  return axis + count - 2;
}

// These are of a node of the kind TN_TRANSFORM. The stack has only its taps and its dilation.
tn_winograd tn_winograd_of(const tn_node *node, int axis);
const tn_dim *tn_winograd_pad(const tn_node *node, int axis);
// Of a convolution's input or result.
const tn_dim *tn_winograd_extent(const tn_type *images, int axis);

// Those that the node lacks are NULL.
typedef struct tn_winograd_operands {
  const tn_value *x, *weights, *gains, *sums, *panels;
} tn_winograd_operands;

tn_winograd_operands tn_winograd_operands_of(const tn_node *node);
// Its weights, if it has any, have the channels of one group.
int64_t tn_winograd_groups(const tn_node *node);

// The results of a tile lie `dilation` apart, so that many tiles interleave.
const tn_dim *tn_winograd_tiles(const tn_winograd *w, const tn_dim *extent);
// The position of a tile's k-th result, or in the padded input, of its k-th operand.
const tn_dim *tn_winograd_position(const tn_winograd *w, const tn_dim *tile, const tn_dim *k);

// The core that the k-th operand belongs to, or -1.
int tn_winograd_core_of(const tn_winograd *w, int k);
// TN_OUTLIER_RATIO, for sums of squares rather than their means.
float tn_winograd_outlier_factor(const tn_winograd axes[2]);

#endif
