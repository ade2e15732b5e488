// Mixtures of experts. Each token goes through the k small networks that its router scores highest,
// and their results are added by weight:
//
//   expert(x) = fc2(activation(fc1(x)) * fc3(x))
//
// fc3 may be left out, or for SwiGLU and GeGLU be stored within fc1.
#include <math.h>
#include <string.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/elementwise/activations.h"
#include "frontend/ops/layers/routing.h"
#include "frontend/ops/microsoft/block_weights.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "frontend/ops/movement/selection.h"
#include "ir/graph/build/iterate.h"

enum { INPUT, LOGITS, FIRST_WEIGHTS, FIRST_ZERO_POINTS = 11, ROUTER_WEIGHTS = 14 };
enum { FC1, FC2, FC3, LAYERS };
enum { RELU, GELU, SILU, IDENTITY, SQUARED_RELU, SWIGLU, GEGLU };  // The last two are gated.
enum { SEPARATE, INTERLEAVED, CONCATENATED };  // How a gate and what it scales are stored.
enum { QUANTIZED = 1 };

// The first axis of each tensor counts the experts.
typedef struct layer {
  tn_value *weights;  // [expert, output, input], or NULL for a layer that is left out.
  tn_value *bias;
  tn_block_weights blocks;  // Without bits for weights that are floats.
  bool packs_zero_points_by_column;
} layer;

typedef struct mixture {
  tn_onnx_node *node;
  const tn_dim *experts;
  int activation;
  int fusion;
  layer layers[LAYERS];
} mixture;

// ---- The weights

static const char *layer_name(tn_builder *b, int number, const char *suffix) {
  return tn_arena_format(b->graph->arena, "fc%d_%s", number + 1, suffix);
}

static int weights_input(const mixture *m, int number) {
  return FIRST_WEIGHTS + (number * (m->node->op->variant == QUANTIZED ? 3 : 2));
}

// Input k as [expert, rows, width]. Older files declare the last two axes the other way round, but
// store the same, and an axis of 1 may be left out.
static tn_value *read_stack(tn_builder *b, const mixture *m, int k, const tn_dim *rows,
                            const tn_dim *width, const char *name) {
  tn_value *x = tn_ranked_input(m->node, k, 2, 3);
  tn_require_size(b, x, 0, m->experts, name);
  tn_type type = tn_type_of(x);
  const tn_dim *count = tn_dim_product(b->graph->dims, type.dims + 1, type.rank - 1);
  tn_require(
      b, tn_dim_eq(count, tn_dim_mul(rows, width)),
      tn_arena_format(b->graph->arena, "%s has {} elements for each expert, not {} by {}", name),
      count, rows, width);
  return tn_reshape(b, x, &(tn_type){.rank = 3, .dims = {m->experts, rows, width}});
}

static int read_bits(tn_builder *b, const mixture *m, int number) {
  if (m->node->op->variant != QUANTIZED) return 0;
  int bits = tn_bits_attribute(b, m->node, "expert_weight_bits", 4);
  return tn_bits_attribute(b, m->node, layer_name(b, number, "expert_weight_bits"), bits);
}

static void read_quantization(tn_builder *b, mixture *m, int number, const tn_dim *outputs) {
  layer *l = &m->layers[number];
  tn_block_weights *w = &l->blocks;
  bool has_blocks = tn_int_attribute(m->node, "block_size", 0) > 0;
  w->block = has_blocks ? tn_count_attribute(m->node, "block_size", 0) : w->depth;
  w->rounds_input = has_blocks && (w->bits == 8 || tn_allows_int8(m->node));
  const tn_dim *one = tn_extent(b, 1);
  const tn_dim *blocks = has_blocks ? tn_dim_ceil_div(w->depth, w->block) : one;
  w->scales = read_stack(b, m, weights_input(m, number) + 1, outputs, blocks,
                         layer_name(b, number, "scales"));
  int k = FIRST_ZERO_POINTS + number;
  if (!tn_has_input(m->node, k)) return;
  l->packs_zero_points_by_column = !has_blocks;
  w->zero_points = read_stack(b, m, k, has_blocks ? outputs : one,
                              tn_packed_bytes(b, has_blocks ? blocks : outputs, w->bits),
                              layer_name(b, number, "zero_points"));
}

static void read_layer(tn_builder *b, mixture *m, int number, const tn_dim *inputs,
                       const tn_dim *outputs) {
  layer *l = &m->layers[number];
  int k = weights_input(m, number), bits = read_bits(b, m, number);
  const char *name = layer_name(b, number, "experts_weights");
  if (bits && tn_input(m->node, k)->type.dtype != TN_U8) tn_refuse(b, "%s must be uint8", name);
  const tn_dim *width =
      bits ? tn_exact_quotient(b, inputs, tn_extent(b, 8 / bits), "features") : inputs;
  l->weights = read_stack(b, m, k, outputs, width, name);
  l->blocks = (tn_block_weights){.depth = inputs, .bits = bits};
  if (bits) read_quantization(b, m, number, outputs);
  int bias = weights_input(m, number + 1) - 1;
  if (tn_has_input(m->node, bias))
    l->bias =
        read_stack(b, m, bias, tn_extent(b, 1), outputs, layer_name(b, number, "experts_bias"));
}

