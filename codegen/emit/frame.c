#include "codegen/emit/frame.h"

#include "ir/analysis/index_map.h"
#include "ir/graph/kv_cache.h"
#include "ir/graph/memory_plan.h"

static tn_dims *pool_of(const tn_value *value) {
  return value->region->graph->dims;
}

// A placed value's origin is part of its address, so that kernels can be shared.
static tn_view view_of(const tn_value *value, tn_argument_kind kind, int number) {
  tn_view view = {.address = {.kind = kind, .number = number}};
  if (tn_made_by(value, TN_OP_CONST)) view.constant = value->node->attributes.data;
  tn_placement place = tn_placement_of(value);
  const tn_type *whole = &place.whole->type;
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&value->type, index);
  if (tn_kv_cache_of(value)) {
    view.position = tn_kv_cache_position(value, index);
  } else if (place.whole != value || place.skew) {
    view.position = tn_dim_add(tn_index_flatten(pool_of(value), whole->dims, whole->rank, index),
                               tn_dim_scale(index[0], place.skew));
  }
  return view;
}

tn_view tn_scratch_view(const tn_dim *offset, const tn_type *type, const tn_box *box,
                        const tn_dim *row_stride) {
  const tn_dim *index[TN_MAX_RANK];
  tn_box stored = *box;
  tn_type_indices(type, index);
  for (int axis = 0; axis < type->rank; axis++)
    index[axis] = tn_dim_is(box->size[axis], 1) ? tn_dim_constant(offset->pool, 0)
                                                : tn_dim_sub(index[axis], box->origin[axis]);
  if (type->rank) stored.size[type->rank - 1] = row_stride;
  return (tn_view){.scratch_offset = offset,
                   .position = tn_index_flatten(offset->pool, stored.size, type->rank, index)};
}

static tn_frame *new_frame(tn_arena *arena, const tn_node *node) {
  tn_frame *frame = TN_NEW(arena, tn_frame);
  frame->node = node;
  frame->body = tn_kernel_body_of(&frame->node);
  frame->inputs = TN_NEW_ARRAY(arena, tn_view, node->inputs.count);
  frame->results = TN_NEW_ARRAY(arena, tn_view, node->results.count);
  return frame;
}

tn_frame *tn_frame_of(tn_arena *arena, const tn_node *node) {
  tn_frame *frame = new_frame(arena, node);
  for (int k = 0; k < node->inputs.count; k++)
    frame->inputs[k] = view_of(tn_node_input(node, k), TN_ARGUMENT_INPUT, k);
  for (int k = 0; k < node->results.count; k++)
    frame->results[k] = view_of(node->results.items[k], TN_ARGUMENT_RESULT, k);
  return frame;
}

tn_frame *tn_inner_frame(tn_arena *arena, const tn_frame *outer, int position) {
  const tn_region *region = outer->node->regions[0];
  const tn_node *node = region->nodes.items[position];
  tn_frame *frame = new_frame(arena, node);
  for (int k = 0; k < node->inputs.count; k++)
    for (int input = 0; input < region->parameters.count; input++)
      if (region->parameters.items[input] == tn_node_input(node, k))
        frame->inputs[k] = outer->inputs[input];
  for (int k = 0; k < region->results.count; k++)
    if (region->results.items[k]->node == node) frame->results[0] = outer->results[k];
  return frame;
}

// ---- Elements

static tn_location locate_in(const tn_view *view, const tn_value *value,
                             const tn_dim *const *index) {
  const tn_type *type = &value->type;
  if (!view->position)
    return (tn_location){view, tn_index_flatten(pool_of(value), type->dims, type->rank, index)};
  return (tn_location){
      view, tn_dim_cancel_remainders(tn_dim_substitute(view->position, index, type->rank))};
}

static const tn_view *input_view(const tn_frame *frame, const tn_value *value) {
  for (int k = 0; k < frame->body.inputs.count; k++)
    if (frame->body.inputs.items[k] == value) return &frame->inputs[k];
  return NULL;
}

bool tn_is_input(const tn_frame *frame, const tn_value *value) {
  return input_view(frame, value) != NULL;
}

tn_location tn_locate(const tn_frame *frame, const tn_value *value, const tn_dim *const *index) {
  const tn_value *source = value;
  const tn_view *view = input_view(frame, source);
  while (!view && tn_made_by(source, TN_OP_RESHAPE))
    view = input_view(frame, source = tn_node_input(source->node, 0));
  const tn_dim *read[TN_MAX_RANK];
  if (view && (source == value || !view->position)) return locate_in(view, value, index);
  if (view) {
    tn_index_reshape(&value->type, index, &source->type, read);
    return locate_in(view, source, read);
  }
  if (!tn_made_by(value, TN_OP_REINDEX) || value->node->inputs.count > 1) return (tn_location){0};
  tn_index_apply(value->node->attributes.map, index, value->type.rank, read);
  return tn_locate(frame, tn_node_input(value->node, 0), read);
}

const void *tn_constant_elements(const tn_frame *frame, const tn_value *value) {
  const tn_view *view = input_view(frame, value);
  return view ? view->constant : NULL;
}

tn_location tn_locate_result(const tn_frame *frame, const tn_dim *const *index) {
  return locate_in(frame->results, frame->body.result, index);
}

const tn_dim *tn_stride_of(const tn_frame *frame, const tn_value *value, int axis) {
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&value->type, index);
  tn_location location = tn_locate(frame, value, index);
  const tn_dim *stride = location.view ? tn_dim_stride(location.position, index[axis]) : NULL;
  return stride && !stride->has_index ? stride : NULL;
}

bool tn_is_dense_from(const tn_frame *frame, const tn_value *value, int first) {
  const tn_dim *dense = tn_dim_constant(pool_of(value), 1);
  for (int axis = value->type.rank - 1; axis >= first; axis--) {
    const tn_dim *stride = tn_stride_of(frame, value, axis);
    if (!stride || (stride != dense && tn_dim_range(value->type.dims[axis]).high > 1)) return false;
    dense = tn_dim_mul(dense, value->type.dims[axis]);
  }
  return true;
}
