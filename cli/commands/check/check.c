// cli/commands/check/check.c: the command `tenon check`; check/ does the work.
#include "cli/commands/check/check.h"

#include <string.h>

#include "base/system/file.h"
#include "check/run/tool.h"
#include "cli/commands/check/groups.h"
#include "cli/formats/json_output.h"
#include "cli/terminal/print.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/terminal.h"
#include "runtime/vm/functions.h"

enum { DEFAULT_SECONDS = 600 };

tn_check_options tn_check_options_of(tn_arena *arena, const tn_request *request, int seconds) {
  tn_diag *diag = tn_arena_diag(arena);
  const char *arguments[] = {[TN_LEVELS] = request->expect,
                             [TN_OTHER_MODEL] = request->against,
                             [TN_OPTIMIZER] = request->transform,
                             [TN_ENGINE] = request->engine};
  tn_check_options options = {.model = request->model,
                              .import = request->compile.import,
                              .tune = request->compile.tune,
                              .plan = request->compile.plan,
                              .pipeline = request->compile.pipeline,
                              .seed = request->seed,
                              .seconds = request->seconds ? request->seconds : seconds,
                              .reduce_to = request->reduce,
                              .traces_error = request->report != NULL};
  for (int k = 0; k < TN_COUNT_OF(arguments); k++) {
    if (!arguments[k]) continue;
    if (options.argument)
      tn_raise(diag, TN_INVALID, "give only one of --expect, --against, --transform and --engine");
    options.subject = (tn_subject)k;
    options.argument = arguments[k];
  }
  if (options.pipeline && options.subject != TN_LEVELS)
    tn_raise(diag, TN_INVALID, "--pass applies only to Tenon's own levels");
  if (request->transform || request->engine)
    options.tool =
        tn_open_tool(arena, options.argument, request->steps, request->engine, options.seconds);
  if (request->steps && !options.tool)
    tn_raise(diag, TN_INVALID, "--steps needs --transform or --engine");
  return options;
}

tn_exit tn_end_inconclusive(tn_arena *arena, const char *unit, const char *reason) {
  fflush(stdout);
  tn_print_lines(stderr,
                 tn_arena_format(arena, "tenon: no %s could be judged: %s\n", unit, reason));
  return TN_EXIT_INCONCLUSIVE;
}

static void refuse_clashes(const tn_request *request, const tn_check_options *options,
                           tn_diag *diag) {
  const char *text =
      request->against && tn_has_suffix(request->against, ".tir") ? request->against : NULL;
  if (tn_has_suffix(request->model, ".tir")) text = request->model;
  if (text && (request->engine || request->randomizes_weights))
    tn_raise(diag, TN_INVALID, "%s: --engine and --randomize-weights need ONNX, not text IR", text);
  if (options->subject != TN_LEVELS && options->import.setting_count)
    tn_raise(diag, TN_INVALID,
             "--shape and --const apply only to Tenon's own levels; give inputs instead");
  if (options->subject != TN_LEVELS && options->import.lowering.precision)
    tn_raise(diag, TN_INVALID, "--precision applies only to Tenon's own levels");
  if ((options->subject != TN_LEVELS || request->reduce) &&
      (options->import.paddings.count || options->import.kept_outputs.count))
    tn_raise(diag, TN_INVALID,
             "--padding and --keep apply only to Tenon's own levels, and not to --reduce");
  if (request->against && request->reduce &&
      (tn_has_suffix(request->model, ".tir") || tn_has_suffix(request->against, ".tir")))
    tn_raise(diag, TN_INVALID, "to reduce text IR, --reduce needs --transform and not --against");
  if (request->expect && request->randomizes_weights)
    tn_raise(diag, TN_INVALID,
             "the outputs of --expect belong to the model's own weights, so leave out "
             "--randomize-weights");
}

// Later on, one that does not load would pass for a fault of the level that tried it.
static void load_libraries(const tn_graph *graph) {
  tenon_error error;
  for (int k = 0; k < graph->libraries.count; k++)
    if (tn_find_in_library(graph->libraries.items[k], NULL, 0, &error) != TENON_OK)
      tn_raise(graph->diag, TN_IO_ERROR, "%s", error.message);
}

