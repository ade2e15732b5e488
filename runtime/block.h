// runtime/block.h: memory that only grows, so that a steady state allocates nothing.
#ifndef TENON_RUNTIME_BLOCK_H
#define TENON_RUNTIME_BLOCK_H

#include <stdbool.h>

#include "runtime/tenon.h"

// Start it zeroed.
typedef struct tn_block {
  char *data;  // At a multiple of 64.
  size_t capacity;
  size_t most_asked;
} tn_block;

// Makes room for `size` bytes, of which the first `kept` stay as they are. Growth is geometric.
// Afterwards `data` is not NULL; a failure may leave the block empty.
tenon_status tn_block_reserve(tn_block *block, int64_t size, int64_t kept, tenon_error *error);
void tn_block_release(tn_block *block);

static inline void tn_block_swap(tn_block *a, tn_block *b) {
  tn_block first = *a;
  *a = *b;
  *b = first;
}

static inline bool tn_block_holds(const tn_block *block, const void *address) {
  return (uintptr_t)address - (uintptr_t)block->data < block->capacity;
}

#endif
