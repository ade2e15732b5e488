// codegen/llvm/compile.h: kernels to machine code.
#ifndef TENON_CODEGEN_LLVM_H
#define TENON_CODEGEN_LLVM_H

#include "codegen/llvm/kernel_cache.h"
#include "codegen/target.h"
#include "ir/loop/loop.h"

// Position-independent code and constants, with no relocation left and no undefined symbol.
typedef struct tn_image {
  const void *bytes;  // To be mapped at a multiple of 64.
  size_t size;
  size_t *kernel_offsets;
  size_t *kernel_sizes;
} tn_image;

// Each kernel becomes a tn_kernel_function of runtime/abi.h.
// Their names must be distinct identifiers. The image lives in `arena`.
tn_image tn_llvm_compile(tn_arena *arena, const tn_target *target, tn_kernel *const *kernels,
                         int count, tn_kernel_cache *cache);  // Which may be NULL.

// The same kernels as optimized LLVM IR, or as assembly.
void tn_llvm_print(tn_text *text, const tn_target *target, tn_kernel *const *kernels, int count,
                   bool assembly);

#endif
