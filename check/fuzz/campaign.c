// Each model is made and checked in a process of its own, so that nothing ends the campaign. Only
// the first model of a group is reduced.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/file.h"
#include "check/cases/test_folder.h"
#include "check/fuzz/fuzz.h"
#include "check/run/child.h"
#include "driver/driver.h"

enum { VERDICT, CULPRIT, STORY };
enum { PROCESSES_IN_A_CHECK = 5, PROCESSES_IN_A_REDUCTION = 50 };  // That use all their time.
static const double case_work = 1e6;  // Many models find more than large shapes do.

typedef struct trial {
  const tn_campaign *campaign;
  uint64_t seed;
  const char *folder;  // For the reduced model, or NULL.
  const char *scratch;
  tn_child child;
} trial;

// What is alike in all the models that show one fault.
static const char *culprit_of(tn_arena *arena, const tn_check_report *report) {
  const tn_blame *blame = &report->blame;
  const tn_check_column *column = &report->columns.items[blame->column];
  const tn_finding *finding = &column->findings[blame->row];
  if (blame->rewrite) return tn_arena_format(arena, "%s: %s", blame->pass, blame->rewrite);
  if (blame->schedule) return tn_arena_format(arena, "%s: %s", blame->pass, blame->schedule);
  if (blame->pass) return blame->pass;
  const char *how = finding->refused ? "refuses" : finding->key < 0 ? "fails" : "is wrong";
  const char *op_type = blame->node ? strrchr(blame->node, '(') : NULL;
  return tn_arena_format(arena, "%s %s%s%s", column->name, how, op_type ? " " : "",
                         op_type ? op_type : "");
}

static void write_generated(const trial *t, const tn_draft *model, const tn_graph *graph) {
  tn_case_maker maker = {model->arena, graph, t->seed, .is_foreign = true, .case_work = case_work};
  tn_add_cases(&maker, NULL);
  const tn_case *chosen = maker.cases.items;
  while (chosen->reference.outcome.refusal && chosen + 1 < maker.cases.items + maker.cases.count)
    chosen++;
  const char *folder =
      tn_arena_format(model->arena, "%s/seed_%" PRIu64, t->campaign->folder, t->seed);
  tn_write_test_folder(model->arena, folder, model, &chosen->problem);
}

static bool has_pairs(const tn_graph *graph) {
  for (int k = 0; k < graph->outputs.count; k++)
    if (graph->outputs.items[k].cache) return true;
  return false;
}

static void try_model(tn_child *child, void *argument) {
  const trial *t = argument;
  const tn_campaign *campaign = t->campaign;
  tn_arena *arena = child->arena;
  setenv("TMPDIR", t->scratch, true);  // The parent clears that up, whatever happens here.
  tn_check_options options = campaign->check;
  options.model = tn_arena_format(arena, "%s/model.onnx", t->scratch);
  options.seed = t->seed;
  options.reduce_to = t->folder;
  options.case_work = case_work;
  // Every second model gets random plans, and the others those that users get.
  if (!options.plan && t->seed % 2 && options.subject == TN_LEVELS)
    options.plan = tn_arena_format(arena, "random=%" PRIu64, t->seed);
  options.import.finds_kv_caches = options.subject == TN_LEVELS && !campaign->only_generates;
  options.report_progress = NULL;
  tn_model_wish wish = {t->seed, campaign->nodes,
                        options.subject != TN_LEVELS || campaign->only_generates};
  tn_draft model = tn_generate_model(arena, &wish, options.model);
  if (t->folder) {
    tn_make_folder(arena, t->folder);
    tn_draft_write(&model, tn_arena_format(arena, "%s/original.onnx", t->folder));
  }
  const tn_graph *graph = tn_load_graph(arena, options.model, &options.import);
  if (campaign->only_generates) {
    write_generated(t, &model, graph);
    return;
  }
  tn_check_report report = tn_check(arena, graph, &options);
  tn_child_send(child, &(tn_message){VERDICT, .key = (int)report.verdict});
  if (report.reason) tn_child_send(child, &(tn_message){STORY, .text = report.reason});
  if (report.verdict != TN_MISMATCH) return;
  tn_text story = {.arena = arena};
  tn_print_blame(&story, &report);
  if (options.plan) tn_text_printf(&story, "with:     --plan '%s'\n", options.plan);
  if (has_pairs(graph)) tn_text_printf(&story, "with:     --cache auto\n");
  tn_child_send(child, &(tn_message){CULPRIT, .text = culprit_of(arena, &report)});
  tn_child_send(child, &(tn_message){STORY, .text = tn_text_string(&story)});
}

