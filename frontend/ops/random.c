// Operators that draw random numbers. Every distribution is made from tn_uniform().
#include <math.h>

#include "frontend/operator.h"

// Box and Muller's transform. 1 - u is never 0, so its logarithm is finite.
static tn_value *standard_normal(tn_builder *b, tn_onnx_node *node, const tn_type *type) {
  tn_value *u = tn_uniform(node, type);
  tn_value *logarithm = tn_log(b, tn_sub(b, tn_scalar_like(b, u, 1), u));
  tn_value *radius = tn_sqrt(b, tn_mul(b, logarithm, tn_scalar_like(b, u, -2)));
  tn_value *turn = tn_uniform(node, type);
  tn_value *angle = tn_mul(b, turn, tn_scalar_like(b, u, 2 * M_PI));
  return tn_mul(b, radius, tn_unary(b, TN_OP_COS, angle));
}

// From the input of a Like operator, or else from the attributes.
static tn_type drawn_type(tn_builder *b, tn_onnx_node *node) {
  bool is_like = node->input_count > 0;
  tn_type type = is_like ? tn_type_of(tn_input(node, 0))
                         : tn_shape_of_dims(b, tn_dims_argument(node, "shape", 0));
  type.dtype = tn_dtype_attribute(node, "dtype", is_like ? type.dtype : TN_F32);
  if (!tn_dtype_is(type.dtype, TN_ANY_FLOAT))
    tn_refuse(b, "can only draw floats, not %s", tn_dtype_long_name(type.dtype));
  return type;
}

enum { UNIFORM, NORMAL };

static tn_value *import_draw(tn_builder *b, tn_onnx_node *node) {
  tn_type type = drawn_type(b, node);
  tn_dtype dtype = type.dtype;
  if (dtype != TN_F64) type.dtype = TN_F32;
  bool normal = node->op->variant == NORMAL;
  double offset = tn_float_attribute(node, normal ? "mean" : "low", 0);
  double width =
      normal ? tn_float_attribute(node, "scale", 1) : tn_float_attribute(node, "high", 1) - offset;
  tn_value *x = normal ? standard_normal(b, node, &type) : tn_uniform(node, &type);
  x = tn_mul(b, x, tn_scalar_like(b, x, width));
  return tn_cast(b, tn_add(b, x, tn_scalar_like(b, x, offset)), dtype);
}

static tn_value *import_bernoulli(tn_builder *b, tn_onnx_node *node) {
  tn_value *given = tn_input(node, 0);
  tn_value *chance = tn_widen(b, given);
  tn_type type = tn_type_of(chance);
  if (!tn_dtype_is(type.dtype, TN_FLOAT)) tn_refuse(b, "the probabilities must be floats");
  return tn_cast(b, tn_lt(b, tn_uniform(node, &type), chance),
                 tn_dtype_attribute(node, "dtype", given->type.dtype));
}

// A draw's class is the number of running totals that it has passed.
static tn_value *import_multinomial(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_cast(b, tn_ranked_input(node, 0, 2, 2), TN_F64);
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *classes = tn_bounded(b, tn_size(x, 1), 1, TN_MAX_EXTENT, "the number of classes");
  const tn_dim *samples = tn_extent(b, tn_int_attribute(node, "sample_size", 1));
  samples = tn_bounded(b, samples, 0, TN_MAX_EXTENT, "attribute 'sample_size'");
  tn_value *weights = tn_exp(b, tn_sub(b, x, tn_reduce(b, TN_OP_MAX, x, 1U << 1)));
  tn_value *totals = tn_unsqueeze(b, tn_scan(b, TN_OP_ADD, weights, 1), 1U << 1);
  tn_value *draws = tn_uniform(node, &(tn_type){TN_F64, 3, {tn_size(x, 0), samples, one}});
  draws = tn_mul(b, draws, tn_slice(b, totals, 2, tn_dim_offset(classes, -1), one, one));
  tn_value *passed = tn_reduce(b, TN_OP_ADD, tn_cast(b, tn_le(b, totals, draws), TN_I64), 1U << 2);
  return tn_cast(b, tn_squeeze(b, passed, 1U << 2), tn_dtype_attribute(node, "dtype", TN_I32));
}

static bool may_train(tn_builder *b, tn_onnx_node *node) {
  if (node->opset < 7) return !tn_int_attribute(node, "is_test", 1);
  if (!tn_has_input(node, 2)) return false;
  const tn_tensor *known = tn_known_constant(b, tn_scalar_input(node, 2));
  return !known || *(const uint8_t *)known->data;
}

static tn_value *import_dropout(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_type type = tn_type_of(x);
  tn_dtype mask_dtype = node->opset < 10 ? type.dtype : TN_BOOL;
  if (!may_train(b, node)) {
    tn_value *all = tn_broadcast_to(b, tn_scalar_int(b, TN_BOOL, 1), &type);
    tn_set_output_as(node, 1, all, mask_dtype);
    return x;
  }
  tn_dtype dtype = type.dtype;
  x = tn_widen(b, x);
  type.dtype = x->type.dtype;
  tn_value *ratio = tn_has_input(node, 1)
                        ? tn_cast(b, tn_scalar_input(node, 1), type.dtype)
                        : tn_scalar_like(b, x, tn_float_attribute(node, "ratio", 0.5));
  if (tn_has_input(node, 2))
    ratio = tn_select(b, tn_scalar_input(node, 2), ratio, tn_scalar_like(b, x, 0));
  tn_value *mask = tn_le(b, ratio, tn_uniform(node, &type));
  tn_set_output_as(node, 1, mask, mask_dtype);
  tn_value *kept = tn_mul(b, x, tn_cast(b, mask, type.dtype));
  return tn_cast(b, tn_div(b, kept, tn_sub(b, tn_scalar_like(b, x, 1), ratio)), dtype);
}

const tn_onnx_op tn_onnx_random[] = {
    {"Bernoulli", .since = 15, .inputs = {1, 1}, .attributes = "dtype seed",
     .import = import_bernoulli},
    {"Dropout", .since = 1, .inputs = {1, 1}, .attributes = "is_test ratio",
     .import = import_dropout, .note = "A copy, unless a file before opset 7 sets `is_test` to 0."},
    {"Dropout", .since = 12, .inputs = {1, 3}, .attributes = "seed", .import = import_dropout},
    {"Multinomial", .since = 7, .inputs = {1, 1}, .attributes = "dtype sample_size seed",
     .import = import_multinomial},
    {"RandomNormal", .since = 1, .attributes = "dtype mean scale seed shape", .import = import_draw,
     .variant = NORMAL},
    {"RandomNormalLike", .since = 1, .inputs = {1, 1}, .attributes = "dtype mean scale seed",
     .import = import_draw, .variant = NORMAL},
    {"RandomUniform", .since = 1, .attributes = "dtype high low seed shape", .import = import_draw,
     .variant = UNIFORM},
    {"RandomUniformLike", .since = 1, .inputs = {1, 1}, .attributes = "dtype high low seed",
     .import = import_draw, .variant = UNIFORM},
    {0},
};
