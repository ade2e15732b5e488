// Seeded random graphs and kernels are printed, read back and printed again. The two texts must be
// equal, and so must what they compute. For a longer search, set TENON_TEST_ROUNDS.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/cases/inputs.h"
#include "check/cases/shapes.h"
#include "check/fuzz/fuzz.h"
#include "check/oracle/reference.h"
#include "ir/loop/loop.h"
#include "ir/text/text.h"
#include "passes/passes.h"
#include "tests/support/compiled.h"

enum { MODELS = 100, KERNELS = 300, NODES = 10, SHAPES = 3, INSTRUCTIONS = 60 };

typedef struct trial {
  tn_arena *arena;
  int seed;
  uint64_t draws;
} trial;

static int rounds_or(int usual) {
  const char *asked = getenv("TENON_TEST_ROUNDS");
  return asked ? (int)strtol(asked, NULL, 10) : usual;
}

static uint64_t draw_bits(trial *t) {
  return tn_random_mix((uint64_t)t->seed, t->draws++);
}

static int draw(trial *t, int count) {
  return (int)(draw_bits(t) % (uint64_t)count);
}

// The bits of an element. Half of the floats are special, and NaNs get any sign and payload.
static uint64_t odd_element(trial *t, tn_dtype dtype) {
  static const double specials[] = {0,        -0.0,      INFINITY,       -INFINITY, NAN, -NAN,
                                    0x1p-149, 0x1p-1074, 0x1.fffffep127, 65504,     0.1, 1e9};
  uint64_t bits = draw_bits(t) >> (64 - tn_dtype_bits(dtype));
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT) || draw(t, 2)) return bits;
  uint64_t special = 0;
  tn_element_set_double(dtype, &special, 0, specials[draw(t, TN_COUNT_OF(specials))]);
  return isnan(tn_element_as_double(dtype, &special, 0)) ? special | bits : special;
}

static void expect_same_text(const trial *t, const char *first, const char *second) {
  size_t at = 0;
  while (first[at] && first[at] == second[at]) at++;
  if (first[at] == second[at]) return;
  while (at > 0 && first[at - 1] != '\n') at--;
  fail_msg("seed %d:\n%.300s\nreads back as\n%.300s", t->seed, first + at, second + at);
}

// ---- Graphs

// The grammar's own words and marks, and bytes that are no text.
static const char *odd_name(trial *t) {
  static const char *const pieces[] = {
      "as", "from",  "else", "in", "min", "select", "guard", "return", "func", "symbol", "\"",
      "\\", "\\x41", ";",    "\n", "\r",  "%",      "{",     "}",      "{}",   ":",      "(",
      "[",  "?",     "#0",   "7",  "-",   ".",      " ",     "é",      "\xff", "\x01",   ""};
  const char *first = pieces[draw(t, TN_COUNT_OF(pieces))];
  return draw(t, 2) ? first : tn_arena_format(t->arena, "%s%s", first, odd_name(t));
}

static const tn_origin *odd_origin(trial *t) {
  tn_origin *origin = TN_NEW(t->arena, tn_origin);
  origin->name = odd_name(t);
  origin->op_type = odd_name(t);
  return draw(t, 4) ? origin : NULL;
}

static void rename_values(trial *t, const tn_value_list *values) {
  for (int k = 0; k < values->count; k++) values->items[k]->name = draw(t, 4) ? odd_name(t) : NULL;
}

static void rename_region(trial *t, tn_region *region) {
  rename_values(t, &region->parameters);
  for (int k = 0; k < region->guards.count; k++) {
    if (draw(t, 2)) region->guards.items[k].message = odd_name(t);
    region->guards.items[k].origin = odd_origin(t);
  }
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node *node = region->nodes.items[n];
    node->origin = odd_origin(t);
    rename_values(t, &node->results);
    for (int k = 0; k < tn_ops[node->op].regions; k++) rename_region(t, node->regions[k]);
  }
}

