// The micro-kernels for int8, bfloat16 and block weights in AMX's matrix registers. One holds 16
// rows of up to 16 words. So it takes a piece of a panel, or of the packed rows, just as they lie,
// and the tile is two by two registers of sums.
#include "codegen/gemm/block_weights.h"
#include "codegen/gemm/packing.h"

enum { SIDE = TN_PANEL_WIDTH, ROW_BYTES = SIDE * TN_LANE_BYTES, STEPS_PER_PREFETCH = 4 };

// Of unpacked weights.
static int64_t words_in_block(const tn_contraction *c) {
  return c->interleaved.block / TN_LANE_BYTES;
}

// They must divide the depth: what lies past a panel may be NaN, or not be mapped.
static int steps_at_once(const tn_contraction *c) {
  int64_t words = c->interleaved.bits ? words_in_block(c) : c->depth->value;
  int steps = tn_dim_is_constant(c->depth) ? SIDE : 0;
  while (steps && words % steps) steps--;
  return steps;
}

static void store_at(tn_loop_builder *b, tn_ref start, int offset, tn_dtype dtype, int value) {
  tn_ref place = tn_loop_offset(b, start, tn_loop_int(b, offset), 1);
  tn_loop_store(b, place, tn_loop_bits(b, dtype, value), 0);
}

static void begin(tn_lowering *l, const tn_plan *plan) {
  enum { PALETTE_AT = 0, WIDTHS_AT = 16, HEIGHTS_AT = 48, BYTES = 64 };  // As ldtilecfg reads it.
  tn_loop_builder *b = l->b;
  tn_ref shapes = tn_loop_leaf(b, TN_LOOP_LOCAL, BYTES);
  tn_loop_store(b, shapes, tn_loop_splat(b, tn_loop_bits(b, TN_U8, 0), BYTES), 0);
  store_at(b, shapes, PALETTE_AT, TN_U8, 1);
  for (int number = 0; number < TN_MATRIX_REGISTERS; number++) {
    bool is_right = number >= TN_MATRIX_RIGHT, is_left = number >= TN_MATRIX_LEFT && !is_right;
    store_at(b, shapes, WIDTHS_AT + (2 * number), TN_U16,
             is_left ? plan->kr * TN_LANE_BYTES : ROW_BYTES);
    store_at(b, shapes, HEIGHTS_AT + number, TN_U8, is_right ? plan->kr : SIDE);
  }
  tn_loop_matrix(b, TN_LOOP_MATRIX_BEGIN, 0, shapes, 0);
}

// Registers in use cost each switch of threads 8 KB, and keep the core from its deeper sleep.
static void end(tn_lowering *l) {
  tn_loop_matrix(l->b, TN_LOOP_MATRIX_END, 0, 0, 0);
}

const tn_matrix_unit tn_amx = {steps_at_once, begin, end};

static int sums_of(int band, int panel) {
  return TN_MATRIX_SUMS + (2 * band) + panel;
}

static int bands_of(const tn_tile_sums *t) {
  return t->rows > SIDE ? 2 : 1;
}

static int64_t sum_row_bytes(const tn_tile_sums *t) {
  return (int64_t)t->tile->panel_count * ROW_BYTES;
}

// Each register is loaded just before its first use, since a load waits for the last product that
// read it.
static void emit_steps(const tn_tile_sums *t, tn_ref first, tn_ref end) {
  tn_lowering *l = t->l;
  tn_loop_builder *b = l->b;
  tn_loop_op dot = t->microkernel->steps[0];
  tn_ref row_bytes = tn_lower_dim(l, tn_packed_row_bytes(t->microkernel, t->c));
  tn_ref left[2];
  for (int band = 0; band < bands_of(t); band++)
    left[band] = tn_packed_row(l, t->tile, tn_dim_offset(t->tile->first_row, (int64_t)band * SIDE));

  tn_ref k = tn_loop_for(b, first, end, t->tile->plan->kr);
  for (int band = 0; band < bands_of(t); band++) {
    tn_loop_matrix(b, TN_LOOP_MATRIX_LOAD, TN_MATRIX_LEFT + band,
                   tn_loop_offset(b, left[band], k, TN_LANE_BYTES), row_bytes);
    for (int panel = 0; panel < t->vectors; panel++) {
      if (band == 0)
        tn_loop_matrix(b, TN_LOOP_MATRIX_LOAD, TN_MATRIX_RIGHT + panel,
                       tn_loop_offset(b, t->tile->panels[panel], k, ROW_BYTES),
                       tn_loop_int(b, ROW_BYTES));
      tn_loop_matrix(b, dot, sums_of(band, panel), 0, 0);
    }
  }
  int words = tn_packed_step_bytes(t->microkernel, t->c) / TN_LANE_BYTES;
  for (int rest = t->tile->plan->kr / words; rest > 0; rest -= STEPS_PER_PREFETCH)
    tn_prefetch_panels(t, rest < STEPS_PER_PREFETCH ? rest : STEPS_PER_PREFETCH);
  tn_loop_end(b);
}

