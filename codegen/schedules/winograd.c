// For either of Winograd's transforms as a kernel of its own. A task is one tile.
#include "codegen/schedules/winograd.h"

#include "codegen/winograd/tile.h"

enum { PLANE, IMAGE, ROW, COLUMN, CHANNEL, PLANES_RANK };

static tn_location locate_plane(const tn_winograd_tile *t, int plane) {
  const tn_dim *index[PLANES_RANK] = {tn_number(t->l, plane), t->image, t->place[0], t->place[1],
                                      tn_number(t->l, 0)};
  return t->operands.sums ? tn_locate(t->l->frame, t->operands.sums, index)
                          : tn_locate_result(t->l->frame, index);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  (void)whole;
  tn_winograd_tile t = tn_begin_winograd(l, plan->anchor);
  const tn_value *result = tn_node_result(t.node), *sums = t.operands.sums;
  const tn_dim *const *planes = (sums ? sums : result)->type.dims, *task[CHANNEL];
  const tn_dim *counts[] = {
      sums ? result->type.dims[0] : tn_dim_min(planes[IMAGE], t.operands.x->type.dims[0]),
      planes[ROW], planes[COLUMN]};
  tn_lower_for_task_grid(l, counts, TN_COUNT_OF(counts), task + IMAGE);
  t.image = task[IMAGE];
  t.place[0] = task[ROW];
  t.place[1] = task[COLUMN];
  t.planes = tn_lower_address(l, TN_F32, locate_plane(&t, 0));
  t.plane_stride = tn_dim_sub(locate_plane(&t, 1).position, locate_plane(&t, 0).position);
  if (sums) {
    tn_transform_output(&t, tn_dim_lt(t.image, planes[IMAGE]));
  } else {
    tn_transform_input(&t);
  }
  tn_lower_end(l);
}

const tn_node *tn_kernel_transform(const tn_planning *p) {
  const tn_kernel_body *body = &p->frame->body;
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    if (tn_node_kind(node) != TN_TRANSFORM) continue;
    const tn_value *x = tn_winograd_operands_of(node).x;
    for (int k = 0; k < node->inputs.count && node != p->frame->node; k++) {
      const tn_value *input = tn_node_input(node, k);
      if (input->node && !(input == x && tn_is_dense_from(p->frame, x, x->type.rank - 1)))
        tn_raise(p->planner->graph->diag, TN_INVALID, "%s must come first in a fused node",
                 tn_ops[node->op].name);
    }
    if (node->op != TN_OP_WINOGRAD_INPUT || node == body->result->node) return node;
  }
  return NULL;
}

static void offer(tn_planning *p) {
  const tn_node *node = tn_kernel_transform(p);
  if (node && node->op != TN_OP_WINOGRAD_CONV) tn_offer_plan(p, (tn_plan){.anchor = node});
}

const tn_schedule tn_winograd_schedule = {"winograd", offer, tn_effort_cycles, emit,
                                          .competes = false};
