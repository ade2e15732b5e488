// The public API, on small compiled graphs.
#include <fenv.h>
#include <string.h>

#include "tests/support/compiled.h"

static const float ones[64] = {1, 1, 1, 1, 1, 1};

// sum = ids + mask, both f32[seq, 2] with seq in 1..16. The mask defaults to ones[3, 2].
static tn_compiled compile_sum(tn_arena *arena) {
  static const tn_tensor fallback = {TN_F32, 2, {3, 2}, (void *)ones};
  tn_builder *b = tn_test_graph(arena);
  const tn_dim *seq = tn_dim_symbol(b->graph->dims, "seq", (tn_range){1, 16});
  TN_PUSH(arena, b->region->binds, seq);
  tn_type type = {TN_F32, 2, {seq, tn_extent(b, 2)}};
  tn_value *ids = tn_test_input(b, "ids", type);
  tn_test_output(b, "sum", tn_add(b, ids, tn_test_input(b, "mask{}", type)));
  b->graph->inputs.items[1].fallback = &fallback;
  TN_PUSH(arena, b->graph->metadata, (tn_property){"author", "nobody"});
  return tn_test_compile(b, 3);
}

static void the_signature_is_readable(tn_arena *arena) {
  const tenon_model *model = compile_sum(arena).model;
  assert_int_equal(tenon_model_input_count(model), 2);
  assert_int_equal(tenon_model_output_count(model), 1);
  assert_int_equal(tenon_model_find_output(model, "sum"), 0);
  assert_int_equal(tenon_model_find_input(model, "sum"), -1);
  assert_null(tenon_model_input(model, 2));
  assert_null(tenon_model_output(model, -1));
  assert_false(tenon_port_has_default(tenon_model_input(model, 0)));
  assert_true(tenon_port_has_default(tenon_model_input(model, 1)));

  const tenon_port *sum = tenon_model_output(model, 0);
  assert_int_equal(tenon_port_dtype(sum), TENON_FLOAT32);
  assert_int_equal(tenon_port_extent(sum, 0), -1);
  assert_string_equal(tenon_port_extent_name(sum, 0), "seq");
  assert_int_equal(tenon_port_extent(sum, 1), 2);
  assert_null(tenon_port_extent_name(sum, 1));
  assert_int_equal(tenon_model_metadata_count(model), 1);
  assert_string_equal(tenon_model_metadata_key(model, 0), "author");
  assert_string_equal(tenon_model_metadata_value(model, 0), "nobody");
}

static void wrong_extents_are_named(tn_arena *arena) {
  tn_compiled c = compile_sum(arena);
  tn_expect_refusal(c, "input 'ids' is missing");
  tn_test_bind(c, "ids", ones, (int64_t[]){17, 2});
  tn_expect_refusal(c, "input 'ids': dimension 0 is 17, but 'seq' must be at most 16");
  tn_test_bind(c, "ids", NULL, (int64_t[]){0, 2});
  tn_expect_refusal(c, "input 'ids': dimension 0 is 0, but 'seq' must be at least 1");
  tn_test_bind(c, "ids", ones, (int64_t[]){3, 4});
  tn_expect_refusal(c, "input 'ids': dimension 1 is 4, but the model takes 2");
  tn_test_bind(c, "ids", ones, (int64_t[]){16, 2});
  tn_test_bind(c, "mask{}", ones, (int64_t[]){12, 2});
  tn_expect_refusal(c, "input 'mask{}': dimension 0 is 12, but 'seq' is 16 from input 'ids'");

  tenon_unbind_all(c.context);
  tn_test_bind(c, "ids", ones, (int64_t[]){3, 2});
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(float, 2, 2, 2, 2, 2, 2));
}

