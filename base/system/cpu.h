// base/system/cpu.h: the instruction sets that code is generated for, and which of them this CPU
// runs.
#ifndef TENON_BASE_SYSTEM_CPU_H
#define TENON_BASE_SYSTEM_CPU_H

#include <stdbool.h>
#include <stdint.h>

// In rising order of worth: of two targets, the one whose features make the larger number is
// better.
enum {
  TN_CPU_X86_64_V2 = 1 << 0,
  TN_CPU_X86_64_V3 = 1 << 1,
  TN_CPU_AVX_VNNI = 1 << 2,
  TN_CPU_X86_64_V4 = 1 << 3,
  TN_CPU_AVX512_VNNI = 1 << 4,
  TN_CPU_AVX512_BF16 = 1 << 5,
  TN_CPU_AMX = 1 << 6,  // For bytes and for bfloat16.
  TN_CPU_NEON = 1 << 7,
  TN_CPU_DOTPROD = 1 << 8,
};
typedef uint32_t tn_cpu_features;

// Artifacts hold these numbers.
typedef enum tn_target_id {
  TN_TARGET_ANY = 0,
  TN_TARGET_X86_64_V2 = 2,
  TN_TARGET_X86_64_V3 = 3,
  TN_TARGET_X86_64_V4 = 4,
  TN_TARGET_X86_64_V3_VNNI = 5,
  TN_TARGET_X86_64_V4_VNNI = 6,
  TN_TARGET_X86_64_V4_BF16 = 7,
  TN_TARGET_X86_64_V4_AMX = 8,
  TN_TARGET_AARCH64 = 32,  // Armv8.0 with NEON.
  TN_TARGET_AARCH64_DOTPROD = 33,
} tn_target_id;

static inline bool tn_target_is_x86(uint32_t target) {
  return target < TN_TARGET_AARCH64;
}

// These take any number, since a later version may have written it.
const char *tn_target_name(uint32_t target);
tn_cpu_features tn_target_features(uint32_t target);  // None for an unknown one.
bool tn_target_runs_on(uint32_t target, tn_cpu_features cpu);

tn_cpu_features tn_this_cpu(void);
// Linux lets a process use AMX only once it has asked, and refuses while a thread's signal stack is
// too small for those registers.
bool tn_claim_amx(void);
tn_target_id tn_best_target(tn_cpu_features cpu);  // TN_TARGET_ANY where it runs none.

#endif
