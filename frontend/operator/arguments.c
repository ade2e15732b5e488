// Shapes and axes as operators receive them.
//
// Everything is phrased as expressions. For the usual constant arguments those fold away at once,
// and for arguments that arrive at run time the same code leaves selects and guards.
#include <inttypes.h>

#include "frontend/import/scope.h"

bool tn_has_argument(const tn_onnx_node *node, const char *name, int k) {
  return (name && tn_has_attribute(node, name)) || tn_has_input(node, k);
}

static tn_dim_list elements_of(tn_onnx_node *node, int k, tn_value *x) {
  tn_builder *b = node->scope->builder;
  if (!tn_dtype_is(x->type.dtype, TN_INTEGER))
    tn_refuse(b, "input '%s' is %s, but must hold integers", node->proto->input[k],
              tn_dtype_long_name(x->type.dtype));
  return tn_elements_as_dims(b, x);
}

tn_dim_list tn_dims_argument(tn_onnx_node *node, const char *name, int k) {
  tn_builder *b = node->scope->builder;
  if (!name || !tn_has_attribute(node, name)) {
    if (name && !tn_has_input(node, k)) tn_refuse(b, "'%s' is missing", name);
    tn_value *x = tn_ranked_input(node, k, 0, 1);
    if (x->type.rank == 1)
      tn_static_value(b, tn_size(x, 0),
                      tn_arena_format(b->graph->arena, "the length of input %d", k));
    return elements_of(node, k, x);
  }
  if (tn_has_input(node, k)) tn_refuse(b, "'%s' is both an attribute and an input", name);
  tn_ints ints = tn_ints_attribute(node, name);
  tn_dim_list list = {TN_NEW_ARRAY(b->graph->arena, const tn_dim *, ints.count), ints.count};
  for (int i = 0; i < ints.count; i++) list.items[i] = tn_extent(b, ints.items[i]);
  return list;
}

const tn_dim *tn_dim_input(tn_onnx_node *node, int k) {
  return elements_of(node, k, tn_scalar_input(node, k)).items[0];
}

void tn_expect_length(tn_onnx_node *node, int k, int length) {
  tn_builder *b = node->scope->builder;
  const tn_value *x = tn_optional_input(node, k);
  if (!x || x->type.rank != 1 || tn_dim_is_constant(tn_size(x, 0))) return;
  tn_require_size(b, x, 0, tn_extent(b, length), tn_arena_format(b->graph->arena, "input %d", k));
}

int64_t tn_static_value(tn_builder *b, const tn_dim *dim, const char *what) {
  return tn_settle(b, dim, (tn_range){0, TN_LIKELY_RANK}, what);
}

// Whether `dim` is a free-standing number rather than arithmetic on extents, which stays modest.
static bool may_be_huge(const tn_dim *dim) {
  tn_range range = tn_dim_range(dim);
  return dim->kind == TN_DIM_CONSTANT || dim->kind == TN_DIM_SYMBOL || range.low == INT64_MIN;
}

const tn_dim *tn_saturate(tn_builder *b, const tn_dim *dim) {
  const int64_t limit = TN_MAX_EXTENT + 1;
  if (tn_dim_is_constant(dim))
    return tn_extent(b, dim->value < -limit ? -limit : dim->value > limit ? limit : dim->value);
  if (!may_be_huge(dim)) return dim;
  return tn_dim_min(tn_dim_max(dim, tn_extent(b, -limit)), tn_extent(b, limit));
}

const tn_dim *tn_bounded(tn_builder *b, const tn_dim *dim, int64_t low, int64_t high,
                         const char *what) {
  const tn_dim *lowest = tn_extent(b, low);
  const tn_dim *highest = tn_extent(b, high);
  if (tn_dim_is_constant(dim) && (dim->value < low || dim->value > high))
    tn_refuse(b, "%s is %" PRId64 ", but must be at %s %" PRId64, what, dim->value,
              dim->value < low ? "least" : "most", dim->value < low ? low : high);
  if (tn_dim_is_constant(dim)) return dim;
  tn_arena *arena = b->graph->arena;
  bool checks_high = high < TN_MAX_EXTENT || may_be_huge(dim);
  tn_require(b, tn_dim_le(lowest, dim),
             tn_arena_format(arena, "%s is {}, but must be at least {}", what), dim, lowest);
  if (checks_high)
    tn_require(b, tn_dim_le(dim, highest),
               tn_arena_format(arena, "%s is {}, but must be at most {}", what), dim, highest);
  return tn_dim_simplify(dim);
}

const tn_dim *tn_count_attribute(const tn_onnx_node *node, const char *name, int64_t fallback) {
  tn_builder *b = node->scope->builder;
  if (fallback == 0) tn_need_attribute(node, name);
  const char *what = tn_arena_format(b->graph->arena, "attribute '%s'", name);
  return tn_bounded(b, tn_extent(b, tn_int_attribute(node, name, fallback)), 1, INT32_MAX, what);
}

const tn_dim *tn_exact_quotient(tn_builder *b, const tn_dim *total, const tn_dim *parts,
                                const char *what) {
  const char *message = tn_arena_format(b->graph->arena, "{} %s cannot be divided by {}", what);
  tn_require(b, tn_dim_le(tn_extent(b, 1), parts), message, total, parts);
  tn_require(b, tn_dim_eq(tn_dim_mod(total, parts), tn_extent(b, 0)), message, total, parts);
  return tn_dim_div(tn_dim_simplify(total), tn_dim_simplify(parts));
}

