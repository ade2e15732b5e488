// The exact element-wise primitives, on every pair of awkward values, against C.
#include <math.h>

#include "base/values/element.h"
#include "tests/codegen/kernel_harness.h"

__extension__ typedef __int128 wide;

enum { VALUES = 24 };

static const int64_t integers[VALUES] = {
    0,        1,        -1,        2,         -2,        3,         -3,        7,
    8,        15,       16,        31,        32,        63,        64,        100,
    INT8_MIN, INT8_MAX, INT16_MIN, INT16_MAX, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX};
static const double floats[VALUES] = {
    0.0,          -0.0, 1,        -1,        0.5,    -0.5, 1.5,   2.5,   -2.5,
    0.1,          -0.3, 7,        1e-40,     1e-310, 3e38, -3e38, 1e308, 0x1p23 - 0.5,
    0x1p52 - 0.5, 1e10, INFINITY, -INFINITY, NAN,    -NAN};

static double float_result(tn_op op, double x, double y) {
  switch (op) {
    case TN_OP_NEG: return -x;
    case TN_OP_ABS: return fabs(x);
    case TN_OP_FLOOR: return floor(x);
    case TN_OP_CEIL: return ceil(x);
    case TN_OP_ROUND: return nearbyint(x);
    case TN_OP_SQRT: return sqrt(x);
    case TN_OP_ADD: return x + y;
    case TN_OP_SUB: return x - y;
    case TN_OP_MUL: return x * y;
    case TN_OP_DIV: return x / y;
    case TN_OP_MIN: return isnan(x) || x <= y ? x : y;
    case TN_OP_MAX: return isnan(x) || x >= y ? x : y;
    case TN_OP_EQ: return x == y;
    case TN_OP_LT: return x < y;
    default: assert_int_equal(op, TN_OP_LE); return x <= y;
  }
}

static wide integer_power(wide x, wide y) {
  if (y < 0) return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
  uint64_t result = 1;
  for (int bit = 63; bit >= 0; bit--) result *= result * ((y >> bit) & 1 ? (uint64_t)x : 1);
  return result;
}

static wide integer_result(tn_op op, int bits, wide x, wide y) {
  switch (op) {
    case TN_OP_NEG: return -x;
    case TN_OP_ABS: return x < 0 ? -x : x;
    case TN_OP_NOT: return bits == 1 ? !x : ~x;
    case TN_OP_ADD: return x + y;
    case TN_OP_SUB: return x - y;
    case TN_OP_MUL: return (wide)(int64_t)x * (int64_t)y;
    case TN_OP_DIV: return x / y;
    case TN_OP_REM: return x % y;
    case TN_OP_POW: return integer_power(x, y);
    case TN_OP_MIN: return x < y ? x : y;
    case TN_OP_MAX: return x > y ? x : y;
    case TN_OP_AND: return x & y;
    case TN_OP_OR: return x | y;
    case TN_OP_XOR: return x ^ y;
    case TN_OP_SHL: return y < bits ? x << y : 0;
    case TN_OP_SHR: return y < bits ? x >> y : 0;
    case TN_OP_EQ: return x == y;
    case TN_OP_LT: return x < y;
    default: assert_int_equal(op, TN_OP_LE); return x <= y;
  }
}

static wide integer_at(tn_dtype dtype, const void *data, int64_t i) {
  int64_t bits = tn_element_as_int(dtype, data, i);
  return dtype == TN_U64 ? (wide)(uint64_t)bits : bits;
}

static void set_sample(tn_dtype dtype, void *data, int64_t i, int value) {
  if (tn_dtype_is(dtype, TN_FLOAT))
    tn_element_set_double(dtype, data, i, floats[value]);
  else
    tn_element_set_int(dtype, data, i, integers[value]);
}

static bool is_right(const tn_elementwise *e, const void *left, const void *right,
                     const void *output, int64_t i) {
  tn_dtype dtype = e->operand_dtype;
  int64_t expected = 0;
  if (tn_dtype_is(dtype, TN_FLOAT)) {
    double value = float_result(e->op, tn_element_as_double(dtype, left, i),
                                tn_element_as_double(dtype, right, i));
    if (isnan(value)) return isnan(tn_element_as_double(dtype, output, i));
    tn_element_set_double(e->result_dtype, &expected, 0, value);
  } else {
    wide y = integer_at(dtype, right, i);
    if (y == 0 && (e->op == TN_OP_DIV || e->op == TN_OP_REM)) return true;  // It did not trap.
    wide value = integer_result(e->op, tn_dtype_bits(dtype), integer_at(dtype, left, i), y);
    tn_element_set_int(e->result_dtype, &expected, 0, (int64_t)value);
  }
  size_t size = (size_t)tn_dtype_size(e->result_dtype);
  return memcmp(&expected, (const char *)output + i * size, size) == 0;
}

