// Products whose operands --precision bf16 has rounded multiply them as they are.
#include "passes/precision/interleave.h"
#include "passes/rewrite.h"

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
