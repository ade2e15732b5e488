#include "base/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct tn_map_entry {
  tn_map_entry *next;
  void *value;
  uint64_t hash;
  size_t size;
  char key[];
};

// Their number is a power of two.
static tn_map_entry **bucket_of(const tn_map *map, uint64_t hash) {
  return &map->buckets[hash & (map->bucket_count - 1)];
}

static tn_map_entry *find(const tn_map *map, const void *key, size_t size, uint64_t hash) {
  if (!map->bucket_count) return NULL;
  for (tn_map_entry *entry = *bucket_of(map, hash); entry; entry = entry->next)
    if (entry->hash == hash && entry->size == size && (!size || !memcmp(entry->key, key, size)))
      return entry;
  return NULL;
}

static void insert(tn_map *map, tn_map_entry *entry) {
  tn_map_entry **bucket = bucket_of(map, entry->hash);
  entry->next = *bucket;
  *bucket = entry;
}

static void grow(tn_map *map) {
  tn_map old = *map;
  size_t bucket_count = old.bucket_count ? old.bucket_count * 4 : 16;
  map->buckets = TN_NEW_ARRAY(map->arena, tn_map_entry *, bucket_count);
  map->bucket_count = bucket_count;
  for (size_t i = 0; i < old.bucket_count; i++) {
    for (tn_map_entry *entry = old.buckets[i], *next; entry; entry = next) {
      next = entry->next;
      insert(map, entry);
    }
  }
}

void *tn_map_get(const tn_map *map, const void *key, size_t size) {
  tn_map_entry *entry = find(map, key, size, XXH3_64bits(key, size));
  return entry ? entry->value : NULL;
}

void **tn_map_place(tn_map *map, const void *key, size_t size) {
  uint64_t hash = XXH3_64bits(key, size);
  tn_map_entry *entry = find(map, key, size, hash);
  if (entry) return &entry->value;

  if (map->count >= map->bucket_count) grow(map);
  entry = tn_arena_alloc(map->arena, 1, sizeof *entry + size);
  entry->hash = hash;
  entry->size = size;
  if (size) memcpy(entry->key, key, size);
  insert(map, entry);
  map->count++;
  return &entry->value;
}
