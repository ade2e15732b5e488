// cli/commands/bench.c: `tenon bench`. One call is tenon_run() on bound inputs.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/formats/json_output.h"
#include "cli/formats/trace.h"
#include "cli/generated_inputs.h"
#include "cli/session.h"
#include "cli/terminal/print.h"
#include "cli/terminal/progress.h"

// Without --runs, calls go on for about this long.
enum { WARM_UP_MS = 100, TIMED_MS = 1000, FEWEST_RUNS = 5, MOST_RUNS = 100000 };
enum { SHOWN_NODE_BYTES = 120, REDRAW_MS = 250 };

typedef struct timings {
  double *ms;  // Sorted.
  int count;
  double median;
} timings;

typedef struct profile {
  tn_site_profile *sites;  // Those that were called, slowest first.
  int count;
  int runs;
} profile;

// ---- Timing

static timings time_calls(const tn_session *session, int runs) {
  double start = tn_now_ms();
  do {
    tn_session_repeat(session);
  } while (tn_now_ms() - start < WARM_UP_MS);

  int most = runs ? runs : MOST_RUNS, fewest = runs ? runs : FEWEST_RUNS;
  timings t = {.ms = TN_NEW_ARRAY(session->arena, double, most)};
  tn_arena *bar = tn_arena_child(session->arena);
  tn_progress *report = tn_open_progress(bar);
  start = tn_now_ms();
  for (double now = start, drawn = start;
       t.count < fewest || (t.count < most && now - start < TIMED_MS);) {
    double before = now;
    tn_session_repeat(session);
    now = tn_now_ms();
    t.ms[t.count++] = now - before;
    if (!report || now - drawn < REDRAW_MS) continue;
    double by_runs = (double)t.count / fewest;
    report(NULL, "timing", runs ? by_runs : fmin(by_runs, (now - start) / TIMED_MS));
    now = drawn = tn_now_ms();
  }
  tn_arena_destroy(bar);
  t.median = tn_sort_for_median(t.ms, t.count);
  return t;
}

static int compare_sites(const void *a, const void *b) {
  const tn_site_profile *x = a, *y = b;
  return (x->nanoseconds < y->nanoseconds) - (x->nanoseconds > y->nanoseconds);
}

// In calls of its own, so that the clocks do not count toward the median.
static profile profile_calls(const tn_session *session, int runs) {
  tenon_error error;
  tn_session_require(session, tn_profile_start(session->context, &error), &error);
  for (int k = 0; k < runs; k++) tn_session_repeat(session);

  int count;
  const tn_site_profile *sites = tn_profile_sites(session->context, &count);
  profile p = {.sites = TN_NEW_ARRAY(session->arena, tn_site_profile, count), .runs = runs};
  for (int k = 0; k < count; k++) {
    if (sites[k].calls) p.sites[p.count++] = sites[k];
  }
  qsort(p.sites, (size_t)p.count, sizeof *p.sites, compare_sites);
  return p;
}

static double site_ms(profile p, int k) {
  return (double)p.sites[k].nanoseconds / 1e6 / p.runs;
}

static double billions_a_second(const tn_site_profile *site, double amount) {
  return site->nanoseconds ? amount / (double)site->nanoseconds : 0;
}

static double most_live_bytes(profile p) {
  int64_t most = 0;
  for (int k = 0; k < p.count; k++)
    if (p.sites[k].live_bytes > most) most = p.sites[k].live_bytes;
  return (double)most;
}

// ---- Reports

