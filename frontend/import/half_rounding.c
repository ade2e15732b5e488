// The operators at which a float16 or bfloat16 value is really rounded: those that convert it, and
// those that are discontinuous in it. There, a difference of less than one rounding could change
// the result by a whole step: in float16, Floor(1000 + 0.999) is 1001.
//
// IsNaN needs no row, since rounding neither makes a NaN nor loses one. Nor does an operator that
// casts the value straight to an integer, as OneHot does.
#include <string.h>

#include "frontend/import/half.h"

static bool gives_indices(const tn_onnx_node *node, int k) {
  (void)k;
  return tn_wants_output(node, 1);
}

// A ratio, or regions whose edges decide which elements are read.
static bool is_second(const tn_onnx_node *node, int k) {
  (void)node;
  return k == 1;
}

static bool is_grid_for_nearest(const tn_onnx_node *node, int k) {
  return k == 1 && !strcmp(tn_string_attribute(node, "mode", ""), "nearest");
}

// These round their results too.
static const char *const conversions[] = {"Cast", "CastLike", "DequantizeLinear",
                                          "DequantizePacked", NULL};

static const char *const discontinuous[] = {
    // Steps
    "Ceil", "Floor", "Mod", "Range", "Round", "Sign",
    // Quantization
    "DynamicQuantizeLinear", "DynamicQuantizeMatMul", "QLinearMatMul", "QuantizeLinear",
    // Comparisons and thresholds
    "Binarizer", "Equal", "Greater", "GreaterOrEqual", "IsInf", "Less", "LessOrEqual", "NonZero",
    "Shrink", "ThresholdedRelu", "TreeEnsemble",
    // Choices
    "ArgMax", "ArgMin", "Bernoulli", "DynamicTimeWarping", "Hardmax", "Multinomial",
    "NonMaxSuppression", "TopK", "Unique", NULL};

static const struct {
  const char *name;
  bool (*jumps_with)(const tn_onnx_node *node, int input);
} partly_discontinuous[] = {
    {"Dropout", is_second},     {"GridSample", is_grid_for_nearest},
    {"MaxPool", gives_indices}, {"MaxRoiPool", is_second},
    {"Resize", is_second},      {"CropAndResize", is_second},
    {"RoiAlign", is_second},
};

static bool is_among(const tn_onnx_node *node, const char *const *names) {
  while (*names && strcmp(*names, node->op->name) != 0) names++;
  return *names != NULL;
}

bool tn_rounds_input(const tn_onnx_node *node, int k) {
  for (int row = 0; row < TN_COUNT_OF(partly_discontinuous); row++)
    if (!strcmp(partly_discontinuous[row].name, node->op->name))
      return partly_discontinuous[row].jumps_with(node, k);
  return is_among(node, conversions) || is_among(node, discontinuous);
}

bool tn_rounds_outputs(const tn_onnx_node *node) {
  return is_among(node, conversions);
}
