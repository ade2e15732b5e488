// Operators that make a tensor from attributes or from shapes alone.
#include "frontend/operator.h"
#include "frontend/ops/microsoft/microsoft.h"

static tn_value *import_constant(tn_builder *b, tn_onnx_node *node) {
  if (node->proto->n_attribute != 1) tn_refuse(b, "must have exactly one attribute");
  return tn_value_attribute(node, node->proto->attribute[0]->name);
}

static tn_value *import_constant_of_shape(tn_builder *b, tn_onnx_node *node) {
  tn_type shape = tn_shape_of_dims(b, tn_dims_argument(node, NULL, 0));
  tn_value *value = tn_value_attribute(node, "value");
  if (!value) value = tn_scalar(b, TN_F32, 0);
  if (tn_type_static_count(&value->type) != 1)
    tn_refuse(b, "attribute 'value' must have one element");
  tn_tensor element = {.dtype = value->type.dtype, .data = (void *)value->node->attributes.data};
  return tn_broadcast_to(b, tn_constant(b, &element), &shape);
}

static int clamp_axis(int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static tn_value *import_shape(tn_builder *b, tn_onnx_node *node) {
  tn_type type = tn_type_of(tn_input(node, 0));
  int start = clamp_axis(tn_int_attribute(node, "start", 0), type.rank);
  int end = clamp_axis(tn_int_attribute(node, "end", type.rank), type.rank);
  return tn_dim_vector(b, type.dims + start, end > start ? end - start : 0);
}

static tn_value *import_size(tn_builder *b, tn_onnx_node *node) {
  tn_type type = tn_type_of(tn_input(node, 0));
  return tn_dim_scalar(b, tn_type_count(b->graph->dims, &type));
}

static tn_value *integer_range(tn_builder *b, tn_onnx_node *node, tn_dtype dtype) {
  const int64_t most = INT64_C(1) << 61;  // Leaves room for differences.
  const tn_dim *start = tn_bounded(b, tn_dim_input(node, 0), -most, most, "start");
  const tn_dim *limit = tn_bounded(b, tn_dim_input(node, 1), -most, most, "limit");
  const tn_dim *delta = tn_has_input(node, 2) ? tn_dim_input(node, 2) : tn_extent(b, 1);
  delta = tn_bounded(b, delta, -most, most, "delta");
  const tn_dim *zero = tn_extent(b, 0);
  tn_require(b, tn_dim_not(tn_dim_eq(delta, zero)), "delta is 0");
  const tn_dim *distance =
      tn_dim_select(tn_dim_lt(delta, zero), tn_dim_sub(start, limit), tn_dim_sub(limit, start));
  const tn_dim *stride = tn_dim_max(tn_dim_max(delta, tn_dim_scale(delta, -1)), tn_extent(b, 1));
  const tn_dim *count = tn_dim_max(tn_dim_ceil_div(distance, stride), zero);
  if (tn_dim_range(distance).high > most / 2 || tn_dim_is_constant(count))
    tn_require(b, tn_dim_le(count, tn_extent(b, TN_MAX_EXTENT)), "{} elements are too many", count);
  const tn_dim *element = tn_dim_add(start, tn_dim_mul(tn_dim_index(0, count), delta));
  return tn_cast(b, tn_iota(b, &(tn_type){.rank = 1, .dims = {count}}, element), dtype);
}

// start + i * delta, for i below max(ceil((limit - start) / delta), 0). That quotient is often next
// to a whole number, so it is taken in float64, as ONNX Runtime and ONNX's reference do.
static tn_value *import_range(tn_builder *b, tn_onnx_node *node) {
  tn_value *start = tn_scalar_input(node, 0);
  tn_dtype dtype = start->type.dtype;
  if (tn_dtype_is(dtype, TN_INTEGER)) return integer_range(b, node, dtype);
  tn_value *delta = tn_has_input(node, 2) ? tn_scalar_input(node, 2) : tn_scalar(b, dtype, 1);
  tn_value *limit = tn_cast(b, tn_scalar_input(node, 1), TN_F64);
  tn_value *distance = tn_sub(b, limit, tn_cast(b, start, TN_F64));
  tn_value *steps = tn_unary(b, TN_OP_CEIL, tn_div(b, distance, tn_cast(b, delta, TN_F64)));
  steps = tn_cast(b, tn_max(b, steps, tn_scalar_like(b, steps, 0)), TN_I64);
  tn_type shape = tn_shape_of_dims(b, tn_elements_as_dims(b, steps));
  tn_value *counter = tn_cast(b, tn_iota(b, &shape, tn_dim_index(0, shape.dims[0])), dtype);
  return tn_add(b, tn_mul(b, counter, delta), start);
}

const tn_onnx_op tn_onnx_sources[] = {
    {"Constant", .since = 1, .import = import_constant,
     .attributes = "value sparse_value value_float value_floats value_int value_ints value_string "
                   "value_strings"},
    {"ConstantOfShape", .since = 9, .inputs = {1, 1}, .attributes = "value",
     .import = import_constant_of_shape},
    {"Range", .since = 11, .inputs = {3, 3}, .attributes = "stash_type", .widens = true,
     .import = import_range},
    {"Range", TN_MICROSOFT, .inputs = {2, 3}, .import = import_range},
    {"Shape", .since = 1, .inputs = {1, 1}, .attributes = "start end", .import = import_shape},
    {"Size", .since = 1, .inputs = {1, 1}, .import = import_size},
    {0},
};
