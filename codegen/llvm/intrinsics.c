// Instructions that only some targets have. The others spell them out.
#include "codegen/llvm/emitter.h"

// NULL where the target has none of that width.
static const char *own_intrinsic(const tn_target *target, tn_loop_op op, int64_t lanes) {
  static const struct {
    tn_loop_op op;
    int lanes;
    tn_cpu_features any_of;
    const char *name;
  } intrinsics[] = {
      {TN_LOOP_DOT_PAIRS, 4, TN_CPU_X86_64_V2, "llvm.x86.sse2.pmadd.wd"},
      {TN_LOOP_DOT_PAIRS, 8, TN_CPU_X86_64_V3, "llvm.x86.avx2.pmadd.wd"},
      {TN_LOOP_DOT_PAIRS, 16, TN_CPU_X86_64_V4, "llvm.x86.avx512.pmaddw.d.512"},
      {TN_LOOP_DOT_SMALL, 4, TN_CPU_X86_64_V2, "llvm.x86.ssse3.pmadd.ub.sw.128"},
      {TN_LOOP_DOT_SMALL, 8, TN_CPU_X86_64_V3, "llvm.x86.avx2.pmadd.ub.sw"},
      {TN_LOOP_DOT_SMALL, 16, TN_CPU_X86_64_V4, "llvm.x86.avx512.pmaddubs.w.512"},
      {TN_LOOP_DOT, 8, TN_CPU_AVX_VNNI | TN_CPU_AVX512_VNNI, "llvm.x86.avx512.vpdpbusd.256"},
      {TN_LOOP_DOT, 16, TN_CPU_AVX512_VNNI, "llvm.x86.avx512.vpdpbusd.512"},
      {TN_LOOP_DOT_SIGNED, 4, TN_CPU_DOTPROD, "llvm.aarch64.neon.sdot"},
      {TN_LOOP_DOT_BFLOATS, 16, TN_CPU_AVX512_BF16, "llvm.x86.avx512bf16.dpbf16ps.512"},
      {TN_LOOP_LOOKUP, 8, TN_CPU_X86_64_V3, "llvm.x86.avx2.permps"},
      {TN_LOOP_LOOKUP, 16, TN_CPU_X86_64_V4, "llvm.x86.avx512.permvar.sf.512"},
  };
  for (int k = 0; k < TN_COUNT_OF(intrinsics); k++)
    if (intrinsics[k].op == op && intrinsics[k].lanes == lanes &&
        intrinsics[k].any_of & tn_target_features(target->id))
      return intrinsics[k].name;
  return NULL;
}

// Part `number` of each lane, counting from the low bits, in a lane of its own.
static LLVMValueRef part_of(const emitter *e, LLVMValueRef x, tn_dtype lane, int64_t lanes,
                            tn_dtype part, int number) {
  int64_t spare = tn_dtype_bits(lane) - tn_dtype_bits(part);
  int64_t above = spare - ((int64_t)number * tn_dtype_bits(part));
  x = LLVMBuildBitCast(e->b, x, type_of(e, lane, lanes), "");
  if (above) x = LLVMBuildShl(e->b, x, splat(e, constant(e, lane, above), lanes), "");
  return binary(e, TN_LOOP_SHR, class_of(part), x, splat(e, constant(e, lane, spare), lanes));
}

// `sum` plus the products of the parts of x's and y's lanes.
static LLVMValueRef spelled_out_dot(const emitter *e, const tn_instruction *self, LLVMValueRef x,
                                    tn_dtype x_part, LLVMValueRef y, tn_dtype y_part) {
  LLVMValueRef sum = operand(e, self, 2);
  number_class kind = class_of(self->dtype);
  for (int number = 0; number < 4 / tn_dtype_size(x_part); number++) {
    LLVMValueRef factors[] = {part_of(e, x, TN_I32, self->lanes, x_part, number),
                              part_of(e, y, TN_I32, self->lanes, y_part, number)};
    for (int k = 0; kind == FLOAT && k < 2; k++) {
      factors[k] =
          LLVMBuildShl(e->b, factors[k], splat(e, constant(e, TN_I32, 16), self->lanes), "");
      factors[k] = LLVMBuildBitCast(e->b, factors[k], result_type(e, self), "");
    }
    sum = binary(e, TN_LOOP_ADD, kind, sum, binary(e, TN_LOOP_MUL, kind, factors[0], factors[1]));
  }
  return sum;
}

