// A convolution's operands, as its int8 form wants them. Folding rearranges the weights.
#include "ir/analysis/index_map.h"
#include "passes/precision/int8.h"
#include "plan/int8.h"

// x with at least one more element along its last axis, so that it has `extent`.
static tn_value *with_more_channels(tn_builder *b, tn_value *x, const tn_dim *extent) {
  tn_type shape = tn_type_of(x);
  shape.dims[shape.rank - 1] = extent;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  return tn_reindex(b, x, &shape, map, tn_scalar_like(b, x, 0));
}

// w[taps..., c, groups * merged * o]  =>  w[taps..., merged * c, groups, merged * o], which has the
// merged groups along its diagonal.
static tn_value *merge_groups(tn_builder *b, tn_value *w, tn_int8_form form) {
  tn_type split = tn_type_of(w);
  int depth = split.rank - 2;
  int64_t channels = split.dims[depth]->value, merged = form.channels / channels;
  split.rank += 2;
  split.dims[depth + 1] = tn_extent(b, form.groups);
  split.dims[depth + 2] = tn_extent(b, merged);
  split.dims[depth + 3] = tn_extent(b, form.filters / merged);
  tn_type shape = split;
  shape.dims[depth] = tn_extent(b, form.channels);
  if (merged > 1) {
    const tn_dim *map[TN_MAX_RANK];
    tn_type_indices(&shape, map);
    map[depth] = tn_dim_sub(map[depth], tn_dim_scale(map[depth + 2], channels));
    w = tn_reindex(b, tn_emit_reshape(b, w, &split), &shape, map, tn_scalar_like(b, w, 0));
  }
  shape.rank--;
  shape.dims[depth + 2] = tn_extent(b, form.filters);
  return tn_emit_reshape(b, w, &shape);
}

// From that to [groups, panel, taps..., step, TN_PANEL_WIDTH, TN_LANE_BYTES].
static tn_value *interleave(tn_builder *b, tn_value *w, const tn_dim *steps) {
  int depth = w->type.rank - 3;
  const tn_dim *width = tn_extent(b, TN_PANEL_WIDTH);
  tn_type shape = {.rank = depth + 5,
                   .dims = {tn_size(w, depth + 1), tn_dim_ceil_div(tn_size(w, depth + 2), width)}};
  for (int axis = 0; axis < depth; axis++) shape.dims[2 + axis] = tn_size(w, axis);
  shape.dims[depth + 2] = steps;
  shape.dims[depth + 3] = width;
  shape.dims[depth + 4] = tn_extent(b, TN_LANE_BYTES);
  const tn_dim *at[TN_MAX_RANK], *map[TN_MAX_RANK];
  tn_type_indices(&shape, at);
  for (int axis = 0; axis < depth; axis++) map[axis] = at[2 + axis];
  map[depth] = tn_dim_add(tn_dim_scale(at[depth + 2], TN_LANE_BYTES), at[depth + 4]);
  map[depth + 1] = at[0];
  map[depth + 2] = tn_dim_add(tn_dim_mul(at[1], width), at[depth + 3]);
  return tn_reindex(b, w, &shape, map, tn_scalar_like(b, w, 0));
}

tn_value *tn_convolve_in_int8(tn_builder *b, const tn_node *conv, tn_value *x, tn_value *fill,
                              tn_value *w) {
  tn_int8_form form = tn_int8_form_of(conv);
  const tn_attributes *own = &conv->attributes;
  tn_attributes attributes = {.strides = own->strides,
                              .dilations = own->dilations,
                              .pads = own->pads,
                              .groups = form.groups};
  if (!form.is_depthwise) {
    const tn_dim *steps = tn_extent(b, (form.channels + TN_LANE_BYTES - 1) / TN_LANE_BYTES);
    if (form.channels % TN_LANE_BYTES)  // There is only one group then.
      x = with_more_channels(b, x, tn_dim_scale(steps, TN_LANE_BYTES));
    w = interleave(b, merge_groups(b, w, form), steps);
    attributes.packed = attributes.interleaved = true;
  }
  tn_type type = tn_node_result(conv)->type;
  type.dtype = TN_I32;
  return tn_emit(b, TN_OP_CONV, (tn_value *[]){x, w, fill}, 3, &attributes, &type);
}