static void wrong_calls_are_refused(tn_arena *arena) {
  static const int64_t shape[] = {3, 2}, negative[] = {-1, 2}, huge[] = {INT64_MAX, 2};
  static const struct {
    const char *name;
    tenon_dtype dtype;
    int rank;
    const int64_t *shape;
    const void *data;
    const char *message;
  } rows[] = {
      {"idz", TENON_FLOAT32, 2, shape, ones, "the model has no input 'idz'"},
      {NULL, TENON_FLOAT32, 2, shape, ones, "name is NULL"},
      {"ids", TENON_INT64, 2, shape, ones, "type is int64, but the model takes float32"},
      {"ids", -5, 2, shape, ones, "type is unknown"},
      {"ids", TENON_FLOAT32, 99, shape, ones, "rank is 99, but the model takes rank 2"},
      {"ids", TENON_FLOAT32, 2, NULL, ones, "shape is NULL"},
      {"ids", TENON_FLOAT32, 2, negative, ones, "negative"},
      {"ids", TENON_FLOAT32, 2, huge, ones, "too large"},
      {"ids", TENON_FLOAT32, 2, shape, NULL, "data is NULL"},
  };
  tn_compiled c = compile_sum(arena);
  tenon_error error;
  for (int k = 0; k < TN_COUNT_OF(rows); k++) {
    assert_int_equal(tenon_bind(c.context, rows[k].name, rows[k].dtype, rows[k].rank, rows[k].shape,
                                NULL, rows[k].data, &error),
                     TENON_INVALID_ARGUMENT);
    if (!strstr(error.message, rows[k].message)) fail_msg("%s", error.message);
  }
  assert_int_equal(tenon_bind_index(c.context, 2, TENON_FLOAT32, 2, shape, NULL, ones, NULL),
                   TENON_INVALID_ARGUMENT);
  tenon_context *context;
  tenon_context_options crowd = {sizeof crowd, .threads = 1025}, unsized = {.threads = 1};
  assert_int_equal(tenon_context_create(c.model, &crowd, &context, NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_context_create(c.model, &unsized, &context, NULL), TENON_INVALID_ARGUMENT);
  struct {
    tenon_context_options known;
    size_t later;
  } newer = {{.size = sizeof newer}, 1};
  assert_int_equal(tenon_context_create(c.model, &newer.known, &context, NULL), TENON_UNSUPPORTED);
  assert_int_equal(tenon_run(NULL, NULL), TENON_INVALID_ARGUMENT);
  tenon_model *model;
  assert_int_equal(tenon_model_open(NULL, 0, &model, NULL), TENON_INVALID_ARGUMENT);
  assert_int_equal(tenon_model_open(TN_TESTS_DIR, 0, &model, NULL), TENON_IO_ERROR);
  assert_int_equal(tenon_model_open("absent.tenon", 0, &model, &error), TENON_IO_ERROR);
  assert_string_equal(error.message,
                      "absent.tenon: cannot open the file: No such file or directory");
}

static void a_long_message_keeps_its_cause(tn_arena *arena) {
  const char *name = tn_arena_format(arena, "%03000d", 0);
  tenon_error error;
  tenon_model *model;
  assert_int_equal(tenon_model_open(name, NULL, &model, &error), TENON_IO_ERROR);
  assert_non_null(strstr(error.message, "0...0"));
  assert_non_null(strstr(error.message, "0: cannot open the file: File name too long"));

  tn_builder *b = tn_test_graph(arena);
  tn_test_output(b, "y", tn_test_input(b, name, (tn_type){TN_F32, 1, {tn_extent(b, 2)}}));
  tn_compiled c = tn_test_compile(b, 0);
  tn_test_bind(c, name, ones, (int64_t[]){3});
  assert_int_equal(tenon_run(c.context, &error), TENON_INVALID_ARGUMENT);
  assert_non_null(strstr(error.message, "0': dimension 0 is 3, but the model takes 2"));
}

static void strided_and_misaligned_inputs_are_read(tn_arena *arena) {
  static const float data[] = {10, 20, 30, 40, 50, 60};
  static const struct {
    int start;
    int64_t strides[2];
    float sum[6];
  } rows[] = {
      {0, {1, 3}, {11, 41, 21, 51, 31, 61}},
      {4, {-2, 1}, {51, 61, 31, 41, 11, 21}},
      {1, {0, 0}, {21, 21, 21, 21, 21, 21}},
  };
  tn_compiled c = compile_sum(arena);
  for (int k = 0; k < TN_COUNT_OF(rows); k++) {
    assert_int_equal(tenon_bind(c.context, "ids", TENON_FLOAT32, 2, (int64_t[]){3, 2},
                                rows[k].strides, data + rows[k].start, NULL),
                     TENON_OK);
    tn_test_run_model(c);
    tn_expect_output(c, 0, rows[k].sum, 6);
  }
  char *odd = (char *)tn_arena_alloc(arena, 1, sizeof data + 1) + 1;
  tn_test_bind(c, "ids", memcpy(odd, data, sizeof data), (int64_t[]){3, 2});
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(float, 11, 21, 31, 41, 51, 61));
}

