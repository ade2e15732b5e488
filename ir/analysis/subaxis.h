// ir/analysis/subaxis.h: following one factor of an axis, such as the batch or the tokens, back
// through a node.
//
// Exporters merge and split axes freely: the tokens are axis 1 of [batch, tokens, 384], the inner
// factor of axis 0 of [batch*tokens, 384], and the outer one of [tokens*batch, 384]. Extents cannot
// tell them apart once they are fixed, so a factor is traced through the index maps instead.
#ifndef TENON_IR_ANALYSIS_SUBAXIS_H
#define TENON_IR_ANALYSIS_SUBAXIS_H

#include "ir/graph/graph.h"

// The coordinate (index[axis] / stride) % extent. All zeros stands for none.
typedef struct tn_subaxis {
  int axis;
  const tn_dim *stride;
  const tn_dim *extent;
} tn_subaxis;

// None if the extent is the constant 1.
tn_subaxis tn_whole_axis(const tn_type *type, int axis);
// The outermost factor of `axis` with that extent; none if there is no such factor.
tn_subaxis tn_outer_factor(const tn_type *type, int axis, const tn_dim *extent);

static inline bool tn_same_subaxis(tn_subaxis a, tn_subaxis b) {
  return a.axis == b.axis && a.stride == b.stride && a.extent == b.extent;
}
static inline bool tn_is_whole_axis(const tn_type *type, tn_subaxis s) {
  return s.extent && s.extent == tn_dim_simplify(type->dims[s.axis]);
}

// NULL unless the division is provably exact.
const tn_dim *tn_factor_out(const tn_dim *dividend, const tn_dim *divisor);

// Where `*s` lies after a reshape. False if that cuts it in two.
bool tn_reshape_subaxis(const tn_type *from, const tn_type *to, tn_subaxis *s);

typedef enum tn_dependence {
  TN_ALIGNED,      // Each coordinate of the result reads the same one of the operand.
  TN_INDEPENDENT,  // All read the same elements.
  TN_MIXED,        // Anything else, as along the depth of a product.
} tn_dependence;

// Takes `*s` from the node's result to its input k. It is none afterwards unless they are aligned.
tn_dependence tn_follow_subaxis(const tn_node *node, int k, tn_subaxis *s);

#endif
