// The two transforms of ir/graph/winograd.h, one tile and channel at a time.
#include "ir/graph/winograd.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"

enum { BATCH, ROW, COLUMN, CHANNEL, IMAGE_RANK };

typedef struct transform {
  const tn_step *step;
  tn_winograd w[2];
  int64_t pads[2];
  int64_t tile[IMAGE_RANK];  // The one at hand, and its channel.
} transform;

static transform begin(const tn_step *step) {
  transform t = {step, .w = {tn_winograd_of(step->node, 0), tn_winograd_of(step->node, 1)}};
  tn_dim_list pads = step->node->attributes.pads;
  for (int axis = 0; axis < pads.count; axis++)
    t.pads[axis] = tn_step_dim(step, pads.items[axis], NULL);
  return t;
}

// (matrix * block), transposed. A zero entry takes no part, even beside an infinity.
static tn_small_matrix apply(const transform *t, const tn_small_matrix *matrix,
                             tn_small_matrix block) {
  tn_small_matrix product = {block.columns, matrix->rows, {{0}}};
  for (int i = 0; i < matrix->rows; i++) {
    for (int k = 0; k < matrix->columns; k++) {
      double entry = t->step->sums_magnitudes ? fabs(matrix->at[i][k]) : matrix->at[i][k];
      for (int j = 0; j < block.columns && entry != 0; j++)
        product.at[j][i] += entry * block.at[k][j];
    }
  }
  return product;
}

// Of the tile's k-th result along an axis, or of its k-th operand in the padded input.
static int64_t coordinate(const transform *t, int axis, int k) {
  int64_t d = t->w[axis].dilation, tile = t->tile[ROW + axis];
  return ((tile / d * t->w[axis].size + k) * d) + (tile % d);
}

// Zero in the padding.
static double operand(const transform *t, const tn_tensor *x, int i, int j, int64_t channel) {
  int64_t index[] = {t->tile[BATCH], coordinate(t, 0, i) - t->pads[0],
                     coordinate(t, 1, j) - t->pads[1], channel};
  for (int axis = ROW; axis <= COLUMN; axis++)
    if (index[axis] < 0 || index[axis] >= x->shape[axis]) return 0;
  return tn_element_as_double(x->dtype, x->data, tn_broadcast_position(x, index));
}

// In float32, whose range is part of the test.
static float energy(const transform *t, int i, int j) {
  const tn_tensor *x = &t->step->inputs[0], *gains = &t->step->inputs[1];
  float sum = 0;
  for (int64_t channel = 0; channel < x->shape[CHANNEL]; channel++) {
    float element = (float)operand(t, x, i, j, channel);
    sum += element * element * (float)tn_element_as_double(gains->dtype, gains->data, channel);
  }
  return sum;
}

static bool core_is_needed(const transform *t, int axis, int core) {
  const tn_dim *extent = t->step->node->attributes.extents.items[axis];
  return coordinate(t, axis, core * t->w[axis].core_results) < tn_step_dim(t->step, extent, NULL);
}

static bool holds_outlier(const transform *t) {
  const tn_winograd *w = t->w;
  float window = 0, cores[TN_MAX_WINOGRAD_CORES][TN_MAX_WINOGRAD_CORES] = {{0}};
  for (int i = 0; i < w[0].span; i++) {
    for (int j = 0; j < w[1].span; j++) {
      float pixel = energy(t, i, j);
      int down = tn_winograd_core_of(&w[0], i), across = tn_winograd_core_of(&w[1], j);
      window += pixel;
      if (down >= 0 && across >= 0) cores[down][across] += pixel;
    }
  }
  for (int i = 0; i < w[0].cores && core_is_needed(t, 0, i); i++)
    for (int j = 0; j < w[1].cores && core_is_needed(t, 1, j); j++)
      if (window > tn_winograd_outlier_factor(w) * cores[i][j]) return true;
  return !isfinite(window);
}

void tn_step_winograd_input(const tn_step *step) {
  tn_tensor *out = step->result;
  transform t = begin(step);
  int width = t.w[1].span, planes = t.w[0].span * width;
  int64_t plane = tn_extents_between(out, 1, out->rank);
  for (int64_t at = 0; at < plane; at++, tn_next_index(t.tile, out->shape + 1, IMAGE_RANK)) {
    tn_small_matrix block = {t.w[0].span, width, {{0}}};
    for (int k = 0; k < planes; k++)
      block.at[k / width][k % width] =
          operand(&t, step->inputs, k / width, k % width, t.tile[CHANNEL]);
    block = apply(&t, &t.w[1].input, apply(&t, &t.w[0].input, block));
    if (step->node->inputs.count > 1 && t.tile[CHANNEL] == 0 && holds_outlier(&t))
      block.at[0][0] = NAN;
    for (int k = 0; k < planes; k++)
      tn_element_set_double(out->dtype, out->data, (k * plane) + at,
                            block.at[k / width][k % width]);
  }
}

static double convolve(const transform *t, int i, int j) {
  const tn_tensor *x = &t->step->inputs[1], *w = &t->step->inputs[2];
  double sum = 0;
  int64_t tap[3] = {0};
  for (int64_t k = 0, terms = tn_extents_between(w, 0, 3); k < terms;
       k++, tn_next_index(tap, w->shape, 3))
    sum += operand(t, x, i + (int)tap[0], j + (int)tap[1], tap[2]) *
           tn_element_as_double(w->dtype, w->data, (k * w->shape[3]) + t->tile[CHANNEL]);
  return sum;
}

void tn_step_winograd_output(const tn_step *step) {
  const tn_tensor *sums = step->inputs;
  tn_tensor *out = step->result;
  transform t = begin(step);
  int64_t plane = tn_extents_between(sums, 1, sums->rank);
  for (int64_t at = 0; at < plane; at++, tn_next_index(t.tile, sums->shape + 1, IMAGE_RANK)) {
    tn_small_matrix block = {t.w[0].span, t.w[1].span, {{0}}};
    for (int k = 0; k < block.rows * block.columns; k++)
      block.at[k / block.columns][k % block.columns] =
          tn_element_as_double(sums->dtype, sums->data, (k * plane) + at);
    block = apply(&t, &t.w[1].output, apply(&t, &t.w[0].output, block));
    bool is_marked = step->node->inputs.count > 1 &&
                     isnan(tn_element_as_double(sums->dtype, sums->data, at - t.tile[CHANNEL]));
    for (int k = 0; k < block.rows * block.columns; k++) {
      int i = k / block.columns, j = k % block.columns;
      int64_t index[] = {t.tile[BATCH], coordinate(&t, 0, i), coordinate(&t, 1, j),
                         t.tile[CHANNEL]};
      if (index[ROW] < out->shape[ROW] && index[COLUMN] < out->shape[COLUMN])
        tn_element_set_double(out->dtype, out->data, tn_broadcast_position(out, index),
                              is_marked ? convolve(&t, i, j) : block.at[i][j]);
    }
  }
}
