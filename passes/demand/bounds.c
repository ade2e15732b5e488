// Intervals alone are too wide to prove that -10000 hides a key. So a product is bounded by the
// Euclidean norms of its two vectors, and a head's queries or keys by the radius of the normalized
// input times the largest singular value of that head's weights.
#include "passes/demand/bounds.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/known.h"
#include "ir/analysis/subaxis.h"
#include "ir/evaluate/evaluate.h"
#include "passes/rewrite.h"

enum { MOST_STEPS = 512, WIDEST_HEAD = 256, SQUARINGS = 2 };

static const double rounding = 1.02;  // Room for all of it, in 16 bits too.

typedef struct bounder {
  tn_builder *b;
  tn_arena *arena;
  int steps;
} bounder;

static double magnitude_of(bounder *w, tn_value *value);
static double norm_of(bounder *w, tn_value *value, tn_subaxis along);

// A NaN says nothing.
static double larger(double a, double b) {
  return isnan(a) || isnan(b) ? INFINITY : fmax(a, b);
}

// ---- Constants

static bool evaluate(const bounder *w, const tn_value *value, tn_tensor *result) {
  const tn_node *node = value->node;
  tn_tensor *inputs = TN_NEW_ARRAY(w->arena, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++)
    if (!evaluate(w, tn_node_input(node, k), &inputs[k])) return false;
  return tn_evaluate_node(node, inputs, result, w->arena);
}

// NULL unless it follows from constants.
static const double *elements_of(const bounder *w, const tn_value *value) {
  tn_tensor tensor;
  if (!tn_follows_from_constants(value) || !evaluate(w, value, &tensor)) return NULL;
  double *elements = TN_NEW_ARRAY(w->arena, double, tn_tensor_count(&tensor));
  tn_elements_cast(TN_F64, elements, tensor.dtype, tensor.data, tn_tensor_count(&tensor));
  return elements;
}

// The largest norm of `length` elements that lie `stride` apart.
static double longest_line(const double *x, int64_t count, int64_t stride, int64_t length) {
  double most = 0;
  for (int64_t start = 0; start < count; start += stride * length) {
    for (int64_t first = start; first < start + stride; first++) {
      double sum = 0;
      for (int64_t k = 0; k < length; k++) sum += x[first + (k * stride)] * x[first + (k * stride)];
      most = larger(most, sum);
    }
  }
  return sqrt(most);
}

// The products of every two of `count` vectors.
static double *gram_matrix(const bounder *w, const double *vectors, int64_t count, int64_t length) {
  enum { SUMS = 4 };  // Side by side, to hide the latency of adding.
  double *gram = TN_NEW_ARRAY(w->arena, double, count *count);
  for (int64_t i = 0; i < count; i++) {
    for (int64_t j = 0; j <= i; j++) {
      const double *x = vectors + (i * length), *y = vectors + (j * length);
      double sums[SUMS] = {0};
      int64_t k = 0;
      for (; k + SUMS <= length; k += SUMS)
        for (int s = 0; s < SUMS; s++) sums[s] += x[k + s] * y[k + s];
      for (; k < length; k++) sums[0] += x[k] * y[k];
      gram[(i * count) + j] = gram[(j * count) + i] = sums[0] + sums[1] + sums[2] + sums[3];
    }
  }
  return gram;
}

// No eigenvalue of a matrix is above its Frobenius norm, and each squaring brings that closer.
static double largest_singular_value(const bounder *w, const double *vectors, int64_t count,
                                     int64_t length) {
  double bound = 1, root = 1;
  for (int step = 0; step <= SQUARINGS; step++) {
    double *gram = gram_matrix(w, vectors, count, step ? count : length);
    double frobenius = longest_line(gram, count * count, 1, count * count);
    if (frobenius == 0 || isinf(frobenius)) return frobenius;
    for (int64_t k = 0; k < count * count; k++) gram[k] /= frobenius;
    root /= 2;
    bound *= pow(frobenius, root);
    vectors = gram;
  }
  return bound;
}

// ---- Normalized rows

static tn_value *operand(const tn_value *value, tn_op op, int k) {
  return value && tn_made_by(value, op) ? tn_node_input(value->node, k) : NULL;
}

