// Loops, branches and vector sweeps.
#include "codegen/emit/lowering.h"
#include "ir/analysis/index_map.h"

enum { NO_BLOCK = -1 };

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
  const tn_dim *task = tn_lower_for(l, count, begin, end);
  if (!l->backward) return task;
  const tn_dim *mirrored = tn_dim_sub(tn_dim_offset(tn_dim_add(begin, end), -1), task);
  return tn_lower_named(l, count, tn_dim_select(l->backward, mirrored, task));
}

void tn_lower_alternate_tasks(tn_lowering *l) {
  tn_ref trip = tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_TRIP});
  l->backward = tn_lower_counter(l, tn_number(l, 2),
                                 tn_loop_binary(l->b, TN_LOOP_AND, trip, tn_loop_int(l->b, 1)));
}

void tn_lower_for_task_grid(tn_lowering *l, const tn_dim *const *counts, int rank,
                            const tn_dim **task) {
  tn_index_unflatten(counts, rank,
                     tn_lower_for_tasks(l, tn_dim_product(l->graph->dims, counts, rank)), task);
  // As counters of their own they are divided out once, and have ranges that proofs can use.
  for (int axis = 0; axis < rank; axis++)
    task[axis] = tn_lower_counter(l, counts[axis], tn_lower_dim(l, task[axis]));
}

const tn_dim *tn_lower_later_row(tn_lowering *l, const tn_dim *row, const tn_dim *rows) {
  const tn_dim *later = tn_dim_min(tn_dim_offset(row, TN_ROWS_AHEAD), tn_dim_offset(rows, -1));
  return tn_lower_counter(l, rows, tn_lower_dim(l, later));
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
  int64_t holds = 0;
  // Without a branch, what is computed here serves the code after it too.
  if (tn_loop_is_constant(l->b, condition, &holds) && holds) {
    TN_PUSH(l->arena, l->block_starts, NO_BLOCK);
    return outer_mask;
  }
  if (tn_loop_lanes(l->b, condition) > 1) {
    if (outer_mask) condition = tn_loop_binary(l->b, TN_LOOP_AND, condition, outer_mask);
    l->lanes.mask = condition;
    l->hurdles.masks++;
  }
  tn_lower_if(l, tn_loop_any(l->b, condition));
  return outer_mask;
}

void tn_lower_end_where(tn_lowering *l, tn_ref outer_mask) {
  if (l->block_starts.items[l->block_starts.count - 1] == NO_BLOCK) {
    l->block_starts.count--;
  } else {
    tn_lower_end(l);
  }
  l->lanes.mask = outer_mask;
}

// Adds each conjunct to parts[0] if it is the same in all lanes, and else to parts[1].
static void split_condition(tn_lowering *l, const tn_dim *condition, tn_ref *parts) {
  if (condition->kind == TN_DIM_MIN && tn_dim_is_condition(condition->args[0]) &&
      tn_dim_is_condition(condition->args[1]) && condition->has_index) {
    for (int k = 0; k < 2; k++) split_condition(l, condition->args[k], parts);
    return;
  }
  tn_ref holds = tn_lower_condition(l, condition), *part = &parts[tn_loop_lanes(l->b, holds) > 1];
  *part = tn_loop_binary(l->b, TN_LOOP_AND, *part, holds);
}

tn_within tn_lower_within(tn_lowering *l, const tn_dim *condition) {
  tn_ref always = tn_loop_bits(l->b, TN_BOOL, true), parts[] = {always, always};
  split_condition(l, condition, parts);
  tn_lower_where(l, parts[0]);
  return (tn_within){tn_lower_where(l, parts[1]), parts[1] == always ? 0 : parts[1]};
}

void tn_lower_end_within(tn_lowering *l, tn_within within) {
  for (int k = 0; k < 2; k++) tn_lower_end_where(l, within.outer_mask);
}

// ---- Sweeps

int tn_sweep_lanes(const tn_lowering_options *options, const tn_dim *extent) {
  int64_t most = tn_dim_range(extent).high;
  if (options->plain || most < TN_LEAST_LANES) return 1;
  int lanes = TN_SWEEP_REGISTERS * tn_register_lanes(options);
  while (lanes > most) lanes /= 2;
  return lanes;
}

