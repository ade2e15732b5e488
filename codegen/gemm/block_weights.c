// The micro-kernels that multiply rows of float32 by weights of 2, 4 or 8 bits, with a scale for
// each block of them. The weights stay packed in memory, several to a 32-bit lane:
//
//   one row    weights widened in registers, and the block's sum scaled
//   many rows  the tile's panels are widened into scratch memory, once for all the rows
#include "codegen/gemm/block_weights.h"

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

tn_ref tn_load_block_scales(const tn_tile_sums *t, tn_ref block, int v) {
  tn_dtype dtype = t->c->interleaved.scales->type.dtype;
  return tn_lower_widened(t->l, dtype, tn_load_from_panels(t, t->tile->scales, dtype, block, 0, v));
}

tn_ref tn_load_block_zeros(const tn_tile_sums *t, tn_ref block, int v) {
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
  return tn_loop_binary(t->l->b, TN_LOOP_SUB, tn_load_block_zeros(t, block, v), middle);
}

tn_ref tn_for_each_block(const tn_tile_sums *t) {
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

int tn_block_unroll(const tn_tile_sums *t, int most) {
  while (steps_in_block(t) % most) most--;
  return most;
}

// One row reads the panels as a single stream, and asks for each line well before it gets there.
void tn_prefetch_block_steps(const tn_tile_sums *t, tn_ref k, int steps) {
  enum { LINE = TN_PANEL_WIDTH * TN_LANE_BYTES };
  tn_loop_builder *b = t->l->b;
  tn_prefetch_panels(t, steps);
  for (int step = 0; t->tile->plan->mr == 1 && step < steps; step++)
    tn_loop_prefetch(b, tn_loop_offset(b, tn_loop_offset(b, t->panels[0], k, LINE),
                                       tn_loop_int(b, TN_GEMV_LINES_AHEAD + step), LINE));
}

tn_ref tn_for_steps_of_block(const tn_tile_sums *t, tn_ref block, int unroll) {
  tn_loop_builder *b = t->l->b;
  tn_ref count = tn_loop_int(b, steps_in_block(t));
  tn_ref within = tn_loop_for(b, tn_loop_int(b, 0), count, unroll);
  return tn_loop_binary(b, TN_LOOP_ADD, tn_loop_binary(b, TN_LOOP_MUL, block, count), within);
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
  tn_ref block = tn_for_each_block(t), zeros[TN_MAX_TILE_VECTORS];
  tn_clear_sums(&in_parts, TN_F32, parts);
  for (int v = 0; v < t->vectors; v++) zeros[v] = centered_zeros(t, block, v);
  int unroll = tn_block_unroll(t, 2);
  tn_ref k = tn_for_steps_of_block(t, block, unroll);
  tn_prefetch_block_steps(t, k, unroll);
  for (int offset = 0; offset < unroll; offset++)
    multiply_step(t, parts, in_parts.rows, zeros, k, offset);
  tn_loop_end(b);
  for (int v = 0; v < t->vectors; v++) {
    tn_ref sum = tn_loop_get(b, parts[0][v]);
    for (int part = 1; part < in_parts.rows; part++)
      sum = tn_loop_binary(b, TN_LOOP_ADD, sum, tn_loop_get(b, parts[part][v]));
    tn_add_product(b, TN_LOOP_FMA, sum, tn_load_block_scales(t, block, v), t->sums[0][v]);
  }
  tn_loop_end(b);
}

// ---- Many rows

void tn_reserve_unpacked_panels(tn_lowering *l, const tn_tile *tile, int rows,
                                tn_ref panels[TN_MAX_TILE_PANELS]) {
  const tn_dim *bytes =
      tn_dim_scale(tile->contraction->depth, (int64_t)rows * TN_PANEL_WIDTH * TN_LANE_BYTES);
  panels[0] = tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(bytes, tile->panel_count)));
  for (int p = 1; p < tile->panel_count; p++)
    panels[p] = tn_loop_offset(l->b, panels[p - 1], tn_lower_dim(l, bytes), 1);
}

void tn_widen_panels(tn_lowering *l, tn_tile *tile) {
  tn_loop_builder *b = l->b;
  const tn_contraction *c = tile->contraction;
  int terms = c->interleaved.terms;
  tn_tile_sums t = {l, tile, c, .vectors = tile->panel_count * TN_PANEL_WIDTH / tile->lanes};
  tn_ref widened[TN_MAX_TILE_PANELS] = {0};
  tn_reserve_unpacked_panels(l, tile, terms, widened);

  tn_ref block = tn_for_each_block(&t);
  for (int v = 0; v < t.vectors; v++) {
    tn_ref scales = tn_load_block_scales(&t, block, v), zeros = centered_zeros(&t, block, v);
    tn_ref k = tn_for_steps_of_block(&t, block, 1);
    tn_ref packed = tn_load_from_panels(&t, tile->panels, TN_I32, k, 0, v);
    tn_ref first = tn_loop_binary(b, TN_LOOP_MUL, k, tn_loop_int(b, terms));
    for (int term = 0; term < terms; term++)
      tn_loop_store(b, tn_place_in_panels(&t, widened, TN_F32, first, term, v),
                    tn_loop_binary(b, TN_LOOP_MUL, steps_of(&t, packed, term, zeros), scales), 0);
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