static void start(tn_arena *arena, trial *t) {
  // A checker that hangs is a finding too.
  int seconds =
      t->campaign->check.seconds * (t->folder ? PROCESSES_IN_A_REDUCTION : PROCESSES_IN_A_CHECK);
  t->child = (tn_child){tn_arena_child(arena), .seconds = seconds};
  t->scratch = tn_temporary_folder(t->child.arena);
  tn_child_start(&t->child, try_model, t);
}

// Returns the verdict, and fills in `found` for a mismatch, or its story for what is inconclusive.
static tn_verdict finish(tn_arena *arena, trial *t, tn_finding_group *found) {
  tn_child_result result = tn_child_finish(&t->child);
  tn_verdict verdict = result.failure ? TN_MISMATCH : TN_INCONCLUSIVE;
  *found = (tn_finding_group){"the importer or the checker", t->seed, 1, .folder = t->folder};
  if (result.failure) found->story = tn_arena_format(arena, "because:  %s\n", result.failure);
  for (int k = 0; k < result.messages.count; k++) {
    const tn_message *message = &result.messages.items[k];
    if (message->tag == VERDICT) verdict = (tn_verdict)message->key;
    if (message->tag == CULPRIT) found->culprit = tn_arena_format(arena, "%s", message->text);
    if (message->tag == STORY) found->story = tn_arena_format(arena, "%s", message->text);
  }
  tn_arena_destroy(t->child.arena);
  return verdict;
}

static void add_to_group(tn_arena *arena, const tn_campaign *campaign, tn_campaign_result *result,
                         tn_finding_group found) {
  for (int k = 0; k < result->groups.count; k++) {
    if (strcmp(result->groups.items[k].culprit, found.culprit) != 0) continue;
    result->groups.items[k].count++;
    return;
  }
  if (campaign->folder) {
    trial again = {
        campaign, found.first_seed,
        .folder = tn_arena_format(arena, "%s/seed_%" PRIu64, campaign->folder, found.first_seed)};
    tn_finding_group reduced;
    start(arena, &again);
    if (finish(arena, &again, &reduced) == TN_MISMATCH) found.story = reduced.story;
    found.folder = again.folder;
  }
  TN_PUSH(arena, result->groups, found);
}

tn_campaign_result tn_run_campaign(tn_arena *arena, const tn_campaign *campaign) {
  const tn_check_options *options = &campaign->check;
  tn_campaign_result result = {0};
  trial *trials = TN_NEW_ARRAY(arena, trial, campaign->jobs);
  for (int started = 0, end = campaign->count; result.models < end; result.models++) {
    for (; started < end && started < result.models + campaign->jobs; started++) {
      trials[started % campaign->jobs] =
          (trial){campaign, .seed = options->seed + (uint64_t)started};
      start(arena, &trials[started % campaign->jobs]);
    }
    if (options->report_progress)
      options->report_progress(options->state, "models", (double)result.models / end);
    tn_finding_group found;
    tn_verdict verdict = finish(arena, &trials[result.models % campaign->jobs], &found);
    result.verdicts[verdict]++;
    if (!result.models) result.reason = found.story;
    if (verdict != TN_INCONCLUSIVE) result.reason = NULL;
    if (verdict == TN_MISMATCH) add_to_group(arena, campaign, &result, found);
    if (campaign->most_groups && result.groups.count >= campaign->most_groups) end = started;
  }
  return result;
}
