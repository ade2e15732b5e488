// The loop IR maps onto LLVM's almost one to one. No fast-math or no-wrap promise is made for the
// kernel's own arithmetic, and what LLVM would call poison is frozen where it arises, because
// lanes that nobody wants may hold anything.
#include "codegen/llvm/emit.h"

#include <llvm-c/DebugInfo.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/link.h"

enum { LOOP_ALIGNMENT = 32 };

// ---- Arithmetic

static LLVMValueRef convert(const emitter *e, LLVMValueRef x, tn_dtype from, tn_dtype to,
                            int64_t lanes) {
  if (from == TN_POINTER) return x;  // As it is loaded or stored.
  LLVMTypeRef type = type_of(e, to, lanes);
  if (to == TN_BOOL) return compare(e, TN_LOOP_NE, class_of(from), x, LLVMConstNull(LLVMTypeOf(x)));
  // The fences keep LLVM from merging these into f16 operations that need library calls.
  if (to == TN_F16)
    return LLVMBuildFPTrunc(e->b, call_on(e, "llvm.arithmetic.fence", &x, 1), type, "");
  if (from == TN_F16) {
    x = LLVMBuildFPExt(e->b, x, type, "");
    return call_on(e, "llvm.arithmetic.fence", &x, 1);
  }
  LLVMOpcode opcode = LLVMGetCastOpcode(x, class_of(from) == SIGNED, type, class_of(to) == SIGNED);
  LLVMValueRef result = LLVMBuildCast(e->b, opcode, x, type, "");
  return opcode == LLVMFPToSI || opcode == LLVMFPToUI ? LLVMBuildFreeze(e->b, result, "") : result;
}

static LLVMValueRef emit_lanewise(const emitter *e, const tn_instruction *self) {
  LLVMValueRef x = operand(e, self, 0);
  LLVMValueRef y = operand(e, self, 1);
  LLVMValueRef z = operand(e, self, 2);
  tn_dtype dtype = at(e, self->operands[0])->dtype;
  number_class kind = class_of(dtype);
  switch (self->op) {
    case TN_LOOP_FMA:
      if (kind == FLOAT && e->target->has_fma)
        return call_on(e, "llvm.fma", (LLVMValueRef[]){x, y, z}, 3);
      return binary(e, TN_LOOP_ADD, kind, binary(e, TN_LOOP_MUL, kind, x, y), z);
    case TN_LOOP_DOT_EVEN:
    case TN_LOOP_DOT_ODD:
    case TN_LOOP_DOT_PAIRS:
    case TN_LOOP_DOT_SMALL:
    case TN_LOOP_DOT_HALVES:
    case TN_LOOP_DOT:
    case TN_LOOP_DOT_SIGNED:
    case TN_LOOP_DOT_BFLOATS: return tn_llvm_dot(e, self);
    case TN_LOOP_LOOKUP: return tn_llvm_lookup(e, self);
    case TN_LOOP_MIN: return LLVMBuildSelect(e->b, compare(e, TN_LOOP_LT, kind, y, x), y, x, "");
    case TN_LOOP_MAX: return LLVMBuildSelect(e->b, compare(e, TN_LOOP_LT, kind, x, y), y, x, "");
    case TN_LOOP_NEG: return kind == FLOAT ? LLVMBuildFNeg(e->b, x, "") : LLVMBuildNeg(e->b, x, "");
    case TN_LOOP_ABS:
      if (kind == FLOAT) return call_on(e, "llvm.fabs", &x, 1);
      if (kind == UNSIGNED) return x;
      return call_on(e, "llvm.abs", (LLVMValueRef[]){x, constant(e, TN_BOOL, false)}, 2);
    case TN_LOOP_SQRT: return call_on(e, "llvm.sqrt", &x, 1);
    case TN_LOOP_FLOOR: return call_on(e, "llvm.floor", &x, 1);
    case TN_LOOP_CEIL: return call_on(e, "llvm.ceil", &x, 1);
    case TN_LOOP_ROUND: return call_on(e, "llvm.roundeven", &x, 1);
    case TN_LOOP_NOT: return LLVMBuildNot(e->b, x, "");
    case TN_LOOP_SHL:
    case TN_LOOP_SHR: {
      LLVMValueRef shifted = binary(e, self->op, kind, x, y);
      return LLVMIsConstant(y) ? shifted : LLVMBuildFreeze(e->b, shifted, "");
    }
    case TN_LOOP_EQ:
    case TN_LOOP_NE:
    case TN_LOOP_LT:
    case TN_LOOP_LE: return compare(e, self->op, kind, x, y);
    case TN_LOOP_SELECT: return LLVMBuildSelect(e->b, x, y, z, "");
    case TN_LOOP_CONVERT: return convert(e, x, dtype, self->dtype, self->lanes);
    case TN_LOOP_SATURATE: return tn_llvm_saturate(e, self);
    case TN_LOOP_BITCAST: return LLVMBuildBitCast(e->b, x, result_type(e, self), "");
    default: return binary(e, self->op, kind, x, y);
  }
}

