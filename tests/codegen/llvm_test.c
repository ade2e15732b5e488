// Control flow, memory access and the quality of the code that LLVM gives back.
#include <unistd.h>

#include "tests/codegen/kernel_harness.h"

enum { ROWS = 6, VECTORS = 2 };

static tn_target target_named(tn_arena *arena, const char *name) {
  return tn_target_named(name, tn_arena_diag(arena));
}

static tn_kernel *parse(tn_arena *arena, const char *source) {
  return tn_kernel_parse(arena, &source);
}

// c[ROWS, VECTORS * lanes] = a[k, ROWS]' b[k, VECTORS * lanes]
static tn_kernel *tile_kernel(tn_arena *arena, int lanes, const char *name) {
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_ref sums[ROWS * VECTORS];
  for (int i = 0; i < ROWS * VECTORS; i++)
    sums[i] = tn_loop_variable(b, tn_loop_splat(b, tn_loop_float(b, TN_F32, 0), lanes));
  tn_ref k = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_leaf(b, TN_LOOP_SCALAR, 3), 1);
  tn_ref left = tn_loop_offset(b, tn_loop_leaf(b, TN_LOOP_BUFFER, 0), k, ROWS * 4);
  tn_ref right = tn_loop_offset(b, tn_loop_leaf(b, TN_LOOP_BUFFER, 1), k, VECTORS * lanes * 4);
  tn_ref columns[VECTORS];
  for (int v = 0; v < VECTORS; v++)
    columns[v] =
        tn_loop_load(b, TN_F32, lanes, tn_loop_offset(b, right, tn_loop_int(b, v), lanes * 4), 0);
  for (int row = 0; row < ROWS; row++) {
    tn_ref x = tn_loop_load(b, TN_F32, 1, tn_loop_offset(b, left, tn_loop_int(b, row), 4), 0);
    for (int v = 0; v < VECTORS; v++) {
      tn_ref sum = sums[row * VECTORS + v];
      tn_loop_set(b, sum, tn_loop_fma(b, x, columns[v], tn_loop_get(b, sum)));
    }
  }
  tn_loop_end(b);
  for (int i = 0; i < ROWS * VECTORS; i++)
    tn_loop_store(b, element_address(b, 2, tn_loop_int(b, (int64_t)i * lanes), TN_F32),
                  tn_loop_get(b, sums[i]), 0);
  return tn_loop_finish(b, name);
}

static const char *print(tn_arena *arena, const char *name, tn_kernel *kernel, bool assembly) {
  tn_target target = target_named(arena, name);
  tn_text text = {.arena = arena};
  tn_llvm_print(&text, &target, &kernel, 1, assembly);
  return tn_text_string(&text);
}

static int occurrences(const char *text, const char *word) {
  int count = 0;
  for (; (text = strstr(text, word)); text++) count++;
  return count;
}

static void a_tile_stays_in_registers(tn_arena *arena) {
  const char *avx2 = print(arena, "x86-64-v3", tile_kernel(arena, 8, "tile"), true);
  assert_int_equal(occurrences(avx2, "vfmadd"), ROWS * VECTORS);
  assert_int_equal(occurrences(avx2, "vbroadcastss"), ROWS);
  assert_int_equal(occurrences(avx2, "%rsp"), 0);
  assert_int_equal(occurrences(avx2, ".p2align\t5"), 1);

  const char *avx512 = print(arena, "x86-64-v4", tile_kernel(arena, 16, "tile"), true);
  assert_int_equal(occurrences(avx512, "vfmadd"), ROWS * VECTORS);
  assert_int_equal(occurrences(avx512, "%ymm"), 0);
  assert_non_null(strstr(avx512, "%zmm"));
  assert_non_null(
      strstr(print(arena, "native", tile_kernel(arena, 8, "tile"), false), "define i32 @tile"));
}

static void check_tile(kernel_function function, int width, int depth) {
  float a[3 * ROWS];
  float b[3 * VECTORS * 16];
  float c[ROWS * VECTORS * 16];
  for (int i = 0; i < TN_COUNT_OF(a); i++) a[i] = (float)(i - 5);
  for (int i = 0; i < TN_COUNT_OF(b); i++) b[i] = (float)(i * i % 17);
  function((int64_t[]){(int64_t)a, (int64_t)b, (int64_t)c, depth}, 0, 1);
  for (int i = 0; i < ROWS * width; i++) {
    float sum = 0;
    for (int k = 0; k < depth; k++) sum += a[k * ROWS + i / width] * b[k * width + i % width];
    assert_true(c[i] == sum);
  }
}

