// Random graphs through the passes and every schedule, against the reference evaluator.
//
// Inputs, outputs, weights, workspace and scratch memory lie against unmapped pages, so an access
// past either end is a crash. For a longer campaign, pass the first seed and a count.
#include <stdio.h>
#include <stdlib.h>

#include "ir/evaluate/evaluate.h"
#include "ir/text/text.h"
#include "passes/passes.h"
#include "tests/codegen/random_graph.h"
#include "tests/support/fence.h"

enum { SHAPES = 5 };

static uint64_t first_seed = 0;
static uint64_t seed_count = 120;

typedef struct configuration {
  int level;
  const char *target;  // A CPU that lacks it runs its schedules in its own instructions.
} configuration;

// Each seed runs at -O3 on this CPU, and under one of these with plans that are drawn at random.
static const configuration others[] = {
    {0, "native"},         {1, "native"},
    {2, "native"},         {3, "x86-64-v2"},
    {3, "x86-64-v3"},      {3, "x86-64-v3+vnni"},
    {1, "x86-64-v4"},      {3, "x86-64-v4"},
    {3, "x86-64-v4+vnni"}, {3, "x86-64-v4+vnni+bf16"},
    {3, "aarch64"},
};

static tn_compiled compile(tn_arena *arena, uint64_t seed, configuration how, bool draws_plans) {
  tn_builder *b = generate_graph(arena, seed).b;
  tn_builder_close(b);
  tn_target target = tn_target_named(how.target, b->graph->diag);
  tn_codegen_options options = {tn_target_named("native", b->graph->diag), .level = how.level};
  if (tn_target_runs_on(target.id, tn_this_cpu())) options.target = target;
  tn_target_tune(&options.target, &target);
  options.planner =
      tn_planner_create(b->graph, options.target.machine,
                        draws_plans ? tn_arena_format(arena, "random=%d", (int)seed) : NULL);
  tn_run_pipeline(
      &(tn_pass_context){b->graph, how.level, .verify = true, .planner = options.planner});
  size_t size;
  const void *bytes = tn_codegen_to_memory(b->graph, &options, &size);
  return tn_test_open(arena, bytes, size);
}

static tn_tensor *draw_inputs(generator *g, tn_arena *arena, const int64_t *symbols) {
  const tn_value_list *parameters = &g->b->region->parameters;
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, parameters->count);
  for (int k = 0; k < parameters->count; k++) {
    const tn_type *type = &parameters->items[k]->type;
    inputs[k] = (tn_tensor){.dtype = type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
      assert_true(tn_dim_evaluate(type->dims[axis], symbols, NULL, &inputs[k].shape[axis]));
    size_t size = (size_t)tn_tensor_count(&inputs[k]) * (size_t)tn_dtype_size(type->dtype);
    inputs[k].data = tn_fenced(arena, size, draw(g, 3) > 0);
    fill_randomly(g, &inputs[k]);
  }
  return inputs;
}

static bool is_equal(const tn_tensor *actual, const tn_tensor *expected) {
  bool equal = actual->rank == expected->rank;
  for (int axis = 0; equal && axis < actual->rank; axis++)
    equal = actual->shape[axis] == expected->shape[axis];
  for (int64_t k = 0; equal && k < tn_tensor_count(actual); k++)
    equal = tn_element_as_double(actual->dtype, actual->data, k) ==
            tn_element_as_double(expected->dtype, expected->data, k);
  return equal;
}

static bool agrees(const tn_graph *graph, tn_compiled c, const tn_tensor *inputs,
                   const tn_tensor *expected, bool at_end) {
  tn_arena *arena = tn_arena_child(graph->arena);
  c.context = tn_fenced_context(arena, c.model, at_end);
  for (int k = 0; k < graph->inputs.count; k++)
    tn_test_bind(c, graph->inputs.items[k].name, inputs[k].data, inputs[k].shape);
  for (int k = 0; k < graph->outputs.count; k++) {
    size_t size = (size_t)tn_tensor_count(&expected[k]) * (size_t)tn_dtype_size(expected[k].dtype);
    void *buffer = tn_fenced(arena, size, at_end);
    assert_int_equal(tenon_bind_output(c.context, k, buffer, size, NULL), TENON_OK);
  }
  tn_test_run_model(c);
  bool equal = true;
  for (int k = 0; k < graph->outputs.count; k++)
    equal &= is_equal(tn_output_part(c.context, k), &expected[k]);
  tn_arena_destroy(arena);
  return equal;
}

static void check_seed(tn_arena *arena, uint64_t seed) {
  generator g = generate_graph(arena, seed);
  const tn_graph *graph = g.b->graph;
  tn_builder_close(g.b);
  configuration configurations[] = {{3, "native"}, others[seed % TN_COUNT_OF(others)]};
  tn_compiled compiled[2];
  for (int k = 0; k < 2; k++) compiled[k] = compile(arena, seed, configurations[k], k == 1);

  for (int shape = 0; shape < SHAPES; shape++) {
    static const int sizes[] = {0, 1, 1, 2, 3, 6, 7, 13, 16, 17, 32, LARGEST_SYMBOL};
    int64_t symbols[SYMBOLS];
    for (int k = 0; k < SYMBOLS; k++) symbols[k] = sizes[draw(&g, TN_COUNT_OF(sizes))];
    const tn_tensor *inputs = draw_inputs(&g, arena, symbols);
    tn_tensor expected[2];
    tn_evaluate(graph, &(tn_evaluation){0}, inputs, expected, arena);
    for (int k = 0; k < 2; k++) {
      if (agrees(graph, compiled[k], inputs, expected, shape % 3 != 1)) continue;
      tn_text text = {.arena = arena};
      tn_graph_print(&text, graph, &(tn_print_options){.elide_weights = true, .bare = true});
      fputs(tn_text_string(&text), stderr);
      fail_msg("seed %d differs at -O%d for %s, with a=%d b=%d c=%d", (int)seed,
               configurations[k].level, configurations[k].target, (int)symbols[0], (int)symbols[1],
               (int)symbols[2]);
    }
  }
}

static void every_level_gives_the_evaluators_answer(tn_arena *arena) {
  for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
    tn_arena *scratch = tn_arena_child(arena);
    if (first_seed) fprintf(stderr, "seed %d\n", (int)seed);
    check_seed(scratch, seed);
    tn_arena_destroy(scratch);
  }
}

int main(int argc, char **argv) {
  if (argc == 3) {
    first_seed = strtoull(argv[1], NULL, 10);
    seed_count = strtoull(argv[2], NULL, 10);
  }
  const struct CMUnitTest tests[] = {TN_TEST(every_level_gives_the_evaluators_answer)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
