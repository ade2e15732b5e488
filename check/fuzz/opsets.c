// Recipes are written for opset 18 and later. The importer takes most of that in older opsets too,
// where other tools rightly would not.
#include <string.h>

#include "base/values/element.h"
#include "check/fuzz/recipe.h"

enum { SMALL_INTEGERS = TN_INT8S | TN_ONLY(I16) | TN_ONLY(U16) };

// Each row has one of the last three fields, or none where the whole operator is new.
static const struct {
  int since;
  const char *op_types;
  const char *attribute;
  int inputs;  // So many, or more.
  unsigned dtypes;
} novelties[] = {
    {14, .op_types = "HardSwish Trilu"},
    {14, "Add Sub Mul Div", .dtypes = SMALL_INTEGERS},
    {14, "Relu", .dtypes = TN_INTEGERS},
    {14, "CumSum", .dtypes = TN_ONLY(F16)},
    {14, "Reshape", .attribute = "allowzero"},
    {14, "RNN GRU LSTM", .attribute = "layout"},
    {15, .op_types = "CastLike"},
    {15, "Shape", .attribute = "start"},
    {15, "Shape", .attribute = "end"},
    {16, .op_types = "GridSample"},
    {16, "Where LessOrEqual GreaterOrEqual", .dtypes = TN_ONLY(BF16)},
    {16, "ScatterElements ScatterND", .attribute = "reduction"},
    {17, .op_types = "LayerNormalization SequenceMap"},
    {18, .op_types =
             "Mish GroupNormalization CenterCropPad BitwiseAnd BitwiseOr BitwiseXor BitwiseNot"},
    {18, "Pad", .inputs = 4},
    {18, "Split", .attribute = "num_outputs"},
    {18, "Resize", .attribute = "axes"},
    {18, "Resize", .attribute = "antialias"},
    {18, "Resize", .attribute = "keep_aspect_ratio_policy"},
    {18, "LpPool", .attribute = "ceil_mode"},
    {18, "LpPool", .attribute = "dilations"},
};

static const char *attribute_of(tn_generator *g, const tn_draft_node *node, const char *name) {
  for (int k = 0; k < node->attributes.count; k++)
    if (!strcmp(tn_draft_attribute_name(node, k), name))
      return tn_draft_attribute_text(g->draft.arena, node, k);
  return NULL;
}

static void make_axes_an_attribute(tn_generator *g, tn_draft_node *node) {
  const tn_draft_constant *axes = tn_draft_find_constant(&g->draft.graph, node->inputs.items[1]);
  tn_insist(g, axes);
  tn_text list = {.arena = g->draft.arena};
  for (int64_t i = 0; i < tn_tensor_count(&axes->value); i++)
    tn_text_printf(&list, "%s%.0f", i ? "," : "",
                   tn_element_as_double(TN_I64, axes->value.data, i));
  tn_draft_add_attributes(g->draft.arena, node, TN_SPELL(g, "axes=[%s]", tn_text_string(&list)));
  node->inputs.count = 1;
}

void tn_fit_opset(tn_generator *g, tn_draft_node *node, const tn_term *const *inputs) {
  if (g->opset >= 18) return;
  unsigned dtypes = 0;
  for (; *inputs; inputs++) dtypes |= 1U << (*inputs)->type.dtype;
  for (int k = 0; k < TN_COUNT_OF(novelties); k++) {
    if (g->opset >= novelties[k].since ||
        !tn_is_listed(tn_split_names(g->draft.arena, novelties[k].op_types), node->op_type))
      continue;
    tn_insist(g, (novelties[k].attribute && !attribute_of(g, node, novelties[k].attribute)) ||
                     node->inputs.count < novelties[k].inputs ||
                     (novelties[k].dtypes && !(dtypes & novelties[k].dtypes)));
  }
  const char *reduction = attribute_of(g, node, "reduction");
  tn_insist(g, !reduction || (strcmp(reduction, "max") != 0 && strcmp(reduction, "min") != 0));
  if (!strncmp(node->op_type, "Reduce", strlen("Reduce")) && node->inputs.count > 1 &&
      strcmp(node->op_type, "ReduceSum") != 0)
    make_axes_an_attribute(g, node);
}
