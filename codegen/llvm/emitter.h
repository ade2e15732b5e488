// codegen/llvm/emitter.h: the notation that the files which build LLVM's IR share.
#ifndef TENON_CODEGEN_LLVM_EMITTER_H
#define TENON_CODEGEN_LLVM_EMITTER_H

#include <assert.h>
#include <string.h>

#include "codegen/llvm/emit.h"

typedef struct emitter {
  const tn_target *target;
  const tn_kernel *kernel;
  tn_emitted *emitted;  // By tn_ref.
  tn_ref block;         // What opened the innermost block, or 0.
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMValueRef function;
  tn_ref nest;           // The outermost loop that is open, or 0,
  LLVMValueRef way_in;   // and the branch into it.
  LLVMBuilderRef entry;  // For stack slots.
  LLVMBuilderRef b;
} emitter;

static inline const tn_instruction *at(const emitter *e, tn_ref ref) {
  return &e->kernel->instructions.items[ref - 1];
}

// NULL for an absent mask.
static inline LLVMValueRef operand(const emitter *e, const tn_instruction *self, int k) {
  return e->emitted[self->operands[k]].value;
}

static inline LLVMTypeRef type_of(const emitter *e, tn_dtype dtype, int64_t lanes) {
  LLVMTypeRef scalar;
  switch (dtype) {
    case TN_POINTER: scalar = LLVMPointerTypeInContext(e->context, 0); break;
    case TN_F16: scalar = LLVMHalfTypeInContext(e->context); break;
    case TN_F32: scalar = LLVMFloatTypeInContext(e->context); break;
    case TN_F64: scalar = LLVMDoubleTypeInContext(e->context); break;
    default: scalar = LLVMIntTypeInContext(e->context, (unsigned)tn_dtype_bits(dtype));
  }
  return lanes == 1 ? scalar : LLVMVectorType(scalar, (unsigned)lanes);
}

static inline LLVMTypeRef result_type(const emitter *e, const tn_instruction *self) {
  return type_of(e, self->dtype, self->lanes);
}

static inline LLVMValueRef constant(const emitter *e, tn_dtype dtype, int64_t bits) {
  unsigned width = (unsigned)tn_dtype_bits(dtype);
  uint64_t low = (uint64_t)bits & (UINT64_MAX >> (64 - width));
  LLVMValueRef integer = LLVMConstInt(LLVMIntTypeInContext(e->context, width), low, false);
  return LLVMConstBitCast(integer, type_of(e, dtype, 1));
}

static inline LLVMValueRef splat(const emitter *e, LLVMValueRef x, int64_t lanes) {
  if (lanes == 1) return x;
  LLVMValueRef none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(x), (unsigned)lanes));
  LLVMValueRef first = LLVMBuildInsertElement(e->b, none, x, constant(e, TN_I32, 0), "");
  return LLVMBuildShuffleVector(e->b, first, none, LLVMConstNull(type_of(e, TN_I32, lanes)), "");
}

// Lane k is the i32 (k xor `flip`).
static inline LLVMValueRef lane_numbers(const emitter *e, int64_t lanes, int64_t flip) {
  if (lanes == 1) return constant(e, TN_I32, 0);
  LLVMValueRef numbers = LLVMConstNull(type_of(e, TN_I32, lanes));
  for (int64_t k = 0; k < lanes; k++)
    numbers =
        LLVMConstInsertElement(numbers, constant(e, TN_I32, k ^ flip), constant(e, TN_I32, k));
  return numbers;
}

// `count` lanes from `first` on, of x followed by y, starting over after `period`.
static inline LLVMValueRef lanes_of(const emitter *e, LLVMValueRef x, LLVMValueRef y, int first,
                                    int count, int period) {
  enum { MOST_LANES = 1024 };
  LLVMValueRef numbers[MOST_LANES];
  for (int k = 0; k < count; k++) numbers[k] = constant(e, TN_I32, first + (k % period));
  return LLVMBuildShuffleVector(e->b, x, y, LLVMConstVector(numbers, (unsigned)count), "");
}

static inline LLVMValueRef call(const emitter *e, const char *intrinsic, LLVMTypeRef *overloads,
                                size_t overload_count, LLVMValueRef *arguments, unsigned count) {
  unsigned id = LLVMLookupIntrinsicID(intrinsic, strlen(intrinsic));
  assert(id != 0);
  LLVMValueRef callee = LLVMGetIntrinsicDeclaration(e->module, id, overloads, overload_count);
  // How an intrinsic divides a register into lanes differs between LLVM's versions.
  for (unsigned k = 0; k < count; k++)
    arguments[k] = LLVMBuildBitCast(e->b, arguments[k], LLVMTypeOf(LLVMGetParam(callee, k)), "");
  return LLVMBuildCall2(e->b, LLVMGlobalGetValueType(callee), callee, arguments, count, "");
}

