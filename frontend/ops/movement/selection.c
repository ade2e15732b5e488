// Operators that pick elements by their values, so that the data decides the result's shape.
// Builtins only find positions; gathers move the elements.
#include "frontend/ops/movement/selection.h"

#include "frontend/ops/axis.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "frontend/ops/text/strings.h"

// A new symbol for `total`, which cannot pass `limit`.
static const tn_dim *bind_count(tn_builder *b, tn_value *total, const char *name,
                                const tn_dim *limit) {
  int64_t most = tn_dim_range(limit).high;
  return tn_bind(b, total, name, (tn_range){0, most < TN_MAX_EXTENT ? most : TN_MAX_EXTENT});
}

tn_value *tn_find_true(tn_builder *b, tn_value *mask, const char *name) {
  tn_type type = tn_type_of(mask);
  tn_value *total =
      tn_reduce(b, TN_OP_ADD, tn_cast(b, mask, TN_I64), tn_axes_between(0, type.rank));
  const tn_dim *count = bind_count(b, total, name, tn_type_count(b->graph->dims, &type));
  tn_type result = {TN_I64, 2, {tn_extent(b, type.rank), count}};
  return tn_node_result(tn_call_builtin(b, TN_BUILTIN_NONZERO, &mask, 1, &result, 1));
}

static tn_value *import_non_zero(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  // As in numpy, the empty string is the zero.
  if (x->type.dtype == TN_STRING) x = tn_not(b, tn_eq(b, x, tn_scalar_string(b, "", 0)));
  return tn_find_true(b, tn_cast(b, x, TN_BOOL), "nonzero");
}

// Input 0 and its `axis`, or without that attribute, all its elements in a row.
static tn_value *input_along_axis(tn_builder *b, tn_onnx_node *node, int *axis) {
  tn_value *x = tn_input(node, 0);
  if (!tn_has_attribute(node, "axis")) x = tn_flatten(b, x);
  *axis = tn_axis_attribute(node, "axis", 0, x->type.rank);
  return x;
}

static tn_value *import_compress(tn_builder *b, tn_onnx_node *node) {
  int axis;
  tn_value *x = input_along_axis(b, node, &axis);
  tn_value *mask = tn_cast(b, tn_ranked_input(node, 1, 1, 1), TN_BOOL);
  mask = tn_part(b, mask, 0, 0, tn_dim_min(tn_size(mask, 0), tn_size(x, axis)));
  return tn_take(b, x, tn_flatten(b, tn_find_true(b, mask, "kept")), axis);
}

// ---- Sorting

tn_value *tn_sort_keys(tn_builder *b, tn_value *x) {
  if (x->type.dtype == TN_STRING) return tn_bitcast(b, x, TN_I64);
  if (x->type.dtype == TN_U64)
    return tn_binary(b, TN_OP_XOR, tn_cast(b, x, TN_I64), tn_scalar_int(b, TN_I64, INT64_MIN));
  if (!tn_dtype_is(x->type.dtype, TN_ANY_FLOAT)) return tn_cast(b, x, TN_I64);
  x = tn_cast(b, x, TN_F64);
  tn_value *magnitude = tn_bitcast(b, tn_abs(b, x), TN_I64);
  tn_value *key = tn_select(b, tn_is_below(b, x, 0), tn_neg(b, magnitude), magnitude);
  return tn_select(b, tn_is_nan(b, x), tn_scalar_int(b, TN_I64, INT64_MAX), key);
}

// In the same order, and of a type that the builtins rank.
static tn_value *as_rankable(tn_builder *b, tn_value *x) {
  if (tn_dtype_is(x->type.dtype, TN_NARROW_FLOAT)) return tn_cast(b, x, TN_F32);
  return tn_dtype_is(x->type.dtype, TN_FLOAT) ? x : tn_sort_keys(b, x);
}

// The positions of the first `kept` items along the last axis, where each has `width` elements.
static tn_value *sort_items(tn_builder *b, tn_value *x, tn_type items, const tn_dim *width,
                            const tn_dim *kept, bool descends) {
  const tn_dim *count = items.dims[items.rank - 1];
  const tn_dim *rows = tn_dim_product(b->graph->dims, items.dims, items.rank - 1);
  tn_type shape = {.rank = tn_dim_is(width, 1) ? 2 : 3, .dims = {rows, count, width}};
  tn_value *inputs[2];
  inputs[0] = tn_reshape(b, as_rankable(b, x), &shape);
  inputs[1] = tn_scalar_int(b, TN_BOOL, descends);
  const tn_dim *room = count;
  if (tn_dim_is(width, 1))
    room = tn_dim_mul(count, tn_dim_lt(tn_extent(b, TN_SORTED_WITHOUT_SCRATCH), kept));
  tn_type results[] = {{TN_I64, 2, {rows, kept}},
                       {TN_I64, 2, {room, tn_extent(b, TN_ITEM_SCRATCH)}}};
  tn_node *call = tn_call_builtin(b, TN_BUILTIN_SORT, inputs, 2, results, 2);
  items.dims[items.rank - 1] = kept;
  return tn_reshape(b, tn_node_result(call), &items);
}

