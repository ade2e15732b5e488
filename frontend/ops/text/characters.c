// ASCII becomes one bracket expression, and each other range a few runs of ranges of bytes.
#include "frontend/ops/text/characters.h"

#include <stdlib.h>
#include <string.h>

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

// A pattern cannot hold a NUL, so a set that has it is written as all but the other bytes.
static void print_ascii(tn_text *text, const bool *has) {
  bool negated = has[0];
  tn_text_printf(text, "[%s", negated ? "^\x80-\xff" : "");
  for (int c = 1; c <= TN_LAST_ASCII; c++)
    if (has[c] != negated) tn_text_printf(text, strchr("[]^-", c) ? "[.%c.]" : "%c", c);
  tn_text_printf(text, "]");
}

// The byte that has `later` more after it, of the `size` that encode a character.
static int encoded_byte(int64_t code, int size, int later) {
  int64_t bits = code >> (6 * later);
  return (int)(later == size - 1 ? ((0xff00 >> size) & 0xff) | bits : 0x80 | (bits & 0x3f));
}

// Splits the range until each of its bytes varies independently of the others.
static void print_range(tn_text *text, int64_t low, int64_t high, int size) {
  if (low > high) return;
  for (int later = 1; later < size; later++) {
    int64_t tail = (INT64_C(1) << (6 * later)) - 1;
    bool is_whole = (low & tail) == 0 && (high & tail) == tail;
    if ((low | tail) == (high | tail) || is_whole) continue;
    int64_t cut = low & tail ? low | tail : (high & ~tail) - 1;
    print_range(text, low, cut, size);
    print_range(text, cut + 1, high, size);
    return;
  }
  tn_text_printf(text, "|");
  for (int later = size - 1; later >= 0; later--)
    tn_text_printf(text, "[%c-%c]", encoded_byte(low, size, later),
                   encoded_byte(high, size, later));
}

void tn_characters_print(tn_text *text, tn_characters set) {
  static const tn_range by_size[] = {
      [2] = {0x80, 0x7ff}, {0x800, 0xffff}, {0x10000, TN_LAST_CHARACTER}};
  bool has[TN_LAST_ASCII + 1] = {0};
  tn_text choices = {.arena = text->arena};
  for (const tn_range *range = set.items; range < set.items + set.count; range++) {
    for (int64_t c = range->low; c <= range->high && c <= TN_LAST_ASCII; c++) has[c] = true;
    for (int size = 2; size < TN_COUNT_OF(by_size); size++)
      print_range(&choices, range->low > by_size[size].low ? range->low : by_size[size].low,
                  range->high < by_size[size].high ? range->high : by_size[size].high, size);
  }
  if (memchr(has, true, sizeof has)) {
    tn_text_printf(&choices, "|");
    print_ascii(&choices, has);
  }
  tn_text_printf(text, "(%s)", choices.size ? tn_text_string(&choices) + 1 : "x\\`");
}
