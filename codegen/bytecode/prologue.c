// codegen/bytecode/prologue.c: shape arithmetic that runs only when the inputs' shapes change.
//
// Registers last from run to run, so what follows from the inputs' extents alone is computed out of
// line. Each branch and loop body has a prologue of its own, as its arithmetic may fail elsewhere.
//
//         refresh seen, @prologue
//   back: the region
//         jump @end
//   prologue: arithmetic and guards; shapes seen; jump @back
#include "codegen/bytecode/emitter.h"

void tn_open_prologue(tn_emitter *e, tn_prologue *prologue) {
  *prologue = (tn_prologue){.outer = e->prologue, .seen = tn_new_register(e->program)};
  TN_ASSEMBLE(e->program, REFRESH, prologue->seen, 0);
  prologue->back = e->program->bytecode.count;
  e->prologue = prologue;
}

static void trade_code(tn_program *program, tn_prologue *prologue) {
  tn_words other = program->bytecode;
  program->bytecode = prologue->code;
  prologue->code = other;
}

tn_prologue *tn_enter_prologue(tn_emitter *e) {
  tn_prologue *prologue = e->prologue;
  if (prologue) trade_code(e->program, prologue);
  e->prologue = NULL;
  return prologue;
}

void tn_leave_prologue(tn_emitter *e, tn_prologue *prologue) {
  if (!prologue) return;
  trade_code(e->program, prologue);
  e->prologue = prologue;
}

static void append_relocated(tn_program *program, tn_words code) {
  uint32_t start = (uint32_t)program->bytecode.count;
  for (int at = 0; at < code.count;) {
    tn_opcode opcode = tn_word_opcode(code.items[at]);
    int count = (int)tn_word_operand_count(code.items[at]);
    if (opcode == TN_VM_JUMP || opcode == TN_VM_JUMP_UNLESS) code.items[at + count] += start;
    tn_assemble(program, opcode, code.items + at + 1, count);
    at += 1 + count;
  }
}

void tn_close_prologue(tn_emitter *e) {
  tn_program *program = e->program;
  const tn_prologue *prologue = e->prologue;
  int to_end = tn_jump(program);
  tn_land(program, prologue->back - 1);
  append_relocated(program, prologue->code);
  TN_ASSEMBLE(program, SHAPES, prologue->seen);
  TN_ASSEMBLE(program, JUMP, (uint32_t)prologue->back);
  tn_land(program, to_end);
  e->prologue = prologue->outer;
}
