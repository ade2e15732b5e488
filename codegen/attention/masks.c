// The keys that a task takes under a block mask.
#include "codegen/attention/attention.h"

static const tn_dim *mask_block_size(const tn_attention *a) {
  return a->form.block_mask->attributes.sizes.items[0];
}

static const tn_dim *mask_block_count(const tn_attention *a) {
  return tn_dim_ceil_div(a->box.size[a->box.rank - 1], mask_block_size(a));
}

void tn_find_wanted_blocks(tn_attention *a) {
  tn_lowering *l = a->l;
  const tn_value *blocks = tn_node_input(a->form.block_mask, 1);
  const tn_dim *count = mask_block_count(a);
  a->wanted = tn_lower_scratch(l, tn_reserve_scratch(l, count));
  for (tn_sweep s = tn_sweep_all(count, TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    tn_ref any =
        tn_loop_variable(l->b, tn_loop_splat(l->b, tn_loop_bits(l->b, TN_BOOL, 0), s.lanes));
    tn_for_each_query(a);
    a->index[a->box.rank - 1] = s.index;
    tn_loop_set(
        l->b, any,
        tn_loop_binary(l->b, TN_LOOP_OR, tn_loop_get(l->b, any), tn_query_element(a, blocks)));
    tn_lower_end(l);
    tn_lower_store(l, a->wanted, s.index, tn_loop_get(l->b, any));
  }
}

void tn_narrow_to_wanted(const tn_attention *a, const tn_dim **begin, const tn_dim **end) {
  tn_lowering *l = a->l;
  tn_loop_builder *b = l->b;
  const tn_dim *size = mask_block_size(a), *count = mask_block_count(a),
               *bound = tn_dim_offset(count, 1);
  tn_ref first = tn_loop_variable(b, tn_lower_dim(l, count)),
         after = tn_loop_variable(b, tn_loop_int(b, 0));
  const tn_dim *block =
      tn_lower_for(l, count, tn_dim_div(*begin, size), tn_dim_ceil_div(*end, size));
  tn_lower_if(l, tn_lower_load(l, TN_BOOL, a->wanted, block));
  tn_loop_set(b, first,
              tn_loop_binary(b, TN_LOOP_MIN, tn_loop_get(b, first), tn_lower_dim(l, block)));
  tn_loop_set(b, after, tn_lower_dim(l, tn_dim_offset(block, 1)));
  tn_lower_end(l);
  tn_lower_end(l);
  const tn_dim *low = tn_dim_mul(tn_lower_counter(l, bound, tn_loop_get(b, first)), size);
  const tn_dim *high = tn_dim_mul(tn_lower_counter(l, bound, tn_loop_get(b, after)), size);
  int columns = a->plan->stages.items[0].nr;
  const tn_dim *keys = tn_dim_offset(a->box.size[a->box.rank - 1], 1);
  const tn_dim *tile =
      tn_lower_named(l, keys, tn_dim_div(tn_dim_max(low, *begin), tn_number(l, columns)));
  *begin = tn_dim_scale(tile, columns);
  high = tn_dim_scale(tn_dim_ceil_div(high, tn_number(l, TN_PANEL_WIDTH)), TN_PANEL_WIDTH);
  *end = tn_lower_named(l, keys, tn_dim_min(high, *end));
}