static bool is_positive(const bounder *w, tn_value *value, double *number) {
  return value && tn_is_number(w->b, value, number) && *number > 0;
}

// For x / sqrt(mean(x * x) + epsilon) along the last axis, the norm of a row; else infinity.
static double normalized_radius(const bounder *w, const tn_value *value) {
  double one = 1, epsilon, n;
  tn_value *x = operand(value, TN_OP_DIV, 0), *root = operand(value, TN_OP_DIV, 1);
  if (!x) {
    x = operand(value, TN_OP_MUL, 0);
    root = operand(operand(value, TN_OP_MUL, 1), TN_OP_DIV, 1);
    if (!root || !is_positive(w, operand(operand(value, TN_OP_MUL, 1), TN_OP_DIV, 0), &one))
      return INFINITY;
  }
  const tn_value *padded = operand(root, TN_OP_SQRT, 0), *mean = operand(padded, TN_OP_ADD, 0);
  tn_op scaling = mean && tn_made_by(mean, TN_OP_MUL) ? TN_OP_MUL : TN_OP_DIV;
  const tn_value *sum = operand(mean, scaling, 0), *squares = operand(sum, TN_OP_REDUCE, 0);
  if (!squares || operand(squares, TN_OP_MUL, 0) != x || operand(squares, TN_OP_MUL, 1) != x ||
      sum->node->attributes.combine != TN_OP_ADD || !tn_type_same_shape(&x->type, &value->type) ||
      !tn_axes_has(sum->node->attributes.axes, x->type.rank - 1) ||
      !is_positive(w, operand(padded, TN_OP_ADD, 1), &epsilon) ||
      !is_positive(w, operand(mean, scaling, 1), &n))
    return INFINITY;
  return one * sqrt(scaling == TN_OP_MUL ? 1 / n : n);
}

// Each row is scale * u + shift, for some u of a norm of at most `radius`.
typedef struct ellipsoid {
  double radius;
  double *scale, *shift;
} ellipsoid;

// The elements of a constant that is the same for every row.
static const double *row_constant(const bounder *w, const tn_value *value, int64_t length) {
  const tn_type *type = &value->type;
  bool is_row = type->rank && tn_type_static_count(type) == length &&
                tn_dim_is(type->dims[type->rank - 1], length);
  return is_row ? elements_of(w, value) : NULL;
}

static ellipsoid ellipsoid_of(bounder *w, tn_value *value, int64_t length) {
  const tn_node *node = value->node;
  tn_op op = node && --w->steps > 0 ? node->op : TN_OP_NONE;
  for (int k = 0; k < 2 && (op == TN_OP_ADD || op == TN_OP_MUL); k++) {
    const double *c = row_constant(w, tn_node_input(node, k), length);
    if (!c || !tn_type_same_shape(&tn_node_input(node, 1 - k)->type, &value->type)) continue;
    ellipsoid e = ellipsoid_of(w, tn_node_input(node, 1 - k), length);
    for (int64_t j = 0; j < length; j++) {
      e.shift[j] = op == TN_OP_ADD ? e.shift[j] + c[j] : e.shift[j] * c[j];
      if (op == TN_OP_MUL) e.scale[j] *= c[j];
    }
    return e;
  }
  if (op == TN_OP_RESHAPE || op == TN_OP_CAST) {
    tn_value *x = tn_node_input(node, 0);
    if (x->type.rank && tn_dim_is(x->type.dims[x->type.rank - 1], length) &&
        tn_dtype_is(x->type.dtype, TN_ANY_FLOAT) && tn_dtype_bits(value->type.dtype) >= 16 &&
        tn_dtype_is(value->type.dtype, TN_ANY_FLOAT))
      return ellipsoid_of(w, x, length);
  }
  ellipsoid e = {norm_of(w, value, tn_whole_axis(&value->type, value->type.rank - 1)),
                 TN_NEW_ARRAY(w->arena, double, length), TN_NEW_ARRAY(w->arena, double, length)};
  for (int64_t j = 0; j < length; j++) e.scale[j] = 1;
  return e;
}

