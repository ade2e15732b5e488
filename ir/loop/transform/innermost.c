// Where a kernel spends its time: in the loops that hold no other.
#include "ir/loop/transform/transform.h"

static void mark_loop(const tn_kernel *kernel, tn_ref loop, tn_ref end, tn_ref *loops,
                      bool *varies) {
  for (tn_ref ref = loop; ref < end; ref++) {
    const tn_instruction *self = tn_instruction_at(kernel, ref);
    loops[ref] = loop;
    varies[ref] = tn_loop_ops[self->op].effect != TN_EFFECT_PURE;
    for (int k = 0; k < TN_COUNT_OF(self->operands); k++) varies[ref] |= varies[self->operands[k]];
  }
}

const tn_ref *tn_find_innermost_loops(tn_arena *arena, const tn_kernel *kernel, bool *varies) {
  tn_ref *loops = TN_NEW_ARRAY(arena, tn_ref, kernel->instructions.count + 1);
  tn_ref newest = 0;  // The last loop to open, until it ends.
  int branches = 0;   // That are open within it.
  for (tn_ref ref = 1; ref <= kernel->instructions.count; ref++) {
    tn_loop_op op = tn_instruction_at(kernel, ref)->op;
    if (op == TN_LOOP_FOR) newest = ref, branches = 0;
    if (op == TN_LOOP_CALL) newest = 0;
    branches += (op == TN_LOOP_IF) - (op == TN_LOOP_END);
    if (!newest || branches >= 0) continue;
    mark_loop(kernel, newest, ref, loops, varies);
    newest = 0;
  }
  return loops;
}