// ---- Memory

static tn_dtype stored_dtype(tn_dtype dtype) {
  return dtype == TN_BOOL ? TN_U8 : dtype;
}

// The pointer of a load or store, or the vector of pointers of a gather or scatter.
static LLVMValueRef address(const emitter *e, const tn_instruction *self, tn_dtype dtype) {
  LLVMValueRef base = operand(e, self, 0);
  if (self->op == TN_LOOP_LOAD || self->op == TN_LOOP_STORE) return base;
  LLVMValueRef offsets = operand(e, self, 1);
  return LLVMBuildGEP2(e->b, type_of(e, dtype, 1), base, &offsets, 1, "");
}

static bool is_vector(LLVMValueRef value) {
  return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

// `data` is what is written, or what the lanes that are masked off read as.
static LLVMValueRef access_masked(const emitter *e, bool writes, LLVMValueRef pointer,
                                  LLVMValueRef data, LLVMValueRef mask) {
  static const char *const intrinsics[2][2] = {{"llvm.masked.load", "llvm.masked.gather"},
                                               {"llvm.masked.store", "llvm.masked.scatter"}};
  LLVMTypeRef overloads[] = {LLVMTypeOf(data), LLVMTypeOf(pointer)};
  if (!mask) mask = LLVMConstAllOnes(type_of(e, TN_BOOL, LLVMGetVectorSize(overloads[0])));
  LLVMValueRef arguments[4];
  unsigned count = 0;
  if (writes) arguments[count++] = data;
  arguments[count++] = pointer;
  if (LLVM_VERSION_MAJOR < 22) arguments[count++] = constant(e, TN_I32, 1);  // The alignment.
  arguments[count++] = mask;
  if (!writes) arguments[count++] = data;
  return call(e, intrinsics[writes][is_vector(pointer)], overloads, 2, arguments, count);
}

// LLVM would make a vector of pointers and take that apart, even where the offsets alone could be
// taken apart before a loop.
static LLVMValueRef gather_by_lane(const emitter *e, const tn_instruction *self, tn_dtype stored) {
  LLVMTypeRef element = type_of(e, stored, 1);
  LLVMValueRef vector = LLVMGetPoison(type_of(e, stored, self->lanes));
  for (int k = 0; k < self->lanes; k++) {
    LLVMValueRef lane = constant(e, TN_I32, k);
    LLVMValueRef offset = LLVMBuildExtractElement(e->b, operand(e, self, 1), lane, "");
    LLVMValueRef place = LLVMBuildGEP2(e->b, element, operand(e, self, 0), &offset, 1, "");
    vector = LLVMBuildInsertElement(e->b, vector,
                                    aligned(LLVMBuildLoad2(e->b, element, place, ""), 1), lane, "");
  }
  return vector;
}

static LLVMValueRef emit_read(const emitter *e, const tn_instruction *self) {
  tn_dtype stored = stored_dtype(self->dtype);
  if (self->op == TN_LOOP_GATHER && self->lanes > 1 && !self->operands[2] &&
      !(tn_target_features(e->target->id) & TN_CPU_X86_64_V4))
    return convert(e, gather_by_lane(e, self, stored), stored, self->dtype, self->lanes);
  LLVMTypeRef type = type_of(e, stored, self->lanes);
  LLVMValueRef pointer = address(e, self, stored);
  LLVMValueRef mask = operand(e, self, tn_loop_ops[self->op].operands - 1);
  LLVMValueRef value = mask || is_vector(pointer)
                           ? access_masked(e, false, pointer, LLVMConstNull(type), mask)
                           : aligned(LLVMBuildLoad2(e->b, type, pointer, ""), 1);
  return convert(e, value, stored, self->dtype, self->lanes);
}

static LLVMValueRef emit_write(const emitter *e, const tn_instruction *self) {
  int last = tn_loop_ops[self->op].operands - 1;
  const tn_instruction *data = at(e, self->operands[last - 1]);
  tn_dtype stored = stored_dtype(data->dtype);
  LLVMValueRef value = convert(e, operand(e, self, last - 1), data->dtype, stored, data->lanes);
  LLVMValueRef pointer = address(e, self, stored);
  LLVMValueRef mask = operand(e, self, last);
  if (mask || is_vector(pointer)) return access_masked(e, true, pointer, value, mask);
  return aligned(LLVMBuildStore(e->b, value, pointer), 1);
}

static LLVMValueRef emit_offset(const emitter *e, const tn_instruction *self) {
  LLVMValueRef size = constant(e, TN_I64, self->immediate);
  LLVMValueRef bytes = LLVMBuildMul(e->b, operand(e, self, 1), size, "");
  return LLVMBuildGEP2(e->b, type_of(e, TN_U8, 1), operand(e, self, 0), &bytes, 1, "");
}

static LLVMValueRef emit_prefetch(const emitter *e, LLVMValueRef pointer, bool is_near) {
  enum { FOR_READING = 0, FIRST_LEVEL = 3, SECOND_LEVEL = 2, DATA_CACHE = 1 };
  LLVMValueRef arguments[] = {pointer, constant(e, TN_I32, FOR_READING),
                              constant(e, TN_I32, is_near ? FIRST_LEVEL : SECOND_LEVEL),
                              constant(e, TN_I32, DATA_CACHE)};
  return call_on(e, "llvm.prefetch", arguments, 4);
}

// An empty statement of assembly, which takes only what fits a register. An fma on x86 overwrites
// one of its operands, and LLVM would pick a dying factor, and then move and spill the sums.
static LLVMValueRef emit_hold(const emitter *e, const tn_instruction *self) {
  static const char constraints[] = "v,v,v";
  const tn_instruction *first = at(e, self->operands[0]);
  if (!(tn_target_features(e->target->id) & TN_CPU_X86_64_V4) || first->dtype != TN_F32 ||
      first->lanes != TN_CACHE_LINE / sizeof(float))
    return NULL;
  LLVMValueRef values[] = {operand(e, self, 0), operand(e, self, 1), operand(e, self, 2)};
  LLVMTypeRef vector = LLVMTypeOf(values[0]);
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context),
                                      (LLVMTypeRef[]){vector, vector, vector}, 3, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, constraints, sizeof constraints - 1, true,
                                          false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(e->b, type, nothing, values, 3, "");
}

