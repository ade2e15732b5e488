// For a result whose inputs are contiguous along another axis than its own last, as
// in a transpose. Squares of SIDE elements are computed as vectors along that axis, transposed in
// registers, and stored as vectors along the last, so every access is a whole cache line.
//
//   [ outer axes ... ] [ the axis that is read along ] [ all later axes, as one ]
#include "codegen/emit/elementwise.h"
#include "codegen/emit/lanes.h"
#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

enum { SIDE = TN_PANEL_WIDTH, SHUFFLES = 4, SQUARES_AHEAD = 2 };
enum { SHORT_LINE = 256 };  // Ahead along such a line lies little but the next, which is read now.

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

// Its origin is the element at `within` the box.
static tn_box located(const tn_box *box, const tn_dim *const *within) {
  tn_box element = {.rank = box->rank};
  for (int axis = 0; axis < box->rank; axis++) element.origin[axis] = within[axis];
  tn_box_locate(box, 0, box->rank, element.origin);
  return element;
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  const tn_type *type = &l->root->type;
  int axis = plan->axis;
  int64_t squares_in_task = plan->nc->value / SIDE;
  tn_dims *pool = l->graph->dims;
  const tn_dim *const *later = box->size + axis + 1;
  int later_rank = box->rank - axis - 1;
  side read = {box->size[axis], NULL};
  side written = {tn_dim_product(pool, later, later_rank), NULL};
  const tn_dim *squares = tn_dim_ceil_div(written.extent, tn_number(l, SIDE));
  tn_dtype dtype = tn_register_dtype(type->dtype);
  tn_ref square = tn_loop_leaf(l->b, TN_LOOP_LOCAL, (int64_t)SIDE * SIDE * tn_dtype_size(dtype));

  enum { OUTER, STRIP, READ };
  const tn_dim *counts[] = {tn_dim_product(pool, box->size, axis),
                            tn_dim_ceil_div(squares, tn_number(l, squares_in_task)),
                            tn_dim_ceil_div(read.extent, tn_number(l, SIDE))};
  const tn_dim *task[3];
  const tn_dim *index[TN_MAX_RANK];
  tn_lower_for_task_grid(l, counts, 3, task);
  tn_index_unflatten(box->size, axis, task[OUTER], index);
  read.run = task[READ];
  const tn_dim *first = tn_dim_scale(task[STRIP], squares_in_task);
  written.run =
      tn_lower_for(l, squares, first, tn_dim_min(tn_dim_offset(first, squares_in_task), squares));

  // Sixteen lines on each side are more streams than a prefetcher follows.
  const tn_dim *start, *is_large = tn_outgrows_caches(type);
  for (tn_sweep s = sweep_along(read); tn_sweep_next(l, &s);) {
    const tn_dim *line = for_each_line(l, written, &start);
    l->lookahead = tn_dim_range(read.extent).high <= SHORT_LINE
                       ? (tn_lookahead){line, SQUARES_AHEAD * SIDE, .times = is_large}
                       : (tn_lookahead){l->lanes.block, SQUARES_AHEAD, .times = is_large};
    tn_index_unflatten(later, later_rank, line, index + axis + 1);
    index[axis] = s.index;
    tn_ref elements = tn_lower_element(l, l->root, located(box, index).origin);
    l->lanes.mask = 0;  // The square has room for every lane.
    tn_lower_store(l, square, tn_dim_add(start, l->lanes.lane), elements);
    tn_lower_end(l);
  }

  tn_transpose_square(l, dtype, square);
  for (tn_sweep s = sweep_along(written); tn_sweep_next(l, &s);) {
    l->lookahead = (tn_lookahead){l->lanes.block, SQUARES_AHEAD, .times = is_large};
    index[axis] = for_each_line(l, read, &start);
    tn_index_unflatten(later, later_rank, s.index, index + axis + 1);
    tn_lower_store_result(l, located(box, index).origin,
                          tn_lower_load(l, dtype, square, tn_dim_add(start, l->lanes.lane)));
    tn_lower_end(l);
  }
  l->lookahead.index = NULL;
  for (int open = 0; open < 2; open++) tn_lower_end(l);
}

static const tn_dim *later_axes(const tn_planning *p, int axis) {
  return tn_dim_product(p->planner->graph->dims, p->box.size + axis + 1, p->box.rank - axis - 1);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  double squares = tn_likely_count(p->planner, p->box.size, plan->axis) *
                   tn_likely_blocks(p->planner, p->box.size[plan->axis], SIDE) *
                   tn_likely_blocks(p->planner, later_axes(p, plan->axis), SIDE);
  tn_cycles cycles = tn_effort_cycles(p, plan);
  cycles.overhead = squares * SIDE * SIDE * SHUFFLES / tn_fmas_per_cycle(&p->planner->machine);
  return cycles;
}

// A map that takes reductions from `reduce` spells each row out. This could only do the same where
// a row has one result.
static bool map_gathers(const tn_planning *p) {
  for (int k = 0; k < p->offers.count; k++) {
    const tn_plan *plan = &p->offers.items[k];
    if (plan->schedule == &tn_map_schedule)
      return plan->hurdles.irregular > 0 && (k == 0 || (plan->mr == 1 && !plan->when));
  }
  return false;
}

// Only where a map would gather, and this would not.
static void offer(tn_planning *p) {
  if (!map_gathers(p)) return;
  tn_plan plan = {.nc = tn_dim_scale(tn_planned_block(p, TN_TASK_SQUARES), SIDE)};
  for (plan.axis = p->box.rank - 2; plan.axis >= 0; plan.axis--)
    if (tn_dim_range(p->box.size[plan.axis]).high >= SIDE / 2 &&
        tn_dim_range(later_axes(p, plan.axis)).high >= SIDE / 2 &&
        !tn_count_hurdles(p, &plan).irregular)
      tn_offer_plan(p, plan);
}

const tn_schedule tn_transpose_schedule = {"transpose", offer, cost, emit, .competes = true};