static void randomize_weights(tn_arena *arena, tn_check_options *options) {
  const char *folder = tn_temporary_folder(arena);
  const char *model = tn_arena_format(arena, "%s/randomized.onnx", folder);
  if (options->subject == TN_OTHER_MODEL) {
    const char *other = tn_arena_format(arena, "%s/other.onnx", folder);
    tn_import_options import = {.custom = options->import.custom};
    tn_load_graph(arena, options->argument, &import);  // For its messages.
    tn_randomize_weights(arena, options->argument, options->model, other, options->seed);
    options->argument = other;
  }
  tn_randomize_weights(arena, options->model, NULL, model, options->seed);
  options->model = model;
}

// ---- JSON

static void add_text(cJSON *json, const char *key, const char *text) {
  if (text) cJSON_AddStringToObject(json, key, text);
}

static void describe_row(cJSON *json, const tn_check_report *report, int r) {
  const tn_check_row *row = &report->rows.items[r];
  add_text(json, "shape", row->label);
  cJSON_AddBoolToObject(json, "judged", row->is_judged);
  add_text(json, "refusal", row->refusal);
  if (!row->refusal) cJSON_AddNumberToObject(json, "reference_difference", row->yardstick);
  cJSON *levels = cJSON_AddArrayToObject(json, "levels");
  for (int k = 0; k < report->columns.count; k++) {
    const tn_finding *finding = &report->columns.items[k].findings[r];
    cJSON *item = tn_append_json_object(levels);
    add_text(item, "level", report->columns.items[k].name);
    add_text(item, "verdict", tn_verdict_name(finding->verdict));
    cJSON_AddBoolToObject(item, "refused", finding->refused);
    if (!finding->refused && !row->refusal && finding->verdict != TN_INCONCLUSIVE)
      cJSON_AddNumberToObject(item, "difference", finding->difference);
    add_text(item, "reason", finding->reason);
  }
}

static void describe_blame(tn_arena *arena, cJSON *json, const tn_check_report *report) {
  const tn_blame *blame = &report->blame;
  const tn_check_column *column = &report->columns.items[blame->column];
  add_text(json, "level", column->name);
  add_text(json, "shape", report->rows.items[blame->row].label);
  add_text(json, "pass", blame->pass);
  add_text(json, "needs", blame->needs);
  add_text(json, "cause", blame->cause);
  add_text(json, "difference", blame->difference);
  add_text(json, "rewrite", blame->rewrite);
  add_text(json, "schedule", blame->schedule);
  add_text(json, "plan", blame->plan);
  add_text(json, "value", blame->value);
  add_text(json, "node", blame->node);
  add_text(json, "reason", blame->detail ? blame->detail : column->findings[blame->row].reason);
  add_text(json, "before", blame->before);
  add_text(json, "after", blame->after);
  if (report->reduced_nodes >= 0)
    cJSON_AddNumberToObject(json, "reduced_nodes", report->reduced_nodes);
  tn_text story = {.arena = arena};
  tn_print_blame(&story, report);
  tn_print_sides(&story, &report->blame);
  add_text(json, "story", tn_text_string(&story));
}

static void describe_overflow(cJSON *json, const tn_check_report *report, int k) {
  const tn_check_overflow *overflow = &report->overflows.items[k];
  add_text(json, "node", overflow->node);
  add_text(json, "value", overflow->value);
  add_text(json, "type", tn_dtype_long_name(overflow->dtype));
  cJSON_AddNumberToObject(json, "reaches", overflow->element);
  add_text(json, "shape", report->rows.items[overflow->row].label);
}

static void describe_loss(cJSON *json, const tn_check_report *report, int k) {
  const tn_loss *loss = &report->losses.items[k];
  add_text(json, "node", loss->node);
  add_text(json, "operator", loss->op_type);
  add_text(json, "value", loss->value);
  cJSON_AddNumberToObject(json, "error", loss->error);
  cJSON_AddNumberToObject(json, "accumulated", loss->accumulated);
  add_text(json, "shape", report->rows.items[report->losses_row].label);
}