// Just before the loops that use it. At the entry, one plan's arguments would take registers from
// another's loops.
static LLVMValueRef emit_argument(const emitter *e, const tn_instruction *self) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(e->b);
  if (e->nest) LLVMPositionBuilderBefore(e->b, e->way_in);
  LLVMValueRef index = constant(e, TN_I64, self->immediate);
  LLVMValueRef slot =
      LLVMBuildGEP2(e->b, type_of(e, TN_I64, 1), LLVMGetParam(e->function, 0), &index, 1, "");
  LLVMValueRef argument = LLVMBuildLoad2(e->b, result_type(e, self), slot, "");
  LLVMPositionBuilderAtEnd(e->b, here);
  return argument;
}

static LLVMValueRef emit_local(const emitter *e, int64_t bytes) {
  LLVMTypeRef type = LLVMArrayType2(type_of(e, TN_U8, 1), (uint64_t)bytes);
  return aligned(LLVMBuildAlloca(e->entry, type, ""), TN_CACHE_LINE);
}

static LLVMValueRef emit_variable(const emitter *e, LLVMValueRef initial) {
  LLVMValueRef slot = LLVMBuildAlloca(e->entry, LLVMTypeOf(initial), "");
  LLVMBuildStore(e->b, initial, slot);
  return slot;
}

// ---- Matrix registers

