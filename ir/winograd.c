// Toom-Cook: evaluate at span - 1 points and at infinity, multiply, and interpolate.
#include "ir/winograd.h"

// The coefficients, lowest first, of the product of (x - point) over all points but `skipped`.
static void expand_roots(const double *points, int count, int skipped, double *coefficients) {
  coefficients[0] = 1;
  for (int k = 0, degree = 0; k < count; k++) {
    if (k == skipped) continue;
    for (int power = ++degree; power >= 0; power--)
      coefficients[power] = (power ? coefficients[power - 1] : 0) - points[k] * coefficients[power];
  }
}

tn_winograd tn_winograd_of_size(int size) {
  // Nearly reciprocal pairs keep the entries close to 1, and so round far less than 1 and 2 do.
  static const double small_points[] = {0, 1, -1};
  static const double large_points[] = {0, 0.625, -0.625, 1.5, -1.5};
  const double *points = size == 2 ? small_points : large_points;
  int count = size == 2 ? TN_COUNT_OF(small_points) : TN_COUNT_OF(large_points);
  int span = count + 1;
  tn_winograd w = {
      size, span, {span, span, {{0}}}, {span, TN_WINOGRAD_TAPS, {{0}}}, {size, span, {{0}}}};

  for (int k = 0; k < count; k++) {
    expand_roots(points, count, k, w.input.at[k]);
    double scale = 1;
    for (int other = 0; other < count; other++) scale *= other == k ? 1 : points[k] - points[other];
    double power = 1;
    for (int exponent = 0; exponent < span; exponent++) {
      if (exponent < TN_WINOGRAD_TAPS) w.weights.at[k][exponent] = power / scale;
      if (exponent < size) w.output.at[exponent][k] = power;
      power *= points[k];
    }
  }
  expand_roots(points, count, count, w.input.at[count]);
  w.weights.at[count][TN_WINOGRAD_TAPS - 1] = 1;
  w.output.at[size - 1][count] = 1;
  return w;
}

tn_winograd tn_winograd_of(const tn_node *node) {
  return tn_winograd_of_size((int)node->attributes.sizes.items[0]->value);
}

static bool all_are(tn_dim_list dims, int64_t value) {
  for (int k = 0; k < dims.count; k++)
    if (!tn_dim_is(dims.items[k], value)) return false;
  return true;
}

bool tn_suits_winograd(const tn_node *node) {
  enum { LEAST_CHANNELS = 32 };  // With fewer, the transforms cost what the products save.
  const tn_attributes *a = &node->attributes;
  if (node->op != TN_OP_CONV || a->packed || a->groups != 1) return false;
  const tn_type *type = &tn_node_input(node, 1)->type;
  return type->dtype == TN_F32 && type->rank == 4 && tn_type_static_count(type) > 0 &&
         all_are(a->strides, 1) && all_are(a->dilations, 1) &&
         tn_dim_is(type->dims[0], TN_WINOGRAD_TAPS) && tn_dim_is(type->dims[1], TN_WINOGRAD_TAPS) &&
         type->dims[2]->value >= LEAST_CHANNELS && type->dims[3]->value >= LEAST_CHANNELS;
}
