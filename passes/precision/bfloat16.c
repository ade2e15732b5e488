// --precision bf16, in two steps. The first changes what the graph means: it rounds the operands of
// each product by weights, so that the reference and every level agree on what is to be computed.
// The second is an optimization like any other, and multiplies those operands as they are.
#include "passes/precision/interleave.h"
#include "passes/precision/quantized.h"
#include "passes/rewrite.h"

static tn_value *rounded(tn_builder *b, tn_value *x) {
  return tn_cast(b, tn_cast(b, x, TN_BF16), TN_F32);
}

// When: bfloat16 would be quicker. Quantized weights and Winograd's algorithm are quicker still.
static tn_value *round_operands(tn_builder *b, tn_node *product) {
  tn_value *x = tn_node_input(product, 0), *w = tn_node_input(product, 1);
  if (product->attributes.flushes || w->type.dtype != TN_F32 || !tn_has_one_matrix(product) ||
      !tn_follows_from_constants(w) || tn_prefers_winograd(product) ||
      tn_as_quantized_or_coded(b, w).integers)
    return NULL;
  tn_attributes attributes = product->attributes;
  attributes.flushes = true;
  return tn_emit(b, product->op, (tn_value *[]){rounded(b, x), rounded(b, w)}, 2, &attributes,
                 &tn_node_result(product)->type);
}

static void round_products(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "round-operands", .kind = TN_PRODUCT, .apply = round_operands}, {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}

void tn_round_products(tn_graph *graph) {
  tn_run_pass(&(tn_pass_context){.graph = graph},
              &(tn_pass){.name = "round", .run = round_products});
}

// When: subnormals may be flushed, as the dot-product instruction does.
static tn_value *multiply_bfloats(tn_builder *b, tn_node *product) {
  if (!product->attributes.flushes || !tn_has_one_matrix(product)) return NULL;
  tn_value *x = tn_narrow_source(b, tn_node_input(product, 0));
  tn_value *w = tn_narrow_source(b, tn_node_input(product, 1));
  if (!x || !w || x->type.dtype != TN_BF16 || w->type.dtype != TN_BF16) return NULL;
  return tn_multiply_interleaved(b, product, tn_as_rows(b, product, x, NULL),
                                 tn_as_matrix(b, product, w), TN_F32);
}

void tn_pass_bfloat16(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "multiply-bfloats", .kind = TN_PRODUCT, .apply = multiply_bfloats}, {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
