#include "codegen/depthwise/walk.h"

#include "codegen/schedules/depthwise.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

int tn_line_of(const tn_walk *w, int row, int filter_row) {
  for (int k = 0; k < w->reaches.count; k++)
    if (w->reaches.items[k] == (row * w->stride) + (filter_row * w->dilation)) return k;
  return -1;
}

tn_walk tn_describe_walk(tn_arena *arena, const tn_plan *plan) {
  const tn_attributes *a = &plan->anchor->attributes;
  const tn_dim *const *filter = tn_node_input(plan->anchor, 1)->type.dims;
  int across = a->strides.count;
  tn_walk w = {plan,
               plan->anchor,
               across,
               across > 1 ? (int)filter[0]->value : 1,
               (int)filter[across - 1]->value,
               .stride = a->strides.items[0]->value,
               .dilation = a->dilations.items[0]->value};
  for (int row = 0; row < plan->mr; row++)
    for (int k = 0; k < w.filter_rows; k++)
      if (tn_line_of(&w, row, k) < 0)
        TN_PUSH(arena, w.reaches, (row * w.stride) + (k * w.dilation));
  return w;
}

static const tn_value *image_of(const tn_walk *w) {
  return tn_node_input(w->conv, 0);
}

static const tn_dim *is_inside(const tn_walk *w, int axis, const tn_dim *read) {
  return tn_index_inside(read->pool, &(tn_type){.rank = 1, .dims = {image_of(w)->type.dims[axis]}},
                         &read);
}

// From the start of a line.
static tn_ref column_offset(const tn_walk *w, const tn_dim *column) {
  return tn_lower_dim(w->l, tn_dim_mul(column, tn_stride_of(w->l->frame, image_of(w), w->across)));
}

// ---- One walk

tn_ref tn_walk_weight(const tn_walk *w, int filter_row, const tn_dim *tap) {
  const tn_dim *at[] = {tn_number(w->l, filter_row), tap, tn_number(w->l, 0),
                        w->index[w->across + 1]};
  return tn_lower_element(w->l, tn_node_input(w->conv, 1), at + (w->across == 1));
}

void tn_for_each_column(tn_walk *w) {
  w->index[w->across] = tn_lower_for(w->l, tn_node_result(w->conv)->type.dims[w->across],
                                     w->index[w->across], w->end);
}

tn_ref *tn_if_inside(const tn_walk *w, const tn_dim *tap) {
  tn_lowering *l = w->l;
  tn_dtype dtype = image_of(w)->type.dtype;
  const tn_dim *read = tn_slide(w->conv, w->across - 1, w->index[w->across], tap);
  tn_lower_if(l, tn_lower_condition(l, is_inside(w, w->across, read)));
  tn_ref offset = column_offset(w, read),
         *pixels = TN_NEW_ARRAY(l->arena, tn_ref, w->reaches.count);
  for (int k = 0; k < w->reaches.count; k++)
    pixels[k] = tn_loop_load(l->b, dtype, w->plan->nr,
                             tn_loop_offset(l->b, w->lines[k], offset, tn_dtype_size(dtype)), 0);
  return pixels;
}

// Rows that overhang the box are stored on its last, before that row's own.
void tn_finish_column(tn_walk *w, const tn_ref *sums) {
  for (int row = w->plan->mr - 1; row >= 0; row--) {
    if (w->across > 1) w->index[1] = w->rows[row];
    tn_store_depthwise(w->l, w->conv, w->index, sums[row]);
  }
  tn_lower_end(w->l);
}

// ---- Tasks

// Sets the task's rows, and returns for each line whether it lies in the image. One that only
// overhanging rows read counts as outside, since an earlier stage has no room for it.
static const tn_dim **locate_rows(tn_walk *w, const tn_box *box, const tn_dim *block) {
  tn_lowering *l = w->l;
  const tn_dim *height = tn_node_result(w->conv)->type.dims[1];
  const tn_dim *first = tn_dim_add(box->origin[1], tn_dim_scale(block, w->plan->mr));
  const tn_dim *last = tn_dim_offset(tn_dim_add(box->origin[1], box->size[1]), -1);
  for (int row = 0; row < w->plan->mr; row++)
    w->rows[row] =
        tn_lower_counter(l, height, tn_lower_dim(l, tn_dim_min(tn_dim_offset(first, row), last)));
  const tn_dim **inside = TN_NEW_ARRAY(l->arena, const tn_dim *, w->reaches.count);
  const tn_dim *lowest = tn_slide(w->conv, 0, last, tn_number(l, w->filter_rows - 1));
  for (int k = 0; k < w->reaches.count; k++) {
    const tn_dim *read =
        tn_dim_offset(tn_slide(w->conv, 0, w->rows[0], tn_number(l, 0)), w->reaches.items[k]);
    inside[k] = tn_lower_named(l, tn_number(l, 2),
                               tn_dim_and(is_inside(w, 1, read), tn_dim_le(read, lowest)));
  }
  return inside;
}

