// The micro-kernels for weights of 2, 4 or 8 bits, with a scale for each block of them. The weights
// stay packed in memory, several to a 32-bit lane, and are taken in one of three ways:
//
//   rows of int8  dot products of the weights as they are, scaled once for each block
//   one row       weights widened in registers, and the block's sum scaled
//   many rows     the tile's panels are widened into scratch memory, once for all the rows
#include "codegen/gemm/microkernel.h"
#include "codegen/gemm/packing.h"

enum { LANE_BITS = 8 * TN_LANE_BYTES, LOOKUP_BITS = 4, SUMS_IN_FLIGHT = 4 };

static tn_ref i32(tn_loop_builder *b, int64_t bits) {
  return tn_loop_bits(b, TN_I32, bits);
}

// The entry of the codebook that the low bits of each lane name.
static tn_ref decode(const tn_tile_sums *t, tn_ref codes) {
  tn_loop_builder *b = t->l->b;
  int lanes = t->tile->lanes;
  tn_ref book = t->tile->codebook;
  if (2 * lanes < TN_CODEBOOK_SIZE)
    return tn_loop_gather(b, TN_F32, book,
                          tn_loop_binary(b, TN_LOOP_AND, codes, i32(b, TN_CODEBOOK_SIZE - 1)), 0);
  tn_ref low = tn_loop_lookup(b, tn_loop_load(b, TN_F32, lanes, book, 0), codes);
  if (lanes == TN_CODEBOOK_SIZE) return low;
  book = tn_loop_offset(b, book, tn_loop_int(b, lanes), sizeof(float));
  tn_ref high = tn_loop_lookup(b, tn_loop_load(b, TN_F32, lanes, book, 0), codes);
  tn_ref top_bit = tn_loop_binary(b, TN_LOOP_SHL, codes, i32(b, LANE_BITS - TN_CODE_BITS));
  return tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LT, top_bit, i32(b, 0)), high, low);
}

// Weight `number` of each lane, less the middle of its range.
static tn_ref centered_weight(const tn_tile_sums *t, tn_ref packed, int number) {
  tn_loop_builder *b = t->l->b;
  int bits = t->c->interleaved.bits, lanes = t->tile->lanes;
  int64_t middle = 1 << (bits - 1), mask = (1 << bits) - 1;
  if (bits <= LOOKUP_BITS && lanes == 1 << LOOKUP_BITS) {  // One register holds every value.
    tn_ref values = tn_loop_binary(b, TN_LOOP_AND, tn_loop_ramp(b, TN_I32, lanes), i32(b, mask));
    values = tn_loop_convert(b, tn_loop_binary(b, TN_LOOP_SUB, values, i32(b, middle)), TN_F32);
    return tn_loop_lookup(b, values,
                          tn_loop_binary(b, TN_LOOP_SHR, packed, i32(b, (int64_t)bits * number)));
  }
  packed = tn_loop_binary(b, TN_LOOP_XOR, packed, i32(b, UINT32_MAX / mask * middle));
  packed = tn_loop_binary(b, TN_LOOP_SHL, packed, i32(b, LANE_BITS - (bits * (number + 1))));
  return tn_loop_convert(b, tn_loop_binary(b, TN_LOOP_SHR, packed, i32(b, LANE_BITS - bits)),
                         TN_F32);
}

static tn_ref load_scales(const tn_tile_sums *t, tn_ref block, int v) {
  tn_dtype dtype = t->c->interleaved.scales->type.dtype;
  return tn_lower_widened(t->l, dtype, tn_load_from_panels(t, t->tile->scales, dtype, block, 0, v));
}

static tn_ref load_zeros(const tn_tile_sums *t, tn_ref block, int v) {
  tn_ref zeros = tn_load_from_panels(t, t->tile->zeros, TN_U8, block, 0, v);
  return tn_loop_convert(t->l->b, zeros, TN_F32);
}

// A weight before its scale.
static tn_ref steps_of(const tn_tile_sums *t, tn_ref packed, int number, tn_ref centered_zeros) {
  tn_loop_builder *b = t->l->b;
  if (t->c->interleaved.codebook)
    return decode(t,
                  tn_loop_binary(b, TN_LOOP_SHR, packed, i32(b, (int64_t)TN_CODE_BITS * number)));
  tn_ref weight = centered_weight(t, packed, number);
  return centered_zeros ? tn_loop_binary(b, TN_LOOP_SUB, weight, centered_zeros) : weight;
}

