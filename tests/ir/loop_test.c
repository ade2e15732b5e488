// The loop IR's builder, text form and verifier.
#include "ir/loop/loop.h"

#include <math.h>

#include "tests/support/test.h"

static const char *print(tn_arena *arena, const tn_kernel *kernel) {
  tn_text text = {.arena = arena};
  tn_kernel_print(&text, kernel);
  return tn_text_string(&text);
}

static void the_builder_folds(tn_arena *arena) {
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_ref x = tn_loop_leaf(b, TN_LOOP_SCALAR, 0);
  tn_ref zero = tn_loop_int(b, 0);
  assert_int_equal(tn_loop_binary(b, TN_LOOP_ADD, zero, x), x);
  assert_int_equal(tn_loop_binary(b, TN_LOOP_MUL, x, tn_loop_int(b, 1)), x);
  assert_int_not_equal(tn_loop_binary(b, TN_LOOP_SUB, zero, x), x);
  assert_int_equal(tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LT, zero, zero), zero, x), x);
  assert_int_equal(tn_loop_binary(b, TN_LOOP_DIV, tn_loop_int(b, -7), tn_loop_int(b, 2)),
                   tn_loop_int(b, -3));

  tn_ref signed_byte = tn_loop_bits(b, TN_I8, 100);
  tn_ref byte = tn_loop_bits(b, TN_U8, 100);
  int64_t bits = 0;
  assert_true(
      tn_loop_is_constant(b, tn_loop_binary(b, TN_LOOP_ADD, signed_byte, signed_byte), &bits));
  assert_int_equal(bits, -56);
  assert_true(tn_loop_is_constant(b, tn_loop_binary(b, TN_LOOP_ADD, byte, byte), &bits));
  assert_int_equal(bits, 200);

  // -0 + 0 is not -0.
  tn_ref real = tn_loop_convert(b, x, TN_F32);
  assert_int_not_equal(tn_loop_binary(b, TN_LOOP_ADD, real, tn_loop_float(b, TN_F32, 0)), real);
}

static void results_are_shared_while_visible(tn_arena *arena) {
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_ref x = tn_loop_leaf(b, TN_LOOP_SCALAR, 0);
  tn_loop_if(b, tn_loop_convert(b, x, TN_BOOL));
  assert_int_equal(tn_loop_leaf(b, TN_LOOP_SCALAR, 0), x);
  tn_ref first = tn_loop_unary(b, TN_LOOP_NEG, x);
  assert_int_equal(tn_loop_unary(b, TN_LOOP_NEG, x), first);
  tn_loop_else(b);
  tn_ref second = tn_loop_unary(b, TN_LOOP_NEG, x);
  assert_int_not_equal(second, first);
  tn_loop_end(b);
  assert_true(tn_loop_unary(b, TN_LOOP_NEG, x) > second);
}

static tn_kernel *example(tn_arena *arena) {
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_ref first = tn_loop_leaf(b, TN_LOOP_FIRST_TASK, 0);
  tn_ref index = tn_loop_for(b, first, tn_loop_leaf(b, TN_LOOP_END_TASK, 0), 8);
  tn_ref place = tn_loop_offset(b, tn_loop_leaf(b, TN_LOOP_BUFFER, 1), index, 4);
  tn_ref x = tn_loop_load(b, TN_F32, 8, place, 0);
  tn_loop_unary(b, TN_LOOP_SQRT, x);  // Unused.
  tn_ref small = tn_loop_binary(b, TN_LOOP_LT, x, tn_loop_float(b, TN_F32, 0.1));
  tn_loop_if(b, tn_loop_any(b, small));
  tn_loop_store(b, place, tn_loop_float(b, TN_F32, NAN), small);
  tn_loop_else(b);
  tn_loop_fault(b, tn_loop_binary(b, TN_LOOP_EQ, index, tn_loop_int(b, -1)), 2);
  tn_loop_store(b, place, tn_loop_float(b, TN_F64, -INFINITY), 0);
  tn_loop_end(b);
  tn_loop_end(b);
  return tn_loop_finish(b, "example");
}