// The norm of any aligned `width` columns of x times a constant matrix.
static double projected_norm(bounder *w, const tn_node *matmul, int64_t width) {
  const tn_type *type = &tn_node_input(matmul, 1)->type;
  if (!tn_follows_from_constants(tn_node_input(matmul, 1)) || width > WIDEST_HEAD) return INFINITY;
  int64_t depth = type->dims[type->rank - 2]->value, columns = type->dims[type->rank - 1]->value;
  if (tn_type_static_count(type) != depth * columns) return INFINITY;
  ellipsoid x = ellipsoid_of(w, tn_node_input(matmul, 0), depth);
  const double *weights = isfinite(x.radius) ? elements_of(w, tn_node_input(matmul, 1)) : NULL;
  if (!weights) return INFINITY;
  double most = 0, *head = TN_NEW_ARRAY(w->arena, double, width *depth);
  for (int64_t first = 0; first < columns; first += width) {
    double center[WIDEST_HEAD] = {0};
    for (int64_t k = 0; k < depth; k++) {
      for (int64_t j = 0; j < width; j++) {
        head[(j * depth) + k] = x.scale[k] * weights[(k * columns) + first + j];
        center[j] += x.shift[k] * weights[(k * columns) + first + j];
      }
    }
    most = larger(most, (x.radius * largest_singular_value(w, head, width, depth)) +
                            longest_line(center, width, 1, width));
  }
  return most;
}

// ---- Norms

static double norm_of_operand(bounder *w, const tn_node *node, int k, tn_subaxis along) {
  double length = (double)along.extent->value;
  if (tn_follow_subaxis(node, k, &along) == TN_ALIGNED)
    return norm_of(w, tn_node_input(node, k), along);
  return sqrt(length) * magnitude_of(w, tn_node_input(node, k));
}

static double norm_of_concat(bounder *w, const tn_node *concat, tn_subaxis along) {
  bool joins = along.axis == concat->attributes.axis;
  if (joins && !tn_is_whole_axis(&tn_node_result(concat)->type, along)) return INFINITY;
  double norm = 0;
  for (int k = 0; k < concat->inputs.count; k++) {
    tn_value *part = tn_node_input(concat, k);
    norm = joins ? hypot(norm, norm_of(w, part, tn_whole_axis(&part->type, along.axis)))
                 : larger(norm, norm_of(w, part, along));
  }
  return norm;
}

// The operand that is a constant, or else the smaller, is taken as the factor.
static double norm_of_product(bounder *w, const tn_node *mul, tn_subaxis along) {
  int factor = !tn_follows_from_constants(tn_node_input(mul, 0)) &&
               tn_type_same_shape(&tn_node_input(mul, 0)->type, &tn_node_result(mul)->type);
  return magnitude_of(w, tn_node_input(mul, factor)) * norm_of_operand(w, mul, 1 - factor, along);
}

// Infinite where only the elements' own bound is left.
static double derive_norm(bounder *w, tn_value *value, tn_subaxis along) {
  const tn_node *node = value->node;
  const tn_type *type = &value->type;
  bool is_row = along.axis == type->rank - 1 && tn_dim_is(along.stride, 1);
  double number = is_row ? normalized_radius(w, value) : INFINITY;
  if (isfinite(number)) return number;
  switch (node->op) {
    case TN_OP_REINDEX:
    case TN_OP_RESHAPE:
    case TN_OP_NEG: return node->inputs.count > 1 ? INFINITY : norm_of_operand(w, node, 0, along);
    case TN_OP_CAST:
      return tn_dtype_is(type->dtype, TN_FLOAT) || type->dtype == TN_F16 || type->dtype == TN_BF16
                 ? norm_of_operand(w, node, 0, along)
                 : INFINITY;
    case TN_OP_ADD:
    case TN_OP_SUB: return norm_of_operand(w, node, 0, along) + norm_of_operand(w, node, 1, along);
    case TN_OP_MUL: return norm_of_product(w, node, along);
    case TN_OP_DIV:
      if (!tn_is_number(w->b, tn_node_input(node, 1), &number)) return INFINITY;
      return norm_of_operand(w, node, 0, along) / fabs(number);
    case TN_OP_CONCAT: return norm_of_concat(w, node, along);
    case TN_OP_MATMUL:
      return is_row && !node->attributes.packed ? projected_norm(w, node, along.extent->value)
                                                : INFINITY;
    default: return INFINITY;
  }
}

