// ir/analysis/kernel.h: kernels seen from inside, and which of them may be joined into one.
//
//   chain       a ─▶ b ─▶ c       Each stage's result is read by the next alone.
//   siblings    a    b    c       Products of one left operand, each with a result of its own.
//
// A stage or a sibling is a fused node or a lone one.
#ifndef TENON_IR_ANALYSIS_KERNEL_H
#define TENON_IR_ANALYSIS_KERNEL_H

#include "ir/graph/graph.h"

enum { TN_MOST_SIBLINGS = 4 };

// Of a kernel, whether it has a region or not.
typedef struct tn_kernel_body {
  tn_node_list nodes;
  tn_value_list inputs;    // Parallel to the kernel's own.
  const tn_value *result;  // The first.
} tn_kernel_body;

static inline bool tn_joins_kernels(const tn_node *node) {
  return node->op == TN_OP_CHAIN || node->op == TN_OP_SIBLINGS;
}

// `*kernel` must outlive the body.
tn_kernel_body tn_kernel_body_of(const tn_node *const *kernel);
// Whether `user` is `source`, or is computed from it within their region.
bool tn_depends_on(const tn_kernel_body *body, const tn_value *user, const tn_value *source);
bool tn_body_has(const tn_kernel_body *body, tn_op op);
// Whether `node` is a reduction that one pass over the same terms can take beside `others`, which
// come before it and are at least one.
bool tn_can_reduce_with(const tn_kernel_body *body, const tn_node_list *others,
                        const tn_node *node);

// The kernel's last product, or NULL.
const tn_node *tn_kernel_product(const tn_node *kernel);
// The axis of a packed product's right operand that counts its panels.
int tn_panel_axis_of(const tn_node *product);
// What a kernel's loops run over: the result of its packed product, which the nodes after that may
// still move, or else its own. Of a chain or siblings, that of the kernel behind its first result.
const tn_value *tn_kernel_domain(const tn_node *kernel);
// Whether a fused node's result is more than an element-wise function of its domain.
bool tn_moves_domain(const tn_node *kernel);
// What stands for `outer` inside the kernel, if it is exactly one of the inputs; else NULL.
const tn_value *tn_inner_input(const tn_node *kernel, const tn_value *outer);
// The reverse: the input that a value inside stands for, or NULL if the kernel computes it.
const tn_value *tn_outer_input(const tn_node *kernel, const tn_value *inner);

// Whether the kernel can compute a box of its result by itself.
bool tn_can_precede(const tn_node *stage);
// Whether a box of the kernel's domain tells what it reads of its input `passed`.
bool tn_can_follow(const tn_node *stage, const tn_value *passed);
// Whether both are packed products that multiply the same left operand in the same way.
bool tn_are_siblings(const tn_node *a, const tn_node *b);

#endif