static LLVMValueRef emit_matrix(const emitter *e, const tn_instruction *self) {
  assert(tn_target_features(e->target->id) & TN_CPU_AMX);
  int64_t number = self->immediate;
  LLVMValueRef access[] = {constant(e, TN_U8, number), operand(e, self, 0), operand(e, self, 1)};
  LLVMValueRef dot[] = {access[0], constant(e, TN_U8, TN_MATRIX_LEFT + (number / 2)),
                        constant(e, TN_U8, TN_MATRIX_RIGHT + (number % 2))};
  // Left rows pass through once, and should not push the panels out of L1.
  const char *load = number < TN_MATRIX_RIGHT ? "llvm.x86.tileloaddt164" : "llvm.x86.tileloadd64";
  switch (self->op) {
    case TN_LOOP_MATRIX_BEGIN: return call(e, "llvm.x86.ldtilecfg", NULL, 0, &access[1], 1);
    case TN_LOOP_MATRIX_END: return call(e, "llvm.x86.tilerelease", NULL, 0, NULL, 0);
    case TN_LOOP_MATRIX_ZERO: return call(e, "llvm.x86.tilezero", NULL, 0, access, 1);
    case TN_LOOP_MATRIX_LOAD: return call(e, load, NULL, 0, access, 3);
    case TN_LOOP_MATRIX_STORE: return call(e, "llvm.x86.tilestored64", NULL, 0, access, 3);
    case TN_LOOP_MATRIX_DOT: return call(e, "llvm.x86.tdpbusd", NULL, 0, dot, 3);
    case TN_LOOP_MATRIX_DOT_SWAPPED: return call(e, "llvm.x86.tdpbsud", NULL, 0, dot, 3);
    default: return call(e, "llvm.x86.tdpbf16ps", NULL, 0, dot, 3);
  }
}

// ---- Control

static LLVMBasicBlockRef new_block(const emitter *e) {
  return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

static void continue_in(const emitter *e, LLVMBasicBlockRef block) {
  LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->b));
  LLVMPositionBuilderAtEnd(e->b, block);
}

// Goes on where `condition` holds, and returns the block for where it does not.
static LLVMBasicBlockRef branch(const emitter *e, LLVMValueRef condition) {
  LLVMBasicBlockRef taken = new_block(e);
  LLVMBasicBlockRef skipped = new_block(e);
  LLVMBuildCondBr(e->b, condition, taken, skipped);
  continue_in(e, taken);
  return skipped;
}

static void open_block(emitter *e, tn_ref opener, LLVMValueRef condition) {
  e->emitted[opener].skipped = branch(e, condition);
  e->emitted[opener].outer = e->block;
  e->block = opener;
}

// Loops are built already rotated: one test on the way in, and one at the bottom.
static LLVMValueRef open_loop(emitter *e, tn_ref loop, LLVMValueRef begin, LLVMValueRef end) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(e->b);
  open_block(e, loop, compare(e, TN_LOOP_LT, SIGNED, begin, end));
  if (!e->nest) e->nest = loop, e->way_in = LLVMGetBasicBlockTerminator(before);
  LLVMValueRef index = LLVMBuildPhi(e->b, LLVMTypeOf(begin), "");
  LLVMAddIncoming(index, &begin, &before, 1);
  return index;
}

static LLVMMetadataRef metadata_string(const emitter *e, const char *string) {
  return LLVMMDStringInContext2(e->context, string, strlen(string));
}

static void set_metadata(const emitter *e, LLVMValueRef instruction, const char *kind,
                         LLVMMetadataRef node) {
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)),
                  LLVMMetadataAsValue(e->context, node));
}

static void align_loop(const emitter *e, LLVMValueRef back_edge) {
  LLVMMetadataRef property[] = {metadata_string(e, "llvm.loop.align"),
                                LLVMValueAsMetadata(constant(e, TN_I32, LOOP_ALIGNMENT))};
  // A loop's node must begin with itself.
  LLVMMetadataRef fields[] = {LLVMTemporaryMDNode(e->context, NULL, 0),
                              LLVMMDNodeInContext2(e->context, property, 2)};
  LLVMMetadataRef node = LLVMMDNodeInContext2(e->context, fields, 2);
  LLVMMetadataReplaceAllUsesWith(fields[0], node);
  set_metadata(e, back_edge, "llvm.loop", node);
}

