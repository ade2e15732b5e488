// The transforms of ir/graph/winograd.h, one tile and channel at a time.
#include "ir/graph/winograd.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"

enum { BATCH, SLICE, ROW, COLUMN, TILE_RANK };

typedef struct transform {
  const tn_step *step;
  const tn_tensor *x, *weights, *gains;
  tn_winograd stack, w[2];
  int64_t pads[TILE_RANK], extents[TILE_RANK];  // The latter are the result's.
  int64_t tile[TILE_RANK];                      // The one at hand,
  int64_t tap;                                  // and the tap along the stack.
} transform;

static int64_t channels_of(const tn_tensor *x) {
  return x->shape[x->rank - 1];
}

// Of images of any rank.
static int64_t extent_of(const tn_tensor *images, int axis) {
  int k = tn_winograd_entry(images->rank - 2, axis - ROW);
  return axis == BATCH ? images->shape[0] : k < 0 ? 1 : images->shape[1 + k];
}

// Of a pixel's first channel, or -1 outside.
static int64_t position_in(const tn_tensor *images, const int64_t index[TILE_RANK]) {
  int64_t position = 0;
  for (int axis = 0; axis < TILE_RANK; axis++) {
    if (index[axis] < 0 || index[axis] >= extent_of(images, axis)) return -1;
    position = (position * extent_of(images, axis)) + index[axis];
  }
  return position * channels_of(images);
}

