// Primitives that move elements without looking at them, and so keep every bit.
//
// An index map is evaluated element by element, unless it is affine. Then the result is halved
// into boxes that are all fill or all strided runs of the source, and weights move quickly.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/analysis/index_map.h"
#include "ir/evaluate/step.h"

// coordinate[a] = start[a] + the sum over k of slopes[a][k] * index[k]
typedef struct affine_map {
  int64_t start[TN_MAX_RANK];
  int64_t slopes[TN_MAX_RANK][TN_MAX_RANK];
} affine_map;

enum { BOX_ELEMENTS = 4096, SHORTEST_RUN = 16, LEAST_SLICE = 64 };

typedef struct copy {
  const tn_step *step;
  const tn_tensor *out, *x;
  const affine_map *map;
  const void *fill;
  // In bytes, for each axis of the result. They may wrap where no box inside x takes that step.
  uint64_t to_strides[TN_MAX_RANK], from_strides[TN_MAX_RANK];
  uint64_t from_start;
} copy;

// A part of the result.
typedef struct box {
  int64_t first[TN_MAX_RANK], extents[TN_MAX_RANK];
} box;

static inline void copy_run_of(size_t size, char *to, int64_t to_stride, const char *from,
                               int64_t stride, int64_t count) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * to_stride, from + i * stride, size);
}

// A constant size turns each memcpy into one move.
static void copy_run(int size, char *to, int64_t to_stride, const char *from, int64_t stride,
                     int64_t count) {
  if (stride == size && to_stride == size) {
    memcpy(to, from, (size_t)(count * size));
    return;
  }
  switch (size) {
    case 1: copy_run_of(1, to, to_stride, from, stride, count); break;
    case 2: copy_run_of(2, to, to_stride, from, stride, count); break;
    case 4: copy_run_of(4, to, to_stride, from, stride, count); break;
    default: copy_run_of(8, to, to_stride, from, stride, count);
  }
}

static void copy_runs(const copy *c, box part, bool is_fill) {
  static const uint64_t still[TN_MAX_RANK];
  const uint64_t *strides = is_fill ? still : c->from_strides;
  int rank = c->out->rank, along = rank ? rank - 1 : 0;
  for (int k = rank - 2; k >= 0 && part.extents[along] < SHORTEST_RUN; k--)
    if (part.extents[k] > part.extents[along]) along = k;
  int64_t count = rank ? part.extents[along] : 1, index[TN_MAX_RANK] = {0};
  part.extents[along] = 1;
  do {
    uint64_t to = 0, from = is_fill ? 0 : c->from_start;
    for (int k = 0; k < rank; k++) {
      to += (uint64_t)(part.first[k] + index[k]) * c->to_strides[k];
      from += (uint64_t)(part.first[k] + index[k]) * strides[k];
    }
    copy_run(tn_dtype_size(c->x->dtype), (char *)c->out->data + to, (int64_t)c->to_strides[along],
             (const char *)(is_fill ? c->fill : c->x->data) + from, (int64_t)strides[along], count);
  } while (tn_next_index(index, part.extents, rank));
}

// The axis to halve so that the box comes to lie on one side of x's edge. It is -1 where the box
// does already, and `is_outside` tells which side.
static int axis_across_edge(const copy *c, const box *part, bool *is_outside) {
  int across = -1;
  for (int axis = 0; axis < c->x->rank; axis++) {
    int64_t low = c->map->start[axis], high = low, widest = 0;
    int steepest = -1;
    for (int k = 0; k < c->out->rank; k++) {
      int64_t slope = c->map->slopes[axis][k], span = slope * (part->extents[k] - 1);
      low += (slope * part->first[k]) + (span < 0 ? span : 0);
      high += (slope * part->first[k]) + (span > 0 ? span : 0);
      if (imaxabs(span) > widest) widest = imaxabs(span), steepest = k;
    }
    *is_outside = high < 0 || low >= c->x->shape[axis] || c->x->shape[axis] == 0;
    if (*is_outside) return -1;
    if (low < 0 || high >= c->x->shape[axis]) across = steepest;
  }
  return across;
}

// The axis to halve so that the box takes few cache lines on both sides, or -1 if it does.
static int widest_axis(const copy *c, const box *part) {
  int64_t count = 1, most = 0;
  int widest = -1;
  for (int k = 0; k < c->out->rank; k++) {
    count *= part->extents[k];
    if (part->extents[k] == 1) continue;
    int64_t to = (int64_t)c->to_strides[k], from = imaxabs((int64_t)c->from_strides[k]);
    int64_t width = part->extents[k] * (from && from < to ? from : to);
    if (width > most) most = width, widest = k;
  }
  return count > BOX_ELEMENTS ? widest : -1;
}

