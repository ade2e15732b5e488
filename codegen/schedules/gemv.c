// For a product that would pack a run-time right operand, but turns out to have few rows or
// columns. Packing would then cost more than multiplying, so the operand is read where it lies:
//
//   dots   Both operands run along the depth. Each result is a sum across the lanes of a vector.
//   axpy   The right one runs along the columns. Its rows are scaled and added, in order.
//
// Which of these serve depends on the sizes, and one that does not has no tasks.
#include <math.h>

#include "codegen/emit/lanes.h"
#include "codegen/gemm/macrokernel.h"
#include "ir/analysis/index_map.h"

enum { LANES = TN_PANEL_WIDTH, DOTS_AT_ONCE = 4, AXPY_STEPS = 8 };

typedef struct gemv {
  tn_lowering *l;
  tn_contraction c;
  const tn_dim *outer[TN_MAX_RANK];
  // When each form serves. No two do at once.
  const tn_dim *dots_across, *dots_down, *axpy;
} gemv;

// Where the view that makes the panels reads.
static void read_right(const tn_contraction *c, const tn_dim *const *outer, const tn_dim *k,
                       const tn_dim *column, const tn_dim **read) {
  const tn_value *panels = tn_node_input(c->node, 1);
  const tn_dim *index[TN_MAX_RANK], *width = tn_dim_constant(k->pool, TN_PANEL_WIDTH);
  int rank = panels->type.rank;
  for (int axis = 0; axis < rank - 3; axis++)
    index[axis] = axis < c->outer.rank ? outer[axis] : tn_dim_constant(k->pool, 0);
  index[rank - 3] = tn_dim_div(column, width);
  index[rank - 2] = k;
  index[rank - 1] = tn_dim_mod(column, width);
  tn_index_apply(panels->node->attributes.map, index, rank, read);
}

static const tn_value *source_of(const tn_contraction *c) {
  return tn_node_input(tn_node_input(c->node, 1)->node, 0);
}

static tn_ref right_at(const gemv *g, const tn_dim *k, const tn_dim *column) {
  const tn_dim *read[TN_MAX_RANK];
  read_right(&g->c, g->outer, k, column, read);
  return tn_lower_address(g->l, g->c.sum_dtype, tn_locate(g->c.frame, source_of(&g->c), read));
}

static tn_ref left_at(const gemv *g, const tn_dim *row, const tn_dim *k) {
  const tn_dim *index[TN_MAX_RANK];
  tn_index_unflatten(g->c.rows.dims, g->c.rows.rank, row, index);
  return tn_lower_address(g->l, g->c.sum_dtype,
                          tn_contraction_left(&g->c, g->outer, index, NULL, k).location);
}

static void store_result(const gemv *g, const tn_dim *row, const tn_dim *column, tn_ref sum) {
  const tn_dim *row_index[TN_MAX_RANK], *index[TN_MAX_RANK];
  tn_index_unflatten(g->c.rows.dims, g->c.rows.rank, row, row_index);
  tn_contraction_result_index(&g->c, g->outer, row_index, column, index);
  tn_lower_epilogue(g->l, g->c.node, index, sum);
}

static const tn_dim *is_one(const tn_contraction *c, const tn_dim *stride) {
  tn_dims *pool = c->depth->pool;
  return stride && !stride->has_index ? tn_dim_eq(stride, tn_dim_constant(pool, 1))
                                      : tn_dim_constant(pool, 0);
}

