// Element-wise primitives. Every type is computed as a double or an int64_t and then stored, which
// rounds or wraps. A double is wide enough that rounding twice gives float32's own + - * / sqrt.
#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"

enum { BLOCK = 512 };

static tn_dtype storage_type(tn_dtype dtype) {
  return dtype == TN_STRING ? TN_I64 : dtype;
}

static tn_dtype number_type(tn_dtype dtype) {
  return tn_dtype_is(dtype, TN_FLOAT) ? TN_F64 : TN_I64;
}

void tn_numbers_load(tn_number *numbers, const tn_tensor *from, int64_t first, int64_t count) {
  const char *source = (const char *)from->data + first * tn_dtype_size(from->dtype);
  tn_elements_cast(number_type(from->dtype), numbers, storage_type(from->dtype), source, count);
}

void tn_numbers_store(const tn_number *numbers, tn_tensor *to, int64_t first, int64_t count) {
  char *target = (char *)to->data + first * tn_dtype_size(to->dtype);
  tn_elements_cast(to->dtype, target, number_type(to->dtype), numbers, count);
}

// A unary primitive ignores `b`, and a comparison gives 1 or 0.
static inline double apply_to_reals(tn_op op, double a, double b) {
  switch (op) {
    case TN_OP_NEG: return -a;
    case TN_OP_ABS: return fabs(a);
    case TN_OP_FLOOR: return floor(a);
    case TN_OP_CEIL: return ceil(a);
    case TN_OP_ROUND: return nearbyint(a);
    case TN_OP_SQRT: return sqrt(a);
    case TN_OP_EXP: return exp(a);
    case TN_OP_EXPM1: return expm1(a);
    case TN_OP_LOG: return log(a);
    case TN_OP_LOG1P: return log1p(a);
    case TN_OP_TANH: return tanh(a);
    case TN_OP_SIGMOID: return a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a));
    case TN_OP_ERF: return erf(a);
    case TN_OP_SIN: return sin(a);
    case TN_OP_COS: return cos(a);
    case TN_OP_ATAN: return atan(a);
    case TN_OP_ADD: return a + b;
    case TN_OP_SUB: return a - b;
    case TN_OP_MUL: return a * b;
    case TN_OP_DIV: return a / b;
    case TN_OP_REM: return fmod(a, b);
    case TN_OP_POW: return pow(a, b);
    case TN_OP_MIN: return isnan(b) || b < a ? b : a;
    case TN_OP_MAX: return isnan(b) || b > a ? b : a;
    case TN_OP_EQ: return a == b;
    case TN_OP_LT: return a < b;
    case TN_OP_LE: return a <= b;
    default: return NAN;  // The verifier lets no other through.
  }
}

static uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed) {
  // Only 1 and -1 have a whole reciprocal, and each is its own.
  if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX) return 0;
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

// Unsigned arithmetic wraps where signed would be undefined. A divisor is not zero.
static inline uint64_t apply_to_integers(tn_op op, tn_dtype dtype, uint64_t a, uint64_t b) {
  bool is_signed = tn_dtype_is(dtype, TN_SIGNED);
  bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
  switch (op) {
    case TN_OP_NEG: return -a;
    case TN_OP_ABS: return is_signed && (int64_t)a < 0 ? -a : a;
    case TN_OP_NOT: return dtype == TN_BOOL ? !a : ~a;
    case TN_OP_ADD: return a + b;
    case TN_OP_SUB: return a - b;
    case TN_OP_MUL: return a * b;
    case TN_OP_DIV:
      if (!is_signed) return a / b;
      return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    case TN_OP_REM:
      if (!is_signed) return a % b;
      return b == UINT64_MAX ? 0 : (uint64_t)((int64_t)a % (int64_t)b);
    case TN_OP_POW: return integer_power(a, b, is_signed);
    case TN_OP_MIN: return less ? a : b;
    case TN_OP_MAX: return less ? b : a;
    case TN_OP_AND: return a & b;
    case TN_OP_OR: return a | b;
    case TN_OP_XOR: return a ^ b;
    case TN_OP_SHL: return b < 64 ? a << b : 0;
    case TN_OP_SHR: return b < 64 ? a >> b : 0;
    case TN_OP_EQ: return a == b;
    case TN_OP_LT: return less;
    case TN_OP_LE: return less || a == b;
    default: return 0;  // The verifier lets no other through.
  }
}

tn_number tn_numbers_combine(tn_op combine, tn_dtype dtype, tn_number a, tn_number b) {
  if (dtype == TN_F32) return (tn_number){.real = (float)apply_to_reals(combine, a.real, b.real)};
  if (dtype == TN_F64) return (tn_number){.real = apply_to_reals(combine, a.real, b.real)};
  uint64_t bits = apply_to_integers(combine, dtype, (uint64_t)a.integer, (uint64_t)b.integer);
  return (tn_number){.integer = (int64_t)bits};
}