static void print_profile(tn_arena *arena, profile p) {
  double total = 0;
  int width = 0;
  for (int k = 0; k < p.count; k++) {
    total += site_ms(p, k);
    if ((int)strlen(p.sites[k].kernel) > width) width = (int)strlen(p.sites[k].kernel);
  }
  printf("\n%10s %6s %8s %7s  %-*s  %s\n", "ms", "share", "GFLOP/s", "GB/s", width, "kernel",
         "ONNX nodes");
  for (int k = 0; k < p.count; k++) {
    const char *nodes = p.sites[k].nodes;
    const char *cut =
        strlen(nodes) > SHOWN_NODE_BYTES ? strstr(nodes + SHOWN_NODE_BYTES, ", ") : NULL;
    if (cut) nodes = tn_arena_format(arena, "%.*s, ...", (int)(cut - nodes), nodes);
    printf("%10.4f %5.1f%% %8.1f %7.1f  ", site_ms(p, k),
           total > 0 ? 100 * site_ms(p, k) / total : 0,
           billions_a_second(&p.sites[k], p.sites[k].operations),
           billions_a_second(&p.sites[k], p.sites[k].bytes));
    tn_print_name(stdout, tn_arena_format(arena, "%-*s  %s", width, p.sites[k].kernel, nodes));
    printf("\n");
  }
  printf("%10.4f in %d kernels\n", total, p.count);
}

static void print_report(const tn_session *session, timings t, profile p) {
  for (int k = 0; k < session->inputs.count; k++) {
    if (!session->inputs.items[k].value) continue;
    tn_print_type(session->inputs.items[k].name, session->inputs.items[k].value);
    printf("\n");
  }
  if (session->compile_ms > 0) printf("compile  %.4g ms\n", session->compile_ms);
  printf("load     %.4g ms\n", session->load_ms);
  printf("median   %.4g ms (%.4g to %.4g; runs: %d, threads: %d)\n", t.median, t.ms[0],
         t.ms[t.count - 1], t.count, tenon_context_threads(session->context));
  if (p.runs) print_profile(session->arena, p);
}

static void print_json_report(const tn_session *session, timings t, profile p) {
  cJSON *report = tn_new_json_object(session->arena);
  cJSON_AddNumberToObject(report, "median_ms", t.median);
  cJSON_AddNumberToObject(report, "min_ms", t.ms[0]);
  cJSON_AddNumberToObject(report, "max_ms", t.ms[t.count - 1]);
  cJSON_AddNumberToObject(report, "load_ms", session->load_ms);
  if (session->compile_ms > 0) cJSON_AddNumberToObject(report, "compile_ms", session->compile_ms);
  cJSON_AddNumberToObject(report, "runs", t.count);
  cJSON_AddNumberToObject(report, "threads", tenon_context_threads(session->context));
  cJSON_AddNumberToObject(report, "workspace_bytes", (double)tn_workspace_bytes(session->context));
  if (p.runs) cJSON_AddNumberToObject(report, "live_bytes", most_live_bytes(p));
  cJSON *sites = p.runs ? cJSON_AddArrayToObject(report, "profile") : NULL;
  for (int k = 0; sites && k < p.count; k++) {
    cJSON *site = tn_append_json_object(sites);
    cJSON_AddStringToObject(site, "kernel", p.sites[k].kernel);
    cJSON_AddStringToObject(site, "nodes", p.sites[k].nodes);
    cJSON_AddNumberToObject(site, "ms", site_ms(p, k));
    cJSON_AddNumberToObject(site, "operations", p.sites[k].operations / p.runs);
    cJSON_AddNumberToObject(site, "bytes", p.sites[k].bytes / p.runs);
    cJSON_AddNumberToObject(site, "weight_bytes", p.sites[k].weight_bytes / p.runs);
  }
  tn_print_json(session->arena, report);
}

tn_exit tn_command_bench(tn_arena *arena, const tn_request *request) {
  tn_session session = tn_session_open(arena, request);
  tn_complete_inputs(&session, &(tn_input_sizes){"--dim", request->dims, .others = request->size});
  tn_session_start(&session, request);

  timings t = time_calls(&session, request->runs);
  profile p = request->profile ? profile_calls(&session, t.count) : (profile){0};
  if (request->trace) tn_write_trace(&session, t.count, request->trace);
  (request->json ? print_json_report : print_report)(&session, t, p);
  return TN_EXIT_SUCCESS;
}
