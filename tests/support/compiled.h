// tests/support/compiled.h: building a graph by hand, and running it through the public API.
#ifndef TENON_TESTS_SUPPORT_COMPILED_H
#define TENON_TESTS_SUPPORT_COMPILED_H

#include "codegen/codegen.h"
#include "ir/graph/build/build.h"
#include "runtime/internal.h"
#include "tests/support/test.h"

// The items, then their count.
#define TN_ITEMS(type, ...) (type[]){__VA_ARGS__}, TN_COUNT_OF(((type[]){__VA_ARGS__}))

#define TN_FLAGS(bits) (&(tenon_model_options){sizeof(tenon_model_options), .flags = (bits)})

// A builder of a new graph's main region.
tn_builder *tn_test_graph(tn_arena *arena);
// A new symbol that the builder's region binds on entry.
const tn_dim *tn_test_symbol(tn_builder *b, const char *name);
tn_value *tn_test_input(tn_builder *b, const char *name, tn_type type);
void tn_test_output(tn_builder *b, const char *name, tn_value *value);

// Closes the builder and runs the passes.
tn_codegen_options tn_test_optimize(tn_builder *b, int level);

// The graph's arena releases both.
typedef struct tn_compiled {
  tenon_model *model;
  tenon_context *context;
} tn_compiled;

tn_compiled tn_test_open(tn_arena *arena, const void *bytes, size_t size);
// All the steps from the builder on.
tn_compiled tn_test_compile(tn_builder *b, int level);

// The dense data must last until the run.
void tn_test_bind(tn_compiled c, const char *name, const void *data, const int64_t *shape);
void tn_test_run_model(tn_compiled c);
// The run must be refused with exactly this message.
void tn_expect_refusal(tn_compiled c, const char *message);
// Output `index` must have `count` elements with these bits.
void tn_expect_output(tn_compiled c, int index, const void *elements, int64_t count);

#endif
