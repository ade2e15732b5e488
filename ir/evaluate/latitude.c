// Rounding as another correct implementation might. A result is computed in float64, moved by
// about twice the most that such an implementation plausibly errs, and rounded to its own type.
//
// What every implementation gets exactly, such as 6/2 or a count, is never moved. Otherwise a
// wrong rule for ties would pass as rounding.
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "ir/evaluate/evaluate.h"
#include "ir/evaluate/step.h"
#include "ir/graph/winograd_form.h"

// In units of the type's epsilon.
enum { FUNCTION_ERROR = 4, WINOGRAD_ERROR = 4, WINOGRAD_TILE_ERROR = 64 };
enum { ANGLE_ERROR = 256 };  // It may be a sum that cancels.

static bool is_sum(const tn_node *node) {
  tn_op_kind kind = tn_node_kind(node);
  return kind == TN_PRODUCT || kind == TN_TRANSFORM || node->attributes.combine == TN_OP_ADD;
}

bool tn_has_latitude(const tn_node *node, bool is_foreign) {
  if (node->op == TN_OP_BUILTIN || node->op == TN_OP_EXTERN) return true;
  if (!node->results.count || !tn_dtype_is(tn_node_result(node)->type.dtype, TN_FLOAT))
    return false;
  switch (node->op) {
    case TN_OP_ADD:
    case TN_OP_SUB:
    case TN_OP_MUL:
    case TN_OP_SQRT:
    case TN_OP_REM:
    case TN_OP_MIN:
    case TN_OP_MAX: return is_foreign;
    case TN_OP_DIV: return true;
    case TN_OP_SCATTER: return is_foreign && node->attributes.combine;
    default: break;
  }
  if (tn_node_kind(node) == TN_ELEMENTWISE) return tn_ops[node->op].cost >= tn_ops[TN_OP_EXP].cost;
  return tn_node_kind(node) >= TN_FOLD && tn_node_kind(node) <= TN_TRANSFORM;
}

// Also what is not finite.
static bool is_whole(double x) {
  return !(fabs(x) < 0x1p52) || x == (double)(int64_t)x;
}

// The value of the lowest bit that is set in any element, or 1 if that is less.
static double grain_of(const tn_tensor *x) {
  double grain = 1;
  for (int64_t i = 0, count = tn_tensor_count(x); i < count && grain > DBL_EPSILON; i++) {
    double element = tn_element_as_double(x->dtype, x->data, i);
    while (!is_whole(element / grain) && grain > DBL_EPSILON) grain /= 2;
  }
  return grain > DBL_EPSILON ? grain : 0;
}

// Whether they are whole numbers on that scale, of so few bits that no algorithm may round them.
static bool is_coarse(const tn_tensor *x, double grain) {
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++)
    if (fabs(tn_element_as_double(x->dtype, x->data, i)) > ldexp(grain, TN_COARSE_BITS))
      return false;
  return true;
}

// What decides how far a sum's elements may err.
typedef struct sum_terms {
  double *magnitudes;  // For each element, the sum of its terms' absolute values.
  double grain;        // Every term is a multiple of this.
  double count;
} sum_terms;

static double count_terms(const tn_step *step) {
  const tn_tensor *x = &step->inputs[0];
  const tn_attributes *attributes = &step->node->attributes;
  double results = (double)tn_tensor_count(step->result);
  switch (step->node->op) {
    case TN_OP_REDUCE: return (double)tn_tensor_count(x) / results;
    case TN_OP_SCAN: return (double)x->shape[attributes->axis];
    case TN_OP_MATMUL: return (double)x->shape[x->rank - 1];
    case TN_OP_CONV:
      return (double)tn_tensor_count(&step->inputs[1]) / (double)step->result->shape[x->rank - 1];
    case TN_OP_WINOGRAD_CONV: return (double)tn_extents_between(&step->inputs[1], 0, x->rank - 1);
    default: return TN_MAX_WINOGRAD_SPAN * TN_MAX_WINOGRAD_SPAN;
  }
}

static double square(double x) {
  return x * x;
}

