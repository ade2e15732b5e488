// Faults in how a right graph becomes kernels.
#include "codegen/gemm/macrokernel.h"
#include "tests/faults/faults.h"

TN_WRAP(bool, tn_sweep_next, tn_lowering *l, tn_sweep *sweep) {
  bool goes_on = real_tn_sweep_next(l, sweep);
  if (goes_on && l->lanes.mask && tn_fault_is("short-tail-mask") &&
      tn_made_by(l->root, TN_OP_ERF)) {
    tn_ref before_last =
        tn_lower_condition(l, tn_dim_lt(tn_dim_offset(sweep->index, 1), sweep->extent));
    l->lanes.mask = tn_loop_binary(l->b, TN_LOOP_AND, l->lanes.mask, before_last);
  }
  return goes_on;
}

TN_WRAP(tn_ref, tn_lower_identity, tn_lowering *l, tn_op combine, tn_dtype dtype) {
  bool is_zero = tn_fault_is("maximum-from-zero") && !l->options->plain && combine == TN_OP_MAX;
  return real_tn_lower_identity(l, is_zero ? TN_OP_ADD : combine, dtype);
}

TN_WRAP(tn_ref, tn_lower_combine, tn_lowering *l, tn_op combine, tn_dtype dtype, tn_ref x,
        tn_ref y) {
  bool overwrites =
      tn_fault_is("scatter-overwrites") && !l->options->plain && tn_made_by(l->root, TN_OP_SCATTER);
  return overwrites ? y : real_tn_lower_combine(l, combine, dtype, x, y);
}

TN_WRAP(tn_contraction, tn_describe_contraction, const tn_frame *frame, const tn_box *box) {
  tn_contraction c = real_tn_describe_contraction(frame, box);
  if (tn_fault_is("tile-drops-remainder") && c.node->op == TN_OP_MATMUL)
    c.depth = tn_dim_scale(tn_dim_div(c.depth, tn_dim_constant(c.depth->pool, 4)), 4);
  if (tn_fault_is("tile-ignores-border")) c.bordered &= 1;
  return c;
}

TN_WRAP(void, tn_lower_for_task_grid, tn_lowering *l, const tn_dim *const *counts, int rank,
        const tn_dim **task) {
  const tn_dim *changed[TN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) changed[axis] = counts[axis];
  if (tn_fault_is("chain-stops-early") && l->frame->node->op == TN_OP_CHAIN)
    changed[rank - 1] = tn_dim_min(
        counts[rank - 1], tn_dim_max(tn_dim_offset(counts[rank - 1], -1), tn_number(l, 1)));
  real_tn_lower_for_task_grid(l, changed, rank, task);
}

TN_WRAP(void, tn_lower_store_result, tn_lowering *l, const tn_dim *const *index, tn_ref element) {
  real_tn_lower_store_result(l, index, element);
  if (!tn_fault_is("scan-crashes") || l->options->plain || !tn_made_by(l->root, TN_OP_SCAN)) return;
  tn_ref result = tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_RESULT});
  tn_ref nowhere = tn_loop_offset(l->b, result, tn_loop_int(l->b, INT64_C(1) << 50), 1);
  tn_loop_store(l->b, nowhere, tn_loop_int(l->b, 0), 0);
}

TN_WRAP(tn_ref, tn_lower_folded_element, tn_lowering *l, const tn_node *node,
        const tn_dim *const *index) {
  tn_node changed = *node;
  if (tn_fault_is("plain-dilates-by-stride") && l->options->plain && node->op == TN_OP_CONV)
    changed.attributes.dilations = node->attributes.strides;
  return real_tn_lower_folded_element(l, &changed, index);
}
