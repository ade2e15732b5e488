#include "ir/analysis/magnitude.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/known.h"
#include "ir/graph/int8.h"

enum { MOST_STEPS = 96 };
static const double LARGEST_FLOAT = 0x1p100;  // Far from overflowing, however it is rounded.

// Of the elements, or of their reciprocals.
static double largest_of(const tn_tensor *constant, bool inverts) {
  double largest = constant ? 0 : INFINITY;
  for (int64_t k = 0; constant && k < tn_tensor_count(constant); k++) {
    double size = fabs(tn_element_as_double(constant->dtype, constant->data, k));
    largest = isnan(size) ? INFINITY : fmax(largest, inverts ? 1 / size : size);
  }
  return largest;
}

static double most_terms(const tn_node *node) {
  const tn_type *type = &tn_node_input(node, 0)->type;
  double terms = (double)tn_dim_range(tn_terms_per_element(node)).high;
  for (int axis = 0; axis < type->rank; axis++)
    if (tn_axes_has(node->attributes.axes, axis))
      terms *= (double)tn_dim_range(type->dims[axis]).high;
  return terms;
}

static double magnitude_of(tn_builder *b, tn_value *value, int *steps);

static double of_result(tn_builder *b, const tn_node *node, int *steps) {
  // Weights take long to scan, so none is read for a result that has no bound anyway.
  if (node->op == TN_OP_GATHER) return INFINITY;
  double x = magnitude_of(b, tn_node_input(node, 0), steps);
  if (isinf(x) || node->op == TN_OP_CAST ||
      (tn_node_kind(node) == TN_MOVEMENT && node->inputs.count == 1))
    return x;
  if (tn_node_kind(node) == TN_FOLD)
    return node->attributes.combine == TN_OP_ADD ? x * most_terms(node) : INFINITY;
  if (node->inputs.count < 2 || node->attributes.bits) return INFINITY;
  tn_value *y = tn_node_input(node, 1);
  switch (node->op) {
    case TN_OP_ADD:
    case TN_OP_SUB: return x + magnitude_of(b, y, steps);
    case TN_OP_MIN:
    case TN_OP_MAX: return fmax(x, magnitude_of(b, y, steps));
    case TN_OP_MUL: return x * magnitude_of(b, y, steps);
    case TN_OP_DIV: return x * largest_of(tn_known_constant(b, y), true);
    case TN_OP_MATMUL:
    case TN_OP_CONV: return x * magnitude_of(b, y, steps) * most_terms(node);
    default: return INFINITY;
  }
}

static double magnitude_of(tn_builder *b, tn_value *value, int *steps) {
  const tn_node *node = value->node;
  tn_dtype dtype = value->type.dtype;
  if (tn_is_byte(value)) return UINT8_MAX;
  if (!node || --*steps < 0 || (dtype != TN_F32 && dtype != TN_I32 && dtype != TN_I16))
    return INFINITY;
  double bound = node->inputs.count ? of_result(b, node, steps)
                                    : largest_of(tn_known_constant(b, value), false);
  // An integer that wraps may come out anywhere.
  if (dtype != TN_F32 && !(bound < ldexp(1, tn_dtype_bits(dtype) - 1)))
    return ldexp(1, tn_dtype_bits(dtype) - 1);
  return bound < LARGEST_FLOAT ? bound : INFINITY;
}

double tn_magnitude_of(tn_builder *b, tn_value *value) {
  return magnitude_of(b, value, &(int){MOST_STEPS});
}