// Returns whether the product is one that reads its right operand so.
static bool describe(gemv *g, tn_arena *arena, const tn_frame *frame, const tn_box *box) {
  tn_contraction products[TN_MOST_SIBLINGS];
  if (tn_describe_products(arena, frame, box, products) != 1 || !products->packs_panels ||
      products->panel_dtype != products->sum_dtype)
    return false;
  g->c = *products;
  const tn_contraction *c = &g->c;
  tn_dims *pool = c->depth->pool;
  const tn_dim *outer[TN_MAX_RANK], *read[TN_MAX_RANK];
  tn_type_indices(&c->outer, outer);
  const tn_dim *k = tn_dim_index(c->outer.rank, c->depth),
               *column = tn_dim_index(c->outer.rank + 1, c->columns);
  read_right(c, outer, k, column, read);
  tn_location right = tn_locate(frame, source_of(c), read);
  // The view's fill may be for more than the last panel.
  if (!right.view || (tn_node_input(c->node, 1)->node->inputs.count > 1 &&
                      tn_dim_holds(tn_index_inside(pool, &source_of(c)->type, read)) != TN_YES))
    return false;

  const tn_value *left = tn_node_input(c->node, 0);
  const tn_dim *rows = tn_contraction_rows(c), *few = tn_dim_constant(pool, TN_GEMV_DOTS);
  const tn_dim *has_dots = tn_dim_and(is_one(c, tn_stride_of(frame, left, left->type.rank - 1)),
                                      is_one(c, tn_dim_stride(right.position, k)));
  g->dots_across = tn_dim_is(has_dots, 1) ? tn_dim_le(rows, few) : tn_dim_constant(pool, 0);
  g->dots_down =
      tn_dim_and(tn_dim_and(has_dots, tn_dim_le(c->columns, few)), tn_dim_not(g->dots_across));
  g->axpy = tn_dim_and(tn_dim_and(is_one(c, tn_dim_stride(right.position, column)),
                                  tn_dim_le(rows, tn_dim_constant(pool, TN_GEMV_ROWS))),
                       tn_dim_not(tn_dim_or(g->dots_across, g->dots_down)));
  return true;
}

typedef struct task {
  const tn_dim *block;
  const tn_dim *is_first, *is_last;  // Of those that this thread runs in a row.
} task;

// Opens the loop over a form's tasks: blocks of `size` along `extent`, for each outer index.
static task for_each_task(gemv *g, const tn_dim *serves, const tn_dim *extent, const tn_dim *size) {
  tn_lowering *l = g->l;
  const tn_dim *blocks = tn_dim_ceil_div(extent, size),
               *outer = tn_type_count(serves->pool, &g->c.outer);
  const tn_dim *all = tn_dim_mul(outer, blocks), *begin, *end, *index[2];
  tn_lower_task_range(l, tn_dim_mul(serves, all), &begin, &end);
  const tn_dim *number = tn_lower_for(l, all, begin, end);
  tn_index_unflatten((const tn_dim *[]){outer, blocks}, 2, number, index);
  tn_index_unflatten(g->c.outer.dims, g->c.outer.rank, tn_lower_named(l, outer, index[0]),
                     g->outer);
  return (task){tn_lower_named(l, blocks, index[1]), tn_dim_eq(number, begin),
                tn_dim_eq(tn_dim_offset(number, 1), end)};
}

static tn_ref zeros(const gemv *g) {
  return tn_loop_splat(g->l->b, tn_loop_bits(g->l->b, g->c.sum_dtype, 0), LANES);
}

static tn_ref vector_at(const gemv *g, tn_ref start, const tn_dim *number) {
  return tn_loop_offset(g->l->b, start, tn_lower_dim(g->l, number),
                        LANES * tn_dtype_size(g->c.sum_dtype));
}

// ---- Dots

