// The micro-kernels for int8 and bfloat16 in AMX's matrix registers. One holds 16 rows of up to 16
// steps. So it takes a piece of a panel, or of the packed rows, just as they lie, and the tile is
// two by two registers of sums.
#include "codegen/gemm/microkernel.h"
#include "codegen/gemm/packing.h"

enum { SIDE = TN_PANEL_WIDTH, ROW_BYTES = SIDE * TN_LANE_BYTES, STEPS_PER_PREFETCH = 4 };

// They must divide the depth: what lies past a panel may be NaN, or not be mapped.
static int steps_at_once(const tn_contraction *c) {
  int steps = tn_dim_is_constant(c->depth) ? SIDE : 0;
  while (steps && c->depth->value % steps) steps--;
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

// Each register is loaded just before its first use, since a load waits for the last product that
// read it.
static void emit_steps(const tn_tile_sums *t, int bands) {
  tn_lowering *l = t->l;
  tn_loop_builder *b = l->b;
  tn_loop_op dot = t->microkernel->steps[0];
  int steps = t->tile->plan->kr;
  tn_ref row_bytes = tn_lower_dim(l, tn_packed_row_bytes(t->microkernel, t->c));
  tn_ref left[2];
  for (int band = 0; band < bands; band++)
    left[band] = tn_packed_row(l, t->tile, tn_dim_offset(t->tile->first_row, (int64_t)band * SIDE));

  tn_ref k = tn_loop_for(b, tn_loop_int(b, 0), tn_lower_dim(l, t->c->depth), steps);
  for (int band = 0; band < bands; band++) {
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
  for (int rest = steps; rest > 0; rest -= STEPS_PER_PREFETCH)
    tn_prefetch_panels(t, rest < STEPS_PER_PREFETCH ? rest : STEPS_PER_PREFETCH);
  tn_loop_end(b);
}

// Rows past the last read whatever the scratch memory holds, and reach no other row's sums.
void tn_sum_matrices(tn_tile_sums *t) {
  tn_loop_builder *b = t->l->b;
  int bands = t->rows > SIDE ? 2 : 1;
  for (int band = 0; band < bands; band++)
    for (int panel = 0; panel < t->vectors; panel++)
      tn_loop_matrix(b, TN_LOOP_MATRIX_ZERO, sums_of(band, panel), 0, 0);
  emit_steps(t, bands);
  int64_t row_bytes = (int64_t)t->tile->panel_count * ROW_BYTES;
  for (int band = 0; band < bands; band++) {
    for (int panel = 0; panel < t->vectors; panel++) {
      tn_ref offset = tn_loop_int(b, (row_bytes * band * SIDE) + ((int64_t)panel * ROW_BYTES));
      tn_loop_matrix(b, TN_LOOP_MATRIX_STORE, sums_of(band, panel),
                     tn_loop_offset(b, t->tile->sums, offset, 1), tn_loop_int(b, row_bytes));
    }
  }
}