// Empty assembly. LLVM would regroup integer sums to shorten their chains, and so spill a tile.
static LLVMValueRef pinned(const emitter *e, LLVMValueRef x) {
  static const char constraints[] = "=v,0";
  LLVMTypeRef type = LLVMFunctionType(LLVMTypeOf(x), (LLVMTypeRef[]){LLVMTypeOf(x)}, 1, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, constraints, strlen(constraints), true,
                                          false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(e->b, type, nothing, &x, 1, "");
}

static LLVMValueRef dot_of_pairs(const emitter *e, const tn_instruction *self, LLVMValueRef x,
                                 LLVMValueRef y) {
  const char *intrinsic = own_intrinsic(e->target, TN_LOOP_DOT_PAIRS, self->lanes);
  if (!intrinsic) return spelled_out_dot(e, self, x, TN_I16, y, TN_I16);
  LLVMValueRef products = call(e, intrinsic, NULL, 0, (LLVMValueRef[]){x, y}, 2);
  return pinned(e, LLVMBuildAdd(e->b, operand(e, self, 2), products, ""));
}

static LLVMValueRef dot_in_halves(const emitter *e, const tn_instruction *self, LLVMValueRef x,
                                  LLVMValueRef y) {
  const char *intrinsic = own_intrinsic(e->target, TN_LOOP_DOT_SMALL, self->lanes);
  int64_t halves = 2 * self->lanes;
  LLVMValueRef sum = LLVMBuildBitCast(e->b, operand(e, self, 2), type_of(e, TN_I16, halves), "");
  if (intrinsic) {
    LLVMValueRef products = call(e, intrinsic, NULL, 0, (LLVMValueRef[]){x, y}, 2);
    sum = pinned(e, LLVMBuildAdd(e->b, sum, products, ""));
  }
  for (int number = 0; !intrinsic && number < 2; number++) {
    LLVMValueRef product = LLVMBuildMul(e->b, part_of(e, x, TN_I16, halves, TN_U8, number),
                                        part_of(e, y, TN_I16, halves, TN_I8, number), "");
    sum = LLVMBuildAdd(e->b, sum, product, "");
  }
  return LLVMBuildBitCast(e->b, sum, result_type(e, self), "");
}

LLVMValueRef tn_llvm_dot(const emitter *e, const tn_instruction *self) {
  LLVMValueRef x = operand(e, self, 0), y = operand(e, self, 1);
  tn_loop_op op = self->op;
  if (op == TN_LOOP_DOT_PAIRS) return dot_of_pairs(e, self, x, y);
  if (op == TN_LOOP_DOT_HALVES) return dot_in_halves(e, self, x, y);
  if (op == TN_LOOP_DOT_EVEN || op == TN_LOOP_DOT_ODD)
    return dot_of_pairs(e, self, x,
                        part_of(e, y, TN_I16, 2 * self->lanes, TN_I8, op == TN_LOOP_DOT_ODD));
  const char *intrinsic = own_intrinsic(e->target, op, self->lanes);
  if (intrinsic && op == TN_LOOP_DOT_SMALL)
    return dot_of_pairs(e, self, call(e, intrinsic, NULL, 0, (LLVMValueRef[]){x, y}, 2),
                        splat(e, constant(e, TN_I16, 1), 2 * self->lanes));
  LLVMTypeRef overloads[] = {result_type(e, self), type_of(e, TN_I8, 4 * self->lanes)};
  bool is_signed = op == TN_LOOP_DOT_SIGNED;
  if (intrinsic)
    return call(e, intrinsic, overloads, is_signed ? 2 : 0,
                (LLVMValueRef[]){operand(e, self, 2), x, y}, 3);
  if (op == TN_LOOP_DOT_BFLOATS) return spelled_out_dot(e, self, x, TN_U16, y, TN_U16);
  return spelled_out_dot(e, self, x, is_signed ? TN_I8 : TN_U8, y, TN_I8);
}

// The instruction takes as many indices as the table has lanes.
static LLVMValueRef permute(const emitter *e, const char *intrinsic, LLVMValueRef table,
                            LLVMValueRef indices) {
  int width = (int)LLVMGetVectorSize(LLVMTypeOf(table));
  int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(indices)), half = lanes / 2;
  if (lanes > width) {
    LLVMValueRef low = permute(e, intrinsic, table, lanes_of(e, indices, indices, 0, half, half));
    LLVMValueRef high =
        permute(e, intrinsic, table, lanes_of(e, indices, indices, half, half, half));
    return lanes_of(e, low, high, 0, lanes, lanes);
  }
  if (lanes < width) indices = lanes_of(e, indices, indices, 0, width, lanes);
  LLVMValueRef found = call(e, intrinsic, NULL, 0, (LLVMValueRef[]){table, indices}, 2);
  return lanes < width ? lanes_of(e, found, found, 0, lanes, lanes) : found;
}

LLVMValueRef tn_llvm_lookup(const emitter *e, const tn_instruction *self) {
  LLVMValueRef table = operand(e, self, 0), indices = operand(e, self, 1);
  int64_t width = LLVMGetVectorSize(LLVMTypeOf(table));
  const char *intrinsic = self->dtype == TN_F32 ? own_intrinsic(e->target, self->op, width) : NULL;
  if (intrinsic && self->lanes > 1) return permute(e, intrinsic, table, indices);
  indices = LLVMBuildAnd(e->b, indices, splat(e, constant(e, TN_I32, width - 1), self->lanes), "");
  if (self->lanes == 1) return LLVMBuildExtractElement(e->b, table, indices, "");
  LLVMValueRef found = LLVMGetPoison(result_type(e, self));
  for (int64_t k = 0; k < self->lanes; k++) {
    LLVMValueRef lane = constant(e, TN_I32, k),
                 index = LLVMBuildExtractElement(e->b, indices, lane, "");
    found = LLVMBuildInsertElement(e->b, found, LLVMBuildExtractElement(e->b, table, index, ""),
                                   lane, "");
  }
  return found;
}
