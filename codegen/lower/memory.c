// Reading and writing memory, in whichever way the address moves across the lanes.
#include "codegen/elementwise.h"
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

// How far apart the lanes' positions are, or NULL if that varies.
static const tn_dim *lane_stride(const tn_lowering *l, const tn_dim *position) {
  if (l->lanes.count == 1) return tn_number(l, 0);
  return tn_lower_is_irregular(l, position) ? NULL : tn_dim_stride(position, l->lanes.lane);
}

static tn_ref first_address(tn_lowering *l, tn_dtype dtype, tn_ref pointer,
                            const tn_dim *position) {
  tn_ref offset = tn_lower_dim(l, tn_lower_first_lane(l, position));
  return tn_loop_offset(l->b, pointer, offset, tn_dtype_size(dtype));
}

// For an extent that may or may not be 1 at run time: a branch that always goes the same way.
static tn_ref load_or_broadcast(tn_lowering *l, tn_dtype dtype, tn_ref address,
                                const tn_dim *stride) {
  tn_loop_builder *b = l->b;
  tn_ref first = tn_loop_bits(b, dtype, 0);
  tn_ref element = tn_loop_variable(b, tn_loop_splat(b, first, l->lanes.count));
  tn_lower_if(l, tn_lower_condition(l, stride));
  tn_loop_set(b, element, tn_loop_load(b, dtype, l->lanes.count, address, l->lanes.mask));
  tn_lower_else(l);
  tn_loop_set(b, element, tn_loop_splat(b, tn_loop_load(b, dtype, 1, address, 0), l->lanes.count));
  tn_lower_end(l);
  return tn_loop_get(b, element);
}

tn_ref tn_lower_load(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position) {
  dtype = tn_register_dtype(dtype);
  position = tn_dim_cancel_remainders(tn_lower_in_lanes(l, position));
  const tn_dim *stride = lane_stride(l, position);
  if (!stride || tn_dim_range(stride).low < 0 || tn_dim_range(stride).high > 1) {
    l->irregular++;
    tn_ref offsets = tn_loop_splat(l->b, tn_lower_dim(l, position), l->lanes.count);
    return tn_loop_gather(l->b, dtype, pointer, offsets, l->lanes.mask);
  }
  tn_ref address = first_address(l, dtype, pointer, position);
  if (tn_dim_is(stride, 0)) return tn_loop_load(l->b, dtype, 1, address, 0);
  if (tn_dim_is(stride, 1))
    return tn_loop_load(l->b, dtype, l->lanes.count, address, l->lanes.mask);
  return load_or_broadcast(l, dtype, address, stride);
}

void tn_lower_store(tn_lowering *l, tn_ref pointer, const tn_dim *position, tn_ref element) {
  position = tn_dim_cancel_remainders(tn_lower_in_lanes(l, position));
  const tn_dim *stride = lane_stride(l, position);
  element = tn_loop_splat(l->b, element, l->lanes.count);
  if (l->lanes.count == 1 || (stride && tn_dim_is(stride, 1))) {
    tn_ref address = first_address(l, tn_loop_dtype(l->b, element), pointer, position);
    tn_loop_store(l->b, address, element, l->lanes.mask);
    return;
  }
  l->irregular++;
  tn_ref offsets = tn_loop_splat(l->b, tn_lower_dim(l, position), l->lanes.count);
  tn_loop_scatter(l->b, pointer, offsets, element, l->lanes.mask);
}

// Every buffer is dense today; this is the one place that assumes so.
static const tn_dim *position_in(const tn_lowering *l, const tn_value *value,
                                 const tn_dim *const *index) {
  return tn_index_flatten(l->graph->dims, value->type.dims, value->type.rank, index);
}

static tn_ref result_pointer(tn_lowering *l) {
  return tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_RESULT});
}

tn_ref tn_lower_load_result(tn_lowering *l, const tn_dim *const *index) {
  return tn_lower_load(l, l->root->type.dtype, result_pointer(l), position_in(l, l->root, index));
}

void tn_lower_store_result(tn_lowering *l, const tn_dim *const *index, tn_ref element) {
  tn_lower_store(l, result_pointer(l), position_in(l, l->root, index), element);
}

// The input whose memory `value` is, or -1.
static int input_behind(const tn_lowering *l, const tn_value *value) {
  for (int k = 0; k < l->inputs.count; k++)
    if (l->inputs.items[k] == value) return k;
  return tn_made_by(value, TN_OP_RESHAPE) ? input_behind(l, tn_node_input(value->node, 0)) : -1;
}

tn_place tn_lower_place(tn_lowering *l, const tn_value *value, const tn_dim *const *index) {
  int input = input_behind(l, value);
  if (input >= 0) {
    tn_ref pointer = tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_INPUT, .input = input});
    return (tn_place){pointer, position_in(l, value, index)};
  }
  if (!tn_made_by(value, TN_OP_REINDEX) || value->node->inputs.count > 1) return (tn_place){0};
  const tn_dim *read[TN_MAX_RANK];
  tn_index_apply(value->node->attributes.map, index, value->type.rank, read);
  return tn_lower_place(l, tn_node_input(value->node, 0), read);
}
