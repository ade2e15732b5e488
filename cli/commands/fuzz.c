// cli/commands/fuzz.c: the command `tenon fuzz`; check/fuzz/ does the work.
#include "check/fuzz/fuzz.h"

#include <inttypes.h>

#include "cli/commands/check/check.h"
#include "cli/formats/json_output.h"
#include "cli/terminal/print.h"
#include "cli/terminal/progress.h"
#include "runtime/threads/pool.h"

enum { DEFAULT_COUNT = 100, DEFAULT_SECONDS = 60 };

static int count_judged(const tn_campaign_result *result) {
  return result->models - result->verdicts[TN_INCONCLUSIVE];
}

static void print_text(const tn_campaign_result *result) {
  for (int k = 0; k < result->groups.count; k++) {
    const tn_finding_group *group = &result->groups.items[k];
    tn_print_name(stdout, group->culprit);
    printf("\nmodels:   %d, the first with --seed %" PRIu64 "\n", group->count, group->first_seed);
    tn_print_lines(stdout, group->story);
    if (group->folder) printf("folder:   %s\n", group->folder);
    printf("\n");
  }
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
  }
  tn_print_json(arena, json);
}

tn_exit tn_command_fuzz(tn_arena *arena, const tn_request *request) {
  if (request->only_generates && !request->output)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "--generate needs -o DIR");
  tn_campaign campaign = {.check = tn_check_options_of(arena, request, DEFAULT_SECONDS),
                          .count = request->count ? request->count : DEFAULT_COUNT,
                          .nodes = request->nodes,
                          .jobs = request->jobs ? request->jobs : tn_default_threads(),
                          .most_groups = request->stop_after,
                          .folder = request->output,
                          .only_generates = request->only_generates};
  campaign.check.cache = tn_kernel_cache_create(arena);
  tn_arena *bar = tn_arena_child(arena);
  campaign.check.report_progress = tn_open_progress(bar);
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