static void text_round_trips(tn_arena *arena) {
  static const char expected[] =
      "kernel example {\n"
      "  %1 = first_task : i64\n"
      "  %2 = end_task : i64\n"
      "  %3 = for %1, %2, 8 : i64\n"
      "    %4 = buffer 1 : ptr\n"
      "    %5 = offset %4, %3, 4 : ptr\n"
      "    %6 = load %5 : f32x8\n"
      "    %7 = const 0.100000001 : f32x8\n"
      "    %8 = lt %6, %7 : boolx8\n"
      "    %9 = any %8 : bool\n"
      "    if %9\n"
      "      %11 = const 0x7fc00000 : f32x8\n"
      "      store %5, %11, %8\n"
      "    else\n"
      "      %14 = const -1 : i64\n"
      "      %15 = eq %3, %14 : bool\n"
      "      fault %15, 2\n"
      "      %17 = const -inf : f64\n"
      "      store %5, %17\n"
      "    end\n"
      "  end\n"
      "}\n";
  tn_kernel *kernel = example(arena);
  tn_kernel_verify(kernel, arena);
  assert_string_equal(print(arena, kernel), expected);

  const char *source = tn_arena_format(arena, "; A comment.\n%s\nrest", expected);
  tn_kernel *parsed = tn_kernel_parse(arena, &source);
  assert_string_equal(source, "rest");
  assert_int_equal(parsed->instructions.count, kernel->instructions.count);
  assert_memory_equal(parsed->instructions.items, kernel->instructions.items,
                      kernel->instructions.count * sizeof(tn_instruction));
}

typedef struct attempt {
  tn_arena *arena;
  const char *source;
} attempt;

static void parse_and_verify(void *argument) {
  attempt *a = argument;
  tn_kernel_verify(tn_kernel_parse(a->arena, &a->source), a->arena);
}

static void bad_kernels_are_explained(tn_arena *arena) {
  static const char *const cases[][2] = {
      {"%4 = frobnicate %1 : i64", "line 5: expected an instruction"},
      {"%5 = neg %1 : i64", "line 5: expected the result to be %4"},
      {"%4 = neg %1 : i65", "expected a type"},
      {"%4 = const 99999999999999999999 : i64", "expected an integer"},
      {"neg %1", "expected a result"},
      {"%4 = neg %1, %1 : i64", "expected ':'"},
      {"%4 = add %1 : i64", "instruction 4 (add): an operand is missing"},
      {"%4 = neg %9 : i64", "not visible"},
      {"%4 = add %1, %3 : i64", "operand 2 must be i64"},
      {"%4 = sqrt %1 : i64", "not defined for this type"},
      {"%4 = splat %1 : i64x3", "power of two"},
      {"%4 = splat %2 : ptrx4", "no vectors of pointers"},
      {"%4 = const 0 : bf16", "no such type"},
      {"%4 = bitcast %1 : f32", "widths differ"},
      {"%4 = convert %1 : f16", "only to and from f32"},
      {"%4 = lane %3, 8 : f32", "immediate is out of range"},
      {"%4 = splat %1 : i64x8\n %5 = convert %4 : i32x8\n %6 = shuffle %3, %3, %5 : f32x8",
       "must start from a ramp"},
      {"%4 = ramp : i32x32\n %5 = shuffle %3, %3, %4 : f32x32", "a constant in range"},
      {"%4 = const 1 : bool\n %5 = load %2, %4 : f32", "a scalar access has no mask"},
      {"%4 = get %1 : i64", "must be a variable"},
      {"%4 = variable %1 : i64\n %5 = neg %4 : i64", "read without get"},
      {"prefetch %2\n prefetch %4", "has no result"},
      {"%4 = for %1, %1, 0 : i64\n end", "immediate is out of range"},
      {"%4 = for %1, %1, 1 : i64\n end\n %6 = neg %4 : i64", "not visible"},
      {"%4 = for %1, %1, 1 : i64\n else\n end", "follows no if"},
      {"%4 = for %1, %1, 1 : i64", "instruction 4 (for): its block has no end"},
      {"end", "no block is open"},
  };
  for (int i = 0; i < TN_COUNT_OF(cases); i++) {
    const char *start =
        "kernel bad {\n %1 = scalar 0 : i64\n %2 = buffer 1 : ptr\n %3 = load %2 : f32x8\n";
    attempt a = {arena, tn_arena_format(arena, "%s%s\n}", start, cases[i][0])};
    tn_expect_raise(arena, parse_and_verify, &a, TN_INVALID, cases[i][1]);
  }
}

static void truncated_text_is_refused(tn_arena *arena) {
  const char *whole = print(arena, example(arena));
  for (int length = 0; whole[length] != '}'; length++) {
    attempt a = {arena, tn_arena_format(arena, "%.*s", length, whole)};
    tn_expect_raise(arena, parse_and_verify, &a, TN_INVALID, "expected");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(the_builder_folds),         TN_TEST(results_are_shared_while_visible),
      TN_TEST(text_round_trips),          TN_TEST(bad_kernels_are_explained),
      TN_TEST(truncated_text_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
