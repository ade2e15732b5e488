// cli/compile.c: `tenon compile` and `tenon opt`, the commands that run nothing.
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/print.h"
#include "ir/graph_text.h"
#include "passes/passes.h"

static void protect_model(const tn_request *request, tn_diag *diag) {
  struct stat model, output;
  if (request->output && stat(request->model, &model) == 0 && stat(request->output, &output) == 0 &&
      model.st_dev == output.st_dev && model.st_ino == output.st_ino)
    tn_raise(diag, TN_INVALID, "%s: -o names the model itself", request->output);
}

static void deliver(const tn_request *request, const tn_text *text) {
  if (request->output) {
    tn_write_file(request->output, text);
  } else {
    tn_print_lines(stdout, tn_text_string(text));
  }
}

tn_exit tn_command_compile(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  protect_model(request, diag);
  if (request->has_emit) {
    tn_text text = {.arena = arena};
    if (tn_compile_to_text(request->model, &request->compile, request->emit, &text, diag) != TN_OK)
      tn_reraise(diag);
    deliver(request, &text);
  } else if (!request->output) {
    tn_raise(diag, TN_INVALID, "'compile' needs -o OUT.tenon, or --emit");
  } else if (tn_compile_to_file(request->model, &request->compile, request->output, diag) !=
             TN_OK) {
    tn_reraise(diag);
  }
  return TN_EXIT_SUCCESS;
}

static const tn_pass *find_pass(tn_arena *arena, const char *name) {
  const tn_pass *found = tn_pass_named(name);
  if (found) return found;
  tn_text known = {.arena = arena};
  for (const tn_pass *pass = tn_pipeline; pass->name; pass++) {
    if (tn_pass_named(pass->name) == pass)
      tn_text_printf(&known, "\n  %-14s %s", pass->name, pass->summary);
  }
  tn_raise(tn_arena_diag(arena), TN_INVALID, "there is no pass '%s'; there are:%s", name,
           tn_text_string(&known));
}

tn_exit tn_command_opt(tn_arena *arena, const tn_request *request) {
  protect_model(request, tn_arena_diag(arena));
  tn_graph *graph = tn_load_graph(arena, request->model, &request->compile.import);
  tn_pass_context context = {.graph = graph, .level = request->compile.level, .verify = true};
  if (request->passes) {
    char *names = tn_arena_format(arena, "%s", request->passes);
    while (names) tn_run_pass(&context, find_pass(arena, strsep(&names, ",")));
  } else if (request->has_level) {
    tn_run_pipeline(&context);
  }
  tn_text text = {.arena = arena};
  tn_graph_print(&text, graph, &(tn_print_options){0});
  deliver(request, &text);
  return TN_EXIT_SUCCESS;
}