// A line with one vector of padding at each column, where the task needs it.
static tn_ref line_of_padding(const tn_walk *w, const tn_dim *const *inside) {
  tn_lowering *l = w->l;
  const tn_value *x = image_of(w), *fill = tn_conv_fill(w->conv);
  int size = tn_dtype_size(x->type.dtype);
  const tn_dim *width = x->type.dims[w->across];
  const tn_dim *elements =
      tn_dim_offset(tn_dim_mul(width, tn_stride_of(l->frame, x, w->across)), w->plan->nr);
  tn_ref start = tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(elements, size)));
  tn_ref all = tn_loop_bits(l->b, TN_BOOL, true);
  for (int k = 0; k < w->reaches.count; k++)
    all = tn_loop_binary(l->b, TN_LOOP_AND, all, tn_lower_condition(l, inside[k]));
  tn_lower_if(l, tn_loop_unary(l->b, TN_LOOP_NOT, all));
  tn_ref padding =
      fill ? tn_lower_element(l, fill, w->index) : tn_loop_bits(l->b, x->type.dtype, 0);
  tn_ref offset = column_offset(w, tn_lower_for_all(l, width));
  tn_loop_store(l->b, tn_loop_offset(l->b, start, offset, size),
                tn_loop_splat(l->b, padding, w->plan->nr), 0);
  tn_lower_end(l);
  tn_lower_end(l);
  return start;
}

static void point_at_lines(tn_walk *w, const tn_dim *const *inside, tn_ref padding) {
  tn_lowering *l = w->l;
  const tn_dim *read[TN_MAX_RANK] = {w->index[0]};
  read[w->across] = tn_number(l, 0);
  read[w->across + 1] = w->index[w->across + 1];
  w->lines = TN_NEW_ARRAY(l->arena, tn_ref, w->reaches.count);
  for (int k = 0; k < w->reaches.count; k++) {
    if (inside)
      read[1] =
          tn_dim_offset(tn_slide(w->conv, 0, w->rows[0], tn_number(l, 0)), w->reaches.items[k]);
    w->lines[k] =
        tn_lower_address(l, image_of(w)->type.dtype, tn_locate(l->frame, image_of(w), read));
    if (inside)
      w->lines[k] = tn_loop_select(l->b, tn_lower_condition(l, inside[k]), w->lines[k], padding);
  }
}

// The last vector of channels overlaps the one before, since few targets can mask bytes. So one
// task has both.
void tn_emit_walks(tn_lowering *l, const tn_plan *plan, const tn_box *box,
                   void (*walk)(tn_walk *w)) {
  tn_walk w = tn_describe_walk(l->arena, plan);
  w.l = l;
  int depth = w.across + 1;
  const tn_dim *width = box->size[w.across], *channels = box->size[depth];
  const tn_dim *lanes = tn_number(l, plan->nr), *vectors = tn_dim_ceil_div(channels, lanes);
  const tn_dim *in_task = plan->nc ? tn_dim_div(plan->nc, lanes) : vectors;
  const tn_dim *counts[TN_MAX_RANK] = {box->size[0],
                                       tn_dim_ceil_div(box->size[1], tn_number(l, plan->mr))};
  counts[w.across] = plan->mc ? tn_dim_ceil_div(width, plan->mc) : tn_number(l, 1);
  counts[depth] = tn_dim_ceil_div(tn_dim_div(channels, lanes), in_task);
  tn_lower_for_task_grid(l, counts, box->rank, w.index);
  w.index[0] = tn_dim_add(box->origin[0], w.index[0]);
  w.index[w.across] = plan->mc ? tn_dim_mul(w.index[w.across], plan->mc) : tn_number(l, 0);
  w.end = plan->mc ? tn_dim_min(tn_dim_add(w.index[w.across], plan->mc), width) : width;
  const tn_dim **inside = w.across > 1 ? locate_rows(&w, box, w.index[1]) : NULL;
  tn_ref padding = inside ? line_of_padding(&w, inside) : 0;

  const tn_dim *next = tn_dim_offset(w.index[depth], 1), *last = tn_dim_sub(channels, lanes);
  const tn_dim *end =
      tn_dim_select(tn_dim_lt(next, counts[depth]), tn_dim_mul(next, in_task), vectors);
  const tn_dim *vector = tn_lower_for(l, vectors, tn_dim_mul(w.index[depth], in_task), end);
  w.index[depth] =
      tn_lower_named(l, tn_dim_offset(last, 1), tn_dim_min(tn_dim_mul(vector, lanes), last));
  point_at_lines(&w, inside, padding);
  for (tn_sweep s = tn_sweep_all(lanes, plan->nr); tn_sweep_next(l, &s);) {
    w.index[depth] = tn_dim_add(w.index[depth], s.index);
    walk(&w);
  }
  tn_lower_end(l);
  tn_lower_end(l);
}
