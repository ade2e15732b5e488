// explain/explain.h: what a model takes, gives and costs, told without running it.
//
//   .onnx ─ import ─▶ graph ─ passes ─▶ graph ─ lower ─▶ bytecode ◀─ .tenon
//                       │                 │                 │
//                  nodes, guards       kernels          workspace
//
// Every figure comes from the compiler's own shapes, and none from those that the file declares.
// All of this lives in the arena that it is asked with, and raises on that arena's diag.
#ifndef TENON_EXPLAIN_EXPLAIN_H
#define TENON_EXPLAIN_EXPLAIN_H

#include "driver/driver.h"
#include "frontend/survey/survey.h"

// Zeroed, it is unknown.
typedef struct tn_figure {
  enum { TN_FIGURE_UNKNOWN, TN_FIGURE_NUMBER, TN_FIGURE_FORMULA } kind;
  int64_t number;
  const char *formula;
  const char *brief;  // The formula, or "f(batch, seq)" for one that is too long to take in.
} tn_figure;

static inline tn_figure tn_number_figure(int64_t number) {
  return (tn_figure){TN_FIGURE_NUMBER, .number = number};
}

static inline bool tn_figure_is_zero(tn_figure figure) {
  return figure.kind == TN_FIGURE_NUMBER && figure.number == 0;
}

typedef struct tn_shown_value {
  const char *name;  // May be NULL inside a model.
  tn_kind kind;
  bool is_optional;
  bool has_default;
  tn_dtype dtype;
  tn_dtype key_dtype;
  int rank;  // -1 unless it is a tensor of known rank.
  tn_figure shape[TN_MAX_RANK];
} tn_shown_value;

typedef TN_LIST(tn_shown_value) tn_shown_values;

typedef struct tn_shown_guard {
  const char *condition;
  const char *message;  // What a run says if it fails.
  const char *within;   // The branch or loop in which alone it is checked, or NULL.
  bool is_remote;       // It only rules out sizes that would overflow.
} tn_shown_guard;

// Where a value comes from: step k is k, and input k is -1 - k.
typedef TN_LIST(int) tn_sources;

// An ONNX node before the passes, or a kernel after them.
typedef struct tn_flow_step {
  const char *kind;  // The operator, or the kernel's schedule.
  TN_LIST(const tn_origin *) origins;
  const char *within;  // The branch or loop that holds it, or NULL.
  tn_sources sources;
  tn_shown_values outputs;
  tn_figure macs;  // In all the trips of the loops around it.
  tn_figure elements;
  tn_figure activation_bytes;
  int64_t weight_bytes;
  bool is_rounded;      // Whether --precision has rounded the operands of a product in it.
  const char *unfused;  // Why a kernel's result is stored, or NULL.
} tn_flow_step;

typedef struct tn_flow {
  TN_LIST(tn_flow_step) steps;
  TN_LIST(tn_sources) outputs;  // For each output of the model.
  int call_count;               // Of kernels: the steps but for branches and loops.
  tn_figure macs;
  tn_figure activation_bytes;
} tn_flow;

typedef struct tn_subnormal_weight {
  const char *name;
  int64_t count;
  int64_t elements;
} tn_subnormal_weight;

typedef struct tn_explanation {
  const char *path;
  // NULL, or why the model does not compile. What was learned until then stands.
  const char *refusal;
  bool is_artifact;
  const tn_survey *survey;  // Of an ONNX file, else NULL.
  TN_LIST(const char *) targets;
  int level;            // -1 where an artifact does not say.
  int specializations;  // Beside the one that is described.
  TN_LIST(tn_property) metadata;

  tn_shown_values inputs;
  tn_shown_values outputs;
  TN_LIST(tn_shown_guard) guards;
  TN_LIST(const char *) data_symbols;  // In figures, and decided by data rather than by shapes.

  tn_figure macs;
  tn_figure parameters;
  tn_figure weight_bytes;         // As the model has them,
  tn_figure stored_weight_bytes;  // and as the artifact does.
  tn_figure workspace_bytes;      // On one thread,
  tn_figure scratch_bytes;        // and more for each other.
  TN_LIST(tn_subnormal_weight) subnormals;
  tn_precision precision;  // As it was asked for. An artifact does not say.
  tn_figure rounded_products;
  tn_quantization_figures quantization;
  int64_t narrowed_weights;  // The float32 parameters that 16 bits hold exactly.
  tn_savings savings;
  tn_saving padding;  // What `--padding INPUT` would pack. Its input is NULL unless that pays.

  const tn_flow *nodes;    // NULL for an artifact.
  const tn_flow *kernels;  // NULL unless asked for.
} tn_explanation;

// For an ONNX or text IR model, as `options` would compile it.
tn_explanation tn_explain_model(tn_arena *arena, const char *path,
                                const tn_compile_options *options, bool wants_kernels);
// Verifies all of the file, whatever CPU it is for. `sizes` are single numbers.
tn_explanation tn_explain_artifact(tn_arena *arena, const char *path, const tn_dim_bound *sizes,
                                   int size_count);

const char *tn_figure_string(tn_arena *arena, tn_figure figure);          // 9,000
const char *tn_shown_type(tn_arena *arena, const tn_shown_value *value);  // float32[batch, 3]

// Draws the nodes, and beside them any kernels. A path that ends in .dot gets Graphviz's source,
// and any other the SVG that its `dot` program makes of that.
void tn_draw_model(tn_arena *arena, const tn_explanation *explanation, const char *path);

#endif