tn_value *tn_argsort(tn_builder *b, tn_value *keys, const tn_dim *kept) {
  return sort_items(b, keys, tn_type_of(keys), tn_extent(b, 1), kept, false);
}

static tn_value *import_top_k(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  if (x->type.dtype == TN_STRING) tn_refuse(b, "cannot rank strings");
  int last = x->type.rank - 1;
  int axis = tn_axis_attribute(node, "axis", -1, last + 1);
  if (node->opset < 10) tn_need_attribute(node, "k");
  const tn_dim *k =
      node->opset < 10 ? tn_extent(b, tn_int_attribute(node, "k", 0)) : tn_dim_input(node, 1);
  k = tn_bounded(b, k, 0, TN_MAX_EXTENT, "k");
  tn_require(b, tn_dim_le(k, tn_size(x, axis)), "k is {}, but the axis has only {} elements", k,
             tn_size(x, axis));

  tn_value *rows = tn_move_axis(b, x, axis, last);
  tn_value *order = sort_items(b, rows, tn_type_of(rows), tn_extent(b, 1), k,
                               tn_int_attribute(node, "largest", 1) != 0);
  order = tn_move_axis(b, order, last, axis);
  tn_set_output(node, 1, order);
  tn_type shape = tn_type_of(order);
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[axis] = NULL;
  return tn_gather(b, x, &shape, map, &order);
}

tn_value *tn_unpermute(tn_builder *b, tn_value *x, tn_value *permutation) {
  return tn_scatter(b, TN_OP_NONE, permutation, x, (const tn_dim *[]){NULL}, &permutation);
}

// Whether each row differs from the one before it.
static tn_value *begins_run(tn_builder *b, tn_value *rows) {
  tn_value *zero = tn_scalar_like(b, rows, 0);
  tn_value *differs = tn_not(b, tn_eq(b, rows, tn_neighbours(b, rows, 0, -1, zero)));
  differs = tn_reduce(b, TN_OP_MAX, differs, tn_axes_between(1, rows->type.rank));
  return tn_or(b, tn_flatten(b, differs), tn_eq(b, tn_count_up(b, tn_size(rows, 0)), zero));
}

// A stable sort brings equal slices together in runs, each led by its first occurrence.
// Equal items form a group.
typedef struct grouping {
  tn_value *firsts;  // Of each group,
  tn_value *sizes;
  tn_value *groups;  // and of each item.
} grouping;

// Here and below, `keys` has a row for each item.
static grouping group_in_order(tn_builder *b, tn_value *keys) {
  const tn_dim *count = tn_size(keys, 0);
  tn_type items = {.rank = 1, .dims = {count}};
  tn_value *order = sort_items(b, keys, items, tn_size(keys, 1), count, false);
  tn_value *begins = begins_run(b, tn_take(b, keys, order, 0));
  tn_value *starts = tn_flatten(b, tn_find_true(b, begins, "unique"));
  grouping g = {.firsts = tn_take(b, order, starts, 0)};
  g.sizes = tn_sub(b, tn_neighbours(b, starts, 0, 1, tn_dim_scalar(b, count)), starts);
  tn_value *runs = tn_scan(b, TN_OP_ADD, tn_cast(b, begins, TN_I64), 0);
  g.groups = tn_unpermute(b, tn_plus(b, runs, -1), order);
  return g;
}

static grouping group_as_met(tn_builder *b, tn_value *keys) {
  enum { GROUPS, FIRSTS, SIZES, COUNT };
  const tn_dim *count = tn_size(keys, 0);
  tn_type each = {TN_I64, 1, {count}};
  tn_type types[] = {
      each, each, each, {.dtype = TN_I64}, {TN_I64, 2, {count, tn_extent(b, TN_GROUP_SCRATCH)}}};
  tn_value **results =
      tn_call_builtin(b, TN_BUILTIN_GROUP, &keys, 1, types, TN_COUNT_OF(types))->results.items;
  const tn_dim *distinct = tn_bind_up_to(b, results[COUNT], "unique", count);
  grouping g = {tn_part(b, results[FIRSTS], 0, 0, distinct), .groups = results[GROUPS]};
  g.sizes = tn_part(b, results[SIZES], 0, 0, distinct);
  return g;
}

enum { STANDARD, WITHOUT_FIRSTS };  // The second is never sorted.

