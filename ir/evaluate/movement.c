// Primitives that move elements without looking at them, and so keep every bit.
//
// An index map is evaluated element by element, unless it is affine. Then each row of the result
// is a strided run of the source, perhaps with fill before and after it, and weights move quickly.
#include <inttypes.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"

// coordinate[a] = start[a] + the sum over k of slopes[a][k] * index[k]
typedef struct affine_map {
  int64_t start[TN_MAX_RANK];
  int64_t slopes[TN_MAX_RANK][TN_MAX_RANK];
} affine_map;

enum { STRIP_WIDTH = 64 };

// The same `count` elements, from `first` on, of every row along the axis `inner`.
typedef struct strip {
  int inner;
  int64_t first;
  int64_t count;
} strip;

static inline void copy_run_of(size_t size, char *to, const char *from, int64_t stride,
                               int64_t count) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * (int64_t)size, from + i * stride * (int64_t)size, size);
}

// A constant size turns each memcpy into one move.
static void copy_run(int size, char *to, const char *from, int64_t stride, int64_t count) {
  switch (size) {
    case 1: copy_run_of(1, to, from, stride, count); break;
    case 2: copy_run_of(2, to, from, stride, count); break;
    case 4: copy_run_of(4, to, from, stride, count); break;
    default: copy_run_of(8, to, from, stride, count);
  }
}

static bool is_inside(const tn_tensor *x, const int64_t *start, const int64_t *slope, int64_t i) {
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t coordinate = start[axis] + slope[axis] * i;
    if (coordinate < 0 || coordinate >= x->shape[axis]) return false;
  }
  return true;
}

// Copies the `count` elements of x along a line, whose part inside x has no gap.
static void copy_row(const tn_step *step, char *row, int64_t count, const tn_tensor *x,
                     const int64_t *start, const int64_t *slope, const void *fill) {
  int size = tn_dtype_size(x->dtype);
  int64_t first = 0;
  int64_t end = count;
  while (first < end && !is_inside(x, start, slope, first)) first++;
  while (first < end && !is_inside(x, start, slope, end - 1)) end--;
  if (end - first < count) {
    if (!fill) tn_step_fail(step, TN_INTERNAL, "an index map leaves its tensor");
    copy_run(size, row, fill, 0, count);
  }
  if (first == end) return;
  int64_t position = 0;
  int64_t stride = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    position = position * x->shape[axis] + (start[axis] + slope[axis] * first);
    if (end - first > 1) stride = stride * x->shape[axis] + slope[axis];
  }
  copy_run(size, row + first * size, (const char *)x->data + position * size, stride, end - first);
}

static void copy_strip(const tn_step *step, tn_tensor *out, const tn_tensor *x,
                       const affine_map *map, const void *fill, strip part) {
  int64_t size = tn_dtype_size(out->dtype);
  int64_t index[TN_MAX_RANK] = {0};
  int64_t start[TN_MAX_RANK];
  int64_t slope[TN_MAX_RANK];
  int64_t position = part.first;
  do {
    for (int axis = 0; axis < x->rank; axis++) {
      slope[axis] = map->slopes[axis][part.inner];
      start[axis] = map->start[axis] + slope[axis] * part.first;
      for (int k = 0; k < part.inner; k++) start[axis] += map->slopes[axis][k] * index[k];
    }
    copy_row(step, (char *)out->data + position * size, part.count, x, start, slope, fill);
    position += out->shape[part.inner];
  } while (tn_next_index(index, out->shape, part.inner));
}

// `out` is not empty. Rows that run across those of x are copied in strips, so that the cache
// lines which one row touches are still there for the next.
static void copy_affine(const tn_step *step, tn_tensor *out, const tn_tensor *x,
                        const affine_map *map, const void *fill) {
  strip part = {.inner = out->rank ? out->rank - 1 : 0};
  while (part.inner > 0 && out->shape[part.inner] == 1) part.inner--;
  int64_t length = out->rank ? out->shape[part.inner] : 1;
  int64_t width = length;
  for (int axis = 0; axis < x->rank - 1; axis++)
    if (map->slopes[axis][part.inner]) width = STRIP_WIDTH;
  for (; part.first < length; part.first += width) {
    part.count = length - part.first < width ? length - part.first : width;
    copy_strip(step, out, x, map, fill, part);
  }
}

// False if the map is not affine, or so steep that walking it might overflow.
static bool measure_map(const tn_step *step, affine_map *map) {
  const int64_t limit = INT64_MAX / TN_MAX_RANK / 4;
  const tn_tensor *out = step->result;
  tn_dim_list entries = step->node->attributes.map;
  for (int axis = 0; axis < entries.count; axis++) {
    if (!tn_dim_is_affine(entries.items[axis])) return false;
    int64_t index[TN_MAX_RANK] = {0};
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

void tn_step_reindex(const tn_step *step) {
  if (tn_tensor_count(step->result) == 0) return;
  void *fill = step->node->inputs.count > 1 ? step->inputs[1].data : NULL;
  affine_map map = {0};
  if (measure_map(step, &map)) {
    copy_affine(step, step->result, step->inputs, &map, fill);
  } else {
    copy_each(step, fill);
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

void tn_step_append(const tn_step *step) {
  const tn_tensor *past = &step->inputs[0], *added = &step->inputs[1], *out = step->result;
  int axis = (int)step->node->attributes.axis;
  int64_t kept = out->shape[axis] - added->shape[axis];
  if (kept < 0 || kept > past->shape[axis]) tn_step_expect(step, past->shape[axis], kept);
  for (int other = 0; other < out->rank; other++)
    for (int k = 0; k < 2 && other != axis; k++)
      tn_step_expect(step, step->inputs[k].shape[other], out->shape[other]);
  if (tn_tensor_count(out) == 0) return;

  size_t rows = (size_t)tn_extents_between(out, 0, axis);
  size_t tail = tn_bytes_of(added) / rows, head = (tn_bytes_of(out) / rows) - tail;
  for (size_t row = 0; row < rows; row++) {
    char *to = (char *)out->data + (row * (head + tail));
    if (head) memcpy(to, (const char *)past->data + (row * (tn_bytes_of(past) / rows)), head);
    if (tail) memcpy(to + head, (const char *)added->data + (row * tail), tail);
  }
}

void tn_step_gather(const tn_step *step) {
  for (int k = 1; k < step->node->inputs.count; k++) expect_broadcast(step, k, step->result);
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
