// The two transforms of ir/winograd.h, one tile and channel at a time.
#include "ir/winograd.h"

#include "base/element.h"
#include "ir/evaluate/step.h"

enum { BATCH, ROW, COLUMN, CHANNEL, IMAGE_RANK };

// matrix * block * transposed matrix. A zero entry takes no part, even beside an infinity.
static tn_small_matrix transform(const tn_small_matrix *matrix, tn_small_matrix block) {
  for (int side = 0; side < 2; side++) {
    tn_small_matrix turned = {block.columns, matrix->rows, {{0}}};
    for (int i = 0; i < matrix->rows; i++)
      for (int k = 0; k < matrix->columns; k++)
        for (int j = 0; j < block.columns && matrix->at[i][k] != 0; j++)
          turned.at[j][i] += matrix->at[i][k] * block.at[k][j];
    block = turned;
  }
  return block;
}

// The position in `image` of the element (row, column) of a tile's channel, or -1 outside.
static int64_t position_in(const tn_tensor *image, const int64_t *tile, int size, int64_t row,
                           int64_t column) {
  int64_t index[] = {tile[BATCH], tile[ROW] * size + row, tile[COLUMN] * size + column,
                     tile[CHANNEL]};
  for (int axis = ROW; axis <= COLUMN; axis++)
    if (index[axis] < 0 || index[axis] >= image->shape[axis]) return -1;
  return tn_broadcast_position(image, index);
}

void tn_step_winograd_input(const tn_step *step) {
  const tn_tensor *x = step->inputs;
  tn_tensor *out = step->result;
  tn_winograd w = tn_winograd_of(step->node);
  int64_t top = tn_step_dim(step, step->node->attributes.pads.items[0], NULL);
  int64_t left = tn_step_dim(step, step->node->attributes.pads.items[1], NULL);
  int64_t plane = tn_extents_between(out, 1, out->rank);
  int64_t tile[IMAGE_RANK] = {0};
  for (int64_t t = 0; t < plane; t++, tn_next_index(tile, out->shape + 1, IMAGE_RANK)) {
    tn_small_matrix block = {w.span, w.span, {{0}}};
    for (int k = 0; k < w.span * w.span; k++) {
      int64_t position = position_in(x, tile, w.size, k / w.span - top, k % w.span - left);
      if (position >= 0)
        block.at[k / w.span][k % w.span] = tn_element_as_double(x->dtype, x->data, position);
    }
    block = transform(&w.input, block);
    for (int k = 0; k < w.span * w.span; k++)
      tn_element_set_double(out->dtype, out->data, k * plane + t, block.at[k / w.span][k % w.span]);
  }
}

void tn_step_winograd_output(const tn_step *step) {
  const tn_tensor *sums = step->inputs;
  tn_tensor *out = step->result;
  tn_winograd w = tn_winograd_of(step->node);
  int64_t plane = tn_extents_between(sums, 1, sums->rank);
  int64_t tile[IMAGE_RANK] = {0};
  for (int64_t t = 0; t < plane; t++, tn_next_index(tile, sums->shape + 1, IMAGE_RANK)) {
    tn_small_matrix block = {w.span, w.span, {{0}}};
    for (int k = 0; k < w.span * w.span; k++)
      block.at[k / w.span][k % w.span] =
          tn_element_as_double(sums->dtype, sums->data, k * plane + t);
    block = transform(&w.output, block);
    for (int k = 0; k < w.size * w.size; k++) {
      int64_t position = position_in(out, tile, w.size, k / w.size, k % w.size);
      if (position >= 0)
        tn_element_set_double(out->dtype, out->data, position, block.at[k / w.size][k % w.size]);
    }
  }
}