// Each output is written while the other's last value is still to be read, and one keeps growing.
static void outputs_can_be_fed_back(tn_arena *arena) {
  enum { STEPS = 200 };
  tn_builder *b = tn_test_graph(arena);
  tn_value *log = tn_test_input(b, "log", (tn_type){TN_I64, 1, {tn_test_symbol(b, "n")}});
  tn_value *x = tn_test_input(b, "x", (tn_type){TN_I64, 1, {tn_extent(b, 1)}});
  tn_test_output(b, "next", tn_add(b, x, tn_scalar_like(b, x, 1)));
  tn_test_output(b, "longer", tn_concat(b, TN_ITEMS(tn_value *, x, log), 0));
  tn_compiled c = tn_test_compile(b, 1);

  int64_t zero = 0, expected[STEPS];
  tn_test_bind(c, "log", NULL, &zero);
  tn_test_bind(c, "x", &zero, (int64_t[]){1});
  for (int step = 0; step < STEPS; step++) {
    tn_test_run_model(c);
    const tenon_value *next = tenon_output(c.context, 0), *longer = tenon_output(c.context, 1);
    tn_test_bind(c, "x", tenon_value_data(next), tenon_value_shape(next));
    tn_test_bind(c, "log", tenon_value_data(longer), tenon_value_shape(longer));
    expected[STEPS - 1 - step] = step;
  }
  tn_expect_output(c, 1, expected, STEPS);
}

static void the_callers_float_mode_is_ignored_and_kept(tn_arena *arena) {
  static const float tiny[6] = {1e-30F};
  tn_compiled c = compile_sum(arena);
  tn_test_bind(c, "ids", tiny, (int64_t[]){3, 2});
  fesetround(FE_UPWARD);
  tn_test_run_model(c);
  volatile float one = 1, small = tiny[0], sum = one + small;
  fesetround(FE_TONEAREST);
  assert_true(sum > one);
  tn_expect_output(c, 0, ones, 6);
}

static void calls_are_profiled_under_their_nodes(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = tn_test_input(b, "x", (tn_type){TN_F32, 1, {tn_test_symbol(b, "n")}});
  b->origin = &(tn_origin){"first", "Neg"};
  x = tn_neg(b, x);
  b->origin = &(tn_origin){"second", "Neg"};
  tn_test_output(b, "y", tn_neg(b, x));
  tn_compiled c = tn_test_compile(b, 0);
  tn_test_bind(c, "x", ones, (int64_t[]){6});
  assert_int_equal(tn_profile_start(c.context, NULL), TENON_OK);
  tn_test_run_model(c);
  tn_test_run_model(c);

  int count;
  const tn_site_profile *sites = tn_profile_sites(c.context, &count);
  assert_int_equal(count, 2);
  assert_string_equal(sites[0].nodes, "first");
  assert_string_equal(sites[1].nodes, "second");
  assert_string_equal(sites[0].kernel, sites[1].kernel);  // Equal kernels are compiled once.
  assert_int_equal(sites[1].calls, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(the_signature_is_readable),
      TN_TEST(wrong_extents_are_named),
      TN_TEST(wrong_calls_are_refused),
      TN_TEST(a_long_message_keeps_its_cause),
      TN_TEST(strided_and_misaligned_inputs_are_read),
      TN_TEST(outputs_can_be_fed_back),
      TN_TEST(the_callers_float_mode_is_ignored_and_kept),
      TN_TEST(calls_are_profiled_under_their_nodes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
