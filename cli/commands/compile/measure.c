// Plans are timed where they run, in the whole model, with its caches as they really are. A trial
// compiles the model with another plan for every choice at once, and the profile tells each one's
// gain. So the number of trials does not grow with the model.
//
// The passes' choices come first, since they decide which kernels there are. Each round ends by
// timing its winners together, and drops those whose gain was luck.
#include "cli/commands/compile/measure.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "cli/commands/compile/groups.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/terminal.h"
#include "driver/plans_file.h"

enum { DEFAULT_BUDGET_S = 60, TRIAL_MS = 250, CONFIRMING_MS = 600 };
static const double least_gain = 0.03;    // Of a choice's own time.
static const double least_share = 0.002;  // Of a call's time, for a choice to be worth trying.
static const double passes_share = 0.4;   // Of the budget.

// All the choices that have one fingerprint.
typedef struct contest {
  const tn_noted_choice *choice;
  tn_text places;
  int tried;         // Of choice->others.
  const char *plan;  // In the build at hand; NULL for the default.
  const char *best;
  double best_ms[2];  // Without that, and with it.
} contest;

typedef struct measuring {
  tn_arena *arena;
  const tn_request *request;
  tn_progress *report;
  double start_ms, budget_ms;
  double trial_ms;  // How long the last one took.
  tn_build *first;  // With the default plans.
  tn_build *best;
  tn_text preferences, lines;  // Of the winners so far.
  int tried, differed, kept;

  // Of the round.
  bool by_site;
  TN_LIST(contest *) contests;
} measuring;

static void show_progress(const measuring *m) {
  if (m->report) m->report(NULL, "measuring", fmin(1, (tn_now_ms() - m->start_ms) / m->budget_ms));
}

// ---- Contests

// A kernel of stages plans those for each of its own candidates, and its own choice comes last.
static bool is_in_force(const tn_choice_notes *notes, int k) {
  const tn_noted_choice *choice = &notes->choices.items[k], *last = choice;
  while (last + 1 < notes->choices.items + notes->choices.count && last[1].site == choice->site)
    last++;
  return choice->site < 0 || strstr(last->taken, choice->taken);
}

static void list_contests(measuring *m) {
  const tn_choice_notes *notes = &m->best->notes;
  tn_map known = {.arena = m->arena};
  m->contests.count = 0;
  for (int k = notes->choices.count - 1; k >= 0; k--) {
    const tn_noted_choice *choice = &notes->choices.items[k];
    if ((choice->site >= 0) != m->by_site || !choice->others.count || !is_in_force(notes, k))
      continue;
    void **place = tn_map_place(&known, &choice->fingerprint, sizeof choice->fingerprint);
    if (!*place) {
      *place =
          tn_arena_copy(m->arena, &(contest){choice, .places.arena = m->arena}, sizeof(contest));
      TN_PUSH(m->arena, m->contests, *place);
    }
    tn_text *places = &((contest *)*place)->places;
    tn_text_printf(places, "%s%s", places->size ? ", " : "",
                   tn_place_of(m->arena, m->by_site, choice));
  }
}

static tn_group *group_of(tn_groups *groups, const contest *c) {
  return tn_join_places(groups, tn_text_string(&c->places));
}

// Gives a plan to at most so many contests, and to one in each group: the one that has tried least.
static int choose_plans(measuring *m, int most) {
  tn_arena *scratch = tn_arena_child(m->arena);
  tn_groups groups = tn_group_sites(scratch, m->by_site, m->best, m->best);
  for (int k = 0; k < m->contests.count; k++) {
    m->contests.items[k]->plan = NULL;
    group_of(&groups, m->contests.items[k]);
  }
  int count = 0;
  for (int tried = 0; tried < TN_MOST_MEASURED_PLANS; tried++) {
    for (int k = 0; k < m->contests.count && count < most; k++) {
      contest *c = m->contests.items[k];
      if (c->tried != tried || tried == c->choice->others.count) continue;
      tn_group *group = group_of(&groups, c);
      if (group->is_claimed || group->ms[0] <= least_share * m->best->call_ms) continue;
      group->is_claimed = true;
      c->plan = c->choice->others.items[tried];
      count++;
    }
  }
  tn_arena_destroy(scratch);
  return count;
}

