#include "base/values/strings.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_SLOTS = 64, FIRST_CHUNK = 1024 };

// Each is at least twice as large as the one before.
typedef struct tn_string_chunk {
  struct tn_string_chunk *older;
  size_t used;
  size_t capacity;
  char bytes[];
} chunk;

typedef struct tn_string_slot {
  uint32_t hash;
  uint32_t number;  // 0 is free, and k + 1 is items[k].
} slot;

static size_t base_count(const tn_strings *strings) {
  return strings->base ? strings->base->count : 0;
}

// ---- Interning

// The slot that holds the text, or else the free one where it belongs.
static inline slot *slot_of(const tn_strings *strings, tn_string text, uint32_t hash) {
  for (size_t at = hash;; at++) {
    slot *s = &strings->slots[at & (strings->slot_count - 1)];
    if (!s->number) return s;
    if (s->hash != hash) continue;
    tn_string held = strings->items[s->number - 1];
    if (held.size == text.size && memcmp(held.bytes, text.bytes, text.size) == 0) return s;
  }
}

// Into a table whose own are all free, and whose items they count.
static void take_slots(tn_strings *strings, const slot *slots, size_t count) {
  if (count == strings->slot_count) {
    memcpy(strings->slots, slots, count * sizeof *slots);
    return;
  }
  for (size_t k = 0; k < count; k++)
    if (slots[k].number)
      *slot_of(strings, strings->items[slots[k].number - 1], slots[k].hash) = slots[k];
}

static bool grow(tn_strings *strings) {
  size_t slot_count = strings->slot_count ? 2 * strings->slot_count : FIRST_SLOTS;
  if (slot_count >= UINT32_MAX) return false;
  tn_string *items = tn_allocate_raw(strings->allocator, slot_count / 2, sizeof *items);
  if (!items) return false;
  if (strings->count) memcpy(items, strings->items, strings->count * sizeof *items);
  tn_release(strings->allocator, strings->items);
  strings->items = items;
  if (strings->allows_repeats) {
    strings->slot_count = slot_count;
    return true;
  }
  slot *old = strings->slots, *slots = tn_allocate(strings->allocator, slot_count, sizeof *slots);
  if (!slots) return false;
  size_t old_count = strings->slot_count;
  strings->slots = slots;
  strings->slot_count = slot_count;
  if (old) take_slots(strings, old, old_count);
  tn_release(strings->allocator, old);
  return true;
}

// At most half of the slots are ever taken.
static inline bool make_room(tn_strings *strings) {
  return strings->count < strings->slot_count / 2 || grow(strings);
}

static __attribute__((noinline)) bool add_chunk(tn_strings *strings, size_t least) {
  size_t capacity = (strings->chunk ? 2 * strings->chunk->capacity : FIRST_CHUNK) + least;
  chunk *added = tn_allocate_raw(strings->allocator, 1, sizeof *added + capacity + TN_STRING_SLACK);
  if (!added) return false;
  *added = (chunk){.older = strings->chunk, .capacity = capacity};
  strings->chunk = added;
  return true;
}

static inline char *reserve(tn_strings *strings, size_t size) {
  const chunk *last = strings->chunk;
  if ((!last || last->capacity - last->used <= size) && !add_chunk(strings, size)) return NULL;
  return strings->chunk->bytes + strings->chunk->used;
}

char *tn_strings_reserve(tn_strings *strings, size_t size) {
  return size > PTRDIFF_MAX / 2 ? NULL : reserve(strings, size);
}

// Most texts are too short to repay a call.
static inline void copy_text(char *to, tn_string text) {
  to[text.size] = '\0';
  if (to == text.bytes) return;
  if (text.size < 4 || text.size > 16) {
    memcpy(to, text.bytes, text.size);
    return;
  }
  size_t last = text.size - 4, second = text.size < 8 ? 0 : 4, third = last - second;
  memcpy(to, text.bytes, 4);
  memcpy(to + second, text.bytes + second, 4);
  memcpy(to + third, text.bytes + third, 4);
  memcpy(to + last, text.bytes + last, 4);
}

