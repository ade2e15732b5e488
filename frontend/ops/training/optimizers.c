// The optimizers of ai.onnx.preview.training: one step, element by element.
//
// The inputs are the learning rate, the count of earlier steps, and then three groups of equal
// size: the tensors, their gradients and their states. The outputs are the tensors and the states.
//
// Adam is left out: ONNX's test_adam_multiple expects an epsilon that its model does not state.
#include "frontend/operator.h"

enum { FIRST_TENSOR = 2, GROUPS = 3 };

// All of one type.
typedef struct step {
  tn_value *count, *gradient, *state;
} step;

static tn_value *setting(tn_builder *b, const tn_onnx_node *node, const step *s, const char *name,
                         float fallback) {
  return tn_scalar_like(b, s->count, tn_float_attribute(node, name, fallback));
}

// Each updates the state, and returns what the learning rate multiplies.

static tn_value *adagrad(tn_builder *b, const tn_onnx_node *node, step *s) {
  s->state = tn_add(b, s->state, tn_mul(b, s->gradient, s->gradient));
  tn_value *decay = tn_mul(b, s->count, setting(b, node, s, "decay_factor", 0));
  decay = tn_plus(b, decay, 1);
  tn_value *size = tn_sqrt(b, s->state);
  size = tn_add(b, size, setting(b, node, s, "epsilon", 1e-6F));
  return tn_div(b, s->gradient, tn_mul(b, size, decay));
}

static tn_value *momentum(tn_builder *b, const tn_onnx_node *node, step *s) {
  tn_need_attribute(node, "alpha");
  tn_need_attribute(node, "beta");
  tn_value *alpha = setting(b, node, s, "alpha", 0), *beta = setting(b, node, s, "beta", 0);
  tn_value *has_begun = tn_lt(b, tn_scalar_like(b, beta, 0), s->count);
  tn_value *push =
      tn_mul(b, s->gradient, tn_select(b, has_begun, beta, tn_scalar_like(b, beta, 1)));
  s->state = tn_add(b, tn_mul(b, s->state, alpha), push);
  bool looks_ahead = tn_choice_attribute(node, "mode", "standard nesterov");
  return looks_ahead ? tn_add(b, s->gradient, tn_mul(b, s->state, alpha)) : s->state;
}

enum { ADAGRAD, MOMENTUM };

static tn_value *import_optimizer(tn_builder *b, tn_onnx_node *node) {
  int count = (node->input_count - FIRST_TENSOR) / GROUPS;
  if (FIRST_TENSOR + (count * GROUPS) != node->input_count)
    tn_refuse(b, "takes %d inputs for each tensor, after the first two", GROUPS);
  for (int k = 0; k < count; k++) {
    tn_value *x = tn_input(node, FIRST_TENSOR + k);
    tn_value *rate = tn_cast(b, tn_scalar_input(node, 0), x->type.dtype);
    step s = {.count = tn_cast(b, tn_scalar_input(node, 1), x->type.dtype),
              .state = tn_input(node, FIRST_TENSOR + (2 * count) + k)};
    tn_value *penalty = tn_mul(b, x, setting(b, node, &s, "norm_coefficient", 0));
    s.gradient = tn_add(b, penalty, tn_input(node, FIRST_TENSOR + count + k));
    tn_value *direction = (node->op->variant == ADAGRAD ? adagrad : momentum)(b, node, &s);
    tn_set_output(node, k, tn_sub(b, x, tn_mul(b, direction, rate)));
    tn_set_output(node, count + k, s.state);
  }
  return NULL;
}

#define ROW(method)                                                             \
  .domain = "ai.onnx.preview.training", .since = 1, .inputs = {5, TN_VARIADIC}, \
  .import = import_optimizer, .variant = (method)

const tn_onnx_op tn_onnx_optimizers[] = {
    {"Adagrad", ROW(ADAGRAD), .attributes = "decay_factor epsilon norm_coefficient"},
    {"Momentum", ROW(MOMENTUM), .attributes = "alpha beta mode norm_coefficient"},
    {0},
};
