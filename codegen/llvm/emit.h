// codegen/llvm/emit.h: one kernel as an LLVM function.
#ifndef TENON_CODEGEN_LLVM_EMIT_H
#define TENON_CODEGEN_LLVM_EMIT_H

#include <llvm-c/Core.h>

#include "codegen/target.h"
#include "ir/loop/loop.h"

// What an instruction has become.
typedef struct tn_emitted {
  LLVMValueRef value;
  // For an instruction that opens a block:
  tn_ref outer;               // what opened the block around it;
  LLVMBasicBlockRef skipped;  // where control goes when the block does not run;
  bool holds_loop;            // whether there is a loop inside.
} tn_emitted;

// The kernel must be verified. This neither raises nor touches an arena, so any thread may call
// it; `scratch` is zeroed, with one entry more than the kernel has instructions.
void tn_llvm_emit(LLVMModuleRef module, const tn_target *target, const tn_kernel *kernel,
                  tn_emitted *scratch);

#endif
