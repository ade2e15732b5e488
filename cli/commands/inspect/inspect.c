// cli/commands/inspect/inspect.c: the command `tenon inspect`; explain/ does the work.
#include "cli/commands/inspect/inspect.h"

#include "base/system/file.h"
#include "cli/session.h"
#include "cli/terminal/progress.h"

static tn_explanation explain_artifact(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  if (request->drawing)
    tn_raise(diag, TN_INVALID, "%s: an artifact keeps no graph to draw; give the ONNX model",
             request->model);
  for (int k = 0; k < request->dims.count; k++) {
    const tn_dim_bound *dim = &request->dims.items[k];
    if (dim->range.low != dim->range.high)
      tn_raise(diag, TN_INVALID, "--dim: an artifact needs one size for '%s', not a range",
               dim->name);
  }
  return tn_explain_artifact(arena, request->model, request->dims.items, request->dims.count);
}

static tn_explanation explain_model(tn_arena *arena, const tn_request *request) {
  tn_arena *bar = tn_arena_child(arena);
  tn_compile_options options = request->compile;
  options.report_progress = tn_open_progress(bar);
  tn_explanation e = tn_explain_model(arena, request->model, &options, request->has_level);
  if (request->drawing && e.nodes) {
    if (options.report_progress) options.report_progress(NULL, "drawing", 0.9);
    tn_draw_model(arena, &e, request->drawing);
  }
  tn_arena_destroy(bar);
  return e;
}

tn_exit tn_command_inspect(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  if (request->drawing && !tn_has_suffix(request->drawing, ".svg") &&
      !tn_has_suffix(request->drawing, ".dot"))
    tn_raise(diag, TN_INVALID, "--draw takes an .svg or a .dot file, not '%s'", request->drawing);
  tn_explanation e = tn_names_artifact(request, diag) ? explain_artifact(arena, request)
                                                      : explain_model(arena, request);
  (request->json ? tn_print_explanation_json : tn_print_explanation)(arena, &e);
  fflush(stdout);
  if (e.refusal) tn_raise(diag, TN_UNSUPPORTED, "%s", e.refusal);
  return TN_EXIT_SUCCESS;
}
