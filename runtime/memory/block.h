// runtime/memory/block.h: memory that only grows, so that a steady state allocates nothing.
#ifndef TENON_RUNTIME_MEMORY_BLOCK_H
#define TENON_RUNTIME_MEMORY_BLOCK_H

#include <stdbool.h>

#include "base/allocator.h"
#include "runtime/tenon.h"

// Start it zeroed.
typedef struct tn_block {
  char *data;  // At a multiple of 64, unless it is a caller's buffer for an output.
  size_t capacity;
  size_t most_asked;
  bool is_borrowed;  // It cannot grow, and releasing it frees nothing.
  bool is_snug;      // It next grows by no more than is asked, since it may be kept for long.
} tn_block;

tenon_status tn_block_grow(const tn_allocator *allocator, tn_block *block, int64_t size,
                           int64_t kept, tenon_error *error);
void tn_block_release(const tn_allocator *allocator, tn_block *block);

// Makes room for `size` bytes, of which the first `kept` stay as they are. Growth is geometric.
// Afterwards `data` is not NULL; a failure may leave the block empty.
static inline tenon_status tn_block_reserve(const tn_allocator *allocator, tn_block *block,
                                            int64_t size, int64_t kept, tenon_error *error) {
  if (!block->data || (uint64_t)size > block->capacity)
    return tn_block_grow(allocator, block, size, kept, error);
  if ((size_t)size > block->most_asked) block->most_asked = (size_t)size;
  return TENON_OK;
}

static inline void tn_block_swap(tn_block *a, tn_block *b) {
  tn_block first = *a;
  *a = *b;
  *b = first;
}

// Whether they share a byte.
static inline bool tn_block_overlaps(const tn_block *block, const void *start, size_t size) {
  return size && block->capacity &&
         ((uintptr_t)start - (uintptr_t)block->data < block->capacity ||
          (uintptr_t)block->data - (uintptr_t)start < size);
}

#endif
