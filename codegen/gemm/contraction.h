// codegen/gemm/contraction.h: a box of a packed matmul or conv, seen as the one thing that a GEMM
// computes:
//
//   out[outer, row, column] = sum over tap, k of
//                             left[outer, row, tap, k] * panels[outer, column, tap, k]
//
// A convolution's rows are its output positions, and its taps the window. The left operand is
// read where it lies, through an address for each row and tap, so there is no im2col buffer.
#ifndef TENON_CODEGEN_GEMM_CONTRACTION_H
#define TENON_CODEGEN_GEMM_CONTRACTION_H

#include "codegen/emit/frame.h"
#include "ir/graph/interleaved.h"

typedef struct tn_contraction {
  const tn_frame *frame;
  const tn_node *node;
  tn_box box;
  // Where the terms are interleaved, a step of k is one 32-bit lane of each column.
  tn_interleaved interleaved;
  bool packs_panels;  // They are a view, which each tile copies into scratch memory.
  tn_dtype panel_dtype;
  tn_dtype sum_dtype;
  tn_type outer;  // These three are shapes only, and the first two are the box's.
  tn_type rows;
  tn_type taps;
  const tn_dim *depth;    // The extent of k.
  const tn_dim *columns;  // All of them, or of one group. The box's start at a tile's edge.
  // Of a left operand in bytes, whose rows are whole steps and lie evenly in memory; else NULL.
  const tn_dim *row_stride;
  tn_axes bordered;  // The tap axes along which a read may fall in the padding.
  // See paired.h. These are set only while such a plan is emitted.
  tn_argument paired_panels;
  bool pairs_by_tap;  // Each tap is a product of its own, with its own packed rows and excess.
} tn_contraction;

// `frame` holds a packed product.
tn_contraction tn_describe_contraction(const tn_frame *frame, const tn_box *box);

static inline const tn_dim *tn_contraction_rows(const tn_contraction *c) {
  return tn_type_count(c->depth->pool, &c->rows);
}
// The taps times the depth.
static inline const tn_dim *tn_contraction_steps(const tn_contraction *c) {
  return tn_dim_mul(tn_type_count(c->depth->pool, &c->taps), c->depth);
}
// Those that a packed row holds.
static inline const tn_dim *tn_packed_steps(const tn_contraction *c) {
  return c->pairs_by_tap ? c->depth : tn_contraction_steps(c);
}
static inline bool tn_skips_taps(const tn_contraction *c) {
  return c->bordered && c->node->attributes.skips_padding;
}
// Of the box, and within a group.
const tn_dim *tn_first_column(const tn_contraction *c);
const tn_dim *tn_column_count(const tn_contraction *c);

typedef struct tn_left_operand {
  tn_location location;
  const tn_dim *inside;  // Where this is false the operand is zero, and `location` means nothing.
} tn_left_operand;

// In these three, `outer` and `row` count within the box.
tn_left_operand tn_contraction_left(const tn_contraction *c, const tn_dim *const *outer,
                                    const tn_dim *const *row, const tn_dim *const *tap,
                                    const tn_dim *k);
// The start of the first panel. Each holds every tap and k in order.
tn_location tn_contraction_panels(const tn_contraction *c, const tn_dim *const *outer);
void tn_contraction_result_index(const tn_contraction *c, const tn_dim *const *outer,
                                 const tn_dim *const *row, const tn_dim *column,
                                 const tn_dim **index);

// The axis of the right operand that counts its panels.
int tn_panel_axis(const tn_contraction *c);
// The elements from one panel to the next.
const tn_dim *tn_panel_stride(const tn_contraction *c);

#endif
