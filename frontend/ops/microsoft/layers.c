// The floating-point layers that ONNX Runtime's optimizers fuse, taken apart again.
#include "frontend/ops/axis.h"
#include "frontend/ops/elementwise/activations.h"
#include "frontend/ops/layers/convolution.h"
#include "frontend/ops/layers/normalization.h"
#include "frontend/ops/layers/products.h"
#include "frontend/ops/layers/recurrent_activations.h"
#include "frontend/ops/microsoft/microsoft.h"

// ---- Activations

enum { EXACT, APPROXIMATE };

static tn_value *import_gelu(tn_builder *b, tn_onnx_node *node) {
  return tn_gelu(b, tn_add_bias(b, node, 1, tn_input(node, 0)), node->op->variant == APPROXIMATE);
}

static tn_value *import_quick_gelu(tn_builder *b, tn_onnx_node *node) {
  return tn_swish(b, tn_input(node, 0), tn_float_attribute(node, "alpha", 1.702F));
}

// ---- Normalizations, along the last axis

static tn_axes last_axis(const tn_value *x) {
  return 1U << (x->type.rank - 1);
}

static tn_value *inverse_rms(tn_builder *b, const tn_onnx_node *node, tn_value *x) {
  return tn_inverse_rms(b, x, last_axis(x), tn_float_attribute(node, "epsilon", 1e-12F));
}

enum { CENTERED, SIMPLIFIED };