static void copy_box(const copy *c, box part) {
  bool is_outside = false;
  int axis = axis_across_edge(c, &part, &is_outside);
  if (is_outside && !c->fill) tn_step_fail(c->step, TN_INTERNAL, "an index map leaves its tensor");
  if (axis < 0 && !is_outside) axis = widest_axis(c, &part);
  if (axis < 0) {
    copy_runs(c, part, is_outside);
    return;
  }
  int64_t whole = part.extents[axis];
  part.extents[axis] = whole / 2;
  copy_box(c, part);
  part.first[axis] += whole / 2;
  part.extents[axis] = whole - (whole / 2);
  copy_box(c, part);
}

// `out` is not empty.
static void copy_affine(const tn_step *step, tn_tensor *out, const tn_tensor *x,
                        const affine_map *map, const void *fill) {
  copy c = {.step = step, .out = out, .x = x, .map = map, .fill = fill};
  uint64_t size = (uint64_t)tn_dtype_size(x->dtype);
  box whole = {0};
  for (int k = 0; k < out->rank; k++) {
    whole.extents[k] = out->shape[k];
    c.to_strides[k] = size * (uint64_t)tn_extents_between(out, k + 1, out->rank);
  }
  for (int axis = x->rank - 1; axis >= 0; size *= (uint64_t)x->shape[axis--]) {
    c.from_start += size * (uint64_t)map->start[axis];
    for (int k = 0; k < out->rank; k++) c.from_strides[k] += size * (uint64_t)map->slopes[axis][k];
  }
  copy_box(&c, whole);
}

// Of an affine map, for `out`, which is the result from `first` on along axis 0. False if the map
// is so steep that walking it might overflow.
static bool measure_map(const tn_step *step, const tn_tensor *out, int64_t first, affine_map *map) {
  const int64_t limit = INT64_MAX / TN_MAX_RANK / 4;
  tn_dim_list entries = step->node->attributes.map;
  for (int axis = 0; axis < entries.count; axis++) {
    int64_t index[TN_MAX_RANK] = {first};
    int64_t start = tn_step_dim(step, entries.items[axis], index);
    if (start < -limit || start > limit) return false;
    map->start[axis] = start;
    for (int k = 0; k < out->rank; k++) {
      if (out->shape[k] == 1) continue;
      index[k] = out->shape[k] - 1;
      int64_t last = tn_step_dim(step, entries.items[axis], index);
      if (last < -limit || last > limit) return false;
      map->slopes[axis][k] = (last - start) / index[k];
      index[k] = 0;
    }
  }
  return true;
}

static void expect_broadcast(const tn_step *step, int k, const tn_tensor *like) {
  const tn_type *type = &tn_node_input(step->node, k)->type;
  for (int axis = 0; axis < type->rank; axis++)
    if (!tn_dim_is(type->dims[axis], 1))
      tn_step_expect(step, step->inputs[k].shape[axis], like->shape[axis]);
}

tn_tensor tn_step_broadcast(const tn_step *step, int k, const tn_tensor *like) {
  expect_broadcast(step, k, like);
  const tn_tensor *x = &step->inputs[k];
  tn_tensor out = *like;
  out.dtype = x->dtype;
  out.data = x->data;
  if (tn_tensor_count(like) == 0 || tn_tensor_count(like) == tn_tensor_count(x)) return out;
  affine_map map = {0};
  for (int axis = 0; axis < x->rank; axis++) map.slopes[axis][axis] = x->shape[axis] != 1;
  tn_step_allocate(step, &out, step->scratch);
  copy_affine(step, &out, x, &map, NULL);
  return out;
}

static int64_t read_position(const tn_step *step, int k, const int64_t *index, int64_t extent) {
  const tn_tensor *positions = &step->inputs[k];
  int64_t at =
      tn_element_as_int(positions->dtype, positions->data, tn_broadcast_position(positions, index));
  if (at < -extent || at >= extent)
    tn_step_fail(step, TN_INVALID, "index %" PRId64 " is out of range for an axis of %" PRId64, at,
                 extent);
  return at < 0 ? at + extent : at;
}

