// Products of quantized operands, as int8 GEMMs. With x moved into u8 and the weights into i8,
//
//   sum (x - zx)(w - zw)  =  sum x w  -  zx sum w  -  zw sum (x - zx)
//
// The first sum is that GEMM, the second folds where the weights are constant, and the
// third goes where they are symmetric. All is exact, even where it wraps. The scales of a
// dequantized product then apply to the sums. A convolution's padding holds the zero point.
#include "passes/precision/int8.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/known.h"
#include "passes/precision/interleave.h"
#include "plan/int8.h"

// ---- When it applies

static bool is_constant_along(const tn_value *parameter, tn_axes axes) {
  for (int axis = 0; parameter && axis < parameter->type.rank; axis++)
    if (tn_axes_has(axes, axis) && !tn_dim_is(parameter->type.dims[axis], 1)) return false;
  return true;
}

static bool factors_out(tn_quantized q, tn_axes summed) {
  return q.integers && tn_dtype_bits(q.integers->type.dtype) == 8 &&
         is_constant_along(q.zero, summed) && is_constant_along(q.scale, summed);
}

// Whether it is a constant whose elements are each +0 or between the two.
static bool is_zero_or_between(tn_builder *b, tn_value *value, double low, double high) {
  const tn_tensor *constant = tn_known_constant(b, value);
  for (int64_t k = 0; constant && k < tn_tensor_count(constant); k++) {
    double x = tn_element_as_double(constant->dtype, constant->data, k);
    if (signbit(x) || (x != 0 && !(x > low && x < high))) return false;
  }
  return constant != NULL;
}

// Two such scales and a sum multiply in any order without leaving float32's range, and a sum of
// zero keeps its sign.
static bool may_move(tn_builder *b, tn_value *scale) {
  return !scale || is_zero_or_between(b, scale, 0x1p-60, 0x1p40);
}

static bool has_terms_up_to(const tn_node *product, int64_t most) {
  const tn_dim *terms = tn_terms_per_element(product);
  return tn_dim_is_constant(terms) && terms->value > 0 && terms->value <= most;
}

typedef struct operands {
  tn_quantized x, w;
} operands;

static bool has_fixed_weights(const tn_node *product) {
  if (product->op == TN_OP_MATMUL) return tn_has_one_matrix(product);
  const tn_type *w = &tn_node_input(product, 1)->type;
  return !product->attributes.packed && !tn_conv_fill(product) && tn_type_static_count(w) > 0 &&
         w->rank + 3 <= TN_MAX_RANK && !tn_follows_from_constants(tn_node_result(product));
}

static bool find_operands(tn_builder *b, const tn_node *product, operands *found) {
  tn_value *result = tn_node_result(product), *w = tn_node_input(product, 1);
  int last = result->type.rank - 1;
  bool wraps_alike = result->type.dtype == TN_I32;
  if (!has_fixed_weights(product) ||
      !has_terms_up_to(product, wraps_alike ? INT32_MAX : INT32_MAX / TN_LARGEST_TERM))
    return false;
  *found = (operands){tn_as_quantized(b, tn_node_input(product, 0)), tn_as_quantized(b, w)};
  return factors_out(found->x, tn_axes_between(product->op == TN_OP_CONV ? 0 : last, last + 1)) &&
         factors_out(found->w, tn_axes_between(0, last)) && may_move(b, found->x.scale) &&
         may_move(b, found->w.scale);
}

// ---- The product

// The same differences, in the other type of byte if that is `dtype`.
static tn_quantized moved_into(tn_builder *b, tn_quantized q, tn_dtype dtype) {
  if (!q.zero) q.zero = tn_scalar_like(b, q.integers, 0);
  if (q.integers->type.dtype != dtype) {
    q.integers = tn_flip_sign(b, q.integers);
    q.zero = tn_flip_sign(b, q.zero);
  }
  if (is_zero_or_between(b, q.zero, 0, 0)) q.zero = NULL;
  return q;
}

static tn_value *centered(tn_builder *b, tn_quantized q, tn_dtype dtype) {
  tn_value *wide = tn_cast(b, q.integers, dtype);
  return q.zero ? tn_sub(b, wide, tn_cast(b, q.zero, dtype)) : wide;
}

// For each position and group of a convolution, from the sums of each pixel's.
static tn_value *sum_windows(tn_builder *b, const tn_node *conv, tn_value *sums) {
  const tn_type *result = &tn_node_result(conv)->type;
  const tn_attributes *a = &conv->attributes;
  const tn_dim *one = tn_extent(b, 1);
  tn_sliding axes[TN_MAX_RANK];
  for (int axis = 0; axis < result->rank; axis++)
    axes[axis] = (tn_sliding){one, one, one, tn_extent(b, 0), tn_size(sums, axis)};
  for (int k = 0; k < result->rank - 2; k++)
    axes[1 + k] = (tn_sliding){tn_size(tn_node_input(conv, 1), k), a->strides.items[k],
                               a->dilations.items[k], a->pads.items[k], result->dims[1 + k]};
  return tn_window(b, TN_OP_ADD, sums, axes);
}

