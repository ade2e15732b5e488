#include "codegen/emit/lanes.h"

enum { SIDE = TN_PANEL_WIDTH };

// The lanes whose partner at `distance` comes after them.
static tn_ref lower_lanes(tn_loop_builder *b, int distance) {
  tn_ref bit = tn_loop_binary(b, TN_LOOP_AND, tn_loop_ramp(b, TN_I32, SIDE),
                              tn_loop_bits(b, TN_I32, distance));
  return tn_loop_binary(b, TN_LOOP_EQ, bit, tn_loop_bits(b, TN_I32, 0));
}

tn_ref tn_sum_lanes_together(tn_loop_builder *b, tn_ref *vectors, int count) {
  for (int distance = SIDE / 2; distance > 0; distance /= 2) {
    tn_ref is_low = lower_lanes(b, distance);
    int pairs = count / 2;
    for (int k = 0; k < (pairs ? pairs : 1); k++) {
      tn_ref x = vectors[k], y = vectors[k + pairs];
      tn_ref own = pairs ? tn_loop_select(b, is_low, x, y) : x,
             other = pairs ? tn_loop_select(b, is_low, y, x) : x;
      vectors[k] = tn_loop_binary(b, TN_LOOP_ADD, own, tn_loop_swap(b, other, distance));
    }
    count = pairs;
  }
  return vectors[0];
}

// Swaps the off-diagonal quarters, then theirs, and so on down to single elements.
void tn_transpose_square(tn_lowering *l, tn_dtype dtype, tn_ref square) {
  tn_loop_builder *b = l->b;
  tn_ref lines[SIDE];
  tn_ref addresses[SIDE];
  for (int k = 0; k < SIDE; k++) {
    addresses[k] = tn_loop_offset(b, square, tn_loop_int(b, k), SIDE * tn_dtype_size(dtype));
    lines[k] = tn_loop_load(b, dtype, SIDE, addresses[k], 0);
  }
  for (int distance = SIDE / 2; distance > 0; distance /= 2) {
    tn_ref is_low = lower_lanes(b, distance);
    for (int k = 0; k < SIDE; k++) {
      if (k & distance) continue;
      tn_ref upper = lines[k];
      tn_ref lower = lines[k + distance];
      lines[k] = tn_loop_select(b, is_low, upper, tn_loop_swap(b, lower, distance));
      lines[k + distance] = tn_loop_select(b, is_low, tn_loop_swap(b, upper, distance), lower);
    }
  }
  for (int k = 0; k < SIDE; k++) tn_loop_store(b, addresses[k], lines[k], 0);
}