tn_sweep tn_sweep_between(tn_lowering *l, const tn_dim *extent, const tn_dim *begin,
                          const tn_dim *end, int lanes) {
  const tn_dim *bound = tn_dim_offset(extent, 1);
  return (tn_sweep){tn_lower_named(l, bound, tn_dim_sub(end, begin)), lanes,
                    .origin = tn_dim_is_affine(begin) ? begin : tn_lower_named(l, bound, begin),
                    .limit = extent};
}

static void enter_lanes(tn_lowering *l, tn_sweep *sweep, const tn_dim *block) {
  const tn_dim *first = tn_dim_scale(block, sweep->lanes);
  if (sweep->origin) first = tn_dim_add(first, sweep->origin);
  l->lanes = (tn_lanes){.count = sweep->lanes, .block = block};
  sweep->index = first;
  if (sweep->lanes == 1) return;
  l->lanes.lane =
      tn_lower_counter(l, tn_number(l, sweep->lanes), tn_loop_ramp(l->b, TN_I64, sweep->lanes));
  // The index stays an atom, whose range proofs can use, until an address is made of it.
  sweep->index = tn_lower_counter(l, sweep->origin ? sweep->limit : sweep->extent, 0);
  l->vectorized.items[l->vectorized.count - 1] = tn_dim_add(first, l->lanes.lane);
  l->lanes.index = sweep->index;
  l->lanes.interior = sweep->interior;
}

// Loops over those of the first `vectors` that are in the sweep's part.
static bool open_vectors(tn_lowering *l, tn_sweep *sweep, const tn_dim *vectors) {
  if (tn_dim_is(vectors, 0)) return false;
  const tn_dim *begin = tn_number(l, 0);
  const tn_dim *count = vectors;
  if (sweep->part) {
    // Counted from zero, so that a part that is always whole has a constant length.
    const tn_dim *most = tn_number(l, sweep->part_size / sweep->lanes);
    begin = tn_dim_mul(sweep->part, most);
    count = tn_dim_min(most, tn_dim_sub(vectors, begin));
  }
  const tn_dim *step = tn_lower_for(l, vectors, tn_number(l, 0), count);
  enter_lanes(l, sweep, tn_lower_counter(l, vectors, tn_lower_dim(l, tn_dim_add(begin, step))));
  return true;
}

static void mask_lanes(tn_lowering *l, const tn_dim *active) {
  tn_ref count = tn_loop_convert(l->b, tn_lower_dim(l, active), TN_I32);
  l->lanes.mask =
      tn_loop_binary(l->b, TN_LOOP_LT, tn_loop_ramp(l->b, TN_I32, l->lanes.count), count);
}

static bool open_masked_vectors(tn_lowering *l, tn_sweep *sweep) {
  const tn_dim *lanes = tn_number(l, sweep->lanes);
  if (!open_vectors(l, sweep, tn_dim_ceil_div(sweep->extent, lanes))) return false;
  if (!tn_dim_is(tn_dim_mod(sweep->extent, lanes), 0))
    mask_lanes(l, tn_dim_min(tn_dim_sub(sweep->extent, tn_dim_mul(l->lanes.block, lanes)), lanes));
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
  tn_ref block = tn_lower_dim(l, tn_dim_div(sweep->extent, lanes));
  enter_lanes(l, sweep, tn_lower_counter(l, tn_dim_ceil_div(sweep->extent, lanes), block));
  mask_lanes(l, left_over);
  return true;
}

bool tn_sweep_next(tn_lowering *l, tn_sweep *sweep) {
  if (sweep->index) tn_lower_end(l);
  sweep->index = NULL;
  l->lanes = (tn_lanes){.count = 1};
  if (sweep->is_masked) return sweep->stage++ == 0 && open_masked_vectors(l, sweep);
  if (sweep->stage++ == 0 &&
      open_vectors(l, sweep, tn_dim_div(sweep->extent, tn_number(l, sweep->lanes))))
    return true;
  bool tail_is_next = sweep->stage <= 2;
  sweep->stage = 2;
  return tail_is_next && open_tail(l, sweep);
}