static transform begin(const tn_step *step) {
  const tn_node *node = step->node;
  tn_winograd_operands o = tn_winograd_operands_of(node);
  transform t = {step, step->inputs, .stack = tn_winograd_of(node, TN_STACK_AXIS),
                 .w = {tn_winograd_of(node, 0), tn_winograd_of(node, 1)}};
  for (int k = 0; k < node->inputs.count; k++) {
    if (tn_node_input(node, k) == o.x) t.x = &step->inputs[k];
    if (tn_node_input(node, k) == o.weights) t.weights = &step->inputs[k];
    if (tn_node_input(node, k) == o.gains) t.gains = &step->inputs[k];
  }
  tn_dim_list extents = node->attributes.extents;
  for (int axis = SLICE; axis < TILE_RANK; axis++) {
    t.pads[axis] = tn_step_dim(step, tn_winograd_pad(node, axis - ROW), NULL);
    t.extents[axis] = extents.count && axis >= ROW
                          ? tn_step_dim(step, extents.items[axis - ROW], NULL)
                          : extent_of(step->result, axis);
  }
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

static int64_t slice_read(const transform *t) {
  return t->tile[SLICE] + (t->tap * t->stack.dilation) - t->pads[SLICE];
}

static int64_t operand_position(const transform *t, int i, int j) {
  return position_in(t->x,
                     (int64_t[]){t->tile[BATCH], slice_read(t), coordinate(t, 0, i) - t->pads[ROW],
                                 coordinate(t, 1, j) - t->pads[COLUMN]});
}

// Zero in the padding.
static double operand(const transform *t, int64_t position, int64_t channel) {
  return position < 0 ? 0 : tn_element_as_double(t->x->dtype, t->x->data, position + channel);
}

// In float32, whose range is part of the test.
static float energy(const transform *t, int i, int j) {
  float sum = 0;
  for (int64_t channel = 0, at = operand_position(t, i, j); channel < channels_of(t->x);
       channel++) {
    float element = (float)operand(t, at, channel);
    sum +=
        element * element * (float)tn_element_as_double(t->gains->dtype, t->gains->data, channel);
  }
  return sum;
}

static bool core_is_needed(const transform *t, int axis, int core) {
  return coordinate(t, axis, core * t->w[axis].core_results) < t->extents[ROW + axis];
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

static int planes_of(const transform *t) {
  return t->w[0].span * t->w[1].span;
}

static double *in_plane(tn_small_matrix *block, int plane) {
  return &block->at[plane / block->columns][plane % block->columns];
}

static tn_small_matrix transform_input(const transform *t, int64_t channel) {
  tn_small_matrix block = {t->w[0].span, t->w[1].span, {{0}}};
  for (int i = 0; i < block.rows; i++)
    for (int j = 0; j < block.columns; j++)
      block.at[i][j] = operand(t, operand_position(t, i, j), channel);
  block = apply(t, &t->w[1].input, apply(t, &t->w[0].input, block));
  if (t->gains && channel == 0 && holds_outlier(t)) block.at[0][0] = NAN;
  return block;
}

void tn_step_winograd_input(const tn_step *step) {
  tn_tensor *out = step->result;
  transform t = begin(step);
  int64_t plane = tn_extents_between(out, 1, out->rank), channels = channels_of(out);
  int64_t tiles[] = {out->shape[1], 1, out->shape[2], out->shape[3]};
  for (int64_t at = 0; at < plane; at += channels, tn_next_index(t.tile, tiles, TILE_RANK)) {
    for (int64_t channel = 0; channel < channels; channel++) {
      tn_small_matrix block = transform_input(&t, channel);
      for (int k = 0; k < planes_of(&t); k++)
        tn_element_set_double(out->dtype, out->data, (k * plane) + at + channel,
                              *in_plane(&block, k));
    }
  }
}

static int64_t channels_in_group(const transform *t) {
  return channels_of(t->x) / tn_winograd_groups(t->step->node);
}

static int64_t filters_in_group(const transform *t) {
  return channels_of(t->step->result) / tn_winograd_groups(t->step->node);
}

static double convolve(transform *t, int i, int j, int64_t filter) {
  const tn_tensor *w = t->weights;
  int64_t taps[] = {t->stack.taps, t->w[0].taps, t->w[1].taps}, tap[3] = {0}, weight = filter;
  int64_t channels = channels_in_group(t), first = filter / filters_in_group(t) * channels;
  double sum = 0;
  do {
    t->tap = tap[0];
    int64_t at = operand_position(t, i + (int)tap[1], j + (int)tap[2]);
    for (int64_t channel = first; channel < first + channels; channel++, weight += channels_of(w))
      sum += operand(t, at, channel) * tn_element_as_double(w->dtype, w->data, weight);
  } while (tn_next_index(tap, taps, 3));
  return sum;
}

// `sums` has a block for each filter.
static void transform_output(transform *t, const tn_small_matrix *sums) {
  tn_tensor *out = t->step->result;
  bool is_marked = t->weights && isnan(sums->at[0][0]);
  for (int64_t filter = 0; filter < channels_of(out); filter++) {
    tn_small_matrix block = apply(t, &t->w[1].output, apply(t, &t->w[0].output, sums[filter]));
    for (int k = 0; k < block.rows * block.columns; k++) {
      int i = k / block.columns, j = k % block.columns;
      int64_t at = position_in(out, (int64_t[]){t->tile[BATCH], t->tile[SLICE], coordinate(t, 0, i),
                                                coordinate(t, 1, j)});
      if (at >= 0)
        tn_element_set_double(out->dtype, out->data, at + filter,
                              is_marked ? convolve(t, i, j, filter) : block.at[i][j]);
    }
  }
}

// `find_sums` gets the tile's number, and blocks of zeros.
static void fill_tiles(const tn_step *step,
                       void (*find_sums)(transform *, int64_t, tn_small_matrix *)) {
  transform t = begin(step);
  if (tn_tensor_count(step->result) == 0) return;
  int64_t tiles[TILE_RANK] = {step->result->shape[0], t.extents[SLICE]}, number = 0;
  for (int axis = 0; axis < 2; axis++) {
    int64_t covered = t.w[axis].size * t.w[axis].dilation;
    tiles[ROW + axis] = (t.extents[ROW + axis] + covered - 1) / covered * t.w[axis].dilation;
  }
  int64_t filters = channels_of(step->result);
  tn_small_matrix *sums = tn_arena_alloc(step->scratch, (size_t)filters, sizeof *sums);
  do {
    for (int64_t k = 0; k < filters; k++)
      sums[k] = (tn_small_matrix){t.w[0].span, t.w[1].span, {{0}}};
    find_sums(&t, number++, sums);
    transform_output(&t, sums);
  } while (tn_next_index(t.tile, tiles, TILE_RANK));
}

static void read_sums(transform *t, int64_t tile, tn_small_matrix *sums) {
  const tn_tensor *given = t->step->inputs;
  int64_t plane = tn_extents_between(given, 1, given->rank), filters = channels_of(given);
  sums->at[0][0] = NAN;
  for (int64_t filter = 0; tile * filters < plane && filter < filters; filter++)
    for (int k = 0; k < planes_of(t); k++)
      *in_plane(&sums[filter], k) =
          tn_element_as_double(given->dtype, given->data, (k * plane) + (tile * filters) + filter);
}

static void multiply_planes(transform *t, int64_t tile, tn_small_matrix *sums) {
  (void)tile;
  const tn_tensor *panels = &t->step->inputs[t->step->node->inputs.count - 1];
  int64_t channels = channels_in_group(t), filters = filters_in_group(t), depth = panels->shape[2];
  int64_t groups = channels_of(t->x) / channels;
  for (int64_t step = 0; step < groups * depth; step++) {
    int64_t group = step / depth, term = step % depth;
    t->tap = term / channels;
    if (slice_read(t) < 0 || slice_read(t) >= extent_of(t->x, SLICE)) continue;
    tn_small_matrix block = transform_input(t, (group * channels) + (term % channels));
    for (int k = 0; k < planes_of(t); k++) {
      int64_t first_panel = (k * panels->shape[1]) + (group * panels->shape[1] / groups);
      for (int64_t filter = 0; filter < filters; filter++) {
        int64_t row = ((first_panel + (filter / TN_PANEL_WIDTH)) * depth) + term;
        *in_plane(&sums[(group * filters) + filter], k) +=
            *in_plane(&block, k) *
            tn_element_as_double(panels->dtype, panels->data,
                                 (row * TN_PANEL_WIDTH) + (filter % TN_PANEL_WIDTH));
      }
    }
  }
}

void tn_step_winograd_output(const tn_step *step) {
  fill_tiles(step, read_sums);
}

void tn_step_winograd_conv(const tn_step *step) {
  fill_tiles(step, multiply_planes);
}
