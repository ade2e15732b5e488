// driver/driver.h: the compiler as a library: a model and options in, an artifact out.
//
//   .onnx ─ import ─┐
//                   ├─▶ graph ─ passes ─▶ graph ─ codegen ─▶ a file, memory, or text to read
//   .tir ── parse ──┘
//
// A path that ends in .tir holds the graph IR as text, and any other an ONNX model.
#ifndef TENON_DRIVER_DRIVER_H
#define TENON_DRIVER_DRIVER_H

#include "codegen/codegen.h"
#include "frontend/import.h"
#include "passes/passes.h"

// Hears how far some work is, from 0 to 1.
typedef void tn_progress(void *state, const char *stage, double fraction);

typedef struct tn_compile_options {
  int level;                 // 0 to TN_MAX_LEVEL.
  tn_import_options import;  // For ONNX models only.
  const char *target;        // Names between commas. NULL is "native".
  // Plans for this target's vector width and register count, while still emitting the
  // instructions of `target`, so that any machine can run any schedule. NULL is `target`.
  const char *tune;
  const char *plan;  // NULL, or a request to the planner.
  bool verify;       // After every pass.
  bool checked;      // Keeps the lower levels' programs, for the runtime to compare with.
  struct tn_choice_notes *notes;       // NULL, or where the planner notes its choices.
  tn_kernel_cache *cache;              // NULL, or one that only ever serves this one target.
  tn_progress *report_progress;        // May be NULL. It gets no state.
  const struct tn_pipeline *pipeline;  // NULL for the standard one.
} tn_compile_options;

typedef enum tn_emit_kind {
  TN_EMIT_GRAPH,  // After the passes.
  TN_EMIT_PLAN,
  TN_EMIT_LOOPS,
  TN_EMIT_LLVM,
  TN_EMIT_ASM,
  TN_EMIT_BYTECODE,
} tn_emit_kind;

// These keep nothing but their result. On failure `diag` says why and names the model.

// A failure leaves whatever was at `output` as it was. One that the compiler reads is refused.
tn_status tn_compile_to_file(const char *model, const tn_compile_options *options,
                             const char *output, tn_diag *diag);
// Writes `output`, which ends in .o, and a header beside it. Their names start with `name`.
tn_status tn_compile_to_object(const char *model, const tn_compile_options *options,
                               const char *name, const char *output, tn_diag *diag);
// Appends the bytes of a .tenon file to `artifact`, whose arena must report to `diag`.
tn_status tn_compile_to_memory(const char *model, const tn_compile_options *options,
                               tn_text *artifact, tn_diag *diag);
// Appends to `text`, whose arena must report to `diag`.
tn_status tn_compile_to_text(const char *model, const tn_compile_options *options,
                             tn_emit_kind emit, tn_text *text, tn_diag *diag);

// The first step alone, for tools that work on the graph. It lives in `arena`. Raises.
tn_graph *tn_load_graph(tn_arena *arena, const char *model, const tn_import_options *options);

// The second step: the passes that `options` ask for, on the planner's graph. Raises.
void tn_optimize(tn_planner *planner, const tn_compile_options *options);

// Declares an output to base/system/overwrite.h. Raises if it is a C header that Tenon did not
// write.
void tn_reserve_output(tn_arena *arena, const char *path);

// What `options->target` and `tune` name. Raises.
tn_targets tn_choose_targets(tn_arena *arena, const tn_compile_options *options);
// For one of those, with a new planner for `graph`. Raises.
tn_codegen_options tn_prepare_codegen(tn_graph *graph, tn_target target,
                                      const tn_compile_options *options);

#endif
