// The micro-kernels that multiply rows of int8, with a scale for each block, by block weights. A
// block's dot product is taken in integers, and then scaled once.
//
// An instruction takes the weights that lie in the same place of each byte, or of each half of a
// lane. They are shifted and masked in registers, or for many rows once into scratch memory.
#include "codegen/gemm/block_weights.h"
#include "codegen/gemm/packing.h"

enum { LARGEST_LEFT = 128, MOST_STEPS_IN_RUN = 4 };

// A block's dot product passes through float32, which must hold it exactly.
bool tn_dots_blocks(const tn_contraction *c, int lanes) {
  enum { EXACT_IN_FLOAT32 = 1 << 24 };
  (void)lanes;
  return c->interleaved.left_scales &&
         (c->interleaved.block << c->interleaved.bits) * LARGEST_LEFT <= EXACT_IN_FLOAT32;
}

// A run of steps cannot overflow 16 bits: at 4 bits it adds 16
// products of up to 15 * 128, and at 2 bits 32 of up to 3 * 128.
bool tn_dots_small_blocks(const tn_contraction *c, int lanes) {
  return tn_dots_blocks(c, lanes) && c->interleaved.bits < 8;
}

bool tn_dots_byte_blocks(const tn_contraction *c, int lanes) {
  return tn_dots_blocks(c, lanes) && c->interleaved.bits == 8;
}

tn_ref tn_by_place_in_byte(tn_loop_builder *b, const tn_contraction *c, tn_ref terms) {
  if (c->interleaved.bits == 8) return terms;
  if (c->interleaved.bits == 4)  // 0 2 4 6 | 1 3 5 7
    return tn_exchange_lane_bits(b, tn_exchange_lane_bits(b, terms, 0, 1), 1, 2);
  // 0 4 8 12 | 1 5 9 13 | ...
  return tn_exchange_lane_bits(b, tn_exchange_lane_bits(b, terms, 0, 2), 1, 3);
}

// The instructions of a step.
static int parts_of(const tn_tile_sums *t) {
  return tn_packed_step_bytes(t->microkernel, t->c) / TN_LANE_BYTES;
}

// Whether bytes go into the instruction as themselves less 128, which is the usual zero point.
static bool centers_weights(const tn_tile_sums *t) {
  return t->microkernel->steps[0] == TN_LOOP_DOT_SIGNED && t->c->interleaved.bits == 8;
}

static tn_ref unpack(const tn_tile_sums *t, tn_ref k, int offset, int part, int v) {
  tn_loop_builder *b = t->l->b;
  int bits = t->c->interleaved.bits;
  int64_t ones = UINT32_MAX / ((1 << tn_dtype_bits(t->microkernel->lhs)) - 1);
  tn_ref packed = tn_load_from_panels(t, t->panels, TN_I32, k, offset, v);
  if (centers_weights(t))
    return tn_loop_binary(b, TN_LOOP_XOR, packed, tn_loop_bits(b, TN_I32, 0x80808080));
  packed = tn_loop_binary(b, TN_LOOP_SHR, packed, tn_loop_bits(b, TN_I32, (int64_t)part * bits));
  return tn_loop_binary(b, TN_LOOP_AND, packed, tn_loop_bits(b, TN_I32, ones * ((1 << bits) - 1)));
}

static tn_ref place_of_part(const tn_tile_sums *t, const tn_ref *unpacked, tn_ref k, int offset,
                            int part, int v) {
  tn_ref first = tn_loop_binary(t->l->b, TN_LOOP_MUL, k, tn_loop_int(t->l->b, parts_of(t)));
  return tn_place_in_panels(t, unpacked, TN_I32, first, (offset * parts_of(t)) + part, v);
}

void tn_unpack_panels(tn_lowering *l, tn_tile *tile) {
  tn_tile_sums t = {l, tile, tile->contraction, tile->plan->microkernel,
                    .vectors = tile->panel_count * TN_PANEL_WIDTH / tile->lanes};
  tn_ref unpacked[TN_MAX_TILE_PANELS] = {0};
  tn_reserve_unpacked_panels(l, tile, parts_of(&t), unpacked);
  for (int p = 0; p < tile->panel_count; p++) t.panels[p] = tile->panels[p];
  tn_ref k = tn_loop_for(l->b, tn_loop_int(l->b, 0), tn_lower_dim(l, t.c->depth), 1);
  for (int v = 0; v < t.vectors; v++)
    for (int part = 0; part < parts_of(&t); part++)
      tn_loop_store(l->b, place_of_part(&t, unpacked, k, 0, part, v), unpack(&t, k, 0, part, v), 0);
  tn_loop_end(l->b);
  for (int p = 0; p < tile->panel_count; p++) tile->panels[p] = unpacked[p];
}

static void dot_step(const tn_tile_sums *t, tn_tile_registers dots, tn_ref k, int offset) {
  tn_loop_builder *b = t->l->b;
  for (int part = 0; part < parts_of(t); part++) {
    tn_ref weights[TN_MAX_TILE_VECTORS];
    for (int v = 0; v < t->vectors; v++)
      weights[v] = t->microkernel->pack_rhs
                       ? tn_loop_load(b, TN_I32, t->tile->lanes,
                                      place_of_part(t, t->panels, k, offset, part, v), 0)
                       : unpack(t, k, offset, part, v);
    for (int r = 0; r < t->rows; r++) {
      tn_ref left = tn_load_packed_left(t, TN_I32, r, k, offset, part);
      left = tn_loop_splat(b, left, t->tile->lanes);
      for (int v = 0; v < t->vectors; v++)
        tn_add_product(b, t->microkernel->steps[0], weights[v], left, dots[r][v]);
    }
  }
}

