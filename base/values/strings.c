#include "base/values/strings.h"

#include <string.h>

#include "base/random.h"

enum { FIRST_SLOTS = 64, FIRST_CHUNK = 1024 };

// Each is at least twice as large as the one before.
typedef struct tn_string_chunk {
  struct tn_string_chunk *older;
  size_t used;
  size_t capacity;
  char bytes[];
} chunk;

static size_t base_count(const tn_strings *strings) {
  return strings->base ? strings->base->count : 0;
}

tn_string tn_strings_get(const tn_strings *strings, uint64_t number) {
  size_t before = base_count(strings);
  if (number == 0 || number > before + strings->count) return (tn_string){"", 0};
  return number <= before ? strings->base->items[number - 1] : strings->items[number - 1 - before];
}

tn_string tn_string_at(const tn_strings *strings, const tn_tensor *tensor, int64_t k) {
  uint64_t number;
  memcpy(&number, (const char *)tensor->data + ((size_t)k * sizeof number), sizeof number);
  return tn_strings_get(strings, number);
}

// ---- Interning

static uint64_t hash_of(tn_string text) {
  uint64_t hash = text.size;
  for (size_t at = 0; at < text.size; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, text.bytes + at, text.size - at < sizeof word ? text.size - at : sizeof word);
    hash = tn_random_mix(hash, word);
  }
  return hash;
}

// The slot that holds the text, or else the free one where it belongs.
static uint32_t *slot_of(const tn_strings *strings, tn_string text, uint64_t hash) {
  for (;; hash++) {
    uint32_t *slot = &strings->slots[hash & (strings->slot_count - 1)];
    if (!*slot) return slot;
    tn_string held = strings->items[*slot - 1];
    if (held.size == text.size && memcmp(held.bytes, text.bytes, text.size) == 0) return slot;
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
  uint32_t *slots = tn_allocate(strings->allocator, slot_count, sizeof *slots);
  if (!slots) return false;
  tn_release(strings->allocator, strings->slots);
  strings->slots = slots;
  strings->slot_count = slot_count;
  for (size_t k = 0; k < strings->count; k++)
    *slot_of(strings, items[k], hash_of(items[k])) = (uint32_t)k + 1;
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

bool tn_strings_intern(tn_strings *strings, const void *bytes, size_t size, uint64_t *number) {
  *number = 0;
  if (size == 0) return true;
  if (size > PTRDIFF_MAX / 2) return false;
  tn_string text = {bytes, size};
  uint64_t hash = hash_of(text);
  if (base_count(strings)) *number = *slot_of(strings->base, text, hash);
  if (*number) return true;
  if (!make_room(strings)) return false;
  uint32_t *slot = slot_of(strings, text, hash);
  if (!*slot) {
    text.bytes = store(strings, text);
    if (!text.bytes) return false;
    strings->items[strings->count++] = text;
    *slot = (uint32_t)strings->count;
  }
  *number = base_count(strings) + *slot;
  return true;
}

bool tn_strings_translate(tn_strings *to, const tn_strings *from, const tn_tensor *tensor,
                          uint64_t *numbers) {
  for (int64_t k = 0, count = tn_tensor_count(tensor); k < count; k++) {
    tn_string text = tn_string_at(from, tensor, k);
    if (!tn_strings_intern(to, text.bytes, text.size, &numbers[k])) return false;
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
