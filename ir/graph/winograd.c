// Toom-Cook: evaluate at span - 1 points and at infinity, multiply, and interpolate.
#include "ir/graph/winograd.h"

// The coefficients, lowest first, of the product of (x - point) over all points but `skipped`.
static void expand_roots(const double *points, int count, int skipped, double *coefficients) {
  coefficients[0] = 1;
  for (int k = 0, degree = 0; k < count; k++) {
    if (k == skipped) continue;
    for (int power = ++degree; power >= 0; power--)
      coefficients[power] = (power ? coefficients[power - 1] : 0) - points[k] * coefficients[power];
  }
}

tn_winograd tn_derive_winograd(int size, int taps, int64_t dilation) {
  // Nearly reciprocal pairs keep the entries close to 1, and so round far less than 1 and 2 do.
  static const double points_by_span[][TN_MAX_WINOGRAD_SPAN] = {
      [4] = {0, 1, -1}, [6] = {0, 0.625, -0.625, 1.5, -1.5}, [8] = {0, 1, -1, 0.5, -0.5, 2, -2}};
  int span = size + taps - 1, count = span - 1;
  const double *points = points_by_span[span];
  tn_winograd w = {.size = size,
                   .taps = taps,
                   .span = span,
                   .dilation = dilation,
                   .input = {span, span, {{0}}},
                   .weights = {span, taps, {{0}}},
                   .output = {size, span, {{0}}}};
  // Two operands at least, so that one quiet pixel, or one of padding, does not mark its tile.
  w.core_results = taps > size ? size : taps - (taps > 1);
  w.cores = (size + w.core_results - 1) / w.core_results;
  w.core_size = taps - w.core_results + 1;

  for (int k = 0; k < count; k++) {
    expand_roots(points, count, k, w.input.at[k]);
    double scale = 1;
    for (int other = 0; other < count; other++) scale *= other == k ? 1 : points[k] - points[other];
    double power = 1;
    for (int exponent = 0; exponent < span; exponent++) {
      if (exponent < taps) w.weights.at[k][exponent] = power / scale;
      if (exponent < size) w.output.at[exponent][k] = power;
      power *= points[k];
    }
  }
  expand_roots(points, count, count, w.input.at[count]);
  w.weights.at[count][taps - 1] = 1;
  w.output.at[size - 1][count] = 1;
  return w;
}

tn_winograd tn_winograd_of(const tn_node *node, int axis) {
  const tn_attributes *a = &node->attributes;
  int k = tn_winograd_entry(a->sizes.count, axis);
  if (k < 0) return tn_derive_winograd(1, 1, 1);
  int taps = (int)a->taps.items[k]->value;
  int64_t dilation = a->dilations.items[k]->value;
  if (axis == TN_STACK_AXIS) return (tn_winograd){.taps = taps, .dilation = dilation};
  return tn_derive_winograd((int)a->sizes.items[k]->value, taps, dilation);
}

const tn_dim *tn_winograd_pad(const tn_node *node, int axis) {
  const tn_attributes *a = &node->attributes;
  int k = tn_winograd_entry(a->pads.count, axis);
  return k < 0 ? tn_dim_constant(a->sizes.items[0]->pool, 0) : a->pads.items[k];
}

const tn_dim *tn_winograd_extent(const tn_type *images, int axis) {
  int k = tn_winograd_entry(images->rank - 2, axis);
  return k < 0 ? tn_dim_constant(images->dims[0]->pool, 1) : images->dims[1 + k];
}

tn_winograd_operands tn_winograd_operands_of(const tn_node *node) {
  const tn_value *in[4] = {0};
  for (int k = 0; k < node->inputs.count; k++) in[k] = tn_node_input(node, k);
  if (node->op == TN_OP_WINOGRAD_INPUT) return (tn_winograd_operands){in[0], .gains = in[1]};
  if (node->op == TN_OP_WINOGRAD_OUTPUT) return (tn_winograd_operands){in[1], in[2], .sums = in[0]};
  return (tn_winograd_operands){in[0], in[1], in[2], .panels = in[3]};
}

int64_t tn_winograd_groups(const tn_node *node) {
  tn_winograd_operands o = tn_winograd_operands_of(node);
  if (!o.x || !o.weights) return 1;
  int last = o.x->type.rank - 1;
  return o.x->type.dims[last]->value / o.weights->type.dims[last - 1]->value;
}

const tn_dim *tn_winograd_tiles(const tn_winograd *w, const tn_dim *extent) {
  return tn_dim_scale(tn_dim_ceil_div(extent, tn_dim_constant(extent->pool, w->size * w->dilation)),
                      w->dilation);
}

const tn_dim *tn_winograd_position(const tn_winograd *w, const tn_dim *tile, const tn_dim *k) {
  const tn_dim *dilation = tn_dim_constant(tile->pool, w->dilation);
  const tn_dim *step = tn_dim_add(tn_dim_scale(tn_dim_div(tile, dilation), w->size), k);
  return tn_dim_add(tn_dim_mul(step, dilation), tn_dim_mod(tile, dilation));
}

int tn_winograd_core_of(const tn_winograd *w, int k) {
  for (int core = 0; core < w->cores; core++) {
    int first = ((core + 1) * w->core_results) - 1;
    if (k >= first && k < first + w->core_size) return core;
  }
  return -1;
}

float tn_winograd_outlier_factor(const tn_winograd axes[2]) {
  return (float)(TN_OUTLIER_RATIO * axes[0].span * axes[1].span) /
         (float)(axes[0].core_size * axes[1].core_size);
}