static double at_least_one(double x) {
  return fmax(1, fabs(x));
}

static double at_most_one(double x) {
  return fmin(1, fabs(x));
}

tn_tensor tn_step_map(const tn_step *step, const tn_tensor *x, double (*function)(double)) {
  tn_tensor y = *x;
  tn_step_allocate(step, &y, step->scratch);
  int64_t count = tn_tensor_count(x);
  for (int64_t i = 0; i < count && x->dtype == TN_F64; i++)
    ((double *)y.data)[i] = function(((const double *)x->data)[i]);
  for (int64_t i = 0; i < count && x->dtype != TN_F64; i++)
    tn_element_set_double(x->dtype, y.data, i,
                          function(tn_element_as_double(x->dtype, x->data, i)));
  return y;
}

// The step's result on the sizes of its operands' elements.
static double *on_sizes(const tn_step *step, double (*size_of)(double)) {
  const tn_node *node = step->node;
  tn_tensor *sizes = TN_NEW_ARRAY(step->scratch, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    sizes[k] = step->inputs[k];
    if (tn_dtype_is(sizes[k].dtype, TN_ANY_FLOAT)) sizes[k] = tn_step_map(step, &sizes[k], size_of);
  }
  tn_tensor sums = *step->result;
  tn_step_allocate(step, &sums, step->scratch);
  tn_step_compute(
      &(tn_step){node, sizes, &sums, step->symbols, step->scratch, .sums_magnitudes = true});
  return sums.data;
}

// Winograd's algorithm rounds even exact terms, and each filter by the size of all that its
// position reads. What lies outside that receptive field gives no latitude. The tile's rounding
// goes by the root of the sum of squares, as the bound in docs/numerics.md does, and is the larger
// where there are few terms, as in a corner.
static void allow_for_winograd(const tn_step *step, sum_terms *terms) {
  int64_t filters = step->result->shape[step->result->rank - 1];
  const double *squares = on_sizes(step, square);
  for (int64_t at = 0, end = tn_tensor_count(step->result); at < end; at += filters) {
    double largest = 0;
    for (int64_t k = at; k < at + filters; k++)
      largest = fmax(largest, fmax(WINOGRAD_ERROR * terms->magnitudes[k],
                                   WINOGRAD_TILE_ERROR * sqrt(squares[k])));
    if (largest > FLT_MAX) continue;  // A tile with such terms is computed directly.
    for (int64_t k = at; k < at + filters; k++) terms->magnitudes[k] = largest;
  }
  terms->grain = 0;
}

static sum_terms measure_terms(const tn_step *step, const tn_latitude *latitude) {
  const tn_node *node = step->node;
  sum_terms terms = {on_sizes(step, fabs), .grain = 1, .count = count_terms(step)};
  bool may_pair = tn_node_kind(node) == TN_PRODUCT && tn_node_result(node)->type.dtype == TN_F32;
  for (int k = 0; k < node->inputs.count; k++) {
    if (!tn_dtype_is(step->inputs[k].dtype, TN_ANY_FLOAT)) continue;
    double grain = grain_of(&step->inputs[k]);
    terms.grain *= may_pair && k == 1 && !is_coarse(&step->inputs[k], grain) ? 0 : grain;
  }
  if (tn_node_kind(node) == TN_TRANSFORM || node->attributes.interleaved) terms.grain = 0;
  // Any order's error goes by the terms of the whole chain, however exactly this part cancels.
  if (latitude->is_chained && latitude->is_chained[node->id]) terms.grain = 0;
  if (latitude->has_winograd && tn_suits_winograd(node)) allow_for_winograd(step, &terms);
  return terms;
}

// The cosine of a computed angle that is within its rounding of a zero may be as small as any, so
// no number of samples would bound a tangent.
static bool may_vanish(const tn_step *step, int64_t i, double exact, double epsilon) {
  if (step->node->op != TN_OP_COS || !tn_node_input(step->node, 0)->node) return false;
  tn_number angle;
  tn_numbers_load(&angle, step->inputs, i, 1);
  return fabs(exact) < ANGLE_ERROR * epsilon * fabs(angle.real);
}