// Stores the dots of `shared` with each of `own`, lane by lane. A deep sum is taken in runs.
static void sum_dots(const gemv *g, tn_ref shared, const tn_ref *own, tn_ref partial) {
  tn_lowering *l = g->l;
  tn_loop_builder *b = l->b;
  tn_ref totals[DOTS_AT_ONCE], sums[DOTS_AT_ONCE];
  for (int j = 0; j < DOTS_AT_ONCE; j++) totals[j] = tn_loop_variable(b, zeros(g));
  tn_sweep s = {g->c.depth, LANES, .part_size = (int64_t)LANES * TN_RUN_STEPS};
  s.part = tn_lower_for_all(l, tn_dim_ceil_div(g->c.depth, tn_number(l, s.part_size)));
  for (int j = 0; j < DOTS_AT_ONCE; j++) sums[j] = tn_loop_variable(b, zeros(g));
  while (tn_sweep_next(l, &s)) {
    tn_ref x = tn_lower_load(l, g->c.sum_dtype, shared, s.index);
    for (int j = 0; j < DOTS_AT_ONCE; j++) {
      tn_ref y = tn_lower_load(l, g->c.sum_dtype, own[j], s.index);
      tn_loop_set(b, sums[j], tn_lower_multiply_add(l, x, y, tn_loop_get(b, sums[j])));
    }
  }
  for (int j = 0; j < DOTS_AT_ONCE; j++) {
    tn_ref total = tn_loop_get(b, totals[j]);
    tn_loop_set(b, totals[j], tn_loop_binary(b, TN_LOOP_ADD, total, tn_loop_get(b, sums[j])));
  }
  tn_lower_end(l);
  for (int j = 0; j < DOTS_AT_ONCE; j++)
    tn_loop_store(b, vector_at(g, partial, tn_number(l, j)), tn_loop_get(b, totals[j]), 0);
}

// A task is one vector of results along the long side, for each of the few on the other.
static void emit_dots(gemv *g, const tn_dim *serves, bool is_across) {
  if (tn_dim_is(serves, 0)) return;
  tn_lowering *l = g->l;
  const tn_dim *rows = tn_contraction_rows(&g->c), *zero = tn_number(l, 0),
               *lanes = tn_number(l, LANES);
  const tn_dim *many = is_across ? g->c.columns : rows, *step = tn_number(l, DOTS_AT_ONCE);
  tn_ref partial =
      tn_loop_leaf(l->b, TN_LOOP_LOCAL, (int64_t)LANES * LANES * tn_dtype_size(g->c.sum_dtype));
  const tn_dim *block = for_each_task(g, serves, many, lanes).block,
               *first = tn_dim_mul(block, lanes);
  const tn_dim *one = tn_lower_for_all(l, is_across ? rows : g->c.columns);
  const tn_dim *within = tn_dim_mul(tn_lower_for_all(l, tn_dim_div(lanes, step)), step);
  tn_ref own[DOTS_AT_ONCE];
  for (int j = 0; j < DOTS_AT_ONCE; j++) {  // Those past the end repeat the last.
    const tn_dim *other = tn_lower_named(
        l, many, tn_dim_min(tn_dim_offset(tn_dim_add(first, within), j), tn_dim_offset(many, -1)));
    own[j] = is_across ? right_at(g, zero, other) : left_at(g, other, zero);
  }
  sum_dots(g, is_across ? left_at(g, one, zero) : right_at(g, zero, one), own,
           vector_at(g, partial, within));
  tn_lower_end(l);

  tn_ref vectors[LANES];
  for (int j = 0; j < LANES; j++)
    vectors[j] =
        tn_loop_load(l->b, g->c.sum_dtype, LANES, vector_at(g, partial, tn_number(l, j)), 0);
  tn_ref sums = tn_sum_lanes_together(l->b, vectors, LANES);
  for (tn_sweep s = {many, LANES, .part = block, .part_size = LANES}; tn_sweep_next(l, &s);)
    store_result(g, is_across ? one : s.index, is_across ? s.index : one, sums);
  tn_lower_end(l);
  tn_lower_end(l);
}

// ---- Axpy

// The columns of a task. Its sums wait in scratch memory, as whole vectors by column and then by
// row.
typedef struct strip {
  const tn_dim *first, *count, *rows;
  const tn_dim *vectors;
} strip;