// For each result, the sum of x - zx over its terms. Columns that share them may be broadcast.
static tn_value *sum_rows(tn_builder *b, const tn_node *product, tn_quantized x) {
  tn_value *terms = centered(b, x, TN_I32);
  int last = terms->type.rank - 1;
  if (product->op == TN_OP_MATMUL || product->attributes.groups == 1) {
    tn_value *sums = tn_reduce(b, TN_OP_ADD, terms, 1U << last);
    return product->op == TN_OP_MATMUL ? sums : sum_windows(b, product, sums);
  }
  const tn_dim *groups = tn_extent(b, product->attributes.groups), *map[TN_MAX_RANK];
  tn_type split = tn_type_of(terms), result = tn_type_of(tn_node_result(product));
  split.dims[split.rank++] = tn_dim_div(split.dims[last], groups);
  split.dims[last] = groups;
  tn_axes within = 1U << (last + 1);
  tn_value *sums = tn_reduce(b, TN_OP_ADD, tn_emit_reshape(b, terms, &split), within);
  tn_type_indices(&result, map);
  map[last] = tn_dim_div(map[last], tn_dim_div(result.dims[last], groups));
  return tn_reindex(b, sum_windows(b, product, tn_squeeze(b, sums, within)), &result, map, NULL);
}

tn_int8_product tn_multiply_in_int8(tn_builder *b, tn_node *product) {
  operands found;
  if (!find_operands(b, product, &found)) return (tn_int8_product){0};
  tn_quantized x = moved_into(b, found.x, TN_U8), w = moved_into(b, found.w, TN_I8);
  tn_value *sums;
  if (product->op == TN_OP_MATMUL) {
    w.integers = tn_as_matrix(b, product, w.integers);
    sums = tn_multiply_interleaved(b, product, x.integers, w.integers, TN_I32);
  } else {
    if (w.zero && tn_int8_form_of(product).is_depthwise)
      w = (tn_quantized){centered(b, w, TN_I16), .scale = w.scale};
    if (tn_algorithm_of(b, product, true).algorithm != TN_INT8) return (tn_int8_product){0};
    tn_value *fill = x.zero ? tn_emit_reshape(b, x.zero, &(tn_type){.dtype = TN_U8})
                            : tn_scalar_int(b, TN_U8, 0);
    sums = tn_convolve_in_int8(b, product, x.integers, fill, w.integers);
  }
  if (w.zero)
    sums = tn_sub(b, sums, tn_mul(b, sum_rows(b, product, x), tn_cast(b, w.zero, TN_I32)));
  if (x.zero) {
    tn_axes terms = tn_axes_between(0, w.integers->type.rank - 1);
    tn_value *columns = tn_reduce(b, TN_OP_ADD, tn_cast(b, w.integers, TN_I32), terms);
    sums = tn_sub(b, sums, tn_mul(b, columns, tn_cast(b, x.zero, TN_I32)));
  }
  if (x.scale && w.scale) return (tn_int8_product){sums, tn_mul(b, x.scale, w.scale)};
  return (tn_int8_product){sums, x.scale ? x.scale : w.scale};
}

static tn_value *multiply_in_int8(tn_builder *b, tn_node *product) {
  tn_int8_product p = tn_multiply_in_int8(b, product);
  if (!p.sums) return NULL;
  tn_value *sums = tn_cast(b, p.sums, tn_node_result(product)->type.dtype);
  return p.scale ? tn_mul(b, sums, p.scale) : sums;
}

// The integer convolutions that are left, in float32, whose multiplier is far quicker.
// When: every partial sum is an integer below 2^24.
static tn_value *convolve_exactly_in_floats(tn_builder *b, tn_node *conv) {
  tn_type type = tn_node_result(conv)->type;
  if (type.dtype != TN_I32 || conv->attributes.packed || tn_conv_fill(conv) ||
      !has_terms_up_to(conv, (1 << 24) / TN_LARGEST_TERM))
    return NULL;
  tn_value *inputs[2];
  for (int k = 0; k < 2; k++) {
    if (!tn_as_quantized(b, tn_node_input(conv, k)).integers) return NULL;
    inputs[k] = tn_cast(b, tn_node_input(conv, k), TN_F32);
  }
  type.dtype = TN_F32;
  return tn_cast(b, tn_emit(b, TN_OP_CONV, inputs, 2, &conv->attributes, &type), TN_I32);
}

static bool has_bytes(const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *cast = region->nodes.items[n];
    if (cast->op == TN_OP_CAST && tn_is_byte(tn_node_input(cast, 0))) return true;
  }
  return false;
}

// Each step takes apart a spelling that those before it look for.
void tn_pass_int8(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "multiply-bytes", .root = TN_OP_MATMUL, .apply = multiply_in_int8},
      {.name = "convolve-bytes", .root = TN_OP_CONV, .apply = multiply_in_int8},
      {.name = "convolve-exactly-in-floats",
       .root = TN_OP_CONV,
       .apply = convolve_exactly_in_floats},
      {0},
  };
  if (!has_bytes(region)) return;
  const tn_rule *steps[] = {tn_requantizing_rules, rules, tn_lookup_rules, tn_rounding_rules,
                            tn_sign_rules};
  for (int k = 0; k < TN_COUNT_OF(steps); k++)
    tn_apply_rules(context, region, (const tn_rule *[]){steps[k], NULL});
}
