// A range of characters becomes a few runs of ranges of bytes.
#include "frontend/ops/text/characters.h"

#include <stdlib.h>
#include <string.h>

tn_characters tn_unicode_class(tn_arena *arena, const char *name) {
  static const struct {
    const char *name;
    const char *ranges;
  } classes[] = {
      {"Any", "0-10ffff"},
#include "frontend/ops/text/unicode_classes.def"
  };
  tn_characters set = {0};
  for (int k = 0; k < TN_COUNT_OF(classes); k++)
    if (strcmp(classes[k].name, name) == 0)
      for (char *at = (char *)classes[k].ranges; *at;) {
        int64_t low = strtoll(at, &at, 16), high = *at == '-' ? strtoll(at + 1, &at, 16) : low;
        TN_PUSH(arena, set, (tn_range){low, high});
      }
  return set;
}

static int lowest_first(const void *left, const void *right) {
  const tn_range *a = left, *b = right;
  return (a->low > b->low) - (a->low < b->low);
}

tn_characters tn_characters_complement(tn_arena *arena, tn_characters set) {
  if (set.count) qsort(set.items, (size_t)set.count, sizeof *set.items, lowest_first);
  tn_characters gaps = {0};
  int64_t next = 0;
  for (int k = 0; k < set.count; k++) {
    if (next < set.items[k].low) TN_PUSH(arena, gaps, (tn_range){next, set.items[k].low - 1});
    if (next <= set.items[k].high) next = set.items[k].high + 1;
  }
  if (next <= TN_LAST_CHARACTER) TN_PUSH(arena, gaps, (tn_range){next, TN_LAST_CHARACTER});
  return gaps;
}

// The byte that has `later` more after it, of the `size` that encode a character.
static int encoded_byte(int64_t code, int size, int later) {
  if (size == 1) return (int)code;
  int64_t bits = code >> (6 * later);
  return (int)(later == size - 1 ? ((0xff00 >> size) & 0xff) | bits : 0x80 | (bits & 0x3f));
}

// Splits the range until each of its bytes varies independently of the others.
static void add_runs(tn_arena *arena, tn_choices *runs, int64_t low, int64_t high, int size) {
  if (low > high) return;
  for (int later = 1; later < size; later++) {
    int64_t tail = (INT64_C(1) << (6 * later)) - 1;
    bool is_whole = (low & tail) == 0 && (high & tail) == tail;
    if ((low | tail) == (high | tail) || is_whole) continue;
    int64_t cut = low & tail ? low | tail : (high & ~tail) - 1;
    add_runs(arena, runs, low, cut, size);
    add_runs(arena, runs, cut + 1, high, size);
    return;
  }
  tn_fragment run = {0};
  for (int later = size - 1; later >= 0; later--)
    TN_PUSH(arena, run,
            (tn_automaton_step){TN_STEP_BYTE, (uint8_t)encoded_byte(low, size, later),
                                .high = (uint8_t)encoded_byte(high, size, later)});
  TN_PUSH(arena, *runs, run);
}

tn_fragment tn_characters_fragment(tn_arena *arena, tn_characters set) {
  static const tn_range by_size[] = {
      [1] = {0, TN_LAST_ASCII}, {0x80, 0x7ff}, {0x800, 0xffff}, {0x10000, TN_LAST_CHARACTER}};
  tn_choices runs = {0};
  for (int k = 0; k < set.count; k++)
    for (int size = 1; size < TN_COUNT_OF(by_size); size++) {
      tn_range range = set.items[k], limits = by_size[size];
      add_runs(arena, &runs, range.low > limits.low ? range.low : limits.low,
               range.high < limits.high ? range.high : limits.high, size);
    }
  return tn_any_of(arena, runs);
}
