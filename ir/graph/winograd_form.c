#include "ir/graph/winograd_form.h"

#include <string.h>

typedef struct tn_filter_axis filter_axis;

// With 5 taps, a result takes 2 multiplications. With 6 it takes 2.7, and with 7 it takes 4.
enum { SHORTEST_PART = 3, USUAL_PART = 5, LONGEST_PART = 6 };

static int spatial_of(const tn_winograd_form *f) {
  return f->result.rank - 2;
}

// Axis 0 or 1 of its images. A line has one row.
static filter_axis image_axis(const tn_winograd_form *f, int axis) {
  int k = tn_winograd_entry(spatial_of(f), axis);
  return k < 0 || f->axes[k].taps == 1 ? (filter_axis){.taps = 1, .dilation = 1} : f->axes[k];
}

static bool spans_image(const tn_winograd_form *f) {
  return image_axis(f, 0).taps > 1 && image_axis(f, 1).taps > 1;
}

static bool is_three_by_three(const tn_winograd_form *f) {
  return image_axis(f, 0).taps == 3 && image_axis(f, 1).taps == 3;
}

// ---- Axes

static bool is_pointwise(const tn_winograd_form *f, int k) {
  return f->axes[k].taps == 1 && tn_dim_is(f->axes[k].pad, 0) &&
         tn_dim_equal(f->input.dims[1 + k], f->result.dims[1 + k]) == TN_YES;
}

// Of the input and the result: `first` with the next.
static void merge_extents(tn_winograd_form *f, int first) {
  for (int side = 0; side < 2; side++) {
    tn_type *type = side ? &f->result : &f->input;
    type->dims[first] = tn_dim_mul(type->dims[first], type->dims[first + 1]);
    for (int axis = first + 1; axis < type->rank - 1; axis++)
      type->dims[axis] = type->dims[axis + 1];
    type->rank--;
  }
}

// With the axis before it, which for the first is the batch.
static void merge_axis(tn_winograd_form *f, int k) {
  memmove(&f->axes[k], &f->axes[k + 1], (size_t)(spatial_of(f) - k - 1) * sizeof *f->axes);
  merge_extents(f, k);
}

// Whether the filter lies over the whole of the last axis, and only there.
static bool covers_last_axis(const tn_winograd_form *f) {
  int last = spatial_of(f);
  const filter_axis *a = &f->axes[last - 1];
  return last > 1 && a->dilation == 1 && tn_dim_is(a->pad, 0) &&
         tn_dim_is(f->input.dims[last], a->taps) && tn_dim_is(f->result.dims[last], 1);
}

static void stack_rows(tn_winograd_form *f) {
  tn_dims *pool = f->result.dims[0]->pool;
  f->axes[2] = f->axes[1];
  f->axes[1] = (filter_axis){1, 1, tn_dim_constant(pool, 0)};
  for (int side = 0; side < 2; side++) {
    tn_type *type = side ? &f->result : &f->input;
    const tn_dim *const *d = type->dims;
    *type = (tn_type){type->dtype, 5, {d[0], d[1], tn_dim_constant(pool, 1), d[2], d[3]}};
  }
}

// ---- Convolutions

// Then the sums are exact, and may be on their way back to integers.
static bool holds_integers(const tn_value *x) {
  while (x->node && tn_node_kind(x->node) == TN_MOVEMENT) x = tn_node_input(x->node, 0);
  return tn_made_by(x, TN_OP_CAST) &&
         tn_dtype_is(tn_node_input(x->node, 0)->type.dtype, TN_INTEGER);
}

static bool has_plain_filter(const tn_node *conv) {
  const tn_attributes *a = &conv->attributes;
  const tn_type *type = &tn_node_input(conv, 1)->type;
  if (a->packed || type->dtype != TN_F32 || a->strides.count < 1 || a->strides.count > 3 ||
      tn_type_static_count(type) <= 0 || holds_integers(tn_node_input(conv, 0)))
    return false;
  for (int axis = 0; axis < a->strides.count; axis++)
    if (!tn_dim_is(a->strides.items[axis], 1) || !tn_dim_is_constant(a->dilations.items[axis]) ||
        a->dilations.items[axis]->value > INT16_MAX || type->dims[axis]->value > INT16_MAX)
      return false;
  // In narrower groups, the transforms take longer than the convolution.
  return a->groups == 1 || type->dims[type->rank - 2]->value >= TN_PANEL_WIDTH / 2;
}

bool tn_winograd_form_of(const tn_node *node, tn_winograd_form *form) {
  if (node->op != TN_OP_CONV || !has_plain_filter(node)) return false;
  const tn_attributes *a = &node->attributes;
  *form = (tn_winograd_form){tn_node_input(node, 0)->type, .result = tn_node_result(node)->type};
  for (int k = 0; k < spatial_of(form); k++)
    form->axes[k] = (filter_axis){tn_node_input(node, 1)->type.dims[k]->value,
                                  a->dilations.items[k]->value, a->pads.items[k]};
  if (a->groups == 1 && covers_last_axis(form)) merge_extents(form, spatial_of(form));
  if (tn_is_stack(form) && is_pointwise(form, 0)) merge_axis(form, 0);
  if (tn_is_stack(form) && is_pointwise(form, 1) && is_pointwise(form, 2)) merge_axis(form, 2);
  if (spans_image(form) && !is_three_by_three(form)) {
    if (tn_is_stack(form)) return false;
    stack_rows(form);
  }
  form->long_axis = spatial_of(form) - 1 - (image_axis(form, 0).taps > image_axis(form, 1).taps);
  int64_t taps = form->axes[form->long_axis].taps;
  return taps >= SHORTEST_PART &&
         taps <= ((TN_MOST_WINOGRAD_PARTS - 1) * USUAL_PART) + LONGEST_PART;
}

bool tn_suits_winograd(const tn_node *node) {
  return tn_winograd_form_of(node, &(tn_winograd_form){0});
}

bool tn_winograd_fits(const tn_winograd_form *form, int tile) {
  int64_t span = tile + form->axes[form->long_axis].taps - 1;
  return span % 2 == 0 && span <= TN_MAX_WINOGRAD_SPAN;
}

int tn_winograd_parts(const tn_winograd_form *form,
                      tn_winograd_form parts[TN_MOST_WINOGRAD_PARTS]) {
  filter_axis whole = form->axes[form->long_axis];
  int count = 0;
  for (int64_t first = 0; first < whole.taps; count++) {
    int64_t left = whole.taps - first, taps = left;
    if (left > LONGEST_PART)
      taps = left - SHORTEST_PART < USUAL_PART ? left - SHORTEST_PART : USUAL_PART;
    parts[count] = *form;
    parts[count].first_tap = first;
    parts[count].axes[form->long_axis] =
        (filter_axis){taps, whole.dilation, tn_dim_offset(whole.pad, -first * whole.dilation)};
    first += taps;
  }
  return count;
}

void tn_winograd_for(const tn_winograd_form *form, int tile, tn_winograd axes[2]) {
  while (!tn_winograd_fits(form, tile)) tile--;
  for (int axis = 0; axis < 2; axis++) {
    filter_axis along = image_axis(form, axis);
    axes[axis] = tn_derive_winograd(along.taps > 1 ? tile : 1, (int)along.taps, along.dilation);
  }
}
