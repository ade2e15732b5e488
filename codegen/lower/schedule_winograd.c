// Winograd's two transforms. A task is one tile; the channels are swept as vectors, and each
// vector's whole block is transformed at once, with the matrix's entries as literals.
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"
#include "ir/winograd.h"

enum { BATCH, ROW, COLUMN, CHANNEL, IMAGE_RANK };

typedef struct block {
  tn_ref at[TN_MAX_WINOGRAD_SPAN][TN_MAX_WINOGRAD_SPAN];
} block;

static tn_ref weighted_sum(tn_lowering *l, const double *weights, const tn_ref *elements,
                           int count) {
  // A term of weight 1 starts the sum for nothing.
  int first = count - 1;
  while (first > 0 && weights[first] != 1) first--;
  while (weights[first] == 0) first++;
  tn_ref sum = elements[first];
  if (weights[first] != 1)
    sum = tn_loop_binary(l->b, TN_LOOP_MUL, sum, tn_loop_float(l->b, TN_F32, weights[first]));
  for (int k = 0; k < count; k++) {
    if (k == first || weights[k] == 0) continue;
    if (weights[k] == 1 || weights[k] == -1) {
      sum = tn_loop_binary(l->b, weights[k] > 0 ? TN_LOOP_ADD : TN_LOOP_SUB, sum, elements[k]);
    } else {
      sum = tn_loop_fma(l->b, elements[k], tn_loop_float(l->b, TN_F32, weights[k]), sum);
    }
  }
  return sum;
}

// Leaves matrix * `line` in column `column` of `turned`. Twice over, that transforms both axes.
static void transform_line(tn_lowering *l, const tn_small_matrix *matrix, const tn_ref *line,
                           int column, block *turned) {
  for (int i = 0; i < matrix->rows; i++)
    turned->at[i][column] = weighted_sum(l, matrix->at[i], line, matrix->columns);
}

// Where each element of a tile's window starts: in the input, or in zeros outside it.
static block point_at_window(tn_lowering *l, const tn_node *node, const tn_winograd w[2],
                             const tn_dim *const *tile) {
  const tn_value *x = tn_node_input(node, 0);
  const tn_dim *const *pads = node->attributes.pads.items;
  int64_t pixel_bytes = x->type.dims[CHANNEL]->value * (int64_t)sizeof(float);
  tn_ref zeros =
      tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_ZEROS, .zero_bytes = pixel_bytes});
  block pointers;
  for (int i = 0; i < w[0].span; i++) {
    for (int j = 0; j < w[1].span; j++) {
      const tn_dim *read[] = {
          tile[BATCH], tn_dim_sub(tn_winograd_position(&w[0], tile[ROW], tn_number(l, i)), pads[0]),
          tn_dim_sub(tn_winograd_position(&w[1], tile[COLUMN], tn_number(l, j)), pads[1]),
          tn_number(l, 0)};
      tn_place place = tn_lower_place(l, x, read);
      tn_ref pointer =
          tn_loop_offset(l->b, place.pointer, tn_lower_dim(l, place.position), sizeof(float));
      tn_ref inside = tn_lower_condition(l, tn_index_inside(l->graph->dims, &x->type, read));
      pointers.at[i][j] = tn_loop_select(l->b, inside, pointer, zeros);
    }
  }
  return pointers;
}

