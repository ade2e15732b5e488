#include "runtime/builtins/ranking.h"

#include <string.h>

// ---- Sorting

enum { MOST_INSERTED = 40, MOST_DIGIT_BITS = 11 };

// Into the sorted items before `end`, after those that are equal.
static inline void insert(tn_item *items, int64_t end, tn_item item) {
  for (; end > 0 && items[end - 1].key > item.key; end--) items[end] = items[end - 1];
  items[end] = item;
}

static void sort_by_digit(const tn_item *from, int64_t count, tn_item *to, uint64_t least,
                          int shift, int bits) {
  int64_t starts[1 << MOST_DIGIT_BITS];
  uint64_t mask = (UINT64_C(1) << bits) - 1;
  memset(starts, 0, sizeof *starts << bits);
  for (int64_t k = 0; k < count; k++) starts[((uint64_t)from[k].key - least) >> shift & mask]++;
  for (int64_t digit = 0, total = 0; digit <= (int64_t)mask; digit++) {
    int64_t size = starts[digit];
    starts[digit] = total;
    total += size;
  }
  for (int64_t k = 0; k < count; k++)
    to[starts[((uint64_t)from[k].key - least) >> shift & mask]++] = from[k];
}

static int bit_length(uint64_t x) {
  return 64 - __builtin_clzll(x);
}

// Only the bits in which keys differ take passes, and a digit has about as many values as there
// are items.
void tn_sort_items(tn_item *items, int64_t count, tn_item *spare, const atomic_bool *cancelled) {
  if (count <= MOST_INSERTED) {
    for (int64_t k = 1; k < count; k++) insert(items, k, items[k]);
    return;
  }
  int64_t least = items->key, most = least;
  uint64_t varying = 0;
  for (int64_t k = 1; k < count; k++) {
    least = tn_lesser(least, items[k].key);
    most = items[k].key > most ? items[k].key : most;
    varying |= (uint64_t)(items[k].key ^ items->key);
  }
  if (!varying) return;
  int low = __builtin_ctzll(varying), high = bit_length((uint64_t)most - (uint64_t)least);
  int widest = (int)tn_lesser(bit_length((uint64_t)count), MOST_DIGIT_BITS);
  int passes = (high - low + widest - 1) / widest, bits = (high - low + passes - 1) / passes;
  tn_item *from = items, *to = spare;
  for (int shift = low; shift < high && !tn_is_set(cancelled); shift += bits) {
    sort_by_digit(from, count, to, (uint64_t)least, shift, bits);
    tn_item *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != items) memcpy(items, from, (size_t)count * sizeof *items);
}

// ---- Passing over a row

static inline bool precedes(tn_item a, tn_item b) {
  return a.key < b.key || (a.key == b.key && a.position < b.position);
}

// A stretch of the row, with a bit for each element that is worth a look.
typedef struct stretch {
  int64_t start, end;
  uint64_t bits;
} stretch;

// The next one from `at` on, having skipped elements whose keys are above `most`.
static inline stretch next_stretch(const tn_ranking *r, int64_t at, int64_t end, int64_t most) {
  if (r->dtype != TN_F32) {
    while (at < end - 1 && tn_key_at(r, at) > most) at++;
    return (stretch){at, at + 1, 1};
  }
  if (end - at >= TN_SCAN_BLOCK && most < INT32_MAX - 2 && most > INT32_MIN) {
    float bar = tn_keyed_float((int32_t)most + 1 + r->descends);
    uint64_t bits = r->simd->scan((const tn_loose_float *)r->row, &at, end, r->descends, bar);
    if (bits || at == end) return (stretch){at, at + TN_SCAN_BLOCK, bits};
  }
  int64_t size = tn_lesser(end - at, TN_SCAN_BLOCK);
  return (stretch){at, at + size, UINT64_MAX >> (TN_SCAN_BLOCK - size)};
}

static inline void offer(const tn_ranking *r, int64_t position, tn_item *few, int64_t most) {
  int64_t key = tn_key_at(r, position);
  if (key < few[most - 1].key) insert(few, most - 1, (tn_item){key, position});
}

static void offer_run(tn_ranking r, int64_t at, int64_t end, tn_item *few, int64_t most) {
  while (at < end && few[most - 1].key > INT64_MIN && !tn_is_set(r.cancelled)) {
    stretch s = next_stretch(&r, at, end, few[most - 1].key - 1);
    for (at = s.end; s.bits; s.bits &= s.bits - 1)
      offer(&r, s.start + __builtin_ctzll(s.bits), few, most);
  }
}

// A long sample is taken in runs, which vectors can scan.
int64_t tn_first_few(const tn_ranking *ranking, int64_t stride, tn_item *few, int64_t most) {
  enum { FEWEST_RUNS = 16 };
  tn_ranking r = *ranking;
  int64_t count = 0, at = 0;
  for (; at < r.count && count < most; at += stride) {
    tn_item item = {tn_key_at(&r, at), at};
    if (precedes(item, r.ceiling)) insert(few, count++, item);
  }
  if (stride == 1) {
    offer_run(r, at, r.count, few, most);
  } else if (r.count / TN_SCAN_BLOCK >= stride * FEWEST_RUNS) {
    for (; at < r.count; at += stride * TN_SCAN_BLOCK)
      offer_run(r, at, tn_lesser(at + TN_SCAN_BLOCK, r.count), few, most);
  } else {
    for (; at < r.count; at += stride) offer(&r, at, few, most);
  }
  return count;
}

// Appends the items from `at` up to `end` that lie above the floor, with keys up to `most`.
static tn_item *collect(tn_ranking r, int64_t at, int64_t end, int64_t most, tn_item *to) {
  while (at < end) {
    stretch s = next_stretch(&r, at, end, most);
    for (at = s.end; s.bits; s.bits &= s.bits - 1) {
      int64_t position = s.start + __builtin_ctzll(s.bits);
      tn_item item = *to = (tn_item){tn_key_at(&r, position), position};
      to += item.key <= most && precedes(r.floor, item);
    }
  }
  return to;
}

// Among every n-th item, the SAMPLED-th is about the (n * SAMPLED)-th of all. An odd n is less
// likely to fall in step with the data.
static tn_item estimate_last(const tn_ranking *r, int64_t total) {
  enum { SAMPLED = 10 };
  tn_item sample[SAMPLED];
  if (total >= r->count / 2 || tn_first_few(r, (total / SAMPLED) | 1, sample, SAMPLED) < SAMPLED)
    return r->ceiling;
  return sample[SAMPLED - 1];
}

int64_t tn_next_batch(tn_ranking *r, int64_t total, tn_item *items) {
  tn_item last = estimate_last(r, total);
  if (!precedes(r->floor, last)) return 0;
  int64_t ties_end = last.position < r->count ? last.position + 1 : r->count;
  tn_item *end = collect(*r, 0, ties_end, last.key, items);
  if (last.key > INT64_MIN) end = collect(*r, ties_end, r->count, last.key - 1, end);
  r->floor = last;
  tn_sort_items(items, end - items, end, r->cancelled);
  return end - items;
}

bool tn_has_batch(const tn_ranking *r) {
  return precedes(r->floor, r->ceiling) && !tn_is_set(r->cancelled);
}
