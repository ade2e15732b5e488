// base/map.h: a hash table from byte strings to pointers, in an arena.
#ifndef TENON_BASE_MAP_H
#define TENON_BASE_MAP_H

#include <stdint.h>
#include <string.h>

#include "base/arena.h"

typedef struct tn_map_entry tn_map_entry;

// Start it as {.arena = arena}.
typedef struct tn_map {
  tn_arena *arena;
  tn_map_entry **buckets;
  size_t bucket_count;
  size_t count;
} tn_map;

// NULL when the key is absent.
void *tn_map_get(const tn_map *map, const void *key, size_t size);
// The place of the key's value, which is NULL for a new key. The key is copied, and the place
// stays valid as the map grows.
void **tn_map_place(tn_map *map, const void *key, size_t size);

static inline void *tn_map_find(const tn_map *map, const char *name) {
  return tn_map_get(map, name, strlen(name));
}
static inline void tn_map_set(tn_map *map, const char *name, const void *value) {
  *tn_map_place(map, name, strlen(name)) = (void *)value;
}

#endif