static double norm_of(bounder *w, tn_value *value, tn_subaxis along) {
  if (!along.extent) return magnitude_of(w, value);
  if (!tn_dim_is_constant(along.extent) || --w->steps < 0) return INFINITY;
  const tn_type *type = &value->type;
  const double *constant = elements_of(w, value);
  if (constant) {
    int64_t stride = along.stride->value;
    for (int axis = along.axis + 1; axis < type->rank; axis++) stride *= type->dims[axis]->value;
    return longest_line(constant, tn_type_static_count(type), stride, along.extent->value);
  }
  double norm = value->node && tn_dtype_is(type->dtype, TN_ANY_FLOAT) ? derive_norm(w, value, along)
                                                                      : INFINITY;
  return isfinite(norm) ? norm : sqrt((double)along.extent->value) * magnitude_of(w, value);
}

// ---- Elements

static double largest_of_inputs(bounder *w, const tn_node *node, int first, int end) {
  double most = 0;
  for (int k = first; k < end; k++) most = larger(most, magnitude_of(w, tn_node_input(node, k)));
  return most;
}

static double magnitude_of_matmul(bounder *w, const tn_node *matmul) {
  double bound = matmul->attributes.packed ? INFINITY : 1;
  for (int k = 0; k < 2 && isfinite(bound); k++) {
    tn_value *x = tn_node_input(matmul, k);
    bound *= norm_of(w, x, tn_whole_axis(&x->type, x->type.rank - 1 - k));
  }
  return bound;
}

static double derive_magnitude(bounder *w, const tn_node *node) {
  double number = normalized_radius(w, tn_node_result(node));
  if (isfinite(number)) return number;
  switch (node->op) {
    case TN_OP_TANH:
    case TN_OP_ERF:
    case TN_OP_SIN:
    case TN_OP_COS: return 1;
    case TN_OP_NEG:
    case TN_OP_ABS:
    case TN_OP_MIN:
    case TN_OP_MAX:
    case TN_OP_RESHAPE:
    case TN_OP_REINDEX:
    case TN_OP_CONCAT: return largest_of_inputs(w, node, 0, node->inputs.count);
    case TN_OP_SELECT: return largest_of_inputs(w, node, 1, node->inputs.count);
    case TN_OP_GATHER: return largest_of_inputs(w, node, 0, 1);
    case TN_OP_CAST:
      return tn_dtype_bits(tn_node_result(node)->type.dtype) < 16 ||
                     tn_dtype_is(tn_node_result(node)->type.dtype, TN_UNSIGNED)
                 ? INFINITY
                 : largest_of_inputs(w, node, 0, 1);
    case TN_OP_ADD:
    case TN_OP_SUB: return largest_of_inputs(w, node, 0, 1) + largest_of_inputs(w, node, 1, 2);
    case TN_OP_MUL: return largest_of_inputs(w, node, 0, 1) * largest_of_inputs(w, node, 1, 2);
    case TN_OP_DIV:
      if (!tn_is_number(w->b, tn_node_input(node, 1), &number)) return INFINITY;
      return largest_of_inputs(w, node, 0, 1) / fabs(number);
    case TN_OP_MATMUL: return magnitude_of_matmul(w, node);
    default: return INFINITY;
  }
}

static double magnitude_of(bounder *w, tn_value *value) {
  tn_dtype dtype = value->type.dtype;
  double number;
  if (tn_is_number(w->b, value, &number)) return larger(0, fabs(number));
  if (tn_dtype_is(dtype, TN_BITWISE) && tn_dtype_bits(dtype) <= 16)
    return ldexp(1, tn_dtype_bits(dtype));
  if (!value->node || --w->steps < 0 || tn_dtype_is(dtype, TN_UNSIGNED | TN_TEXT) ||
      value->node->results.count != 1)
    return INFINITY;
  const double *constant = elements_of(w, value);
  if (constant) return longest_line(constant, tn_type_static_count(&value->type), 1, 1);
  return larger(0, derive_magnitude(w, value->node));
}

double tn_magnitude_bound(tn_builder *b, tn_value *value) {
  bounder w = {b, tn_arena_child(b->graph->arena), MOST_STEPS};
  double bound = magnitude_of(&w, value) * rounding;
  tn_arena_destroy(w.arena);
  return bound;
}
