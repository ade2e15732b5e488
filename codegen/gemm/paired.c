// The packed rows of a paired product, and the choice that each tile makes.
#include "codegen/gemm/paired.h"

#include <stddef.h>

#include "codegen/gemm/packing.h"
#include "ir/analysis/index_map.h"

// The floats of a packed row. Its scaled terms come last, so that code serves any depth.
enum { FILL, EXCESS, INVERSE_SCALE, TERMS = TN_CACHE_LINE / sizeof(float) };

static tn_ref number(tn_lowering *l, double value) {
  return tn_loop_float(l->b, TN_F32, value);
}

static tn_ref load_from_panel(tn_loop_builder *b, tn_ref panel, size_t offset, int lanes) {
  tn_ref place = tn_loop_offset(b, panel, tn_loop_int(b, (int64_t)offset), 1);
  return tn_loop_load(b, TN_F32, lanes, place, 0);
}

// ---- Packing

typedef struct row_packer {
  tn_lowering *l;
  const tn_tile *tile;
  const tn_contraction *c;
  const tn_dim *index[TN_MAX_RANK];
  tn_ref listed;  // Or else the terms of a listed row, at the tile's tap.
  int lanes;
} row_packer;

// Opens a loop over the taps, and returns the terms of the one at hand.
static tn_ref for_each_tap(const row_packer *p, const tn_dim **first_step) {
  tn_lowering *l = p->l;
  const tn_contraction *c = p->c;
  const tn_dim *flat = tn_lower_for_all(l, tn_dim_div(tn_packed_steps(c), c->depth)),
               *tap[TN_MAX_RANK];
  *first_step = tn_dim_mul(flat, c->depth);
  if (p->listed) return p->listed;
  tn_index_unflatten(c->taps.dims, c->taps.rank, flat, tap);
  return tn_left_row(l, c, tn_contraction_left(c, p->tile->outer, p->index, tap, tn_number(l, 0)));
}

static tn_ref start_total(const row_packer *p) {
  return tn_loop_variable(p->l->b, tn_loop_splat(p->l->b, number(p->l, 0), p->lanes));
}

// Of the lanes that begin a pair. Those of every other pair are multiplied by `sign`.
static tn_ref total_of_pairs(const row_packer *p, tn_ref totals, double sign) {
  tn_loop_builder *b = p->l->b;
  totals = tn_loop_get(b, totals);
  for (int distance = p->lanes / 2; distance >= TN_PAIRED_STEPS; distance /= 2)
    totals = tn_loop_binary(b, TN_LOOP_ADD, totals, tn_loop_swap(b, totals, distance));
  return tn_loop_fma(b, tn_loop_lane(b, totals, TN_PAIR_DISTANCE), number(p->l, sign),
                     tn_loop_lane(b, totals, 0));
}

// Returns the sum of the squares of the pairs' products.
static tn_ref measure_pairs(const row_packer *p, tn_ref *excess) {
  tn_lowering *l = p->l;
  tn_loop_builder *b = l->b;
  int64_t depth = p->c->depth->value;
  tn_ref products = start_total(p), squares = start_total(p);
  const tn_dim *first_step;
  tn_ref terms = for_each_tap(p, &first_step);
  for (tn_sweep s = tn_sweep_all(tn_number(l, depth - (depth % TN_PAIRED_STEPS)), p->lanes);
       tn_sweep_next(l, &s);) {
    tn_ref x = tn_loop_splat(b, tn_lower_load(l, TN_F32, terms, s.index), p->lanes);
    tn_ref product = tn_loop_binary(b, TN_LOOP_MUL, x, tn_loop_swap(b, x, 1));
    tn_loop_set(b, products, tn_loop_binary(b, TN_LOOP_ADD, tn_loop_get(b, products), product));
    tn_add_product(b, TN_LOOP_FMA, product, product, squares);
  }
  tn_lower_end(l);
  *excess = total_of_pairs(p, products, -1);
  return total_of_pairs(p, squares, 1);
}

