// Each model is made and checked in a process of its own, so that nothing ends the campaign. Only
// the first model of a group is kept. Another tool's mismatch may have to be reduced to tell its
// group.
#include <glob.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system/file.h"
#include "check/cases/test_folder.h"
#include "check/fuzz/recipe.h"
#include "check/run/child.h"
#include "driver/driver.h"
#include "runtime/threads/thread.h"

enum { VERDICT, CULPRIT, STORY, OP_TYPE, REDUCED };
enum { PROCESSES_IN_A_CHECK = 5, PROCESSES_IN_A_REDUCTION = 50 };  // That use all their time.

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
  if (blame->cause) return blame->cause;
  if (blame->rewrite) return tn_arena_format(arena, "%s: %s", blame->pass, blame->rewrite);
  if (blame->schedule) return tn_arena_format(arena, "%s: %s", blame->pass, blame->schedule);
  if (blame->pass) return blame->pass;
  const char *how = finding->refused ? "refuses" : finding->key < 0 ? "fails" : "is wrong";
  const char *op_type = blame->node ? strrchr(blame->node, '(') : NULL;
  return tn_arena_format(arena, "%s %s%s%s", column->name, how, op_type ? " " : "",
                         op_type ? op_type : "");
}

static void write_generated(const trial *t, const tn_draft *model, const tn_graph *graph) {
  tn_case_maker maker = {model->arena, graph, t->seed, .is_foreign = true,
                         .case_work = TN_FUZZED_CASE_WORK};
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
  options.wants_only_cause = options.tool && !t->folder;
  options.reduce_to =
      options.wants_only_cause ? tn_arena_format(arena, "%s/reduced", t->scratch) : t->folder;
  options.case_work = TN_FUZZED_CASE_WORK;
  // Every second model gets random plans, and the others those that users get.
  if (!options.plan && t->seed % 2 && options.subject == TN_LEVELS)
    options.plan = tn_arena_format(arena, "random=%" PRIu64, t->seed);
  options.import.finds_kv_caches = options.subject == TN_LEVELS && !campaign->only_generates;
  options.import.narrows_kv_caches = options.import.finds_kv_caches && t->seed % 3 == 0;
  tn_model_wish wish = campaign->wish;
  wish.seed = t->seed;
  wish.is_portable = options.subject != TN_LEVELS || campaign->only_generates;
  tn_draft model =
      (wish.specimen ? tn_mutate_model : tn_generate_model)(arena, &wish, options.model);
  if (!model.graph.outputs.count) {
    tn_child_send(child, &(tn_message){STORY, .text = "no valid model has what is asked for"});
    return;
  }
  for (int n = 0; n < model.graph.nodes.count && wish.aim.op_types.count; n++)
    tn_child_send(child, &(tn_message){OP_TYPE, .text = model.graph.nodes.items[n].op_type});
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
  if (options.tool) tn_print_sides(&story, &report.blame);
  if (report.reduced_operators)
    tn_child_send(child, &(tn_message){REDUCED, .text = report.reduced_operators});
  if (options.plan) tn_text_printf(&story, "with:     --plan '%s'\n", options.plan);
  if (has_pairs(graph))
    tn_text_printf(&story, "with:     --cache %s\n",
                   options.import.narrows_kv_caches ? "float16" : "auto");
  tn_child_send(child, &(tn_message){CULPRIT, .text = culprit_of(arena, &report)});
  tn_child_send(child, &(tn_message){STORY, .text = tn_text_string(&story)});
}

static void start(tn_arena *arena, trial *t) {
  // A checker that hangs is a finding too.
  int seconds =
      t->campaign->check.seconds *
      (t->folder || t->campaign->check.tool ? PROCESSES_IN_A_REDUCTION : PROCESSES_IN_A_CHECK);
  t->child = (tn_child){tn_arena_child(arena), .seconds = seconds};
  t->scratch = tn_temporary_folder(t->child.arena);
  tn_child_start(&t->child, try_model, t);
}

// Returns the verdict, and fills in `found` for a mismatch, or its story for what is inconclusive.
static tn_verdict finish(tn_arena *arena, trial *t, tn_finding_group *found, tn_names *unmade) {
  tn_child_result result = tn_child_finish(&t->child);
  tn_verdict verdict = result.failure ? TN_MISMATCH : TN_INCONCLUSIVE;
  *found = (tn_finding_group){"the importer or the checker", t->seed, 1, .folder = t->folder};
  if (result.failure) found->story = tn_arena_format(arena, "because:  %s\n", result.failure);
  for (int k = 0; k < result.messages.count; k++) {
    const tn_message *message = &result.messages.items[k];
    if (message->tag == VERDICT) verdict = (tn_verdict)message->key;
    if (message->tag == CULPRIT) found->culprit = tn_arena_format(arena, "%s", message->text);
    if (message->tag == REDUCED)
      TN_PUSH(arena, found->forms,
              (tn_reduced_form){tn_arena_format(arena, "%s", message->text), t->seed});
    if (message->tag == STORY) found->story = tn_arena_format(arena, "%s", message->text);
    for (int j = unmade->count - 1; j >= 0 && message->tag == OP_TYPE; j--)
      if (!strcmp(unmade->items[j], message->text))
        unmade->items[j] = unmade->items[--unmade->count];
  }
  tn_arena_destroy(t->child.arena);
  return verdict;
}

