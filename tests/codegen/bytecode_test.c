// What the VM does itself: guards, binds, builtins, branches and loops, at every level.
#include "base/random.h"
#include "passes/passes.h"
#include "tests/support/compiled.h"

static int level;

static const tn_type number = {.dtype = TN_I64};

static tn_value *vector_input(tn_builder *b, const char *name, const char *extent) {
  return tn_test_input(b, name, (tn_type){TN_I64, 1, {tn_test_symbol(b, extent)}});
}

static tn_value *integer(tn_builder *b, int64_t value) {
  return tn_scalar_int(b, TN_I64, value);
}

static tn_value *yes(tn_builder *b) {
  return tn_scalar_int(b, TN_BOOL, 1);
}

static tn_value *as_vector(tn_builder *b, tn_value *scalar) {
  return tn_unsqueeze(b, scalar, 1);
}

static tn_value *join(tn_builder *b, tn_value *first, tn_value *second) {
  return tn_concat(b, TN_ITEMS(tn_value *, first, second), 0);
}

// A loop's carried vector, whose length may change.
static tn_value *growing_parameter(tn_builder *body, const char *extent) {
  return tn_region_add_parameter(body->region,
                                 &(tn_type){TN_I64, 1, {tn_test_symbol(body, extent)}});
}

static void output_all(tn_builder *b, const tn_node *node) {
  for (int k = 0; k < node->results.count; k++)
    tn_test_output(b, tn_arena_format(b->graph->arena, "y%d", k), node->results.items[k]);
}

static void results_need_no_kernel(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = vector_input(b, "x", "n");
  tn_value *negated = tn_neg(b, x);
  tn_test_output(b, "input", x);
  tn_test_output(b, "constant", integer(b, 7));
  tn_test_output(b, "reshaped", tn_unsqueeze(b, negated, 1));
  tn_test_output(b, "repeated", negated);
  tn_compiled c = tn_test_compile(b, level);
  int64_t data[] = {1, 2};
  tn_test_bind(c, "x", data, (int64_t[]){2});
  tn_test_run_model(c);
  data[0] = 0;
  tn_expect_output(c, 0, TN_ITEMS(int64_t, 1, 2));
  tn_expect_output(c, 1, TN_ITEMS(int64_t, 7));
  tn_expect_output(c, 2, TN_ITEMS(int64_t, -1, -2));
  tn_expect_output(c, 3, TN_ITEMS(int64_t, -1, -2));
}

static void bound_sizes_are_guarded(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = tn_neg(b, vector_input(b, "x", "n"));
  tn_value *count = tn_test_input(b, "count", number);
  b->origin = &(tn_origin){"top{}", "TopK"};
  const tn_dim *k = tn_bind(b, count, "k", (tn_range){0, TN_MAX_EXTENT}), *n = tn_size(x, 0);
  tn_require(b, tn_dim_le(k, n), "cannot take {} of {}", k, n);
  tn_require(b, tn_dim_le(n, tn_extent(b, 3)), "{} are too many to take {{{}} of", n, k);
  tn_value *head = tn_slice(b, x, 0, tn_extent(b, 0), k, tn_extent(b, 1));
  tn_test_output(b, "y", join(b, tn_neg(b, head), x));
  tn_compiled c = tn_test_compile(b, level);

  int64_t wanted = 4, data[] = {1, 2, 3, 4};
  tn_test_bind(c, "count", &wanted, NULL);
  tn_test_bind(c, "x", data, (int64_t[]){4});
  tn_expect_refusal(c, "node 'top{}' (TopK): 4 are too many to take {k} of");
  tn_test_bind(c, "x", data, (int64_t[]){3});
  tn_expect_refusal(c, "node 'top{}' (TopK): cannot take 4 of 3");
  wanted = -1;
  tn_expect_refusal(c, "node 'top{}' (TopK): a value is -1, but 'k' must be at least 0");
  wanted = 2;
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(int64_t, 1, 2, -1, -2, -3));
}

static void a_kernels_fault_names_its_node(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = vector_input(b, "x", "n");
  b->origin = &(tn_origin){"lookup", "Gather"};
  tn_test_output(b, "y", tn_take(b, x, x, 0));
  tn_compiled c = tn_test_compile(b, level);
  int64_t data[] = {0, 2};
  tn_test_bind(c, "x", data, (int64_t[]){2});
  tenon_error error;
  assert_int_equal(tenon_run(c.context, &error), TENON_INVALID_ARGUMENT);
  assert_memory_equal(error.message, "node 'lookup'", sizeof "node 'lookup'" - 1);
}