// Returns the sum of min(a², unit²), which is NaN or negative if a term is not finite.
static tn_ref copy_scaled(const row_packer *p, tn_ref row, tn_ref scale, tn_ref unit_squared) {
  tn_lowering *l = p->l;
  tn_loop_builder *b = l->b;
  tn_ref total = start_total(p);
  const tn_dim *first_step;
  tn_ref terms = for_each_tap(p, &first_step);
  for (tn_sweep s = tn_sweep_all(p->c->depth, p->lanes); tn_sweep_next(l, &s);) {
    tn_ref x = tn_loop_binary(b, TN_LOOP_MUL, tn_lower_load(l, TN_F32, terms, s.index), scale);
    // The next rows usually follow this one, and come from beyond L2.
    const tn_dim *ahead = tn_dim_offset(tn_lower_first_lane(l, tn_lower_in_lanes(l, s.index)),
                                        2 * p->c->depth->value);
    for (int lane = 0; lane < p->lanes; lane += TN_CACHE_LINE / sizeof(float))
      tn_loop_prefetch(
          b, tn_loop_offset(b, terms, tn_lower_dim(l, tn_dim_offset(ahead, lane)), sizeof(float)));
    tn_lower_store(l, row, tn_dim_offset(tn_dim_add(first_step, s.index), TERMS), x);
    tn_ref square = tn_loop_binary(b, TN_LOOP_MUL, x, x);
    tn_ref part = tn_loop_fma(b, square, number(l, -TN_OUTLIER_WEIGHT),
                              tn_loop_binary(b, TN_LOOP_MIN, square, unit_squared));
    tn_loop_set(b, total, tn_loop_binary(b, TN_LOOP_ADD, tn_loop_get(b, total), part));
  }
  tn_lower_end(l);
  return tn_loop_fold_lanes(b, TN_LOOP_ADD, tn_loop_get(b, total));
}

// Opens a loop over the rows, and returns where the one at hand is packed.
static tn_ref for_each_row(row_packer *p, const tn_dim *count) {
  const tn_dim *rows = tn_rows_at_hand(p->tile), *first = p->tile->first_packed_row;
  const tn_dim *row = tn_lower_for(p->l, p->tile->listed ? count : rows, first,
                                   tn_dim_min(tn_dim_add(first, count), rows));
  if (p->tile->listed) {
    p->listed = tn_listed_row(p->l, p->tile, row);
  } else {
    tn_index_unflatten(p->c->rows.dims, p->c->rows.rank, row, p->index);
    for (int axis = 0; axis < p->c->rows.rank && !tn_rows_are_regular(p->l, p->tile); axis++)
      p->index[axis] = tn_lower_named(p->l, p->c->rows.dims[axis], p->index[axis]);
  }
  return tn_packed_row(p->l, p->tile, row);
}

void tn_pack_paired_rows(tn_lowering *l, const tn_tile *tile, const tn_dim *count) {
  tn_loop_builder *b = l->b;
  const tn_contraction *c = tile->contraction;
  row_packer p = {l, tile, c, .lanes = TN_SWEEP_REGISTERS * tn_register_lanes(l->options)};
  tn_ref panel = tn_lower_argument(l, c->paired_panels);
  tn_ref unit = load_from_panel(b, panel, offsetof(tn_paired_panel, unit), 1);
  tn_ref steps = load_from_panel(b, panel, offsetof(tn_paired_panel, steps), 1);
  tn_ref unit_squared = tn_loop_binary(b, TN_LOOP_MUL, unit, unit);
  tn_ref full = tn_loop_binary(b, TN_LOOP_MUL, unit_squared, steps);
  tn_ref share = tn_loop_binary(b, TN_LOOP_DIV, number(l, TN_PAIR_DISTANCE), steps);

  tn_ref row = for_each_row(&p, count), excess;
  // The mean has a floor, above what underflow could hide.
  tn_ref size = tn_loop_fma(b, measure_pairs(&p, &excess), share, number(l, 1e-30));
  size = tn_loop_unary(b, TN_LOOP_SQRT, tn_loop_unary(b, TN_LOOP_SQRT, size));
  tn_ref scale = tn_loop_binary(b, TN_LOOP_DIV, unit, size);
  tn_ref filled = copy_scaled(&p, row, scale, unit_squared);
  excess = tn_loop_binary(b, TN_LOOP_MUL, tn_loop_binary(b, TN_LOOP_MUL, excess, scale), scale);
  tn_lower_store(l, row, tn_number(l, FILL), tn_loop_binary(b, TN_LOOP_DIV, filled, full));
  tn_lower_store(l, row, tn_number(l, EXCESS), excess);
  tn_lower_store(l, row, tn_number(l, INVERSE_SCALE),
                 tn_loop_binary(b, TN_LOOP_DIV, number(l, 1), scale));
  tn_lower_end(l);
}

// ---- Tiles

