// tests/codegen/kernel_harness.h: compiling kernels and running their machine code.
#ifndef TENON_TESTS_CODEGEN_KERNEL_HARNESS_H
#define TENON_TESTS_CODEGEN_KERNEL_HARNESS_H

#include <string.h>
#include <sys/mman.h>

#include "codegen/emit/elementwise.h"
#include "codegen/llvm/compile.h"
#include "tests/support/test.h"

typedef int32_t (*kernel_function)(const int64_t *arguments, int64_t first_task, int64_t end_task);

typedef struct variant {
  const char *target;
  int lanes;
} variant;

static const variant variants[] = {{"x86-64-v2", 1}, {"x86-64-v2", 8}, {"x86-64-v2", 16},
                                   {"x86-64-v3", 1}, {"x86-64-v3", 8}, {"x86-64-v3", 16},
                                   {"x86-64-v4", 1}, {"x86-64-v4", 8}, {"x86-64-v4", 16}};

typedef struct mapping {
  void *start;
  size_t size;
} mapping;

static inline void unmap(void *argument) {
  const mapping *pages = argument;
  munmap(pages->start, pages->size);
}

static inline char *map_pages(tn_arena *arena, size_t size) {
  mapping *pages = TN_NEW(arena, mapping);
  *pages =
      (mapping){mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size};
  assert_true(pages->start != MAP_FAILED);
  tn_arena_defer(arena, unmap, pages);
  return pages->start;
}

// NULL, once the kernel has compiled and linked, where this CPU cannot run it.
static inline kernel_function load_kernel(tn_arena *arena, const tn_target *target,
                                          tn_kernel *kernel) {
  tn_image image = tn_llvm_compile(arena, target, &kernel, 1, NULL);
  if (!tn_target_runs_on(target->id, tn_this_cpu())) return NULL;
  char *code = memcpy(map_pages(arena, image.size), image.bytes, image.size);
  assert_int_equal(mprotect(code, image.size, PROT_READ | PROT_EXEC), 0);
  code += image.kernel_offsets[0];
  kernel_function function;
  memcpy((void *)&function, (const void *)&code, sizeof function);
  return function;
}

static inline tn_ref element_address(tn_loop_builder *b, int buffer, tn_ref index, tn_dtype dtype) {
  return tn_loop_offset(b, tn_loop_leaf(b, TN_LOOP_BUFFER, buffer), index, tn_dtype_size(dtype));
}

// Primitives that are applied side by side to two arrays.
typedef struct map_case {
  tn_dtype dtype;
  const void *inputs[2];
  int64_t count;                // A multiple of 16.
  TN_LIST(tn_elementwise) ops;  // Without their operands.
} map_case;

// An array for each primitive, or NULL where this CPU cannot run the variant.
static inline void **run_map(tn_arena *arena, variant v, const map_case *c) {
  tn_target target = tn_target_named(v.target, tn_arena_diag(arena));
  tn_loop_builder *b = tn_loop_builder_create(arena);
  int64_t *arguments = TN_NEW_ARRAY(arena, int64_t, 2 + c->ops.count);
  void **outputs = TN_NEW_ARRAY(arena, void *, c->ops.count);
  tn_ref index = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_leaf(b, TN_LOOP_END_TASK, 0), v.lanes);
  tn_ref inputs[2];
  for (int k = 0; k < 2; k++) {
    arguments[k] = (int64_t)c->inputs[k];
    inputs[k] = tn_loop_load(b, tn_register_dtype(c->dtype), v.lanes,
                             element_address(b, k, index, c->dtype), 0);
  }
  for (int k = 0; k < c->ops.count; k++) {
    tn_elementwise e = c->ops.items[k];
    memcpy(e.operands, inputs, sizeof inputs);
    outputs[k] = tn_arena_alloc(arena, (size_t)c->count, (size_t)tn_dtype_size(e.result_dtype));
    arguments[2 + k] = (int64_t)outputs[k];
    tn_ref result = tn_emit_elementwise(b, &target, &e);
    assert_int_equal(tn_loop_dtype(b, result), tn_register_dtype(e.result_dtype));
    tn_loop_store(b, element_address(b, 2 + k, index, e.result_dtype), result, 0);
  }
  tn_loop_end(b);
  kernel_function function = load_kernel(arena, &target, tn_loop_finish(b, "map"));
  if (!function) return NULL;
  assert_int_equal(function(arguments, 0, c->count), 0);
  return outputs;
}

#endif
