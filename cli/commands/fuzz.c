// cli/commands/fuzz.c: the command `tenon fuzz`; check/fuzz/ does the work.
#include "check/fuzz/fuzz.h"

#include <inttypes.h>
#include <limits.h>

#include "base/system/file.h"
#include "cli/commands/check/check.h"
#include "cli/formats/json_output.h"
#include "cli/terminal/print.h"
#include "cli/terminal/progress.h"
#include "runtime/threads/pool.h"
#include "runtime/threads/thread.h"

enum { DEFAULT_COUNT = 100, DEFAULT_SECONDS = 60, SECONDS_BETWEEN_LINES = 10, SHOWN_FORMS = 6 };

static int count_judged(const tn_campaign_result *result) {
  return result->models - result->verdicts[TN_INCONCLUSIVE];
}

typedef struct progress {
  tn_progress *draw_bar;  // NULL where standard error is no terminal. That gets lines instead.
  int64_t last_line;
  int groups;  // That have been told.
} progress;

static void show_progress(void *state, const tn_campaign_result *so_far, double fraction) {
  progress *p = state;
  if (p->draw_bar) {
    p->draw_bar(NULL, "models", fraction);
    return;
  }
  for (; p->groups < so_far->groups.count; p->groups++) {
    fprintf(stderr, "fuzz: found: ");
    tn_print_name(stderr, so_far->groups.items[p->groups].culprit);
    fprintf(stderr, "\n");
  }
  if (tn_nanoseconds() - p->last_line < SECONDS_BETWEEN_LINES * INT64_C(1000000000)) return;
  p->last_line = tn_nanoseconds();
  fprintf(stderr, "fuzz: %.0f%% done; models: %d, mismatches: %d, groups: %d\n", 100 * fraction,
          so_far->models, so_far->verdicts[TN_MISMATCH], so_far->groups.count);
}

static void print_text(const tn_campaign_result *result) {
  for (int k = 0; k < result->groups.count; k++) {
    const tn_finding_group *group = &result->groups.items[k];
    tn_print_name(stdout, group->culprit);
    printf("\nmodels:   %d, the first with --seed %" PRIu64 "\n", group->count, group->first_seed);
    for (int j = 1; j < group->forms.count && j <= SHOWN_FORMS; j++) {
      printf("also:     --seed %" PRIu64 " reduces to ", group->forms.items[j].first_seed);
      tn_print_name(stdout, group->forms.items[j].op_types);
      printf("\n");
    }
    if (group->folder) printf("folder:   %s\n", group->folder);
    tn_print_lines(stdout, group->story);
    printf("\n");
  }
  for (int k = 0; k < result->known_groups.count; k++) {
    printf("known:    ");
    tn_print_name(stdout, result->known_groups.items[k].culprit);
    printf(" (models: %d)\n", result->known_groups.items[k].count);
  }
  for (int k = 0; k < result->unmade.count; k++)
    printf("note: no model has a %s\n", result->unmade.items[k]);
  printf("judged %d of %d models", count_judged(result), result->models);
  for (tn_verdict verdict = TN_AGREE; verdict <= TN_MISMATCH; verdict++)
    printf("%s %d %s", verdict ? "," : ":", result->verdicts[verdict], tn_verdict_name(verdict));
  printf("\n");
}

static void print_json(tn_arena *arena, const tn_campaign_result *result) {
  cJSON *json = tn_new_json_object(arena);
  cJSON_AddNumberToObject(json, "models", result->models);
  cJSON_AddNumberToObject(json, "judged", count_judged(result));
  if (result->reason) cJSON_AddStringToObject(json, "reason", result->reason);
  for (tn_verdict verdict = TN_AGREE; verdict <= TN_MISMATCH; verdict++)
    cJSON_AddNumberToObject(json, tn_verdict_name(verdict), result->verdicts[verdict]);
  cJSON *groups = cJSON_AddArrayToObject(json, "groups");
  for (int k = 0; k < result->groups.count; k++) {
    const tn_finding_group *group = &result->groups.items[k];
    cJSON *item = tn_append_json_object(groups);
    cJSON_AddStringToObject(item, "culprit", group->culprit);
    cJSON_AddNumberToObject(item, "models", group->count);
    cJSON_AddRawToObject(item, "first_seed", tn_arena_format(arena, "%" PRIu64, group->first_seed));
    cJSON_AddStringToObject(item, "story", group->story);
    if (group->folder) cJSON_AddStringToObject(item, "folder", group->folder);
    cJSON *forms = cJSON_AddObjectToObject(item, "reduced_to");
    for (int j = 0; j < group->forms.count; j++)
      cJSON_AddRawToObject(forms, group->forms.items[j].op_types,
                           tn_arena_format(arena, "%" PRIu64, group->forms.items[j].first_seed));
  }
  cJSON *known = cJSON_AddObjectToObject(json, "known");
  for (int k = 0; k < result->known_groups.count; k++)
    cJSON_AddNumberToObject(known, result->known_groups.items[k].culprit,
                            result->known_groups.items[k].count);
  cJSON *unmade = cJSON_AddArrayToObject(json, "never_made");
  for (int k = 0; k < result->unmade.count; k++)
    cJSON_AddItemToArray(unmade, cJSON_CreateString(result->unmade.items[k]));
  tn_print_json(arena, json);
}

static tn_model_wish wish_of(tn_arena *arena, const tn_request *request) {
  tn_model_wish wish = {.nodes = request->nodes,
                        .aim = tn_read_aim(arena, request->op_types, request->skipped_op_types,
                                           request->dtypes, request->opsets)};
  if (!request->mutate) return wish;
  if (request->op_types || request->skipped_op_types || request->dtypes || request->opsets)
    tn_raise(tn_arena_diag(arena), TN_INVALID,
             "--mutate keeps the model's operators, types and opset, so leave out --ops, "
             "--skip-ops, --types and --opset");
  wish.specimen = tn_read_specimen(arena, request->mutate);
  return wish;
}

tn_exit tn_command_fuzz(tn_arena *arena, const tn_request *request) {
  if (request->only_generates && !request->output)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "--generate needs -o DIR");
  tn_campaign campaign = {.check = tn_check_options_of(arena, request, DEFAULT_SECONDS),
                          .wish = wish_of(arena, request),
                          .count = request->budget ? INT_MAX : DEFAULT_COUNT,
                          .seconds = request->budget,
                          .report_progress = show_progress,
                          .jobs = request->jobs ? request->jobs : tn_default_threads(),
                          .most_groups = request->stop_after,
                          .folder = request->output,
                          .only_generates = request->only_generates};
  if (request->count) campaign.count = request->count;
  for (int k = 0; k < request->known.count; k++)
    tn_read_known_culprits(arena, request->known.items[k], &campaign.known);
  if (request->output) tn_make_folder(arena, request->output);  // --known takes it, even if empty.
  campaign.check.cache = tn_kernel_cache_create(arena);
  tn_arena *bar = tn_arena_child(arena);
  campaign.check.state = &(progress){tn_open_progress(bar), .last_line = tn_nanoseconds()};
  tn_campaign_result result = tn_run_campaign(arena, &campaign);
  tn_arena_destroy(bar);
  if (request->json) {
    print_json(arena, &result);
  } else if (!request->only_generates || result.groups.count) {
    print_text(&result);
  }
  if (result.reason) return tn_end_inconclusive(arena, "model", result.reason);
  return result.groups.count ? TN_EXIT_MISMATCH : TN_EXIT_SUCCESS;
}
