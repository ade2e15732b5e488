// Reading a request: wishes between semicolons, each of words between spaces or commas.
#include "plan/planner.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "plan/measured.h"

static const char *value_of(const char *word, const char *key) {
  size_t length = strlen(key);
  return !strncmp(word, key, length) && word[length] == '=' ? word + length + 1 : NULL;
}

static void draw_at_random(tn_planner *planner, const char *seed) {
  enum { MOST_HALVINGS = 12 };
  char *end;
  planner->is_random = true;
  planner->seed = strtoull(seed, &end, 10);
  if (end == seed || *end)
    tn_raise(planner->graph->diag, TN_INVALID, "--plan: the seed '%s' is not a number", seed);
  planner->shrink = 1 << (tn_random_mix(planner->seed, 0) % (MOST_HALVINGS + 1));
}

static void add_wish(tn_planner *planner, const char *text) {
  tn_arena *arena = planner->graph->arena;
  if (tn_read_preference(planner, text)) return;
  tn_wish wish = {.text = text};
  char *rest = tn_arena_format(arena, "%s", text);
  for (const char *word; (word = strtok_r(rest, ", ", &rest));) {
    if (value_of(word, "random")) {
      draw_at_random(planner, value_of(word, "random"));
    } else if (value_of(word, "node")) {
      wish.node = value_of(word, "node");
    } else {
      TN_PUSH(arena, wish.words, word);
    }
  }
  if (wish.words.count || wish.node) TN_PUSH(arena, planner->wishes, wish);
}

tn_planner *tn_planner_create(tn_graph *graph, tn_machine machine, const char *request) {
  tn_planner *planner = TN_NEW(graph->arena, tn_planner);
  *planner = (tn_planner){graph,
                          machine,
                          TN_USUAL,
                          .shrink = 1,
                          .preferences.arena = graph->arena,
                          .site = -1,
                          .convolutions.arena = graph->arena};
  for (char *rest = request ? tn_arena_format(graph->arena, "%s", request) : NULL; rest;)
    add_wish(planner, strsep(&rest, ";"));
  return planner;
}

void tn_planner_finish(const tn_planner *planner) {
  for (int k = 0; k < planner->wishes.count; k++)
    if (!planner->wishes.items[k].was_met)
      tn_raise(planner->graph->diag, TN_INVALID,
               "no kernel has a legal plan that fits '%s'; --emit plan lists some",
               planner->wishes.items[k].text);
}