static void rename_everything(trial *t, tn_graph *graph) {
  rename_region(t, graph->main);
  for (int k = 0; k < graph->inputs.count; k++) graph->inputs.items[k].name = odd_name(t);
  for (int k = 0; k < graph->outputs.count; k++) graph->outputs.items[k].name = odd_name(t);
  tn_property property = {.key = odd_name(t)};
  property.value = odd_name(t);
  TN_PUSH(t->arena, graph->metadata, property);

  tn_map taken = {.arena = t->arena};
  tn_dim_list symbols = tn_dims_symbols(graph->dims);
  for (int k = 0; k < symbols.count; k++) {
    const char *name = odd_name(t);
    while (tn_map_find(&taken, name)) name = odd_name(t);
    tn_map_set(&taken, name, name);
    ((tn_dim *)symbols.items[k])->name = name;
  }
}

// One more output, which is printed as one number, a list or base64.
static void add_odd_constants(trial *t, tn_graph *graph) {
  tn_tensor floats = {.rank = 1, .shape = {(const int[]){1, 20, 70}[draw(t, 3)]}};
  while (!tn_dtype_is(floats.dtype, TN_ANY_FLOAT)) floats.dtype = (tn_dtype)draw(t, TN_DTYPE_END);
  tn_text bytes = {.arena = t->arena};
  for (int k = 0; k < floats.shape[0]; k++)
    tn_text_append(&bytes, &(uint64_t){odd_element(t, floats.dtype)},
                   (size_t)tn_dtype_size(floats.dtype));
  floats.data = bytes.bytes;
  tn_builder b = tn_builder_open(graph->main);
  tn_test_output(&b, "floats", tn_constant(&b, &floats));
  if (t->seed % 8 == 0) tn_test_output(&b, "text", tn_scalar_string(&b, "a\"b\n", 4));
  tn_dims_forget(graph->dims, b.facts_mark);
}

static const char *graph_text(const trial *t, const tn_graph *graph) {
  tn_text text = {.arena = t->arena};
  tn_graph_print(&text, graph, &(tn_print_options){0});
  return tn_text_string(&text);
}

// Returns whether the inputs were accepted.
static bool expect_same_answers(const trial *t, const tn_graph *graph, const tn_graph *read,
                                const tn_tensor *inputs) {
  tn_outcome first =
      tn_run_reference(t->arena, &(tn_problem){graph, .inputs = inputs}, (tn_evaluation){0})
          .outcome;
  tn_outcome second =
      tn_run_reference(t->arena, &(tn_problem){read, .inputs = inputs}, (tn_evaluation){0}).outcome;
  if (first.failure || second.failure)
    fail_msg("seed %d: %s", t->seed, first.failure ? first.failure : second.failure);
  assert_int_equal(!first.refusal, !second.refusal);
  if (first.refusal) expect_same_text(t, first.refusal, second.refusal);
  for (int k = 0; k < graph->outputs.count && !first.refusal; k++) {
    const tn_tensor *a = tn_trace_find(first.trace, k, 0), *b = tn_trace_find(second.trace, k, 0);
    if (a->dtype != b->dtype || !tn_same_shape(a, b) ||
        memcmp(a->data, b->data, tn_bytes_of(a)) != 0)
      fail_msg("seed %d: output %d differs", t->seed, k);
  }
  return !first.refusal;
}