static void read_layers(tn_builder *b, mixture *m, const tn_dim *features) {
  m->activation =
      tn_choice_attribute(m->node, "activation_type", "relu gelu silu identity relu2 swiglu geglu");
  const tn_dim *fusion = tn_extent(b, tn_int_attribute(m->node, "swiglu_fusion", SEPARATE));
  if (m->activation >= SWIGLU)
    m->fusion = (int)tn_bounded(b, fusion, SEPARATE, CONCATENATED, "'swiglu_fusion'")->value;
  bool has_third = tn_has_input(m->node, weights_input(m, FC3));
  if (m->activation >= SWIGLU && has_third != (m->fusion == SEPARATE))
    tn_refuse(b, "a gated activation needs either 'swiglu_fusion' or fc3_experts_weights");

  // Packing needs fixed sizes, so where the input leaves its own open, the weights' shape tells it.
  const tn_value *second = tn_ranked_input(m->node, weights_input(m, FC2), 3, 3);
  if (!tn_dim_is_constant(features) && tn_dim_is_constant(tn_size(second, 1))) {
    tn_require_size(b, second, 1, features, "fc2_experts_weights");
    features = tn_size(second, 1);
  }
  int bits = read_bits(b, m, FC2);
  const tn_dim *count =
      tn_dim_scale(tn_dim_mul(tn_size(second, 1), tn_size(second, 2)), bits ? 8 / bits : 1);
  const tn_dim *inner = tn_exact_quotient(b, count, features, "weights of an expert");
  read_layer(b, m, FC1, features, m->fusion == SEPARATE ? inner : tn_dim_scale(inner, 2));
  read_layer(b, m, FC2, inner, features);
  if (has_third) read_layer(b, m, FC3, features, inner);
}

// ---- One expert

static tn_value *multiply(tn_builder *b, const layer *l, const tn_dim *expert, tn_value *x) {
  tn_value *weights = tn_pick(b, l->weights, 0, expert);
  if (!l->blocks.bits) return tn_matmul(b, x, tn_move_axis(b, weights, 0, 1));
  tn_block_weights w = l->blocks;
  w.bytes = weights;
  w.scales = tn_pick(b, w.scales, 0, expert);
  if (w.zero_points) w.zero_points = tn_pick(b, w.zero_points, 0, expert);
  if (l->packs_zero_points_by_column)
    w.zero_points =
        tn_move_axis(b, tn_unpack_weights(b, w.zero_points, w.bits, tn_size(weights, 0)), 0, 1);
  return tn_multiply_blocks(b, x, &w);
}

static tn_value *project(tn_builder *b, const layer *l, const tn_dim *expert, tn_value *x) {
  x = multiply(b, l, expert, x);
  return l->bias ? tn_add(b, x, tn_pick(b, l->bias, 0, expert)) : x;
}

static tn_value *swiglu(tn_builder *b, const mixture *m, tn_value *gate, tn_value *linear) {
  double limit = tn_float_attribute(m->node, "swiglu_limit", INFINITY);
  if (limit < INFINITY) {
    gate = tn_min(b, gate, tn_scalar_like(b, gate, limit));
    linear = tn_clamp(b, linear, -limit, limit);
  }
  gate = tn_swish(b, gate, tn_float_attribute(m->node, "activation_alpha", 1));
  return tn_mul(b, gate, tn_plus(b, linear, tn_float_attribute(m->node, "activation_beta", 0)));
}

static tn_value *activate(tn_builder *b, const mixture *m, tn_value *x, tn_value *linear) {
  if (m->fusion != SEPARATE) {
    const tn_dim *one = tn_extent(b, 1), *two = tn_extent(b, 2);
    const tn_dim *half = tn_dim_div(tn_size(x, 1), two);
    const tn_dim *step = m->fusion == INTERLEAVED ? two : one;
    linear = tn_slice(b, x, 1, m->fusion == INTERLEAVED ? one : half, half, step);
    x = tn_slice(b, x, 1, tn_extent(b, 0), half, step);
  }
  switch (m->activation) {
    case SWIGLU: return swiglu(b, m, x, linear);
    case RELU: x = tn_relu(b, x); break;
    case SQUARED_RELU: x = tn_absolute_power(b, tn_relu(b, x), 2); break;
    case GEGLU:
    case GELU: x = tn_gelu(b, x, true); break;
    case SILU: x = tn_swish(b, x, 1); break;
    default: break;
  }
  return linear ? tn_mul(b, x, linear) : x;
}

static tn_value *run_expert(tn_builder *b, tn_value *x, const tn_dim *expert, void *state) {
  const mixture *m = state;
  tn_value *linear = m->layers[FC3].weights ? project(b, &m->layers[FC3], expert, x) : NULL;
  x = activate(b, m, project(b, &m->layers[FC1], expert, x), linear);
  return project(b, &m->layers[FC2], expert, x);
}

// ---- The router

