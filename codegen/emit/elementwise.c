// Most primitives are one instruction of the loop IR. What is here closes the gaps between the
// two: NaN in min and max, and the operands for which an instruction is not defined.
#include "codegen/emit/elementwise.h"

#include <assert.h>
#include <float.h>
#include <math.h>

#include "base/values/element.h"
#include "codegen/math/math.h"

tn_dtype tn_register_dtype(tn_dtype dtype) {
  if (dtype == TN_STRING) return TN_I64;
  if (!tn_dtype_is(dtype, TN_NARROW)) return dtype;
  if (tn_dtype_is(dtype, TN_NARROW_SIGNED)) return TN_I8;
  return tn_dtype_size(dtype) == 1 ? TN_U8 : TN_U16;
}

// Zero, which is const, for a primitive that is no single instruction.
static const tn_loop_op instructions[TN_OP_COUNT] = {
    [TN_OP_NEG] = TN_LOOP_NEG,     [TN_OP_ABS] = TN_LOOP_ABS,   [TN_OP_NOT] = TN_LOOP_NOT,
    [TN_OP_FLOOR] = TN_LOOP_FLOOR, [TN_OP_CEIL] = TN_LOOP_CEIL, [TN_OP_ROUND] = TN_LOOP_ROUND,
    [TN_OP_SQRT] = TN_LOOP_SQRT,   [TN_OP_ADD] = TN_LOOP_ADD,   [TN_OP_SUB] = TN_LOOP_SUB,
    [TN_OP_MUL] = TN_LOOP_MUL,     [TN_OP_DIV] = TN_LOOP_DIV,   [TN_OP_REM] = TN_LOOP_REM,
    [TN_OP_MIN] = TN_LOOP_MIN,     [TN_OP_MAX] = TN_LOOP_MAX,   [TN_OP_AND] = TN_LOOP_AND,
    [TN_OP_OR] = TN_LOOP_OR,       [TN_OP_XOR] = TN_LOOP_XOR,   [TN_OP_SHL] = TN_LOOP_SHL,
    [TN_OP_SHR] = TN_LOOP_SHR,     [TN_OP_EQ] = TN_LOOP_EQ,     [TN_OP_LT] = TN_LOOP_LT,
    [TN_OP_LE] = TN_LOOP_LE,
};

static tn_ref like(tn_loop_builder *b, tn_ref x, int64_t value) {
  return tn_loop_bits(b, tn_loop_dtype(b, x), value);
}

static tn_ref equals(tn_loop_builder *b, tn_ref x, int64_t value) {
  return tn_loop_binary(b, TN_LOOP_EQ, x, like(b, x, value));
}

// NaN for what is not a constant.
static double constant_value(const tn_loop_builder *b, tn_ref x) {
  int64_t bits;
  if (!tn_loop_is_constant(b, x, &bits)) return NAN;
  return tn_element_as_double(tn_loop_dtype(b, x), &bits, 0);
}

// The instruction gives its first operand unless the second beats it, so only a NaN in the second
// needs care.
static tn_ref float_extreme(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  if (!isnan(constant_value(b, y))) return tn_loop_binary(b, op, x, y);
  if (fabs(constant_value(b, x)) > 0) return tn_loop_binary(b, op, y, x);
  tn_ref extreme = tn_loop_binary(b, op, x, y);
  return tn_loop_select(b, tn_loop_binary(b, TN_LOOP_NE, y, y), y, extreme);
}

// Exact where the float holds x: a quotient that is not whole is then too far from the next whole
// number to be rounded to it.
static tn_ref divide_as_floats(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  tn_dtype dtype = tn_loop_dtype(b, x), real = tn_dtype_bits(dtype) <= 16 ? TN_F32 : TN_F64;
  tn_ref quotient =
      tn_loop_binary(b, TN_LOOP_DIV, tn_loop_convert(b, x, real), tn_loop_convert(b, y, real));
  quotient = tn_loop_convert(b, quotient, dtype);
  if (op == TN_LOOP_DIV) return quotient;
  return tn_loop_binary(b, TN_LOOP_SUB, x, tn_loop_binary(b, TN_LOOP_MUL, quotient, y));
}

// The bits of a float64 from 2^52 on count whole numbers. Before AVX-512, x86 would convert an i64
// one lane at a time.
static const int64_t BITS_OF_2_TO_52 = INT64_C(0x433) << (DBL_MANT_DIG - 1);

