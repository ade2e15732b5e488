// The seeded choices that recipes make.
#include <string.h>

#include "base/random.h"
#include "check/fuzz/recipe.h"

int tn_draw(tn_generator *g, int low, int high) {
  tn_insist(g, low <= high);
  return low + (int)(tn_random_mix(g->key, g->draws++) % (uint64_t)(high - low + 1));
}

static int count_words(const char *words) {
  int count = 0;
  for (const char *c = words; *c; c++) count += *c != ' ' && (c == words || c[-1] == ' ');
  return count;
}

const char *tn_draw_word(tn_generator *g, const char *words) {
  char *rest = TN_SPELL(g, "%s", words);
  for (int skipped = tn_draw(g, 1, count_words(words)); skipped > 1; skipped--)
    strtok_r(rest, " ", &rest);
  return strtok_r(rest, " ", &rest);
}

tn_dtype tn_draw_dtype(tn_generator *g, unsigned types) {
  if (types & TN_ONLY(F32) && tn_draw(g, 0, 2)) return TN_F32;
  for (int skipped = tn_draw(g, 1, __builtin_popcount(types)); skipped > 1; skipped--)
    types &= types - 1;
  return (tn_dtype)__builtin_ctz(types);
}

static const char *spell_list(tn_generator *g, const int *items, int count) {
  tn_text text = {.arena = g->draft.arena};
  for (int k = 0; k < count; k++) tn_text_printf(&text, "%s%d", k ? "," : "", items[k]);
  return TN_SPELL(g, "[%s]", tn_text_string(&text));
}

const char *tn_draw_list(tn_generator *g, int count, int low, int high) {
  int items[2 * TN_MAX_RANK];
  for (int k = 0; k < count; k++) items[k] = tn_draw(g, low, high);
  return spell_list(g, items, count);
}

const char *tn_draw_permutation(tn_generator *g, int rank) {
  int items[TN_MAX_RANK] = {0};
  for (int k = 0; k < rank; k++) {
    int other = tn_draw(g, 0, k);
    items[k] = items[other];
    items[other] = k;
  }
  return spell_list(g, items, rank);
}

int tn_draw_axis(tn_generator *g, int rank) {
  return tn_draw(g, -rank, rank - 1);
}

void tn_insist(tn_generator *g, bool condition) {
  if (!condition) tn_raise(tn_arena_diag(g->draft.arena), TN_INVALID, "the recipe does not apply");
}