// Returns the text, and adds to `*runs` those that gave answers.
static const char *graph_reads_back(trial *t, tn_graph *graph, int *runs) {
  add_odd_constants(t, graph);
  if (t->seed % 2) tn_run_pipeline(&(tn_pass_context){.graph = graph, .level = TN_MAX_LEVEL});
  rename_everything(t, graph);
  const char *text = graph_text(t, graph);
  tn_graph *read = tn_graph_parse(t->arena, text, strlen(text));
  expect_same_text(t, text, graph_text(t, read));

  read->strings = graph->strings;  // Equal so far, and the inputs will add to them.
  const tn_tensor *none = TN_NEW_ARRAY(t->arena, tn_tensor, graph->inputs.count);
  tn_shape_search search = tn_start_shape_search(t->arena, graph, none);
  tn_shape_list shapes = tn_choose_shapes(&search);
  for (int k = 0; k < SHAPES && shapes.count; k++) {
    const int64_t *shape = shapes.items[draw(t, shapes.count)];
    *runs += expect_same_answers(
        t, graph, read, tn_generate_inputs(t->arena, graph, shape, none, TN_COARSE, draw_bits(t)));
  }
  return text;
}

static void remove_file(void *path) {
  unlink(path);
}

static tn_graph *random_graph(const trial *t) {
  char *path = tn_arena_format(t->arena, "/tmp/tenon-round-trip-XXXXXX");
  assert_int_equal(close(mkstemp(path)), 0);
  tn_arena_defer(t->arena, remove_file, path);
  tn_generate_model(t->arena, &(tn_model_wish){.seed = (uint64_t)t->seed, .nodes = NODES}, path);
  return tn_import_onnx(t->arena, path, NULL);
}

static void graphs_read_back(tn_arena *arena) {
  static const char *const wanted[] = {"= if ",    "= loop ",    "  guard ", "  bind ",
                                       "= fused ", "= builtin ", " packed",  "string 1 ="};
  bool seen[TN_COUNT_OF(wanted)] = {0};
  int runs = 0, rounds = rounds_or(MODELS);
  for (int seed = 0; seed < rounds; seed++) {
    trial t = {tn_arena_child(arena), .seed = seed};
    const char *text = graph_reads_back(&t, random_graph(&t), &runs);
    for (int k = 0; k < TN_COUNT_OF(wanted); k++) seen[k] |= strstr(text, wanted[k]) != NULL;
    tn_arena_destroy(t.arena);
  }
  assert_true(runs > rounds);
  for (int k = 0; k < TN_COUNT_OF(wanted); k++)
    if (!seen[k]) fail_msg("no graph has '%s'", wanted[k]);
}

// ---- Kernels

static const char *kernel_text(const trial *t, const tn_kernel *kernel) {
  tn_text text = {.arena = t->arena};
  tn_kernel_print(&text, kernel);
  return tn_text_string(&text);
}

// `x` after one random step, which may leave an action behind.
static tn_ref grow(trial *t, tn_loop_builder *b, tn_ref pointer, tn_ref x) {
  static const tn_dtype dtypes[] = {TN_F32, TN_F64, TN_I8, TN_U8, TN_I32, TN_I64, TN_U64};
  static const tn_loop_op ops[] = {TN_LOOP_ADD, TN_LOOP_SUB, TN_LOOP_MUL, TN_LOOP_MIN};
  tn_dtype dtype = tn_loop_dtype(b, x);
  int lanes = tn_loop_lanes(b, x);
  tn_ref odd = tn_loop_bits(b, dtype, (int64_t)odd_element(t, dtype));
  tn_ref less = tn_loop_binary(b, TN_LOOP_LT, x, odd);
  tn_ref mask = lanes > 1 && draw(t, 2) ? less : 0;
  switch (draw(t, 10)) {
    case 0: return tn_loop_convert(b, x, dtypes[draw(t, TN_COUNT_OF(dtypes))]);
    case 1:
      return lanes > 1 ? tn_loop_lane(b, x, draw(t, lanes)) : tn_loop_splat(b, x, 2 << draw(t, 4));
    case 2: return lanes > 1 ? tn_loop_swap(b, tn_loop_insert(b, x, odd, draw(t, lanes)), 1) : x;
    case 3: return tn_loop_select(b, less, odd, tn_loop_load(b, dtype, lanes, pointer, mask));
    case 4: return tn_loop_gather(b, dtype, pointer, tn_loop_convert(b, x, TN_I32), mask);
    case 5: tn_loop_scatter(b, pointer, tn_loop_ramp(b, TN_I32, lanes), x, mask); return x;
    case 6: tn_loop_fault(b, less, 1 + draw(t, 9)); return tn_loop_fma(b, x, odd, x);
    case 7: return tn_loop_get(b, tn_loop_variable(b, x));
    default: return tn_loop_binary(b, ops[draw(t, TN_COUNT_OF(ops))], x, odd);
  }
}

