#include "plan/measured.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"

static const char keyword[] = "choice=";

void tn_start_noting(tn_planner *planner, tn_choice_notes *notes) {
  const tn_region *main = planner->graph->main;
  planner->notes = notes;
  planner->scenario = TN_USUAL;
  for (int k = 0; k < main->binds.count; k++) {
    const tn_dim *symbol = main->binds.items[k];
    tn_named_size usual = {tn_arena_format(notes->arena, "%s", symbol->name),
                           (int64_t)tn_likely(planner, symbol)};
    TN_PUSH(notes->arena, notes->usual_sizes, usual);
  }
}

// ---- Preferences

void tn_print_preference(tn_text *text, uint64_t fingerprint, const char *plan) {
  tn_text_printf(text, "%s%016" PRIx64 " %s", keyword, fingerprint, plan);
}

bool tn_read_preference(tn_planner *planner, const char *part) {
  if (strncmp(part, keyword, strlen(keyword)) != 0) return false;
  char *plan;
  uint64_t fingerprint = strtoull(part + strlen(keyword), &plan, 16);
  *tn_map_place(&planner->preferences, &fingerprint, sizeof fingerprint) = plan + strspn(plan, " ");
  return true;
}

typedef struct options {
  tn_planner *planner;
  tn_arena *arena;
  const tn_candidate *candidates;
  int count;
} options;

static const char *name_of(tn_arena *arena, const tn_candidate *candidate) {
  return tn_arena_format(arena, "%s%s", candidate->when ? "special " : "", candidate->name);
}

static uint64_t mix_text(uint64_t key, const char *text) {
  while (*text) key = tn_random_mix(key, (unsigned char)*text++);
  return key;
}

uint64_t tn_fingerprint(const tn_node *subject, const tn_candidate *candidates, int count) {
  const tn_value *result = tn_node_result(subject);
  uint64_t key = mix_text(0, tn_type_string(result->region->graph, &result->type));
  for (const tn_candidate *each = candidates; each < candidates + count; each++) {
    key = mix_text(key, each->name);
    for (int s = 0; s < TN_SCENARIOS; s++)
      key = tn_random_mix(key, (uint64_t)fmax(0, fmin(tn_total(each->cycles[s]), 0x1p62)));
  }
  return key;
}

// A plan for special sizes goes first, in the place of any for the same sizes.
static tn_choice with_plan(const options *o, tn_choice old, int plan) {
  const tn_dim *when = o->candidates[plan].when;
  if (!when) {
    old.items[old.count - 1] = plan;
    return old;
  }
  tn_choice choice = {{plan}, 1};
  for (int k = 0; k < old.count - 1 && choice.count < TN_MOST_PLANS - 1; k++)
    if (o->candidates[old.items[k]].when != when) choice.items[choice.count++] = old.items[k];
  choice.items[choice.count++] = old.items[old.count - 1];
  return choice;
}

// ---- Notes

// What the data decides has its usual size.
static bool serves_timed_sizes(const options *o, int k) {
  const tn_dim *when = o->candidates[k].when;
  if (!when) return true;
  tn_planner *planner = o->planner;
  tn_likely(planner, when);  // Gives every symbol its sizes.
  int64_t *values = tn_arena_copy(o->arena, planner->sizes.values[TN_USUAL],
                                  (size_t)planner->sizes.count * sizeof *values);
  const tn_named_sizes *timed = &planner->notes->timed_sizes;
  for (int n = 0; n < timed->count; n++) {
    const tn_dim *symbol = tn_dims_find_symbol(planner->graph->dims, timed->items[n].name);
    if (symbol) values[symbol->value] = timed->items[n].size;
  }
  int64_t holds;
  return tn_dim_evaluate(when, values, NULL, &holds) && holds;
}

// Its estimate over that of the plan that was taken, at the sizes that favour it most. Infinite for
// one that would not run, or that would cost other sizes than the timed ones too much.
static double odds_against(const options *o, int k, int taken) {
  const tn_candidate *own = &o->candidates[k], *other = &o->candidates[taken];
  if (k == taken || (other->when && !own->when) || !serves_timed_sizes(o, k)) return INFINITY;
  double least = INFINITY;
  for (tn_scenario s = 0; s < TN_SCENARIOS; s++) {
    double ratio = fmax(1, tn_total(own->cycles[s])) / fmax(1, tn_total(other->cycles[s]));
    if (!own->when && s != TN_SMALL && ratio > tn_percent(TN_MOST_MEASURED_ESTIMATE))
      return INFINITY;
    if (s == TN_SMALL ? own->when != NULL : !own->when) least = fmin(least, ratio);
  }
  return least;
}

static void list_others(const options *o, int taken, tn_noted_choice *noted) {
  tn_arena *arena = o->planner->notes->arena;
  double *odds = TN_NEW_ARRAY(o->arena, double, o->count);
  for (int k = 0; k < o->count; k++) odds[k] = odds_against(o, k, taken);
  while (noted->others.count < TN_MOST_MEASURED_PLANS) {
    int next = 0;
    for (int k = 1; k < o->count; k++)
      if (odds[k] < odds[next]) next = k;
    if (isinf(odds[next])) return;
    odds[next] = INFINITY;
    const char *name = name_of(arena, &o->candidates[next]);
    bool is_new = strcmp(name, noted->taken) != 0;
    for (int k = 0; k < noted->others.count; k++)
      is_new &= strcmp(name, noted->others.items[k]) != 0;
    if (is_new) TN_PUSH(arena, noted->others, name);
  }
}

static void note(const options *o, const tn_node *subject, uint64_t fingerprint, tn_choice choice) {
  tn_choice_notes *notes = o->planner->notes;
  int first = 0;
  while (!serves_timed_sizes(o, choice.items[first])) first++;
  tn_noted_choice noted = {
      fingerprint,
      tn_arena_format(notes->arena, "%s", subject->origin ? subject->origin->name : ""),
      o->planner->site, .taken = name_of(notes->arena, &o->candidates[choice.items[first]])};
  list_others(o, choice.items[first], &noted);
  TN_PUSH(notes->arena, notes->choices, noted);
}

tn_choice tn_apply_preference(tn_planner *planner, const tn_node *subject,
                              const tn_candidate *candidates, int count, tn_choice choice,
                              bool *is_measured) {
  if (!planner->notes && !planner->preferences.count) return choice;
  options o = {planner, tn_arena_child(planner->graph->arena), candidates, count};
  uint64_t fingerprint = tn_fingerprint(subject, candidates, count);
  const char *preferred = tn_map_get(&planner->preferences, &fingerprint, sizeof fingerprint);
  for (int k = 0; preferred && k < count && !*is_measured; k++) {
    *is_measured = strcmp(name_of(o.arena, &candidates[k]), preferred) == 0;
    if (*is_measured) choice = with_plan(&o, choice, k);
  }
  if (planner->notes) note(&o, subject, fingerprint, choice);
  tn_arena_destroy(o.arena);
  return choice;
}
