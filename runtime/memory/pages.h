// runtime/memory/pages.h: memory straight from the system, for large blocks and for code.
#ifndef TENON_RUNTIME_MEMORY_PAGES_H
#define TENON_RUNTIME_MEMORY_PAGES_H

#include <stddef.h>

// Empty while its address is NULL.
typedef struct tn_mapping {
  char *address;
  size_t size;
} tn_mapping;

size_t tn_page_size(void);

static inline size_t tn_round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// Each of these is empty where the system refuses, and errno then says why.

// Writable, and in huge pages as far as a quarter of each is used.
tn_mapping tn_map_memory(size_t size);
// Part of a file, with mmap()'s protection. `offset` is a multiple of the page size.
tn_mapping tn_map_file(int descriptor, size_t offset, size_t size, int protection);
// An executable copy.
tn_mapping tn_map_code(const void *code, size_t size);

// Accepts an empty one.
void tn_unmap(tn_mapping mapping);

#endif