// Of the words from `first` up to `end`. Rows past the last read whatever the scratch memory holds,
// and reach no other row's sums.
static void store_products(const tn_tile_sums *t, tn_ref first, tn_ref end, tn_ref sums) {
  tn_loop_builder *b = t->l->b;
  for (int band = 0; band < bands_of(t); band++)
    for (int panel = 0; panel < t->vectors; panel++)
      tn_loop_matrix(b, TN_LOOP_MATRIX_ZERO, sums_of(band, panel), 0, 0);
  emit_steps(t, first, end);
  for (int band = 0; band < bands_of(t); band++) {
    for (int panel = 0; panel < t->vectors; panel++) {
      int64_t offset = (sum_row_bytes(t) * band * SIDE) + ((int64_t)panel * ROW_BYTES);
      tn_loop_matrix(b, TN_LOOP_MATRIX_STORE, sums_of(band, panel),
                     tn_loop_offset(b, sums, tn_loop_int(b, offset), 1),
                     tn_loop_int(b, sum_row_bytes(t)));
    }
  }
}

void tn_sum_matrices(tn_tile_sums *t) {
  store_products(t, tn_loop_int(t->l->b, 0), tn_lower_dim(t->l, t->c->depth), t->tile->sums);
}

// ---- Block weights

// Opens a loop over the rows. The tile that it returns has just the one at hand, whose offset in
// any sums is `*offset`.
static tn_tile_sums for_each_row(const tn_tile_sums *t, tn_ref *offset) {
  tn_lowering *l = t->l;
  const tn_dim *row = tn_lower_for_all(l, tn_number(l, t->rows));
  *offset = tn_lower_dim(l, tn_dim_scale(row, sum_row_bytes(t)));
  tn_tile_sums one = *t;
  one.rows = 1;
  one.left[0] = tn_packed_row(l, t->tile, tn_dim_add(t->tile->first_row, row));
  one.places[0] = tn_loop_offset(l->b, t->tile->sums, *offset, 1);
  return one;
}

static void scale_products(const tn_tile_sums *t, tn_ref block, tn_ref products) {
  tn_loop_builder *b = t->l->b;
  tn_block_scaling scaling = tn_load_block_scaling(t, block);
  tn_ref offset, dots[TN_MAX_TILE_VECTORS];
  tn_tile_sums row = for_each_row(t, &offset);
  products = tn_loop_offset(b, products, offset, 1);
  for (int v = 0; v < t->vectors; v++)
    dots[v] =
        tn_loop_load(b, TN_I32, SIDE, tn_loop_offset(b, products, tn_loop_int(b, v), ROW_BYTES), 0);
  tn_add_block_dots(&row, &scaling, 0, dots);
  tn_lower_end(t->l);
}

// A block's products are scaled in vectors, while the matrix unit makes the next block's. So two
// buffers take turns.
void tn_sum_block_matrices(tn_tile_sums *t) {
  tn_lowering *l = t->l;
  tn_loop_builder *b = l->b;
  tn_ref offset;
  tn_tile_sums row = for_each_row(t, &offset);
  tn_clear_sums(&row, TN_F32, row.sums);
  tn_store_sums(&row);
  tn_lower_end(l);

  int bytes = (int)sum_row_bytes(t) * bands_of(t) * SIDE;
  tn_ref buffers = tn_lower_scratch(l, tn_reserve_scratch(l, tn_number(l, (int64_t)2 * bytes)));
  const tn_dim *blocks = t->c->interleaved.scales->type.dims[1], *two = tn_number(l, 2);
  const tn_dim *block = tn_lower_for_all(l, tn_dim_offset(blocks, 1));
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(block, blocks)));
  store_products(t, tn_lower_dim(l, tn_dim_scale(block, words_in_block(t->c))),
                 tn_lower_dim(l, tn_dim_scale(tn_dim_offset(block, 1), words_in_block(t->c))),
                 tn_loop_offset(b, buffers, tn_lower_dim(l, tn_dim_mod(block, two)), bytes));
  tn_lower_end(l);
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), block)));
  const tn_dim *turn = tn_dim_mod(tn_dim_offset(block, 1), two);
  scale_products(t, tn_lower_dim(l, tn_dim_offset(block, -1)),
                 tn_loop_offset(b, buffers, tn_lower_dim(l, turn), bytes));
  tn_lower_end(l);
  tn_lower_end(l);
}
