// The micro-kernels for int8 and bfloat16. A step of k takes one 32-bit lane of each column, which
// is a single instruction where the target has a dot product, and two otherwise.
#include <stdlib.h>

#include "codegen/gemm/microkernel.h"
#include "codegen/gemm/packing.h"

// 0 2 | 1 3
tn_ref tn_evens_first(tn_loop_builder *b, const tn_contraction *c, tn_ref terms) {
  (void)c;
  return tn_exchange_lane_bits(b, terms, 0, 1);
}

tn_ref tn_widen_bfloats(tn_loop_builder *b, tn_ref pairs, int instruction) {
  pairs = instruction ? tn_loop_binary(b, TN_LOOP_AND, pairs, tn_loop_bits(b, TN_I32, 0xffff0000))
                      : tn_loop_binary(b, TN_LOOP_SHL, pairs, tn_loop_bits(b, TN_I32, 16));
  return tn_loop_bitcast(b, pairs, TN_F32);
}

// Whether the weights are constants of which no two neighbours, times any bytes, add up to more
// than an i16 holds. Weights of 7 bits never do.
bool tn_has_small_pairs(const tn_contraction *c, int lanes) {
  enum { LARGEST_SUM = -INT16_MIN / UINT8_MAX, BLOCK = TN_PANEL_WIDTH * TN_LANE_BYTES };
  (void)lanes;
  const tn_value *panels = tn_node_input(c->node, 1);
  const int8_t *weights = tn_constant_elements(c->frame, panels);
  if (!weights) return false;
  for (const int8_t *end = weights + tn_type_static_count(&panels->type); weights < end;
       weights += BLOCK) {
    int saturates = 0;
    for (int k = 0; k < BLOCK; k += 2) saturates |= abs(weights[k] + weights[k + 1]) > LARGEST_SUM;
    if (saturates) return false;
  }
  return true;
}

// `shifts` is NULL, or sums what was lost by packing each byte as itself less 128.
static void emit_instruction(const tn_tile_sums *t, tn_ref k, int offset, int instruction,
                             const tn_ref *shifts) {
  tn_loop_builder *b = t->l->b;
  const tn_microkernel *m = t->microkernel;
  tn_loop_op op = m->steps[instruction];
  tn_ref right[TN_MAX_TILE_VECTORS];  // Loaded for each instruction, for want of registers.
  for (int v = 0; v < t->vectors; v++) {
    right[v] = tn_load_from_panels(t, t->panels, TN_I32, k, offset, v);
    if (m->unpack) right[v] = m->unpack(b, right[v], instruction);
  }
  for (int r = 0; r < t->rows; r++) {
    tn_ref left =
        tn_load_packed_left(t, m->lhs == TN_F32 ? TN_F32 : TN_I32, r, k, offset, instruction);
    for (int v = 0; v < t->vectors; v++) tn_add_product(b, op, left, right[v], t->sums[r][v]);
  }
  for (int v = 0; shifts && v < t->vectors; v++)
    tn_add_product(b, op, tn_loop_bits(b, TN_I32, 0x80808080), right[v], shifts[v]);
}

static void emit_steps(const tn_tile_sums *t, const tn_dim *begin, const tn_dim *end, int unroll,
                       const tn_ref *shifts) {
  if (begin == end) return;
  const tn_loop_op *steps = t->microkernel->steps;
  tn_ref first = tn_lower_dim(t->l, begin);
  tn_ref k = tn_loop_for(t->l->b, first, tn_lower_dim(t->l, end), unroll);
  tn_prefetch_panels(t, unroll);
  for (int offset = 0; offset < unroll; offset++)
    for (int instruction = 0; instruction < (steps[1] ? 2 : 1); instruction++)
      emit_instruction(t, k, offset, instruction, shifts);
  tn_loop_end(t->l->b);
}

void tn_sum_dots(tn_tile_sums *t) {
  tn_lowering *l = t->l;
  tn_loop_builder *b = l->b;
  bool is_shifted = t->microkernel->shifts_lhs;
  tn_ref shifts[TN_MAX_TILE_VECTORS];
  for (int v = 0; is_shifted && v < t->vectors; v++)
    shifts[v] = tn_loop_variable(b, tn_loop_get(b, t->sums[0][v]));

  int unroll = t->microkernel->steps[1] ? 1 : TN_GEMM_UNROLL;
  const tn_dim *unrolled = tn_dim_scale(tn_dim_div(t->c->depth, tn_number(l, unroll)), unroll);
  emit_steps(t, tn_number(l, 0), unrolled, unroll, is_shifted ? shifts : NULL);
  emit_steps(t, unrolled, t->c->depth, 1, is_shifted ? shifts : NULL);

  for (int r = 0; is_shifted && r < t->rows; r++) {
    for (int v = 0; v < t->vectors; v++) {
      tn_ref sum = tn_loop_get(b, t->sums[r][v]);
      tn_loop_set(b, t->sums[r][v], tn_loop_binary(b, TN_LOOP_SUB, sum, tn_loop_get(b, shifts[v])));
    }
  }
}