// A float64's truth is rounded too, so a function that has only come near its limit looks exact.
static bool is_near_limit(const tn_step *step, int64_t i, double exact) {
  tn_op op = step->node->op;
  if (fabs(exact) != 1 || (op != TN_OP_SIGMOID && op != TN_OP_TANH && op != TN_OP_ERF))
    return false;
  tn_number x;
  tn_numbers_load(&x, step->inputs, i, 1);
  return fabs(x.real) < DBL_MANT_DIG;
}

// How far element i, which is `exact`, may move. Infinity where it may become NaN.
static double reach_of(const tn_step *step, const sum_terms *terms, int64_t i, double exact) {
  bool is_single = tn_node_result(step->node)->type.dtype == TN_F32;
  double epsilon = is_single ? FLT_EPSILON : DBL_EPSILON;
  double tiniest = is_single ? FLT_TRUE_MIN : DBL_TRUE_MIN;
  if (terms->magnitudes) {
    double magnitude = terms->magnitudes[i];
    if (!isfinite(exact) || magnitude == 0) return 0;
    if (magnitude > (is_single ? FLT_MAX : DBL_MAX)) return INFINITY;
    if (magnitude * epsilon <= terms->grain) return 0;
    // A float64's truth is itself a plain sum, in which equal terms may all round the same way.
    double roundings = is_single ? sqrt(terms->count) : terms->count;
    return epsilon * (magnitude + roundings * fabs(exact) / 2) + terms->count * tiniest;
  }
  if (may_vanish(step, i, exact, epsilon)) return 2 * fabs(exact);
  bool is_exact = exact == (float)exact && (is_single || !is_near_limit(step, i, exact));
  if (!isfinite(exact) || is_exact) return 0;
  double roundings = tn_ops[step->node->op].cost > tn_ops[TN_OP_DIV].cost ? FUNCTION_ERROR : 2;
  if (step->node->attributes.combine == TN_OP_MUL) roundings += sqrt(count_terms(step));
  return roundings * (epsilon * fabs(exact) + tiniest);
}

// Whether a float has so few bits that sums and products of it are exact.
static bool is_short(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits << (64 - DBL_MANT_DIG + (FLT_MANT_DIG / 2)) == 0;
}

static bool has_foreign_reach(const tn_node *node) {
  bool is_function = node->inputs.count == 1 && tn_ops[node->op].cost >= tn_ops[TN_OP_EXP].cost;
  return tn_node_kind(node) == TN_ELEMENTWISE &&
         (is_function || node->op == TN_OP_ADD || node->op == TN_OP_SUB || node->op == TN_OP_DIV);
}

// Other engines take functions to an absolute error, as when expm1 is exp(x) - 1, and their exp
// need not underflow. Once (x - m) s is regrouped as x s - m s, it is rounded by the size of its
// terms. They may divide by way of a reciprocal.
static double foreign_reach(const tn_step *step, const int64_t *index, double exact) {
  tn_op op = step->node->op;
  if (!isfinite(exact)) return 0;
  bool is_single = tn_node_result(step->node)->type.dtype == TN_F32;
  double epsilon = is_single ? FLT_EPSILON : DBL_EPSILON;
  tn_number a, b;
  tn_numbers_load(&a, step->inputs, tn_broadcast_position(step->inputs, index), 1);
  if (step->node->inputs.count == 2) {
    tn_numbers_load(&b, &step->inputs[1], tn_broadcast_position(&step->inputs[1], index), 1);
    bool is_exact = exact == 0 || (is_short(a.real) && is_short(b.real));
    if (is_exact) return 0;
    return 2 * epsilon * (op == TN_OP_DIV ? fabs(exact) : fmin(fabs(a.real), fabs(b.real)));
  }
  if (a.real == (op == TN_OP_LOG) || isinf(a.real)) return 0;
  return op == TN_OP_EXP ? (is_single ? FLT_MIN : DBL_MIN) : FUNCTION_ERROR * epsilon / 2;
}

