// Loops, branches and vector sweeps.
#include "codegen/emit/lowering.h"
#include "ir/analysis/index_map.h"

static void open_block(tn_lowering *l) {
  TN_PUSH(l->arena, l->block_starts, l->known.count);
}

static const tn_dim *open_loop(tn_lowering *l, const tn_dim *extent, tn_ref begin, tn_ref end) {
  open_block(l);
  return tn_lower_counter(l, extent, tn_loop_for(l->b, begin, end, 1));
}

const tn_dim *tn_lower_for(tn_lowering *l, const tn_dim *extent, const tn_dim *begin,
                           const tn_dim *end) {
  tn_ref first = tn_lower_dim(l, begin);
  return open_loop(l, extent, first, tn_lower_dim(l, end));
}

const tn_dim *tn_lower_for_all(tn_lowering *l, const tn_dim *extent) {
  return tn_lower_for(l, extent, tn_number(l, 0), extent);
}

void tn_lower_task_range(tn_lowering *l, const tn_dim *count, const tn_dim **begin,
                         const tn_dim **end) {
  tn_loop_builder *b = l->b;
  if (l->is_stage) {
    *begin = tn_number(l, 0);
    *end = count;
    return;
  }
  tn_ref earlier = tn_lower_dim(l, l->launch.tasks);
  l->launch.tasks = tn_dim_add(l->launch.tasks, count);
  for (int side = 0; side < 2; side++) {
    tn_ref task = tn_loop_leaf(b, side ? TN_LOOP_END_TASK : TN_LOOP_FIRST_TASK, 0);
    task = tn_loop_binary(b, TN_LOOP_MAX, tn_loop_binary(b, TN_LOOP_SUB, task, earlier),
                          tn_loop_int(b, 0));
    task = tn_loop_binary(b, TN_LOOP_MIN, task, tn_lower_dim(l, count));
    *(side ? end : begin) = tn_lower_counter(l, tn_dim_offset(count, 1), task);
  }
}

const tn_dim *tn_lower_for_tasks(tn_lowering *l, const tn_dim *count) {
  const tn_dim *begin, *end;
  tn_lower_task_range(l, count, &begin, &end);
  return tn_lower_for(l, count, begin, end);
}

void tn_lower_for_task_grid(tn_lowering *l, const tn_dim *const *counts, int rank,
                            const tn_dim **task) {
  tn_index_unflatten(counts, rank,
                     tn_lower_for_tasks(l, tn_dim_product(l->graph->dims, counts, rank)), task);
  // As counters of their own they are divided out once, and have ranges that proofs can use.
  for (int axis = 0; axis < rank; axis++)
    task[axis] = tn_lower_counter(l, counts[axis], tn_lower_dim(l, task[axis]));
}

void tn_lower_if(tn_lowering *l, tn_ref condition) {
  open_block(l);
  tn_loop_if(l->b, condition);
}

void tn_lower_else(tn_lowering *l) {
  l->known.count = l->block_starts.items[l->block_starts.count - 1];
  tn_loop_else(l->b);
}

void tn_lower_end(tn_lowering *l) {
  l->known.count = l->block_starts.items[--l->block_starts.count];
  tn_loop_end(l->b);
}

tn_ref tn_lower_where(tn_lowering *l, tn_ref condition) {
  tn_ref outer_mask = l->lanes.mask;
  if (tn_loop_lanes(l->b, condition) > 1) {
    if (outer_mask) condition = tn_loop_binary(l->b, TN_LOOP_AND, condition, outer_mask);
    l->lanes.mask = condition;
    l->irregular++;
  }
  tn_lower_if(l, tn_loop_any(l->b, condition));
  return outer_mask;
}

void tn_lower_end_where(tn_lowering *l, tn_ref outer_mask) {
  tn_lower_end(l);
  l->lanes.mask = outer_mask;
}

// ---- Sweeps

int tn_sweep_lanes(const tn_lowering_options *options, const tn_dim *extent) {
  int64_t most = tn_dim_range(extent).high;
  if (options->plain || most < TN_LEAST_LANES) return 1;
  int lanes = TN_SWEEP_REGISTERS * options->target->machine.vector_bytes / (int)sizeof(float);
  while (lanes > most) lanes /= 2;
  return lanes;
}

static void enter_lanes(tn_lowering *l, tn_sweep *sweep, const tn_dim *block) {
  l->lanes = (tn_lanes){.count = sweep->lanes, .block = block};
  sweep->index = block;
  if (sweep->lanes == 1) return;
  l->lanes.lane =
      tn_lower_counter(l, tn_number(l, sweep->lanes), tn_loop_ramp(l->b, TN_I64, sweep->lanes));
  // The index stays an atom, whose range proofs can use, until an address is made of it.
  sweep->index = tn_lower_counter(l, sweep->extent, 0);
  l->vectorized.items[l->vectorized.count - 1] =
      tn_dim_add(tn_dim_scale(block, sweep->lanes), l->lanes.lane);
}

static bool open_whole_vectors(tn_lowering *l, tn_sweep *sweep) {
  const tn_dim *whole = tn_dim_div(sweep->extent, tn_number(l, sweep->lanes));
  if (tn_dim_is(whole, 0)) return false;
  const tn_dim *begin = tn_number(l, 0);
  const tn_dim *count = whole;
  if (sweep->part) {
    // Counted from zero, so that a part that is always whole has a constant length.
    const tn_dim *most = tn_number(l, sweep->part_size / sweep->lanes);
    begin = tn_dim_mul(sweep->part, most);
    count = tn_dim_min(most, tn_dim_sub(whole, begin));
  }
  const tn_dim *step = tn_lower_for(l, whole, tn_number(l, 0), count);
  enter_lanes(l, sweep, tn_lower_counter(l, whole, tn_lower_dim(l, tn_dim_add(begin, step))));
  return true;
}

static bool open_tail(tn_lowering *l, tn_sweep *sweep) {
  const tn_dim *lanes = tn_number(l, sweep->lanes);
  const tn_dim *left_over = tn_dim_mod(sweep->extent, lanes);
  if (tn_dim_is(left_over, 0)) return false;
  const tn_dim *runs = tn_dim_lt(tn_number(l, 0), left_over);
  if (sweep->part) {
    const tn_dim *last_part = tn_dim_div(sweep->extent, tn_number(l, sweep->part_size));
    runs = tn_dim_and(runs, tn_dim_eq(sweep->part, last_part));
  }
  tn_lower_if(l, tn_lower_condition(l, runs));
  tn_ref active = tn_loop_convert(l->b, tn_lower_dim(l, left_over), TN_I32);
  tn_ref block = tn_lower_dim(l, tn_dim_div(sweep->extent, lanes));
  enter_lanes(l, sweep, tn_lower_counter(l, tn_dim_ceil_div(sweep->extent, lanes), block));
  l->lanes.mask =
      tn_loop_binary(l->b, TN_LOOP_LT, tn_loop_ramp(l->b, TN_I32, sweep->lanes), active);
  return true;
}

bool tn_sweep_next(tn_lowering *l, tn_sweep *sweep) {
  if (sweep->index) tn_lower_end(l);
  sweep->index = NULL;
  l->lanes = (tn_lanes){.count = 1};
  if (sweep->stage++ == 0 && open_whole_vectors(l, sweep)) return true;
  bool tail_is_next = sweep->stage <= 2;
  sweep->stage = 2;
  return tail_is_next && open_tail(l, sweep);
}