// 0 where there are none.
static tn_ref centered_zeros(const tn_tile_sums *t, tn_ref block, int v) {
  if (!t->c->interleaved.zeros) return 0;
  tn_ref middle = tn_loop_float(t->l->b, TN_F32, 1 << (t->c->interleaved.bits - 1));
  return tn_loop_binary(t->l->b, TN_LOOP_SUB, load_zeros(t, block, v), middle);
}

static tn_ref open_blocks(const tn_tile_sums *t) {
  const tn_dim *blocks = t->c->interleaved.scales->type.dims[1];
  tn_loop_builder *b = t->l->b;
  tn_ref count = tn_lower_dim(t->l, blocks), block = tn_loop_for(b, tn_loop_int(b, 0), count, 1);
  // The next tile's scales.
  int row_bytes = TN_PANEL_WIDTH * tn_dtype_size(t->c->interleaved.scales->type.dtype);
  int panels = t->tile->panel_count;
  for (int p = 0; p < panels; p++) {
    tn_ref next = tn_loop_offset(b, t->tile->scales[p], count, panels * row_bytes);
    tn_loop_prefetch(b, tn_loop_offset(b, next, block, row_bytes));
  }
  return block;
}

static int64_t steps_in_block(const tn_tile_sums *t) {
  return t->c->interleaved.block / t->c->interleaved.terms;
}

static int choose_unroll(const tn_tile_sums *t, int most) {
  while (steps_in_block(t) % most) most--;
  return most;
}

// One row reads the panels as a single stream, and asks for each line well before it gets there.
static void prefetch_steps(const tn_tile_sums *t, tn_ref k, int steps) {
  enum { LINE = TN_PANEL_WIDTH * TN_LANE_BYTES };
  tn_loop_builder *b = t->l->b;
  tn_prefetch_panels(t, steps);
  for (int step = 0; t->tile->plan->mr == 1 && step < steps; step++)
    tn_loop_prefetch(b, tn_loop_offset(b, tn_loop_offset(b, t->panels[0], k, LINE),
                                       tn_loop_int(b, TN_GEMV_LINES_AHEAD + step), LINE));
}

static tn_ref open_steps(const tn_tile_sums *t, tn_ref block, int unroll) {
  tn_loop_builder *b = t->l->b;
  tn_ref count = tn_loop_int(b, steps_in_block(t));
  tn_ref within = tn_loop_for(b, tn_loop_int(b, 0), count, unroll);
  return tn_loop_binary(b, TN_LOOP_ADD, tn_loop_binary(b, TN_LOOP_MUL, block, count), within);
}

// ---- Rows of int8

// A block's dot product passes through float32, which must hold it exactly.
bool tn_dots_blocks(const tn_contraction *c, int lanes) {
  enum { EXACT_IN_FLOAT32 = 1 << 24, LARGEST_LEFT = 128 };
  (void)lanes;
  return c->interleaved.left_scales &&
         (c->interleaved.block << c->interleaved.bits) * LARGEST_LEFT <= EXACT_IN_FLOAT32;
}

bool tn_dots_signed_blocks(const tn_contraction *c, int lanes) {
  return tn_dots_blocks(c, lanes) && c->interleaved.bits < 8;
}

// One instruction takes the weights that lie in the same place of each byte.
tn_ref tn_by_place_in_byte(tn_loop_builder *b, const tn_contraction *c, tn_ref terms) {
  if (c->interleaved.bits == 8) return terms;
  if (c->interleaved.bits == 4)  // 0 2 4 6 | 1 3 5 7
    return tn_exchange_lane_bits(b, tn_exchange_lane_bits(b, terms, 0, 1), 1, 2);
  // 0 4 8 12 | 1 5 9 13 | ...
  return tn_exchange_lane_bits(b, tn_exchange_lane_bits(b, terms, 0, 2), 1, 3);
}