static void dot_run(const tn_tile_sums *t, tn_tile_registers parts, tn_ref k, int steps) {
  tn_prefetch_block_steps(t, k, steps);
  for (int offset = 0; offset < steps; offset++) dot_step(t, parts, k, offset);
}

static bool sums_in_halves(const tn_tile_sums *t) {
  return t->microkernel->steps[0] == TN_LOOP_DOT_HALVES;
}

static tn_ref add_halves(tn_loop_builder *b, tn_ref halves, tn_ref sum) {
  return tn_loop_accumulate(b, TN_LOOP_DOT_PAIRS, halves, tn_loop_bits(b, TN_I32, 0x00010001), sum);
}

// For a block of several runs. Halves are added up after each, before they can overflow.
static void dot_runs(const tn_tile_sums *t, tn_tile_registers dots, tn_ref block, int steps) {
  tn_loop_builder *b = t->l->b;
  bool in_halves = sums_in_halves(t);
  tn_tile_registers halves;
  tn_ref k = tn_for_steps_of_block(t, block, steps);
  if (in_halves) tn_clear_sums(t, TN_I32, halves);
  dot_run(t, in_halves ? halves : dots, k, steps);
  for (int r = 0; in_halves && r < t->rows; r++)
    for (int v = 0; v < t->vectors; v++)
      tn_loop_set(b, dots[r][v],
                  add_halves(b, tn_loop_get(b, halves[r][v]), tn_loop_get(b, dots[r][v])));
  tn_loop_end(b);
}

static tn_ref block_figure(const tn_tile_sums *t, int r, tn_ref block, int offset) {
  tn_loop_builder *b = t->l->b;
  tn_ref entry =
      tn_loop_offset(b, tn_packed_blocks(t->l, t->tile, t->left[r]), block, TN_PACKED_BLOCK_BYTES);
  return tn_loop_load(b, TN_F32, 1, tn_loop_offset(b, entry, tn_loop_int(b, offset), 1), 0);
}

tn_block_scaling tn_load_block_scaling(const tn_tile_sums *t, tn_ref block) {
  tn_loop_builder *b = t->l->b;
  tn_block_scaling s = {.block = block};
  for (int v = 0; v < t->vectors; v++) {
    s.scales[v] = tn_load_block_scales(t, block, v);
    if (t->c->interleaved.zeros) s.zeros[v] = tn_load_block_zeros(t, block, v);
    if (s.zeros[v] && centers_weights(t))
      s.zeros[v] = tn_loop_binary(b, TN_LOOP_SUB, s.zeros[v], tn_loop_float(b, TN_F32, -INT8_MIN));
  }
  return s;
}

void tn_add_block_dots(const tn_tile_sums *t, const tn_block_scaling *s, int r,
                       const tn_ref *dots) {
  tn_loop_builder *b = t->l->b;
  tn_ref excess = block_figure(t, r, s->block, TN_PACKED_SUM),
         scale = block_figure(t, r, s->block, TN_PACKED_SCALE);
  for (int v = 0; v < t->vectors; v++) {
    tn_ref dot = tn_loop_convert(b, dots[v], TN_F32);
    if (s->zeros[v]) {
      dot = tn_loop_fma(b, s->zeros[v], excess, dot);
    } else if (!centers_weights(t)) {
      dot = tn_loop_binary(b, TN_LOOP_ADD, dot, excess);
    }
    dot = tn_loop_binary(b, TN_LOOP_MUL, dot, scale);
    if (t->microkernel->spills_sums) {
      tn_ref place = tn_place_of_sum(t, r, v);
      tn_ref sum = tn_loop_load(b, TN_F32, t->tile->lanes, place, 0);
      tn_loop_store(b, place, tn_loop_fma(b, dot, s->scales[v], sum), 0);
    } else {
      tn_add_product(b, TN_LOOP_FMA, dot, s->scales[v], t->sums[r][v]);
    }
  }
}

// Row by row, so that each gives up its registers before the next needs more.
static void add_dots(const tn_tile_sums *t, tn_tile_registers dots, tn_ref block, bool in_halves) {
  tn_loop_builder *b = t->l->b;
  tn_block_scaling scaling = tn_load_block_scaling(t, block);
  for (int r = 0; r < t->rows; r++) {
    tn_ref row[TN_MAX_TILE_VECTORS];
    for (int v = 0; v < t->vectors; v++) {
      row[v] = tn_loop_get(b, dots[r][v]);
      if (in_halves) row[v] = add_halves(b, row[v], tn_loop_bits(b, TN_I32, 0));
    }
    tn_add_block_dots(t, &scaling, r, row);
  }
}

void tn_sum_block_dots(tn_tile_sums *t) {
  const tn_interleaved *g = &t->c->interleaved;
  tn_loop_builder *b = t->l->b;
  int steps = tn_block_unroll(t, MOST_STEPS_IN_RUN);
  bool is_one_run = (int64_t)steps * g->terms == g->block;
  tn_tile_registers dots;
  if (t->microkernel->spills_sums) tn_store_sums(t);
  tn_ref block = tn_for_each_block(t);
  tn_clear_sums(t, TN_I32, dots);
  if (is_one_run) {
    dot_run(t, dots, tn_loop_binary(b, TN_LOOP_MUL, block, tn_loop_int(b, steps)), steps);
  } else {
    dot_runs(t, dots, block, steps);
  }
  add_dots(t, dots, block, is_one_run && sums_in_halves(t));
  tn_loop_end(b);
}