static tn_value *import_unique(tn_builder *b, tn_onnx_node *node) {
  bool is_standard = node->op->variant == STANDARD;
  bool sorts = tn_int_attribute(node, "sorted", is_standard) != 0;
  int axis;
  tn_value *x = input_along_axis(b, node, &axis);
  tn_value *items = tn_move_axis(b, x, axis, 0);
  tn_value *keys =
      sorts && x->type.dtype == TN_STRING ? tn_collate(b, items) : tn_sort_keys(b, items);
  tn_type type = tn_type_of(keys);
  const tn_dim *width = tn_dim_product(b->graph->dims, type.dims + 1, type.rank - 1);
  keys = tn_reshape(b, keys, &(tn_type){.rank = 2, .dims = {type.dims[0], width}});
  grouping g = sorts ? group_in_order(b, keys) : group_as_met(b, keys);
  if (is_standard) tn_set_output(node, 1, g.firsts);
  tn_set_output(node, 1 + is_standard, g.groups);
  tn_set_output(node, 2 + is_standard, g.sizes);
  return tn_take(b, x, g.firsts, axis);
}

// ---- Boxes

static tn_value *as_real(tn_builder *b, tn_value *x) {
  return x->type.dtype == TN_F64 ? x : tn_cast(b, x, TN_F32);
}

static tn_value *import_non_max_suppression(tn_builder *b, tn_onnx_node *node) {
  tn_value *boxes = tn_ranked_input(node, 0, 3, 3), *scores = tn_ranked_input(node, 1, 3, 3);
  tn_type shape = tn_type_of(scores);
  const tn_dim *batch = shape.dims[0], *classes = shape.dims[1], *count = shape.dims[2];
  const tn_dim *zero = tn_extent(b, 0), *three = tn_extent(b, 3);
  tn_require_size(b, boxes, 0, batch, "the boxes");
  tn_require_size(b, boxes, 1, count, "the boxes");
  tn_require_size(b, boxes, 2, tn_extent(b, 4), "the boxes");
  const tn_dim *most = tn_has_input(node, 2) ? tn_saturate(b, tn_dim_input(node, 2)) : zero;
  most = tn_dim_min(tn_dim_max(most, zero), count);

  tn_value *inputs[5];
  inputs[0] = as_real(b, boxes);
  inputs[1] = as_real(b, scores);
  tn_dtype dtype = inputs[1]->type.dtype;
  inputs[2] = tn_has_input(node, 4) ? tn_flatten(b, tn_cast(b, tn_scalar_input(node, 4), dtype))
                                    : tn_constant(b, &(tn_tensor){dtype, 1, .data = ""});
  inputs[3] = tn_has_input(node, 3) ? tn_cast(b, tn_scalar_input(node, 3), TN_F64)
                                    : tn_scalar(b, TN_F64, 0);
  inputs[4] = tn_scalar_int(b, TN_BOOL, tn_int_attribute(node, "center_point_box", 0) != 0);
  const tn_dim *scratch =
      tn_dim_add(tn_dim_scale(count, TN_ITEM_SCRATCH),
                 tn_dim_scale(tn_dim_offset(most, TN_BOX_MARGIN), TN_BOX_SCRATCH));
  tn_type results[] = {
      {TN_I64, 4, {batch, classes, most, three}}, {.dtype = TN_I64}, {TN_I64, 1, {scratch}}};
  tn_node *call = tn_call_builtin(b, TN_BUILTIN_SELECT_BOXES, inputs, 5, results, 3);

  const tn_dim *room = tn_dim_mul(tn_dim_mul(batch, classes), most);
  const tn_dim *selected = bind_count(b, call->results.items[1], "selected", room);
  tn_require(b, tn_dim_le(selected, room), "{} boxes were selected of {}", selected, room);
  tn_value *all = tn_reshape(b, tn_node_result(call), &(tn_type){.rank = 2, .dims = {room, three}});
  return tn_part(b, all, 0, 0, selected);
}

static const char nan_is_largest[] = "NaN counts as the largest value, as in PyTorch.";

const tn_onnx_op tn_onnx_selection[] = {
    {"Compress", .since = 9, .inputs = {2, 2}, .attributes = "axis", .import = import_compress},
    {"NonMaxSuppression", .since = 10, .inputs = {2, 5}, .attributes = "center_point_box",
     .import = import_non_max_suppression},
    {"NonZero", .since = 9, .inputs = {1, 1}, .import = import_non_zero},
    {"TopK", .since = 1, .inputs = {1, 1}, .attributes = "axis k", .import = import_top_k,
     .note = nan_is_largest},
    {"TopK", .since = 10, .inputs = {2, 2}, .attributes = "axis largest sorted",
     .import = import_top_k, .note = nan_is_largest},
    {"Unique", .since = 11, .inputs = {1, 1}, .attributes = "axis sorted", .import = import_unique,
     .note = "All NaNs count as one value, as in ONNX's reference."},
    {"Unique", TN_MICROSOFT, .inputs = {1, 1}, .import = import_unique, .variant = WITHOUT_FIRSTS},
    {0},
};
