// Reading and writing memory, in whichever way the address moves across the lanes.
#include "codegen/emit/elementwise.h"
#include "codegen/emit/shuffles.h"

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

static void prefetch_lanes(tn_lowering *l, tn_dtype dtype, tn_ref address) {
  int size = tn_dtype_size(dtype);
  for (int lane = 0; lane < l->lanes.count; lane += TN_CACHE_LINE / size)
    (l->only_prefetches ? tn_loop_prefetch_near : tn_loop_prefetch)(
        l->b, tn_loop_offset(l->b, address, tn_loop_int(l->b, lane), size));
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

// Scalar loads a fixed distance apart. A gather would make a vector of addresses and take it apart
// again, so that is left for when some lane is off.
static tn_ref load_strided(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position,
                           const tn_dim *stride) {
  tn_loop_builder *b = l->b;
  int lanes = l->lanes.count;
  tn_ref vector = tn_loop_splat(b, tn_loop_bits(b, dtype, 0), lanes);
  tn_ref result = tn_loop_variable(b, vector);
  if (l->lanes.mask) {
    tn_lower_if(l, tn_loop_any(b, tn_loop_unary(b, TN_LOOP_NOT, l->lanes.mask)));
    tn_loop_set(b, result,
                tn_loop_gather(b, dtype, pointer, tn_lower_dim(l, position), l->lanes.mask));
    tn_lower_else(l);
  }
  tn_ref address = first_address(l, dtype, pointer, position);
  for (int lane = 0; lane < lanes; lane++) {
    vector = tn_loop_insert(b, vector, tn_loop_load(b, dtype, 1, address, 0), lane);
    address = tn_loop_offset(b, address, tn_lower_dim(l, stride), tn_dtype_size(dtype));
  }
  tn_loop_set(b, result, vector);
  if (l->lanes.mask) tn_lower_end(l);
  return tn_loop_get(b, result);
}

static tn_ref load_apart(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position,
                         const tn_dim *stride) {
  bool is_gathered = tn_lower_is_irregular(l, position);
  tn_ref vector = (is_gathered ? tn_gather_nearby : tn_load_shuffled)(l, dtype, pointer, position);
  l->hurdles.irregular += is_gathered || !vector;
  if (vector) return vector;
  if (stride) return load_strided(l, dtype, pointer, position, stride);
  tn_ref offsets = tn_loop_splat(l->b, tn_lower_dim(l, position), l->lanes.count);
  return tn_loop_gather(l->b, dtype, pointer, offsets, l->lanes.mask);
}

tn_ref tn_lower_load(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position) {
  dtype = tn_register_dtype(dtype);
  position = tn_dim_cancel_remainders(tn_lower_in_lanes(l, position));
  const tn_dim *stride = lane_stride(l, position);
  if (!stride || tn_dim_range(stride).low < 0 || tn_dim_range(stride).high > 1)
    return load_apart(l, dtype, pointer, position, stride);
  tn_ref address = first_address(l, dtype, pointer, position);
  if (tn_dim_is(stride, 0)) return tn_loop_load(l->b, dtype, 1, address, 0);
  if (l->only_prefetches) prefetch_lanes(l, dtype, address);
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
  l->hurdles.irregular++;
  tn_ref offsets = tn_loop_splat(l->b, tn_lower_dim(l, position), l->lanes.count);
  tn_loop_scatter(l->b, pointer, offsets, element, l->lanes.mask);
}

// ---- Views

const tn_dim *tn_reserve_scratch(tn_lowering *l, const tn_dim *bytes) {
  const tn_dim *offset = l->scratch_used;
  const tn_dim *lines = tn_dim_ceil_div(bytes, tn_number(l, TN_CACHE_LINE));
  l->scratch_used = tn_dim_add(offset, tn_dim_scale(lines, TN_CACHE_LINE));
  return offset;
}

tn_ref tn_lower_scratch(tn_lowering *l, const tn_dim *offset) {
  return tn_loop_offset(l->b, tn_loop_leaf(l->b, TN_LOOP_SCRATCH, 0), tn_lower_dim(l, offset), 1);
}

tn_ref tn_lower_progress(tn_lowering *l) {
  const tn_dim *offset = tn_reserve_scratch(l, tn_number(l, sizeof(int64_t)));
  tn_ref word = tn_lower_scratch(l, offset);
  if (tn_dim_is(offset, 0) && !l->is_stage) {
    l->launch.resumes = true;
  } else {
    tn_loop_store(l->b, word, tn_loop_int(l->b, 0), 0);
  }
  return word;
}

tn_ref tn_lower_zeros(tn_lowering *l, int64_t bytes) {
  return tn_lower_argument(l, (tn_argument){TN_ARGUMENT_DATA, .bytes = bytes});
}

static tn_ref start_of(tn_lowering *l, const tn_view *view) {
  return view->scratch_offset ? tn_lower_scratch(l, view->scratch_offset)
                              : tn_lower_argument(l, view->address);
}

tn_ref tn_lower_address(tn_lowering *l, tn_dtype dtype, tn_location location) {
  return first_address(l, dtype, start_of(l, location.view), location.position);
}

// Of a row that a sweep gathers from, the share that goes with the current vector. `location` is
// where the row starts. There is none if most of the row's lines would not be read.
static void prefetch_share(tn_lowering *l, tn_dtype dtype, tn_location location,
                           const tn_dim *length) {
  const tn_dim *line = tn_number(l, TN_CACHE_LINE / tn_dtype_size(dtype));
  const tn_dim *gathers = l->lanes.index->args[0], *lanes = tn_number(l, l->lanes.count);
  const tn_dim *lines = tn_dim_ceil_div(length, line);
  const tn_dim *share = tn_dim_mul(tn_dim_le(lines, gathers),
                                   tn_dim_ceil_div(lines, tn_dim_ceil_div(gathers, lanes)));
  const tn_dim *number = tn_dim_add(tn_dim_mul(l->lanes.block, share), tn_lower_for_all(l, share));
  location.position = tn_dim_add(location.position, tn_dim_mul(number, line));
  tn_loop_prefetch(l->b, tn_lower_address(l, dtype, location));
  tn_lower_end(l);
}

static void look_ahead(tn_lowering *l, tn_dtype dtype, tn_location location) {
  if (!l->lookahead.index || location.view->scratch_offset) return;
  const tn_dim *position = tn_dim_cancel_remainders(tn_lower_in_lanes(l, location.position));
  const tn_dim *stride = tn_dim_stride(position, l->lookahead.index);
  if (!stride || tn_dim_is(stride, 0)) return;
  const tn_dim *times = l->lookahead.times ? l->lookahead.times : tn_number(l, 1);
  stride = tn_dim_mul(stride, times);
  location.position = tn_dim_add(position, tn_dim_scale(stride, l->lookahead.steps));
  if (!tn_lower_is_irregular(l, position)) {
    if (l->lookahead.only_gathers) return;
    tn_within ahead = tn_lower_within(l, tn_dim_lt(tn_number(l, 0), times));
    prefetch_lanes(l, dtype, tn_lower_address(l, dtype, location));
    tn_lower_end_within(l, ahead);
    return;
  }
  const tn_dim *index = l->lookahead.only_gathers ? tn_gathered_index(l, position) : NULL;
  if (!index) return;
  location.position = tn_dim_sub(location.position, index);
  prefetch_share(l, dtype, location, index->args[0]);
}

tn_ref tn_lower_load_input(tn_lowering *l, tn_dtype dtype, tn_location location) {
  look_ahead(l, dtype, location);
  return tn_lower_load(l, dtype, start_of(l, location.view), location.position);
}

tn_ref tn_lower_load_result(tn_lowering *l, const tn_dim *const *index) {
  tn_location location = tn_locate_result(l->frame, index);
  return tn_lower_load(l, l->root->type.dtype, start_of(l, location.view), location.position);
}

void tn_lower_store_result(tn_lowering *l, const tn_dim *const *index, tn_ref element) {
  tn_location location = tn_locate_result(l->frame, index);
  look_ahead(l, l->root->type.dtype, location);
  tn_lower_store(l, start_of(l, location.view), location.position, element);
}

static tn_location locate_neighbour(tn_lowering *l, const tn_dim *const *index, int distance) {
  int last = l->root->type.rank - 1;
  const tn_dim *moved[TN_MAX_RANK];
  for (int axis = 0; axis <= last; axis++)
    moved[axis] = axis < last ? index[axis] : tn_dim_offset(index[axis], distance);
  return tn_locate_result(l->frame, moved);
}

void tn_lower_store_neighbours(tn_lowering *l, const tn_dim *const *index, const tn_ref *elements,
                               int count) {
  tn_location first = tn_locate_result(l->frame, index);
  const tn_dim *position = tn_dim_cancel_remainders(tn_lower_in_lanes(l, first.position));
  const tn_dim *stride = lane_stride(l, position);
  bool is_dense = stride && tn_dim_is(stride, count);
  for (int k = 1; k < count && is_dense; k++)
    is_dense = locate_neighbour(l, index, k).position == tn_dim_offset(first.position, k);
  tn_ref start = start_of(l, first.view);
  if (is_dense &&
      tn_store_interleaved(l, first_address(l, tn_loop_dtype(l->b, elements[0]), start, position),
                           elements, count))
    return;
  for (int k = 0; k < count; k++)
    tn_lower_store(l, start, locate_neighbour(l, index, k).position, elements[k]);
}
