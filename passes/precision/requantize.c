// Quantizing what was made from quantized values: in integers, and where possible without the
// division.
#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/known.h"
#include "ir/analysis/magnitude.h"
#include "passes/precision/int8.h"

// A quantization, seen from before any Relu or Clip that precedes it.
typedef struct target {
  tn_quantization q;
  tn_dtype dtype;
  float low, high;  // In steps from the zero point.
} target;

static bool find_target(tn_builder *b, const tn_node *cast, target *t) {
  *t = (target){tn_as_quantization(b, cast), tn_node_result(cast)->type.dtype, -INFINITY, INFINITY};
  while (t->q.real && t->q.real->node) {
    const tn_node *node = t->q.real->node;
    double bound;
    if (node->op != TN_OP_MIN && node->op != TN_OP_MAX) return true;
    if (!tn_is_number(b, tn_node_input(node, 1), &bound) || isnan(bound) || t->q.real->uses > 1 ||
        !tn_type_same_shape(&tn_node_input(node, 0)->type, &t->q.real->type))
      return false;
    float steps = fminf(fmaxf((float)bound / t->q.scale, t->low), t->high);
    *(node->op == TN_OP_MAX ? &t->low : &t->high) = steps;
    t->q.real = tn_node_input(node, 0);
  }
  return false;
}

// Adding this to a float of less than LARGEST_STEPS rounds it, and leaves the integer in the low
// bits.
static const float ROUNDER = 0x1.8p23F, LARGEST_STEPS = 0x1p22F;
enum { ROUNDER_BITS = 0x4b400000 };

static int in_range(const target *t, float steps) {
  return (int)fminf(fmaxf(rintf(steps) + (float)t->q.zero, 0), UINT8_MAX);
}

// `steps` is less than LARGEST_STEPS. The bytes are made unsigned, as products want them. Clamping
// integers is part of narrowing them on every target.
static tn_value *finish(tn_builder *b, const target *t, tn_value *steps) {
  tn_value *whole = tn_bitcast(b, tn_add(b, steps, tn_scalar(b, TN_F32, ROUNDER)), TN_I32);
  whole = tn_sub(b, whole, tn_scalar_int(b, TN_I32, ROUNDER_BITS - t->q.zero));
  whole = tn_max(b, whole, tn_scalar_int(b, TN_I32, in_range(t, t->low)));
  whole = tn_min(b, whole, tn_scalar_int(b, TN_I32, in_range(t, t->high)));
  tn_value *bytes = tn_cast(b, whole, TN_U8);
  return t->dtype == TN_U8 ? bytes : tn_flip_sign(b, bytes);
}

// round(steps) + zero, cast to bytes  =>  the same in integers
// When: the steps are surely finite and small, with room for the rounding of that bound.
static tn_value *round_in_integers(tn_builder *b, tn_node *cast) {
  target t = {tn_as_quantization(b, cast), tn_node_result(cast)->type.dtype, -INFINITY, INFINITY};
  if (!t.q.real || tn_follows_from_constants(t.q.steps)) return NULL;
  return tn_magnitude_of(b, t.q.steps) < LARGEST_STEPS / 2 ? finish(b, &t, t.q.steps) : NULL;
}

const tn_rule tn_rounding_rules[] = {
    {.name = "round-in-integers", .root = TN_OP_CAST, .apply = round_in_integers}, {0}};

// ---- Products

// A tie is common with a scale such as 3, and only a division is sure to find it.
static bool has_exact_ties(float scale) {
  double fraction = frexpf(scale, &(int){0});
  return fraction != 0.5 && fmod(fraction, 0x1p-16) == 0;
}

// A constant that is the same in every row, spread along the product's columns. NULL for any other.
static float *by_column(tn_builder *b, tn_value *value, int64_t columns, float otherwise) {
  const tn_tensor *known = value ? tn_known_constant(b, value) : NULL;
  int64_t count = known ? tn_tensor_count(known) : 1;
  if (value && (!known || (count != 1 && count != known->shape[known->rank - 1]))) return NULL;
  float *all = TN_NEW_ARRAY(b->graph->arena, float, columns);
  for (int64_t k = 0; k < columns; k++)
    all[k] = known ? (float)tn_element_as_double(known->dtype, known->data, k % count) : otherwise;
  return all;
}

// Whether the bias is a whole number of the sums' units, as quantizers write it, and a sum of zero
// still comes to the same byte.
static bool counts_in_units(float bias, float unit, float scale, double room, int32_t *count) {
  double units = bias == 0 ? 0 : rint((double)bias / unit);
  if (!(fabs(units) < room) || (float)units * unit != bias) return false;
  *count = (int32_t)units;
  return rintf((float)units * (unit / scale)) == rintf(bias / scale);
}

static tn_value *vector_of(tn_builder *b, tn_dtype dtype, void *data, int64_t count) {
  return tn_constant(b, &(tn_tensor){dtype, 1, {count}, data});
}

