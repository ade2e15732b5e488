// codegen/target.h: the CPUs that code is generated for.
#ifndef TENON_CODEGEN_TARGET_H
#define TENON_CODEGEN_TARGET_H

#include <stdbool.h>

#include "base/diag.h"

typedef struct tn_target {
  const char *name;  // "x86-64-v3"
  const char *triple;
  const char *cpu;       // LLVM's name for the instruction set,
  const char *tune_cpu;  // and for the processor to schedule instructions for.
  int x86_level;         // 2, 3 or 4: what the loader demands of the CPU.
  bool has_fma;
  bool has_half_conversions;
  // What schedules go by. Any values give right code for any instruction set.
  int vector_bytes;
  int vector_registers;
} tn_target;

// "native" is the highest level that this CPU runs. Raises TN_INVALID on an unknown name.
tn_target tn_target_named(const char *name, tn_diag *diag);

#endif
