#include "codegen/gemm/microkernel.h"
#include "codegen/gemm/paired.h"

const tn_microkernel tn_microkernels[] = {
#define TN_MICROKERNEL(id, ...) {.name = #id, __VA_ARGS__},
#include "codegen/gemm/microkernels.def"
#undef TN_MICROKERNEL
    {0},
};

const tn_microkernel *tn_microkernel_for_dense_rows(const tn_machine *machine) {
  const tn_microkernel *m = tn_microkernels;
  while (m->operands != TN_PLAIN_OPERANDS || m->needs & ~machine->instructions) m++;
  return m;
}

tn_operands tn_operands_of(const tn_contraction *c) {
  if (!c->node->attributes.interleaved) return TN_PLAIN_OPERANDS;
  if (c->interleaved.bits) return TN_BLOCK_OPERANDS;
  return c->sum_dtype == TN_F32 ? TN_BF16_OPERANDS : TN_INT8_OPERANDS;
}
