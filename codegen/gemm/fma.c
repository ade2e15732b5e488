// The micro-kernels for a left operand that is read where it lies. Each step of k loads one row of
// each panel, broadcasts one element of each left row, and does rows x vectors multiply-adds.
#include "codegen/gemm/microkernel.h"
#include "codegen/gemm/paired.h"
#include "ir/analysis/index_map.h"

typedef const tn_dim *row_indices[TN_MAX_TILE_ROWS][TN_MAX_RANK];

// How the left rows are read, in the current tap.
typedef struct left_walk {
  tn_ref stride;
  bool by_lane;
  tn_ref is_needed;  // Whether any of them is not padding.
} left_walk;

bool tn_rows_are_regular(tn_lowering *l, const tn_tile *tile) {
  const tn_contraction *c = tile->contraction;
  const tn_dim *row[TN_MAX_RANK];
  const tn_dim *tap[TN_MAX_RANK];
  const tn_dim *position = tn_lower_counter(l, tn_contraction_rows(c), 0);
  tn_index_unflatten(c->rows.dims, c->rows.rank, position, row);
  for (int axis = 0; axis < c->taps.rank; axis++) tap[axis] = tn_number(l, 0);
  tn_left_operand left = tn_contraction_left(c, tile->outer, row, tap, tn_number(l, 0));
  return !c->bordered && tn_dim_stride(left.location.position, position);
}

// A tap in the padding reads zeros, so the loop over k has no branch.
tn_ref tn_left_row(tn_lowering *l, const tn_contraction *c, tn_left_operand left) {
  tn_ref terms = tn_lower_address(l, c->sum_dtype, left.location);
  if (!c->bordered) return terms;
  return tn_loop_select(l->b, tn_lower_condition(l, left.inside), terms,
                        tn_lower_zeros(l, c->depth->value * tn_dtype_size(c->sum_dtype)));
}

// Adds `carry`, which is 0 or 1, to an index as to an odometer: far cheaper than dividing.
static void step_row(tn_tile_sums *t, const tn_dim *const *from, tn_ref carry, const tn_dim **to) {
  tn_loop_builder *b = t->l->b;
  for (int axis = t->c->rows.rank - 1; axis >= 0; axis--) {
    const tn_dim *extent = t->c->rows.dims[axis];
    tn_ref next = tn_loop_binary(b, TN_LOOP_ADD, tn_lower_dim(t->l, from[axis]), carry);
    if (axis > 0) {
      tn_ref wraps = tn_loop_binary(b, TN_LOOP_EQ, next, tn_lower_dim(t->l, extent));
      next = tn_loop_select(b, wraps, tn_loop_int(b, 0), next);
      carry = tn_loop_convert(b, wraps, TN_I64);
    }
    to[axis] = tn_lower_counter(t->l, extent, next);
  }
}

static void locate_rows(tn_tile_sums *t, row_indices row_index) {
  tn_lowering *l = t->l;
  const tn_type *shape = &t->c->rows;
  const tn_dim *count = tn_type_count(l->graph->dims, shape);
  bool regular = tn_rows_are_regular(l, t->tile);
  for (int r = 0; r < t->rows; r++) {
    const tn_dim *row = tn_dim_offset(t->tile->first_row, r);
    if (regular || r == 0) {
      if (r > 0) row = tn_dim_min(row, tn_dim_offset(count, -1));
      row = tn_lower_counter(l, count, tn_lower_dim(l, row));
      tn_index_unflatten(shape->dims, shape->rank, row, row_index[r]);
    } else {
      step_row(t, row_index[r - 1], tn_lower_dim(l, tn_dim_lt(row, count)), row_index[r]);
    }
  }
}

static tn_dtype dtype_of_panels(const tn_tile_sums *t) {
  return t->tile->narrow[0] ? t->c->sum_dtype : t->c->panel_dtype;
}

