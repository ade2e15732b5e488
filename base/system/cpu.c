#include "base/system/cpu.h"

#include <stddef.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum {
  V3 = TN_CPU_X86_64_V2 | TN_CPU_X86_64_V3,
  V4 = V3 | TN_CPU_X86_64_V4,
  V4_BF16 = V4 | TN_CPU_AVX512_VNNI | TN_CPU_AVX512_BF16,
};

// The better ones come later.
static const struct {
  tn_target_id id;
  tn_cpu_features features;
  const char *name;
} targets[] = {
    {TN_TARGET_X86_64_V2, TN_CPU_X86_64_V2, "x86-64-v2"},
    {TN_TARGET_X86_64_V3, V3, "x86-64-v3"},
    {TN_TARGET_X86_64_V3_VNNI, V3 | TN_CPU_AVX_VNNI, "x86-64-v3+vnni"},
    {TN_TARGET_X86_64_V4, V4, "x86-64-v4"},
    {TN_TARGET_X86_64_V4_VNNI, V4 | TN_CPU_AVX512_VNNI, "x86-64-v4+vnni"},
    {TN_TARGET_X86_64_V4_BF16, V4_BF16, "x86-64-v4+vnni+bf16"},
    {TN_TARGET_X86_64_V4_AMX, V4_BF16 | TN_CPU_AMX, "x86-64-v4+amx"},
    {TN_TARGET_AARCH64, TN_CPU_NEON, "aarch64"},
    {TN_TARGET_AARCH64_DOTPROD, TN_CPU_NEON | TN_CPU_DOTPROD, "aarch64+dotprod"},
};

enum { TARGET_COUNT = sizeof targets / sizeof *targets };

const char *tn_target_name(uint32_t target) {
  for (size_t k = 0; k < TARGET_COUNT; k++)
    if (targets[k].id == target) return targets[k].name;
  return "another kind of CPU";
}

tn_cpu_features tn_target_features(uint32_t target) {
  for (size_t k = 0; k < TARGET_COUNT; k++)
    if (targets[k].id == target) return targets[k].features;
  return 0;
}

static bool has_all(uint32_t bits, uint32_t wanted) {
  return (bits & wanted) == wanted;
}

bool tn_target_runs_on(uint32_t target, tn_cpu_features cpu) {
  tn_cpu_features needed = tn_target_features(target);
  return needed && has_all(cpu, needed);
}

tn_target_id tn_best_target(tn_cpu_features cpu) {
  tn_target_id best = TN_TARGET_ANY;
  for (size_t k = 0; k < TARGET_COUNT; k++)
    if (has_all(cpu, targets[k].features)) best = targets[k].id;
  return best;
}

#ifdef __x86_64__
typedef struct leaf {
  uint32_t a, b, c, d;
} leaf;

// Zeros where the CPU has no such leaf.
static leaf identify(uint32_t number, uint32_t part) {
  leaf l = {0};
  __get_cpuid_count(number, part, &l.a, &l.b, &l.c, &l.d);
  return l;
}

// From Linux's asm/prctl.h, which musl's tools lack.
enum { GET_SUPPORTED_STATE = 0x1021, REQUEST_STATE = 0x1023, TILE_DATA = 18 };

static bool has_amx(leaf structured) {
  enum { BFLOATS = 1 << 22, TILES = 1 << 24, BYTES = 1 << 25 };
  uint64_t supported = 0;
  return has_all(structured.d, BFLOATS | TILES | BYTES) &&
         syscall(SYS_arch_prctl, GET_SUPPORTED_STATE, &supported) == 0 &&
         supported >> TILE_DATA & 1;
}

// The levels of the x86-64 psABI. The system must also save the registers that a level adds.
tn_cpu_features tn_this_cpu(void) {
  enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };
  uint32_t basic = identify(1, 0).c;
  if (!has_all(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)) return 0;

  leaf structured = identify(7, 0);
  if (!has_all(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
      !has_all(structured.b, bit_AVX2 | bit_BMI | bit_BMI2) ||
      !has_all(identify(0x80000001, 0).c, bit_LZCNT))
    return TN_CPU_X86_64_V2;
  uint32_t saved, unused;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  if (!has_all(saved, SAVES_AVX)) return TN_CPU_X86_64_V2;

  uint32_t recent = structured.a > 0 ? identify(7, 1).a : 0;
  tn_cpu_features cpu = V3 | (recent & bit_AVXVNNI ? TN_CPU_AVX_VNNI : 0);
  uint32_t avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  if (!has_all(saved, SAVES_AVX512) || !has_all(structured.b, avx512)) return cpu;
  return cpu | V4 | (structured.c & bit_AVX512VNNI ? TN_CPU_AVX512_VNNI : 0) |
         (recent & bit_AVX512BF16 ? TN_CPU_AVX512_BF16 : 0) |
         (has_amx(structured) ? TN_CPU_AMX : 0);
}
#elif defined(__aarch64__)
tn_cpu_features tn_this_cpu(void) {
  return TN_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TN_CPU_DOTPROD : 0);
}
#else
tn_cpu_features tn_this_cpu(void) {
  return 0;
}
#endif

bool tn_claim_amx(void) {
#ifdef __x86_64__
  return syscall(SYS_arch_prctl, REQUEST_STATE, (long)TILE_DATA) == 0;
#else
  return false;
#endif
}
