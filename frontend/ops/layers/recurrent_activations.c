// The lists of alphas and betas have entries only for the activations that take one. Those left
// without get the default of the operator of the same name.
#include "frontend/ops/layers/recurrent_activations.h"

#include <math.h>
#include <strings.h>

#include "frontend/ops/elementwise/activations.h"

static tn_value *hyperbolic_tangent(tn_builder *b, tn_value *x) {
  return tn_unary(b, TN_OP_TANH, x);
}

static tn_value *affine(tn_builder *b, tn_value *x, double alpha, double beta) {
  return tn_plus(b, tn_times(b, x, alpha), beta);
}

static tn_value *scaled_tanh(tn_builder *b, tn_value *x, double alpha, double beta) {
  return tn_times(b, hyperbolic_tangent(b, tn_times(b, x, beta)), alpha);
}

static tn_value *parametric_softplus(tn_builder *b, tn_value *x, double alpha, double beta) {
  return tn_times(b, tn_softplus(b, tn_times(b, x, beta)), alpha);
}

// Has one of the three functions.
typedef struct tn_activation_kind {
  const char *name;
  tn_value *(*plain)(tn_builder *b, tn_value *x);
  tn_value *(*with_alpha)(tn_builder *b, tn_value *x, double alpha);
  tn_value *(*with_both)(tn_builder *b, tn_value *x, double alpha, double beta);
  double alpha;
  double beta;
} kind;

static const kind kinds[] = {
    {"Affine", .with_both = affine, .alpha = 1},
    {"Clip", .with_both = tn_clamp, .alpha = -INFINITY, .beta = INFINITY},
    {"Elu", .with_alpha = tn_elu, .alpha = 1},
    {"HardSigmoid", .with_both = tn_hard_sigmoid, .alpha = 0.2, .beta = 0.5},
    {"HardSwish", .plain = tn_hard_swish},
    {"LeakyRelu", .with_alpha = tn_leaky_relu, .alpha = 0.01},
    {"ParametricSoftplus", .with_both = parametric_softplus, .alpha = 1, .beta = 1},
    {"Relu", .plain = tn_relu},
    {"ScaledTanh", .with_both = scaled_tanh, .alpha = 1, .beta = 1},
    {"Selu", .with_both = tn_selu, .alpha = 1.6732632F, .beta = 1.050701F},
    {"Sigmoid", .plain = tn_sigmoid},
    {"Softplus", .plain = tn_softplus},
    {"Softsign", .plain = tn_softsign},
    {"Tanh", .plain = hyperbolic_tangent},
    {"ThresholdedRelu", .with_alpha = tn_thresholded_relu, .alpha = 1},
};

static const kind *kind_named(tn_builder *b, const char *name) {
  for (const kind *each = kinds; each < kinds + TN_COUNT_OF(kinds); each++)
    if (strcasecmp(each->name, name) == 0) return each;
  tn_refuse(b, "there is no activation called '%s'", name);
}

tn_activation tn_activation_named(tn_builder *b, const char *name) {
  const kind *chosen = kind_named(b, name);
  return (tn_activation){chosen, chosen->alpha, chosen->beta};
}

int tn_parameter_count(const tn_activation *activation) {
  return activation->kind->plain ? 0 : activation->kind->with_alpha ? 1 : 2;
}

static double next_float(const TnPb__Attribute *list, size_t *taken, double fallback) {
  return list && *taken < list->n_floats ? list->floats[(*taken)++] : fallback;
}

tn_activation *tn_read_activations(tn_builder *b, const tn_onnx_node *node,
                                   const char *const *defaults, int count, int directions) {
  const TnPb__Attribute *names = tn_find_attribute(node, "activations", TN_ONNX_STRINGS);
  const TnPb__Attribute *alphas = tn_find_attribute(node, "activation_alpha", TN_ONNX_FLOATS);
  const TnPb__Attribute *betas = tn_find_attribute(node, "activation_beta", TN_ONNX_FLOATS);
  int total = count * directions;
  size_t given = names ? names->n_strings : 0;
  // RNN's own default lists two directions, whatever the node has.
  if (given && given != (size_t)total && !(count == 1 && given == 2))
    tn_refuse(b, "attribute 'activations' has %zu entries, but must have %d", given, total);

  tn_activation *activations = TN_NEW_ARRAY(b->graph->arena, tn_activation, total);
  size_t alphas_taken = 0;
  size_t betas_taken = 0;
  for (int k = 0; k < total; k++) {
    const kind *chosen =
        kind_named(b, given ? tn_string_entry(node, names, (size_t)k) : defaults[k % count]);
    activations[k].kind = chosen;
    if (!chosen->plain) activations[k].alpha = next_float(alphas, &alphas_taken, chosen->alpha);
    if (chosen->with_both) activations[k].beta = next_float(betas, &betas_taken, chosen->beta);
  }
  return activations;
}

tn_value *tn_activate(tn_builder *b, const tn_activation *activation, tn_value *x) {
  const kind *chosen = activation->kind;
  if (chosen->plain) return chosen->plain(b, x);
  if (chosen->with_alpha) return chosen->with_alpha(b, x, activation->alpha);
  return chosen->with_both(b, x, activation->alpha, activation->beta);
}
