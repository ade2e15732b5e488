// explain/parts.h: what the files of this folder share.
#ifndef TENON_EXPLAIN_PARTS_H
#define TENON_EXPLAIN_PARTS_H

#include "codegen/codegen.h"
#include "explain/explain.h"
#include "runtime/abi.h"

// ---- Figures and values (figures.c)

tn_figure tn_figure_of(tn_arena *arena, const tn_dim *dim);  // `dim` may be NULL.
tn_shown_value tn_show_tensor(tn_arena *arena, const char *name, const tn_type *type);
// Takes the ports in order: a value that is not a tensor is several, as base/values/role.h says.
void tn_show_port(tn_arena *arena, tn_shown_values *values, const tn_port *port,
                  const tn_port *previous, const tn_type *type);
// Notes the symbols in `dim` from the number `first` on, which are those that no input binds.
void tn_note_data_symbols(tn_arena *arena, tn_explanation *e, const tn_dim *dim, int first);
// A guard's template, with formulas for its numbers.
const char *tn_fill_message(tn_arena *arena, const char *message, tn_dim_list details);
tn_shown_guard tn_show_guard(tn_arena *arena, const tn_dim *condition, const char *message);

// ---- Steps (flow.c)

// By ONNX node; or by kernel, if `kernels` says how they are lowered.
const tn_flow *tn_trace_flow(tn_graph *graph, const tn_codegen_options *kernels);
// "the then branch of 'If_0'"
const char *tn_region_label(const tn_node *owner, int k);

// ---- Skipped work (savings.c)

// `graph` has been through the passes.
void tn_study_savings(tn_arena *arena, const tn_graph *graph, tn_target target,
                      const tn_compile_options *options, tn_explanation *e);

// ---- Bytecode (plan.c)

// The parts of a program, just compiled or from a file, that tell sizes without a run.
typedef struct tn_plan_code {
  const tn_frame_record *frame;
  const uint32_t *bytecode;
  size_t word_count;
  const tn_constant_record *constants;
  size_t constant_count;
  const char *strings;
  const tn_type *inputs;  // By part.
  tn_type *outputs;       // NULL, or by part: receives each extent that follows from the inputs'.
} tn_plan_code;

// Sets the workspace, and with `code->outputs` the guards too. Raises the message of a guard that
// is sure to fail.
void tn_read_plan(tn_graph *graph, const tn_plan_code *code, tn_explanation *e);

#endif