static tn_value *import_skip_normalization(tn_builder *b, tn_onnx_node *node) {
  bool centers = node->op->variant == CENTERED;
  tn_value *x = tn_ranked_input(node, 0, 2, 3);
  x = tn_add(b, x, tn_fit(b, tn_input(node, 1), &x->type));
  x = tn_add_bias(b, node, centers ? 4 : 3, x);
  tn_set_output(node, 3, x);
  if (centers) {
    tn_value *mean = tn_mean(b, x, last_axis(x));
    tn_set_output_as(node, 1, mean, TN_F32);
    x = tn_sub(b, x, mean);
  }
  tn_value *inverse = inverse_rms(b, node, x);
  // The mean that was taken off, which is none.
  if (!centers && tn_wants_output(node, 1))
    tn_set_output_as(node, 1, tn_broadcast_to(b, tn_scalar_like(b, x, 0), &inverse->type), TN_F32);
  tn_set_output_as(node, 2, inverse, TN_F32);
  tn_value *y = tn_mul(b, tn_mul(b, x, inverse), tn_row_input(b, node, 2, x, "gamma"));
  return centers ? tn_add_bias(b, node, 3, y) : y;
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { REAL, QUANTIZED };

// Input k, which has an entry for each word.
static tn_value *per_word(tn_builder *b, tn_onnx_node *node, int k, const char *name) {
  tn_value *x = tn_ranked_input(node, k, 2, 2);
  for (int axis = 0; axis < 2; axis++)
    tn_require_size(b, x, axis, tn_size(tn_input(node, WORD_IDS), axis), name);
  return x;
}

// x, which is all or part of input k, as real numbers. Where the inputs from WORDS to BETA are
// quantized, their scales and then their zero points follow the mask.
static tn_value *as_real(tn_builder *b, tn_onnx_node *node, int k, tn_value *x) {
  if (node->op->variant != QUANTIZED) return tn_widen(b, x);
  int scale = MASK + 1 + k - WORDS, zero_point = scale + MASK - WORDS;
  x = tn_cast(b, tn_centered(b, x, tn_scalar_input(node, zero_point)), TN_F32);
  return tn_mul(b, x, tn_scalar_input(node, scale));
}

// Rows are converted once they are chosen, so that the table is not.
static tn_value *look_up(tn_builder *b, tn_onnx_node *node, int table, tn_value *ids) {
  return as_real(b, node, table, tn_take(b, tn_ranked_input(node, table, 2, 2), ids, 0));
}

static tn_value *position_rows(tn_builder *b, tn_onnx_node *node, const tn_dim *length) {
  if (node->op->variant == REAL && tn_has_input(node, POSITION_IDS))
    return look_up(b, node, POSITIONS, tn_ranked_input(node, POSITION_IDS, 2, 2));
  tn_value *table = tn_ranked_input(node, POSITIONS, 2, 2);
  tn_require(b, tn_dim_le(length, tn_size(table, 0)), "there are {} words, but only {} positions",
             length, tn_size(table, 0));
  return as_real(b, node, POSITIONS, tn_part(b, table, 0, 0, length));
}

// How many ones each row of the mask has.
static tn_value *mask_index(tn_builder *b, tn_onnx_node *node, const tn_dim *batch) {
  if (!tn_has_input(node, MASK))
    return tn_broadcast_to(b, tn_scalar_int(b, TN_I32, 0), &(tn_type){.rank = 1, .dims = {batch}});
  tn_value *mask = per_word(b, node, MASK, "the mask");
  tn_value *ones = tn_cast(b, tn_eq(b, mask, tn_scalar_like(b, mask, 1)), TN_I32);
  return tn_squeeze(b, tn_reduce(b, TN_OP_ADD, ones, 1U << 1), 1U << 1);
}

static tn_value *import_embed_normalization(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = look_up(b, node, WORDS, tn_ranked_input(node, WORD_IDS, 2, 2));
  tn_dtype dtype = node->op->variant == REAL ? tn_input(node, WORDS)->type.dtype : TN_F32;
  x = tn_add(b, x, tn_fit(b, position_rows(b, node, tn_size(x, 1)), &x->type));
  if (tn_has_input(node, SEGMENT_IDS) || tn_has_input(node, SEGMENTS)) {
    tn_value *rows = look_up(b, node, SEGMENTS, per_word(b, node, SEGMENT_IDS, "segment_ids"));
    x = tn_add(b, x, tn_fit(b, rows, &x->type));
  }
  if (tn_wants_output(node, 1)) tn_set_output(node, 1, mask_index(b, node, tn_size(x, 0)));
  tn_set_output_as(node, 2, x, dtype);
  x = tn_sub(b, x, tn_mean(b, x, last_axis(x)));
  x = tn_mul(b, x, inverse_rms(b, node, x));
  x = tn_mul(b, x, as_real(b, node, GAMMA, tn_row_input(b, node, GAMMA, x, "gamma")));
  x = tn_add(b, x, as_real(b, node, BETA, tn_row_input(b, node, BETA, x, "beta")));
  return tn_cast(b, x, dtype);
}

// ---- Products

// With `batched`, the rows come before the batch axes.
static tn_value *matrices(tn_builder *b, tn_onnx_node *node, int k, const char *batched,
                          const char *transposed) {
  bool rows_lead = tn_int_attribute(node, batched, 0) != 0;
  tn_value *x = tn_ranked_input(node, k, rows_lead ? 3 : 1, TN_MAX_RANK);
  int last = x->type.rank - 1;
  if (rows_lead) x = tn_move_axis(b, x, 0, last - 1);
  return tn_int_attribute(node, transposed, 0) && last > 0 ? tn_move_axis(b, x, last, last - 1) : x;
}

static tn_value *import_fused_matmul(tn_builder *b, tn_onnx_node *node) {
  tn_value *left = matrices(b, node, 0, "transBatchA", "transA");
  tn_value *product = tn_numpy_matmul(b, left, matrices(b, node, 1, "transBatchB", "transB"));
  return tn_times(b, product, tn_float_attribute(node, "alpha", 1));
}

static tn_value *import_fused_gemm(tn_builder *b, tn_onnx_node *node) {
  tn_need_attribute(node, "activation");
  tn_activation activation = tn_activation_named(b, tn_string_attribute(node, "activation", ""));
  activation.alpha = tn_float_attribute(node, "activation_alpha", activation.alpha);
  activation.beta = tn_float_attribute(node, "activation_beta", activation.beta);
  activation.beta = tn_float_attribute(node, "activation_gamma", activation.beta);
  return tn_activate(b, &activation, tn_import_gemm(b, node));
}

static tn_value *activate_convolution(tn_builder *b, const tn_onnx_node *node, tn_value *x) {
  tn_activation activation = tn_activation_named(b, tn_string_attribute(node, "activation", ""));
  size_t count = (size_t)tn_parameter_count(&activation);
  if (count) {
    const TnPb__Attribute *list = tn_find_attribute(node, "activation_params", TN_ONNX_FLOATS);
    if (!list || list->n_floats != count)
      tn_refuse(b, "attribute 'activation_params' must have %zu entries", count);
    activation.alpha = list->floats[0];
    activation.beta = list->floats[count - 1];
  }
  return tn_activate(b, &activation, x);
}

static tn_value *import_fused_conv(tn_builder *b, tn_onnx_node *node) {
  tn_value *y = tn_import_conv(b, node);
  if (tn_has_input(node, 3)) {
    tn_value *addend = tn_ranked_input(node, 3, y->type.rank, y->type.rank);
    for (int axis = 0; axis < y->type.rank; axis++)
      tn_require_size(b, addend, axis, tn_size(y, axis), "Z");
    y = tn_add(b, y, addend);
  }
  return tn_has_attribute(node, "activation") ? activate_convolution(b, node, y) : y;
}

const tn_onnx_op tn_onnx_microsoft_layers[] = {
    {"BiasGelu", TN_MICROSOFT, .inputs = {2, 2}, .widens = true, .import = import_gelu},
    {"EmbedLayerNormalization", TN_MICROSOFT, .inputs = {1, 9},
     .attributes = "epsilon mask_index_type", .import = import_embed_normalization},
    {"FastGelu", TN_MICROSOFT, .inputs = {1, 2}, .widens = true, .import = import_gelu,
     .variant = APPROXIMATE},
    {"FusedConv", TN_MICROSOFT, .inputs = {2, 4},
     .attributes =
         "activation activation_params auto_pad dilations group kernel_shape pads strides",
     .widens = true, .import = import_fused_conv},
    {"FusedGemm", TN_MICROSOFT, .inputs = {2, 3},
     .attributes =
         "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     .widens = true, .import = import_fused_gemm},
    {"FusedMatMul", TN_MICROSOFT, .inputs = {2, 2},
     .attributes = "alpha transA transB transBatchA transBatchB", .widens = true,
     .import = import_fused_matmul},
    {"Gelu", TN_MICROSOFT, .inputs = {1, 1}, .widens = true, .import = import_gelu},
    {"QEmbedLayerNormalization", TN_MICROSOFT, .inputs = {1, 18}, .attributes = "epsilon",
     .import = import_embed_normalization, .variant = QUANTIZED},
    {"QuickGelu", TN_MICROSOFT, .inputs = {1, 1}, .attributes = "alpha", .widens = true,
     .import = import_quick_gelu},
    // ONNX Runtime writes this one into ONNX's own domain.
    {"SimplifiedLayerNormalization", .since = 1, .inputs = {2, 2},
     .attributes = "axis epsilon stash_type", .import = tn_import_rms_normalization,
     .variant = TN_GIVES_INVERSE_RMS},
    {"SkipLayerNormalization", TN_MICROSOFT, .inputs = {3, 5}, .attributes = "epsilon",
     .widens = true, .import = import_skip_normalization},
    {"SkipSimplifiedLayerNormalization", TN_MICROSOFT, .inputs = {3, 4}, .attributes = "epsilon",
     .widens = true, .import = import_skip_normalization, .variant = SIMPLIFIED},
    {"TransposeMatMul", TN_MICROSOFT, .inputs = {2, 2}, .attributes = "alpha transA transB",
     .widens = true, .import = import_fused_matmul},
    {0},
};
