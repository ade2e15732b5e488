// The choice itself. One general plan serves every size, and is the one that loses least at the
// usual and the large sizes. Plans for special sizes are added where they save enough.
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "plan/measured.h"
#include "plan/report.h"

// A random choice leaves out what would take so many times as long as the best, and longer.
enum { HOPELESS = 64, QUICK_CYCLES = 1 << 24 };

typedef struct chooser {
  tn_planner *planner;
  const tn_node *subject;
  const tn_candidate *candidates;
  int count;
  bool *is_eligible;
  bool is_forced[2];  // Among the general plans, and among the special.
} chooser;

// ---- Wishes

static bool comes_from(const tn_node *node, const char *name) {
  if (node->origin && !strcmp(node->origin->name, name)) return true;
  for (int n = 0; tn_node_kind(node) == TN_KERNEL && n < node->regions[0]->nodes.count; n++)
    if (comes_from(node->regions[0]->nodes.items[n], name)) return true;
  return false;
}

static bool has_word(const char *name, const char *word) {
  size_t length = strlen(word);
  for (const char *at = name; (at = strstr(at, word)); at++)
    if ((at == name || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
  return false;
}

static bool fits(const chooser *c, const tn_wish *wish, int k) {
  for (int w = 0; w < wish->words.count; w++)
    if (!has_word(c->candidates[k].name, wish->words.items[w])) return false;
  return c->is_eligible[k];
}

// A wish that only special plans fit leaves the general one free.
static void grant(chooser *c, tn_wish *wish) {
  if (wish->node && !comes_from(c->subject, wish->node)) return;
  bool found[2] = {false, false};
  for (int k = 0; k < c->count; k++) found[c->candidates[k].when != NULL] |= fits(c, wish, k);
  for (int k = 0; k < c->count; k++)
    if (found[0] || (found[1] && c->candidates[k].when)) c->is_eligible[k] = fits(c, wish, k);
  wish->was_met |= found[0] || found[1];
  c->is_forced[0] |= found[0];
  c->is_forced[1] |= found[1] && !found[0];
}

// ---- By cost

// Infinite where the candidate does not serve.
static double cycles_of(const chooser *c, int k, tn_scenario scenario) {
  const tn_candidate *candidate = &c->candidates[k];
  c->planner->scenario = scenario;
  if (!c->is_eligible[k] || (candidate->when && tn_likely(c->planner, candidate->when) == 0))
    return INFINITY;
  return fmax(1, tn_total(candidate->cycles[scenario]));
}

// -1 if none serves.
static int quickest(const chooser *c, tn_scenario scenario, bool is_special) {
  int best = -1;
  double least = INFINITY;
  for (int k = 0; k < c->count; k++) {
    if ((c->candidates[k].when != NULL) != is_special) continue;
    double cycles = cycles_of(c, k, scenario);
    if (cycles < least) best = k, least = cycles;
  }
  return best;
}

static double with_margin(const chooser *c, int special, tn_scenario scenario) {
  if (special < 0) return INFINITY;
  return cycles_of(c, special, scenario) * (1 + tn_percent(TN_EXTRA_PLAN_GAIN));
}

static int choose_general(const chooser *c) {
  static const double weights[TN_SCENARIOS] = {[TN_USUAL] = TN_USUAL_WEIGHT, [TN_LARGE] = 1};
  double by_special[TN_SCENARIOS], by_general[TN_SCENARIOS], least = INFINITY;
  for (tn_scenario s = TN_USUAL; s < TN_SCENARIOS; s++) {
    by_special[s] = with_margin(c, quickest(c, s, true), s);
    by_general[s] = cycles_of(c, quickest(c, s, false), s);
  }
  int best = quickest(c, TN_LARGE, false);
  for (int k = 0; k < c->count && by_special[TN_LARGE] >= by_general[TN_LARGE]; k++) {
    if (c->candidates[k].when || !c->is_eligible[k]) continue;
    double loss = 0;
    for (tn_scenario s = TN_USUAL; s < TN_SCENARIOS; s++)
      loss += weights[s] * fmin(cycles_of(c, k, s), by_special[s]) / by_general[s];
    if (loss < least) best = k, least = loss;
  }
  return best;
}

static tn_choice choose_by_cost(const chooser *c) {
  tn_choice choice = {0};
  int general = choose_general(c);
  for (tn_scenario s = 0; s < TN_SCENARIOS && choice.count < TN_MOST_PLANS - 1; s++) {
    int special = quickest(c, s, true);
    bool is_taken = special < 0;
    for (int k = 0; k < choice.count; k++) is_taken |= isfinite(cycles_of(c, choice.items[k], s));
    if (!is_taken && (c->is_forced[1] || with_margin(c, special, s) < cycles_of(c, general, s)))
      choice.items[choice.count++] = special;
  }
  choice.items[choice.count++] = general;
  return choice;
}

// ---- At random

// It goes by the ONNX node, so that it stays the same while a model is reduced. -1 if there is
// none.
static int draw(const chooser *c, bool is_special) {
  double limit =
      fmax(QUICK_CYCLES, HOPELESS * cycles_of(c, quickest(c, TN_USUAL, false), TN_USUAL));
  uint64_t key = tn_random_mix(c->planner->seed, c->subject->op);
  for (const char *name = c->subject->origin ? c->subject->origin->name : ""; *name; name++)
    key = tn_random_mix(key, (uint64_t)*name);
  int drawn = -1;
  uint64_t highest = 0;
  for (int k = 0; k < c->count; k++) {
    const tn_candidate *candidate = &c->candidates[k];
    uint64_t lot = tn_random_mix(key, (uint64_t)k);
    if (!c->is_eligible[k] || (candidate->when != NULL) != is_special || lot < highest ||
        (!is_special && tn_total(candidate->cycles[TN_USUAL]) > limit))
      continue;
    drawn = k;
    highest = lot;
  }
  return drawn;
}

static tn_choice choose_at_random(const chooser *c) {
  int special = draw(c, true), general = draw(c, false);
  return special >= 0 && (special + general) % 2 ? (tn_choice){{special, general}, 2}
                                                 : (tn_choice){{general}, 1};
}

tn_choice tn_choose(tn_planner *planner, const tn_node *subject, const tn_candidate *candidates,
                    int count) {
  tn_arena *scratch = tn_arena_child(planner->graph->arena);
  tn_scenario scenario = planner->scenario;
  chooser c = {planner, subject, candidates, count,
               .is_eligible = TN_NEW_ARRAY(scratch, bool, count)};
  for (int k = 0; k < count; k++) c.is_eligible[k] = true;
  for (int k = 0; k < planner->wishes.count; k++) grant(&c, &planner->wishes.items[k]);
  tn_choice choice = planner->is_random ? choose_at_random(&c) : choose_by_cost(&c);
  bool is_forced = c.is_forced[0] || c.is_forced[1], is_measured = false;
  if (!planner->is_random && !is_forced)
    choice = tn_apply_preference(planner, subject, candidates, count, choice, &is_measured);
  const char *how = planner->is_random ? "drawn"
                    : is_forced        ? "forced"
                    : is_measured      ? "timed"
                                       : "chosen";
  if (planner->log) tn_report_choice(planner, subject, candidates, count, choice, how);
  planner->scenario = scenario;
  tn_arena_destroy(scratch);
  return choice;
}

double tn_imbalance(double tasks, double cycles) {
  if (cycles < TN_LEAST_SHARED_CYCLES) return 0;
  return fmax(0, TN_LEAST_TASKS - tasks) * tn_percent(TN_MISSING_TASK_LOSS);
}