static void build_block(trial *t, tn_loop_builder *b, tn_ref pointer, tn_ref x, int steps) {
  for (; steps > 0; steps--) {
    x = grow(t, b, pointer, x);
    if (draw(t, 12)) continue;
    tn_ref inner = pointer;
    if (draw(t, 2)) {
      tn_ref first = tn_loop_leaf(b, TN_LOOP_FIRST_TASK, 0);
      tn_ref index = tn_loop_for(b, first, tn_loop_leaf(b, TN_LOOP_SCALAR, 1), 1 + draw(t, 16));
      inner = tn_loop_offset(b, pointer, index, 1 << draw(t, 4));
    } else {
      tn_loop_if(b, tn_loop_any(b, tn_loop_convert(b, x, TN_BOOL)));
      build_block(t, b, pointer, x, steps / 4);
      tn_loop_else(b);
    }
    build_block(t, b, inner, x, steps / 4);
    tn_loop_end(b);
  }
  tn_loop_store(b, pointer, x, 0);
}

// Kernels with equal bytes compute the same.
static void kernels_read_back(tn_arena *arena) {
  for (int seed = 0, rounds = rounds_or(KERNELS); seed < rounds; seed++) {
    trial t = {tn_arena_child(arena), .seed = seed};
    tn_loop_builder *b = tn_loop_builder_create(t.arena);
    tn_ref pointer = tn_loop_leaf(b, TN_LOOP_BUFFER, 0);
    build_block(&t, b, pointer, tn_loop_load(b, TN_F32, 8, pointer, 0), INSTRUCTIONS);
    const tn_kernel *kernel = tn_loop_finish(b, "random");
    tn_kernel_verify(kernel, t.arena);

    const char *text = kernel_text(&t, kernel), *rest = text;
    const tn_kernel *read = tn_kernel_parse(t.arena, &rest);
    expect_same_text(&t, text, kernel_text(&t, read));
    assert_int_equal(read->instructions.count, kernel->instructions.count);
    assert_memory_equal(read->instructions.items, kernel->instructions.items,
                        (size_t)kernel->instructions.count * sizeof(tn_instruction));
    tn_arena_destroy(t.arena);
  }
}

// What the schedules write, for one model in five.
static void lowered_kernels_read_back(tn_arena *arena) {
  int count = 0;
  for (int seed = 0, rounds = rounds_or(MODELS); seed < rounds; seed += 5) {
    trial t = {tn_arena_child(arena), .seed = seed};
    tn_builder b = tn_builder_open(random_graph(&t)->main);
    tn_codegen_options options = tn_test_optimize(&b, TN_MAX_LEVEL);
    tn_text listing = {.arena = t.arena};
    tn_codegen_to_text(b.graph, &options, TN_LISTING_LOOPS, &listing);
    for (const char *rest = tn_text_string(&listing); *rest; count++) {
      const char *start = strstr(rest, "kernel ");
      const tn_kernel *kernel = tn_kernel_parse(t.arena, &rest);
      tn_kernel_verify(kernel, t.arena);
      const char *text = kernel_text(&t, kernel);
      expect_same_text(&t, tn_arena_format(t.arena, "%.*s", (int)strlen(text), start), text);
    }
    tn_arena_destroy(t.arena);
  }
  assert_true(count > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(graphs_read_back),
      TN_TEST(kernels_read_back),
      TN_TEST(lowered_kernels_read_back),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
