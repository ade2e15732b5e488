#include "base/arena.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_SIZE = 0 };  // One block an allocation, so that overruns are seen.
#else
enum { CHUNK_SIZE = 32 << 10 };
#endif
enum { ALIGNMENT = _Alignof(max_align_t) };

typedef struct block {
  struct block *next;
  void (*release)(void *);  // Set in blocks that stand for a deferred call.
  void *resource;
  max_align_t bytes[];
} block;

struct tn_arena {
  tn_diag *diag;
  block *blocks;
  char *free_bytes;
  size_t free_size;
  tn_arena *first_child;
  tn_arena *next_sibling;
  tn_arena **link;  // What points at this arena in its parent's list.
};

static _Noreturn void raise_shortage(tn_arena *arena) {
  tn_raise(arena->diag, TN_NO_MEMORY, "out of memory");
}

tn_arena *tn_arena_create(tn_diag *diag) {
  tn_arena *arena = calloc(1, sizeof *arena);
  if (!arena) {
    tn_report(diag, TN_NO_MEMORY, "out of memory");
    return NULL;
  }
  arena->diag = diag;
  return arena;
}

tn_arena *tn_arena_child(tn_arena *parent) {
  tn_arena *child = tn_arena_create(parent->diag);
  if (!child) raise_shortage(parent);
  child->next_sibling = parent->first_child;
  if (child->next_sibling) child->next_sibling->link = &child->next_sibling;
  child->link = &parent->first_child;
  parent->first_child = child;
  return child;
}

void tn_arena_destroy(tn_arena *arena) {
  if (!arena) return;
  for (tn_arena *child = arena->first_child, *next; child; child = next) {
    next = child->next_sibling;
    tn_arena_destroy(child);
  }
  if (arena->link) *arena->link = arena->next_sibling;
  if (arena->next_sibling) arena->next_sibling->link = arena->link;
  // Every release runs before any memory goes: a resource may live in a newer block.
  for (block *b = arena->blocks; b; b = b->next)
    if (b->release) b->release(b->resource);
  for (block *b = arena->blocks, *next; b; b = next) {
    next = b->next;
    free(b);
  }
  free(arena);
}

tn_diag *tn_arena_diag(const tn_arena *arena) {
  return arena->diag;
}

// Faulting a tensor in by small pages can take longer than computing it.
static void wish_for_huge_pages(char *bytes, size_t size) {
  enum { HUGE_PAGE = 2 << 20 };
  size_t before = -(uintptr_t)bytes % HUGE_PAGE;
  if (size >= before + HUGE_PAGE)
    madvise(bytes + before, (size - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static block *add_block(tn_arena *arena, size_t size) {
  block *added = calloc(1, sizeof *added + size);
  if (!added) return NULL;
  wish_for_huge_pages((char *)added->bytes, size);
  added->next = arena->blocks;
  arena->blocks = added;
  return added;
}

void tn_arena_defer(tn_arena *arena, void (*release)(void *), void *resource) {
  block *added = add_block(arena, 0);
  if (!added) {
    release(resource);
    raise_shortage(arena);
  }
  added->release = release;
  added->resource = resource;
}

void *tn_arena_alloc(tn_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) raise_shortage(arena);
  if (bytes + 1 > CHUNK_SIZE / 4) {
    block *own = add_block(arena, bytes);
    if (!own) raise_shortage(arena);
    return own->bytes;
  }
  bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
  if (bytes > arena->free_size) {
    block *chunk = add_block(arena, CHUNK_SIZE);
    if (!chunk) raise_shortage(arena);
    arena->free_bytes = (char *)chunk->bytes;
    arena->free_size = CHUNK_SIZE;
  }
  void *result = arena->free_bytes;
  arena->free_bytes += bytes;
  arena->free_size -= bytes;
  return result;
}

void *tn_arena_copy(tn_arena *arena, const void *bytes, size_t size) {
  void *copy = tn_arena_alloc(arena, 1, size);
  if (size) memcpy(copy, bytes, size);
  return copy;
}

char *tn_arena_vformat(tn_arena *arena, const char *format, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  int length = vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  if (length < 0) raise_shortage(arena);
  char *text = tn_arena_alloc(arena, 1, (size_t)length + 1);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  return text;
}

char *tn_arena_format(tn_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = tn_arena_vformat(arena, format, arguments);
  va_end(arguments);
  return text;
}

void *tn_arena_grow(tn_arena *arena, const void *items, int *capacity, size_t item_size) {
  if (*capacity > INT_MAX / 2) raise_shortage(arena);
  int grown = *capacity ? *capacity * 2 : 4;
  void *moved = tn_arena_alloc(arena, (size_t)grown, item_size);
  if (*capacity) memcpy(moved, items, (size_t)*capacity * item_size);
  *capacity = grown;
  return moved;
}