// Adds so many steps from `k` on.
static void add_steps(const gemv *g, const strip *columns, tn_ref sums, const tn_dim *k,
                      int steps) {
  tn_lowering *l = g->l;
  tn_dtype dtype = g->c.sum_dtype;
  tn_ref starts[AXPY_STEPS], right[AXPY_STEPS];
  for (int j = 0; j < steps; j++) starts[j] = right_at(g, tn_dim_offset(k, j), columns->first);
  for (tn_sweep s = tn_sweep_all(columns->count, LANES); tn_sweep_next(l, &s);) {
    for (int j = 0; j < steps; j++) right[j] = tn_lower_load(l, dtype, starts[j], s.index);
    // Hardware does not prefetch for masked loads, which are all that narrow rows get.
    for (int j = 0; j < steps && l->lanes.mask; j++)
      tn_loop_prefetch(l->b,
                       right_at(g, tn_dim_offset(k, j + TN_GEMV_LINES_AHEAD), columns->first));
    const tn_dim *row = tn_lower_for_all(l, columns->rows);
    tn_ref place = vector_at(g, sums, tn_dim_add(tn_dim_mul(l->lanes.block, columns->rows), row));
    tn_ref sum = tn_loop_load(l->b, dtype, LANES, place, 0);
    for (int j = 0; j < steps; j++)
      sum = tn_lower_multiply_add(
          l, tn_loop_load(l->b, dtype, 1, left_at(g, row, tn_dim_offset(k, j)), 0), right[j], sum);
    tn_loop_store(l->b, place, sum, 0);
    tn_lower_end(l);
  }
}

// Clears `sums`, after adding them to `totals` unless that is 0.
static void clear(const gemv *g, const strip *columns, tn_ref sums, tn_ref totals) {
  tn_loop_builder *b = g->l->b;
  const tn_dim *k = tn_lower_for_all(g->l, columns->vectors);
  if (totals) {
    tn_ref sum = tn_loop_load(b, g->c.sum_dtype, LANES, vector_at(g, sums, k), 0);
    tn_ref total = tn_loop_load(b, g->c.sum_dtype, LANES, vector_at(g, totals, k), 0);
    tn_loop_store(b, vector_at(g, totals, k), tn_loop_binary(b, TN_LOOP_ADD, total, sum), 0);
  }
  tn_loop_store(b, vector_at(g, sums, k), zeros(g), 0);
  tn_lower_end(g->l);
}

