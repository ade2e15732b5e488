// A fold over several axes is a fold over some of them, and then one over the rest.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"
#include "plan/window.h"

// window(x, 13 by 13) => window(window(x, 13 by 1), 1 by 13)
// When: the planner finds that it pays.
static tn_value *separate_window(tn_pass_context *context, tn_builder *b, const tn_node *window) {
  int separated = tn_plan_window(context->planner, window);
  if (separated < 0 || !tn_may_rewrite(context, "separate-window")) return NULL;
  const tn_attributes *a = &window->attributes;
  const tn_type *type = &tn_node_result(window)->type;
  const tn_dim *one = tn_extent(b, 1), *zero = tn_extent(b, 0);
  tn_value *x = tn_node_input(window, 0);
  for (int is_first = 1; is_first >= 0; is_first--) {
    tn_sliding axes[TN_MAX_RANK];
    for (int k = 0; k < type->rank; k++)
      axes[k] = (k == separated) == is_first
                    ? (tn_sliding){a->sizes.items[k], a->strides.items[k], a->dilations.items[k],
                                   a->pads.items[k], type->dims[k]}
                    : (tn_sliding){one, one, one, zero, x->type.dims[k]};
    x = tn_window(b, a->combine, x, axes);
  }
  tn_value *further = separate_window(context, b, x->node);
  return further ? further : x;
}

// reduce(x, axes 0 and 2) => reduce(reduce(x, axis 2), axis 0)
// When: it folds the last axis, but not whole rows. No vector would be contiguous otherwise.
static tn_value *separate_reduction(tn_pass_context *context, tn_builder *b,
                                    const tn_node *reduce) {
  tn_value *x = tn_node_input(reduce, 0);
  const tn_type *type = &tn_node_result(reduce)->type;
  tn_axes axes = reduce->attributes.axes, rows = 0;
  for (int axis = type->rank - 1; axis >= 0 && tn_dim_is(type->dims[axis], 1); axis--)
    if (!tn_dim_is(x->type.dims[axis], 1)) rows |= 1U << axis;
  if (!rows || tn_row_start(reduce) >= 0 || !tn_may_rewrite(context, "separate-reduction"))
    return NULL;
  tn_op combine = reduce->attributes.combine;
  return tn_reduce(b, combine, tn_reduce(b, combine, x, rows), axes & ~rows);
}

static tn_value *separate(void *context, tn_builder *b, tn_node *node) {
  if (node->op == TN_OP_WINDOW) return separate_window(context, b, node);
  return node->op == TN_OP_REDUCE ? separate_reduction(context, b, node) : NULL;
}

void tn_pass_separate(tn_pass_context *context, tn_region *region) {
  tn_sweep_region(region, separate, context);
}