// ---- Groups

static bool join_group(tn_arena *arena, tn_finding_group *groups, int count,
                       const tn_finding_group *found) {
  for (int k = 0; k < count; k++) {
    if (strcmp(groups[k].culprit, found->culprit) != 0) continue;
    groups[k].count++;
    bool is_new = found->forms.count;
    for (int j = 0; j < groups[k].forms.count && is_new; j++)
      is_new = strcmp(groups[k].forms.items[j].op_types, found->forms.items->op_types) != 0;
    if (is_new) TN_PUSH(arena, groups[k].forms, *found->forms.items);
    return true;
  }
  return false;
}

static void add_to_group(tn_arena *arena, const tn_campaign *campaign, tn_campaign_result *result,
                         tn_finding_group found) {
  if (join_group(arena, result->groups.items, result->groups.count, &found) ||
      join_group(arena, result->known_groups.items, result->known_groups.count, &found))
    return;
  if (tn_is_listed(campaign->known, found.culprit)) {
    TN_PUSH(arena, result->known_groups, found);
    return;
  }
  if (campaign->folder) {
    trial again = {
        campaign, found.first_seed,
        .folder = tn_arena_format(arena, "%s/seed_%" PRIu64, campaign->folder, found.first_seed)};
    tn_finding_group reduced;
    start(arena, &again);
    if (finish(arena, &again, &reduced, &result->unmade) == TN_MISMATCH)
      found.story = reduced.story;
    found.folder = again.folder;
    tn_text cause = {.arena = arena};
    tn_text_printf(&cause, "%s\n", found.culprit);
    tn_make_folder(arena, found.folder);
    tn_write_file(tn_arena_format(arena, "%s/cause.txt", found.folder), &cause);
  }
  TN_PUSH(arena, result->groups, found);
}

static void read_lines(tn_arena *arena, const char *path, tn_names *lines) {
  tn_text file = tn_read_file(arena, path);
  char *rest = tn_arena_format(arena, "%s", tn_text_string(&file));
  for (const char *line; (line = strtok_r(rest, "\r\n", &rest));) TN_PUSH(arena, *lines, line);
}

static void free_matches(void *matches) {
  globfree(matches);
}

void tn_read_known_culprits(tn_arena *arena, const char *path, tn_names *known) {
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) {
    read_lines(arena, path, known);
    return;
  }
  tn_text pattern = {.arena = arena};
  for (const char *c = path; *c; c++) tn_text_printf(&pattern, *c == '/' ? "%c" : "\\%c", *c);
  tn_text_printf(&pattern, "/{,*/}cause.txt");
  glob_t *matches = TN_NEW(arena, glob_t);
  glob(tn_text_string(&pattern), GLOB_BRACE, NULL, matches);
  tn_arena_defer(arena, free_matches, matches);
  for (size_t k = 0; k < matches->gl_pathc; k++) read_lines(arena, matches->gl_pathv[k], known);
}

tn_campaign_result tn_run_campaign(tn_arena *arena, const tn_campaign *campaign) {
  const tn_check_options *options = &campaign->check;
  tn_campaign_result result = {0};
  const tn_names *aimed = &campaign->wish.aim.op_types;
  for (int k = 0; k < aimed->count; k++) TN_PUSH(arena, result.unmade, aimed->items[k]);
  trial *trials = TN_NEW_ARRAY(arena, trial, campaign->jobs);
  int64_t beginning = tn_nanoseconds();
  for (int started = 0, end = campaign->count; result.models < end;) {
    for (; started < end && started - result.models < campaign->jobs; started++) {
      trials[started % campaign->jobs] =
          (trial){campaign, .seed = options->seed + (uint64_t)started};
      start(arena, &trials[started % campaign->jobs]);
    }
    tn_finding_group found;
    tn_verdict verdict =
        finish(arena, &trials[result.models % campaign->jobs], &found, &result.unmade);
    result.verdicts[verdict]++;
    if (!result.models++) result.reason = found.story;
    if (verdict != TN_INCONCLUSIVE || (campaign->only_generates && !found.story))
      result.reason = NULL;
    if (verdict == TN_MISMATCH) add_to_group(arena, campaign, &result, found);
    double spent =
        campaign->seconds ? (double)(tn_nanoseconds() - beginning) / 1e9 / campaign->seconds : 0;
    if (campaign->report_progress)
      campaign->report_progress(options->state, &result,
                                fmin(1, fmax(spent, (double)result.models / campaign->count)));
    if (spent >= 1 || (campaign->most_groups && result.groups.count >= campaign->most_groups))
      end = started;
  }
  return result;
}
