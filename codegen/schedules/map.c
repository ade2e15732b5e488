// Each element of the result by itself, in vectors. The axes fall in three parts, and a task is a
// block of about `nc` elements:
//
//   [ outer axes ... ] [ one middle axis ] [ swept trailing axes ]
//     one a task         a run of them       a vector loop over a part
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/memory_plan.h"

// Stores a box of `part` in the result, `offset` along `axis` from where the part has it.
static void emit_part(tn_lowering *l, const tn_plan *plan, const tn_value *part, const tn_box *box,
                      int axis, const tn_dim *offset) {
  tn_dims *pool = l->graph->dims;
  int rank = box->rank, first_swept = rank > plan->swept_axes ? rank - plan->swept_axes : 0;
  int middle_axis = first_swept - 1;
  const tn_dim *inner = tn_dim_product(pool, box->size + first_swept, rank - first_swept);
  const tn_dim *middle = middle_axis >= 0 ? box->size[middle_axis] : tn_number(l, 1);
  int64_t elements = plan->nc->value, run = plan->mc->value;
  if (tn_dim_is_constant(inner) && inner->value > 0)
    run = (elements + inner->value - 1) / inner->value;

  enum { OUTER, RUN, PART };
  const tn_dim *counts[] = {tn_dim_product(pool, box->size, middle_axis > 0 ? middle_axis : 0),
                            tn_dim_ceil_div(middle, tn_number(l, run)),
                            tn_dim_ceil_div(inner, plan->nc)};
  const tn_dim *task[3], *within[TN_MAX_RANK];
  tn_lower_for_task_grid(l, counts, 3, task);
  if (middle_axis > 0) tn_index_unflatten(box->size, middle_axis, task[OUTER], within);
  // Divided out here, since LLVM cannot hoist a division out of a border's branch.
  for (int k = 0; k < middle_axis; k++) tn_lower_dim(l, within[k]);

  const tn_dim *begin = tn_dim_scale(task[RUN], run);
  const tn_dim *row = tn_lower_for(l, middle, begin, tn_dim_min(tn_dim_offset(begin, run), middle));
  if (middle_axis >= 0) within[middle_axis] = row;
  tn_sweep s = {inner, tn_sweep_lanes(l->options, inner), .part = task[PART],
                .part_size = elements};
  // What is too short for a vector, such as an image's colours, is too short for a loop.
  bool is_unrolled = s.lanes == 1 && tn_dim_is_constant(inner);
  for (int k = 0; is_unrolled ? k < inner->value : tn_sweep_next(l, &s); k++) {
    const tn_dim *index[TN_MAX_RANK];
    tn_index_unflatten(box->size + first_swept, rank - first_swept,
                       is_unrolled ? tn_number(l, k) : s.index, within + first_swept);
    for (int j = 0; j < rank; j++) index[j] = within[j];
    tn_box_locate(box, 0, rank, index);
    tn_ref element = tn_lower_element(l, part, index);
    if (offset) index[axis] = tn_dim_add(index[axis], offset);
    tn_lower_store_result(l, index, element);
  }
  tn_lower_end(l);
  tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  const tn_node *concat = plan->anchor;
  if (!concat) {
    emit_part(l, plan, l->root, box, 0, NULL);
    return;
  }
  // Each part gets loops of its own, so that no element has to ask which part it is in.
  int axis = (int)concat->attributes.axis;
  const tn_dim *offset = tn_number(l, 0);
  for (int k = 0; k < concat->inputs.count; k++) {
    const tn_value *part = tn_node_input(concat, k);
    tn_box whole = tn_whole_box(&part->type);
    if (!tn_part_is_in_place(l->frame->node, k)) emit_part(l, plan, part, &whole, axis, offset);
    offset = tn_dim_add(offset, part->type.dims[axis]);
  }
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_cycles cycles = tn_sweep_cycles(p, plan, p->box.size, p->box.rank);
  // An axis that is likely to be short may still be long, and then it pays to sweep it too.
  cycles.overhead += p->box.rank - plan->swept_axes + 1;
  return cycles;
}

static void offer(tn_planning *p) {
  const tn_kernel_body *body = &p->frame->body;
  if (!tn_may_optimize(p) || tn_joins_kernels(p->frame->node)) return;
  int64_t widest = p->planner->machine.vector_bytes / (int64_t)sizeof(float) * TN_SWEEP_REGISTERS;
  tn_plan plan = {.mc = tn_planned_block(p, TN_TASK_ROWS),
                  .nc = tn_dim_scale(tn_planned_block(p, TN_TASK_ELEMENTS / widest), widest)};
  if (tn_box_is_whole(&p->box, &body->result->type, 0))
    plan.anchor = tn_root_made_by(p, TN_OP_CONCAT);
  tn_offer_sweeps(p, plan, p->box.rank);
}

const tn_schedule tn_map_schedule = {"map", offer, cost, emit, .competes = false};
