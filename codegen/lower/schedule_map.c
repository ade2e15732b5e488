// The schedules that compute each element of the result by itself.
//
// Above -O0 the axes fall in three parts, and a task is a block of about TASK_ELEMENTS:
//
//   [ outer axes ... ] [ one middle axis ] [ merged trailing axes ]
//     one a task         a run of them       a vector sweep over a part
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

enum { TASK_ELEMENTS = 2048, UNKNOWN_RUN_LENGTH = 16 };

void tn_schedule_plain(tn_lowering *l) {
  const tn_type *type = &l->root->type;
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_tasks(l, tn_number(l, 1));
  for (int axis = 0; axis < type->rank; axis++) index[axis] = tn_lower_for_all(l, type->dims[axis]);
  tn_lower_store_result(l, index, tn_lower_element(l, l->root, index));
  for (int open = 0; open <= type->rank; open++) tn_lower_end(l);
}

// Stores `part` in the result, `offset` along `axis` from its start.
static void map_part(tn_lowering *l, const tn_value *part, int axis, const tn_dim *offset) {
  const tn_type *type = &part->type;
  tn_dims *pool = l->graph->dims;
  int first_merged = type->rank > l->merged_axes ? type->rank - l->merged_axes : 0;
  int middle_axis = first_merged - 1;
  const tn_dim *inner = tn_dim_product(pool, type->dims + first_merged, type->rank - first_merged);
  const tn_dim *middle = middle_axis >= 0 ? type->dims[middle_axis] : tn_number(l, 1);
  int64_t run = UNKNOWN_RUN_LENGTH;
  if (tn_dim_is_constant(inner) && inner->value > 0)
    run = (TASK_ELEMENTS + inner->value - 1) / inner->value;

  enum { OUTER, RUN, PART };
  const tn_dim *counts[] = {tn_dim_product(pool, type->dims, middle_axis > 0 ? middle_axis : 0),
                            tn_dim_ceil_div(middle, tn_number(l, run)),
                            tn_dim_ceil_div(inner, tn_number(l, TASK_ELEMENTS))};
  const tn_dim *task[3];
  tn_lower_for_task_grid(l, counts, 3, task);
  const tn_dim *index[TN_MAX_RANK];
  if (middle_axis > 0) tn_index_unflatten(type->dims, middle_axis, task[OUTER], index);
  // Divided out here, since LLVM cannot hoist a division out of a border's branch.
  for (int k = 0; k < middle_axis; k++) tn_lower_dim(l, index[k]);

  const tn_dim *begin = tn_dim_scale(task[RUN], run);
  const tn_dim *row = tn_lower_for(l, middle, begin, tn_dim_min(tn_dim_offset(begin, run), middle));
  if (middle_axis >= 0) index[middle_axis] = row;
  tn_sweep s = {inner, tn_sweep_lanes(l, inner), .part = task[PART], .part_size = TASK_ELEMENTS};
  // What is too short for a vector, such as an image's colours, is too short for a loop.
  bool is_spelled_out = s.lanes == 1 && tn_dim_is_constant(inner);
  for (int k = 0; is_spelled_out ? k < inner->value : tn_sweep_next(l, &s); k++) {
    tn_index_unflatten(type->dims + first_merged, type->rank - first_merged,
                       is_spelled_out ? tn_number(l, k) : s.index, index + first_merged);
    tn_ref element = tn_lower_element(l, part, index);
    const tn_dim *stored[TN_MAX_RANK];
    for (int j = 0; j < type->rank; j++)
      stored[j] = j == axis ? tn_dim_add(index[j], offset) : index[j];
    tn_lower_store_result(l, stored, element);
  }
  tn_lower_end(l);
  tn_lower_end(l);
}

void tn_schedule_map(tn_lowering *l) {
  const tn_node *concat = tn_made_by(l->root, TN_OP_CONCAT);
  const tn_dim *offset = tn_number(l, 0);
  l->mergeable_axes = l->root->type.rank;
  if (!concat) {
    map_part(l, l->root, 0, offset);
    return;
  }
  // Each part gets loops of its own, so that no element has to ask which part it is in.
  int axis = (int)concat->attributes.axis;
  for (int k = 0; k < concat->inputs.count; k++) {
    map_part(l, tn_node_input(concat, k), axis, offset);
    offset = tn_dim_add(offset, tn_node_input(concat, k)->type.dims[axis]);
  }
}
