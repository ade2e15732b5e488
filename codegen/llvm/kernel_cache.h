// codegen/llvm/kernel_cache.h: compiled kernels, shared by a process and all that it forks.
//
// A check compiles one model over and over, and most of its kernels come out the same each time.
#ifndef TENON_CODEGEN_KERNEL_CACHE_H
#define TENON_CODEGEN_KERNEL_CACHE_H

#include "ir/loop/loop.h"

typedef struct tn_kernel_cache tn_kernel_cache;

typedef struct tn_object {
  const char *name;  // Of its function.
  const void *bytes;
  size_t size;
} tn_object;

// It goes with `arena`, and serves one target. NULL where there is no room for one.
tn_kernel_cache *tn_kernel_cache_create(tn_arena *arena);
// Without bytes if the kernel is not there. These two accept a NULL cache.
tn_object tn_kernel_cache_find(const tn_kernel_cache *cache, const tn_kernel *kernel);
// Does nothing once the cache is full.
void tn_kernel_cache_add(tn_kernel_cache *cache, const tn_kernel *kernel, const tn_object *object);

#endif
