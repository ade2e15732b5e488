// Only names from this table, or from LLVM itself, ever reach LLVM: it ends the process on one
// that it does not know.
#include "codegen/target.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define X86_TRIPLE "x86_64-unknown-linux-gnu"

static const tn_target targets[] = {
    {"x86-64-v2", X86_TRIPLE, "x86-64-v2", "x86-64-v2", 2, false, false, 16, 16},
    {"x86-64-v3", X86_TRIPLE, "x86-64-v3", "x86-64-v3", 3, true, true, 32, 16},
    {"x86-64-v4", X86_TRIPLE, "x86-64-v4", "x86-64-v4", 4, true, true, 64, 32},
};

static char host_cpu[64];

static void find_host_cpu(void) {
  char *name = LLVMGetHostCPUName();
  snprintf(host_cpu, sizeof host_cpu, "%s", name);
  LLVMDisposeMessage(name);
}

// NULL when this CPU runs none of the targets.
static const char *host_target_name(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) return "x86-64-v4";
  if (__builtin_cpu_supports("x86-64-v3")) return "x86-64-v3";
  if (__builtin_cpu_supports("x86-64-v2")) return "x86-64-v2";
#endif
  return NULL;
}

static tn_target listed_target(const char *name, tn_diag *diag) {
  for (int i = 0; i < TN_COUNT_OF(targets); i++)
    if (strcmp(name, targets[i].name) == 0) return targets[i];
  tn_raise(diag, TN_INVALID,
           "unknown target '%s'; the targets are native, x86-64-v2, x86-64-v3 and x86-64-v4", name);
}

tn_target tn_target_named(const char *name, tn_diag *diag) {
  if (strcmp(name, "native") != 0) return listed_target(name, diag);
  const char *host = host_target_name();
  if (!host) tn_raise(diag, TN_UNSUPPORTED, "this CPU is no target: it does not run x86-64-v2");
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_host_cpu);
  tn_target target = listed_target(host, diag);
  target.tune_cpu = host_cpu;
  return target;
}
