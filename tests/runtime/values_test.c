// The public API for strings, sequences, optionals and maps.
#include <stdio.h>
#include <string.h>

#include "runtime/context.h"
#include "tests/support/compiled.h"

static void pass_through(tn_builder *b, const char *name, tn_role role, tn_type type) {
  tn_test_output(b, name, tn_test_input(b, name, type));
  b->graph->inputs.items[b->graph->inputs.count - 1].role = role;
  b->graph->outputs.items[b->graph->outputs.count - 1].role = role;
}

static void expect_text(const tenon_value *value, int k, const char *bytes, size_t size) {
  tenon_string text = ((const tenon_string *)tenon_value_data(value))[k];
  assert_int_equal(text.size, size);
  assert_memory_equal(text.bytes, bytes, size + 1);
}

// y = x + "!"
static tn_compiled compile_shout(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_type type = {TN_STRING, 1, {tn_test_symbol(b, "n")}};
  tn_value *x = tn_test_input(b, "x", type);
  tn_value *inputs[] = {x, tn_broadcast_to(b, tn_scalar_string(b, "!", 1), &type)};
  tn_test_output(b, "y", tn_node_result(tn_call_builtin(b, TN_BUILTIN_JOIN, inputs, 2, &type, 1)));
  return tn_test_compile(b, 3);
}

static void strings_are_copied_and_may_be_fed_back(tn_arena *arena) {
  tn_compiled c = compile_shout(arena);
  char bytes[] = "a\0b";
  tenon_string texts[] = {{bytes, 3}, {"skipped", 7}, {NULL, 0}};
  assert_int_equal(
      tenon_bind(c.context, "x", TENON_STRING, 1, (int64_t[]){2}, (int64_t[]){2}, texts, NULL),
      TENON_OK);
  bytes[0] = 'z';
  tn_test_run_model(c);
  tn_test_bind(c, "x", tenon_value_data(tenon_output(c.context, 0)), (int64_t[]){2});
  for (int run = 0; run < 2; run++) {
    tn_test_run_model(c);
    expect_text(tenon_output(c.context, 0), 0, "a\0b!!", 5);
    expect_text(tenon_output(c.context, 0), 1, "!!", 2);
  }
}

static void a_run_forgets_the_texts_of_the_last(tn_arena *arena) {
  tn_compiled c = compile_shout(arena);
  for (int run = 0; run < 100; run++) {
    char word[16];
    tenon_string text = {word, (size_t)snprintf(word, sizeof word, "%d", run)};
    tn_test_bind(c, "x", &text, (int64_t[]){1});
    tn_test_run_model(c);
  }
  expect_text(tenon_output(c.context, 0), 0, "99!", 3);
  assert_int_equal(c.context->strings.count, 2);
  assert_int_equal(c.context->inputs[0].strings.count, 1);
}

static void an_optional_sequence_comes_back(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  pass_through(b, "s", TN_ROLE_PRESENCE, (tn_type){.dtype = TN_BOOL});
  pass_through(b, "s", TN_ROLE_DATA, (tn_type){TN_STRING, 1, {tn_test_symbol(b, "total")}});
  pass_through(b, "s", TN_ROLE_TABLE,
               (tn_type){TN_I64, 2, {tn_test_symbol(b, "length"), tn_extent(b, TN_ROW_WIDTH)}});
  tn_compiled c = tn_test_compile(b, 3);
  const tenon_port *port = tenon_model_input(c.model, 0);
  assert_int_equal(tenon_model_input_count(c.model), 1);
  assert_int_equal(tenon_port_kind(port), TENON_SEQUENCE);
  assert_int_equal(tenon_port_dtype(port), TENON_STRING);
  assert_int_equal(tenon_port_rank(port), -1);
  assert_true(tenon_port_is_optional(port));

  const tenon_string texts[] = {{"a", 1}, {"b", 1}, {"c", 1}};
  const int ranks[] = {0, 1, 2};
  const int64_t *const shapes[] = {NULL, (int64_t[]){0}, (int64_t[]){2, 1}};
  const void *const data[] = {texts, NULL, texts + 1};
  assert_int_equal(tenon_bind_sequence(c.context, 0, TENON_STRING, 3, ranks, shapes, data, NULL),
                   TENON_OK);
  tn_test_run_model(c);
  const tenon_value *sequence = tenon_output(c.context, 0);
  assert_int_equal(tenon_value_length(sequence), 3);
  assert_null(tenon_value_data(sequence));
  assert_null(tenon_value_element(sequence, 3));
  expect_text(tenon_value_element(sequence, 0), 0, "a", 1);
  const tenon_value *last = tenon_value_element(sequence, 2);
  assert_int_equal(tenon_value_rank(last), 2);
  assert_memory_equal(tenon_value_shape(last), shapes[2], 2 * sizeof(int64_t));
  expect_text(last, 1, "c", 1);

  tenon_error error;
  assert_int_equal(tenon_bind_index(c.context, 0, TENON_STRING, 0, NULL, NULL, texts, &error),
                   TENON_INVALID_ARGUMENT);
  assert_string_equal(error.message, "input 's': this is a tensor, but the model takes a sequence");
  tn_test_run_model(c);
  assert_int_equal(tenon_value_kind(tenon_output(c.context, 0)), TENON_NONE);
}

static void maps_share_their_keys(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  const tn_dim *count = tn_test_symbol(b, "count");
  pass_through(b, "m", TN_ROLE_KEYS, (tn_type){TN_STRING, 1, {count}});
  tn_value *values = tn_unsqueeze(b, tn_test_input(b, "m", (tn_type){TN_F32, 1, {count}}), 1);
  tn_test_output(b, "m", tn_concat(b, (tn_value *[]){values, tn_neg(b, values)}, 2, 0));
  b->graph->inputs.items[1].role = b->graph->outputs.items[1].role = TN_ROLE_VALUES;
  tn_compiled c = tn_test_compile(b, 3);
  assert_int_equal(tenon_port_kind(tenon_model_input(c.model, 0)), TENON_MAP);
  assert_int_equal(tenon_port_kind(tenon_model_output(c.model, 0)), TENON_SEQUENCE);
  assert_int_equal(tenon_port_key_dtype(tenon_model_output(c.model, 0)), TENON_STRING);

  const tenon_string keys[] = {{"cat", 3}, {"dog", 3}};
  assert_int_equal(
      tenon_bind_map(c.context, 0, 2, TENON_STRING, keys, TENON_FLOAT32, (float[]){1, 2}, NULL),
      TENON_OK);
  tn_test_run_model(c);
  const tenon_value *map = tenon_value_element(tenon_output(c.context, 0), 1);
  assert_int_equal(tenon_value_kind(map), TENON_MAP);
  assert_int_equal(tenon_value_length(map), 2);
  expect_text(tenon_value_keys(map), 1, "dog", 3);
  assert_memory_equal(tenon_value_data(map), ((float[]){-1, -2}), 2 * sizeof(float));
  tenon_unbind(c.context, 0);
  tn_expect_refusal(c, "input 'm' is missing");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(strings_are_copied_and_may_be_fed_back),
      TN_TEST(a_run_forgets_the_texts_of_the_last),
      TN_TEST(an_optional_sequence_comes_back),
      TN_TEST(maps_share_their_keys),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