void tn_schedule_winograd_input(tn_lowering *l) {
  const tn_node *node = l->root->node;
  const tn_winograd w[] = {tn_winograd_of(node, 0), tn_winograd_of(node, 1)};
  const tn_dim *const *extents = l->root->type.dims + 1;
  const tn_dim *index[1 + IMAGE_RANK];
  const tn_dim **tile = index + 1;
  tn_lower_for_task_grid(l, extents, CHANNEL, tile);
  block pointers = point_at_window(l, node, w, tile);

  for (tn_sweep s = tn_sweep_all(extents[CHANNEL], TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    tile[CHANNEL] = s.index;
    block half = {0};
    block whole = {0};
    for (int i = 0; i < w[0].span; i++) {
      tn_ref line[TN_MAX_WINOGRAD_SPAN] = {0};
      for (int j = 0; j < w[1].span; j++)
        line[j] = tn_lower_load(l, TN_F32, pointers.at[i][j], s.index);
      transform_line(l, &w[1].input, line, i, &half);
    }
    for (int j = 0; j < w[1].span; j++) {
      transform_line(l, &w[0].input, half.at[j], j, &whole);
      for (int i = 0; i < w[0].span; i++) {
        index[0] = tn_number(l, i * w[1].span + j);
        tn_lower_store_result(l, index, whole.at[i][j]);
      }
    }
  }
  tn_lower_end(l);
}

// Transforms one vector's block onto the stack, row by row.
static void transform_sums(tn_lowering *l, const tn_node *node, const tn_winograd w[2],
                           const tn_dim **index, tn_ref results) {
  block half = {0};
  block whole = {0};
  for (int i = 0; i < w[0].span; i++) {
    tn_ref line[TN_MAX_WINOGRAD_SPAN] = {0};
    for (int j = 0; j < w[1].span; j++) {
      index[0] = tn_number(l, i * w[1].span + j);
      line[j] = tn_lower_element(l, tn_node_input(node, 0), index);
    }
    transform_line(l, &w[1].output, line, i, &half);
  }
  for (int j = 0; j < w[1].size; j++) {
    transform_line(l, &w[0].output, half.at[j], j, &whole);
    for (int i = 0; i < w[0].size; i++)
      tn_lower_store(l, results,
                     tn_dim_offset(l->lanes.lane, (int64_t)(i * w[1].size + j) * TN_PANEL_WIDTH),
                     whole.at[i][j]);
  }
}

void tn_schedule_winograd_output(tn_lowering *l, const tn_node *node) {
  const tn_winograd w[] = {tn_winograd_of(node, 0), tn_winograd_of(node, 1)};
  const tn_dim *const *tiles = tn_node_input(node, 0)->type.dims + 1;
  const tn_dim *const *extents = tn_node_result(node)->type.dims;
  tn_ref results = tn_loop_leaf(l->b, TN_LOOP_LOCAL,
                                (int64_t)sizeof(float) * w[0].size * w[1].size * TN_PANEL_WIDTH);
  const tn_dim *plane_and_tile[1 + IMAGE_RANK];
  const tn_dim **tile = plane_and_tile + 1;
  tn_lower_for_task_grid(l, tiles, CHANNEL, tile);

  for (tn_sweep s = tn_sweep_all(extents[CHANNEL], TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    tile[CHANNEL] = s.index;
    transform_sums(l, node, w, plane_and_tile, results);
    const tn_dim *index[] = {tile[BATCH], NULL, NULL, s.index};
    const tn_dim *within = tn_number(l, 0);
    for (int axis = ROW; axis <= COLUMN; axis++) {  // The last tiles reach past the image.
      const tn_winograd *along = &w[axis - ROW];
      const tn_dim *size = tn_number(l, along->size);
      const tn_dim *left =
          tn_dim_sub(extents[axis], tn_winograd_position(along, tile[axis], tn_number(l, 0)));
      const tn_dim *k =
          tn_lower_for(l, size, tn_number(l, 0),
                       tn_dim_min(size, tn_dim_ceil_div(left, tn_number(l, along->dilation))));
      index[axis] = tn_lower_counter(l, extents[axis],
                                     tn_lower_dim(l, tn_winograd_position(along, tile[axis], k)));
      within = tn_dim_add(tn_dim_mul(within, size), k);
    }
    const tn_dim *position = tn_dim_add(tn_dim_scale(within, TN_PANEL_WIDTH), l->lanes.lane);
    tn_lower_epilogue(l, node, index, tn_lower_load(l, TN_F32, results, position));
    tn_lower_end(l);
    tn_lower_end(l);
  }
  tn_lower_end(l);
}
