// Only names from this table, or from LLVM itself, ever reach LLVM: it ends the process on one
// that it does not know.
#include "codegen/target.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

typedef struct instruction_set {
  tn_target_id id;
  const char *cpu;
  const char *extensions;
} instruction_set;

static const instruction_set instruction_sets[] = {
    {TN_TARGET_X86_64_V2, "x86-64-v2", ""},
    {TN_TARGET_X86_64_V3, "x86-64-v3", ""},
    {TN_TARGET_X86_64_V3_VNNI, "x86-64-v3", "+avxvnni"},
    {TN_TARGET_X86_64_V4, "x86-64-v4", ""},
    {TN_TARGET_X86_64_V4_VNNI, "x86-64-v4", "+avx512vnni"},
    {TN_TARGET_X86_64_V4_BF16, "x86-64-v4", "+avx512vnni,+avx512bf16"},
    {TN_TARGET_X86_64_V4_AMX, "x86-64-v4", "+avx512vnni,+avx512bf16,+amx-tile,+amx-int8,+amx-bf16"},
    {TN_TARGET_AARCH64, "generic", ""},
    {TN_TARGET_AARCH64_DOTPROD, "generic", "+dotprod"},
};

static tn_target describe(const instruction_set *set) {
  tn_cpu_features has = tn_target_features(set->id);
  bool is_arm = has & TN_CPU_NEON;
  return (tn_target){
      .triple = is_arm ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu",
      .cpu = set->cpu,
      .extensions = set->extensions,
      .tune_cpu = set->cpu,
      .id = set->id,
      .has_fma = has & (TN_CPU_X86_64_V3 | TN_CPU_NEON),
      .has_half_conversions = has & (TN_CPU_X86_64_V3 | TN_CPU_NEON),
      .machine = tn_machine_of(set->id),
  };
}

static tn_target_id host;
static char host_cpu[64];

static void find_host(void) {
  host = tn_best_target(tn_this_cpu());
  char *name = LLVMGetHostCPUName();
  snprintf(host_cpu, sizeof host_cpu, "%s", name);
  LLVMDisposeMessage(name);
}

static tn_target listed_target(const char *name, tn_diag *diag) {
  char names[256] = "native";
  for (int k = 0; k < TN_COUNT_OF(instruction_sets); k++) {
    const char *listed = tn_target_name(instruction_sets[k].id);
    if (strcmp(name, listed) == 0) return describe(&instruction_sets[k]);
    snprintf(names + strlen(names), sizeof names - strlen(names), ", %s", listed);
  }
  tn_raise(diag, TN_INVALID, "unknown target '%s'; the targets are %s", name, names);
}

tn_target tn_target_named(const char *name, tn_diag *diag) {
  if (strcmp(name, "native") != 0) return listed_target(name, diag);
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_host);
  if (host == TN_TARGET_ANY)
    tn_raise(diag, TN_UNSUPPORTED,
             "this CPU runs neither x86-64-v2 nor aarch64; name another with --target");
  tn_target target = listed_target(tn_target_name(host), diag);
  target.tune_cpu = host_cpu;
  return target;
}

tn_targets tn_targets_named(tn_arena *arena, const char *names) {
  tn_targets list = {0};
  for (char *rest = tn_arena_format(arena, "%s", names); rest;) {
    tn_target target = tn_target_named(strsep(&rest, ","), tn_arena_diag(arena));
    bool is_new = true;
    for (int k = 0; k < list.count; k++) is_new &= list.items[k].id != target.id;
    if (is_new) TN_PUSH(arena, list, target);
  }
  return list;
}

void tn_target_tune(tn_target *target, const tn_target *other) {
  unsigned lacking = TN_AMX & ~target->machine.instructions;
  target->machine = other->machine;
  target->machine.instructions &= ~lacking;
}
