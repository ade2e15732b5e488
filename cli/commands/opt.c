// cli/commands/opt.c: `tenon opt`, for those who write passes.
#include "check/pass_test.h"
#include "cli/command.h"
#include "cli/terminal/print.h"
#include "ir/text/text.h"

typedef struct test {
  tn_arena *arena;
  const tn_pipeline *passes;
  const char *path;
  const char *complaint;
} test;

static void run_test(void *argument) {
  test *t = argument;
  t->complaint = tn_run_pass_test(t->arena, t->path, t->passes);
}

static tn_exit run_tests(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  int failed = 0, count = 1 + request->inputs.count;
  for (int k = 0; k < count; k++) {
    test t = {tn_arena_child(arena), request->compile.pipeline,
              .path = k ? request->inputs.items[k - 1] : request->model};
    tn_status status = tn_try(diag, run_test, &t);
    if (status == TN_IO_ERROR) tn_reraise(diag);
    if (status == TN_INTERNAL) t.complaint = diag->message;
    if (status != TN_OK && !t.complaint) tn_raise(diag, status, "%s: %s", t.path, diag->message);
    diag->status = TN_OK;
    if (t.complaint)
      tn_print_lines(stdout, tn_arena_format(t.arena, "%s: %s\n", t.path, t.complaint));
    failed += t.complaint != NULL;
    tn_arena_destroy(t.arena);
  }
  printf("%d passed, %d failed\n", count - failed, failed);
  return failed ? TN_EXIT_MISMATCH : TN_EXIT_SUCCESS;
}

// With neither --passes nor -O, only those that --pass adds.
static tn_pipeline choose_passes(tn_arena *arena, const tn_request *request) {
  const tn_pipeline *all = request->compile.pipeline;
  if (request->passes) return tn_pipeline_of_names(arena, all, request->passes);
  if (request->has_level) return tn_pipeline_at_level(arena, all, request->compile.level);
  tn_pipeline added = {0};
  for (int k = 0; all && k < all->passes.count; k++)
    if (!tn_pass_named(all->passes.items[k]->name))
      TN_PUSH(arena, added.passes, all->passes.items[k]);
  return added;
}

tn_exit tn_command_opt(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  if (request->tests) return run_tests(arena, request);
  if (request->inputs.count)
    tn_raise(diag, TN_INVALID, "'opt' takes one model without --test, and '%s' is a second",
             request->inputs.items[0]);
  tn_graph *graph = tn_load_graph(arena, request->model, &request->compile.import);
  tn_pass_context context = {.graph = graph, .level = request->compile.level, .verify = true};
  tn_pipeline pipeline = choose_passes(arena, request);
  tn_text text = {.arena = arena};
  if (request->dumps) tn_graph_print(&text, graph, &(tn_print_options){.elide_weights = true});
  for (int k = 0; k < pipeline.passes.count; k++) {
    int64_t before = context.rewrites;
    tn_run_pass(&context, pipeline.passes.items[k]);
    if (!request->dumps) continue;
    tn_text_printf(&text, "; after %s: %lld rewrites\n", pipeline.passes.items[k]->name,
                   (long long)(context.rewrites - before));
    tn_graph_print(&text, graph, &(tn_print_options){.elide_weights = true});
  }
  if (!request->dumps) tn_graph_print(&text, graph, &(tn_print_options){0});
  tn_deliver_text(request, &text);
  return TN_EXIT_SUCCESS;
}
