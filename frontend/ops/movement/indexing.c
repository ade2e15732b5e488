// Operators that read or write at positions which are themselves data.
#include "frontend/operator.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "frontend/ops/movement/scatter_mean.h"

// A gather's or a scatter's view of `data`: the shape that is walked, and where each step points.
typedef struct access {
  tn_type shape;
  const tn_dim *map[TN_MAX_RANK];
  tn_value *positions[TN_MAX_RANK];
} access;

// `indices` has the rank of `data` and replaces one coordinate.
static access access_elements(tn_builder *b, tn_onnx_node *node, const tn_value *data) {
  int rank = data->type.rank;
  int axis = tn_axis_attribute(node, "axis", 0, rank);
  tn_value *indices = tn_ranked_input(node, 1, rank, rank);
  for (int k = 0; k < rank; k++)
    if (k != axis)
      tn_require(b, tn_dim_le(tn_size(indices, k), tn_size(data, k)),
                 "dimension {} of the indices is {}, but the data's is only {}", tn_extent(b, k),
                 tn_size(indices, k), tn_size(data, k));
  access result = {.shape = tn_type_of(indices), .positions = {indices}};
  tn_type_indices(&result.shape, result.map);
  result.map[axis] = NULL;
  return result;
}

// The last axis of `indices` holds coordinates for the axes of `data` after the batch.
static access access_slices(tn_builder *b, tn_onnx_node *node, const tn_value *data) {
  tn_value *indices = tn_ranked_input(node, 1, 1, TN_MAX_RANK);
  int rank = data->type.rank;
  int outer = indices->type.rank - 1;
  const tn_dim *batch_dims = tn_extent(b, tn_int_attribute(node, "batch_dims", 0));
  int batch = (int)tn_bounded(b, batch_dims, 0, outer, "batch_dims")->value;
  const char *what = "the last dimension of the indices";
  const tn_dim *last = tn_extent(b, tn_static_value(b, tn_size(indices, outer), what));
  int depth = (int)tn_bounded(b, last, 0, rank - batch, what)->value;
  for (int axis = 0; axis < batch; axis++)
    tn_require_size(b, indices, axis, tn_size(data, axis), "the indices");

  access result = {.shape = tn_type_of(indices)};
  result.shape.rank = outer;
  tn_type_indices(&result.shape, result.map);
  tn_type column = result.shape;
  for (int axis = batch; axis < rank; axis++) {
    result.map[axis] = NULL;
    if (axis < batch + depth) continue;
    result.map[axis] = tn_dim_index(result.shape.rank, tn_size(data, axis));
    tn_append_extent(b, &result.shape, tn_size(data, axis));
    tn_append_extent(b, &column, tn_extent(b, 1));
  }
  const tn_dim *one = tn_extent(b, 1);
  for (int k = 0; k < depth; k++)
    result.positions[k] =
        tn_reshape(b, tn_slice(b, indices, outer, tn_extent(b, k), one, one), &column);
  return result;
}

enum { ELEMENTS, SLICES };

static access access_of(tn_builder *b, tn_onnx_node *node, const tn_value *data) {
  return (node->op->variant == SLICES ? access_slices : access_elements)(b, node, data);
}

static tn_value *import_take(tn_builder *b, tn_onnx_node *node) {
  tn_value *data = tn_input(node, 0);
  return tn_take(b, data, tn_input(node, 1), tn_axis_attribute(node, "axis", 0, data->type.rank));
}

static tn_value *import_gather(tn_builder *b, tn_onnx_node *node) {
  tn_value *data = tn_input(node, 0);
  access read = access_of(b, node, data);
  return tn_gather(b, data, &read.shape, read.map, read.positions);
}

// The rank of the updates tells how many coordinates each index has.
static void expect_depth(tn_builder *b, tn_onnx_node *node, const tn_value *data) {
  const tn_value *indices = tn_ranked_input(node, 1, 1, TN_MAX_RANK);
  int outer = indices->type.rank - 1;
  int depth = outer + data->type.rank - tn_input(node, 2)->type.rank;
  if (!tn_dim_is_constant(tn_size(indices, outer)))
    tn_require_size(b, indices, outer, tn_extent(b, depth), "the indices");
}

static tn_value *import_scatter(tn_builder *b, tn_onnx_node *node) {
  static const tn_op combines[] = {TN_OP_NONE, TN_OP_ADD, TN_OP_MUL, TN_OP_MAX, TN_OP_MIN};
  int reduction = tn_choice_attribute(node, "reduction", "none add mul max min mean");
  tn_value *data = tn_input(node, 0);
  if (node->op->variant == SLICES) expect_depth(b, node, data);
  access write = access_of(b, node, data);
  tn_value *updates = tn_ranked_input(node, 2, write.shape.rank, write.shape.rank);
  for (int axis = 0; axis < write.shape.rank; axis++)
    tn_require_size(b, updates, axis, write.shape.dims[axis], "the updates");
  if (reduction == TN_COUNT_OF(combines))
    return tn_scatter_mean(b, data, updates, write.map, write.positions);
  tn_op combine = combines[reduction];
  if (combine == TN_OP_NONE)
    return tn_scatter(b, combine, data, updates, write.map, write.positions);

  if (data->type.dtype == TN_BOOL && combine == TN_OP_ADD) combine = TN_OP_MAX;
  if (data->type.dtype == TN_BOOL && combine == TN_OP_MUL) combine = TN_OP_MIN;
  tn_value *base = tn_widen(b, data);
  tn_value *result = tn_scatter(b, combine, base, tn_widen(b, updates), write.map, write.positions);
  return tn_cast(b, result, data->type.dtype);
}

const tn_onnx_op tn_onnx_indexing[] = {
    {"Gather", .since = 1, .inputs = {2, 2}, .attributes = "axis", .import = import_take},
    {"GatherElements", .since = 11, .inputs = {2, 2}, .attributes = "axis", .import = import_gather,
     .variant = ELEMENTS},
    {"GatherND", .since = 11, .inputs = {2, 2}, .attributes = "batch_dims", .import = import_gather,
     .variant = SLICES, .note = "The last dimension of the indices must be fixed."},
    {"GatherND", TN_MICROSOFT, .inputs = {2, 2}, .import = import_gather, .variant = SLICES},
    {"Scatter", .since = 9, .inputs = {3, 3}, .attributes = "axis", .import = import_scatter,
     .variant = ELEMENTS},
    {"ScatterElements", .since = 11, .inputs = {3, 3}, .attributes = "axis reduction",
     .import = import_scatter, .variant = ELEMENTS},
    {"ScatterND", .since = 11, .inputs = {3, 3}, .attributes = "reduction",
     .import = import_scatter, .variant = SLICES},
    {0},
};
