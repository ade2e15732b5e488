// Packing the windows of an int8 convolution, one for each row of its GEMM. Away from the borders
// a window is a few long runs of the image, which are copied with no test.
#include "codegen/gemm/packing.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

typedef struct windows {
  tn_lowering *l;
  const tn_tile *tile;
  const tn_node *conv;
  const tn_value *x;
  int spatial;
  tn_type filter;
  int lanes, size;  // Of a vector of packed terms, and the bytes of each.
  tn_ref padding;   // A pixel of it.
  const tn_dim *position[TN_MAX_RANK];
  tn_ref start;  // Of the packed window.
} windows;

static void copy_vector(const windows *w, tn_ref to, tn_ref from, tn_ref at, int lanes) {
  tn_loop_builder *b = w->l->b;
  tn_ref terms = tn_loop_load(b, TN_U8, lanes, tn_loop_offset(b, from, at, 1), 0);
  terms = tn_loop_convert(b, terms, w->tile->plan->microkernel->lhs);
  tn_loop_store(b, tn_loop_offset(b, to, at, w->size), tn_arrange_terms(b, w->tile, terms), 0);
}

// The last vector overlaps the one before, since few targets can mask bytes.
static void copy_run(const windows *w, const tn_dim *first, tn_ref from, int64_t count) {
  tn_loop_builder *b = w->l->b;
  tn_ref to = tn_loop_offset(b, w->start, tn_lower_dim(w->l, first), w->size);
  int lanes = w->lanes;
  while (lanes > count) lanes /= 2;
  int64_t rest = count % lanes;
  bool loops = count / lanes > TN_UNROLLED_COPIES / 2;
  for (int64_t at = 0; !loops && at < count - rest; at += lanes)
    copy_vector(w, to, from, tn_loop_int(b, at), lanes);
  if (loops) {
    copy_vector(w, to, from, tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, count - rest), lanes),
                lanes);
    tn_loop_end(b);
  }
  while (rest && lanes / 2 >= rest) lanes /= 2;
  if (rest) copy_vector(w, to, from, tn_loop_int(b, count - lanes), lanes);
}

// Where the group's channels lie for one tap. Sets whether that is inside the image.
static tn_location locate_tap(const windows *w, const tn_dim *const *tap, const tn_dim **inside) {
  const tn_dim *read[TN_MAX_RANK] = {w->position[0]};
  for (int axis = 0; axis < w->spatial; axis++)
    read[1 + axis] = tn_slide(w->conv, axis, w->position[1 + axis], tap[axis]);
  read[1 + w->spatial] = tn_dim_mul(w->tile->outer[0], w->filter.dims[w->spatial]);
  *inside = tn_index_inside(w->l->graph->dims, &w->x->type, read);
  return tn_locate(w->l->frame, w->x, read);
}

static void copy_tap_by_tap(const windows *w) {
  tn_lowering *l = w->l;
  const tn_dim *tap[TN_MAX_RANK], *inside;
  for (int axis = 0; axis < w->spatial; axis++)
    tap[axis] = tn_lower_for_all(l, w->filter.dims[axis]);
  tap[w->spatial] = tn_number(l, 0);
  tn_ref pixel = tn_lower_address(l, TN_U8, locate_tap(w, tap, &inside));
  copy_run(w, tn_index_flatten(l->graph->dims, w->filter.dims, w->filter.rank, tap),
           tn_loop_select(l->b, tn_lower_condition(l, inside), pixel, w->padding),
           w->filter.dims[w->spatial]->value);
  for (int axis = 0; axis < w->spatial; axis++) tn_lower_end(l);
}

// The channels of a tap, or of a whole row of taps where those are neighbours in memory.
static int64_t run_length(const windows *w) {
  const tn_dim *channels = w->filter.dims[w->spatial];
  bool joins = w->spatial && tn_stride_of(w->l->frame, w->x, w->spatial) == channels &&
               tn_dim_is(w->conv->attributes.dilations.items[w->spatial - 1], 1);
  return channels->value * (joins ? w->filter.dims[w->spatial - 1]->value : 1);
}