static void emit_axpy(gemv *g, const tn_dim *most) {
  if (tn_dim_is(g->axpy, 0)) return;
  tn_lowering *l = g->l;
  const tn_dim *bytes = tn_dim_scale(most, (int64_t)TN_GEMV_ROWS * tn_dtype_size(g->c.sum_dtype));
  tn_ref sums = tn_lower_scratch(l, tn_reserve_scratch(l, bytes));
  tn_ref totals = tn_lower_scratch(l, tn_reserve_scratch(l, bytes));
  // Long runs are read quickest. So a task is half a strip, and a thread that has both halves takes
  // them together.
  const tn_dim *width = g->c.columns, *lanes = tn_number(l, LANES), *depth = g->c.depth;
  const tn_dim *vectors = tn_dim_ceil_div(tn_dim_min(most, width), tn_dim_scale(lanes, 2));
  const tn_dim *half = tn_dim_mul(tn_dim_max(vectors, tn_number(l, 1)), lanes);
  task own = for_each_task(g, g->axpy, width, half);
  const tn_dim *leads = tn_dim_eq(tn_dim_mod(own.block, tn_number(l, 2)), tn_number(l, 0));
  tn_lower_if(l, tn_lower_condition(l, tn_dim_or(leads, own.is_first)));
  const tn_dim *size =
      tn_dim_mul(half, tn_dim_offset(tn_dim_and(leads, tn_dim_not(own.is_last)), 1));
  strip columns = {tn_lower_named(l, width, tn_dim_mul(own.block, half)),
                   .rows = tn_contraction_rows(&g->c)};
  columns.count =
      tn_lower_named(l, tn_dim_offset(most, 1), tn_dim_min(size, tn_dim_sub(width, columns.first)));
  columns.vectors = tn_dim_mul(tn_dim_ceil_div(columns.count, lanes), columns.rows);
  clear(g, &columns, sums, 0);
  clear(g, &columns, totals, 0);

  const tn_dim *run = tn_number(l, TN_RUN_STEPS), *steps = tn_number(l, AXPY_STEPS);
  const tn_dim *begin = tn_dim_mul(tn_lower_for_all(l, tn_dim_ceil_div(depth, run)), run);
  const tn_dim *end =
      tn_lower_named(l, tn_dim_offset(depth, 1), tn_dim_min(tn_dim_add(begin, run), depth));
  const tn_dim *chunk =
      tn_lower_for(l, tn_dim_div(depth, steps), tn_dim_div(begin, steps), tn_dim_div(end, steps));
  add_steps(g, &columns, sums, tn_dim_mul(chunk, steps), AXPY_STEPS);
  tn_lower_end(l);
  if (!tn_dim_is(tn_dim_mod(depth, steps), 0)) {
    add_steps(g, &columns, sums,
              tn_lower_for(l, depth, tn_dim_mul(tn_dim_div(end, steps), steps), end), 1);
    tn_lower_end(l);
  }
  clear(g, &columns, sums, totals);
  tn_lower_end(l);

  const tn_dim *row = tn_lower_for_all(l, columns.rows);
  for (tn_sweep s = tn_sweep_all(columns.count, LANES); tn_sweep_next(l, &s);) {
    tn_ref place = vector_at(g, totals, tn_dim_add(tn_dim_mul(l->lanes.block, columns.rows), row));
    store_result(g, row, tn_dim_add(columns.first, s.index),
                 tn_loop_load(l->b, g->c.sum_dtype, LANES, place, 0));
  }
  for (int open = 0; open < 3; open++) tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  gemv g = {.l = l};
  if (!describe(&g, l->arena, l->frame, box)) return;
  emit_dots(&g, g.dots_across, true);
  emit_dots(&g, g.dots_down, false);
  emit_axpy(&g, plan->nc);
}

// ---- Plans

// Each vector of the long operand is loaded once, and multiplied for each of the few.
static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  (void)plan;
  const tn_contraction *c = p->notes;
  double rows = tn_likely_extent(p->planner, tn_contraction_rows(c));
  double columns = tn_likely_extent(p->planner, c->columns);
  double vectors = tn_likely_count(p->planner, c->outer.dims, c->outer.rank) *
                   tn_likely_extent(p->planner, c->depth) * ceil(fmax(rows, columns) / LANES);
  return (tn_cycles){
      vectors * fmin(rows, columns) * LANES / tn_fmas_per_cycle(&p->planner->machine),
      .memory = vectors * LANES * tn_dtype_size(c->sum_dtype) / TN_L2_BYTES_PER_CYCLE};
}

static void offer(tn_planning *p) {
  gemv g = {0};
  if (!p->offers.count || p->offers.items[0].schedule != &tn_gemm_schedule || p->is_stage ||
      !describe(&g, p->arena, p->frame, &p->box))
    return;
  p->notes = &g.c;
  tn_offer_plan(p, (tn_plan){.anchor = g.c.node,
                             .when = tn_dim_or(tn_dim_or(g.dots_across, g.dots_down), g.axpy),
                             .nc = tn_dim_scale(tn_planned_block(p, TN_GEMV_COLUMNS / 2 / LANES),
                                                (int64_t)2 * LANES)});
  p->notes = NULL;
}

const tn_schedule tn_gemv_schedule = {"gemv",          offer, cost, emit, .walks_domain = true,
                                      .competes = true};
