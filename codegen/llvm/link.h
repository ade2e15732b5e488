// codegen/llvm/link.h: LLVM's ELF objects, laid end to end as one flat image.
#ifndef TENON_CODEGEN_LLVM_LINK_H
#define TENON_CODEGEN_LLVM_LINK_H

#include "codegen/llvm/kernel_cache.h"

typedef struct tn_linked_function {
  size_t offset;  // In the image.
  size_t size;
} tn_linked_function;

// With a number, the symbol by which an object calls that function of the list.
#define TN_CALLEE_PREFIX "kernel."

// Appends the code and constants of the objects, resolves their references, and fills `functions`.
// Neighbours may share their bytes, which then hold several functions. Objects are trusted to be
// well formed. Raises TN_INTERNAL on what an image cannot hold: an undefined symbol, an absolute
// address or writable data.
void tn_link_objects(tn_text *image, const tn_object *objects, int count,
                     tn_linked_function *functions);

#endif
