// codegen/llvm/link.h: LLVM's ELF objects, laid end to end as one flat image.
#ifndef TENON_CODEGEN_LLVM_LINK_H
#define TENON_CODEGEN_LLVM_LINK_H

#include "base/text/text.h"

typedef struct tn_linked_function {
  size_t offset;  // In the image.
  size_t size;
} tn_linked_function;

// Appends the code and constants of an object that defines the function `name`, and resolves
// their references. The object is trusted to be well formed. Raises TN_INTERNAL on what an image
// cannot hold: an undefined symbol, an absolute address or writable data.
tn_linked_function tn_link_object(tn_text *image, const void *object, const char *name);

#endif