static void add_lines(cJSON *json, const char *key, tn_lines lines) {
  cJSON *array = cJSON_AddArrayToObject(json, key);
  for (int k = 0; k < lines.count; k++)
    cJSON_AddItemToArray(array, cJSON_CreateString(lines.items[k]));
}

static void print_json(tn_arena *arena, const tn_check_report *report) {
  cJSON *json = tn_new_json_object(arena);
  add_text(json, "verdict", tn_verdict_name(report->verdict));
  cJSON_AddNumberToObject(json, "judged", report->judged);
  add_text(json, "reason", report->reason);
  if (report->verdict == TN_MISMATCH)
    describe_blame(arena, cJSON_AddObjectToObject(json, "blame"), report);
  add_lines(json, "never_ran", report->unvisited);
  add_lines(json, "covered", report->covered);
  add_lines(json, "not_covered", report->uncovered);
  add_lines(json, "notes", report->notes);
  cJSON *overflows = cJSON_AddArrayToObject(json, "overflows");
  for (int k = 0; k < report->overflows.count; k++)
    describe_overflow(tn_append_json_object(overflows), report, k);
  cJSON *losses = cJSON_AddArrayToObject(json, "losses");
  for (int k = 0; k < report->losses.count; k++)
    describe_loss(tn_append_json_object(losses), report, k);
  cJSON *cases = cJSON_AddArrayToObject(json, "cases");
  for (int r = 0; r < report->rows.count; r++)
    describe_row(tn_append_json_object(cases), report, r);
  tn_print_json(arena, json);
}

// The report ends in its verdict and a line break.
static void print_text(const tn_text *text, tn_verdict verdict) {
  const char *word = tn_verdict_name(verdict);
  int before = (int)(text->size - strlen(word) - 1);
  tn_print_lines(stdout, tn_arena_format(text->arena, "%.*s", before, tn_text_string(text)));
  tn_style style = verdict == TN_MISMATCH ? TN_STYLE_BAD : TN_STYLE_DOUBT;
  tn_print_styled(stdout, verdict == TN_AGREE ? TN_STYLE_GOOD : style, word);
  printf("\n");
}

// Prints each group's report unless JSON is asked for, and returns the worst.
static tn_check_report check_groups(tn_arena *arena, const tn_request *request,
                                    tn_check_groups groups) {
  tn_check_report worst = {0};
  for (int k = 0; k < groups.count; k++) {
    tn_check_group *group = &groups.items[k];
    tn_arena *bar = tn_arena_child(arena);
    group->options.report_progress = tn_open_progress(bar);
    tn_check_report report = tn_check(arena, group->graph, &group->options);
    tn_arena_destroy(bar);
    if (k == 0 || report.verdict > worst.verdict) worst = report;
    if (request->json) continue;
    tn_text text = {.arena = arena};
    tn_check_print(&text, &report);
    print_text(&text, report.verdict);
  }
  return worst;
}

tn_exit tn_command_check(tn_arena *arena, const tn_request *request) {
  tn_diag *diag = tn_arena_diag(arena);
  tn_check_options options = tn_check_options_of(arena, request, DEFAULT_SECONDS);
  options.ranks_losses = true;
  options.budget = request->budget;
  refuse_clashes(request, &options, diag);
  const tn_graph *graph = tn_load_graph(arena, options.model, &options.import);
  if (request->randomizes_weights) {
    randomize_weights(arena, &options);
    graph = tn_load_graph(arena, options.model, &options.import);
  }
  load_libraries(graph);
  tn_check_report report =
      check_groups(arena, request, tn_group_data_sets(arena, graph, request, &options));
  if (request->json) print_json(arena, &report);
  if (request->report) {
    tn_text page = {.arena = arena};
    tn_check_write_page(&page, &report, request->model);
    tn_write_file(request->report, &page);
  }
  if (report.verdict == TN_INCONCLUSIVE) return tn_end_inconclusive(arena, "case", report.reason);
  return report.verdict == TN_MISMATCH ? TN_EXIT_MISMATCH : TN_EXIT_SUCCESS;
}