static void close_loop(const emitter *e, const tn_instruction *loop, const tn_emitted *block) {
  LLVMBasicBlockRef bottom = LLVMGetInsertBlock(e->b);
  LLVMValueRef next = LLVMBuildNSWAdd(e->b, block->value, constant(e, TN_I64, loop->immediate), "");
  LLVMAddIncoming(block->value, &next, &bottom, 1);
  LLVMValueRef again = compare(e, TN_LOOP_LT, SIGNED, next, operand(e, loop, 1));
  LLVMValueRef back_edge =
      LLVMBuildCondBr(e->b, again, LLVMGetInstructionParent(block->value), block->skipped);
  if (!block->holds_loop) align_loop(e, back_edge);
}

static void emit_else(const emitter *e) {
  tn_emitted *block = &e->emitted[e->block];
  LLVMBasicBlockRef joined = new_block(e);
  LLVMBuildBr(e->b, joined);
  continue_in(e, block->skipped);
  block->skipped = joined;
}

static void close_block(emitter *e) {
  const tn_emitted *block = &e->emitted[e->block];
  bool is_loop = at(e, e->block)->op == TN_LOOP_FOR;
  if (is_loop)
    close_loop(e, at(e, e->block), block);
  else
    LLVMBuildBr(e->b, block->skipped);
  continue_in(e, block->skipped);
  if (e->block == e->nest) e->nest = 0;
  e->block = block->outer;
  e->emitted[e->block].holds_loop |= is_loop || block->holds_loop;
}

static void emit_fault(const emitter *e, LLVMValueRef condition, int64_t number) {
  LLVMBasicBlockRef fine = branch(e, condition);
  LLVMBuildRet(e->b, constant(e, TN_I32, number));
  continue_in(e, fine);
}

static LLVMValueRef emit_call(const emitter *e, int64_t kernel, LLVMValueRef memory) {
  char name[sizeof TN_CALLEE_PREFIX + 24];
  snprintf(name, sizeof name, TN_CALLEE_PREFIX "%lld", (long long)kernel);
  LLVMTypeRef type = LLVMGlobalGetValueType(e->function);
  LLVMValueRef callee = LLVMGetNamedFunction(e->module, name);
  if (!callee) {
    callee = LLVMAddFunction(e->module, name, type);
    LLVMSetVisibility(callee, LLVMHiddenVisibility);
  }
  LLVMValueRef no_task = LLVMGetPoison(type_of(e, TN_I64, 1));
  LLVMValueRef arguments[] = {LLVMGetPoison(LLVMTypeOf(memory)), no_task, no_task, memory};
  return LLVMBuildCall2(e->b, type, callee, arguments, TN_COUNT_OF(arguments), "");
}

static LLVMValueRef emit_instruction(emitter *e, tn_ref ref) {
  const tn_instruction *self = at(e, ref);
  LLVMValueRef x = operand(e, self, 0);
  switch (self->op) {
    case TN_LOOP_CONST: return splat(e, constant(e, self->dtype, self->immediate), self->lanes);
    case TN_LOOP_RAMP:
      return convert(e, lane_numbers(e, self->lanes, 0), TN_I32, self->dtype, self->lanes);
    case TN_LOOP_BUFFER:
    case TN_LOOP_SCALAR: return emit_argument(e, self);
    case TN_LOOP_FIRST_TASK: return LLVMGetParam(e->function, 1);
    case TN_LOOP_END_TASK: return LLVMGetParam(e->function, 2);
    case TN_LOOP_SCRATCH: return LLVMGetParam(e->function, 3);
    case TN_LOOP_INSERT:
      return LLVMBuildInsertElement(e->b, x, operand(e, self, 1),
                                    constant(e, TN_I32, self->immediate), "");
    case TN_LOOP_SPLAT: return splat(e, x, self->lanes);
    case TN_LOOP_LANE:
      return LLVMBuildExtractElement(e->b, x, constant(e, TN_I32, self->immediate), "");
    case TN_LOOP_SWAP:
      return LLVMBuildShuffleVector(e->b, x, x, lane_numbers(e, self->lanes, self->immediate), "");
    case TN_LOOP_SHUFFLE:
      return LLVMBuildShuffleVector(e->b, x, operand(e, self, 1), operand(e, self, 2), "");
    case TN_LOOP_ANY: return call_on(e, "llvm.vector.reduce.or", &x, 1);
    case TN_LOOP_LOCAL: return emit_local(e, self->immediate);
    case TN_LOOP_OFFSET: return emit_offset(e, self);
    case TN_LOOP_LOAD:
    case TN_LOOP_GATHER: return emit_read(e, self);
    case TN_LOOP_TABLE: return tn_llvm_table(e, self);
    case TN_LOOP_STORE:
    case TN_LOOP_SCATTER: return emit_write(e, self);
    case TN_LOOP_HOLD: return emit_hold(e, self);
    case TN_LOOP_PREFETCH:
    case TN_LOOP_PREFETCH_NEAR: return emit_prefetch(e, x, self->op == TN_LOOP_PREFETCH_NEAR);
    case TN_LOOP_MATRIX_BEGIN:
    case TN_LOOP_MATRIX_END:
    case TN_LOOP_MATRIX_ZERO:
    case TN_LOOP_MATRIX_LOAD:
    case TN_LOOP_MATRIX_STORE:
    case TN_LOOP_MATRIX_DOT:
    case TN_LOOP_MATRIX_DOT_SWAPPED:
    case TN_LOOP_MATRIX_DOT_BFLOATS: return emit_matrix(e, self);
    case TN_LOOP_VARIABLE: return emit_variable(e, x);
    case TN_LOOP_GET: return LLVMBuildLoad2(e->b, result_type(e, self), x, "");
    case TN_LOOP_SET: return LLVMBuildStore(e->b, operand(e, self, 1), x);
    case TN_LOOP_FOR: return open_loop(e, ref, x, operand(e, self, 1));
    case TN_LOOP_IF: open_block(e, ref, x); break;
    case TN_LOOP_ELSE: emit_else(e); break;
    case TN_LOOP_END: close_block(e); break;
    case TN_LOOP_CALL: return emit_call(e, self->immediate, x);
    case TN_LOOP_FAULT: emit_fault(e, x, self->immediate); break;
    default: return emit_lanewise(e, self);
  }
  return NULL;
}

