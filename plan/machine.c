#include "plan/machine.h"

tn_machine tn_machine_of(tn_target_id target) {
  static const struct {
    tn_cpu_features any_of;
    unsigned gives;  // A set of tn_instructions.
  } extensions[] = {
      {TN_CPU_NEON, TN_FMA_BY_LANE},
      {TN_CPU_AVX_VNNI | TN_CPU_AVX512_VNNI, TN_DOT_U8S8},
      {TN_CPU_DOTPROD, TN_DOT_S8S8},
      {TN_CPU_AVX512_BF16, TN_DOT_BF16},
      {TN_CPU_AMX, TN_AMX},
      {TN_CPU_X86_64_V2, TN_DOT_I16 | TN_DOT_SMALL},
      {TN_CPU_X86_64_V3 | TN_CPU_NEON, TN_HALF_CONVERSIONS},
      {TN_CPU_X86_64_V3, TN_MASKS_WORDS | TN_PERMUTES_WORDS},
      {TN_CPU_X86_64_V4, TN_MASKS_BYTES},
  };
  tn_cpu_features has = tn_target_features(target);
  tn_machine machine = {16, has & TN_CPU_NEON ? 32 : 16, .l2_bytes = TN_L2_BYTES};
  if (has & TN_CPU_X86_64_V3) machine.vector_bytes = 32;
  if (has & TN_CPU_X86_64_V4) machine = (tn_machine){64, 32, .l2_bytes = TN_L2_BYTES_WITH_AVX512};
  for (unsigned k = 0; k < sizeof extensions / sizeof *extensions; k++)
    if (has & extensions[k].any_of) machine.instructions |= extensions[k].gives;
  if (machine.instructions & TN_DOT_U8S8) machine.instructions &= ~TN_DOT_SMALL;
  // These are AMD's cores, but for one rare Xeon.
  if (has & TN_CPU_AVX512_BF16 && !(has & TN_CPU_AMX)) machine.instructions |= TN_SPARE_PORTS;
  return machine;
}