static void point_at_panels(tn_tile_sums *t, const tn_dim *taps_before) {
  tn_ref steps_before = tn_lower_dim(t->l, tn_dim_mul(taps_before, t->c->depth));
  for (int p = 0; p < t->tile->panel_count; p++) {
    t->panels[p] = tn_loop_offset(t->l->b, t->tile->panels[p], steps_before,
                                  TN_PANEL_WIDTH * tn_dtype_size(dtype_of_panels(t)));
    if (t->tile->widens)
      t->narrow[p] = tn_loop_offset(t->l->b, t->tile->narrow[p], steps_before,
                                    TN_PANEL_WIDTH * tn_dtype_size(t->c->panel_dtype));
  }
}

static left_walk point_at_tap(tn_tile_sums *t, row_indices row_index, const tn_dim *const *tap) {
  tn_lowering *l = t->l;
  const tn_contraction *c = t->c;
  const tn_dim *k = tn_lower_counter(l, c->depth, 0);
  tn_left_operand along = tn_contraction_left(c, t->tile->outer, row_index[0], tap, k);
  left_walk walk = {tn_lower_dim(l, tn_dim_stride(along.location.position, k)),
                    .is_needed = tn_loop_bits(l->b, TN_BOOL, false)};

  for (int r = 0; r < t->rows; r++) {
    tn_left_operand left =
        tn_contraction_left(c, t->tile->outer, row_index[r], tap, tn_number(l, 0));
    t->left[r] = tn_left_row(l, c, left);
    walk.is_needed =
        tn_loop_binary(l->b, TN_LOOP_OR, walk.is_needed, tn_lower_condition(l, left.inside));
  }
  point_at_panels(t, tn_index_flatten(l->graph->dims, c->taps.dims, c->taps.rank, tap));
  return walk;
}

static tn_ref load_right(tn_tile_sums *t, tn_ref k, int offset, int v) {
  bool widens = t->tile->widens;
  tn_dtype dtype = widens ? t->c->panel_dtype : dtype_of_panels(t);
  tn_ref right = tn_lower_widened(
      t->l, dtype, tn_load_from_panels(t, widens ? t->narrow : t->panels, dtype, k, offset, v));
  if (widens)
    tn_loop_store(t->l->b, tn_place_in_panels(t, t->panels, t->c->sum_dtype, k, offset, v), right,
                  0);
  return right;
}

static void accumulate(tn_tile_sums *t, int r, int v, tn_ref left, tn_ref right) {
  tn_ref sum = tn_lower_multiply_add(t->l, left, right, tn_loop_get(t->l->b, t->sums[r][v]));
  tn_loop_set(t->l->b, t->sums[r][v], sum);
  if (t->pairs) tn_loop_hold(t->l->b, left, right, sum);  // No register is spare.
}

static tn_ref load_left(tn_tile_sums *t, tn_ref stride, tn_ref k, int offset, int r) {
  tn_loop_builder *b = t->l->b;
  int size = tn_dtype_size(t->c->sum_dtype);
  tn_ref along = tn_loop_binary(b, TN_LOOP_MUL, k, stride);
  tn_ref further = tn_loop_binary(b, TN_LOOP_MUL, tn_loop_int(b, offset), stride);
  tn_ref address = tn_loop_offset(b, tn_loop_offset(b, t->left[r], along, size), further, size);
  return tn_loop_splat(b, tn_loop_load(b, t->c->sum_dtype, 1, address, 0), t->tile->lanes);
}

static void emit_step(tn_tile_sums *t, tn_ref stride, tn_ref k, int offset) {
  tn_ref right[TN_MAX_TILE_VECTORS] = {0};
  for (int v = 0; v < t->vectors; v++) right[v] = load_right(t, k, offset, v);
  for (int r = 0; r < t->rows; r++) {
    tn_ref left = load_left(t, stride, k, offset, r);
    for (int v = 0; v < t->vectors; v++) accumulate(t, r, v, left, right[v]);
  }
}