static void dot_step(const tn_tile_sums *t, tn_tile_registers dots, tn_ref k, int offset) {
  tn_loop_builder *b = t->l->b;
  int bits = t->c->interleaved.bits;
  tn_loop_op op = t->microkernel->steps[0];
  tn_ref mask = i32(b, INT64_C(0x01010101) * ((1 << bits) - 1));
  for (int part = 0; part < 8 / bits; part++) {
    tn_ref weights[TN_MAX_TILE_VECTORS];
    for (int v = 0; v < t->vectors; v++) {
      tn_ref packed = tn_load_from_panels(t, t->panels, TN_I32, k, offset, v);
      packed = tn_loop_binary(b, TN_LOOP_SHR, packed, i32(b, (int64_t)part * bits));
      weights[v] = tn_loop_binary(b, TN_LOOP_AND, packed, mask);
    }
    for (int r = 0; r < t->rows; r++) {
      tn_ref left = tn_load_packed_left(t, TN_I32, r, k, offset, part);
      for (int v = 0; v < t->vectors; v++) tn_add_product(b, op, weights[v], left, dots[r][v]);
    }
  }
}

static tn_ref block_figure(const tn_tile_sums *t, int r, tn_ref block, int offset) {
  tn_loop_builder *b = t->l->b;
  tn_ref entry =
      tn_loop_offset(b, tn_packed_blocks(t->l, t->tile, t->left[r]), block, TN_PACKED_BLOCK_BYTES);
  return tn_loop_load(b, TN_F32, 1, tn_loop_offset(b, entry, tn_loop_int(b, offset), 1), 0);
}

static void add_dots(const tn_tile_sums *t, tn_tile_registers dots, tn_ref block) {
  tn_loop_builder *b = t->l->b;
  for (int v = 0; v < t->vectors; v++) {
    tn_ref scales = load_scales(t, block, v);
    tn_ref zeros = t->c->interleaved.zeros ? load_zeros(t, block, v) : 0;
    for (int r = 0; r < t->rows; r++) {
      tn_ref dot = tn_loop_convert(b, tn_loop_get(b, dots[r][v]), TN_F32);
      tn_ref excess = block_figure(t, r, block, TN_PACKED_SUM);
      dot =
          zeros ? tn_loop_fma(b, zeros, excess, dot) : tn_loop_binary(b, TN_LOOP_ADD, dot, excess);
      dot = tn_loop_binary(b, TN_LOOP_MUL, dot, block_figure(t, r, block, TN_PACKED_SCALE));
      tn_add_product(b, TN_LOOP_FMA, dot, scales, t->sums[r][v]);
    }
  }
}

void tn_sum_block_dots(tn_tile_sums *t) {
  int unroll = choose_unroll(t, 4);
  tn_tile_registers dots;
  tn_ref block = open_blocks(t);
  tn_clear_sums(t, TN_I32, dots);
  tn_ref k = open_steps(t, block, unroll);
  prefetch_steps(t, k, unroll);
  for (int offset = 0; offset < unroll; offset++) dot_step(t, dots, k, offset);
  tn_loop_end(t->l->b);
  add_dots(t, dots, block);
  tn_loop_end(t->l->b);
}

// ---- One row

// Terms take turns among the rows of `parts`, so that enough sums are in flight.
static void multiply_step(const tn_tile_sums *t, tn_tile_registers parts, int part_count,
                          const tn_ref *zeros, tn_ref k, int offset) {
  tn_ref packed[TN_MAX_TILE_VECTORS];
  for (int v = 0; v < t->vectors; v++)
    packed[v] = tn_load_from_panels(t, t->panels, TN_I32, k, offset, v);
  for (int term = 0; term < t->c->interleaved.terms; term++) {
    tn_ref left = tn_load_packed_left(t, TN_F32, 0, k, offset, term);
    for (int v = 0; v < t->vectors; v++)
      tn_add_product(t->l->b, TN_LOOP_FMA, left, steps_of(t, packed[v], term, zeros[v]),
                     parts[term % part_count][v]);
  }
}

