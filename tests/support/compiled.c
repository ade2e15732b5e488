#include "tests/support/compiled.h"

#include "passes/passes.h"

tn_builder *tn_test_graph(tn_arena *arena) {
  tn_builder *b = TN_NEW(arena, tn_builder);
  *b = tn_builder_open(tn_graph_create(arena)->main);
  return b;
}

const tn_dim *tn_test_symbol(tn_builder *b, const char *name) {
  const tn_dim *symbol = tn_dim_symbol(b->graph->dims, name, (tn_range){0, TN_MAX_EXTENT});
  TN_PUSH(b->graph->arena, b->region->binds, symbol);
  return symbol;
}

tn_value *tn_test_input(tn_builder *b, const char *name, tn_type type) {
  TN_PUSH(b->graph->arena, b->graph->inputs, (tn_port){.name = name});
  return tn_region_add_parameter(b->region, &type);
}

void tn_test_output(tn_builder *b, const char *name, tn_value *value) {
  TN_PUSH(b->graph->arena, b->graph->outputs, (tn_port){.name = name});
  tn_builder_yield(b, value);
}

tn_codegen_options tn_test_optimize(tn_builder *b, int level) {
  tn_builder_close(b);
  tn_run_pipeline(&(tn_pass_context){.graph = b->graph, .level = level, .verify = true});
  return (tn_codegen_options){.target = tn_target_named("native", b->graph->diag), .level = level};
}

static void release(void *resource) {
  tn_compiled *c = resource;
  tenon_context_destroy(c->context);
  tenon_model_close(c->model);
}

tn_compiled tn_test_open(tn_arena *arena, const void *bytes, size_t size) {
  tn_compiled *c = TN_NEW(arena, tn_compiled);
  tn_arena_defer(arena, release, c);
  tenon_error error;
  if (tenon_model_open_memory(bytes, size, NULL, &c->model, &error) != TENON_OK ||
      tenon_context_create(c->model, NULL, &c->context, &error) != TENON_OK)
    fail_msg("%s", error.message);
  return *c;
}

tn_compiled tn_test_compile(tn_builder *b, int level) {
  tn_codegen_options options = tn_test_optimize(b, level);
  size_t size;
  const void *bytes = tn_codegen_to_memory(b->graph, &options, &size);
  return tn_test_open(b->graph->arena, bytes, size);
}

void tn_test_bind(tn_compiled c, const char *name, const void *data, const int64_t *shape) {
  const tenon_port *port = tenon_model_input(c.model, tenon_model_find_input(c.model, name));
  assert_non_null(port);
  tenon_error error;
  if (tenon_bind(c.context, name, tenon_port_dtype(port), tenon_port_rank(port), shape, NULL, data,
                 &error) != TENON_OK)
    fail_msg("%s", error.message);
}

void tn_test_run_model(tn_compiled c) {
  tenon_error error;
  if (tenon_run(c.context, &error) != TENON_OK) fail_msg("%s", error.message);
}

void tn_expect_refusal(tn_compiled c, const char *message) {
  tenon_error error;
  assert_int_equal(tenon_run(c.context, &error), TENON_INVALID_ARGUMENT);
  assert_string_equal(error.message, message);
  assert_null(tenon_output(c.context, 0));
}

void tn_expect_output(tn_compiled c, int index, const void *elements, int64_t count) {
  const tenon_value *output = tenon_output(c.context, index);
  assert_non_null(output);
  const tn_tensor *tensor = &tn_value_datum(output)->data;
  assert_int_equal(tn_tensor_count(tensor), count);
  assert_memory_equal(tenon_value_data(output), elements,
                      (size_t)count * (size_t)tn_dtype_size(tensor->dtype));
}