static void copy_window(const windows *w) {
  tn_lowering *l = w->l;
  int64_t run = run_length(w), terms = tn_type_static_count(&w->filter);
  if (terms / run * ((run + w->lanes - 1) / w->lanes) > TN_UNROLLED_COPIES) {
    copy_tap_by_tap(w);
    return;
  }
  const tn_dim *tap[TN_MAX_RANK], *inside[2];
  for (int corner = 0; corner < 2; corner++) {
    tn_index_unflatten(w->filter.dims, w->filter.rank, tn_number(l, corner * (terms - 1)), tap);
    locate_tap(w, tap, &inside[corner]);
  }
  tn_lower_if(l, tn_lower_condition(l, tn_dim_and(inside[0], inside[1])));
  for (int64_t first = 0; first < terms; first += run) {
    tn_index_unflatten(w->filter.dims, w->filter.rank, tn_number(l, first), tap);
    copy_run(w, tn_number(l, first), tn_lower_address(l, TN_U8, locate_tap(w, tap, inside)), run);
  }
  tn_lower_else(l);
  copy_tap_by_tap(w);
  tn_lower_end(l);
}

static tn_ref padding_of(tn_lowering *l, const tn_node *conv, const tn_dim *bytes) {
  tn_loop_builder *b = l->b;
  tn_ref start = tn_lower_scratch(l, tn_reserve_scratch(l, bytes));
  tn_ref line = tn_loop_splat(b, tn_lower_element(l, tn_conv_fill(conv), &bytes), TN_CACHE_LINE);
  tn_ref at = tn_loop_for(b, tn_loop_int(b, 0), tn_lower_dim(l, bytes), TN_CACHE_LINE);
  tn_loop_store(b, tn_loop_offset(b, start, at, 1), line, 0);
  tn_loop_end(b);
  return start;
}

// A line of the image at a time, so that only lines are divided out.
void tn_pack_windows(tn_lowering *l, const tn_tile *tile, const tn_dim *count) {
  const tn_contraction *c = tile->contraction;
  windows w = {l,
               tile,
               c->node,
               tn_node_input(c->node, 0),
               c->rows.rank - 1,
               .filter = tn_filter_of(c->node)};
  w.size = tn_dtype_size(tile->plan->microkernel->lhs);
  w.lanes = l->options->target->machine.vector_bytes / w.size;
  w.padding = padding_of(l, c->node, w.filter.dims[w.spatial]);

  const tn_dim *rows = tn_contraction_rows(c), *width = c->rows.dims[w.spatial];
  const tn_dim *first = tile->first_packed_row, *end = tn_dim_min(tn_dim_add(first, count), rows);
  const tn_dim *line = tn_lower_for(l, tn_dim_product(l->graph->dims, c->rows.dims, w.spatial),
                                    tn_dim_div(first, width), tn_dim_ceil_div(end, width));
  const tn_dim *before = tn_dim_mul(line, width), *const *extents =
                                                      tn_node_result(c->node)->type.dims;
  tn_index_unflatten(c->rows.dims, w.spatial, line, w.position);
  tn_box_locate(&c->box, 0, w.spatial, w.position);
  for (int axis = 0; axis < w.spatial; axis++)
    w.position[axis] = tn_lower_named(l, extents[axis], w.position[axis]);

  const tn_dim *column =
      tn_lower_for(l, width, tn_dim_max(tn_dim_sub(first, before), tn_number(l, 0)),
                   tn_dim_min(tn_dim_sub(end, before), width));
  w.position[w.spatial] = tn_dim_add(c->box.origin[w.spatial], column);
  w.start = tn_packed_row(l, tile, tn_dim_add(before, column));
  copy_window(&w);
  tn_lower_end(l);
  tn_lower_end(l);
}
