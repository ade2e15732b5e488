// runtime/memory/block.c: large blocks are mapped in huge pages, unless the host has an allocator.
#include "runtime/memory/block.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/abi.h"
#include "runtime/error.h"
#include "runtime/memory/pages.h"

enum { LARGE = TN_HUGE_PAGE_SIZE / 2 };

static bool is_mapped(const tn_allocator *allocator, size_t size) {
  return size >= LARGE && !tn_is_hosts(allocator);
}

static tn_block allocate(const tn_allocator *allocator, size_t size, bool is_snug) {
  size = tn_round_up(size ? size : 1, TN_ALIGNMENT);
  if (is_mapped(allocator, size) && !is_snug) size = tn_round_up(size, TN_HUGE_PAGE_SIZE);
  char *data = is_mapped(allocator, size) ? tn_map_memory(size).address
                                          : tn_allocate_raw(allocator, 1, size);
  return (tn_block){.data = data, .capacity = data ? size : 0};
}

tenon_status tn_block_grow(const tn_allocator *allocator, tn_block *block, int64_t size,
                           int64_t kept, tenon_error *error) {
  if (size < 0 || kept < 0 || (uint64_t)kept > block->capacity)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "these inputs give a tensor a negative size");

  if (block->is_borrowed)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "%" PRId64 " bytes are needed, but the buffer has %zu", size, block->capacity);

  size_t ample = block->capacity + (block->capacity / 2);
  bool is_snug = block->is_snug;
  if (!kept) tn_block_release(allocator, block);
  tn_block grown = {0};
  if (ample > (size_t)size) grown = allocate(allocator, ample, false);
  if (!grown.data) grown = allocate(allocator, (size_t)size, is_snug);
  if (!grown.data)
    return TN_FAIL(error, TENON_NO_MEMORY, "out of memory: cannot allocate %" PRId64 " bytes",
                   size);
  if (kept && block->data) memcpy(grown.data, block->data, (size_t)kept);
  tn_block_release(allocator, block);
  *block = grown;
  block->most_asked = (size_t)size;
  return TENON_OK;
}

void tn_block_release(const tn_allocator *allocator, tn_block *block) {
  tn_block old = *block;
  *block = (tn_block){0};
  if (old.is_borrowed) return;
  if (is_mapped(allocator, old.capacity)) {
    tn_unmap((tn_mapping){old.data, old.capacity});
  } else {
    tn_release(allocator, old.data);
  }
}