static void add_plans(const measuring *m, tn_text *preferences) {
  for (int k = 0; k < m->contests.count; k++) {
    const contest *c = m->contests.items[k];
    if (!c->plan) continue;
    tn_text_printf(preferences, ";");
    tn_print_preference(preferences, c->choice->fingerprint, c->plan);
  }
}

static tn_build *build_with_plans(measuring *m) {
  tn_text preferences = {.arena = m->arena};
  tn_text_printf(&preferences, "%s", tn_text_string(&m->preferences));
  add_plans(m, &preferences);
  tn_build *build = tn_make_build(m->arena, m->request, tn_text_string(&preferences), m->first);
  show_progress(m);
  return build;
}

// One choice may take another away, as an algorithm does the stages that it rules out.
static bool has_taken(const tn_build *build, const contest *c) {
  for (int k = 0; k < build->notes.choices.count; k++) {
    const tn_noted_choice *choice = &build->notes.choices.items[k];
    if (choice->fingerprint == c->choice->fingerprint) return !strcmp(choice->taken, c->plan);
  }
  return false;
}

// A plan becomes its contest's best if it saves `gain` of its group's time, and more than any
// other.
static void judge(measuring *m, tn_build *build, double ms, double gain) {
  tn_time_builds(m->best, build, ms);
  tn_groups groups = tn_group_sites(build->session.arena, m->by_site, m->best, build);
  for (int k = 0; k < m->contests.count; k++)
    if (m->contests.items[k]->plan) group_of(&groups, m->contests.items[k]);
  for (int k = 0; k < m->contests.count; k++) {
    contest *c = m->contests.items[k];
    if (!c->plan || !has_taken(build, c)) continue;
    const double *times = group_of(&groups, c)->ms;
    if (times[1] >= times[0] * (1 - gain) ||
        (c->best && times[1] * c->best_ms[0] >= c->best_ms[1] * times[0]))
      continue;
    c->best = c->plan;
    memcpy(c->best_ms, times, sizeof c->best_ms);
  }
  show_progress(m);
}

// ---- Rounds

// Time is kept back for confirming, and for the compile that follows.
static bool has_time(const measuring *m, double share) {
  enum { TRIALS_AHEAD = 3 };
  double left = (m->budget_ms * share) - (tn_now_ms() - m->start_ms);
  return left > (TRIALS_AHEAD * m->trial_ms) + CONFIRMING_MS;
}

// Where a trial's outputs differ, the next tries half of its plans, down to the one that is at
// fault.
static void run_trials(measuring *m, double share) {
  for (int most = INT_MAX, count; has_time(m, share) && (count = choose_plans(m, most));) {
    double start = tn_now_ms();
    tn_build *build = build_with_plans(m);
    bool agrees = tn_builds_agree(m->first, build);
    if (agrees) judge(m, build, TRIAL_MS, least_gain);
    tn_arena_destroy(build->session.arena);
    m->trial_ms = tn_now_ms() - start;
    most = agrees || count == 1 ? INT_MAX : count / 2;
    if (!agrees && count > 1) continue;
    for (int k = 0; k < m->contests.count; k++)
      m->contests.items[k]->tried += m->contests.items[k]->plan != NULL;
    m->tried += count;
    m->differed += !agrees;
  }
}

// Makes each contest's best its plan. Returns how many have one.
static int take_winners(measuring *m) {
  int count = 0;
  for (int k = 0; k < m->contests.count; k++) {
    contest *c = m->contests.items[k];
    c->plan = c->best;
    c->best = NULL;
    count += c->plan != NULL;
  }
  return count;
}

