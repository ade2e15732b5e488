// The schedule for a result whose inputs are contiguous along another axis than its own last, as
// in a transpose. Squares of SIDE elements are computed as vectors along that axis, turned over in
// registers, and stored as vectors along the last, so every access is a whole cache line.
//
//   [ outer axes ... ] [ the axis that is read along ] [ all later axes, as one ]
#include "codegen/elementwise.h"
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

enum { SIDE = 16, SQUARES_IN_TASK = 8 };

// Swaps the off-diagonal quarters, then theirs, and so on down to single elements.
static void turn_square(tn_lowering *l, tn_dtype dtype, tn_ref square) {
  tn_loop_builder *b = l->b;
  tn_ref lines[SIDE];
  tn_ref addresses[SIDE];
  for (int k = 0; k < SIDE; k++) {
    addresses[k] = tn_loop_offset(b, square, tn_loop_int(b, k), SIDE * tn_dtype_size(dtype));
    lines[k] = tn_loop_load(b, dtype, SIDE, addresses[k], 0);
  }
  for (int distance = SIDE / 2; distance > 0; distance /= 2) {
    tn_ref bit = tn_loop_binary(b, TN_LOOP_AND, tn_loop_ramp(b, TN_I32, SIDE),
                                tn_loop_bits(b, TN_I32, distance));
    tn_ref is_low = tn_loop_binary(b, TN_LOOP_EQ, bit, tn_loop_bits(b, TN_I32, 0));
    for (int k = 0; k < SIDE; k++) {
      if (k & distance) continue;
      tn_ref upper = lines[k];
      tn_ref lower = lines[k + distance];
      lines[k] = tn_loop_select(b, is_low, upper, tn_loop_swap(b, lower, distance));
      lines[k + distance] = tn_loop_select(b, is_low, tn_loop_swap(b, upper, distance), lower);
    }
  }
  for (int k = 0; k < SIDE; k++) tn_loop_store(b, addresses[k], lines[k], 0);
}

// One side of a square: which of the extent's runs of SIDE it covers.
typedef struct side {
  const tn_dim *extent;
  const tn_dim *run;
} side;

// Loops over the lines across `s`. Returns the line's index, and where it starts in the square.
static const tn_dim *for_each_line(tn_lowering *l, side s, const tn_dim **start) {
  const tn_dim *first = tn_dim_scale(s.run, SIDE);
  const tn_dim *line =
      tn_lower_for(l, s.extent, first, tn_dim_min(tn_dim_offset(first, SIDE), s.extent));
  *start = tn_dim_scale(tn_dim_sub(line, first), SIDE);
  return line;
}

static tn_sweep sweep_along(side s) {
  return (tn_sweep){s.extent, SIDE, .part = s.run, .part_size = SIDE};
}

bool tn_can_turn(const tn_lowering *l, int axis) {
  const tn_type *type = &l->root->type;
  const tn_dim *later =
      tn_dim_product(l->graph->dims, type->dims + axis + 1, type->rank - axis - 1);
  return tn_dim_range(type->dims[axis]).high >= SIDE / 2 && tn_dim_range(later).high >= SIDE / 2;
}

void tn_schedule_turn(tn_lowering *l, int axis) {
  const tn_type *type = &l->root->type;
  tn_dims *pool = l->graph->dims;
  const tn_dim *const *later = type->dims + axis + 1;
  int later_rank = type->rank - axis - 1;
  side read = {type->dims[axis], NULL};
  side written = {tn_dim_product(pool, later, later_rank), NULL};
  const tn_dim *squares = tn_dim_ceil_div(written.extent, tn_number(l, SIDE));
  tn_dtype dtype = tn_register_dtype(type->dtype);
  tn_ref square = tn_loop_leaf(l->b, TN_LOOP_LOCAL, (int64_t)SIDE * SIDE * tn_dtype_size(dtype));

  enum { OUTER, STRIP, READ };
  const tn_dim *counts[] = {tn_dim_product(pool, type->dims, axis),
                            tn_dim_ceil_div(squares, tn_number(l, SQUARES_IN_TASK)),
                            tn_dim_ceil_div(read.extent, tn_number(l, SIDE))};
  const tn_dim *task[3];
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_task_grid(l, counts, 3, task);
  tn_index_unflatten(type->dims, axis, task[OUTER], index);
  read.run = task[READ];
  const tn_dim *first = tn_dim_scale(task[STRIP], SQUARES_IN_TASK);
  written.run =
      tn_lower_for(l, squares, first, tn_dim_min(tn_dim_offset(first, SQUARES_IN_TASK), squares));

  const tn_dim *start;
  tn_index_unflatten(later, later_rank, for_each_line(l, written, &start), index + axis + 1);
  for (tn_sweep s = sweep_along(read); tn_sweep_next(l, &s);) {
    index[axis] = s.index;
    tn_ref elements = tn_lower_element(l, l->root, index);
    l->lanes.mask = 0;  // The square has room for every lane.
    tn_lower_store(l, square, tn_dim_add(start, l->lanes.lane), elements);
  }
  tn_lower_end(l);

  turn_square(l, dtype, square);
  index[axis] = for_each_line(l, read, &start);
  for (tn_sweep s = sweep_along(written); tn_sweep_next(l, &s);) {
    tn_index_unflatten(later, later_rank, s.index, index + axis + 1);
    tn_lower_store_result(l, index,
                          tn_lower_load(l, dtype, square, tn_dim_add(start, l->lanes.lane)));
  }
  for (int open = 0; open < 3; open++) tn_lower_end(l);
}