// Two steps as (a0 + b1)*(a1 + b0), or with the opposite signs as (a0 - b1)*(b0 - a1).
static void emit_pair(tn_tile_sums *t, tn_ref stride, tn_ref k, int offset) {
  tn_loop_builder *b = t->l->b;
  tn_loop_op op = offset % TN_PAIRED_STEPS ? TN_LOOP_SUB : TN_LOOP_ADD;
  tn_ref right[2][TN_MAX_TILE_VECTORS] = {0};
  for (int v = 0; v < t->vectors; v++)
    for (int step = 0; step < 2; step++) right[step][v] = load_right(t, k, offset + step, v);
  for (int r = 0; r < t->rows; r++) {
    tn_ref first = load_left(t, stride, k, offset, r);
    tn_ref second = load_left(t, stride, k, offset + 1, r);
    for (int v = 0; v < t->vectors; v++) {
      tn_ref x = tn_loop_binary(b, op, first, right[1][v]);
      accumulate(t, r, v, x, tn_loop_binary(b, op, right[0][v], second));
    }
  }
}

// One load of a left row serves a step for each of its lanes. The left rows then stay in registers,
// and the panel's vectors pass through the two that remain.
static void emit_steps_by_lane(tn_tile_sums *t, tn_ref k, int offset) {
  tn_loop_builder *b = t->l->b;
  tn_dtype dtype = t->c->sum_dtype;
  int size = tn_dtype_size(dtype);
  int lanes = t->tile->lanes;
  tn_ref left[TN_MAX_TILE_ROWS] = {0};
  for (int r = 0; r < t->rows; r++) {
    tn_ref row = tn_loop_offset(b, t->left[r], k, size);
    left[r] =
        tn_loop_load(b, dtype, lanes, tn_loop_offset(b, row, tn_loop_int(b, offset), size), 0);
  }
  for (int lane = 0; lane < lanes; lane++) {
    for (int v = 0; v < t->vectors; v++) {
      tn_ref right = load_right(t, k, offset + lane, v);
      for (int r = 0; r < t->rows; r++)
        accumulate(t, r, v, tn_loop_splat(b, tn_loop_lane(b, left[r], lane), lanes), right);
    }
  }
}

static void emit_loop(tn_tile_sums *t, left_walk walk, tn_ref begin, tn_ref end, int unroll) {
  tn_ref k = tn_loop_for(t->l->b, begin, end, unroll);
  int lanes = t->tile->lanes;
  if (t->pairs && unroll == TN_PAIRED_STEPS) {
    for (int pair = 0; pair < unroll; pair += TN_PAIR_DISTANCE) {
      tn_prefetch_panels(t, TN_PAIR_DISTANCE);
      emit_pair(t, walk.stride, k, pair);
      for (int step = 2; step < TN_PAIR_DISTANCE; step++) emit_step(t, walk.stride, k, pair + step);
    }
    tn_loop_end(t->l->b);
    return;
  }
  tn_prefetch_panels(t, unroll);
  if (walk.by_lane && unroll % lanes == 0) {
    for (int offset = 0; offset < unroll; offset += lanes) emit_steps_by_lane(t, k, offset);
  } else {
    for (int offset = 0; offset < unroll; offset++) emit_step(t, walk.stride, k, offset);
  }
  tn_loop_end(t->l->b);
}

static void emit_steps(tn_tile_sums *t, left_walk walk, const tn_dim *begin, const tn_dim *end,
                       int unroll) {
  if (begin == end) return;
  tn_ref first = tn_lower_dim(t->l, begin);
  emit_loop(t, walk, first, tn_lower_dim(t->l, end), unroll);
}

// The total of the earlier runs waits in the tile's memory.
static void emit_runs(tn_tile_sums *t, left_walk walk, const tn_dim *steps, int unroll) {
  tn_loop_builder *b = t->l->b;
  tn_ref zero = tn_loop_int(b, 0), last = tn_lower_dim(t->l, steps);
  tn_ref begin = tn_loop_for(b, zero, last, TN_RUN_STEPS);
  tn_ref next = tn_loop_binary(b, TN_LOOP_ADD, begin, tn_loop_int(b, TN_RUN_STEPS));
  emit_loop(t, walk, begin, tn_loop_binary(b, TN_LOOP_MIN, next, last), unroll);
  tn_loop_if(b, tn_loop_binary(b, TN_LOOP_LT, zero, begin));
  tn_add_stored_sums(t);
  tn_loop_end(b);
  tn_loop_if(b, tn_loop_binary(b, TN_LOOP_LT, next, last));
  tn_store_sums(t);
  tn_ref cleared = tn_loop_splat(b, tn_loop_bits(b, t->c->sum_dtype, 0), t->tile->lanes);
  for (int r = 0; r < t->rows; r++)
    for (int v = 0; v < t->vectors; v++) tn_loop_set(b, t->sums[r][v], cleared);
  tn_loop_end(b);
  tn_loop_end(b);
}