void tn_sum_block_row(tn_tile_sums *t) {
  tn_loop_builder *b = t->l->b;
  tn_tile_sums in_parts = *t;
  in_parts.rows = t->vectors < SUMS_IN_FLIGHT ? SUMS_IN_FLIGHT / t->vectors : 1;
  tn_tile_registers parts;
  tn_ref block = open_blocks(t), zeros[TN_MAX_TILE_VECTORS];
  tn_clear_sums(&in_parts, TN_F32, parts);
  for (int v = 0; v < t->vectors; v++) zeros[v] = centered_zeros(t, block, v);
  int unroll = choose_unroll(t, 2);
  tn_ref k = open_steps(t, block, unroll);
  prefetch_steps(t, k, unroll);
  for (int offset = 0; offset < unroll; offset++)
    multiply_step(t, parts, in_parts.rows, zeros, k, offset);
  tn_loop_end(b);
  for (int v = 0; v < t->vectors; v++) {
    tn_ref sum = tn_loop_get(b, parts[0][v]);
    for (int part = 1; part < in_parts.rows; part++)
      sum = tn_loop_binary(b, TN_LOOP_ADD, sum, tn_loop_get(b, parts[part][v]));
    tn_add_product(b, TN_LOOP_FMA, sum, load_scales(t, block, v), t->sums[0][v]);
  }
  tn_loop_end(b);
}

// ---- Many rows

static int widened_step_bytes(const tn_contraction *c) {
  return c->interleaved.terms * TN_PANEL_WIDTH * (int)sizeof(float);
}

void tn_widen_panels(tn_lowering *l, tn_tile *tile) {
  tn_loop_builder *b = l->b;
  const tn_contraction *c = tile->contraction;
  int lanes = tile->lanes, in_panel = TN_PANEL_WIDTH / lanes;
  tn_tile_sums t = {l, tile, c, .vectors = tile->panel_count * in_panel};
  tn_ref widened[TN_MAX_TILE_PANELS] = {0};
  const tn_dim *bytes = tn_dim_scale(c->depth, widened_step_bytes(c));
  tn_ref scratch =
      tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(bytes, tile->panel_count)));
  tn_ref panel_bytes = tn_lower_dim(l, bytes);
  for (int p = 0; p < tile->panel_count; p++)
    widened[p] = p ? tn_loop_offset(b, widened[p - 1], panel_bytes, 1) : scratch;

  tn_ref block = open_blocks(&t);
  for (int v = 0; v < t.vectors; v++) {
    tn_ref scales = load_scales(&t, block, v), zeros = centered_zeros(&t, block, v);
    tn_ref k = open_steps(&t, block, 1);
    tn_ref packed = tn_load_from_panels(&t, tile->panels, TN_I32, k, 0, v);
    tn_ref rows = tn_loop_offset(b, widened[v / in_panel], k, widened_step_bytes(c));
    for (int term = 0; term < c->interleaved.terms; term++) {
      tn_ref within = tn_loop_int(b, (term * TN_PANEL_WIDTH) + (v % in_panel * lanes));
      tn_loop_store(b, tn_loop_offset(b, rows, within, sizeof(float)),
                    tn_loop_binary(b, TN_LOOP_MUL, steps_of(&t, packed, term, zeros), scales), 0);
    }
    tn_loop_end(b);
  }
  tn_loop_end(b);
  for (int p = 0; p < tile->panel_count; p++) tile->panels[p] = widened[p];
}

void tn_sum_widened(tn_tile_sums *t) {
  tn_loop_builder *b = t->l->b;
  int terms = t->c->interleaved.terms;
  tn_ref k = tn_loop_for(b, tn_loop_int(b, 0), tn_lower_dim(t->l, t->c->depth), 1);
  tn_prefetch_panels(t, 1);
  tn_ref first = tn_loop_binary(b, TN_LOOP_MUL, k, tn_loop_int(b, terms));
  for (int term = 0; term < terms; term++) {
    tn_ref right[TN_MAX_TILE_VECTORS];
    for (int v = 0; v < t->vectors; v++)
      right[v] = tn_load_from_panels(t, t->panels, TN_F32, first, term, v);
    for (int r = 0; r < t->rows; r++) {
      tn_ref left = tn_load_packed_left(t, TN_F32, r, k, 0, term);
      left = tn_loop_splat(b, left, t->tile->lanes);
      for (int v = 0; v < t->vectors; v++) {
        tn_add_product(b, TN_LOOP_FMA, left, right[v], t->sums[r][v]);
        // LLVM would move a whole step's loads ahead, which costs a seventh of the speed.
        tn_loop_hold(b, left, right[v], tn_loop_get(b, t->sums[r][v]));
      }
    }
  }
  tn_loop_end(b);
}
