#include "ir/graph/build/rounding.h"

tn_value *tn_round_to_int8(tn_builder *b, tn_value *x, const tn_dim *block) {
  int last = x->type.rank - 1;
  const tn_dim *length = tn_size(x, last);
  tn_type blocks = tn_type_of(x), each = blocks;
  blocks.dims[last] = each.dims[last] = tn_dim_ceil_div(length, block);
  blocks.dims[blocks.rank++] = block;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&blocks, map);
  map[last] = tn_dim_add(tn_dim_mul(map[last], block), map[last + 1]);
  tn_value *sizes = tn_abs(b, tn_reindex(b, x, &blocks, map, tn_scalar_like(b, x, 0)));
  tn_value *scales =
      tn_div(b, tn_reduce(b, TN_OP_MAX, sizes, 1U << (last + 1)), tn_scalar_like(b, x, INT8_MAX));
  scales = tn_repeat_blocks(b, tn_reshape(b, scales, &each), last, block, length);
  // A block of zeros gives NaN here, which the cast makes 0.
  tn_value *steps = tn_cast(b, tn_unary(b, TN_OP_ROUND, tn_div(b, x, scales)), TN_I8);
  return tn_mul(b, tn_cast(b, steps, TN_F32), scales);
}