static bool is_deep(const tn_tile_sums *t) {
  return t->tile->sums && !t->tile->first_step && t->c->sum_dtype == TN_F32 &&
         tn_type_static_count(&t->c->taps) == 1 && tn_dim_range(t->c->depth).high > TN_RUN_STEPS;
}

static void sum_tap(tn_tile_sums *t, left_walk walk) {
  tn_lowering *l = t->l;
  const tn_dim *depth = t->c->depth;
  int unroll = TN_GEMM_UNROLL;
  if (!walk.by_lane && !t->tile->first_step && tn_dim_is_constant(depth) &&
      depth->value % unroll != 0 && depth->value % 3 == 0)
    unroll = 3;
  if (t->pairs) unroll = TN_PAIRED_STEPS;
  const tn_dim *begin = t->tile->first_step ? t->tile->first_step : tn_number(l, 0);
  const tn_dim *end = t->tile->first_step ? t->tile->end_step : depth;
  // A block of the depth starts at a multiple of each unrolling.
  const tn_dim *unrolled = tn_dim_scale(tn_dim_div(depth, tn_number(l, unroll)), unroll);
  if (t->tile->first_step) unrolled = unrolled == depth ? end : tn_dim_min(unrolled, end);
  if (is_deep(t)) {
    emit_runs(t, walk, unrolled, unroll);
  } else {
    emit_steps(t, walk, begin, unrolled, unroll);
  }
  emit_steps(t, walk, unrolled, end, 1);
}

static void sum_listed(tn_tile_sums *t, bool by_lane) {
  tn_lowering *l = t->l;
  for (int r = 0; r < t->rows; r++)
    t->left[r] = tn_listed_row(l, t->tile, tn_dim_offset(t->tile->first_row, r));
  point_at_panels(t, t->tile->tap);
  sum_tap(t, (left_walk){tn_loop_int(l->b, 1), .by_lane = by_lane});
}

static void sum_in_place(tn_tile_sums *t, bool by_lane) {
  tn_lowering *l = t->l;
  if (t->tile->listed) {
    sum_listed(t, by_lane);
    return;
  }
  const tn_type *taps = &t->c->taps;
  row_indices row_index;
  locate_rows(t, row_index);
  const tn_dim *tap[TN_MAX_RANK];
  int loops = t->tile->tap ? 0 : taps->rank;
  if (t->tile->tap) tn_index_unflatten(taps->dims, taps->rank, t->tile->tap, tap);
  for (int axis = 0; axis < loops; axis++) tap[axis] = tn_lower_for_all(l, taps->dims[axis]);
  left_walk walk = point_at_tap(t, row_index, tap);
  walk.by_lane = by_lane;
  bool skips = tn_skips_taps(t->c) && !t->tile->widens;
  if (skips) tn_lower_if(l, walk.is_needed);
  sum_tap(t, walk);
  for (int open = 0; open < loops + skips; open++) tn_lower_end(l);
}

void tn_sum_dense_rows(tn_tile_sums *t) {
  sum_tap(t,
          (left_walk){tn_loop_int(t->l->b, 1), .by_lane = t->microkernel->sum == tn_sum_by_lane});
}

void tn_sum_broadcast(tn_tile_sums *t) {
  sum_in_place(t, false);
}

void tn_sum_by_lane(tn_tile_sums *t) {
  sum_in_place(t, true);
}

bool tn_reads_by_lane(const tn_contraction *c, int lanes) {
  const tn_value *left = tn_node_input(c->node, 0);
  const tn_dim *stride = tn_stride_of(c->frame, left, left->type.rank - 1);
  return stride && tn_dim_is(stride, 1) && TN_GEMM_UNROLL % lanes == 0;
}
