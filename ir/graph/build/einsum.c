// For each pair, the labels that both have are batch axes if something later needs them, and are
// contracted if not; the others become the rows and the columns.
#include "ir/graph/build/einsum.h"

#include "ir/graph/build/internal.h"

void tn_add_label(tn_builder *b, tn_factor *factor, int label) {
  tn_check_rank(b, factor->rank + 1);
  factor->labels[factor->rank++] = label;
  factor->repeated |= factor->set & (UINT64_C(1) << label);
  factor->set |= UINT64_C(1) << label;
}

int tn_axis_of_label(const tn_factor *factor, int label) {
  int axis = 0;
  while (factor->labels[axis] != label) axis++;
  return axis;
}

// Adds the labels of `from` that are in `set`, in the order that they have there.
static void add_labels_of(tn_builder *b, tn_factor *t, const tn_factor *from, tn_labels set) {
  for (int axis = 0; axis < from->rank; axis++)
    if (tn_labels_have(set, from->labels[axis])) tn_add_label(b, t, from->labels[axis]);
}

// The value of `t` with the axes of `order`, summed over all others.
static tn_value *arrange(tn_builder *b, const tn_factor *t, const tn_factor *order) {
  tn_axes summed = 0;
  for (int axis = 0; axis < t->rank; axis++)
    if (!tn_labels_have(order->set, t->labels[axis])) summed |= 1U << axis;
  tn_value *value = t->value;
  if (summed) value = tn_squeeze(b, tn_reduce(b, TN_OP_ADD, value, summed), summed);
  tn_factor left = {0};
  add_labels_of(b, &left, t, order->set);
  int permutation[TN_MAX_RANK];
  for (int axis = 0; axis < order->rank; axis++)
    permutation[axis] = tn_axis_of_label(&left, order->labels[axis]);
  return tn_transpose(b, value, permutation);
}

// `t` as [batch..., rows, columns]; each of the three gives labels in order.
static tn_value *as_matrices(tn_builder *b, const tn_factor *t, const tn_factor *batch,
                             const tn_factor *rows, const tn_factor *columns) {
  tn_factor order = *batch;
  add_labels_of(b, &order, rows, rows->set);
  add_labels_of(b, &order, columns, columns->set);
  tn_value *value = arrange(b, t, &order);
  tn_type shape = tn_type_of(value);
  const tn_dim *const *inner = shape.dims + batch->rank;
  const tn_dim *height = tn_dim_product(b->graph->dims, inner, rows->rank);
  const tn_dim *width = tn_dim_product(b->graph->dims, inner + rows->rank, columns->rank);
  shape.rank = batch->rank + 2;
  tn_check_rank(b, shape.rank);
  shape.dims[batch->rank] = height;
  shape.dims[batch->rank + 1] = width;
  return tn_reshape(b, value, &shape);
}

// Broadcasts both along the labels that they contract. The product does so for the batch.
static void match_extents(tn_builder *b, tn_factor *x, tn_factor *y, const tn_factor *inner) {
  tn_type x_shape = tn_type_of(x->value);
  tn_type y_shape = tn_type_of(y->value);
  for (int k = 0; k < inner->rank; k++) {
    const tn_dim **x_extent = &x_shape.dims[tn_axis_of_label(x, inner->labels[k])];
    const tn_dim **y_extent = &y_shape.dims[tn_axis_of_label(y, inner->labels[k])];
    *x_extent = *y_extent = tn_broadcast_shapes(b, &(tn_type){x_shape.dtype, 1, {*x_extent}},
                                                &(tn_type){y_shape.dtype, 1, {*y_extent}})
                                .dims[0];
  }
  x->value = tn_broadcast_to(b, x->value, &x_shape);
  y->value = tn_broadcast_to(b, y->value, &y_shape);
}

static tn_factor contract(tn_builder *b, tn_factor x, tn_factor y, tn_labels needed) {
  tn_factor batch = {0};
  tn_factor rows = {0};
  tn_factor inner = {0};
  tn_factor columns = {0};
  add_labels_of(b, &batch, &x, y.set & needed);
  add_labels_of(b, &rows, &x, ~y.set & needed);
  add_labels_of(b, &inner, &x, y.set & ~needed);
  add_labels_of(b, &columns, &y, ~x.set & needed);
  match_extents(b, &x, &y, &inner);
  tn_value *left = as_matrices(b, &x, &batch, &rows, &inner);
  tn_value *product = tn_matmul(b, left, as_matrices(b, &y, &batch, &inner, &columns));

  tn_factor result = batch;
  add_labels_of(b, &result, &rows, rows.set);
  add_labels_of(b, &result, &columns, columns.set);
  tn_type shape = tn_type_of(product);
  shape.rank = result.rank;
  for (int axis = batch.rank; axis < result.rank; axis++) {
    const tn_factor *owner = tn_labels_have(rows.set, result.labels[axis]) ? &x : &y;
    shape.dims[axis] = tn_size(owner->value, tn_axis_of_label(owner, result.labels[axis]));
  }
  result.value = tn_reshape(b, product, &shape);
  return result;
}

tn_value *tn_einsum(tn_builder *b, const tn_factor *factors, int count, const tn_factor *result,
                    const tn_factor_pair *order) {
  tn_factor *all = TN_NEW_ARRAY(b->graph->arena, tn_factor, (2 * count) - 1);
  for (int k = 0; k < count; k++) all[k] = factors[k];
  for (int k = 0; k < count - 1; k++)
    all[count + k] =
        contract(b, all[order[k].factors[0]], all[order[k].factors[1]], order[k].result);
  return arrange(b, &all[(2 * count) - 2], result);
}