// The place in the first input that the node's map gives for `index`. Positions are the inputs
// from `k` on. Outside the input, that is `fill`.
static char *follow_map(const tn_step *step, const tn_tensor *x, const int64_t *index, int k,
                        void *fill) {
  int64_t position = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    const tn_dim *entry = step->node->attributes.map.items[axis];
    int64_t extent = x->shape[axis];
    int64_t at = entry ? tn_step_dim(step, entry, index) : read_position(step, k++, index, extent);
    if (at < 0 || at >= extent) {
      if (!fill) tn_step_fail(step, TN_INTERNAL, "an index map leaves its tensor");
      return fill;
    }
    position = position * extent + at;
  }
  return (char *)x->data + position * tn_dtype_size(x->dtype);
}

static void copy_each(const tn_step *step, void *fill) {
  const tn_tensor *out = step->result;
  size_t size = (size_t)tn_dtype_size(out->dtype);
  int64_t index[TN_MAX_RANK] = {0};
  char *to = out->data;
  for (int64_t left = tn_tensor_count(out); left > 0; left--, to += size) {
    memcpy(to, follow_map(step, step->inputs, index, 1, fill), size);
    tn_next_index(index, out->shape, out->rank);
  }
}

void tn_step_iota(const tn_step *step) {
  const tn_tensor *out = step->result;
  int64_t *elements = out->data;
  int64_t index[TN_MAX_RANK] = {0};
  for (int64_t i = 0, count = tn_tensor_count(out); i < count; i++) {
    elements[i] = tn_step_dim(step, step->node->attributes.map.items[0], index);
    tn_next_index(index, out->shape, out->rank);
  }
}

static void copy_first_input(const tn_step *step) {
  size_t bytes = tn_bytes_of(step->result);
  if (bytes) memcpy(step->result->data, step->inputs[0].data, bytes);
}

void tn_step_reshape(const tn_step *step) {
  tn_step_expect(step, tn_tensor_count(step->inputs), tn_tensor_count(step->result));
  copy_first_input(step);
}

static bool is_fixed_in_slice(const tn_dim *variable, const void *state) {
  (void)state;
  return variable->kind != TN_DIM_INDEX || variable->value == 0;
}

// Whether it is affine for any one value of #0.
static bool is_affine_in_slices(const tn_dim *dim) {
  if (dim->kind != TN_DIM_SUM)
    return tn_dim_is_affine(dim) || tn_dim_all_variables(dim, is_fixed_in_slice, NULL);
  for (int k = 0; k < dim->count; k++)
    if (!is_affine_in_slices(dim->args[k])) return false;
  return true;
}

// All at once, or a slice of axis 0 at a time, as for the panels of a stack of weights.
static bool copy_by_strides(const tn_step *step, const void *fill) {
  tn_dim_list entries = step->node->attributes.map;
  tn_tensor part = *step->result;
  int64_t parts = 1;
  if (!tn_map_is_affine(entries)) {
    parts = part.shape[0];
    part.shape[0] = 1;
    if (tn_tensor_count(&part) < LEAST_SLICE) return false;
    for (int axis = 0; axis < entries.count; axis++)
      if (!is_affine_in_slices(entries.items[axis])) return false;
  }
  for (int64_t first = 0; first < parts; first++) {
    affine_map map = {0};
    if (!measure_map(step, &part, first, &map)) return false;
    copy_affine(step, &part, step->inputs, &map, fill);
    part.data = (char *)part.data + tn_bytes_of(&part);
  }
  return true;
}

void tn_step_reindex(const tn_step *step) {
  if (tn_tensor_count(step->result) == 0) return;
  void *fill = step->node->inputs.count > 1 ? step->inputs[1].data : NULL;
  if (!copy_by_strides(step, fill)) copy_each(step, fill);
}

// It takes the -inf, so that a block that is wrongly left out shows.
void tn_step_block_mask(const tn_step *step) {
  const tn_tensor *out = step->result, *blocks = &step->inputs[1];
  int last = out->rank - 1;
  int64_t size = tn_step_dim(step, step->node->attributes.sizes.items[0], NULL);
  int64_t index[TN_MAX_RANK] = {0};
  tn_step_reshape(step);
  for (int64_t i = 0, count = tn_tensor_count(out); i < count; i++) {
    int64_t key = index[last];
    index[last] = key / size;
    if (!((const uint8_t *)blocks->data)[tn_broadcast_position(blocks, index)])
      tn_element_set_double(out->dtype, out->data, i, -INFINITY);
    index[last] = key;
    tn_next_index(index, out->shape, out->rank);
  }
}

