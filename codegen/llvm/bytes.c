// Making bytes, and looking them up, by each target's shuffles.
#include "codegen/llvm/emitter.h"
#include "ir/graph/op.h"

enum { ENTRIES = 256, LANES = 16 };

static LLVMValueRef with_number(const emitter *e, tn_loop_op op, LLVMValueRef x, int number) {
  LLVMTypeRef type = LLVMTypeOf(x);
  LLVMValueRef scalar = LLVMConstInt(LLVMGetElementType(type), (uint64_t)number, false);
  return binary(e, op, UNSIGNED, x, splat(e, scalar, LLVMGetVectorSize(type)));
}

// ---- Saturating

// LLVM narrows one AVX-512 register at a time, at twice the cost of packing two or four. A pack
// works within each quarter of a register, so a permutation follows.
static LLVMValueRef pack(const emitter *e, LLVMValueRef x, int lanes) {
  enum { QUARTERS = 4 };
  LLVMValueRef words[2], order[LANES];
  for (int k = 0; k < 2; k++) {
    int first = 2 * k * LANES % lanes;
    LLVMValueRef halves[] = {lanes_of(e, x, x, first, LANES, LANES),
                             lanes_of(e, x, x, first + LANES, LANES, LANES)};
    words[k] = call(e, "llvm.x86.avx512.packssdw.512", NULL, 0, halves, 2);
  }
  x = LLVMBuildBitCast(e->b, call(e, "llvm.x86.avx512.packuswb.512", NULL, 0, words, 2),
                       type_of(e, TN_I32, LANES), "");
  for (int k = 0; k < LANES; k++)
    order[k] = constant(e, TN_I32, (k % QUARTERS * QUARTERS) + (k / QUARTERS));
  x = LLVMBuildShuffleVector(e->b, x, x, LLVMConstVector(order, (unsigned)lanes / TN_LANE_BYTES),
                             "");
  return LLVMBuildBitCast(e->b, x, type_of(e, TN_U8, lanes), "");
}

LLVMValueRef tn_llvm_saturate(const emitter *e, const tn_instruction *self) {
  LLVMValueRef x = operand(e, self, 0);
  int lanes = (int)self->lanes;
  if (tn_target_features(e->target->id) & TN_CPU_X86_64_V4 &&
      (lanes == 2 * LANES || lanes == 4 * LANES))
    return pack(e, x, lanes);
  x = call_on(e, "llvm.smax", (LLVMValueRef[]){x, LLVMConstNull(LLVMTypeOf(x))}, 2);
  x = call_on(e, "llvm.smin", (LLVMValueRef[]){x, splat(e, constant(e, TN_I32, UINT8_MAX), lanes)},
              2);
  return LLVMBuildTrunc(e->b, x, result_type(e, self), "");
}

// ---- A table of 256, without a gather. A shuffle looks up in as much of it as its registers hold.
// That is done for each such piece, and the index's high bits choose among the answers.

static LLVMValueRef load_at(const emitter *e, LLVMTypeRef type, LLVMValueRef table,
                            LLVMValueRef offset) {
  LLVMValueRef place = LLVMBuildGEP2(e->b, type_of(e, TN_U8, 1), table, &offset, 1, "");
  return aligned(LLVMBuildLoad2(e->b, type, place, ""), 1);
}

static LLVMValueRef piece_at(const emitter *e, LLVMValueRef table, int offset, int bytes) {
  return load_at(e, type_of(e, TN_U8, bytes), table, constant(e, TN_I64, offset));
}

// `answers` are those of `count` pieces, whose numbers start at `bit` of the index.
static LLVMValueRef choose(const emitter *e, LLVMValueRef *answers, int count, LLVMValueRef index,
                           int bit) {
  for (; count > 1; count /= 2, bit *= 2) {
    LLVMValueRef is_even = compare(e, TN_LOOP_EQ, UNSIGNED, with_number(e, TN_LOOP_AND, index, bit),
                                   LLVMConstNull(LLVMTypeOf(index)));
    for (int k = 0; k < count; k += 2)
      answers[k / 2] = LLVMBuildSelect(e->b, is_even, answers[k], answers[k + 1], "");
  }
  return answers[0];
}

