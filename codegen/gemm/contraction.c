#include "codegen/gemm/contraction.h"

#include "codegen/emit/lowering.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"

static tn_type axes_of(const tn_dim *const *extents, int first, int end) {
  tn_type part = {.rank = end - first};
  for (int axis = first; axis < end; axis++) part.dims[axis - first] = extents[axis];
  return part;
}

static const tn_type *panels_of(const tn_contraction *c) {
  return &tn_node_input(c->node, 1)->type;
}

// Batch axes that share one right operand are just more rows.
static void describe_matmul(tn_contraction *c) {
  const tn_type *panels = panels_of(c);
  int last = c->box.rank - 1, first_row = last - 1;
  while (first_row > 0 && tn_dim_is(panels->dims[first_row - 1], 1)) first_row--;
  c->outer = axes_of(c->box.size, 0, first_row);
  c->rows = axes_of(c->box.size, first_row, last);
  c->depth = panels->dims[panels->rank - 2];
  c->packs_panels =
      c->frame->node != c->node && tn_made_by(tn_node_input(c->node, 1), TN_OP_REINDEX);
}

// Whether each position reads just the pixel at its own index.
static bool is_pointwise(const tn_node *conv) {
  const tn_type *x = &tn_node_input(conv, 0)->type, *result = &tn_node_result(conv)->type;
  tn_type filter = tn_filter_of(conv);
  for (int axis = 0; axis < filter.rank - 1; axis++)
    if (!tn_dim_is(filter.dims[axis], 1) || !tn_dim_is(conv->attributes.strides.items[axis], 1) ||
        !tn_dim_is(conv->attributes.pads.items[axis], 0) ||
        tn_dim_equal(x->dims[1 + axis], result->dims[1 + axis]) != TN_YES)
      return false;
  return true;
}

static const tn_dim *row_stride_of(const tn_contraction *c) {
  const tn_value *left = tn_node_input(c->node, 0);
  int last = c->rows.rank;
  if (left->type.dtype != TN_U8 || !tn_is_dense_from(c->frame, left, last) ||
      !tn_dim_is(tn_dim_mod(left->type.dims[last], tn_dim_constant(c->depth->pool, TN_LANE_BYTES)),
                 0) ||
      (c->node->op == TN_OP_CONV && !is_pointwise(c->node)))
    return NULL;
  const tn_dim *row_stride = NULL, *rows = tn_dim_constant(c->depth->pool, 1);
  for (int axis = last - 1; axis >= 0; axis--) {
    const tn_dim *stride = tn_stride_of(c->frame, left, axis);
    if (tn_dim_is(c->box.size[axis], 1)) continue;
    if (!stride || (row_stride && tn_dim_equal(stride, tn_dim_mul(row_stride, rows)) != TN_YES))
      return NULL;
    if (!row_stride) row_stride = stride;
    rows = tn_dim_mul(rows, c->box.size[axis]);
  }
  return row_stride ? row_stride : tn_dim_constant(c->depth->pool, 0);
}

// A convolution's taps are part of its depth, since its windows are packed.
static void describe_interleaved(tn_contraction *c) {
  c->interleaved = tn_interleaved_of(c->node);
  c->panel_dtype = TN_I32;
  c->rows = axes_of(c->box.size, 0, c->box.rank - 1);
  int first = tn_panel_axis(c) + 1;
  c->depth =
      tn_dim_product(c->columns->pool, panels_of(c)->dims + first, panels_of(c)->rank - 2 - first);
  c->row_stride = row_stride_of(c);
  if (c->node->op != TN_OP_CONV) return;
  c->outer = axes_of(panels_of(c)->dims, 0, 1);
  c->columns = tn_dim_div(c->columns, c->outer.dims[0]);
}

static void describe_conv(tn_contraction *c) {
  const tn_attributes *attributes = &c->node->attributes;
  const tn_value *input = tn_node_input(c->node, 0);
  const tn_type *panels = panels_of(c), *result = &tn_node_result(c->node)->type;
  c->outer = axes_of(panels->dims, 0, 1);
  c->rows = axes_of(c->box.size, 0, result->rank - 1);
  c->taps = axes_of(panels->dims, 2, panels->rank - 2);
  c->depth = panels->dims[panels->rank - 2];
  c->columns = tn_dim_div(c->columns, c->outer.dims[0]);

  for (int axis = 0; axis < c->taps.rank; axis++) {
    const tn_dim *read = tn_slide(c->node, axis, tn_dim_index(0, result->dims[1 + axis]),
                                  tn_dim_index(1, c->taps.dims[axis]));
    tn_type line = axes_of(input->type.dims, 1 + axis, 2 + axis);
    if (!tn_dim_is(tn_index_inside(read->pool, &line, &read), 1)) c->bordered |= 1U << axis;
  }
  // Neighbouring taps that are neighbours in memory make one longer run of k.
  int last = c->taps.rank - 1;
  if (last >= 0 && attributes->groups == 1 && !tn_axes_has(c->bordered, last) &&
      tn_dim_is(attributes->dilations.items[last], 1) &&
      tn_is_dense_from(c->frame, input, 1 + last)) {
    c->depth = tn_dim_mul(c->depth, c->taps.dims[last]);
    c->taps.dims[last] = tn_dim_constant(c->depth->pool, 1);
  }
}