// [token, k]. Of equal scores the later expert wins, as in ONNX Runtime.
static tn_value *choose(tn_builder *b, const mixture *m, tn_value *logits) {
  const tn_dim *k = tn_count_attribute(m->node, "k", 1);
  tn_require(b, tn_dim_le(k, m->experts), "k is {}, but there are only {} experts", k, m->experts);
  tn_value *from_end = tn_argsort(b, tn_neg(b, tn_reverse(b, logits, 1)), k);
  return tn_sub(b, tn_dim_scalar(b, tn_dim_offset(m->experts, -1)), from_end);
}

static tn_value *of_chosen(tn_builder *b, tn_value *x, tn_value *choices) {
  tn_type shape = tn_type_of(choices);
  return tn_gather(b, x, &shape, (const tn_dim *[]){tn_dim_index(0, shape.dims[0]), NULL},
                   &choices);
}

static tn_value *weigh(tn_builder *b, const mixture *m, tn_value *logits, tn_value *choices) {
  bool normalizes = tn_int_attribute(m->node, "normalize_routing_weights", 0) == 1;
  if (tn_has_input(m->node, ROUTER_WEIGHTS)) {
    tn_value *given = tn_ranked_input(m->node, ROUTER_WEIGHTS, 2, 2);
    for (int axis = 0; axis < 2; axis++)
      tn_require_size(b, given, axis, tn_size(logits, axis), "router_weights");
    given = of_chosen(b, given, choices);
    if (!normalizes) return given;
    tn_value *sum = tn_reduce(b, TN_OP_ADD, given, 1U << 1), *zero = tn_scalar_like(b, sum, 0);
    return tn_select(b, tn_eq(b, sum, zero), zero, tn_div(b, given, sum));
  }
  if (normalizes || m->node->op->variant == QUANTIZED)
    return tn_softmax(b, of_chosen(b, logits, choices), 1U << 1);
  return of_chosen(b, tn_softmax(b, logits, 1U << 1), choices);
}

static tn_value *import_mixture(tn_builder *b, tn_onnx_node *node) {
  tn_forbid_attribute(b, node, "use_sparse_mixer");
  tn_forbid_attribute(b, node, "swiglu_limit_after_activation");
  tn_value *x = tn_ranked_input(node, INPUT, 2, 3), *logits = tn_ranked_input(node, LOGITS, 2, 2);
  tn_type shape = tn_type_of(x);
  const tn_dim *tokens = tn_dim_product(b->graph->dims, shape.dims, shape.rank - 1);
  const tn_dim *features =
      tn_bounded(b, shape.dims[shape.rank - 1], 1, TN_MAX_EXTENT, "the hidden size");
  tn_require_size(b, logits, 0, tokens, "router_probs");
  tn_require_size(b, logits, 1, tn_size(tn_ranked_input(node, FIRST_WEIGHTS, 3, 3), 0),
                  "router_probs");
  mixture m = {node, .experts = tn_size(logits, 1)};
  read_layers(b, &m, features);

  tn_routing routing = {choose(b, &m, logits), m.experts, .are_distinct = true, run_expert, &m};
  x = tn_route(b, tn_reshape(b, x, &(tn_type){.rank = 2, .dims = {tokens, features}}), &routing);
  tn_value *weights = tn_unsqueeze(b, weigh(b, &m, logits, routing.choices), 1U << 2);
  return tn_reshape(b, tn_reduce(b, TN_OP_ADD, tn_mul(b, x, weights), 1U << 1), &shape);
}

static tn_value *import_quantized_mixture(tn_builder *b, tn_onnx_node *node) {
  const char *kind = tn_string_attribute(node, "quant_type", "int");
  if (strcmp(kind, "int") != 0)
    tn_unsupported(b, "experts of type '%s' are not supported; export them as integers", kind);
  if (tn_int_attribute(node, "weights_prepacked", 0) > 0)
    tn_unsupported(b, "the weights are packed for one device; export with weights_prepacked=0");
  return import_mixture(b, node);
}

#define COMMON                                                                    \
  "activation_alpha activation_beta activation_type k normalize_routing_weights " \
  "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer"

const tn_onnx_op tn_onnx_microsoft_experts[] = {
    {"MoE", TN_MICROSOFT, .inputs = {3, 8}, .attributes = COMMON, .widens = true,
     .import = import_mixture,
     .note = "Refuses `use_sparse_mixer` and `swiglu_limit_after_activation`, which only CUDA "
             "computes."},
    {"QMoE", TN_MICROSOFT, .inputs = {3, 21},
     .attributes = COMMON " accuracy_level block_size expert_weight_bits fc1_expert_weight_bits "
                          "fc2_expert_weight_bits fc3_expert_weight_bits quant_type "
                          "weights_prepacked",
     .widens = true, .import = import_quantized_mixture, .variant = QUANTIZED,
     .note = "Integers of 2, 4 or 8 bits; refuses what MoE does. As in ONNX Runtime on a CPU, the "
             "softmax is over the chosen experts whatever `normalize_routing_weights` says, and "
             "blocks of the input are rounded to int8 where the weights have 8 bits or "
             "`accuracy_level` is 4."},
    {0},
};