static tn_ref small_as_float(tn_loop_builder *b, tn_ref size) {
  tn_ref bits = tn_loop_binary(b, TN_LOOP_OR, size, like(b, size, BITS_OF_2_TO_52));
  return tn_loop_binary(b, TN_LOOP_SUB, tn_loop_bitcast(b, bits, TN_F64),
                        tn_loop_float(b, TN_F64, 0x1p52));
}

// As divide_as_floats(), for 64-bit integers whose sizes are below 2^52.
static tn_ref divide_sizes(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  tn_ref dividend = small_as_float(b, tn_loop_unary(b, TN_LOOP_ABS, x)),
         divisor = small_as_float(b, tn_loop_unary(b, TN_LOOP_ABS, y));
  tn_ref size = tn_loop_unary(b, TN_LOOP_FLOOR, tn_loop_binary(b, TN_LOOP_DIV, dividend, divisor));
  if (op == TN_LOOP_REM)
    size = tn_loop_binary(b, TN_LOOP_SUB, dividend, tn_loop_binary(b, TN_LOOP_MUL, size, divisor));
  size = tn_loop_binary(b, TN_LOOP_ADD, size, tn_loop_float(b, TN_F64, 0x1p52));
  size = tn_loop_binary(b, TN_LOOP_XOR, tn_loop_bitcast(b, size, tn_loop_dtype(b, x)),
                        like(b, x, BITS_OF_2_TO_52));
  tn_ref sign = op == TN_LOOP_REM ? x : tn_loop_binary(b, TN_LOOP_XOR, x, y);
  return tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LT, sign, like(b, x, 0)),
                        tn_loop_unary(b, TN_LOOP_NEG, size), size);
}

// No target divides vectors of integers. LLVM multiplies instead where the divisor is a constant.
tn_ref tn_emit_division(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  int64_t known;
  int lanes = tn_loop_lanes(b, x) > 1 ? tn_loop_lanes(b, x) : tn_loop_lanes(b, y);
  if (lanes == 1 || tn_loop_is_constant(b, y, &known)) return tn_loop_binary(b, op, x, y);
  if (tn_dtype_bits(tn_loop_dtype(b, x)) < 64) return divide_as_floats(b, op, x, y);

  tn_ref result = tn_loop_variable(b, tn_loop_splat(b, x, lanes));
  tn_ref size = tn_loop_binary(b, TN_LOOP_OR, tn_loop_unary(b, TN_LOOP_ABS, x),
                               tn_loop_unary(b, TN_LOOP_ABS, y));
  size = tn_loop_bitcast(b, size, TN_U64);
  tn_ref exact_below = tn_loop_bits(b, TN_U64, INT64_C(1) << (DBL_MANT_DIG - 1));
  tn_loop_if(b, tn_loop_any(b, tn_loop_binary(b, TN_LOOP_LE, exact_below, size)));
  // Lane by lane in a loop, which is far less code than LLVM would make of it.
  tn_dtype dtype = tn_loop_dtype(b, x);
  tn_ref memory[2], operands[] = {x, y};
  for (int k = 0; k < 2; k++) {
    memory[k] = tn_loop_leaf(b, TN_LOOP_LOCAL, (int64_t)lanes * tn_dtype_size(dtype));
    tn_loop_store(b, memory[k], tn_loop_splat(b, operands[k], lanes), 0);
  }
  tn_ref lane = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, lanes), 1);
  for (int k = 0; k < 2; k++)
    operands[k] =
        tn_loop_load(b, dtype, 1, tn_loop_offset(b, memory[k], lane, tn_dtype_size(dtype)), 0);
  tn_loop_store(b, tn_loop_offset(b, memory[0], lane, tn_dtype_size(dtype)),
                tn_loop_binary(b, op, operands[0], operands[1]), 0);
  tn_loop_end(b);
  tn_loop_set(b, result, tn_loop_load(b, dtype, lanes, memory[0], 0));
  tn_loop_else(b);
  tn_loop_set(b, result, divide_sizes(b, op, x, y));
  tn_loop_end(b);
  return tn_loop_get(b, result);
}

// The processor traps on a zero divisor, and on the lowest value divided by -1.
static tn_ref integer_division(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  bool is_signed = tn_dtype_is(tn_loop_dtype(b, x), TN_SIGNED);
  tn_ref negates = is_signed ? equals(b, y, -1) : tn_loop_bits(b, TN_BOOL, false);
  tn_ref traps = tn_loop_binary(b, TN_LOOP_OR, equals(b, y, 0), negates);
  tn_ref result = tn_emit_division(b, op, x, tn_loop_select(b, traps, like(b, y, 1), y));
  if (op == TN_LOOP_REM) return result;
  return tn_loop_select(b, negates, tn_loop_unary(b, TN_LOOP_NEG, x), result);
}