tn_contraction tn_describe_contraction(const tn_frame *frame, const tn_box *box) {
  const tn_node *product = tn_kernel_product(frame->node);
  const tn_type *result = &tn_node_result(product)->type;
  tn_contraction c = {frame,
                      product,
                      *box,
                      .panel_dtype = tn_node_input(product, 1)->type.dtype,
                      .sum_dtype = result->dtype,
                      .columns = result->dims[result->rank - 1]};
  if (product->attributes.interleaved) {
    describe_interleaved(&c);
  } else if (product->op == TN_OP_MATMUL) {
    describe_matmul(&c);
  } else {
    describe_conv(&c);
  }
  return c;
}

const tn_dim *tn_first_column(const tn_contraction *c) {
  return c->box.origin[c->box.rank - 1];
}

const tn_dim *tn_column_count(const tn_contraction *c) {
  return c->node->op == TN_OP_CONV ? c->columns : c->box.size[c->box.rank - 1];
}

void tn_contraction_result_index(const tn_contraction *c, const tn_dim *const *outer,
                                 const tn_dim *const *row, const tn_dim *column,
                                 const tn_dim **index) {
  int last = c->box.rank - 1, first_row = last - c->rows.rank;
  for (int axis = 0; axis < last; axis++)
    index[axis] = axis < first_row ? outer[axis] : row[axis - first_row];
  tn_box_locate(&c->box, 0, last, index);
  index[last] =
      c->node->op == TN_OP_CONV ? tn_dim_add(tn_dim_mul(outer[0], c->columns), column) : column;
}

tn_left_operand tn_contraction_left(const tn_contraction *c, const tn_dim *const *outer,
                                    const tn_dim *const *row, const tn_dim *const *tap,
                                    const tn_dim *k) {
  const tn_value *left = tn_node_input(c->node, 0);
  int last = left->type.rank - 1;
  const tn_dim *inside = tn_dim_constant(k->pool, 1);
  const tn_dim *read[TN_MAX_RANK];
  tn_contraction_result_index(c, outer, row, k, read);
  if (c->node->op == TN_OP_MATMUL) {
    tn_index_broadcast(&left->type, read, read);
    return (tn_left_operand){tn_locate(c->frame, left, read), inside};
  }
  read[last] = tn_dim_add(tn_dim_mul(outer[0], c->depth), k);
  for (int axis = 1; axis < last; axis++) {
    read[axis] = tn_slide(c->node, axis - 1, read[axis], tap[axis - 1]);
    tn_type line = axes_of(left->type.dims, axis, axis + 1);
    if (tn_axes_has(c->bordered, axis - 1))
      inside = tn_dim_and(inside, tn_index_inside(k->pool, &line, &read[axis]));
  }
  return (tn_left_operand){tn_locate(c->frame, left, read), inside};
}

tn_location tn_contraction_panels(const tn_contraction *c, const tn_dim *const *outer) {
  const tn_value *panels = tn_node_input(c->node, 1);
  const tn_dim *index[TN_MAX_RANK];
  for (int axis = 0; axis < panels->type.rank; axis++)
    index[axis] = axis < c->outer.rank ? outer[axis] : tn_dim_constant(c->depth->pool, 0);
  if (c->node->op == TN_OP_MATMUL) tn_box_locate(&c->box, 0, c->outer.rank, index);
  tn_index_broadcast(&panels->type, index, index);
  tn_location start = tn_locate(c->frame, panels, index);
  if (c->node->attributes.interleaved)  // Its elements are counted in lanes.
    start.position = tn_dim_div(start.position, panels->type.dims[panels->type.rank - 1]);
  return start;
}

int tn_panel_axis(const tn_contraction *c) {
  return tn_panel_axis_of(c->node);
}

const tn_dim *tn_panel_stride(const tn_contraction *c) {
  const tn_dim *dense = tn_dim_scale(tn_contraction_steps(c), TN_PANEL_WIDTH);
  if (c->node->attributes.interleaved) return dense;
  const tn_dim *stride = tn_stride_of(c->frame, tn_node_input(c->node, 1), tn_panel_axis(c));
  return stride && tn_dim_is(stride, 0) ? dense : stride;
}