static void nonzero_lists_coordinates(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  const tn_dim *two = tn_extent(b, 2);
  tn_value *mask = tn_test_input(b, "mask", (tn_type){TN_BOOL, 2, {tn_test_symbol(b, "n"), two}});
  b->origin = &(tn_origin){"find", "NonZero"};
  const tn_dim *count =
      tn_bind(b, tn_test_input(b, "count", number), "count", (tn_range){0, TN_MAX_EXTENT});
  output_all(
      b, tn_call_builtin(b, TN_BUILTIN_NONZERO, &mask, 1, &(tn_type){TN_I64, 2, {two, count}}, 1));
  tn_compiled c = tn_test_compile(b, level);
  uint8_t data[] = {0, 1, 0, 0, 1, 1};
  int64_t found = 3;
  tn_test_bind(c, "mask", data, (int64_t[]){3, 2});
  tn_test_bind(c, "count", &found, NULL);
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(int64_t, 0, 2, 2, 1, 0, 1));
  found = 2;
  tn_expect_refusal(c, "node 'find' (NonZero): the operands of builtin 1 do not fit together");
}

// What a branch computes or demands counts only where it runs: 2*n is needed again afterwards.
static void branches_keep_to_themselves(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = vector_input(b, "x", "n");
  tn_value *twice = tn_test_input(b, "twice", (tn_type){.dtype = TN_BOOL});
  tn_builder then = tn_builder_nest(b);
  tn_require(&then, tn_dim_le(tn_size(x, 0), tn_extent(b, 2)), "too long");
  tn_builder_yield(&then, join(&then, x, x));
  tn_builder_close(&then);
  tn_builder otherwise = tn_builder_nest(b);
  tn_builder_yield(&otherwise, x);
  tn_builder_close(&otherwise);
  output_all(b, tn_if(b, twice, &then, &otherwise));
  tn_test_output(b, "after", join(b, x, x));
  tn_compiled c = tn_test_compile(b, level);

  uint8_t flag = 1;
  int64_t data[] = {1, 2, 3};
  tn_test_bind(c, "twice", &flag, NULL);
  tn_test_bind(c, "x", data, (int64_t[]){3});
  tn_expect_refusal(c, "too long");
  tn_test_bind(c, "x", data, (int64_t[]){2});
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(int64_t, 1, 2, 1, 2));
  flag = 0;
  tn_test_bind(c, "x", data, (int64_t[]){3});
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(int64_t, 1, 2, 3));
  tn_expect_output(c, 1, TN_ITEMS(int64_t, 1, 2, 3, 1, 2, 3));
}

// (p, q) becomes (q, concat(q, p)): both the data and the extents change places.
static void carried_values_update_together(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *limit = tn_test_input(b, "limit", number);
  tn_value *initial[] = {as_vector(b, integer(b, 1)), as_vector(b, integer(b, 0)), integer(b, 9)};
  tn_builder body = tn_builder_nest(b);
  tn_region_add_parameter(body.region, &number);
  tn_value *p = growing_parameter(&body, "p"), *q = growing_parameter(&body, "q");
  tn_value *kept = tn_region_add_parameter(body.region, &number);
  tn_builder_yield(&body, tn_lt(&body, tn_dim_scalar(&body, tn_size(q, 0)), integer(&body, 5)));
  tn_builder_yield(&body, q);
  tn_builder_yield(&body, join(&body, q, p));
  tn_builder_yield(&body, kept);
  tn_builder_close(&body);
  output_all(b, tn_loop(b, limit, yes(b), initial, TN_COUNT_OF(initial), &body));
  tn_compiled c = tn_test_compile(b, level);

  static const int64_t fibonacci_word[] = {0, 1, 0, 0, 1, 0, 1, 0};
  static const int64_t rows[][3] = {{2, 2, 3}, {100, 5, 8}, {3, 3, 5}, {1, 1, 2}};
  int64_t trips;
  tn_test_bind(c, "limit", &trips, NULL);
  for (int k = 0; k < TN_COUNT_OF(rows); k++) {
    trips = rows[k][0];
    tn_test_run_model(c);
    tn_expect_output(c, 0, fibonacci_word, rows[k][1]);
    tn_expect_output(c, 1, fibonacci_word, rows[k][2]);
    tn_expect_output(c, 2, TN_ITEMS(int64_t, 9));
  }
  trips = -1;
  tn_test_run_model(c);
  tn_expect_output(c, 0, TN_ITEMS(int64_t, 1));
}