static tn_ref shift(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref count) {
  tn_ref most = like(b, x, tn_dtype_bits(tn_loop_dtype(b, x)) - 1);
  tn_ref shifted = tn_loop_binary(b, op, x, tn_loop_binary(b, TN_LOOP_AND, count, most));
  return tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LE, count, most), shifted, like(b, x, 0));
}

// By squaring, over the exponent's bits. Those of a negative one have the right parity, which is
// all that the powers of 1 and -1 depend on, and any other base gives 0.
static tn_ref integer_pow(tn_loop_builder *b, tn_ref x, tn_ref y, int lanes) {
  tn_dtype dtype = tn_loop_dtype(b, x);
  tn_ref one = like(b, x, 1);
  tn_ref product = tn_loop_variable(b, tn_loop_splat(b, one, lanes));
  tn_ref square = tn_loop_variable(b, x);
  int64_t known = -1;
  tn_loop_is_constant(b, y, &known);
  int bits = known < 0 ? tn_dtype_bits(dtype) : 64 - __builtin_clzll((uint64_t)known | 1);

  tn_ref position = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, bits), 1);
  tn_ref rest = tn_loop_binary(b, TN_LOOP_SHR, y, tn_loop_convert(b, position, dtype));
  tn_ref power = tn_loop_get(b, square);
  tn_ref factor =
      tn_loop_select(b, equals(b, tn_loop_binary(b, TN_LOOP_AND, rest, one), 1), power, one);
  tn_loop_set(b, product, tn_loop_binary(b, TN_LOOP_MUL, tn_loop_get(b, product), factor));
  tn_loop_set(b, square, tn_loop_binary(b, TN_LOOP_MUL, power, power));
  tn_loop_end(b);

  tn_ref zero = like(b, x, 0);
  tn_ref whole = tn_loop_binary(b, TN_LOOP_LE, zero, y);
  whole = tn_loop_binary(b, TN_LOOP_OR, whole, equals(b, tn_loop_unary(b, TN_LOOP_ABS, x), 1));
  return tn_loop_select(b, whole, tn_loop_get(b, product), zero);
}

static tn_ref bitcast(tn_loop_builder *b, tn_ref x, tn_dtype to) {
  x = tn_loop_bitcast(b, x, tn_register_dtype(to));
  return tn_dtype_is(to, TN_NARROW) ? tn_math_wrap(b, x, to) : x;
}

static tn_ref emit(tn_loop_builder *b, const tn_target *target, const tn_elementwise *e,
                   int lanes) {
  tn_ref x = e->operands[0];
  tn_ref y = e->operands[1];
  tn_loop_op op = instructions[e->op];
  bool is_float = tn_dtype_is(e->operand_dtype, TN_FLOAT);
  switch (e->op) {
    case TN_OP_CAST: return tn_math_cast(b, target, x, e->operand_dtype, e->result_dtype);
    case TN_OP_BITCAST: return bitcast(b, x, e->result_dtype);
    case TN_OP_SELECT: return tn_loop_select(b, x, y, e->operands[2]);
    case TN_OP_SHL:
    case TN_OP_SHR: return shift(b, op, x, y);
    case TN_OP_MIN:
    case TN_OP_MAX: return is_float ? float_extreme(b, op, x, y) : tn_loop_binary(b, op, x, y);
    case TN_OP_DIV: return is_float ? tn_loop_binary(b, op, x, y) : integer_division(b, op, x, y);
    case TN_OP_REM:
      return is_float ? tn_math_function(b, target, e->op, x, y) : integer_division(b, op, x, y);
    case TN_OP_POW:
      return is_float ? tn_math_function(b, target, e->op, x, y) : integer_pow(b, x, y, lanes);
    default: break;
  }
  if (!op) return tn_math_function(b, target, e->op, x, 0);
  return tn_ops[e->op].inputs == 1 ? tn_loop_unary(b, op, x) : tn_loop_binary(b, op, x, y);
}

tn_ref tn_emit_elementwise(tn_loop_builder *b, const tn_target *target, const tn_elementwise *e) {
  assert(tn_ops[e->op].kind == TN_ELEMENTWISE);
  int lanes = 1;
  for (int k = 0; k < tn_ops[e->op].inputs; k++)
    if (tn_loop_lanes(b, e->operands[k]) > lanes) lanes = tn_loop_lanes(b, e->operands[k]);
  return tn_loop_splat(b, emit(b, target, e, lanes), lanes);
}
