// The two transforms of ir/winograd.h, one tile and channel at a time.
#include "ir/winograd.h"

#include "base/element.h"
#include "ir/evaluate/step.h"

enum { BATCH, ROW, COLUMN, CHANNEL, IMAGE_RANK };

// (matrix * block), transposed. A zero entry takes no part, even beside an infinity.
static tn_small_matrix apply(const tn_small_matrix *matrix, tn_small_matrix block) {
  tn_small_matrix turned = {block.columns, matrix->rows, {{0}}};
  for (int i = 0; i < matrix->rows; i++)
    for (int k = 0; k < matrix->columns; k++)
      for (int j = 0; j < block.columns && matrix->at[i][k] != 0; j++)
        turned.at[j][i] += matrix->at[i][k] * block.at[k][j];
  return turned;
}

// The position in `image` of one element of a tile's channel, or -1 outside.
static int64_t position_in(const tn_tensor *image, const int64_t *tile, const tn_winograd w[2],
                           const int within[2], const int64_t pads[2]) {
  int64_t index[] = {tile[BATCH], 0, 0, tile[CHANNEL]};
  for (int k = 0; k < 2; k++) {
    int64_t d = w[k].dilation, t = tile[ROW + k];
    index[ROW + k] = (t / d * w[k].size + within[k]) * d + t % d - pads[k];
    if (index[ROW + k] < 0 || index[ROW + k] >= image->shape[ROW + k]) return -1;
  }
  return tn_broadcast_position(image, index);
}

void tn_step_winograd_input(const tn_step *step) {
  const tn_tensor *x = step->inputs;
  tn_tensor *out = step->result;
  const tn_winograd w[] = {tn_winograd_of(step->node, 0), tn_winograd_of(step->node, 1)};
  const tn_dim *const *before = step->node->attributes.pads.items;
  const int64_t pads[] = {tn_step_dim(step, before[0], NULL), tn_step_dim(step, before[1], NULL)};
  int width = w[1].span, planes = w[0].span * width;
  int64_t plane = tn_extents_between(out, 1, out->rank);
  int64_t tile[IMAGE_RANK] = {0};
  for (int64_t t = 0; t < plane; t++, tn_next_index(tile, out->shape + 1, IMAGE_RANK)) {
    tn_small_matrix block = {w[0].span, width, {{0}}};
    for (int k = 0; k < planes; k++) {
      int64_t position = position_in(x, tile, w, (int[]){k / width, k % width}, pads);
      if (position >= 0)
        block.at[k / width][k % width] = tn_element_as_double(x->dtype, x->data, position);
    }
    block = apply(&w[1].input, apply(&w[0].input, block));
    for (int k = 0; k < planes; k++)
      tn_element_set_double(out->dtype, out->data, k * plane + t, block.at[k / width][k % width]);
  }
}

void tn_step_winograd_output(const tn_step *step) {
  const tn_tensor *sums = step->inputs;
  tn_tensor *out = step->result;
  const tn_winograd w[] = {tn_winograd_of(step->node, 0), tn_winograd_of(step->node, 1)};
  int64_t plane = tn_extents_between(sums, 1, sums->rank);
  int64_t tile[IMAGE_RANK] = {0};
  for (int64_t t = 0; t < plane; t++, tn_next_index(tile, sums->shape + 1, IMAGE_RANK)) {
    tn_small_matrix block = {w[0].span, w[1].span, {{0}}};
    for (int k = 0; k < block.rows * block.columns; k++)
      block.at[k / block.columns][k % block.columns] =
          tn_element_as_double(sums->dtype, sums->data, k * plane + t);
    block = apply(&w[1].output, apply(&w[0].output, block));
    for (int k = 0; k < block.rows * block.columns; k++) {
      int within[] = {k / block.columns, k % block.columns};
      int64_t position = position_in(out, tile, w, within, (int64_t[]){0, 0});
      if (position >= 0)
        tn_element_set_double(out->dtype, out->data, position, block.at[within[0]][within[1]]);
    }
  }
}