static void a_tile_multiplies(tn_arena *arena) {
  for (int v = 0; v < TN_COUNT_OF(variants); v++) {
    tn_target target = target_named(arena, variants[v].target);
    kernel_function function =
        load_kernel(arena, &target, tile_kernel(arena, variants[v].lanes, "tile"));
    for (int depth = 0; function && depth <= 3; depth++)
      check_tile(function, VECTORS * variants[v].lanes, depth);
  }
}

// Memory that ends where an inaccessible page begins.
static uint8_t *before_guard(tn_arena *arena, size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = map_pages(arena, 2 * page);
  assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
  return (uint8_t *)pages + page - size;
}

// Copies `end_task` elements to buffer 1, and in reverse to buffers 2 and 3, under a mask. Buffer
// 4 gets every lane that was loaded.
static tn_kernel *masked_kernel(tn_arena *arena, tn_dtype dtype, int lanes) {
  tn_loop_builder *b = tn_loop_builder_create(arena);
  tn_ref buffers[5];
  for (int k = 0; k < 5; k++) buffers[k] = tn_loop_leaf(b, TN_LOOP_BUFFER, k);
  tn_ref count = tn_loop_convert(b, tn_loop_leaf(b, TN_LOOP_END_TASK, 0), TN_I32);
  tn_ref ramp = tn_loop_ramp(b, TN_I32, lanes);
  tn_ref mask = tn_loop_binary(b, TN_LOOP_LT, ramp, count);
  tn_ref reversed = tn_loop_binary(b, TN_LOOP_ADD, count, tn_loop_unary(b, TN_LOOP_NOT, ramp));
  tn_ref loaded = tn_loop_load(b, dtype, lanes, buffers[0], mask);
  tn_loop_prefetch(b, tn_loop_offset(b, buffers[0], tn_loop_int(b, 64), 1));
  tn_loop_store(b, buffers[1], loaded, mask);
  tn_loop_store(b, buffers[2], tn_loop_gather(b, dtype, buffers[0], reversed, mask), mask);
  tn_loop_scatter(b, buffers[3], reversed, loaded, mask);
  tn_loop_store(b, buffers[4], loaded, 0);
  return tn_loop_finish(b, "masked");
}

static void check_masked(tn_arena *arena, kernel_function function, tn_dtype dtype, int lanes) {
  enum { COUNT = 5 };
  size_t size = (size_t)tn_dtype_size(dtype);
  uint8_t *data[5];
  int64_t arguments[5];
  for (int k = 0; k < 5; k++) {
    data[k] = before_guard(arena, (k < 4 ? COUNT : lanes) * size);
    arguments[k] = (int64_t)data[k];
  }
  for (size_t i = 0; i < COUNT * size; i++)
    data[0][i] = dtype == TN_BOOL ? i < 2 : (uint8_t)(i + 1);
  memset(data[4], 1, lanes * size);
  assert_int_equal(function(arguments, 0, COUNT), 0);
  assert_memory_equal(data[1], data[0], COUNT * size);
  for (int k = 2; k < 4; k++)
    for (size_t i = 0; i < COUNT; i++)
      assert_memory_equal(data[k] + i * size, data[0] + (COUNT - 1 - i) * size, size);
  for (size_t i = COUNT * size; i < lanes * size; i++) assert_int_equal(data[4][i], 0);
}

static void masked_lanes_are_not_touched(tn_arena *arena) {
  static const tn_dtype dtypes[] = {TN_BOOL, TN_U16, TN_F32, TN_I64};
  for (int v = 0; v < TN_COUNT_OF(variants); v++) {
    tn_target target = target_named(arena, variants[v].target);
    int lanes = variants[v].lanes;
    for (int d = 0; lanes > 1 && d < TN_COUNT_OF(dtypes); d++) {
      kernel_function function =
          load_kernel(arena, &target, masked_kernel(arena, dtypes[d], lanes));
      if (function) check_masked(arena, function, dtypes[d], lanes);
    }
  }
}