// For an intrinsic that is overloaded on its first argument alone.
static inline LLVMValueRef call_on(const emitter *e, const char *intrinsic, LLVMValueRef *arguments,
                                   unsigned count) {
  return call(e, intrinsic, (LLVMTypeRef[]){LLVMTypeOf(arguments[0])}, 1, arguments, count);
}

typedef enum number_class { FLOAT, SIGNED, UNSIGNED } number_class;

static inline number_class class_of(tn_dtype dtype) {
  if (tn_dtype_is(dtype, TN_ANY_FLOAT)) return FLOAT;
  return tn_dtype_is(dtype, TN_SIGNED) ? SIGNED : UNSIGNED;
}

static const LLVMOpcode opcodes[TN_LOOP_OP_COUNT][3] = {
    [TN_LOOP_ADD] = {LLVMFAdd, LLVMAdd, LLVMAdd},
    [TN_LOOP_SUB] = {LLVMFSub, LLVMSub, LLVMSub},
    [TN_LOOP_MUL] = {LLVMFMul, LLVMMul, LLVMMul},
    [TN_LOOP_DIV] = {LLVMFDiv, LLVMSDiv, LLVMUDiv},
    [TN_LOOP_REM] = {[SIGNED] = LLVMSRem, LLVMURem},
    [TN_LOOP_AND] = {[SIGNED] = LLVMAnd, LLVMAnd},
    [TN_LOOP_OR] = {[SIGNED] = LLVMOr, LLVMOr},
    [TN_LOOP_XOR] = {[SIGNED] = LLVMXor, LLVMXor},
    [TN_LOOP_SHL] = {[SIGNED] = LLVMShl, LLVMShl},
    [TN_LOOP_SHR] = {[SIGNED] = LLVMAShr, LLVMLShr},
};

static inline LLVMValueRef binary(const emitter *e, tn_loop_op op, number_class kind,
                                  LLVMValueRef x, LLVMValueRef y) {
  return LLVMBuildBinOp(e->b, opcodes[op][kind], x, y, "");
}

// LLVM 19 takes max(c, max(x, c)) for the inner maximum, though only that one passes a NaN on. It
// does so for any selects of that shape, unless it cannot see what is compared.
static inline LLVMValueRef fenced_if_picks(const emitter *e, LLVMValueRef x, LLVMValueRef other) {
  bool picks =
      LLVMIsASelectInst(x) && (LLVMGetOperand(x, 1) == other || LLVMGetOperand(x, 2) == other);
  return picks ? call_on(e, "llvm.arithmetic.fence", &x, 1) : x;
}

static inline LLVMValueRef compare(const emitter *e, tn_loop_op op, number_class kind,
                                   LLVMValueRef x, LLVMValueRef y) {
  static const LLVMRealPredicate real[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT, LLVMRealOLE};
  static const LLVMIntPredicate integer[][4] = {
      [SIGNED] = {LLVMIntEQ, LLVMIntNE, LLVMIntSLT, LLVMIntSLE},
      [UNSIGNED] = {LLVMIntEQ, LLVMIntNE, LLVMIntULT, LLVMIntULE},
  };
  if (kind == FLOAT)
    return LLVMBuildFCmp(e->b, real[op - TN_LOOP_EQ], fenced_if_picks(e, x, y),
                         fenced_if_picks(e, y, x), "");
  return LLVMBuildICmp(e->b, integer[kind][op - TN_LOOP_EQ], x, y, "");
}

static inline LLVMValueRef aligned(LLVMValueRef value, unsigned bytes) {
  LLVMSetAlignment(value, bytes);
  return value;
}

// Instructions that only some targets have. The others spell them out. (intrinsics.c)
LLVMValueRef tn_llvm_dot(const emitter *e, const tn_instruction *self);
LLVMValueRef tn_llvm_lookup(const emitter *e, const tn_instruction *self);
// Likewise. (bytes.c)
LLVMValueRef tn_llvm_saturate(const emitter *e, const tn_instruction *self);
LLVMValueRef tn_llvm_table(const emitter *e, const tn_instruction *self);

#endif