// (sums * unit + bias) / scale  =>  (sums + bias / unit) * (unit / scale)
// Why: the product was one of floats, whose own rounding is as large as what this changes.
static tn_value *requantize_product(tn_builder *b, tn_node *cast) {
  target t;
  if (!find_target(b, cast, &t) || has_exact_ties(t.q.scale) || t.q.real->uses > 1) return NULL;
  const tn_node *add = tn_made_by(t.q.real, TN_OP_ADD);
  int side = add && tn_follows_from_constants(tn_node_input(add, 0));
  tn_value *real = add ? tn_node_input(add, side) : t.q.real;
  if (!real->node || tn_node_kind(real->node) != TN_PRODUCT || real->uses > 1 ||
      !tn_type_same_shape(&real->type, &t.q.real->type))
    return NULL;
  tn_int8_product p = tn_multiply_in_int8(b, real->node);
  if (!p.sums) return NULL;
  int64_t columns = tn_size(real, real->type.rank - 1)->value;
  float *factors = by_column(b, p.scale, columns, 1);
  float *biases = by_column(b, add ? tn_node_input(add, !side) : NULL, columns, 0);
  if (!factors || !biases) return NULL;

  int32_t *counts = TN_NEW_ARRAY(b->graph->arena, int32_t, columns);
  double largest = (double)tn_terms_per_element(real->node)->value * TN_LARGEST_TERM;
  bool is_whole = true;
  for (int64_t k = 0; k < columns; k++) {
    is_whole &= counts_in_units(biases[k], factors[k], t.q.scale, INT32_MAX - largest, &counts[k]);
    factors[k] /= t.q.scale;
    biases[k] /= t.q.scale;
    if (!((largest * factors[k]) + fabsf(biases[k]) < LARGEST_STEPS)) return NULL;
  }
  if (add && is_whole) p.sums = tn_add(b, p.sums, vector_of(b, TN_I32, counts, columns));
  tn_value *steps = tn_mul(b, tn_cast(b, p.sums, TN_F32), vector_of(b, TN_F32, factors, columns));
  return finish(b, &t, is_whole ? steps : tn_add(b, steps, vector_of(b, TN_F32, biases, columns)));
}

// ---- Sums

typedef struct term {
  tn_value *bytes;  // As u8, like
  float zero;
  float scale;
  float factor;  // What stands for the scale, in the result's steps.
} term;

static bool find_term(tn_builder *b, tn_value *value, const target *t, term *found) {
  tn_quantized q = tn_as_quantized(b, value);
  double zero = 0, scale = 1;
  if (!q.integers || !tn_is_byte(q.integers) || (q.zero && !tn_is_number(b, q.zero, &zero)) ||
      (q.scale && !tn_is_number(b, q.scale, &scale)) || !(fabs(scale) < 0x1p60))
    return false;
  bool is_signed = q.integers->type.dtype == TN_I8;
  *found =
      (term){is_signed ? tn_flip_sign(b, q.integers) : q.integers,
             (float)(is_signed ? zero - INT8_MIN : zero), (float)scale, (float)scale / t->q.scale};
  return fabsf(found->factor) < TN_BYTE_VALUES;
}

static float nearest(float x) {
  return (x + ROUNDER) - ROUNDER;
}

// Whether x * its factor + offset + y * its factor rounds as the model does, for every two bytes.
static bool always_agrees(const term *x, const term *y, float offset, const target *t) {
  float low = (float)-t->q.zero, high = low + UINT8_MAX;
  for (int first = 0; first < TN_BYTE_VALUES; first++) {
    float real = ((float)first - x->zero) * x->scale, steps = ((float)first * x->factor) + offset;
    int differ = 0;
    for (int second = 0; second < TN_BYTE_VALUES; second++) {
      float right = nearest((real + (((float)second - y->zero) * y->scale)) / t->q.scale);
      float own = nearest(steps + ((float)second * y->factor));
      differ |= (own != right) & ((own > low) | (right > low)) & ((own < high) | (right < high));
    }
    if (differ) return false;
  }
  return true;
}

static tn_value *in_steps(tn_builder *b, const term *x) {
  return tn_mul(b, tn_cast(b, x->bytes, TN_F32), tn_scalar(b, TN_F32, x->factor));
}

// ((x - zx) * sx + (y - zy) * sy) / scale  =>  x * (sx / scale) + offset + y * (sy / scale)
// When: that changes no result. Where a near tie falls the other way, another offset may do.
static tn_value *requantize_sum(tn_builder *b, tn_node *cast) {
  enum { OFFSETS = 9 };
  target t;
  term x, y;
  if (!find_target(b, cast, &t) || !tn_made_by(t.q.real, TN_OP_ADD) || t.q.real->uses > 1 ||
      !find_term(b, tn_node_input(t.q.real->node, 0), &t, &x) ||
      !find_term(b, tn_node_input(t.q.real->node, 1), &t, &y))
    return NULL;
  double exact = -(((double)x.zero * x.factor) + ((double)y.zero * y.factor));
  for (int k = 0; k < OFFSETS; k++) {
    float offset = (float)(exact + ((k % 2 ? -k - 1 : k) * 0x1p-18));
    if (!always_agrees(&x, &y, offset, &t)) continue;
    tn_value *first = in_steps(b, &x);
    first = tn_add(b, first, tn_scalar(b, TN_F32, offset));
    return finish(b, &t, tn_add(b, first, in_steps(b, &y)));
  }
  return NULL;
}

const tn_rule tn_requantizing_rules[] = {
    {.name = "requantize-product", .root = TN_OP_CAST, .apply = requantize_product},
    {.name = "requantize-sum", .root = TN_OP_CAST, .apply = requantize_sum},
    {0},
};
