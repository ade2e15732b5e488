// An address in an innermost loop is regrouped by how often its terms change:
//
//   x + 4*(row*width + i + 8)   =>   ((x + 4*row*width) + 4*i) + 32
//
// The first part is then hoisted, the second is shared among addresses, and the third costs
// nothing. That is all that kernels need of strength reduction, and LLVM's own would take a fifth
// of the time that compiling does.
#include "ir/loop/transform/transform.h"

enum { MOST_NESTED_TERMS = 12 };

typedef struct regrouper {
  const tn_kernel *kernel;
  tn_loop_builder *b;
  tn_ref *copies;  // These two by tn_ref.
  bool *varies;    // From one trip of `loop` to the next.
  tn_ref loop;     // The innermost loop that is open, or 0.
} regrouper;

// In bytes.
typedef struct terms {
  tn_ref sums[2];  // Of those that stay, and of those that vary.
  uint64_t constant;
} terms;

static bool is_constant(const regrouper *r, tn_ref value, int64_t *bits) {
  return tn_loop_is_constant(r->b, r->copies[value], bits);
}

static void add_terms(const regrouper *r, terms *t, tn_ref value, uint64_t scale, int depth) {
  const tn_instruction *self = tn_instruction_at(r->kernel, value);
  bool may_open = value > r->loop && depth < MOST_NESTED_TERMS;
  int64_t bits;
  if (is_constant(r, value, &bits)) {
    t->constant += (uint64_t)bits * scale;
  } else if (may_open && (self->op == TN_LOOP_ADD || self->op == TN_LOOP_SUB)) {
    add_terms(r, t, self->operands[0], scale, depth + 1);
    add_terms(r, t, self->operands[1], self->op == TN_LOOP_ADD ? scale : -scale, depth + 1);
  } else if (may_open && self->op == TN_LOOP_MUL && is_constant(r, self->operands[1], &bits)) {
    add_terms(r, t, self->operands[0], scale * (uint64_t)bits, depth + 1);
  } else {
    tn_ref *sum = &t->sums[value >= r->loop && r->varies[value]];
    tn_ref term =
        tn_loop_binary(r->b, TN_LOOP_MUL, r->copies[value], tn_loop_int(r->b, (int64_t)scale));
    *sum = tn_loop_binary(r->b, TN_LOOP_ADD, *sum, term);
  }
}

static tn_ref regroup(const regrouper *r, tn_ref pointer) {
  tn_loop_builder *b = r->b;
  terms t = {.sums = {tn_loop_int(b, 0), tn_loop_int(b, 0)}};
  while (pointer > r->loop && tn_instruction_at(r->kernel, pointer)->op == TN_LOOP_OFFSET) {
    const tn_instruction *offset = tn_instruction_at(r->kernel, pointer);
    add_terms(r, &t, offset->operands[1], (uint64_t)offset->immediate, 0);
    pointer = offset->operands[0];
  }
  tn_ref address = r->copies[pointer];
  for (int k = 0; k < 2; k++) address = tn_loop_offset(b, address, t.sums[k], 1);
  return tn_loop_offset(b, address, tn_loop_int(b, (int64_t)t.constant), 1);
}

tn_kernel *tn_regroup_addresses(tn_arena *arena, const tn_kernel *kernel) {
  int count = kernel->instructions.count;
  regrouper r = {kernel, tn_loop_builder_create(arena), TN_NEW_ARRAY(arena, tn_ref, count + 1),
                 TN_NEW_ARRAY(arena, bool, count + 1), 0};
  const tn_ref *loops = tn_find_innermost_loops(arena, kernel, r.varies);
  for (tn_ref ref = 1; ref <= count; ref++) {
    const tn_instruction *self = tn_instruction_at(kernel, ref);
    r.loop = loops[ref];
    r.copies[ref] = r.loop && self->op == TN_LOOP_OFFSET ? regroup(&r, ref)
                                                         : tn_loop_copy(r.b, *self, r.copies);
  }
  return tn_loop_finish(r.b, kernel->name);
}
