// Nodes that combine many elements into one: folds, products and updates.
#include "ir/graph/build/internal.h"

static void check_fold(tn_builder *b, tn_op combine, const tn_value *x) {
  if (combine != TN_OP_NONE) tn_check_dtype(b, combine, x);
}

tn_value *tn_reduce(tn_builder *b, tn_op combine, tn_value *x, tn_axes axes) {
  check_fold(b, combine, x);
  if (!axes) return x;
  tn_type type = tn_type_of(x);
  for (int axis = 0; axis < type.rank; axis++)
    if (tn_axes_has(axes, axis)) type.dims[axis] = tn_extent(b, 1);
  return tn_emit(b, TN_OP_REDUCE, &x, 1, &(tn_attributes){.combine = combine, .axes = axes}, &type);
}

static tn_dim_list new_list(tn_builder *b, int count) {
  return (tn_dim_list){TN_NEW_ARRAY(b->graph->arena, const tn_dim *, count), count};
}

// Also writes each axis's number of positions to `extents`.
static tn_attributes sliding_attributes(tn_builder *b, const tn_sliding *axes, int count,
                                        const tn_dim **extents) {
  tn_attributes attributes = {
      .strides = new_list(b, count), .dilations = new_list(b, count), .pads = new_list(b, count)};
  for (int axis = 0; axis < count; axis++) {
    attributes.strides.items[axis] = axes[axis].stride;
    attributes.dilations.items[axis] = axes[axis].dilation;
    attributes.pads.items[axis] = axes[axis].pad;
    extents[axis] = axes[axis].count;
  }
  return attributes;
}

tn_value *tn_window(tn_builder *b, tn_op combine, tn_value *x, const tn_sliding *axes) {
  check_fold(b, combine, x);
  tn_type type = tn_type_of(x);
  tn_attributes attributes = sliding_attributes(b, axes, type.rank, type.dims);
  attributes.combine = combine;
  attributes.sizes = new_list(b, type.rank);
  for (int axis = 0; axis < type.rank; axis++) attributes.sizes.items[axis] = axes[axis].size;
  return tn_emit(b, TN_OP_WINDOW, &x, 1, &attributes, &type);
}

static tn_type batch_of(const tn_value *matrix) {
  tn_type batch = tn_type_of(matrix);
  batch.rank -= 2;
  return batch;
}

static tn_type with_matrix(tn_type batch, const tn_dim *rows, const tn_dim *columns) {
  batch.dims[batch.rank++] = rows;
  batch.dims[batch.rank++] = columns;
  return batch;
}

tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y) {
  tn_check_same_dtype(b, x, y);
  tn_check_dtype(b, TN_OP_MUL, x);
  if (x->type.rank < 2 || y->type.rank < 2) tn_refuse(b, "a matrix needs two axes");
  // The left operand takes the right one's name for the shared extent: that may be a weight.
  const tn_dim *depth = tn_size(y, y->type.rank - 2);
  x = tn_with_extent(b, x, x->type.rank - 1, depth,
                     "the left operand has {} columns, but the right one has {} rows");
  const tn_dim *rows = tn_size(x, x->type.rank - 2);
  const tn_dim *columns = tn_size(y, y->type.rank - 1);

  tn_type x_batch = batch_of(x);
  tn_type y_batch = batch_of(y);
  tn_type batch = tn_broadcast_shapes(b, &x_batch, &y_batch);
  tn_type left = with_matrix(batch, rows, depth);
  tn_type right = with_matrix(batch, depth, columns);
  tn_value *inputs[2];
  inputs[0] = tn_align_operand(b, x, &left);
  inputs[1] = tn_align_operand(b, y, &right);
  tn_type type = with_matrix(batch, rows, columns);
  return tn_emit(b, TN_OP_MATMUL, inputs, 2, NULL, &type);
}

tn_value *tn_conv(tn_builder *b, tn_value *x, tn_value *weights, const tn_sliding *axes,
                  int64_t groups) {
  tn_check_same_dtype(b, x, weights);
  tn_check_dtype(b, TN_OP_CONV, x);
  int last = x->type.rank - 1;
  if (last < 1 || weights->type.rank != x->type.rank)
    tn_refuse(b, "an input of rank %d does not fit weights of rank %d", x->type.rank,
              weights->type.rank);
  if (groups < 1) tn_refuse(b, "the number of groups must be positive");
  x = tn_with_extent(b, x, last, tn_dim_scale(tn_size(weights, last - 1), groups),
                     "the input has {} channels, but the weights take {}");
  const tn_dim *filters = tn_size(weights, last);
  tn_require(b, tn_dim_eq(tn_dim_mod(filters, tn_extent(b, groups)), tn_extent(b, 0)),
             "{} output channels do not divide into {} groups", filters, tn_extent(b, groups));

  tn_type type = tn_type_of(x);
  tn_attributes attributes = sliding_attributes(b, axes, last - 1, type.dims + 1);
  attributes.groups = groups;
  type.dims[last] = filters;
  return tn_emit(b, TN_OP_CONV, (tn_value *[]){x, weights}, 2, &attributes, &type);
}

tn_value *tn_scatter(tn_builder *b, tn_op combine, tn_value *base, tn_value *updates,
                     const tn_dim *const *map, tn_value *const *positions) {
  tn_check_same_dtype(b, base, updates);
  check_fold(b, combine, base);
  tn_type walked = tn_type_of(updates);
  tn_attributes attributes = {.map = tn_dim_list_of(b, map, base->type.rank), .combine = combine};
  tn_value *inputs[2 + TN_MAX_RANK] = {base, updates};
  int count = tn_align_positions(b, &walked, attributes.map, positions, inputs + 2);
  if (count) return tn_emit(b, TN_OP_SCATTER, inputs, 2 + count, &attributes, &base->type);

  // The primitive needs a position, which is 0 on an axis of its own.
  const tn_dim *longer[TN_MAX_RANK + 1] = {NULL};
  for (int axis = 0; axis < base->type.rank; axis++) longer[axis + 1] = map[axis];
  tn_value *zero = tn_scalar_int(b, TN_I64, 0);
  return tn_squeeze(b, tn_scatter(b, combine, tn_unsqueeze(b, base, 1), updates, longer, &zero), 1);
}

tn_value *tn_scan(tn_builder *b, tn_op combine, tn_value *x, int axis) {
  check_fold(b, combine, x);
  return tn_emit(b, TN_OP_SCAN, &x, 1, &(tn_attributes){.combine = combine, .axis = axis},
                 &x->type);
}
