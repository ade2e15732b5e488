#include "base/text/suggest.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text/text.h"

enum { LONGEST_NAME = 128, MOST_LISTED = 20 };

static int least(int a, int b) {
  return a < b ? a : b;
}

static int same(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Letters added, dropped, changed or swapped with a neighbour, whatever their case.
static int distance(const char *a, int a_length, const char *b, int b_length) {
  int rows[3][LONGEST_NAME + 1] = {0};
  for (int j = 0; j <= b_length; j++) rows[0][j] = j;
  for (int i = 1; i <= a_length; i++) {
    int *row = rows[i % 3], *above = rows[(i + 2) % 3], *second_above = rows[(i + 1) % 3];
    row[0] = i;
    for (int j = 1; j <= b_length; j++) {
      row[j] = least(least(row[j - 1], above[j]) + 1, above[j - 1] + !same(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
        row[j] = least(row[j], second_above[j - 2] + 1);
    }
  }
  return rows[a_length % 3][b_length];
}

const char *tn_nearest(const char *typed, tn_candidates candidates) {
  int length = (int)strnlen(typed, LONGEST_NAME + 1), letters = length - (int)strspn(typed, "-");
  if (length > LONGEST_NAME) return NULL;
  const char *nearest = NULL, *longer = NULL;
  int best = (letters / 3) + 1, longer_count = 0;
  for (int k = 0; k < candidates.count; k++) {
    const char *name = candidates.items[k];
    int name_length = (int)strnlen(name, LONGEST_NAME + 1);
    if (name_length > LONGEST_NAME) continue;
    if (letters > 1 && strncasecmp(name, typed, (size_t)length) == 0) longer = name, longer_count++;
    int slips = distance(typed, length, name, name_length);
    if (slips < best) nearest = name, best = slips;
  }
  return longer_count == 1 && (!nearest || best > 1) ? longer : nearest;
}

const char *tn_offer(tn_arena *arena, const char *typed, tn_candidates candidates,
                     const char *nothing) {
  tn_text text = {.arena = arena};
  const char *nearest = tn_nearest(typed, candidates);
  if (nearest) tn_text_printf(&text, "did you mean '%s'? ", nearest);
  tn_text_printf(&text, "%s model has %s", nearest ? "The" : "the",
                 candidates.count ? "" : nothing);
  for (int k = 0; k < candidates.count && k < MOST_LISTED; k++)
    tn_text_printf(&text, "%s'%s'", k ? ", " : "", candidates.items[k]);
  if (candidates.count > MOST_LISTED)
    tn_text_printf(&text, " and %d more", candidates.count - MOST_LISTED);
  return tn_text_string(&text);
}
