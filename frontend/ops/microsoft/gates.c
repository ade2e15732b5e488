// The gates that ONNX Runtime fuses around linear attention and shared experts.
#include "frontend/ops/elementwise/activations.h"
#include "frontend/ops/layers/normalization.h"
#include "frontend/ops/microsoft/microsoft.h"

static tn_value *input_of_shape(tn_builder *b, tn_onnx_node *node, int k, const tn_type *shape,
                                const char *name) {
  tn_value *x = tn_ranked_input(node, k, shape->rank, shape->rank);
  for (int axis = 0; axis < shape->rank; axis++)
    tn_require_size(b, x, axis, shape->dims[axis], name);
  return x;
}

static tn_value *import_gated_add(tn_builder *b, tn_onnx_node *node) {
  enum { X, Y, GATE, GATE_WEIGHT };
  tn_forbid_input(b, node, GATE_WEIGHT, "gate_weight");
  tn_value *x = tn_ranked_input(node, X, 1, TN_MAX_RANK);
  tn_type shape = tn_type_of(x);
  tn_value *y = input_of_shape(b, node, Y, &shape, "input 'Y'");
  shape.dims[shape.rank - 1] = tn_extent(b, 1);
  return tn_add(b, x, tn_mul(b, y, input_of_shape(b, node, GATE, &shape, "the gate")));
}

// The last axis holds heads, each as long as the scale and normalized by itself.
static tn_value *import_gated_normalization(tn_builder *b, tn_onnx_node *node) {
  enum { X, SCALE, GATE };
  enum { SILU, SWISH, SIGMOID };
  tn_value *x = tn_ranked_input(node, X, 1, TN_MAX_RANK - 1);
  tn_value *scale = tn_ranked_input(node, SCALE, 1, 1);
  tn_type shape = tn_type_of(x), heads = shape;
  const tn_dim *size = tn_bounded(b, tn_size(scale, 0), 1, TN_MAX_EXTENT, "the scale's length");
  heads.dims[shape.rank - 1] = tn_exact_quotient(b, shape.dims[shape.rank - 1], size, "features");
  tn_append_extent(b, &heads, size);
  x = tn_reshape(b, x, &heads);
  tn_value *gate = tn_reshape(b, input_of_shape(b, node, GATE, &shape, "the gate"), &heads);
  bool is_sigmoid = tn_choice_attribute(node, "activation", "silu swish sigmoid") == SIGMOID;
  gate = is_sigmoid ? tn_sigmoid(b, gate) : tn_swish(b, gate, 1);
  double epsilon = tn_float_attribute(node, "epsilon", 1e-5);
  x = tn_mul(b, x, tn_inverse_rms(b, x, 1U << shape.rank, epsilon));
  return tn_reshape(b, tn_mul(b, tn_mul(b, x, scale), gate), &shape);
}

static tn_value *import_linear_attention_gate(tn_builder *b, tn_onnx_node *node) {
  enum { A, BIAS, DECAY_SCALE, B };
  tn_value *a = tn_input(node, A);
  tn_type shape = tn_type_of(a);
  if (tn_wants_output(node, 1))
    tn_set_output(node, 1, tn_sigmoid(b, input_of_shape(b, node, B, &shape, "input 'b'")));
  tn_value *rate = tn_softplus(b, tn_add(b, a, tn_row_input(b, node, BIAS, a, "dt_bias")));
  return tn_mul(b, rate, tn_row_input(b, node, DECAY_SCALE, a, "decay_scale"));
}

const tn_onnx_op tn_onnx_microsoft_gates[] = {
    {"GatedAdd", TN_MICROSOFT, .inputs = {3, 4}, .widens = true, .import = import_gated_add,
     .note = "Refuses `gate_weight`, which only CUDA takes."},
    {"GatedRMSNorm", TN_MICROSOFT, .inputs = {3, 3}, .attributes = "activation epsilon",
     .widens = true, .import = import_gated_normalization},
    {"LinearAttentionGate", TN_MICROSOFT, .inputs = {3, 4}, .widens = true,
     .import = import_linear_attention_gate},
    {0},
};