// In lanes of 16 or 32 bits, whichever fill a register. Lanes of 8 would need VBMI.
static LLVMValueRef by_avx512(const emitter *e, LLVMValueRef table, LLVMValueRef index, int lanes) {
  enum { REGISTER = 64 };
  bool is_wide = lanes == LANES;
  const char *shuffle =
      is_wide ? "llvm.x86.avx512.vpermi2var.d.512" : "llvm.x86.avx512.vpermi2var.hi.512";
  index = LLVMBuildZExt(e->b, index, type_of(e, is_wide ? TN_I32 : TN_I16, lanes), "");
  LLVMValueRef word = with_number(e, TN_LOOP_SHR, index, 1 + is_wide), answers[2];
  for (int k = 0; k < 2; k++) {
    LLVMValueRef arguments[] = {piece_at(e, table, 2 * k * REGISTER, REGISTER), word,
                                piece_at(e, table, ((2 * k) + 1) * REGISTER, REGISTER)};
    answers[k] = call(e, shuffle, NULL, 0, arguments, 3);
  }
  LLVMValueRef words = choose(e, answers, 2, index, 2 * REGISTER);
  if (is_wide) {
    LLVMValueRef rotation[] = {words, words, with_number(e, TN_LOOP_SHL, index, 3)};
    words = call_on(e, "llvm.fshr", rotation, 3);
  } else {
    words = choose(e, (LLVMValueRef[]){words, with_number(e, TN_LOOP_SHR, words, 8)}, 2, index, 1);
  }
  return LLVMBuildTrunc(e->b, words, type_of(e, TN_U8, lanes), "");
}

// Each half of an AVX2 register has a piece of its own, and gets all the indices.
static LLVMValueRef by_pshufb(const emitter *e, LLVMValueRef table, LLVMValueRef index, int bytes) {
  const char *shuffle = bytes == LANES ? "llvm.x86.ssse3.pshuf.b.128" : "llvm.x86.avx2.pshuf.b";
  LLVMValueRef all = lanes_of(e, index, index, 0, bytes, LANES), answers[ENTRIES / LANES];
  LLVMValueRef within = with_number(e, TN_LOOP_AND, all, LANES - 1);
  for (int k = 0; k < ENTRIES / bytes; k++)
    answers[k] = call(e, shuffle, NULL, 0,
                      (LLVMValueRef[]){piece_at(e, table, k * bytes, bytes), within}, 2);
  all = choose(e, answers, ENTRIES / bytes, all, bytes);
  for (int k = 0; k < bytes / LANES; k++)
    answers[k] = lanes_of(e, all, all, k * LANES, LANES, LANES);
  return choose(e, answers, bytes / LANES, index, LANES);
}

// `tbx` leaves the lanes whose index is past its four registers.
static LLVMValueRef by_neon(const emitter *e, LLVMValueRef table, LLVMValueRef index) {
  enum { REGISTERS = 4 };
  LLVMValueRef found = index;
  for (int first = 0; first < ENTRIES; first += REGISTERS * LANES) {
    LLVMValueRef arguments[REGISTERS + 2] = {found};
    for (int k = 0; k < REGISTERS; k++)
      arguments[1 + k] = piece_at(e, table, first + (k * LANES), LANES);
    arguments[1 + REGISTERS] = with_number(e, TN_LOOP_SUB, index, first);
    found = call_on(e, "llvm.aarch64.neon.tbx4", arguments, REGISTERS + 2);
  }
  return found;
}

static LLVMValueRef look_up(const emitter *e, LLVMValueRef table, LLVMValueRef index, int lanes) {
  if (lanes < LANES) {
    LLVMValueRef found = look_up(e, table, lanes_of(e, index, index, 0, LANES, lanes), LANES);
    return lanes_of(e, found, found, 0, lanes, lanes);
  }
  tn_cpu_features has = tn_target_features(e->target->id);
  if (has & TN_CPU_X86_64_V4 && lanes <= 2 * LANES) return by_avx512(e, table, index, lanes);
  if (lanes > LANES) {
    int half = lanes / 2;
    LLVMValueRef low = look_up(e, table, lanes_of(e, index, index, 0, half, half), half);
    LLVMValueRef high = look_up(e, table, lanes_of(e, index, index, half, half, half), half);
    return lanes_of(e, low, high, 0, lanes, lanes);
  }
  if (has & TN_CPU_NEON) return by_neon(e, table, index);
  return by_pshufb(e, table, index, has & TN_CPU_X86_64_V3 ? 2 * LANES : LANES);
}

LLVMValueRef tn_llvm_table(const emitter *e, const tn_instruction *self) {
  LLVMValueRef table = operand(e, self, 0), index = operand(e, self, 1);
  if (self->lanes > 1) return look_up(e, table, index, (int)self->lanes);
  return load_at(e, result_type(e, self), table,
                 LLVMBuildZExt(e->b, index, type_of(e, TN_I64, 1), ""));
}
