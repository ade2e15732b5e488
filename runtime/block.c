// runtime/block.c: small blocks come from the heap, and large ones are mapped in huge pages.
#include "runtime/block.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/abi.h"
#include "runtime/error.h"

enum { LARGE = TN_HUGE_PAGE_SIZE / 2 };

static size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// The system only gives a huge page to an aligned range, so map more and trim the ends.
static char *map_huge(size_t size) {
  char *start = mmap(NULL, size + TN_HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  size_t lead = round_up((uintptr_t)start, TN_HUGE_PAGE_SIZE) - (uintptr_t)start;
  if (lead) munmap(start, lead);
  munmap(start + lead + size, TN_HUGE_PAGE_SIZE - lead);
  madvise(start + lead, size, MADV_HUGEPAGE);  // Only a wish.
  return start + lead;
}

static tn_block allocate(size_t size) {
  size = round_up(size ? size : 1, TN_ALIGNMENT);
  if (size >= LARGE) size = round_up(size, TN_HUGE_PAGE_SIZE);
  char *data = size >= LARGE ? map_huge(size) : aligned_alloc(TN_ALIGNMENT, size);
  return (tn_block){.data = data, .capacity = data ? size : 0};
}

tenon_status tn_block_reserve(tn_block *block, int64_t size, int64_t kept, tenon_error *error) {
  if (block->data && (uint64_t)size <= block->capacity) {
    if ((size_t)size > block->most_asked) block->most_asked = (size_t)size;
    return TENON_OK;
  }
  if (size < 0 || kept < 0 || (uint64_t)kept > block->capacity)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "these inputs give a tensor a negative size");

  size_t ample = block->capacity + (block->capacity / 2);
  if (!kept) tn_block_release(block);
  tn_block grown = {0};
  if (ample > (size_t)size) grown = allocate(ample);
  if (!grown.data) grown = allocate((size_t)size);
  if (!grown.data)
    return TN_FAIL(error, TENON_NO_MEMORY, "out of memory: cannot allocate %" PRId64 " bytes",
                   size);
  if (kept && block->data) memcpy(grown.data, block->data, (size_t)kept);
  tn_block_release(block);
  *block = grown;
  block->most_asked = (size_t)size;
  return TENON_OK;
}

void tn_block_release(tn_block *block) {
  if (block->capacity >= LARGE) {
    munmap(block->data, block->capacity);
  } else {
    free(block->data);
  }
  *block = (tn_block){0};
}