static void check_rank(tn_builder *b, int rank) {
  if (rank > TN_MAX_RANK) tn_unsupported(b, "ranks above %d are not supported", TN_MAX_RANK);
}

void tn_append_extent(tn_builder *b, tn_type *shape, const tn_dim *extent) {
  check_rank(b, shape->rank + 1);
  shape->dims[shape->rank++] = extent;
}

tn_type tn_shape_of_dims(tn_builder *b, tn_dim_list extents) {
  tn_type shape = {0};
  for (int k = 0; k < extents.count; k++)
    tn_append_extent(b, &shape, tn_bounded(b, extents.items[k], 0, TN_MAX_EXTENT, "a dimension"));
  return shape;
}

void tn_require_size(tn_builder *b, const tn_value *x, int axis, const tn_dim *extent,
                     const char *what) {
  const char *message =
      tn_arena_format(b->graph->arena, "dimension %d of %s is {}, but must be {}", axis, what);
  tn_require(b, tn_dim_eq(tn_size(x, axis), extent), message, tn_size(x, axis), extent);
}

// ---- Axes

int tn_axis(tn_builder *b, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    tn_refuse(b, "axis %" PRId64 " is out of range for rank %d", axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

int tn_axis_attribute(const tn_onnx_node *node, const char *name, int64_t fallback, int rank) {
  return tn_axis(node->scope->builder, tn_int_attribute(node, name, fallback), rank);
}

static const tn_dim *wrap_axis(tn_builder *b, const tn_dim *axis, int rank) {
  if (tn_dim_is_constant(axis)) return tn_extent(b, tn_axis(b, axis->value, rank));
  return tn_dim_mod(tn_bounded(b, axis, -rank, rank - 1, "an axis"), tn_extent(b, rank));
}

tn_dim_list tn_distinct_axes(tn_builder *b, tn_dim_list axes, int rank) {
  tn_dim_list distinct = {.items = TN_NEW_ARRAY(b->graph->arena, const tn_dim *, axes.count)};
  tn_axes seen = 0;
  for (int k = 0; k < axes.count; k++) {
    if (tn_dim_is_constant(axes.items[k])) {
      int axis = tn_axis(b, axes.items[k]->value, rank);
      if (tn_axes_has(seen, axis)) continue;
      seen |= 1U << axis;
    }
    distinct.items[distinct.count++] = axes.items[k];
  }
  return distinct;
}

tn_axis_list tn_axis_list_of(tn_builder *b, tn_dim_list axes, int rank) {
  check_rank(b, rank);
  if (axes.count > rank) tn_refuse(b, "%d axes are too many for rank %d", axes.count, rank);
  tn_axis_list list = {.axes = tn_dim_list_of(b, axes.items, axes.count), .is_static = true};
  for (int k = 0; k < axes.count; k++) {
    const tn_dim *axis = list.axes.items[k] = wrap_axis(b, axes.items[k], rank);
    for (int earlier = 0; earlier < k; earlier++)
      tn_require(b, tn_dim_not(tn_dim_eq(axis, list.axes.items[earlier])),
                 "axis {} is listed twice", axis);
    if (tn_dim_is_constant(axis))
      list.set |= 1U << axis->value;
    else
      list.is_static = false;
  }
  for (int axis = 0; axis < rank; axis++) {
    list.listed[axis] = tn_extent(b, 0);
    for (int k = 0; k < axes.count; k++)
      list.listed[axis] =
          tn_dim_or(list.listed[axis], tn_dim_eq(list.axes.items[k], tn_extent(b, axis)));
  }
  return list;
}

tn_axis_list tn_leading_axes(tn_builder *b, int count, int rank) {
  tn_dim_list axes = {TN_NEW_ARRAY(b->graph->arena, const tn_dim *, count), count};
  for (int axis = 0; axis < count; axis++) axes.items[axis] = tn_extent(b, axis);
  return tn_axis_list_of(b, axes, rank);
}

tn_axis_list tn_axes_attribute(tn_onnx_node *node, int rank) {
  tn_builder *b = node->scope->builder;
  if (tn_ints_attribute(node, "axes").count == 0) return tn_leading_axes(b, rank, rank);
  return tn_axis_list_of(b, tn_dims_argument(node, "axes", node->input_count), rank);
}

const tn_dim *tn_value_for_axis(tn_builder *b, const tn_axis_list *list, int axis,
                                const tn_dim *const *values, const tn_dim *fallback) {
  const tn_dim *value = fallback;
  for (int k = 0; k < list->axes.count; k++)
    value = tn_dim_select(tn_dim_eq(list->axes.items[k], tn_extent(b, axis)), values[k], value);
  return value;
}

tn_type tn_shape_without(tn_builder *b, const tn_type *shape, const tn_axis_list *list) {
  tn_type result = {.dtype = shape->dtype, .rank = shape->rank - list->axes.count};
  for (int k = 0; k < result.rank; k++) result.dims[k] = shape->dims[k];
  // Each axis moves down by the number of listed axes before it. A listed one lands there too,
  // but the next that stays takes its place.
  const tn_dim *place = tn_extent(b, 0);
  for (int axis = 0; axis < shape->rank; axis++) {
    for (int k = 0; k < result.rank && k < axis; k++)
      result.dims[k] =
          tn_dim_select(tn_dim_eq(place, tn_extent(b, k)), shape->dims[axis], result.dims[k]);
    place = tn_dim_add(place, tn_dim_not(list->listed[axis]));
  }
  return result;
}
