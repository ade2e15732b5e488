// cli/commands/compile/compile.c: `tenon compile`.
#include "base/system/file.h"
#include "cli/command.h"
#include "cli/commands/compile/measure.h"
#include "cli/terminal/print.h"
#include "cli/terminal/progress.h"
#include "driver/plans_file.h"

void tn_deliver_text(const tn_request *request, const tn_text *text) {
  if (request->output) {
    tn_write_file(request->output, text);
  } else {
    tn_print_listing(tn_text_string(text));
  }
}

static tn_status compile(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  tn_arena *bar = tn_arena_child(arena);
  tn_compile_options options = request->compile;
  options.report_progress = tn_open_progress(bar);
  const char *model = request->model, *output = request->output;
  if (request->emits_object) {
    const char *name = request->object_name ? request->object_name : "model";
    return tn_compile_to_object(model, &options, name, output, diag);
  }
  if (request->has_emit) {
    tn_text text = {.arena = arena};
    tn_status status = tn_compile_to_text(model, &options, request->emit, &text, diag);
    tn_arena_destroy(bar);
    if (status == TN_OK) tn_deliver_text(request, &text);
    return status;
  }
  return tn_compile_to_file(model, &options, output, diag);
}

static void check_flags(const tn_request *request, tn_diag *diag) {
  if (request->inputs.count && !request->measures)
    tn_raise(diag, TN_INVALID,
             "'compile' takes one model, and '%s' is a second; inputs go with --measure",
             request->inputs.items[0]);
  if (request->measuring_flag && !request->measures)
    tn_raise(diag, TN_INVALID, "%s goes with --measure", request->measuring_flag);
  if (request->emits_object && !request->output)
    tn_raise(diag, TN_INVALID, "--emit obj needs -o OUT.o");
  if (request->object_name && !request->emits_object)
    tn_raise(diag, TN_INVALID, "--name goes with --emit obj");
  if (!request->has_emit && !request->output)
    tn_raise(diag, TN_INVALID, "'compile' needs -o OUT.tenon, or --emit");
}

tn_exit tn_command_compile(tn_arena *arena, const tn_request *request) {
  check_flags(request, tn_arena_diag(arena));
  tn_request measured = *request;
  if (request->measures) {
    measured.compile.cache = tn_kernel_cache_create(arena);
    tn_measure_plans(arena, &measured);
    measured.compile.cache = NULL;  // So that a later compile gives the same bytes.
    tn_read_plans(arena, request->model, request->plans, &measured.compile);
  }
  if (compile(arena, &measured) != TN_OK) tn_reraise(tn_arena_diag(arena));
  return TN_EXIT_SUCCESS;
}