void tn_step_concat(const tn_step *step) {
  const tn_tensor *out = step->result;
  int axis = (int)step->node->attributes.axis;
  int part_count = step->node->inputs.count;
  int64_t total = 0;
  for (int k = 0; k < part_count; k++) {
    total += step->inputs[k].shape[axis];
    for (int other = 0; other < out->rank; other++)
      if (other != axis) tn_step_expect(step, step->inputs[k].shape[other], out->shape[other]);
  }
  tn_step_expect(step, total, out->shape[axis]);
  if (tn_tensor_count(out) == 0) return;

  char *to = out->data;
  size_t rows = (size_t)tn_extents_between(out, 0, axis);
  for (size_t row = 0; row < rows; row++) {
    for (int k = 0; k < part_count; k++) {
      size_t bytes = tn_bytes_of(&step->inputs[k]) / rows;
      if (bytes) memcpy(to, (const char *)step->inputs[k].data + row * bytes, bytes);
      to += bytes;
    }
  }
}

// Copies `count` positions along `axis`, from `first` of x to `place` of the result.
static void copy_positions(const tn_step *step, const tn_tensor *x, int64_t first, int64_t place,
                           int64_t count) {
  const tn_tensor *out = step->result;
  int axis = (int)step->node->attributes.axis;
  for (int other = 0; other < out->rank; other++)
    if (other != axis) tn_step_expect(step, x->shape[other], out->shape[other]);
  if (first < 0 || place < 0 || count < 0 || first + count > x->shape[axis] ||
      place + count > out->shape[axis])
    tn_step_fail(step, TN_INVALID, "the cache has no such positions");
  int64_t size = tn_extents_between(out, axis + 1, out->rank) * tn_dtype_size(out->dtype);
  for (int64_t row = 0; count && size && row < tn_extents_between(out, 0, axis); row++)
    memcpy((char *)out->data + (((row * out->shape[axis]) + place) * size),
           (const char *)x->data + (((row * x->shape[axis]) + first) * size),
           (size_t)(count * size));
}

void tn_step_append(const tn_step *step) {
  const tn_tensor *past = &step->inputs[0], *added = &step->inputs[1];
  const tn_attributes *attributes = &step->node->attributes;
  int64_t length = step->result->shape[attributes->axis], count = added->shape[attributes->axis];
  bool replaces = attributes->start.count;
  int64_t start = replaces ? tn_step_dim(step, attributes->start.items[0], NULL) : length - count;
  copy_positions(step, past, 0, 0, replaces ? length : start);
  copy_positions(step, added, 0, start, count);
}

void tn_step_last_positions(const tn_step *step) {
  int64_t axis = step->node->attributes.axis, length = step->result->shape[axis];
  copy_positions(step, step->inputs, step->inputs->shape[axis] - length, 0, length);
}

// A position out of range is an error even where the result is empty along another axis.
static void check_positions(const tn_step *step) {
  for (int axis = 0, k = 1; axis < step->inputs[0].rank; axis++) {
    if (step->node->attributes.map.items[axis]) continue;
    const tn_tensor *positions = &step->inputs[k];
    int64_t index[TN_MAX_RANK] = {0};
    for (int64_t left = tn_tensor_count(positions); left > 0; left--) {
      read_position(step, k, index, step->inputs[0].shape[axis]);
      tn_next_index(index, positions->shape, positions->rank);
    }
    k++;
  }
}

void tn_step_gather(const tn_step *step) {
  for (int k = 1; k < step->node->inputs.count; k++) expect_broadcast(step, k, step->result);
  if (tn_tensor_count(step->result) == 0) check_positions(step);
  copy_each(step, NULL);
}

void tn_step_scatter(const tn_step *step) {
  const tn_tensor *out = step->result;
  const tn_tensor *updates = &step->inputs[1];
  for (int axis = 0; axis < out->rank; axis++)
    tn_step_expect(step, step->inputs[0].shape[axis], out->shape[axis]);
  for (int k = 2; k < step->node->inputs.count; k++) expect_broadcast(step, k, updates);
  copy_first_input(step);

  tn_op combine = step->node->attributes.combine;
  int size = tn_dtype_size(out->dtype);
  int64_t index[TN_MAX_RANK] = {0};
  for (int64_t i = 0, count = tn_tensor_count(updates); i < count; i++) {
    tn_tensor target = {.dtype = out->dtype, .data = follow_map(step, out, index, 2, NULL)};
    if (combine == TN_OP_NONE) {
      memcpy(target.data, (const char *)updates->data + i * size, (size_t)size);
    } else {
      tn_number old;
      tn_number update;
      tn_numbers_load(&old, &target, 0, 1);
      tn_numbers_load(&update, updates, i, 1);
      tn_number combined = tn_numbers_combine(combine, out->dtype, old, update);
      tn_numbers_store(&combined, &target, 0, 1);
    }
    tn_next_index(index, updates->shape, updates->rank);
  }
}