static inline void combine_all(tn_op op, tn_number *a, const tn_number *b, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    a[i].integer =
        (int64_t)apply_to_integers(op, TN_U64, (uint64_t)a[i].integer, (uint64_t)b[i].integer);
}

// Those that pack quantized weights have loops of their own. False for any other.
static bool combine_bits(tn_op op, tn_number *a, const tn_number *b, int64_t count) {
  switch (op) {
    case TN_OP_AND: combine_all(TN_OP_AND, a, b, count); return true;
    case TN_OP_OR: combine_all(TN_OP_OR, a, b, count); return true;
    case TN_OP_XOR: combine_all(TN_OP_XOR, a, b, count); return true;
    case TN_OP_SHL: combine_all(TN_OP_SHL, a, b, count); return true;
    case TN_OP_SHR: combine_all(TN_OP_SHR, a, b, count); return true;
    default: return false;
  }
}

// Leaves the answers in `a`.
static void apply_to_block(const tn_step *step, tn_number *a, const tn_number *b, int64_t count) {
  tn_op op = step->node->op;
  tn_dtype dtype = step->inputs[0].dtype;
  if (!tn_dtype_is(dtype, TN_FLOAT)) {
    if (combine_bits(op, a, b, count)) return;
    for (int64_t i = 0; i < count; i++) {
      if ((op == TN_OP_DIV || op == TN_OP_REM) && b[i].integer == 0)
        tn_step_fail(step, TN_INVALID, "integer division by zero");
      a[i] = tn_numbers_combine(op, dtype, a[i], b[i]);
    }
    return;
  }
  for (int64_t i = 0; i < count; i++) a[i].real = apply_to_reals(op, a[i].real, b[i].real);
  if (tn_ops[op].compares)
    for (int64_t i = 0; i < count; i++) a[i].integer = a[i].real != 0;
}

static void compute(const tn_step *step, const tn_tensor *x, int64_t count) {
  bool binary = step->node->inputs.count == 2;
  tn_tensor y = binary ? tn_step_broadcast(step, 1, step->result) : *x;
  tn_number a[BLOCK];
  tn_number b[BLOCK];
  for (int64_t first = 0; first < count; first += BLOCK) {
    int64_t size = count - first < BLOCK ? count - first : BLOCK;
    tn_numbers_load(a, x, first, size);
    if (binary) tn_numbers_load(b, &y, first, size);
    apply_to_block(step, a, binary ? b : a, size);
    tn_numbers_store(a, step->result, first, size);
  }
}

static void select_elements(const tn_step *step, const uint8_t *conditions, int64_t count) {
  size_t size = (size_t)tn_dtype_size(step->result->dtype);
  const char *a = tn_step_broadcast(step, 1, step->result).data;
  const char *b = tn_step_broadcast(step, 2, step->result).data;
  for (size_t i = 0; i < (size_t)count; i++) {
    const char *chosen = conditions[i] ? a : b;
    memcpy((char *)step->result->data + i * size, chosen + i * size, size);
  }
}

// The bits are those of the node's own types, even where an f32 is held as an f64.
static void bitcast(const tn_step *step, const tn_tensor *x, int64_t count) {
  tn_dtype from = tn_node_input(step->node, 0)->type.dtype;
  tn_dtype to = tn_node_result(step->node)->type.dtype;
  void *bits = x->data;
  if (x->dtype != from) {
    bits = tn_arena_alloc(step->scratch, (size_t)count, (size_t)tn_dtype_size(from));
    tn_elements_cast(from, bits, x->dtype, x->data, count);
  }
  int width = tn_dtype_bits(to);
  if (width < 8) {  // Such an integer is stored as its value, and such a float as its code.
    tn_dtype code = width == 4 ? TN_U4 : TN_U8;
    tn_elements_cast(tn_dtype_is(to, TN_ANY_FLOAT) ? code : to, step->result->data, TN_U8, bits,
                     count);
  } else {
    tn_elements_cast(step->result->dtype, step->result->data, to, bits, count);
  }
}

void tn_step_elementwise(const tn_step *step) {
  tn_tensor *result = step->result;
  tn_tensor x = tn_step_broadcast(step, 0, result);
  int64_t count = tn_tensor_count(result);
  switch (step->node->op) {
    case TN_OP_CAST: tn_elements_cast(result->dtype, result->data, x.dtype, x.data, count); break;
    case TN_OP_BITCAST: bitcast(step, &x, count); break;
    case TN_OP_SELECT: select_elements(step, x.data, count); break;
    default: compute(step, &x, count);
  }
}