static void add_attribute(const emitter *e, const char *key, const char *value) {
  unsigned kind = LLVMGetEnumAttributeKindForName(key, strlen(key));
  LLVMAttributeRef attribute =
      value ? LLVMCreateStringAttribute(e->context, key, strlen(key), value, strlen(value))
            : LLVMCreateEnumAttribute(e->context, kind, 0);
  LLVMAddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex, attribute);
}

static void declare_function(emitter *e) {
  LLVMTypeRef parameters[] = {type_of(e, TN_POINTER, 1), type_of(e, TN_I64, 1),
                              type_of(e, TN_I64, 1), type_of(e, TN_POINTER, 1)};
  LLVMTypeRef type =
      LLVMFunctionType(type_of(e, TN_I32, 1), parameters, TN_COUNT_OF(parameters), false);
  e->function = aligned(LLVMAddFunction(e->module, e->kernel->name, type), TN_CACHE_LINE);
  add_attribute(e, "nounwind", NULL);
  add_attribute(e, "target-cpu", e->target->cpu);
  add_attribute(e, "target-features", e->target->extensions);
  add_attribute(e, "tune-cpu", e->target->tune_cpu);
  add_attribute(e, "no-builtins", "");
  add_attribute(e, "no-jump-tables", "true");
  add_attribute(e, "probe-stack", "inline-asm");
  if (!tn_target_is_x86(e->target->id)) return;
  // Otherwise LLVM splits 512-bit vectors in two.
  add_attribute(e, "prefer-vector-width", "512");
  add_attribute(e, "min-legal-vector-width", "512");
}

void tn_llvm_emit(LLVMModuleRef module, const tn_target *target, const tn_kernel *kernel,
                  tn_emitted *scratch) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  emitter e = {.target = target,
               .kernel = kernel,
               .emitted = scratch,
               .context = context,
               .module = module,
               .entry = LLVMCreateBuilderInContext(context),
               .b = LLVMCreateBuilderInContext(context)};
  declare_function(&e);
  LLVMPositionBuilderAtEnd(e.entry, new_block(&e));
  LLVMBasicBlockRef body = new_block(&e);
  LLVMPositionBuilderAtEnd(e.b, body);
  for (tn_ref ref = 1; ref <= kernel->instructions.count; ref++)
    scratch[ref].value = emit_instruction(&e, ref);
  LLVMBuildRet(e.b, constant(&e, TN_I32, 0));
  LLVMBuildBr(e.entry, body);
  LLVMDisposeBuilder(e.entry);
  LLVMDisposeBuilder(e.b);
}