static void keep_winners(measuring *m, tn_build *build) {
  add_plans(m, &m->preferences);
  for (int k = 0; k < m->contests.count; k++) {
    const contest *c = m->contests.items[k];
    if (!c->plan) continue;
    tn_print_preference(&m->lines, c->choice->fingerprint, c->plan);
    tn_text_printf(&m->lines, "  # ");
    tn_text_quote(&m->lines, c->choice->node);
    tn_text_printf(&m->lines, ": %.3g ms, and %.3g with %s\n", c->best_ms[1], c->best_ms[0],
                   c->choice->taken);
    m->kept++;
  }
  tn_arena_destroy(m->best->session.arena);
  m->best = build;
}

static void confirm_winners(measuring *m) {
  int count = take_winners(m);
  if (!count) return;
  tn_build *build = build_with_plans(m);
  judge(m, build, CONFIRMING_MS, least_gain / 2);
  int confirmed = take_winners(m);
  if (confirmed && confirmed < count) {
    tn_arena_destroy(build->session.arena);
    build = build_with_plans(m);
    tn_time_builds(m->best, build, CONFIRMING_MS);
  }
  if (confirmed && tn_builds_agree(m->first, build) && build->call_ms < m->best->call_ms) {
    keep_winners(m, build);
  } else {
    tn_arena_destroy(build->session.arena);
  }
}

static void run_round(measuring *m, bool by_site, double share) {
  m->by_site = by_site;
  list_contests(m);
  run_trials(m, share);
  confirm_winners(m);
}

// ---- The whole

static const char *summary_of(const measuring *m) {
  tn_text text = {.arena = m->arena};
  const tn_named_sizes *sizes = &m->first->notes.timed_sizes;
  tn_map seen = {.arena = m->arena};
  tn_text_printf(&text, "%.4g ms a call, and %.4g ms with the default plans, at threads=%d",
                 m->best->call_ms, m->first->call_ms,
                 tenon_context_threads(m->first->session.context));
  for (const tn_named_size *size = sizes->items; size < sizes->items + sizes->count; size++) {
    if (tn_map_find(&seen, size->name)) continue;
    tn_map_set(&seen, size->name, size);
    tn_text_printf(&text, " ");
    tn_text_quote(&text, size->name);
    tn_text_printf(&text, "=%lld", (long long)size->size);
  }
  return tn_text_string(&text);
}

void tn_measure_plans(tn_arena *arena, const tn_request *request) {
  if (tn_choose_targets(arena, &request->compile).count > 1)
    tn_raise(tn_arena_diag(arena), TN_INVALID,
             "--measure times one target; its plans then serve that target among several too");
  const char *path = tn_plans_path(arena, request->model, request->plans);
  tn_reserve_plans(arena, path);
  tn_arena *work = tn_arena_child(arena), *bar = tn_arena_child(arena);
  measuring m = {work,
                 request,
                 tn_open_progress(bar),
                 tn_now_ms(),
                 1e3 * (request->budget ? request->budget : DEFAULT_BUDGET_S),
                 .preferences.arena = work,
                 .lines.arena = work};
  show_progress(&m);
  m.first = tn_make_build(work, request, "", NULL);
  // The planner now knows the sizes, and so which of a kernel's plans they take.
  m.best = tn_make_build(work, request, "", m.first);
  tn_time_builds(m.first, m.best, 0);
  m.trial_ms = (tn_now_ms() - m.start_ms) / 2;
  run_round(&m, false, passes_share);
  run_round(&m, true, 1);
  tn_time_builds(m.first, m.best, TRIAL_MS);
  if (!m.kept) m.best = m.first;

  const char *summary = summary_of(&m);
  tn_write_plans(work, path, tn_arena_format(work, "# %s\n%s", summary, tn_text_string(&m.lines)));
  tn_arena_destroy(bar);
  tn_print_notice("measured", summary);
  tn_print_notice("plans",
                  tn_arena_format(work, "%d tried, %d refused for other outputs, %d kept in %s",
                                  m.tried, m.differed, m.kept, path));
  tn_arena_destroy(work);
}
