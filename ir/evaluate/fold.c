// Reductions, windows and scans: elements are combined in row-major order, rounding at each step.
#include "ir/evaluate/step.h"

static tn_number *load_input(const tn_step *step) {
  int64_t count = tn_tensor_count(step->inputs);
  tn_number *numbers = TN_NEW_ARRAY(step->scratch, tn_number, count);
  if (count) tn_numbers_load(numbers, step->inputs, 0, count);
  return numbers;
}

// The fold's identity, for each element of the result.
static tn_number *start_totals(const tn_step *step) {
  uint64_t element;
  tn_tensor scalar = {.dtype = step->result->dtype, .data = &element};
  tn_op_identity(step->node->attributes.combine, scalar.dtype, &element);
  tn_number identity;
  tn_numbers_load(&identity, &scalar, 0, 1);
  int64_t count = tn_tensor_count(step->result);
  tn_number *totals = TN_NEW_ARRAY(step->scratch, tn_number, count);
  for (int64_t i = 0; i < count; i++) totals[i] = identity;
  return totals;
}

static tn_number combine(const tn_step *step, tn_number total, tn_number next) {
  return tn_numbers_combine(step->node->attributes.combine, step->result->dtype, total, next);
}

void tn_step_reduce(const tn_step *step) {
  const tn_tensor *x = step->inputs;
  tn_tensor *out = step->result;
  for (int axis = 0; axis < x->rank; axis++)
    tn_step_expect(step, tn_axes_has(step->node->attributes.axes, axis) ? 1 : x->shape[axis],
                   out->shape[axis]);
  const tn_number *elements = load_input(step);
  tn_number *totals = start_totals(step);
  int last = x->rank - 1;
  int64_t index[TN_MAX_RANK] = {0}, width = x->rank ? x->shape[last] : 1;
  int64_t stride = x->rank && out->shape[last] != 1;
  for (int64_t row = 0, count = tn_tensor_count(x); row < count; row += width) {
    tn_number *first = &totals[tn_broadcast_position(out, index)];
    for (int64_t k = 0; k < width; k++)
      first[k * stride] = combine(step, first[k * stride], elements[row + k]);
    tn_next_index(index, x->shape, last);
  }
  tn_numbers_store(totals, out, 0, tn_tensor_count(out));
}

void tn_step_slides(const tn_step *step, tn_slide *slides) {
  const tn_attributes *attributes = &step->node->attributes;
  for (int axis = 0; axis < attributes->strides.count; axis++) {
    slides[axis] = (tn_slide){tn_step_dim(step, attributes->strides.items[axis], NULL),
                              tn_step_dim(step, attributes->dilations.items[axis], NULL),
                              tn_step_dim(step, attributes->pads.items[axis], NULL)};
  }
}

int64_t tn_tap_position(const tn_slide *slides, const int64_t *shape, int rank,
                        const int64_t *index, const int64_t *tap) {
  int64_t position = 0;
  for (int axis = 0; axis < rank; axis++) {
    const tn_slide *slide = &slides[axis];
    __int128_t at = (__int128_t)index[axis] * slide->stride +
                    (__int128_t)tap[axis] * slide->dilation - slide->pad;
    if (at < 0 || at >= shape[axis]) return -1;
    position = position * shape[axis] + (int64_t)at;
  }
  return position;
}

void tn_step_window(const tn_step *step) {
  const tn_tensor *x = step->inputs;
  tn_tensor *out = step->result;
  tn_slide slides[TN_MAX_RANK] = {0};
  tn_step_slides(step, slides);
  int64_t sizes[TN_MAX_RANK] = {0};
  bool has_taps = true;
  for (int axis = 0; axis < x->rank; axis++) {
    sizes[axis] = tn_step_dim(step, step->node->attributes.sizes.items[axis], NULL);
    if (sizes[axis] <= 0) has_taps = false;
  }
  const tn_number *elements = load_input(step);
  tn_number *totals = start_totals(step);
  int64_t count = tn_tensor_count(out);
  int64_t index[TN_MAX_RANK] = {0};
  int64_t tap[TN_MAX_RANK] = {0};
  for (int64_t i = 0; has_taps && i < count; i++) {
    do {
      int64_t position = tn_tap_position(slides, x->shape, x->rank, index, tap);
      if (position >= 0) totals[i] = combine(step, totals[i], elements[position]);
    } while (tn_next_index(tap, sizes, x->rank));
    tn_next_index(index, out->shape, out->rank);
  }
  tn_numbers_store(totals, out, 0, count);
}

void tn_step_scan(const tn_step *step) {
  const tn_tensor *x = step->inputs;
  for (int axis = 0; axis < x->rank; axis++)
    tn_step_expect(step, x->shape[axis], step->result->shape[axis]);
  int axis = (int)step->node->attributes.axis;
  int64_t stride = tn_extents_between(x, axis + 1, x->rank);
  const tn_number *elements = load_input(step);
  tn_number *totals = start_totals(step);
  int64_t count = tn_tensor_count(x);
  for (int64_t i = 0; i < count; i++) {
    bool is_first = i / stride % x->shape[axis] == 0;
    totals[i] = combine(step, totals[is_first ? i : i - stride], elements[i]);
  }
  tn_numbers_store(totals, step->result, 0, count);
}