// Copying the whole list on each trip would move over 100 GB.
static void a_scan_output_grows_in_place(tn_arena *arena) {
  enum { TRIPS = 200000 };
  tn_builder *b = tn_test_graph(arena);
  tn_value *x = vector_input(b, "x", "n");
  tn_value *step = tn_test_input(b, "step", number);
  tn_builder body = tn_builder_nest(b);
  tn_value *trip = tn_region_add_parameter(body.region, &number);
  tn_value *list = growing_parameter(&body, "length");
  tn_builder_yield(&body, yes(&body));
  tn_builder_yield(&body, join(&body, list, as_vector(&body, tn_mul(&body, trip, step))));
  tn_builder_close(&body);
  output_all(b, tn_loop(b, integer(b, TRIPS), yes(b), &x, 1, &body));
  tn_compiled c = tn_test_compile(b, level);

  int64_t three = 3, *expected = TN_NEW_ARRAY(arena, int64_t, TRIPS);
  for (int64_t k = 0; k < TRIPS; k++) expected[k] = 3 * k;
  tn_test_bind(c, "x", NULL, (int64_t[]){0});
  tn_test_bind(c, "step", &three, NULL);
  tn_test_run_model(c);
  tn_expect_output(c, 0, expected, TRIPS);
}

// Two trips that each append a draw, or else run a loop like this one.
static tn_value *draw_in_loops(tn_builder *b, tn_value *list, int depth) {
  if (depth == 0) {
    tn_value *bits = tn_random(b, &(tn_type){TN_U64, 1, {tn_extent(b, 1)}}, 5, NULL);
    return join(b, list, tn_bitcast(b, bits, TN_I64));
  }
  tn_builder body = tn_builder_nest(b);
  tn_region_add_parameter(body.region, &number);
  tn_value *carried = growing_parameter(&body, "length");
  tn_builder_yield(&body, yes(&body));
  tn_builder_yield(&body, draw_in_loops(&body, carried, depth - 1));
  tn_builder_close(&body);
  return tn_node_result(tn_loop(b, integer(b, 2), yes(b), &list, 1, &body));
}

static void draws_follow_seed_call_and_trips(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_test_output(b, "draws", draw_in_loops(b, vector_input(b, "x", "n"), 2));
  tn_compiled c = tn_test_compile(b, level);
  tn_test_bind(c, "x", NULL, (int64_t[]){0});
  tn_test_run_model(c);
  tenon_context_set_seed(c.context, 42);
  for (uint64_t call = 0; call < 3; call++) {
    uint64_t key = tn_random_mix(tn_random_mix(42, call), 5), expected[4];
    for (uint64_t k = 0; k < 4; k++)
      expected[k] = tn_random_mix(tn_random_mix(tn_random_mix(key, k / 2), k % 2), 0);
    tn_test_run_model(c);
    tn_expect_output(c, 0, expected, 4);
  }
}

static void an_arm_that_is_not_chosen_may_overflow(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  const tn_dim *n = tn_size(vector_input(b, "x", "n"), 0), *zero = tn_extent(b, 0);
  const tn_dim *end =
      tn_bind(b, tn_test_input(b, "end", number), "end", (tn_range){INT64_MIN, INT64_MAX});
  const tn_dim *wrapped = tn_dim_select(tn_dim_lt(end, zero), tn_dim_add(end, n), end);
  tn_type shape = {TN_I64, 1, {tn_dim_max(tn_dim_min(wrapped, n), zero)}};
  tn_test_output(b, "y", tn_iota(b, &shape, tn_dim_index(0, shape.dims[0])));
  tn_compiled c = tn_test_compile(b, level);
  int64_t value = INT64_MAX, data[] = {0, 1, 2};
  tn_test_bind(c, "x", data, (int64_t[]){3});
  tn_test_bind(c, "end", &value, NULL);
  tn_test_run_model(c);
  tn_expect_output(c, 0, data, 3);
  value = -1;
  tn_test_run_model(c);
  tn_expect_output(c, 0, data, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(results_need_no_kernel),
      TN_TEST(bound_sizes_are_guarded),
      TN_TEST(a_kernels_fault_names_its_node),
      TN_TEST(nonzero_lists_coordinates),
      TN_TEST(branches_keep_to_themselves),
      TN_TEST(carried_values_update_together),
      TN_TEST(a_scan_output_grows_in_place),
      TN_TEST(draws_follow_seed_call_and_trips),
      TN_TEST(an_arm_that_is_not_chosen_may_overflow),
  };
  int failures = 0;
  for (level = 0; level <= TN_MAX_LEVEL; level++) {
    print_message("-O%d\n", level);
    failures += cmocka_run_group_tests(tests, NULL, NULL);
  }
  return failures;
}