// After make_room().
static inline bool append(tn_strings *strings, tn_string text, uint64_t *number) {
  char *copy = reserve(strings, text.size);
  if (!copy) return false;
  strings->chunk->used += text.size + 1;
  strings->items[strings->count++] = (tn_string){copy, text.size};
  *number = base_count(strings) + strings->count;
  copy_text(copy, text);
  return true;
}

static __attribute__((noinline)) bool find_or_append(tn_strings *strings, tn_string text,
                                                     bool may_be_in_base, uint64_t *number) {
  uint32_t hash = (uint32_t)XXH3_64bits(text.bytes, text.size);
  if (may_be_in_base && base_count(strings)) *number = slot_of(strings->base, text, hash)->number;
  if (*number) return true;
  if (!make_room(strings)) return false;
  slot *s = slot_of(strings, text, hash);
  if (!s->number) {
    if (!append(strings, text, number)) return false;
    *s = (slot){hash, (uint32_t)strings->count};
  }
  *number = base_count(strings) + s->number;
  return true;
}

static inline bool intern(tn_strings *strings, tn_string text, bool may_be_in_base,
                          uint64_t *number) {
  *number = 0;
  if (text.size == 0) return true;
  if (text.size > PTRDIFF_MAX / 2) return false;
  return strings->allows_repeats ? make_room(strings) && append(strings, text, number)
                                 : find_or_append(strings, text, may_be_in_base, number);
}

bool tn_strings_intern(tn_strings *strings, const void *bytes, size_t size, uint64_t *number) {
  return intern(strings, (tn_string){bytes, size}, true, number);
}

bool tn_strings_translate(tn_strings *to, const tn_strings *from, const tn_tensor *tensor,
                          uint64_t *numbers) {
  bool shares_base = to->base == from->base && from->allows_repeats == to->allows_repeats;
  uint64_t shared = shares_base ? base_count(to) : 0;
  for (int64_t k = 0, count = tn_tensor_count(tensor); k < count; k++) {
    memmove(&numbers[k], (const char *)tensor->data + ((size_t)k * sizeof *numbers),
            sizeof *numbers);
    if (numbers[k] > shared &&
        !intern(to, tn_strings_get(from, numbers[k]), !shares_base, &numbers[k]))
      return false;
  }
  return true;
}

// A chunk's texts are a run of the items.
bool tn_strings_copy(tn_strings *to, const tn_strings *from) {
  if (from->count == 0) return true;
  while (to->slot_count / 2 < from->count)
    if (!grow(to)) return false;
  size_t size = 0, left = from->count;
  for (const chunk *c = from->chunk; c; c = c->older) size += c->used;
  char *copy = reserve(to, size);
  if (!copy) return false;
  to->chunk->used += size;
  tn_string *items = to->items;
  const tn_string *texts = from->items;
  for (const chunk *c = from->chunk; c; copy += c->used, c = c->older) {
    size_t used = c->used, offset;
    memcpy(copy, c->bytes, used);
    for (; left && (offset = (uintptr_t)texts[left - 1].bytes - (uintptr_t)c->bytes) < used; left--)
      items[left - 1] = (tn_string){copy + offset, texts[left - 1].size};
  }
  to->count = from->count;
  if (to->slots) take_slots(to, from->slots, from->slot_count);
  return true;
}

// ---- Forgetting

static void free_chunks(const tn_strings *strings, chunk *newest) {
  while (newest) {
    chunk *older = newest->older;
    tn_release(strings->allocator, newest);
    newest = older;
  }
}

void tn_strings_clear(tn_strings *strings) {
  if (strings->count == 0) return;
  strings->count = 0;
  if (strings->slots) memset(strings->slots, 0, strings->slot_count * sizeof *strings->slots);
  free_chunks(strings, strings->chunk->older);
  *strings->chunk = (chunk){.capacity = strings->chunk->capacity};
}

void tn_strings_release(tn_strings *strings) {
  free_chunks(strings, strings->chunk);
  tn_release(strings->allocator, strings->items);
  tn_release(strings->allocator, strings->slots);
  *strings = (tn_strings){.base = strings->base,
                          .allocator = strings->allocator,
                          .allows_repeats = strings->allows_repeats};
}

size_t tn_strings_bytes(const tn_strings *strings) {
  return (strings->slot_count * sizeof(tn_string)) +
         (strings->chunk ? strings->chunk->capacity : 0);
}