// Casts and math functions have tests of their own.
static bool is_tested_here(tn_op op, tn_dtype dtype) {
  const tn_op_info *info = &tn_ops[op];
  if (info->kind != TN_ELEMENTWISE || info->converts || op == TN_OP_SELECT) return false;
  if (tn_dtype_is(dtype, TN_FLOAT) && info->cost > tn_ops[TN_OP_DIV].cost) return false;
  return tn_dtype_is(dtype, info->dtypes);
}

static void check_type(tn_arena *arena, tn_dtype dtype) {
  void *x = TN_NEW_ARRAY(arena, int64_t, VALUES *VALUES);
  void *y = TN_NEW_ARRAY(arena, int64_t, VALUES *VALUES);
  map_case c = {.dtype = dtype, .inputs = {x, y}, .count = (int64_t)VALUES * VALUES};
  for (int i = 0; i < c.count; i++) {
    set_sample(dtype, x, i, i / VALUES);
    set_sample(dtype, y, i, i % VALUES);
  }
  for (tn_op op = TN_OP_NONE; op < TN_OP_COUNT; op++)
    if (is_tested_here(op, dtype))
      TN_PUSH(arena, c.ops,
              (tn_elementwise){op, dtype, tn_ops[op].compares ? TN_BOOL : dtype, {0}});
  for (int v = 0; v < TN_COUNT_OF(variants); v++) {
    void **outputs = run_map(arena, variants[v], &c);
    for (int k = 0; outputs && k < c.ops.count; k++)
      for (int i = 0; i < c.count; i++)
        if (!is_right(&c.ops.items[k], x, y, outputs[k], i))
          fail_msg("%s %s is wrong for pair %d on %s with %d lanes", tn_dtype_name(dtype),
                   tn_ops[c.ops.items[k].op].name, i, variants[v].target, variants[v].lanes);
  }
}

static void primitives_match_c(tn_arena *arena) {
  for (tn_dtype dtype = TN_NO_DTYPE; dtype < TN_DTYPE_END; dtype++)
    if (tn_dtype_is(dtype, TN_ORDERED | TN_TEXT)) check_type(arena, dtype);
}

// A constant operand, on either side, takes other paths through the builder and the emitter.
static void check_constant(tn_arena *arena, tn_op op, tn_dtype dtype, int side) {
  enum { LANES = 8, COUNT = VALUES * VALUES };
  tn_target target = tn_target_named("x86-64-v2", tn_arena_diag(arena));
  void *data[3];
  for (int k = 0; k < 3; k++) data[k] = TN_NEW_ARRAY(arena, int64_t, COUNT);
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_elementwise e = {op, dtype, dtype, {0}};
  for (int i = 0; i < COUNT; i++) {
    set_sample(dtype, data[side], i, i / VALUES);
    set_sample(dtype, data[!side], i, i % VALUES);
    if (i % VALUES != 0) continue;
    tn_ref index = tn_loop_for(b, tn_loop_int(b, i), tn_loop_int(b, i + VALUES), LANES);
    e.operands[side] = tn_loop_bits(b, dtype, tn_element_as_int(dtype, data[side], i));
    e.operands[!side] = tn_loop_load(b, dtype, LANES, element_address(b, 0, index, dtype), 0);
    tn_loop_store(b, element_address(b, 1, index, dtype), tn_emit_elementwise(b, &target, &e), 0);
    tn_loop_end(b);
  }
  kernel_function function = load_kernel(arena, &target, tn_loop_finish(b, "constants"));
  function((int64_t[]){(int64_t)data[!side], (int64_t)data[2]}, 0, 1);
  for (int i = 0; i < COUNT; i++)
    if (!is_right(&e, data[0], data[1], data[2], i))
      fail_msg("%s is wrong for pair %d with a constant operand %d", tn_ops[op].name, i, side);
}

static void constant_operands_change_nothing(tn_arena *arena) {
  for (int side = 0; side < 2; side++) {
    check_constant(arena, TN_OP_MIN, TN_F32, side);
    check_constant(arena, TN_OP_MAX, TN_F32, side);
    check_constant(arena, TN_OP_DIV, TN_I32, side);
    check_constant(arena, TN_OP_REM, TN_I32, side);
    check_constant(arena, TN_OP_POW, TN_I32, side);
    check_constant(arena, TN_OP_SHL, TN_U32, side);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(primitives_match_c),
      TN_TEST(constant_operands_change_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
