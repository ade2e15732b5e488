// Entries are written first and published after, with no lock, so a process may die at any point.
#include "codegen/llvm/kernel_cache.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SLOTS = 1 << 17, PROBES = 8, CAPACITY = 1 << 28, ALIGNMENT = 16 };

typedef struct entry {
  XXH128_hash_t hash;
  tn_object object;  // Every process has the cache at the same address.
} entry;

struct tn_kernel_cache {
  _Atomic size_t used;
  _Atomic(const entry *) slots[SLOTS];
  _Alignas(ALIGNMENT) char bytes[CAPACITY];
};

static void unmap(void *cache) {
  munmap(cache, sizeof(tn_kernel_cache));
}

tn_kernel_cache *tn_kernel_cache_create(tn_arena *arena) {
  void *cache = mmap(NULL, sizeof(tn_kernel_cache), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (cache == MAP_FAILED) return NULL;
  tn_arena_defer(arena, unmap, cache);
  return cache;
}

static XXH128_hash_t hash_of(const tn_kernel *kernel) {
  return XXH3_128bits(kernel->instructions.items,
                      (size_t)kernel->instructions.count * sizeof(tn_instruction));
}

tn_object tn_kernel_cache_find(const tn_kernel_cache *cache, const tn_kernel *kernel) {
  if (!cache) return (tn_object){0};
  XXH128_hash_t hash = hash_of(kernel);
  for (uint64_t probe = 0; probe < PROBES; probe++) {
    const entry *found = cache->slots[(hash.low64 + probe) % SLOTS];
    if (found && XXH128_isEqual(found->hash, hash)) return found->object;
  }
  return (tn_object){0};
}

void tn_kernel_cache_add(tn_kernel_cache *cache, const tn_kernel *kernel, const tn_object *object) {
  if (!cache) return;
  size_t head = sizeof(entry) + (-sizeof(entry) % ALIGNMENT), name_size = strlen(object->name) + 1;
  size_t size = head + object->size + name_size;
  size_t start = atomic_fetch_add(&cache->used, size + (-size % ALIGNMENT));
  if (start + size > CAPACITY) return;
  entry *added = (entry *)(cache->bytes + start);
  char *bytes = memcpy(cache->bytes + start + head, object->bytes, object->size);
  *added = (entry){hash_of(kernel),
                   {memcpy(bytes + object->size, object->name, name_size), bytes, object->size}};
  for (uint64_t probe = 0; probe < PROBES; probe++) {
    const entry *none = NULL;
    if (atomic_compare_exchange_strong(&cache->slots[(added->hash.low64 + probe) % SLOTS], &none,
                                       added))
      return;
  }
}
