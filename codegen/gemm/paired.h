// codegen/gemm/paired.h: Winograd's inner product, which trades multiplications for additions.
//
//   a0*b0 + a1*b1  =  (a0 + b1)*(a1 + b0) - a0*a1 - b0*b1
//
// The last two products are the *excess*. Each belongs to one row or one column, so it is summed
// once and taken off at the end. On a core whose additions have ports of their own, pairing two of
// every four terms keeps those busy too, and takes a quarter less time. Every other pair has the
// opposite signs, so that an excess stays small even where all terms are positive.
//
// The rounding now goes by the excess as well. So each row is scaled to the weights' *unit*, and a
// tile is summed plainly unless each result's terms are sure to be at least 1/64 of its excess,
// both as roots of sums of squares. That holds if the row's *fill*, the mean of min(a², unit²) in
// units, is so high that it cannot lie wholly on the column's smallest weights.
#ifndef TENON_CODEGEN_GEMM_PAIRED_H
#define TENON_CODEGEN_GEMM_PAIRED_H

#include "codegen/gemm/contraction.h"

// Terms 0 and 1 of so many are a pair, and terms 4 and 5 one with the opposite signs.
enum { TN_PAIRED_STEPS = 8, TN_PAIR_DISTANCE = TN_PAIRED_STEPS / 2 };

// An element of over 2^20 units counts against the fill, so that nothing can overflow.
#define TN_OUTLIER_WEIGHT 0x1p-40F

// What a kernel reads beside each panel of weights.
typedef struct tn_paired_panel {
  float excess[TN_PANEL_WIDTH];
  float least_fill;  // Of a row, for all its columns.
  float unit;        // The same for all siblings: the root of the usual size of a pair's product.
  float steps;       // Of a packed row. Kernels that read it here can share their code.
} tn_paired_panel;

// Whether its weights are float32 constants that are dense, and not whole numbers on some scale.
bool tn_can_pair(const tn_contraction *c, int lanes);
// From a few panels: the share that usual activations can be paired with.
double tn_paired_share(const tn_contraction *products, int count);
// A tn_paired_panel for each panel of products[k], or for each tap in each.
tn_argument tn_pair_panels(tn_arena *arena, const tn_contraction *products, int count, int k);

#endif