static void move(const tn_step *step, const tn_latitude *latitude, tn_tensor *result,
                 uint64_t key) {
  const tn_node *node = step->node;
  bool picks = node->op == TN_OP_MIN || node->op == TN_OP_MAX ||
               node->attributes.combine == TN_OP_MIN || node->attributes.combine == TN_OP_MAX;
  sum_terms terms = is_sum(node) ? measure_terms(step, latitude) : (sum_terms){0};
  // Like a sum, a product may overflow or underflow in one order and not in another.
  bool multiplies = node->op == TN_OP_REDUCE && node->attributes.combine == TN_OP_MUL;
  const double *peaks = multiplies ? on_sizes(step, at_least_one) : NULL;
  const double *troughs = multiplies ? on_sizes(step, at_most_one) : NULL;
  bool is_single = tn_node_result(node)->type.dtype == TN_F32;
  double largest = is_single ? FLT_MAX : DBL_MAX, least = is_single ? FLT_MIN : DBL_MIN;
  double *data = result->data;
  bool reaches_further = latitude->is_foreign && has_foreign_reach(node);
  int64_t index[TN_MAX_RANK] = {0};
  for (int64_t i = 0, count = tn_tensor_count(result); i < count; i++) {
    uint64_t bits = tn_random_mix(key, (uint64_t)i);
    double sign = (bits ^ latitude->sample) & 1 ? -1 : 1;
    double reach = picks ? 0 : reach_of(step, &terms, i, data[i]);
    if (reaches_further) {
      reach = fmax(reach, foreign_reach(step, index, data[i]));
      tn_next_index(index, result->shape, result->rank);
    }
    if (troughs && troughs[i] < least && fabs(data[i]) >= least) reach = 2 * fabs(data[i]);
    if (peaks && peaks[i] > largest && fabs(data[i]) <= largest) reach = INFINITY;
    // What cancels may well cancel exactly, and the order of a fold decides its zero's sign.
    bool is_zero = reach > 0 ? reach > fabs(data[i]) && bits >> 1 & 1
                             : data[i] == 0 && (picks || terms.magnitudes);
    // Likewise, a function may reach its limit early.
    bool is_one = fabs(fabs(data[i]) - 1) < reach && data[i] != 0 && bits >> 2 & 1;
    // The terms of one sign may overflow by themselves, which a later cast tells from NaN.
    double side = bits >> 1 & 1 ? 1 : -1;
    if (isinf(reach) && sign > 0 && bits >> 2 & 1 && terms.magnitudes &&
        (terms.magnitudes[i] + (side * data[i])) / 2 > largest) {
      data[i] = side * INFINITY;
    } else if (isinf(reach)) {
      data[i] = sign > 0 ? NAN : data[i];
    } else if (is_zero) {
      data[i] = copysign(0, sign);
    } else if (is_one) {
      data[i] = copysign(1, data[i]);
    } else if (reach > 0) {
      data[i] += sign * reach * (0.5 + tn_random_fraction(bits) / 2);
    }
  }
}

// Equal operands meet a tie together, and moves at random would never leave them all as they are.
// So one pair of samples in four moves only the sums.
static bool stays(const tn_node *node, uint64_t sample) {
  return tn_node_kind(node) == TN_ELEMENTWISE && sample / 2 % 4 == 3;
}

void tn_step_round(const tn_step *step, const tn_latitude *latitude, uint64_t count) {
  const tn_node *node = step->node;
  for (int k = 0; k < node->results.count; k++) {
    tn_tensor *result = &step->result[k];
    int64_t elements = tn_tensor_count(result);
    if (result->dtype != TN_F64 || !elements) continue;
    // Samples come in pairs that move every element opposite ways.
    if (tn_has_latitude(node, latitude->is_foreign) && !stays(node, latitude->sample))
      move(step, latitude, result, tn_random_mix(latitude->sample / 2, count + (uint64_t)k));
    if (node->results.items[k]->type.dtype != TN_F32) continue;
    double *data = result->data;
    for (int64_t i = 0; i < elements; i++) data[i] = (float)data[i];
  }
}