static tn_ref may_pair(const tn_tile_sums *t, const tn_ref *rows) {
  tn_loop_builder *b = t->l->b;
  tn_ref least = 0, all = tn_loop_bits(b, TN_BOOL, true);
  for (int p = 0; p < t->tile->panel_count; p++) {
    tn_ref own = load_from_panel(b, t->tile->paired[p], offsetof(tn_paired_panel, least_fill), 1);
    least = p ? tn_loop_binary(b, TN_LOOP_MAX, least, own) : own;
  }
  for (int r = 0; r < t->rows; r++) {
    tn_ref fill = tn_lower_load(t->l, TN_F32, rows[r], tn_number(t->l, FILL));
    all = tn_loop_binary(b, TN_LOOP_AND, all, tn_loop_binary(b, TN_LOOP_LE, least, fill));
  }
  return all;
}

// Where a packed row starts in a panel.
static const tn_dim *steps_before_row(const tn_tile_sums *t) {
  const tn_dim *zero = tn_number(t->l, 0);
  return t->c->pairs_by_tap ? tn_step_in_panel(t->tile, zero) : zero;
}

// In packed rows, the taps are just more depth.
static void sum_packed_rows(const tn_tile_sums *t, const tn_ref *rows) {
  tn_contraction c = *t->c;
  c.depth = tn_contraction_steps(&c);
  c.taps.rank = 0;
  tn_tile tile = *t->tile;
  if (tile.first_step) {
    tile.first_step = tn_step_in_panel(t->tile, tile.first_step);
    tile.end_step = tn_step_in_panel(t->tile, tile.end_step);
  }
  tn_tile_sums dense = *t;
  dense.pairs = true;
  dense.c = &c;
  dense.tile = &tile;
  tn_ref origin = tn_lower_dim(t->l, tn_dim_sub(tn_number(t->l, TERMS), steps_before_row(t)));
  for (int r = 0; r < t->rows; r++)
    dense.left[r] = tn_loop_offset(t->l->b, rows[r], origin, sizeof(float));
  tn_sum_dense_rows(&dense);
}

// The first block of a packed row takes off the whole excess.
static void correct(const tn_tile_sums *t, const tn_ref *rows) {
  tn_lowering *l = t->l;
  tn_loop_builder *b = l->b;
  const tn_tile *tile = t->tile;
  tn_ref share = number(l, -1), columns[TN_MAX_TILE_VECTORS];
  if (tile->first_step) {
    const tn_dim *is_later =
        tn_dim_lt(steps_before_row(t), tn_step_in_panel(tile, tile->first_step));
    share = tn_loop_select(b, tn_lower_condition(l, is_later), number(l, 0), share);
  }
  for (int v = 0; v < t->vectors; v++) {
    int first = v * tile->lanes;
    columns[v] = load_from_panel(b, tile->paired[first / TN_PANEL_WIDTH],
                                 first % TN_PANEL_WIDTH * sizeof(float), tile->lanes);
  }
  for (int r = 0; r < t->rows; r++) {
    tn_ref excess = tn_lower_load(l, TN_F32, rows[r], tn_number(t->l, EXCESS));
    tn_ref inverse = tn_lower_load(l, TN_F32, rows[r], tn_number(t->l, INVERSE_SCALE));
    for (int v = 0; v < t->vectors; v++) {
      tn_ref both = tn_loop_binary(b, TN_LOOP_ADD, columns[v], excess);
      tn_ref sum = tn_loop_fma(b, both, share, tn_loop_get(b, t->sums[r][v]));
      tn_loop_set(b, t->sums[r][v], tn_loop_binary(b, TN_LOOP_MUL, sum, inverse));
    }
  }
}

// The smaller tiles at the edges are not worth the code.
void tn_sum_paired(tn_tile_sums *t) {
  tn_lowering *l = t->l;
  const tn_tile *tile = t->tile;
  if (t->rows < tile->plan->mr || t->vectors * tile->lanes < tile->plan->nr) {
    tn_sum_broadcast(t);
    return;
  }
  const tn_dim *last = tn_dim_offset(tn_rows_at_hand(tile), -1);
  tn_ref rows[TN_MAX_TILE_ROWS];
  for (int r = 0; r < t->rows; r++)
    rows[r] = tn_packed_row(l, tile, tn_dim_min(tn_dim_offset(tile->first_row, r), last));
  tn_lower_if(l, may_pair(t, rows));
  sum_packed_rows(t, rows);
  correct(t, rows);
  tn_lower_else(l);
  tn_sum_broadcast(t);
  tn_lower_end(l);
}
