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

// At most half of the slots are ever taken.
static bool make_room(tn_strings *strings) {
  if (strings->count < strings->slot_count / 2) return true;
  size_t slot_count = strings->slot_count ? 2 * strings->slot_count : FIRST_SLOTS;
  if (slot_count >= UINT32_MAX) return false;
  tn_string *items = tn_allocate(strings->allocator, slot_count / 2, sizeof *items);
  if (!items) return false;
  if (strings->count) memcpy(items, strings->items, strings->count * sizeof *items);
  tn_release(strings->allocator, strings->items);
  strings->items = items;
  slot *slots = tn_allocate(strings->allocator, slot_count, sizeof *slots), *old = strings->slots;
  if (!slots) return false;
  size_t old_count = strings->slot_count;
  strings->slots = slots;
  strings->slot_count = slot_count;
  for (size_t k = 0; k < old_count; k++)
    if (old[k].number) *slot_of(strings, items[old[k].number - 1], old[k].hash) = old[k];
  tn_release(strings->allocator, old);
  return true;
}

static const char *store(tn_strings *strings, tn_string text) {
  chunk *last = strings->chunk;
  if (!last || last->capacity - last->used <= text.size) {
    size_t capacity = (last ? 2 * last->capacity : FIRST_CHUNK) + text.size;
    last = tn_allocate_raw(strings->allocator, 1, sizeof *last + capacity);
    if (!last) return NULL;
    *last = (chunk){.older = strings->chunk, .capacity = capacity};
    strings->chunk = last;
  }
  char *copy = memcpy(last->bytes + last->used, text.bytes, text.size);
  copy[text.size] = '\0';
  last->used += text.size + 1;
  return copy;
}

static bool intern(tn_strings *strings, tn_string text, bool may_be_in_base, uint64_t *number) {
  *number = 0;
  if (text.size == 0) return true;
  if (text.size > PTRDIFF_MAX / 2) return false;
  uint32_t hash = (uint32_t)XXH3_64bits(text.bytes, text.size);
  if (may_be_in_base && base_count(strings)) *number = slot_of(strings->base, text, hash)->number;
  if (*number) return true;
  if (!make_room(strings)) return false;
  slot *s = slot_of(strings, text, hash);
  if (!s->number) {
    text.bytes = store(strings, text);
    if (!text.bytes) return false;
    strings->items[strings->count++] = text;
    *s = (slot){hash, (uint32_t)strings->count};
  }
  *number = base_count(strings) + s->number;
  return true;
}

bool tn_strings_intern(tn_strings *strings, const void *bytes, size_t size, uint64_t *number) {
  return intern(strings, (tn_string){bytes, size}, true, number);
}

bool tn_strings_translate(tn_strings *to, const tn_strings *from, const tn_tensor *tensor,
                          uint64_t *numbers) {
  bool shares_base = to->base == from->base;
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
  memset(strings->slots, 0, strings->slot_count * sizeof *strings->slots);
  free_chunks(strings, strings->chunk->older);
  *strings->chunk = (chunk){.capacity = strings->chunk->capacity};
}

void tn_strings_release(tn_strings *strings) {
  free_chunks(strings, strings->chunk);
  tn_release(strings->allocator, strings->items);
  tn_release(strings->allocator, strings->slots);
  *strings = (tn_strings){.base = strings->base, .allocator = strings->allocator};
}

size_t tn_strings_bytes(const tn_strings *strings) {
  return (strings->slot_count * sizeof(tn_string)) +
         (strings->chunk ? strings->chunk->capacity : 0);
}
