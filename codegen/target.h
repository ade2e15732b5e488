// codegen/target.h: the CPUs that code is generated for.
#ifndef TENON_CODEGEN_TARGET_H
#define TENON_CODEGEN_TARGET_H

#include <stdbool.h>

#include "base/arena.h"
#include "plan/machine.h"
#include "runtime/abi.h"

typedef struct tn_target {
  const char *triple;
  const char *cpu;         // LLVM's names for the instruction set,
  const char *extensions;  // for what it has besides,
  const char *tune_cpu;    // and for the processor to schedule instructions for.
  tn_target_id id;         // What the loader demands of the CPU.
  bool has_fma;
  bool has_half_conversions;
  tn_machine machine;  // What plans go by.
} tn_target;

typedef TN_LIST(tn_target) tn_targets;

// "native" is the best target that this CPU runs. Raises TN_INVALID on an unknown name.
tn_target tn_target_named(const char *name, tn_diag *diag);
// From names between commas: at least one. A target that is named twice counts once.
tn_targets tn_targets_named(tn_arena *arena, const char *names);
// Gives `target` the plans of `other`.
void tn_target_tune(tn_target *target, const tn_target *other);

#endif