// Adds the even tasks and subtracts the odd ones, in a megabyte of stack; task 7 is fault 3.
static const char branching[] =
    "kernel branching {\n"
    "%1 = local 1000000 : ptr\n %2 = const 0 : i64\n %3 = const 1 : i64\n %4 = const 7 : i64\n"
    "%5 = first_task : i64\n %6 = end_task : i64\n %7 = offset %1, %5, 8 : ptr\n store %7, %2\n"
    "%9 = for %5, %6, 1 : i64\n"
    "  %10 = eq %9, %4 : bool\n fault %10, 3\n %12 = load %7 : i64\n"
    "  %13 = and %9, %3 : i64\n %14 = eq %13, %2 : bool\n"
    "  if %14\n %16 = add %12, %9 : i64\n store %7, %16\n"
    "  else\n %19 = sub %12, %9 : i64\n store %7, %19\n end\n"
    "end\n"
    "%23 = buffer 0 : ptr\n %24 = load %7 : i64\n store %23, %24\n}\n";

static void branches_and_faults(tn_arena *arena) {
  tn_target target = target_named(arena, "native");
  kernel_function function = load_kernel(arena, &target, parse(arena, branching));
  int64_t sum = -1;
  const int64_t arguments[] = {(int64_t)&sum};
  assert_int_equal(function(arguments, 2, 7), 0);
  assert_int_equal(sum, 2 - 3 + 4 - 5 + 6);
  assert_int_equal(function(arguments, 5, 9), 3);
  assert_int_equal(sum, 4);
  assert_int_equal(function(arguments, 9, 5), 0);
  assert_int_equal(sum, 0);
}

static void an_image_is_its_kernels_in_order(tn_arena *arena) {
  tn_target target = target_named(arena, "x86-64-v3");
  tn_kernel *kernels[10];
  for (int i = 0; i < TN_COUNT_OF(kernels); i++)
    kernels[i] = tile_kernel(arena, 1 << i % 5, tn_arena_format(arena, "tile_%d", i));
  tn_image image = tn_llvm_compile(arena, &target, kernels, TN_COUNT_OF(kernels), NULL);
  for (int i = 0; i < TN_COUNT_OF(kernels); i++) {
    tn_image alone = tn_llvm_compile(arena, &target, &kernels[i], 1, NULL);
    assert_int_equal(image.kernel_offsets[i] % 64, 0);
    assert_true(i == 0 || image.kernel_offsets[i] > image.kernel_offsets[i - 1]);
    assert_int_equal(image.kernel_sizes[i], alone.kernel_sizes[0]);
    assert_memory_equal((const char *)image.bytes + image.kernel_offsets[i], alone.bytes,
                        alone.kernel_sizes[0]);
  }
  assert_int_equal(tn_llvm_compile(arena, &target, NULL, 0, NULL).size, 0);
}

static void name_unknown_target(void *arena) {
  target_named(arena, "pentium");
}

static void compile_for_v2(tn_arena *arena, const char *source) {
  tn_target target = target_named(arena, "x86-64-v2");
  load_kernel(arena, &target, parse(arena, source));
}

static void compile_reserved_name(void *arena) {
  compile_for_v2(arena, "kernel llvm.trap {}");
}

static void compile_malformed(void *arena) {
  compile_for_v2(arena, "kernel malformed {\n end\n}");
}

static void compile_library_call(void *arena) {
  compile_for_v2(arena,
                 "kernel half {\n %1 = buffer 0 : ptr\n %2 = load %1 : f32\n"
                 "%3 = convert %2 : f16\n %4 = bitcast %3 : u16\n store %1, %4\n}");
}

static void what_cannot_run_is_refused(tn_arena *arena) {
  tn_expect_raise(arena, name_unknown_target, arena, TN_INVALID, "unknown target 'pentium'");
  tn_expect_raise(arena, compile_reserved_name, arena, TN_INTERNAL, "'llvm.trap'");
  tn_expect_raise(arena, compile_malformed, arena, TN_INTERNAL, "no block is open");
  tn_expect_raise(arena, compile_library_call, arena, TN_INTERNAL,
                  "undefined symbol '__truncsfhf2'");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(a_tile_stays_in_registers),        TN_TEST(a_tile_multiplies),
      TN_TEST(masked_lanes_are_not_touched),     TN_TEST(branches_and_faults),
      TN_TEST(an_image_is_its_kernels_in_order), TN_TEST(what_cannot_run_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
