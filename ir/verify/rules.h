// ir/verify/rules.h: what the typing rules are written with.
//
// Extents that one loop nest walks together must be provably equal. Those that meet in a reshape
// or at a region's boundary need only not be provably different: what shows them equal may be a
// fact that holds on one side alone.
#ifndef TENON_IR_VERIFY_RULES_H
#define TENON_IR_VERIFY_RULES_H

#include "ir/verify/verifier.h"

static inline const tn_type *input(const tn_verifier *v, int k) {
  return &tn_node_input(v->node, k)->type;
}

static inline const tn_type *result(const tn_verifier *v) {
  return &tn_node_result(v->node)->type;
}

static inline const tn_dim *constant(const tn_verifier *v, int64_t value) {
  return tn_dim_constant(v->graph->dims, value);
}

static inline void same_extent(const tn_verifier *v, const tn_dim *a, const tn_dim *b) {
  TN_DEMAND(v, tn_dim_equal(a, b) == TN_YES, "the extents %s and %s are not provably equal",
            tn_dim_string(a), tn_dim_string(b));
}

static inline void compatible_extent(const tn_verifier *v, const tn_dim *a, const tn_dim *b) {
  TN_DEMAND(v, tn_dim_equal(a, b) != TN_NO, "%s and %s differ", tn_dim_string(a), tn_dim_string(b));
}

static inline void has_dtype(const tn_verifier *v, const tn_type *type, tn_dtype dtype) {
  TN_DEMAND(v, type->dtype == dtype, "found %s where %s is needed", tn_dtype_name(type->dtype),
            tn_dtype_name(dtype));
}

static inline void has_rank(const tn_verifier *v, const tn_type *type, int rank) {
  TN_DEMAND(v, type->rank == rank, "found rank %d where %d is needed", type->rank, rank);
}

static inline void has_form(const tn_verifier *v, const tn_type *type, tn_dtype dtype, int rank) {
  has_dtype(v, type, dtype);
  has_rank(v, type, rank);
}

static inline void same_shape(const tn_verifier *v, const tn_type *a, const tn_type *b) {
  has_rank(v, a, b->rank);
  for (int axis = 0; axis < a->rank; axis++) same_extent(v, a->dims[axis], b->dims[axis]);
}

static inline void leading_axes_broadcast(const tn_verifier *v, const tn_type *x, const tn_type *to,
                                          int count) {
  for (int axis = 0; axis < count; axis++)
    if (!tn_dim_is(tn_dim_simplify(x->dims[axis]), 1))
      same_extent(v, x->dims[axis], to->dims[axis]);
}

static inline void broadcasts(const tn_verifier *v, const tn_type *x, const tn_type *to) {
  if (x->rank) has_rank(v, x, to->rank);
  leading_axes_broadcast(v, x, to, x->rank);
}

static inline void has_entries(const tn_verifier *v, const char *name, tn_dim_list list,
                               int count) {
  TN_DEMAND(v, list.count == count, "'%s' needs %d entries, not %d", name, count, list.count);
}

static inline void verify_slides(const tn_verifier *v, int count) {
  has_entries(v, "strides", v->node->attributes.strides, count);
  has_entries(v, "dilations", v->node->attributes.dilations, count);
  has_entries(v, "pads", v->node->attributes.pads, count);
}

// products.c
void tn_verify_matmul(const tn_verifier *v);
void tn_verify_conv(const tn_verifier *v);
void tn_verify_winograd(const tn_verifier *v);
void tn_verify_winograd_conv(const tn_verifier *v);
// calls.c
void tn_verify_control(const tn_verifier *v);

#endif
